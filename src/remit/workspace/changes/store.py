"""The folder `changes` in Remit's state, through which every change to a file goes.

This is the one crash protocol, for real files, private copies, stages and git alike. A set of
changes is prepared in `.landing`, where its record is saved before its first step. Moving the
record to `RUN/NUMBER-CALL` is what makes it count. So whoever takes the lock and finds a record in
`.landing` knows that its author failed or died, and takes the steps back.
"""

import errno
import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import quote, unquote

from remit.fs.descriptors import closing
from remit.fs.folders import remove_tree
from remit.fs.nodes import Cursor, Mover, mover
from remit.workspace.changes import steps
from remit.workspace.changes.pieces import Pieces
from remit.workspace.changes.planning import MOST_KEPT_INODES, Group, Preparer, grouped, parted
from remit.workspace.changes.programs import Programs
from remit.workspace.changes.records import RECORD, Record, Step
from remit.workspace.changes.sieve import Sieve
from remit.workspace.changes.values import CHANGED, Applied, Change, ChangeError, Landed
from remit.workspace.git.run import GitError

# A folder of the store whose name begins with this is of no further use.
LITTER = ".litter-"
# The call under which a run's changes are undone.
UNDO = "undo"


class Store:
    """Every method blocks. One lock serves all threads and processes that share `home`."""

    def __init__(self, home: str | os.PathLike[str]) -> None:
        self.root = os.path.realpath(os.path.join(home, "changes"))
        self._landing, self._record = f"{self.root}/.landing", f"{self.root}/.landing/record"
        self.pieces = Pieces(f"{self.root}/.pieces")
        self.programs = Programs(f"{self.root}/.programs")

    def apply(
        self,
        call_id: str,
        changes: Iterable[Change],
        git: Sequence[str] = (),
        since: int | None = None,
    ) -> Applied:
        """Make all of `changes` to the real files, or none if any is refused."""
        with self.locked():
            if (sieve := Sieve(changes, since=since)).refused:
                return Applied((), sieve.refused)
            return self.commit(call_id, sieve.changes.values(), git=git)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """While this lasts, no other Remit changes a file. Sift and commit inside it."""
        with self._locked(fcntl.LOCK_EX):
            self._recover()
            yield

    def commit(
        self,
        call_id: str,
        changes: Iterable[Change],
        private: Iterable[Change] = (),
        git: Sequence[str] = (),
    ) -> Applied:
        """Make sifted `changes`, and `private` ones to Remit's own files; or raise, and make none.

        `git` are the folders of changes to repositories that land with them.
        """
        watchdog = ExitStack()
        try:
            if git:
                from remit.workspace.changes.watchdog import recovering_if_killed

                watchdog.enter_context(recovering_if_killed(os.path.dirname(self.root)))
            with Cursor() as real:
                groups = [*grouped(private, real, private=True), *grouped(changes, real)]
                unlinked = parted(groups, real)
            taken = self._perform(call_id, groups, git) if groups or git else []
        except OSError as error:
            standing = ", ".join(step.path for step in self._recover())
            but = f" but {standing}, which someone has built on" if standing else ""
            name = f"{error.filename}: " if error.filename else ""
            raise ChangeError(f"no file was changed{but}: {name}{error.strerror}") from None
        finally:
            with watchdog:
                self._recover()
        changed = tuple(sorted(path for step in taken for path in step.leaves()))
        return Applied(changed, {}, unlinked, Landed.of(git))

    def is_unsettled(self) -> bool:
        """Whether a set of changes is under way, or was when its author died. It never waits."""
        return os.path.exists(self._landing)

    def recover(self) -> None:
        """Wait for a set of changes that is under way, or take it back if its author died."""
        if self.is_unsettled():
            with self._locked(fcntl.LOCK_EX):
                self._recover()

    @contextmanager
    def settled(self) -> Iterator[None]:
        """While this lasts, no set of changes is half made. Do not apply inside it."""
        while True:
            self.recover()
            with self._locked(fcntl.LOCK_SH):
                if not self.is_unsettled():
                    yield
                    return

    def runs(self) -> list[str]:
        """The runs of which something is stored."""
        return [unquote(name) for name in _listing(self.root) if not name.startswith(".")]

    def folder_of(self, run: str) -> str:
        return f"{self.root}/{_file_name(run)}"

    def records(self, run: str, call: str | None = None) -> list[Record]:
        """What the run, or one of its calls, applied, oldest first."""
        self.recover()
        folder = self.folder_of(run)
        names = [name for name in _listing(folder) if name[0].isdigit()]
        if call is not None:
            names = [name for name in names if name.partition("-")[2] == _file_name(call)]
        return [Record.load(f"{folder}/{name}") for name in names]

    def forget(self, run: str) -> None:
        """The run's records go in one step, so a kill cannot leave a part of them."""
        with self.locked(), suppress(FileNotFoundError):
            self._discard(self.folder_of(run))

    def sweep(self) -> None:
        """Free the pieces that no record names any more, and what earlier clean-ups left."""
        with self.locked(), suppress(ChangeError):
            for name in _listing(self.root):
                if name.startswith(LITTER):
                    remove_tree(f"{self.root}/{name}")
            records = (record for run in self.runs() for record in self.records(run))
            named = (names for record in records for names in record.pieces.values())
            self.pieces.keep_only({name for names in named for name in names})

    def _perform(self, call_id: str, groups: Sequence[Group], git: Sequence[str]) -> list[Step]:
        """The steps that it took on real files."""
        os.makedirs(f"{self._record}/old")
        for number, folder in enumerate(git):
            shutil.copytree(folder, f"{self._record}/git/{number}", symlinks=True)
        with mover() as moving:
            preparer, prepared = Preparer(self.root, self._record, self.pieces, moving), []
            are_few = sum(group.is_edit for group in groups) <= MOST_KEPT_INODES
            for number, slot in enumerate(self._slots(groups, moving)):
                with _about((group := groups[number]).path):
                    keeps = are_few and group.is_edit
                    prepared.append(preparer.step(number, group, slot, keeps_inode=keeps))
        record = Record(self._record, call_id, time.time(), prepared, preparer.kept)
        record.save()
        real = [step for step in prepared if not step.private]
        self.programs.note(real, undoing=call_id.endswith(f"/{UNDO}"))
        with mover() as moving:
            for step in prepared:
                with _about(step.path):
                    steps.take(step, moving)
        if git:
            from remit.workspace.git import landing

            landing.land_all(record.git)
        if real or git:
            self._file(record)
        else:
            os.unlink(f"{self._record}/{RECORD}")
        with mover() as moving:
            for step in preparer.spare:
                steps.keep_inode(step, moving)
        if git and preparer.spare:
            landing.refresh(git)
        return real

    def _slots(self, groups: Sequence[Group], moving: Mover) -> list[str]:
        """For each step, a free name on its mount: in the store, or else beside its path."""
        token, starts = os.urandom(8).hex(), dict[str, str]()
        for group in groups:
            if (folder := group.path.rpartition("/")[0]) not in starts:
                is_near = moving.can_rename(group.path, near := f"{self._landing}/")
                starts[folder] = near if is_near else f"{folder}/.remit-{token}-"
        slots = [f"{starts[g.path.rpartition('/')[0]]}{n}" for n, g in enumerate(groups)]
        if outside := [slot for slot in slots if not slot.startswith(f"{self._landing}/")]:
            with open(f"{self._landing}/outside", "w") as file:
                json.dump(outside, file)
        return slots

    def _file(self, record: Record) -> None:
        run, _, call = record.call_id.partition("/")
        os.makedirs(folder := self.folder_of(run), exist_ok=True)
        os.rename(record.folder, f"{folder}/{len(os.listdir(folder)):07}-{_file_name(call)}")

    def _recover(self) -> list[Step]:
        """The steps that could not be taken back. No failure here blocks later work."""
        standing: list[Step] = []
        if not self.is_unsettled():
            return standing
        if os.path.exists(f"{self._record}/{RECORD}"):
            try:
                standing = self._take_back(Record.load(self._record, private=True))
            except (ChangeError, GitError, OSError):
                # It may hold someone's only copy of a file, so it stays for a person to look at.
                os.rename(self._landing, f"{self.root}/.damaged-{os.urandom(4).hex()}")
                return standing
        with (
            suppress(OSError, ValueError),
            open(f"{self._landing}/outside") as file,
            Cursor() as at,
        ):
            for slot in json.load(file):
                with suppress(OSError):
                    at.remove(slot)
        self._discard(self._landing)
        return standing

    def _take_back(self, record: Record) -> list[Step]:
        """A step that cannot be taken back stays on record, with what it replaced."""
        if record.git:
            from remit.workspace.git import landing

            # Git comes last, so if it must stand, every file has been changed too.
            if not landing.take_all_back(record.git):
                self._file(record)
                return list(record.steps)
        standing: list[Step] = []
        for step in reversed(record.steps):
            with suppress(OSError), mover() as moving:
                if steps.take_back(step, moving):
                    continue
            standing.insert(0, step)
        if standing:
            record._replace(steps=standing).save()
            self._file(record)
        else:
            os.unlink(f"{record.folder}/{RECORD}")
        return standing

    def _discard(self, folder: str) -> None:
        os.rename(folder, litter := f"{self.root}/{LITTER}{os.urandom(8).hex()}")
        remove_tree(litter)

    @contextmanager
    def _locked(self, kind: int) -> Iterator[None]:
        try:
            os.makedirs(os.path.dirname(self.root), mode=0o700, exist_ok=True)
            os.makedirs(self.root, mode=0o700, exist_ok=True)
            lock = os.open(f"{self.root}/.lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise ChangeError(
                f"cannot keep replaced files in {self.root}: {error.strerror}; "
                "set REMIT_HOME to a folder that can be written"
            ) from None
        with closing(lock):
            fcntl.flock(lock, kind)
            try:
                yield
            finally:
                # A process that was forked meanwhile shares the descriptor.
                fcntl.flock(lock, fcntl.LOCK_UN)


@contextmanager
def _about(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = CHANGED if error.errno == errno.EEXIST else error.strerror
        raise OSError(error.errno, why, path) from None


def _file_name(name: str) -> str:
    quoted = quote(name, safe="")
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted or "%"


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
