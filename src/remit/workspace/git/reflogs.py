"""A command's entries in the reflogs of HEAD and all branches, by which `HEAD@{1}` counts."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from remit.core.repository import Repository
from remit.workspace.git.run import WRITES_REFLOGS, version
from remit.workspace.git.source import Source, content_of
from remit.workspace.git.state import HEAD, State, reflogs

# By ref, oldest first. A line is as git stores it, without the former object at its start.
Logs = Mapping[str, Sequence[str]]
_LINE = re.compile(
    r"\w+ ((?!0+ )[0-9a-f]+ [^<>\0\t]{0,200} <[^<>\0\t]{0,200}> \d{1,12} [+-]\d{4}(\t[^\0]*)?)"
)
_OID = re.compile(r"(?!0+$)[0-9a-f]{40,64}")
_LONGEST = 2000
# The smallest number that git takes for a time, and not for a count of entries.
_LONG_AGO = "@{100000000}"


def added(
    folder: str, left: Mapping[str, str | None], source: Source, state: State, never: list[str]
) -> Logs:
    """What a command has added to the stand-in at `folder`, and so brought it to `state`.

    No entry is ever taken from a real reflog, so `never` gets each log from which it took one.
    """
    logs = {}
    for name in state.logged():
        if file := left.get(f"logs/{name}"):
            old, new = _entries(f"{folder}/logs/{name}"), _entries(file)
            # `git gc` drops old entries.
            known = set(old)
            is_whole = new[: len(old)] == old
            logs[name] = new[len(old) :] if is_whole else [e for e in new if e not in known]
            never += [f"logs/{name}"] if known - set(new) else []
    commits = set(source.commits(objects_in(logs)).values())
    logs = {name: [e for e in log if _object(e) in commits] for name, log in logs.items()}
    return {name: log for name, log in logs.items() if _ends_at(log, state.resolved(name))}


def objects_in(logs: Logs) -> set[str]:
    return {_object(entry) for log in logs.values() for entry in log}


def origins(source: Source, logs: Logs) -> dict[str, str]:
    """Where each ref stood before its log's first entry, if that is known and still there.

    A clone logs no remote branch, so after one fetch only this says where that has been.
    """
    if source.has_reftable:
        # For a time before the log, git gives that origin, or else the first entry's own object.
        early = source.commits(name + _LONG_AGO for name in logs)
        stood = {name.removesuffix(_LONG_AGO): oid for name, oid in early.items()}
        return {name: oid for name, oid in stood.items() if oid != _object(logs[name][0])}
    firsts = {name: content_of(_file(source.repository, name), 65) for name in logs}
    found = {name: os.fsdecode(text).partition(" ")[0] for name, text in firsts.items()}
    commits = source.commits({oid for oid in found.values() if _OID.fullmatch(oid)})
    return {name: commits[oid] for name, oid in found.items() if oid in commits}


def chained(former: str, log: Sequence[str]) -> str:
    """The text of the entries in a file, for a ref that stood at `former` before them."""
    return "".join(map("{} {}".format, [former, *map(_object, log)], log))


def parts(entry: str) -> tuple[str, str, dict[str, str]]:
    """Its object, its text, and the variables with which git gives it that name and time."""
    header, _, text = entry.removesuffix("\n").partition("\t")
    oid, _, rest = header.partition(" ")
    name, _, rest = rest.partition(" <")
    email, _, when = rest.rpartition("> ")
    who = {"NAME": name, "EMAIL": email, "DATE": f"@{when}"}
    return oid, text, {f"GIT_COMMITTER_{part}": value for part, value in who.items()}


def obstacle(source: Source, logs: Logs) -> str | None:
    """An older git notes one entry as it moves a ref, and can add no other to a reftable."""
    if any(log[1:] for log in logs.values()) and not _can_write(source):
        return (
            "in a reftable, only git 2.52 or later can record several steps of one command; "
            "move HEAD once in each command"
        )
    return None


@contextmanager
def writing(source: Source, logs: Logs, before: State, after: State) -> Iterator[None]:
    """Put `logs` in place of what git notes while it moves each ref there in one step."""
    names = [n for n in logs if _ends_at(logs[n], after.resolved(n)) and _can_write(source)]
    sizes = _sizes(source, names)
    yield
    for name, size in _sizes(source, names).items():
        former = before.resolved(name) or "0" * len(source.empty_tree)
        if source.has_reftable:
            for _ in range(size - sizes[name]):
                source.git("reflog", "delete", f"{name}@{{0}}")
            for oid, text, variables in map(parts, logs[name]):
                source.run("reflog", "write", "--", name, former, oid, text, given=b"", **variables)
                former = oid
        elif size:
            with open(_file(source.repository, name), "ab") as file:
                file.truncate(min(sizes[name], size))
                file.write(os.fsencode(chained(former, logs[name])))


def _can_write(source: Source) -> bool:
    return not source.has_reftable or version(source.program) >= WRITES_REFLOGS


def _sizes(source: Source, names: Sequence[str]) -> dict[str, int]:
    """In entries for a reftable, and else in bytes. A link counts as no log."""
    if source.has_reftable:
        found = reflogs(source, source.look_up(names))
        return {name: len(found.get(name, ())) for name in names}
    files = {name: _file(source.repository, name) for name in names}
    return {name: os.path.getsize(f) if content_of(f, 1) else 0 for name, f in files.items()}


def _file(repository: Repository, name: str) -> str:
    return f"{repository.own if name == HEAD else repository.shared}/logs/{name}"


def _entries(file: str) -> list[str]:
    found = map(_LINE.fullmatch, os.fsdecode(content_of(file)).split("\n"))
    return [f"{each[1][:_LONGEST]}\n" for each in found if each]


def _object(entry: str) -> str:
    return entry.partition(" ")[0]


def _ends_at(log: Sequence[str], commit: str) -> bool:
    return bool(log) and _object(log[-1]) == commit
