"""The gate's guards that no promise's test reaches."""

from support.desk import TOOLS, Desk
from support.fleets import Fixture
from support.with_settings import open_journal

import remit
from remit.models.scripted import call

FILES = {"free.txt": "A", "gated.txt": "B", "denied.txt": "C"}
RULES = {"tools": "Read", "ask": "Read(gated.txt)", "disallowedTools": "Read(denied.txt)"}
READ = call("Read", file_path="link")
COUNTING = """
    import asyncio
    from remit import tool

    flying = []

    @tool(effects=["read"])
    async def count() -> int:
        "How many calls are in flight."
        flying.append(1)
        seen = len(flying)
        await asyncio.sleep(0.01)
        flying.pop()
        return seen
"""


def approved_then_turned(fleet, turns, target):
    link = fleet.workspace / "link"
    link.symlink_to("gated.txt")
    (first,) = fleet.run({"solo": turns}).approvals
    link.unlink()
    link.symlink_to(target)
    fleet.approve()
    with open_journal() as journal:
        return journal.approvals.get(first.id).status


def test_an_approval_is_not_spent_on_another_call_that_needs_none(tmp_path):
    fleet = Fixture(tmp_path, {"solo": RULES}, workspace=FILES)
    assert approved_then_turned(fleet, [READ, "ok"], "free.txt") == "withdrawn"
    assert fleet.calls() == [("Read", "waiting")]


def test_a_call_denied_after_its_approval_keeps_neither_that_nor_its_count(tmp_path):
    limit = "[limits]\ncalls = { Read = 1 }"
    fleet = Fixture(tmp_path, {"solo": RULES}, workspace=FILES, toml=limit)
    turns = [READ, call("Read", file_path="free.txt"), "ok"]
    assert approved_then_turned(fleet, turns, "denied.txt") == "withdrawn"
    assert fleet.calls() == [("Read", "denied"), ("Read", "done")]


def test_a_waiting_call_keeps_its_count_across_a_resume(tmp_path):
    agents = {"lead": {"tools": "post, Agent(poster)"}, "poster": {"tools": "post, stamp"}}
    fleet = Desk(tmp_path, agents, toml='ask = ["stamp"]\n[limits]\ncalls = { post = 1 }')
    lead = [[call("post", body="a"), call("poster", brief="Go.")], "ok"]
    poster = [call("stamp", text="a"), call("post", body="b"), "ok"]
    waiting = {a.tool: a.id for a in fleet.run({"lead": lead, "poster": poster}).approvals}
    remit.load(fleet.path).approve(waiting["stamp"])
    assert [approval.id for approval in fleet.resume().approvals] == [waiting["post"]]


def test_an_approval_is_bound_to_its_patch(tmp_path, remit_home):
    agents = {"solo": {"tools": "Write, post", "sandbox": "{workspace: copy}"}}
    fleet = Desk(tmp_path, agents)
    turns = [call("Write", file_path="a.txt", content="shown"), call("post", body="x"), "ok"]
    (first,) = fleet.run({"solo": turns}).approvals
    (written,) = (remit_home / "copies" / first.run).rglob("a.txt")
    written.write_text("swapped")
    (second,) = fleet.approve().approvals
    assert ("+shown" in first.asked.patch, "+swapped" in second.asked.patch) == (True, True)
    assert fleet.effects == []


def test_tool_calls_hold_a_slot(tmp_path):
    fleet = Desk(
        tmp_path, {"solo": {"tools": "count"}}, tools=COUNTING, toml="[limits]\nparallel = 2"
    )
    fleet.run({"solo": [[call("count")] * 12, "ok"]})
    assert max(map(int, fleet.results("solo"))) <= 2


def test_labels_go_down_to_a_grader_and_come_back_with_its_rejection(tmp_path):
    tools = TOOLS.replace('approval="always"', 'approval="never"')
    agents = {
        "writer": {"tools": "Read, post", "grader": "judge"},
        "judge": {"tools": "Read, post"},
    }
    fleet = Desk(tmp_path, agents, tools=tools, workspace=FILES)
    read, post = call("Read", file_path="free.txt"), call("post", body="A")
    down = fleet.run({"writer": [read, "A"], "judge": [post]})
    up = fleet.run({"writer": ["?", post], "judge": [read, {"accept": False, "reasons": ["A"]}]})
    assert [a.agent for a in (*down.approvals, *up.approvals)] == ["judge", "writer"]
    assert fleet.effects == []
