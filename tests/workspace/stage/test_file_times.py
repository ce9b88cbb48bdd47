"""An edit never looks older than what the user has built without it."""

import os
import time

import pytest
from support.files import write_tree
from support.repositories import repository
from support.sandboxing import opened, output, sh

from remit.workspace.stage import file_times, mirror, stage
from remit.workspace.stage.copies import Copy

pytestmark = pytest.mark.anyio
TOOLS = ["Read", "Write", "Bash"]
EDIT = "echo new > source; touch -d @5 dated"


@pytest.fixture(autouse=True)
def project(workspace):
    repository(workspace, {"source": "old\n", ".gitignore": "out\n"})


def user_writes(workspace, name):
    write_tree(workspace, {name: "from the old source"})
    os.utime(workspace / name, ns=(now := time.time_ns(), now))
    return now


@pytest.mark.parametrize(("name", "is_build"), [("out/program", True), ("out/dev.log", False)])
async def test_an_edit_that_waited_for_approval(tmp_path, workspace, name, is_build):
    async with opened(tmp_path, tools=TOOLS, ask=["Write(source)", "Edit(source)"]) as sandbox:
        held, _ = (await sh(sandbox, f"{EDIT}; mkdir out; touch out/own")).settled.held
        built = user_writes(workspace, name)
        sandbox.stage.release(held, "run/call")
    assert (workspace / "source").read_text() == "new\n"
    assert ((workspace / "source").stat().st_mtime_ns > built) == is_build
    assert (workspace / "out/own").stat().st_mtime_ns < built
    assert (workspace / "dated").stat().st_mtime == 5


async def test_an_edit_by_a_long_command(surface, tmp_path, workspace, monkeypatch):
    settle, built = stage.Stage.settle, []

    def after_a_build(*args, **named):
        built.append(user_writes(workspace, "out/program"))
        return settle(*args, **named)

    monkeypatch.setattr(stage, "QUICK_NS", 0)
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        with monkeypatch.context() as patch:
            patch.setattr(stage.Stage, "settle", after_a_build)
            await output(sandbox, f"{EDIT}; git commit -qam Edit")
        assert (workspace / "source").stat().st_mtime_ns > built[0]
        seen = await output(sandbox, "find source -newer out/program; git status -s source")
        assert seen == "source\n"


async def test_an_edit_on_a_private_copy(surface, tmp_path, workspace):
    with Copy.making(folder := f"{tmp_path}/state/copies/run/d.copy", str(workspace)):
        pass
    async with opened(tmp_path, {"copy": folder}, tools=TOOLS, copy=True) as sandbox:
        await output(sandbox, EDIT)
        user_writes(workspace, "out/program")
        assert await output(sandbox, "find source dated -newer out/program") == "source\n"
        first = await output(sandbox, "stat -c %y source")
        assert await output(sandbox, "stat -c %y source") == first


@pytest.mark.parametrize("is_saved", [True, False])
async def test_a_build_on_a_mirror_that_lacks_the_users_edit(
    tmp_path, workspace, monkeypatch, is_saved
):
    show, filled = mirror.Mirror.show, []

    def then_a_save(*args):
        show(*args)
        filled.append(user_writes(workspace, "source" if is_saved else "out/other"))

    monkeypatch.setenv("REMIT_MIRROR", "1")
    monkeypatch.setattr(file_times, "QUICK_NS", 0)
    monkeypatch.setattr(mirror.Mirror, "show", then_a_save)
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        await output(sandbox, "sleep 0.02; mkdir -p out; cat source > out/program")
    assert (workspace / "out/program").read_text() == "old\n"
    assert ((workspace / "out/program").stat().st_mtime_ns < filled[0]) == is_saved
