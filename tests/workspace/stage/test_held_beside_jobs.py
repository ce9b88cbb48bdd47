"""A command's changes wait for approval while a job goes on writing."""

import pytest
from support.files import write_tree
from support.repositories import contents, repository
from support.sandboxing import opened, sh

from remit.policy.shell import Script

pytestmark = pytest.mark.anyio


def until(condition):
    return f"until {condition}; do sleep 0.02; done"


async def approved_late(folder, command, *, first=":", during=":", after="echo 2 >>log"):
    """A job acts `during` the command, and `after` its changes are put aside."""
    steps = (first, until("test -e a"), during, "touch $TMPDIR/seen", until("! test -e a"), after)
    async with opened(folder, tools=["Write", "Bash"], ask=["Write(a)"]) as sandbox:
        job = await sandbox.start_job(Script.of("bash", "-c", "; ".join(steps)), "job", "r/c1")
        ran = await sh(sandbox, f"{command}; echo new >a; {until('test -e $TMPDIR/seen')}")
        await job.wait(60)
        await sandbox.catch_up(at_once=True)
        return sandbox.stage.release(ran.settled.held[0], "r/c2")


async def test_a_log_that_a_job_has_open_does_not_wait(backend, tmp_path):
    settled = await approved_late(tmp_path, ":", first="exec 3>>log", during="echo 1 >&3")
    assert contents(tmp_path / "workspace") == {"a": b"new\n", "log": b"1\n2\n"}
    assert not settled.notes


@pytest.mark.parametrize("before", [b"", b"0\n"])
async def test_a_job_that_reopens_its_log_loses_no_line(backend, tmp_path, before):
    name = "history" if before else "log"
    write_tree(workspace := tmp_path / "workspace", {name: before} if before else {})
    settled = await approved_late(
        tmp_path, ":", during=f"echo 1 >>{name}", after=f"echo 2 >>{name}"
    )
    assert contents(workspace) == {"a": b"new\n", name: before + b"1\n2\n"}
    assert not settled.notes


async def test_a_file_that_the_job_writes_again_is_all_that_is_left_out(backend, tmp_path):
    settled = await approved_late(tmp_path, ":", during="echo 1 >pid", after="echo 2 >pid")
    assert contents(tmp_path / "workspace") == {"a": b"new\n", "pid": b"2\n"}
    assert "dropped the change to pid" in settled.notes[0] and not settled.refused


@pytest.mark.parametrize("command", ["mv notes pid", "cat notes >pid && rm notes"])
async def test_a_file_that_was_moved_onto_the_jobs_file_stays(backend, tmp_path, command):
    (workspace := tmp_path / "workspace").mkdir(exist_ok=True)
    (workspace / "notes").write_text("mine\n")
    await approved_late(tmp_path, command, after="echo 2 >pid")
    assert contents(workspace) == {"a": b"new\n", "pid": b"2\n", "notes": b"mine\n"}


async def test_a_tracked_file_that_the_job_writes_again_still_stops_all(backend, tmp_path):
    repository(workspace := tmp_path / "workspace", {"log": "0\n"})
    settled = await approved_late(tmp_path, "echo 1 >>log")
    assert settled.refused and not (workspace / "a").exists()
