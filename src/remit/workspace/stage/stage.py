"""One delegation's stage: what stays on it between commands, and how changes leave it."""

import os
import re
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import NamedTuple, Self

from remit.fs.folders import remove_tree
from remit.fs.ignores import Ignores
from remit.fs.nodes import Cursor, mover
from remit.policy.changes import Judge
from remit.policy.decision import Policy
from remit.policy.paths import GIT
from remit.sandbox.errors import SandboxError
from remit.sandbox.system import outermost
from remit.workspace.changes import Applied, Change, ChangeError, Landed, Store, render
from remit.workspace.changes.patches import joined, left_out
from remit.workspace.changes.sieve import FORBIDDEN, HOLDS_MORE, Sieve, database_of
from remit.workspace.git.run import GitError
from remit.workspace.git.view import GitOutcome, GitView, git_view, split_off
from remit.workspace.stage.copies import Copy, note_batch
from remit.workspace.stage.file_times import despite_redating, redate_changes, redate_copy
from remit.workspace.stage.folder_times import set_times, undisturbed, ways_on
from remit.workspace.stage.layers import Layer, listing, locate, mode_of, names_in, of_copy
from remit.workspace.stage.new_denials import denials_of, refuse_if_newly_denied
from remit.workspace.stage.pending import Pending
from remit.workspace.stage.remarks import Remarks
from remit.workspace.stage.sorting import Sorting
from remit.workspace.stage.together import (
    against_git,
    by_reason,
    listed,
    reopened_logs,
    sifted,
    spare_moved,
    spare_moved_while_held,
)
from remit.workspace.stage.view import Difference, View
from remit.workspace.view.scopes import ways_to
from remit.workspace.view.survey import Survey
from remit.workspace.view.toolchains.settings import npmrc_layers

_GIT_OBJECT = re.compile(r"/objects/\w\w/")
_TOO_LATE = "needs approval, and it is too late to ask"
_SPOILT = (
    "what it gave to git: {}. Write the file in one command and add it in the next, with no job "
    "running, and keep $PWD out of messages"
)


class _RunMovedError(ChangeError):
    """Another process has taken the run over, or may have."""


class Settled(NamedTuple):
    """What became of a command's changes. `notes` are for the model.

    `held` names the changes that wait for approval, and says why. A command is `refused` if it
    changed something and all of that was dropped, or if a shell would have failed at some of it.
    With `git_failed`, what git has printed is no longer true. With `dropped`, at least one of its
    changes was thrown away. `conflicts` name those that were left out as they met someone else's
    work, while the others landed. `warnings` name what else the user must know was dropped.
    It is `overtaken` if someone else built in the workspace after it had made an edit, and
    `orphaned` if its changes were dropped only because this process has lost the run.
    """

    changed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    held: tuple[str, str] | None = None
    refused: bool = False
    landed: Landed = Landed()
    git_failed: bool = False
    dropped: bool = False
    conflicts: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    overtaken: bool = False
    orphaned: bool = False

    @classmethod
    def refusing(cls, error: ChangeError | GitError) -> Self:
        note = f"dropped all of its changes, because of {error}"
        of_git, orphaned = isinstance(error, GitError), isinstance(error, _RunMovedError)
        return cls(notes=(note,), refused=True, git_failed=of_git, orphaned=orphaned)


class Stage:
    """All that it keeps lies in `folder`, and is the agent's: the host runs nothing on it.

    Nothing lands once the run `has_moved` to another process, whose model has gone on without it.
    """

    def __init__(self, policy: Policy, folder: str, has_moved: Callable[[], bool]) -> None:
        self._policy, self._places, self.folder = policy, policy.places, folder
        self._has_moved = has_moved
        self._kept = Pending(f"{folder}/kept")
        self.kept, self._lower = self._kept.layer, of_copy(self._places)
        self.copy = Copy(self._places.copy) if self._places.copy else None
        self.store = Store(self._places.state)
        self.git = GitView()
        self.earlier_runs: Sequence[str] = ()
        # False once no call is left at which a person could be asked.
        self.can_ask = True
        self._remarks = Remarks(self._places)
        # What the model has yet to be told of its copy, and how many changes to git that had.
        self.news: list[str] = []
        self._copied: int | None = None
        # The news that stop being true when the copy catches up with the user's commits.
        self._lagging: list[str] = []

    def view(self, survey: Survey, shared: str) -> View:
        """What a command that starts now will find. `shared` is the run's temp folder."""
        self.store.recover()
        self.redate_copy()
        since = time.time_ns()
        with self.store.settled() if self.copy else nullcontext():
            found, copied = survey.look(), self.copy.git if self.copy else ()
            git = git_view(survey, found.repositories, shared, copied, self._kept.git)
        # A repository that a command began on the stage must not cover one that the user has made.
        with Cursor() as cursor:
            for side in (self.kept.file, self.kept.former):
                for folder in git.folders:
                    cursor.remove(side(folder))
        unseen = (path for path in survey.scopes.scratch if found.node(path).hidden)
        if absent := [path for path in unseen if not mode_of(self.kept.file(path))]:
            folders = [Change(path, b"", None, stat.S_IFDIR | 0o755) for path in absent]
            # Empty folders need no transaction, and many delegations begin with one.
            self.clear_way(ways_to(absent))
            for edit in sorted(self._kept.edits(folders, original=lambda _: None)):
                os.mkdir(edit.path)
                os.chmod(edit.path, stat.S_IMODE(edit.mode))
        self._lagging = []
        # Only the user can have changed a stand-in, unless the copy has. If both may have, the
        # branches that the user has moved tell.
        if copied and git.layer != self.git.layer:
            is_users = self._copied in (None, len(copied))
            if is_users or _moved_by_user(git) != _moved_by_user(self.git):
                self._lagging += _overtaken(copied, git)
        for path, each in git.stand_ins.items():
            was, now = self.git.stand_ins.get(path), each.overtaken
            if now.paths and not (was and was.overtaken.paths >= now.paths):
                self._lagging.append(now.told(now.paths))
        self.news += self._lagging
        if self.copy:
            self.news += self._remarks.on_copy(self.copy)
        self.git, self._copied = git, len(copied)
        layers = [Layer("/", git.layer, os.devnull)] if git.layer else []
        areas = outermost([*survey.areas, *git.folders])
        layers += npmrc_layers(survey, found, shared)
        return View(survey.scopes, found, areas, self.kept, layers, since, git.stand_ins)

    def clear_way(self, folders: Iterable[str]) -> None:
        """Take off the stage any link or file that stands in the place of one of `folders`."""
        with Cursor() as cursor:
            for place in map(self.kept.file, folders):
                if (status := cursor.status(place)) and not stat.S_ISDIR(status.st_mode):
                    cursor.remove(place)

    def settle(
        self,
        view: View,
        differences: list[Difference],
        times: Mapping[str, int],
        call_id: str,
        *,
        may_wait: bool = False,
        is_open_in_job: Callable[[str], bool] | None = None,
        behind: Collection[str] = (),
    ) -> Settled:
        """Judge the differences, and land those that may: together, or not at all.

        Their sources may be taken away. `times` are those of the folders that have a new one.
        Only a command in the foreground `may_wait` for changes to git. While no job runs, there is
        no `is_open_in_job`. Of the files that are `behind`, processes had an outdated version.
        """
        spoilt = [each for each in differences if each.obstacle and _GIT_OBJECT.search(each.path)]
        differences, in_git = split_off(view.stand_ins, differences)
        times = {path: time_ns for path, time_ns in times.items() if f"/{GIT}/" not in f"{path}/"}
        if not differences and not in_git and not times:
            return Settled()
        judge = Judge(self._policy, view.scopes.scratch)
        with mover() as moving:
            sorting = Sorting(judge, view, differences, moving, self.can_ask)
        begun: list[str] = []
        if any(each.path.endswith((f"/{GIT}", f"/{GIT}/HEAD")) for each in sorting.kept):
            from remit.workspace.git.begun import begun_in

            begun = begun_in(sorting.kept, self._policy, judge, sorting.ignores)
        differences, in_begun = split_off(begun, differences)
        sorting.kept = split_off(begun, sorting.kept)[0]
        # A new folder is not named besides the files in it.
        new = {each.path for each in differences if each.source and not each.seen}
        folders = new.intersection(map(os.path.dirname, new))
        dropped = {path: why for path, why in sorting.dropped.items() if path not in folders}
        scratch, is_overtaken = f"{self.folder}/git-{os.urandom(4).hex()}", False
        try:
            if split_off([*in_git, *in_begun], spoilt)[1]:
                raise GitError(_SPOILT.format(spoilt[0].obstacle))
            with self.store.locked():
                changes = sorting.changes
                if self.copy:
                    changes = list(despite_redating(changes, self.copy, view.since))
                sieve = sifted(self._places, changes, view.since, sorting.ignores, behind=behind)
                spare_moved(self._places, sieve, sorting, differences)
                git = GitOutcome([], [], [], [])
                if in_git or in_begun:
                    from remit.workspace.git.judging import Circumstances
                    from remit.workspace.git.settling import settle_git

                    staying = {each.path for each in sorting.kept}
                    earlier = cache(partial(self._earlier_git, call_id))
                    landing = {path for path, each in sieve.changes.items() if not each.mtime_ns}
                    full = [path for path, why in sieve.left_out.items() if why == HOLDS_MORE]
                    around = Circumstances(
                        self._policy, judge, landing, staying, earlier, sorting.place, full
                    )
                    lost = against_git(self._places, sieve, dropped)
                    git = settle_git(view, in_git, in_begun, scratch, around, lost, may_wait)
                    for folder in git.emptied:
                        del sieve.left_out[folder]
                kept = self._kept_edits(view, differences, sorting.kept, git.kept)
                gated = {p: why for p, why in sorting.gated.items() if p in sieve.changes}
                missing = [*sorting.dropped, *sorting.obstructed, *sieve.refused]
                allowed = {path: ns for path, ns in times.items() if sorting.may_date(path, ns)}
                allowed = undisturbed(allowed, view.since, missing)
                if why := [
                    *(f"it changed {each}" for each in by_reason(self._places, gated)),
                    *git.waits,
                ]:
                    name = self._hold(
                        call_id, sieve, gated, sorting.ignores, kept, git, is_open_in_job
                    )
                    self.waiting(name).note(times=allowed, began=view.since)
                    applied, waits = Applied((), {}), (name, "; ".join(why))
                else:
                    is_overtaken = self._redate(sieve, sorting.ignores, view.since)
                    applied, waits = self._land(call_id, sieve, kept, git.landing), None
                    self._note_on_held(() if may_wait else applied.changed)
                    if self.copy and applied.changed and not may_wait:
                        note_batch(self._places.state, call_id, applied.changed)
                    self._date(allowed)
                set_times({self.kept.file(path): time_ns for path, time_ns in times.items()})
        except (ChangeError, GitError) as error:
            return Settled.refusing(error)
        finally:
            remove_tree(scratch)
        settled = self._settled(applied, sieve, dropped, waits)
        warnings = tuple(git.warnings)
        notes = (*settled.notes, *git.notes, *self._remarks.on(sorting))
        return settled._replace(notes=notes, overtaken=is_overtaken, warnings=warnings)

    def _redate(self, sieve: Sieve, ignores: Ignores, since: int) -> bool:
        """Files on a private copy get their new times later, before and after each command."""
        workspace = self._places.workspace
        return not self.copy and redate_changes(sieve.changes, workspace, ignores, since)

    def redate_copy(self) -> bool:
        """Whether someone has built without the copy's edits since the last call."""
        if not self.copy:
            return False
        with self.store.locked():
            return redate_copy(self.copy)

    def _date(self, times: Mapping[str, int]) -> None:
        """Give folders their times, on the private copy for those that belong there."""
        with suppress(ChangeError):
            if self.copy and (ways := ways_on(self.copy, times)):
                self.store.commit("", (), ways)
            set_times({to: ns for path, ns in times.items() if (to := locate(self._lower, path))})

    def _note_on_held(self, of_jobs: Sequence[str]) -> None:
        """Jobs go on while changes wait, and must not spoil those by writing their own files."""
        for name in names_in(f"{self.folder}/held") if of_jobs else ():
            with suppress(SandboxError):
                facts = (held := self.waiting(name)).facts()
                paths = {*facts.get("of_jobs", ()), *of_jobs} - {*facts["gated"]}
                held.note(of_jobs=sorted(paths))

    def _earlier_git(self, call_id: str) -> list[str]:
        """The folders of the changes to git that this conversation has made, oldest first."""
        runs = (*self.earlier_runs, call_id.partition("/")[0])
        landed = [each for run in runs for record in self.store.records(run) for each in record.git]
        return [*landed, *(self.copy.git if self.copy else ())]

    def write(self, call_id: str, change: Change) -> Applied:
        """Make one change for a file tool, which the gate has judged."""
        with self.store.locked():
            if (sieve := Sieve([change], self._lower)).refused:
                return Applied((), sieve.refused)
            if self.copy and sieve.is_copied(change.path):
                name = os.path.relpath(change.path, self.copy.workspace)
                self.copy.note(wrote=sorted({*self.copy.facts().get("wrote", ()), name}))
            return self._land(call_id, sieve)

    def waiting(self, name: str) -> Pending:
        """Its facts have the `gated` paths, and the `patch` that a person is shown."""
        held = Pending(f"{self.folder}/held/{name}")
        if not os.path.exists(f"{held.folder}/{held.FACTS}"):
            raise SandboxError(
                f"the command's changes are gone from {held.folder}; a run must resume with the "
                "REMIT_HOME that it began with"
            )
        return held

    def release(self, name: str, call_id: str = "") -> Settled:
        """Apply changes that waited. They are copied, so that a kill cannot lose them.

        Without the call at which they were approved, only those that need no approval land.
        """
        held = self.waiting(name)
        ignores = Ignores(self._places.workspace, partial(locate, self._lower))
        try:
            with self.store.locked():
                changes, facts = held.changes(), held.facts()
                known = facts.get("denials", denials_of(self._policy))
                refuse_if_newly_denied(self._policy, known, changes, held.git)
                of_jobs = set(facts.get("of_jobs", ()))
                sieve = sifted(self._places, changes, facts["since"], ignores, of_jobs)
                if not call_id:
                    gated = set(map(database_of, facts["gated"]))
                    late = (path for path in sieve.changes if database_of(path) in gated)
                    sieve.leave_out(dict.fromkeys(late, _TOO_LATE))
                    call_id = facts["call"]
                spare_moved_while_held(self._places, sieve, changes)
                if held.git and (lost := against_git(self._places, sieve, {})):
                    raise GitError(
                        f"git: it lands only with all files, and not with {'; '.join(lost)}"
                    )
                times = undisturbed(facts.get("times", {}), facts["since"], sieve.refused)
                self._redate(sieve, ignores, facts.get("began", 0))
                settled = self._settled(self._land(call_id, sieve, git=held.git), sieve)
                self._date(times)
        except (ChangeError, GitError) as error:
            settled = Settled.refusing(error)
        self.forget(name)
        return settled

    def forget(self, name: str) -> None:
        remove_tree(f"{self.folder}/held/{name}")

    def _kept_edits(
        self,
        view: View,
        every: Sequence[Difference],
        kept: Sequence[Difference],
        git: Sequence[str],
    ) -> list[Change]:
        """Put `kept` and `git` on the stage, and take off what else the command replaced there."""
        staying, changes = {each.path for each in kept}, []
        for path, source, seen, mode, *_ in every:
            is_own = seen == self.kept.file(path)
            if source and (path in staying or (is_own and stat.S_ISDIR(mode))):
                changes.append(Change(path, source, None, mode, move=True))
            elif path in staying or is_own:
                changes.append(Change(path, None, None))
        lower = cache(lambda folder: listing(view.git, folder, view.real))

        def original(change: Change) -> Change | None:
            """Only a deletion needs one, and an empty node will do."""
            folder, name = os.path.split(path := change.path)
            if change.source or path not in staying or name not in lower(folder):
                return None
            is_folder = stat.S_ISDIR(mode_of(lower(folder)[name]))
            return Change(path, b"", None, stat.S_IFDIR if is_folder else stat.S_IFREG)

        layers = (*view.git, *self._lower)
        return self._kept.edits(changes, layers, git, original) if changes or git else []

    def _land(
        self, call_id: str, sieve: Sieve, kept: Sequence[Change] = (), git: Sequence[str] = ()
    ) -> Applied:
        """Commit to the private copy what belongs there, and the rest to the real files."""
        if self._has_moved():
            raise _RunMovedError("the loss of this process's hold on the run")
        if not self.copy:
            return self.store.commit(call_id, sieve.changes.values(), kept, git)
        copied = {path: c for path, c in sieve.changes.items() if sieve.is_copied(path)}
        real = [change for path, change in sieve.changes.items() if path not in copied]
        self._check_git(git)
        edits = self.copy.edits(copied.values(), git=git)
        applied = self.store.commit(call_id, real, [*kept, *edits])
        self.copy.note_alike(copied)
        self.copy.note_packages(copied)
        if git and self._lagging and _has_caught_up(self.copy.git):
            self.news = [line for line in self.news if line not in self._lagging]
        shown = {path for path, change in copied.items() if not change.mtime_ns}
        leaves = shown - set(map(os.path.dirname, shown))
        changed = tuple(sorted({*applied.changed, *leaves}))
        return applied._replace(changed=changed, landed=Landed.of(git))

    def _check_git(self, git: Sequence[str]) -> None:
        """Raise if these changes meet someone else's. Landing in a repository checks by itself."""
        if git:
            from remit.workspace.git.landing import check

            check(git, self.copy.git if self.copy else ())

    def _hold(
        self,
        call_id: str,
        sieve: Sieve,
        gated: Mapping[str, str],
        ignores: Ignores,
        kept: Sequence[Change],
        git: GitOutcome,
        is_open_in_job: Callable[[str], bool] | None,
    ) -> str:
        """Put the changes aside until they are approved, and return the name of their folder."""
        self._check_git(git.landing)
        os.makedirs(home := f"{self.folder}/held", mode=0o700, exist_ok=True)
        held = Pending(tempfile.mkdtemp(dir=home))
        # A file that was only touched has nothing to wait for. Nor has a job's log, which would be
        # out of date by the time of the answer.
        written = {path: change for path, change in sieve.changes.items() if not change.mtime_ns}
        free = (p for p in written if p not in gated and os.path.dirname(p) not in written)
        logs = set[str]()
        if is_open_in_job:
            alone = [written[path] for path in free if database_of(path) == path]
            logs = {each.path for each in alone if is_open_in_job(each.path)}
            logs |= reopened_logs(self._places, alone)
        logs -= {database_of(path) for path in written if database_of(path) != path}
        waiting = [change for path, change in written.items() if path not in logs]
        sieve.changes = {p: c for p, c in sieve.changes.items() if c.mtime_ns or p in logs}
        patch = git.heading + joined(self._patch(waiting, gated, ignores), git.patch)
        self._land(call_id, sieve, [*kept, *held.edits(waiting, self._lower, git.landing)])
        denials = denials_of(self._policy)
        held.note(gated=[*gated], call=call_id, patch=patch, since=time.time_ns(), denials=denials)
        return os.path.basename(held.folder)

    def _patch(self, changes: Sequence[Change], gated: Mapping[str, str], ignores: Ignores) -> str:
        """What git ignores is only named, and so is all else if the patch would be too large."""
        shown_as, files = self._places.shown, {}
        for path, source, expected, *_ in changes:
            old = locate(self._lower, path) if expected else None
            files[path] = (shown_as(path).lstrip("/"), old, source)
        others = [path for path in files if path not in gated]
        ignored = {path: ignores.outermost(path, folder=False) for path in others}
        for named in (ignored, {path: ignored[path] or path for path in others}):
            names = {shown_as(top) for top in named.values() if top}
            with suppress(ChangeError):
                shown = render(file for path, file in files.items() if not named.get(path))
                return left_out("Changed as well, and not shown", names) + shown
        return left_out("Changed, and cannot be shown", [*map(shown_as, gated), *names])

    def _settled(
        self,
        applied: Applied,
        sieve: Sieve,
        dropped: Mapping[str, str] = {},
        waits: tuple[str, str] | None = None,
    ) -> Settled:
        left = {path: f"it {why}" for path, why in sieve.refused.items()}
        reasons = by_reason(self._places, {**dropped, **left})
        notes = [f"dropped the change to {line}" for line in reasons]
        if applied.unlinked:
            notes.append(
                f"other hard links to {listed(self._places, applied.unlinked)} did not change"
            )
        did_nothing = bool(reasons) and not (applied.changed or waits)
        refused = did_nothing or FORBIDDEN in sieve.left_out.values()
        settled = Settled(applied.changed, tuple(notes), waits, refused, applied.landed)
        met = by_reason(self._places, {path: left[path] for path in sieve.conflicts})
        return settled._replace(dropped=bool(reasons), conflicts=tuple(met))


def _moved_by_user(git: GitView) -> set[tuple[str, str | None]]:
    from remit.workspace.git.state import USERS

    refs = (ref for each in git.stand_ins.values() for ref in each.state.refs.items())
    return {(name, oid) for name, oid in refs if name.startswith(USERS)}


def _has_caught_up(copied: Sequence[str]) -> bool:
    from remit.workspace.git.change import GitChange
    from remit.workspace.git.landing import fast_forward

    return bool(fast_forward([*map(GitChange.load, copied)]))


def _overtaken(copied: Sequence[str], git: GitView) -> list[str]:
    """A copy's refs and index entries cover the user's, so the model is told that they moved."""
    from remit.workspace.git.landing import check

    try:
        if not _has_caught_up(copied):
            check(copied, ())
    except GitError as error:
        ways = (each.overtaken.catching_up for each in git.stand_ins.values())
        return [
            f"your private copy can no longer be applied, because of {error}. The user can still "
            "merge your commits, so tell them",
            *(f"`{way}` puts your commits on top of the user's new ones" for way in ways if way),
        ]
    return []
