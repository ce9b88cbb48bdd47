"""Freeing old runs: their rows in the journal, their copies, and the content stored for undo."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from remit.core.errors import RemitError
from remit.fs.folders import remove_tree
from remit.journal import pruning
from remit.journal.holders import is_held
from remit.journal.journal import Journal
from remit.workspace.changes import Store
from remit.workspace.migrations import upgrade
from remit.workspace.saved_commits import unfetched
from remit.workspace.stage import mirrors, unlanded
from remit.workspace.stage.copies import discard
from remit.workspace.stage.layers import names_in

_DAY = 24 * 60 * 60
_BATCH = 2000


@dataclass(slots=True)
class Pruned:
    """`kept` says why each run that is old enough stays."""

    freed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)


def prune(journal: Journal, days: float, *, force: bool = False, dry_run: bool = False) -> Pruned:
    """Free the runs in which nothing has happened for `days`.

    `force` also frees those that have not ended, and work that was never applied. A run that is
    running, or that a remaining run follows up, always stays.
    """
    cutoff, pruned = time.time() - days * _DAY, Pruned()
    followed: dict[str | None, str] = {}
    chosen: list[pruning.Standing] = []
    for standing in pruning.standings(journal.database):
        if standing.updated <= cutoff:
            if not (reason := _need(journal, standing, followed.get(standing.run), force)):
                chosen.append(standing)
                continue
            pruned.kept[standing.run] = reason
        followed[standing.continues] = standing.run
    if dry_run:
        pruned.freed = [standing.run for standing in chosen]
        return pruned
    mirrors.free(journal.settings, unused_for=days * _DAY)
    home = journal.settings.home
    store = Store(home)
    stored = set(store.runs())
    for start in range(0, len(chosen), _BATCH):
        runs = pruning.untouched(journal.database, chosen[start : start + _BATCH])
        # Files go first: after a kill, the rows lead the next prune to what is left.
        for run in runs:
            discard(str(home), run)
            if run in stored:
                store.forget(run)
        if runs:
            pruning.delete_runs(journal.database, runs)
        pruned.freed += runs
    if os.path.isdir(store.root):
        store.sweep()
    if not pruning.is_in_use(journal.database):
        _free_git_stores(home, cutoff)
        if pruned.freed:
            pruning.shrink(journal.database)
    return pruned


def _free_git_stores(home: Path, cutoff: float) -> None:
    """They are rebuilt when needed."""
    for store in home.glob("git/*"):
        with suppress(OSError):
            if store.lstat().st_mtime <= cutoff:
                remove_tree(str(store))


def _need(
    journal: Journal, standing: pruning.Standing, follower: str | None, force: bool
) -> str | None:
    run = standing.run
    if follower:
        return f"{follower} follows it up"
    if not standing.ended and is_held(journal.runs.get(run)):
        return "it is running"
    if force:
        return None
    if not standing.ended:
        return f"it can still be resumed; `remit cancel {run}` ends it"
    try:
        copies = upgrade(home := str(journal.settings.home), run)
        unapplied = any(copy.changes() or copy.git for copy in copies if not copy.continued)
        commits = unfetched(home, run)
    except (RemitError, OSError) as error:
        return f"its work cannot be read: {error}"
    if names_in(kept := unlanded.folder_of(home, run)):
        return f"{kept} has files that a job wrote before Remit stopped"
    if unapplied:
        return f"its copy has work that is not applied; see `remit diff {run}`"
    return f"{commits} has a commit or a stash that your repository lacks" if commits else None
