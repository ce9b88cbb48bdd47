"""An agent's answer as formatted text: no HTML, no images, and each link's address in full."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup

from remit.console.views.text import exact, prose
from remit.core.values import Json

LONGEST_FORMATTED = 200_000
# An answer's headings rank below all of the page's own.
_HEADINGS = {"h1": "h4", "h2": "h5", "h3": "h6", "h4": "h6", "h5": "h6"}
_LINK = Markup('<a href="{0}" rel="noreferrer" target="_blank">{1}</a>')
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`).+?(?<!`)\1(?!`)")
_BARE_PIPE = re.compile(r"(?<!\\)\|")


class _Renderer(RendererHTML):
    """Each public method renders the tokens of its name."""

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return str(prose(tokens[idx].content))

    def code_inline(self, tokens: Sequence[Token], idx: int, *_: object, **__: object) -> str:
        return f"<code>{exact(tokens[idx].content)}</code>"

    def fence(self, tokens: Sequence[Token], idx: int, *_: object, **__: object) -> str:
        info = tokens[idx].info.strip()
        caption = f"<small>{exact(info)}</small>" if info.partition(" ")[2] else ""
        return f"<pre>{caption}<code>{exact(tokens[idx].content)}</code></pre>"

    code_block = fence

    def link_open(self, tokens: Sequence[Token], idx: int, _: OptionsDict, env: EnvType) -> str:
        env["link"] = tokens[idx].attrs
        return ""

    def link_close(self, tokens: Sequence[Token], idx: int, _: OptionsDict, env: EnvType) -> str:
        address, title = env["link"]["href"], env["link"].get("title")
        shown = exact(address)
        if address.lower().startswith(("https://", "http://")):
            shown = _LINK.format(address, shown)
        return f" ({shown} {prose(title)})" if title else f" ({shown})"

    def renderToken(
        self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType
    ) -> str:
        token = tokens[idx]
        if token.markup == "__" and _encloses_a_name(tokens, idx):
            return token.markup
        token.tag = _HEADINGS.get(token.tag, token.tag)
        token.attrs.pop("style", None)
        return super().renderToken(tokens, idx, options, env)


def _encloses_a_name(tokens: Sequence[Token], idx: int) -> bool:
    """Two underscores around one word are more often a name, as in `__init__.py`, than emphasis."""
    inward = tokens[idx].nesting
    word = tokens[idx + inward]
    return word.content.isidentifier() and tokens[idx + 2 * inward].markup == "__"


# Without the rule for images, one reads as "!" and a link.
_PARSER = (
    MarkdownIt("commonmark", {"html": False, "breaks": True}, renderer_cls=_Renderer)
    .enable(["table", "strikethrough"])
    .disable(["image", "reference", "autolink"])
)


def formatted(answer: Json) -> Markup | None:
    """None for an answer that is not text, or is too long to format quickly."""
    is_prose = isinstance(answer, str) and len(answer) <= LONGEST_FORMATTED
    return _render(answer) if is_prose else None


@lru_cache(64)
def _render(text: str) -> Markup:
    lines = re.split(r"\r\n?|\n", text)
    tokens = _PARSER.parse(text)
    if _escape_pipes_in_code(tokens, lines):
        tokens = _PARSER.parse("\n".join(lines))
    shown = []
    for block in _blocks(tokens):
        source = "\n".join(lines[slice(*block[0].map or ())])
        # Markdown drops a row's surplus cells and very deep lists. Such a block is left as it is.
        if sum(_letters(token.content + token.info) for token in block) < _letters(source):
            block = [Token("code_block", "code", 0, content=source)]
        shown.append(_PARSER.renderer.render(block, _PARSER.options, {}))
    return Markup("".join(shown))


def _escape_pipes_in_code(tokens: Sequence[Token], lines: list[str]) -> bool:
    """A pipe would end its cell even inside backticks. Says whether any of `lines` changed."""
    before = list(lines)
    for row in (token.map[0] for token in tokens if token.type == "tr_open" and token.map):
        lines[row] = _CODE_SPAN.sub(lambda code: _BARE_PIPE.sub(r"\\|", code[0]), lines[row])
    return lines != before


def _blocks(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """The tokens of each outermost paragraph, table, list and so on."""
    starts = [n for n, token in enumerate(tokens) if token.level == 0 and token.nesting >= 0]
    return (list(tokens[start:end]) for start, end in pairwise([*starts, len(tokens)]))


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))
