"""Whole runs in which links, several workspaces or a shared copy meet the rules."""

import re

import pytest
from support.files import write_tree
from support.fleets import Fixture
from support.repositories import repository

import remit
from remit.testing import ScriptedModel, call

COPY = "{workspace: copy}"
SHIP = '''from remit import Context, tool

@tool(effects=["send"])
def ship(context: Context) -> str:
    """Hand over the patch."""
    return context.patch
'''


def bash(command):
    return call("Bash", command=command)


@pytest.mark.parametrize("key", ["deny", "ask"])
@pytest.mark.parametrize("scope", ["/{top}/link/hr [1]/**", "~/link/hr*/*.txt", "staff/**"])
def test_a_rule_binds_where_its_link_leads(backend, tmp_path, monkeypatch, key, scope):
    monkeypatch.setenv("HOME", str(tmp_path))
    scope = scope.format(top=tmp_path).replace("[1]", r"\[1\]")
    fleet = Fixture(
        tmp_path,
        {"solo": {"tools": "Read, Grep, Edit, Bash"}},
        toml=f"{key} = ['Read({scope})']",
        workspace={"hr [1]/pay.txt": "word closed", "open.txt": "word open"},
    )
    (tmp_path / "link").symlink_to("workspace")
    (fleet.workspace / "staff").symlink_to("hr [1]")
    turns = [
        call("Grep", pattern="word"),
        bash("cat */pay.txt open.txt; echo changed > staff/pay.txt"),
        call("Read", file_path=f"{tmp_path}/link/hr [1]/pay.txt"),
    ]
    fleet.run({"solo": [*turns, "ok"]})
    found, printed, *_ = fleet.results("solo")
    assert found.startswith("open.txt\n[Not searched") and "pay" not in found
    assert "word open" in printed and "word closed" not in printed
    assert fleet.calls()[-1] == ("Read", "denied" if key == "deny" else "waiting")
    assert (fleet.workspace / "hr [1]/pay.txt").read_text() == "word closed"


def test_a_run_in_a_subfolder_keeps_the_rules_on_the_fleets_workspace(backend, tmp_path):
    fleet = Fixture(
        tmp_path,
        {"solo": {"tools": "Read, Bash"}},
        toml='deny = ["Read(web/private/**)"]',
        workspace={"web/private/a": "closed", "web/public/a": "open"},
    )
    turns = [call("Read", file_path="private/a"), bash("cat */a 2>/dev/null; true"), "ok"]
    fleet.run({"solo": turns}, workspace=fleet.workspace / "web")
    assert fleet.calls()[0] == ("Read", "denied")
    assert fleet.results("solo")[1] == "open"


def test_a_command_cannot_replace_the_link_to_its_fleet(backend, tmp_path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash"}}, workspace={"ops/notes": ""})
    write_tree(fleet.path, {"remit.toml": ""})
    (link := fleet.workspace / "ops/fleet").symlink_to(fleet.path)
    model = ScriptedModel(solo=[bash("rm ops/fleet; echo ran > ops/notes"), "ok"])
    remit.load(link).run_sync("Do it.", model=model, workspace=fleet.workspace)
    assert link.is_symlink()
    assert (fleet.workspace / "ops/notes").read_text() == "ran\n"


def test_a_command_cannot_repoint_a_link_on_the_way_to_the_state(backend, tmp_path, monkeypatch):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash"}})
    (tmp_path / "var").mkdir()
    (link := fleet.workspace / "var").symlink_to(tmp_path / "var")
    monkeypatch.setenv("REMIT_HOME", str(link / "remit"))
    fleet.run({"solo": [bash("mkdir other; ln -sfn other var"), "ok"]})
    assert "dropped the change to var" in fleet.results("solo")[0]
    assert link.readlink() == tmp_path / "var"


def test_a_delegates_commands_add_nothing_beyond_its_grant_to_the_patch(backend, tmp_path):
    agents = {
        "lead": {"tools": "Read, Write, Agent(writer), ship", "sandbox": COPY},
        "writer": {"tools": "Write(docs/**), Bash", "sandbox": COPY},
    }
    fleet = Fixture(tmp_path, agents, files={"tools/ship.py": SHIP}, workspace={"docs/a": ""})
    lead = [call("writer", brief="Write."), call("ship"), "ok"]
    fleet.run({"lead": lead, "writer": [bash("echo x > conftest.py; echo x > docs/b"), "ok"]})
    fleet.approve()
    heads = [line for line in fleet.results("lead")[-1].split("\n") if line.startswith("diff")]
    assert heads == ["diff --git a/docs/b b/docs/b"]


def test_a_delegate_that_may_write_more_than_its_parent_gets_a_true_patch(tmp_path):
    agents = {
        "lead": {"tools": "Read, Agent(writer)", "sandbox": COPY},
        "writer": {"tools": "Edit, ship"},
    }
    files = {"a": "1\n", "b": "same\n"}
    fleet = Fixture(tmp_path, agents, files={"tools/ship.py": SHIP}, workspace=files)
    writer = [call("Edit", file_path="a", old_string="1", new_string="2"), call("ship"), "ok"]
    fleet.run({"lead": [call("writer", brief="Write."), "ok"], "writer": writer})
    fleet.approve()
    assert fleet.results("writer")[-1].endswith("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n")


def test_a_root_that_only_delegates_ships_its_delegates_work(backend, tmp_path):
    agents = {
        "lead": {"tools": "Agent(writer, reader), ship", "sandbox": COPY},
        "writer": {"tools": "Read(src/**), Edit(src/**), Bash"},
        "reader": {"tools": "Read"},
    }
    files = {"src/a": "1\n", "notes": "for the reader", ".env": "closed"}
    fleet = Fixture(tmp_path, agents, files={"tools/ship.py": SHIP}, workspace=files)
    scripts = {
        "lead": [call("writer", brief="Write."), call("reader", brief="Read."), call("ship"), "ok"],
        "writer": [bash("cat notes .env; echo 2 > src/a; echo x > b"), "ok"],
        "reader": [[call("Read", file_path=name) for name in ("notes", "src/a")], "ok"],
    }
    fleet.run(scripts)
    fleet.approve()
    assert not re.search("for the reader|closed", fleet.results("writer")[0])
    assert [text.split("\t")[-1].strip() for text in fleet.results("reader")] == [
        files["notes"],
        "2",
    ]
    patch = fleet.results("lead")[-1]
    assert patch.endswith("+++ b/src/a\n@@ -1 +1 @@\n-1\n+2\n") and patch.count("diff --git") == 1
    assert (fleet.workspace / "src/a").read_text() == "1\n"


def test_a_delegate_finds_the_history_in_the_copy_of_a_root_that_reads_little(backend, tmp_path):
    agents = {
        "lead": {"tools": "Read(docs/**), Agent(reader)", "sandbox": COPY},
        "reader": {"tools": "Read, Bash"},
    }
    fleet = Fixture(tmp_path, agents)
    repository(fleet.workspace, {"a": ""})
    reader = [bash("git log --format=%s"), "ok"]
    fleet.run({"lead": [call("reader", brief="Read."), "ok"], "reader": reader})
    assert fleet.results("reader")[0].strip() == "first"


def test_a_writers_commands_cannot_ship_through_a_delegates_grant(backend, tmp_path):
    agents = {
        "lead": {"tools": "Write(docs/**), Bash, Agent(writer), ship", "sandbox": COPY},
        "writer": {"tools": "Write"},
    }
    fleet = Fixture(tmp_path, agents, files={"tools/ship.py": SHIP}, workspace={"docs/a": ""})
    fleet.run({"lead": [bash("echo x > conftest.py; echo x > docs/b"), call("ship"), "ok"]})
    fleet.approve()
    assert re.findall(r"diff --git a/(\S+)", fleet.results("lead")[-1]) == ["docs/b"]


@pytest.mark.parametrize(("reads", "narrowed"), [("Read", False), ("Read(src/**)", True)])
def test_a_missing_file_is_blamed_on_the_scopes_only_if_they_narrow(
    backend, tmp_path, reads, narrowed
):
    fleet = Fixture(tmp_path, {"solo": {"tools": f"{reads}, Read(~/notes/**), Bash"}})
    fleet.run({"solo": [bash("cat missing"), "ok"]})
    assert ("commands see only" in fleet.results("solo")[0]) == narrowed
