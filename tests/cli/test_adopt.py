import json
import re
import tomllib

import pytest
from support.cli import invoke
from support.files import write_tree
from support.loading import held
from support.projects import Project, skill

from remit.check.locking import lockable, write_lock
from remit.core.errors import RemitError
from remit.fleet.load import load_fleet, read_fleet
from remit.models.scripted import call


def agent(keys, body="Do it."):
    return f"---\n{keys}\n---\n{body}\n"


AGENTS = {
    ".claude/agents/lead.md": agent("tools: Read, Task\nmodel: opus", "Use `coder` or qa-bot."),
    ".claude/agents/coder.md": agent(
        "tools: Edit, Task, WebSearch\nmemory: project",
        "Ask `lead` or qa-bot.\n\nEscalation targets:\n- `planner`",
    ),
    ".claude/agents/qa-bot.md": agent("model: Claude Sonnet"),
    ".claude/agents/planner.md": agent(
        "allowedTools: [Read, Edit, 'WebFetch(*)']\npermissionMode: plan"
    ),
    ".claude/skills/ship/SKILL.md": skill("ship", "Ship."),
}


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_adopt_writes_one_file_that_makes_the_project_run(tmp_path):
    project = Project(tmp_path, AGENTS)
    before = files_of(project.path)
    done = invoke("adopt", project.path)
    assert done.exit_code == 0
    after = files_of(project.path)
    del after[project.path / "remit.toml"]
    assert after == before
    fleet = load_fleet(project.path)
    assert {name: held(each) for name, each in fleet.agents.items()} == {
        "main": [
            "AskUserQuestion",
            *(f"Agent({n})" for n in ("developer", "coder", "lead", "planner", "qa-bot")),
        ],
        "developer": ["Read", "Grep", "Glob", "Skill", "Write", "Edit", "Bash"],
        "coder": ["Edit", "Memory", "Agent(lead)", "Agent(qa-bot)"],
        "lead": ["Read", "Agent(qa-bot)"],
        "planner": ["Read", "WebFetch"],
        "qa-bot": ["Read", "Grep", "Glob", "Skill"],
    }
    assert {warning.code for warning in fleet.warnings} == {
        "no-search",
        "unknown-key",
        "ignored-key",
    }
    assert "a new root, main" in done.stdout
    assert "├─ planner" in done.stdout
    assert invoke("check", project.path, "--as", "remit").exit_code == 0
    outcome = project.run({"main": [call("qa-bot", brief="Go."), "Done."], "qa-bot": ["Fine."]})
    assert outcome.status == "done"
    assert "You lead this project's agents" in project.requests("main")[0].system
    assert invoke("lock", project.path).exit_code == 0
    assert load_fleet(project.path.joinpath(".claude/agents/qa-bot.md")).root == "qa-bot"


def test_the_servers_are_carried_over_and_none_is_started(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_TOKEN", "the-users-own-secret")
    env = {"MODE": "ro", "PORT": 5, "DB_TOKEN": "${DB_TOKEN}", "LEVEL": "${LEVEL:-info}"}
    servers = {
        "db": {"command": "touch", "args": ["${CLAUDE_PROJECT_DIR}/ran", 'a"\nb'], "env": env},
        "far": {
            "url": "https://a.test/mcp",
            "headers": {"Authorization": "Bearer ${FAR_TOKEN}", "X-Key": "${FAR_KEY}"},
        },
        "old": {"type": "sse", "url": "https://b.test/sse"},
        "secret": {"command": "x", "args": ["${DB_TOKEN}"]},
        'x\ndeny = "': {"command": "x"},
        "odd": [],
        "null": {"command": None},
    }
    files = {".mcp.json": json.dumps({"mcpServers": servers})}
    project = Project(
        tmp_path,
        files,
        a={"tools": "mcp__db__query, mcp__far, mcp__old, mcp__secret, mcp__odd, mcp__null"},
    )
    done = invoke("adopt", project.path)
    text = (project.path / "remit.toml").read_text()
    assert tomllib.loads(text)["mcp"] == {
        "db": {
            "command": ["touch", "./ran", 'a"\nb'],
            "env": {"MODE": "ro", "PORT": "5", "LEVEL": "info"},
            "sandbox": {"env": ["DB_TOKEN"], "network": []},
        },
        "far": {
            "url": "https://a.test/mcp",
            "token_env": "FAR_TOKEN",
            "headers_env": {"X-Key": "FAR_KEY"},
        },
    }
    assert (done.exit_code, done.stdout.count("left out")) == (0, 4)
    assert "the-users-own-secret" not in text + done.stdout
    assert not (project.path / "ran").exists()
    assert load_fleet(project.path).agents["a"].mcp_servers["db"].env["MODE"] == "ro"


def test_the_adopted_team_can_do_the_projects_work(backend, tmp_path):
    project = Project(tmp_path, {"a.txt": "old\n"}, helper={})
    invoke("adopt", project.path)
    edit = call("Edit", file_path="a.txt", old_string="old", new_string="new")
    coder = [edit, call("Bash", command="cp a.txt b.txt"), "Done."]
    project.run({"lead": [call("coder", brief="Go."), "Done."], "coder": coder})
    assert (project.path / "b.txt").read_text() == "new\n"
    assert held(load_fleet(project.path).agents["helper"]) == ["Read", "Grep", "Glob"]
    uncomment(project.path / "remit.toml")
    assert held(load_fleet(project.path).agents["helper"])[3:] == ["Write", "Edit", "Bash"]


def uncomment(config):
    config.write_text(re.sub(r"(?m)^# (?=\[|(?!model)\w+ = )", "", config.read_text()))


@pytest.mark.parametrize("wrapped", [True, False])
def test_only_servers_that_are_held_and_can_start_are_in_force(tmp_path, wrapped):
    programs = {"here": "true", "idle": "true", "fetched": "npx", "gone": "./no-such-program"}
    servers = {name: {"command": program} for name, program in programs.items()}
    files = {".mcp.json": json.dumps({"mcpServers": servers} if wrapped else servers)}
    project = Project(tmp_path, files, a={"tools": "mcp__here, mcp__fetched, mcp__gone__x"})
    said = invoke("adopt", project.path).stdout
    assert "no agent lists: 'idle'" in said and said.count("commented out") == 2
    assert list(load_fleet(project.path).agents["a"].mcp_servers) == ["here"]
    uncomment(config := project.path / "remit.toml")
    assert list(tomllib.loads(config.read_text())["mcp"]) == ["here", "fetched", "gone"]


def test_no_key_is_copied_into_a_file_that_gets_committed(tmp_path):
    key = "dummy-key-0123456789"
    servers = {
        "kept": {
            "command": "true",
            "args": ["--root", "a/long/path/here"],
            "env": {"GH_TOKEN": key},
        },
        "flag": {"command": "x", "args": ["--api-key", key]},
        "assigned": {"command": "x", "args": [f"--access-token={key}"]},
        "database": {"command": "x", "args": [f"postgresql://me:{key}@a.test/db"]},
        "query": {"url": f"https://a.test/mcp?a=1&apiKey={key}"},
    }
    files = {".mcp.json": json.dumps({"mcpServers": servers})}
    project = Project(tmp_path, files, a={"tools": ", ".join(f"mcp__{name}" for name in servers)})
    done = invoke("adopt", project.path)
    text = (project.path / "remit.toml").read_text()
    assert key not in text + done.stdout
    assert done.stdout.count("left out") == 4
    assert tomllib.loads(text)["mcp"]["kept"]["sandbox"]["env"] == ["GH_TOKEN"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({**AGENTS, "remit.toml": "# Mine."}, "exists already"),
        ({**AGENTS, ".mcp.json": "{\n,}"}, ".mcp.json:2: this is not valid JSON"),
        ({"agents/a.md": agent("tools: []")}, "not a project"),
        ({".claude/settings.json": "{}"}, "--from dev-team"),
    ],
)
def test_what_cannot_be_adopted_is_left_as_it_is(tmp_path, files, said):
    before = files_of(write_tree(tmp_path / "p", files))
    with pytest.raises(RemitError, match=said):
        invoke("adopt", tmp_path / "p")
    assert files_of(tmp_path / "p") == before


def test_an_error_that_no_setting_can_mend_is_shown(tmp_path):
    settings = {".claude/settings.json": '{"permissions": {"deny": ["Bsah"]}}'}
    done = invoke("adopt", Project(tmp_path, AGENTS | settings).path)
    assert (done.exit_code, "did you mean 'Bash'" in done.output) == (1, True)


def test_files_that_do_not_load_are_skipped_and_named(tmp_path):
    broken = {
        ".claude/agents/twin.md": agent("name: a\ntools: Bash"),
        ".claude/agents/b.md": agent("tools: Read\ntools: Bash"),
        ".claude/agents/open.md": "---\nname: open\ntools: Bash\n",
    }
    project = Project(tmp_path, broken, a={"tools": "Read, Agent(b, c)"}, c={"tools": []})
    done = invoke("adopt", project.path)
    assert (done.exit_code, "twin.md" in done.stdout) == (0, True)
    assert tomllib.loads((project.path / "remit.toml").read_text())["skip"] == sorted(broken)
    fleet = load_fleet(project.path)
    assert (set(fleet.agents), fleet.broken) == ({"lead", "coder", "a", "c"}, ())
    assert held(fleet.agents["a"]) == ["Read", "Agent(c)"]
    assert read_fleet(project.path / ".claude/agents/b.md").errors[0].code == "duplicate-key"


def test_a_servers_environment_is_locked_without_showing_it(tmp_path):
    config = '[mcp.s]\ncommand = ["x"]\nenv = { MODE = "read-only" }'
    project = Project(tmp_path, {"remit.toml": config}, a={"tools": "mcp__s"})
    write_lock(lockable(project.path), {"s": {}})
    digest = load_fleet(project.path).digest
    assert "read-only" not in (project.path / "remit.lock").read_text()
    write_tree(project.path, {"remit.toml": config.replace("read-only", "admin")})
    changed = read_fleet(project.path)
    assert ("has another env" in changed.errors[0].message, changed.fleet.digest != digest) == (
        True,
        True,
    )


def test_the_copy_of_a_servers_key_is_as_shut_as_the_original(tmp_path):
    servers = {"db": {"command": "x", "env": {"API_KEY": "<never>"}}}
    files = {
        ".mcp.json": json.dumps({"mcpServers": servers}),
        ".claude/settings.json": '{"permissions": {"deny": ["Read(./.mcp.json)"]}}',
    }
    project = Project(tmp_path, files, a={"tools": "Read, Grep, mcp__db"})
    (project.path / ".mcp.json").chmod(0o600)
    assert "copied from .mcp.json: API_KEY" in invoke("adopt", project.path).stdout
    assert (project.path / "remit.toml").stat().st_mode & 0o777 == 0o600
    for workspace in (project.path, tmp_path):
        tries = [call("Read", file_path=str(project.path / "remit.toml"))]
        tries += [call("Grep", pattern="API_KEY", glob="*.toml", output_mode="content")]
        project.run({"a": [*tries, "Done."]}, agent="a", workspace=workspace)
        seen = str(project.requests("a")[-1].messages)
        assert ("denied" in seen, "<never>" in seen) == (True, False)
