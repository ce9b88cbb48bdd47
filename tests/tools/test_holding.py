"""Changes of a Python tool or an MCP server that need approval wait, as a command's do."""

import json

import pytest
from support.fleets import Fixture
from support.mcp_clients import TEST_SERVER
from support.repositories import contents

from remit.models.scripted import call

STAMP = """
    from remit import Context, tool

    @tool(effects=["write"], sandboxed=True)
    def stamp(context: Context) -> str:
        "Stamp."
        (context.workspace / "a").write_text("x")
        return "stamped"
"""
SERVER = f"""
    [mcp.s]
    command = {json.dumps(TEST_SERVER)}
    sandbox = {{ write = ["."] }}
    tools.write = {{ effects = ["write"] }}
"""


def test_a_python_tools_change_waits(backend, tmp_path):
    agents = {"solo": {"tools": "Write, stamp", "ask": "Write(a)"}}
    fleet = Fixture(tmp_path, agents, files={"tools/own.py": STAMP})
    assert fleet.run({"solo": [call("stamp"), "Done."]}).status == "waiting"
    assert contents(fleet.workspace) == {}
    assert fleet.approve().status == "done"
    assert contents(fleet.workspace) == {"a": b"x"}
    assert fleet.results("solo")[0].startswith("stamped")


def test_a_servers_change_waits(backend, tmp_path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "mcp__s__write"}}, toml=SERVER)
    assert fleet.run({"solo": [call("mcp__s__write", path=".env"), "Done."]}).status == "waiting"
    assert "+x" in fleet.outcome.approvals[0].asked.patch and contents(fleet.workspace) == {}
    assert fleet.approve().status == "done"
    assert contents(fleet.workspace) == {".env": b"x"}


@pytest.mark.parametrize(("deny", "lands"), [("Write(/.env)", False), ("Write(other)", True)])
def test_a_new_ceiling_binds_it_though_the_caller_has_that_rule(tmp_path, monkeypatch, deny, lands):
    agents = {"solo": {"tools": "mcp__s__write", "disallowedTools": "Write(/.env)"}}
    fleet = Fixture(tmp_path, agents, toml=SERVER)
    assert fleet.run({"solo": [call("mcp__s__write", path=".env"), "Done."]}).status == "waiting"
    (ceiling := tmp_path / "policy.toml").write_text(f'deny = ["{deny}"]')
    monkeypatch.setenv("REMIT_POLICY", str(ceiling))
    assert fleet.approve().status == "done"
    assert bool(contents(fleet.workspace)) == lands
