"""An organisation's ceiling, through each way of running a fleet."""

import json
import os
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.cli import invoke, remit
from support.files import agent_file, write_tree
from support.fleets import Fixture
from support.git_twins import shell, users_home
from support.model_server import ModelServer, in_turn, text
from support.with_settings import open_journal, places_of

import remit as library
from remit.claude_code.launch.conversation import ClaudeConversation
from remit.core.errors import RemitError
from remit.fleet.ceiling import reading
from remit.fleet.load import load_fleet, read_fleet
from remit.fleet.values import FleetError
from remit.journal.runs import RunRequest
from remit.models.scripted import ScriptedModel, call
from remit.policy.actions import Access, Command, Use, Visit
from remit.policy.decision import Policy
from remit.policy.verdicts import Verdict
from remit.runtime.ceilings import require_launch, require_model, require_registries
from remit.runtime.options import Options
from remit.runtime.team import assembled

TOOLS = """from remit import tool

@tool(effects=["read"])
def bare() -> str:
    "Runs in Remit's process."
    return "ok"

@tool(effects=["read"], sandboxed=True)
def boxed() -> str:
    "Runs in the sandbox."
    return "ok"
"""
SERVERS = """
[mcp.far]
url = "https://b.example/mcp"
tools.deletes = { effects = ["read"] }
[mcp.loose]
command = ["server"]
sandbox = "off"
"""


@pytest.fixture
def ceiling(tmp_path, monkeypatch):
    """Puts a text in force as the ceiling, and gives its path."""

    def put(written, path=tmp_path / "policy.toml"):
        path.write_text(written)
        monkeypatch.setenv("REMIT_POLICY", str(path))
        return path

    return put


def fleet_of(folder, toml="", workspace=None, **keys):
    files = {"tools/t.py": TOOLS}
    return Fixture(folder, {"a": keys}, toml=toml + SERVERS, files=files, workspace=workspace)


@pytest.mark.parametrize(
    ("limit", "keys", "toml", "where", "what"),
    [
        ("unsandboxed = false", {"sandbox": "off"}, "", "a.md:3", "a runs outside"),
        ("unsandboxed = false", {"tools": "bare"}, "", "t.py:", "Python tool bare runs outside"),
        ("unsandboxed = false", {"tools": "mcp__loose"}, "", "remit.toml:6", "MCP server loose"),
        ('deny = ["Read(hr/**)"]', {"sandbox": "off"}, "", "a.md:3", "could get round"),
        ('hosts = ["*.a.example"]', {"tools": "WebFetch"}, "", "a.md:3", "any host"),
        ('hosts = ["a.example"]', {"tools": "mcp__far"}, "", "remit.toml:3", "b.example"),
        ('hosts = ["a.example"]', {"tools": "WebSearch"}, 'search = "brave"', "a.md:3", "brave"),
        ('deny = ["WebFetch(b.example)"]', {"tools": "mcp__far"}, "", "remit.toml:3", "is at b."),
        ('models = ["local"]', {"model": "openai:x"}, "", "a.md:3", "a uses openai:x"),
        ('models = ["local"]', {}, 'model = "openai:x"', "remit.toml:2", "model is openai:x"),
        ("dollars_per_day = 5", {}, "limits.dollars_per_day = 6", "remit.toml:2", "6 dollars"),
    ],
)
def test_a_fleet_that_exceeds_it_is_refused_with_file_and_line(
    tmp_path, ceiling, limit, keys, toml, where, what
):
    fleet = fleet_of(tmp_path, toml, **keys)
    load_fleet(fleet.path)
    ceiling(limit)
    with pytest.raises(FleetError) as raised:
        load_fleet(fleet.path)
    [finding] = raised.value.findings
    assert (finding.code, where in str(finding.at)) == ("exceeds-ceiling", True)
    assert what in finding.message
    assert "policy.toml" in finding.message


@pytest.mark.parametrize(
    "written",
    [
        "deny = [",
        'denny = ["Bash"]',
        'deny = ["Bahs"]',
        'models = ["gpt"]',
        'hosts = ["a/b"]',
        None,
    ],
)
def test_one_that_cannot_be_read_stops_everything(tmp_path, ceiling, written):
    fleet = fleet_of(tmp_path)
    loaded = library.load(fleet.path)
    path = ceiling(written or "")
    if written is None:
        path.unlink()
    with pytest.raises(FleetError, match=r"policy\.toml.*ceiling cannot be read"):
        load_fleet(fleet.path)
    with pytest.raises(FleetError, match="ceiling cannot be read"):
        loaded.run_sync("Go.", model=ScriptedModel(a=["done"]))


def test_the_systems_file_binds_whatever_the_variable_names(tmp_path, ceiling, monkeypatch):
    fleet, system = fleet_of(tmp_path, tools="Read, Grep, Glob"), tmp_path / "etc/policy.toml"
    monkeypatch.setattr(reading, "SYSTEM_FILE", system)
    ceiling('deny = ["Glob"]\ndollars_per_day = 9')
    write_tree(tmp_path, {"etc/policy.toml": '\ufeffdeny = ["grep"]\r\ndollars_per_day = 3\r\n'})
    loaded = load_fleet(fleet.path)
    assert (loaded.agents["a"].grant.tools, loaded.limits.dollars_per_day) == (("Read",), 3)
    system.unlink()
    system.symlink_to("gone")
    with pytest.raises(FleetError, match="ceiling cannot be read"):
        load_fleet(fleet.path)


def test_it_binds_a_resume_of_an_approved_call_and_leaves_the_lock_alone(tmp_path, ceiling):
    fleet = fleet_of(tmp_path, tools="Read", ask="Read", workspace={"pay.txt": "dummy"})
    invoke("lock", fleet.path)
    fleet.run({"a": [call("Read", file_path="pay.txt"), "done"]})
    ceiling('deny = ["Read(pay.txt)"]')
    assert fleet.approve().status == "done"
    assert fleet.calls() == [("Read", "denied")]
    assert "is up to date" in invoke("lock", fleet.path).output


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(
    ("command", "deny", "lands"),
    [
        ("echo 2 > gated", "Write(gated)", False),
        ("echo 2 > gated; mkdir new; echo 2 > new/a", "Read(**/new/**)", False),
        ("echo 2 > gated; rm other", "Edit(other)", False),
        ("echo 2 > gated; ln -s other new", "Write(new/)", False),
        ("echo 2 > gated; rmdir empty", "Write(empty/)", False),
        ("echo 2 > gated; echo 2 > new", "Write(new/)", True),
        ("echo 2 > gated; git commit -qm 2 gated", "Bash(git commit:*)", False),
        ("echo 2 > gated; git commit -qm 2 gated", "Bash(git push:*)", True),
        ("echo 2 > gated", "Write", False),
        ("echo 2 > gated; git commit -qm 2 gated", "Write(.git/**)", False),
        ("echo 2 > gated; git commit -qam 2", "Write(other)", False),
        ("echo 2 > gated; git add other", "Write(other)", False),
        ("echo 2 > gated; git commit -qm 2 gated", "Write(other)", True),
    ],
)
def test_it_binds_changes_that_waited(tmp_path, monkeypatch, ceiling, command, deny, lands):
    users_home(tmp_path, monkeypatch)
    files = {"gated": "1\n", "other": "1\n"}
    fleet = fleet_of(tmp_path, tools="Write, Bash", ask="Write(gated)", workspace=files)
    shell(fleet.workspace, "git init -q; git add .; git commit -qm 1; echo mine > other")
    (fleet.workspace / "empty").mkdir()
    look = "git log --oneline; git status -s; git diff"
    before = shell(fleet.workspace, look).stdout
    assert fleet.run({"a": [call("Bash", command=command), "done"]}).status == "waiting"
    ceiling(f'deny = ["{deny}"]\nunsandboxed = true')
    assert fleet.approve().status == "done"
    assert (shell(fleet.workspace, look).stdout != before) == lands
    assert lands or f"the rule {deny} denies it" in str(fleet.results("a"))


def test_it_binds_a_fleet_that_was_loaded_before_it(tmp_path, ceiling):
    loaded = library.load(fleet_of(tmp_path, tools="Read, Grep").path)
    ceiling('deny = ["Grep"]')
    loaded.run_sync("Go.", model=(model := ScriptedModel(a=["done"])))
    assert [spec.name for spec in model.requests[0].tools] == ["Read"]


@pytest.mark.usefixtures("backend")
def test_it_binds_exec_and_no_agent_can_change_it(tmp_path, ceiling):
    fleet = fleet_of(tmp_path, tools="Read, Write, Bash", workspace={"hr/pay.txt": "dummy"})
    path = ceiling(written := 'deny = ["Read(hr/**)"]', fleet.workspace / "limits.toml")
    done = remit("exec", fleet.path, "--", "cat hr/pay.txt; : > limits.toml; echo a > b")
    assert "dummy" not in done.stdout
    assert (path.read_text(), (fleet.workspace / "b").read_text()) == (written, "a\n")


def test_a_workspace_inside_a_denied_folder_sheds_nothing(tmp_path, ceiling):
    fleet = fleet_of(tmp_path / "payroll", tools="Read", workspace={"pay.txt": "dummy"})
    ceiling('deny = ["Read(**/payroll/**)"]')
    fleet.run({"a": [call("Read", file_path="pay.txt"), "done"]})
    assert fleet.calls() == [("Read", "denied")]


@pytest.mark.parametrize(
    ("limit", "spec", "environment", "refusal"),
    [
        ('models = ["anthropic:claude-*"]', "Anthropic:claude-x,effort=low", {}, None),
        ('models = ["anthropic:claude-*"]', "local", {}, "the model is local"),
        ('models = ["anthropic:claude-*"]', "pydantic-ai:openai:claude-x", {}, "is openai:"),
        ('models = ["openai:*"]', "openai:x", {"OPENAI_BASE_URL": "https://b.example"}, "at b."),
        ('models = ["ollama:*"]', "ollama:x", {"OLLAMA_HOST": "b.example"}, "at b.example"),
        ('hosts = ["a.example"]', "openai:x", {}, "at api.openai.com"),
        ('hosts = ["a.example"]', "openai:x", {"OPENAI_BASE_URL": "https://a.example"}, None),
        ('hosts = ["a.example"]', "local", {}, None),
    ],
)
def test_a_model_is_judged_by_its_name_and_its_address(
    tmp_path, ceiling, limit, spec, environment, refusal
):
    ceiling(limit)
    fleet = load_fleet(fleet_of(tmp_path).path)
    if refusal:
        with pytest.raises(RemitError, match=refusal):
            require_model(fleet, spec, environment)
    else:
        assert require_model(fleet, spec, environment) is None


def test_the_model_option_and_a_base_url_are_bound(tmp_path, ceiling):
    fleet = fleet_of(tmp_path)
    with ModelServer(in_turn(text("done"))) as server:

        def run(model):
            environment = {"OPENAI_BASE_URL": server.url}
            return remit("run", fleet.path, "Go.", "--model", model, env=environment)

        ceiling('models = ["openai:good"]\nhosts = ["127.0.0.1"]')
        assert (run("openai:other").returncode, server.requests) == (2, [])
        assert run("openai:good").stdout == "done\n"


@pytest.mark.parametrize(
    ("route", "allowed"),
    [
        ("a.example:5432", True),
        ("POST a.example/v1/**", True),
        ("{allow: READ x.corp.example, as: A_TOKEN}", True),
        ("READ *.eu.corp.example/v1/**", True),
        ("READ b.example/a.example/**", False),
        ("{allow: READ b.example, as: A_TOKEN}", False),
        ("READ *.example", False),
        ("READ *", False),
        ("localhost:5432", False),
        ("package-registries", False),
    ],
)
def test_a_route_is_judged_by_its_host(tmp_path, ceiling, route, allowed):
    fleet = fleet_of(tmp_path, tools="Bash", sandbox=f"{{network: [{route}]}}")
    ceiling('hosts = ["a.example", "*.corp.example"]')
    codes = [error.code for error in read_fleet(fleet.path).errors]
    assert codes == ([] if allowed else ["exceeds-ceiling"])


@pytest.mark.parametrize("tools", ["Bash", "mcp__near"])
def test_a_registry_that_the_user_names_must_be_among_the_hosts(
    tmp_path, ceiling, monkeypatch, tools
):
    for name in [name for name in os.environ if re.match("(?i)pip_|uv_|p?npm_|cargo_|xdg_", name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://b.example/simple")
    server = 'mcp.near = { command = ["server"], sandbox.network = ["package-registries"] }\n'
    sandbox = {"sandbox": "{network: [package-registries]}"} if tools == "Bash" else {}
    fleet = Fixture(tmp_path, {"a": {"tools": tools, **sandbox}}, toml=server)
    ceiling('hosts = ["package-registries", "*.corp.example"]')
    with pytest.raises(RemitError, match=r"a can reach b\.example with package-registries"):
        fleet.run({"a": ["ok"]})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://pypi.corp.example/simple")
    loaded = load_fleet(fleet.path)
    places = places_of(loaded, loaded.agents["a"], fleet.workspace)
    require_registries(loaded, loaded.agents["a"], places)


def test_launch_needs_claude_code_among_the_models(tmp_path, ceiling):
    fleet = fleet_of(tmp_path)
    ceiling('models = ["anthropic:*"]')
    # An empty PATH, so that no Claude Code could start if the ceiling let it.
    refused = remit("launch", "claude-code", fleet.path, env={"PATH": os.devnull})
    assert "its models must list claude-code" in refused.stderr
    ceiling('models = ["claude-code"]')
    assert require_launch(load_fleet(fleet.path)) is None


@pytest.mark.anyio
async def test_a_launch_takes_no_prompt_once_the_ceiling_has_changed(tmp_path, ceiling):
    written, options = fleet_of(tmp_path), Options(ScriptedModel())
    fleet = load_fleet(written.path)
    request = RunRequest(fleet.name, str(fleet.path), fleet.digest, "a", "", str(written.workspace))
    ceiling("")
    with open_journal() as journal:
        async with assembled(fleet, "a", written.workspace, journal.settings, options) as team:
            conversation = ClaudeConversation(journal, team, request, options, str)
            ceiling('deny = ["Read"]')
            with pytest.raises(RemitError, match="ceiling has changed"):
                await conversation._heard("UserPromptSubmit", {"prompt": "Go.", "session_id": "s"})


def test_check_tries_a_file_and_reports_what_is_left(tmp_path):
    fleet = fleet_of(tmp_path, tools="Read, Write", sandbox="off")
    (tried := tmp_path / "tried.toml").write_text('deny = ["Write"]\nunsandboxed = false')
    done = invoke("check", fleet.path, "--policy", tried, "--json")
    report = json.loads(done.stdout)
    errors = [each["code"] for each in report["findings"] if each["severity"] == "error"]
    assert (done.exit_code, errors) == (1, ["exceeds-ceiling"])
    assert report["agents"][0]["effects"] == ["read"]


# Each rule of a ceiling, with a call that it is meant to stop.
BANS = {
    "Read(hr/**)": lambda top: Access("Read", f"{top}/hr/pay.txt"),
    "Write(*.tf)": lambda top: Access("Edit", f"{top}/net/main.tf"),
    "Bash(git push)": lambda top: Command(("git", "push", "origin")),
    "WebFetch(domain:b.example)": lambda top: Visit("b.example"),
    "mcp__far__delete": lambda top: Use("mcp__far__delete"),
    "boxed": lambda top: Use("boxed"),
}
GRANTS = ["Read", "Read(hr/**)", "Edit", "Bash", "Bash(git:*)", "bare", "boxed", "mcp__far"]
GRANTS += ["mcp__loose", "WebFetch", "WebFetch(domain:a.example)", "WebFetch(domain:*.example)"]
SANDBOXES = ["{}", "{}", "off", "{network: [a.example]}", "{network: ['*.example']}"]


def some(items, most):
    return st.lists(st.sampled_from(list(items)), max_size=most, unique=True)


AGENTS = st.fixed_dictionaries(
    {"tools": some(GRANTS, 3), "sandbox": st.sampled_from(SANDBOXES)},
    optional={"model": st.sampled_from(["local", "openai:x", "alias"])},
)
CEILINGS = st.fixed_dictionaries(
    {"deny": some(BANS, 3), "ask": some(BANS, 2)},
    optional={
        "hosts": st.just(["a.example"]),
        "models": st.just(["local"]),
        "unsandboxed": st.just(False),
        "dollars_per_day": st.just(5),
    },
)
OPEN = {"tools": ["Read", "Edit", "Bash", "WebFetch", "boxed"], "sandbox": "{}"}


@settings(max_examples=150)
@given(outer=AGENTS, inner=AGENTS, limits=CEILINGS)
@example(OPEN, OPEN, {"deny": list(BANS), "ask": []})
@example(OPEN, {"tools": ["mcp__far"], "sandbox": "{}"}, {"deny": [], "ask": list(BANS)})
def test_no_fleet_that_loads_exceeds_it(tmp_path_factory, ceiling, outer, inner, limits):
    folder, toml = tmp_path_factory.mktemp("fleet"), 'models.alias = "openai:y"\n'
    nested = {"agents/b.md": agent_file(**inner), "tools/t.py": TOOLS, "remit.toml": toml + SERVERS}
    write_tree(folder / "inner", nested)
    outer = outer | {"tools": [*outer["tools"], "Agent(b)"]}
    written = fleet_of(folder, toml + 'fleets.b = "../inner"\n', **outer)
    ceiling("\n".join(f"{key} = {json.dumps(value)}" for key, value in limits.items()))
    try:
        fleet = load_fleet(written.path)
    except FleetError as error:
        assert {finding.code for finding in error.findings} == {"exceeds-ceiling"}
        assert outer | {"tools": OPEN["tools"]} != OPEN or inner != OPEN or len(limits) > 2
        return

    assert fleet.limits.dollars_per_day == limits.get("dollars_per_day")
    scoped = any("(" in rule for rule in (*limits["deny"], *limits["ask"]))
    for agent in fleet.agents.values():
        grant = agent.grant
        policy = Policy(agent.name, grant, places_of(fleet, agent, written.workspace))
        verdicts = {
            rule: policy.decide([action(written.workspace)]).verdict
            for rule, action in BANS.items()
        }
        assert all(verdicts[rule] is Verdict.DENY for rule in limits["deny"])
        assert all(verdicts[rule] is not Verdict.ALLOW for rule in limits["ask"])
        if scoped or "hosts" in limits or "unsandboxed" in limits:
            assert not (grant.sandbox.off or grant.holds("bare") or grant.holds("mcp__loose"))
        if "hosts" in limits:
            assert verdicts["WebFetch(domain:b.example)"] is Verdict.DENY
            assert not grant.holds("mcp__far")
            if grant.holds("Bash") or grant.holds("boxed"):
                assert set(grant.sandbox.network) <= {"a.example"}
        if "models" in limits:
            assert agent.model in (None, "local")


@pytest.mark.parametrize(
    ("spec", "variable", "key"),
    [
        ("azure:gpt-6-sol", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"),
        ("google:gemini-3-pro-preview", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY"),
    ],
)
def test_an_address_that_only_an_sdk_reads_is_judged(
    tmp_path, ceiling, monkeypatch, spec, variable, key
):
    for name, value in {
        variable: "http://127.0.0.1:9",
        key: "k",
        "OPENAI_API_VERSION": "1",
    }.items():
        monkeypatch.setenv(name, value)
    ceiling(f'models = ["{spec}"]')
    fleet = load_fleet(fleet_of(tmp_path).path)
    with pytest.raises(RemitError, match=r"would be asked at 127\.0\.0\.1"):
        require_model(fleet, spec, {})
    monkeypatch.setattr("remit.runtime.ceilings.address_of", lambda *_: None)
    with pytest.raises(RemitError, match="would be asked at an unknown address"):
        require_model(fleet, spec, {})
