import json

import pytest
from support.cli import invoke
from support.files import write_tree
from support.fleets import Fixture
from support.loading import fleet_tree, held, loaded, reading, tool_file
from support.with_settings import places_of

from remit.fleet.load import load_fleet
from remit.models.scripted import call
from remit.policy.actions import Access, Command, Delegate, Use, Visit
from remit.policy.decision import Policy
from remit.policy.verdicts import Verdict

TOOLS = "tools: Read, Read(~/**), Write, Bash, WebFetch, mcp__gh, post, Agent(fix-a, other)"
SERVER = """[mcp.gh]
command = ["x"]
tools.get = { effects = ["read"] }
tools.delete_repo = { effects = ["write"] }
"""
OTHERS = {"fix-a": "tools: []", "other": "tools: []"}
FILES = {"tools/t.py": tool_file(arguments='effects=["read"]'), "work/notes": ""}


def banning(root, key, rule):
    config = f'workspace = "work"\n{key} = [{json.dumps(rule, ensure_ascii=False)}]\n{SERVER}'
    return reading(root, config, FILES, a=TOOLS, **OTHERS)


def verdict(fleet, attempt):
    agent = fleet.agents["a"]
    policy = Policy("a", agent.grant, places_of(fleet, agent, fleet.workspace))
    verb, _, rest = attempt.partition(" ")
    path = policy.places.home + rest[1:] if rest[:1] == "~" else f"{fleet.workspace}/{rest}"
    actions = {
        "read": Access("Read", path),
        "write": Access("Write", path),
        "run": Command(tuple(rest.split())),
        "visit": Visit(rest),
        "use": Use(rest),
        "brief": Delegate(rest),
    }
    return policy.decide([actions[verb]]).verdict


MEANT = [
    ('Read("HR files/**")', ["read HR files/a"], "read files/a"),
    ("Read('HR files'/**)", ["read HR files/a"], "read HR"),
    ("Read(\u201cHR files/**\u201d)", ["read HR files/a"], "read HR"),
    (r"Read(HR\ files/**)", ["read HR files/a"], "read HR"),
    ("Read(docs/HR files/**)", ["read docs/HR files/a"], "read files/a"),
    ("Read(a/**|b/**)", ["read a/x", "read b/x"], "read c/x"),
    ("Read(a/** b/**)", ["read a/x", "read b/x"], "read c/x"),
    ("Read(a/**, b/**)", ["read a/x", "read b/x"], "read c/x"),
    ('Read("a/**|b/**")', ["read a/x", "read b/x"], "read c/x"),
    ('Read("a a/**" "b b/**")', ["read a a/x", "read b b/x"], "read a/x"),
    ('Read(["a/**", "b/**"])', ["read a/x", "read b/x"], "read c/x"),
    ("Read([a/**, b/**])", ["read a/x", "read b/x"], "read c/x"),
    ("Read(a/** or b/**)", ["read a/x", "read b/x"], "read or"),
    ("Read(a/* b/*)", ["read a/x", "read b/x"], "read c/x"),
    ("Read(a.txt b.txt)", ["read a.txt", "read b.txt"], "read c.txt"),
    ('Read(docs/"HR files"/**)', ["read docs/HR files/a"], "read docs/a"),
    ("Read(HR%20files/**)", ["read HR files/a"], "read HR"),
    ("Read(Ann's and Bob's/**)", ["read Ann's and Bob's/a"], "read Anns and Bobs/a"),
    ("Read($(pwd)/hr/**)", ["read hr/a"], "read a"),
    ("Read((a|b)/**)", ["read a/x", "read b/x"], "read c/x"),
    ("Read(**/*.{db,log})", ["read a/x.db", "read x.log"], "read x.md"),
    ("Read(*.db *.log)", ["read a/x.db", "read x.log"], "read x.md"),
    ("Read(Screen *.png)", ["read Screen 1.png"], "read x.png"),
    (r"Read(hr\**)", ["read hr/a"], "read hrs"),
    (r"Read(.\hr\pay.txt)", ["read hr/pay.txt"], "read pay.txt"),
    ("Read(.*pay.*)", ["read hr/my-pay"], "read hr/a"),
    ("Read(hr:*)", ["read hr/a"], "read a"),
    ("Read(file_path:hr/**)", ["read hr/a"], "read a"),
    ("Read(h\u200br/**)", ["read hr/a"], "read a"),
    ("Read(hr/**.txt)", ["read hr/a/b.txt"], "read a.txt"),
    ("Read($HOME/hr/**)", ["read ~/hr/a"], "read hr/a"),
    ("Read(${CLAUDE_PROJECT_DIR}/hr/**)", ["read hr/a"], "read a"),
    ("Edit(app/[id]/**)", ["write app/[id]/a"], "write app/x/a"),
    ("Delete(hr/**)", ["write hr/a"], "read hr/a"),
    ("Bash(git push)", ["run git push", "run git push origin main"], "run git pull"),
    ("Bash(rm)", ["run rm -r x"], "run rmdir x"),
    ('Bash("rm -rf *")', ["run rm -rf x"], "run rm x"),
    ("Bash(rm|mv)", ["run rm x", "run mv x y"], "run cp x y"),
    ("Bash(rm:* | mv:*)", ["run rm x", "run mv x y"], "run cp x y"),
    ('Bash("rm|mv")', ["run rm x", "run mv x y"], "run cp x y"),
    ('Bash(["rm", "mv"])', ["run rm x", "run mv x y"], "run cp x y"),
    ("Bash(rm:*; mv:*)", ["run rm x", "run mv x y"], "run cp x y"),
    ("Bash(rm:* mv:*)", ["run rm x", "run mv x y"], "run cp x y"),
    ("Bash(rm|sudo)", ["run rm x", "run sudo x"], "run cp x y"),
    ("Bash(curl|wget|nc)", ["run curl x", "run wget x", "run nc x"], "run ls"),
    ("Bash(scp:*|ssh:*)", ["run scp x", "run ssh x"], "run ls"),
    ("Bash(git push|reset)", ["run git push", "run git reset"], "run git log"),
    ("Bash(git push, git reset)", ["run git push", "run git reset"], "run git log"),
    ("Bash($ git push <remote> ...)", ["run git push origin main"], "run git log"),
    ("Bash(cat * | nc *)", ["run nc x"], "run cat x"),
    ("Bash(cut -d, -f1,2 x)", ["run cut -d, -f1,2 x"], "run cut y"),
    ("Bash(rm:*, mv:*)", ["run rm x", "run mv x y"], "run cp x y"),
    ("Bash(git (push|reset):*)", ["run git push", "run git reset --hard"], "run git log"),
    ("Bash(curl * | sh)", ["run sh"], "run curl x"),
    ("Bash(git push:* --force)", ["run git push origin --force"], "run git push"),
    ("Bash(git:push)", ["run git push origin"], "run git log"),
    ("Bash(rm: *)", ["run rm x"], "run ls"),
    ("Bash(git push.*)", ["run git push origin"], "run git log"),
    ("Bash(git push \u2014force)", ["run git push --force"], "run git push"),
    ("Bash(command:rm *)", ["run rm x"], "run ls"),
    ("Bash(*>secret*)", ["write secret.txt"], "run echo x"),
    ("Bash(:(){ :|:& };:)", [], "run ls"),
    ("Bash(run_in_background:true)", [], "run ls"),
    ("Shell(rm)", ["run rm x"], "run ls"),
    ('WebFetch("a.test|b.test")', ["visit a.test", "visit b.test"], "visit c.test"),
    ("WebFetch(a.test)", ["visit a.test"], "visit b.test"),
    ("WebFetch(https://a.test:8443/admin/*)", ["visit a.test"], "visit b.test"),
    ("WebFetch(domain:a.test,b.test)", ["visit a.test", "visit b.test"], "visit c.test"),
    ("WebFetch(domain:.a.test)", ["visit a.test", "visit x.a.test"], "visit xa.test"),
    ("WebFetch(domain:example.*)", ["visit example.org"], "visit x.org"),
    ("WebFetch(*)", ["visit a.test"], "run ls"),
    ("Web*", ["visit a.test"], "run ls"),
    ("mcp__gh__delete_*", ["use mcp__gh__delete_repo"], "use mcp__gh__get"),
    ("mcp__*__delete*", ["use mcp__gh__delete_repo"], "use mcp__gh__get"),
    ("*delete*", ["use mcp__gh__delete_repo"], "use post"),
    ("mcp__gh__get(owner:me)", ["use mcp__gh__get"], "use post"),
    ("Agent(fix-*)", ["brief fix-a"], "brief other"),
    ("Agent(subagent_type:fix-a)", ["brief fix-a"], "brief other"),
    ("Agent(isolation:*)", [], "brief other"),
]


@pytest.mark.parametrize(("rule", "caught", "spared"), MEANT, ids=[row[0] for row in MEANT])
@pytest.mark.parametrize(("key", "wanted"), [("deny", Verdict.DENY), ("ask", Verdict.ASK)])
def test_a_ban_binds_what_its_author_meant(tmp_path, key, wanted, rule, caught, spared):
    found = banning(tmp_path, key, rule)
    assert found.findings == ()
    assert [verdict(found.fleet, attempt) for attempt in caught] == [wanted] * len(caught)
    assert verdict(found.fleet, spared) is Verdict.ALLOW


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (r"Read(.*\.db$)", "regular expression"),
        ("Bash(^rm)", "regular expression"),
        ("Read($SECRETS/**)", "variable"),
        ("Read(~ann/hr/**)", "write ~/"),
        ("Read(https://a.test)", "WebFetch(domain:HOST)"),
        ("Read(" + "{a,b}" * 30 + ")", "split it up"),
        ("WebFetch(domain:10.0.0.0/8)", "10.1.*"),
        ("mcp__gh:delete_repo", "did you mean 'mcp__gh'"),
        ("Read:hr", "is not a rule"),
        (".env", "is not a rule"),
        ("notes", "Read(notes)"),
        ("curl", "Bash(curl:*)"),
        ("send", "'effects'"),
        ("Destroy(hr/**)", "only a built-in tool takes a scope"),
    ],
)
def test_a_ban_with_no_one_plain_meaning_is_an_error(tmp_path, rule, said):
    (error,) = banning(tmp_path, "deny", rule).errors
    assert (error.at.line, said in str(error)) == (2, True)


def test_an_absolute_path_with_one_slash_binds_all_the_same(tmp_path):
    found = banning(tmp_path, "deny", f"Read({tmp_path}/work/hr/**)")
    assert [finding.code for finding in found.findings] == ["dead-rule"]
    assert verdict(found.fleet, "read hr/a") is Verdict.DENY
    around = banning(tmp_path, "deny", f"Read({tmp_path}/**)")
    assert verdict(around.fleet, "read hr/a") is Verdict.ALLOW


@pytest.mark.parametrize(
    ("rule", "outside", "inside"),
    [
        ("Read(../hr/**)", True, Verdict.ALLOW),
        ("Read(./../hr)", True, Verdict.ALLOW),
        ("Read(../**)", False, Verdict.ALLOW),
        ("Read(../*)", False, Verdict.ALLOW),
        ("Read(../**)", True, Verdict.DENY),
    ],
)
def test_a_ban_can_climb_out_of_the_workspace(tmp_path, rule, outside, inside):
    config = f'workspace = "work"\ndeny = ["{rule}"]'
    tools = "tools: Read" + f", Read(/{tmp_path}/**)" * outside
    fleet = loaded(tmp_path / "f", config, {"work/a": ""}, a=tools)
    agent = fleet.agents["a"]
    paths = Policy("a", agent.grant, places_of(fleet, agent, fleet.workspace)).paths("Read")
    assert not paths.allows(str(tmp_path / "f/hr/pay"))
    assert verdict(fleet, "read hr/a") is inside


def test_a_ban_inside_the_workspace_does_not_stand_in_for_one_above_it(tmp_path):
    invoke("lock", fleet_tree(tmp_path, 'deny = ["Read(../hr)"]', a="tools: Read"))
    assert load_fleet(tmp_path).agents
    (error,) = reading(tmp_path, 'deny = ["Read(./*/hr)"]').errors
    assert "lost the deny rule Read(../hr)" in error.message


def test_a_grant_is_read_only_as_it_is_written(tmp_path):
    fleet = loaded(tmp_path, a="tools: Read(a/**|b/**), Bash(git push)")
    assert held(fleet.agents["a"]) == ["Read(a/**|b/**)", "Bash(git push)"]
    assert reading(tmp_path, a="tools: WebFetch(domain:example.*)").errors


@pytest.mark.parametrize(
    ("settings", "warns"),
    [
        ({"deny": ["Read(hr/**)"]}, True),
        ({"disallowedTools": ["Read(hr/**)"]}, True),
        ({"permissions": {"blocked": ["Read(hr/**)"]}}, True),
        ({"ignorePatterns": ["hr/**"]}, False),
        ({"sandbox": {"filesystem": {"denyRead": ["./hr"]}}}, False),
    ],
)
def test_a_denial_elsewhere_in_the_settings_binds(tmp_path, settings, warns):
    files = {".claude/settings.json": json.dumps(settings)}
    fleet = loaded(tmp_path, 'workspace = "."', files, a="tools: Read")
    assert (verdict(fleet, "read hr/a"), bool(fleet.warnings)) == (Verdict.DENY, warns)


def test_each_reading_binds_searches_and_commands_too(backend, tmp_path):
    hidden = dict.fromkeys(("HR files/x", "a/x", "b/x", "top/x"), "pay: hidden\n")
    fleet = Fixture(
        tmp_path,
        {"solo": {"tools": "Grep, Read, Bash"}},
        toml="deny = " + json.dumps(['Read("HR files/**")', "Read(a/**|b/**)"]),
        files={".claude/settings.json": json.dumps({"deny": ["Read(top/**)"]})},
        workspace={**hidden, "c/x": "pay: shown\n"},
    )
    turn = [call("Grep", pattern="pay", output_mode="content"), call("Bash", command="cat */x")]
    fleet.run({"solo": [turn, "Done."]})
    found = [("pay: shown" in text, "pay: hidden" in text) for text in fleet.results("solo")]
    assert found == [(True, False)] * 2


def test_rules_below_the_waivers_are_not_lost(tmp_path):
    (error,) = reading(tmp_path, '[waive]\nx = "y"\ndeny = ["Bash"]', a="tools: Bash").errors
    assert (error.code, error.at.line) == ("bad-waiver", 3)


def test_every_reading_is_locked(tmp_path):
    banning(tmp_path, "deny", "Read(a/**|b/**)")
    write_tree(tmp_path, {"remit.toml": 'deny = ["Read(a/**|b/**)", "WebFetch(domain:x.*)"]'})
    invoke("lock", tmp_path)
    assert load_fleet(tmp_path).agents
    errors = reading(tmp_path, 'deny = ["Read(a/**)", "WebFetch(domain:x.*)"]').errors
    assert any("lost the deny rule Read(b/**)" in error.message for error in errors)
