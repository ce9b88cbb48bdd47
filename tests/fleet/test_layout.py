import os

import pytest
from support.files import agent_file, write_tree
from support.loading import errors, fleet_tree, held, loaded, reading, tool_file
from support.with_settings import places_of

from remit.fleet.load import load_fleet, read_fleet
from remit.policy.actions import Access
from remit.policy.decision import Policy
from remit.policy.verdicts import Verdict

WRITER = agent_file(tools="Write")


def may_write(fleet, workspace, name):
    agent = fleet.agents["a"]
    policy = Policy("a", agent.grant, places_of(fleet, agent, workspace))
    return policy.decide([Access("Write", str(workspace / name))]).verdict is Verdict.ALLOW


@pytest.mark.parametrize(
    ("file", "given"),
    [
        ("agents/deep/er/a.md", "."),
        ("agents/a/agent.md", "."),
        ("agents/a.MD", "remit.toml"),
        ("agents/a.md", "agents"),
        ("agents/team/a.md", "agents/team"),
        ("agents/team/a.md", "agents/team/a.md"),
        ("agents/team/agents/a.md", "agents/team"),
        ("agents/team/agents/a.md", "agents/team/agents"),
        ("agents/team/agents/a.md", "agents/team/agents/a.md"),
        ("agents/team/.claude/agents/a.md", "agents/team/.claude"),
        (".claude/agents/a.md", "."),
        (".claude/agents/a.md", ".claude"),
        (".claude/agents/a.md", ".claude/agents"),
        (".claude/agents/a.md", ".claude/agents/a.md"),
        ("a.md", "."),
        ("a.md", "a.md"),
    ],
)
def test_every_way_to_name_a_fleet_keeps_its_rules(tmp_path, file, given):
    files = {
        file: agent_file(tools="Read, Grep, Bash"),
        "remit.toml": 'deny = ["Bash"]',
        ".claude/settings.json": '{"permissions": {"deny": ["Grep"]}}',
    }
    fleet = load_fleet(write_tree(tmp_path, files) / given)
    assert (fleet.root, held(fleet.agents["a"])) == ("a", ["Read"])
    assert load_fleet(fleet.path).digest == fleet.digest


def test_agents_folder_comes_before_claude_agents(tmp_path):
    write_tree(tmp_path, {"agents/a.md": WRITER, ".claude/agents/b.md": WRITER})
    assert list(load_fleet(tmp_path).agents) == ["a"]
    assert list(load_fleet(load_fleet(tmp_path / ".claude").path).agents) == ["b"]


def test_a_plugins_commands_and_skills_are_not_agents(tmp_path):
    names = ["p/agents/a.md", "p/commands/c.md", "p/skills/s/SKILL.md", "node_modules/n.md"]
    assert list(load_fleet(write_tree(tmp_path, dict.fromkeys(names, WRITER))).agents) == ["a"]


def test_nothing_to_load_is_an_error(tmp_path):
    assert errors(read_fleet(tmp_path)) == [("no-agents", 1)]
    (absent,) = read_fleet(tmp_path / "absent").errors
    assert (absent.code, absent.at.line) == ("no-fleet", 0)
    assert "absent: there is no such file or folder" in str(absent)


def test_loops_special_huge_and_undecodable_files_are_refused(tmp_path):
    files = {"agents/huge.md": WRITER + "x" * 1_000_000, "agents/latin.md": b"---\nname: \xe9\n---"}
    fleet_tree(tmp_path, files=files, a="tools: []")
    os.mkfifo(tmp_path / "agents/pipe.md")
    (tmp_path / "agents/self.md").symlink_to("self.md")
    (tmp_path / "agents/up").symlink_to("..")
    assert errors(read_fleet(tmp_path)) == [
        ("too-large", 1),
        ("bad-encoding", 2),
        ("unreadable-file", 1),
        ("unreadable-file", 1),
        ("link-loop", 1),
    ]


def test_findings_are_relative_to_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [error] = reading(tmp_path, finder="name: finder\nallowed-tools: [Read]").errors
    assert str(error) == "agents/finder.md:3: unknown key 'allowed-tools'; did you mean 'tools'?"


def test_the_fleets_own_files_and_their_link_targets_cannot_be_written(tmp_path):
    files = {
        "lib/b.md": WRITER,
        "lib/team/c.md": WRITER,
        "lib/post.py": tool_file(),
        "lib/out.json": "{}",
        "lib/settings.json": "{}",
        "tools/keep": "",
        ".claude/keep": "",
        "inner/agents/x.md": WRITER,
    }
    fleet_tree(tmp_path, 'fleets.inner = "inner"', files, a="tools: Write\noutput: ../lib/out.json")
    links = {"agents/b.md": "b.md", "agents/team": "team", "tools/post.py": "post.py"}
    links |= {"agents/later": "later", ".claude/settings.json": "settings.json"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / "lib" / target)
    fleet = load_fleet(tmp_path)
    closed = ["agents/n.md", "tools/n.py", "evals/n.py", "inner/agents/n.md", "inner/tools/n.py"]
    closed += ["lib/b.md", "lib/team/n.md", "lib/post.py", "lib/out.json", "lib/later/n.md"]
    names = [*closed, "lib/settings.json", "lib/other.py", "notes.md"]
    assert [name for name in names if may_write(fleet, tmp_path, name)] == names[-2:]


def test_no_agent_can_be_added_to_a_bare_folder(tmp_path):
    fleet = load_fleet(write_tree(tmp_path / "bare", {"a.md": WRITER}))
    assert not may_write(fleet, tmp_path, "bare/deep/new.md")
    assert may_write(fleet, tmp_path, "new.md")


def test_a_single_file_protects_itself_and_its_tools(tmp_path):
    fleet = load_fleet(write_tree(tmp_path, {"a.md": WRITER}) / "a.md")
    names = ["a.md", "tools/new.py", "notes.md"]
    assert [may_write(fleet, tmp_path, name) for name in names] == [False, False, True]


def test_a_tools_folder_is_seen_from_its_parent_and_below(tmp_path):
    files = {
        "agents/b/agent.md": agent_file(tools="post, shared"),
        "agents/b/tools/t.py": tool_file("post"),
        "tools/t.py": tool_file("shared"),
    }
    fleet = loaded(tmp_path, files=files, a="tools: post, shared")
    assert (held(fleet.agents["a"]), held(fleet.agents["b"])) == (["shared"], ["post", "shared"])
