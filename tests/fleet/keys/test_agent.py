import json

import pytest
from support.loading import errors, held, loaded, reading, tool_file

from remit.fleet.resolving.names import TOOL_NAME
from remit.fleet.resolving.reach import EffectReach
from remit.fleet.values import Example, ExampleStep, FleetError, Grader
from remit.policy.grant import SandboxGrant

SERVER = '[mcp.github]\ncommand = ["x"]\ntools.delete_issue = { effects = ["send"] }'
TOOLS = {"tools/t.py": tool_file("post_reply")}


@pytest.mark.parametrize(
    ("entry", "code", "fix"),
    [
        ("Grpe", "unknown-tool", "did you mean 'Grep'?"),
        ("b", "unknown-tool", "did you mean 'Agent(b)'?"),
        ("MultiEdit", "unsupported-tool", "grant Edit instead"),
        ("SlashCommand(x)", "unsupported-tool", None),
        ("Task", "open-delegation", "write Agent(NAME, ...)"),
        ("Agent(*)", "open-delegation", "write Agent(NAME, ...)"),
        ("Agent(general-purpose)", "unsupported-agent", "write an agent file for it"),
        ("mcp__jira__get", "unknown-server", "add [mcp.jira] to remit.toml"),
        ("mcp__github__get_*", "unknown-tool", "name each tool in full"),
    ],
)
def test_a_grant_of_nothing_warns_and_is_dropped(tmp_path, entry, code, fix):
    fleet = loaded(tmp_path, SERVER, a=f"tools: Read, {entry}", b="tools: []")
    assert [str(rule) for rule in fleet.agents["a"].grant.allow] == ["Read"]
    assert [(w.code, w.fix, w.agent) for w in fleet.warnings] == [(code, fix, "a")]


@pytest.mark.parametrize("key", ["disallowedTools", "ask"])
@pytest.mark.parametrize(
    "entry",
    [
        *("Bsah", "Wirte", "shell", "write_file", "MultiEdt", "post_replay", "finder"),
        *("Agent(findr)", "mcp__gihub", "mcp__github__delete_.*", "delete_issue"),
        *("mcp__github__delete_isue", "mcp__github_delete_issue", "Read(a/../x)", "post_reply(1)"),
    ],
)
def test_a_denial_that_misses_its_tool_is_an_error(tmp_path, key, entry):
    found = reading(tmp_path, SERVER, TOOLS, a=f"tools: Read\n{key}: {entry}", finder="tools: []")
    assert [error.at.line for error in found.errors] == [3]


def test_a_denial_of_what_only_claude_code_has_is_harmless(tmp_path):
    keys = "tools: Read\ndisallowedTools: TodoWrite, Skill(x), mcp__jira, Agent(Explore)"
    fleet = loaded(tmp_path, a=keys)
    assert (held(fleet.agents["a"]), fleet.warnings) == (["Read"], ())


@pytest.mark.parametrize(
    ("denied", "left"),
    [
        ("MultiEdit", ["post_reply", "mcp__github"]),
        ("NotebookEdit", ["post_reply", "mcp__github"]),
        ("mcp__*", ["Edit", "post_reply"]),
        ("'*'", []),
    ],
)
def test_a_denial_binds_what_it_stands_for(tmp_path, denied, left):
    keys = f"tools: Edit, post_reply, mcp__github__*\ndisallowedTools: {denied}"
    assert held(loaded(tmp_path, SERVER, TOOLS, a=keys).agents["a"]) == left


def test_a_dead_rule_suggests_two_slashes(tmp_path):
    keys = "tools: Read\ndisallowedTools: Read(/data/private/**), Read(/agents/**), Read(//x/**)"
    [warning] = loaded(tmp_path, a=keys).warnings
    assert warning.code == "dead-rule"
    assert "Read(//data/private/**)" in warning.fix


def test_omitted_tools_are_the_default_less_the_denied(tmp_path):
    fleet = loaded(tmp_path / "1", 'default_tools = ["Read", "Edit"]', a="disallowedTools: Edit")
    assert (held(fleet.agents["a"]), fleet.warnings) == (["Read"], ())
    fleet = loaded(tmp_path / "2", a="isolation: worktree\ncolor: red\nversion: 2")
    assert held(fleet.agents["a"]) == []
    assert [w.code for w in fleet.warnings] == ["tools-omitted", "ignored-key", "unknown-key"]


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ("tools: Reed(src/**), Grep", "unknown-tool"),
        ("tools: Agent(nobody)", "unknown-agent"),
        ("permissionMode: plan\ntools: Edit", "ignored-key"),
        ("grader: nobody", "unknown-agent"),
        ("grader: {attempts: 2}", "missing-key"),
        ("minDelegations: 1", "no-delegates"),
        ("maxTurns: 0", "bad-value"),
        ("maxTurns: true", "bad-value"),
        ("effects: [reed]", "bad-value"),
        ("effects:", "bad-value"),
        ("effect: [read]", "unknown-key"),
        ("sandbox: {network: true}", "bad-value"),
        ("sandbox: {network: ['https://a.example']}", "bad-value"),
        ("sandbox: {env: [A=b]}", "bad-value"),
        ("sandbox: {write: [x]}", "unknown-key"),
        ("sandbox: {workspace: kopy}", "bad-value"),
        ("output: {type: strng}", "bad-schema"),
        ("output: absent.json", "bad-schema"),
        ("output: {$ref: other.json}", "bad-schema"),
        ("examples: [{brief: a}]", "missing-key"),
        ("examples: [{brief: a, answer: b, steps: [{tool: Read, result: c}]}]", "bad-example"),
        ("examples: [{brief: a, answer: b}]\noutput: {type: integer}", "bad-example"),
    ],
)
def test_bad_keys(tmp_path, keys, code):
    assert errors(reading(tmp_path, a=keys)) == [(code, 2)]


MARK = {"type": "string", "grounded": True}


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {".*": MARK}},
        {"contains": MARK},
        {"propertyNames": MARK},
        {"then": MARK},
        {"item": MARK},
        {"not": {"$ref": "#/$defs/x"}, "$defs": {"x": MARK}},
        {"items": {"$ref": "#x"}, "$defs": {"x": {"$anchor": "x", **MARK}}},
        {"properties": {"grounded": True}},
        {"type": "integer", "grounded": True},
        {"grounded": "yes"},
        {"grouned": True},
    ],
)
def test_a_grounded_mark_is_never_ignored(tmp_path, schema):
    assert errors(reading(tmp_path, a=f"output: {json.dumps(schema)}")) == [("ignored-grounded", 2)]


def test_every_key(tmp_path):
    schema = {"items": {"$ref": "#/$defs/x"}, "$defs": {"x": {"anyOf": [MARK, {"type": "null"}]}}}
    keys = "\n".join(
        [
            "tools: [Agent(Code Finder, judge), Read]\nminDelegations: 1\nmaxTurns: 7",
            "grader: {agent: judge, attempts: 2}\noutput: out.json\ninput: in.yaml",
            "sandbox: {read: /opt, path: [bin], network: [a.example], env: [CI], workspace: copy}",
            "examples:\n- brief: q\n  answer: [f]\n  steps:",
            "  - {tool: Code Finder, arguments: {brief: q}, result: [f]}",
        ]
    )
    files = {"agents/out.json": json.dumps(schema), "agents/in.yaml": "type: string"}
    fleet = loaded(tmp_path, files=files, a=keys, b="name: Code Finder", judge="tools: []")
    agent = fleet.agents["a"]
    assert (fleet.root, agent.min_delegations, agent.max_turns) == ("a", 1, 7)
    assert (agent.grader, agent.input.json) == (Grader("judge", 2), {"type": "string"})
    assert agent.output.grounded(["f", None]) == ["f"]
    assert agent.grant.sandbox == SandboxGrant(
        read=("/opt",), path=("bin",), network=("a.example",), env=("CI",), copy=True
    )
    assert agent.examples == (
        Example("q", (ExampleStep("Code_Finder", {"brief": "q"}, '["f"]'),), ["f"]),
    )


def test_a_cycle_is_shown(tmp_path):
    [own] = reading(tmp_path / "1", a="tools: Agent(a)").errors
    assert (own.code, own.path) == ("cycle", ("a", "a"))
    [graded] = reading(tmp_path / "2", a="grader: b", b="tools: Agent(a)").errors
    assert "a → b → a" in graded.message


def test_a_long_chain_needs_no_recursion(tmp_path):
    chain = {f"a{n}": f"tools: Agent(a{n + 1})" for n in range(1500)}
    found = reading(tmp_path, **chain, a1500="tools: Agent(a0)")
    assert [(error.code, len(error.path)) for error in found.errors] == [("cycle", 1502)]


def test_effects_close_over_everything_below(tmp_path):
    agents = {"a": "effects: [read]\ntools: Agent(b)", "b": "grader: c", "c": "tools: Read, Edit"}
    found = reading(tmp_path, **agents)
    assert [(e.code, e.path) for e in found.errors] == [
        ("exceeds-effects", ("a", "b", "c", "Edit", "write"))
    ]
    assert EffectReach(loaded(tmp_path, 'deny = ["Edit"]').agents).effects("a") == {"read"}


def test_the_root_is_never_a_guess(tmp_path):
    assert loaded(tmp_path, a="tools: []", b="tools: []").root is None
    assert loaded(tmp_path, 'root = "b"').root == "b"
    assert errors(reading(tmp_path, '\nroot = "c"')) == [("unknown-agent", 2)]


def test_tool_names_are_valid_and_distinct(tmp_path):
    fleet = loaded(tmp_path / "1", a="name: 審査", b="name: 調査", c=f"name: {'x' * 99}")
    names = {agent.tool_name for agent in fleet.agents.values()}
    assert len(names) == 3 and all(map(TOOL_NAME.fullmatch, names))
    keys = "tools: post_reply, Agent(post_reply, x.y, x_y)"
    found = reading(tmp_path / "2", None, TOOLS, a=keys, post_reply="", x_y="", b="name: x.y")
    assert errors(found) == [("name-clash", 2)] * 2


def test_all_errors_come_at_once_and_stay_text(tmp_path):
    with pytest.raises(FleetError) as raised:
        loaded(tmp_path, "denny = []", a='maxTurns: x\ntools: ["Read(\\e[2J/..)"]', b="grader: z")
    assert len(raised.value.findings) == 4
    assert "\x1b" not in str(raised.value)


def test_a_search_with_no_service_is_withheld(tmp_path):
    fleet = loaded(tmp_path, a="tools: Read, WebSearch")
    assert held(fleet.agents["a"]) == ["Read"]
    assert [warning.code for warning in fleet.warnings] == ["no-search"]
    assert held(loaded(tmp_path, 'search = "brave"').agents["a"]) == ["Read", "WebSearch"]


@pytest.mark.parametrize(
    ("written", "effort", "warns"),
    [("high", "high", False), ("' XHigh '", "xhigh", False), ("", None, False), ("50", None, True)],
)
def test_an_effort_is_read_and_one_that_is_not_a_level_warns(tmp_path, written, effort, warns):
    parsed = reading(tmp_path, a=f"tools: Read\neffort: {written}")
    assert parsed.fleet.agents["a"].effort == effort
    assert [finding.code for finding in parsed.findings] == ["ignored-key"] * warns
