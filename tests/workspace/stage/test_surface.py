"""A command runs once, and gets the same from an overlay as from a mirror."""

import asyncio
import os
import subprocess
from functools import partial
from pathlib import Path

import pytest
from support.files import write_tree
from support.repositories import contents, repository
from support.sandboxing import BACKENDS, SECRET, SandboxError, driving, opened, output, sh

from remit.policy.shell import Script
from remit.sandbox.inside.renames import MOVING
from remit.workspace.stage import mirror_scan
from remit.workspace.stage.mirror import Mirror
from remit.workspace.stage.surface import Surface

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Edit", "Bash"]


async def test_a_command_that_prints_a_rename_error_runs_once(surface, tmp_path, workspace):
    write_tree(workspace, {"log": "Invalid cross-device link\n"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        (large := Path(sandbox.temp, "large")).write_bytes(bytes(2 << 20))
        command = "cat log; echo ran >> $TMPDIR/count; touch $TMPDIR/large"
        assert await output(sandbox, command) == "Invalid cross-device link\n"
        assert Path(sandbox.temp, "count").read_text() == "ran\n"
        assert large.stat().st_size == 2 << 20


@pytest.mark.parametrize(
    "command",
    [
        "git mv pkg pkg2 2>/dev/null",
        "mv pkg/sub/../../pkg pkg2",
        'python3 -c \'import os; os.rename("pkg", "pkg2")\'',
        'cd .git; python3 -c \'import os; d = os.open("..", 0); '
        'os.rename("pkg/", "pkg2", src_dir_fd=d, dst_dir_fd=d)\'',
    ],
)
async def test_a_folder_can_be_renamed(surface, tmp_path, workspace, command):
    repository(workspace, {"pkg/a": "a", "pkg/sub/b": "b"})
    (workspace / "pkg/sub").chmod(0o750)
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert await output(sandbox, command) == ""
    assert contents(workspace) == {"pkg2/a": b"a", "pkg2/sub/b": b"b"}
    assert sorted(os.listdir(workspace)) == [".git", "pkg2"]
    assert (workspace / "pkg2/sub").stat().st_mode & 0o777 == 0o750


async def test_no_process_loses_its_folder_to_a_rename(surface, tmp_path, workspace):
    write_tree(workspace, {"pkg/a": "a", "pkg/sub/b": "b"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        said = await output(sandbox, "cd pkg/sub; mv ../../pkg ../../new; cat b")
    is_refused = surface == "overlay"
    assert "\nb\n[sandbox: a folder cannot be renamed" in said if is_refused else said == "b"
    top = "pkg" if is_refused else "new"
    assert contents(workspace) == {f"{top}/a": b"a", f"{top}/sub/b": b"b"}


@pytest.mark.parametrize("surface", ["overlay"], indirect=True)
async def test_a_failed_rename_changes_nothing_and_no_kill_stops_the_next(
    surface, tmp_path, workspace
):
    write_tree(workspace, {"a/x": "x", "b/y": "y"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        ran = await sh(sandbox, "stat -f -c %T .; mv -T a b")
        assert ran.output.startswith("overlay") and "not empty" in ran.output
        assert ran.settled.changed == ()
        await output(sandbox, 'kill -9 1; python3 -c \'import os; os.rename("a", "c")\'')
    assert contents(workspace) == {"c/x": b"x", "b/y": b"y"}


@pytest.mark.parametrize("surface", ["overlay"], indirect=True)
async def test_a_rename_that_was_cut_short_never_lands(surface, tmp_path, workspace):
    write_tree(workspace, {"a/x": "x", "a/y": "y"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        ran = await sh(sandbox, f"mkdir {MOVING}0; mv a/x {MOVING}0")
    assert "stopped halfway through moving a folder" in ran.output
    assert contents(workspace) == {"a/x": b"x", "a/y": b"y"}


async def test_folders_and_links_have_their_real_times(surface, tmp_path, workspace):
    write_tree(workspace, {"built/deep/a": "a", "secret/.env": SECRET})
    (workspace / "link").symlink_to("built")
    names = ("built", "built/deep", "secret", "link")
    async with opened(tmp_path, tools=["Read", "Bash"]) as sandbox:
        for seconds in (1000, 2000, 2000):
            for name in names:
                os.utime(workspace / name, (seconds, seconds), follow_symlinks=False)
            ran = await output(sandbox, f"stat -c %Y {' '.join(names)}; touch built")
            assert ran.partition("[sandbox")[0].split() == [str(seconds)] * len(names)


async def test_a_secret_that_is_saved_meanwhile_stays_unseen(
    surface, tmp_path, workspace, meanwhile
):
    write_tree(workspace, {"svc/main.py": ""})
    command = "cat svc/.env 2>&- | tee -a copy $TMPDIR/copy $TMPDIR/d/notes; echo once >> log"
    async with opened(tmp_path, tools=CODER) as sandbox:
        write_tree(Path(sandbox.temp), {"d/notes": "", "untouched/a": "a"})
        meanwhile(lambda: write_tree(workspace, {"svc/.env": SECRET}))
        if surface == "overlay":
            with pytest.raises(SandboxError, match=r"output is withheld.* Run it again"):
                await sh(sandbox, command)
            assert contents(Path(sandbox.temp)) == {"untouched/a": b"a"}
            assert os.listdir(workspace) == ["svc"]
        assert SECRET not in (await sh(sandbox, command)).output
    assert (workspace / "copy").read_text() == "" and (workspace / "log").read_text() == "once\n"


async def test_a_hook_can_name_the_projects_virtualenv(surface, tmp_path, workspace):
    repository(workspace, {".gitignore": ".venv\n"})
    hook, program = ".git/hooks/pre-commit", ".venv/bin/lint"
    write_tree(workspace, {hook: f"#!/bin/sh\n{workspace}/{program}", program: "echo linted"})
    for path in (hook, program):
        (workspace / path).chmod(0o755)
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert await output(sandbox, "git commit -q --allow-empty -m x") == "linted\n"


async def test_a_cancelled_command_keeps_what_it_wrote(surface, tmp_path, workspace):
    async with opened(tmp_path, tools=CODER) as sandbox:
        os.mkfifo(fifo := f"{sandbox.temp}/fifo")
        running = asyncio.create_task(sh(sandbox, f"echo half > a; sleep 600 > {fifo}"))
        with await asyncio.to_thread(open, fifo, "rb", 0):
            running.cancel()
            await asyncio.sleep(0)
            running.cancel()
            await asyncio.wait([running])
        assert running.cancelled() and contents(workspace) == {"a": b"half\n"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_the_user_could_not_do_fails_and_the_rest_is_kept(backend):
    if os.getuid() != 0:
        pytest.skip("needs to be run as root")
    with driving("ordinary") as driver:
        site = driver.site({"workspace/app.py": "old\n", "workspace/build/mine": ""})
        write_tree(workspace := site / "workspace", {"build/roots/out": "", "theirs": "1\n"})
        command = "echo new > app.py; rm -rf build/*; echo $?; echo 2 >> theirs; echo passed"
        said = driver.run(backend, site, command, tools=CODER).output
        assert "rm: cannot remove 'build/roots/out': Permission denied\n1\n" in said
        assert said.endswith("theirs: Permission denied\npassed\n")
        assert contents(workspace) == {"app.py": b"new\n", "build/roots/out": b"", "theirs": b"1\n"}
        assert driver.run(backend, site, "ls build", tools=CODER).output == "roots\n"
        for name in ("theirs", "build/roots"):
            (workspace / name).chmod(0o777)
        said = driver.run(backend, site, "touch theirs build/roots", tools=CODER).output
        assert "build/roots, theirs: its time did not change (it is another user's)" in said
        assert driver.run(backend, site, "touch build/roots/new", tools=CODER).output == ""


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_ordinary_user_gets_the_same(backend):
    secrets = ("home/tools/lib/.env", "home/.asdf/installs/rust/1/credentials.toml")
    secrets += ("home/.asdf/installs/python/3/envs/other/a", "workspace/.config/gh/hosts.yml")
    files = {"workspace/pkg/closed/a": "1\n", "home/tools/lib/data": "data\n"}
    files |= dict.fromkeys(("home/tools/bin/tool", "home/.asdf/shims/tool"), "")
    with driving("ordinary") as driver:
        site = driver.site(files | dict.fromkeys(secrets, SECRET))
        programs = [f"{site}/home/tools/bin", f"{site}/home/.asdf/shims"]
        run = partial(driver.run, backend, site, tools=CODER, programs=programs)
        said = run(f"cd {site}; cat home/tools/lib/data {' '.join(secrets)}").output
        assert said.startswith("data\n") and said.count("cat: ") == len(secrets)
        (closed := site / "workspace/pkg/closed").chmod(0o555)
        assert "Permission denied" in run("touch pkg/closed/b").output
        (closed / "a").write_text(f"root {site}/workspace/public\n")
        assert run(f"grep -c 'root {site}/workspace/public' pkg/closed/a").output == "1\n"
        rename = '$PYTHON -I -S -c \'import os; os.rename("pkg", "new")\'; ls new/closed'
        assert run(rename).output.startswith("a\n")


BUSY = """
import itertools, os
log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for number in itertools.count():
    os.write(log, b"%d\\n" % number)
    os.makedirs(folder := f"out/{number % 3}.new", exist_ok=True)
    open(f"{folder}/file", "w").write(str(number))
    os.rename(f"{folder}/file", f"out/{number % 5}")
    os.rmdir(folder)
    if os.path.exists("stop"):
        break
print(number)
"""


async def test_a_busy_job_loses_no_write_to_the_settling_of_its_changes(
    backend, tmp_path, workspace
):
    write_tree(workspace, {"busy.py": BUSY})
    async with opened(tmp_path, tools=CODER) as sandbox:
        job = await sandbox.start_job(Script.of("python3", "busy.py"), "", "run/job")
        await output(sandbox, "until test -e out/4; do sleep 0.02; done")
        for number in range(25):
            write_tree(workspace, {"out/mine": str(number)})
            await sandbox.catch_up(at_once=True)
        await output(sandbox, "touch stop")
        await job.wait()
        await sandbox.catch_up(at_once=True)
        last = int(sandbox.read_job(job))
        assert "dropped" not in sandbox.with_news("")
    assert (workspace / "log").read_text().split() == [*map(str, range(last + 1))]
    wanted = {str(n % 5): str(n).encode() for n in range(last - 4, last + 1)}
    assert contents(workspace / "out") == wanted | {"mine": b"24"}
    assert sorted(os.listdir(workspace / "out")) == [*"01234", "mine"]


@pytest.mark.parametrize(
    ("made", "then", "left"),
    [
        ("echo 1 > lock", "rm lock", ["old"]),
        ("mkdir -p work/in; echo 1 > work/in/part", "rm -r work", ["old"]),
        ("echo 1 > old", "mv old new", ["new"]),
        ("mkdir work; echo 1 > work/part", "rm -r work; echo 1 > work", ["old", "work"]),
    ],
)
async def test_what_a_job_removes_while_its_changes_land_is_not_put_back(
    backend, tmp_path, workspace, monkeypatch, made, then, left
):
    out, show = write_tree(workspace / "out", {"old": "old"}), Mirror.show

    def after_the_job_has_gone_on(mirror, *arguments):
        if mirror.handed:
            monkeypatch.setattr(Mirror, "show", show)
            subprocess.run(["sh", "-c", then], cwd=f"{mirror.prefix}{out}", check=True)
        show(mirror, *arguments)

    monkeypatch.setattr(Mirror, "show", after_the_job_has_gone_on)
    async with opened(tmp_path, tools=CODER) as sandbox:
        await sandbox.start_job(Script.of("sleep", "600"), "", "run/job")
        await output(sandbox, f"cd out; {made}")
        assert (await output(sandbox, "ls -p out")).split() == left
        assert "dropped" not in sandbox.with_news("")
    assert sorted(os.listdir(out)) == sorted(contents(out)) == left


@pytest.mark.parametrize("then", ["rm in/a", "mv in elsewhere"])
async def test_such_a_removal_spares_an_edit_that_the_job_never_saw(
    backend, tmp_path, workspace, monkeypatch, then
):
    out, show, look = write_tree(workspace / "out", {"in/a": ""}), Mirror.show, Surface._look_again

    async def after_the_user_has_edited(surface):
        if (out / "in/a").read_text() == "landed\n":
            (out / "in/a").write_text("mine")
            monkeypatch.setattr(Surface, "_look_again", look)
            monkeypatch.setattr(Mirror, "show", after_the_job_has_gone_on)
        await look(surface)

    def after_the_job_has_gone_on(mirror, *arguments):
        monkeypatch.setattr(Mirror, "show", show)
        subprocess.run(["sh", "-c", then], cwd=f"{mirror.prefix}{out}", check=True)
        show(mirror, *arguments)

    monkeypatch.setattr(Surface, "_look_again", after_the_user_has_edited)
    async with opened(tmp_path, tools=CODER) as sandbox:
        await sandbox.start_job(Script.of("sleep", "600"), "", "run/job")
        await output(sandbox, "echo landed > out/in/a")
        assert await output(sandbox, "cat out/in/a") == "mine"
    assert (out / "in/a").read_text() == "mine"


async def test_a_folder_that_is_away_just_as_it_is_looked_at_still_lands(
    backend, tmp_path, workspace, monkeypatch
):
    look, show, places = mirror_scan.opened_up, Mirror.show, []

    def while_it_is_away(cursor, place):
        if place.endswith("/new") and not places:
            os.rmdir(place)
            places.append(place)
        return look(cursor, place)

    def when_it_is_back(*arguments):
        if places:
            monkeypatch.setattr(Mirror, "show", show)
            os.mkdir(places[0])
        show(*arguments)

    monkeypatch.setattr(mirror_scan, "opened_up", while_it_is_away)
    monkeypatch.setattr(Mirror, "show", when_it_is_back)
    async with opened(tmp_path, tools=CODER) as sandbox:
        await sandbox.start_job(Script.of("sleep", "600"), "", "run/job")
        await output(sandbox, "mkdir new")
        await output(sandbox, "test -d new")
    assert places and (workspace / "new").is_dir()


@pytest.mark.parametrize("meanwhile", ["true", "echo 1 > new"])
async def test_a_folder_that_is_briefly_something_else_lands_whole(
    backend, tmp_path, workspace, monkeypatch, meanwhile
):
    look = mirror_scan.opened_up

    def while_it_is_away(cursor, place):
        if not place.endswith("/new"):
            return look(cursor, place)
        monkeypatch.setattr(mirror_scan, "opened_up", look)
        job = partial(subprocess.run, shell=True, cwd=os.path.dirname(place), check=True)
        job(f"rm -r new; {meanwhile}")
        found = look(cursor, place)
        comebacks.append(partial(job, "rm -f new; mkdir new; echo 2 > new/a"))
        return found

    def and_then_back(*arguments):
        changed(*arguments)
        while comebacks:
            comebacks.pop()()

    changed, comebacks = mirror_scan.Scan._changed, []
    write_tree(workspace, {"new": "a file"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        await sandbox.start_job(Script.of("sleep", "600"), "", "run/job")
        monkeypatch.setattr(mirror_scan, "opened_up", while_it_is_away)
        monkeypatch.setattr(mirror_scan.Scan, "_changed", and_then_back)
        assert "dropped" not in await output(sandbox, "rm new; mkdir new")
    assert contents(workspace) == {"new/a": b"2\n"}
