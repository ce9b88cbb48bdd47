"""What a model is told. It only informs: nothing is enforced here."""

import json
from collections.abc import Iterator, Mapping
from datetime import date
from functools import lru_cache
from itertools import count

from remit.core.messages import Call, CallResult, Message, Prompt, Reply, ToolSpec
from remit.core.values import Effect, JsonObject, as_text
from remit.fleet.values import Agent, Example, Fleet
from remit.journal.events import Delegated, Fact
from remit.models.sizes import BYTES_A_TOKEN, size_of_text
from remit.policy.builtins import AGENT, BASH, READERS
from remit.policy.grant import union

LAST_TURN = (
    "(This is your last turn. Call no tool: answer with what you have, and say what is left.)"
)
STOPPED = "(The user stopped that request. Do not carry on with it unless asked to.)"
# The default model, whose answers change with any rewording. See bench/accuracy.py.
_TINY_MODEL = "local"
_FACTS = {
    "type": "array",
    "items": {"type": "string"},
    "description": "Ids of your earlier results, such as c1, to pass on verbatim.",
}


def system_prompt(agent: Agent, fleet: Fleet, model: str) -> str:
    situation = " ".join(_situation(agent, fleet, is_tiny=model == _TINY_MODEL))
    return "\n\n".join(filter(None, [agent.prompt.strip(), situation]))


def _situation(agent: Agent, fleet: Fleet, *, is_tiny: bool) -> Iterator[str]:
    """Only what the list of tools does not say, unless the model needs to hear it twice."""
    held = [rule for rule in agent.grant.held if rule.tool != AGENT]
    delegates = [fleet.agents[name].tool_name for name in agent.grant.delegates]
    # Bash describes its own scopes.
    scoped = {rule.tool for rule in held if rule.scope} - {BASH}
    if held and is_tiny:
        yield f"You hold {', '.join(map(str, held))} and no other tool."
    elif limits := [str(rule) for rule in held if rule.tool in scoped]:
        yield f"These tools are limited to their scopes: {', '.join(limits)}."
    if delegates:
        start = f"You can delegate to {', '.join(delegates)}; a" if is_tiny else "A"
        yield f"{start} delegate sees only what you send it."
    if not held:
        yield "Delegating is your only way to evidence." if delegates else "You hold no tools."
    if agent.min_delegations:
        yield f"Answer only after {agent.min_delegations} or more delegations have succeeded."
    if is_tiny:
        reach = union(below.grant.effects for below in fleet.reachable(agent.name))
        effects = ", ".join([*(effect for effect in Effect if effect in reach), "your answer"])
        yield f"Your effects are: {effects}. Any other effect is outside your task."
    if agent.output:
        yield f"Answer with only JSON that fits this schema: {json.dumps(agent.output.json)}"
        if '"grounded": true' in json.dumps(agent.output.json):
            yield "Copy each grounded string exactly from a tool's result."


def delegate_spec(agent: Agent) -> ToolSpec:
    """The tool by which a parent delegates to `agent`."""
    brief: JsonObject = dict(agent.input.json) if agent.input else {"type": "string"}
    brief.pop("$schema", None)
    # References start at the top of a schema, which is now that of the parameters.
    shared: JsonObject = {key: brief.pop(key) for key in ("$defs", "definitions") if key in brief}
    parameters: JsonObject = {
        "type": "object",
        "properties": {"brief": brief, "facts": _FACTS},
        "required": ["brief"],
        "additionalProperties": False,
        **shared,
    }
    description = agent.description or f"The agent {agent.name}."
    return ToolSpec(agent.tool_name, description, parameters, delegates=True)


def opening(began: Delegated, agent: Agent, facts: Mapping[str, Fact]) -> Prompt:
    """The date and the folder differ from run to run, so they stay out of the system prompt.

    The folder's contents are not listed: only a call through the gate can label or hide them.
    """
    texts = (f"[{ref}] From {fact.source}:\n{fact.text}" for ref, fact in facts.items())
    note = f"Today is {_day(date.fromtimestamp(began.at))}."
    if any(map(agent.grant.holds, (*READERS, BASH))):
        folder = json.dumps(began.workspace, ensure_ascii=False)
        note += f" Your working folder is {folder}; give paths relative to it."
    return Prompt("\n\n".join([as_text(began.brief), *texts]), note=f"({note})")


@lru_cache(maxsize=8)
def _day(day: date) -> str:
    return f"{day:%A %Y-%m-%d}"


def repeat_warning(times: int) -> str:
    return (
        f"(You have now made this call {times} times with this same result. "
        "Try something else, or answer with what you have.)"
    )


def lasting_skills(texts: Mapping[str, str], window: int) -> str:
    """As many of the loaded skills, in order, as fit a quarter of `window`."""
    room, parts = window // 4 * BYTES_A_TOKEN, []
    for source, text in texts.items():
        if (size := size_of_text(text)) <= room:
            room -= size
            parts.append(f"(You loaded this skill earlier, and it still applies.)\n{text}")
        else:
            parts.append(f"(There is no more room for {source}; load it again to use it.)")
    return "\n\n".join(parts)


def worked(example: Example) -> list[Message]:
    messages: list[Message] = [Prompt(as_text(example.brief))]
    for number, step in zip(count(1), example.steps):
        call = Call(step.tool, step.arguments, f"e{number}", f"e{number}")
        messages += [Reply(calls=(call,)), CallResult(call, call.id, step.result, ok=True)]
    return [*messages, Reply(as_text(example.answer))]
