"""What a worker or submitter says when it cannot go on. No service is needed."""

import asyncio
import subprocess
from dataclasses import replace

import pytest
from support.cli import REMIT, remit
from support.desk import Desk
from support.fleets import Fixture
from support.with_settings import open_journal
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from remit.core.errors import RemitError
from remit.core.settings import read_settings
from remit.fleet.load import load_fleet
from remit.journal.events import Began, Stopped
from remit.journal.lease import Lease
from remit.journal.record import RunRecord
from remit.models.scripted import ScriptedModel, call
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.options import Options
from remit.serving.worker import FleetWorker, serve


def test_without_an_address_nothing_is_queued(tmp_path):
    done = subprocess.run([*REMIT, "run", Desk(tmp_path).path, "x", "--queue"], capture_output=True)
    assert (done.returncode, b"TEMPORAL_ADDRESS" in done.stderr) == (2, True)
    assert remit("log").stdout == ""


def test_a_run_that_breaks_every_worker_is_not_retried_for_ever(tmp_path):
    def broken(request):
        raise KeyError("bug")

    fleet, environment = load_fleet(Desk(tmp_path).path), ActivityEnvironment()
    worker = FleetWorker(fleet, None, read_settings(), Options(ScriptedModel(lead=broken)))
    with open_journal() as journal:
        run = journal.runs.create(request_for(journal, fleet, "Go.", queued=True))
        with pytest.raises(KeyError):
            asyncio.run(environment.run(worker.carry_on, run))
        environment.info = replace(environment.info, attempt=3)
        assert asyncio.run(environment.run(worker.carry_on, run)) == "failed"
        assert journal.record(run).error == "Remit broke: KeyError('bug')"


@pytest.mark.parametrize(("deaths", "status"), [(4, "done"), (5, "failed")])
def test_a_run_that_kills_every_worker_fails_and_can_be_resumed(tmp_path, deaths, status):
    async def begin_and_die():
        lease = Lease(journal.database, run, steal=True)
        lease.append(Began("", "lead"))
        await lease.sync()
        await lease.release()

    fleet = load_fleet(Desk(tmp_path).path)
    worker = FleetWorker(fleet, None, read_settings(), Options(ScriptedModel(lead=["Done."])))
    with open_journal() as journal:
        run = journal.runs.create(request_for(journal, fleet, "Go.", queued=True))
        for _ in range(deaths):
            asyncio.run(begin_and_die())
        assert asyncio.run(ActivityEnvironment().run(worker.carry_on, run)) == status
        assert ("5 times in a row" in (journal.record(run).error or "")) == (status == "failed")
        assert asyncio.run(ActivityEnvironment().run(worker.carry_on, run)) == "done"


def test_a_run_that_gets_further_between_deaths_is_not_blamed(tmp_path):
    fleet = Fixture(tmp_path, {"lead": {"tools": "Read"}})
    with open_journal() as journal:
        past = journal.events(fleet.run({"lead": ["Done."]}).run)
    began, *rest = (each for _, each in past if not isinstance(each, Stopped))
    assert RunRecord("r", [began, began, *rest, began]).fruitless_starts == 1


@pytest.mark.parametrize(
    ("model", "folder", "message"),
    [
        ("bogus", ".", "does not name a model"),
        ("anthropic:any", ".", "ANTHROPIC_API_KEY"),
        (None, "absent", "is not a folder"),
    ],
)
def test_a_worker_that_could_start_no_run_takes_none(tmp_path, model, folder, message):
    fleet = load_fleet(Desk(tmp_path).path)
    with pytest.raises(RemitError, match=message):
        asyncio.run(serve([fleet], tmp_path / folder, 1, read_settings(), Options(model)))


def test_a_reason_reaches_temporal_and_the_log_as_utf_8(tmp_path, caplog):
    fleet = load_fleet(Desk(tmp_path).path)
    with open_journal() as journal:
        request = request_for(journal, fleet, "Go.", queued=True)
        run = journal.runs.create(replace(request, workspace="/caf\udce9"))
    worker = FleetWorker(fleet, tmp_path, read_settings(), Options())
    with pytest.raises(ApplicationError, match=r"caf\\udce9 is outside"):
        asyncio.run(ActivityEnvironment().run(worker.carry_on, run))
    assert r"caf\udce9 is outside" in caplog.text


def test_a_run_that_was_pruned_is_not_retried(tmp_path):
    worker = FleetWorker(load_fleet(Desk(tmp_path).path), None, read_settings(), Options())
    assert asyncio.run(ActivityEnvironment().run(worker.carry_on, "r0123456789ab")) == "pruned"


@pytest.mark.parametrize("trigger", ["issues", None])
def test_a_worker_obeys_a_rule_that_was_added_after_it_started(tmp_path, trigger):
    desk = Desk(tmp_path, {"lead": {"tools": "Read"}})
    (desk.workspace / "plan.txt").write_text("private")
    before = load_fleet(desk.path)
    model = ScriptedModel(lead=[call("Read", file_path="plan.txt"), "Done."])
    worker = FleetWorker(before, None, read_settings(), Options(model))
    config = desk.path / "remit.toml"
    config.write_text('deny = ["Read(plan.txt)"]\n' + config.read_text())
    # A service stores a trigger's runs with the grants that it read when it started.
    fleet = before if trigger else load_fleet(desk.path)
    with open_journal() as journal:
        run = journal.runs.create(request_for(journal, fleet, "Go.", queued=True, trigger=trigger))
        assert asyncio.run(ActivityEnvironment().run(worker.carry_on, run)) == "done"
    assert "Read(plan.txt)" in remit("denials").stdout
