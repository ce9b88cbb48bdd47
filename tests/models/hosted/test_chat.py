import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.model_server import (
    KEY,
    USAGE,
    ModelServer,
    Raw,
    calls,
    completion,
    failure,
    in_turn,
    streamed,
    text,
)
from support.turns import FIRST, followed, opened, served

from remit.core.messages import Reply, Usage
from remit.models.hosted import http, patience
from remit.models.model import ModelError
from remit.models.wire.chat import encode_request

pytestmark = pytest.mark.anyio


async def test_a_call_and_its_result_make_the_round_trip(monkeypatch):
    replies = calls(("Read", {"file_path": "a"})), text("found")
    async with served(monkeypatch, "openai:gpt-4o", *replies) as (model, server):
        first = await model.reply(FIRST)
        second = await model.reply(followed(FIRST, first))
    assert [(call.tool, call.arguments) for call in first.calls] == [("Read", {"file_path": "a"})]
    assert second.text == "found"
    asked = {"model": "gpt-4o", "stream": True, "stream_options": {"include_usage": True}}
    assert server.requests[1] == asked | encode_request(followed(FIRST, first))
    assert server.paths[0] == "/v1/chat/completions"
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert server.headers[0]["content-type"] == "application/json"


@pytest.mark.parametrize(
    ("spec", "dollars"),
    [
        ("openai:gpt-4o", pytest.approx((20 * 2.5 + 80 * 1.25 + 10 * 10) / 1e6)),
        ("openai:home-made", None),
    ],
)
async def test_usage_and_cost(monkeypatch, spec, dollars):
    reply = text("a", usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 80}})
    async with served(monkeypatch, spec, reply) as (model, _):
        assert (await model.reply(FIRST)).usage == Usage(100, 10, 80, dollars)


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
async def test_an_event_stream_is_read_whatever_it_is_called(monkeypatch, content_type):
    words = {"fou": None, "n\u2028d": "stop"}.items()
    chunks = [{"choices": [{"delta": {"content": w}, "finish_reason": end}]} for w, end in words]
    lines = (f"data: {json.dumps(chunk, ensure_ascii=False)}\r\n\r\n" for chunk in chunks)
    events = f": waiting\r\n\r\n{''.join(lines)}data: [DONE]\n\n"
    response = Raw(events.encode(), headers={"Content-Type": content_type})
    async with served(monkeypatch, "openai:any", response) as (model, _):
        assert (await model.reply(FIRST)).text == "foun\u2028d"


async def test_a_server_that_does_not_stream_is_read(monkeypatch):
    async with served(monkeypatch, "openai:any", Raw(json.dumps(text("a")).encode())) as (model, _):
        assert await model.reply(FIRST) == Reply("a", usage=Usage(100, 10))


async def test_an_error_inside_a_stream_is_raised(monkeypatch):
    monkeypatch.setattr(patience, "FIRST_PATIENCE_SECONDS", 0)
    response = Raw(b'data: {"error": {"message": "out of memory"}}\n\ndata: [DONE]\n\n')
    async with served(monkeypatch, "openai:any", response) as (model, _):
        with pytest.raises(ModelError, match="out of memory"):
            await model.reply(FIRST)


async def test_reasoning_does_not_reach_another_model(monkeypatch):
    thought = completion({"content": "a", "reasoning_content": "Hmm."})
    async with served(monkeypatch, "openai:one", thought) as (model, server):
        request = followed(replace(FIRST, tools=()), await model.reply(FIRST))
        await model.reply(request)
        async with opened("openai:two") as other:
            await other.reply(request)
    sent = [body["messages"][2].get("reasoning_content") for body in server.requests[1:]]
    assert sent == ["Hmm.", None]


async def test_a_base_url_needs_no_key_and_gets_no_other(monkeypatch):
    with ModelServer(in_turn("a")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/?version=2")
        monkeypatch.setenv("OPENAI_ADMIN_KEY", KEY)
        async with opened("openai:any") as model:
            assert (await model.reply(FIRST)).text == "a"
    assert server.paths == ["/v1/chat/completions?version=2"]
    assert KEY not in str(server.headers)


async def test_a_server_that_knows_no_stream_options_is_sent_none(monkeypatch):
    refusal = failure(422, "Extra inputs are not permitted: stream_options")
    async with served(monkeypatch, "openai:any", refusal, "a") as (model, server):
        await model.reply(FIRST)
        await model.reply(FIRST)
    assert ["stream_options" in body for body in server.requests] == [True, False, False]


async def test_a_server_that_refuses_an_effort_is_sent_none_and_the_user_is_told(
    monkeypatch, capsys
):
    refusal = failure(400, "Unrecognized request argument supplied: reasoning_effort")
    async with served(monkeypatch, "openai:any,effort=low", refusal, "a") as (model, server):
        await model.reply(FIRST)
        await model.reply(FIRST)
    assert [body.get("reasoning_effort") for body in server.requests] == ["low", None, None]
    assert capsys.readouterr().out == "warning: openai:any refuses effort=low; it gets none\n"


async def test_signed_thinking_that_came_in_pieces_goes_back_whole(monkeypatch):
    kind = {"type": "reasoning.text", "index": 0}
    pieces = [{"text": "Hm"}, {"text": "m."}, {"text": "", "signature": "c2ln"}]
    first = streamed(calls(("Read", {})), [{"reasoning_details": [kind | one]} for one in pieces])
    async with served(monkeypatch, "openai:any", first) as (model, server):
        await model.reply(followed(FIRST, await model.reply(FIRST)))
    sent = server.requests[1]["messages"][2]["reasoning_details"]
    assert sent == [kind | {"text": "Hmm.", "signature": "c2ln"}]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("size", [1, 2, 7, 50])
async def test_events_are_read_as_they_arrive_however_they_are_cut(end, size):
    sent = "".join(f'data: {{"n": "é{n}"}}{end}{end}' for n in range(5)).encode()

    async def pieces():
        for at in range(0, len(sent), size):
            yield sent[at : at + size]

    answer = SimpleNamespace(content=SimpleNamespace(iter_any=pieces))
    blocks = [block async for block in http._blocks(answer, http._EVENT_ENDS)]
    events = [json.loads(data)["n"] for block in blocks for data in http._events(block)]
    assert events == [f"é{n}" for n in range(5)] and len(blocks) > 1


@pytest.mark.parametrize("spec", ["openai:claude", "vllm:claude"])
async def test_thinking_that_a_gateway_refuses_is_sent_no_more(monkeypatch, spec):
    thinking = calls(("Read", {}))
    thinking["choices"][0]["message"]["reasoning_content"] = "Signed for the old prompt."
    stale = failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block.")
    async with served(monkeypatch, spec, thinking, stale, "found", "again") as (model, server):
        request = followed(FIRST, await model.reply(FIRST))
        assert [(await model.reply(request)).text for _ in range(2)] == ["found", "again"]
    assert ["old prompt" in str(body) for body in server.requests] == [False, True, False, False]


@pytest.mark.parametrize("refuses", [True, False])
async def test_a_gateway_that_will_not_cache_claude_is_warned_of_once(monkeypatch, capsys, refuses):
    def script(body):
        if refuses and "cache_control" in str(body):
            return failure(400, "Unknown parameter: 'messages[0].content[0].cache_control'.")
        return text("4", usage={"prompt_tokens": 9000, "completion_tokens": 1})

    request = FIRST
    async with served(monkeypatch, "openai:claude-sonnet-5-6", script=script) as (model, server):
        for _ in range(3):
            request = followed(request, await model.reply(request))
    assert len(server.requests) == 3 + refuses
    assert capsys.readouterr().out.count("no use of Claude's prompt cache") == 1
