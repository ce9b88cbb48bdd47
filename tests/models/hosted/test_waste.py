"""Tries that give no reply, and that the provider charges for all the same."""

import asyncio
from dataclasses import replace

import pytest
from support.fleets import Fixture
from support.model_server import KEY, ModelServer, event_stream, in_turn
from support.providers import claude_events
from support.turns import FIRST, served

import remit
from remit.models.hosted import patience

WORDS = "word " * 8000
BROKEN = {
    "openai:gpt-4o": event_stream([{"choices": [{"index": 0, "delta": {"content": WORDS}}]}]),
    "anthropic:claude-haiku-4-5": event_stream(claude_events({"type": "text", "text": WORDS})[:-2]),
}


@pytest.mark.parametrize("spec", BROKEN)
def test_replies_that_all_break_off_use_up_the_day_s_dollars(tmp_path, monkeypatch, spec):
    monkeypatch.setattr(patience, "FIRST_PATIENCE_SECONDS", 0)
    limit = "[limits]\ndollars_per_day = 0.01\n"
    fleet = remit.load(Fixture(tmp_path, {"solo": {}}, toml=limit).path)
    with ModelServer(in_turn(BROKEN[spec])) as server:
        others = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
        for name, value in (server.env | others).items():
            monkeypatch.setenv(name, value)
        first = fleet.run_sync("Go.", model=spec)
        second = fleet.run_sync("Go.", model=spec)
    assert "broke off" in first.error and "dollars_per_day" in second.error
    assert (first.usage.output, len(server.requests)) == (len(WORDS) // 4, 1)


@pytest.mark.anyio
async def test_a_reply_that_is_interrupted_is_counted(monkeypatch):
    def interrupt(delta):
        if delta.text:
            raise asyncio.CancelledError

    request = replace(FIRST, on_delta=interrupt, on_waste=(wasted := []).append)
    async with served(monkeypatch, "openai:gpt-4o", BROKEN["openai:gpt-4o"]) as (model, _):
        with pytest.raises(asyncio.CancelledError):
            await model.reply(request)
    assert [usage.output for usage in wasted] == [len(WORDS) // 4] and wasted[0].dollars > 0
