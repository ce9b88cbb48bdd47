"""The order of one turn's calls, and answers that come while others work."""

import asyncio

import pytest
from support.desk import TOOLS, Desk
from support.with_settings import open_journal

import remit
from remit.core.people import Person
from remit.gate.answers import Answer
from remit.models.scripted import ScriptedModel, call
from remit.runtime.lifecycle import runs
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.options import Options

SLOW = '''
    import asyncio

    inside = []

    @tool(effects=["write"], labels=[])
    async def save(text: str, pause: float, context: Context) -> str:
        """Save, after a pause."""
        await asyncio.sleep(pause)
        (context.workspace / "saved").write_text(text)
        return "saved"

    @tool(effects=["read"], labels=[])
    async def meet(others: int) -> str:
        """Return once that many other calls are in flight too."""
        inside.append(1)
        async with asyncio.timeout(20):
            while len(inside) <= others:
                await asyncio.sleep(0.01)
        return "met"

    @tool(effects=["read"], labels=[])
    async def await_post(context: Context) -> str:
        """Return once something has been posted."""
        async with asyncio.timeout(20):
            while not (context.workspace / "effects.log").exists():
                await asyncio.sleep(0.01)
        return "seen"

    @tool(effects=["send", "write"])
    def publish(body: str, context: Context) -> str:
        """Publish."""
        _append(context, body)
        return "published"
'''


def desk(tmp_path, agents, **options):
    return Desk(tmp_path, agents, tools=TOOLS + SLOW, **options)


def test_calls_on_the_workspace_take_effect_in_the_order_given(tmp_path):
    fleet = desk(tmp_path, {"solo": {"tools": "save, Read, Edit"}})
    turn = [
        call("save", text="first", pause=0.2),
        call("Read", file_path="saved"),
        call("Edit", file_path="saved", old_string="first", new_string="second"),
        call("Edit", file_path="saved", old_string="second", new_string="third"),
        call("Read", file_path="saved"),
        call("save", text="last", pause=0),
    ]
    fleet.run({"solo": [turn, "ok"]})
    results = fleet.results("solo")
    assert {status for _, status in fleet.calls()} == {"done"}
    assert "first" in results[1] and "third" in results[4]
    assert (fleet.workspace / "saved").read_text() == "last"


def test_reads_and_delegations_overlap(tmp_path):
    fleet = desk(tmp_path, {"lead": {"tools": "meet, Agent(child)"}, "child": {"tools": "meet"}})
    meet, child = call("meet", others=3), call("child", brief="Meet.")
    fleet.run({"lead": [[meet, child, meet, child], "ok"], "child": [meet, "met"]})
    assert {status for _, status in fleet.calls()} == {"done"}


@pytest.mark.parametrize("tool", ["post", "publish"])
def test_a_batch_of_gated_posts_is_asked_for_at_once(tmp_path, tool):
    fleet = desk(tmp_path, {"solo": {"tools": f"{tool}, save"}})
    posts = [call(tool, body=body) for body in "cab"]
    fleet.run({"solo": [[call("save", text="x", pause=0), *posts], "ok"]})
    assert [approval.arguments["body"] for approval in fleet.outcome.approvals] == [*"cab"]
    assert fleet.approve().status == "done" and len(fleet.effects) == 3


def test_an_approved_change_still_waits_for_the_one_before_it(tmp_path):
    fleet = desk(tmp_path, {"solo": {"tools": "publish"}})
    first, second = fleet.run({"solo": [[call("publish", body=b) for b in "ba"], "ok"]}).approvals
    remit.load(fleet.path).approve(second.id)
    assert (fleet.resume().approvals, fleet.effects) == ((first,), [])
    assert fleet.record.is_stuck
    fleet.approve()
    assert (fleet.workspace / "effects.log").read_text() == "b\na\n"


AGENTS = {
    "lead": {"tools": "Agent(middle, watcher)"},
    "middle": {"tools": "Agent(poster)"},
    "poster": {"tools": "post"},
    "watcher": {"tools": "await_post"},
}
SCRIPTS = {
    "lead": [[call("watcher", brief="Watch."), call("middle", brief="Post.")], "ok"],
    "middle": [call("poster", brief="Post."), "ok"],
    "poster": [call("post", body="x"), "ok"],
    "watcher": [call("await_post"), lambda request: request.messages[-1].text],
}


@pytest.mark.parametrize("answered", ["by the approver", "elsewhere"])
def test_an_approved_call_starts_while_a_sibling_is_still_busy(tmp_path, answered):
    fleet = desk(tmp_path, AGENTS)

    async def approver(approval):
        if answered == "by the approver":
            return Answer(True, Person("tester"))
        await asyncio.to_thread(remit.load(fleet.path).approve, approval.id)
        return await asyncio.Future()

    loaded = remit.load(fleet.path)._fleet
    with open_journal() as journal:
        options = Options(ScriptedModel(SCRIPTS), approver)
        request = request_for(journal, loaded, "Go.")
        outcome = asyncio.run(runs.start(journal, loaded, request, options))
        statuses = {c.call.tool: c.status for c in journal.record(outcome.run).calls.values()}
    assert (statuses["await_post"], fleet.effects) == ("done", ["post x"])
