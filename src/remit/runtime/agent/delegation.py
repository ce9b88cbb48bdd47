"""Starting and ending delegations: only a brief and facts go down, and only an answer comes up."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from remit.core.values import Effect, Json, Label, Labels, as_text
from remit.journal import events
from remit.journal.copies import inherited_name
from remit.journal.events import ROOT, Fact
from remit.journal.record import CallRecord, DelegationRecord
from remit.journal.runs import RunRequest
from remit.policy.flow import carries_no_text, merged, passed_to
from remit.runtime.agent.context import AgentContext
from remit.runtime.run import Run
from remit.runtime.team import Member

Work: TypeAlias = Callable[[AgentContext], Awaitable[None]]
_ON_A_COPY = (
    "\n[Remit: its changes, commits included, are on a private copy. You and your other delegates "
    "do not see them until the user runs `remit apply`]"
)
_LASTING = frozenset({Effect.WRITE, Effect.SEND, Effect.STATE})


def begin(
    run: Run,
    member: Member,
    delegation: str,
    brief: Json,
    *,
    parent: DelegationRecord | None = None,
    call: str | None = None,
    facts: tuple[Fact, ...] = (),
    labels: Labels | None = None,
    from_user: bool = False,
) -> DelegationRecord:
    agent = member.agent.name
    preface, preface_labels = member.preface()
    earlier = [record.root for record in run.recorder.earlier if record.root and not parent]
    known = {fact.source: fact for root in earlier for fact in root.began.facts}
    workspace = member.policy.places.workspace
    copy_name = inherited_name([each.began for each in parent.chain] if parent else [], workspace)
    run.write(
        events.Delegated(
            delegation,
            agent,
            parent=parent.id if parent else None,
            call=call,
            brief=brief,
            facts=(*facts, *(fact for fact in preface if fact != known.get(fact.source))),
            offered=member.offered,
            grant=member.held,
            workspace=workspace,
            labels=passed_to(agent, merged(labels or {}, preface_labels)),
            copy=member.agent.grant.sandbox.copy or bool(copy_name),
            copy_name=copy_name,
            from_user=from_user,
            staged=not member.agent.grant.sandbox.off,
            network=member.agent.grant.sandbox.network,
        )
    )
    return run.record.delegations[delegation]


def begin_root(run: Run, request: RunRequest) -> DelegationRecord:
    """Text that came with the task is labelled as the workspace's content is."""
    facts = tuple(Fact(source, text, True) for source, text in request.inputs)
    labels: Labels = dict.fromkeys(sorted(Label), facts[0].source) if facts else {}
    member, task = run.team.members[request.agent], request.task
    return begin(run, member, ROOT, task, facts=facts, labels=labels, from_user=request.from_user)


def succeed(context: AgentContext, answer: Json) -> None:
    labels = dict(context.labels())
    if (output := context.member.agent.output) and carries_no_text(output.json):
        labels.pop(Label.UNTRUSTED, None)
    record = context.record
    context.run.write(events.Returned(record.id, record.agent, "done", answer, None, labels))


def fail(context: AgentContext, reason: str, *reason_labels: Labels) -> None:
    """The last answer goes up with the reason. Both can hold any text, so no label is dropped."""
    record = context.record
    last = next((turn.reply.text for turn in reversed(record.turns) if turn.reply.text), None)
    error = f"{record.agent} failed: {reason}"
    labels = merged(context.labels(), *reason_labels)
    context.run.write(events.Returned(record.id, record.agent, "failed", last, error, labels))


def note_on_copy(parent: DelegationRecord, child: DelegationRecord) -> str:
    """What `parent` is told if it cannot see the child's changes, or else nothing."""
    shares_it = any(each.began.copy for each in parent.chain)
    return _ON_A_COPY if not shares_it and child.changed_a_copy else ""


def note_on_unfinished(parent: DelegationRecord, child: DelegationRecord) -> str:
    """What `parent` is told of the work of a child that failed or was stopped.

    It names no file, branch or command: those are a model's text, and would need labels.
    """
    calls = [call for each in child.walk() for call in each.calls if not call.child]
    ended = [call.ended for call in calls if call.ended]
    changed = ["files"] * any(e.changed for e in ended) + ["git"] * any(e.git for e in ended)
    if changed:
        done = f"had changed {' and '.join(changed)}, and may have had other effects"
    elif any(c.paused or (c.started and _LASTING.intersection(c.started.effects)) for c in calls):
        done = "had made calls that may have changed something"
    else:
        return ""
    return (
        f"\n[Remit: before it ended, it {done}. Its end took none of that back. Find out what was "
        f"done before you report on it or have it done again]{note_on_copy(parent, child)}"
    )


def ending_of(call: CallRecord, returned: events.Returned) -> events.Ended:
    """How a child's return reads as the result of its parent's call."""
    parent = call.delegation.agent
    text = as_text(returned.answer) if returned.error is None else returned.error
    if returned.error and returned.answer:
        text += f"\nIts last answer:\n{returned.answer}"
    if call.child:
        note = note_on_unfinished if returned.error else note_on_copy
        text += note(call.delegation, call.child)
    labels = passed_to(parent, returned.labels)
    return events.Ended(call.id, parent, call.call.tool, returned.status, text, labels)
