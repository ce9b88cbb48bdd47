"""The folder `changes` in Remit's state, through which every change to a real file goes.

A set of changes is prepared in `.pending`, where its record is saved before its first step. Moving
that folder to `RUN/NUMBER-CALL` is what makes it count. So whoever takes the lock and finds
`.pending` knows that its author died, and takes the steps back.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import quote, unquote

from remit.fs.descriptors import closing
from remit.fs.nodes import Cursor, mover
from remit.workspace.changes import steps
from remit.workspace.changes.planning import Chmod, Planner, Swap
from remit.workspace.changes.preparing import Preparer, is_shared, slots
from remit.workspace.changes.programs import Programs
from remit.workspace.changes.records import RECORD, Record
from remit.workspace.changes.values import Applied, Change, ChangeError

# The call under which a run's changes are undone.
UNDO = "undo"


class Store:
    """Every method blocks. One lock serves all threads and processes that share `home`."""

    def __init__(self, home: str | os.PathLike[str]) -> None:
        self._root = os.path.realpath(os.path.join(home, "changes"))
        self._pending, self._scratch = f"{self._root}/.pending", f"{self._root}/.scratch"
        self.programs = Programs(f"{self._root}/.programs")

    def apply(
        self,
        call_id: str,
        changes: Iterable[Change],
        *,
        move: bool = False,
        partial: bool = True,
        fresh: bool = False,
    ) -> Applied:
        """Make all of `changes` that are not refused, or raise and make none.

        Without `partial`, one refusal stops all. With `move`, sources may be taken away. With
        `fresh`, files get the present time, so that build tools notice them.
        """
        if not (changes := list(changes)):
            return Applied((), {})
        with self._locked(fcntl.LOCK_EX):
            self._recover()
            try:
                with Cursor() as real, Cursor() as sources:
                    planner = Planner(changes, real, sources)
                if not planner.steps or (planner.refused and not partial):
                    return Applied((), planner.refused)
                record = self._perform(call_id, planner.steps, move=move, fresh=fresh)
            except OSError as error:
                name = f"{error.filename}: " if error.filename else ""
                raise ChangeError(f"no file was changed: {name}{error.strerror}") from None
            finally:
                self._recover()
        swaps = (step for step in planner.steps if isinstance(step, Swap) and step.new)
        unlinked = (swap.path for swap in swaps if swap.status and is_shared(swap.status))
        changed = sorted(path for step in record.steps for path in step.leaves())
        return Applied(tuple(changed), planner.refused, tuple(unlinked))

    def is_unsettled(self) -> bool:
        """Whether a set of changes is under way, or was when its author died. It never waits."""
        return os.path.exists(self._scratch)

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
        return [unquote(name) for name in _listing(self._root) if not name.startswith(".")]

    def folder_of(self, run: str) -> str:
        return f"{self._root}/{_file_name(run)}"

    def records(self, run: str, call: str | None = None) -> list[Record]:
        """What the run, or one of its calls, applied, oldest first."""
        self.recover()
        folder = self.folder_of(run)
        names = [name for name in _listing(folder) if name[0].isdigit()]
        if call is not None:
            names = [name for name in names if name.partition("-")[2] == _file_name(call)]
        return [Record.load(f"{folder}/{name}") for name in names]

    def forget(self, run: str) -> None:
        with self._locked(fcntl.LOCK_EX), suppress(FileNotFoundError):
            self._recover()
            # The run's records go in one step, so a kill cannot leave a part of them.
            os.mkdir(self._scratch)
            try:
                os.rename(self.folder_of(run), f"{self._scratch}/forgotten")
            finally:
                self._recover()

    def _perform(
        self, call_id: str, plan: Sequence[Swap | Chmod], *, move: bool, fresh: bool
    ) -> Record:
        pending = self._pending
        for folder in (self._scratch, pending, f"{pending}/old", f"{pending}/new"):
            os.mkdir(folder)
        with mover() as moving:
            names = slots(plan, self._scratch, moving)
            if outside := [name for name in names if not name.startswith(f"{self._scratch}/")]:
                with open(f"{self._scratch}/outside", "w") as file:
                    json.dump(outside, file)
            preparer = Preparer(self._root, pending, moving, move=move, fresh=fresh)
            prepared = []
            for number, (planned, slot) in enumerate(zip(plan, names, strict=True)):
                with _about(planned.path):
                    prepared.append(preparer.step(number, planned, slot))
        record = Record(pending, call_id, time.time(), prepared)
        record.save()
        self.programs.note(prepared, undoing=call_id.endswith(f"/{UNDO}"))
        with mover() as moving:
            for step in prepared:
                with _about(step.path):
                    steps.take(step, moving)
        self._file(record)
        return record

    def _file(self, record: Record) -> None:
        run, _, call = record.call_id.partition("/")
        os.makedirs(folder := self.folder_of(run), exist_ok=True)
        os.rename(record.folder, f"{folder}/{len(os.listdir(folder)):07}-{_file_name(call)}")

    def _recover(self) -> None:
        if not self.is_unsettled():
            return
        if os.path.exists(f"{self._pending}/{RECORD}"):
            self._take_back(Record.load(self._pending))
        outside: list[str] = []
        with suppress(OSError, ValueError), open(f"{self._scratch}/outside") as file:
            outside = json.load(file)
        with Cursor() as cursor:
            for path in (slot + end for slot in outside for end in (".new", ".old")):
                with suppress(OSError):
                    cursor.remove(path)
            cursor.remove(self._pending)
            cursor.remove(self._scratch)

    def _take_back(self, record: Record) -> None:
        """A step that cannot be taken back stays on record, with what it replaced."""
        standing = []
        for step in reversed(record.steps):
            with suppress(OSError), mover() as moving:
                if steps.take_back(step, moving):
                    continue
            standing.append(step)
        if standing:
            record._replace(steps=standing[::-1]).save()
            self._file(record)
        else:
            os.unlink(f"{record.folder}/{RECORD}")

    @contextmanager
    def _locked(self, kind: int) -> Iterator[None]:
        try:
            os.makedirs(os.path.dirname(self._root), mode=0o700, exist_ok=True)
            os.makedirs(self._root, mode=0o700, exist_ok=True)
            lock = os.open(f"{self._root}/.lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise ChangeError(
                f"cannot keep replaced files in {self._root}: {error.strerror}; "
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
        raise OSError(error.errno, error.strerror, path) from None


def _file_name(name: str) -> str:
    quoted = quote(name, safe="")
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted or "%"


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
