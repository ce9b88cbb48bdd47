"""Calls that `remit exec` and `remit launch` hold open, answered in the console."""

import subprocess

import pytest
from support.cli import REMIT
from support.consoles import words
from support.files import write_tree
from support.fleets import Fixture
from support.launching import PATIENCE, TOOLS, agent, launching, served, waiting
from support.services import running


@pytest.mark.both_journals
def test_a_command_of_exec_runs_once_it_is_approved(client, tmp_path):
    fleet = Fixture(tmp_path, {"a": {"tools": "Bash(echo:*)", "ask": "Bash"}})
    command = [*REMIT, "exec", fleet.path, "--wait", "--", "echo", "it-ran"]
    with running(command, stdout=subprocess.PIPE) as process:
        page = f"/approvals/{waiting(process).id}"
        assert f"In {fleet.workspace}" in words(client.get(page))
        assert client.submit(page, answer="approve").status == 303
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (b"it-ran\n", 0)
    assert "The call succeeded. it-ran" in words(client.get(page))


def test_calls_of_claude_code_are_rejected_and_approved(client, tmp_path):
    files = {".claude/agents/lead.md": agent("lead", "post"), "tools/own.py": TOOLS}
    project = write_tree(tmp_path / "project", {**files, "remit.toml": 'root = "lead"'})
    turns = {"lead": [served("lead", "post", body=body) for body in ("blunt", "kind")]}
    with launching(tmp_path, turns, "-p", "Post.") as launch:
        for form in ({"answer": "reject", "text": "too blunt"}, {"answer": "approve"}):
            assert client.submit(f"/approvals/{waiting(launch.process).id}", **form).status == 303
        launch.process.communicate(timeout=PATIENCE)
    assert launch.scripts.results("lead") == [
        "rejected: a person rejected this call: too blunt",
        "posted",
    ]
    assert (project / "posts").read_text() == "kind"
    assert client.console.stalled() == []
