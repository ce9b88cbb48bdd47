"""Glob and Grep. Their results are evidence, so they never repeat the pattern."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module

from remit.fs.descriptors import READ
from remit.tools.files.calls import MOST_CHARACTERS, FileJob, FileReply, served
from remit.tools.files.encoding import (
    Binary,
    Buffer,
    as_utf_8,
    codec_of,
    content_of,
    line_end,
    lines_of,
)
from remit.tools.files.opening import open_file
from remit.tools.files.walk import SECONDS, Gap, Walk

MOST_RESULTS = 250
LONGEST_LINE = 400
_WINDOW = 16 << 20
_BLOCK = 1 << 16
# Matches come in clusters, so the lines after one that may match are tried with it.
_CLUSTER = 512
_MOST_NAMED = 10
_REHEARSAL_SECONDS = 0.25
_NEEDED = ("remit.tools.files.regexes", "charset_normalizer")


@served
def rehearse(job: FileJob) -> FileReply:
    """Import what a search needs, and judge as many paths as time allows. Nothing is reported."""
    for module in _NEEDED:
        import_module(module)
    deque(Walk(job, _REHEARSAL_SECONDS), maxlen=0)
    return FileReply("")


@served
def glob(job: FileJob) -> FileReply:
    walk = Walk(job)
    return _listing((job.shown(path) for path, _, _ in walk), walk, "path or pattern")


@served
def grep(job: FileJob) -> FileReply:
    search = _Search(job)
    return _listing(search.results(), search.walk, "path, glob or pattern", search.doubts)


class _Search:
    def __init__(self, job: FileJob) -> None:
        from remit.tools.files.regexes import LinePattern

        self._job, arguments = job, job.arguments
        self._pattern = LinePattern(
            arguments["pattern"], ignore_case=arguments.get("ignore_case", False)
        )
        self._context = min(int(arguments.get("context", 0)), MOST_RESULTS)
        self._mode = arguments.get("output_mode", "content" if self._context else None)
        self.walk = Walk(job)
        self._has_files = self._has_guesses = False

    def doubts(self) -> Iterator[str]:
        """Why finding nothing may say nothing about the files."""
        if not (self._has_files or self.walk.unfinished or self.walk.gaps):
            yield "[No file was searched: check path and glob.]"
        if self._pattern.has_line_break:
            yield "[A pattern is tried on one line at a time, so a line break never matches.]"
        if self._has_guesses and not self._pattern.regex.pattern.isascii():
            yield "[The encoding of some files was guessed; try the pattern's ASCII part alone.]"

    def results(self) -> Iterator[str]:
        for path, folder, name in self.walk:
            self._has_files = True
            try:
                descriptor = (
                    open_file(name) if folder is None else os.open(name, READ, dir_fd=folder)
                )
                try:
                    content = content_of(descriptor)
                finally:
                    os.close(descriptor)
                text, start = as_utf_8(content, codec := codec_of(content))
            except OSError as error:
                if not self._job.folder:
                    raise
                self.walk.leave_out(Gap.BINARY if isinstance(error, Binary) else Gap.CLOSED, path)
                continue
            self._has_guesses |= not codec.startswith("utf")
            if start or len(text) > _WINDOW or self._pattern.candidate(text) is not None:
                yield from self._results_in(self._job.shown(path), text, start)

    def _results_in(self, name: str, text: Buffer, start: int) -> Iterator[str]:
        hits = self._hits(text, start)
        if self._mode == "content":
            yield from self._lines(name, text, start, hits)
        elif self._mode == "count":
            if total := sum(len(indexes) for _, indexes in hits):
                yield f"{name}:{total}"
        elif any(hits):
            yield name

    def _hits(self, text: Buffer, at: int) -> Iterator[tuple[int, list[int]]]:
        """Where each cluster of lines starts, and which of its lines match."""
        view, search, end = memoryview(text), self._pattern.regex.search, at
        while at < len(text) and not self.walk.out_of_time():
            end = end if at < end else line_end(text, at + _WINDOW)
            if (found := self._pattern.candidate(view[at:end])) is None:
                at = end
                continue
            start = text.rfind(b"\n", at, at + found) + 1 or at
            at = line_end(text, at + found + _CLUSTER)
            # Matching what is shown keeps a pattern from spelling out a key, letter by letter.
            lines = map(self._job.masked, lines_of(text[start:at]))
            if start < at and (indexes := [n for n, line in enumerate(lines) if search(line)]):
                yield start, indexes

    def _lines(
        self, name: str, text: Buffer, first: int, hits: Iterable[tuple[int, list[int]]]
    ) -> Iterator[str]:
        """As in grep, a match has colons and its context dashes, and `--` parts groups."""
        context, at, number, owed, started = self._context, first, 1, 0, False

        def take(sign: str) -> str:
            nonlocal at, number
            line = self._job.masked(lines_of(text[at : (end := line_end(text, at))])[0])
            at, number = end, number + 1
            return f"{name}{sign}{number - 1}{sign}{self._around(line)}"

        for hit in _starts(text, hits):
            while owed and at < hit:
                owed -= 1
                yield take("-")
            before = hit
            for _ in range(context):
                before = text.rfind(b"\n", at, max(before - 1, at)) + 1 or at
            if context and started and before > at:
                yield "--"
            for block in range(at, before, _BLOCK):
                number += text[block : min(block + _BLOCK, before)].count(b"\n")
            at = before
            while at < hit:
                yield take("-")
            owed, started = context, True
            yield take(":")
        while owed and at < len(text):
            owed -= 1
            yield take("-")

    def _around(self, line: str) -> str:
        if len(line) <= LONGEST_LINE:
            return line
        match = self._pattern.regex.search(line)
        start = max(match.start() - LONGEST_LINE // 4, 0) if match else 0
        end = start + LONGEST_LINE
        return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"


def _starts(text: Buffer, hits: Iterable[tuple[int, list[int]]]) -> Iterator[int]:
    for at, indexes in hits:
        for index in range(indexes[-1] + 1):
            if index in indexes:
                yield at
            at = line_end(text, at)


def _listing(
    results: Iterable[str],
    walk: Walk,
    narrowed_by: str,
    doubts: Callable[[], Iterable[str]] = tuple,
) -> FileReply:
    shown: list[str] = []
    notes = []
    size = 0
    for result in results:
        size += len(result) + 1
        if len(shown) >= MOST_RESULTS or size > MOST_CHARACTERS:
            notes.append(f"[More follow: narrow the {narrowed_by} to see them.]")
            break
        shown.append(result)
    if walk.unfinished:
        notes.append(f"[Stopped after {SECONDS} seconds: narrow the {narrowed_by}.]")
    notes += [_gap_note(gap, walk) for gap in Gap if gap in walk.gaps]
    if walk.withheld:
        notes.append("[Not searched: what you may not read.]")
    notes += () if shown else doubts()
    nothing = "No matches in what was searched." if notes else "No matches."
    return FileReply("\n".join([*(shown or [nothing]), *notes]))


def _gap_note(gap: Gap, walk: Walk) -> str:
    """The shallowest path of each name says the most: forty `__pycache__` folders are one."""
    paths = sorted(walk.gaps[gap], key=lambda path: path.count("/", 0, -1))
    by_name: dict[str, str] = {}
    for path in paths:
        by_name.setdefault(os.path.basename(path.rstrip("/")), path)
    named = [walk.name(path) for path in list(by_name.values())[:_MOST_NAMED]]
    more = f" and {len(paths) - len(named):,} more" if len(paths) > len(named) else ""
    return f"[Not searched, {gap.value}: {', '.join(named)}{more}]"
