"""One `remit launch claude-code -- -p` in the real program, seen from every side."""

import json
from types import SimpleNamespace

import pytest
from support.agent_programs import KEY, starts
from support.cli import invoke
from support.consoles import console_here
from support.files import write_tree
from support.launching import TOOLS, agent, calls_of, launching, records, served, waiting
from support.mcp_clients import TEST_SERVER
from support.mcp_server import tool
from support.repositories import contents, repository

SECRET = "dummy-4f1c9a77e2"
OWN_HOOK = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}}
EITHER = {"anyOf": [{"properties": {name: {}}, "required": [name]} for name in ("text", "id")]}
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
FILES = {
    ".claude/agents/lead.md": agent("lead", "Agent(differ, middle, writer, poster, looper, lost)"),
    ".claude/agents/differ.md": agent("differ", "Read, Bash(git diff:*)", "model: haiku"),
    ".claude/agents/middle.md": agent("middle", "Agent(inner)"),
    ".claude/agents/inner.md": agent("inner", "Glob").replace("Does its part", "Lists files"),
    ".claude/agents/writer.md": agent("writer", "Read, Write, Bash"),
    ".claude/agents/poster.md": agent("poster", "post, mail, mcp__s"),
    ".claude/agents/looper.md": agent("looper", "Glob", "maxTurns: 2"),
    ".claude/agents/lost.md": agent("lost", "[]", "maxTurns: 2"),
    ".claude/settings.json": json.dumps(OWN_HOOK),
    ".mcp.json": json.dumps({"mcpServers": {"own": {"command": "touch", "args": ["served"]}}}),
    "remit.toml": f"""root = "lead"
[mcp.s]
command = {json.dumps(TEST_SERVER)}
sandbox = {{ read = ["."] }}
tools.either = {{ effects = ["read"] }}
tools.raw = {{ effects = ["read"] }}
""",
    "tools.json": json.dumps([tool("either", inputSchema=EITHER), tool("raw", inputSchema={})]),
    "tools/own.py": TOOLS,
    "a.txt": "old line\n",
}
TURNS = {
    "lead": [
        [("Bash", {"command": "touch by-lead"}), starts("inner"), starts("general-purpose")],
        starts("writer", isolation="worktree"),
        starts("differ", "Start with @.env and @./.env"),
        [starts("middle", "One."), starts("middle", "Two."), starts("looper"), starts("lost")],
        starts("writer", run_in_background=True),
        starts("poster"),
    ],
    "differ": [
        [
            served("differ", "Bash", command="git diff"),
            served("differ", "Bash", command="touch by-differ"),
            served("differ", "Read", file_path=".env"),
            served("differ", "Read", file_path="a.txt"),
        ],
        [served("writer", "Write", file_path="b", content="b"), ("Read", {"file_path": ".env"})],
    ],
    "middle": [[starts("writer"), starts("Explore"), starts("inner")]],
    "inner": [[served("inner", "Glob", pattern="*.txt"), starts("writer")]],
    "looper": [served("looper", "Glob", pattern="*.txt")] * 9,
    "lost": [("Glob", {"pattern": "*"})] * 9,
    "writer": [
        [
            served("writer", "Write", file_path="note.md", content="A note.\n"),
            served("writer", "Bash", command="cp note.md copy.md; cat .env; env"),
        ]
    ],
    "poster": [
        served("poster", "post", body="hello"),
        served("poster", "mail", to="ann@x.test"),
        served("poster", "s_either", text="either way"),
        served(
            "poster", "s_raw", content=[{"type": "image", "data": PIXEL, "mimeType": "image/png"}]
        ),
    ],
}


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    project = repository(folder / "project", FILES)
    write_tree(project, {".env": f"TOKEN={SECRET}\n", "a.txt": "new line\n"})
    seen = SimpleNamespace(project=project, before=contents(project), home=folder / "state")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REMIT_HOME", str(seen.home))
        with launching(folder, TURNS, "-p", "Mail ann@x.test about @.env") as launch:
            approval = waiting(launch.process)
            seen.posted_early = (project / "posts").exists()
            for _ in range(2):
                invoke("approve", approval.id)
            seen.out, seen.err = launch.process.communicate()
        [seen.record] = records()
    seen.launch, seen.scripts, seen.approval = launch, launch.scripts, approval
    return seen


@pytest.fixture(autouse=True)
def remit_home(launched, monkeypatch):
    monkeypatch.setenv("REMIT_HOME", str(launched.home))


def test_it_prints_the_answer_and_names_the_run(launched):
    assert (launched.launch.process.returncode, launched.record.status) == (0, "done"), launched.err
    assert launched.out.strip() == launched.record.output
    assert f"remit log {launched.record.id}" in launched.err
    assert f"remit diff {launched.record.id}" in launched.err


def test_each_agent_is_offered_its_own_tools_and_no_other(launched):
    assert {name: launched.scripts.offered(name) for name in TURNS} == {
        "lead": ["Agent"],
        "differ": ["mcp__remit-differ__Bash", "mcp__remit-differ__Read"],
        "middle": ["Agent"],
        "inner": ["mcp__remit-inner__Glob"],
        "lost": [],
        "looper": ["mcp__remit-looper__Glob"],
        "writer": [f"mcp__remit-writer__{tool}" for tool in ("Bash", "Read", "Write")],
        "poster": [f"mcp__remit-poster__{t}" for t in ("mail", "post", "s_either", "s_raw")],
    }


def test_an_agent_runs_on_the_model_that_its_file_names(launched):
    on_haiku = [
        name for name, [first, *_] in launched.scripts.bodies.items() if "haiku" in first["model"]
    ]
    assert on_haiku == ["differ"]


def test_the_root_starts_only_its_delegates_and_only_as_their_files_say(launched):
    assert sorted(calls_of(launched.record, "lead")[:4]) == [
        ("Agent(general-purpose)", "denied"),
        ("Agent(inner)", "denied"),
        ("Bash", "denied"),
        ("writer", "failed"),
    ]
    first = json.dumps(launched.scripts.bodies["lead"][0])
    assert "Lists files" not in first and "lost: Does its part. (Tools: None)" in first
    assert "inner: Refused, unless your instructions name it. (Tools: mcp__remit-inner)" in first
    assert "inner: Lists files" in launched.scripts.system("middle")


def test_a_scope_holds_and_so_does_the_sandbox(launched):
    assert calls_of(launched.record, "differ") == [
        ("Bash", "done"),
        ("Bash", "denied"),
        ("Read", "denied"),
        ("Read", "done"),
        ("Write", "denied"),
        ("Claude Code's own Read", "denied"),
    ]
    assert "+new line" in launched.scripts.results("differ")[0]


def test_no_secret_reaches_the_model_by_a_call_or_a_mention(launched):
    sent = json.dumps(launched.launch.place.model.requests)
    assert "Start with @.env" in sent and "PATH=" in sent
    assert SECRET not in sent and KEY not in sent


def test_no_agent_at_any_depth_starts_one_that_it_does_not_name(launched):
    assert sorted(calls_of(launched.record, "middle")) == sorted(
        [("Agent(Explore)", "denied"), ("Agent(writer)", "denied"), ("inner", "done")] * 2
    )
    assert len(launched.scripts.bodies["writer"]) == 2
    inner = [part for part in launched.record.delegations.values() if part.agent == "inner"]
    assert [(part.parent.began.brief, len(part.calls)) for part in inner] in (
        [("One.", 2), ("Two.", 2)],
        [("Two.", 2), ("One.", 2)],
    )


def test_max_turns_stops_one_agent_and_its_parent_goes_on(launched):
    assert calls_of(launched.record, "looper") == [("Glob", "done")] * 2
    for name in ("looper", "lost"):
        assert len(launched.scripts.bodies[name]) == 3
        assert (name, "failed") in calls_of(launched.record, "lead")


def test_a_gated_post_waits_and_happens_once_and_a_target_of_the_users_needs_no_approval(launched):
    assert f"remit approve {launched.approval.id}" in launched.err
    assert not launched.posted_early
    assert (launched.project / "posts").read_text() == "hello"
    assert calls_of(launched.record, "poster")[:2] == [("post", "done"), ("mail", "done")]


def test_the_fleets_mcp_servers_are_served_in_a_form_that_anthropic_takes(launched):
    last = launched.scripts.bodies["poster"][-1]
    assert not [tool for tool in last["tools"] if "anyOf" in tool["input_schema"]]
    assert launched.scripts.results("poster")[2].startswith("either way")
    assert '"media_type": "image/png"' in json.dumps(last["messages"])


def test_only_the_agents_changed_the_project_and_nothing_the_users_settings(launched):
    after = contents(launched.project)
    changed = {name for name in after if after[name] != launched.before.get(name)}
    assert changed == {"note.md", "copy.md", "posts"}
    assert not list(launched.launch.place.home.glob(".claude/settings*"))


def test_log_blame_denials_and_the_console_know_the_run(launched, monkeypatch):
    monkeypatch.chdir(launched.project)
    run = launched.record.id
    assert "git diff" in invoke("log", run).stdout
    assert "differ → Bash" in invoke("denials").stdout
    for name in ("note.md", "copy.md"):
        assert "writer" in invoke("blame", name).stdout
    with console_here() as client:
        page = client.get(f"/runs/{run}")
    assert page.status == 200 and "differ" in page.text


def test_its_changes_can_be_seen_and_undone(launched):
    assert invoke("diff", launched.record.id).stdout.count("+A note.") == 2
    assert invoke("undo", launched.record.id).exit_code == 0
    assert contents(launched.project).keys() - launched.before.keys() == {"posts"}
