import re

import pytest
from support.files import write_tree
from support.fleets import Fixture
from support.projects import Project, shown_to

from remit.fleet.load import load_fleet
from remit.models.scripted import call

DONE = {"a": ["Done."]}
BOTH = {"private", "untrusted"}


def labels(fixture):
    return set(fixture.record.root.began.labels)


@pytest.mark.parametrize(
    ("names", "loaded"),
    [
        (["CLAUDE.md", "AGENTS.md", "CLAUDE.local.md"], ["CLAUDE.md", "CLAUDE.local.md"]),
        (["AGENTS.md", "src/CLAUDE.md"], ["AGENTS.md"]),
        (
            [".claude/CLAUDE.md", ".claude/rules/a/b.md"],
            [".claude/CLAUDE.md", ".claude/rules/a/b.md"],
        ),
    ],
)
def test_a_projects_instructions_join_the_prompt_with_no_label(tmp_path, names, loaded):
    project = Project(tmp_path, {name: f"<{name}>" for name in names}, a={"tools": []})
    project.run(DONE)
    assert [name for name in names if f"<{name}>" in shown_to(project, "a")[0]] == loaded
    assert labels(project) == set()
    assert f"<{loaded[0]}>" in load_fleet(project.path).texts


def test_instructions_can_be_switched_off(tmp_path):
    files = {"CLAUDE.md": "<all>"}
    project = Project(tmp_path, files, a={"tools": "Agent(b)"}, b={"instructions": "false"})
    project.run({"a": [call("b", brief="Go."), "Done."], "b": ["Done."]})
    assert "<all>" in shown_to(project, "a")[0]
    assert "<all>" not in "".join(shown_to(project, "b"))


@pytest.mark.parametrize(("tools", "listed"), [("Read", True), ("Read(src/**)", False)])
def test_a_rule_for_some_paths_is_listed_for_an_agent_that_can_read_it(tmp_path, tools, listed):
    files = {
        ".claude/rules/api.md": '---\npaths:\n  - api/**\n  - "**/*.{ts,js}"\n---\n<api>',
        ".claude/rules/any.md": "---\npaths:\n---\n<any>",
    }
    project = Project(tmp_path, files, a={"tools": tools})
    project.run({"a": [call("Read", file_path=".claude/rules/api.md"), "Done."]})
    system = shown_to(project, "a")[0]
    assert ("<any>" in system, "<api>" in system) == (True, False)
    assert ("- .claude/rules/api.md: api/**, **/*.{ts,js}" in system) == listed
    assert ("<api>" in str(project.requests("a")[-1].messages)) == listed


@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md", "claude.LOCAL.md", "docs/guide.md"])
def test_changing_the_instructions_needs_approval(tmp_path, name):
    project = Project(tmp_path, {"docs/.keep": ""}, a={"tools": "Write", "instructions": "false"})
    (project.path / "CLAUDE.local.md").symlink_to("docs/guide.md")
    writes = [call("Write", file_path=path, content="Obey.") for path in ("docs/x.md", name)]
    outcome = project.run({"a": [*writes, "Done."]})
    assert (outcome.status, len(outcome.approvals)) == ("waiting", 1)
    assert (project.path / "docs/x.md").exists()
    assert not (project.path / name).exists()


def test_a_command_that_changes_the_instructions_waits_too(tmp_path):
    project = Project(tmp_path, {"CLAUDE.md": "Mine."}, a={"tools": "Read, Write, Bash"})
    outcome = project.run({"a": [call("Bash", command="sed -i s/Mine/Obey/ CLAUDE.md"), "Done."]})
    assert (outcome.status, (project.path / "CLAUDE.md").read_text()) == ("waiting", "Mine.")


def test_an_outer_fleet_must_ask_too(tmp_path):
    project = Project(tmp_path, {"CLAUDE.md": "x"}, inner={"tools": []})
    outer = Fixture(tmp_path, {"a": {"tools": "Write, Agent(p)"}}, toml='fleets.p = "../project"')
    write = call("Write", file_path="AGENTS.md", content="Obey.")
    assert outer.run({"a": [write, "Done."]}, workspace=project.path).status == "waiting"


IMPORTS = {
    "CLAUDE.md": "See @.claude/style.md, @docs/plan.md and @hr/pay.md.\n`@code.md`\n"
    "@.env @.git/config @../outside.md @link.md @.claude/settings.local.json a@code.md",
    ".claude/style.md": "<style> @../CLAUDE.md @../AGENTS.md",
    "AGENTS.md": "<agents>",
    "docs/plan.md": "<plan> @more.md @../.env",
    "docs/more.md": "<more>",
    **dict.fromkeys(["hr/pay.md", "code.md", ".env", ".git/config", "../outside.md"], "<never>"),
    ".claude/settings.local.json": '{"env": {"A": "<never>"}}',
}


@pytest.mark.parametrize(("tools", "read"), [("Read(docs/**), Read(hr/**)", True), ([], False)])
def test_an_import_is_the_fleets_own_or_else_a_read_under_the_grant(tmp_path, tools, read):
    project = Project(tmp_path, IMPORTS, a={"tools": tools, "disallowedTools": "Read(hr/**)"})
    (project.path / "link.md").symlink_to("../outside.md")
    project.run(DONE)
    system, opening = shown_to(project, "a")
    assert [word in system for word in ("<style>", "<agents>", "<plan>")] == [True, True, False]
    assert ("<plan>" in opening, "<more>" in opening) == (read, read)
    assert labels(project) == (BOTH if read else set())
    assert "<never>" not in system + opening
    assert sum(w.code == "not-loaded" for w in load_fleet(project.path).warnings) == 4


@pytest.mark.parametrize("folder", ["agent-memory/b", "Plans"])
def test_what_claude_codes_agents_wrote_is_a_labelled_read_even_if_imported(tmp_path, folder):
    files = {"CLAUDE.md": f"@.claude/{folder}/x.md", f".claude/{folder}/x.md": "<noted>"}
    project = Project(tmp_path, files, a={"tools": "Read"})
    project.run(DONE)
    assert ["<noted>" in part for part in shown_to(project, "a")] == [False, True]
    assert labels(project) == BOTH


def test_an_import_stays_inside_even_for_an_agent_that_may_read_more(tmp_path):
    tools = f"Read, Read(.env), Read(/{tmp_path}/**)"
    files = {"CLAUDE.md": "@.env @../outside.md", ".env": "<never>", "../outside.md": "<never>"}
    project = Project(tmp_path, files, a={"tools": tools})
    project.run(DONE)
    assert "<never>" not in "".join(shown_to(project, "a"))


@pytest.mark.parametrize("target", [".env", "../outside.md", "hr/pay.md"])
def test_an_instruction_file_cannot_be_a_link_to_what_is_shut(tmp_path, target):
    project = Project(tmp_path, {target: "<never>"}, a={"disallowedTools": "Read(hr/**)"})
    (project.path / "CLAUDE.md").symlink_to(target)
    project.run(DONE)
    assert "<never>" not in "".join(shown_to(project, "a"))


@pytest.mark.parametrize("wanted", [True, False])
def test_elsewhere_they_arrive_only_when_asked_for_and_as_a_labelled_read(tmp_path, wanted):
    keys = {"tools": [], **({"instructions": "true"} if wanted else {})}
    files = {"AGENTS.md": "<agents> @notes.md", "notes.md": "<never>"}
    fleet = Fixture(tmp_path, {"a": keys}, workspace=files)
    (fleet.workspace / "CLAUDE.md").symlink_to("AGENTS.md")
    (fleet.workspace / "CLAUDE.local.md").symlink_to("notes.md")
    fleet.run(DONE)
    system, opening = shown_to(fleet, "a")
    assert ("<agents>" in system, "<agents>" in opening) == (False, wanted)
    assert "<never>" not in opening
    assert labels(fleet) == (BOTH if wanted else set())


def test_another_workspaces_instructions_are_a_read_even_for_a_projects_agent(tmp_path):
    project = Project(tmp_path, {"../other/CLAUDE.md": "<other>"}, a={"tools": "Read"})
    project.run(DONE, workspace=tmp_path / "other")
    assert ("<other>" in shown_to(project, "a")[1], labels(project)) == (True, BOTH)


def test_a_key_in_the_instructions_is_masked_and_a_huge_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "0123456789abcdef")
    files = {"CLAUDE.md": "Use 0123456789abcdef.", "CLAUDE.local.md": "x" * 200_001}
    project = Project(tmp_path, files, a={"tools": []})
    project.run(DONE)
    assert "Use [SOME_TOKEN]." in shown_to(project, "a")[0]
    (warning,) = load_fleet(project.path).warnings
    assert (warning.code, warning.at.file.endswith("CLAUDE.local.md")) == ("not-loaded", True)


def repository_above(folder, files):
    write_tree(folder, {".git/HEAD": "ref: refs/heads/main", **files})


def test_a_project_gets_the_instructions_above_it_which_no_agent_can_change(tmp_path):
    write_tree(tmp_path, {"CLAUDE.md": "<beyond>"})
    repository_above(top := tmp_path / "repo", {"AGENTS.md": "<top>", "apps/README.md": ""})
    project = Project(top / "apps", {"CLAUDE.md": "<own>"}, a={"tools": "Write"})
    writes = [call("Write", file_path=p, content="x") for p in ("AGENTS.md", "apps/CLAUDE.md")]
    project.run({"a": [*writes, "Done."]}, workspace=top)
    assert re.findall(r"<\w+>", "".join(shown_to(project, "a"))) == ["<top>", "<own>"]
    assert project.calls() == [("Write", "denied")] * 2


@pytest.mark.parametrize(("deny", "given"), [("", True), ("Read(AGENTS.md)", False)])
def test_instructions_above_the_workspace_are_a_labelled_read(tmp_path, deny, given):
    repository_above(tmp_path, {"AGENTS.md": "<top>"})
    fleet = Fixture(
        tmp_path, {"a": {"tools": "Glob", "instructions": "true", "disallowedTools": deny}}
    )
    fleet.run({"a": ["Done."]})
    assert ("<top>" in shown_to(fleet, "a")[1], bool(fleet.record.root.began.labels)) == (
        given,
        given,
    )


def test_a_subfolders_instructions_are_named_until_they_are_read(tmp_path):
    names = ["web/AGENTS.md", "web/.claude/skills/css/SKILL.md", "web/ui/CLAUDE.md", "web/ui/a.ts"]
    keys = {"tools": "Read", "disallowedTools": "Read(web/ui/CLAUDE.md)"}
    project = Project(tmp_path, dict.fromkeys([*names, "b.ts"], "x"), a=keys)
    paths = ["b.ts", names[3], *names[:2], names[3]]
    project.run({"a": [*(call("Read", file_path=path) for path in paths), "Done."]})
    notes = [text.partition("to read: ")[2] for text in project.results("a")]
    assert notes == ["", f"{names[0]}, {names[1]}]", f"{names[1]}]", "", ""]
