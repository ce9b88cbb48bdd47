import asyncio

import pytest
from support.desk import SCRIPTS, Desk
from support.with_settings import open_journal

import remit
from remit.journal import events, lease
from remit.journal.database import JournalError
from remit.models.model import ModelError
from remit.models.scripted import ScriptedModel, call
from remit.runtime.lifecycle import holding

pytestmark = pytest.mark.both_journals


def fail_writes_from(monkeypatch, is_first):
    """From the first event that `is_first` on, the journal takes nothing."""
    write = lease.Lease._write

    def failing(self, batch):
        for index, (event, _) in enumerate(batch):
            if is_first(event):
                write(self, batch[:index])
                raise JournalError("the disk is full")
        write(self, batch)

    monkeypatch.setattr(lease.Lease, "_write", failing)


def broken_run(fleet, scripts, kind):
    """Run until the first event of `kind`, which is lost."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JournalError, match="disk is full"):
        fail_writes_from(patch, lambda event: isinstance(event, kind))
        fleet.run(scripts)
    with open_journal() as journal:
        return journal.runs.latest(1)[0].id


def resumed(fleet, run):
    return fleet._keep(remit.load(fleet.path).resume_sync(run, model=fleet.model))


def test_a_journal_that_cannot_be_written_stops_the_run_before_any_effect(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "stamp"}})
    run = broken_run(fleet, {"solo": [call("stamp", text="a"), "ok"]}, events.Started)
    assert fleet.effects == []
    assert (resumed(fleet, run).status, fleet.effects) == ("done", ["stamp a"])


def test_an_interrupted_read_is_tried_again(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "Read"}}, workspace={"a.txt": "A"})
    run = broken_run(fleet, {"solo": [call("Read", file_path="a.txt"), "ok"]}, events.Ended)
    assert (resumed(fleet, run).status, fleet.calls()) == ("done", [("Read", "done")])


def test_a_delegation_whose_child_had_not_begun_is_begun(tmp_path):
    agents = {"lead": {"tools": "Agent(solo)"}, "solo": {"tools": "stamp"}}
    fleet = Desk(tmp_path, agents, toml="[limits]\ndelegations = 1\ncalls = {solo = 1}")
    scripts = {"lead": [call("solo", brief="Go."), "ok"], "solo": [call("stamp", text="a"), "ok"]}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JournalError, match="disk is full"):
        fail_writes_from(patch, lambda e: isinstance(e, events.Delegated) and bool(e.parent))
        fleet.run(scripts)
    with open_journal() as journal:
        record = journal.record(journal.runs.latest(1)[0].id)
    assert record.calls["c0.1"].started
    assert (resumed(fleet, record.id).unknown, fleet.effects) == ((), ["stamp a"])


def test_a_persons_reply_outlasts_an_interruption(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "AskUserQuestion"}})
    (question,) = fleet.run({"solo": [call("AskUserQuestion", question="Who?"), "ok"]}).approvals
    remit.load(fleet.path).answer(question.id, "Ann.")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JournalError, match="disk is full"):
        fail_writes_from(patch, lambda event: isinstance(event, events.Ended))
        fleet.resume()
    assert (fleet.resume().status, fleet.results("solo")) == ("done", ["Ann."])


def test_after_an_unknown_outcome_the_same_call_needs_approval(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "stamp"}})
    again = [call("stamp", text="b"), call("stamp", text="a")]
    run = broken_run(fleet, {"solo": [again[1], again, "ok"]}, events.Ended)
    assert resumed(fleet, run).unknown == ("c0.1",)
    assert [status for _, status in fleet.calls()] == ["unknown", "done", "waiting"]
    assert fleet.effects == ["stamp a", "stamp b"]


def test_a_root_whose_model_was_down_can_be_resumed(tmp_path):
    def down(request):
        raise ModelError("the server is down")

    fleet = Desk(tmp_path, {"solo": {"tools": "stamp"}})
    assert fleet.run({"solo": [call("stamp", text="a"), down]}).error == "the server is down"
    fleet.model = ScriptedModel(solo=[None, "ok"])
    assert (fleet.resume().output, fleet.effects) == ("ok", ["stamp a"])


def test_siblings_go_on_while_a_call_waits(tmp_path):
    agents = {
        "lead": {"tools": "Agent(poster, worker)"},
        "poster": {"tools": "post, park"},
        "worker": {"tools": "stamp"},
    }
    fleet = Desk(tmp_path, agents)
    lead = [[call("poster", brief="Go."), call("worker", brief="Go.")], "ok"]
    worker = [*(call("stamp", text=str(n)) for n in range(5)), "ok"]
    assert fleet.run({**SCRIPTS, "lead": lead, "worker": worker}).status == "waiting"
    statuses = {d.agent: d.status for d in fleet.record.delegations.values()}
    assert statuses == {"lead": "waiting", "poster": "waiting", "worker": "done"}


def test_a_cancelled_run_keeps_no_approval_and_does_not_resume(tmp_path):
    fleet = Desk(tmp_path)
    fleet.run(SCRIPTS)
    loaded = remit.load(fleet.path)
    loaded.approve(loaded.approvals()[0].id)
    with open_journal() as journal:
        asyncio.run(holding.cancel(journal, fleet.outcome.run))
    assert (fleet.resume().error, loaded.approvals()) == ("the run was cancelled", [])
    assert "post hello" not in fleet.effects


def test_a_live_run_can_be_cancelled_from_outside(tmp_path):
    async def cancel_and_hang(request):
        with open_journal() as journal:
            await holding.cancel(journal, journal.runs.latest(1)[0].id)
        await asyncio.Event().wait()

    assert (
        Desk(tmp_path).run({**SCRIPTS, "poster": cancel_and_hang}).error == "the run was cancelled"
    )


def test_no_key_reaches_the_journal_or_the_model(tmp_path, monkeypatch, remit_home):
    key = "sk-dummy-0123456789abcdef"
    monkeypatch.setenv("SOME_API_KEY", key)
    fleet = Desk(tmp_path, {"solo": {"tools": "Read"}}, workspace={"a.txt": f"key: {key}"})
    fleet.run({"solo": [call("Read", file_path="a.txt"), key]}, task=f"Use {key}")
    assert "key: [SOME_API_KEY]" in fleet.results("solo")[0]
    with open_journal() as journal:
        stored = [journal.database.query(f"SELECT * FROM {name}") for name in ("runs", "events")]
    assert key not in repr(stored)


def test_a_resume_with_no_time_left_uses_up_no_approval(tmp_path):
    agents = {"lead": {"tools": "post, Agent(idler)"}, "idler": {"tools": "[]"}}
    fleet = Desk(tmp_path, agents, toml="[limits]\nseconds = 1")
    lead = [[call("post", body="a"), call("idler", brief="Go.")], "ok"]
    fleet.run({"lead": lead, "idler": lambda _: asyncio.Event().wait()})
    loaded = remit.load(fleet.path)
    loaded.approve(loaded.approvals()[0].id)
    assert "limits.seconds" in fleet.resume().error
    assert (fleet.outcome.unknown, fleet.effects) == ((), [])
    (fleet.path / "remit.toml").write_text("")
    fleet.model = ScriptedModel(lead=lead, idler=["ok"])
    assert (fleet.resume().status, fleet.effects) == ("done", ["post a"])


def test_a_read_that_is_tried_again_can_wait_for_approval(tmp_path):
    agents = {"solo": {"tools": "Read", "ask": "Read(b.txt)"}}
    fleet = Desk(tmp_path, agents, workspace={"a.txt": "A", "b.txt": "B"})
    run = broken_run(fleet, {"solo": [call("Read", file_path="a.txt"), "ok"]}, events.Ended)
    (fleet.workspace / "a.txt").unlink()
    (fleet.workspace / "a.txt").symlink_to("b.txt")
    assert len(resumed(fleet, run).approvals) == 1
    assert (fleet.approve().status, fleet.calls()) == ("done", [("Read", "done")])


def test_a_call_still_waits_when_its_run_fails_but_not_when_it_is_cancelled(tmp_path):
    agents = {"lead": {"tools": "Agent(poster, idler)"}, "poster": {"tools": "post"}, "idler": {}}
    fleet = Desk(tmp_path, agents, toml="[limits]\nseconds = 1")
    lead = [[call("poster", brief="Go."), call("idler", brief="Go.")]]
    poster = [call("post", body="a")]
    outcome = fleet.run({"lead": lead, "poster": poster, "idler": lambda _: asyncio.Event().wait()})
    assert (outcome.status, outcome.failed_delegations) == ("failed", 1)
    assert list(outcome.approvals) == remit.load(fleet.path).approvals() != []
    assert fleet.calls() == [("poster", "waiting"), ("idler", "failed"), ("post", "waiting")]
    assert fleet.record.root.status == "failed"
    with open_journal() as journal:
        asyncio.run(holding.cancel(journal, outcome.run))
    assert (fleet.resume().approvals, {s for _, s in fleet.calls()}) == ((), {"failed"})


def test_a_password_that_is_the_name_of_the_folder_does_not_stop_a_resume(tmp_path, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "dummy-project")
    fleet = Desk(tmp_path / "dummy-project")
    fleet.run(SCRIPTS)
    assert len(remit.load(fleet.path).approvals()) == 1
    assert fleet.approve().status == "done"


def test_an_interrupted_read_that_was_approved_is_not_tried_again(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "Read", "ask": "Read"}}, workspace={"a.txt": "A"})
    fleet.run({"solo": [call("Read", file_path="a.txt"), "ok"]})
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JournalError, match="disk is full"):
        fail_writes_from(patch, lambda event: isinstance(event, events.Ended))
        fleet.approve()
    assert (fleet.resume().status, fleet.calls()) == ("done", [("Read", "unknown")])


def test_an_approved_repeat_settles_an_unknown_outcome_and_a_rejected_one_does_not(tmp_path):
    fleet, stamp = Desk(tmp_path, {"solo": {"tools": "stamp"}}), call("stamp", text="a")
    scripts = {"solo": [*[stamp] * 4, "ok", stamp, "ok"]}
    resumed(fleet, broken_run(fleet, scripts, events.Ended))
    assert fleet.reject().status == "waiting"
    run = fleet.approve().run
    assert [status for _, status in fleet.calls()] == ["unknown", "rejected", "done", "done"]
    assert fleet.run(scripts, continues=run).status == "done"


def test_a_follow_up_remembers_an_unknown_outcome(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "stamp"}})
    scripts = {"solo": [call("stamp", text="a"), "ok"] * 2}
    run = resumed(fleet, broken_run(fleet, scripts, events.Ended)).run
    assert (fleet.run(scripts, continues=run).status, fleet.effects) == ("waiting", ["stamp a"])
