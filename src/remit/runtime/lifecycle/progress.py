"""The events that a program sees of a run. They are public, unlike those of the journal."""

from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias

from remit.core.messages import Delta
from remit.core.values import Json, JsonObject
from remit.journal import events
from remit.journal.approvals import Approval
from remit.journal.record import DelegationRecord, RunRecord
from remit.policy.actions import Delegate


@dataclass(frozen=True, slots=True)
class _Fields:
    def to_json(self) -> JsonObject:
        return asdict(self)


@dataclass(frozen=True, slots=True)
class DelegationEvent(_Fields):
    """A delegation is `running`, `done` or `failed`."""

    type: Literal["delegation"] = field(default="delegation", init=False)
    id: str
    agent: str
    parent: str | None
    status: str
    brief: Json
    answer: Json
    error: str | None


@dataclass(frozen=True, slots=True)
class CallEvent(_Fields):
    """A call of a tool is `running`, or has ended with a `result`."""

    type: Literal["call"] = field(default="call", init=False)
    id: str
    agent: str
    delegation: str
    tool: str
    arguments: JsonObject
    status: str
    result: str | None


@dataclass(frozen=True, slots=True)
class TextEvent(_Fields):
    """More of what a model writes. With `restart`, its reply so far is void and begins anew."""

    type: Literal["text"] = field(default="text", init=False)
    agent: str
    delegation: str
    text: str
    restart: bool = False


@dataclass(frozen=True, slots=True)
class ApprovalEvent:
    """A call or a question has begun to wait for a person."""

    type: Literal["approval"] = field(default="approval", init=False)
    approval: Approval

    def to_json(self) -> JsonObject:
        return {"type": self.type, "approval": self.approval.to_json()}


RunEvent: TypeAlias = DelegationEvent | CallEvent | TextEvent | ApprovalEvent


class Translator:
    """Turns the journal's events, and the pieces of a reply, into those above."""

    def __init__(self) -> None:
        # The delegations whose reply under way has come in pieces.
        self._streaming: set[str] = set()

    def of_delta(self, delegation: DelegationRecord, delta: Delta) -> list[RunEvent]:
        if delta.kind == "text":
            self._streaming.add(delegation.id)
            return [TextEvent(delegation.agent, delegation.id, delta.text)]
        if delta.kind == "restart" and delegation.id in self._streaming:
            self._streaming.remove(delegation.id)
            return [TextEvent(delegation.agent, delegation.id, "", restart=True)]
        return []

    def of_event(self, record: RunRecord, event: events.Event) -> list[RunEvent]:
        match event:
            case events.Delegated() | events.Returned():
                return [_delegation(record.delegations[event.id])]
            case events.Stopped():
                return [_delegation(record.delegations[failed]) for failed in event.failures]
            case events.Replied() if event.id in self._streaming:
                self._streaming.remove(event.id)
            case events.Replied() if event.reply.text:
                return [TextEvent(event.agent, event.id, event.reply.text)]
            case events.Asked():
                return [ApprovalEvent(Approval(record.id, "pending", event))]
            case events.Started() if any(isinstance(a, Delegate) for a in event.actions):
                pass
            case events.Started() | events.Ended() if not (call := record.calls[event.id]).child:
                made = (call.id, event.agent, call.delegation.id, event.tool, call.call.arguments)
                return [CallEvent(*made, call.status, call.ended.text if call.ended else None)]
        return []


def _delegation(part: DelegationRecord) -> DelegationEvent:
    began, answer = part.began, part.returned.answer if part.returned else None
    status = "failed" if part.error else "done" if part.returned else "running"
    return DelegationEvent(
        part.id, part.agent, began.parent, status, began.brief, answer, part.error
    )
