"""Text from models and files, exactly and whole, behind a gutter that it cannot draw itself."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text

from remit.audit.patches import FileChange, parse_patch
from remit.core.text import counted, unmistakable, visible
from remit.core.values import Json

_GUTTER, _WRAPPED = "  │ ", "  ┆ "
_SIGNS = {"added": "+", "removed": "-", "same": " "}
_COLOURS = {"added": "green", "removed": "red", "hunk": "cyan", "note": "dim"}
_MARKED = "bold red reverse"


def width_of(out: Console) -> int:
    """The room behind the gutter."""
    return max(out.width - len(_GUTTER), 2) if out.is_terminal else sys.maxsize


def print_lines(lines: Iterable[Text], out: Console) -> None:
    if shown := list(lines):
        out.print(Text("\n").join(shown), soft_wrap=True)


def quoted(value: Json, width: int, style: str = "", marked: Sequence[str] = ()) -> Iterator[Text]:
    """Each of `marked` stands out wherever it appears."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    words = [unmistakable(word) for word in marked if word]
    for line in unmistakable(text).expandtabs(4).split("\n"):
        whole, start = Text(line, style), 0
        if words:
            whole.highlight_words(words, _MARKED)
        ends = [start := start + len(part) for part in chop_cells(line, width)]
        for index, part in enumerate(whole.divide(ends[:-1])):
            yield Text.assemble((_WRAPPED if index else _GUTTER, "dim"), part)


def wrapped(lead: str, text: str, width: int, style: str = "") -> Iterator[Text]:
    """A line of Remit's own that names something of a model's. No part of it reaches the margin."""
    for index, part in enumerate(chop_cells(visible(text).replace("\n", "\\n"), width)):
        yield Text.assemble((_WRAPPED if index else lead, "dim"), (part, style))


def patch_lines(patch: str, width: int) -> Iterator[Text]:
    """Each file under its own heading. Several are listed again last, where the reader now is."""
    changes = parse_patch(patch)
    for change in changes:
        yield from wrapped("  ┌ ", _summary(change), width, "bold")
        for line in change.lines:
            shown = _SIGNS.get(line.kind, "") + line.text
            yield from quoted(shown, width, _COLOURS.get(line.kind, ""))
    if changes[1:]:
        added, removed = sum(c.added for c in changes), sum(c.removed for c in changes)
        files = counted(len({c.path for c in changes if c.kind != "unparsed"}), "file")
        yield Text(f"  in all, {files}: +{added:,} -{removed:,}", "bold")
        for change in changes:
            yield from quoted(_summary(change), width)


def _summary(change: FileChange) -> str:
    if change.kind == "unparsed":
        is_notes = all(line.text.startswith("#") for line in change.lines)
        return "notes" if is_notes else "text that is not a file's change"
    name = f"{change.old_path} → {change.path}" if change.old_path else change.path
    counts = [f"+{change.added:,} -{change.removed:,}"] if change.lines else []
    line = "  ".join([f"{change.kind} {name}", *counts, *(f"({note})" for note in change.notes)])
    return visible(line).replace("\n", "\\n").replace("\t", "\\t")
