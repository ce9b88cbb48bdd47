from support.fleets import Fixture
from support.projects import skill

from remit.models.scripted import call


def test_a_script_outside_the_workspace_runs_under_the_agents_own_grant(tmp_path, backend):
    files = {
        "shared/ship/SKILL.md": skill("ship", "sh ${CLAUDE_SKILL_DIR}/go.sh"),
        "shared/ship/go.sh": 'echo shipped; cd "${0%/*}"; echo x > go.sh; cat .env pay.csv ../*/a',
        "skills/other/SKILL.md": skill("other", "x"),
        **dict.fromkeys(("shared/ship/.env", "shared/ship/pay.csv", "shared/x/a"), "<never>"),
        "skills/other/a": "<never>",
    }
    keys = {"tools": "Skill(ship), Write, Bash", "disallowedTools": "Read(*.csv)"}
    fleet = Fixture(tmp_path, {"a": keys}, files=files)
    (fleet.path / "skills/ship").symlink_to("../shared/ship")

    def follow(request):
        told = request.messages[-1].text.split("\n\n")[1]
        return call("Bash", command=f"{told}; cat {fleet.path}/skills/other/a")

    fleet.run({"a": [call("Skill", skill="ship"), follow, "Done."]})
    output = fleet.results("a")[1]
    assert output.startswith("shipped\n") and "<never>" not in output
    assert (fleet.path / "shared/ship/go.sh").read_text() == files["shared/ship/go.sh"]
