import pytest
from support.cli import invoke
from support.fleets import Fixture

from remit.claude_code.launch.arguments import Arguments, read_arguments
from remit.core.errors import RemitError


@pytest.mark.parametrize(
    "line",
    [
        *("--dangerously-skip-permissions", "--settings={}", "--setting-sources user", "--bare"),
        *("--agents {}", "--agent x", "--tools Bash", "--mcp-config x", "--plugin-dir x", "-w"),
        *("-pw", "--verbose=--bare", "--input-format stream-json", "--new-in-a-later-version"),
        "mcp",
    ],
)
def test_what_could_undo_the_lockdown_is_refused_by_name(line):
    name = line.split()[0].partition("=")[0]
    with pytest.raises(RemitError, match=f"'{name}' is refused"):
        read_arguments(["-p", *line.split()])


def test_no_value_or_prompt_can_become_a_flag():
    words = ["--model", "opus", "-n=--bare", "-r", "abc", "-p", "--", "--bare"]
    flags = ("--model=opus", "--name=--bare", "--resume=abc", "-p")
    assert read_arguments(words) == Arguments(flags, "--bare", prints=True, resumes=True)
    with pytest.raises(RemitError, match="--model needs a value"):
        read_arguments(["--model", "--bare"])
    with pytest.raises(RemitError, match="put it in quotes"):
        read_arguments(["fix", "it"])


def test_each_key_that_cannot_be_enforced_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    lead = {"tools": "Agent(child)", "minDelegations": 1, "input": "{type: object}"}
    child = {
        "tools": "Agent(judge)",
        "minDelegations": 1,
        "output": "{type: object}",
        "grader": "judge",
    }
    agents = {"lead": lead, "child": child, "judge": {"tools": "[]"}}
    fleet = Fixture(tmp_path, agents, toml="[limits]\ntokens = 5\ndollars = 1")
    with pytest.raises(RemitError) as refused:
        invoke("launch", "claude-code", fleet.path)
    named = [line.split("'")[1] for line in str(refused.value).splitlines()[:-1]]
    assert named == [
        "input",
        "output",
        "grader",
        "minDelegations",
        "limits.tokens",
        "limits.dollars",
    ]


def test_a_missing_claude_code_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RemitError, match="no `claude` on the PATH"):
        invoke("launch", "claude-code", Fixture(tmp_path, {"lead": {"tools": "[]"}}).path)
