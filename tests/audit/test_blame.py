import json

import pytest
from support.audits import answer, command
from support.fleets import Fixture
from support.mcp_clients import TEST_SERVER

import remit
from remit.core.errors import RemitError
from remit.journal.database import JournalError
from remit.journal.events import Ended
from remit.journal.lease import Lease
from remit.models.scripted import call

WRITE = call("Write", file_path="docs/a.md", content="new")
SHELL = call("Bash", command="echo new > docs/a.md")


def team(folder, lead=None, **worker):
    agents = {
        "lead": {"tools": "Agent(worker)", **(lead or {})},
        "worker": {"tools": "Read, Write(docs/**), Edit(docs/**), Bash", **worker},
    }
    return Fixture(folder, agents, workspace={"docs/a.md": "", "src/b.py": "b"})


def delegate(fleet, *calls, **options):
    scripts = {"lead": [call("worker", brief="Write it."), "Done."], "worker": [*calls, "Done."]}
    return fleet.run(scripts, "Fix the docs.", **options)


def cut_short(fleet, monkeypatch, write):
    append = Lease.append

    def failing(lease, event, *more):
        if isinstance(event, Ended):
            raise JournalError("the disk is full")
        return append(lease, event, *more)

    with monkeypatch.context() as patched, pytest.raises(JournalError):
        patched.setattr(Lease, "append", failing)
        delegate(fleet, write)


def blamed(fleet, *fields, file="docs/a.md"):
    return [tuple(row[name] for name in fields) for row in answer("blame", fleet.workspace / file)]


@pytest.mark.both_journals
def test_each_change_has_its_run_agent_briefs_and_rule_newest_first(tmp_path):
    fleet = team(tmp_path)
    first = delegate(fleet, WRITE, call("Read", file_path="docs/a.md"))
    edit = call("Edit", file_path="docs/a.md", old_string="new", new_string="newer")
    missed = call("Edit", file_path="docs/a.md", old_string="absent", new_string="x")
    second = delegate(fleet, edit, missed)
    assert blamed(fleet, "run", "agent", "tool", "rule", "status", "approval") == [
        (second.run, "worker", "Edit", "Edit(docs/**)", "done", None),
        (first.run, "worker", "Write", "Write(docs/**)", "done", None),
    ]
    shown = command("blame", fleet.workspace / "docs/a.md", "--last", 1)
    assert shown.stdout.splitlines()[1:] == [
        "  allowed by Edit(docs/**)",
        "  brief of lead: Fix the docs.",
        "  brief of worker: Write it.",
    ]
    assert "raise --last" in shown.stderr


@pytest.mark.both_journals
def test_an_approval_names_who_gave_it(tmp_path):
    fleet = team(tmp_path, ask="Write")
    (approval,) = delegate(fleet, WRITE).approvals
    assert blamed(fleet) == []
    fleet.approve()
    assert blamed(fleet, "approval", "approved_by") == [(approval.id, "tester")]
    assert "approved by tester" in command("blame", fleet.workspace / "docs/a.md").stdout


def test_a_follow_up_shows_the_task_before_it(tmp_path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write"}})
    first = fleet.run({"solo": ["Shall I?", WRITE, "Done."]}, "Plan the docs.")
    fleet.run({"solo": ["Shall I?", WRITE, "Done."]}, "Yes.", continues=first.run)
    ((briefs,),) = blamed(fleet, "briefs")
    assert [each["brief"] for each in briefs] == ["Plan the docs.", "Yes."]


def test_commands_are_blamed_also_for_a_file_they_deleted(tmp_path):
    fleet = team(tmp_path)
    delegate(fleet, SHELL, call("Bash", command="cat docs/a.md"), call("Bash", command="rm docs/*"))
    assert not (fleet.workspace / "docs/a.md").exists()
    assert blamed(fleet, "command", "rule", "through") == [
        ("rm docs/*", "Bash", "Write(docs/**)"),
        ("echo new > docs/a.md", "Bash", "Write(docs/**)"),
    ]


@pytest.mark.both_journals
def test_a_job_is_blamed_for_what_lands_between_calls_or_at_its_end(tmp_path):
    fleet = team(tmp_path)
    job = "trap 'rm docs/a.md; exit' INT; touch $TMPDIR/up; while :; do sleep 0.02; done"
    wait = "echo new > docs/c.md; until test -e $TMPDIR/up; do :; done"
    delegate(fleet, call("Bash", command=job, run_in_background=True), call("Bash", command=wait))
    assert blamed(fleet, "agent", "command", "through") == [("worker", job, "Write(docs/**)")]
    assert blamed(fleet, "command", file="docs/c.md") == [(wait,)]
    assert blamed(fleet, file="src/b.py") == []


def test_a_job_on_a_copy_is_blamed_once_that_is_applied(tmp_path):
    fleet = team(tmp_path, sandbox="{workspace: copy}")
    job = "trap 'rm docs/a.md; exit' INT; touch $TMPDIR/up; while :; do sleep 0.02; done"
    wait = "echo new > docs/c.md; until test -e $TMPDIR/up; do :; done"
    calls = call("Bash", command=job, run_in_background=True), call("Bash", command=wait)
    run = delegate(fleet, *calls).run
    assert blamed(fleet) == []
    command("apply", run)
    assert blamed(fleet, "agent", "command") == [("worker", job)]
    assert blamed(fleet, "command", file="docs/c.md") == [(wait,)]


def test_any_name_of_the_file_works(tmp_path, monkeypatch):
    fleet = team(tmp_path)
    delegate(fleet, WRITE)
    (tmp_path / "file-link").symlink_to(fleet.workspace / "docs/a.md")
    (tmp_path / "folder-link").symlink_to(fleet.workspace / "docs")
    monkeypatch.chdir(fleet.workspace / "src")
    for _ in ("present", "deleted"):
        for name in ("../docs/a.md", "../../file-link", tmp_path / "folder-link/a.md"):
            assert [row["tool"] for row in answer("blame", name)] == ["Write"]
        (fleet.workspace / "docs/a.md").unlink(missing_ok=True)
    assert "No recorded run has changed b.py" in command("blame", "b.py").stderr
    with pytest.raises(RemitError, match="is a folder"):
        command("blame", ".")


@pytest.mark.parametrize("owner", ["lead", "worker"])
def test_a_private_copy_is_not_the_file(tmp_path, owner):
    copy = {"sandbox": "{workspace: copy}"}
    fleet = (
        team(tmp_path, **copy)
        if owner == "worker"
        else team(tmp_path, {"tools": "Read, Agent(worker)", **copy})
    )
    delegate(fleet, WRITE, SHELL)
    assert fleet.calls("worker") == [("Write", "done"), ("Bash", "done")]
    assert (fleet.workspace / "docs/a.md").read_text() == ""
    assert blamed(fleet) == []


@pytest.mark.parametrize("write", [WRITE, SHELL], ids=["Write", "Bash"])
@pytest.mark.both_journals
def test_a_write_that_was_cut_short_is_unknown(tmp_path, monkeypatch, write):
    cut_short(fleet := team(tmp_path), monkeypatch, write)
    ((run, status),) = blamed(fleet, "run", "status")
    assert status == "unknown"
    assert remit.load(fleet.path).resume_sync(run, model=fleet.model).status == "done"
    assert blamed(fleet, "tool", "status") == [(write.tool, "unknown")]
    assert "outcome unknown" in command("blame", fleet.workspace / "docs/a.md").stdout
    assert blamed(fleet, file="src/b.py") == []


def test_an_interrupted_command_is_blamed_for_exactly_what_it_changed(tmp_path, monkeypatch):
    fleet = team(tmp_path)
    cut_short(fleet, monkeypatch, SHELL)
    assert blamed(fleet, "command") == [("echo new > docs/a.md",)]
    assert blamed(fleet, file="docs/other.md") == []


def test_with_no_sandbox_an_interrupted_command_may_have_changed_anything(tmp_path, monkeypatch):
    fleet = team(tmp_path, sandbox="off")
    cut_short(fleet, monkeypatch, SHELL)
    assert blamed(fleet, "status", file="docs/other.md") == [("unknown",)]


def test_a_change_from_a_copy_counts_once_it_is_applied_and_an_undo_is_shown(tmp_path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write", "sandbox": "{workspace: copy}"}})
    scripts = {"solo": [WRITE, "Done.", "Nothing more."]}
    first = fleet.run(scripts).run
    second = fleet.run(scripts, continues=first).run
    assert blamed(fleet) == []
    command("apply", second)
    ((run, applied, undone),) = blamed(fleet, "run", "applied", "undone")
    assert (run, bool(applied), undone) == (first, True, None)
    command("undo", second)
    shown = command("blame", fleet.workspace / "docs/a.md").stdout
    assert "made on a private copy, and applied at" in shown and "undone at" in shown


def test_a_sandboxed_python_tool_is_blamed(tmp_path):
    source = """
        from remit import Context, tool

        @tool(effects=["write"], sandboxed=True)
        def stamp(context: Context) -> str:
            "Stamp."
            (context.workspace / "stamp.txt").write_text("x")
            return "ok"
    """
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, stamp"}}, files={"tools/own.py": source})
    fleet.run({"solo": [call("stamp"), "Done."]})
    assert blamed(fleet, "tool", "status", file="stamp.txt") == [("stamp", "done")]


def test_a_local_mcp_server_is_blamed_and_undone(tmp_path, backend):
    toml = f"""[mcp.s]
        command = {json.dumps(TEST_SERVER)}
        sandbox = {{ read = ["."], write = ["docs"] }}
        tools.write = {{ effects = ["write"] }}"""
    agents = {"solo": {"tools": "mcp__s__write"}}
    fleet = Fixture(tmp_path, agents, toml=toml, workspace={"docs/a.md": "a"})
    run = fleet.run({"solo": [call("mcp__s__write", path="docs/a.md"), "Done."]}).run
    assert (fleet.workspace / "docs/a.md").read_text() == "ax"
    assert blamed(fleet, "run", "tool") == [(run, "mcp__s__write")]
    command("undo", run)
    assert (fleet.workspace / "docs/a.md").read_text() == "a"
