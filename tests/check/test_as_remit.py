import sys
from pathlib import Path

import pytest
from support.checking import agent_of, checked, codes, only
from support.files import write_tree
from support.loading import fleet_tree, tool_file
from support.with_settings import check

from remit.analysis.values import Ability, Edge

REPOSITORY = Path(__file__).parents[2]
TOOLS = {
    "tools/post.py": tool_file("post"),
    "tools/blurt.py": tool_file("blurt", 'effects=["send"], approval="never"'),
    "tools/park.py": tool_file("park", 'effects=["state"]'),
}
SHIPPED = [
    *(p for p in (REPOSITORY / "examples").iterdir() if p.is_dir()),
    REPOSITORY / "src/remit/cli/starter",
]


def test_held_is_told_from_reached_and_gated_from_ungated(tmp_path):
    report = checked(
        tmp_path,
        files=TOOLS,
        lead="tools: park, Agent(reader, fixer)\nask: Agent(fixer)\ngrader: poster",
        reader="tools: Read",
        fixer="tools: Edit",
        poster="tools: post",
    )
    assert agent_of(report, "lead").abilities == {
        "read": Ability(False, False, ("lead", "reader", "Read", "read")),
        "write": Ability(False, True, ("lead", "fixer", "Edit", "write")),
        "send": Ability(False, True, ("lead", "poster", "post", "send")),
        "state": Ability(True, False, ("lead", "park", "state")),
    }
    assert report.edges == (
        Edge("lead", "reader"),
        Edge("lead", "fixer", gated=True),
        Edge("lead", "poster", grader=True),
    )
    assert report.findings == ()


def test_a_gate_on_ones_own_tool_does_not_hide_an_open_way_through_a_delegate(tmp_path):
    report = checked(tmp_path, a="tools: Write, Agent(b)\nask: Write", b="tools: Edit")
    assert agent_of(report, "a").abilities["write"] == Ability(
        True, False, ("a", "b", "Edit", "write")
    )


@pytest.mark.parametrize(
    ("keys", "gated"),
    [
        ("tools: Write\nask: Write(docs/**)", []),
        ("tools: Write(docs/a/**)\nask: Edit(docs/**)", ["write"]),
        ("tools: Write, Bash(ls)\nask: Write", ["write"]),
        ("tools: Write, Bash(ls)\nask: Write\nsandbox: off", []),
    ],
)
def test_an_effect_is_gated_only_if_every_call_asks(tmp_path, keys, gated):
    assert checked(tmp_path, a=keys).agents[0].gated == gated


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("tools: Read, Grep, Bash(git diff:*)", []),
        ("description: x", ["tools-omitted"]),
        ("tools: Raed", ["unknown-tool"]),
        ("tools: Read, Agent", ["open-delegation"]),
        ("tools: Write\neffects: [read]", ["exceeds-effects"]),
        ("tools: Write\ndescription: Read-only helper.", ["reviewer-writes"]),
        ("tools: Write\ndescription: Tunes read-only replicas.", []),
        ("tools: Write\nname: code-reviewer", ["reviewer-writes"]),
        ("tools: Write\nname: code-reviewer\nask: Write", []),
        ("tools: Write\nname: review-policy-author", []),
        ("tools: Write\nname: style-auditor\ndescription: Audits and rewrites prose.", []),
        ("tools: blurt", ["ungated-send"]),
        ("tools: blurt\nask: blurt", []),
        ("tools: Bash(ls)\nsandbox: {network: [a.example]}", ["ungated-send"]),
        ("tools: park\nask: park", ["gated-bookkeeping"]),
        ("tools: Bash(ls)\nsandbox: off", ["sandbox-off"]),
        (
            "tools: Bash\nsandbox: off\ndisallowedTools: Write, Edit",
            ["denylist-gap", "sandbox-off"],
        ),
        ("tools: Bash\ndisallowedTools: Write, Edit", []),
        ("tools: Bash(python:*)", ["command-is-shell"]),
        ("tools: Bash(python:*)\nask: Bash(python:*)", []),
        ("tools: Bash(tofu plan)", ["command-does-more"]),
        ("tools: Bash(pytest:*)", []),
        ("tools: Bash(pytest:*), Edit\nsandbox: {workspace: copy}", ["runs-workspace-code"]),
        ("tools: Bash\ndisallowedTools: Bash(rm:*)", ["courtesy-rule"]),
        ("tools: Bash(ls:*)\ndisallowedTools: Bash(rm:*)", []),
        ("tools: Read(src/**), Bash(git log:*)\ndisallowedTools: Read(src/keys/**)", []),
        ("tools: Bash(git log:*)\ndisallowedTools: Read(keys/**), Read(.git)", []),
        ("tools: Bash(ls), Write(docs/*.md)", []),
        ("tools: Read\nask: Write", ["dead-rule"]),
        ("tools: Read(/no/such/**)", ["dead-rule"]),
        ("tools: Write(.git/hooks/**)", ["dead-rule"]),
        ("tools: Bash(ls && pwd)", ["dead-rule"]),
        ("tools: Bash, Bash(git diff:*)", ["shadowed-rule"]),
        ("tools: Read(a/b/**)\ndisallowedTools: Read(a/**)", ["shadowed-rule"]),
        ("tools: Read, Read(.env), Read(//etc/hosts)", []),
    ],
)
def test_findings_about_one_agent(tmp_path, keys, expected):
    assert codes(checked(tmp_path, files=TOOLS, a=keys)) == expected


@pytest.mark.parametrize(
    ("root", "child", "expected"),
    [
        ("Agent(b), park", "Read, post", []),
        ("Agent(b), Grep", "Read", ["root-holds-tools"]),
        ("Agent(b), post", "Read", ["root-sends"]),
        ("Agent(b)", "Bash, Write, WebFetch", ["generic-clone"]),
        ("Read", "Read", ["unreachable-agent"]),
    ],
)
def test_findings_about_a_root(tmp_path, root, child, expected):
    report = checked(tmp_path, 'root = "a"', TOOLS, a=f"tools: {root}", b=f"tools: {child}")
    assert codes(report) == expected


def test_an_ask_rule_of_the_fleet_need_not_bear_on_every_agent(tmp_path):
    assert codes(checked(tmp_path, 'ask = ["Write"]', a="tools: Read")) == []


def test_a_finding_has_its_line_its_proof_and_its_fix(tmp_path):
    report = checked(tmp_path, reviewer="model: inherit\ntools: Agent(fixer)", fixer="tools: Edit")
    found = only(report, "reviewer-writes")
    assert (Path(found.at.file).name, found.at.line) == ("reviewer.md", 3)
    assert found.path == ("reviewer", "fixer", "Edit", "write")
    assert found.fix == "take away its delegation to fixer"


@pytest.mark.parametrize(
    ("tools", "sentence", "noted"),
    [
        ("Edit", "Never modify any files.", True),
        ("Edit", "- Do **not** create, edit or delete files", True),
        ("Edit", "Never\xa0modify  any files.", True),
        ("Read", "Never modify any files.", False),
        ("Edit", "Never modify files outside docs/.", False),
        ("Edit", "Do not write code that nobody asked for.", False),
        ("Edit", "```\nNever modify any files.\n```", False),
        ("Agent(b)", "Never write code yourself.", False),
        ("Agent(b)", "Never write code.", True),
        ("Bash(ls)", "You must not run commands.", True),
        ("blurt", "Don't post comments.", True),
        ("post", "Don't post comments.", False),
    ],
)
def test_a_prohibition_that_the_grant_does_not_back_is_a_note(tmp_path, tools, sentence, noted):
    files = {"agents/a.md": f"---\ntools: {tools}\n---\nHelp.\n{sentence}\n", **TOOLS}
    found = checked(tmp_path, files=files, b="tools: Edit").findings
    notes = [(f.severity, f.at.line) for f in found if f.code == "unbacked-prohibition"]
    assert notes == [("note", 5)] * noted


def test_pauses_follow_labels_up_and_down_but_not_across_parents(tmp_path):
    report = checked(
        tmp_path,
        a="tools: Agent(reader, shared)",
        other="tools: Agent(shared), WebFetch",
        reader="tools: Read",
        shared="tools: WebFetch, WebFetch(domain:a.example)",
    )
    (pause,) = report.pauses
    assert (pause.agent, pause.tool) == ("shared", "WebFetch")
    assert pause.labels == {
        "private": ("Read", "reader", "a", "shared"),
        "untrusted": ("WebFetch", "shared"),
    }


def test_named_hosts_never_pause_and_a_closed_answer_pauses_only_after_a_failure(tmp_path):
    files = {"tools/t.py": tool_file("tell", 'effects=["send"], approval="never", labels=[]')}
    report = checked(
        tmp_path,
        files=files,
        a="tools: Agent(b), tell",
        b="tools: Read, WebFetch(domain:a.example)\noutput: {type: boolean}",
    )
    assert [(p.agent, p.tool, p.after_failure) for p in report.pauses] == [("a", "tell", True)]


def test_a_nested_fleet_is_checked_under_the_outer_rules(tmp_path):
    fleet_tree(tmp_path / "inner", top="tools: Agent(hand)", hand="tools: Write, Bash(sh:*)")
    config = 'ask = ["Write"]\n[fleets]\nsub = "../inner"'
    report = checked(tmp_path / "outer", config, a="tools: Agent(sub)")
    path = ("a", "sub", "sub/hand", "Write", "write")
    assert agent_of(report, "a").abilities["write"] == Ability(False, True, path)
    assert only(report, "command-is-shell").agent == "sub/hand"


def test_a_fleet_with_errors_still_has_its_agents(tmp_path):
    report = checked(
        tmp_path, a="tools: Agent(b)", b="tools: Agent(a), Read", c="name: a\ntools: Edit"
    )
    assert [(agent.name, agent.reach) for agent in report.agents] == [
        ("a", ["read"]),
        ("b", ["read"]),
        ("a", ["write"]),
    ]
    assert {"cycle", "duplicate-name"} <= set(codes(report))


@pytest.mark.parametrize("reading", ["remit", "claude-code"])
def test_nothing_of_the_fleet_is_imported_started_or_fetched(tmp_path, monkeypatch, reading):
    def refuse(*arguments, **keywords):
        pytest.fail("check started a process or opened a socket")

    mark = tmp_path / "mark"
    files = {"tools/t.py": f"open({str(mark)!r}, 'w')\n{tool_file()}"}
    config = (
        f'[mcp.s]\ncommand = ["{sys.executable}", "tools/t.py"]\n[mcp.u]\nurl = "http://a.example/"'
    )
    for name in ("socket.socket", "subprocess.Popen", "os.fork"):
        monkeypatch.setattr(name, refuse)
    report = check(
        fleet_tree(tmp_path / "f", config, files, a="tools: post, mcp__s, mcp__u"), reading
    )
    assert "send" in report.agents[0].effects
    assert not mark.exists()


@pytest.mark.parametrize("reading", ["remit", "claude-code"])
def test_an_alias_bomb_a_huge_file_and_a_link_loop_are_refused(tmp_path, reading):
    bomb = "".join(f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]\n" for n in range(12))
    files = {
        "agents/bomb.md": f"---\nk0: &k0 [x]\n{bomb}---\n",
        "agents/huge.md": b"---\n" + b"x" * 2_000_000,
    }
    (write_tree(tmp_path, files) / "agents/loop").symlink_to(tmp_path)
    found = {(Path(f.at.file).name, f.code, f.severity) for f in check(tmp_path, reading).findings}
    assert found == {
        ("bomb.md", "too-large", "error"),
        ("huge.md", "too-large", "error"),
        ("loop", "link-loop", "error"),
    }


@pytest.mark.parametrize("example", SHIPPED, ids=lambda path: path.name)
def test_what_is_shipped_has_no_warnings(example):
    report = check(example)
    assert report.agents
    assert [str(finding) for finding in report.findings if finding.severity != "note"] == []


def test_an_agent_that_a_trigger_starts_is_reached(tmp_path):
    nightly = '[triggers.nightly]\ncron = "0 2 * * *"\ntimezone = "UTC"\ntask = "Go."\nagent = "b"'
    report = checked(tmp_path, f'root = "a"\n{nightly}', a="tools: Read", b="tools: Read")
    assert codes(report) == []
