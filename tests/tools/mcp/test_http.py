import asyncio
import json
import socket
from contextlib import asynccontextmanager

import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from support.mcp_clients import connected
from support.mcp_server import answer, tool

from remit.tools.mcp.connection import ServerError
from remit.tools.mcp.results import MOST_CHARACTERS
from remit.tools.tool import Result, ToolError

pytestmark = pytest.mark.anyio

TOKEN = "dummy-token"


@asynccontextmanager
async def served(misbehave=None):
    """The test server behind a token. `misbehave` answers calls of the tool `fail`."""
    seen = []

    async def handle(request):
        if f"Bearer {TOKEN}" != request.headers.get("Authorization") and (
            request.headers.get("X-Api-Key") != TOKEN
        ):
            return web.Response(status=401)
        message = await request.json()
        seen.append(name := message.get("params", {}).get("name"))
        if name == "fail":
            return await misbehave(request)
        reply = answer(message)
        session = {"Mcp-Session-Id": str(len(seen))} if message["method"] == "initialize" else {}
        return web.json_response(reply, headers=session) if reply else web.Response(status=202)

    app = web.Application()
    app.router.add_post("/mcp", handle)
    async with LoopbackServer(app, host="127.0.0.1") as server:
        yield str(server.make_url("/mcp")), seen


@asynccontextmanager
async def connected_to(official, workspace):
    server = uvicorn.Server(uvicorn.Config(official.streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with connected(workspace, url=url) as client:
                yield client
        finally:
            server.should_exit = True
            await serving


async def test_a_server_on_the_official_sdk_works_and_can_add_a_tool(tmp_path):
    official = MCPServer("adder", log_level="ERROR")

    @official.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @official.tool()
    async def grow(context: Context) -> None:
        official.add_tool(add, name="plus")
        await context.notify_tools_changed()

    async with connected_to(official, tmp_path) as client, asyncio.timeout(60):
        assert await client.call("add", a=1, b=2) == Result("3")
        await client.call("grow")
        while not client.clients.are_stale:
            await asyncio.sleep(0.01)
        await client.clients.refresh()
        assert await client.call("plus", a=2, b=2) == Result("4")


async def test_a_paused_call_goes_on_and_one_that_asks_for_input_says_what(tmp_path):
    official = MCPServer("asker", log_level="ERROR")
    form = {"type": "object", "properties": {}}
    question = types.ElicitRequestFormParams(message="Which branch?", requested_schema=form)

    @official.tool()
    def pause(context: Context) -> str | types.InputRequiredResult:
        return context.request_state or types.InputRequiredResult(request_state="half done")

    @official.tool()
    def ask() -> str | types.InputRequiredResult:
        return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=question)})

    async with connected_to(official, tmp_path) as client:
        assert await client.call("pause") == Result("half done")
        with pytest.raises(
            ToolError, match=r"cannot give: Which branch\?\. The call did not finish"
        ):
            await client.call("ask")


async def test_a_header_is_filled_from_its_variable_and_never_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIN", TOKEN)
    settings = {"headers_env": {"X-Api-Key": "PLAIN"}}
    async with served() as (url, _), connected(tmp_path, url=url, **settings) as server:
        assert await server.call("echo", text=f"it is {TOKEN}") == Result("it is [PLAIN]")


@pytest.mark.parametrize("losses", [1, 2])
async def test_a_call_in_an_expired_session_is_sent_again_once(tmp_path, monkeypatch, losses):
    monkeypatch.setenv("PASS", TOKEN)
    sessions = []

    async def forget(request):
        sessions.append(request.headers["Mcp-Session-Id"])
        if len(sessions) <= losses:
            return web.Response(status=404)
        return web.json_response(answer(await request.json()))

    async with served(forget) as (url, _), connected(tmp_path, url=url, token_env="PASS") as server:
        if losses == 1:
            assert await server.call("fail") == Result("no such issue", ok=False)
        else:
            with pytest.raises(ToolError, match="did not act on the call"):
                await server.call("fail")
    assert len(set(sessions)) == len(sessions) == 2


@pytest.mark.parametrize(
    "settings", [{"token_env": "PASS"}, {"headers_env": {"X-Api-Key": "PASS"}}]
)
async def test_a_call_that_is_turned_away_stops_the_run_once(tmp_path, monkeypatch, settings):
    monkeypatch.setenv("PASS", TOKEN)

    async def turn_away(request):
        return web.Response(status=401)

    async with served(turn_away) as (url, _), connected(tmp_path, url=url, **settings) as server:
        with pytest.raises(ToolError, match=r"401.* did not act on the call"):
            await server.call("fail")
        with pytest.raises(
            ServerError, match=r"remit.toml:3: the MCP server s cannot be used.*401"
        ):
            await server.clients.refresh()
        await server.clients.refresh()
        assert await server.call("echo", text="back") == Result("back")


async def test_the_token_is_sent_and_never_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("PASS", f"{TOKEN}\n")
    async with served() as (url, _), connected(tmp_path, url=url, token_env="PASS") as server:
        assert await server.call("echo", text=f"it is {TOKEN}") == Result("it is [PASS]")
        cut = await server.call("echo", text="x" * (MOST_CHARACTERS - 8) + TOKEN + "and more")
        assert "x[PASS]an\n[Cut" in cut.text


async def test_the_token_is_taken_out_of_a_listing(tmp_path, monkeypatch):
    monkeypatch.setenv("PASS", TOKEN)
    schema = {"type": "object", "properties": {"key": {"examples": [TOKEN]}}}
    listing = [tool("echo", description=f"Uses {TOKEN}.", inputSchema=schema)]
    monkeypatch.setattr("support.mcp_server.listing", lambda: listing)
    async with served() as (url, _), connected(tmp_path, url=url, token_env="PASS") as server:
        spec = (await server.tools())["echo"].spec
    assert spec.description == "Uses [PASS]."
    assert spec.parameters["properties"] == {"key": {"examples": ["[PASS]"]}}


@pytest.mark.parametrize(
    ("token", "reason"), [("", "the variable PASS holds no token"), ("wrong", "HTTP status 401")]
)
async def test_without_a_good_token_nothing_is_offered(tmp_path, monkeypatch, token, reason):
    monkeypatch.setenv("PASS", token)
    async with served() as (url, _), connected(tmp_path, url=url, token_env="PASS") as server:
        assert await server.tools() == {}
    assert reason in server.warnings[0]


async def hang_up(request):
    request.transport.close()
    return web.Response()


async def flood(request):
    return web.Response(text=json.dumps("x" * 17_000_000), content_type="application/json")


async def compress(request):
    response = web.json_response({})
    response.enable_compression(web.ContentCoding.gzip)
    return response


@pytest.mark.parametrize(
    ("misbehave", "error"),
    [(hang_up, "disconnected"), (flood, "more than 16,000,000 bytes"), (compress, "compressed")],
)
async def test_a_broken_response_fails_only_its_call(tmp_path, monkeypatch, misbehave, error):
    monkeypatch.setenv("PASS", TOKEN)
    async with (
        served(misbehave) as (url, seen),
        connected(tmp_path, url=url, token_env="PASS") as server,
    ):
        with pytest.raises(ToolError, match=error):
            await server.call("fail")
        assert await server.call("echo", text="back") == Result("back")
    assert seen.count("fail") == 1
