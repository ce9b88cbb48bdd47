"""What a job has written since its last batch outlasts a kill."""

import asyncio
import os
from pathlib import Path

import pytest
from support.files import write_tree
from support.repositories import contents
from support.sandbox_driver import policy_of
from support.sandboxing import opened, places_in, sh, working

from remit.core.settings import read_settings
from remit.policy.shell import Script
from remit.workspace.sandboxes import Sandboxes
from remit.workspace.stage import mirrors, unlanded

pytestmark = pytest.mark.anyio
TOOLS = ["Read", "Write", "Bash"]


@pytest.fixture(autouse=True, params=["bubblewrap", "landlock"])
def on_mirrors(request, monkeypatch):
    monkeypatch.setenv("REMIT_SANDBOX", working(request.param))
    monkeypatch.setenv("REMIT_MIRROR", "1")


async def killed_after(folder, *commands):
    """Each command runs as a job, and all but the last have their batch. Returns the places."""
    sandboxes, policy = Sandboxes(read_settings()), policy_of(places_in(folder), tools=TOOLS)
    sandbox = sandboxes.open(policy)
    await sandbox.start_job(Script.of("sleep", "600"), "", "run/c0")
    for command in commands:
        await (await sandbox.start_job(Script.of("bash", "-c", command), "", "run/c0")).wait()
    await sandboxes.close()
    await asyncio.gather(*(job.wait() for job in sandbox.jobs.values()))
    await sandbox.network.close()
    return policy.places


def kept(folder):
    return contents(Path(f"{folder}/state/unlanded/run/c0{folder}/workspace"))


async def test_only_what_has_not_landed_is_kept(tmp_path):
    workspace = tmp_path / "workspace"
    write_tree(workspace, dict.fromkeys(["same", "edited", "gone", "users", "a.db"], "old"))
    last = "echo new >edited; rm gone; echo x >a.db-wal; touch same; mkdir -p d/.git; : >d/.git/c"
    places = await killed_after(tmp_path, "echo one >landed", last)
    write_tree(workspace, {"users": "theirs", "landed": "theirs"})
    before = contents(workspace)
    (line,) = mirrors.rescue(read_settings(), places)
    assert "wrote to a.db-wal, edited." in line
    assert kept(tmp_path) == {"edited": b"new\n", "a.db": b"old", "a.db-wal": b"x\n"}
    assert contents(workspace) == before and before["edited"] == b"old"
    assert mirrors.rescue(read_settings(), places) == []


async def test_the_mirror_is_neither_used_nor_freed_until_then(tmp_path):
    (tmp_path / "workspace").mkdir()
    places = await killed_after(tmp_path, "echo new >out")
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        assert (await sh(sandbox, "test -e out")).exit_code == 1
    mirrors.free(read_settings(), unused_for=0)
    assert mirrors.rescue(read_settings(), places._replace(workspace="/other")) == []
    assert mirrors.rescue(read_settings(), places)
    assert kept(tmp_path) == {"out": b"new\n"}


async def test_a_full_disk_and_a_damaged_note_lose_nothing(tmp_path):
    write_tree(tmp_path, {"workspace/same": "old", "state/unlanded": "not a folder"})
    places = await killed_after(tmp_path, "echo new >out")
    (line,) = mirrors.rescue(read_settings(), places)
    assert line.startswith("cannot copy")
    (tmp_path / "state/unlanded").unlink()
    (note,) = Path(mirrors.home(read_settings())).glob(f"*{unlanded.NOTE}")
    os.truncate(note, note.stat().st_size - 5)
    assert mirrors.rescue(read_settings(), places)
    assert kept(tmp_path) == {"out": b"new\n"}


async def test_a_job_that_still_runs_or_ends_in_good_order_leaves_nothing(tmp_path):
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        await (await sandbox.start_job(Script.of("touch", "out"), "", "run/c0")).wait()
        assert mirrors.rescue(read_settings(), sandbox.policy.places) == []
    (tmp_path / "workspace/out").unlink()
    assert mirrors.rescue(read_settings(), sandbox.policy.places) == []


async def test_a_later_batch_of_one_call_does_not_replace_what_was_kept(tmp_path):
    (tmp_path / "workspace").mkdir()
    for word in ("first", "second"):
        places = await killed_after(tmp_path, f"echo {word} >>out")
        (line,) = mirrors.rescue(read_settings(), places)
    later = Path(line.partition(" are in ")[2].partition(", unchecked")[0])
    assert (kept(tmp_path), contents(later)) == ({"out": b"first\n"}, {"out": b"second\n"})
