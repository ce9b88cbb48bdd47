"""A run that the last release left waiting, in formats that Remit then spoke itself."""

import json

import pytest
from support.fleets import Fixture
from support.providers import Anthropic, Chat, Responses

import remit

TOOLS = '''
from remit import tool

@tool(effects=[], approval="always")
async def deploy() -> str:
    """Deploy."""
    return "deployed"
'''
START = """
import json, sys, remit
outcome = remit.load(sys.argv[1]).run_sync("Go.", model=sys.argv[2])
print(json.dumps([outcome.run, outcome.error, [approval.id for approval in outcome.approvals]]))
"""


@pytest.mark.parametrize(("kind", "kept"), [(Anthropic, 0), (Responses, 0), (Chat, 1)])
def test_a_run_with_signed_thinking_resumes(second_release, tmp_path, monkeypatch, kind, kept):
    """Thinking that is stored in a format which Remit no longer speaks is not sent again."""
    fleet = Fixture(tmp_path, {"solo": {"tools": "deploy"}}, files={"tools/work.py": TOOLS})
    with kind(lambda seen: seen.results[0] if seen.results else [("deploy", {})]) as server:
        server.point(monkeypatch)
        run, error, approvals = json.loads(
            second_release.python("-c", START, fleet.path, kind.spec)
        )
        assert (error, len(approvals)) == (None, 1)
        loaded = remit.load(fleet.path)
        loaded.approve(approvals[0])
        outcome = loaded.resume_sync(run, model=kind.spec)
    assert (outcome.error, outcome.output) == (None, "[c1] deployed")
    assert server.thoughts_sent == [0, kept] and len(server.requests) == 2
