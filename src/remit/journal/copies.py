"""Which private copy a delegation works on. A `chain` leads from the root down to it.

Below an agent on a copy, nobody changes real files. A nested fleet whose workspace lies inside that
copy works on it too. Any other workspace gets one copy, for all delegations below that agent.
"""

from collections.abc import Sequence
from typing import NamedTuple

from remit.core.values import digest
from remit.journal.events import Delegated
from remit.policy.patterns import below


class NamedCopy(NamedTuple):
    """`top` is the folder that it is a copy of."""

    name: str
    top: str


def copy_of(chain: Sequence[Delegated]) -> NamedCopy | None:
    copied = [(each.copy_name or each.id, each.workspace) for each in chain if each.copy]
    name = next((name for name, top in copied if top == chain[-1].workspace), None)
    return next((NamedCopy(*each) for each in copied if each[0] == name), None)


def inherited_name(chain: Sequence[Delegated], workspace: str) -> str:
    """The `copy_name` of a child of `chain` that works in `workspace`, if it needs one."""
    above = [each for each in chain if each.copy]
    if not above or any(each.workspace == workspace for each in above):
        return ""
    holders = (each for each in above if below(workspace, each.workspace))
    own = f"{above[0].id}-{digest(workspace)[:8]}"
    return next((each.copy_name or each.id for each in holders), own)


def owner_of(name: str) -> str:
    """The delegation with which the copy of that name began, and ends."""
    return name.partition("-")[0]
