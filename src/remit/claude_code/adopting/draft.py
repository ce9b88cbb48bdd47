"""A commented remit.toml in the making, and what to tell the person who will review it."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from remit.core.text import visible
from remit.core.values import Json
from remit.fleet.lock.text import toml_key, toml_literal

_WIDTH = 100


@dataclass
class Draft:
    """`mode` is the most that the file's permissions may allow."""

    mode: int = 0o666
    lines: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip() + "\n"

    def comment(self, text: str) -> None:
        """Wrapping leaves no line end in `text`, so a name from a file stays in the comment."""
        self.lines += ["", *(f"# {line}" for line in textwrap.wrap(visible(text), _WIDTH - 2))]

    def table(self, *path: str) -> None:
        if not self.lines[-1].startswith("#"):
            self.lines.append("")
        self.lines.append(f"[{'.'.join(map(toml_key, path))}]")

    def set(self, key: str, value: Json) -> None:
        lines = [f"{toml_key(key)} = {toml_literal(value)}"]
        if isinstance(value, list) and len(lines[0]) > _WIDTH:
            lines = [f"{toml_key(key)} = [", *(f"    {toml_literal(v)}," for v in value), "]"]
        self.lines += lines

    def suggest(self, key: str, value: Json) -> None:
        with self.commented_out():
            self.set(key, value)

    @contextmanager
    def commented_out(self) -> Iterator[None]:
        """What is written in the block takes effect only once a person removes its `# `."""
        start = len(self.lines)
        yield
        self.lines[start:] = [line and f"# {line}" for line in self.lines[start:]]
