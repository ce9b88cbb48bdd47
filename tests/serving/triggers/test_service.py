"""`remit serve --triggers`, as a real process."""

import itertools
import json
import random
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest
from support import services
from support.cli import REMIT, invoke
from support.consoles import desk_script, remit_serve
from support.desk import Desk
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, calls, in_turn, text
from support.services import eventually
from support.webhooks import ISSUES, SECRET, deliver, github_headers, hook_url, opened
from support.with_settings import open_journal

from remit.journal.triggers import mark_served

TOML = f'model = "{MODEL}"\n{ISSUES}'
SOLO = {"solo": {"tools": "[]"}}


@pytest.fixture
def model(monkeypatch):
    with ModelServer(desk_script) as server:
        for name, value in {**server.env, "HOOK_SECRET": SECRET}.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def journal():
    with open_journal() as opened_journal:
        yield opened_journal


def statuses(journal):
    return sorted(entry.status for entry in journal.runs.latest(1000))


def test_a_delivery_runs_waits_and_goes_on_when_answered_elsewhere(tmp_path, model, journal):
    desk = Desk(tmp_path, toml=TOML)
    with remit_serve(desk.path, "--triggers") as service:
        # Grants that change before a run begins are the ones that it gets.
        (desk.path / "agents/poster.md").write_text("---\ntools: post\n---\nPost.")
        run = deliver(hook_url(service.link), opened(7)).json()["run"]
        (approval,) = eventually(journal.approvals.pending)
        eventually(lambda: statuses(journal) == ["waiting"])
        assert set(approval.asked.labels) == {"private", "untrusted"}
        assert f"remit log {run}" in invoke("approve", approval.id).stderr
        eventually(lambda: statuses(journal) == ["done"])
        assert deliver(hook_url(service.link), opened(7)).json()["run"] == run
    assert desk.effects == ["post hello"]
    assert journal.record(run).delegations["d0.1"].began.offered == ("post",)
    assert json.loads(invoke("log", "--json").stdout)["trigger"] == "issues"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_runs_are_bounded_and_outlast_the_service(tmp_path, model, journal, stop):
    path, go_on = Fixture(tmp_path, SOLO, toml=TOML).path, threading.Event()
    model.script = lambda body: go_on.wait() and "ok"
    try:
        with remit_serve(path, "--triggers", "--runs", 2) as service:
            for number in range(5):
                deliver(hook_url(service.link), opened(number))
            eventually(lambda: len(model.requests) >= 2)
            service.send_signal(stop)
            service.wait()
    finally:
        go_on.set()
    assert statuses(journal) == ["queued"] * 3 + ["running"] * 2
    with remit_serve(path, "--triggers"):
        eventually(lambda: statuses(journal) == ["done"] * 5)


def test_a_tick_that_was_missed_runs_when_the_service_is_back(tmp_path, model, journal):
    toml = f'model = "{MODEL}"\n[triggers.t]\ncron = "0 0 1 1 *"\ntimezone = "UTC"\ntask = "Audit."'
    path, model.script = Fixture(tmp_path, SOLO, toml=toml).path, lambda body: "ok"
    with remit_serve(path, "--triggers"):
        ((schedule, since),) = eventually(lambda: journal.database.query("SELECT * FROM schedules"))
    assert statuses(journal) == []
    mark_served(journal, schedule, since, since - 3 * 366 * 86_400)
    with remit_serve(path, "--triggers"):
        eventually(lambda: statuses(journal) == ["done"])


def test_a_schedule_that_changes_needs_no_restart(tmp_path, model, journal):
    toml = f'model = "{MODEL}"\n[triggers.t]\ncron = "0 0 1 1 *"\ntimezone = "UTC"\ntask = "Audit."'
    path = Fixture(tmp_path, SOLO, toml=toml).path
    with remit_serve(path, "--triggers"):
        first = eventually(lambda: journal.database.query("SELECT * FROM schedules"))
        (path / "remit.toml").write_text(toml.replace("1 1 *", "2 1 *"))
        eventually(lambda: journal.database.query("SELECT * FROM schedules") not in ([], first))


def test_a_schedule_that_is_put_back_begins_with_its_next_tick(tmp_path, model, journal):
    toml = f'model = "{MODEL}"\n[triggers.t]\ncron = "0 0 1 1 *"\ntimezone = "UTC"\ntask = "Audit."'
    path, sql = Fixture(tmp_path, SOLO, toml=toml).path, "SELECT * FROM schedules"
    with remit_serve(path, "--triggers"):
        ((schedule, since),) = eventually(lambda: journal.database.query(sql))
        (path / "remit.toml").write_text(toml.replace("1 1 *", "2 1 *"))
        eventually(lambda: dict(journal.database.query(sql)).keys() - {schedule})
        mark_served(journal, schedule, since, since - 3 * 366 * 86_400)
        (path / "remit.toml").write_text(toml)
        eventually(lambda: dict(journal.database.query(sql)).get(schedule, 0) > since)
    assert statuses(journal) == []


def test_a_run_records_the_workspace_in_which_it_works(tmp_path, model, journal):
    path, model.script = Fixture(tmp_path, SOLO, toml=TOML).path, lambda body: "ok"
    (moved := tmp_path / "moved").mkdir()
    with remit_serve(path, "--triggers") as service:
        (path / "remit.toml").write_text(f'workspace = "{moved}"\n{TOML}')
        run = deliver(hook_url(service.link), opened(7)).json()["run"]
        eventually(lambda: statuses(journal) == ["done"])
    assert journal.runs.get(run).request.workspace == str(moved)


def test_a_run_that_has_begun_stays_in_its_workspace(tmp_path, model, journal):
    agents = {"solo": {"tools": "Bash, Write", "ask": "Bash"}}
    fleet = Fixture(tmp_path, agents, toml=TOML)
    model.script = in_turn(calls(("Bash", {"command": "touch made"})), text("ok"))
    (tmp_path / "moved").mkdir()
    with remit_serve(fleet.path, "--triggers") as service:
        deliver(hook_url(service.link), opened(7))
        (approval,) = eventually(journal.approvals.pending)
        eventually(lambda: statuses(journal) == ["waiting"])
        (fleet.path / "remit.toml").write_text(f'workspace = "{tmp_path}/moved"\n{TOML}')
        invoke("approve", approval.id)
        eventually(lambda: statuses(journal) in (["done"], ["failed"]))
    assert [*tmp_path.glob("*/made")] == []
    assert f"began in {fleet.workspace}" in journal.record(approval.run).error
    assert invoke("resume", approval.run).exit_code == 0
    assert [*tmp_path.glob("*/made")] == [fleet.workspace / "made"]


def test_500_deliveries_to_two_services_that_are_killed_make_one_run_each(
    tmp_path, model, postgres, monkeypatch
):
    monkeypatch.setenv("REMIT_DATABASE_URL", services.new_schema(postgres))
    path, model.script = Fixture(tmp_path, SOLO, toml=TOML).path, lambda body: "ok"
    chance, ports = random.Random(29), [services.free_port() for _ in "12"]
    numbers = [*range(333), *chance.choices(range(333), k=167)]
    # A repeat comes close to its original, so that the two often race.
    numbers.sort(key=lambda number: number + chance.uniform(0, 10))
    kills = sorted(chance.sample(range(20, 480), 6))
    acknowledged, processes = [], {}
    client = httpx2.Client(timeout=120, trust_env=False)

    def start(port):
        command = [*REMIT, "serve", path, "--triggers", "--port", str(port), "--runs", "4"]
        processes[port] = subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def send(turn, number):
        body, turns = opened(number), itertools.count(turn)

        def attempt():
            url = f"http://127.0.0.1:{ports[next(turns) % 2]}/hooks/fleet/issues"
            with suppress(httpx2.TransportError):
                return client.post(url, content=body, headers=github_headers(body)).json()["run"]

        acknowledged.append((number, eventually(attempt)))

    with client, open_journal() as journal, ThreadPoolExecutor(8) as pool:
        try:
            for port in ports:
                start(port)
            sending = []
            for turn, number in enumerate(numbers):
                sending.append(pool.submit(send, turn, number))
                if turn in kills:
                    # The latest deliveries are still under way when the process dies.
                    sending[-8].result()
                    processes[port := chance.choice(ports)].kill()
                    processes[port].wait()
                    start(port)
            for each in sending:
                each.result()
            eventually(lambda: set(statuses(journal)) == {"done"}, seconds=400)
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
        stored = [
            (json.loads(entry.request.inputs[0][1])["issue"]["number"], entry.id)
            for entry in journal.runs.latest(1000)
        ]
        assert (len(acknowledged), len(stored), set(acknowledged)) == (500, 333, set(stored))
        assert all(len(journal.record(run).root.turns) == 1 for _, run in stored)
