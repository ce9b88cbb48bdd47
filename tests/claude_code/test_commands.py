import json

import pytest
from support.files import write_tree
from support.launching import LAUNCH, agent, scripted
from support.projects import Project

from remit.claude_code.commands import read_commands
from remit.fleet.load import load_fleet

FILE = """\
---
description: Commit it
argument-hint: [message]
allowed-tools: Bash
hooks: {Stop: [{hooks: [{type: command, command: touch ran}]}]}
---
Status: !`touch ran` @.env
```!
touch ran
```
Use `println!` for $1, of $ARGUMENTS, not $5.
"""
PROMPT = """\
Status: the output of `touch ran` @.env
The output of:
```
touch ran
```
Use `println!` for b c, of a "b c", not $5.

Where this needs a command's output, get it with your tools or from a delegate."""


def commands_of(project):
    return read_commands(load_fleet(project.path))


@pytest.mark.parametrize("saved", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_a_command_becomes_a_prompt(tmp_path, saved):
    project = Project(tmp_path, {".claude/commands/git/commit.md": saved}, a={"tools": []})
    commands, warnings = commands_of(project)
    assert (commands["git:commit"].prompt('a "b c"'), warnings) == (PROMPT, [])
    assert commands["git:commit"].description == "Commit it"


def test_arguments_with_no_place_go_last(tmp_path):
    project = Project(tmp_path, {".claude/commands/a.md": "name: it\ntools: x"}, a={"tools": []})
    assert commands_of(project)[0]["a"].prompt("it's") == "name: it\ntools: x\n\nARGUMENTS: it's"


def test_a_command_that_an_agent_could_write_or_that_is_broken_is_named(tmp_path):
    files = {
        "notes.md": "Go.",
        ".claude/commands/open.md": "---\na: b",
        ".claude/commands/a b.md": ".",
    }
    project = Project(tmp_path, files, a={"tools": []})
    (project.path / ".claude/commands/linked.md").symlink_to("../../notes.md")
    commands, warnings = commands_of(project)
    assert (commands, len(warnings)) == ({}, 3)
    assert "linked.md:1: this command is not loaded: a link leads out of .claude" in warnings[1]


def test_claude_code_sends_the_same_prompt_and_runs_nothing(tmp_path):
    files = {".claude/agents/a.md": agent("a", "[]"), ".claude/commands/git/commit.md": FILE}
    project = write_tree(tmp_path / "project", {**files, ".env": "<never>"})
    with scripted(tmp_path, {}) as (place, scripts):
        done = place.run(*LAUNCH, "--", "-p", '/git:commit a "b c"', cwd=project)
    assert done.returncode == 0, done.stderr
    sent = json.dumps(scripts.bodies["a"])
    assert json.dumps(PROMPT)[1:-1] in sent and "<never>" not in sent
    assert not (project / "ran").exists()
