"""What a stdio server can reach, on each backend."""

import asyncio
import os
import sys

import pytest
from support.files import write_tree
from support.mcp_clients import connected
from support.tool_calls import rules
from support.web_server import WebServer

from remit.policy.grant import SandboxGrant
from remit.workspace.sandboxes import SandboxError

pytestmark = pytest.mark.anyio

FILES = ["top.txt", ".env", "docs/a.txt", "docs/private/b.txt", "out/c.txt", "remit.toml"]


@pytest.fixture
def workspace(tmp_path):
    write_tree(tmp_path, {"outside/d.txt": "dummy"})
    return write_tree(tmp_path / "workspace", dict.fromkeys(FILES, "dummy"))


async def readable(server, workspace):
    names = [*FILES, "../outside/d.txt"]
    paths = {name: os.path.normpath(workspace / name) for name in names}
    return [
        n for n, path in paths.items() if (await server.call("read", path=path)).text == "dummy"
    ]


async def written(server, workspace):
    for name in FILES:
        await server.call("write", path=str(workspace / name))
    return [name for name in FILES if (workspace / name).read_text() != "dummy"]


async def test_a_server_gets_no_workspace_and_no_variables_unless_named(
    backend, workspace, monkeypatch
):
    monkeypatch.setenv("NAMED", "1")
    monkeypatch.setenv("UNNAMED", "1")
    async with connected(workspace, sandbox=SandboxGrant(env=("NAMED",))) as server:
        assert await readable(server, workspace) == await written(server, workspace) == []
        assert {"NAMED", "UNNAMED"} & set((await server.call("env")).text.split()) == {"NAMED"}


async def test_a_server_reads_and_writes_only_what_is_named(backend, workspace):
    sandbox = SandboxGrant(read=("docs/private", "../outside"))
    async with connected(workspace, sandbox=sandbox, write=("out",)) as server:
        found = await readable(server, workspace)
        assert found == ["docs/private/b.txt", "out/c.txt", "../outside/d.txt"]
        assert await written(server, workspace) == ["out/c.txt"]


async def test_secrets_denials_and_the_fleets_files_bind_a_server(backend, workspace):
    async with connected(workspace, write=(".",), deny=rules("Read(docs/private/**)")) as server:
        found = await readable(server, workspace)
        assert found == ["top.txt", "docs/a.txt", "out/c.txt", "remit.toml"]
        assert await written(server, workspace) == ["top.txt", "docs/a.txt", "out/c.txt"]


async def test_a_server_and_the_workspace_keep_in_step(backend, workspace):
    file = workspace / "out/c.txt"
    async with connected(workspace, sandbox=SandboxGrant(read=(".",)), write=("out",)) as server:
        await server.tools()
        file.write_text("mine")
        results = await asyncio.gather(*(server.call("write", path=str(file)) for _ in range(3)))
        assert [result.changed for result in results] == [(str(file),)] * 3
        assert file.read_text() == "minexxx"
        dropped = await server.call("write", path="top.txt")
        assert not dropped.ok and "dropped the change to top.txt" in dropped.text
        assert (await server.call("read", path="top.txt")).text == "dummy"
        assert f"'{workspace}/gone'" in (await server.call("read", path=f"{workspace}/gone")).text


async def test_a_server_has_no_network_unless_named(backend, workspace):
    with WebServer({"/": "home"}) as web:
        async with connected(workspace) as server:
            assert not (await server.call("get", url=web.url)).ok
    assert web.asked == []


async def test_a_server_reaches_only_the_hosts_that_are_named(backend, workspace):
    with WebServer({"/named": "home"}) as web:
        async with connected(workspace, sandbox=SandboxGrant(network=("127.0.0.1",))) as server:
            assert (await server.call("get", url=f"{web.url}/named")).text == "home"
            assert "refused" in (await server.call("get", url=web.url_as("localhost"))).text
            assert "403" in (await server.call("get", url=web.url_as("other.test"))).text
    assert web.paths == ["/named"]


async def test_with_no_backend_only_a_server_whose_sandbox_is_off_starts(workspace, monkeypatch):
    monkeypatch.setenv("REMIT_SANDBOX", "landlock" if sys.platform == "darwin" else "seatbelt")
    async with connected(workspace) as server:
        with pytest.raises(SandboxError, match="the MCP server s runs commands, and no sandbox"):
            await server.tools()
    async with connected(workspace, sandbox=SandboxGrant(off=True)) as server:
        assert (await server.call("read", path="top.txt")).text == "dummy"


@pytest.mark.parametrize("key", ["read", "write"])
async def test_a_link_in_the_workspace_opens_nothing_to_a_server(workspace, key):
    (workspace / "data").symlink_to("../outside")
    named = {"read": {"sandbox": SandboxGrant(read=("data",))}, "write": {"write": ("data",)}}
    async with connected(workspace, **named[key]) as server:
        with pytest.raises(SandboxError, match="'data' is a link"):
            await server.tools()
