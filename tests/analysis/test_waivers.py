import pytest
from support.checking import checked, codes, only, project
from support.cli import invoke
from support.loading import fleet_tree
from support.with_settings import check

SHELL = "tools: Bash(sh:*)"
WAIVER = "waive: {command-is-shell: It runs our scripts.}"


def test_a_waiver_in_a_file_covers_that_agent_alone(tmp_path):
    report = checked(tmp_path, a=f"{SHELL}\n{WAIVER}", b=SHELL)
    assert [(each.finding.agent, each.reason) for each in report.waived] == [
        ("a", "It runs our scripts.")
    ]
    assert [(finding.code, finding.agent) for finding in report.findings] == [
        ("command-is-shell", "b")
    ]


@pytest.mark.parametrize(("table", "left"), [("waive", []), ("agents.a.waive", ["b"])])
def test_a_waiver_in_remit_toml(tmp_path, table, left):
    report = checked(tmp_path, f'[{table}]\ncommand-is-shell = "Ours."', a=SHELL, b=SHELL)
    assert [finding.agent for finding in report.findings] == left


def test_a_claude_code_file_can_waive_too(tmp_path):
    report = check(
        project(tmp_path, a="waive: {tools-omitted: It does everything.}", b="color: red")
    )
    assert [finding.agent for finding in report.findings] == ["b"]


@pytest.mark.parametrize(
    "waiver", ["[command-is-shell]", "{command-is-shell: }", "{command-is-shell: true}"]
)
def test_a_waiver_needs_a_reason(tmp_path, waiver):
    report = checked(tmp_path, a=f"{SHELL}\nwaive: {waiver}")
    assert codes(report) == ["bad-waiver", "command-is-shell"]
    assert not report.passes()


def test_an_unused_waiver_is_reported_unless_it_is_for_the_other_reading(tmp_path):
    assert codes(checked(tmp_path, a=f"tools: Read\n{WAIVER}")) == ["unused-waiver"]
    assert codes(checked(tmp_path, a="tools: Read\nwaive: {scope-ignored: Known.}")) == []
    misspelt = only(
        checked(tmp_path, a="tools: Read\nwaive: {sandbox-of: Known.}"), "unused-waiver"
    )
    assert misspelt.fix == "did you mean 'sandbox-off'?"


def test_an_error_of_the_loader_or_the_lock_cannot_be_waived(tmp_path):
    invoke("lock", fleet_tree(tmp_path, a="tools: Read"))
    config = '[waive]\nexceeds-lock = "No."\nexceeds-effects = "No."'
    report = checked(tmp_path, config, a="tools: Edit\neffects: [read]")
    assert codes(report) == ["bad-waiver", "bad-waiver", "exceeds-effects", "exceeds-lock"]


def test_a_nested_fleet_waives_only_for_its_own_agents(tmp_path):
    fleet_tree(tmp_path / "inner", '[waive]\ncommand-is-shell = "Ours."', a=SHELL)
    report = checked(
        tmp_path / "outer", '[fleets]\nsub = "../inner"', top="tools: Agent(a, sub)", a=SHELL
    )
    assert ([f.agent for f in report.findings], [w.finding.agent for w in report.waived]) == (
        ["a"],
        ["sub"],
    )
