"""A process that has lost its run lands nothing, since the model goes on without those changes."""

import os

import pytest
from support.fleets import Fixture
from support.with_settings import open_journal

from remit.journal import lease
from remit.journal.database import JournalError
from remit.models.scripted import call
from remit.workspace.stage.stage import Stage

pytestmark = pytest.mark.both_journals
WRITER = {"solo": {"tools": "Write, Bash"}}
COMMAND = [call("Bash", command="echo x >new"), "ok"]


def just_before(monkeypatch, method, action):
    original = getattr(Stage, method)

    def preceded(*arguments, **keywords):
        action()
        return original(*arguments, **keywords)

    monkeypatch.setattr(Stage, method, preceded)


def take_over():
    with open_journal() as journal:
        journal.database.change("UPDATE runs SET epoch = epoch + 1")


@pytest.mark.parametrize(
    ("method", "script"),
    [("settle", COMMAND), ("write", [call("Write", file_path="new", content="x"), "ok"])],
)
def test_a_replaced_holder_lands_nothing(tmp_path, monkeypatch, method, script):
    fleet = Fixture(tmp_path, WRITER)
    just_before(monkeypatch, method, take_over)
    with pytest.raises(lease.LeaseLostError):
        fleet.run({"solo": script})
    assert os.listdir(fleet.workspace) == []


@pytest.mark.parametrize(("sure_seconds", "landed"), [(3600, ["new"]), (-1, [])])
def test_a_holder_without_its_journal_lands_only_while_the_run_is_surely_its_own(
    tmp_path, monkeypatch, sure_seconds, landed
):
    def unreachable(*_):
        raise JournalError("the database is down")

    def cut_off():
        monkeypatch.setattr(lease, "_SURE_SECONDS", sure_seconds)
        monkeypatch.setattr(lease.Lease, "_is_cancelled", unreachable)
        monkeypatch.setattr(lease.Lease, "_write", unreachable)

    fleet = Fixture(tmp_path, WRITER)
    just_before(monkeypatch, "settle", cut_off)
    with pytest.raises(JournalError, match="database is down"):
        fleet.run({"solo": COMMAND})
    assert os.listdir(fleet.workspace) == landed
