"""Real workers, PostgreSQL and Temporal, with a scripted model behind a loopback server."""

import asyncio
import json
import shutil
import signal
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest
from support import services
from support.cli import REMIT, remit
from support.consoles import console_here, remit_serve
from support.desk import Desk
from support.model_server import MODEL, ModelServer, brief, calls, failure, offered, results, text
from support.services import eventually
from support.webhooks import ISSUES, SECRET, deliver, hook_url, opened
from support.with_settings import open_journal

from remit.core.errors import RemitError
from remit.core.people import Person
from remit.fleet.load import load_fleet
from remit.journal import journal as journals
from remit.journal.events import CANCELLED, Began
from remit.journal.holders import is_held
from remit.journal.lease import Lease
from remit.runtime.lifecycle import holding
from remit.runtime.lifecycle.requests import request_for
from remit.serving import queue

pytestmark = pytest.mark.xdist_group("temporal")


def script(body):
    if results(body):
        return text(results(body)[-1])
    if "poster" in offered(body):
        return calls(("poster", {"brief": brief(body)}))
    return calls(("post", {"body": brief(body)}))


@pytest.fixture(scope="module")
def temporal():
    with services.temporal_server() as address:
        yield address


class Cluster:
    def __init__(self, tmp_path, stack, model):
        self.fleet = Desk(tmp_path)
        self.fleet.path = self.fleet.path.rename(tmp_path / "ours")
        self.journal = stack.enter_context(open_journal())
        self.model = model
        self._stack = stack

    def worker(self, *flags):
        command = [*REMIT, "worker", self.fleet.path, "--model", MODEL, *flags]
        return self._stack.enter_context(services.running(command, stderr=None))

    def submit(self, task, *flags):
        done = remit("run", self.fleet.path, task, "--queue", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def approve_all(self):
        for approval in self.journal.approvals.pending():
            self.journal.approvals.answer(
                approval.id, approved=True, by=Person("tester"), reason=None
            )

    def workflow(self, client, run):
        request = self.journal.runs.get(run).request
        name = queue.task_queue(self.journal, request.fleet_id, request.path)
        return client.get_workflow_handle(f"{name}/{run}")

    def count(self, status):
        return sum(entry.status == status for entry in self.journal.runs.latest(1000))


@pytest.fixture
def cluster(tmp_path, monkeypatch, postgres, temporal):
    with ModelServer(script) as model, ExitStack() as stack:
        shared = {"REMIT_DATABASE_URL": services.new_schema(postgres), "TEMPORAL_ADDRESS": temporal}
        for name, value in {**shared, **model.env}.items():
            monkeypatch.setenv(name, value)
        yield Cluster(tmp_path, stack, model)


def test_a_queued_run_waits_for_approval_and_then_carries_on_by_itself(cluster):
    run = cluster.submit("hello")
    assert cluster.journal.runs.get(run).status == "queued"
    cluster.worker()
    waiting = remit("resume", run, "--json")
    assert waiting.returncode == 3
    remit("approve", json.loads(waiting.stdout)["approvals"][0]["id"])
    eventually(lambda: cluster.count("done"))
    done = remit("resume", run)
    assert (done.returncode, "posted" in done.stdout) == (0, True)
    assert cluster.fleet.effects == ["post hello"]


def test_the_console_approves_rejects_and_cancels_runs_of_the_workers(cluster):
    journal = cluster.journal
    approved, rejected, cancelled = runs = [cluster.submit(task) for task in ("a", "b", "c")]
    cluster.worker()
    eventually(lambda: cluster.count("waiting") == 3)
    pages = {run: f"/approvals/{journal.approvals.pending(run)[0].id}" for run in runs}
    with console_here() as client:
        assert client.get("/").text.count("wants to call") == 3
        client.submit(pages[approved], answer="approve")
        client.submit(pages[rejected], answer="reject", text="too blunt")
        client.submit(f"/runs/{cancelled}/cancel")
        eventually(lambda: (cluster.count("done"), cluster.count("failed")) == (2, 1))
        assert client.submit(pages[cancelled], answer="approve").status == 409
        assert client.console.stalled() == []
    assert "rejected this call: too blunt" in journal.record(rejected).output
    assert journal.record(cancelled).error == CANCELLED
    assert cluster.fleet.effects == ["post a"]


def test_a_run_cancelled_in_the_queue_never_starts(cluster):
    by_console, by_command, kept = (cluster.submit(task) for task in ("a", "b", "c"))
    with console_here() as client:
        client.submit(f"/runs/{by_console}/cancel")
        assert ">cancelled<" in client.get(f"/runs/{by_console}").text
    assert remit("cancel", by_command).returncode == 0
    cluster.worker()

    async def workflows_end():
        temporal = await queue.connect()
        for run in (by_console, by_command):
            await cluster.workflow(temporal, run).result()

    asyncio.run(asyncio.wait_for(workflows_end(), 120))
    eventually(lambda: cluster.journal.approvals.pending(kept))
    assert {brief(body) for body in cluster.model.requests} == {"c"}
    for run in (by_console, by_command):
        record = cluster.journal.record(run)
        assert (record.error, record.root) == (CANCELLED, None)


def test_the_console_hands_a_failed_run_back_to_the_workers(cluster):
    cluster.model.script = lambda body: failure(400, "not today")
    run = cluster.submit("a")
    cluster.worker()
    eventually(lambda: cluster.count("failed"))
    cluster.model.script = script
    with console_here() as client:
        assert "not today" in client.get("/").text
        client.submit(f"/runs/{run}/resume")
        eventually(lambda: cluster.journal.approvals.pending(run))


def test_a_run_that_a_late_worker_took_and_left_is_woken(cluster):
    async def take_and_leave(run):
        lease = Lease(cluster.journal.database, run, steal=True)
        cluster.approve_all()
        lease.append(Began("", "lead"))
        await lease.release()

    run = cluster.submit("hello")
    cluster.worker()
    eventually(lambda: cluster.count("waiting") and not is_held(cluster.journal.runs.get(run)))
    asyncio.run(take_and_leave(run))
    eventually(lambda: cluster.count("done"))
    assert cluster.fleet.effects == ["post hello"]


def test_a_worker_refuses_other_grants_and_other_workspaces(cluster, tmp_path):
    outside = cluster.submit("outside", "--workspace", tmp_path)
    poster = cluster.fleet.path / "agents/poster.md"
    original = poster.read_text()
    poster.write_text(original.replace("post, park", "post, park, Write"))
    wider = cluster.submit("wider")
    poster.write_text(original)
    cluster.worker()
    eventually(lambda: cluster.count("failed") == 2)
    assert "outside this worker's workspace" in cluster.journal.record(outside).error
    assert "grants or the tool code have changed" in cluster.journal.record(wider).error
    assert cluster.model.requests == []


def test_a_worker_takes_the_runs_of_its_id_and_journal_alone(cluster, tmp_path, postgres):
    def named(folder, name):
        config = folder / "remit.toml"
        config.write_text(f'id = "{name}"\n{config.read_text()}')
        return folder

    async def submit(folder, journal):
        request = request_for(journal, load_fleet(folder), "Go.", queued=True)
        return (await queue.submit(client := await queue.connect(), journal, request)).id, client

    async def scene():
        other, _ = await submit(namesake, cluster.journal)
        foreign, client = await submit(cluster.fleet.path, elsewhere)
        await submit(release, cluster.journal)
        return other, foreign, client

    async def attempts(client, run):
        name = queue.task_queue(elsewhere, "desk", "")
        history = await client.get_workflow_handle(f"{name}/{run}").fetch_history()
        return [e for e in history.events if e.HasField("workflow_task_started_event_attributes")]

    namesake = named(Desk(tmp_path / "a").path.rename(tmp_path / "a/ours"), "other")
    release = shutil.copytree(named(cluster.fleet.path, "desk"), tmp_path / "release-2")
    settings = replace(cluster.journal.settings, database_url=services.new_schema(postgres))
    with journals.open_journal(settings) as elsewhere:
        other, foreign, client = asyncio.run(scene())
        cluster.worker()
        eventually(lambda: cluster.count("waiting"))
        assert (cluster.journal.events(other), asyncio.run(attempts(client, foreign))) == ([], [])


def test_a_worker_that_is_stopped_hands_its_run_on(cluster):
    busy, released = threading.Event(), threading.Event()

    def held(body):
        busy.set()
        released.wait()
        return script(body)

    cluster.model.script = held
    run, first = cluster.submit("hello"), cluster.worker()
    assert busy.wait(120)
    first.terminate()
    assert first.wait() == 0
    released.set()
    assert cluster.journal.runs.get(run).status == "running"
    cluster.worker()
    eventually(lambda: cluster.count("waiting"))


def test_two_hundred_runs_finish_while_workers_are_killed_and_frozen(cluster):
    fleet, journal = load_fleet(cluster.fleet.path), cluster.journal

    async def submit_all():
        client = await queue.connect()
        requests = [request_for(journal, fleet, f"n{n}", queued=True) for n in range(200)]
        return [(await queue.submit(client, journal, request)).id for request in requests]

    def holds_a_run(worker):
        cluster.approve_all()
        held = (entry for entry in journal.runs.latest(200) if is_held(entry))
        return any(entry.holder.startswith(f"{worker.pid} ") for entry in held)

    def freeze_mid_run(worker):
        """Stop it, and let it go again unless it was caught holding a run."""
        worker.send_signal(signal.SIGSTOP)
        if not (caught := holds_a_run(worker)):
            worker.send_signal(signal.SIGCONT)
        return caught

    def finished(count):
        cluster.approve_all()
        return cluster.count("done") >= count

    runs = asyncio.run(submit_all())
    frozen, *others = [cluster.worker("--runs", "6") for _ in range(3)]
    eventually(lambda: freeze_mid_run(frozen), what="a run on the first worker")
    try:
        for victim, progress in zip(others, (0, 30), strict=True):
            eventually(lambda progress=progress: finished(progress), 300)
            eventually(lambda victim=victim: freeze_mid_run(victim), what="a run on the victim")
            victim.kill()
            cluster.worker("--runs", "6")
        eventually(lambda: not holds_a_run(frozen), 300, "the frozen worker's runs to move")
    finally:
        frozen.send_signal(signal.SIGCONT)
    eventually(lambda: finished(200), 400, "all runs")

    assert frozen.poll() is None
    posts = Counter(cluster.fleet.effects)
    assert set(posts.values()) == {1}
    for number, run in enumerate(runs):
        (post,) = (c for c in journal.record(run).calls.values() if c.call.tool == "post")
        assert post.status == "unknown" or (post.status, posts[f"post n{number}"]) == ("done", 1)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TEMPORAL_ADDRESS", "127.0.0.1:port", "invalid port"),
        ("TEMPORAL_NAMESPACE", "absent", "absent is not found"),
        ("TEMPORAL_PROFILE", "absent", "'absent' not found"),
        ("TEMPORAL_TLS_CLIENT_CERT_PATH", "absent.pem", "absent.pem"),
    ],
)
def test_a_bad_setting_is_explained(temporal, monkeypatch, name, value, message):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal)
    monkeypatch.setenv(name, value)
    with pytest.raises(RemitError, match=message):
        asyncio.run(queue.connect())


def test_a_follow_up_on_the_queue_is_for_the_fleet_of_that_id(cluster, tmp_path):
    first = cluster.submit("first")
    asyncio.run(holding.refuse(cluster.journal, first, "no", steal=True))
    other = Desk(tmp_path / "other").path
    refused = remit("run", other, "more", "--queue", "--continue", first)
    assert (refused.returncode, "only that agent can go on" in refused.stderr) == (2, True)
    checkout = Desk(tmp_path / "b").path.rename(tmp_path / "b/ours")
    assert remit("run", checkout, "more", "--continue", first).returncode == 2
    for command in (("run", checkout, "more", "--queue"), ("worker", checkout)):
        assert 'put id = "ours"' in remit(*command).stderr
    config = checkout / "remit.toml"
    config.write_text(f'id = "ours"\n{config.read_text()}')
    taken = remit("run", checkout, "more", "--queue", "--continue", first)
    assert cluster.journal.runs.get(taken.stdout).request.continues == first


def test_a_fleet_whose_name_is_not_utf_8_can_be_queued(cluster, tmp_path):
    fleet = load_fleet(cluster.fleet.path.rename(tmp_path / "caf\udce9"))
    request = request_for(cluster.journal, fleet, "Go.", queued=True)

    async def submit():
        client = await queue.connect()
        run, *_ = await queue.submit(client, cluster.journal, request)
        return await cluster.workflow(client, run).describe()

    assert asyncio.run(submit()).task_queue == f"remit/{cluster.journal.id()}/caf\\udce9"


def test_a_submitter_without_the_shared_journal_is_warned(cluster, monkeypatch):
    assert "warning" not in remit("run", cluster.fleet.path, "x", "--queue").stderr
    monkeypatch.delenv("REMIT_DATABASE_URL")
    done = remit("run", cluster.fleet.path, "x", "--queue")
    assert "warning: REMIT_DATABASE_URL is not set" in done.stderr


def test_a_trigger_queues_its_runs_for_the_workers(cluster):
    path = cluster.fleet.path
    with (path / "remit.toml").open("a") as config:
        config.write(ISSUES)
    with remit_serve(path, "--triggers", env={"HOOK_SECRET": SECRET}) as service:
        run = deliver(hook_url(service.link, path.name), opened(7)).json()["run"]
    assert (cluster.journal.runs.get(run).request.queued, cluster.model.requests) == (True, [])
    cluster.worker()
    eventually(lambda: cluster.count("waiting"))
    cluster.approve_all()
    eventually(lambda: cluster.count("done"))
    assert len(cluster.journal.runs.latest(9)) == 1


def test_a_key_queues_one_run(cluster):
    assert cluster.submit("a", "--key", "7") == cluster.submit("a", "--key", "7")
    assert len(cluster.journal.runs.latest(9)) == 1
