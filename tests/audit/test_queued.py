"""A queued run's request may name no workspace, since the worker has its own."""

import asyncio

from support.audits import GIVE_UP, answer
from support.fleets import Fixture
from support.with_settings import open_journal

from remit.fleet.load import load_fleet
from remit.models.scripted import ScriptedModel, call
from remit.runtime.lifecycle import runs
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.options import Options


def test_rules_are_proposed_for_the_workers_workspace(tmp_path):
    files = {"docs/a.md": "a", "src/b.py": "b"}
    agents = {"lead": {"tools": "Agent(reader)"}, "reader": {"tools": "Read(docs/**)"}}
    fixture = Fixture(tmp_path, agents, workspace=files)
    fleet = load_fleet(fixture.path)
    reader = [[call("Read", file_path=file) for file in files], GIVE_UP]
    options = Options(ScriptedModel(lead=[call("reader", brief="Read."), "Done."], reader=reader))
    with open_journal() as journal:
        run = journal.runs.create(request_for(journal, fleet, "Go.", queued=True))
        asyncio.run(
            runs.carry_on(journal, journal.record(run), options, workspace=fixture.workspace)
        )
    assert "+tools: Read(docs/a.md)" in answer("tighten", fixture.path)["diff"]
    assert answer("denials")[0]["remedies"][1]["rules"] == ["Read(src/b.py)"]
