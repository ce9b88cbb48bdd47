"""Remit where it is made to believe that it is on a Mac. `support.macos` says how far that goes."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import macos
from support.caseless import caseless
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, calls, results
from support.repositories import git, repository
from support.web_server import WebServer

from remit.fs import swaps, writers
from remit.fs.nodes import content_id
from remit.sandbox.backends import seatbelt
from remit.sandbox.profile import PACKAGE, PYTHON, Loopback, Node, Profile
from remit.workspace.changes import Change
from remit.workspace.changes.sieve import Sieve

START = """
import sys
sys.path.insert(0, {tests!r})
from support.macos import pretend_in_remit
pretend_in_remit({program!r})
from remit.cli import main
main()
"""
FILES = {"a.txt": "needle\n", "sub/b.txt": "hay\n", ".env": "KEY=hidden-value\n"}


class Mac:
    """`edit` is a `sed` script that changes each profile before `sandbox-exec` reads it."""

    def __init__(self, folder):
        self.folder, self.edit = folder, ""

    def remit(self, *arguments, env=None):
        program = self.folder / "sandbox-exec"
        program.write_text(
            f"#!/bin/sh\nprofile=$(printf %s \"$2\" | /bin/sed '{self.edit}'); shift 2\n"
            f'exec {PYTHON} -I -S -X utf8 {macos.__file__} -p "$profile" "$@"\n'
        )
        program.chmod(0o755)
        start = START.format(tests=str(Path(__file__).parent), program=str(program))
        return subprocess.run(
            [sys.executable, "-c", start, *map(str, arguments)],
            env={**os.environ, "REMIT_MIRROR_DIR": str(self.folder), **(env or {})},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def fleet(self, **keys):
        tools = {"tools": "Read, Grep, Glob, Write, Edit, Bash"}
        return Fixture(self.folder, {"solo": tools | keys}, workspace=FILES)

    def run(self, fleet, *steps):
        """The result of each step, which is a command, or a tool's name and its arguments."""

        def script(body):
            step = [*steps, None][len(results(body))]
            return (
                calls(("Bash", {"command": step}) if isinstance(step, str) else step)
                if step
                else "Done."
            )

        with ModelServer(script) as server:
            done = self.remit("run", fleet.path, "Work.", "--model", MODEL, env=server.env)
        assert done.returncode == 0 and "no sandbox" not in done.stderr, done.stderr
        self.offered = str(server.requests[0]["tools"])
        self.last_run = re.search(r"\br[0-9a-f]{12}\b", done.stderr)[0]
        return [text.partition("] ")[2] for text in results(server.requests[-1])]


@pytest.fixture
def mac(tmp_path):
    return Mac(tmp_path)


def test_the_file_tools_work_on_the_workspace_the_stage_and_a_copy(mac):
    fleet = mac.fleet(sandbox="{workspace: copy}")
    (fleet.workspace / ".gitignore").write_text("build/\n")
    *found, hidden = mac.run(
        fleet,
        ("Read", {"file_path": "a.txt"}),
        ("Grep", {"pattern": "needle"}),
        ("Glob", {"pattern": "**/b.*"}),
        "echo copied > new.txt; mkdir build; echo staged > build/out; ls -A",
        ("Read", {"file_path": "new.txt"}),
        ("Read", {"file_path": "build/out"}),
        "cat .env",
    )
    wanted = ["needle", "a.txt", "sub/b.txt", "new.txt", "copied", "staged"]
    assert [word for word, text in zip(wanted, found, strict=True) if word in text] == wanted, found
    assert "hidden-value" not in hidden and not (fleet.workspace / "new.txt").exists()


def test_doctor_passes_only_if_the_file_tools_would_work(mac):
    done = mac.remit("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "seatbelt     works, and is the first" in done.stdout
    assert "file tools   work" in done.stdout
    mac.edit = "/^(allow file-read-data (literal (param/d"
    done = mac.remit("doctor")
    assert done.returncode == 1
    assert "its canary could not reach a file as the file tools do" in done.stdout


def test_a_file_that_another_program_writes_is_left_alone(mac):
    fleet = mac.fleet()
    with (fleet.workspace / "a.txt").open("a"), (fleet.workspace / "sub/b.txt").open():
        used, _ = mac.run(fleet, "echo mine > a.txt", "echo mine > sub/b.txt")
    assert "is open for writing in another program" in used
    assert (fleet.workspace / "a.txt").read_text() == "needle\n"
    assert (fleet.workspace / "sub/b.txt").read_text() == "mine\n"


def test_each_set_of_changes_gets_a_new_look_at_what_is_open(tmp_path, monkeypatch):
    (file := tmp_path / "log").touch()
    monkeypatch.setattr(swaps, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(swaps, "_is_locked", lambda descriptor: False)
    monkeypatch.setattr(writers, "_FRESH_SECONDS", 3600)
    for found in ([], [(file.stat().st_dev, file.stat().st_ino)]):
        monkeypatch.setattr(writers, "_written", lambda system, found=found: found)
        sieve = Sieve([Change(str(file), b"new", content_id(str(file)))])
        assert len(sieve.conflicts) == len(found)


def test_what_a_command_leaves_running_is_named_and_a_job_lasts(mac):
    fleet = mac.fleet()
    job = "(until [ -e go ]; do sleep 0.05; done; echo late > late.txt; touch $TMPDIR/done) &"
    left, *_ = mac.run(
        fleet,
        "sleep 60 &",
        ("Bash", {"command": job, "run_in_background": True}),
        "touch go; for n in $(seq 600); do [ -e $TMPDIR/done ] && break; sleep 0.05; done",
    )
    assert "run_in_background" in left
    assert (fleet.workspace / "late.txt").read_text() == "late\n"


def test_a_command_reaches_a_granted_route_through_the_proxy(mac):
    with WebServer({"/open": "opened", "/shut": "secret"}) as site:
        address = site.url.removeprefix("http://").replace("127.0.0.1", "localhost")
        fleet = mac.fleet(sandbox=f"{{network: ['READ {address}/open']}}")
        opened, shut = mac.run(fleet, *(f"curl -s http://{address}/{p}" for p in ("open", "shut")))
    assert "opened" in opened and "secret" not in shut


def test_a_change_of_case_is_committed_and_undone(tmp_path):
    with caseless(tmp_path) as top:
        fleet = (mac := Mac(top)).fleet()
        repository(fleet.workspace, {})
        commit = "git -c user.name=A -c user.email=a@example.com commit -qm renamed"
        (said,) = mac.run(fleet, f"git mv a.txt A.txt && {commit}")
        assert "A.txt" in os.listdir(fleet.workspace), said
        last = git(fleet.workspace, "log", "-1", "--format=%s", "--name-only")
        assert last.split() == ["renamed", "A.txt"], said
        assert mac.remit("undo", mac.last_run).returncode == 0
        assert "a.txt" in os.listdir(fleet.workspace)
        assert git(fleet.workspace, "status", "--short") == ""


def test_apple_s_programs_are_pointed_at_the_delegation_s_temp_folder(mac):
    (said,) = mac.run(mac.fleet(), "command -v mktemp; echo $xcrun_db; echo $TMPDIR")
    program, cache, temp = said.split()
    assert (program, cache) == (
        f"{PACKAGE}/workspace/view/toolchains/macos/mktemp",
        f"{temp}/xcrun_db",
    )


@pytest.mark.parametrize(
    ("arguments", "made"),
    [
        ("", r"TEMP/tmp\.\w{10}"),
        ("-d", r"TEMP/tmp\.\w{10}/"),
        ("--directory", r"TEMP/tmp\.\w{10}/"),
        ("-dt build", r"TEMP/build\.\w{10}/"),
        ("-p other", r"other/tmp\.\w{10}"),
        ("--tmpdir a.XXXX", r"TEMP/a\.\w{4}"),
        ("-d other/a.XXXX", r"other/a\.\w{4}/"),
    ],
)
def test_mktemp_always_gets_a_template(tmp_path, arguments, made):
    for name in ("temp folder", "other"):
        (tmp_path / name).mkdir()
    # Like Apple's, the real one does not hear of $TMPDIR.
    script = Path(PACKAGE, "workspace/view/toolchains/macos/mktemp").read_text()
    script = script.replace("exec ", "exec env -u TMPDIR ")
    command, temp = ["sh", "-c", script, "mktemp", *arguments.split()], f"{tmp_path}/temp folder"
    path = subprocess.check_output(command, cwd=tmp_path, env={"TMPDIR": temp}, text=True).strip()
    shown = path.replace(temp, "TEMP") + "/" * (tmp_path / path).is_dir()
    assert re.fullmatch(made, shown) and (tmp_path / path).exists()


@pytest.mark.parametrize(
    ("operation", "path", "allowed"),
    [
        ("file-read-data", "/Users/me/notes.txt", True),
        ("file-read-data", "/Users", True),
        ("file-read-data", "/Users/other/notes.txt", False),
        ("file-read-data", "/Users/me/state/journal.db", False),
        ("file-read-data", "/Users/me/state/changes", False),
        ("file-read-data", "/Users/me/state/copies/run/a.txt", True),
        ("file-write-data", "/Users/me/notes.txt", False),
        ("sysctl-read", "kern.proc.pid.1", True),
        ("sysctl-read", "kern.procargs2.1", False),
    ],
)
def test_the_file_tools_profile_under_last_match_rules(operation, path, allowed):
    trees = Node("/Users/me/state/copies", "read"), Node("/Users/me", "read")
    profile = Profile("/", trees, trusted=True, unseen=("/Users/me/state",))
    assert macos.Rules(seatbelt.arguments(profile)).allows(operation, path) is allowed


def test_a_command_lists_no_folder_above_its_own_and_reaches_only_its_doors():
    doors = Loopback((("127.0.0.1", 5000),))
    profile = Profile("/", (Node("/Users/me/work", "write"),), loopback=doors)
    allows = macos.Rules(seatbelt.arguments(profile)).allows
    assert allows("file-write-data", "/Users/me/work/a") and not allows(
        "file-read-data", "/Users/me"
    )
    assert [allows("network-outbound", ("127.0.0.1", port)) for port in (5000, 5001)] == [
        True,
        False,
    ]
    assert not allows("network-bind", ("127.0.0.1", 5000))


def test_the_variables_of_a_process_outside_the_sandbox_cannot_be_read():
    """Either of these two rights is enough to read them."""
    allows = macos.Rules(seatbelt.arguments(Profile("/w", ()))).allows
    assert not allows("process-info-pidinfo", "others")
    assert not allows("sysctl-read", "kern.procargs2")
    assert allows("process-info-pidinfo", "self")


def test_what_seatbelt_lacks_is_explained_even_behind_a_pipe(mac):
    """The stand-in confines no command, so each prints what a real one does on a Mac."""
    report = (
        "    self.socket.bind(address)\\nE   PermissionError: [Errno 1] Operation not permitted"
    )
    listening, connecting, go, settings = mac.run(
        mac.fleet(),
        f"printf '{report}' | tail",
        "echo 'curl: (7) Failed to connect to localhost port 3000'; exit 7",
        "echo 'tls: failed to verify certificate: x509: OSStatus -26276'; exit 1",
        'test "$GOENV" = ~/.config/go/env && echo found',
    )
    assert "cannot listen on a port" in listening and "cannot listen on a port" in connecting
    assert "run_in_background" not in connecting and "checks certificates" in go
    assert "found" in settings
    assert "no server can start" in mac.offered
