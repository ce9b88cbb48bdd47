"""A kill at any step of landing leaves all or nothing, and no lock once Remit has recovered."""

import itertools
import os
import shutil
import signal
import subprocess
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
from support.git_twins import shell, state
from support.kills import killed_at
from support.repositories import contents
from support.sandboxing import opened, sh

from remit.workspace.changes import Change, Stamp, Store, watchdog
from remit.workspace.git import landing

pytestmark = pytest.mark.anyio
SETUP = """git remote add origin https://git.example/r; git pack-refs --all
for f in a b src/c; do echo x >>$f; git stash -qm $f; done"""
# This changes every kind of thing that can land.
EVERYTHING = """git branch -qD topic; git switch -qc feat; git config branch.feat.remote origin
git stash drop -q 'stash@{1}'; git commit -q --allow-empty -m x; git merge release; true"""


@pytest.fixture(autouse=True)
def with_watchdog(monkeypatch):
    """As in a power cut, nothing outlives the kill, unless a test calls this."""
    real = watchdog.recovering_if_killed
    monkeypatch.setattr(watchdog, "recovering_if_killed", lambda home: nullcontext())
    return lambda: monkeypatch.setattr(watchdog, "recovering_if_killed", real)


@pytest.fixture
async def scene(tmp_path, usual):
    """Puts the repository back, and gives the work that lands one command's changes in it."""
    repo, store = usual(tmp_path / "workspace"), Store(tmp_path / "state")
    shell(repo, SETUP)
    shutil.copytree(repo, tmp_path / "before")
    async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
        held = sandbox.stage.waiting((await sh(sandbox, EVERYTHING)).settled.held[0])
        [change] = (shutil.copytree(each, tmp_path / "change") for each in held.git)

    def begin():
        shutil.rmtree(repo)
        shutil.copytree(tmp_path / "before", repo)
        files = [Change(str(repo / "b"), b"new\n", Stamp.of((repo / "b").stat()))]
        return lambda: store.apply("run/call", files, [str(change)])

    before = state(repo)
    begin()()
    return repo, store, begin, (before, state(repo))


def check(repo, store, ends):
    store.recover()
    leftovers = [p for p in (repo / ".git").rglob("*") if p.suffix in (".lock", ".remit", ".new")]
    assert leftovers == []
    assert state(repo) in ends


async def test_a_kill_before_each_write_or_git_command(scene):
    repo, store, begin, ends = scene
    assert ends[0] != ends[1]
    for count in itertools.count():
        was_killed = killed_at(count, begin(), near=str(repo))
        check(repo, store, ends)
        if not was_killed:
            break
    assert count > 25 and state(repo) == ends[1]


async def test_the_index_is_unlocked_though_remit_never_runs_again(
    scene, monkeypatch, with_watchdog, tmp_path
):
    repo, store, begin, ends = scene
    # As if Remit ran from a script in a folder to which an agent has written.
    (tmp_path / "json.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    with_watchdog()
    monkeypatch.setattr(landing, "_swap_progress", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert killed_at(-1, begin())
    deadline = time.monotonic() + 60
    while store.is_unsettled() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not os.path.lexists(repo / ".git/index.lock")
    assert state(repo) == ends[0]


async def test_the_locks_of_a_git_that_was_killed_with_remit_are_removed(scene, monkeypatch):
    repo, store, begin, ends = scene
    work, run = begin(), subprocess.run

    def dying(command, **options):
        """Git has taken its locks when it answers `prepare`."""
        if b"commit\n" not in (options["input"] or b""):
            return run(command, **options)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        git = subprocess.Popen(command, cwd=options["cwd"], env=options["env"], **pipes)
        git.stdin.write(options["input"].replace(b"commit\n", b"prepare\n"))
        git.stdin.flush()
        assert [git.stdout.readline() for _ in range(2)][-1] == b"prepare: ok\n"
        git.kill()
        return os.kill(os.getpid(), signal.SIGKILL)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", dying)
        assert killed_at(-1, work)
    assert (repo / ".git/packed-refs.lock").exists()
    check(repo, store, ends[:1])


async def test_what_the_user_has_built_on_since_the_kill_stands(scene, monkeypatch):
    repo, store, begin, _ = scene
    with monkeypatch.context() as patch:
        patch.setattr(Store, "_file", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        assert killed_at(-1, begin())
    shell(repo, "echo mine >both; git commit -qam mine")
    built = state(repo)
    check(repo, store, [built])
    assert len(store.records("run")) == 2


async def test_a_kill_while_a_repository_is_deleted(tmp_path, usual):
    repo, store = usual(tmp_path / "workspace"), Store(tmp_path / "state")
    shell(repo, "git init -q --template= lib; git -C lib commit -q --allow-empty -m mine")
    lib = repo / "lib"
    async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
        held = sandbox.stage.waiting((await sh(sandbox, "rm -rf lib")).settled.held[0])
        [change] = (shutil.copytree(each, tmp_path / "change") for each in held.git)
    before = contents(lib / ".git")
    for count in itertools.count():
        was_killed = killed_at(count, lambda: store.apply("run/call", [], [str(change)]))
        store.recover()
        if not lib.exists():
            break
        assert was_killed and os.listdir(lib) == [".git"] and contents(lib / ".git") == before
    assert count > 25 and len(before) > 4
    assert contents(Path(store.records("run")[-1].git[0], "removed")) == before
