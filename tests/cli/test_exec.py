import json
import subprocess

import pytest
from support.cli import REMIT, remit
from support.fleets import Fixture
from support.services import eventually

AGENTS = {
    "lead": {"tools": "Agent(runner)"},
    "runner": {"tools": "Read, Bash", "ask": "Bash(echo ask:*)", "disallowedTools": "Bash(rm:*)"},
}


@pytest.fixture
def fleet(tmp_path):
    return Fixture(tmp_path, AGENTS, workspace={"a b.txt": "alpha\n", ".env": "K=hidden\n"})


def run(fleet, *command):
    return remit("exec", fleet.path, "--agent", "runner", "--", *command)


def test_it_prints_the_output_and_exits_as_the_command_did(fleet):
    done = run(fleet, "cat", "a b.txt")
    assert (done.returncode, done.stdout) == (0, "alpha\n")
    failed = run(fleet, r"cat .env; printf '\033[2J'; exit 7")
    assert (
        failed.returncode == 7 and "hidden\n" not in failed.stdout and "\033" not in failed.stdout
    )
    listed = map(json.loads, remit("log", "--json").stdout.splitlines())
    assert [each["error"] for each in listed] == ["the command ended with exit code 7", None]


def test_a_denied_command_does_not_run_and_is_recorded(fleet):
    done = run(fleet, "rm", "a b.txt")
    assert done.returncode == 126 and "Bash(rm:*) denies it" in done.stderr
    assert "rm" in remit("denials").stdout


@pytest.mark.parametrize("beside", ["true", "echo copied", "echo more > allowed.md"])
def test_a_command_whose_change_is_dropped_does_not_exit_with_0(tmp_path, beside):
    fleet = Fixture(tmp_path, {"runner": {"tools": "Read, Write(*.md), Bash"}}, workspace={"a": ""})
    done = run(fleet, f"cp a notes.txt && {beside}")
    assert (done.returncode, "dropped the change to notes.txt" in done.stdout) == (1, True)


def test_an_agent_with_no_terminal_is_named(fleet):
    done = remit("exec", fleet.path, "--", "true")
    assert done.returncode == 2 and "choose one of runner with --agent" in done.stderr


def test_a_gated_command_runs_only_when_a_person_can_answer(fleet):
    refused = run(fleet, "echo", "ask")
    assert (refused.returncode, refused.stdout) == (126, "")
    assert json.loads(remit("approvals", "--json").stdout) == []
    command = [*REMIT, "exec", fleet.path, "--agent", "runner", "--wait", "--", "echo ask"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as waiting:
        (approval,) = eventually(lambda: json.loads(remit("approvals", "--json").stdout))
        remit("approve", approval["id"])
        assert (waiting.stdout.read(), waiting.wait()) == (b"ask\n", 0)
