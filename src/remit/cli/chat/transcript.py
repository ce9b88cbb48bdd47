"""A chat's turns on the terminal. What is finished scrolls up; only the rest is redrawn."""

import json
import termios
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile

from rich.text import Text

from remit.cli.chat.markdown import markdown_lines, settled_length
from remit.cli.live_tree import LiveTree
from remit.cli.prompt import terminal_approver
from remit.cli.tree import Entry, entries_of, status_of, tree_lines
from remit.core.messages import Delta
from remit.core.text import one_line, visible
from remit.core.values import Json, as_text
from remit.journal import events
from remit.journal.events import ROOT, Event
from remit.journal.journal import Journal
from remit.journal.record import DelegationRecord, RunRecord
from remit.runtime.options import Options

PROMPT = "› "  # noqa: RUF001
_ENTRIES_KEPT = 12
_LOCAL_MODES = 3


class Transcript(LiveTree):
    def __init__(self) -> None:
        super().__init__()
        self._typed = False
        # The entries under the root that have scrolled up, by identity.
        self._printed: set[int] = set()
        # The root's reply so far: the part that has scrolled up, and the pieces after it.
        self._settled = ""
        self._pieces: list[str] = []
        self._after_entries = False

    def options(self, journal: Journal) -> Options:
        """Someone who chats needs no notice of each answer."""
        return Options(
            approver=terminal_approver(journal, self, with_task=False),
            observers=[self.observe],
            on_delta=self.on_delta,
            notify=self.tell,
            announces=("waiting",),
        )

    @contextmanager
    def turn(self, *, typed: bool) -> Iterator[None]:
        """A `typed` root answers in JSON, which is no Markdown."""
        self.reset()
        self._typed, self._printed, self._after_entries = typed, set(), False
        with _echo(False):
            try:
                yield
            finally:
                self.close()
                self._console.print()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._stop()
        if self.record and self.record.root:
            self._scroll_entries(self.record.root)
        self._after_entries = True
        with _echo(True), super().paused():
            yield

    def observe(self, record: RunRecord, event: Event) -> None:
        if event.id == ROOT and record.root:
            root = record.root
            self._when_free(lambda: self._on_root(root, event))
        super().observe(record, event)

    def on_delta(self, delegation: DelegationRecord, delta: Delta) -> None:
        if delegation.id == ROOT and delta.kind == "restart":
            self._take_back()
        if delegation.id == ROOT and delta.kind == "text" and not self._typed:
            self._pieces.append(delta.text)
            delta = Delta("restart")
        super().on_delta(delegation, delta)

    def say(self, text: str, style: str = "dim") -> None:
        self._console.print(Text(visible(text), style))

    def show(self, lines: Sequence[Text]) -> None:
        if lines:
            self._console.print(Text("\n").join(lines), soft_wrap=True)

    def recall(self, record: RunRecord) -> None:
        """An earlier turn's message and answer."""
        if record.root:
            message = one_line(as_text(record.root.began.brief), 300)
            self._console.print(Text.assemble((PROMPT, "bold cyan"), message))
            if record.output is not None:
                self._scroll_text(_as_markdown(record.output))
            else:
                self.say("stopped" if record.cancelled else record.status)
            self._console.print()

    def _on_root(self, root: DelegationRecord, event: Event) -> None:
        self._blank()
        self._scroll_entries(root)
        match event:
            case events.Replied() if not self._typed or event.reply.calls:
                text = event.reply.text.lstrip()
                if not text.startswith(self._settled.strip()):
                    self._take_back()
                self._scroll_text(text[len(self._settled.strip()) :])
                self._settled, self._pieces = "", []
            case events.Objected():
                self._note(f"that answer was sent back: {one_line(event.text, 200)}")
            case events.Returned(status="done") if self._typed:
                self._scroll_text(_as_markdown(event.answer))

    def _frame(self, root: DelegationRecord, room: int) -> list[Text]:
        self._scroll_entries(root)
        if writing := "".join(self._pieces):
            if settled := settled_length(writing):
                self._blank()
                self._scroll_text(writing[:settled])
                self._settled += writing[:settled]
            self._pieces = [writing[settled:]]
            return [Text(), *markdown_lines(writing[settled:], self._console)][-room:]
        lines = self._fitted(self._unprinted(root), room - 1)
        if ROOT in self._latest:
            lines.append(Text(f"  {self._activity(ROOT)}", "dim"))
        return [Text(), *lines] if lines and not self._after_entries else lines

    def _finish(self, root: DelegationRecord) -> None:
        self._scroll_entries(root, finished_only=False)
        self._scroll_text("".join(self._pieces))
        self._settled, self._pieces = "", []

    def _unprinted(self, root: DelegationRecord) -> list[Entry]:
        return [entry for entry in entries_of(root) if id(entry) not in self._printed]

    def _scroll_entries(self, root: DelegationRecord, *, finished_only: bool = True) -> None:
        entries = self._unprinted(root)
        if finished_only:
            entries = list(takewhile(lambda e: status_of(e) not in ("running", "waiting"), entries))
        if entries:
            self._blank()
            self._printed.update(map(id, entries))
            lines = [line for entry in entries for line in tree_lines(entry, _ENTRIES_KEPT)]
            self._print(lines if self._after_entries else [Text(), *lines])
            self._after_entries = True

    def _scroll_text(self, source: str) -> None:
        if lines := markdown_lines(source, self._console):
            self._print([Text(), *lines])
            self._after_entries = False

    def _take_back(self) -> None:
        if self._settled:
            self._blank()
            self._note("that reply broke off, and begins again")
        self._settled, self._pieces = "", []

    def _note(self, text: str) -> None:
        self._print([Text(), Text(f"↺ {text}", "yellow")])
        self._after_entries = True

    def _blank(self) -> None:
        """The frame is drawn again under whatever is printed, and must not repeat it."""
        if self._live:
            self._live.update(" ")


def _as_markdown(answer: Json) -> str:
    if isinstance(answer, str):
        return answer
    return textwrap.indent(json.dumps(answer, indent=2, ensure_ascii=False), "    ")


@contextmanager
def _echo(on: bool) -> Iterator[None]:
    """Keys that are typed ahead wait unseen for the next prompt, and do not tear the frame."""
    before = termios.tcgetattr(0)
    changed = list(before)
    modes = before[_LOCAL_MODES]
    changed[_LOCAL_MODES] = modes | termios.ECHO if on else modes & ~termios.ECHO
    termios.tcsetattr(0, termios.TCSANOW, changed)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, before)
