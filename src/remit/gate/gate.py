"""The one gate. Every call of every kind is decided here, and recorded before it can act."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self, TypeAlias

from remit.core.errors import RemitError
from remit.core.text import one_line
from remit.core.values import Effect, JsonObject, Labels, as_text
from remit.fleet.schema import Schema
from remit.gate.asking import Briefing, Proposal, approvers_of, question
from remit.gate.budget import Budget
from remit.gate.provenance import Provenance
from remit.gate.recorder import Recorder
from remit.journal import events
from remit.journal.database import JournalError
from remit.journal.events import Ending, Origin
from remit.journal.record import CallRecord, DelegationRecord
from remit.policy.actions import Action, Delegate, Exchange, Use, Visit
from remit.policy.approvers import may_answer
from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.policy.flow import merged, passed_to, with_flow
from remit.policy.targets import destinations
from remit.policy.verdicts import Decision, Verdict, strictest
from remit.tools.tool import Permit, Plan, Result, Site, Tool, ToolError

OpenSite: TypeAlias = Callable[[], Awaitable[Site]]


class Offer(NamedTuple):
    """A tool that an agent is offered, and the schema that its arguments must fit."""

    tool: Tool
    parameters: Schema

    @classmethod
    def of(cls, tool: Tool) -> Self:
        return cls(tool, Schema(tool.spec.parameters))


class _Admission(NamedTuple):
    decision: Decision
    trusted: tuple[Origin, ...] = ()


class Gate:
    """`labels` are those of all that the caller had seen when it made its calls.

    A call that has neither started nor ended after a pass through the gate waits for a person.
    """

    def __init__(self, policy: Policy, recorder: Recorder, budget: Budget, labels: Labels) -> None:
        self._policy = policy
        self._recorder = recorder
        self._budget = budget
        self._labels = labels

    async def use(
        self, call: CallRecord, offer: Offer | None, site: OpenSite, *, start: bool = True
    ) -> None:
        """Decide a call of a tool, and perform it if it may start.

        Without `start` it is not yet this call's turn, so it is at most refused or asked for.
        """
        try:
            if call.paused and offer and call.answered and not call.answered.approved:
                from remit.tools.holding import drop_held

                await drop_held(call.paused.state, await site())
            if self._is_open(call, offered=offer is not None) and offer:
                await self._use(call, offer, site, start)
        except JournalError:
            raise
        except Exception as error:
            known = isinstance(error, RemitError)
            text = str(error) if known else f"{call.call.tool} broke: {error!r}"
            labels = error.labels if isinstance(error, ToolError) else {}
            await self._finish(call, Result(text, ok=False, labels=labels))

    def delegate(
        self, call: CallRecord, child: str, read: Callable[[JsonObject], Briefing]
    ) -> Briefing | None:
        """Decide a delegation. If it may start, the caller runs the child on what this returns."""
        if not self._is_open(call, offered=True):
            return None
        try:
            briefing = read(call.call.arguments)
        except ToolError as error:
            self._end(call, "failed", str(error))
            return None
        proposal = Proposal(call, call.call.arguments, [Delegate(child)], facts=briefing.facts)
        if limit := self._budget.refuses_child(call.delegation):
            self._deny(call, Decision(Verdict.DENY, "limits", limit), [])
        elif admission := self._admit(proposal):
            self._start(proposal, admission, frozenset())
            return briefing
        return None

    def _is_open(self, call: CallRecord, *, offered: bool) -> bool:
        """Whether the call is still to be decided. Otherwise it waits, or has ended."""
        name, policy = call.call.tool, self._policy
        if call.ended or (call.asked and not call.answered):
            return False
        if call.asked and call.answered and not call.answered.approved:
            reason = call.answered.reason or "no reason was given"
            what = "the changes that this call made" if call.paused else "this call"
            did = "declined to answer" if call.asked.kind == "question" else f"rejected {what}"
            self._end(call, "rejected", f"a person {did}: {reason}")
        elif call.answered and not may_answer(call.answered.person, approvers_of(call, policy)):
            reason = f"{call.answered.by} answered, but is not among the approvers of {name}"
            self._deny(call, Decision(Verdict.DENY, "approvers", reason), [])
        elif not offered:
            self._deny(call, policy.absent(name), [Use(name)])
        elif call.call.malformed is not None:
            raw = one_line(call.call.malformed, 200)
            self._end(call, "failed", f"the arguments must be a JSON object, not: {raw}")
        return not call.ended

    async def _use(self, call: CallRecord, offer: Offer, open_site: OpenSite, start: bool) -> None:
        try:
            arguments = self._arguments(call, offer)
        except RemitError as error:
            self._end(call, "failed", str(error))
            return
        site = _knowing(await open_site(), self._recorder.parts(call.delegation))
        await site.sandbox.follow_user()
        await self._show_jobs(call, site, at_once=False)
        if call.paused:
            from remit.tools.holding import plan_held

            plan = await plan_held(call.call.tool, call.paused.state, site)
        else:
            plan = await offer.tool.plan(arguments, site)
        # The calls before this one may still change its patch.
        if not start and plan.patch is not None:
            return
        proposal = Proposal(
            call,
            arguments,
            plan.actions,
            plan.patch,
            plan.basis,
            plan.is_question,
            schema=offer.parameters.json,
            concern=plan.concern,
        )
        if not (admission := self._admit(proposal)) or not start:
            return
        result = await self._perform(proposal, admission, plan)
        if result.changed:
            await self._show_jobs(call, site, at_once=True)
        result = replace(result, text=site.sandbox.with_news(result.text))
        if site.sandbox.unasked:
            from remit.tools.holding import with_unasked

            result = with_unasked(result, site, may_pause=not (call.paused or plan.is_question))
        if not result.held:
            await self._finish(call, result)
            return
        name, labels = call.call.tool, await self._labels_of(call, result)
        reason, state = result.held.reason, result.held.state
        agent = self._policy.agent
        self._recorder.write(
            events.Paused(
                call.id, agent, name, result.text, labels, reason, state, result.exit_code
            )
        )
        await self._use(call, offer, open_site, start)

    async def _show_jobs(self, call: CallRecord, site: Site, *, at_once: bool) -> None:
        """Bring background jobs in step, as Bash does by itself once its call is allowed.

        A job may run an edited file, so where the flow rule gates commands, it must wait for one.
        """
        if site.sandbox.has_jobs_to_settle and (call.call.tool != BASH or call.paused):
            allowed = Decision(Verdict.ALLOW)
            if with_flow(allowed, self._policy.grant, BASH, (), self._labels) == allowed:
                await site.sandbox.catch_up(at_once=at_once)

    def _arguments(self, call: CallRecord, offer: Offer) -> JsonObject:
        """The arguments as the model wrote them, with no key masked, if the tool can take them."""
        name, masks = call.call.tool, self._recorder.lease.masks
        arguments: JsonObject = masks.unseal(call.sealed) if call.sealed else call.call.arguments
        if normalised := getattr(offer.tool, "normalised", None):
            arguments = normalised(arguments)
        if problems := offer.parameters.problems(arguments):
            raise ToolError(f"bad arguments for {name}: {'; '.join(problems)}")
        checked = masks.keys and not getattr(offer.tool, "restores_masks", False)
        if checked and (found := masks.masks_in(as_text(arguments))):
            raise ToolError(f"{found[0]} stands for a key that is hidden from you; leave it out")
        return arguments

    def _admit(self, proposal: Proposal) -> _Admission | None:
        """How the call may start now. Otherwise it has been denied, or now waits."""
        call, actions, policy = proposal.call, proposal.actions, self._policy
        decision = policy.decide(actions)
        if decision.verdict is Verdict.DENY:
            refused = [a for a in actions if policy.decide([a]).verdict is Verdict.DENY]
            self._deny(call, decision, refused)
            return None
        if limit := self._budget.claim(call):
            self._deny(call, Decision(Verdict.DENY, "limits", limit), [])
            return None
        decision, trusted, untrusted = self._with_destinations(proposal, decision)
        if reason := self._needs_a_person(proposal):
            decision = Decision(Verdict.ASK, decision.rule, reason)
        if decision.verdict is Verdict.ALLOW and not call.asked:
            return _Admission(decision, trusted)
        # Only an approved call gets here again, and its approval covers exactly what was shown.
        if call.asked and call.asked.digest == proposal.digest:
            return _Admission(decision)
        asked = question(proposal, decision, policy, self._recorder, self._labels, untrusted)
        self._recorder.write(asked)
        return None

    def _with_destinations(
        self, proposal: Proposal, decision: Decision
    ) -> tuple[Decision, tuple[Origin, ...], tuple[Origin, ...]]:
        """The decision under the flow rule and the tool's targets, with those trusted and not."""
        name, grant = proposal.call.call.tool, self._policy.grant
        if any(isinstance(action, Delegate) for action in proposal.actions):
            return decision, (), ()
        flowing = with_flow(decision, grant, name, proposal.actions, self._labels)
        targets = grant.declaration(name).targets
        if flowing != decision and any(isinstance(a, Visit) for a in proposal.actions):
            values, otherwise = [("url", proposal.arguments["url"])], flowing
        elif targets:
            # Masked first, since a link may end in the middle of a key.
            shown = self._recorder.lease.masks.hide_in(proposal.arguments)
            values = destinations(shown, targets, proposal.schema)
            reason = f"{name} has a target or a link that comes from no trusted source"
            otherwise = strictest([decision, Decision(Verdict.ASK, decision.rule, reason)])
        else:
            return flowing, (), ()
        trusted, untrusted = Provenance(self._recorder).sort(values)
        return otherwise if untrusted else decision, trusted, untrusted

    def _needs_a_person(self, proposal: Proposal) -> str | None:
        """Why the call waits whatever the rules say."""
        if proposal.is_question:
            return "it is a question"
        if proposal.call.paused:
            return proposal.call.paused.reason
        if self._recorder.repeats_unknown(proposal.call):
            return "the same call was interrupted earlier, and may already have taken effect"
        return proposal.concern

    async def _perform(self, proposal: Proposal, admission: _Admission, plan: Plan) -> Result:
        call, policy = proposal.call, self._policy

        def judge(actions: Sequence[Action]) -> Decision:
            # No model chooses where a trusted address redirects, so nothing private can go there.
            labels = {} if admission.trusted else self._labels
            return with_flow(policy.decide(actions), policy.grant, call.call.tool, actions, labels)

        async def report(exchanges: Sequence[Exchange]) -> None:
            await self._recorder.write_sent(events.Sent(call.id, policy.agent, tuple(exchanges)))

        async with self._budget.slots:
            self._start(proposal, admission, policy.grant.declaration(call.call.tool).effects)
            await self._recorder.lease.sync()
            answer = call.answered.text if call.answered else None
            call_id = f"{self._recorder.record.id}/{call.id}"
            return await plan.run(Permit(call_id, judge, answer, self._labels, report))

    def _start(self, proposal: Proposal, admission: _Admission, effects: frozenset[Effect]) -> None:
        call = proposal.call
        started = events.Started(
            call.id,
            self._policy.agent,
            call.call.tool,
            admission.decision.rule,
            call.asked.approval if call.asked else None,
            tuple(sorted(effects)),
            tuple(proposal.actions),
            admission.trusted,
            self._stored_by(call.call.tool) if Effect.STATE in effects else {},
        )
        self._recorder.write(started)

    def _stored_by(self, tool: str) -> Labels:
        """A `state` tool can store what its caller has seen, and what it reads itself."""
        declared = self._policy.grant.declaration(tool)
        own = sorted(declared.labels) if declared.effects != {Effect.STATE} else []
        return merged(passed_to(tool, self._labels), dict.fromkeys(own, tool))

    async def _labels_of(self, call: CallRecord, result: Result) -> Labels:
        """What a tool declares, what this result adds, and what a `state` tool has stored."""
        name, agent = call.call.tool, self._policy.agent
        declared = self._policy.grant.declaration(name)
        origin = f"{name} {one_line(as_text(call.call.arguments))} → {agent}"
        stored = (
            await self._recorder.stored_labels(name) if Effect.STATE in declared.effects else {}
        )
        own: Labels = dict.fromkeys(sorted(declared.labels), origin)
        return merged(own, passed_to(agent, merged(result.labels, stored)))

    async def _finish(self, call: CallRecord, result: Result) -> None:
        labels = await self._labels_of(call, result)
        await self._recorder.store_images(result.images)
        self._end(call, "done" if result.ok else "failed", result.text, result, labels)

    def _deny(self, call: CallRecord, decision: Decision, refused: Sequence[Action]) -> None:
        self._end(call, "denied", decision.reason, rule=decision.rule, refused=refused)

    def _end(
        self,
        call: CallRecord,
        status: Ending,
        text: str,
        result: Result | None = None,
        labels: Labels | None = None,
        *,
        rule: str | None = None,
        refused: Sequence[Action] = (),
    ) -> None:
        if not call.executed:
            self._budget.refund(call)
        if call.paused:
            text = f"{call.paused.text.rstrip()}\n{text}".strip()
            labels = merged(call.paused.labels, labels or {})
        result = result or Result(text)
        ended = events.Ended(
            call.id,
            self._policy.agent,
            call.call.tool,
            status,
            text,
            labels or {},
            rule,
            tuple(refused),
            result.changed,
            result.seen,
            tuple(image.ref for image in result.images),
            call.paused.exit_code if call.paused else result.exit_code,
            result.git,
            result.committed,
        )
        self._recorder.write(ended)


def _knowing(site: Site, parts: Sequence[DelegationRecord]) -> Site:
    """`site`, with what the conversation of `parts` has seen and how much of it is in view."""
    oldest = 0
    if last := next((part.compacted for part in reversed(parts) if part.compacted), None):
        oldest = last.set_aside if last.longest_result is None else last.steps
    seen = ChainMap(*(part.seen for part in reversed(parts)))
    step = sum(len(part.steps) for part in parts) - 1
    return replace(site, seen=seen, step=step, oldest_in_view=oldest)
