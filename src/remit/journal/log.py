"""A run as the JSON Lines of `remit log RUN --json`: one for each delegation, call and act."""

from collections.abc import Iterator

from remit.core.values import JsonObject
from remit.journal.record import CallRecord, DelegationRecord, RunRecord


def log_lines(record: RunRecord) -> Iterator[JsonObject]:
    for delegation in record.delegations.values():
        yield _delegation(delegation)
        yield from map(_call, delegation.calls)
    for acted in record.acts:
        who = {"by": acted.by, "verified": acted.verified, "at": acted.at}
        yield {"type": "act", "id": record.id, "agent": None, "status": acted.act, **who}


def _delegation(delegation: DelegationRecord) -> JsonObject:
    began, returned, usage = delegation.began, delegation.returned, delegation.usage
    return {
        "type": "delegation",
        "id": began.id,
        "agent": began.agent,
        "parent": began.parent,
        "call": began.call,
        "brief": began.brief,
        "facts": [fact.text for fact in began.facts],
        "offered": began.offered,
        "grant": began.grant,
        "status": delegation.status,
        "answer": returned.answer if returned else None,
        "error": delegation.error,
        "turns": len(delegation.turns),
        "tokens": usage.tokens,
        "dollars": usage.dollars,
        "at": began.at,
    }


def _call(call: CallRecord) -> JsonObject:
    answered, ended = call.answered, call.ended
    trusted = [origin.to_json() for origin in call.started.trusted] if call.started else []
    return {
        "type": "call",
        "id": call.id,
        "agent": call.delegation.agent,
        "delegation": call.delegation.id,
        "tool": call.call.tool,
        "arguments": call.call.arguments,
        "rule": call.rule,
        "approval": call.asked.approval if call.asked else None,
        "answered_by": answered.by if answered else None,
        "reason": call.reason,
        "status": call.status,
        "executed": call.executed,
        "result": ended.text if ended and call.executed else None,
        "labels": sorted(ended.labels) if ended else [],
        "changed": ended.changed if ended else [],
        "at": call.at,
        **({"git": ended.git} if ended and ended.git else {}),
        **({"verified": answered.verified} if answered and answered.verified else {}),
        **({"requests": [each._asdict() for each in call.exchanges]} if call.sent else {}),
        **({"trusted": trusted} if trusted else {}),
    }
