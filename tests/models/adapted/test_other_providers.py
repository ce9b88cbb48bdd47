from dataclasses import replace

import pytest
from support.model_server import KEY, Raw, calls, completion, failure, offered, system, text
from support.providers import Anthropic
from support.turns import FIRST, followed, opened, served

from remit.core.errors import RemitError
from remit.core.messages import Call, Prompt, Usage
from remit.models.model import ModelError
from remit.models.specs import address_of, check_model, open_model
from remit.models.targets import resolve

pytestmark = pytest.mark.anyio

FORCED = "pydantic-ai:openai-chat:gpt-4o"


@pytest.mark.parametrize("spec", [FORCED, "vllm:any"])
async def test_calls_and_results_make_the_round_trip(monkeypatch, capfd, spec):
    replies = calls(("Read", {"file_path": "a"}), ("Read", "{")), text("found")
    async with served(monkeypatch, spec, *replies) as (model, server):
        first = await model.reply(FIRST)
        second = await model.reply(followed(FIRST, first))
    assert [replace(call, wire_id="") for call in first.calls] == [
        Call("Read", {"file_path": "a"}),
        Call("Read", {}, malformed="{"),
    ]
    body = server.requests[1]
    assert (second.text, offered(body), system(body)) == ("found", ["Read"], "You find things.")
    assert body["messages"][2]["tool_calls"][1]["function"]["arguments"] == "{}"
    assert body["messages"][4] == {"role": "tool", "tool_call_id": "w2", "content": "[c2] contents"}
    assert capfd.readouterr() == ("", "")


async def test_what_is_set_for_openai_reaches_no_other_provider(monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private\nAuthorization: Bearer private")
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private")
    monkeypatch.setenv("VLLM_API_KEY", "its-own")
    sent = {}
    for spec in (FORCED, "vllm:any"):
        async with served(monkeypatch, spec, "a") as (model, server):
            await model.reply(FIRST)
        (sent[spec],) = server.headers
    assert str(sent[FORCED]).count("private") == 4 and "private" not in str(sent["vllm:any"])
    assert sent["vllm:any"]["authorization"] == "Bearer its-own"


async def test_cost_and_a_request_without_tools(monkeypatch):
    async with served(monkeypatch, FORCED, "a") as (model, server):
        reply = await model.reply(replace(FIRST, tools=(), messages=[Prompt("\udce9")]))
    assert reply.usage == Usage(100, 10, 0, pytest.approx(350e-6))
    assert "tools" not in server.requests[0]


async def test_signed_thinking_goes_back(monkeypatch):
    with Anthropic(lambda seen: [("Read", {})]) as server:
        server.point(monkeypatch)
        async with opened("pydantic-ai:anthropic:any") as model:
            await model.reply(followed(FIRST, await model.reply(FIRST)))
    assert server.thoughts_sent == [0, 1]


@pytest.mark.parametrize(
    ("response", "stop"),
    [
        (text("So", finish="length"), "cut_off"),
        (completion({"content": None, "refusal": "No."}), "refusal"),
        (failure(400, "Too much.", code="context_length_exceeded"), "context_full"),
    ],
)
async def test_stops(monkeypatch, response, stop):
    async with served(monkeypatch, FORCED, response) as (model, _):
        assert (await model.reply(FIRST)).stop == stop


@pytest.mark.parametrize(
    "response", [failure(401, KEY[-9:]), failure(400, KEY), Raw(b"<html>"), {"choices": []}]
)
async def test_a_failure_is_a_model_error_without_the_key(monkeypatch, response):
    async with served(monkeypatch, FORCED, response) as (model, _):
        with pytest.raises(ModelError) as caught:
            await model.reply(FIRST)
    assert KEY[-9:] not in str(caught.value)


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("opneai:gpt-4o", "did you mean 'openai:gpt-4o'"),
        ("deepsek:x", "did you mean 'deepseek:x'"),
        ("qwen3:8b", "use local, openai, openai-responses, anthropic, ollama or"),
        ("deepseek:x", "DEEPSEEK_API_KEY"),
        ("claude-agent:x", "write anthropic:x"),
        ("cohere:x", r"pydantic-ai-slim\[cohere\]"),
    ],
)
def test_a_provider_that_cannot_be_opened_says_what_to_do(spec, advice):
    with pytest.raises(RemitError, match=advice):
        check_model(spec, {})


def test_the_key_comes_from_the_environment_that_is_passed_in():
    target = resolve("deepseek:any", {})
    assert address_of(target, {"DEEPSEEK_API_KEY": KEY}) == "https://api.deepseek.com"


async def test_a_setting_that_only_the_adapter_checks_stops_the_model_from_starting():
    with pytest.raises(RemitError, match="DEEPSEEK_API_KEY"):
        await open_model("deepseek:any", print, {}).prepare()
