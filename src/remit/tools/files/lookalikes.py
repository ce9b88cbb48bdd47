"""Finding the text or file name that a model meant, where it typed one that only looks the same.

Nothing here is ever used in place of what was typed. The model is told the difference.
"""

import os
import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby, takewhile

from remit.core.text import counted
from remit.workspace.stage.layers import Layer, listing

_SPACES = " \xa0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f"
_INVISIBLE = "\u200b\u2060\ufeff\xad"
_MARKS = ("'\u2018\u2019\u02bc", '"\u201c\u201d', "-\u2010\u2011\u2013\u2014\u2212")
_PLAIN = {ord(char): alike[0] for alike in (_SPACES, *_MARKS) for char in alike[1:]}
_BLANK = rf"[\s{_INVISIBLE}]"
# A run of blanks, or one character with its accents.
_PIECE = re.compile(rf"(?P<blank>{_BLANK}+)|.[\u0300-\u036f\u3099\u309a]*")
_NAMES = {" ": "space", "\t": "tab", "\n": "line break", "\r": "carriage return"}
_LONGEST_COMPARED = 10_000
_MOST_NAMED = 4


def near_match(text: str, wanted: str) -> str | None:
    """Where `text` holds `wanted` but for blanks, quotes, dashes or accents, and how it differs."""
    if len(wanted) > _LONGEST_COMPARED or not wanted.strip():
        return None
    pieces = list(_PIECE.finditer(wanted))
    # Starting only at the beginning of a run of blanks keeps the search linear in its length.
    pattern = rf"(?<!{_BLANK})" * bool(pieces[0]["blank"])
    found = re.search(pattern + "".join(f"({_alike(piece)})" for piece in pieces), text)
    if not found:
        return None
    for number, piece in enumerate(pieces, 1):
        typed, real, start = piece[0], found[number], found.start(number)
        # At either end, the file may have more blanks than were meant to be replaced.
        lines = typed.count("\n") + 1
        if number == 1:
            real = "\n".join(real.split("\n")[-lines:])
            real = real.lstrip(" \t") if typed[0] == "\n" else real
            start = found.end(number) - len(real)
            if real.endswith(typed):
                continue
        elif number == len(pieces):
            real = "\n".join(real.split("\n")[:lines])
            real = real.rstrip(" \t") if typed[-1] == "\n" else real
            if real.startswith(typed):
                continue
        if real != typed:
            same = _shared(real, typed)
            line = text.count("\n", 0, start + same) + 1
            return f"line {line} has {_difference(real[same:], typed[same:])}"
    return None


def twin_of(path: str, layers: Sequence[Layer]) -> str | None:
    """For a path that does not exist: an existing one that looks the same as it or its folder."""
    if path.isascii() and set(path).isdisjoint(" '\"-"):
        return None
    folder, name = os.path.split(path)
    while folder != "/" and not _names_in(folder, layers):
        folder, name = os.path.split(folder)
    names = _names_in(folder, layers)
    if name in names:
        return None
    plain = _plain(name)
    twins = sorted(other for other in names if _plain(other) == plain)
    return os.path.join(folder, twins[0]) if twins else None


def _names_in(folder: str, layers: Sequence[Layer]) -> Sequence[str]:
    try:
        return list(listing(layers, folder))
    except OSError:
        return ()


def _plain(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFC", name).translate(_PLAIN)


def _alike(piece: re.Match[str]) -> str:
    if piece["blank"]:
        return f"{_BLANK}*+"
    marks = next((marks for marks in _MARKS if piece[0] in marks), "")
    forms = {unicodedata.normalize(form, piece[0]) for form in ("NFC", "NFD")}
    return "|".join(map(re.escape, sorted({piece[0], *marks, *forms})))


def _shared(one: str, other: str) -> int:
    """How many characters both begin with."""
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _difference(real: str, typed: str) -> str:
    end = _shared(real[::-1], typed[::-1])
    real, typed = real[: len(real) - end], typed[: len(typed) - end]
    return f"{_named(real)} where old_string has {_named(typed)}"


def _named(text: str) -> str:
    runs = [(char, len(list(run))) for char, run in groupby(text)]
    names = [
        counted(count, _NAMES[char])
        if char in _NAMES
        else f"U+{ord(char):04X} {unicodedata.name(char, '')}".rstrip()
        for char, count in runs[:_MOST_NAMED]
    ]
    return " and ".join(names) + " and more" * (len(runs) > _MOST_NAMED) or "nothing"
