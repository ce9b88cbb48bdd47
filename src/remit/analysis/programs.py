"""What a command scope really lets an agent run. The lists are of common cases, not of all."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from remit.core.errors import Severity
from remit.fleet.lock.covering import words_of
from remit.policy.wrappers import split_assignments


class Hazard(NamedTuple):
    code: str
    severity: Severity
    does: str
    fix: str


def _phrases(text: str) -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(phrase.split()) for phrase in text.split(","))


# Each runs a script of the workspace even with no argument.
_BUILDERS = _phrases("make, just, task, rake, gradle, gradlew, mvn, tox, nox")
# Each runs any code if the agent chooses what comes next, but not once a script is named.
_INTERPRETERS = _BUILDERS | _phrases(
    "sh, bash, dash, zsh, ksh, fish, pwsh, powershell, python, pypy, ipython, node, nodejs, ruby,"
    "perl, php, lua, rscript, tsx, ts-node, java, osascript, source, deno run, deno eval, bun run,"
    "bun x, go run, npm run, npm run-script, pnpm run, yarn run"
)
# Each runs the command that follows it.
_WRAPPERS = _phrases(
    "env, sudo, doas, eval, exec, command, time, timeout, nice, nohup, watch, xargs, parallel,"
    "npx, bunx, uvx, npm exec, pnpm exec, pnpm dlx, yarn dlx, bundle exec, uv run, poetry run,"
    "pipenv run, pipx run, pdm run, hatch run, conda run, python -m"
)
# Each has a flag or a language that runs programs, so any open end is enough.
_ESCAPES = {
    **dict.fromkeys(_phrases("find, fd"), "its exec flags run any program"),
    **dict.fromkeys(
        _phrases("awk, gawk, sed, vi, vim, gdb, sqlite3"), "its scripts can run any program"
    ),
    **dict.fromkeys(
        _phrases("git rebase, git bisect, git submodule, git -c, tar, rsync"),
        "one of its options runs any program",
    ),
    **dict.fromkeys(
        _phrases("ssh, docker run, docker exec, podman run, kubectl exec"),
        "it runs the command that it is given",
    ),
}
_DOES_MORE = {
    **dict.fromkeys(
        _phrases("terraform plan, tofu plan, terragrunt plan, pulumi preview, cdk diff, cdk synth"),
        "it runs the configuration's providers and programs, with whatever credentials they find",
    ),
    **dict.fromkeys(
        _phrases(
            "npm install, npm i, npm ci, pnpm install, yarn install, yarn add, pip install,"
            "uv add, uv sync, uv pip install, cargo install, gem install, bundle install"
        ),
        "packages run their own code when they are installed",
    ),
}
_DOES_MORE_WHEN_OPEN = {
    **dict.fromkeys(_phrases("curl, wget"), "it can upload files as well as fetch them"),
    ("gh", "api"): "it can change anything that the token can, as well as read",
    ("git", "config"): "settings can name programs that git then runs",
}
_TEST_RUNNERS = _phrases(
    "pytest, unittest, jest, vitest, rspec, npm test, pnpm test, yarn test, bun test, go test,"
    "cargo test, cargo run, cargo build"
)
_ANSWERS = frozenset({"--version", "-V", "--help"})
_CODE_FLAGS = frozenset({"-c", "-e", "--eval", "-p"})
_NAME_THE_COMMAND = "write out each whole command that it needs"


def hazard(scope: str) -> Hazard | None:
    words = split_assignments(words_of(scope))[1]
    if not words:
        return None
    program = words[0].rpartition("/")[2]
    if program.startswith("*"):
        return _shell("it matches any program")
    is_open = any("*" in word for word in words)
    fixed = list(takewhile(lambda word: "*" not in word, words))
    # `python*` and `npm run*` are `python *` and `npm run *` too.
    if is_open and (stem := words[len(fixed)].partition("*")[0]):
        fixed.append(stem)
    return _judge(tuple(fixed), is_open)


def is_shell(scope: str | None) -> bool:
    """Whether the agent chooses the code that runs."""
    return scope is None or (
        (found := hazard(scope)) is not None and found.code == "command-is-shell"
    )


def _judge(words: tuple[str, ...], is_open: bool) -> Hazard | None:
    program = re.sub(r"[\d.]+$", "", words[0].rpartition("/")[2].lower())
    is_local = "/" in words[0] and not words[0].startswith(("/", "~"))
    words = ("sqlite3" if program == "sqlite" else program, *words[1:])
    if start := _start(words, _WRAPPERS):
        rest = words[len(start) :]
        inner = next((n for n, word in enumerate(rest) if not re.match(r"-|\d|\w+=", word)), None)
        if inner is not None and len(words) < 64:
            return _judge(rest[inner:], is_open)
        return _shell("it runs the command that it is given") if is_open else None
    if start := _start(words, _INTERPRETERS):
        rest = words[len(start) :]
        if not _ANSWERS.isdisjoint(rest[:1]):
            return None
        if is_open and (all(word.startswith("-") for word in rest) or _CODE_FLAGS & {*rest[-1:]}):
            return _shell("it runs the code or the script that it is given")
        return _workspace_code() if rest or start in _BUILDERS else None
    if is_open and (start := _start(words, _ESCAPES)):
        return _shell(_ESCAPES[start])
    if is_open and words in {("git",), ("git", "-C")} | _PARENTS:
        return _shell("some of its subcommands run any program")
    tables = _DOES_MORE | _DOES_MORE_WHEN_OPEN if is_open else _DOES_MORE
    if start := _start(words, tables):
        return Hazard(
            "command-does-more", "warning", tables[start], "put it under 'ask', or waive this"
        )
    if is_open and (inside := min((p for p in tables if p[: len(words)] == words), default=None)):
        does = f"it includes '{' '.join(inside)}', and {tables[inside]}"
        return Hazard("command-does-more", "warning", does, "name the subcommands that it needs")
    return _workspace_code() if is_local or _start(words, _TEST_RUNNERS) else None


_PARENTS = {
    phrase[:1] for phrase in (*_INTERPRETERS, *_WRAPPERS, *_ESCAPES, *_TEST_RUNNERS) if phrase[1:]
}


def _start(words: tuple[str, ...], phrases: Iterable[tuple[str, ...]]) -> tuple[str, ...] | None:
    return next((phrase for phrase in phrases if words[: len(phrase)] == phrase), None)


def _shell(does: str) -> Hazard:
    return Hazard("command-is-shell", "warning", does, _NAME_THE_COMMAND)


def _workspace_code() -> Hazard:
    does = "it runs code from the workspace, which this agent can change"
    return Hazard("runs-workspace-code", "note", does, "count it as a shell inside the sandbox")
