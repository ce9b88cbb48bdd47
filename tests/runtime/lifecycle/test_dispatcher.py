"""Which runs a service takes up by itself, and what it does when one cannot start."""

import asyncio
from dataclasses import replace

import pytest
from support.fleets import Fixture
from support.with_settings import open_journal

from remit.audit.changes import apply
from remit.core.errors import RemitError
from remit.fleet.load import load_fleet
from remit.models.scripted import ScriptedModel, call
from remit.runtime.lifecycle import dispatcher
from remit.runtime.lifecycle.holding import cancel
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.options import Options

pytestmark = pytest.mark.anyio


def create(journal, fleet, **changes):
    return journal.runs.create(replace(request_for(journal, fleet, "Go."), **changes))


async def serve_until_ended(journal, fleet, run, options):
    service = dispatcher.Dispatcher(journal, options, None, [fleet], most=1)
    service.start()
    async with asyncio.timeout(120):
        while journal.runs.get(run).status not in ("done", "failed") or service.busy(run):
            await asyncio.sleep(0.02)
    await service.close()


async def test_only_the_runs_of_its_own_triggers_are_taken(tmp_path):
    fleet = load_fleet(Fixture(tmp_path / "a", {"solo": {"tools": "[]"}}).path)
    namesake = Fixture(tmp_path / "b", {"solo": {"tools": "[]"}}, toml='id = "other"')
    with open_journal() as journal:
        others = [
            create(journal, fleet),
            create(journal, fleet, trigger="t", queued=True),
            create(journal, load_fleet(namesake.path), trigger="t"),
        ]
        own = create(journal, fleet, trigger="t", path="/an/earlier/release")
        await serve_until_ended(journal, fleet, own, Options(ScriptedModel(solo=["ok"])))
        statuses = [journal.runs.get(run).status for run in (*others, own)]
    assert statuses == ["queued", "queued", "queued", "done"]


async def test_a_delivery_outlasts_a_new_release_with_other_grants(tmp_path):
    old, new = (
        load_fleet(Fixture(tmp_path / tools, {"solo": {"tools": tools}}, toml='id = "d"').path)
        for tools in ("TodoWrite", "Read")
    )
    with open_journal() as journal:
        run = create(journal, old, trigger="t")
        await serve_until_ended(journal, new, run, Options(ScriptedModel(solo=["ok"])))
        assert journal.runs.get(run).status == "done"


async def test_a_run_that_cannot_start_fails_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "_RETRY_SECONDS", 0)
    fleet, said = load_fleet(Fixture(tmp_path, {"solo": {"tools": "[]"}}).path), []
    with open_journal() as journal:
        run = create(journal, fleet, trigger="t")
        await serve_until_ended(journal, fleet, run, Options("anthropic:any", notify=said.append))
        assert "ANTHROPIC_API_KEY" in journal.runs.get(run).error
    assert [line.startswith("warning") for line in said] == [True, False]


async def stopped_in_its_second_call(journal, fleet, model):
    run = create(journal, fleet, trigger="t")
    service = dispatcher.Dispatcher(journal, Options(model), None, [fleet], most=1)
    service.start()
    async with asyncio.timeout(120):
        while sum(bool(each.executed) for each in journal.record(run).calls.values()) < 2:
            await asyncio.sleep(0.02)
    await service.close()
    return run


async def test_the_next_service_tells_the_model_that_its_job_has_ended(tmp_path):
    fleet = load_fleet(Fixture(tmp_path, {"solo": {"tools": "Bash"}}).path)
    job = call("Bash", command="sleep 600", run_in_background=True)
    model = ScriptedModel(solo=[job, call("Bash", command="sleep 601"), "ok"])
    with open_journal() as journal:
        run = await stopped_in_its_second_call(journal, fleet, model)
        await serve_until_ended(journal, fleet, run, Options(model))
    assert model.requests[-1].messages[-1].note == "(job 1 ended when the run paused: sleep 600)"


async def test_half_of_a_run_that_will_go_on_is_not_applied(tmp_path):
    made = Fixture(tmp_path, {"solo": {"tools": "Write, Bash", "sandbox": "{workspace: copy}"}})
    write = call("Write", file_path="a", content="half")
    model = ScriptedModel(solo=[write, call("Bash", command="sleep 600")])
    with open_journal() as journal:
        run = await stopped_in_its_second_call(journal, load_fleet(made.path), model)
        with pytest.raises(RemitError, match="goes on by itself"):
            apply(journal, run)
        await cancel(journal, run)
        apply(journal, run)
    assert (made.workspace / "a").read_text() == "half"
