from dataclasses import replace

import pytest
from support.model_server import KEY, event_stream, failure
from support.providers import NEEDS_RESPONSES, Azure, response, spoken
from support.turns import FIRST, followed, opened, served

from remit.core.messages import Usage
from remit.models.model import ModelError

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("impatient")]

SPEC = "openai-responses:gpt-6-sol"
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbA"}
CALLED = {"type": "function_call", "name": "Read", "arguments": "{}", "call_id": "a"}
CUT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
DOLLARS = (100 * 2 + 10 * 10) / 1e6


def failed(code):
    return response(status="failed", error={"code": code, "message": "It failed."})


@pytest.mark.parametrize(
    ("body", "read"),
    [
        (response(spoken("Let me see.", "commentary"), spoken("4", "final_answer")), ("4", "done")),
        (response(REASONING), ("", "done")),
        (response(spoken("So"), CALLED, **CUT), ("So", "cut_off")),
        (failed("context_length_exceeded"), ("", "context_full")),
        (failed("bio_policy"), ("bio_policy: It failed.", "refusal")),
        (
            failed("misalignment_policy_violation"),
            ("misalignment_policy_violation: It failed.", "refusal"),
        ),
    ],
)
async def test_how_a_response_ends_and_that_it_is_paid_for(monkeypatch, body, read):
    async with served(monkeypatch, SPEC, body) as (model, server):
        reply = await model.reply(replace(FIRST, on_waste=(wasted := []).append))
    assert (reply.text, reply.stop, reply.calls) == (*read, ())
    paid = sum(wasted, reply.usage)
    assert (paid, len(server.requests)) == (Usage(100, 10, 0, pytest.approx(DOLLARS)), 1)


async def test_a_try_that_failed_part_of_the_way_is_paid_for(monkeypatch):
    async with served(monkeypatch, SPEC, failed("server_error"), response(spoken("4"))) as (
        model,
        _,
    ):
        reply = await model.reply(replace(FIRST, on_waste=(wasted := []).append))
    assert [*wasted, reply.usage] == [Usage(100, 10, 0, pytest.approx(DOLLARS))] * 2


async def test_a_spending_limit_inside_a_stream_is_not_waited_out(monkeypatch):
    error = {"type": "error", "error": {"code": "project_spend_limit_exceeded", "message": "No."}}
    async with served(monkeypatch, SPEC, event_stream([error])) as (model, server):
        with pytest.raises(ModelError, match="spending limits"):
            await model.reply(FIRST)
    assert len(server.requests) == 1


async def test_a_phase_goes_back_and_reasoning_does_until_it_is_refused(monkeypatch):
    first = response(REASONING, spoken("Looking.", "commentary"), CALLED)
    refusal = failure(400, "It could not be verified.", code="invalid_encrypted_content")
    async with served(monkeypatch, SPEC, first, refusal, first) as (model, server):
        await model.reply(followed(FIRST, await model.reply(FIRST)))
    assert ["c2VhbA" in str(body) for body in server.requests] == [False, True, False]
    assert "commentary" in str(server.requests[1]) and "Looking." in str(server.requests[2])


async def test_a_gateway_that_needs_responses_is_asked_the_other_way_only_once(monkeypatch):
    replies = failure(400, NEEDS_RESPONSES), response(spoken("4"))
    async with served(monkeypatch, "openai:our-alias", *replies) as (model, server):
        assert [(await model.reply(FIRST)).text for _ in range(2)] == ["4", "4"]
    assert server.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}


async def test_a_token_in_the_base_url_s_path_is_not_stored_with_a_thought(monkeypatch):
    async with served(monkeypatch, SPEC, response(REASONING, CALLED)) as (_, server):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/hunter2/v1")
        async with opened(SPEC) as model:
            reply = await model.reply(FIRST)
    assert "c2VhbA" in repr(reply) and "hunter2" not in repr(reply)


async def test_azure_by_its_own_name_and_variables(monkeypatch):
    with Azure(lambda seen: [("Read", {})]) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + server.root)
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
        async with opened("azure:gpt-5.6") as model:
            await model.reply(followed(FIRST, await model.reply(FIRST)))
    assert server.thoughts_sent == [0, 1]
