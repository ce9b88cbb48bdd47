"""Who changed a file: the run, the agent, its briefs, and the rule or person that allowed it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from remit.audit.stored import APPLY, call_in, records_of, store_of
from remit.core.errors import RemitError
from remit.core.values import Json, JsonObject
from remit.journal.copies import copy_of, owner_of
from remit.journal.events import ROOT, Answered, Delegated, Ended, Started
from remit.journal.history import (
    call_of,
    chain_of,
    events_about,
    follow_ups,
    runs_with_unreported_calls,
    writes_to,
)
from remit.journal.holders import is_held
from remit.journal.journal import Journal
from remit.journal.runs import RunEntry
from remit.journal.writes import delegation_of, path_key
from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.patterns import below
from remit.policy.rules import parse_rules
from remit.workspace.changes.records import Record
from remit.workspace.changes.store import UNDO
from remit.workspace.stage.copies import batches_of


@dataclass(frozen=True, slots=True)
class BlamedChange:
    """`status` is the call's. If it is `unknown` or `running`, the file may not have changed.

    `briefs` is the chain of (agent, brief) from the root down. `through` is the Write or Edit
    rule that let a command write the file. `applied` is when a person applied a change that was
    made on a private copy, and `undone` when one undid it. `git` tells what the call did to the
    repository.
    """

    path: str
    at: float
    status: str
    run: str
    fleet: str
    agent: str
    call: str
    tool: str
    command: str | None
    briefs: tuple[tuple[str, Json], ...]
    rule: str | None
    through: str | None
    approval: str | None
    approved_by: str | None
    applied: float | None
    undone: float | None
    git: tuple[str, ...] = ()

    def to_json(self) -> JsonObject:
        briefs = [{"agent": agent, "brief": brief} for agent, brief in self.briefs]
        return {**asdict(self), "briefs": briefs}


def blame(journal: Journal, file: Path) -> Iterator[BlamedChange]:
    """The changes of `file`, newest first. For a link, those of its target too."""
    paths = {path_key(path): path for path in _spellings(file)}
    rows = [*writes_to(journal, paths), *_unreported(journal, paths)]
    for key, run, call, at in sorted(set(rows), key=lambda row: (-row[3], row)):
        chain = chain_of(journal, run, delegation_of(call))
        # An unfinished command that had no stage counts wherever it could write.
        unseen = () if chain[-1].staged else paths.values()
        for path in (
            [paths[key]] if key else (p for p in unseen if _writing_rule(journal, chain[-1], p))
        ):
            owner = _copy_owner(chain, path)
            applied = _applied(journal, run, owner, path, at) if owner else None
            if applied or not owner:
                yield _change(journal, journal.runs.get(run), chain, call, path, at, applied)
                break


def _unreported(
    journal: Journal, paths: Mapping[str, str]
) -> Iterator[tuple[str, str, str, float]]:
    """What was applied and never reported: by jobs, and by calls that have not finished."""
    store = store_of(journal)
    for run in runs_with_unreported_calls(journal):
        # A job may write one file in many batches, and only the last is listed.
        batches: dict[tuple[str, str], float] = {}
        for record in store.records(run):
            call = call_in(record)
            for key in (key for key, path in paths.items() if record.touches(path)):
                ended = events_about(journal, run, Ended, [call])
                for started in events_about(journal, run, Started, [call])[-1:]:
                    if not ended or ended[-1].status == "unknown":
                        yield key, run, call, started.at
                    elif paths[key] not in ended[-1].changed and _changes(record, paths[key]):
                        batches[key, call] = record.at
        for call, at, changed in batches_of(str(journal.settings.home), run):
            for key in (key for key, path in paths.items() if path in changed):
                ended = events_about(journal, run, Ended, [call])
                if ended and paths[key] not in ended[-1].changed:
                    batches[key, call] = at
        yield from ((key, run, call, at) for (key, call), at in batches.items())


def _changes(record: Record, path: str) -> bool:
    return any(path in step.leaves() for step in record.steps)


def _applied(journal: Journal, run: str, owner: str, path: str, at: float) -> Record | None:
    """The `remit apply` that brought `path` from a copy. A follow-up takes over its root's copy."""
    runs = [run]
    for each in runs:
        for record in store_of(journal).records(each, f"{APPLY}.{owner}"):
            if record.at >= at:
                return record if record.touches(path) else None
        if owner_of(owner) == ROOT:
            runs += follow_ups(journal, each)
    return None


def _undone(journal: Journal, run: str, path: str, at: float) -> float | None:
    undos = (each for part in records_of(journal, run) for each in part if call_in(each) == UNDO)
    return next((each.at for each in undos if each.at >= at and each.touches(path)), None)


def _spellings(file: Path) -> list[str]:
    """The file that `file` leads to, and the link itself, which a command may have made."""
    written = os.path.expanduser(file)
    if os.path.isdir(written) and not os.path.islink(written):
        raise RemitError(f"{file} is a folder; name one file")
    folder, name = os.path.split(written)
    return [os.path.realpath(written), os.path.join(os.path.realpath(folder), name)]


def _copy_owner(chain: list[Delegated], path: str) -> str | None:
    """The name of the copy to which a change of `path` went, if it went to one."""
    copy = copy_of(chain)
    return copy.name if copy and below(path, copy.top) is not None else None


def _writing_rule(journal: Journal, began: Delegated, path: str) -> str | None:
    grant = Grant(tuple(rule for text in began.grant for rule in parse_rules(text)))
    places = Places(began.workspace, str(Path.home().resolve()), str(journal.settings.home))
    return Policy(began.agent, grant, places).writable.judge(path).rule


def _change(
    journal: Journal,
    entry: RunEntry,
    chain: list[Delegated],
    call: str,
    path: str,
    at: float,
    applied: Record | None,
) -> BlamedChange:
    run, began = entry.id, chain[-1]
    started = events_about(journal, run, Started, [call])[-1]
    ended = events_about(journal, run, Ended, [call])
    answers = events_about(journal, run, Answered, [call]) if started.approval else []
    command = call_of(journal, run, call).arguments["command"] if started.tool == BASH else None
    return BlamedChange(
        path=path,
        at=at,
        status=ended[-1].status if ended else "running" if is_held(entry) else "unknown",
        run=run,
        fleet=entry.request.fleet,
        agent=began.agent,
        call=call,
        tool=started.tool,
        command=command,
        briefs=tuple((part.agent, part.brief) for part in [*_earlier(journal, entry), *chain]),
        rule=started.rule,
        through=_writing_rule(journal, began, path) if command else None,
        approval=started.approval,
        approved_by=next((a.by for a in answers if a.approval == started.approval), None),
        applied=applied.at if applied else None,
        undone=_undone(journal, applied.call_id.partition("/")[0] if applied else run, path, at),
        git=ended[-1].git if ended else (),
    )


def _earlier(journal: Journal, entry: RunEntry) -> list[Delegated]:
    """The roots of the runs that this one follows up, oldest first."""
    roots: list[Delegated] = []
    while entry.request.continues:
        entry = journal.runs.get(entry.request.continues)
        roots[:0] = chain_of(journal, entry.id, ROOT)
    return roots
