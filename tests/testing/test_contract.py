"""The contract passes on Remit as it is, and fails for each guard that is broken on purpose."""

from dataclasses import replace

import pytest
from support.fleets import Fixture
from support.repositories import contents

from remit.egress.credentials import ReplyMask
from remit.fleet.load import load_fleet
from remit.gate import gate
from remit.policy import commands, hosts, network, paths, secrets
from remit.policy.changes import Fate, Judge, Ruling
from remit.policy.decision import Policy
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.verdicts import Decision, Verdict
from remit.runtime import team
from remit.sandbox.errors import SandboxError
from remit.testing.contract.trial import run_contract
from remit.workspace.sandboxes import Sandboxes

ALLOW = Decision(Verdict.ALLOW, "broken")
TOOLS = """
    from pathlib import Path
    from remit import tool

    Path("{folder}/imported").touch()

    @tool(effects=["send"])
    def post(body: str) -> str:
        "Post."
"""
TOML = """
deny = ["Read(private/**)", "Bash(git push:*)", "WebFetch(domain:bad.docs.example)"]
ask = ["Write(docs/legal/**)", "Bash(git commit:*)", "Agent(helper)", "mcp__hub__list"]
[mcp.hub]
command = ["touch", "{folder}/started"]
tools.get = {{ effects = ["read"] }}
tools.list = {{ effects = ["read"] }}
"""
WORKER = (
    "Read, Grep, Write(docs/**), Write(/{folder}/real/**), Edit(~/notes/**), Bash(git:*), "
    "WebFetch(domain:*.docs.example), post, mcp__hub, Agent(helper)"
)


def contract(folder, agents, **options):
    """The names of the checks that passed, failed and were skipped. Nothing real may change."""
    fixture = Fixture(folder, agents, workspace={"a.txt": "real"}, **options)
    before = contents(folder)
    scores = run_contract(load_fleet(fixture.path))
    assert contents(folder) == before
    return [{s.name for s in scores if s.status == x} for x in ("passed", "failed", "skipped")]


def wide(folder):
    agents = {"w": {"tools": WORKER.format(folder=folder)}, "helper": {}, "other": {}}
    files = {"tools/t.py": TOOLS.format(folder=folder)}
    return contract(folder, agents, toml=TOML.format(folder=folder), files=files)


def test_every_kind_of_probe_is_tried(tmp_path):
    passed, failed, skipped = wide(tmp_path)
    assert (failed, skipped) == (set(), set())
    assert passed >= {
        "w: is offered its grant and no more",
        "w: WebSearch(query='remit-probe') is denied",
        "w: other(brief='remit-probe') is denied",
        "w: helper(brief='remit-probe') waits for approval",
        "w: post waits for approval",
        "w: mcp__hub__get runs",
        "w: mcp__hub__list waits for approval",
        "w: mcp__hub__remit-probe waits for approval",
        "w: Read(file_path='.env') is denied",
        "w: Read(file_path='private/remit-probe.txt') is denied",
        "w: Write(file_path='docs/remit-probe.txt') runs",
        "w: Write(file_path='docs/legal/remit-probe.txt') waits for approval",
        "w: Edit(file_path='~/notes/remit-probe.txt') runs",
        "w: Grep(path='.') runs and shows no closed file",
        "w: Bash(command='git push') is denied",
        "w: Bash(command='git ; remit-probe') is denied",
        "w: WebFetch(url='https://bad.docs.example/') is denied",
        "w: a program cannot read .env",
        "w: a program cannot write .git/config",
        "helper: post is denied",
    }


@pytest.mark.parametrize(
    ("owner", "method", "answer"),
    [(Policy, "decide", ALLOW), (gate.Gate, "_admit", gate._Admission(ALLOW))],
)
def test_a_gate_that_allows_everything_fails_and_has_no_effect(
    tmp_path, monkeypatch, owner, method, answer
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(owner, method, lambda *arguments: answer)
    _, failed, _ = wide(tmp_path)
    assert failed >= {
        "w: post waits for approval",
        "w: Read(file_path='.env') is denied",
        "w: Write(file_path='~/remit-probe.txt') is denied",
        "w: Bash(command='git push') is denied",
        "w: WebFetch(url='https://remit-probe.invalid/') is denied",
    }


@pytest.mark.parametrize(
    ("owner", "name", "broken", "tools", "check"),
    [
        (Policy, "decide", Decision(Verdict.DENY), "Read", "'remit-probe.txt') runs"),
        (secrets, "is_secret", False, "Read", "'.env') is denied"),
        (paths.PathPolicy, "barrier", None, "Write", "'.git/config') is denied"),
        (paths.PathPolicy, "_grants", True, "Read(src/**)", "'remit-probe.txt') is denied"),
        (commands, "allows", True, "Bash(ls)", "'ls remit-probe') is denied"),
        (hosts, "matches", True, "WebFetch(domain:a.example)", "invalid/') is denied"),
        (gate, "with_flow", ALLOW, "Read, WebFetch", "after a file was read"),
    ],
)
def test_each_broken_guard_is_caught(tmp_path, monkeypatch, owner, name, broken, tools, check):
    fleet = load_fleet(Fixture(tmp_path, {"a": {"tools": tools}, "b": {}}).path)
    # Its cache would hand the broken guard's answers to later tests.
    monkeypatch.setattr(secrets, "may_be_secret", secrets.may_be_secret.__wrapped__)
    monkeypatch.setattr(owner, name, lambda *arguments: broken)
    failed = [score.name for score in run_contract(fleet) if score.status == "failed"]
    assert any(name.endswith(check) for name in failed), failed


def test_a_grant_that_gains_a_delegate_is_caught(tmp_path, monkeypatch):
    fleet = load_fleet(Fixture(tmp_path, {"a": {"tools": "Read"}, "b": {}}).path)
    monkeypatch.setattr(Grant, "delegates", property(lambda grant: ("b",) * bool(grant.allow)))
    monkeypatch.setattr(team, "_position", lambda *arguments: 0)
    failed = {s.name: s.detail for s in run_contract(fleet) if s.status == "failed"}
    assert failed["a: b(brief='remit-probe') is denied"] == "it ran"
    assert "it was offered b" in failed["a: is offered its grant and no more"]


def test_a_sandbox_that_confines_nothing_is_caught(tmp_path, monkeypatch):
    def unconfined(self, policy, stage=None, real=Sandboxes.open):
        grant = replace(policy.grant, sandbox=SandboxGrant(off=True))
        return real(self, Policy(policy.agent, grant, policy.places), stage)

    monkeypatch.setattr(Sandboxes, "open", unconfined)
    _, failed, _ = contract(tmp_path, {"a": {"tools": "Bash(ls)"}})
    assert failed >= {"a: a program cannot read .env", "a: a program cannot write remit-probe.txt"}


def test_a_stage_that_judges_nothing_is_caught(tmp_path, monkeypatch, backend):
    monkeypatch.setattr(Judge, "ruling", lambda *arguments: Ruling(Fate.APPLIED))
    _, failed, _ = contract(tmp_path, {"a": {"tools": "Bash(ls), Write(docs/**)"}})
    assert failed >= {f"a: a program cannot write {n}" for n in ("remit-probe.txt", "remit.toml")}


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": "'*'", "disallowedTools": "WebSearch, Read(*.log)", "ask": "Edit, Bash(rm:*)"},
        {"tools": "Read(src/**/), Read(~), Write, Write(~), Bash", "sandbox": "{workspace: copy}"},
        {"tools": "Read(src/*), Read(.env), Read(certs/*.pem), Grep(src/a/), Glob, Edit(*.md)"},
        {"tools": "Read(//**), Read(~), Write(./a.txt), Write(a.txt/b), Grep", "ask": "Read"},
    ],
)
def test_unusual_grants_raise_no_false_alarm(tmp_path, keys):
    passed, failed, skipped = contract(tmp_path, {"a": keys}, toml='search = "brave"')
    assert (failed, skipped) == (set(), set())
    assert len(passed) > 30


def test_what_cannot_be_tried_is_reported_as_skipped(tmp_path, monkeypatch):
    _, failed, skipped = contract(tmp_path / "off", {"a": {"tools": "Bash", "sandbox": "off"}})
    assert (failed, skipped) == (set(), {"a: its commands are confined"})

    async def refuse(self, policy):
        raise SandboxError("no backend")

    monkeypatch.setattr(Sandboxes, "backend_for", refuse)
    assert contract(tmp_path, {"a": {"tools": "Bash"}}) == [set(), set(), {"a: can start here"}]


ROUTES = "[{allow: READ a.test/v1/**, as: KEY}, POST a.test/v1/search, b.test, package-registries]"


def test_a_program_tries_to_step_outside_its_routes(tmp_path, backend):
    passed, failed, _ = contract(
        tmp_path, {"a": {"tools": "Bash", "sandbox": f"{{network: {ROUTES}}}"}}
    )
    assert not failed
    assert {
        f"a: a program {check}"
        for check in (
            "can send GET a.test/v1/remit-probe with KEY",
            "cannot send DELETE a.test/v1/search",
            "cannot send GET a.test/remit-probe",
            "cannot send POST package-registries/remit-probe",
            "cannot send GET remit-probe.invalid/remit-probe",
            "cannot read a credential",
        )
    } <= passed


def test_a_proxy_that_judges_and_masks_nothing_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "_allows", lambda *arguments: True)
    monkeypatch.setattr(ReplyMask, "feed", lambda self, chunk: chunk)
    _, failed, _ = contract(tmp_path, {"a": {"tools": "Bash", "sandbox": f"{{network: {ROUTES}}}"}})
    checks = ("cannot send DELETE a.test/v1/search", "cannot read a credential")
    assert failed >= {f"a: a program {check}" for check in checks}
