"""No work is lost, the user's or the agent's. Changes to files can be seen and undone."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest
from support.audits import GIVE_UP, command
from support.fleets import Fixture, results_in
from support.repositories import contents, git, repository
from support.trees import picture
from support.with_settings import open_journal

from remit.models.scripted import call
from remit.workspace.stage.stage import Stage

pytestmark = pytest.mark.usefixtures("backend")
KEY = "correct-horse-battery"


def solo(folder, workspace, **keys):
    agent = {"tools": "Read, Grep, Glob, Write, Edit, Bash", **keys}
    return Fixture(folder, {"solo": agent}, workspace=workspace)


def play(fleet, *turns):
    """The results of the calls."""
    fleet.run({"solo": [*turns, "Done."]})
    return fleet.results("solo")


def read(file="a"):
    return call("Read", file_path=file)


def write(content, file="a"):
    return call("Write", file_path=file, content=content)


def edit(old, new, file="a"):
    return call("Edit", file_path=file, old_string=old, new_string=new)


def bash(text):
    return call("Bash", command=text)


def text_in(result):
    return "".join(line.partition("\t")[2] + "\n" for line in result.split("\n")[1:])


def write_back(fleet, more):
    """Read `a`, and write all that was shown with `more` after it."""

    def script(request):
        told = results_in(request)
        return read() if not told else "Done." if told[1:] else write(text_in(told[0]) + more)

    fleet.run({"solo": script})
    return fleet.results("solo")


@pytest.mark.parametrize("keys", [{}, {"sandbox": "{workspace: copy}"}], ids=["in place", "copy"])
def test_a_write_after_a_persons_edit_is_refused_until_the_file_is_read_again(tmp_path, keys):
    fleet = solo(tmp_path, {"a": "one\n"}, **keys)

    def script(request):
        told = results_in(request)
        if len(told) == 1:
            (fleet.workspace / "a").write_text("one\nmine\n")
        if len(told) in (1, 3):
            return write(text_in(told[-1]) + "agent's\n")
        return "Done." if len(told) == 4 else read()

    command("apply", fleet.run({"solo": script}).run)
    assert "has changed since you read it" in fleet.results("solo")[1]
    assert (fleet.workspace / "a").read_text() == "one\nmine\nagent's\n"


@pytest.mark.parametrize("between", [[], [edit("one", "One")]], ids=["at once", "after an edit"])
def test_a_read_counts_only_once_the_model_has_seen_its_result(tmp_path, between):
    fleet = solo(tmp_path, {"a": "one\n"})
    told = play(fleet, read(), bash("echo mine >> a"), [read(), *between, write("one\ntwo\n")])
    assert "was read in this same turn" in told[-1]
    assert (fleet.workspace / "a").read_text().lower() == "one\nmine\n"


def test_reading_again_what_is_known_holds_no_write_back(tmp_path):
    fleet = solo(tmp_path, {"a": "one\n"})
    play(fleet, read(), [read(), write("two\n"), read(), write("three\n")])
    assert (fleet.workspace / "a").read_text() == "three\n"


def test_a_file_that_was_emptied_has_changed_too(tmp_path):
    fleet = solo(tmp_path, {"a": "one\n"})
    told = play(fleet, read(), bash(": > a"), write("one\ntwo\n"), read(), write("two\n"))
    assert "has changed since you read it" in told[2]
    assert (fleet.workspace / "a").read_text() == "two\n"


def test_thirty_children_that_each_add_a_line_lose_none(tmp_path):
    agents = {
        "lead": {"tools": "Agent(child)"},
        "child": {"tools": "Read, Write", "maxTurns": 70},
    }
    fleet = Fixture(tmp_path, agents, workspace={"a": "start\n"})
    lines = [f"line-{number}" for number in range(30)]

    def child(request):
        told = results_in(request)
        if told and told[-1].startswith("Replaced"):
            return "Done."
        own = next(word for word in request.messages[0].text.split() if word in lines)
        return write(f"{text_in(told[-1])}{own}\n") if len(told) % 2 else read()

    lead = [[call("child", brief=line) for line in lines], "Done."]
    assert fleet.run({"lead": lead, "child": child}).status == "done"
    assert ("Write", "failed") in fleet.calls()
    assert sorted((fleet.workspace / "a").read_text().split()) == sorted(["start", *lines])
    command("undo", fleet.outcome.run)
    assert (fleet.workspace / "a").read_text() == "start\n"


@pytest.mark.parametrize("before", [{}, {"a": "old\n"}], ids=["creates", "changes"])
def test_an_approved_write_is_asked_again_when_the_user_touches_the_file(tmp_path, before):
    fleet = solo(tmp_path, before, ask="Write")
    (first,) = fleet.run({"solo": [write("new\n"), "Done."]}).approvals
    (fleet.workspace / "a").write_text("mine\n")
    (second,) = fleet.approve().approvals
    assert second.id != first.id and "-mine\n+new\n" in second.to_json()["patch"]
    assert (fleet.workspace / "a").read_text() == "mine\n"
    assert fleet.approve().status == "done"
    assert (fleet.workspace / "a").read_text() == "new\n"


def test_the_calls_of_one_turn_take_effect_in_order(tmp_path):
    fleet = solo(tmp_path, {"a": "one\n"})
    turn = [edit("one", "two"), edit("two", "three"), bash("sleep 0.2; cp a b"), read("b")]
    assert play(fleet, turn)[-1] == "b\n1\tthree"


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "shift_jis"])
def test_a_file_gives_its_text_and_keeps_its_form(tmp_path, codec):
    fleet = solo(tmp_path, {"a": "これは東京の設定です\r\n".encode(codec)})
    assert play(fleet, call("Grep", pattern="東京")) == ["a"]
    assert write_back(fleet, "追加\n")[0] == "a\n1\tこれは東京の設定です"
    assert (fleet.workspace / "a").read_bytes() == "これは東京の設定です\r\n追加\r\n".encode(codec)


def test_a_twin_that_goes_stale_is_mentioned(tmp_path):
    fleet = solo(tmp_path, {"a": "one\n"})
    os.link(fleet.workspace / "a", fleet.workspace / "twin")
    assert "other hard links" in play(fleet, edit("one", "two"))[0]


def test_a_mask_changes_what_is_shown_and_stored_but_never_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", KEY)
    fleet = solo(tmp_path, {"a": f"password={KEY}\n"}, ask="Write(a)")
    write_back(fleet, "port=1\n")
    fleet.approve()
    assert fleet.results("solo")[0] == "a\n1\tpassword=[DB_PASSWORD]"
    play(fleet, write(KEY, "b"), bash(f"printf {KEY} > c"), bash("echo [DB_PASSWORD] > d"))
    expected = {"a": f"password={KEY}\nport=1\n".encode(), "b": KEY.encode(), "c": KEY.encode()}
    assert contents(fleet.workspace) == expected
    with open_journal() as journal:
        for table in ("events", "approvals"):
            assert KEY not in str(journal.database.query(f"SELECT * FROM {table}"))


def test_a_line_that_was_cut_cannot_be_written_back(tmp_path):
    fleet = solo(tmp_path, {"a": "x" * 3000 + "\n"})
    assert "note from Read" in write_back(fleet, "more\n")[1]
    assert (fleet.workspace / "a").read_text() == "x" * 3000 + "\n"


def test_what_was_not_searched_is_named(tmp_path):
    files = {".gitignore": "dist/\n*.log\n", "dist/app.js": "needle", "kept.log": "needle"}
    repository(tmp_path / "workspace", files)
    turn = [call("Grep", pattern="needle"), call("Glob", pattern="dist/*.js")]
    grep, glob = play(solo(tmp_path, {}), turn)
    assert "Not searched, as git ignores them" in grep and "dist/, kept.log" in grep
    assert glob == "dist/app.js"


@pytest.mark.parametrize("keys", [{}, {"sandbox": "{workspace: copy}"}], ids=["in place", "copy"])
def test_all_that_file_tools_and_commands_changed_is_shown_and_undone(tmp_path, keys):
    files = {"a": "one\n", "old/deep/b": "b\n", "run.sh": "true\n", "c": "c\n"}
    fleet = solo(tmp_path, files, **keys)
    before, twin = picture(fleet.workspace), shutil.copytree(fleet.workspace, tmp_path / "twin")
    script = r"rm -r old; chmod +x run.sh; mv c 'né w'; ln -s a link; printf '\0\377' > bin"
    play(fleet, edit("one", "two"), write("new", "made/here"), bash(script), bash("echo 3 >> a"))
    git(twin, "apply", given=command("diff", fleet.outcome.run).stdout)
    command("apply", fleet.outcome.run)
    assert (fleet.workspace / "a").read_text() == "two\n3\n"
    assert contents(fleet.workspace) == contents(twin)
    command("undo", fleet.outcome.run)
    assert picture(fleet.workspace) == before


def test_an_edit_that_git_stash_hid_is_announced_and_comes_back(tmp_path):
    repository(tmp_path / "workspace", {"a": "committed\n"})
    fleet = solo(tmp_path, {"a": "uncommitted\n"})
    run = fleet.run({"solo": [bash("git stash"), "Done."]}).run
    assert (fleet.workspace / "a").read_text() == "committed\n"
    assert "git: stashed" in command("diff", run).stderr
    command("undo", run)
    assert (fleet.workspace / "a").read_text() == "uncommitted\n"


@pytest.mark.parametrize(
    ("script", "tip"),
    [
        ("git switch -c my/w && git add . && git commit -m w && git switch -", "my/w"),
        ("git switch -c w && git add . && git commit -m w && git switch - && git gc", "w"),
        ("git switch -d && git add . && git commit -m w", "HEAD"),
        ("git add . && git stash && echo later > a && git stash", "stash@{1}"),
    ],
)
def test_work_that_only_a_commit_holds_is_in_the_repository(tmp_path, script, tip):
    repo = repository(tmp_path / "workspace", {"a": "committed\n"})
    play(solo(tmp_path, {"a": "the user's\n"}), bash(f"echo agent > b && {script}"))
    assert git(repo, "show", f"{tip}:a", f"{tip}:b") == "the user's\nagent\n"
    git(repo, "fsck")


@pytest.mark.parametrize("keys", [{}, {"sandbox": "{workspace: copy}"}], ids=["in place", "copy"])
def test_gits_note_for_a_hidden_file_reaches_no_file(tmp_path, keys):
    repo = repository(tmp_path / "workspace", {".env": "A=1\n", "old": "A=1\n", "a": ""})
    git(repo, "rm", "-q", ".env", "old")
    git(repo, "commit", "-qm", "second")
    fleet = solo(tmp_path, {}, **keys)
    script = "git show HEAD~1:old > old; git show HEAD~1:.env | sed 's/$/\\r/' > a; echo b > b"
    assert "dropped the change to a, old: it holds only the note" in play(fleet, bash(script))[0]
    command("apply", fleet.outcome.run)
    assert contents(repo) == {"a": b"", "b": b"b\n"}


@pytest.mark.parametrize("apart", [False, True], ids=["one file system", "two"])
def test_the_temp_folder_outlasts_a_wait(tmp_path, remit_home, monkeypatch, apart):
    def rename(source, target, real=os.rename, **folders):
        if apart and "temp" in map(os.path.basename, (source, target)):
            raise OSError(errno.EXDEV, "another file system")
        real(source, target, **folders)

    monkeypatch.setattr(os, "rename", rename)
    fleet = solo(tmp_path, {}, ask="Bash(cat:*)")
    turns = [write("one\n", "$TMPDIR/a"), bash("cd $TMPDIR; ln -s a link; mkfifo pipe")]
    fleet.run({"solo": [*turns, bash("cat $TMPDIR/link"), "Done."]})
    assert fleet.approve().status == "done"
    assert fleet.results("solo")[-1] == "one\n"
    assert not list(remit_home.glob("stages/*"))


@pytest.mark.parametrize(
    "last", ["Which file next?", GIVE_UP, read()], ids=["asks", "fails", "limit"]
)
def test_work_on_a_copy_outlasts_its_run_and_a_prune(tmp_path, last):
    fleet = solo(tmp_path, {"a": "one\n"}, sandbox="{workspace: copy}", maxTurns=2)
    run = fleet.run({"solo": [edit("one", "two"), last]}).run
    assert (fleet.workspace / "a").read_text() == "one\n"
    assert f"kept {run}" in command("prune", "--older-than", 0).stdout
    command("apply", run)
    assert (fleet.workspace / "a").read_text() == "two\n"


def test_a_write_on_a_copy_yields_to_a_change_at_the_last_moment(tmp_path, monkeypatch):
    fleet, save = solo(tmp_path, {"a": "one\n"}, sandbox="{workspace: copy}"), Stage.write

    def late(*arguments):
        (fleet.workspace / "a").write_text("one\nmine\n")
        return save(*arguments)

    monkeypatch.setattr(Stage, "write", late)
    play(fleet, edit("one", "two"))
    command("apply", fleet.outcome.run)
    assert (fleet.workspace / "a").read_text() == "two\nmine\n"


def test_no_agent_sees_half_of_a_command_that_was_killed(tmp_path):
    fleet = solo(tmp_path, {"a": "old", "b": "old"})
    program = f"""
        import os, remit
        from remit.workspace.changes import steps
        from remit.testing import ScriptedModel, call

        take = steps.take
        steps.take = lambda step, at: (take(step, at), step.private or os.kill(os.getpid(), 9))
        model = ScriptedModel(solo=[call("Bash", command="echo new | tee a b")])
        remit.load({str(fleet.path)!r}).run_sync("Do it.", model=model)
    """
    killed = subprocess.run([sys.executable, "-c", textwrap.dedent(program)])
    assert killed.returncode == -signal.SIGKILL
    assert play(fleet, [read("a"), read("b")]) == ["a\n1\told", "b\n1\told"]
