"""Older releases of bubblewrap lack options that Remit uses where it can."""

import asyncio
import os
import threading
from pathlib import Path

import pytest
from support import needs
from support.files import write_tree
from support.repositories import contents
from support.sandbox_driver import policy_of
from support.sandboxing import SECRET, opened, output, places_in

from remit.core.settings import read_settings
from remit.sandbox.backends import choice
from remit.workspace.sandboxes import Sandboxes
from remit.workspace.stage.overlay import Overlays

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("surface", ["overlay", "mounted mirror"], indirect=True)
async def test_a_stage_needs_only_the_options_of_0_6(surface, tmp_path, workspace, monkeypatch):
    (tmp_path / "bwrap").symlink_to(needs.program("bwrap-oldest"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setattr(choice, "_options", lambda program: frozenset())
    write_tree(workspace, {".env": SECRET, "a": "old\n"})
    async with opened(tmp_path, tools=["Bash", "Write(a)"]) as sandbox:
        said = await output(sandbox, "ls -A; stat -f -c %T .; echo new | tee a > b")
    assert said.startswith("a\n") and ("overlay" in said) == (surface == "overlay")
    assert contents(workspace) == {".env": SECRET.encode(), "a": b"new\n"}


@pytest.mark.parametrize("surface", ["overlay", "mounted mirror"], indirect=True)
async def test_the_systems_settings_take_no_mount(surface, tmp_path, workspace):
    async with opened(tmp_path, tools=["Bash", "Write"]) as sandbox:
        assert await output(sandbox, "cat /etc/passwd") == Path("/etc/passwd").read_text()
        assert "/etc/passwd" not in await output(sandbox, "cat /proc/self/mountinfo")
        assert await output(sandbox, "test -w /etc/passwd || echo closed") == "closed\n"


@pytest.mark.parametrize("surface", ["overlay"], indirect=True)
async def test_no_used_overlay_outlasts_its_sandbox(surface, tmp_path, workspace, monkeypatch):
    may_remove, close = threading.Event(), Overlays.close
    monkeypatch.setattr(Overlays, "close", lambda self: may_remove.wait(60) and close(self))
    sandboxes, stage = Sandboxes(read_settings()), tmp_path / "stage"
    sandbox = sandboxes.open(policy_of(places_in(tmp_path)), str(stage))
    try:
        await output(sandbox, "touch dropped")
        assert len(list(stage.glob("overlay-*"))) == 1
        assert await output(sandbox, "ls") == ""
        asyncio.get_running_loop().call_later(0.2, may_remove.set)
        await sandbox.close()
        assert list(stage.glob("overlay-*")) == []
    finally:
        may_remove.set()
        await sandboxes.close()
