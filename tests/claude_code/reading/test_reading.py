import json
from pathlib import Path

import pytest
from support.checking import agent_of, codes, only, project
from support.files import write_tree
from support.with_settings import check

from remit.analysis.values import ANY_AGENT, Edge
from remit.check.exports import as_sarif
from remit.check.locking import lockable, write_lock

CORPUS = Path(__file__).parents[4] / "shared" / "corpus"
TERMINAL = ["read", "write", "execute", "fetch", "send"]
ALL = [*TERMINAL, "state"]
BROKEN = "---\nname: a\ndescription: Use it\nwhen asked\ntools: Read\n---\n"


@pytest.mark.parametrize(
    ("keys", "reach", "expected"),
    [
        ("tools: Read, Grep, LS", ["read"], []),
        ("tools: []", [], []),
        ("color: red\nversion: 2", ALL, ["tools-omitted"]),
        ('tools: "*"', ALL, ["tools-omitted"]),
        ("tools:", [], []),
        ("disallowedTools: Write, Edit", ALL, ["denylist-gap"]),
        ("tools: Read, Write\ndisallowedTools: Write", ["read"], []),
        ("tools: Read, mcp__db\ndisallowedTools: Write", TERMINAL, ["denylist-gap"]),
        ("tools: Read, mcp__db__query\ndisallowedTools: mcp__db__*", ["read"], []),
        ("tools: Bash\ndisallowedTools: Bash(rm:*)", [], []),
        ("tools: Write\ndisallowedTools: write", ["write"], ["unknown-tool"]),
        ("tools: Write\ndisallowedtools: Write", ["write"], ["unknown-key"]),
        ("allowed-tools: Read", ALL, ["tools-omitted", "unknown-key"]),
        ("tools: Bash(git diff:*)", TERMINAL, ["scope-ignored"]),
        ("tools: Monitor", TERMINAL, []),
        ("tools: NotebookEdit", ["write"], []),
        ("tools: read write", [], ["unknown-tool", "unknown-tool"]),
        ("tools: Read, run_shell", ["read"], ["unknown-tool"]),
        ("tools: Read, Task", ALL, ["open-delegation"]),
        ("tools: Read, Agent(b)", ALL, ["open-delegation"]),
        ("tools: Read, Skill", ALL, ["unsure"]),
        ("tools: Grep\nmemory: project", ["read", "write"], ["memory-writes"]),
        ("tools: []\nhooks: {Stop: [{command: x}]}", TERMINAL, ["runs-commands"]),
        ("tools: []\nmcpServers: [{db: {command: x}}]", TERMINAL, ["runs-commands"]),
        ("tools: Read\npermissionMode: bypassPermissions", ["read"], ["no-prompts"]),
        ("tools: Edit\nask: Edit", ["write"], ["ignored-key"]),
        ("tools: Read, Edit\neffects: [read]", ["read", "write"], ["exceeds-effects"]),
    ],
)
def test_what_a_file_is_given(tmp_path, keys, reach, expected):
    report = check(project(tmp_path, a=keys))
    assert (report.agents[0].reach, codes(report)) == (reach, expected)


def test_a_reviewer_writes_through_the_built_in_agent(tmp_path):
    report = check(
        project(tmp_path, reviewer="tools: Read, Agent(b), mcp__docs__find", b="tools: []")
    )
    assert only(report, "reviewer-writes").path == ("reviewer", "general-purpose", "Write", "write")
    assert report.edges == (Edge("reviewer", "b"), Edge("reviewer", ANY_AGENT))


def test_an_mcp_tool_alone_does_not_prove_that_a_reviewer_writes(tmp_path):
    report = check(project(tmp_path, reviewer="tools: Read, mcp__docs__find"))
    assert codes(report) == ["unsure"]
    assert "write" in report.agents[0].effects


def test_settings_remove_and_gate_tools_and_grant_nothing(tmp_path):
    rules = '{"deny": ["Bash"], "ask": ["Edit"], "allow": ["WebFetch"]}'
    bypass = "tools: Edit\npermissionMode: bypassPermissions"
    report = check(project(tmp_path, rules, a="tools: Read, Bash, Edit", b=bypass))
    assert [(a.reach, a.gated) for a in report.agents] == [
        (["read", "write"], ["write"]),
        (["write"], []),
    ]


def test_denying_one_built_in_agent_leaves_the_others(tmp_path):
    report = check(project(tmp_path, '{"deny": ["Agent(general-purpose)"]}', a="tools: Agent"))
    assert report.agents[0].abilities["execute"].path == ("a", "claude", "Bash", "execute")


@pytest.mark.parametrize(
    ("permissions", "expected"),
    [
        ({"allow": ["Bash(git diff:*)", "Bash(npm test)"], "deny": ["Read(//etc/**)"]}, []),
        ({"allow": ["Bash(python3 -c:*)"]}, ["command-is-shell"]),
        ({"allow": ["Bash"]}, ["no-prompts"]),
        ({"defaultMode": "bypassPermissions"}, ["no-prompts"]),
        ({"deny": ["Read(/no/such/**)"]}, ["dead-rule"]),
        ({"deny": ["Write(secrets/**)"]}, ["dead-rule"]),
        ({"deny": ["Bash(git:* push)"]}, ["dead-rule"]),
        ({"deny": ["Bsah"]}, ["unknown-tool"]),
        ({"allow": ["Bash(git push origin)"], "ask": ["Bash(git push:*)"]}, ["shadowed-rule"]),
    ],
)
def test_findings_in_settings(tmp_path, permissions, expected):
    assert codes(check(project(tmp_path, json.dumps(permissions), a="tools: Read"))) == expected


def test_a_ban_on_a_host_does_not_stop_a_terminal(tmp_path):
    report = check(project(tmp_path, '{"deny": ["WebFetch(domain:a.example)"]}', a="tools: Bash"))
    assert only(report, "courtesy-rule").path == ("a", "Bash", "execute")


@pytest.mark.parametrize(
    ("files", "reach", "says"),
    [
        ({".claude/agents/a.md": BROKEN}, [], "skips a"),
        (
            {"agents/a.md": BROKEN, ".claude-plugin/plugin.json": "{}"},
            ALL,
            "loaded with every tool",
        ),
        ({"a.md": BROKEN}, ALL, "skipped in a project"),
    ],
)
def test_broken_yaml_depends_on_where_the_file_is(tmp_path, files, reach, says):
    report = check(write_tree(tmp_path, files), "claude-code")
    assert (report.agents[0].reach, report.agents[0].declared) == (reach, ("Read",))
    assert says in only(report, "broken-yaml").message


def test_names_may_repeat_across_plugins_and_hooks_do_not_run_there(tmp_path):
    text = "---\nname: a\ntools: {}\n---\n"
    files = {
        "plugins/p/agents/a.md": text.format("Read\nhooks: {Stop: []}"),
        "plugins/p/.claude-plugin/plugin.json": "{}",
        "plugins/q/agents/a.md": text.format("Edit"),
        "plugins/q/agents/twin.md": text.format("[]"),
        "docs/page.md": "---\ntitle: Not an agent\n---\n",
    }
    report = check(write_tree(tmp_path, files), "claude-code")
    assert [agent.reach for agent in report.agents] == [["read"], ["write"], []]
    assert codes(report) == ["duplicate-name", "ignored-key"]
    assert only(report, "duplicate-name").at.file.endswith("twin.md")


def test_each_project_of_a_collection_has_its_own_settings(tmp_path):
    project(tmp_path / "one", '{"deny": ["Edit"]}', a="tools: Edit")
    project(tmp_path / "two", b="tools: Edit")
    report = check(tmp_path, "claude-code")
    assert (agent_of(report, "a").reach, agent_of(report, "b").reach) == ([], ["write"])


@pytest.mark.parametrize("part", ["", ".claude", ".claude/agents", ".claude/agents/a.md"])
def test_it_is_the_default_for_a_claude_folder_with_no_remit_toml(tmp_path, part):
    write_tree(project(tmp_path, a="tools: Bash(ls)"), {"agents/__init__.py": ""})
    report = check(tmp_path / part)
    assert (report.reading, report.agents[0].reach) == ("claude-code", TERMINAL)
    (tmp_path / "remit.toml").touch()
    assert check(tmp_path / part).reading == "remit"


def test_it_is_the_default_for_a_collection_of_projects_and_plugins(tmp_path):
    agent = "---\nname: a\ndescription: Helps.\n---\n"
    project(tmp_path / "one", a="model: inherit")
    write_tree(
        tmp_path, {"README.md": "", "p/.claude-plugin/plugin.json": "", "p/agents/a.md": agent}
    )
    assert check(tmp_path).reading == "claude-code"
    write_tree(tmp_path, {"team/agents/a.md": agent})
    assert check(tmp_path).reading == "remit"


@pytest.mark.skipif(not CORPUS.is_dir(), reason="needs the corpus of agent files")
@pytest.mark.parametrize("reading", ["remit", "claude-code"])
def test_the_whole_corpus_is_read_as_declared(reading):
    found = {Path(a.at.file).resolve(): a.declared for a in check(CORPUS, reading).agents}
    for row in map(json.loads, (CORPUS / "declared.jsonl").read_text().splitlines()):
        declared = found[(CORPUS / row["path"]).resolve()]
        assert (declared if declared is None else list(declared)) == row["tools"], row["path"]


def test_a_proof_goes_through_a_well_known_tool(tmp_path):
    report = check(project(tmp_path, reviewer="disallowedTools: Write, Edit"))
    assert only(report, "reviewer-writes").path == ("reviewer", "Bash", "write")


@pytest.mark.parametrize(
    "saved", ['Bash(git commit -m "$(cat <<EOF\nfix (a), b)\nEOF\n)")', 'Bash(echo "1) a, (b")']
)
def test_a_saved_command_is_one_rule_and_hides_no_other(tmp_path, saved):
    permissions = json.dumps({"allow": [saved, "Bash"]})
    assert codes(check(project(tmp_path, permissions, a="tools: Read"))) == ["no-prompts"]


def test_two_names_in_one_denial_take_nothing_away(tmp_path):
    report = check(project(tmp_path, '{"deny": ["Write, Edit"]}', a="tools: Edit"))
    assert (codes(report), report.agents[0].effects) == (["unknown-tool"], ["write"])


@pytest.mark.parametrize(
    ("text", "reach", "code"),
    [
        ("name: a\ndescription: Use when: asked", ALL, "tools-omitted"),
        ("name: a\ndescription: Reads --- only\ntools: Read", ALL, "broken-yaml"),
        ("name: a\ndescription: a\u2028b\ntools: Read", ALL, "broken-yaml"),
        ("name: a\ntools: Read", [], "agent-skipped"),
    ],
)
def test_a_file_that_is_not_read_as_it_was_meant(tmp_path, text, reach, code):
    report = check(write_tree(tmp_path, {".claude/agents/a.md": f"---\n{text}\n---\n"}))
    assert (report.agents[0].reach, codes(report)) == (reach, [code])


def test_files_that_remit_passes_over_are_agents_all_the_same(tmp_path):
    agent = "---\nname: {}\ndescription: Helps.\n---\n"
    files = {
        ".claude/agents/.a.md": agent.format("a"),
        ".claude/agents/.old/b.md": agent.format("b"),
        ".claude-plugin/plugin.json": '{"agents": ["./more/c.md"]}',
        "more/c.md": agent.format("c"),
        "agents/README.md": "About these agents.",
    }
    report = check(write_tree(tmp_path, files), "claude-code")
    assert {a.name: a.reach for a in report.agents} == dict.fromkeys(["README", *"abc"], ALL)


@pytest.mark.parametrize(
    "keys",
    [
        "x: " + "[" * 100 + "]" * 100,
        "a: &0 [1]\n" + "".join(f"a: &{n + 1} [*{n}, *{n}]\n" for n in range(40)),
    ],
    ids=["deep", "wide"],
)
def test_yaml_that_expands_without_end_is_refused(tmp_path, keys):
    assert codes(check(project(tmp_path, a=keys))) == ["too-large"]


@pytest.mark.parametrize(
    ("more", "code"),
    [('"cleanupPeriodDays": "soon"', "settings-dropped"), ('"later": 1', "unsure")],
)
def test_denials_do_not_count_in_settings_that_may_be_dropped(tmp_path, more, code):
    report = check(project(tmp_path, '{"deny": ["Edit"]}, ' + more, a="tools: Edit"))
    assert (report.agents[0].reach, codes(report)) == (["write"], [code])


@pytest.mark.parametrize(
    "change",
    [
        {".claude/agents/a.md": "---\nname: a\ndescription: Use when: asked\n---\n"},
        {".claude/agents/a.md": "---\nname: a\ndescription: a --- b\ntools: Read\n---\n"},
        {".claude/agents/.b.md": "---\nname: a\ndescription: Helps.\ntools: Write\n---\n"},
        {".claude/settings.json": '{"permissions": {"deny": ["Edit"]}, "model": 5}'},
    ],
)
def test_an_edit_that_widens_only_in_claude_code_does_not_get_past_the_lock(tmp_path, change):
    write_lock(lockable(project(tmp_path, '{"deny": ["Edit"]}', a="tools: Read, Edit")), {})
    assert codes(check(tmp_path)) == []
    assert "gained write" in only(check(write_tree(tmp_path, change)), "exceeds-lock").message


@pytest.mark.parametrize("keys", ["tools: Bash(ls)", "tools: Agent(b)", "tools: Edit\nask: Edit"])
def test_launch_is_offered_where_it_enforces_what_the_file_says(tmp_path, keys):
    (finding,) = check(project(tmp_path, a=keys)).findings
    assert "remit launch claude-code" in finding.fix


def test_a_waived_finding_stays_out_of_sarif(tmp_path):
    report = check(project(tmp_path, a="tools: Bash(ls), Raed\nwaive: {scope-ignored: Trusted.}"))
    assert [each.finding.code for each in report.waived] == ["scope-ignored"]
    assert [result["ruleId"] for result in as_sarif(report)["runs"][0]["results"]] == [
        "unknown-tool"
    ]
