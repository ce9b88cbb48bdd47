"""A command's entries in the reflogs of HEAD and the branches, by which `HEAD@{1}` counts."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from remit.core.repository import Repository
from remit.workspace.git.source import Source, content_of
from remit.workspace.git.state import BRANCHES, HEAD, State

# By ref, oldest first. A line is as git stores it, without the former object at its start.
Logs = Mapping[str, Sequence[str]]
_LINE = re.compile(
    r"\w+ ((?!0+ )[0-9a-f]+ [^<>\0\t]{0,200} <[^<>\0\t]{0,200}> \d{1,12} [+-]\d{4}(\t[^\0]*)?)"
)
_LONGEST = 2000


def added(folder: str, left: Mapping[str, str | None], source: Source, state: State) -> Logs:
    """What a command has added to the stand-in at `folder`, and so brought it to `state`."""
    logs = {}
    for name in (name for name in state.refs if name == HEAD or name.startswith(BRANCHES)):
        if file := left.get(f"logs/{name}"):
            old, new = _entries(f"{folder}/logs/{name}"), _entries(file)
            # `git gc` drops old entries.
            known = set(old)
            is_whole = new[: len(old)] == old
            logs[name] = new[len(old) :] if is_whole else [e for e in new if e not in known]
    commits = set(source.commits(objects_in(logs)).values())
    logs = {name: [e for e in log if _object(e) in commits] for name, log in logs.items()}
    return {name: log for name, log in logs.items() if _ends_at(log, state.resolved(name))}


def objects_in(logs: Logs) -> set[str]:
    return {_object(entry) for log in logs.values() for entry in log}


def chained(former: str, log: Sequence[str]) -> str:
    """The text of the entries in a file, for a ref that stood at `former` before them."""
    return "".join(map("{} {}".format, [former, *map(_object, log)], log))


@contextmanager
def writing(source: Source, logs: Logs, before: State, after: State) -> Iterator[None]:
    """Put `logs` in place of what git notes while it moves each ref there in one step.

    No git command only adds an entry, so a reftable keeps those that git has made.
    """
    files = {n: _file(source.repository, n) for n in logs if _ends_at(logs[n], after.resolved(n))}
    sizes = {name: os.path.getsize(f) if os.path.isfile(f) else 0 for name, f in files.items()}
    yield
    for name in (name for name, file in files.items() if content_of(file, 1)):
        former = before.resolved(name) or "0" * len(source.empty_tree)
        with open(files[name], "ab") as file:
            file.truncate(min(sizes[name], file.tell()))
            file.write(os.fsencode(chained(former, logs[name])))


def _file(repository: Repository, name: str) -> str:
    return f"{repository.own if name == HEAD else repository.shared}/logs/{name}"


def _entries(file: str) -> list[str]:
    found = map(_LINE.fullmatch, os.fsdecode(content_of(file)).split("\n"))
    return [f"{each[1][:_LONGEST]}\n" for each in found if each]


def _object(entry: str) -> str:
    return entry.partition(" ")[0]


def _ends_at(log: Sequence[str], commit: str) -> bool:
    return bool(log) and _object(log[-1]) == commit
