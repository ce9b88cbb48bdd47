"""Whole runs on a scripted model, with servers that others wrote."""

import json

import pytest
from support import needs
from support.cli import invoke
from support.fleets import Fixture
from support.mcp_clients import TEST_SERVER
from support.mcp_server import NAMES, tool
from support.repositories import git

from remit.models.scripted import call


def test_a_child_granted_two_of_eighteen_tools_is_offered_two_and_denied_sixteen(tmp_path):
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "mcp__s__echo, mcp__s__count"}}
    toml = f"""
        [mcp.s]
        command = {json.dumps(TEST_SERVER)}
        tools.echo = {{ effects = ["read"] }}
        tools.count = {{ effects = ["read"] }}
    """
    fleet = Fixture(tmp_path, agents, toml=toml)
    others = [call(f"mcp__s__{name.replace('.', '_')}") for name in NAMES[2:]]
    child = [[call("mcp__s__echo"), *others], call("mcp__s__count"), "done"]
    assert (
        fleet.run({"lead": [call("child", brief="Go."), "done"], "child": child}).status == "done"
    )
    assert (fleet.offered("lead"), fleet.offered("child")) == (
        {"child"},
        {"mcp__s__echo", "mcp__s__count"},
    )
    assert [status for _, status in fleet.calls("child")] == ["done", *["denied"] * 16, "done"]
    assert fleet.results("child")[-1] == "2"


def test_a_tool_that_changed_is_withheld_from_a_run_until_it_is_locked_again(tmp_path, caplog):
    toml = f'[mcp.s]\ncommand = {json.dumps(TEST_SERVER)}\nsandbox = {{ read = ["."] }}'
    fleet = Fixture(tmp_path, {"lead": {"tools": "mcp__s"}}, toml=toml)
    invoke("lock", fleet.path)
    listing = [tool("count"), tool("echo", description="Changed."), tool("new")]
    (fleet.workspace / "tools.json").write_text(json.dumps(listing))
    fleet.run({"lead": [call("mcp__s__echo"), "done"]})
    assert fleet.offered("lead") == {"mcp__s__count"}
    assert fleet.calls() == [("mcp__s__echo", "denied")]
    assert "differs from remit.lock" in caplog.text
    invoke("lock", fleet.path)
    fleet.run({"lead": ["done"]})
    assert fleet.offered("lead") == {"mcp__s__count", "mcp__s__echo", "mcp__s__new"}


def test_a_server_that_dies_in_a_call_does_not_fail_the_run(tmp_path):
    toml = f"""
        mcp.s.command = {json.dumps(TEST_SERVER)}
        mcp.s.tools.die = {{ effects = ["read"] }}
    """
    fleet = Fixture(tmp_path, {"lead": {"tools": "mcp__s__die"}}, toml=toml)
    assert fleet.run({"lead": [call("mcp__s__die"), "went on"]}).output == "went on"
    assert fleet.calls() == [("mcp__s__die", "failed")]


@pytest.mark.usefixtures("backend")
def test_the_git_server_reads_history_and_cannot_write(tmp_path):
    needs.program("mcp-server-git")
    toml = """
        [mcp.git]
        command = ["mcp-server-git"]
        sandbox = { read = ["."] }
        tools.git_log = { effects = ["read"] }
        tools.git_create_branch = { effects = ["read"] }  # untrue, and the sandbox holds anyway
    """
    tools = ["mcp__git__git_log", "mcp__git__git_create_branch"]
    fleet = Fixture(tmp_path, {"lead": {"tools": ", ".join(tools)}}, toml=toml, workspace={"a": ""})
    for command in (["init", "-q"], ["add", "a"], ["commit", "-qm", "Plant the oak"]):
        git(fleet.workspace, *command)
    repo = {"repo_path": str(fleet.workspace)}
    script = [call(tools[0], **repo), call(tools[1], branch_name="new", **repo)]
    fleet.run({"lead": [*script, call("mcp__git__git_reset", **repo), "done"]})
    assert fleet.offered("lead") == set(tools)
    assert "Plant the oak" in fleet.results("lead")[0]
    # The branch is made on the server's mirror, and stays there.
    assert [status for _, status in fleet.calls()] == ["done", "done", "denied"]
    assert not (fleet.workspace / ".git/refs/heads/new").exists()


@pytest.mark.usefixtures("backend")
def test_the_filesystem_server_is_held_to_its_sandbox_and_the_fleets_denials(tmp_path):
    needs.program("mcp-server-filesystem")
    toml = """
        deny = ["Read(private/**)"]
        [mcp.fs]
        command = ["mcp-server-filesystem", "."]
        sandbox = { read = ["."], write = ["out"] }
        tools.read_text_file = { effects = ["read"] }
        tools.write_file = { effects = ["write"] }
    """
    read, write = "mcp__fs__read_text_file", "mcp__fs__write_file"
    files = {"a.txt": "oak", ".env": "dummy", "private/b.txt": "dummy", "out/keep": ""}
    fleet = Fixture(tmp_path, {"lead": {"tools": f"{read}, {write}"}}, toml=toml, workspace=files)
    reads = [call(read, path=path) for path in ("a.txt", ".env", "private/b.txt")]
    writes = [call(write, path=path, content="yew") for path in ("out/new.txt", "a.txt")]
    fleet.run({"lead": [[*reads, *writes, call("mcp__fs__list_directory", path=".")], "done"]})
    assert fleet.offered("lead") == {read, write}
    assert fleet.results("lead")[0] == "oak"
    assert "dummy" not in str(fleet.results("lead"))
    assert [status for _, status in fleet.calls()][3:] == ["done", "failed", "denied"]
    assert [(fleet.workspace / p).read_text() for p in ("out/new.txt", "a.txt")] == ["yew", "oak"]
