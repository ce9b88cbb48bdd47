"""From the text that a model wrote to the text for the file, with all that Read did not show.

Read hides line ends, keys and bytes that are not valid, and adds notes. The first are put back
here, and the notes are refused.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import chain

from remit.tools.files.calls import BadArgument
from remit.tools.files.lookalikes import near_match
from remit.tools.files.opening import Unusable
from remit.tools.files.read import CUT, EMPTY, MORE
from remit.tools.files.seen import LARGEST

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_LINE_BREAK = re.compile(r"\r?\n")
_STRAY = re.compile("[\udc80-\udcff]+")
_NOTE = re.compile("|".join(map(re.escape, (f"… {CUT}", MORE, EMPTY))))
_NUMBER = re.compile(r"([0-9]+)\t")
_UNKNOWN = "\ufffd"


class Original:
    """A file's text, in which a byte that is not valid is a lone surrogate."""

    def __init__(self, text: str, keys: Sequence[tuple[str, str]]) -> None:
        self._text, self._masks = text, {mask for _, mask in keys}
        self._keys = [(key, mask) for key, mask in keys if key in text]
        self._has_strays = not text.isascii() and _STRAY.search(text) is not None
        self._ending = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"

    def written(self, content: str) -> str:
        """The whole text, after a Write."""
        self._refuse_numbers(content)
        return self._restored(content, self._text, keeps_returns="\r\n" in content)

    def edited(self, old: str, new: str, *, everywhere: bool) -> tuple[str, int]:
        """The whole text after an Edit, and in how many places it changed."""
        matches = self._matches(old)
        if (first := next(matches, None)) is None:
            raise Unusable(f"does not hold old_string{self._why_not(old)}")
        if not everywhere and next(matches, None):
            raise Unusable("holds old_string more than once; add context, or set replace_all")
        parts, at, size = [], 0, len(self._text)
        replacements: dict[str, str] = {}
        for match in chain([first], matches):
            if match.start() >= at:
                if (found := match[0]) not in replacements:
                    replacements[found] = self._restored(new, found)
                parts += [self._text[at : match.start()], replacements[found]]
                at, size = match.end(), size + len(parts[-1]) - len(found)
            if size > LARGEST:
                raise too_large()
        return "".join([*parts, self._text[at:]]), len(parts) // 2

    def _why_not(self, old: str) -> str:
        text, old = (each.replace("\r\n", "\n") for each in (self._shown(self._text), old))
        if difference := near_match(text, old):
            return f", but nearly does: {difference}"
        return "; copy it exactly, without line numbers"

    def _matches(self, old: str) -> Iterator[re.Match[str]]:
        """Where the text, as Read shows it, holds `old`. No match begins or ends inside a key."""
        pattern = r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, _LINE_BREAK.split(old)))
        for mask in {mask for _, mask in self._keys}:
            forms = [mask, *(key for key, its in self._keys if its == mask)]
            pattern = pattern.replace(re.escape(mask), f"(?:{'|'.join(map(re.escape, forms))})")
        if self._has_strays:
            pattern = pattern.replace(_UNKNOWN, f"(?:{_UNKNOWN}|[\udc80-\udcff]{{1,3}})")
        spans = (
            found.span()
            for key, _ in self._keys
            for found in re.finditer(re.escape(key), self._text)
        )
        inside = {at for start, end in spans for at in range(start + 1, end)}
        regex, at = re.compile(pattern), 0
        while match := regex.search(self._text, at):
            if inside.isdisjoint(match.span()):
                yield match
            at = match.start() + 1

    def _restored(self, new: str, replaced: str, *, keeps_returns: bool = False) -> str:
        """A line that is as Read showed it gets back its own bytes and its own end."""
        if (note := _NOTE.search(new)) and note[0] not in self._text:
            raise BadArgument(
                f"'{note[0].lstrip('… ')}' is a note from Read, and no part of the file; "
                "use Edit to change only what you mean to"
            )
        olds: dict[str, deque[tuple[str, str]]] = defaultdict(deque)
        is_mixed = 0 < self._text.count("\r\n") < self._text.count("\n")
        if self._keys or self._has_strays or is_mixed:
            for body, ending in _lines(replaced):
                olds[self._shown(body)].append((body, ending))
        elif _UNKNOWN not in new and not any(mask in new for mask in self._masks):
            return new if keeps_returns else _LINE_BREAK.sub(self._ending, new)
        lines = list(_lines(new))
        counts = Counter(body for body, _ in lines)
        # Lines that look alike but differ can be told apart only by their order.
        doubtful = {s for s, same in olds.items() if len(same) != counts[s] and len(dict(same)) > 1}
        parts = []
        for body, ending in lines:
            if (same := olds.get(body)) and body not in doubtful:
                body, own = same.popleft() if len(same) > 1 else same[0]
            else:
                body, own = self._unmasked(body, replaced), ""
            parts += [body, ending if keeps_returns or not ending else own or self._ending]
        return "".join(parts)

    def _shown(self, line: str) -> str:
        for key, mask in self._keys:
            line = line.replace(key, mask)
        if self._has_strays:
            return line.encode(errors="surrogateescape").decode(errors="replace")
        return line

    def _unmasked(self, line: str, replaced: str) -> str:
        if self._has_strays and _UNKNOWN in line:
            raise BadArgument(
                f"{_UNKNOWN} stands for bytes that are not valid text; use Edit, and leave it out"
            )
        for mask in (mask for mask in self._masks if mask in line):
            meanings = self._meanings(mask, replaced) or self._meanings(mask, self._text)
            if not meanings:
                raise BadArgument(
                    f"{mask} stands for a key that is hidden from you, and that this file does not "
                    "hold; leave it out"
                )
            if len(meanings) > 1:
                raise BadArgument(
                    f"{mask} stands for different texts in this file; use Edit, and leave it out"
                )
            line = line.replace(mask, meanings[0])
        return line

    def _meanings(self, mask: str, text: str) -> list[str]:
        """All that Read shows as `mask` in `text`, where the mask itself may be written too."""
        found = [mask] if mask in text else []
        for key, its in self._keys:
            found += [key] if its == mask and key in text else []
            text = text.replace(key, its)
        return found

    def _refuse_numbers(self, content: str) -> None:
        """Lines that count up from 1, and without their numbers are the file's, are Read's own."""
        lines = content.splitlines()
        lines = lines[1:] if lines and not _NUMBER.match(lines[0]) else lines
        if lines and all(line.startswith(f"{n}\t") for n, line in enumerate(lines, 1)):
            olds = {body for body, _ in _lines(self._text)}
            if 2 * sum(line.partition("\t")[2] in olds for line in lines) >= len(lines):
                raise BadArgument("the line numbers are from Read; leave them out")


def too_large() -> Unusable:
    return Unusable(f"would be larger than the limit of {LARGEST >> 20} MiB")


def _lines(text: str) -> Iterator[tuple[str, str]]:
    for line in _LINE.findall(text):
        ending = "\r\n" if line.endswith("\r\n") else "\n" if line.endswith("\n") else ""
        yield line.removesuffix(ending), ending
