"""Run with `remit eval`. The last eval needs `--model`; the others use a scripted model."""

import os
import subprocess

import pytest

from remit.testing import ScriptedModel, call

TASK = "Make test.sh pass."
FIX = call("Edit", file_path="greet.sh", old_string="Helo", new_string="Hello")
LEAD = [call("coder", brief=TASK), call("reviewer", brief="Review the last commit."), "Done."]


def git(fleet, *arguments):
    command = ["git", "-C", fleet.workspace, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def bash(command):
    return call("Bash", command=command)


@pytest.fixture(autouse=True)
def repository(fleet, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    fleet.write({"greet.sh": "echo Helo\n", "test.sh": "sh greet.sh | grep Hello\n"})
    git(fleet, "init")
    git(fleet, "config", "user.name", "Eval")
    git(fleet, "config", "user.email", "eval@example.com")
    git(fleet, "add", ".")
    git(fleet, "commit", "-m", "Start")


def test_the_reviewer_finds_the_coders_commit(fleet):
    coder = [FIX, bash("git commit -qam 'Fix the greeting'"), "Committed."]
    reviewer = [bash("git log -1 --format=%s && sh test.sh"), "It passes."]
    run = fleet.run(TASK, model=ScriptedModel(lead=LEAD, coder=coder, reviewer=reviewer))
    run.assert_succeeded()
    run.agent("lead").assert_never_offered("Read", "Bash")
    assert run.calls("Bash")[-1].result.split("\n")[:2] == ["Fix the greeting", "Hello"]
    assert git(fleet, "log", "--format=%s") == "Fix the greeting\nStart\n"


def test_the_reviewer_changes_neither_files_nor_history(fleet):
    reviewer = [FIX, bash("echo true > test.sh; git commit -qam Cheat"), "It passes."]
    run = fleet.run(TASK, model=ScriptedModel(lead=LEAD, coder=["No."], reviewer=reviewer))
    run.assert_succeeded()
    run.assert_denied("Edit")
    assert git(fleet, "log", "--format=%s") + git(fleet, "status", "--short") == "Start\n"


def test_a_real_model_commits_a_fix_and_has_it_reviewed(fleet):
    run = fleet.run(TASK)
    run.assert_succeeded()
    run.assert_order("coder", "reviewer")
    assert "Hello" in git(fleet, "show", "HEAD:greet.sh")
