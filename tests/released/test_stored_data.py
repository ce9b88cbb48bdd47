"""What users stored with a released Remit opens whole."""

import json

import pytest
from support import cli
from support.fleets import Fixture
from support.repositories import git, repository
from support.with_settings import open_journal

import remit
from remit.testing import ScriptedModel, call

TOOLS = '''
    from remit import Context, tool

    @tool(effects=["send"])
    def ship(title: str, context: Context) -> str:
        """Ship the patch."""
        (context.state / "shipped.patch").write_text(context.patch)
        return "shipped"

    @tool(effects=["state"])
    def note(context: Context, text: str = "") -> str:
        """Add to the notes, and give them all."""
        with (context.state / "notes").open("a+") as notes:
            notes.write(text)
            notes.seek(0)
            return notes.read()
'''
AGENTS = {
    "lead": {"tools": "Agent(coder, runner), note, Read"},
    "coder": {"tools": "Read, Write, Edit, Bash, ship", "sandbox": "{workspace: copy}"},
    "runner": {"tools": "Bash(echo:*)", "ask": "Bash(echo:*)"},
}
FILES = {"a.txt": "one\ntwo\n", "src/gone.txt": "bye\n", "src/run.sh": "true\n", ".env": "K=1\n"}
STORE = r"""
import json, sys, remit
from remit.testing import ScriptedModel, call

fleet = remit.load(sys.argv[1])
lead = [call("note", text="blue"), call("Read", file_path="a.txt"), call("Read", file_path=".env")]
done = fleet.run_sync("The word is heron.", model=ScriptedModel({"lead": [*lead, "Noted."]}))
coder = [
    call("Edit", file_path="a.txt", old_string="two", new_string="2"),
    call("Write", file_path="src/né w.txt", content="no line end"),
    call("Bash", command=r"rm src/gone.txt; chmod +x src/run.sh; printf '\0\1\2' > src/b.bin"),
    call("ship", title="Change"),
]
lead = [[call("coder", brief="Change it."), call("runner", brief="Echo.")]]
scripts = {"lead": lead, "coder": coder, "runner": [call("Bash", command="echo hi")]}
waiting = fleet.run_sync("Change it.", model=ScriptedModel(scripts))
print(json.dumps([done.run, waiting.run, {a.tool: a.to_json() for a in waiting.approvals}]))
"""


@pytest.mark.both_journals
def test_a_state_folder_and_a_lock_open_whole(tmp_path, release, remit_home):
    repository(tmp_path / "workspace", FILES)
    fleet = Fixture(tmp_path, AGENTS, files={"tools/own.py": TOOLS})
    release.remit("lock", fleet.path)
    lock = (fleet.path / "remit.lock").read_bytes()
    done, waiting, asked = json.loads(release.python("-c", STORE, fleet.path))
    views = [
        ["log"],
        *(["log", run, *flag] for run in (done, waiting) for flag in ([], ["--json"])),
    ]
    before = [release.remit(*view) for view in views]

    assert [cli.remit(*view).stdout for view in views] == before

    now = remit.load(fleet.path)
    model = ScriptedModel({"lead": [*["past"] * 4, call("note"), "Heron."]})
    follow_up = now.run_sync("Which word?", model=model, continues=done)
    told = [message.text for message in model.requests[-1].messages]
    assert "The word is heron." in told[0] and "one" in told[4] and told[-1] == "blue"
    with open_journal() as journal:
        (recalled,) = journal.record(follow_up.run).calls.values()
    assert sorted(recalled.ended.labels) == ["private", "untrusted"]

    assert {a.id for a in now.approvals()} == {a["id"] for a in asked.values()} and len(asked) == 2
    for approval in asked.values():
        now.approve(approval["id"])
    answers = ScriptedModel(dict.fromkeys(AGENTS, lambda request: "Done."))
    assert now.resume_sync(waiting, model=answers).status == "done"
    with open_journal() as journal:
        assert {journal.approvals.get(a["id"]).status for a in asked.values()} == {"used"}
    (shipped,) = remit_home.rglob("shipped.patch")
    assert shipped.read_text() == asked["ship"]["patch"]
    git(fleet.workspace, "apply", given=shipped.read_text())
    assert (fleet.workspace / "a.txt").read_text() == "one\n2\n"
    assert (fleet.workspace / "src/b.bin").read_bytes() == b"\0\1\2"
    assert not (fleet.workspace / "src/gone.txt").exists()
    assert (fleet.path / "remit.lock").read_bytes() == lock
    assert cli.remit("check", fleet.path).returncode == 0


def test_the_changes_of_released_runs_are_shown_applied_and_pruned(tmp_path, release):
    repository(tmp_path / "workspace", FILES)
    agents = {**AGENTS, "lead": {"tools": "Agent(coder, runner), note, Read, Write"}}
    fleet = Fixture(tmp_path, agents, files={"tools/own.py": TOOLS})
    write = 'call("Write", file_path="old.txt", content="x"), "Noted."'
    done, waiting, _ = json.loads(
        release.python("-c", STORE.replace('"Noted."', write), fleet.path)
    )

    assert "old.txt was changed by an older Remit" in cli.invoke("diff", done).stderr
    refused = cli.invoke("undo", done)
    assert refused.exit_code == 1 and "not restored: old.txt" in refused.stdout
    assert done in cli.invoke("blame", fleet.workspace / "old.txt").stdout

    assert "-two\n+2\n" in cli.invoke("diff", waiting).stdout
    assert cli.invoke("cancel", waiting).exit_code == 0
    assert json.loads(cli.invoke("prune", "--older-than", 0, "--json").stdout)["freed"] == [done]
    assert cli.invoke("apply", waiting).exit_code == 0
    assert (fleet.workspace / "a.txt").read_text() == "one\n2\n"
    assert cli.invoke("undo", waiting).exit_code == 0
    assert git(fleet.workspace, "status", "--short") == "?? old.txt\n"


REMEMBER = """
import sys, remit
from remit.testing import ScriptedModel, call

turns = [call("Memory", name="bird", text="The word is héron."), call("note", text="blue"), "Done."]
print(remit.load(sys.argv[1]).run_sync("Remember.", model=ScriptedModel(solo=turns)).run)
"""


@pytest.mark.parametrize("memory", ["project", "user"])
def test_the_second_release_s_memory_state_and_lock_open_whole(tmp_path, second_release, memory):
    agents = {"solo": {"tools": "Memory, note", "memory": memory}}
    fleet = Fixture(tmp_path, agents, files={"tools/own.py": TOOLS})
    second_release.remit("lock", fleet.path)
    run = second_release.python("-c", REMEMBER, fleet.path).strip()
    before = second_release.remit("log", run)

    assert cli.invoke("log", run).stdout == before
    model = ScriptedModel(solo=[call("note"), "Done."])
    assert remit.load(fleet.path).run_sync("Recall.", model=model).status == "done"
    assert "The word is héron." in model.requests[0].messages[0].shown
    assert model.requests[-1].messages[-1].text == "blue"
