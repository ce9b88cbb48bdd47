import pytest
from support.files import agent_file, write_tree
from support.loading import errors, fleet_tree, held, loaded, reading, tool_file

from remit.core.values import Effect, Label
from remit.fleet.load import read_fleet
from remit.fleet.values import Limits
from remit.policy.grant import Declaration, SandboxGrant

SERVER = """
[mcp.gh]
command = ["server", "stdio"]
sandbox = { env = ["TOKEN"], write = ["out"] }
tools.get = { effects = ["fetch"], labels = ["untrusted"], hosts = ["a.example"] }
tools.put = { effects = ["send"] }
"""


def test_models_limits_and_workspace(tmp_path):
    config = """
        model = "fast"
        workspace = "infra"
        models = { fast = "ollama:qwen3", opus = "inherit" }
        [limits]
        depth = 0
        dollars = "2"
        calls = { bash = 0 }
    """
    models = {"a": "Fast", "b": "inherit", "c": "opus", "d": "sonnet", "e": "local", "f": "x:y"}
    agents = {name: f"tools: []\nmodel: {model}" for name, model in models.items()}
    fleet = loaded(tmp_path, config, {"infra/x": ""}, **agents)
    assert (fleet.model, fleet.workspace) == ("ollama:qwen3", tmp_path / "infra")
    assert fleet.limits == Limits(depth=0, dollars=2.0, calls={"Bash": 0})
    chosen = [agent.model for agent in fleet.agents.values()]
    assert chosen == ["ollama:qwen3", None, None, None, "local", "x:y"]
    assert [(w.code, w.agent) for w in fleet.warnings] == [("unmapped-model", "d")]


def test_an_override_replaces_a_key_and_its_mistakes(tmp_path):
    config = '[agents.a]\ntools = ["Read"]\noutput = "out.json"'
    fleet = loaded(tmp_path, config, {"out.json": "{}"}, a="tools: Bash(\nallowed-tools: Edit")
    assert (held(fleet.agents["a"]), fleet.agents["a"].output.json) == (["Read"], {})


@pytest.mark.parametrize(
    ("config", "code", "line"),
    [
        ("\nroot = a", "bad-toml", 2),
        ("\ndenny = []", "unknown-key", 2),
        ('model = """\n[x]\ny:z"""\n', "bad-value", 1),
        ('deny = [\n  "Read", # a, b]\n  "Bsah",\n]', "unknown-tool", 3),
        ("\ndeny = true", "bad-value", 2),
        ('workspace = "absent"', "no-workspace", 1),
        ('search = "google"', "bad-value", 1),
        ("[limits]\nparallel = 0", "bad-value", 2),
        ("[limits]\ndollars = nan", "bad-value", 2),
        ("[limits]\nseconds = 1.5\ndeny = []", "unknown-key", 3),
        ("[limits.calls]\nRead = 1\nBsh = 1", "unknown-tool", 3),
        ("[limits.calls]\n'Bash(rm:*)' = 1", "unknown-tool", 2),
        ("[limits.calls]\nmcp__gh = 1", "bad-value", 2),
        ("\n[agents.aa]\ntools = []", "unknown-agent", 2),
        ('[agents."a"]\n\ntool = []', "unknown-key", 3),
        ('[mcp.gh]\ncommand = ["x"]\nurl = "https://a.example"', "bad-value", 1),
        ('[mcp.gh]\ncommand = "x y"', "bad-value", 2),
        ('[mcp.a__b]\ncommand = ["x"]', "bad-value", 1),
        ('[mcp.gh]\nurl = "https://a.example"\nsandbox = {}', "bad-value", 3),
        ('[mcp.gh]\nurl = "https://a.example"\ntoken_env = "a-secret"', "bad-value", 3),
        ('[mcp.gh]\nurl = "https://a.example"\nheaders_env.X-Key = "a-secret"', "bad-value", 3),
        ('[mcp.gh]\nurl = "https://a.example"\nheaders_env.Host = "NAME"', "bad-value", 3),
        ('[mcp.gh]\ncommand = ["gh"]\nheaders_env.X-Key = "NAME"', "bad-value", 3),
        ('[mcp.gh]\ncommand = ["x"]\ntools.x = { approval = "never" }', "missing-key", 3),
        ('[mcp.gh]\ncommand = ["x"]\ntools.x = { effects = [], host = [] }', "unknown-key", 3),
        ('[fleets]\nx = "absent"', "no-fleet", 2),
        ('[fleets]\nx = "."', "cycle", 2),
        pytest.param("x = " + "[" * 5000, "too-large", 1, id="deep"),
        pytest.param("a" + ".a" * 100_000 + " = 1", "too-large", 1, id="dotted"),
    ],
)
def test_mistakes_have_their_line(tmp_path, config, code, line):
    found = reading(tmp_path, config, a="tools: []")
    assert errors(found) == [(code, line)]
    assert found.errors[0].at.file.endswith("remit.toml")


@pytest.mark.parametrize("name", ["remit.toml.txt", "agents/remit.toml", ".claude/remit.toml"])
def test_a_misplaced_file_is_not_ignored(tmp_path, name):
    found = reading(tmp_path, files={name: 'deny = ["Bash"]'}, a="tools: Bash")
    assert errors(found) == [("misplaced-config", 1)]


def test_a_fleet_nested_in_a_bare_folder_is_read_once(tmp_path):
    fleet_tree(tmp_path / "inner", x="tools: []")
    fleet = loaded(tmp_path, 'fleets.d = "inner"', {"a.md": "---\ntools: Agent(d)\n---"})
    assert (list(fleet.agents), fleet.root) == (["a", "d"], "a")


def test_servers(tmp_path):
    fleet = loaded(tmp_path, 'ask = ["Read(x)"]' + SERVER, a="tools: mcp__gh__get", b="tools: []")
    agent, server = fleet.agents["a"], fleet.agents["a"].mcp_servers["gh"]
    get = Declaration(
        frozenset({Effect.FETCH}), frozenset({Label.UNTRUSTED}), False, ("a.example",)
    )
    assert agent.grant.declared == {"mcp__gh__get": get}
    assert (server.sandbox, server.write) == (SandboxGrant(env=("TOKEN",)), ("out",))
    assert [str(rule) for rule in server.deny] == ["Read(x)"]
    assert fleet.agents["b"].mcp_servers == {}


def test_settings_narrow_and_never_grant(tmp_path):
    files = {
        ".claude/settings.json": '{"permissions": {"allow": ["Bash"], "deny": ["Edit"]}}',
        ".claude/settings.local.json": '{"permissions": {\n"ask": [\n"Read(a)"]}}',
    }
    agent = loaded(tmp_path, files=files, a="tools: Read, Edit").agents["a"]
    assert held(agent) == ["Read"]
    assert [(str(rule), rule.at.line) for rule in agent.grant.ask] == [("Read(a)", 3)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('{"permissions": {"deny": ["Edit"],}}', "bad-json"),
        ('{"permissions": {"deny": ["Edit"], "deny": []}}', "duplicate-key"),
        ('{"permissions": {"Deny": ["Edit"]}}', "unknown-key"),
        ('{"permissions": []}', "bad-value"),
    ],
)
def test_settings_that_would_lose_a_denial_are_errors(tmp_path, text, code):
    assert errors(reading(tmp_path, files={".claude/settings.json": text}, a="")) == [(code, 1)]


def test_a_nested_fleet_is_bound_by_both(tmp_path):
    inner = 'model = "x:y"\nworkspace = "."\ndeny = ["Edit"]\nlimits.calls = { Read = 1, Grep = 9 }'
    agents = {"lead": "tools: Agent(a)\ngrader: a", "a": "tools: Read, Edit, Bash, post"}
    fleet_tree(tmp_path / "inner", inner, {"tools/t.py": tool_file()}, **agents)
    outer = 'deny = ["Bash", "post"]\nask = ["Read"]\nfleets.desk = "../inner"\n'
    outer += "limits.calls = { Read = 5, Grep = 2 }"
    fleet = loaded(tmp_path / "outer", outer, a="tools: Agent(desk), Edit\neffects: read, write")
    assert {name: (agent.tool_name, held(agent)) for name, agent in fleet.agents.items()} == {
        "a": ("a", ["Edit", "Agent(desk)"]),
        "desk": ("desk", ["Agent(desk/a)"]),
        "desk/a": ("a", ["Read"]),
    }
    deep = fleet.agents["desk/a"]
    assert (deep.model, deep.workspace) == ("x:y", tmp_path / "inner")
    assert [str(rule) for rule in deep.grant.ask] == ["Read"]
    assert (fleet.root, fleet.agents["desk"].grader.agent) == ("a", "desk/a")
    assert fleet.limits.calls == {"Read": 1, "Grep": 2}
    assert fleet.projects == (tmp_path / "outer", tmp_path / "inner")


def test_a_nested_fleet_is_entered_only_by_its_root_and_counts_for_effects(tmp_path):
    fleet_tree(tmp_path / "inner", lead="tools: Agent(x)", x="tools: Edit")
    found = reading(
        tmp_path, 'fleets.d = "inner"', a="tools: Agent(d/x)", b="effects: []\ntools: Agent(d)"
    )
    assert errors(found) == [("unknown-agent", 2), ("exceeds-effects", 2)]
    fleet_tree(tmp_path / "inner", other="tools: []")
    assert ("no-root", 1) in errors(reading(tmp_path))


def test_fleets_that_multiply_are_refused(tmp_path):
    for n in range(12):
        config = f'fleets = {{ x = "../{n + 1}", y = "../{n + 1}" }}' if n < 11 else None
        fleet_tree(tmp_path / str(n), config, a="tools: []")
    assert {code for code, _ in errors(reading(tmp_path / "0"))} == {"too-large"}


BASE = {
    "remit.toml": "limits.calls.post = 1" + SERVER,
    "agents/a.md": "---\ntools: Bash, post, mcp__gh\nsandbox: {env: [A]}\ngrader: b\n---\nPrompt",
    "agents/b.md": "---\ntools: Read\n---\n",
    "tools/t.py": tool_file(),
    "tools/lib/helper.py": "x = 1",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("agents/a.md", "Prompt", "Other", False),
        ("tools/t.py", "\n", "\r\n", False),
        ("agents/a.md", "[A]", "[B]", True),
        ("agents/a.md", "grader: b", "", True),
        ("agents/b.md", "Read", "Read(x)", True),
        ("remit.toml", "post = 1", "post = 2", True),
        ("remit.toml", "stdio", "other", True),
        ("remit.toml", '"out"', '"."', True),
        ("remit.toml", '"send"', '"state"', True),
        ("tools/lib/helper.py", "1", "2", True),
    ],
)
def test_the_digest_follows_grants_and_code_alone(tmp_path, file, old, new, changes):
    edited = BASE | {file: BASE[file].replace(old, new)}
    before, after = loaded(tmp_path / "1", files=BASE), loaded(tmp_path / "2", files=edited)
    assert (before.digest != after.digest) is changes


@pytest.mark.parametrize("name", ["remit.toml", "remit.lock", ".claude/settings.json"])
@pytest.mark.parametrize("place", ["team", "agents/team"])
def test_naming_a_folder_above_a_fleet_does_not_shed_its_rules(tmp_path, place, name):
    fleet_tree(tmp_path / place, a="tools: Bash", b="tools: Read")
    assert read_fleet(tmp_path).errors == ()
    text = '{"permissions": {"deny": ["Bash"]}}' if name.endswith(".json") else ""
    write_tree(tmp_path / place, {name: text})
    [error] = read_fleet(tmp_path).errors
    assert (error.code, error.at.file) == ("misplaced-config", str(tmp_path / place / name))
    assert error.fix.startswith(f"name {tmp_path / place} instead")


@pytest.mark.parametrize("place", ["agents", "agents/team"])
def test_settings_among_the_agents_are_refused_only_if_they_hold_rules(tmp_path, place):
    settings = f"{place}/.claude/settings.local.json"
    files = {"remit.toml": "", "agents/team/a.md": agent_file(tools="Bash")}
    write_tree(tmp_path, files | {settings: '{"permissions": {"allow": ["Bash"], "deny": []}}'})
    assert read_fleet(tmp_path).errors == ()
    for text in ('{"permissions": {"ask": ["Bash"]}}', '{"permissions": {"deny": ["Bash"'):
        write_tree(tmp_path, {settings: text})
        [error] = read_fleet(tmp_path).errors
        assert error.fix == f"move its rules to {tmp_path / 'remit.toml'}, and remove it"


def test_a_second_remit_toml_among_the_agents_is_not_ignored(tmp_path):
    files = {"remit.toml": "", "agents/remit.toml": 'deny = ["Bash"]'}
    write_tree(tmp_path, files | {"agents/a.md": agent_file(tools="Bash")})
    assert errors(read_fleet(tmp_path)) == [("misplaced-config", 1)]


def test_a_fleet_that_is_nested_among_the_agents_needs_its_own_remit_toml(tmp_path):
    files = {"remit.toml": 'fleets.team = "agents/team"', "agents/team/agents/a.md": agent_file()}
    write_tree(tmp_path, files)
    [error] = read_fleet(tmp_path).errors
    assert error.fix == "give it a remit.toml of its own, which may be empty"
    write_tree(tmp_path, {"agents/team/remit.toml": ""})
    assert read_fleet(tmp_path).errors == ()


@pytest.mark.parametrize(
    ("limited", "meant"), [("post_replies", None), ("get_isue", "get_issue"), ("d.e", "d_e")]
)
def test_a_limit_on_a_misspelt_tool_of_a_server_is_an_error(tmp_path, limited, meant):
    config = f'limits.calls."mcp__s__{limited}" = 1\n[mcp.s]\ncommand = ["x"]\n'
    found = reading(tmp_path, config + "tools.get_issue.effects = ['read']", a="tools: mcp__s")
    fixes = [error.fix.partition("?")[0] for error in found.errors]
    assert fixes == [f"did you mean 'mcp__s__{meant}'"] * bool(meant)


def test_a_skipped_file_is_no_agent_and_a_name_that_skips_nothing_warns(tmp_path):
    config = 'skip = ["./agents/b.md", "agents/gone.md"]'
    found = reading(tmp_path, config, a="tools: []", b="tools: [")
    assert (list(found.fleet.agents), [f.code for f in found.findings]) == (["a"], ["dead-rule"])


@pytest.mark.parametrize(
    ("name", "text", "fix"),
    [
        ("remit.toml", 'root =\xa0"a"', "retype the no-break space there"),
        ("remit.toml", "root = \u201ca\u201d", "retype the left double quotation mark there"),
        ("remit.toml", "```toml\n```", "remove the Markdown fence"),
        (".claude/settings.json", "// Mine.\n{}", "remove the comment"),
        (".claude/settings.json", '{"a": [1,]}', "remove the comma before the closing bracket"),
        (".claude/settings.json", '{"a": 1\n', None),
    ],
)
def test_what_pasting_leaves_in_settings_is_named(tmp_path, name, text, fix):
    (error,) = reading(tmp_path, files={name: text}, a="tools: []").errors
    assert error.fix == fix
