import json

import pytest
from support.checking import checked, codes, only
from support.cli import invoke
from support.loading import fleet_tree

from remit.fleet.load import read_fleet

SERVERS = """
[mcp.far]
url = "https://mcp.test/"
headers_env = { X-Api-Key = "FAR_KEY" }
tools.get = { effects = ["read"], labels = [] }
[mcp.near]
command = ["x"]
sandbox = { network = [{ allow = "READ api.test", as = "NEAR" }], env = ["DB_PASSWORD", "CI"] }
"""


def test_check_says_who_can_use_a_credential_for_what(tmp_path):
    reader = """tools: Bash(gh issue view:*)
sandbox:
  network:
    - {allow: READ api.test, as: GH_TOKEN}
    - {allow: POST api.test/search, as: GH_TOKEN}
    - package-registries
    - READ docs.test"""
    report = checked(tmp_path, SERVERS, a=reader, b="tools: mcp__far__get", c="tools: mcp__near")
    found = json.loads(invoke("check", tmp_path, "--json").stdout)["credentials"]
    assert [tuple(each.values()) for each in found] == [
        ("DB_PASSWORD", "c", "mcp__near", [], ["mcp__near", "c"]),
        ("FAR_KEY", "b", "mcp__far", ["that server's tools"], []),
        ("GH_TOKEN", "a", "Bash", ["READ api.test", "POST api.test/search"], ["Bash", "a"]),
        ("NEAR", "c", "mcp__near", ["READ api.test"], ["mcp__near", "c"]),
        ("package logins", "a", "Bash", ["package-registries"], ["Bash", "a"]),
    ]
    shown = " ".join(invoke("check", tmp_path).stdout.split())
    assert (
        "GH_TOKEN: a with Bash, for READ api.test, POST api.test/search; untrusted text can"
        in shown
    )
    assert only(report, "ungated-send").message == "a can send to api.test with Bash, unasked"


def test_a_token_in_sandbox_env_is_named_and_as_is_offered(tmp_path):
    keys = "tools: Bash(gh issue view:*)\nsandbox: {env: [GH_TOKEN, CI], network: [READ api.test]}"
    report = checked(tmp_path, a=keys)
    finding = only(report, "readable-credential")
    assert "GH_TOKEN" in finding.message and "as: GH_TOKEN" in finding.fix
    assert "ungated-send" not in codes(report)


@pytest.mark.parametrize(
    ("network", "line", "said"),
    [
        ("- {allow: a.test, as: KEY}\n  env: [KEY]", 6, "take it out of sandbox.env"),
        ("- a.test\n    - {allow: a.test, as: ghp-dummy!}", 6, "not values"),
        ("- {allow: a.test, As: KEY}", 5, "did you mean 'as'"),
        ("- {as: KEY}", 5, "has no 'allow'"),
        ("- a.test\n    - REED a.test", 6, "did you mean READ"),
        ("- localhost: 5432", 5, "localhost:5432"),
    ],
)
def test_a_slip_in_a_route_is_an_error_at_its_line(tmp_path, network, line, said):
    agent = f"---\ntools: Bash\nsandbox:\n  network:\n    {network}\n---\n"
    error, *_ = read_fleet(fleet_tree(tmp_path, None, {"agents/a.md": agent})).errors
    assert (error.at.line, said in str(error), "ghp-dummy" in str(error)) == (line, True, False)
