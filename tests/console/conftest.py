import pytest
from support.consoles import console_here, desk_script
from support.desk import Desk
from support.model_server import MODEL, ModelServer

import remit


@pytest.fixture
def client(model):
    """A console keeps the environment that it starts with, so the model comes first."""
    with console_here() as signed_in:
        yield signed_in


@pytest.fixture
def model(monkeypatch):
    """A scripted model that a console can reach again when it resumes a run."""
    with ModelServer(desk_script) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def desk(tmp_path, model):
    """A Desk whose run waits for one approval."""
    fleet = Desk(tmp_path)
    outcome = remit.load(fleet.path).run_sync("Triage.", model=MODEL)
    fleet.run_id, fleet.approval = outcome.run, outcome.approvals[0].id
    fleet.run_page, fleet.approval_page = f"/runs/{outcome.run}", f"/approvals/{fleet.approval}"
    return fleet
