"""One agent of a fleet as an MCP tool. Nothing here can answer an approval or change a grant."""

import asyncio
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from remit.audit import changes
from remit.core.errors import RemitError
from remit.core.settings import Settings, read_settings
from remit.core.text import encodable, one_line
from remit.core.values import JsonObject, as_text
from remit.fleet.load import reloaded
from remit.fleet.places import workspace_of
from remit.fleet.values import Agent, Fleet
from remit.journal import events
from remit.journal.journal import Journal, open_journal
from remit.journal.record import RunRecord
from remit.runtime.agent.prompts import delegate_spec
from remit.runtime.lifecycle import runs
from remit.runtime.lifecycle.outcome import Outcome
from remit.runtime.lifecycle.requests import request_for, root_of
from remit.runtime.options import Options

# Clients that restart their timeout on progress then wait through a slow model turn.
_HEARTBEAT_SECONDS = 10
_RUN = (
    "The id of an earlier run. With a task, ask a follow-up in its context. "
    "Alone, carry on a run that was waiting or interrupted."
)


class ServedAgent:
    """The agent, workspace and model are the operator's choice; no argument changes them."""

    def __init__(
        self,
        fleet: Fleet,
        agent: str | None,
        workspace: Path | None,
        model: str | None,
        notify: Callable[[str], None],
    ) -> None:
        self._fleet = fleet
        self._settings = read_settings()
        self._root = root_of(fleet, agent)
        self._workspace = workspace_of(fleet, workspace)
        self._model = model
        self._notify = notify

    async def serve(self) -> None:
        """Serve on standard input and output until the client leaves."""
        server: Server[object] = Server(
            "remit", version=version("remit"), on_list_tools=self._list, on_call_tool=self._call
        )
        async with stdio_server() as (incoming, outgoing):
            # The SDK diverts the descriptor, but a buffered print would come out after it is back.
            with redirect_stdout(sys.stderr):
                await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list(
        self, context: ServerRequestContext[object], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(self._root)])

    async def _call(
        self, context: ServerRequestContext[object], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        progress = _StatusLine(self._notify)
        options = Options(self._model, observers=[progress.observe], notify=progress.notify)
        # A task of its own, since the SDK cancels every await, and a run needs some to clean up.
        running = asyncio.create_task(self._run(params.name, params.arguments or {}, options))
        reporting = asyncio.create_task(progress.report(context))
        try:
            outcome = await asyncio.shield(running)
            is_on_copy = await asyncio.to_thread(self._is_on_copy, outcome.run)
            return _result(outcome, self._root.tool_name, self._settings, is_on_copy=is_on_copy)
        except RemitError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        finally:
            running.cancel()
            reporting.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.gather(running, reporting, return_exceptions=True)

    async def _run(self, tool: str, arguments: JsonObject, options: Options) -> Outcome:
        name = self._root.tool_name
        if tool != name:
            raise RemitError(f"there is no tool '{one_line(tool)}'; the only one is {name}")
        task, run = arguments.get("task"), arguments.get("run") or None
        if arguments.keys() - {"task", "run"} or (task is None and run is None):
            raise RemitError(f"{name} takes a task, the id of a run, or both, and nothing else")
        # A grant that was narrowed meanwhile binds at once.
        fleet = self._fleet = await asyncio.to_thread(reloaded, self._fleet)
        with await asyncio.to_thread(open_journal, self._settings) as journal:
            if run is not None:
                run = await asyncio.to_thread(self._own, journal, str(run))
                if task is None or task == "":
                    return await runs.resume(journal, run, options, fleet=fleet)
            request = request_for(
                journal,
                fleet,
                task,
                agent=self._root.name,
                workspace=self._workspace,
                model=self._model,
                continues=run,
                from_user=False,
            )
            return await runs.start(journal, fleet, request, options)

    def _is_on_copy(self, run: str) -> bool:
        """Whether changes wait on a private copy. No failure to tell may cost the answer."""
        with suppress(RemitError, OSError), open_journal(self._settings) as journal:
            found = changes.summary(journal, run)
            return bool(found.waiting or found.waiting_git)
        return False

    def _own(self, journal: Journal, run: str) -> str:
        """`run`, if it is the whole id of a run of this agent in this workspace.

        A run keeps its own `--model` unless this server has one, so its id could choose a model.
        """
        with suppress(RemitError):
            entry = journal.runs.get(run)
            found = (entry.id, entry.request.path, entry.request.agent, entry.request.workspace)
            served = (run.strip(), str(self._fleet.path), self._root.name, str(self._workspace))
            if found == served and (self._model or not entry.request.model):
                return entry.id
        raise RemitError(
            f"{self._root.name} has no run '{one_line(run)}' with this workspace and model; "
            "leave out `run` to start a new one"
        )


class _StatusLine:
    """Keeps only the latest line, so a slow client never holds up the run."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._line = "starting"
        self._changed = asyncio.Event()

    def notify(self, message: str) -> None:
        self._notify(message)
        self._show(message)

    def observe(self, record: RunRecord, event: events.Event) -> None:
        if isinstance(event, events.Delegated):
            self._show(f"{record.id}: {event.agent} began")
        elif isinstance(event, events.Started):
            self._show(f"{record.id}: {event.agent} calls {event.tool}")
        elif isinstance(event, events.Returned):
            self._show(f"{record.id}: {event.agent} returned")

    async def report(self, context: ServerRequestContext[object]) -> None:
        for step in count(1):
            self._changed.clear()
            await context.session.report_progress(step, None, self._line)
            with anyio.move_on_after(_HEARTBEAT_SECONDS):
                await self._changed.wait()

    def _show(self, line: str) -> None:
        self._line = one_line(line, 200)
        self._changed.set()


def _tool(root: Agent) -> types.Tool:
    spec = delegate_spec(root)
    task = {"description": "What to do. The agent sees nothing else of your conversation."}
    properties = {
        "task": task | spec.parameters["properties"]["brief"],
        "run": {"type": "string", "description": _RUN},
    }
    schema = {key: value for key, value in spec.parameters.items() if key != "required"}
    return types.Tool(
        name=spec.name,
        description=spec.description,
        input_schema=schema | {"properties": properties},
    )


def _result(
    outcome: Outcome, tool: str, settings: Settings, *, is_on_copy: bool
) -> types.CallToolResult:
    notes = [f"Run {outcome.run}: {outcome.status}."]
    if outcome.unknown:
        notes.append(f"These calls may or may not have acted: {', '.join(outcome.unknown)}.")
    if outcome.status == "waiting":
        texts = [_waiting(outcome, tool, settings)]
    else:
        texts = [as_text(outcome.output) if outcome.status == "done" else outcome.error or ""]
    # Some clients show their model only the structured result.
    fields = outcome.to_json() | ({"next": texts[0]} if outcome.status == "waiting" else {})
    if is_on_copy and outcome.status != "waiting":
        remit = _command(settings)
        fields["next"] = step = (
            "Its changes are on a private copy, and not yet in the workspace. Tell the user that "
            f"`{remit} diff {outcome.run}` shows them and `{remit} apply {outcome.run}` makes them."
        )
        notes.append(step)
    return types.CallToolResult(
        content=[*map(_text, texts), _text(" ".join(notes))],
        structured_content=fields,
        is_error=outcome.status == "failed",
    )


def _command(settings: Settings) -> str:
    """How the user starts a Remit that has this server's runs."""
    home = f"REMIT_HOME={shlex.quote(str(settings.home))} " if settings.has_own_home else ""
    return f"{home}remit"


def _waiting(outcome: Outcome, tool: str, settings: Settings) -> str:
    remit = _command(settings)
    asked = (
        f"- {each.id}: {each.agent} calls {each.tool} {one_line(as_text(each.arguments), 300)}"
        for each in outcome.approvals
    )
    ways = dict.fromkeys(
        f"`{remit} {'answer ID TEXT' if each.is_question else 'approve ID'}`"
        for each in outcome.approvals
    )
    return "\n".join(
        [
            "The run is not finished. These calls wait for a person:",
            *asked,
            f"Ask the user to read them with `{remit} approvals` in their own terminal, and to "
            f"answer with {' or '.join([*ways, f'`{remit} reject ID`'])}. Do not answer for them.",
            f'Then call {tool} with {{"run": "{outcome.run}"}} and no task to carry on.',
        ]
    )


def _text(text: str) -> types.TextContent:
    return types.TextContent(text=encodable(text))
