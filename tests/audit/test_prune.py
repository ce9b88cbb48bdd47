import asyncio

import pytest
from support.audits import answer, command
from support.fleets import Fixture
from support.repositories import git, repository
from support.with_settings import open_journal

from remit.journal.lease import Lease
from remit.models.scripted import call
from remit.runtime.lifecycle.holding import cancel

pytestmark = pytest.mark.both_journals
WRITE = call("Write", file_path="new.txt", content="new\n")
NOW = ("--older-than", 0)


def solo(folder, **keys):
    return Fixture(folder, {"solo": {"tools": "Read, Write", **keys}})


def age(run, days):
    with open_journal() as journal:
        sql = "UPDATE runs SET updated = updated - ? WHERE id = ?"
        journal.database.change(sql, [days * 86400, run])


def tables_with_rows(journal_kind):
    sql = {
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
        "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
    }
    with open_journal() as journal:
        query = journal.database.query
        names = {name for (name,) in query(sql[journal_kind]) if not name.startswith("sqlite_")}
        return {name for name in names if query(f"SELECT 1 FROM {name}")}


def test_an_old_run_goes_with_all_that_was_stored_of_it(tmp_path, remit_home, journal_kind):
    fleet = solo(tmp_path, ask="Write")
    (fleet.workspace / "p.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    turns = [call("Read", file_path="p.png"), call("Bash", command="ls"), WRITE, "Done."]
    run = fleet.run({"solo": turns}).run
    fleet.approve()
    assert {"images", "denials", "changes", "approvals"} <= tables_with_rows(journal_kind)
    assert answer("prune") == {"freed": [], "kept": {}}
    age(run, 31)
    assert command("prune", "--dry-run").stdout == "Would free 1 run older than 30 days.\n"
    assert list(remit_home.glob(f"*/{run}"))
    assert answer("prune") == {"freed": [run], "kept": {}}
    assert tables_with_rows(journal_kind) == {"meta"}
    assert not list(remit_home.glob(f"*/{run}"))
    assert (fleet.workspace / "new.txt").read_text() == "new\n"


def test_a_waiting_run_stays_unless_forced_and_a_running_one_always(tmp_path):
    fleet = solo(tmp_path, ask="Write")
    waiting, running = (fleet.run({"solo": [WRITE, "Done."]}).run for _ in range(2))
    with open_journal() as journal:
        Lease(journal.database, running)
        assert "can still be resumed" in answer("prune", *NOW)["kept"][waiting]
        forced = answer("prune", *NOW, "--force")
    assert forced == {"freed": [waiting], "kept": {running: "it is running"}}


def test_a_cancelled_run_goes(tmp_path):
    run = solo(tmp_path, ask="Write").run({"solo": [WRITE]}).run
    with open_journal() as journal:
        asyncio.run(cancel(journal, run))
    assert answer("prune", *NOW)["freed"] == [run]


def test_a_run_stays_as_long_as_its_follow_up(tmp_path):
    fleet, scripts = solo(tmp_path), {"solo": ["One.", "Two."]}
    first = fleet.run(scripts).run
    second = fleet.run(scripts, continues=first).run
    age(first, 40)
    assert answer("prune", "--force") == {"freed": [], "kept": {first: f"{second} follows it up"}}
    assert answer("prune", *NOW)["freed"] == [second, first]


def test_work_on_a_copy_stays_until_it_is_applied_or_forced(tmp_path, remit_home):
    fleet = solo(tmp_path, sandbox="{workspace: copy}")
    first, second = (fleet.run({"solo": [WRITE, "Done."]}).run for _ in range(2))
    assert command("prune", *NOW).stdout.count("work that is not applied") == 2
    command("apply", first)
    assert answer("prune", *NOW)["freed"] == [first]
    assert answer("prune", *NOW, "--force")["freed"] == [second]
    assert not list(remit_home.glob("copies/*"))


def test_a_commit_on_a_copy_stays_until_it_is_applied(tmp_path):
    fleet = solo(tmp_path, tools="Read, Write, Bash", sandbox="{workspace: copy}")
    repository(fleet.workspace, {"a": "committed\n"})
    run = fleet.run({"solo": [call("Bash", command="git commit --allow-empty -m 2"), "Done."]}).run
    assert "not applied" in answer("prune", *NOW)["kept"][run]
    command("apply", run)
    assert answer("prune", *NOW)["freed"] == [run]
    assert git(fleet.workspace, "log", "-1", "--format=%s") == "2\n"
