"""Where a backend cannot mount, the mirror has a path of its own. This hides the difference."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from remit.core.values import Json

# A path begins a word, or follows an option such as -I. In "$HOME"/app, /app does not begin one.
_BEGINS = r"""(?:(?<![^\s=:,'"`(<>|;&!@\[])(?<![\w})]['"])|(?<=file://)|(?<=\s-[A-Za-z]))"""
_ENDS = r"(?![\w.+@~-])"


class Relocation(NamedTuple):
    """Each of `areas` lies at `prefix` + its path. What lies below `fixed` stays where it is."""

    prefix: str = ""
    areas: Sequence[str] = ()
    fixed: Sequence[str] = ()

    def inward(self, text: str) -> str:
        """`text` with each mention of an area changed to where the command finds it."""
        if not self.prefix:
            return text
        moving, staying = ("|".join(map(re.escape, each)) for each in (self.areas, self.fixed))
        pattern = f"{_BEGINS}(?!{staying or '(?!)'})(?=(?:{moving}){_ENDS})"
        return re.sub(pattern, lambda _: self.prefix, text)

    def outward(self, text: str) -> str:
        return text.replace(f"{self.prefix}/", "/") if self.prefix else text

    def all_inward(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self.all_inward(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.all_inward(each) for each in value]
        return self.inward(value) if isinstance(value, str) else value
