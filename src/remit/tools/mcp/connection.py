"""One life of a connection to an MCP server, from its start to its end or failure."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Literal

from mcp import Client, types
from mcp.client import MCPMessage, SendNext, Transport
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from remit.core.errors import RemitError
from remit.core.text import one_line
from remit.core.values import Json, JsonObject

START_SECONDS = 60
SILENT_SECONDS = 300
CALL_SECONDS = 4 * 3600
MOST_BYTES = 16_000_000
MOST_TOOLS = 1000

_CLOSE_SECONDS = 3
_CONTINUE_SECONDS = 0.25

# Without a handler, Python prints the SDK's tracebacks. Each failure is reported as a ServerError.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class ServerError(RemitError):
    """What went wrong, as a clause about the server: "it exited with code 1"."""


class ServerExitedError(ServerError):
    """A stdio server has gone."""


class UnauthorisedError(ServerError):
    """The server turned a request away for its credentials, so it did not act on it."""


class SessionExpiredError(ServerError):
    """The server no longer knows the session, so it did not act on the request."""


class InputRequiredError(ServerError):
    """The server stopped a call to ask for something, which Remit never gives."""


class Connection:
    """The SDK's client must be entered and left in one task, so a task of its own holds it."""

    def __init__(self, transport: Callable[[], Transport]) -> None:
        self.instructions = ""
        self._outdated = False
        self._tools: list[types.Tool] = []
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._stop = asyncio.Event()
        self._listing = asyncio.Lock()
        self._failure: ServerError | None = None
        self._task = asyncio.create_task(self._hold(transport))

    @property
    def ended(self) -> bool:
        return self._stop.is_set()

    def lists(self, tools: list[types.Tool]) -> bool:
        """Whether `tools` are still the server's, as far as it has said."""
        return not self._outdated and (self.ended or tools is self._tools)

    async def tools(self) -> list[types.Tool]:
        """What the server lists. It is asked again only if it has announced a change."""
        await self._settled.wait()
        if self._client is None:
            raise self._failure or ServerError("it was stopped")
        async with self._listing:
            if self._outdated:
                self._outdated = False
                try:
                    self._tools = await asyncio.wait_for(_listed(self._client), START_SECONDS)
                except Exception as error:
                    await self.close()
                    raise _explained(error) from None
        return self._tools

    async def call(self, tool: str, arguments: JsonObject) -> types.CallToolResult:
        await self.tools()
        try:
            return await self._answer(tool, arguments)
        except TimeoutError as late:
            self._failure = self._failure or ServerError(str(late))
        except SessionNotFoundError:
            await self.close()
            raise SessionExpiredError("it has forgotten the session") from None
        except ConnectionClosedError:
            pass
        except Exception as error:
            if not self.ended:
                raise _explained(error) from None
        await self.close()
        raise self._failure or ServerError("the connection was closed")

    async def close(self) -> None:
        self._stop.set()
        if self._client is not None:
            await asyncio.wait([self._task], timeout=_CLOSE_SECONDS)
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])
        self._settled.set()

    async def _answer(self, tool: str, arguments: JsonObject) -> types.CallToolResult:
        """Each report of progress gives the server more time, up to the limit of a whole call."""
        clock = asyncio.get_running_loop().time
        latest = clock() + CALL_SECONDS

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            with suppress(RuntimeError):  # The report came after the answer, or too late.
                limit.reschedule(min(clock() + SILENT_SECONDS, latest))

        assert self._client
        state = None
        try:
            async with asyncio.timeout(SILENT_SECONDS) as limit:
                while True:
                    # The session sends a call once, whereas Client.call_tool may send it again.
                    answer = await self._client.session.call_tool(
                        tool,
                        arguments,
                        progress_callback=progressed,
                        request_state=state,
                        allow_input_required=True,
                    )
                    if isinstance(answer, types.CallToolResult):
                        return answer
                    state = _state_to_continue(answer)
                    await asyncio.sleep(_CONTINUE_SECONDS)
        except TimeoutError:
            seconds = CALL_SECONDS if clock() >= latest else SILENT_SECONDS
            raise TimeoutError(f"it did not answer within {seconds:,} seconds") from None

    async def _hold(self, transport: Callable[[], Transport]) -> None:
        try:
            failure = await self._session(transport(), "auto")
            # Some servers exit when the first message is not the older `initialize`.
            if isinstance(failure, ServerExitedError) and not self._client and not self.ended:
                failure = await self._session(transport(), "legacy")
            self._failure = self._failure or failure
        finally:
            self._stop.set()
            self._settled.set()

    async def _session(
        self, transport: Transport, mode: Literal["auto", "legacy"]
    ) -> ServerError | None:
        """Returns once the connection is over, with the reason if it failed."""
        # With no callbacks, a server gets no sampling, no elicitation and no roots.
        client = Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="remit", version=version("remit")),
            cache=None,
            validate_tool_results=False,
            middleware=[_with_usable_listing],
            message_handler=self._heard,
        )
        try:
            async with (
                asyncio.timeout(START_SECONDS) as start,
                client,
                asyncio.TaskGroup() as tasks,
            ):
                listening = tasks.create_task(self._listen(client))
                self._tools = await _listed(client)
                start.reschedule(None)
                self._client, self.instructions = client, client.instructions or ""
                self._settled.set()
                await self._stop.wait()
                listening.cancel()
        except TimeoutError:
            return ServerError(f"it did not start within {START_SECONDS} seconds")
        except Exception as error:
            return _explained(error)
        return None

    async def _heard(self, message: object) -> None:
        self._outdated |= isinstance(message, types.ToolListChangedNotification)

    async def _listen(self, client: Client) -> None:
        """Under the newer protocol, a server announces changes only to a client that asks."""
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._outdated = True


def _state_to_continue(answer: types.InputRequiredResult) -> str:
    """A server that asks for nothing has paused, and goes on when it is given its state back."""
    if answer.request_state is not None and not answer.input_requests:
        return answer.request_state
    requests = (answer.input_requests or {}).values()
    asked = "; ".join(getattr(each.params, "message", each.method) for each in requests)
    raise InputRequiredError(f"it asks for input, which Remit cannot give: {one_line(asked, 1000)}")


async def _with_usable_listing(message: MCPMessage, call_next: SendNext) -> JsonObject:
    """The SDK refuses a whole listing over one tool that bends the protocol."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(tools := result.get("tools"), list):
        return result
    named = (tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str))
    return result | {"tools": list(map(_usable, named))}


def _usable(tool: JsonObject) -> JsonObject:
    description, schema = tool.get("description"), tool.get("inputSchema") or {}
    return {
        "name": tool["name"],
        "description": description if isinstance(description, str) else None,
        # Moved down, a malformed schema withholds only its own tool.
        "inputSchema": {"type": "object"} | (schema if _fits(schema) else {"allOf": [schema]}),
    }


def _fits(schema: Json) -> bool:
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return False
    properties, required = schema.get("properties", {}), schema.get("required", [])
    return (
        isinstance(schema.get("$schema", ""), str)
        and isinstance(properties, dict)
        and all(isinstance(each, dict | bool) for each in properties.values())
        and isinstance(required, list)
        and all(isinstance(each, str) for each in required)
    )


async def _listed(client: Client) -> list[types.Tool]:
    """A cursor that comes back ends the listing, and a page that is repeated counts once."""
    tools: dict[str, types.Tool] = {}
    cursors: set[str | None] = set()
    cursor = None
    while cursor not in cursors:
        cursors.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.model_dump_json(): tool for tool in page.tools}
        if max(len(tools), len(cursors)) > MOST_TOOLS:
            raise ServerError(f"it lists more than {MOST_TOOLS:,} tools")
        cursor = page.next_cursor or None
    return list(tools.values())


def _explained(error: BaseException) -> ServerError:
    leaves = _leaves(error)
    cause = next((leaf for leaf in leaves if isinstance(leaf, RemitError)), leaves[0])
    if isinstance(cause, ServerError):
        return cause
    if isinstance(cause, RemitError):
        return ServerError(str(cause))
    if isinstance(cause, MCPError):
        return ServerError(f"it answered with an error: {one_line(cause.message, 1000)}")
    return ServerError(f"{type(cause).__name__}: {one_line(str(cause), 200)}")


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]
