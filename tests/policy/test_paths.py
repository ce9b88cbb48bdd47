import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.policy.paths import PathPolicy, PathRule, Places
from remit.policy.verdicts import Verdict

PLACES = Places(
    "/p/w", "/home/u", "/p/w/.state", protected=["/p/w/agents"], projects=["/p"], aliases=[]
)._replace(obeyed=[], moved=[])
ALLOW, ASK, DENY = Verdict


def policy(allow=(None,), ask=(), deny=(), within=(), writes=False):
    lists = ([PathRule(f"Read({s})", s) for s in each] for each in (allow, ask, deny, within))
    return PathPolicy(PLACES, writes, *lists)


@pytest.mark.parametrize(
    ("rules", "path", "verdict"),
    [
        ({}, "/p/w/a", ALLOW),
        ({}, "/p/work/a", DENY),
        ({"allow": []}, "/p/w/a", DENY),
        ({"allow": ["**"]}, "/p/a", DENY),
        ({"allow": ["*.md"]}, "/p/a.md", DENY),
        ({"allow": ["src/**"]}, "/p/w/SRC/a", DENY),
        ({"allow": ["/data/**"]}, "/data/a", DENY),
        ({"allow": ["//data/**"]}, "/data/a", ALLOW),
        ({"allow": ["~/notes/**"]}, "/home/u/notes/a", ALLOW),
        ({"ask": ["a"]}, "/p/w/a", ASK),
        ({"allow": ["b"], "ask": ["a"]}, "/p/w/a", DENY),
        ({"ask": ["a"], "deny": ["a"]}, "/p/w/a", DENY),
        ({"deny": ["src/**"]}, "/p/w/SRC/a", DENY),
        ({"deny": ["w/src/**"]}, "/p/w/src/a", DENY),
        ({"allow": ["//data/**"], "deny": ["*.log"]}, "/data/a.log", DENY),
        ({"allow": ["//data/**"], "deny": [None]}, "/data/a", DENY),
        ({"allow": ["*.py"], "within": ["src/**"]}, "/p/w/src/a.py", ALLOW),
        ({"allow": ["*.py"], "within": ["src/**"]}, "/p/w/a.py", DENY),
        ({"allow": ["**"]}, "/p/w/.env", DENY),
        ({"allow": ["**"]}, "/p/w/.aws/config", DENY),
        ({"allow": ["**", "a/.env"]}, "/p/w/a/.env", ALLOW),
        ({"allow": ["**", "a/.env"]}, "/p/w/b/.env", DENY),
        ({"allow": ["~/.ssh/**"]}, "/home/u/.ssh/config", ALLOW),
        ({"allow": ["~/.ssh/**"]}, "/home/u/.ssh/id_rsa", DENY),
        ({"allow": [".state/**"]}, "/p/w/.state/journal", DENY),
        ({"allow": ["//proc/**"]}, "/proc/cpuinfo", ALLOW),
        ({"allow": ["//proc/**"]}, "/proc/42/environ", DENY),
    ],
)
def test_verdicts(rules, path, verdict):
    assert policy(**rules).judge(path).verdict is verdict


@pytest.mark.parametrize(
    "name", ["remit.toml", "a/remit.lock", "a/.GIT/HEAD", ".claude/a", "Agents/new.md"]
)
def test_protected_files_can_be_read_but_no_rule_opens_them_to_writes(name):
    assert policy([name]).allows(f"/p/w/{name}")
    assert not policy([name], writes=True).allows(f"/p/w/{name}")


@pytest.mark.parametrize("name", [".git", "a/.GIT/config", ".git/objects/ab/cd"])
def test_no_rule_opens_the_rest_of_gits_folder(name):
    assert not policy([name]).allows(f"/p/w/{name}")
    assert not policy([name], writes=True).allows(f"/p/w/{name}")


def test_only_names_inside_the_workspace_hide_or_protect_it():
    inside = policy(writes=True)._replace(places=Places("/.claude/a.key", "/home/u", "/state"))
    assert inside.allows("/.claude/a.key/a")


def test_a_deny_rule_is_named_even_for_a_secret():
    assert policy(deny=[".env*"]).judge("/p/w/.env").rule == "Read(.env*)"


def test_an_approval_lifts_only_the_ask_rules_on_its_path():
    approved = policy(ask=["a/**", "*.log"], deny=["x"]).approved("/p/w/a", folder=True)
    verdicts = [approved.judge(f"/p/w/a/{name}").verdict for name in ("b", "b.log", "x")]
    assert verdicts == [ALLOW, ASK, DENY]


def test_folders_that_lead_nowhere_are_not_entered():
    paths = policy(["src/**", "*.md"], ask=["src/a/"], deny=["src/d/"])
    closed = ["/data", "/p/w/src/a", "/p/w/src/d", "/p/w/.aws", "/p/w/.state"]
    assert not any(map(paths.enters, closed))
    assert not policy(["src/**"]).enters("/p/w/lib")


SCOPES = st.lists(st.sampled_from([None, "a", "a/", "a/**", "/b/*", "**/.aws/*", "//p/**", "*"]))


@given(SCOPES, SCOPES, SCOPES, SCOPES, st.lists(st.sampled_from(["a", "b", ".aws"]), min_size=1))
def test_every_folder_above_an_allowed_file_is_entered(allow, ask, deny, within, names):
    paths = policy(allow, ask[:1], deny[:1], within)
    steps = ["/".join(["/p/w", *names[:depth]]) for depth in range(len(names) + 1)]
    assert paths.allows(steps[-1]) <= all(map(paths.enters, ["/", "/p", *steps[:-1]]))


def test_a_policy_travels_as_json():
    paths = policy(["a"], ["b"], [None], ["c"])
    assert PathPolicy.from_json(json.loads(json.dumps(paths))) == paths
