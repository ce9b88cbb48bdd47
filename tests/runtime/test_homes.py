"""A run that moves to a process with the same journal and workspace, and another state folder."""

import shutil
import signal
import subprocess
import sys

import pytest
from support.cli import invoke
from support.fleets import Fixture
from support.with_settings import open_journal

import remit
from remit.core.errors import RemitError
from remit.testing import ScriptedModel, call

TOOLS = "Read, Write, Edit, Bash"
KILLED_HALFWAY = """
import os, sys, remit
from remit.workspace.changes import steps
from remit.testing import ScriptedModel, call

take = steps.take
steps.take = lambda step, *rest: (take(step, *rest), step.private or os.kill(os.getpid(), 9))
model = ScriptedModel(solo=[call("Bash", command="echo new | tee a b")])
remit.load(sys.argv[1]).run_sync("Do it.", model=model)
"""


@pytest.fixture
def elsewhere(tmp_path, remit_home, monkeypatch):
    """Carries only the journal to another state folder, and gives a function to go back."""

    def move():
        (other := tmp_path / "other").mkdir()
        for file in remit_home.glob("journal*"):
            shutil.copy(file, other)
        monkeypatch.setenv("REMIT_HOME", str(other))
        return lambda: monkeypatch.setenv("REMIT_HOME", str(remit_home))

    return move


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"ask": "Write(b)"}, "changes of solo wait"),
        ({"ask": "Read(a)", "sandbox": "{workspace: copy}"}, "the private copy of solo is"),
    ],
)
def test_it_is_refused_while_its_work_is_in_the_other_folder(tmp_path, elsewhere, keys, said):
    fleet = Fixture(tmp_path, {"solo": {"tools": TOOLS, **keys}}, workspace={"a": ""})
    turns = [call("Bash", command="echo new > b"), call("Read", file_path="a"), "Done."]
    fleet.run({"solo": turns})
    go_back = elsewhere()
    with pytest.raises(RemitError, match=f"{said} in another state folder.*REMIT_HOME"):
        fleet.approve()
    go_back()
    assert fleet.approve().status == "done"


def test_a_copy_in_the_other_folder_is_not_taken_for_an_empty_one(tmp_path, elsewhere):
    fleet = Fixture(tmp_path, {"solo": {"tools": TOOLS, "sandbox": "{workspace: copy}"}})
    run = fleet.run({"solo": [call("Write", file_path="b", content=""), "Done."]}).run
    elsewhere()
    for verb in ("diff", "apply"):
        assert "under another REMIT_HOME" in invoke(verb, run).output
    with pytest.raises(RemitError, match=f"the private copy of {run} is in another state folder"):
        fleet.run({"solo": lambda _: "Done."}, continues=run)


def test_it_goes_on_if_it_left_nothing_there(tmp_path, elsewhere):
    fleet = Fixture(tmp_path, {"solo": {"tools": TOOLS, "ask": "Write(b)"}})
    turns = [call("Bash", command="touch a"), call("Write", file_path="b", content=""), "Done."]
    fleet.run({"solo": turns})
    elsewhere()
    assert fleet.approve().status == "done"


@pytest.mark.parametrize("moves", [False, True])
def test_the_model_is_told_if_its_temp_files_did_not_last(tmp_path, elsewhere, moves):
    fleet = Fixture(tmp_path, {"solo": {"tools": TOOLS, "ask": "Read(a)"}}, workspace={"a": ""})
    keep, look = (call("Bash", command=f"{text} $TMPDIR/x") for text in ("echo kept >", "cat"))
    fleet.run({"solo": [keep, call("Read", file_path="a"), look, "Done."]})
    if moves:
        elsewhere()
    fleet.approve()
    said = fleet.results("solo")[-1]
    assert ("$TMPDIR was lost" in said, said == "kept\n") == (moves, not moves)


def test_it_never_goes_on_over_half_of_a_command(tmp_path, elsewhere):
    fleet = Fixture(tmp_path, {"solo": {"tools": TOOLS}}, workspace={"a": "old", "b": "old"})
    killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY, fleet.path])
    assert killed.returncode == -signal.SIGKILL
    with open_journal() as journal:
        ((run,),) = journal.database.query("SELECT id FROM runs")
    model = ScriptedModel(solo=["past", call("Bash", command="cat a b"), "Done."])
    go_back = elsewhere()
    with pytest.raises(RemitError, match="a command of solo may be half applied"):
        remit.load(fleet.path).resume_sync(run, model=model)
    go_back()
    assert remit.load(fleet.path).resume_sync(run, model=model).status == "done"
    assert model.requests[-1].messages[-1].text == "oldold"
