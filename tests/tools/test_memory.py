import re

import pytest
from support.cli import invoke
from support.files import write_tree
from support.fleets import Fixture, results_in
from support.loading import fleet_tree, reading
from support.projects import Project, shown_to

from remit.fleet.load import load_fleet
from remit.models.scripted import call

KEEPER = {"tools": "Read, Memory, WebFetch", "memory": "project"}


def note(name, text):
    return call("Memory", name=name, text=text)


def test_notes_begin_the_next_run_and_stay_out_of_the_workspace(tmp_path):
    project = Project(tmp_path, a=KEEPER)
    before = sorted(project.path.rglob("*"))
    project.run(
        {"a": [[note("x", "<old>"), note("y", "<gone>")], [note("x", "<new>"), note("y", "")], "."]}
    )
    project.run({"a": ["Done."]})
    opening = shown_to(project, "a")[1]
    assert [word in opening for word in ("<new>", "<old>", "<gone>")] == [True, False, False]
    assert (project.record.root.began.labels, sorted(project.path.rglob("*"))) == ({}, before)


def test_a_note_is_replaced_only_by_one_who_has_seen_it(tmp_path):
    project = Project(tmp_path, lead={"tools": "Agent(a)"}, a=KEEPER)
    project.run({"a": [note("x", "<start>"), "Done."]}, agent="a")

    def add(request):
        brief, told = request.messages[0].text, results_in(request)
        own = next(word for word in ("<one>", "<two>") if word in brief)
        known = told[-1].partition("\n")[2] if told else "<start>"
        return "Done." if told[-1:] == ["Saved."] else note("x", known + own)

    lead = [[call("a", brief="<one>"), call("a", brief="<two>")], "Done."]
    project.run({"lead": lead, "a": add})
    assert sorted(status for _, status in project.calls("a")) == ["done", "done", "failed"]
    project.run({"a": ["Done."]}, agent="a")
    assert re.search("<start>(<one><two>|<two><one>)", shown_to(project, "a")[1])


def test_a_note_keeps_its_labels(tmp_path):
    project = Project(tmp_path, {"pay.txt": "<pay>"}, a=KEEPER)
    project.run({"a": [call("Read", file_path="pay.txt"), note("pay", "<pay>"), "Done."]})
    # The call waits, so nothing is fetched.
    outcome = project.run({"a": [call("WebFetch", url="http://127.0.0.1:9/pay"), "Done."]})
    assert set(project.record.root.began.labels) == {"private", "untrusted"}
    assert outcome.status == "waiting"


@pytest.mark.parametrize(("scope", "shared"), [("project", False), ("user", True)])
def test_only_a_users_memory_is_shared_between_projects(tmp_path, scope, shared):
    one, two = (Project(tmp_path / n, a={"tools": "Memory", "memory": scope}) for n in "12")
    one.run({"a": [note("x", "<x>"), "Done."]})
    two.run({"a": ["Done."]})
    assert ("<x>" in shown_to(two, "a")[1]) is shared


def test_the_key_adds_no_tool_and_claude_codes_notes_need_read(tmp_path):
    files = {f".claude/agent-memory/{name}/MEMORY.md": "<kept>" for name in "ab"}
    agents = {
        "a": {"tools": "Agent(b)", "memory": "project"},
        "b": {"tools": "Read", "memory": "project"},
    }
    project = Project(tmp_path, files, **agents)
    project.run({"a": [note("x", "y"), call("b", brief="Go."), "Done."], "b": ["Done."]})
    assert (project.offered("a"), project.offered("b")) == ({"b"}, {"Read"})
    assert ["<kept>" in shown_to(project, name)[1] for name in "ab"] == [False, True]
    assert {warning.code for warning in load_fleet(project.path).warnings} == {"no-memory"}


def test_a_full_memory_refuses_the_note_and_keeps_the_rest(tmp_path):
    project = Project(tmp_path, a=KEEPER)
    project.run({"a": [note("x", "x" * 20_000), note("y", "y" * 6_000), "Done."]})
    assert "at most 25,000 characters" in project.results("a")[1]
    project.run({"a": ["Done."]})
    assert "x" * 20_000 in shown_to(project, "a")[1]


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("memory: user", "gained memory: user"),
        ("instructions: true", "the workspace's instructions"),
    ],
)
def test_the_lock_covers_what_an_agent_is_given(tmp_path, key, said):
    invoke("lock", fleet_tree(tmp_path, a="tools: []"))
    (error,) = reading(tmp_path, a=f"tools: []\n{key}").errors
    assert said in error.message
    invoke("lock", tmp_path)
    assert not reading(tmp_path).errors
    write_tree(tmp_path, {"remit.lock": "version = 1\n[agents.a]\nallow = []"})
    agent = load_fleet(tmp_path).agents["a"]
    assert (agent.memory, agent.instructions) == (None, None)


def test_a_nested_fleets_note_carries_the_outer_fleets_labels_to_its_own_runs(tmp_path):
    inner = Fixture(tmp_path / "inner", {"clerk": {"tools": "Memory", "memory": "project"}})
    toml, lead = 'fleets.office = "../inner/fleet"', {"tools": "Read, Agent(office)"}
    outer = Fixture(tmp_path, {"lead": lead}, toml=toml, workspace={"a": "secret"})
    calls = [call("Read", file_path="a"), call("office", brief="Note it."), "ok"]
    outer.run({"lead": calls, "office": [call("Memory", name="n", text="secret"), "ok"]})
    inner.run({"clerk": ["ok"]})
    assert set(inner.record.root.returned.labels) == {"private", "untrusted"}


def test_a_key_in_a_note_is_stored_as_its_mask(tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", key := "dummy-0123456789abcdef")
    monkeypatch.setenv("REMIT_HOME", str(home := tmp_path / "state"))
    Project(tmp_path, a=KEEPER).run({"a": [note(f"on {key}", f"use {key}"), "Done."]})
    (stored,) = (file.read_text() for file in home.glob("memory/**/*.json"))
    assert key not in stored and "use [DEPLOY_TOKEN]" in stored
