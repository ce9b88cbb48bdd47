"""A command or job that is stopped halfway loses none of the user's work."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.files import write_tree
from support.repositories import contents, git, repository
from support.sandboxing import opened, output, sh

from remit.policy.shell import Script
from remit.workspace.stage import surface as surfacing
from remit.workspace.stage.mirror import Mirror

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Edit", "Bash"]
# As pre-commit does, this sets unstaged edits aside while it works. It outlives
# `git commit`, which dies of an interrupt at once.
SETS_ASIDE = """#!/bin/bash
git diff > $TMPDIR/patch
trap 'sleep 0.3; git apply $TMPDIR/patch; exit 1' INT
git checkout -- .
(echo > $TMPDIR/fifo; exec sleep 600)
"""
UNSTAGED = {"a": b"the user's edit\n"}


@asynccontextmanager
async def with_hook(tmp_path, workspace, hook=SETS_ASIDE):
    repository(workspace, {"a": "committed\n"})
    write_tree(workspace, {"a": "the user's edit\n", ".git/hooks/pre-commit": hook})
    (workspace / ".git/hooks/pre-commit").chmod(0o755)
    async with opened(tmp_path, tools=CODER) as sandbox:
        os.mkfifo(f"{sandbox.temp}/fifo")
        yield sandbox


async def halfway(sandbox):
    with await asyncio.to_thread(open, f"{sandbox.temp}/fifo", "rb", 0) as fifo:
        await asyncio.to_thread(fifo.read)


async def cancel(running):
    running.cancel()
    await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()


async def test_ctrl_c_lets_a_hook_put_the_users_edits_back(surface, tmp_path, workspace):
    async with with_hook(tmp_path, workspace) as sandbox:
        running = asyncio.create_task(sh(sandbox, "touch new; git commit --allow-empty -m x"))
        await halfway(sandbox)
        await cancel(running)
    assert contents(workspace) == UNSTAGED | {"new": b""}


async def test_the_time_limit_interrupts_and_is_still_reported(backend, tmp_path, workspace):
    async with opened(tmp_path, tools=CODER) as sandbox:
        command = "trap 'echo tidied | tee a; exit 0' INT; sleep 600"
        ran = await sandbox.run(Script.of("bash", "-c", command), timeout=1)
    assert ran[:3] == ("tidied\n", None, "the time limit of 1 seconds")
    assert contents(workspace) == {"a": b"tidied\n"}


async def test_nothing_lands_of_a_command_that_had_to_be_killed(surface, tmp_path, workspace):
    async with with_hook(tmp_path, workspace) as sandbox:
        sandbox._run.bounds = sandbox._run.bounds._replace(tidying=0.1)
        command = "trap '' INT; git commit --allow-empty -m x"
        running = asyncio.create_task(sh(sandbox, command))
        await halfway(sandbox)
        await cancel(running)
        assert contents(workspace) == UNSTAGED
        sandbox._run.bounds = sandbox._run.bounds._replace(output=1000)
        ran = await sh(sandbox, "cat a; git checkout -- .; yes")
        assert ran.output.startswith("the user's edit\n")
        assert "dropped all of its changes, because it had to be killed" in ran.output
    assert contents(workspace) == UNSTAGED


async def test_a_job_tidies_up_when_its_delegation_ends(backend, tmp_path, workspace):
    async with with_hook(tmp_path, workspace) as sandbox:
        await sandbox.start_job(Script.of(".git/hooks/pre-commit"), "hook", "r/c")
        await halfway(sandbox)
        await sandbox.catch_up(at_once=True)
        assert contents(workspace) == {"a": b"committed\n"}
    assert contents(workspace) == UNSTAGED


@pytest.mark.parametrize("name", ["plain", "[odd] *"])
async def test_a_jobs_commit_fails_before_its_hooks_run(backend, tmp_path, name):
    (folder := tmp_path / name).mkdir()
    commit = "git commit -q --allow-empty -m x"
    async with with_hook(folder, folder / "workspace", "#!/bin/sh\ntouch ran") as sandbox:
        command = f"{commit}; cd $TMPDIR; git init -q; {commit} && echo its own repository"
        job = await sandbox.start_job(Script.of("bash", "-c", command), "commit", "r/c")
        await job.wait()
        said = sandbox.read_job(job)
        assert "Commit in the foreground" in said and "its own repository" in said
        await sandbox.catch_up(at_once=True)
        assert contents(folder / "workspace") == UNSTAGED
        await output(sandbox, commit)
    assert git(folder / "workspace", "log", "--format=%s") == "x\nfirst\n"


LINT = """repos:
- repo: local
  hooks:
  - {id: lint, name: lint, language: system, always_run: true, entry: sh -c 'eval "$LINT"'}
"""
TERMINATED = "LINT='kill $PPID' pre-commit run"


async def test_a_terminated_pre_commit_loses_no_edit(backend, tmp_path, workspace):
    repository(workspace, {"a": "committed\n", ".pre-commit-config.yaml": LINT})
    write_tree(workspace, {"a": "the user's edit\n"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        ran = await sh(sandbox, f"{TERMINATED} | tail -1")
        assert "pre-commit ended before it had put back" in ran.output
        assert (workspace / "a").read_bytes() == UNSTAGED["a"]
        assert "[sandbox" not in await output(sandbox, "LINT=true pre-commit run && touch b")
        assert (workspace / "b").exists()
        await sandbox.start_job(Script.of("sleep", "600"), "server", "r/c")
        assert "pre-commit ended before" in (await sh(sandbox, TERMINATED)).output
        job = await sandbox.start_job(Script.of("bash", "-c", TERMINATED), "lint", "r/c")
        await job.wait()
        await sandbox.catch_up(at_once=True)
        assert "dropped the change to a, because pre-commit" in sandbox.with_news("")
        assert await output(sandbox, "cat a") == "the user's edit\n"
    assert (workspace / "a").read_bytes() == UNSTAGED["a"]


@pytest.mark.parametrize("end", ["true", "kill -9 $PPID"])
async def test_edits_stay_in_their_files_while_a_job_runs_pre_commit(
    backend, tmp_path, workspace, end
):
    names = ("a", 'dir/é "b"', "with space", "deleted")
    repository(workspace, {".pre-commit-config.yaml": LINT, **dict.fromkeys(names, "committed\n")})
    write_tree(workspace, dict.fromkeys(names, "the user's edit\n"))
    (workspace / "deleted").unlink()
    wanted = contents(workspace)
    async with opened(tmp_path, tools=CODER) as sandbox:
        os.mkfifo(f"{sandbox.temp}/fifo")
        await sandbox.start_job(Script.of("sleep", "600"), "server", "r/c")
        lint = f"echo >$TMPDIR/fifo; until test -e go; do sleep 0.02; done; {end}"
        command = f"LINT='{lint}' pre-commit run; touch last"
        job = await sandbox.start_job(Script.of("bash", "-c", command), "lint", "r/c")
        await halfway(sandbox)
        said = await output(sandbox, "cat a deleted; touch other")
        assert said.startswith("committed\ncommitted\n") and "has set aside" in said
        assert contents(workspace) == wanted | {"other": b""}
        (workspace / "go").touch()
        await sandbox.catch_up(at_once=True)
        await job.wait()
        assert ("Passed" in sandbox.read_job(job)) == (end == "true")
        assert await output(sandbox, "cat a; test ! -e deleted") == "the user's edit\n"
        assert ("dropped the change" in sandbox.with_news("")) == (end != "true")
    assert contents(workspace) == wanted | dict.fromkeys(("other", "go", "last"), b"")


async def test_a_job_cannot_stash_the_users_edits(backend, tmp_path, workspace):
    async with with_hook(tmp_path, workspace) as sandbox:
        command = "cat $TMPDIR/fifo; git stash; echo >$TMPDIR/fifo; cat $TMPDIR/fifo; git stash pop"
        job = await sandbox.start_job(Script.of("bash", "-c", command), "baseline", "r/c")
        await output(sandbox, "echo >$TMPDIR/fifo; cat $TMPDIR/fifo")
        await asyncio.to_thread(Path(sandbox.temp, "fifo").write_text, "")
        await job.wait()
        await sandbox.catch_up(at_once=True)
        assert contents(workspace) == UNSTAGED
        assert "cannot use the stash" in sandbox.read_job(job)
        await output(sandbox, "git stash && git stash pop")
    assert git(workspace, "stash", "list") == ""


# The steps of `lint-staged --no-stash`, which leaves its patch behind even if it succeeds.
LINT_STAGED = "$(git rev-parse --absolute-git-dir)/lint-staged_unstaged.patch"
HIDE = f"git diff --output {LINT_STAGED}; git restore a"


@pytest.mark.parametrize("has_job", [False, True])
async def test_a_terminated_lint_staged_loses_no_edit(surface, tmp_path, workspace, has_job):
    async with with_hook(tmp_path, workspace) as sandbox:
        if has_job:
            await sandbox.start_job(Script.of("sleep", "600"), "server", "r/c")
        for _ in range(2):
            said = (await sh(sandbox, HIDE)).output
            assert contents(workspace) == UNSTAGED
            assert "lint-staged had not put back" in said
            await output(sandbox, "touch b")
            (workspace / "b").unlink()
            await output(sandbox, f"{HIDE}; sleep 0.05; git apply {LINT_STAGED}; touch b")
            assert contents(workspace) == UNSTAGED | {"b": b""}
            (workspace / "b").unlink()


@pytest.mark.parametrize("has_job", [False, True])
async def test_a_patch_that_lint_staged_cannot_apply_loses_no_edit(
    surface, tmp_path, workspace, has_job
):
    """A formatter has rewritten the file, so git reads the patch and applies none of it."""
    async with with_hook(tmp_path, workspace) as sandbox:
        if has_job:
            await sandbox.start_job(Script.of("sleep", "600"), "server", "r/c")
        steps = f"{HIDE}; echo formatted > a; sleep 0.05; git apply --3way {LINT_STAGED}"
        assert "lint-staged had not put back" in (await sh(sandbox, steps)).output
        assert contents(workspace) == UNSTAGED


async def test_a_jobs_lint_staged_loses_no_edit_where_reads_are_not_recorded(
    backend, tmp_path, workspace, monkeypatch
):
    monkeypatch.setattr("remit.workspace.stage.set_aside._records_reads", lambda _: False)
    async with with_hook(tmp_path, workspace) as sandbox:
        job = await sandbox.start_job(Script.of("bash", "-c", HIDE), "lint", "r/c")
        await job.wait()
        await sandbox.catch_up(at_once=True)
    assert contents(workspace) == UNSTAGED


@pytest.mark.parametrize("pause", ["true", "echo >$TMPDIR/fifo; cat $TMPDIR/go"])
async def test_a_jobs_lint_staged_that_begins_during_a_batch_loses_no_edit(
    backend, tmp_path, workspace, monkeypatch, pause
):
    """With a pause, the batch sees the patch, and the edits are hidden only after that."""
    async with with_hook(tmp_path, workspace) as sandbox:
        steps = HIDE.replace(";", f"; {pause};")
        command = f"cat $TMPDIR/fifo; {steps}; touch $TMPDIR/hidden; echo >$TMPDIR/fifo; sleep 600"
        await sandbox.start_job(Script.of("bash", "-c", command), "lint", "r/c")
        differences, fifo = Mirror.differences, Path(sandbox.temp, "fifo")
        os.mkfifo(go := Path(sandbox.temp, "go"))

        def until_hidden(_seconds):
            if not Path(sandbox.temp, "hidden").exists():
                go.write_text("")
                fifo.read_text()

        def overtaken(*arguments, **options):
            monkeypatch.setattr(Mirror, "differences", differences)
            fifo.write_text("")
            fifo.read_text()
            return differences(*arguments, **options)

        monkeypatch.setattr(Mirror, "differences", overtaken)
        monkeypatch.setattr(surfacing, "time", SimpleNamespace(sleep=until_hidden))
        await sandbox.catch_up(at_once=True)
        until_hidden(0)
        await sandbox.catch_up(at_once=True)
    assert contents(workspace) == UNSTAGED
