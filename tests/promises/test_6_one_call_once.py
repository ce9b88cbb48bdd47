"""An approval covers one exact call, once, across crashes, restarts and concurrent resumes."""

import shutil
from dataclasses import replace

import pytest
from support.crashing import carry_on, take_turns
from support.desk import SCRIPTS, Desk
from support.with_settings import open_journal

import remit
from remit.core.errors import RemitError
from remit.models.scripted import call

pytestmark = pytest.mark.both_journals

ONCE = ["park 7", "post hello", "stamp a"]
SOLO = {"solo": {"tools": "post"}}


def latest():
    with open_journal() as journal:
        return journal.record(journal.runs.latest(1)[0].id)


def finished_turns(record):
    return {(d.agent, n) for d in record.delegations.values() for n in range(len(d.turns))}


# More than the events of either half, which the test checks.
@pytest.mark.parametrize("events", range(16))
@pytest.mark.parametrize("half", ["before the approval", "after the approval"])
def test_a_run_killed_at_any_write_resumes_with_nothing_lost_or_repeated(tmp_path, half, events):
    fleet = Desk(tmp_path)
    loaded = remit.load(fleet.path)
    if half == "after the approval":
        carry_on(fleet)
        loaded.approve(loaded.approvals()[0].id, by="tester")
    killed = carry_on(fleet, killed_after=events)
    assert killed or events > 5
    assert not killed or events < 15
    crashed, shown = latest(), [approval.id for approval in loaded.approvals()]
    take_turns(fleet)

    carry_on(fleet)
    waiting = [approval.id for approval in loaded.approvals()]
    assert waiting == shown or (half == "before the approval" and not shown)
    for approval in waiting:
        loaded.approve(approval, by="tester")
        carry_on(fleet)

    record = latest()
    assert (record.status, record.output) == ("done", "all done")
    assert not take_turns(fleet) & finished_turns(crashed)
    assert len(set(fleet.effects)) == len(fleet.effects)
    made = {c.call.tool: c.status for c in record.calls.values()}
    for effect in ONCE:
        status = made.get(effect.split()[0])
        assert effect in fleet.effects if status == "done" else "unknown" in made.values()


def test_a_second_identical_call_needs_its_own_approval(tmp_path):
    fleet = Desk(tmp_path, SOLO)
    first = fleet.run({"solo": [call("post", body="a"), call("post", body="a"), "ok"]}).approvals
    second = fleet.approve().approvals
    assert (fleet.effects, len(second)) == (["post a"], 1)
    assert second[0].id != first[0].id


def test_a_model_cannot_borrow_an_approval_by_reusing_an_id(tmp_path):
    fleet = Desk(tmp_path, SOLO)
    calls = [replace(call("post", body=body), id="c0.1", wire_id="same") for body in "ab"]
    first, second = fleet.run({"solo": [calls, "ok"]}).approvals
    remit.load(fleet.path).approve(first.id)
    assert [approval.id for approval in fleet.resume().approvals] == [second.id]
    assert fleet.effects == [f"post {first.arguments['body']}"]


def test_an_approval_does_not_follow_a_link_that_was_turned(tmp_path):
    files = {"a.txt": "A", "b.txt": "B"}
    fleet = Desk(tmp_path, {"solo": {"tools": "Read", "ask": "Read"}}, workspace=files)
    link = fleet.workspace / "link"
    link.symlink_to("a.txt")
    (first,) = fleet.run({"solo": [call("Read", file_path="link"), "ok"]}).approvals
    link.unlink()
    link.symlink_to("b.txt")
    (second,) = fleet.approve().approvals
    assert second.id != first.id
    assert "changed since it was approved" in second.asked.reason
    assert fleet.approve().status == "done"


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("agents/poster.md", "post, park", "post, park, Write"),
        ("tools/desk.py", '"posted"', '"sent"'),
        ("remit.toml", "\n", '\ndeny = ["park"]\n'),
    ],
)
def test_a_changed_grant_or_tool_is_refused_until_it_is_restored(tmp_path, file, old, new):
    fleet = Desk(tmp_path)
    fleet.run(SCRIPTS)
    original = (fleet.path / file).read_text()
    (fleet.path / file).write_text(original.replace(old, new, 1))
    with pytest.raises(RemitError, match="grants or the tool code have changed"):
        fleet.approve()
    assert "post hello" not in fleet.effects
    (fleet.path / file).write_text(original)
    assert (fleet.resume().status, fleet.effects) == ("done", ONCE)


def test_a_waiting_run_resumes_after_its_home_is_moved(tmp_path, remit_home, monkeypatch):
    fleet = Desk(tmp_path)
    fleet.run(SCRIPTS)
    remit_home.mkdir(exist_ok=True)
    monkeypatch.setenv("REMIT_HOME", str(shutil.move(remit_home, tmp_path / "moved")))
    assert (fleet.approve().status, fleet.effects) == ("done", ONCE)
