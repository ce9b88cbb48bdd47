"""The same git commands, in a plain shell and under Remit, leave the same repository."""

import os
import re
import subprocess
from itertools import groupby
from pathlib import Path

import pytest
from support import needs
from support.files import write_tree
from support.git_twins import Team, shell, state
from support.sandboxing import working

SURFACES = (("bubblewrap", ""), ("bubblewrap", "1"), ("landlock", ""))
TEXT = Path(__file__).with_name("sequences.txt").read_text()
SEQUENCES = dict(part.split("\n", 1) for part in TEXT.split("\n== ")[1:])
# These print the same wherever they run.
LOOKS = re.compile(r"git (log|status|diff|describe|branch --|stash list)|cat ")


@pytest.mark.parametrize("name", SEQUENCES)
def test_git_agrees_with_a_plain_shell(name, tmp_path, home, monkeypatch):
    backend, mirror = SURFACES[list(SEQUENCES).index(name) % len(SURFACES)]
    monkeypatch.setenv("REMIT_SANDBOX", working(backend))
    monkeypatch.setenv("REMIT_MIRROR", mirror)
    for program in option(SEQUENCES[name], "needs", "").split():
        folder = os.path.dirname(os.path.realpath(needs.program(program)))
        if folder != "/usr/bin":
            monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    play(SEQUENCES[name], tmp_path)


def test_git_agrees_while_git_status_runs_all_the_time(tmp_path, home, backend):
    message = "$ echo {0} >>a; git add a\n$ git commit -qm {0}; git switch -qc b{0}\n"
    looking = "while :; do touch b; git status; sleep 0.01; done"
    play("\n".join(map(message.format, range(3))), tmp_path, looking)


def option(sequence, name, default):
    found = re.search(rf"^{re.escape(name)} (.*)", sequence, re.MULTILINE)
    return found[1] if found else default


def play(sequence, folder, meanwhile="exit"):
    inside = option(sequence, "inside", ".")
    plain, team = write_tree(folder / "plain/workspace", {}), Team(folder / "remit", inside=inside)
    for top in (plain, team.top):
        shell(top, option(sequence, "init$", "usual"))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["bash", "-c", meanwhile], cwd=team.top, **quiet) as watcher:
        try:
            for kind, lines in groupby(
                sequence.splitlines(), lambda line: line[:1].strip("!$") if line else None
            ):
                if kind == "u":
                    command = "\n".join(line.removeprefix("user$ ") for line in lines)
                    for top in (plain, team.top):
                        shell(top, command)
                elif kind == "":
                    send([line.split("$ ", 1) for line in lines], plain / inside, team)
                    assert state(team.top) == state(plain)
                    for name in (each.parent.name for each in plain.glob("*/.git/")):
                        assert state(team.top / name) == state(plain / name)
        finally:
            watcher.kill()
    assert len(team.asked) == int(option(sequence, "asks", 0)), team.asked


def send(message, plain, team):
    results = team.send(*(command for _, command in message))
    for (cause, command), result in zip(message, results, strict=True):
        if cause:
            assert cause.strip("! ") in result.text
            assert result.exit_code and (result.changed, result.git) == ((), ())
            continue
        done = shell(plain, command, check=False)
        assert result.exit_code == done.returncode, result.text
        assert "[sandbox: dropped" not in result.text
        assert result.text.startswith(done.stdout if LOOKS.match(command) else "")
