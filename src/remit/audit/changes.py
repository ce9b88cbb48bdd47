"""A run's changes to files: showing them, applying those on its copy, and undoing them.

Every function blocks.
"""

import os
import re
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from remit.audit import stored
from remit.audit.diffs import Patcher, shown
from remit.audit.stored import APPLY, file_spans, records_of, store_of
from remit.audit.times import dated
from remit.core.masks import Masks
from remit.core.text import counted
from remit.core.values import Effect
from remit.journal.copies import owner_of
from remit.journal.events import ROOT, Began, Delegated
from remit.journal.history import events_of, last_run_to_change, request_of
from remit.journal.holders import is_held
from remit.journal.journal import Journal
from remit.policy.patterns import below
from remit.runtime.homes import is_another
from remit.workspace.changes import Applied, ChangeError, Landed, Store
from remit.workspace.changes.history import CHANGED_SINCE, History
from remit.workspace.changes.records import REDO, Record
from remit.workspace.changes.sieve import Sieve
from remit.workspace.changes.store import UNDO
from remit.workspace.migrations import upgrade
from remit.workspace.stage.copies import Copy

_MOST_NAMED = 50
_IN_GIT = {"applied": "applied to git", "restored": "undone in git"}
_REBASE_STEP = re.compile(r"changed the index|left a rebase|.*, on no branch$")
_RIVAL = "stays as another of the run's copies has just left it, which this one does not build on"
_UNSTORED = "was changed by an older Remit or under another REMIT_HOME, so nothing is stored of it"


@dataclass(frozen=True, slots=True)
class Summary:
    """Absolute paths: those that differ in the real workspace, and those that wait on a copy.

    `git` and `waiting_git` tell the changes to repositories, in the same two places. `at` is when
    the run was undone, or else when its last change was applied.
    """

    changed: tuple[str, ...]
    waiting: tuple[str, ...]
    undone: bool
    git: tuple[str, ...] = ()
    waiting_git: tuple[str, ...] = ()
    at: float = 0


@dataclass(frozen=True, slots=True)
class Diff:
    """Patches in git's format, with paths from `workspace`. `notes` name what they leave out.

    `git` and `unapplied_git` tell the changes to repositories that go with each patch.
    """

    workspace: str
    applied: str
    unapplied: str
    notes: tuple[str, ...]
    undone: bool
    git: tuple[str, ...] = ()
    unapplied_git: tuple[str, ...] = ()

    @property
    def patch(self) -> str:
        return self.applied + self.unapplied


@dataclass(frozen=True, slots=True)
class ChangeOutcome:
    """What an apply or an undo did. Paths are absolute, and a reason follows its file's name.

    `done` says the same as `changed` in fewer lines, since a whole folder takes only one. With
    `elsewhere`, a note says where the work is that could not be applied from this run.
    """

    verb: str
    workspace: str
    changed: tuple[str, ...] = ()
    refused: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    done: tuple[str, ...] = ()
    git: tuple[str, ...] = ()
    elsewhere: bool = False

    @property
    def failed(self) -> bool:
        return bool(self.refused) or self.elsewhere

    def lines(self) -> list[str]:
        git = _without_rebase_steps(self.git) if self.verb == "applied" else self.git
        refusals = [f"{shown(p, self.workspace)} {why}" for p, why in sorted(self.refused.items())]
        return [
            *_at_most([*self.done]),
            *_at_most([f"{_IN_GIT[self.verb]}: {line}" for line in git]),
            *_at_most([f"not {self.verb}: {r}" for r in refusals]),
            *self.notes,
        ]


def _without_rebase_steps(told: Sequence[str]) -> list[str]:
    """Of a rebase that stopped and has since ended, only the result is worth a line."""
    lines, start = list[str](), None
    for line in told:
        if line == "left a rebase unfinished":
            start = max(len(lines) - 1, 0)
        elif line == "ended a rebase" and start is not None:
            lines[start:-1] = [each for each in lines[start:-1] if not _REBASE_STEP.match(each)]
            start = None
        lines.append(line)
    return lines


def summary(journal: Journal, run: str, *, inherits: bool = True) -> Summary:
    """Unless it `inherits`, a copy that earlier runs of the conversation left does not count."""
    run = journal.runs.get(run).id
    records, undos = records_of(journal, run)
    with History.of(store_of(journal), records) as history:
        changed = [path for path, _ in file_spans(history)]
    copies = _own_copies(journal, run, inherits)
    waiting = (
        change.path
        for copy in copies
        for change in copy.changes()
        if not os.path.isdir(change.source or copy.layer.former(change.path))
    )
    at = max((record.at for record in [*records, *undos]), default=0)
    git = _told(records), _told(copies)
    return Summary(tuple(dict.fromkeys(changed)), tuple(waiting), bool(undos), *git, at)


def diff(journal: Journal, run: str, paths: Sequence[str] = (), *, inherits: bool = True) -> Diff:
    """With `paths`, which are absolute, only what lies at or below them."""
    run = journal.runs.get(run).id
    workspace = request_of(journal, run).workspace
    records, undos = records_of(journal, run)
    patcher = Patcher(workspace, paths)
    applied = patcher.of_records(
        store_of(journal), records, stored.by_commands(journal, run, records)
    )
    unapplied = "".join(map(patcher.of_copy, copies := _own_copies(journal, run, inherits)))
    missing = stored.unstored(journal, run, records)
    notes = _at_most(
        [*patcher.notes, *(f"not shown: {shown(p, workspace)} {_UNSTORED}" for p in missing)]
    )
    if tools := stored.unwatched(journal, run, [Effect.WRITE]):
        notes.append(f"Files may also have been changed by: {', '.join(tools)}.")
    notes += _elsewhere(journal, run)
    git = ((), ()) if paths else (_told(records), _told(copies))
    return Diff(workspace, applied, unapplied, tuple(notes), bool(undos), *git)


def _told(holders: Iterable[Record | Copy]) -> tuple[str, ...]:
    return Landed.of([folder for each in holders for folder in each.git]).git


def call_patch(
    journal: Journal, run: str, call: str, workspace: str = "/", *, is_brief: bool = False
) -> str:
    """What one call changed, with paths from `workspace` and keys masked. It may be empty.

    If it `is_brief`, it leaves out what a command changed and git ignores, as `diff` does.
    """
    store = store_of(journal)
    records = store.records(run, call)
    by_commands = stored.by_commands(journal, run, records) if is_brief else ()
    return Masks().hide(Patcher(workspace).of_records(store, records, by_commands))


def apply(journal: Journal, run: str) -> ChangeOutcome:
    """Make the changes on each of the run's copies in the real workspace: all of them, or none.

    If none wait there and the run has been undone, make again what the undo took back.
    """
    from remit.audit import caught_up, repositories

    run = _at_rest(journal, run, APPLY)
    workspace, copies = request_of(journal, run).workspace, _own_copies(journal, run)
    records, undos = records_of(journal, run)
    if undos and not any(copy.changes() or copy.git for copy in copies):
        return _redo(store_of(journal), run, workspace, records, undos)
    if why := _unready(journal, run, copies):
        raise ChangeError(why)
    store, changed, notes = store_of(journal), list[str](), _elsewhere(journal, run)
    is_elsewhere = bool(notes)
    refused: dict[str, str] = {}
    done: list[str] = []
    git: list[str] = []
    merges: dict[str, None] = {}
    were_free = {copy.name for copy in copies[1:] if not repositories.obstacles(copy.git)}
    # Two copies may have changed one file, so each is applied by itself.
    for copy in copies:
        changes, left_out = copy.review()
        call = f"{APPLY}.{copy.name}"
        # With the present time, build tools notice the files.
        now, since = time.time_ns(), copy.facts().get("since")
        with caught_up.landing(copy, changes) as (changes, folders):
            fresh = (change._replace(mtime_ns=now) for change in changes)
            if stale := repositories.obstacles(folders):
                is_rivalled = copy.name in were_free
                applied = Applied((), dict.fromkeys(stale, _RIVAL) if is_rivalled else stale)
            else:
                applied = store.apply(f"{run}/{call}", fresh, folders, since)
        git += applied.landed.git
        changed += applied.changed
        done += _last_steps(store, run, call, "applied", workspace) if applied.changed else []
        refused |= applied.refused
        for path in applied.unlinked:
            notes.append(f"{shown(path, workspace)} had other hard links, which did not change")
        if not applied.refused:
            notes += _empty(copy, left_out)
        else:
            merges[_merge(run, copy, workspace, copies)] = None
            notes += repositories.offered(copy.git)
    notes += merges
    if not changed and not git and not notes:
        notes.append(f"{run} has no changes that wait on a copy.")
    return ChangeOutcome(
        "applied", workspace, (*changed,), refused, (*notes,), (*done,), (*git,), is_elsewhere
    )


def _redo(
    store: Store, run: str, workspace: str, records: Sequence[Record], undos: Sequence[Record]
) -> ChangeOutcome:
    from remit.audit import repositories

    git = repositories.undone(records, undos)
    with History.of(store, undos) as history:
        changes, refused = history.reversal()
        if refused := refused | repositories.obstacles(git):
            applied = Applied((), refused)
        else:
            changes = dated(changes, workspace, history, int(undos[0].at * 1e9))
            since = os.stat(undos[-1].folder).st_ctime_ns
            applied = store.apply(f"{run}/{REDO}", changes, git, since)
    done = _last_steps(store, run, REDO, "applied", workspace) if applied.changed else []
    whole = (
        "What was undone is applied again whole or not at all. To merge its files with the newer "
        f"changes, run this in {workspace}: remit diff {run} | patch -p1 -F0"
    )
    notes = (whole,) * bool(applied.refused)
    return ChangeOutcome(
        "applied", workspace, applied.changed, applied.refused, notes, (*done,), applied.landed.git
    )


def obstacles(journal: Journal, run: str) -> list[str]:
    """Why `apply` could now make none of the changes of a run at rest. This changes nothing."""
    workspace, copies = request_of(journal, run).workspace, _own_copies(journal, run)
    if why := _unready(journal, run, copies):
        return [why]
    lines = []
    for copy in copies:
        from remit.audit import caught_up, repositories

        with caught_up.landing(copy, copy.changes()) as (changes, folders):
            refused = Sieve(changes, since=copy.facts().get("since")).refused
            refused |= repositories.obstacles(folders)
        if (changes or copy.git) and not refused:
            return []
        lines += [f"{shown(path, workspace)} {why}" for path, why in sorted(refused.items())]
    merges = (_merge(run, copy, workspace, copies) for copy in copies)
    return [*_at_most(lines), *dict.fromkeys(merges)] if lines else []


def _unready(journal: Journal, run: str, copies: Sequence[Copy]) -> str | None:
    entry = journal.runs.get(run)
    if copies and entry.status == "waiting":
        return f"{run} waits, and needs its copy; finish it, or `remit cancel {run}`"
    is_taken_up = entry.request.queued or entry.request.trigger
    if copies and is_taken_up and entry.status in ("queued", "running"):
        return f"{run} is unfinished, and goes on by itself; wait for it, or `remit cancel {run}`"
    for copy in copies:
        if not os.path.isdir(copy.workspace):
            return f"the workspace {copy.workspace} is gone; if it has moved, move it back first"
    return None


def _merge(run: str, copy: Copy, workspace: str, copies: Sequence[Copy]) -> str:
    """A patch names the files of a nested fleet's workspace from /, if that lies elsewhere."""
    top = "/" if below(copy.workspace, workspace) is None else workspace
    is_mixed = any(below(each.workspace, workspace) is None for each in copies)
    only = f" {shlex.quote(copy.workspace)}" if is_mixed else ""
    what = "its files, without its commits," if copy.git else "it"
    return (
        f"A copy is applied whole or not at all. To merge {what} with the newer changes, run this "
        f"in {top}: remit diff {run}{only} --unapplied | patch -p1 -F0"
    )


def undo(journal: Journal, run: str) -> ChangeOutcome:
    """Put back each file that is still as the run left it."""
    from remit.audit import repositories

    run = _at_rest(journal, run, UNDO)
    workspace, (records, later) = request_of(journal, run).workspace, records_of(journal, run)
    store = store_of(journal)
    with (
        repositories.reversal(store, records, later, workspace) as git,
        History.of(store, git.records) as history,
    ):
        notes = repositories.published(git.folders)
        changes, refused = history.reversal()
        # An earlier span that ends as it began, as pre-commit's does, leaves nothing to restore.
        shared = [
            p for p, spans in history.spans.items() if not all(map(history.is_void, spans[:-1]))
        ]
        changes = dated(changes, workspace, history, int(records[0].at * 1e9) if records else 0)
        holding = git.holding_repositories()
        emptied = {each.path for each in changes if each.source is None and each.path in holding}
        changes = [each for each in changes if each.path not in emptied]
        # Filing a record is the last step of its changes.
        since = os.stat(records[-1].folder).st_ctime_ns if records else 0
        with store.locked():
            sieve = Sieve(changes, since=since, conflicts=refused)
            sieve.leave_out(history.last_copies(sieve.changes.values(), sieve.refused))
            if stuck := git.tracked.intersection(sieve.refused):
                why = f"{shown(min(stuck), workspace)} {sieve.refused[min(stuck)]}"
                raise ChangeError(
                    f"nothing was undone, as git goes back only with its files: {why}"
                )
            applied = store.commit(f"{run}/{UNDO}", sieve.changes.values(), git=git.folders)
            refused = {**sieve.refused, **git.refused}
            for folder in sorted(emptied, reverse=True):
                with suppress(OSError):
                    os.rmdir(folder)
    for path in [path for path, why in refused.items() if why == CHANGED_SINCE][:_MOST_NAMED]:
        if (last := last_run_to_change(journal, path)) not in (None, run):
            refused[path] += f"; the last run to change it was {last}"
    for path in shared:
        refused.setdefault(path, "is restored only as far as someone else's change during the run")
    refused |= dict.fromkeys(stored.unstored(journal, run, records), _UNSTORED)
    if not applied.changed and not git.folders and not refused:
        notes.append(f"{run} has no change in the workspace to undo.")
        notes += _elsewhere(journal, run)
    if tools := stored.unwatched(journal, run, [Effect.WRITE, Effect.EXECUTE, Effect.SEND]):
        notes.append(f"Not undone: anything else that was done by {', '.join(tools)}.")
    done = _last_steps(store, run, UNDO, "restored", workspace) if applied.changed else []
    return ChangeOutcome(
        "restored",
        workspace,
        applied.changed,
        refused,
        tuple(notes),
        tuple(done),
        applied.landed.git,
    )


def _last_steps(store: Store, run: str, call: str, verb: str, workspace: str) -> list[str]:
    lines, steps = [], store.records(run, call)[-1].steps
    for step in sorted((s for s in steps if not s.is_touch), key=lambda s: s.path):
        tree, name = step.new or step.old, shown(step.path, workspace)
        if len(tree) > 1:
            inside = sum(path != step.path for path in step.leaves())
            name += f"/ ({counted(inside, 'file')})"
        lines.append(f"{verb if step.new else 'removed'} {name}")
    return lines


def _at_rest(journal: Journal, run: str, verb: str) -> str:
    if is_held(entry := journal.runs.get(run)):
        raise ChangeError(
            f"cannot {verb} {entry.id} while it runs; wait for it, or `remit cancel {entry.id}`"
        )
    return entry.id


def _own_copies(journal: Journal, run: str, inherits: bool = True) -> list[Copy]:
    """A follow-up that touched no file has yet to take over its root's copy from an earlier run."""
    home, entry = str(journal.settings.home), journal.runs.get(run)
    copies = upgrade(home, run)
    while inherits and entry.request.continues:
        entry, known = journal.runs.get(entry.request.continues), {copy.name for copy in copies}
        # A chat asks this after every message, and most of its runs have no copy.
        if os.path.isdir(f"{home}/copies/{entry.id}"):
            earlier = (copy for copy in upgrade(home, entry.id) if owner_of(copy.name) == ROOT)
            copies += [copy for copy in earlier if copy.name not in known]
    return [copy for copy in copies if not copy.continued]


def _elsewhere(journal: Journal, run: str) -> list[str]:
    """Where the work on the run's copy is, if it is not here."""
    home = journal.settings.home
    if not (copies := upgrade(str(home), run)):
        has_moved = any(is_another(home, each.home) for each in events_of(journal, run, Began)[-1:])
        if has_moved and any(each.copy for each in events_of(journal, run, Delegated)):
            return [f"{run} worked on a private copy under another REMIT_HOME; use it there."]
    later = {copy.continued for copy in copies if copy.continued and (copy.changes() or copy.git)}
    return [f"The follow-up {other} took over the work on its copy." for other in sorted(later)]


def _empty(copy: Copy, left_out: Sequence[str]) -> list[str]:
    """An empty copy shows the workspace, so a run that was cut short can still go on."""
    notes = _at_most([f"left out: {name}" for name in left_out])
    untold = {*copy.facts().get("left_behind", ()), *left_out}
    if left_out:
        os.rename(copy.folder, aside := f"{copy.folder}-{os.urandom(3).hex()}")
        notes.append(f"What was left out stays in {aside}/files until the run is pruned.")
    else:
        copy.remove()
    with Copy.making(copy.folder, copy.workspace) as empty:
        empty.note(left_behind=sorted(untold))
    return notes


def _at_most(lines: list[str]) -> list[str]:
    """The deepest paths go unnamed, since package.json matters more than node_modules."""
    if (more := len(lines) - _MOST_NAMED) <= 1:
        return lines
    topmost = sorted(range(len(lines)), key=lambda number: lines[number].count("/"))[:_MOST_NAMED]
    return [*(lines[number] for number in sorted(topmost)), f"and {more:,} more"]
