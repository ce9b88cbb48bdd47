"""Background jobs, through whole runs on a scripted model."""

import asyncio
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support.cli import remit
from support.fleets import Fixture
from support.repositories import contents, git, repository
from support.sandboxing import SECRET, only_bubblewrap
from support.with_settings import open_journal

from remit.cli.ending import change_lines
from remit.models.scripted import call
from remit.workspace.jobs import MOST_JOBS

CODER = {"coder": {"tools": "Read, Write, Edit, Bash"}}


def bash(command, **more):
    return call("Bash", command=command, **more)


def job(command):
    return bash(command, run_in_background=True)


def until(condition):
    return f"until {condition}; do sleep 0.02; done"


def test_a_job_sees_edits_and_its_changes_land_between_calls(backend, tmp_path):
    fleet = Fixture(tmp_path, CODER, workspace={".env": SECRET})
    watcher = f"exec 3>>log; echo one >&3; {until('test -e go')}; cat go .env >&3; echo bye; exit 3"
    script = [
        job(watcher),
        bash(until("test -s log")),
        call("Read", file_path="log"),
        call("Write", file_path="go", content="two\n"),
        bash("wait %1"),
        bash("jobs"),
        "Done.",
    ]
    fleet.run({"coder": script})
    started, _, read, _, waited, listed = fleet.results("coder")
    assert started.startswith("[job 1 has started") and "one" in read
    assert "not for the user" in started
    assert waited.startswith("[job 1 exited with code 3: exec 3>>log") and "bye\n" in waited
    assert "commands cannot see .env" in waited and listed == "[no jobs]"
    assert (fleet.workspace / "log").read_text() == "one\ntwo\n"
    log = remit("log", fleet.outcome.run).stdout
    assert "& job 1 started: exec" in log and "& job 1 exited with code 3" in log
    assert remit("undo", fleet.outcome.run).returncode == 0
    assert contents(fleet.workspace) == {".env": SECRET.encode()}


def test_an_edit_reaches_a_job_before_the_next_command(backend, tmp_path, remit_home):
    fleet = Fixture(tmp_path, CODER)

    async def once_it_has_ended(request):
        for _ in range(1000):
            if list(remit_home.parent.glob(f"remit-sandbox-mirrors-*/*{fleet.workspace}/{name}")):
                return "Seen."
            await asyncio.sleep(0.02)
        return "Not seen."

    name = "seen"
    write = call("Write", file_path="go", content="")
    script = [job(f"{until('test -e go')}; touch {name}"), write, once_it_has_ended]
    assert fleet.run({"coder": script}).output == "Seen."
    assert (fleet.workspace / name).exists()


def test_a_command_and_a_job_share_a_database(backend, tmp_path):
    workspace = {
        "db.py": "import sqlite3, sys, os, time\n"
        "db = sqlite3.connect('dev.db', isolation_level=None, timeout=60)\n"
        "db.executescript('pragma journal_mode=wal; create table if not exists t (a)')\n"
        "for word in sys.argv[1:]:\n"
        "    while word == 'last' and not os.path.exists('go'): time.sleep(0.02)\n"
        "    db.execute('insert into t values (?)', [word]); open(word, 'w')\n",
        ".gitignore": "dev.db*\n",
    }
    fleet = Fixture(tmp_path, CODER)
    repository(fleet.workspace, workspace)
    steps = (until("test -e first"), "python3 db.py second", "touch go", "wait")
    fleet.run({"coder": [job("python3 db.py first last"), *map(bash, steps), "Done."]})
    assert not any("dropped" in result for result in fleet.results("coder"))
    with closing(sqlite3.connect(fleet.workspace / "dev.db")) as db:
        assert db.execute("select * from t").fetchall() == [("first",), ("second",), ("last",)]


def test_a_source_file_keeps_its_inode_under_a_job_so_that_watchers_go_on(backend, tmp_path):
    fleet = Fixture(tmp_path, CODER)
    names = ("app.js", "built.so", "linked")
    repository(fleet.workspace, {".gitignore": "*.so\n", **dict.fromkeys(names, "the first\n")})
    holder = "exec 3<app.js 4<built.so 5<linked; ln linked $TMPDIR/other 2>&-; touch held"
    edits = [
        step
        for name in names
        for step in (call("Read", file_path=name), call("Write", file_path=name, content="next\n"))
    ]
    watcher = job(f"{holder}; {until('test -e go')}; cat <&3; cat <&4; cat <&5; cat *.js *.so")
    script = [watcher, bash(until("test -e held")), *edits, bash("touch go"), bash("wait")]
    fleet.run({"coder": [*script, "Done."]})
    # Only without mounts can a file get a name outside the mirror, which must not be written to.
    linked = "the first" if backend == "landlock" else "next"
    assert f"]\nnext\nthe first\n{linked}\nnext\nnext" in fleet.results("coder")[-1]


@pytest.mark.parametrize("mode", [0o644, 0o755])
def test_a_job_sees_the_file_that_replaces_a_dropped_edit_as_newer(backend, tmp_path, mode):
    coder = {"coder": {"tools": "Read, Edit(allowed.py), Bash"}}
    fleet = Fixture(tmp_path, coder, workspace={"app.py": "old", "allowed.py": "old"})
    (fleet.workspace / "app.py").chmod(mode)
    written = (fleet.workspace / "app.py").stat().st_mtime_ns
    edit = "echo new > app.py; touch -r app.py $TMPDIR/loaded"
    look = "test app.py -nt $TMPDIR/loaded && cat app.py"
    fleet.run({"coder": [job("sleep 600"), *map(bash, (edit, look, look)), "Done."]})
    assert fleet.results("coder")[2:] == ["old", "old"]
    assert (fleet.workspace / "app.py").stat().st_mtime_ns == written


@pytest.mark.parametrize("change", ["rewritten", "deleted"])
def test_the_model_is_told_once_that_a_job_keeps_an_older_file(backend, tmp_path, change):
    fleet = Fixture(tmp_path, CODER, workspace={"dev.db": "old\n"})
    database = fleet.workspace / "dev.db"

    def after_the_user(request):
        database.unlink() if change == "deleted" else database.write_text("the user's\n")
        return bash("cat dev.db")

    script = [job("exec 3>>dev.db; touch held; sleep 600"), bash(until("test -e held"))]
    script += [after_the_user, bash("cat dev.db"), bash("kill %1"), bash("cat dev.db"), "Done."]
    fleet.run({"coder": script})
    _, _, first, second, _, last = fleet.results("coder")
    assert first.startswith("old\n") and "the workspace has another version of dev.db" in first
    assert second == "old\n"
    assert ("No such file" if change == "deleted" else "the user's") in last


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_jobs_older_database_never_replaces_the_users_rows(backend, tmp_path, journal):
    server = (
        "import sqlite3, os, time\n"
        "db = sqlite3.connect('dev.db', isolation_level=None)\n"
        f"db.executescript('pragma journal_mode={journal}; create table t (a)')\n"
        "while True:\n"
        "    while not os.path.exists('go'): time.sleep(0.02)\n"
        "    db.execute('insert into t values (?)', ['job']); os.remove('go')\n"
    )
    fleet = Fixture(tmp_path, CODER)
    repository(fleet.workspace, {"db.py": server, ".gitignore": "dev.db*\n"})
    insert = f"touch go; {until('! test -e go')}"

    def after_the_user(request):
        with closing(sqlite3.connect(fleet.workspace / "dev.db", isolation_level=None)) as db:
            db.execute("insert into t values ('user')")
        return bash(insert)

    script = [job("python3 db.py"), bash(insert), after_the_user, bash(insert)]
    fleet.run({"coder": [*script, bash(f"{insert}; touch other"), "Done."]})
    with closing(sqlite3.connect(fleet.workspace / "dev.db")) as db:
        assert db.execute("select * from t").fetchall() == [("job",), ("user",)]
    assert "dropped the change to dev.db" in fleet.results("coder")[-1]
    assert (fleet.workspace / "other").exists()


@pytest.mark.parametrize("change", ["deleted", "touched"])
def test_a_jobs_log_goes_on_landing_only_if_it_is_still_the_same(backend, tmp_path, change):
    fleet = Fixture(tmp_path, CODER)
    repository(fleet.workspace, {".gitignore": "log\n"})
    log, line = fleet.workspace / "log", f"touch go; {until('! test -e go')}"

    def after_the_user(request):
        log.unlink() if change == "deleted" else log.touch()
        return call("Read", file_path=".gitignore")

    writer = job(f"exec 3>>log; while :; do {until('test -e go')}; echo a >&3; rm go; done")
    fleet.run({"coder": [writer, bash(line), after_the_user, *[bash(line)] * 3, "Done."]})
    assert not log.exists() if change == "deleted" else log.read_text() == "a\n" * 4


def test_a_restarting_job_leaves_the_port_to_the_users_restarting_server(backend, tmp_path):
    users = socket.create_server(("", 0))
    port = users.getsockname()[1]
    server = (
        "import os, socket, time\n"
        f"with socket.create_server(('', {port})): open('first', 'w').close()\n"
        "while not os.path.exists('go'): time.sleep(0.02)\n"
        f"with socket.create_server(('', {port})): open('second', 'w').close(); time.sleep(600)\n"
    )
    fleet = Fixture(tmp_path, CODER, workspace={"server.py": server})

    def once_the_users_is_down(request):
        users.close()
        return bash(f"touch go; {until('test -e second')}")

    def once_it_is_up_again(request):
        socket.create_server(("", port)).close()
        return "It got its port."

    script = [job("python3 server.py"), bash(until("test -e first"))]
    with users:
        run = fleet.run({"coder": [*script, once_the_users_is_down, once_it_is_up_again]})
    assert run.output == "It got its port."


def test_a_scoped_grant_can_read_and_stop_only_what_it_may_start(backend, tmp_path):
    agents = {"coder": {"tools": "Bash(tail:*), Bash(sleep:*)"}}
    fleet = Fixture(tmp_path, agents, workspace={"a": "text\n"})
    controls = ("jobs; rm a", "kill %3", "kill -9 %1", "kill %1")
    script = [job("rm a"), job("sleep 600"), job("tail a"), bash("wait %2"), *map(bash, controls)]
    fleet.run({"coder": [*script, "Done."]})
    statuses = [status for _, status in fleet.calls()]
    assert statuses == ["denied", "done", "done", "done", "denied", "failed", "done", "failed"]
    results = fleet.results("coder")
    assert results[3] == "[job 2 exited with code 0: tail a]\ntext"
    assert results[6] == "[job 1 was stopped: sleep 600]"


def test_a_shell_that_reaches_for_a_job_is_told_how(tmp_path):
    fleet = Fixture(tmp_path, CODER)
    fleet.run({"coder": [job("sleep 600"), bash("sleep 0; jobs"), bash("echo jobs"), "Done."]})
    _, reaching, other = fleet.results("coder")
    assert "cannot see or signal job 1" in reaching and other == "jobs\n"


def test_a_jobs_changes_to_git_never_land_and_a_commands_do(backend, tmp_path):
    fleet = Fixture(tmp_path, CODER)
    repository(fleet.workspace, {"a": "1\n"})
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam"
    script = [
        job("sleep 600"),
        job("git status; git diff; touch looked"),
        bash("wait %2"),
        job(f"git branch jobs && {commit} none --allow-empty"),
        bash("wait %3"),
        bash(f"echo 2 > a; {commit} second"),
        "Done.",
    ]
    fleet.run({"coder": script})
    assert "in the background: " in "".join(fleet.results("coder")[3:5])
    assert git(fleet.workspace, "log", "--all", "--format=%s") == "second\nfirst\n"
    assert git(fleet.workspace, "branch", "--list", "jobs") == ""
    assert git(fleet.workspace, "status", "-s") == "?? looked\n"


def test_a_rule_can_deny_jobs(tmp_path):
    agents = {"coder": {"tools": "Bash", "disallowedTools": "Bash(run_in_background:true)"}}
    fleet = Fixture(tmp_path, agents)
    fleet.run({"coder": [job("true"), bash("true"), "Done."]})
    assert [status for _, status in fleet.calls()] == ["denied", "done"]


def test_jobs_are_bounded_and_end_with_their_delegation(backend, tmp_path):
    fleet = Fixture(tmp_path, {"lead": {"tools": "Agent(coder)"}, **CODER})
    sleepers = [job(f"echo {n} > {n}; sleep 600 &") for n in range(MOST_JOBS + 1)]
    settled = bash(until(f"test -s {MOST_JOBS - 1}"))
    lead = [call("coder", brief="Go."), "Done."]
    fleet.run({"lead": lead, "coder": [*sleepers, settled, "Done."]})
    assert "which is the limit" in fleet.results("coder")[MOST_JOBS]
    endings = [event.how for event in fleet.record.delegations["d0.1"].jobs if not event.running]
    assert endings == ["ended with its delegation"] * MOST_JOBS


def test_after_a_resume_the_model_is_told_that_its_job_has_ended(backend, tmp_path):
    fleet = Fixture(tmp_path, {"coder": {"tools": "Write, Bash", "ask": "Write(a)"}})
    write = call("Write", file_path="a", content="")
    assert fleet.run({"coder": [job("sleep 600"), write, job("true"), "Done."]}).status == "waiting"
    assert fleet.approve().status == "done"
    *_, before, after, last = (request.messages[-1] for request in fleet.requests("coder"))
    assert not before.note and after.note == "(job 1 ended when the run paused: sleep 600)"
    assert last.text.startswith("[job 2 has started")


@pytest.mark.parametrize("is_killed", [False, True])
def test_after_a_resume_the_model_is_told_of_an_end_that_it_missed(tmp_path, remit_home, is_killed):
    fleet = Fixture(tmp_path, {"coder": {"tools": "Write, Bash", "ask": "Write(*.md)"}})
    first, second = (call("Write", file_path=name, content="") for name in ("a.md", "b.md"))

    async def once_it_has_ended(request):
        (go,) = remit_home.parent.glob(f"remit-sandbox-mirrors-*/*{fleet.workspace}")
        (go / "go").touch()
        with open_journal() as journal:
            (run,) = (remit_home / "stages").iterdir()
            while "with code 3" not in str(journal.record(run.name).delegations["d0"].jobs):
                await asyncio.sleep(0.02)
        return first

    failing = job(f"{until('test -e go')}; exit 3")
    fleet.run({"coder": [job("true"), bash("wait"), failing, once_it_has_ended, second, "Done."]})
    if is_killed:
        # A process that is killed does not get to keep this folder.
        shutil.rmtree(remit_home / "stages" / fleet.outcome.run / "d0" / "temp")
    fleet.approve()
    assert fleet.approve().status == "done"
    *_, told, later = (request.messages[-1].note for request in fleet.requests("coder"))
    lost = "Remit stopped, and its last changes to files may be lost"
    when = lost if is_killed else "the run paused"
    assert told.startswith(f"(job 2 exited with code 3 before {when}: until")
    assert not later


def test_a_follow_up_is_told_that_the_last_runs_job_has_ended(tmp_path):
    fleet = Fixture(tmp_path, CODER)
    fleet.run({"coder": [job("true"), bash("wait"), job("sleep 600"), "Done."]})
    fleet.run({"coder": lambda _: "Done."}, continues=fleet.outcome.run)
    note = fleet.requests("coder")[-1].messages[-1].note
    assert note.endswith("\n\n(job 2 ended with its delegation: sleep 600)")


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_jobs_change_waits_for_approval(backend, tmp_path, is_approved):
    fleet = Fixture(tmp_path, {"coder": {"tools": "Write, Bash", "ask": "Write(a)"}})
    fleet.run({"coder": [job("echo new | tee a b"), bash("wait"), "Done."]})
    (approval,) = fleet.outcome.approvals
    assert "in a background job, it changed a" in approval.asked.reason
    assert "+new" in approval.asked.patch
    assert contents(fleet.workspace) == {}
    fleet.approve() if is_approved else fleet.reject()
    assert fleet.outcome.status == "done"
    assert contents(fleet.workspace) == dict.fromkeys("ab" * is_approved, b"new\n")


def test_a_jobs_change_waits_together_with_a_commands(backend, tmp_path, remit_home):
    fleet = Fixture(tmp_path, {"coder": {"tools": "Write, Bash", "ask": "Write(*.md)"}})

    async def once_it_has_written(request):
        mirrored = f"remit-sandbox-mirrors-*/*{fleet.workspace}/a.md"
        while not any(file.read_text() for file in remit_home.parent.glob(mirrored)):
            await asyncio.sleep(0.02)
        return bash("echo 2 >b.md")

    fleet.run({"coder": [job("echo 1 >a.md"), once_it_has_written, "Done."]})
    fleet.approve()
    assert contents(fleet.workspace) == {"a.md": b"1\n", "b.md": b"2\n"}


@pytest.mark.parametrize("moves", [False, True])
def test_only_the_gated_part_of_a_batch_that_nobody_was_asked_about_is_dropped(
    backend, tmp_path, remit_home, caplog, moves
):
    agents = {"coder": {"tools": "Write, Bash", "ask": "Write(*.md)"}}
    fleet = Fixture(tmp_path, agents, workspace={"old": "old\n"})

    async def once_it_has_written(request):
        mirrored = f"remit-sandbox-mirrors-*/*{fleet.workspace}/made/last"
        while not any(remit_home.parent.glob(mirrored)):
            await asyncio.sleep(0.02)
        return call("Write", file_path="own", content="")

    gated = "mv old a.md" if moves else "echo 1 >a.md"
    work = job(f"{gated}; mkdir made; echo 2 >made/free; touch made/last")
    assert fleet.run({"coder": [work, once_it_has_written, "Done."]}).status == "done"
    assert "that batch of changes waits" in fleet.results("coder")[1]
    landed = {"made/free": b"2\n", "made/last": b"", "own": b""}
    assert contents(fleet.workspace) == landed | {"old": b"old\n"}
    assert "a.md: it needs approval, and it is too late to ask" in caplog.text
    assert remit("undo", fleet.outcome.run).returncode == 0
    assert contents(fleet.workspace) == {"old": b"old\n"}


def test_such_a_batch_outlasts_a_wait_for_something_else(backend, tmp_path, remit_home, caplog):
    fleet = Fixture(tmp_path, {"coder": {"tools": "Write, Bash", "ask": "Write(*.md)"}})

    async def once_it_has_written(request):
        while not any(remit_home.parent.glob(f"remit-sandbox-mirrors-*/*{fleet.workspace}/free")):
            await asyncio.sleep(0.02)
        return call("Write", file_path="own.md", content="")

    fleet.run({"coder": [job("touch a.md free"), once_it_has_written, "Done."]})
    assert fleet.reject().status == "done"
    assert contents(fleet.workspace) == {"free": b""} and "change to a.md" in caplog.text


def test_the_user_is_told_of_a_change_to_a_database_that_is_in_use(backend, tmp_path, caplog):
    fleet = Fixture(tmp_path, CODER)
    repository(fleet.workspace, {".gitignore": "dev.db*\n"})
    migrate = (
        "python3 -c \"import sqlite3; sqlite3.connect('dev.db').execute('create table b(c)')\""
    )
    with closing(sqlite3.connect(fleet.workspace / "dev.db")) as database:
        database.execute("create table a(b)")
        with open(fleet.workspace / "dev.db", "r+b") as file:
            server = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with server:
        commit = "echo 1 >schema && git add schema && git commit -qm Migrate"
        fleet.run({"coder": [bash(f"{migrate} && {commit}"), "Done."]})
    assert git(fleet.workspace, "log", "-1", "--format=%s") == "Migrate\n"
    assert "warning: dropped coder's change to dev.db" in caplog.text


@only_bubblewrap
@pytest.mark.parametrize(("host", "is_shown"), [("example.com", True), ("'*'", False)])
def test_a_job_that_can_reach_any_host_gets_no_edit_past_the_flow_rule(
    backend, tmp_path, host, is_shown, remit_home
):
    agents = {"coder": {"tools": "Write, Bash", "sandbox": f"{{network: [{host}]}}"}}
    fleet, found = Fixture(tmp_path, agents), []

    def look(request):
        found.extend(remit_home.parent.glob(f"remit-sandbox-mirrors-*/*{fleet.workspace}/edit"))
        return "Done."

    fleet.run({"coder": [job("sleep 600"), call("Write", file_path="edit", content=""), look]})
    assert fleet.outcome.status == "done" and bool(found) == is_shown


def test_the_last_line_of_a_run_counts_ignored_files_apart(backend, tmp_path):
    fleet = Fixture(tmp_path, CODER, workspace={".gitignore": ".venv\n"})
    fleet.run({"coder": [bash("mkdir .venv; touch .venv/{1..20} app.py"), "Done."]})
    with open_journal() as journal:
        (line,) = change_lines(journal, fleet.outcome.run)
    assert line.startswith("1 changed file, and 20 that git ignores: remit diff")
