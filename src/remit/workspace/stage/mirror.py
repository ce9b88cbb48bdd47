"""The stage as a mirror: a real folder that is kept in step with a view by `stat`.

A process may change it at any moment, so every path in it is reached without following a link.
"""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from remit.fs.nodes import Cursor, mover
from remit.workspace.changes.sieve import is_in_use
from remit.workspace.stage.file_times import in_order
from remit.workspace.stage.mirror_fill import Filling
from remit.workspace.stage.mirror_scan import Scan, with_whole_folders_held
from remit.workspace.stage.mirror_state import MirrorState, marks_of, unsettled, wait_out_tick
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.view import Difference, View, opened_up


class Mirror(MirrorState):
    """`show` and `differences` take turns."""

    _is_indexed = False
    # The sources that were saved before a process wrote here without them, with their times.
    missed: Mapping[str, int] = {}
    # The times for which a process that still runs has lacked such a source.
    gaps: tuple[range, ...] = ()

    def show(self, view: View, relocation: Relocation, signposts: Collection[str]) -> None:
        """Make it hold just what `view` holds, and a link to each of `signposts`."""
        self.is_interrupted, was_behind, self.behind = False, self.behind, set()
        self.fresh.begin()
        try:
            if not self._is_indexed:
                self.relocation = Relocation()
                self.differences(view, busy=False)
            self.relocation, self._is_indexed = relocation, False
            with Cursor() as sources, Cursor() as own:
                filling = Filling(self, view, signposts, was_behind, sources, own)
                filling.folder("")
                self._redate(own, filling.rewound)
                for path, folder in view.git_folders().items():
                    given = view.stand_ins[path]
                    filling.restamp(os.path.dirname(path), folder, given.folder, given.storage)
        except (OSError, RecursionError) as error:
            self.is_sound = False
            raise OSError(str(error)) from None
        wait_out_tick(filling.newest)
        self.fresh.wait()

    def _redate(self, own: Cursor, rewound: Mapping[str, int]) -> None:
        """Give the present time to the sources that a running process has only just got, so that
        what it built or loaded without them is out of date. The real files keep their times."""
        missed, self.missed, now = self.missed, {}, time.time_ns()
        if self.handed is None:
            self.gaps = ()
            return
        if missed:
            self.gaps += (range(min(missed.values()), now),)
        for path, time_ns in in_order({**rewound, **missed}, now).items():
            (folder, name), place = os.path.split(path), self.prefix + path
            with suppress(OSError):
                content, was = own.content_id(place), own.status(place)
                if path in self.behind or not was:
                    continue
                if marks_of(was) == self.of(folder).own.get(name):
                    own.set_time(place, time_ns)
                    # A process may have written to it meanwhile, which the next scan must find.
                    if (made := own.status(place)) and own.content_id(place) == content:
                        self.of(folder).own[name] = marks_of(made)
                        self.adopted.add(path)

    def interrupt(self) -> None:
        """Have `show`, in another thread, give up."""
        self.is_interrupted = True

    def differences(self, view: View, *, busy: bool) -> list[Difference]:
        """What has changed since `show`. While it is `busy`, each source is a snapshot."""
        self.handed, self.earlier, self.times = {} if busy else None, {}, {}
        with Cursor() as cursor, Cursor() as snapshots:
            snapshots.remove(f"{self.prefix}.snapshots")
            opened_up(cursor, self.prefix)
            scan = Scan(self, view, cursor, snapshots)
            scan.folder("", has_same_names=False)
        while self.adopted and not busy:
            folder, _, name = self.adopted.pop().rpartition("/")
            self.of(folder).copied.pop(name, None)
        self._is_indexed = True
        with mover() as moving:
            for path, source, seen in (each[:3] for each in scan.found):
                if path in self.fresh.marks and source and seen:
                    folder, _, name = path.rpartition("/")
                    self.fresh.check(path, self.of(folder).own[name], moving.is_same(source, seen))
        return with_whole_folders_held(scan.found, view)

    def put_off(self, files: Iterable[Difference]) -> None:
        """Have `show` leave these files as they are, and the next `differences` find them again."""
        for each in files:
            folder, _, name = each.path.rpartition("/")
            self.of(folder).own[name] = unsettled(each.mode)
            if copied := self.earlier.pop(each.path, None):
                self.of(folder).copied[name] = copied

    def is_being_written(self, path: str) -> bool:
        """Whether a process that still runs has that file open for writing."""
        with Cursor() as cursor:
            return self.handed is not None and is_in_use(cursor, self.prefix + path)
