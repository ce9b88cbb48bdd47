"""Times of folders, hard links, modes and access lists land as in a shell, or fail aloud."""

import asyncio
import errno
import os
import struct

import pytest
from support.files import write_tree
from support.repositories import contents, repository
from support.sandboxing import opened, output, sh

from remit.policy.shell import Script

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Edit", "Bash"]
OLD = 1_000_000_000
# The owner and this user by name may do all, the group may read, and others nothing.
ENTRIES = [(1, 7, -1), (2, 7, os.getuid()), (4, 5, -1), (16, 7, -1), (32, 0, -1)]
ACCESS_LIST = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in ENTRIES)


def aged(workspace, *names):
    for name in names:
        os.utime(workspace / name, (OLD, OLD))


def times(workspace, *names):
    return [int((workspace / name).stat().st_mtime) for name in names]


async def test_a_folder_gets_the_time_that_a_command_gave_it(surface, tmp_path, workspace):
    write_tree(workspace, {f"{name}/x": "" for name in ("a", "b", "c", "idle")})
    aged(workspace, ".", "a", "b", "c", "idle")
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert await output(sandbox, "stat -c %Y .; cat a/x") == f"{OLD}\n"
        assert times(workspace, ".", "a") == [OLD, OLD]
        assert await output(sandbox, "touch . a; touch -m b") == ""
        assert min(times(workspace, ".", "a", "b")) > OLD
        assert await output(sandbox, "mkdir new; touch c/y new/y; touch -d @5 c new .") == ""
        assert await output(sandbox, "stat -c %Y c new . idle") == f"5\n5\n5\n{OLD}\n"
    assert times(workspace, "c", "new", ".", "idle") == [5, 5, 5, OLD]


async def test_a_folder_keeps_its_time_unless_all_in_it_lands(
    surface, tmp_path, workspace, meanwhile
):
    write_tree(workspace, {f"{name}/x": "" for name in ("denied", "partly", "shared")})
    aged(workspace, "denied", "partly", "shared")
    deny = ["Write(denied/**)", "Write(denied)", "Edit(denied)", "Write(*.py)"]
    async with opened(tmp_path, tools=["Read", "Write", "Bash"], deny=deny) as sandbox:
        meanwhile((workspace / "shared/users").touch)
        await output(sandbox, "touch partly/a.py; touch -d @5 denied partly shared")
    assert times(workspace, "denied", "partly") == [OLD, OLD]
    assert times(workspace, "shared")[0] > OLD


async def test_times_and_links_land_beside_a_job(backend, tmp_path, workspace):
    write_tree(workspace, {"d/x": "", "idle/x": "", "a": "a"})
    aged(workspace, "idle")
    async with opened(tmp_path, tools=CODER) as sandbox:
        await sandbox.start_job(Script.of("sleep", "600"), "sleep", "run/call")
        for command in ("touch d/y; ln a b", "touch -d @5 d", "true"):
            assert await output(sandbox, command) == ""
    assert times(workspace, "d", "idle") == [5, OLD]
    assert (workspace / "a").samefile(workspace / "b")


async def test_a_folders_time_waits_for_approval_with_the_rest(tmp_path, workspace):
    write_tree(workspace, {"deps/x": ""})
    aged(workspace, "deps")
    async with opened(tmp_path, tools=CODER) as sandbox:
        name, _ = (await sh(sandbox, "touch deps/.env; touch -d @5 deps")).settled.held
        assert times(workspace, "deps") == [OLD]
        sandbox.stage.release(name, "run/call")
    assert times(workspace, "deps") == [5]


async def test_hard_links_land_as_hard_links(surface, tmp_path, workspace):
    repository(workspace, {"a": "a", ".gitignore": "out\n"})
    build = "mkdir -p out; rm -f out/*; echo $RANDOM$RANDOM $PWD > out/x; ln out/x out/y"
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert await output(sandbox, f"ln a b; {build}") == ""
        assert await output(sandbox, build) == ""
        assert (workspace / "a").samefile(workspace / "b")
        assert (workspace / "out/x").samefile(workspace / "out/y")
        assert "other hard links to a did not change" in await output(sandbox, "echo more >> a")


@pytest.mark.parametrize(
    "grant",
    [
        {"tools": ["Read(b)", "Write", "Bash"]},
        {"tools": ["Read", "Write(b)", "Bash"]},
    ],
)
async def test_no_hard_link_joins_a_file_that_a_rule_guards(surface, tmp_path, workspace, grant):
    write_tree(workspace, {} if "Write" in grant["tools"] else {"a": "a"})
    async with opened(tmp_path, **grant) as sandbox:
        said = await output(sandbox, "test -e a || echo a > a; ln a b")
    assert (workspace / "b").stat().st_nlink == 1
    assert "hard links become separate copies: a, b" in said


async def test_a_hard_link_that_is_moved_is_said_to_become_a_copy(surface, tmp_path, workspace):
    write_tree(workspace, {"a": "a", "d/plain": ""})
    for name in ("d/b", "c"):
        os.link(workspace / "a", workspace / name)
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert await output(sandbox, "rm c; echo a > new") == ""
        assert "hard links become separate copies: d/b, e/b]" in await output(sandbox, "mv d e")


async def test_no_hard_link_joins_a_file_that_needs_approval(tmp_path, workspace):
    async with opened(tmp_path, tools=CODER, ask=["Write(a)", "Edit(a)"]) as sandbox:
        name, _ = (await sh(sandbox, "echo a > a; ln a b")).settled.held
        sandbox.stage.release(name, "run/call")
    assert [(workspace / name).stat().st_nlink for name in "ab"] == [1, 1]


async def test_a_mode_that_cannot_land_changes_nothing(surface, tmp_path, workspace):
    write_tree(workspace, {"key": "key", "d/x": ""})
    modes = {name: (workspace / name).stat().st_mode for name in (".", "key", "d")}
    command = "mkdir new; touch new/f d/y; chmod 000 key d new; chmod 711 ."
    async with opened(tmp_path, tools=CODER) as sandbox:
        said = await output(sandbox, command)
    assert "dropped the change to d, key, new/f: its owner could not read it" in said
    assert "dropped the change to .: the mode of that folder cannot change" in said
    assert {name: (workspace / name).stat().st_mode for name in modes} == modes
    assert contents(workspace) == {"key": b"key", "d/x": b"", "d/y": b""}


async def test_what_else_does_not_land_is_said(surface, tmp_path, workspace):
    write_tree(workspace, {"main.c": "", "su": ""})
    aged(workspace, "main.c")
    async with opened(tmp_path, tools=["Read", "Write", "Bash"], deny=["Write(*.c)"]) as sandbox:
        assert "main.c: its time did not change" in await output(sandbox, "touch main.c")
        said = await output(sandbox, "chmod u+s su; true")
        assert "without its set-user-id" in said or "Operation not permitted" in said
        assert "folders deep" in await output(sandbox, f"mkdir -p {'d/' * 180}")


@pytest.mark.parametrize("command", ["echo $$ > app.pid", "rm app.pid"])
async def test_the_pid_file_of_a_running_program_stays(surface, tmp_path, workspace, command):
    running = f"{os.getpid()}\n"
    write_tree(workspace, {"app.pid": running})
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert "app.pid: it names a program that still runs" in await output(sandbox, command)
        assert (workspace / "app.pid").read_text() == running
        assert await output(sandbox, "touch app.pid") == ""
        for stale in ("99999999\n", "1", "no number"):
            write_tree(workspace, {"app.pid": stale})
            assert await output(sandbox, command) == ""
            assert contents(workspace).get("app.pid") != stale.encode()


@pytest.mark.parametrize("command", ["echo new > old", "touch team/new"])
async def test_nothing_lands_without_its_access_list(tmp_path, workspace, monkeypatch, command):
    write_tree(workspace, {"old": "old", "team/x": ""})
    os.setxattr(workspace / "old", "system.posix_acl_access", ACCESS_LIST)
    os.setxattr(workspace / "team", "system.posix_acl_default", ACCESS_LIST)

    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    async with opened(tmp_path, tools=CODER) as sandbox:
        monkeypatch.setattr(os, "setxattr", refuse)
        assert "its access list cannot be set" in await output(sandbox, command)
    assert ((workspace / "old").read_text(), os.listdir(workspace / "team")) == ("old", ["x"])


async def test_new_files_take_on_a_folders_default_access_list(tmp_path, workspace):
    for folder in (plain := tmp_path / "plain", staged := workspace / "team"):
        folder.mkdir()
        os.setxattr(folder, "system.posix_acl_default", ACCESS_LIST)
    command = "mkdir d; touch f d/f own; chmod 600 own; ln -s f link"
    await (await asyncio.create_subprocess_shell(command, cwd=plain)).wait()
    async with opened(tmp_path, tools=CODER) as sandbox:
        await output(sandbox, f"cd team; {command}")

    def rights(path):
        lists = [name for name in os.listxattr(path) if "posix_acl" in name]
        return path.stat().st_mode, {name: os.getxattr(path, name) for name in lists}

    for name in ("d", "f", "d/f", "own"):
        assert rights(staged / name) == rights(plain / name), name
