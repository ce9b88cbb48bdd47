"""Replies that are neither a call nor an answer, and calls that are repeated to no purpose."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from remit.core.messages import Reply
from remit.gate.budget import RunFailedError
from remit.journal import events
from remit.journal.record import CallRecord, DelegationRecord
from remit.policy.builtins import READERS
from remit.runtime.agent.context import AgentContext
from remit.runtime.agent.delegation import fail
from remit.runtime.agent.typed import read_typed
from remit.runtime.team import Member

TOLD_AT_REPEAT = 3
_STOPPED_AT_REPEAT = 5
_REPEATS_LOOK_BACK = 4 * _STOPPED_AT_REPEAT
# A loop may take turns with so many other calls that only look. More than that is exploring.
_MOST_OTHER_LOOKS = 2
_DURATION = re.compile(r"\d+\.\d+|\d+ ?m?s\b")
_WAITS = re.compile(r"\bsleep\b")
_TRIES = 3
# How chat templates write a call, and how Remit's own examples do. Each must start a line.
_CALL_MARKUP = re.compile(
    r"^[ \t]*(?:<tool_call>|<function[= ]|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>|Call: \S+ \{)",
    re.MULTILINE,
)
_END_OF_CALL = (">", "}", "]")


@dataclass(frozen=True, slots=True)
class Slip:
    """`of_the_model` if the server or the model's limits caused it, not the agent's conduct."""

    what: str
    advice: str
    of_the_model: bool = False


_CUT_OFF = Slip(
    "was cut off before its end",
    "None of its calls was made. Reply again, more briefly or in smaller steps.",
    of_the_model=True,
)
_EMPTY = Slip("was empty", "Call a tool, or give your answer.")
_WRITTEN_CALL = Slip(
    "had a call written as text, which runs nothing", "Make it as a tool call, or give your answer."
)


def slip_in(reply: Reply, member: Member) -> Slip | None:
    """What is wrong with a reply that has no calls, if it is no answer either."""
    if reply.stop != "done":
        return _CUT_OFF
    text, output = reply.text.strip(), member.agent.output
    if output and not read_typed(text, output)[1]:
        return None
    if not text:
        return _EMPTY
    return _WRITTEN_CALL if _ends_with_a_call(text, member.offered) else None


def send_back_slip(context: AgentContext, slip: Slip) -> None:
    objection = f"Your reply {slip.what}. {slip.advice}"
    if (_slips_in_a_row(context.record) + 1) % _TRIES:
        _object(context, objection)
    else:
        reason = f"its reply {slip.what}, {_TRIES} times in a row"
        give_up(context, reason, objection, of_the_model=slip.of_the_model)


def stop_repeats(context: AgentContext) -> bool:
    """Give up on a delegation whose latest turn has repeated a call too often."""
    record = context.record
    for call in context.latest_calls:
        if (times := repeats(call, record, len(record.steps) - 1)) >= _STOPPED_AT_REPEAT:
            failing = "failing " * (call.status != "done")
            reason = f"it made the same {failing}call of {call.call.tool} {times} times"
            give_up(context, reason, "You keep getting the same result. Try something else.")
            return True
    return False


def repeats(call: CallRecord, delegation: DelegationRecord, step: int) -> int:
    """In how many turns up to `step` the call gave this result, with no progress in between."""
    if not _is_idle(call):
        return 0
    times, looks = 1, list[CallRecord]()
    for past in reversed(delegation.steps[max(0, step - _REPEATS_LOOK_BACK) : step]):
        if not isinstance(past, events.Replied):
            break
        repeated = False
        for made in past.reply.calls:
            other = delegation.run.calls[made.id]
            if not _is_idle(other):
                return times
            if _is_same(other, call):
                repeated = True
            elif other.status == "done" and not any(_is_same(other, look) for look in looks):
                looks.append(other)
                if len(looks) > _MOST_OTHER_LOOKS:
                    return times
        times += repeated
    return times


def _is_idle(call: CallRecord) -> bool:
    """Whether the call changed nothing, so that making it again would give the same result.

    A command that succeeds or sleeps, or a tool of the user's, may be waiting for something.
    """
    ended = call.ended
    if not ended or ended.changed:
        return False
    if ended.status != "done" or ended.tool in READERS:
        return True
    command = call.call.arguments.get("command")
    return bool(ended.exit_code and command) and not _WAITS.search(str(command))


def _is_same(one: CallRecord, other: CallRecord) -> bool:
    if (one.call.tool, one.call.arguments) != (other.call.tool, other.call.arguments):
        return False
    assert one.ended and other.ended
    if one.ended.text == other.ended.text:
        return True
    # A test run prints how long it took, which differs each time.
    texts = (_DURATION.sub("", each.text) for each in (one.ended, other.ended))
    return bool(one.ended.exit_code) and len(set(texts)) == 1


def give_up(
    context: AgentContext, reason: str, objection: str, *, of_the_model: bool = False
) -> None:
    """A parent can brief its child anew. Otherwise the run stops, ready for another turn."""
    if context.record.parent and not of_the_model:
        fail(context, reason)
        return
    _object(context, objection)
    raise RunFailedError(
        f"{context.record.agent} stopped: {reason}; resume to try again, "
        "or resume with another --model"
    )


def _object(context: AgentContext, text: str) -> None:
    context.run.write(events.Objected(context.record.id, context.record.agent, "reply", text, {}))


def _slips_in_a_row(delegation: DelegationRecord) -> int:
    count = 0
    for step in reversed(delegation.steps):
        if isinstance(step, events.Replied):
            if step.reply.calls:
                break
        elif step.by == "reply":
            count += 1
        else:
            break
    return count


def _ends_with_a_call(text: str, offered: tuple[str, ...]) -> bool:
    """An answer may quote a call, so only one that it ends with counts, of a tool on offer."""
    if (markup := _CALL_MARKUP.search(text)) and text.endswith(_END_OF_CALL):
        return not set(offered).isdisjoint(re.findall(r"[\w.-]+", text[markup.start() :][:200]))
    if text.endswith("```"):
        text = text[:-3].rpartition("```")[2].removeprefix("json")
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        match value[0] if isinstance(value, list) and value else value:
            case {"function": {"name": name}}:
                return name in offered
            case {"name": name, **rest} | {"tool": name, **rest}:
                return name in offered and not rest.keys().isdisjoint({"arguments", "parameters"})
    return False
