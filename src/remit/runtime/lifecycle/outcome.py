"""How a run stands when it stops."""

from dataclasses import dataclass

from remit.core.messages import Usage
from remit.core.values import Json, JsonObject
from remit.journal.approvals import Approval
from remit.journal.record import RunRecord


@dataclass(frozen=True, slots=True)
class Outcome:
    """`status` is done, failed or waiting. `unknown` lists calls that may or may not have acted."""

    run: str
    status: str
    output: Json
    error: str | None
    failed_delegations: int
    approvals: tuple[Approval, ...]
    unknown: tuple[str, ...]
    usage: Usage
    seconds: float
    on_copy: bool = False

    def to_json(self) -> JsonObject:
        return {
            "run": self.run,
            "status": self.status,
            "output": self.output,
            "error": self.error,
            "failed_delegations": self.failed_delegations,
            "approvals": [approval.to_json() for approval in self.approvals],
            "unknown": list(self.unknown),
            "tokens": self.usage.tokens,
            "dollars": self.usage.dollars,
            "seconds": round(self.seconds, 3),
            "on_copy": self.on_copy,
        }


def outcome_of(record: RunRecord) -> Outcome:
    calls = record.calls.values()
    asked = (c.asked for c in calls if c.asked and not c.answered and c.status == "waiting")
    return Outcome(
        run=record.id,
        status=record.status,
        output=record.output,
        error=record.error,
        failed_delegations=len(record.failed_delegations),
        approvals=tuple(Approval(record.id, "pending", event) for event in asked),
        unknown=tuple(call.id for call in calls if call.status == "unknown"),
        usage=record.usage,
        seconds=record.seconds,
        on_copy=bool(record.root and record.root.changed_a_copy),
    )
