import json
import shutil
import tomllib
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.checking import codes, project
from support.cli import invoke
from support.files import write_tree
from support.loading import fleet_tree, tool_file
from support.mcp_clients import TEST_SERVER
from support.with_settings import check

from remit.check.locking import lockable, write_lock
from remit.core.errors import RemitError
from remit.fleet.load import load_fleet, read_fleet
from remit.fleet.lock.growth import growth
from remit.fleet.lock.locked import Lock, LockedAgent
from remit.fleet.lock.text import lock_text, read_lock
from remit.fleet.values import FleetError
from remit.policy.actions import Access, Command
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.rules import parse_rules

SERVER = '[mcp.s]\ncommand = ["server"]\n'
NAMING = ", and naming a host lifts the flow rule or the address guard"


def lock(path, digests=None):
    reading = lockable(path)
    return write_lock(reading, digests or {name: {} for name in reading.snapshot().servers})


def grown(path):
    errors = read_fleet(path).errors
    assert {error.code for error in errors} <= {"exceeds-lock"}
    return [error.message.removeprefix("wider than remit.lock: ") for error in errors]


def test_the_lock_reads_well_and_is_the_same_anywhere(tmp_path):
    config = 'workspace = "./work/"\ndeny = ["Read(keys/**)"]\n[limits]\ncalls = {post = 1}'
    files = {"tools/t.py": tool_file(), "work/.keep": ""}
    worker = "tools: post, Read, Bash(git diff:*)\nsandbox: {env: [CI], workspace: copy}"
    fleet_tree(tmp_path / "one", config, files, lead="tools: Agent(worker)", worker=worker)
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    for name in ("one", "two"):
        assert "for 2 agents" in invoke("lock", tmp_path / name).stdout
    text = (tmp_path / "one/remit.lock").read_text()
    assert text == (tmp_path / "two/remit.lock").read_text()
    assert 'allow = [\n    "Bash(git diff:*)",\n    "Read",\n    "post",\n]' in text
    post = {"effects": ["send"], "approval": "always", "labels": ["private", "untrusted"]}
    assert tomllib.loads(text) == {
        "version": 3,
        "workspace": "work",
        "calls": {"post": 1},
        "agents": {
            "lead": {"allow": [], "deny": ["Read(keys/**)"], "delegates": ["worker"]},
            "worker": {
                "allow": ["Bash(git diff:*)", "Read", "post"],
                "deny": ["Read(keys/**)"],
                "sandbox": {"env": ["CI"], "copy": True},
                "tools": {"post": post},
            },
        },
    }
    assert lock_text(read_lock(tmp_path / "one/remit.lock")) == text
    assert "up to date" in invoke("lock", tmp_path / "one").stdout


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("Read", "Read, Edit", "a gained Edit"),
        ("Read", "Read(.env)", "a gained Read(.env)"),
        ("Read", "Read(//etc/**)", "a gained Read(//etc/**)"),
        ("Bash(git diff:*)", "Bash(git:*)", "a gained Bash(git:*)"),
        ("Read", "Read, Agent(b)", "a gained Agent(b)"),
        ("Read", "Read\ngrader: b", "a gained the grader b"),
        ("Read", "WebFetch(domain:a.org)", "a gained WebFetch(domain:a.org)"),
        ("WebFetch", "WebFetch(domain:a.org)", f"a gained WebFetch(domain:a.org){NAMING}"),
        ("WebFetch", "WebFetch(domain:*.a.org)", f"a gained WebFetch(domain:*.a.org){NAMING}"),
        (
            "WebFetch(domain:*.a.org)",
            "WebFetch(domain:wiki.a.org)",
            f"a gained WebFetch(domain:wiki.a.org){NAMING}",
        ),
        (
            "Bash\nsandbox: {network: ['*']}",
            "Bash\nsandbox: {network: [a.org]}",
            "a gained a.org in sandbox.network",
        ),
        (
            "Bash, WebFetch\nsandbox: {network: ['*']}\nask: WebFetch(domain:a.org)",
            "Bash\nsandbox: {network: ['*']}",
            "a lost the ask rule WebFetch(domain:a.org)",
        ),
        (
            "Bash\nsandbox: {network: ['*']}\ndisallowedTools: WebFetch(domain:a.org)",
            "Bash\nsandbox: {network: ['*']}\ndisallowedTools: WebFetch",
            "a lost the deny rule WebFetch(domain:a.org)",
        ),
        ("Edit\nask: Edit", "Edit", "a lost the ask rule Edit"),
        ("Grep\ndisallowedTools: Read(k)", "Grep", "a lost the deny rule Read(k)"),
        ("Edit\ndisallowedTools: Edit(k)", "Edit\nask: Edit(k)", "a lost the deny rule Edit(k)"),
        ("Read(a/**), Grep", "Grep", "a sees more files with Grep, since its Read rules changed"),
        ("Bash", "Bash\nsandbox: off", "a gained sandbox: off"),
        ("Bash", "Bash\nsandbox: {env: [KEY]}", "a gained KEY in sandbox.env"),
        ("Bash", "Bash\nsandbox: {network: [a.org]}", "a gained a.org in sandbox.network"),
        *(
            (
                f"Bash\nsandbox: {{network: ['{old}']}}",
                f"Bash\nsandbox: {{network: ['{new}']}}",
                f"a gained {new} in sandbox.network" if grows else None,
            )
            for narrow, wide in (
                ("READ a.org", "a.org"),
                ("GET a.org", "READ a.org"),
                ("a.org:443", "a.org"),
                ("a.org/v1/a/*", "a.org/v1/**"),
                ("a.org/v1", "a.org/v1/**"),
                ("READ a.org", "READ a.org as KEY"),
                ("POST a.org/x as KEY", "a.org as KEY"),
            )
            for old, new, grows in ((narrow, wide, True), (wide, narrow, False))
        ),
        *(
            (
                f"Bash\nsandbox: {{network: ['{old}']}}",
                f"Bash\nsandbox: {{network: ['{new}']}}",
                f"a gained {new} in sandbox.network",
            )
            for old, new in (
                ("a.org/v1/**", "a.org/v10"),
                ("a.org as KEY", "a.org as OTHER"),
                ("*", "package-registries"),
            )
        ),
        ("Edit\nsandbox: {workspace: copy}", "Edit", "a lost workspace: copy"),
        ("Read, Edit", "Read", None),
        ("Read, Grep", "Read(src/**), Grep", None),
        ("Edit(docs/**)", "Edit(docs/api/*.md)", None),
        ("Edit(*.md)", "Edit(docs/**/*.md)", None),
        ("Bash(git:*)", "Bash(git diff:*), Bash(git status)", None),
        ("WebFetch(domain:*.a.org)", "WebFetch(domain:*.docs.a.org)", None),
        ("WebFetch(domain:a.org)", "WebFetch(domain:A.org.)", None),
        ("WebFetch", "WebFetch(domain:*)", None),
        ("Edit\nask: Edit(k/a)", "Edit\ndisallowedTools: Edit(k/**)", None),
        ("Read, Bash\ndisallowedTools: Bash(rm:*)", "Read", None),
        ("Bash\nsandbox: off", "Bash\nsandbox: {network: [a.org]}", None),
    ],
)
def test_a_wider_grant_is_refused_and_a_narrower_one_loads(tmp_path, before, after, expected):
    lock(fleet_tree(tmp_path, a=f"tools: {before}", b="tools: []"))
    assert grown(tmp_path) == []
    assert grown(fleet_tree(tmp_path, a=f"tools: {after}")) == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ('["send"]', '["send"], approval="never"', "no longer needs approval for post"),
        ('["read"]', '["read", "write"]', "gained the effect write in post"),
        ('["read"]', '["read"], labels=["private"]', "lost the label untrusted on post"),
        ('["read"], sandboxed=True', '["read"]', "runs post unsandboxed"),
        ('["fetch"]', '["fetch"], hosts=["a.org"]', "is no longer held to the flow rule for post"),
        ('["fetch"], hosts=["a.org"]', '["fetch"]', "gained * in the hosts of post"),
    ],
)
def test_a_looser_declaration_is_growth(tmp_path, before, after, expected):
    lock(
        fleet_tree(
            tmp_path, files={"tools/t.py": tool_file("post", f"effects={before}")}, a="tools: post"
        )
    )
    write_tree(tmp_path, {"tools/t.py": tool_file("post", f"effects={after}")})
    assert grown(tmp_path) == [f"a {expected}"]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (f'workspace = "agents"\n{SERVER}', SERVER, "the workspace moved from 'agents' to"),
        (f"limits.calls.Read = 1\n{SERVER}", f"limits.calls.Read = 2\n{SERVER}", "Read rose to 2"),
        (f"limits.calls.Read = 1\n{SERVER}", SERVER, "the limit of 1 on Read is gone"),
        (
            f'deny = ["Read(k)"]\n{SERVER}',
            f'agents.a.disallowedTools = "Read(k)"\n{SERVER}',
            "s is no longer bound by Read(k)",
        ),
        (
            f'deny = ["WebFetch(domain:a.org)"]\n{SERVER}sandbox.network = ["*"]',
            f'agents.a.disallowedTools = "WebFetch(domain:a.org)"\n{SERVER}sandbox.network = ["*"]',
            "s is no longer bound by WebFetch(domain:a.org)",
        ),
        (SERVER, SERVER.replace('"server"', '"other"'), "s has another command"),
        (SERVER, SERVER + 'sandbox.write = ["."]', "s gained . in sandbox.write"),
        (
            SERVER,
            SERVER + 'tools.get.effects = ["read"]',
            "no longer needs approval for mcp__s__get",
        ),
    ],
)
def test_the_fleets_own_settings_are_locked(tmp_path, before, after, expected):
    lock(fleet_tree(tmp_path, before, a="tools: Read, mcp__s"))
    assert grown(tmp_path) == []
    (what,) = grown(fleet_tree(tmp_path, after))
    assert expected in what


def test_a_lost_rule_of_the_fleets_is_reported_once(tmp_path):
    readers = dict.fromkeys("abc", "tools: Read")
    lock(fleet_tree(tmp_path, 'deny = ["Read(hr/**)"]', **readers))
    assert grown(fleet_tree(tmp_path, "deny = []")) == ["a, b and c lost the deny rule Read(hr/**)"]


def test_run_and_check_refuse_growth_at_its_line_until_it_is_locked_again(tmp_path):
    lock(fleet_tree(tmp_path, a="tools: Read"))
    write_tree(tmp_path, {"agents/deep/new.md": "---\ntools:\n  - Edit\n---\n"})
    for path in (tmp_path, tmp_path / "agents/deep/new.md"):
        with pytest.raises(FleetError, match=r"new\.md:3: wider than remit\.lock: new gained Edit"):
            load_fleet(path)
    assert invoke("check", tmp_path).exit_code == 1
    assert "new gained Edit" in invoke("lock", tmp_path).stdout
    assert invoke("check", tmp_path).exit_code == 0


def test_the_lock_binds_the_claude_code_reading_too(tmp_path):
    lock(project(tmp_path, a="tools: Read"))
    assert codes(check(project(tmp_path, a="tools: Read, Edit"))) == ["exceeds-lock"]


@pytest.mark.parametrize(
    ("after", "gained"),
    [
        ("model: inherit", "write, execute, fetch, send, state and delegation"),
        ("tools: Read, Task", "delegation"),
        ("tools: Read, NotebookEdit", "write"),
        ("tools: Read, mcp__db__query", "write, execute, fetch and send"),
        ("tools: Read\npermissionMode: bypassPermissions", "bypassPermissions"),
    ],
)
def test_what_only_claude_code_would_give_is_growth_there(tmp_path, after, gained):
    def refused():
        return [f.message for f in check(tmp_path).findings if f.code == "exceeds-lock"]

    lock(project(tmp_path, a="tools: Read"))
    project(tmp_path, a=after)
    what = f"in Claude Code, a gained {gained}"
    assert (refused(), grown(tmp_path)) == ([f"wider than remit.lock: {what}"], [])
    assert lock(tmp_path)[1:] == [f"  {what}"]
    assert refused() == []
    project(tmp_path, a="tools: []")
    assert refused() == []


def test_each_project_of_a_collection_is_held_to_its_own_lock(tmp_path):
    project(tmp_path / "other", b="tools: Edit")
    lock(project(tmp_path / "one", a="tools: Read"))
    assert codes(check(tmp_path, "claude-code")) == []
    project(tmp_path / "one", a="tools: Read, NotebookEdit")
    assert codes(check(tmp_path, "claude-code")) == ["exceeds-lock"]


def test_one_persons_local_settings_stay_out_of_the_lock(tmp_path):
    local = {".claude/settings.local.json": '{"permissions": {"deny": ["Edit", "Read(k)"]}}'}
    lock(fleet_tree(tmp_path, files=local, a="tools: Read, Edit"))
    shutil.rmtree(tmp_path / ".claude")
    assert grown(tmp_path) == []


def test_a_nested_fleet_is_bound_by_its_own_lock_and_the_outer_one(tmp_path):
    inner = fleet_tree(tmp_path / "inner", f'workspace = "."\n{SERVER}', a="tools: mcp__s")
    outer = fleet_tree(tmp_path / "outer", '[fleets]\nsub = "../inner"', top="tools: Agent(sub)")
    lock(inner, {"s": {"same": "1", "changed": "2"}})
    lock(outer, {"sub/s": {"same": "1", "changed": "3", "added": "4"}})
    assert load_fleet(outer).agents["sub"].mcp_servers["s"].locked == {"same": "1"}
    assert str(tmp_path) not in (outer / "remit.lock").read_text()
    fleet_tree(inner, a="tools: mcp__s, Edit")
    with pytest.raises(FleetError, match="a gained Edit"):
        lock(outer)
    lock(inner)
    assert grown(outer) == ["sub gained Edit"]


def test_locking_lists_the_tools_of_a_real_server(tmp_path):
    config = f'workspace = "."\n[mcp.s]\ncommand = {json.dumps(TEST_SERVER)}\nsandbox = "off"'
    fleet = fleet_tree(tmp_path, config, a="tools: mcp__s__echo")
    assert load_fleet(fleet).agents["a"].mcp_servers["s"].locked is None
    invoke("lock", fleet)
    assert {"echo", "admin.delete"} < load_fleet(fleet).agents["a"].mcp_servers["s"].locked.keys()
    write_tree(fleet, {"tools.json": '[{"name": "echo", "inputSchema": {"type": "object"}}]'})
    assert "the MCP server s changed echo" in invoke("lock", fleet).stdout


@pytest.mark.parametrize(
    "text",
    [
        *("", "<<<<<<< HEAD\n", "version = 1\n", "version = 4\n[agents.a]\n"),
        *("version = 1\n[agents.a]\nallow = 'Read'", "version = 1\n[agents.a]\ndeyn = []"),
        "version = 1\n[agents.a]\nallow = ['Read(']",
    ],
)
def test_a_corrupt_lock_is_an_error_that_locking_again_mends(tmp_path, text):
    fleet_tree(tmp_path, files={"remit.lock": text}, a="tools: Read")
    assert [error.code for error in read_fleet(tmp_path).errors] == ["bad-lock"]
    lock(tmp_path)
    assert grown(tmp_path) == []


def test_a_broken_or_partial_fleet_leaves_the_lock_as_it_was(tmp_path):
    lock(fleet_tree(tmp_path, a="tools: Read", b="tools: Read"))
    before = (tmp_path / "remit.lock").read_text()
    with pytest.raises(RemitError, match="only part of a fleet"):
        invoke("lock", tmp_path / "agents/a.md")
    with pytest.raises(FleetError):
        invoke("lock", fleet_tree(tmp_path, a="allowed-tools: Read"))
    assert (tmp_path / "remit.lock").read_text() == before


def test_odd_names_and_rules_survive_the_file(tmp_path):
    lock(fleet_tree(tmp_path, a="name: 'ré \"v\".1]'\ntools: ['Bash(echo \"a\\b\" 😀 \u202e)']"))
    assert (tmp_path / "remit.lock").read_bytes().isascii()
    assert grown(tmp_path) == []


SCOPES = [
    "",
    "(a/**)",
    "(a/b/**)",
    "(*.py)",
    "(a/*)",
    "(**)",
    "(.env)",
    "(//etc/**)",
    "(a/**/c.py)",
]
RULES = [tool + scope for tool in ("Read", "Grep", "Write", "Edit") for scope in SCOPES]
RULES += ["Bash", "Bash(git:*)", "Bash(git push:*)", "Bash(git push)", "Bash(git * main)"]
PATHS = [
    "/w/x",
    "/w/c.py",
    "/w/a/c.py",
    "/w/a/b/c.py",
    "/w/a/b/x",
    "/w/.env",
    "/w/a/.env",
    "/etc/c.py",
]
ACTIONS = [Access(tool, path) for tool in ("Read", "Grep", "Write", "Edit") for path in PATHS]
ACTIONS += [Command(tuple(text.split())) for text in ("ls", "git", "git push", "git -v push main")]
rule_lists = st.lists(st.sampled_from(RULES), max_size=4)


@st.composite
def edits(draw):
    """Allow, ask and deny lists, before and after one rule goes and at most one comes."""
    before = [draw(rule_lists), draw(rule_lists)[:1], draw(rule_lists)[:2]]
    after = [list(rules) for rules in before]
    if rules := draw(st.sampled_from(after)):
        tool = rules.pop().partition("(")[0]
        kin = [rule for rule in RULES if rule.startswith(tool)]
        rules += draw(st.lists(st.sampled_from(kin), max_size=1))
    return before, after


@settings(max_examples=200)
@given(edits())
@example(([["Read", "Grep(.env)", "Grep"], [], []], [["Read", "Grep(.env)"], [], []]))
@example(([["Edit"], [], ["Read(a/**)"]], [["Edit"], [], ["Read"]]))
@example(([["Read(//etc/**)"], [], ["Read(*.py)"]], [["Read(//etc/**)"], [], ["Read(**)"]]))
def test_what_has_not_grown_allows_nothing_new(edit):
    old, new = (
        Grant(*(tuple(parse_rules(r)[0] for r in rules) for rules in each)) for each in edit
    )
    locks = [Lock({"a": LockedAgent(replace(g, allow=g.held))}, {}, {}) for g in (old, new)]
    if not growth(*locks):
        before, after = (
            Policy("a", grant, Places("/w", "/home", "/state")) for grant in (old, new)
        )
        for action in ACTIONS:
            assert after.decide([action]).verdict >= before.decide([action]).verdict, action
