"""Where a backend cannot mount, the mirror has a path of its own. This translates between the two.

A path is translated on its way in, and text that only mentions one is not. On the way out, every
mention of the mirror is.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from remit.core.values import Json, JsonObject

# A path begins a word, or follows an option such as -I. In "$HOME"/app, /app does not begin one.
_BEGINS = r"""(?:(?<![^\s=:,'"`(<>|;&!@\[])(?<![\w})]['"])|(?<=file://)|(?<=\s-[A-Za-z])"""
_BEGINS += r"|(?<=^-[A-Za-z]))"
_ENDS = r"(?![\w.+@~-])"
# A word of a shell script, or a sign that ends a command. A stray quote stands for itself.
_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s|&;()<>`])+|[|&;()`\n]""", re.DOTALL)
_ENDS_COMMAND = frozenset("|&;()`\n")
# The first operand of each is a pattern, to be matched against text that names the real path.
_MATCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "sed", "awk"})
_GIVES_PATTERN = re.compile(r"-[A-Za-z]*e|--regexp|--expression").fullmatch
_TAKES_VALUE = frozenset({"-A", "-B", "-C", "-m", "-g", "-t", "--glob", "--type", "--include"})
_NO_PATTERN = frozenset({"-f", "--file", "--files"})
_ASKS_FOLDER = re.compile(r"\b(PWD|pwd|realpath|readlink|show-toplevel)\b").search
# A variable or a command's output, outside single quotes.
_EXPANDS = re.compile(r"""(?:'[^']*'|"[^"$`]*"|[^'"$`])*(?:"[^"$`]*)?(?:\$(?:[\w{(]|$)|`)""").match
_OTHER_FOLDER = (
    "here $PWD is the path of a copy of the workspace, though output shows the real one. A pattern "
    "made from it misses the real path in a file; to find that, write the path out"
)
_CUT_UP = (
    "{} is part of the path of a copy of the workspace, on which commands work here. In a plain "
    "shell this output would differ; use relative paths"
)
_LARGEST_TEXT = 2 << 20
# Programs, libraries and compilers' caches, which have no checksum and do not mind more slashes.
_COMPILED = re.compile(rb"\x7fELF|!<arch>\n|rust\0\0\0|RSIC|..\r\n[\0-\3]\0\0\0", re.DOTALL)
_BLOCK = 1 << 20


class NamesMirror(Exception):
    """A file holds the mirror's path in a form that cannot be translated."""


class Relocation(NamedTuple):
    """Each of `areas` lies at `prefix` + its path. What lies below `fixed` stays where it is."""

    prefix: str = ""
    areas: Sequence[str] = ()
    fixed: Sequence[str] = ()

    @property
    def mark(self) -> str:
        """The mirror's own name. It survives in a path that is escaped, shortened or relative."""
        return os.path.basename(self.prefix)

    def inward(self, text: str) -> str:
        """`text` with each mention of an area changed to where the command finds it."""
        if not self.prefix or not any(area in text for area in self.areas):
            return text
        moving, staying = ("|".join(map(re.escape, each)) for each in (self.areas, self.fixed))
        pattern = f"{_BEGINS}(?!{staying or '(?!)'})(?=(?:{moving}){_ENDS})"
        return re.sub(pattern, lambda _: self.prefix, text)

    def outward(self, text: str) -> str:
        if not self.prefix:
            return text
        # Where a name follows at once, a program has cut the path up, and it stays for all to see.
        return re.sub(rf"{re.escape(self.prefix)}(/|(?![\w.-]*\w))", "/", text)

    def order(self, order: JsonObject) -> JsonObject:
        """A process's order, with the paths in its commands and its variables translated."""
        if not self.prefix:
            return order
        variables = {name: self.inward(value) for name, value in order["environment"].items()}
        order = {**order, "environment": variables}
        match order:
            case {"argv": [shell, "-c", *options, script]} if shell in ("bash", "sh"):
                order["argv"] = [shell, "-c", *self._words(options), self._script(script)]
            case {"argv": argv}:
                order["argv"] = self._words(argv)
            case {"script": script}:
                order["script"] = self.all_inward(script)
        return order

    def all_inward(self, value: Json) -> Json:
        """Each string in `value` that is a path, translated."""
        if isinstance(value, dict):
            return {key: self.all_inward(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            is_command = all(isinstance(each, str) for each in value)
            return self._words(value) if is_command else [*map(self.all_inward, value)]
        return self._word(value) if isinstance(value, str) else value

    def _script(self, script: str) -> str:
        words = iter(self._words(_WORD.findall(script)))
        return _WORD.sub(lambda _: next(words), script)

    def _words(self, words: Sequence[str]) -> list[str]:
        return [word if is_pattern else self._word(word) for word, is_pattern in _marked(words)]

    def notes_on(self, argv: Sequence[str]) -> list[str]:
        """A pattern that a shell makes from `$PWD` names the mirror, which real files do not."""
        match argv:
            case ["bash" | "sh", "-c", *_, script] if self.prefix and _ASKS_FOLDER(script):
                words = _marked(_WORD.findall(script))
                if any(is_pattern and _EXPANDS(word) for word, is_pattern in words):
                    return [_OTHER_FOLDER]
        return []

    def notes_on_output(self, output: str) -> list[str]:
        """`output` has been translated."""
        return [_CUT_UP.format(self.mark)] if self.prefix and self.mark in output else []

    def _word(self, word: str) -> str:
        """What comes after a space in a word is prose or a pattern, and stays as it is."""
        found = [word.index(area) for area in self.areas if area in word]
        return word if not found or re.search(r"\s", word[: min(found)]) else self.inward(word)

    def content_inward(self, file: BinaryIO, is_generated: Callable[[], bool]) -> bytes | None:
        """What a real file must hold in the mirror, or None if it can be copied as it is."""
        if not self.prefix:
            return None
        areas, prefix = [*map(os.fsencode, self.areas)], os.fsencode(self.prefix)
        if _COMPILED.match(file.read(8)):
            padding = b"/" * len(prefix)
            content = _if_it_holds(file, [padding + area for area in areas])
            for area in areas:
                content = content and content.replace(padding + area, prefix + area)
            return content
        is_small = os.fstat(file.fileno()).st_size <= _LARGEST_TEXT
        content = _if_it_holds(file, areas) if is_small else None
        if content and b"\0" not in content and is_generated():
            return os.fsencode(self.inward(os.fsdecode(content)))
        return None

    def content_outward(self, file: BinaryIO) -> bytes | None:
        """What a command's file must hold once it leaves the mirror, or None if it can go as it is.

        Nothing may shift in a compiled file, so there the mirror's path becomes as many slashes.
        """
        prefix = os.fsencode(self.prefix)
        if not prefix:
            return None
        content = _if_it_holds(file, [mark := os.fsencode(self.mark)])
        if content and _COMPILED.match(content):
            return content.replace(prefix, b"/" * len(prefix))
        if content and b"\0" not in content:
            content = os.fsencode(self.outward(os.fsdecode(content)))
        if (content and mark in content) or _packs(file, mark):
            raise NamesMirror
        return content


def _packs(file: BinaryIO, mark: bytes) -> bool:
    from remit.fs.archives import packs

    return packs(file, mark)


def _marked(words: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each word, and whether it is the pattern of a program such as grep."""
    is_matcher = awaits_pattern = False
    for last, word in pairwise(["", *words]):
        is_operand = not word.startswith("-") and last not in _TAKES_VALUE
        is_pattern = (awaits_pattern and is_operand) or (is_matcher and bool(_GIVES_PATTERN(last)))
        yield word, is_pattern
        if is_pattern or word in _NO_PATTERN:
            awaits_pattern = False
        elif word in _ENDS_COMMAND or word in _MATCHERS:
            is_matcher = awaits_pattern = word in _MATCHERS


def _if_it_holds(file: BinaryIO, marks: Sequence[bytes]) -> bytes | None:
    """The whole content, if one of `marks` is in it."""
    file.seek(0)
    window, overlap = b"", max(map(len, marks))
    while block := file.read(_BLOCK):
        window = window[-overlap:] + block
        if any(mark in window for mark in marks):
            file.seek(0)
            return file.read()
    return None
