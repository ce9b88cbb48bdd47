"""One model turn. What time or a setting can cure stops the run, with the turn still to take."""

import re
import time
from dataclasses import replace

from remit.core.messages import Call, CallResult, Reply, Request, Usage
from remit.core.text import counted, one_line
from remit.gate.budget import RunFailedError
from remit.journal import events
from remit.models.model import ModelError
from remit.runtime.agent.compaction import Compactor
from remit.runtime.agent.context import AgentContext
from remit.runtime.agent.conversation import Conversation
from remit.runtime.agent.pauses import has_paused
from remit.runtime.agent.slips import stop_repeats

_TOOL_NAME = re.compile(r"[\w.-]{1,128}", re.ASCII)


async def take_turn(context: AgentContext) -> None:
    """Writes a reply, or else a compaction that makes room for one."""
    run, delegation, agent = context.run, context.record, context.member.agent
    if stop_repeats(context):
        return
    if len(delegation.turns) >= agent.max_turns:
        raise RunFailedError(
            f"{agent.name} used all of its {counted(agent.max_turns, 'turn')}; "
            f"raise maxTurns in {agent.at.file} and resume to go on"
        )
    async with run.budget.slots:
        await _in_slot(context)


async def _in_slot(context: AgentContext) -> None:
    run, delegation, model = context.run, context.record, context.member.model

    def count_waste(usage: Usage) -> None:
        run.write(events.Wasted(delegation.id, delegation.agent, model.name, usage))

    async def ask(request: Request) -> Reply:
        if run.budget.failure:
            raise run.budget.failure
        run.recorder.lease.check()
        await run.budget.check_spending()
        try:
            reply = await model.reply(replace(request, on_waste=count_waste))
        except ModelError as error:
            raise RunFailedError(str(error)) from error
        run.budget.check_measured(reply.usage, model.name)
        return reply

    conversation = await Conversation.read(context)
    request = conversation.request(conversation.view)
    agent, records = context.member.agent, (*context.earlier, delegation)
    if (may_pause := context.member.may_wait or has_paused(records)) or agent.effort:
        request = replace(request, effort=agent.effort, may_pause=may_pause)
    compactor = Compactor(conversation, request, ask)
    if await compactor.ahead():
        return
    began = time.monotonic()
    reply = await ask(request)
    if reply.stop != "context_full":
        reply, seconds = _with_ids(reply, request, context), time.monotonic() - began
        run.write(events.Replied(delegation.id, delegation.agent, model.name, reply, seconds))
    elif not await compactor.after(reply):
        raise RunFailedError(
            f"the prompt, tools, brief and facts of {delegation.agent} do not fit the context of "
            f"{model.name}; shorten them, or resume with a --model that has a longer one"
        )


def _with_ids(reply: Reply, request: Request, context: AgentContext) -> Reply:
    """The runtime numbers the calls. Those of an unfinished reply may be cut short, so they go."""
    if not reply.calls:
        return reply
    if reply.stop != "done":
        return Reply(reply.text, usage=reply.usage, stop=reply.stop)
    before = sum(len(part.calls) for part in (*context.earlier, context.record))
    taken = {"", *(m.call.wire_id for m in request.messages if isinstance(m, CallResult))}
    calls = []
    for number, call in enumerate(reply.calls, before + 1):
        wire_id = call.wire_id if call.wire_id not in taken else f"c{number}"
        while wire_id in taken:
            wire_id += "x"
        taken.add(wire_id)
        tool = call.tool if _TOOL_NAME.fullmatch(call.tool) else one_line(call.tool, 128)
        call_id = f"c{context.record.id[1:]}.{number}"
        calls.append(Call(tool, call.arguments, call_id, wire_id, call.malformed))
    return reply.with_calls(calls)
