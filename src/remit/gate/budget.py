"""The limits of a whole run. They are counted from its record, so they hold across resumes."""

import asyncio
from collections import defaultdict

from remit.core.errors import RemitError
from remit.core.messages import Usage
from remit.fleet.values import Fleet
from remit.gate.recorder import Recorder
from remit.journal.record import CallRecord, DelegationRecord


class RunFailedError(RemitError):
    """Stops the whole tree, which can be resumed."""


class LimitError(RunFailedError):
    """The run as a whole has reached a limit, so no one delegation has failed."""


class Budget:
    def __init__(self, fleet: Fleet, recorder: Recorder) -> None:
        self._limits = limits = fleet.limits
        self._ceilings = fleet.ceilings
        self._recorder = recorder
        self._record = record = recorder.record
        # Model requests and tool calls hold a slot. A parent that waits for a child does not.
        self.slots = asyncio.Semaphore(limits.parallel)
        # Once set, no new turn or call starts. Those under way end and are recorded.
        self.failure: RunFailedError | None = None
        # The error of each delegation that has stopped the run.
        self.failures: dict[str, str] = {}
        self._claimed: defaultdict[str, set[str]] = defaultdict(set)
        for call in record.calls.values():
            if call.executed or (call.asked and not call.ended):
                self._claimed[call.call.tool].add(call.id)

    def seconds_left(self) -> float | None:
        """Raises if none are: a call that started now would only end as `unknown`."""
        if (most := self._limits.seconds) is None:
            return None
        if self._record.seconds >= most:
            raise over_limit("seconds", most)
        return most - self._record.seconds

    def claim(self, call: CallRecord) -> str | None:
        """Count `call` against `limits.calls`, or say why it cannot be."""
        tool = call.call.tool
        if (most := self._limits.calls.get(tool)) is None:
            return None
        claimed = self._claimed[tool]
        if call.id not in claimed and len(claimed) >= most:
            return f"the run has reached its limit of calls to {tool} (limits.calls: {most})"
        claimed.add(call.id)
        return None

    def refund(self, call: CallRecord) -> None:
        """A call that never started does not count."""
        self._claimed[call.call.tool].discard(call.id)

    def refuses_child(self, parent: DelegationRecord) -> str | None:
        if len(parent.chain) > self._limits.depth:
            return f"the run has reached its depth limit (limits.depth: {self._limits.depth})"
        if len(self._record.delegations) > self._limits.delegations:
            most = self._limits.delegations
            return f"the run has reached its limit of delegations (limits.delegations: {most})"
        return None

    def fail(self, delegation: DelegationRecord, failure: RunFailedError) -> None:
        """Stop the run. A delegation that only met the failure of another is not blamed."""
        if failure is not self.failure and not isinstance(failure, LimitError):
            self.failures[delegation.id] = str(failure)
        self.failure = self.failure or failure

    async def check_spending(self) -> None:
        usage, limits = self._record.usage, self._limits
        if limits.tokens is not None and usage.tokens >= limits.tokens:
            raise over_limit("tokens", limits.tokens)
        if limits.dollars is not None and (usage.dollars or 0) >= limits.dollars:
            raise over_limit("dollars", limits.dollars)
        if (most := limits.dollars_per_day) is None:
            return
        spent = await self._recorder.spent_today()
        for ceiling in self._ceilings:
            # A ceiling counts all fleets together, or a copy of a fleet would get a new day.
            if ceiling.dollars_per_day and spent.by_all >= ceiling.dollars_per_day:
                more = f"the fleets would spend more than {ceiling.dollars_per_day:g} dollars today"
                refusal = ceiling.refusal(more, "dollars_per_day")
                raise LimitError(f"{refusal}; resume after midnight UTC")
        if spent.by_fleet >= most:
            raise LimitError(
                f"the fleet has spent its dollars for today (limits.dollars_per_day: {most}); "
                "resume after midnight UTC, or with a higher limit"
            )

    def check_measured(self, usage: Usage, model: str) -> None:
        """What has no price cannot be counted, so the run must not go on spending it."""
        if self._limits.dollars_per_day is not None and usage.dollars is None and usage.tokens:
            raise LimitError(
                f"limits.dollars_per_day cannot be enforced: {model} did not state its cost"
            )


def over_limit(name: str, value: float | None) -> LimitError:
    return LimitError(
        f"the run reached its limit of {name} (limits.{name}: {value}); "
        "raise it in remit.toml and resume to go on"
    )
