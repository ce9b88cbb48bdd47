"""A command's changes that wait for approval, and what else outlasts a command in a run."""

import re

import pytest
from support import cli
from support.files import write_tree
from support.fleets import Fixture
from support.repositories import contents, repository

from remit.models.scripted import call

pytestmark = pytest.mark.usefixtures("backend")
CODER = {"tools": "Read, Write, Edit, Bash", "ask": "Write(infra/**), Edit(infra/**)"}


def bash(*commands):
    return {"coder": [*(call("Bash", command=command) for command in commands), "done"]}


@pytest.fixture
def fleet(tmp_path):
    return Fixture(tmp_path, {"coder": CODER}, workspace={"infra/main.tf": "old\n", "log": ""})


def test_all_changes_wait_for_one_approval_that_shows_the_patch(fleet):
    before = contents(fleet.workspace)
    outcome = fleet.run(bash("echo new > infra/main.tf; echo ran >> log; echo said; exit 3"))
    (approval,) = outcome.approvals
    assert "-old\n+new\n" in approval.asked.patch and "+ran\n" in approval.asked.patch
    assert contents(fleet.workspace) == before
    assert fleet.approve().status == "done"
    assert contents(fleet.workspace) == {"infra/main.tf": b"new\n", "log": b"ran\n"}
    assert fleet.results("coder")[0].startswith("said\n[exit code 3]\n")


def test_a_rejection_drops_them_all_and_tells_the_model(fleet, remit_home):
    before = contents(fleet.workspace)
    fleet.run(bash("echo new > infra/main.tf; echo ran >> log", "cat infra/main.tf log"))
    assert fleet.reject("not today").status == "done"
    rejected, later = fleet.results("coder")
    assert "rejected the changes that this call made: not today" in rejected
    assert (later, contents(fleet.workspace)) == ("old\n", before)
    assert list(remit_home.glob("stages/*")) == []


def test_cancelling_the_run_drops_them_and_frees_its_stage(fleet, remit_home):
    before = contents(fleet.workspace)
    run = fleet.run(bash("echo new > infra/main.tf")).run
    assert list(remit_home.glob("stages/*/*"))
    cli.invoke("cancel", run)
    assert (list(remit_home.glob("stages/*")), contents(fleet.workspace)) == ([], before)


def test_a_new_file_with_a_secrets_name_waits_and_keeps_its_name(fleet):
    (approval,) = fleet.run(bash("echo '{}' > terraform.tfstate")).approvals
    assert "terraform.tfstate" in approval.asked.patch
    assert not (fleet.workspace / "terraform.tfstate").exists()
    fleet.approve()
    assert (fleet.workspace / "terraform.tfstate").read_text() == "{}\n"


def test_an_edit_during_the_wait_is_not_overwritten(fleet):
    fleet.run(bash("echo new > infra/main.tf"))
    write_tree(fleet.workspace, {"infra/main.tf": "mine\n"})
    fleet.approve()
    assert (fleet.workspace / "infra/main.tf").read_text() == "mine\n"
    assert "infra/main.tf: it was changed by someone else" in fleet.results("coder")[0]


@pytest.mark.parametrize("keys", [{}, {"sandbox": "{workspace: copy}"}])
def test_half_of_an_approved_move_is_not_made(tmp_path, keys):
    fleet = Fixture(tmp_path, {"coder": CODER | keys}, workspace={"infra/a": "old", "b": "only"})
    fleet.run(bash("mv b infra/a", "cat b"))
    write_tree(fleet.workspace, {"infra/a": "mine"})
    fleet.approve()
    assert fleet.calls() == [("Bash", "failed"), ("Bash", "done")]
    assert fleet.results("coder")[1] == "only"
    assert contents(fleet.workspace) == {"infra/a": b"mine", "b": b"only"}


def test_approved_changes_may_turn_files_and_folders_into_each_other(fleet):
    fleet.run(bash("rm -r infra log; mkdir -p log/new; echo x > infra; echo y > log/new/y"))
    fleet.approve()
    assert contents(fleet.workspace) == {"infra": b"x\n", "log/new/y": b"y\n"}


def test_a_command_and_the_file_tools_share_a_temp_folder(fleet, backend):
    script = "/tmp/remit-x.sh" if backend == "bubblewrap" else "$TMPDIR/remit-x.sh"
    before = contents(fleet.workspace)
    write = call("Write", file_path=script, content="echo made > $TMPDIR/out")
    run, read = call("Bash", command=f"sh {script}"), call("Read", file_path="$TMPDIR/out")
    fleet.run({"coder": [write, run, read, "done"]})
    assert "made" in fleet.results("coder")[2]
    assert contents(fleet.workspace) == before


def test_a_command_removes_a_file_that_write_made(fleet):
    write = call("Write", file_path="new/a", content="")
    fleet.run({"coder": [write, *bash("rm -r new")["coder"]]})
    assert not (fleet.workspace / "new").exists()


def test_the_stage_outlasts_a_wait(fleet):
    repository(fleet.workspace, {})
    commit = "git -c user.name=A -c user.email=a@example.com commit -qm second --allow-empty"
    fleet.run(bash(commit, "echo new > infra/main.tf", "git log --format=%s"))
    fleet.approve()
    assert fleet.results("coder")[2] == "second\nfirst\n"


def test_the_user_is_told_of_a_stash_that_took_their_edit(fleet):
    repository(fleet.workspace, {})
    write_tree(fleet.workspace, {"log": "uncommitted\n"})
    said = cli.remit("exec", fleet.path, "--", "git", "stash").stderr
    assert (fleet.workspace / "log").read_text() == ""
    (run,) = re.findall(r"git: stashed \w+\n.*remit diff (\S+)", said)
    assert cli.remit("undo", run).returncode == 0
    assert (fleet.workspace / "log").read_text() == "uncommitted\n"
