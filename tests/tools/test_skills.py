import pytest
from support.fleets import Fixture
from support.projects import Project, shown_to, skill

from remit.fleet.load import load_fleet
from remit.models.scripted import call

SKILLS = {
    ".claude/skills/ship/SKILL.md": skill(
        "ship", "<ship> !`touch ran`", "allowed-tools: Bash, Write"
    ),
    ".claude/skills/ship/notes/steps.md": "<steps>",
    ".claude/skills/ship/.env": "<never>",
    ".claude/skills/ship/pay.csv": "<never>",
    ".claude/skills/lint/SKILL.md": skill("lint", "<lint>"),
    ".claude/skills/manual/SKILL.md": skill("manual", "<manual>", "disable-model-invocation: true"),
    "private.txt": "<never>",
}


def test_a_skill_is_listed_then_loaded_on_demand_and_grants_nothing(tmp_path):
    project = Project(tmp_path, SKILLS, a={"tools": "Skill"})
    calls = [
        call("Skill", skill="ship", args="now"),
        call("Skill", skill="ship", file="notes/steps.md"),
    ]
    project.run({"a": [*calls, call("Bash", command="touch ran"), "Done."]})
    (spec,) = project.requests("a")[0].tools
    assert "ship: Use when: ship is due" in spec.description
    assert "manual" not in spec.description
    assert "<ship>" not in spec.description + "".join(shown_to(project, "a"))
    loaded, steps, _ = project.results("a")
    assert ("<ship>" in loaded, "notes/steps.md" in loaded, "<steps>" in steps) == (True,) * 3
    assert (project.offered("a"), project.calls()[-1]) == ({"Skill"}, ("Bash", "denied"))
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize(
    "file", [".env", "pay.csv", "../../../private.txt", "link", "/etc/hosts", "\0"]
)
def test_a_skills_file_is_never_hidden_denied_or_outside_it(tmp_path, file):
    project = Project(tmp_path, SKILLS, a={"tools": "Skill", "disallowedTools": "Read(*.csv)"})
    (project.path / ".claude/skills/ship/link").symlink_to(project.path / "private.txt")
    project.run({"a": [call("Skill", skill="ship", file=file), "Done."]})
    assert "not a file of this skill" in project.results("a")[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": "Skill(lint)"},
        {"tools": "Skill", "disallowedTools": "Skill(ship *)", "skills": "ship"},
        {"tools": "Skill", "disallowedTools": "Read(.claude/skills/ship/**)"},
    ],
)
def test_rules_choose_the_skills(tmp_path, keys):
    project = Project(tmp_path, SKILLS, a=keys)
    project.run({"a": [call("Skill", skill="ship"), call("Skill", skill="lint"), "Done."]})
    seen = "".join([*shown_to(project, "a"), *project.results("a")])
    assert ("<ship>" in seen, "<lint>" in seen) == (False, True)


def test_an_ask_rule_on_a_skill_asks(tmp_path):
    project = Project(tmp_path, SKILLS, a={"tools": "Skill", "ask": "Skill(ship)"})
    assert project.run({"a": [call("Skill", skill="ship"), "Done."]}).status == "waiting"


def test_the_skills_key_preloads_and_adds_no_tool(tmp_path):
    project = Project(tmp_path, SKILLS, a={"tools": [], "skills": "[manual, lnit]"})
    project.run({"a": ["Done."]})
    assert ("<manual>" in shown_to(project, "a")[0], project.offered("a")) == (True, set())
    (warning,) = load_fleet(project.path).warnings
    assert (warning.code, warning.fix) == ("unknown-skill", "did you mean 'lint'?")


def test_no_agent_can_change_a_skill_even_through_its_link(tmp_path):
    files = {"skills/a/SKILL.md": skill("a", "x"), "shared/b/SKILL.md": skill("b", "x")}
    fleet = Fixture(tmp_path, {"a": {"tools": "Skill, Write"}}, files=files)
    (fleet.path / "skills/b").symlink_to("../shared/b")
    paths = ("skills/new/SKILL.md", "shared/b/run.py", "shared/free.txt")
    writes = [call("Write", file_path=path, content="x") for path in paths]
    fleet.run({"a": [*writes, "Done."]}, workspace=fleet.path)
    assert [status for _, status in fleet.calls()] == ["denied", "denied", "done"]


@pytest.mark.parametrize("target", ["../../../outside", "../.."])
def test_a_skill_that_is_linked_out_of_the_project_or_to_all_of_it_is_left_out(tmp_path, target):
    files = {**SKILLS, "../outside/SKILL.md": skill("out", "x"), "SKILL.md": skill("out", "x")}
    project = Project(tmp_path, files, a={"tools": "Skill"})
    (project.path / ".claude/skills/out").symlink_to(target)
    fleet = load_fleet(project.path)
    assert [each.name for each in fleet.agents["a"].skills] == ["lint", "ship"]
    assert [warning.code for warning in fleet.warnings] == ["not-loaded"]


def test_a_python_tool_may_still_be_called_skill_or_memory(tmp_path):
    code = '@tool(effects=["state"])\ndef {}() -> str:\n    "A tool."\n    return "mine"\n'
    files = {
        "tools/t.py": "from remit import tool\n" + code.format("skill") + code.format("memory")
    }
    fleet = Fixture(tmp_path, {"a": {"tools": "skill, memory"}}, files=files)
    fleet.run({"a": [call("skill"), call("memory"), "Done."]})
    assert fleet.calls() == [("skill", "done"), ("memory", "done")]


def test_skills_may_be_grouped_in_folders_and_their_files_linked(tmp_path):
    files = {
        ".claude/skills/web/forms/SKILL.md": skill("forms", "x"),
        ".claude/skills/web/forms/example/SKILL.md": skill("sample", "x"),
        ".claude/skills/ship/notes.txt": "",
        "docs/ship.md": skill("ship", "<ship>"),
    }
    project = Project(tmp_path, files, a={"tools": "Skill, Write"})
    (project.path / ".claude/skills/ship/SKILL.md").symlink_to("../../../docs/ship.md")
    (project.path / ".claude/skills/web/loop").symlink_to("..")
    fleet = load_fleet(project.path)
    assert ([each.name for each in fleet.agents["a"].skills], fleet.warnings) == (
        ["ship", "forms"],
        (),
    )
    calls = [call("Skill", skill="ship"), call("Write", file_path="docs/ship.md", content="x")]
    project.run({"a": [*calls, "Done."]})
    assert "<ship>" in project.results("a")[0] and project.calls()[1] == ("Write", "denied")
