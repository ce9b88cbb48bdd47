"""The agent loop. It keeps no state of its own, so starting and resuming are the same thing."""

from dataclasses import replace

from remit.gate.budget import RunFailedError
from remit.journal import events
from remit.runtime.agent.calls import Calls
from remit.runtime.agent.context import AgentContext
from remit.runtime.agent.review import review
from remit.runtime.agent.turn import take_turn


async def work(context: AgentContext) -> None:
    """Carry a delegation on until it has returned, waits for a person, or the run has failed."""
    delegation, budget, team = context.record, context.run.budget, context.run.team
    context.run.sites.take_up_jobs(delegation)
    try:
        while not delegation.returned:
            await team.refresh()
            if (member := team.current(context.member)) is not context.member:
                context = replace(context, member=member)
            if budget.failure or not await _step(context):
                return
    except RunFailedError as failure:
        budget.fail(delegation, failure)
        return
    await context.run.sites.leave(delegation)


async def _step(context: AgentContext) -> bool:
    """False if the delegation now waits."""
    steps, answers = context.record.steps, context.run.answers
    if calls := [call for call in context.latest_calls if not call.ended]:
        count = answers.count
        await Calls(context, work).handle(calls)
        return all(call.ended for call in calls) or answers.count > count
    if steps and isinstance(last := steps[-1], events.Replied) and not last.reply.calls:
        return await review(context, last.reply, work)
    await take_turn(context)
    return True
