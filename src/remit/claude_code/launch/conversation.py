"""Claude Code's hooks and tool calls, as runs: one for each prompt, each following up the last."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import anyio
from mcp import types

from remit.claude_code.launch.cast import Cast, Part
from remit.claude_code.launch.lockdown import HOOKS
from remit.claude_code.launch.servers import Context, ServedTools, text_result, use_id
from remit.claude_code.launch.turn import INTERRUPTED, Turn, denial, stopping
from remit.core.errors import RemitError
from remit.core.text import encodable, one_line
from remit.core.values import JsonObject
from remit.fleet.load import reloaded
from remit.journal.conversations import last_of_session
from remit.journal.holders import is_held
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.runs import RunRequest
from remit.runtime.agent.conversation import news_at
from remit.runtime.lifecycle.direct import Direct, drive_directly
from remit.runtime.lifecycle.holding import leading_to
from remit.runtime.options import Options
from remit.runtime.team import Team
from remit.workspace.changes import ChangeError, Store
from remit.workspace.changes.store import UNDO

T = TypeVar("T")
_UNSEEN = "Remit did not see this text, so it may be private and may be untrusted."
_FRESH_COPY = (
    "Remit has no run of this conversation, so it goes on with a fresh private copy of the "
    "workspace. What it changed before is there only if the user has applied it."
)
_CUT_SHORT = "The last turn was cut short, but these changes of it stand: {}."
_MOST_NAMED = 10
# The hooks whose answer can add to what the model reads.
_TELLING = ("UserPromptSubmit", "PostToolBatch")
# Claude Code submits a model's text, such as the answer of a `/fork`, as a prompt in a tag.
_NOT_TYPED = re.compile(r"\A<\w+-|<task-notification>")


class _OverError(RemitError):
    """The run has ended, so nothing more is done for it."""


class ClaudeConversation:
    """`typed` gives the part of a prompt that is the user's own words.

    `sessions` are those of Claude Code's of which Remit has seen every call. `records` are the runs
    of this launch.
    """

    def __init__(
        self,
        journal: Journal,
        team: Team,
        request: RunRequest,
        options: Options,
        typed: Callable[[str], str],
    ) -> None:
        team.fix_preface(request.agent)
        self.cast = Cast(team)
        self.records: list[RunRecord] = []
        self.sessions: set[str] = set()
        self.briefs_carry_prompts = False
        self.latest_hook: Context | None = None
        self._drive = partial(drive_directly, journal, team)
        self._journal = journal
        self._fleet, self._ceilings = team.fleet, team.fleet.ceilings
        self._request = request
        self._options = options
        self._typed = typed
        self._run: _PromptRun | None = None
        self._changing = asyncio.Lock()
        self._catching_up = asyncio.Lock()
        # Claude Code's id for the prompt that it works on, and what was typed meanwhile.
        self._prompt = ""
        self._queued: list[str] = []
        # Whether Claude Code has compacted or cleared its context since the latest run began.
        self._has_forgotten = False
        # The session that Claude Code is in, and the runs that the next one follows up.
        self._session: str | None = None
        self._line: list[RunRecord] = []
        # What the root's model has yet to be told.
        self._news: list[str] = []
        # What the person has yet to be shown.
        self._notice = ""

    def servers(self) -> dict[str, ServedTools]:
        parts = self.cast.parts.values()
        served = {
            part.server: ServedTools(part.listing(), partial(self._call, part)) for part in parts
        }
        return served | {HOOKS: ServedTools((), self._hook)}

    async def end(self, answer: str | None = None, error: str | None = INTERRUPTED) -> None:
        """End the run of the latest prompt, if it goes on."""
        async with self._changing:
            if run := self._run:
                self._run = None
                await run.end(answer, error)
                if error and run.has_begun:
                    self._tell_of_changes(self.records[-1])

    def _tell_of_changes(self, record: RunRecord) -> None:
        """Claude Code shows only "Interrupted", and drops all that a delegate had done."""
        ended = [call.ended for call in record.calls.values() if call.ended]
        changed = {path for each in ended for path in each.changed}
        # No call reports a job's batch, or the files of a command that was interrupted.
        with suppress(ChangeError):
            stored = Store(self._journal.settings.home).records(record.id)
            if stored and stored[-1].call_id == f"{record.id}/{UNDO}":
                return
            changed.update(path for each in stored for s in each.steps for path in s.leaves())
        # Shallow paths come first, so that an installed package does not crowd out the sources.
        paths = sorted(changed, key=lambda path: (path.count("/"), path))
        names = [os.path.relpath(path, self._request.workspace) for path in paths[:_MOST_NAMED]]
        more = ", and more" * (len(paths) > _MOST_NAMED)
        done = [line for each in ended for line in each.git]
        done += [f"changed {', '.join(names)}{more}"] if names else []
        if any(each.status == "unknown" for each in ended):
            done.append("whatever an interrupted call had done by then")
        if done:
            listed = one_line("; ".join(done), 1000)
            self._news.append(f"({_CUT_SHORT.format(listed)} Look before you do any of it again.)")
            self._notice = f"Remit: {_CUT_SHORT.format(listed)} See `remit diff {record.id}`."

    async def _call(
        self, part: Part, context: Context, tool: str, arguments: JsonObject
    ) -> types.CallToolResult:
        progress = partial(context.session.report_progress, 1, None)
        use = use_id(context) or ""
        try:
            return await self._in_run(lambda turn: turn.call(part, use, tool, arguments, progress))
        except _OverError as over:
            return text_result(str(over), failed=True)

    async def _hook(self, context: Context, event: str, said: JsonObject) -> types.CallToolResult:
        if use_id(context):
            return text_result("this server has no tools", failed=True)
        self.latest_hook = context
        if is_root := not said.get("agent_id"):
            self._session = said.get("session_id") or self._session
        try:
            answer = await self._heard(event, said)
        except _OverError as over:
            answer = _refusal(event, f"Remit: {over}")
        if self._news and is_root and event in _TELLING and not answer:
            told, self._news = "\n".join(self._news), []
            answer = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": told}}
            if self._notice:
                answer["systemMessage"], self._notice = self._notice, ""
        return text_result(json.dumps(answer or {}))

    async def _heard(self, event: str, said: JsonObject) -> JsonObject | None:
        agent, use = said.get("agent_id", ""), said.get("tool_use_id", "")
        answer, prompt = said.get("last_assistant_message", ""), said.get("prompt_id", "")
        match event:
            case "SessionStart":
                if said["source"] == "clear":
                    self.sessions.add(said["session_id"])
                if self._run and self._run.turn:
                    self._run.turn.forget()
                self._has_forgotten = True
            case "UserPromptSubmit" if self._run and prompt and prompt == self._prompt:
                self._queued.append(said["prompt"])
            case "UserPromptSubmit":
                self._prompt, self._queued = prompt, [said["prompt"]]
                unseen = await asyncio.to_thread(_ran_a_command, said.get("transcript_path", ""))
                await self._begin("" if unseen else said["session_id"])
            case "PreToolUse":
                called, arguments = said["tool_name"], json.loads(said["tool_input"])
                if not agent:
                    await self._catch_up(prompt)
                return await self._in_run(lambda turn: turn.announce(agent, use, called, arguments))
            case "PostToolUseFailure":
                await self._in_run(lambda turn: turn.failed(use, said["error"]))
            case "PostToolBatch":
                calls = json.loads(said["tool_calls"])
                if stop := await self._in_run(lambda turn: turn.took_turn(agent, calls)):
                    return stop
                if self._queued and not agent:
                    # No call is under way, and Claude Code now gives the model what was typed.
                    await self.end(None, None)
                    await self._begin(None)
            case "SubagentStart" if self._run and self._run.turn:
                self._run.turn.started(agent, said["agent_type"])
            case "SubagentStop":
                news = await self._in_run(lambda turn: turn.returned(agent, answer))
                self._news += news
            case "Stop":
                await self._catch_up(prompt)
                return await self._answered(answer)
            case "StopFailure" if not agent:
                await self.end(None, f"Claude Code failed: {said['error']}")
        return None

    async def _answered(self, answer: str) -> JsonObject:
        reply: JsonObject = {}
        with suppress(_OverError):
            reply = await self._in_run(lambda turn: turn.answered(answer))
        if "decision" not in reply:
            await self.end(answer, None)
        return reply

    async def _catch_up(self, prompt: str) -> None:
        """The model also replies to what no hook reports, such as a command run with `!`."""
        async with self._catching_up:
            if not self._run or prompt != self._prompt:
                self._prompt = prompt
                await self._begin("")

    async def _begin(self, session: str | None) -> None:
        """Begin a run for what is queued. `session` is None if it is the same, "" if unknown."""
        await self.end()
        queued, self._queued = list(map(encodable, self._queued)), []
        prompt = "\n\n".join(text for text in queued if not _NOT_TYPED.search(text))
        await self._require_same_grants()
        if self._session != self._request.session:
            await asyncio.to_thread(self._take_up, replace(self._request, session=self._session))
        own = self._typed(prompt)
        seen = session is None or session in self.sessions
        inputs = [] if seen else [("Claude Code's conversation", _UNSEEN)]
        inputs += [("standard input", rest)] if (rest := prompt[len(own) :].strip()) else []
        inputs += [("Claude Code's notice", text) for text in queued if _NOT_TYPED.search(text)]
        self.sessions |= {session} if session else set()
        request = replace(
            self._request,
            task=own or "Reply to what came with no prompt.",
            from_user=bool(own),
            inputs=tuple(inputs),
            continues=self._line[-1].id if self._line else None,
        )
        earlier = tuple(self._line)

        def turn_of(direct: Direct) -> Turn:
            self.records.append(direct.run.record)
            self._line.append(direct.run.record)
            self._news += filter(None, [news_at(direct.root, 0)])
            if self._has_forgotten:
                direct.forget(direct.root)
                self._has_forgotten = False
            return Turn(direct, self.cast, briefs_carry_prompts=self.briefs_carry_prompts)

        self._run = _PromptRun(
            lambda hold: self._drive(request, self._options, hold, earlier), turn_of
        )
        await self._run.ready()

    def _take_up(self, request: RunRequest) -> None:
        """A session that is resumed follows up its last run, and so has that run's private copy."""
        is_new = request.session in self.sessions and not self._line
        last = None if is_new else last_of_session(self._journal, request)
        if last and last.id not in (record.id for record in self._line):
            if is_held(last):
                raise _OverError(f"another launch is at work in this conversation, in {last.id}")
            self._line, self._has_forgotten = leading_to(self._journal, last.id), True
            if self._line[-1].status != "done":
                self._tell_of_changes(self._line[-1])
        elif not is_new and not self._line and self.cast.root.member.agent.grant.sandbox.copy:
            self._options.notify(f"warning: {_FRESH_COPY}")
            self._news.append(_FRESH_COPY)
        self._request = request

    async def _require_same_grants(self) -> None:
        """Claude Code was told its agents at the start, and must not outlive a narrowed grant."""
        try:
            self._fleet = await asyncio.to_thread(reloaded, self._fleet)
        except RemitError as error:
            raise _OverError(str(error)) from None
        fix = "exit, and launch again with `-- -c`"
        if self._fleet.digest != self._request.digest:
            raise _OverError(f"the fleet's grants or tool code have changed; {fix}")
        if self._fleet.ceilings != self._ceilings:
            raise _OverError(f"the organisation's ceiling has changed; {fix}")

    async def _in_run(self, work: Callable[[Turn], Coroutine[None, None, T]]) -> T:
        if not self._run:
            raise _OverError("no run is under way")
        return await self._run.do(work)


def _ran_a_command(transcript: str) -> bool:
    """No hook tells of a command that the user runs with `!`, if they interrupt the reply to it."""
    try:
        with open(transcript, "rb") as lines:
            return any(b'"<bash-input>' in line for line in lines)
    except FileNotFoundError:
        return False


def _refusal(event: str, reason: str) -> JsonObject | None:
    if event == "PreToolUse":
        return denial(reason) | stopping(reason)
    if event == "PostToolBatch":
        return stopping(reason)
    return {"decision": "block", "reason": reason} if event == "UserPromptSubmit" else None


class _PromptRun:
    """A run in a task of its own. When it ends, on a limit say, so does all work for it."""

    def __init__(
        self,
        drive: Callable[[Callable[[Direct], Awaitable[None]]], Coroutine[None, None, RunRecord]],
        turn_of: Callable[[Direct], Turn],
    ) -> None:
        self.turn: Turn | None = None
        self.has_begun = False
        self._turn_of = turn_of
        self._work: set[asyncio.Task[object]] = set()
        self._ending: asyncio.Queue[tuple[str | None, str | None]] = asyncio.Queue()
        self._ready = asyncio.Event()
        self._task = asyncio.create_task(drive(self._hold))
        self._task.add_done_callback(lambda _: self._ready.set())

    async def ready(self) -> None:
        await self._ready.wait()
        if self._task.done():
            self._task.result()

    async def do(self, work: Callable[[Turn], Coroutine[None, None, T]]) -> T:
        await self._ready.wait()
        if self.turn:
            # The SDK cancels every await, so a call gets a task in which it can still clean up.
            self._work.add(task := asyncio.create_task(work(self.turn)))
            task.add_done_callback(self._work.discard)
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()
            if not task.cancelled():
                return task.result()
        record = await asyncio.shield(self._task)
        raise _OverError((record.error or "the run is over").partition("; ")[0])

    async def end(self, answer: str | None, error: str | None) -> None:
        self._ending.put_nowait((answer, error))
        with anyio.CancelScope(shield=True):
            await asyncio.shield(self._task)

    async def _hold(self, direct: Direct) -> None:
        turn = self.turn = self._turn_of(direct)
        self.has_begun = True
        self._ready.set()
        try:
            ending = await self._ending.get()
        finally:
            self.turn = None
            for task in self._work:
                if not task.cancelling():
                    task.cancel()
            await asyncio.gather(*self._work, return_exceptions=True)
        await turn.end(*ending)
