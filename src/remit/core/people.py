"""The person who acts."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Person:
    """`verified` says how `name` and `groups` were proved. If it is None, they are only claimed."""

    name: str
    verified: str | None = None
    groups: tuple[str, ...] = ()
