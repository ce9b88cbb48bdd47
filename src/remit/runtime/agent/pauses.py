"""Whether an agent's next turn may come after a provider's short cache has lapsed.

Keeping a prompt for an hour costs more than keeping it for five minutes, and far less than sending
it all again. So Remit asks for the hour only where there is a reason to expect a long pause.
"""

import time
from collections.abc import Sequence
from itertools import pairwise

from remit.fleet.values import Agent
from remit.journal.record import DelegationRecord

_SHORT_CACHE_SECONDS = 300
_RECENT_TURNS = 20


def waits_for_people(agent: Agent) -> bool:
    """Whether its file has some of its calls wait for approval."""
    grant = agent.grant
    asked = any(rule.names(held.tool) for rule in grant.ask for held in grant.held)
    return asked or any(grant.declaration(tool).approval for tool in grant.known_tools)


def has_paused(records: Sequence[DelegationRecord]) -> bool:
    """Whether the conversation has lately paused so long, as for a slow command or a follow-up."""
    times = [turn.at for record in records[-3:] for turn in record.turns[-_RECENT_TURNS:]]
    return any(b - a > _SHORT_CACHE_SECONDS for a, b in pairwise([*times, time.time()]))
