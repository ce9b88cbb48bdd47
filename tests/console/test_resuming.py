"""What happens to a run after it is answered, resumed or cancelled in the console."""

import asyncio
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace

import pytest
from support.consoles import client_for, console_here, desk_script, remit_serve
from support.model_server import MODEL, calls, offered, results, text
from support.services import eventually
from support.with_settings import open_journal

import remit
from remit.journal.events import Began, Stopped
from remit.journal.lease import Lease, RunBusyError
from remit.runtime.lifecycle import dispatcher, runs
from remit.runtime.lifecycle.driver import CANCELLED, INTERRUPTED


def record(run):
    with open_journal() as journal:
        return journal.record(run)


def settled(client, run):
    eventually(lambda: not client.console.dispatcher.busy(run))
    return record(run)


@contextmanager
def held(run, *last_events):
    """Hold the run as another runner would, without ever looking for answers."""

    async def leave():
        for event in last_events:
            lease.append(event)
        await lease.release()

    with open_journal() as journal:
        lease = Lease(journal.database, run)
        yield
        asyncio.run(leave())


@pytest.mark.both_journals
def test_an_approved_run_carries_on_once_however_often_it_is_submitted(client, desk):
    with ThreadPoolExecutor(4) as pool:
        pages = pool.map(lambda _: client.submit(desk.approval_page, answer="approve"), range(4))
        assert [page.status for page in pages] == [303] * 4
    assert settled(client, desk.run_id).status == "done"
    assert client.submit(desk.approval_page, answer="approve").status == 303
    assert settled(client, desk.run_id).status == "done"
    assert desk.effects == ["post hello"]


@pytest.mark.both_journals
def test_a_rejection_tells_the_agent_why(client, desk):
    client.submit(desk.approval_page, answer="reject", text=" too blunt & naïve ")
    assert "rejected this call: too blunt & naïve" in settled(client, desk.run_id).output
    assert desk.effects == []


def test_the_first_answer_stands(client, desk):
    remit.load(desk.path).reject(desk.approval, by="first")
    page = client.submit(desk.approval_page, answer="approve")
    assert page.status == 409
    assert "already rejected by first" in page.text
    assert 'value="approve"' not in page.text
    assert desk.effects == []


def test_an_answer_must_be_one_of_the_two(client, desk):
    assert client.submit(desk.approval_page, answer="yes").status == 400
    assert client.submit("/approvals/absent", answer="approve").status == 404
    assert record(desk.run_id).is_stuck


def test_a_run_is_resumed_when_its_holder_leaves_without_seeing_the_answer(
    client, desk, monkeypatch
):
    looks = []
    is_held = dispatcher.is_held
    monkeypatch.setattr(dispatcher, "is_held", lambda entry: looks.append(1) or is_held(entry))
    with held(desk.run_id):
        client.submit(desk.approval_page, answer="approve")
        eventually(lambda: len(looks) > 1)
        assert desk.effects == []
    assert settled(client, desk.run_id).status == "done"


def test_losing_the_race_for_a_run_is_no_failure(client, desk, monkeypatch):
    carry_on = runs.carry_on

    async def busy_once(*arguments, **named):
        monkeypatch.setattr(runs, "carry_on", carry_on)
        raise RunBusyError("taken")

    monkeypatch.setattr(runs, "carry_on", busy_once)
    client.submit(desk.approval_page, answer="approve")
    assert settled(client, desk.run_id).status == "done"


def test_a_changed_fleet_is_shown_and_can_be_tried_again(client, desk):
    file = desk.path / "agents/poster.md"
    before = file.read_text()
    file.write_text(before.replace("post, park", "post, park, stamp"))
    client.submit(desk.approval_page, answer="approve")
    assert settled(client, desk.run_id).status == "waiting"
    pages = ("/", desk.approval_page, desk.run_page)
    assert all("the tool code have changed" in client.get(page).text for page in pages)
    file.write_text(before)
    client.submit(f"{desk.run_page}/resume")
    assert settled(client, desk.run_id).status == "done"
    assert not any("could not be resumed" in client.get(page).text for page in pages)


def test_a_missing_key_is_shown_until_the_run_goes_on_elsewhere(client, desk, monkeypatch):
    with monkeypatch.context() as without:
        without.delenv("OPENAI_API_KEY")
        without.delenv("OPENAI_BASE_URL")
        with console_here() as keyless:
            keyless.submit(desk.approval_page, answer="approve")
            settled(keyless, desk.run_id)
    assert "OPENAI_API_KEY" in client.get("/").text
    assert remit.load(desk.path).resume_sync(desk.run_id).status == "done"
    assert "OPENAI_API_KEY" not in client.get("/").text


def test_a_failed_run_of_the_workers_is_never_run_here(client, desk):
    with open_journal() as journal:
        run = journal.runs.create(replace(journal.runs.get(desk.run_id).request, queued=True))
    with held(run, Stopped("", "lead", "failed", None, "no")):
        pass
    client.submit(f"/runs/{run}/resume")
    assert settled(client, run).root is None
    assert "set TEMPORAL_ADDRESS" in client.get("/").text


def test_a_run_with_no_model_is_never_resumed(client, desk):
    change_request(desk.run_id, driver="exec")
    assert "The program that made this call has ended" in client.get(desk.approval_page).text
    client.submit(desk.approval_page, answer="approve")
    client.submit(f"{desk.run_page}/resume")
    assert (settled(client, desk.run_id).status, desk.effects) == ("waiting", [])
    for page in ("/", desk.run_page, desk.approval_page):
        assert "/resume" not in client.get(page).text


def test_an_answer_that_nothing_resumed_stays_in_the_inbox(client, desk):
    remit.load(desk.path).reject(desk.approval)
    assert "nothing has resumed it" in client.get("/").text
    client.submit(f"{desk.run_page}/resume", back="inbox")
    assert settled(client, desk.run_id).status == "done"
    assert "Nothing waits for you" in client.get("/").text


@pytest.mark.both_journals
def test_a_run_that_its_user_stopped_or_followed_up_needs_nobody(client, desk):
    with open_journal() as journal:
        request = journal.runs.get(desk.run_id).request
        errors = [INTERRUPTED, "followed up", "the model is down"]
        runs = [journal.runs.create(request) for _ in errors]
        journal.runs.create(replace(request, continues=runs[1]))
    for run, error in zip(runs, errors, strict=True):
        with held(run, Stopped("", "lead", "failed", None, error)):
            pass
    assert [entry.id for entry in client.console.stalled()] == runs[2:]


def change_request(run, **changes):
    with open_journal() as journal:
        request = replace(journal.runs.get(run).request, **changes)
        sql = "UPDATE runs SET request = ? WHERE id = ?"
        journal.database.change(sql, [json.dumps(asdict(request)), run])


def test_the_console_keeps_nothing_open_for_a_run_of_the_workers(client, desk):
    change_request(desk.run_id, queued=True)
    client.submit(desk.approval_page, answer="approve")
    assert (settled(client, desk.run_id).status, desk.effects) == ("waiting", [])
    page = client.get(desk.run_page).text
    assert ">Resume<" not in page and "could not be resumed" not in page


def test_a_run_that_blocks_its_loop_does_not_block_the_pages(client, desk, monkeypatch):
    blocking, leave = threading.Event(), threading.Event()

    async def block(*arguments, **named):
        blocking.set()
        leave.wait()

    monkeypatch.setattr(runs, "carry_on", block)
    try:
        client.submit(desk.approval_page, answer="approve")
        eventually(blocking.is_set)
        assert ">resuming<" in client.get(desk.run_page).text
    finally:
        leave.set()


def test_code_that_exits_ends_only_its_own_run(client, desk, monkeypatch):
    async def leave(*arguments, **named):
        raise SystemExit(3)

    monkeypatch.setattr(runs, "carry_on", leave)
    client.submit(desk.approval_page, answer="approve")
    settled(client, desk.run_id)
    assert "SystemExit(3)" in client.get("/").text


def test_a_second_answer_is_used_although_the_first_is_still_being_acted_on(client, desk, model):
    def two_posts(body):
        if "post" in offered(body) and not results(body):
            return calls(("post", {"body": "one"}), ("post", {"body": "two"}))
        return desk_script(body)

    model.script = two_posts
    outcome = remit.load(desk.path).run_sync("Triage.", model=MODEL)
    for approval in outcome.approvals:
        client.submit(f"/approvals/{approval.id}", answer="approve")
    assert settled(client, outcome.run).status == "done"
    assert desk.effects == ["post one", "post two"]


@pytest.mark.both_journals
def test_cancelling_withdraws_the_approvals(client, desk):
    assert client.submit(f"{desk.run_page}/cancel").status == 303
    assert settled(client, desk.run_id).error == CANCELLED
    assert "Nothing waits for you" in client.get("/").text
    page = client.submit(desk.approval_page, answer="approve")
    assert (page.status, "withdrawn" in page.text, desk.effects) == (409, True, [])
    assert "Cancel run" not in client.get(desk.run_page).text


@pytest.mark.parametrize("queued", [False, True])
def test_a_cancellation_that_the_holder_never_saw_still_ends_the_run(client, desk, queued):
    if queued:
        change_request(desk.run_id, queued=True)
    with held(desk.run_id):
        client.submit(f"{desk.run_page}/cancel")
        assert ">cancelling<" in client.get(desk.run_page).text
    assert settled(client, desk.run_id).error == CANCELLED


def test_a_run_whose_holder_died_is_shown_as_interrupted(client, desk):
    assert ">Resume<" not in client.get(desk.run_page).text
    with held(desk.run_id, Began("", "lead")):
        pass
    page = client.get(desk.run_page).text
    assert ">interrupted<" in page and ">Resume<" in page
    client.submit(f"{desk.run_page}/resume")
    assert settled(client, desk.run_id).status == "waiting"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_console_interrupts_its_runs(desk, model, stop, capfd):
    thinking, leave = threading.Event(), threading.Event()
    model.script = lambda body: (thinking.set(), leave.wait(), text("late"))[-1]
    try:
        with remit_serve() as process:
            client = client_for(process.link)
            form = {"csrf": client.csrf_on(desk.approval_page), "answer": "approve"}
            client.post(desk.approval_page, form)
            eventually(thinking.is_set)
            process.send_signal(stop)
            assert process.stdout.read() == ""
    finally:
        leave.set()
    said = capfd.readouterr().err
    assert "Traceback" not in said and client.cookie.partition("=")[2] not in said
    assert record(desk.run_id).error == INTERRUPTED
    assert remit.load(desk.path).resume_sync(desk.run_id).status == "done"
    assert desk.effects == ["post hello"]
