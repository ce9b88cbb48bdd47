import asyncio
import threading
from dataclasses import replace

import pytest
from support.with_settings import open_journal

from remit.core.errors import RemitError
from remit.core.messages import Call, Reply, Usage
from remit.core.people import Person
from remit.journal import events, holders
from remit.journal.database import JournalError
from remit.journal.lease import Lease, LeaseLostError, RunBusyError
from remit.journal.record import RunRecord
from remit.journal.runs import RunRequest
from remit.policy.actions import Access, Command, Delegate, Shell, Use, Visit

pytestmark = [pytest.mark.anyio, pytest.mark.both_journals]

ODD = "nul \0, half \ud800, quote ' and ? %s"
ACTIONS = (Use("x"), Delegate("y"), Access("Read", "/a"), Command(("a",)), Shell("z"), Visit("h"))
CALL = Call("post", {"body": ODD}, "c0.1", "w1")
OPENING = [
    events.Began("", "a"),
    events.Delegated(
        "d0", "a", None, None, ODD, (events.Fact("s", ODD, True),), ("post",), (), "/w", {}
    ),
    events.Replied("d0", "a", "scripted", Reply(ODD, (CALL,), Usage(3, 2, 1, 0.5)), 0.1),
    events.Asked(
        "c0.1", "a", "a1", "post", CALL.arguments, None, (("a", ODD),), {}, "post", "r", "d"
    ),
]
STARTED = events.Started("c0.1", "a", "post", "post", "a1", ("send",), ACTIONS)


@pytest.fixture
def journal():
    with open_journal() as opened:
        yield opened


@pytest.fixture
def run(journal):
    return journal.runs.create(RunRequest("f", "/f", "digest", "a", ODD, "/w"))


async def write(journal, run, *batch):
    lease = Lease(journal.database, run)
    try:
        for event in batch:
            lease.append(event)
        await lease.sync()
    finally:
        await lease.release()


async def test_every_event_reads_back_as_it_was_written(journal, run):
    rest = [
        STARTED,
        events.Ended("c0.1", "a", "post", "done", ODD, {"private": ODD}, changed=("/w/\udcff",)),
        events.Objected("d0", "a", "output", ODD, {}),
        events.Wasted("d0", "a", "m", Usage(3, 2, 1, 0.5)),
        events.Returned("d0", "a", "done", {"k": [ODD]}, None, {}),
        events.Stopped("", "a", "done", ODD),
    ]
    await write(journal, run, *OPENING)
    answered = journal.approvals.answer("a1", approved=True, by=Person(ODD), reason=None).answered
    await write(journal, run, *rest)
    assert [event for _, event in journal.events(run)] == [*OPENING, answered, *rest]
    assert (journal.runs.get(run[:6]).request.task, journal.runs.get(run).status) == (ODD, "done")


@pytest.mark.parametrize("answer", [None, False])
async def test_an_intent_is_refused_without_its_approval(journal, run, answer):
    await write(journal, run, *OPENING)
    if answer is not None:
        journal.approvals.answer("a1", approved=answer, by=Person("tester"), reason=None)
    with pytest.raises(JournalError, match="not an unused approval"):
        await write(journal, run, STARTED)
    assert journal.record(run).calls["c0.1"].started is None


async def test_an_approval_is_used_up_by_the_intent(journal, run):
    await write(journal, run, *OPENING)
    journal.approvals.answer("a1", approved=True, by=Person("tester"), reason=None)
    await write(journal, run, STARTED)
    assert (
        journal.approvals.answer("a1", approved=True, by=Person("again"), reason=None).status
        == "used"
    )
    with pytest.raises(JournalError, match="not an unused approval"):
        await write(journal, run, STARTED)


async def test_a_lease_excludes_others_and_a_stolen_one_writes_nothing(journal, run):
    first = Lease(journal.database, run)
    with pytest.raises(RunBusyError):
        Lease(journal.database, run)
    second = Lease(journal.database, run, steal=True)
    first.append(OPENING[0])
    with pytest.raises(LeaseLostError):
        await first.sync()
    await first.release()
    assert (journal.events(run), holders.is_held(journal.runs.get(run))) == ([], True)
    await second.release()
    assert not holders.is_held(journal.runs.get(run))


async def test_the_lease_of_another_machine_lasts_until_it_expires(journal, run):
    sql = "UPDATE runs SET holder = '1 elsewhere', expires = ?"
    journal.database.change(sql, [4e9])
    with pytest.raises(RunBusyError, match="process 1 on elsewhere"):
        Lease(journal.database, run)
    journal.database.change(sql, [1.0])
    await write(journal, run, OPENING[0])
    assert journal.runs.get(run).status == "running"


def test_the_clock_leaves_out_waits_and_the_time_after_a_crash():
    past = [
        events.Began("", "a", at=0),
        events.Stopped("", "a", "waiting", at=2),
        events.Began("", "a", at=100),
        events.Delegated("d0", "a", None, None, "", (), (), (), "/w", {}, at=103),
        events.Began("", "a", at=500),
        events.Stopped("", "a", "done", at=501),
    ]
    assert RunRecord("r", past).seconds == 6


def test_a_newer_format_is_refused(journal):
    journal.database.change("UPDATE meta SET value = '99' WHERE name = 'format'")
    with pytest.raises(JournalError, match="has format 99"):
        open_journal()


@pytest.mark.parametrize("name", ["r0x", "", "%", "_", "\0"])
def test_an_unknown_run_is_a_clear_error(journal, run, name):
    with pytest.raises(RemitError, match="has no run"):
        journal.runs.get(name)


async def test_an_approval_starts_no_other_call(journal, run):
    await write(journal, run, *OPENING)
    journal.approvals.answer("a1", approved=True, by=Person("tester"), reason=None)
    with pytest.raises(JournalError, match="not an unused approval"):
        await write(journal, run, replace(STARTED, id="c0.2"))


async def test_nothing_is_written_behind_a_lost_event(journal, run, monkeypatch):
    lease, written, queued = Lease(journal.database, run), [], threading.Event()

    def fail_once(batch):
        queued.wait()
        written.append(batch)
        raise JournalError("the disk was full")

    monkeypatch.setattr(lease, "_write", fail_once)
    lease.append(OPENING[0])
    await asyncio.sleep(0)
    lease.append(OPENING[1])
    queued.set()
    with pytest.raises(JournalError, match="was full"):
        await lease.sync()
    await lease.release()
    assert [len(batch) for batch in written] == [1]


async def test_an_idle_holder_renews_its_lease_and_notices_its_loss(journal, run, monkeypatch):
    lease = Lease(journal.database, run)
    journal.database.change("UPDATE runs SET expires = 1, cancelled = 1")
    with monkeypatch.context() as patch:
        patch.setattr("remit.journal.lease.LEASE_SECONDS", 0)
        assert not await lease.keep()
    assert journal.runs.get(run).expires > 1
    thief = Lease(journal.database, run, steal=True)
    with pytest.raises(LeaseLostError):
        await lease.keep()
    await lease.release()
    await thief.release()
