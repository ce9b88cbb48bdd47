"""One prompt and all that follows from it: a run, whose calls Claude Code reports and sends."""

import asyncio
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from mcp import types

from remit.claude_code.launch.cast import Cast, Part
from remit.claude_code.launch.lockdown import AGENT_TOOL, verdict
from remit.claude_code.launch.servers import text_result
from remit.core.text import one_line
from remit.core.values import Json, JsonObject
from remit.journal import events
from remit.journal.record import CallRecord, DelegationRecord
from remit.runtime.agent.context import by_id
from remit.runtime.agent.delegation import note_on_copy
from remit.runtime.agent.prompts import opening
from remit.runtime.lifecycle.direct import Direct

INTERRUPTED = "it was interrupted"
_START_SECONDS = 30
# These choose how a delegate is run, and give it nothing. Its file's own choice stands.
_IGNORED = (
    "description",
    "subagent_type",
    "prompt",
    "model",
    "effort",
    "run_in_background",
    "name",
)

# Tells the person at Claude Code what a call waits for.
Progress: TypeAlias = Callable[[str], Awaitable[None]]


def denial(reason: str) -> JsonObject:
    return verdict(allowed=False, permissionDecisionReason=reason)


def stopping(reason: str) -> JsonObject:
    return {"continue": False, "stopReason": reason}


class Turn:
    """A tool runs only for a call that a hook has announced, as made by that tool's own agent."""

    def __init__(self, direct: Direct, cast: Cast, *, briefs_carry_prompts: bool) -> None:
        self._direct = direct
        self._cast = cast
        self._briefs_carry_prompts = briefs_carry_prompts
        # By Claude Code's id for each agent. The main one has none.
        self._callers: dict[str, DelegationRecord] = {"": direct.root}
        self._announced: dict[str, tuple[DelegationRecord, str]] = {}
        self._heard: set[str] = set()
        self._children: dict[str, DelegationRecord] = {}
        self._starting: dict[str, DelegationRecord] = {}
        self._started = asyncio.Event()
        self._turns: Counter[str] = Counter()

    async def announce(
        self, agent: str, use: str, called: str, arguments: JsonObject
    ) -> JsonObject:
        """Decide whether Claude Code may go on with a call."""
        self._heard.add(use)
        caller = self._callers.get(agent)
        if caller is None or caller.returned:
            return denial("Remit has not admitted this agent, so it has no tools")
        part = self._cast.parts[caller.agent]
        if reason := await self._out_of_turns(caller):
            return denial(reason) | stopping(reason)
        if called == AGENT_TOOL:
            return await self._delegate(caller, use, arguments)
        if tool := part.tool_called(called):
            self._announced[use] = (caller, tool)
            return verdict(allowed=True)
        return denial(str((await self._absent(caller, called, arguments)).reason))

    async def call(
        self, part: Part, use: str, served: str, arguments: JsonObject, progress: Progress
    ) -> types.CallToolResult:
        caller, tool = self._announced.pop(use, (None, ""))
        own = caller and not caller.returned and self._cast.parts[caller.agent] is part
        if not caller or not own or part.tools.get(served) != tool:
            return text_result("denied: Remit was not told who makes this call", failed=True)
        call = self._direct.attempt(caller, tool, arguments)
        telling = asyncio.create_task(self._tell_of_waits(call, progress))
        try:
            await self._settle(call)
        finally:
            telling.cancel()
        assert call.ended
        result = text_result(_told(call), failed=call.status != "done")
        for ref in call.ended.images:
            if image := await self._direct.run.recorder.image(ref):
                data = b64encode(image.data).decode()
                result.content.append(types.ImageContent(data=data, mime_type=image.media_type))
        return result

    def forget(self) -> None:
        """A context was shortened. The hook does not say whose."""
        for caller in self._callers.values():
            if not caller.returned:
                self._direct.forget(caller)

    def started(self, agent: str, name: str) -> None:
        if child := self._starting.pop(name, None):
            self._callers[agent] = child
            self._started.set()

    async def returned(self, agent: str, answer: str) -> list[str]:
        """End a delegate, and give what the root must be told besides its answer."""
        child, root = self._callers.get(agent), self._direct.root
        if not child or not child.parent or child.returned:
            return []
        await self._direct.finish(child, answer)
        note = note_on_copy(root, child) if any(each is child for each in root.children) else ""
        return [f"{child.agent} has answered.{note}"] if note else []

    async def failed(self, use: str, error: str) -> None:
        if child := self._children.pop(use, None):
            await self._fail(child, error)

    async def took_turn(self, agent: str, calls: list[JsonObject]) -> JsonObject | None:
        """Count a turn, and record the calls that Claude Code refused with no other hook."""
        if not (caller := self._callers.get(agent)) or caller.returned:
            return None
        if reason := await self._out_of_turns(caller):
            return stopping(reason)
        self._turns[caller.id] += 1
        part = self._cast.parts[caller.agent]
        for call in calls:
            use, called = call["tool_use_id"], call["tool_name"]
            await self.failed(use, "Claude Code ended it without an answer")
            offered = part.member.delegates if called == AGENT_TOOL else part.tool_called(called)
            if use not in self._heard and not offered:
                await self._absent(caller, called, call.get("tool_input"))
        return None

    async def answered(self, answer: str) -> JsonObject:
        """Send the root's answer back, or tell the person why it does not count."""
        if text := await self._direct.objection(answer):
            return {"decision": "block", "reason": text}
        ended = self._direct.root.returned
        return {"systemMessage": ended.error} if ended else {}

    async def end(self, answer: str | None, error: str | None) -> None:
        root = self._direct.root
        for part in reversed(list(root.walk())):
            if not part.returned:
                await self._direct.finish(
                    part, *(answer, error) if part is root else (None, INTERRUPTED)
                )

    async def _delegate(self, caller: DelegationRecord, use: str, given: JsonObject) -> JsonObject:
        wanted = str(given.get("subagent_type") or "general-purpose")
        delegates = self._cast.parts[caller.agent].member.delegates
        named = (t for t, child in delegates.items() if self._cast.parts[child.name].name == wanted)
        arguments = {key: value for key, value in given.items() if key not in _IGNORED}
        arguments["brief"] = given.get("prompt")
        call = self._direct.attempt(caller, next(named, f"{AGENT_TOOL}({wanted})"), arguments)
        await self._settle(call)
        if not (child := call.child):
            return denial(_told(call))
        self._children[use] = child
        await self._await_start(wanted)
        self._starting[wanted] = child
        agent = self._cast.parts[child.agent].member.agent
        brief = opening(child.began, agent, by_id(child.began.facts)).text
        if self._briefs_carry_prompts:
            brief = f"{self._cast.prompt(self._cast.parts[child.agent])}\n\nYour task:\n{brief}"
        description = str(given.get("description") or wanted)
        return verdict(
            allowed=True,
            updatedInput={"subagent_type": wanted, "description": description, "prompt": brief},
        )

    async def _out_of_turns(self, caller: DelegationRecord) -> str | None:
        """Fail an agent that calls a tool after its last turn, and say why."""
        most = self._cast.parts[caller.agent].member.agent.max_turns
        if self._turns[caller.id] < most:
            return None
        await self._fail(caller, reason := f"it has had all of its turns (maxTurns: {most})")
        return f"{caller.agent} failed: {reason}"

    async def _await_start(self, name: str) -> None:
        """Claude Code names only the type of a new agent, so one of a type starts at a time."""
        while before := self._starting.get(name):
            self._started.clear()
            try:
                await asyncio.wait_for(self._started.wait(), _START_SECONDS)
            except TimeoutError:
                if self._starting.get(name) is before:
                    await self._fail(before, "Claude Code did not start it")

    async def _fail(self, part: DelegationRecord, reason: str) -> None:
        self._starting = {name: each for name, each in self._starting.items() if each is not part}
        self._started.set()
        if not part.returned:
            await self._direct.finish(part, None, f"{part.agent} failed: {one_line(reason, 2000)}")

    async def _absent(self, caller: DelegationRecord, called: str, arguments: Json) -> CallRecord:
        """Deny a tool that was not offered. Claude Code's own Read is not the served one."""
        member = self._cast.parts[caller.agent].member
        if called in member.tools or called in member.delegates:
            called = f"Claude Code's own {called}"
        others = (part.tool_called(called) for part in self._cast.parts.values())
        name = next(
            (t for t in others if t and t not in (*member.tools, *member.delegates)), called
        )
        return await self._direct.call(
            caller, name, arguments if isinstance(arguments, dict) else {}
        )

    async def _settle(self, call: CallRecord) -> None:
        try:
            await self._direct.settle(call)
        except asyncio.CancelledError:
            self._direct.abandon(call)
            raise

    async def _tell_of_waits(self, call: CallRecord, progress: Progress) -> None:
        while True:
            if call.asked and not call.answered:
                await progress(waiting_line(call.asked))
            await self._direct.run.recorder.next_asked()


def waiting_line(asked: events.Asked) -> str:
    if asked.kind == "question":
        question = one_line(json.dumps(asked.arguments.get("question"), ensure_ascii=False), 200)
        return f"{asked.agent} asks {question}: remit answer {asked.approval} TEXT"
    return (
        f"{asked.agent} waits to call {asked.tool}: read it with `remit approvals`, "
        f"then: remit approve {asked.approval}"
    )


def _told(call: CallRecord) -> str:
    assert call.ended
    return (
        call.ended.text
        if call.status in ("done", "failed")
        else f"{call.status}: {call.ended.text}"
    )
