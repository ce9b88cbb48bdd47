"""Git's part in settling a command: what lands with its files, or why nothing of it does."""

import os
import re
import shlex
from collections.abc import Sequence

from remit.policy.builtins import WRITERS
from remit.policy.changes import Fate
from remit.workspace.changes.patches import left_out
from remit.workspace.git.absorbing import moved_back
from remit.workspace.git.begun import blank
from remit.workspace.git.deleting import emptied
from remit.workspace.git.judging import Circumstances, judge_git
from remit.workspace.git.run import GitError
from remit.workspace.git.settings import in_file
from remit.workspace.git.view import GitOutcome, Left
from remit.workspace.git.worktrees import divided
from remit.workspace.stage.view import View

_MOST_NAMED = 5
_HOOKS = "core.hookspath"
_HOOK = re.compile(r"hooks/[a-z-]+")
_ONLY_A_MARK = [["ORIG_HEAD"], [], [], []]


def settle_git(
    view: View,
    left: Left,
    begun: Left,
    scratch: str,
    around: Circumstances,
    dropped: Sequence[str],
    may_land: bool,
) -> GitOutcome:
    """Raises GitError if nothing of the command may land. `dropped` says which files cannot.

    `left` has the files that differ in the view's stand-ins, and `begun` those of new repositories.
    """
    outcome, gone = GitOutcome([], [], [], []), set(around.landing)
    changed = divided(view.stand_ins, moved_back(view.stand_ins, left, scratch), scratch)
    for number, path in enumerate([*changed, *begun]):
        folder = os.path.join(scratch, str(number))
        if path in begun:
            given, files = blank(path, begun[path], f"{folder}-blank", view.scopes, around.judge)
        else:
            given, files = changed[path]
        (fate, reason), change, never, patch = judge_git(given, files, folder, around)
        top = around.policy.places.shown(given.repository.top)
        name = f"git in {top}" if len(view.stand_ins) + len(begun) > 1 and top != "." else "git"
        # Nobody judges what stays on the stage, so no worktree whose changes land may share it.
        if fate is Fate.KEPT and given.beside and around.policy.grant.rules_for(*WRITERS):
            fate = Fate.DROPPED
        is_free = fate is Fate.APPLIED and may_land and not dropped
        # `git stash` and `pop` leave only this, which is no reason to fail or to ask.
        if change and not is_free and [*map(list, change.after)] == _ONLY_A_MARK:
            change, fate = None, Fate.APPLIED
        elif change and dropped and fate is Fate.KEPT:
            outcome.notes.append(f"dropped the change to {name} too")
            change = None
        elif change and dropped and fate is not Fate.DROPPED:
            fate, reason = Fate.DROPPED, f"it lands only with all files, and not with {dropped[0]}"
        elif change and not may_land and fate in (Fate.APPLIED, Fate.HELD):
            fate, reason = Fate.DROPPED, "only a Bash command in the foreground may change it"
        if fate is Fate.DROPPED:
            raise GitError(f"{name}: {reason}")
        if never:
            outcome.notes.append(
                f"git's hooks, settings and past reflog entries never change here, so this is "
                f"undone: {', '.join(never[:_MOST_NAMED])}. `git -c` sets one for a command"
            )
        if _HOOKS in never and (hooks := in_file(files.get("config") or "").get(_HOOKS)):
            outcome = outcome._replace(warnings=[*outcome.warnings, _without_hooks(top, hooks)])
        for hook in [*filter(_HOOK.fullmatch, never)][:_MOST_NAMED]:
            if not os.path.lexists(place := f"{given.repository.shared}/{hook}"):
                line = f"{around.policy.places.shown(place)}. If you want it, install it yourself"
                outcome = outcome._replace(warnings=[*outcome.warnings, line])
        if change and fate is Fate.KEPT:
            outcome.kept.append(folder)
            outcome.notes.append(
                f"only your own later commands see this change to {name}: {reason}"
            )
        elif change:
            if change.ends:
                gone.add(path)
                outcome = outcome._replace(emptied=emptied(around.unemptied, gone))
                change._replace(emptied=outcome.emptied).save()
            outcome.landing.append(folder)
            outcome.waits.extend([reason] if fate is Fate.HELD else [])
            heading = outcome.heading + left_out(f"In {name}, it has", change.told)
            outcome = outcome._replace(heading=heading, patch=outcome.patch + patch)
    return outcome


def _without_hooks(top: str, hooks: str) -> str:
    """Otherwise the user would take husky for installed, and commit with no check."""
    where = ["-C", os.path.expanduser(top)] if top != "." else []
    command = shlex.join(["git", *where, "config", "core.hooksPath", hooks])
    return f"core.hooksPath. If you trust the hooks in that folder, run: {command}"
