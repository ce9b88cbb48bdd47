"""A model's answer as Markdown. It sets styles, but hides no text and controls no terminal."""

import re
from collections import Counter
from itertools import pairwise
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from remit.cli.output import readable

# Only Remit's own lines begin at the margin.
_INDENT = "  "
# Links, images and HTML stay as they were written, so nothing is hidden behind them. Entities and
# autolinks would also be decoded, into the very characters that `readable` has spelled out.
# A backslash is more often part of a path or a pattern than an escape.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["strikethrough", "table"])
    .disable(["link", "image", "reference", "autolink", "entity", "escape"])
)
_LANGUAGE = re.compile(r"[\w+#-]{1,16}")
_JOINED = re.compile(r"[A-Za-z0-9/]")


def markdown_lines(source: str, out: Console) -> list[Text]:
    """Indented, wrapped to the terminal, and without trailing spaces, which a resize would wrap."""
    text = readable(source)
    rows, tokens = text.split("\n"), _PARSER.parse(text)
    starts = [(i, t.map[0]) for i, t in enumerate(tokens) if t.level == 0 and t.map]
    lines: list[Text] = []
    for (first, top), (last, bottom) in pairwise([*starts, (len(tokens), len(rows))]):
        lines += [Text(), *_block("\n".join(rows[top:bottom]), tokens[first:last], out)]
    return lines[1:]


def _block(source: str, tokens: list[Token], out: Console) -> list[Text]:
    """One block, drawn as Markdown, or as plain text if that would lose a letter or a digit.

    Markdown renumbers a list, and drops a row's extra cells and what is nested too deeply.
    """
    drawn = _drawn(_Markdown(tokens), out)
    languages = (t.info for t in tokens if t.type == "fence" and _LANGUAGE.fullmatch(t.info))
    lost = Counter(source) - Counter("".join([*languages, *(line.plain for line in drawn)]))
    return _drawn(Text(source), out) if not drawn or any(map(str.isalnum, lost)) else drawn


def _drawn(shown: RenderableType, out: Console) -> list[Text]:
    options = out.options.update(width=max(out.width - len(_INDENT), 1))
    lines = []
    for segments in out.render_lines(shown, options, pad=False):
        line = Text.assemble(_INDENT, *((part.text, part.style or "") for part in segments))
        line.rstrip()
        lines.append(line)
    filled = [index for index, line in enumerate(lines) if line]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def settled_length(source: str) -> int:
    """How much of a growing text is whole blocks, which nothing that follows can change."""
    whole = source[: source.rfind("\n") + 1]
    starts = [t.map[0] for t in _PARSER.parse(readable(whole)) if t.level == 0 and t.map]
    return sum(len(line) + 1 for line in whole.split("\n")[: starts[-1]]) if starts[1:] else 0


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)
        yield Padding.indent(code, 2)


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(TableElement):
    """A long cell wraps, where rich would cut it."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("")
        self.parsed = tokens
        for parent in tokens:
            _keep_literal(parent.children or [])


def _keep_literal(inline: list[Token]) -> None:
    """Line breaks stay, and so do the marks in `__init__.py`, `2*3*4` and `src/**/a/**/b`."""
    inline = [token for token in inline if token.type != "text" or token.content]
    opened: list[bool] = []
    for index, token in enumerate(inline):
        if token.type == "softbreak":
            token.type = "hardbreak"
        elif token.nesting == 1:
            before = inline[index - 1].content[-1:] if index else ""
            is_path = inline[index + 1].type == "text" and inline[index + 1].content[0] in "/."
            opened.append("_" in token.markup or is_path or bool(_JOINED.match(before)))
        if token.nesting and (opened[-1] if token.nesting == 1 else opened.pop()):
            token.type, token.content = "text", token.markup
