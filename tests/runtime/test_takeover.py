"""A process that has lost its run lands nothing, since the model goes on without those changes."""

import asyncio
import os
import time
from types import SimpleNamespace

import pytest
from support.files import write_tree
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


@pytest.mark.anyio
async def test_a_long_sleep_alone_does_not_lose_a_run(tmp_path, monkeypatch):
    """Nor does a release, after which a chat's jobs go on."""
    fleet = Fixture(tmp_path, WRITER)
    run = (await asyncio.to_thread(fleet.run, {"solo": ["ok"]})).run
    clock = SimpleNamespace(time=lambda: now, monotonic=time.monotonic)
    monkeypatch.setattr(lease, "time", clock)
    with open_journal() as journal:
        now = time.time()
        held = lease.Lease(journal.database, run)
        now += 3600
        assert not held.is_lost()
        await held.release()
        now += 3600
        assert not held.is_lost()


def test_a_replaced_holder_leaves_the_stages_to_the_new_one(tmp_path, remit_home):
    def answer(_):
        take_over()
        (stages,) = (remit_home / "stages").iterdir()
        write_tree(stages, {"d0/held/theirs": ""})
        return "ok"

    with pytest.raises(lease.LeaseLostError):
        Fixture(tmp_path, WRITER).run({"solo": [COMMAND[0], answer]})
    assert [*remit_home.glob("stages/*/d0/held/theirs")]


@pytest.mark.parametrize("turn", ["ok", call("Bash", command="true")])
def test_a_replaced_holder_keeps_the_files_of_its_jobs(tmp_path, remit_home, caplog, turn):
    script = "until [ -e go ]; do sleep 0.05; done; echo last >out; touch written; exec sleep 600"
    fleet = Fixture(tmp_path, WRITER, workspace={"write.sh": script})

    async def once_written(_):
        (mirror,) = remit_home.parent.glob(f"*mirrors*/*{fleet.workspace}")
        (mirror / "go").touch()
        async with asyncio.timeout(30):
            while not (mirror / "written").exists():
                await asyncio.sleep(0.05)
        take_over()
        return turn

    job = call("Bash", command="sh write.sh", run_in_background=True)
    with pytest.raises(lease.LeaseLostError):
        fleet.run({"solo": [job, once_written]})
    (kept,) = remit_home.glob(f"unlanded/*/*{fleet.workspace}")
    assert (kept / "out").read_text() == "last\n" and f"are in {kept}," in caplog.text
    assert os.listdir(fleet.workspace) == ["write.sh"]
