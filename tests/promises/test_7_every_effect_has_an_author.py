"""The record names the agent, its brief, and the rule or person behind every effect."""

import json

import pytest
from support.cli import remit
from support.desk import SCRIPTS, Desk

from remit.models.scripted import call

pytestmark = pytest.mark.both_journals


def test_the_log_names_the_author_of_each_effect(tmp_path):
    fleet = Desk(tmp_path)
    (approval,) = fleet.run(SCRIPTS, task="Triage.").approvals
    fleet.approve()
    lines = [json.loads(x) for x in remit("log", fleet.outcome.run, "--json").stdout.splitlines()]
    briefs = {line["id"]: line["brief"] for line in lines if line["type"] == "delegation"}
    authors = {
        c["tool"]: (c["agent"], briefs[c["delegation"]], c["rule"], c["approval"], c["answered_by"])
        for c in lines
        if c["type"] == "call"
    }
    assert authors == {
        "stamp": ("lead", "Triage.", "stamp", None, None),
        "poster": ("lead", "Triage.", "Agent(poster)", None, None),
        "park": ("poster", "Reply to #7.", "park", None, None),
        "post": ("poster", "Reply to #7.", "post", approval.id, "tester"),
    }


def test_the_intent_is_durable_before_the_effect(tmp_path):
    tools = '''
        from remit import Context, tool
        from remit.core.settings import read_settings
        from remit.journal.journal import open_journal

        @tool(effects=["write"])
        def look(context: Context) -> str:
            """Report what another connection sees of this very call."""
            run, call = context.call_id.split("/")
            with open_journal(read_settings()) as journal:
                return journal.record(run).calls[call].started.rule
    '''
    fleet = Desk(tmp_path, {"solo": {"tools": "look"}}, tools=tools)
    fleet.run({"solo": [*[call("look")] * 5, "ok"]})
    assert fleet.results("solo") == ["look"] * 5
