"""What a person is asked to approve, and what their answer is bound to."""

from collections.abc import Sequence
from dataclasses import dataclass
from secrets import token_hex

from remit.core.values import Json, JsonObject, Labels, digest
from remit.gate.recorder import Recorder
from remit.journal.events import Asked, Fact, Origin
from remit.journal.record import CallRecord
from remit.policy.actions import Access, Action
from remit.policy.approvers import lists_for
from remit.policy.builtins import READERS, WRITERS
from remit.policy.decision import Policy
from remit.policy.verdicts import Decision

_CHANGED = "what the call would do has changed since it was approved"


@dataclass(frozen=True, slots=True)
class Briefing:
    """All that a delegation passes down."""

    brief: Json
    facts: tuple[Fact, ...]


@dataclass(frozen=True, slots=True)
class Proposal:
    """A call, with all that its arguments only point to."""

    call: CallRecord
    arguments: JsonObject
    actions: Sequence[Action]
    patch: str | None = None
    basis: Json = None
    is_question: bool = False
    facts: tuple[Fact, ...] = ()
    schema: Json = None
    concern: str | None = None

    @property
    def digest(self) -> str:
        """This is stored, so a change to what it covers needs a migration."""
        agent, call = self.call.delegation.agent, self.call.call
        linked = [a.path for a in self.actions if isinstance(a, Access) and a.link]
        return digest([agent, call.tool, call.arguments, self.patch, linked, self.basis])


def question(
    proposal: Proposal,
    decision: Decision,
    policy: Policy,
    recorder: Recorder,
    labels: Labels,
    untrusted: tuple[Origin, ...],
) -> Asked:
    call, tool = proposal.call, proposal.call.call.tool
    reason = _CHANGED if call.asked else decision.reason
    paths = [action.path for action in proposal.actions if isinstance(action, Access)]
    if tool in (*READERS, *WRITERS) and len(set(paths)) > 1:
        reason += f"; a link leads the path to '{policy.places.shown(paths[-1])}'"
    earlier = [record.root for record in recorder.earlier if record.root]
    return Asked(
        call.id,
        call.delegation.agent,
        approval="a" + token_hex(6),
        tool=tool,
        arguments=proposal.arguments,
        patch=proposal.patch,
        briefs=tuple((part.agent, part.began.brief) for part in (*earlier, *call.delegation.chain)),
        labels=labels,
        rule=decision.rule,
        reason=reason,
        digest=proposal.digest,
        facts=proposal.facts,
        kind="question" if proposal.is_question else "approval",
        untrusted=untrusted,
        approvers=approvers_of(call, policy),
        workspace=policy.places.workspace,
    )


def approvers_of(call: CallRecord, policy: Policy) -> tuple[tuple[str, ...], ...]:
    return lists_for(policy.grant.approvers, call.call.tool, keeps_changes=bool(call.paused))
