"""How often each agent is denied each tool, and whether it then failed."""

import time
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from typing import Literal, NamedTuple

from remit.core.messages import Call
from remit.core.values import JsonObject
from remit.journal.denials import (
    Denial,
    delegations_by_agent,
    denial_counts,
    denials_between,
    latest_denials,
    runs_with_denials,
)
from remit.journal.events import Ended
from remit.journal.history import call_of, fleets_run
from remit.journal.journal import Journal
from remit.journal.writes import NETWORK, path_key

_DAY = 86_400


@dataclass(frozen=True, slots=True)
class DenialRate:
    """Of an agent's `delegations`, some were denied `tool`, in `denials` calls altogether.

    Those are counted by how they ended: `stray` succeeded, `gap` failed, `open` have not ended,
    and `cancelled` never will. With `granted`, the fleet now allows what the gaps asked for.
    With `unchecked`, nothing judges the agent's answers, so a `stray` may as well have given up.
    """

    fleet: str
    path: str
    agent: str
    tool: str
    denials: int
    delegations: int
    stray: int
    gap: int
    open: int
    cancelled: int
    granted: bool = False
    unchecked: bool = False

    @property
    def denied(self) -> int:
        return self.stray + self.gap + self.open + self.cancelled

    @property
    def rate(self) -> float:
        return self.denied / self.delegations

    @property
    def kind(self) -> Literal["gap", "granted", "stray", "open", "cancelled"]:
        if self.gap:
            return "granted" if self.granted else "gap"
        return "stray" if self.stray else "open" if self.open else "cancelled"

    @property
    def verdict(self) -> str:
        return "unchecked" if self.kind == "stray" and self.unchecked else self.kind

    @property
    def endings(self) -> str:
        went_on = "answered, perhaps to give up" if self.unchecked else "succeeded anyway"
        ends = {went_on: self.stray, "failed": self.gap, "not over": self.open}
        ends["cancelled"] = self.cancelled
        return ", ".join(f"{count:,} {end}" for end, count in ends.items() if count)

    def to_json(self) -> JsonObject:
        return {**asdict(self), "rate": self.rate, "kind": self.kind}


class DeniedCall(NamedTuple):
    """With `failed`, its delegation is known to have failed."""

    run: str
    ended: Ended
    call: Call
    failed: bool = False

    @property
    def asked(self) -> JsonObject:
        """The arguments, or the request that a command of this call was refused."""
        return {"request": self.ended.text} if self.ended.tool == NETWORK else self.call.arguments

    def to_json(self) -> JsonObject:
        why = {"reason": self.ended.text, "at": self.ended.at, "failed": self.failed}
        return {"run": self.run, "call": self.call.id, "arguments": self.call.arguments, **why}


def denial_rates(journal: Journal) -> list[DenialRate]:
    """Gaps come first, and then the highest rates. Fleets are told apart by their paths."""
    counts: defaultdict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for key, agent, tool, outcome, delegations, calls in denial_counts(journal):
        counts[key, agent, tool].update({outcome: delegations, "calls": int(calls)})
    # Read second, so that a run that goes on meanwhile cannot push a rate above 1.
    fleets = fleets_run(journal)
    totals = {key: delegations_by_agent(journal, key) for key in {key for key, _, _ in counts}}
    rates = [
        DenialRate(
            *(fleets[key].fleet, fleets[key].path, agent, tool),
            *(count["calls"], totals[key][agent], count["done"], count["failed"]),
            *(count["open"], count["cancelled"]),
        )
        for (key, agent, tool), count in counts.items()
    ]
    return sorted(rates, key=lambda r: (-r.gap / r.delegations, -r.rate, r.path, r.agent, r.tool))


def latest_of(journal: Journal, rate: DenialRate, most: int, *, failed: bool) -> list[Denial]:
    """Newest first. With `failed`, only the denials whose delegations failed."""
    return latest_denials(journal, path_key(rate.path), rate.agent, rate.tool, most, failed=failed)


def telling_calls(journal: Journal, rate: DenialRate, most: int) -> list[DeniedCall]:
    """The latest calls after which a delegation failed, and then the latest others."""
    gaps = latest_of(journal, rate, most, failed=True) if rate.gap else []
    others = [each for each in latest_of(journal, rate, most, failed=False) if each not in gaps]
    return [
        DeniedCall(run, ended, call_of(journal, run, ended.id), failed=place < len(gaps))
        for place, (run, ended) in enumerate([*gaps, *others][:most])
    ]


def denied_calls(
    journal: Journal, fleet_key: str, agent: str, tool: str, most: int, *, skip: int = 0
) -> list[DeniedCall]:
    """Newest first. `fleet_key` is the `path_key` of the fleet's path."""
    endings = latest_denials(journal, fleet_key, agent, tool, most, skip=skip)
    return [DeniedCall(run, ended, call_of(journal, run, ended.id)) for run, ended in endings]


def denied_runs(journal: Journal, rate: DenialRate) -> list[str]:
    """The ids of all runs with a denial of `rate`, newest first."""
    return runs_with_denials(journal, path_key(rate.path), rate.agent, rate.tool)


def denials_per_day(journal: Journal, days: int = 30) -> list[tuple[date, int]]:
    """The count for each of the last `days` days in UTC, ending with today."""
    today = int(time.time() // _DAY)
    # Databases round differently, so each day is asked for by its bounds.
    return [
        (date(1970, 1, 1) + timedelta(day), denials_between(journal, day * _DAY, (day + 1) * _DAY))
        for day in range(today - days + 1, today + 1)
    ]
