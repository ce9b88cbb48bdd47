import json
from dataclasses import replace

import pytest
from support.model_server import KEY, event_stream, failure
from support.providers import claude_events
from support.providers import claude_says as message
from support.turns import FIRST, followed, opened, served

from remit.core.messages import Call, CallResult, Reply, Thought, ToolSpec, Usage
from remit.models.model import ModelError

pytestmark = pytest.mark.anyio

SPEC = "anthropic:claude-haiku-4-5"
THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
REDACTED = {"type": "redacted_thinking", "data": "ZGF0YQ=="}


def said(text):
    return {"type": "text", "text": text}


def use(wire_id, **arguments):
    return {"type": "tool_use", "id": wire_id, "name": "Read", "input": arguments}


async def test_parallel_calls_and_their_results_make_the_round_trip(monkeypatch):
    response = message(said("Looking."), use("a", file_path="x"), use("b"), stop="tool_use")
    async with served(monkeypatch, SPEC, response) as (model, server):
        reply = await model.reply(FIRST)
        await model.reply(followed(FIRST, reply, ok=False))
    assert reply.calls == (
        Call("Read", {"file_path": "x"}, wire_id="a"),
        Call("Read", {}, wire_id="b"),
    )
    *_, sent, answered = server.requests[1]["messages"]
    assert sent["content"] == [said("Looking."), use("w1", file_path="x"), use("w2")]
    results = [(one["tool_use_id"], one["is_error"]) for one in answered["content"]]
    assert results == [("w1", True), ("w2", True)]
    headers = server.headers[0]
    assert server.paths[0].startswith("/v1/messages")
    assert KEY in headers.get("x-api-key", headers.get("authorization"))
    assert headers["anthropic-version"] and headers["content-type"] == "application/json"


async def test_a_long_history_stays_within_four_cache_marks_and_has_no_blank_block(monkeypatch):
    request = replace(FIRST, tools=())
    for _ in range(6):
        request = followed(request, Reply(" "))
    async with served(monkeypatch, SPEC, message()) as (model, server):
        await model.reply(request)
    (body,) = server.requests
    assert "tools" not in body
    assert json.dumps(body).count("cache_control") <= 4
    assert all(block["text"].strip() for turn in body["messages"] for block in turn["content"])


async def test_thinking_goes_back_in_its_place(monkeypatch):
    response = message(THINKING, use("same"), REDACTED, said("And."), use("same"))
    async with served(monkeypatch, SPEC, response) as (model, server):
        await model.reply(followed(FIRST, await model.reply(FIRST)))
    sent = server.requests[1]["messages"][1]["content"]
    assert sent == [THINKING, use("w1"), REDACTED, said("And."), use("w2")]


async def test_a_history_from_another_provider_is_made_acceptable(monkeypatch):
    call = Call("functions.Read", {}, wire_id="functions.Read:0", malformed="{")
    reply = Reply(parts=[Thought("openai:x", {"block": THINKING}), call])
    history = [*FIRST.messages, reply, CallResult(call, "c1", "not JSON", False)]
    async with served(monkeypatch, SPEC, message()) as (model, server):
        await model.reply(replace(FIRST, messages=history))
    _, (sent,), (answer,) = [turn["content"] for turn in server.requests[0]["messages"]]
    assert sent["input"] == {} and sent["id"] == answer["tool_use_id"]
    assert sent["id"].isidentifier() and sent["name"].isidentifier()


async def test_usage_counts_and_prices_the_cache(monkeypatch):
    response = message(said("a"), cache_read_input_tokens=1000, cache_creation_input_tokens=200)
    async with served(monkeypatch, SPEC, response) as (model, _):
        usage = (await model.reply(FIRST)).usage
    dollars = (10 * 1 + 1000 * 0.1 + 200 * 1.25 + 10 * 5) / 1e6
    assert usage == Usage(1210, 10, 1000, pytest.approx(dollars))


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("refusal", "refusal"),
        ("max_tokens", "cut_off"),
        ("model_context_window_exceeded", "context_full"),
    ],
)
async def test_an_unfinished_turn_makes_no_call(monkeypatch, reason, stop):
    async with served(monkeypatch, SPEC, message(said("So"), use("a"), stop=reason)) as (model, _):
        reply = await model.reply(FIRST)
    assert (reply.text, reply.calls, reply.stop) == ("So", (), stop)


async def test_thinking_that_the_server_refuses_is_sent_no_more(monkeypatch):
    refusal = failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    replies = message(THINKING, use("a")), refusal, message(use("b"))
    async with served(monkeypatch, SPEC, *replies) as (model, server):
        request = followed(FIRST, await model.reply(FIRST))
        await model.reply(followed(request, await model.reply(request)))
    assert ["c2ln" in json.dumps(body) for body in server.requests] == [False, True, False, False]


async def test_an_output_limit_that_only_an_error_states_is_kept_to(monkeypatch):
    refusal = failure(400, "max_tokens: 64000 > 8192, which is the maximum allowed")
    async with served(monkeypatch, SPEC, refusal, message(said("a"))) as (model, server):
        await model.reply(FIRST)
        await model.reply(FIRST)
    assert [body["max_tokens"] for body in server.requests] == [64000, 8192, 8192]


async def test_a_stream_that_breaks_is_tried_again_and_its_pieces_are_voided(
    monkeypatch, impatient
):
    begun = claude_events(said("Half"))[:3]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    replies = event_stream([*begun, error]), event_stream(begun), message(said("a"))
    deltas = []
    async with served(monkeypatch, SPEC, *replies) as (model, _):
        assert (await model.reply(replace(FIRST, on_delta=deltas.append))).text == "a"
    assert [delta.kind for delta in deltas] == ["text", "restart"] * 2 + ["text"]


async def test_an_objection_that_stays_is_an_error(monkeypatch):
    refusal = failure(400, "Invalid `signature` in `thinking` block")
    replies = message(THINKING, use("a")), refusal
    async with served(monkeypatch, SPEC, *replies) as (model, server):
        request = followed(FIRST, await model.reply(FIRST))
        with pytest.raises(ModelError, match="Invalid `signature`"):
            await model.reply(request)
    assert len(server.requests) == 3


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
async def test_a_key_or_a_token_is_sent_and_named(monkeypatch, variable):
    async with served(monkeypatch, SPEC, failure(401, "No.")) as (_, server):
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv(variable, KEY)
        async with opened(SPEC) as model:
            with pytest.raises(ModelError, match=f"check {variable}$"):
                await model.reply(FIRST)
    (headers,) = server.headers
    assert KEY in str(headers)
    if variable.endswith("TOKEN"):
        assert (headers["authorization"], headers.get("x-api-key")) == (f"Bearer {KEY}", None)


async def test_a_round_of_calls_that_began_without_thinking_goes_on_without_effort(
    monkeypatch, capsys
):
    def script(body):
        if body.get("thinking", {}).get("type") == "enabled" and len(body["messages"]) > 1:
            return failure(400, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.")
        return message(said("Found."))

    begun = followed(FIRST, Reply(calls=[Call("Read", {})]))
    async with served(monkeypatch, f"{SPEC},effort=high", script=script) as (model, server):
        replies = [await model.reply(request) for request in (begun, FIRST)]
    assert [reply.text for reply in replies] == ["Found."] * 2
    assert ["thinking" in body for body in server.requests] == [True, False, True]
    assert "gets no effort" in capsys.readouterr().out


async def test_a_tools_schema_is_fitted_to_the_provider_at_every_turn(monkeypatch):
    schema = {"type": "object", "properties": {"path": {"type": "string", "title": "Path"}}}
    request = replace(FIRST, tools=(ToolSpec("Read", "Reads.", schema),))
    async with served(monkeypatch, SPEC, message(said("Yes."))) as (model, server):
        await model.reply(followed(request, await model.reply(request)))
    sent = [body["tools"][0]["input_schema"]["properties"] for body in server.requests]
    assert sent == [{"path": {"type": "string"}}] * 2
