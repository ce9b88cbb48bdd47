"""What undo restores, what it leaves, and what it costs to keep."""

import os
import random
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import cli
from support.audits import command
from support.databases import serving
from support.fleets import Fixture
from support.repositories import contents, repository
from support.with_settings import open_journal

from remit.audit.changes import ChangeOutcome
from remit.cli.call_diff import diff_lines
from remit.models.scripted import call
from remit.workspace.changes import Store

MAKEFILE = "out: source\n\tcp source out\n"
SQL = "python3 -c \"import sqlite3; sqlite3.connect('dev.db').executescript('{}')\""


def solo(folder, files, **keys):
    return Fixture(folder, {"solo": {"tools": "Read, Write, Edit, Bash", **keys}}, workspace=files)


def play(fleet, *turns):
    turns = [call("Bash", command=turn) if isinstance(turn, str) else turn for turn in turns]
    return fleet.run({"solo": [*turns, "Done."]}).run


def made(workspace):
    subprocess.run(["make", "-s"], cwd=workspace, check=True)
    return (workspace / "out").read_text()


@pytest.mark.parametrize("built", ["stale", "edited"], ids=["other content", "the same"])
def test_an_output_that_was_stale_is_stale_again(tmp_path, built):
    fleet = solo(tmp_path, {"Makefile": MAKEFILE, "out": built, "source": "edited"})
    os.utime(fleet.workspace / "out", (1000, 1000))
    run = play(fleet, "make")
    assert (fleet.workspace / "out").stat().st_mtime > 1000
    command("undo", run)
    assert (fleet.workspace / "out").stat().st_mtime == 1000
    assert made(fleet.workspace) == "edited"


def test_what_the_user_built_from_the_runs_version_is_stale_too(tmp_path):
    fleet = solo(tmp_path, {"Makefile": MAKEFILE, "source": "mine"})
    run = play(fleet, "printf agent > source")
    assert made(fleet.workspace) == "agent"
    command("undo", run)
    assert made(fleet.workspace) == "mine"


def test_a_restored_source_is_newer_so_that_a_server_reloads_it(tmp_path):
    fleet = solo(tmp_path, {})
    names = ("out", "source", "built")
    repository(fleet.workspace, {".gitignore": "built\n", **dict.fromkeys(names, "old")})
    for time, name in enumerate(names, 1000):
        os.utime(fleet.workspace / name, (time, time))
    run = play(fleet, "echo new | tee out source built")
    edited = (fleet.workspace / "source").stat().st_mtime_ns
    command("undo", run)
    out, source, built = ((fleet.workspace / name).stat().st_mtime_ns for name in names)
    assert built == 1002 * 10**9 and edited < out < source


def test_a_touch_beside_an_edit_loses_neither_content_nor_time(tmp_path):
    fleet = solo(tmp_path, {"a": "one\n"})
    os.utime(fleet.workspace / "a", (1000, 1000))
    run = play(fleet, "touch a", "echo two > a", "touch -d tomorrow a")
    assert "-one\n+two\n" in command("diff", run).stdout
    command("undo", run)
    assert contents(fleet.workspace) == {"a": b"one\n"}
    assert (fleet.workspace / "a").stat().st_mtime == 1000


def test_a_journal_is_never_restored_without_its_database(tmp_path):
    fleet = solo(tmp_path, {"dev.db": "old", "dev.db-wal": "old", "other": "old"})
    run = play(fleet, "echo new | tee dev.db other; rm dev.db-wal")
    (fleet.workspace / "dev.db").write_text("later")
    said = cli.invoke("undo", run).stdout
    assert "not restored: dev.db-wal belongs with dev.db, which has changed since" in said
    assert contents(fleet.workspace) == {"dev.db": b"later", "other": b"old"}


@pytest.mark.parametrize("verb", ["mv", "cp"])
def test_a_backup_stays_if_its_original_cannot_be_restored(tmp_path, verb):
    fleet = solo(tmp_path, {"conf": "original"})
    run = play(fleet, f"mkdir old; {verb} conf old/conf; echo agent | tee conf other")
    (fleet.workspace / "conf").write_text("mine")
    assert "old/conf holds what conf held before" in cli.invoke("undo", run).stdout
    assert contents(fleet.workspace) == {"conf": b"mine", "old/conf": b"original"}


def test_a_database_is_not_restored_under_a_server(tmp_path):
    fleet = solo(tmp_path, {})
    run = play(fleet, SQL.format("pragma journal_mode=wal; create table t(a)"))
    with serving(fleet.workspace / "dev.db") as ask:
        ask("insert into t values (1)")
        assert "not restored: dev.db is open for writing" in cli.invoke("undo", run).stdout
    assert (fleet.workspace / "dev.db").exists()


@pytest.mark.parametrize("is_opened", [True, False])
def test_undo_names_rows_that_have_moved_from_a_log_into_its_database(tmp_path, is_opened):
    def rows():
        with closing(sqlite3.connect(fleet.workspace / "dev.db")) as database:
            return database.execute("select * from t").fetchall()

    fleet = solo(tmp_path, {})
    subprocess.run(
        SQL.format("pragma journal_mode=wal; create table t(a)"), shell=True, cwd=fleet.workspace
    )
    # As a server that is stopped, it leaves the row in the log.
    insert = "d = sqlite3.connect('dev.db'); d.executescript('insert into t values (1)')"
    run = play(fleet, f'touch other; python3 -c "import os, sqlite3; {insert}; os._exit(0)"')
    if is_opened:
        assert rows() == [(1,)]
    for _ in range(2):
        said = cli.invoke("undo", run).stdout
        assert ("not restored: dev.db-wal is gone, and dev.db may hold" in said) == is_opened
    assert rows() == [(1,)] * is_opened
    assert [*contents(fleet.workspace)] == ["dev.db"]


def test_write_edit_and_apply_leave_a_file_that_is_open_for_writing(tmp_path):
    fleet = solo(tmp_path, {"log": "one\n"})
    on_copy = solo(tmp_path / "second", {"log": "one\n"}, sandbox="{workspace: copy}")
    edit = call("Edit", file_path="log", old_string="one", new_string="two")
    with open(fleet.workspace / "log", "a"), open(on_copy.workspace / "log", "a"):
        play(fleet, call("Read", file_path="log"), call("Write", file_path="log", content=""), edit)
        assert (
            fleet.results("solo")[1:] == ["failed: log is open for writing in another program"] * 2
        )
        run = play(on_copy, edit, "touch other")
        assert "log is open for writing" in cli.invoke("apply", run).stdout
    assert contents(fleet.workspace) == contents(on_copy.workspace) == {"log": b"one\n"}
    command("apply", run)
    assert contents(on_copy.workspace) == {"log": b"two\n", "other": b""}


def test_small_changes_to_a_large_file_cost_about_one_copy_until_a_prune(tmp_path, remit_home):
    def stored():
        return sum(path.lstat().st_size for path in (remit_home / "changes").rglob("*"))

    text = random.Random(0).randbytes(4_000_000).hex("\n", 40)
    fleet = solo(tmp_path, {"big": text})
    runs = [play(fleet, "echo last >> big", "sed -i '1i first' big") for _ in range(3)]
    assert len(text) < stored() < 1.3 * len(text)
    for run in reversed(runs):
        command("undo", run)
    assert (fleet.workspace / "big").read_text() == text
    command("prune", "--older-than", 0)
    assert stored() < 100_000


def test_a_prune_keeps_the_content_that_a_later_run_shares(tmp_path, remit_home):
    fleet = solo(tmp_path, {})
    first, second = play(fleet, "echo one > a"), play(fleet, "echo two > a")
    Store(remit_home).forget(first)
    command("prune")
    command("undo", second)
    assert contents(fleet.workspace) == {"a": b"one\n"}


def test_what_commands_made_and_git_ignores_is_counted_and_still_undone(backend, tmp_path):
    repository(tmp_path / "workspace", {".gitignore": ".venv\n*.local\n", "old.local": "old\n"})
    fleet = solo(tmp_path, {})
    before = contents(fleet.workspace)
    install = "mkdir .venv; echo x | tee .venv/{a,b} app.py old.local"
    run = play(fleet, install, call("Write", file_path="own.local", content="x\n"))
    shown = command("diff", run)
    names = [line[6:] for line in shown.stdout.splitlines() if line.startswith("+++ b/")]
    assert names == ["app.py", "old.local", "own.local"]
    assert "not shown: .venv/ (2 files), which git ignores" in shown.stderr
    assert "+++ b/.venv/a" in command("diff", run, fleet.workspace / ".venv").stdout
    with open_journal() as journal:
        calls = fleet.record.calls.values()
        launched = "\n".join(line for each in calls for line in diff_lines(journal, each))
    assert "app.py" in launched and "own.local" in launched and ".venv" not in launched
    command("undo", run)
    assert contents(fleet.workspace) == before


def test_a_copy_reads_ignore_rules_as_git_does(tmp_path):
    files = {".gitignore": "data/**\n!data/schema.json\n", "data/keep": ""}
    fleet = solo(tmp_path, files, sandbox="{workspace: copy}")
    command("apply", play(fleet, "touch data/schema.json data/rows.csv"))
    assert sorted(os.listdir(fleet.workspace / "data")) == ["keep", "schema.json"]


@pytest.mark.parametrize(("ignored", "applied"), [("*.db", b"old"), ("*-wal", b"new")])
def test_a_journal_on_a_copy_goes_where_its_database_goes(tmp_path, ignored, applied):
    files = {".gitignore": ignored, "dev.db": "old"}
    fleet = solo(tmp_path, files, sandbox="{workspace: copy}")
    command("apply", play(fleet, "printf new | tee dev.db dev.db-wal"))
    assert (fleet.workspace / "dev.db").read_bytes() == applied
    assert (fleet.workspace / "dev.db-wal").exists() == (applied == b"new")


def test_a_new_folder_stays_for_a_file_that_goes_back_to_the_users_version(tmp_path):
    fleet = solo(tmp_path, {}, ask="Write(gate)")
    wait = call("Write", file_path="gate", content="")
    run = play(fleet, "mkdir bin; printf 1 > bin/tool", wait, "printf 3 > bin/tool")
    (fleet.workspace / "bin/tool").write_text("mine")
    fleet.approve()
    told = cli.invoke("undo", run).stdout
    assert "bin/tool is restored only as far as someone else's change" in told
    assert (fleet.workspace / "bin/tool").read_text() == "mine"


def test_a_long_list_of_refusals_still_names_the_projects_own_files():
    paths = [*(f"/w/node_modules/.bin/{number}" for number in range(200)), "/w/package.json"]
    lines = ChangeOutcome("restored", "/w", refused=dict.fromkeys(paths, "was changed")).lines()
    assert lines[-2:] == ["not restored: package.json was changed", "and 151 more"]
