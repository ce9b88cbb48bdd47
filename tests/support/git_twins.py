"""Two equal repositories, of which a plain shell works on one and a team of agents on the other."""

import os
import subprocess

from remit.core.messages import CallResult, Prompt
from remit.models.scripted import call
from support import needs
from support.files import write_tree
from support.fleets import Fixture
from support.repositories import contents

# With fixed dates, equal commits have equal names.
DATES = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'"
USERS = "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n"
# Main and release both changed `both`, so they conflict. Topic can be merged with either.
START = """
[ -d .git ] || git init -q
mkdir src; for f in a b both src/c; do seq 3 >$f; done; echo '*.log' >.gitignore
git add .; git commit -qm first
git switch -qc release; echo release >both; echo r >>b; git commit -qam release
git switch -qc topic main; echo t >t; git add t; git commit -qm topic
echo u >>t; git commit -qam two
git switch -q main; echo main >both; git commit -qam main
"""
FUNCTIONS = f"""usual() {{ {START} }}
hook() {{ mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n%s\\n' "$2" >"$1"; chmod +x "$1"; }}
"""
STATE = """
export GIT_OPTIONAL_LOCKS=0
git for-each-ref; git symbolic-ref -q HEAD; git rev-parse -q --verify HEAD
git ls-files --stage -v; git stash list --format='%H %gs %gn'; git status
git config --local --get-regexp '^branch'; git fsck --no-dangling --no-progress; echo fsck: $?
for name in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD ORIG_HEAD
do git rev-parse -q --verify $name; done
[ ! -e .gitmodules ] || git submodule -q foreach 'git show-ref --head; git status -s'
"""


def shell(folder, command, *, check=True):
    names = ("PATH", "HOME", "GIT_CONFIG_NOSYSTEM")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    done = subprocess.run(
        ["bash", "-ec" if check else "-c", f"{DATES}; {FUNCTIONS}{command}"],
        cwd=folder,
        env={**variables, "EDITOR": "true", "LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    assert not (check and done.returncode), done.stdout
    return done


def users_home(folder, monkeypatch):
    """A home with the user's name, and none of this machine's git settings."""
    needs.program("git")
    monkeypatch.setenv("HOME", str(write_tree(folder / "home", {".gitconfig": USERS})))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return folder / "home"


def state(top):
    """All that can be told of the repository at `top`, of its submodules, and of its files."""
    shown = shell(top, STATE, check=False)
    files = (f"{name}: {content!r}" for name, content in sorted(contents(top).items()))
    return [*shown.stdout.replace(str(top.parent), "").splitlines(), *files]


class Team:
    """A lead that gives each command to a new delegation. Each message follows up the last."""

    def __init__(self, folder, *, inside=".", toml="", lead=None, **coder):
        agents = {
            "lead": {"tools": "Agent(coder)", **(lead or {})},
            "coder": {"tools": "Read, Write, Edit, Bash", **coder},
        }
        self.fleet = Fixture(folder, agents, toml=f'root = "lead"\n{toml}')
        self.top, self.runs, self.asked = self.fleet.workspace, [], []
        self._workspace = self.top / inside

    def send(self, *commands, approve=True):
        """The call of each command, once the run has ended."""
        turns = iter([*map(_turn, commands), "Done."])
        outcome = self.fleet.run(
            {"lead": lambda _: next(turns), "coder": _coder},
            workspace=self._workspace,
            continues=self.runs[-1] if self.runs else None,
        )
        self.runs.append(outcome.run)
        while outcome.status == "waiting":
            self.asked += (each.asked.reason for each in outcome.approvals)
            outcome = self.fleet.approve() if approve else self.fleet.reject()
        assert outcome.status == "done", outcome.error
        return [c.ended for c in self.fleet.record.calls.values() if c.call.tool == "Bash"]

    def say(self, command, **options):
        """What the model is told of one command."""
        return self.send(command, **options)[0].text


def _turn(command):
    """A pair of a tool's name and a command is for the lead itself."""
    is_own = isinstance(command, tuple)
    return call(command[0], command=command[1]) if is_own else call("coder", brief=command)


def _coder(request):
    if isinstance(request.messages[-1], CallResult):
        return "Done."
    brief = next(each for each in request.messages if isinstance(each, Prompt))
    return call("Bash", command=f"{DATES}; {brief.text}")
