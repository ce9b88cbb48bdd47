"""Who may answer a call that waits."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from remit.core.errors import RemitError
from remit.core.people import Person
from remit.policy.builtins import WRITERS
from remit.policy.rules import Rule

EVERY_TOOL = "*"
_ENTRY = re.compile(
    r"(?P<kind>group|sub):\s*(?P<name>[^\s,][^,]*)|(\*|[^\s@*:<>,]+)@[^\s@*:<>,]+", re.I
)


class Approvers(NamedTuple):
    """One key of `[approvers]`. `tool` may also be a whole MCP server, or EVERY_TOOL."""

    tool: str
    people: tuple[str, ...]


def parse_entry(text: str) -> str:
    """One entry of a list of people, in the form in which it is stored and compared."""
    if not (match := _ENTRY.fullmatch(text := text.strip())):
        raise RemitError(f"'{text}' is not a mail address, *@DOMAIN, group:NAME or sub:ID")
    return f"{match['kind'].lower()}:{match['name']}" if match["kind"] else _lowered(text)


def is_listed(person: Person, people: Sequence[str]) -> bool:
    """A name or a group that is only claimed is on no list."""
    if person.verified is None:
        return False
    own = {f"group:{group}" for group in person.groups}
    if person.name.startswith("sub:"):
        own.add(person.name)
    elif "@" in person.name and ":" not in person.name:
        address = _lowered(person.name)
        own |= {address, "*@" + address.rpartition("@")[2]}
    return not own.isdisjoint(people)


def lists_for(
    approvers: Iterable[Approvers], tool: str, *, keeps_changes: bool
) -> tuple[tuple[str, ...], ...]:
    """The lists on each of which a person must be, to answer a call of `tool`.

    Write, Edit and a command's held changes can all change the same file, so they count as one.
    """
    tools = (tool, *WRITERS) if keeps_changes or tool in WRITERS else (tool,)
    named = (
        each.people
        for each in approvers
        if each.tool == EVERY_TOOL or any(map(Rule(each.tool).names, tools))
    )
    return tuple(dict.fromkeys(named))


def may_answer(person: Person, lists: Iterable[Sequence[str]]) -> bool:
    return all(is_listed(person, people) for people in lists)


def in_words(lists: Iterable[Sequence[str]]) -> str:
    return ", who is also ".join(" or ".join(people) for people in lists)


def _lowered(address: str) -> str:
    """Only ASCII, since `str.lower` would turn the Kelvin sign of another address into a k."""
    return re.sub("[A-Z]+", lambda match: match[0].lower(), address)
