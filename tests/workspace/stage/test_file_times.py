"""An edit never looks older than what the user has built without it."""

import os
import shutil
import subprocess
import time

import pytest
from support.files import write_tree
from support.repositories import repository
from support.sandboxing import opened, output, sh

from remit.policy.shell import Script
from remit.workspace.stage import mirror, stage
from remit.workspace.stage import surface as surfaces
from remit.workspace.stage.copies import Copy

pytestmark = pytest.mark.anyio
TOOLS = ["Read", "Write", "Bash"]
MAKEFILE = "out/program: source\n\t@mkdir -p out; cat source > $@\n"
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")
EDIT = "echo new > source; touch -d @5 dated"


@pytest.fixture(autouse=True)
def project(workspace):
    repository(workspace, {"source": "old\n", ".gitignore": "out\n", "Makefile": MAKEFILE})


def on_copy(tmp_path, workspace):
    if not os.path.exists(folder := f"{tmp_path}/state/copies/run/d.copy"):
        with Copy.making(folder, str(workspace)):
            pass
    return opened(tmp_path, {"copy": folder}, tools=TOOLS, copy=True)


def before_settling(monkeypatch, action):
    """Do `action` once, when the next command has run and its changes have yet to be found."""
    judge, actions = surfaces.Surface._judge, [action]

    def judging(*args):
        while actions:
            actions.pop()()
        return judge(*args)

    monkeypatch.setattr(surfaces.Surface, "_judge", judging)


def user_makes(workspace, *flags):
    return subprocess.run(["make", "-s", *flags], cwd=workspace).returncode


def user_writes(workspace, name):
    write_tree(workspace, {name: "from the old source"})
    os.utime(workspace / name, ns=(now := time.time_ns(), now))
    return now


@pytest.mark.parametrize(
    ("name", "is_build"), [("out/program", True), ("out/dev.log", False), ("out/dev.db-wal", False)]
)
async def test_an_edit_that_waited_for_approval(tmp_path, workspace, name, is_build):
    async with opened(tmp_path, tools=TOOLS, ask=["Write(source)", "Edit(source)"]) as sandbox:
        held, _ = (await sh(sandbox, f"{EDIT}; mkdir out; touch out/own")).settled.held
        built = user_writes(workspace, name)
        sandbox.stage.release(held, "run/call")
    assert (workspace / "source").read_text() == "new\n"
    assert ((workspace / "source").stat().st_mtime_ns > built) == is_build
    assert (workspace / "out/own").stat().st_mtime_ns < built
    assert (workspace / "dated").stat().st_mtime == 5


async def test_an_edit_by_a_command(surface, tmp_path, workspace, monkeypatch):
    settle, built = stage.Stage.settle, []

    def after_a_build(*args, **named):
        built.append(user_writes(workspace, "out/program"))
        return settle(*args, **named)

    async with opened(tmp_path, tools=TOOLS) as sandbox:
        with monkeypatch.context() as patch:
            patch.setattr(stage.Stage, "settle", after_a_build)
            await output(sandbox, f"{EDIT}; git commit -qam Edit")
        assert (workspace / "source").stat().st_mtime_ns > built[0]
        seen = await output(sandbox, "find source -newer out/program; git status -s source")
        assert seen == "source\n"


async def test_an_edit_on_a_private_copy(surface, tmp_path, workspace):
    async with on_copy(tmp_path, workspace) as sandbox:
        await output(sandbox, EDIT)
        user_writes(workspace, "out/program")
        assert await output(sandbox, "find source dated -newer out/program") == "source\n"
        first = await output(sandbox, "stat -c %y source")
        assert await output(sandbox, "stat -c %y source") == first


@pytest.mark.parametrize("is_saved", [True, False])
@pytest.mark.parametrize("target", ["out/program", "generated"])
async def test_a_build_on_a_mirror_that_lacks_the_users_edit(
    tmp_path, workspace, monkeypatch, is_saved, target
):
    show, filled = mirror.Mirror.show, []

    def then_a_save(*args):
        show(*args)
        filled.append(user_writes(workspace, "source" if is_saved else "out/other.log"))

    monkeypatch.setenv("REMIT_MIRROR", "1")
    monkeypatch.setattr(mirror.Mirror, "show", then_a_save)
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        await output(sandbox, f"sleep 0.02; mkdir -p out; cat source > {target}")
    assert (workspace / target).read_text() == "old\n"
    assert ((workspace / target).stat().st_mtime_ns < filled[0]) == is_saved


@needs_make
@pytest.mark.parametrize("has_ended", [True, False])
async def test_a_jobs_build_that_lacks_the_users_edit(
    backend, tmp_path, workspace, monkeypatch, has_ended
):
    # As Cargo does, it dates the result by its start.
    begin = "mkdir -p out; cat source > out/read; touch out/began"
    end = "cat out/read > out/program; touch -r out/began out/program; touch out/ended"
    show, places = mirror.Mirror.show, []

    def showing(shown, *args):
        places.append(f"{shown.prefix}{workspace}")
        show(shown, *args)

    def job_runs(script):
        subprocess.run(["sh", "-c", script], cwd=places[0], check=True)

    monkeypatch.setattr(mirror.Mirror, "show", showing)
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        await sandbox.start_job(Script.of("sleep", "600"), "", "run/job")
        saved = user_writes(workspace, "source")
        job_runs(f"sleep 0.02; {begin}; {end if has_ended else ''}")
        if not has_ended:
            await output(sandbox, "true")
            job_runs(end)
        assert await output(sandbox, "make -q; echo $?") == "1\n"
        assert (workspace / "out/program").read_text() == "old\n"
        assert user_makes(workspace, "-q") == 1
        assert await output(sandbox, "make -s; make -q; echo $?") == "0\n"
    assert user_makes(workspace, "-q") == 0
    assert (workspace / "source").stat().st_mtime_ns == saved


@needs_make
@pytest.mark.parametrize("link", ["true", "ln source twin", "mkdir out; ln source out/twin"])
async def test_make_builds_an_edit_that_it_had_overtaken(
    surface, tmp_path, workspace, monkeypatch, link
):
    before_settling(monkeypatch, lambda: user_makes(workspace))
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        await output(sandbox, f"echo new > source; {link}")
    user_makes(workspace)
    assert (workspace / "out/program").read_text() == "new\n"
    assert (workspace / "source").stat().st_nlink == (1 if link == "true" else 2)


@needs_make
async def test_a_build_that_met_nobody_stays_up_to_date(surface, tmp_path, workspace):
    async with opened(tmp_path, tools=TOOLS) as sandbox:
        assert (await sh(sandbox, "echo new > source; make -s")).settled.notes == ()
    assert user_makes(workspace, "-q") == 0


@needs_make
@pytest.mark.parametrize("is_copy", [True, False])
async def test_the_model_is_told_of_a_build_that_showed_through(
    surface, tmp_path, workspace, monkeypatch, is_copy
):
    opening = on_copy(tmp_path, workspace) if is_copy else opened(tmp_path, tools=TOOLS)
    async with opening as sandbox:
        if is_copy:
            await output(sandbox, EDIT)
        before_settling(monkeypatch, lambda: user_makes(workspace))
        notes = (
            await sh(sandbox, "sleep 0.02" if is_copy else f"sleep 0.02; {EDIT}")
        ).settled.notes
        assert ("someone who lacks your edits" in str(notes)) == (surface == "overlay")
        assert await output(sandbox, "make -s; cat out/program") == "new\n"


@pytest.mark.parametrize("is_edited", [False, True])
async def test_only_an_edit_to_a_copy_is_a_conflict_for_a_command_that_runs(
    surface, tmp_path, workspace, monkeypatch, is_edited
):
    def others_go_on():
        if is_edited:
            with open(sandbox.stage.copy.layer.file(f"{workspace}/source"), "a") as file:
                file.write("other\n")
        for _ in range(2):
            user_writes(workspace, "out/program")
            assert stage.redate_copy(sandbox.stage.copy)

    async with on_copy(tmp_path, workspace) as sandbox:
        await output(sandbox, EDIT)
        before_settling(monkeypatch, others_go_on)
        await sh(sandbox, "sleep 0.02; echo more >> source")
        assert await output(sandbox, "cat source") == f"new\n{'other' if is_edited else 'more'}\n"
