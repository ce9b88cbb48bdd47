"""A run whose calls come from a program, with no loop and no model: `remit exec` and `launch`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeAlias

from remit.core.messages import Call, Reply, Request, Usage
from remit.core.settings import Settings
from remit.core.text import one_line
from remit.core.values import Json, JsonObject, Labels
from remit.fleet.values import Fleet
from remit.gate.gate import Gate
from remit.gate.recorder import cut_short, interrupted
from remit.journal import events
from remit.journal.journal import Journal
from remit.journal.record import CallRecord, DelegationRecord, RunRecord
from remit.journal.runs import RunRequest
from remit.models.model import ModelError
from remit.policy.flow import merged
from remit.runtime.agent.briefing import Briefer
from remit.runtime.agent.context import AgentContext
from remit.runtime.agent.delegation import begin, ending_of
from remit.runtime.agent.review import send_back_to_delegate
from remit.runtime.lifecycle.holding import run_with
from remit.runtime.lifecycle.outcome import Outcome, outcome_of
from remit.runtime.options import Options
from remit.runtime.run import Run
from remit.runtime.team import Team, assembled


class Direct:
    """Each call is judged with every label so far, since nobody knows who has seen what."""

    def __init__(self, run: Run, root: DelegationRecord, name: str) -> None:
        self.run = run
        self.root = root
        self._name = name
        self._earlier = merged(*map(_labels_in, run.recorder.earlier))

    async def call(self, caller: DelegationRecord, tool: str, arguments: JsonObject) -> CallRecord:
        call = self.attempt(caller, tool, arguments)
        await self.settle(call)
        return call

    def attempt(self, caller: DelegationRecord, tool: str, arguments: JsonObject) -> CallRecord:
        """Record a call of a tool or a delegate, which `settle` then takes through the gate."""
        number = len(caller.calls) + 1
        call = Call(one_line(tool, 128), arguments, f"c{caller.id[1:]}.{number}", f"c{number}")
        self.run.write(events.Replied(caller.id, caller.agent, self._name, Reply(calls=(call,)), 0))
        return self.run.record.calls[call.id]

    async def settle(self, call: CallRecord) -> None:
        """Returns when the call has ended or has a `child`, however long it waits for a person."""
        run = self.run
        while True:
            count = run.answers.count
            await self._through_gate(call)
            if call.ended or call.child:
                return
            await run.recorder.lease.sync()
            await run.answers.beyond(count)

    def abandon(self, call: CallRecord) -> None:
        """End a call that nobody waits for any more. That withdraws its approval."""
        if call in interrupted(self.run.record):
            self.run.write(cut_short(call, self.run.record.id, self.run.team.settings.home))
        elif not call.ended and not call.child:
            agent, tool = call.delegation.agent, call.call.tool
            self.run.write(events.Ended(call.id, agent, tool, "failed", "the call was cancelled"))

    def forget(self, part: DelegationRecord) -> None:
        """The program has shortened this context, so no result so far counts as still in view."""
        steps = sum(len(each.steps) for each in self.run.recorder.parts(part))
        self.run.write(
            events.Compacted(
                part.id,
                part.agent,
                model=self._name,
                window=0,
                steps=steps,
                summarised=0,
                summary="",
                set_aside=steps,
                longest_result=None,
                labels={},
                usage=Usage(),
                seconds=0,
            )
        )

    async def objection(self, answer: str) -> str | None:
        """What the root is told if it may not answer yet. Once out of tries, it fails instead."""
        root, context = self.root, self._context(self.root)
        if root.returned or not context.lacks_delegations:
            return None
        self.run.write(events.Replied(root.id, root.agent, self._name, Reply(text=answer), 0))
        send_back_to_delegate(context)
        if isinstance(last := root.steps[-1], events.Objected):
            return last.text
        await self.run.sites.leave(root)
        return None

    async def finish(self, part: DelegationRecord, answer: Json, error: str | None = None) -> None:
        """End a delegation, and with it the call that began it."""
        returned = events.Returned(
            part.id, part.agent, "failed" if error else "done", answer, error, self._labels()
        )
        self.run.write(returned)
        if part.began.call:
            self.run.write(ending_of(self.run.record.calls[part.began.call], returned))
        await self.run.sites.leave(part)

    async def _through_gate(self, call: CallRecord) -> None:
        run, caller, labels = self.run, call.delegation, self._labels()
        member = run.team.members[caller.agent]
        gate = Gate(member.policy, run.recorder, run.budget, labels)
        if not (child := member.delegates.get(call.call.tool)):
            await gate.use(call, member.tools.get(call.call.tool), partial(run.sites.of, caller))
            return
        briefer = Briefer(self._context(caller))
        if briefing := gate.delegate(call, child.name, partial(briefer.read, child)):
            started, part = run.team.members[child.name], "d" + call.id[1:]
            begin(run, started, part, briefing.brief, parent=caller, call=call.id, labels=labels)

    def _context(self, part: DelegationRecord) -> AgentContext:
        member = self.run.team.members[part.agent]
        return AgentContext(self.run, member, part, self.run.recorder.parts(part)[:-1])

    def _labels(self) -> Labels:
        return merged(self._earlier, _labels_in(self.run.record))


def _labels_in(record: RunRecord) -> Labels:
    parts = record.delegations.values()
    return merged(*(labels for part in parts for labels in (part.labels, part.fresh_labels)))


# It makes the calls, and ends by calling `finish` on the root.
Caller: TypeAlias = Callable[[Direct], Awaitable[None]]


async def run_directly(
    journal: Journal, fleet: Fleet, request: RunRequest, options: Options, caller: Caller
) -> Outcome:
    workspace, driver = Path(request.workspace), request.driver or ""
    async with assembled_for(
        driver, fleet, request.agent, workspace, journal.settings, options
    ) as team:
        return outcome_of(await drive_directly(journal, team, request, options, caller))


def assembled_for(
    driver: str, fleet: Fleet, root: str, workspace: Path, settings: Settings, options: Options
) -> AbstractAsyncContextManager[Team]:
    """A team that opens no model."""
    return assembled(fleet, root, workspace, settings, replace(options, model=_NoModel(driver)))


async def drive_directly(
    journal: Journal,
    team: Team,
    request: RunRequest,
    options: Options,
    caller: Caller,
    earlier: Sequence[RunRecord] = (),
) -> RunRecord:
    """`request.driver` names the program. Such a run cannot be resumed, so no approval lasts."""

    async def work(context: AgentContext) -> None:
        context.run.sites.take_up_jobs(context.record)
        await caller(Direct(context.run, context.record, request.driver or ""))

    record = RunRecord(await asyncio.to_thread(journal.runs.create, request))
    await run_with(team, journal, record, options, earlier=earlier, work=work)
    return record


class _NoModel:
    def __init__(self, name: str) -> None:
        self.name = name

    async def prepare(self) -> None:
        pass

    async def reply(self, request: Request) -> NoReturn:
        raise ModelError(f"a run of `{self.name}` has no model")

    async def close(self) -> None:
        pass
