"""What long runs on Claude cost, against a mock of Anthropic's prefix cache."""

import pytest
from support.fleets import Fixture
from support.providers import Anthropic, OpenRouter

import remit
from remit.runtime.agent import pauses

TURNS = 100
# Dollars for a million tokens of Claude Sonnet 5.5 and 5.6.
PRICES = {"read": 0.1, "plain": 2}
TOOLS = '''
from remit import tool

@tool(effects=[], approval="never")
async def look(step: int) -> str:
    """Look."""
    return f"{step} " + "line " * 240

@tool(effects=[], approval="never")
async def deploy(step: int) -> str:
    """Deploy."""
    return f"{step} " + "line " * 240
'''


@pytest.fixture(params=[Anthropic, OpenRouter])
def server(request, monkeypatch):
    with request.param(None) as made:
        made.point(monkeypatch)
        made.window = 10**6
        yield made


def run(folder, server, turns, **keys):
    """Every tenth call is of `deploy`, and an approval takes twenty minutes."""

    def play(seen):
        step = len(seen.results) + 1
        return [("look" if step % 10 else "deploy", {"step": step})] if step < turns else "Done."

    agent = {"tools": "look, deploy", "maxTurns": turns + 1, **keys}
    fleet = Fixture(folder, {"solo": agent}, files={"tools/work.py": TOOLS})
    server.play = play
    server.cache.charges.clear()
    server.cache.now += 10**6
    loaded = remit.load(fleet.path)
    outcome = loaded.run_sync("Work.", model=server.spec)
    while outcome.approvals:
        server.cache.now += 20 * 60
        loaded.approve(outcome.approvals[0].id)
        outcome = loaded.resume_sync(outcome.run, model=server.spec)
    assert (outcome.output, outcome.error, len(server.cache.charges)) == ("Done.", None, turns)
    billed = sum(charge.dollars(**PRICES) for charge in server.cache.charges)
    assert outcome.usage.dollars == pytest.approx(billed + outcome.usage.output * 10 / 1e6)
    return outcome.usage


def test_a_long_run_is_read_from_the_cache_and_pauses_add_little(tmp_path, server):
    steady = run(tmp_path / "steady", server, TURNS)
    paused = run(tmp_path / "paused", server, TURNS, ask="deploy")
    assert steady.cached >= 0.95 * steady.input and paused.cached >= 0.95 * paused.input
    assert steady.dollars < paused.dollars <= 1.25 * steady.dollars


@pytest.mark.parametrize("server", [Anthropic], indirect=True)
def test_a_conversation_that_has_paused_unasked_is_kept_longer(tmp_path, server, monkeypatch):
    monkeypatch.setattr(pauses, "_SHORT_CACHE_SECONDS", 0)
    run(tmp_path, server, 2)
    assert [body["cache_control"]["ttl"] for body in server.requests] == ["5m", "1h"]


class OwnGateway(OpenRouter):
    """Claude behind an address that Remit does not know, which passes the marks on."""

    spec, adapter = "openai:claude-sonnet-5-6", None


@pytest.mark.parametrize("server", [OwnGateway], indirect=True)
def test_claude_behind_an_unknown_gateway_is_read_from_the_cache(tmp_path, server):
    usage = run(tmp_path, server, TURNS)
    assert usage.cached >= 0.95 * usage.input
