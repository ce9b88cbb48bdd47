"""What a command can read and write, on each backend."""

import os

import pytest
from support.files import write_tree
from support.sandboxing import (
    BACKENDS,
    SECRET,
    opened,
    output,
    sh,
    snapshot,
    working,
)

from remit.sandbox.backends import bubblewrap
from remit.workspace.sandboxes import SandboxError
from remit.workspace.stage.surface import Surface

pytestmark = pytest.mark.anyio


async def test_the_profile_is_fresh_for_each_command(backend, tmp_path, workspace):
    async with opened(tmp_path) as sandbox:
        await output(sandbox, "echo kept > $TMPDIR/note")
        write_tree(workspace, {"sub/.env": SECRET, "sub/new": "new\n"})
        said = (await sh(sandbox, "cat $TMPDIR/note sub/new sub/.env")).output
    assert said.startswith("kept\nnew\n")
    assert SECRET not in said
    assert "hidden as a likely secret" in said


async def test_a_hidden_file_stays_hidden_when_the_host_replaces_it(backend, tmp_path, workspace):
    write_tree(workspace, {".env": SECRET, "a": "visible\n"})
    async with opened(tmp_path) as sandbox:
        server = await sandbox.spawn(["bash", "-c", "read; cat a .env"])
        (write_tree(workspace, {"next": SECRET}) / "next").rename(workspace / ".env")
        server.stdin.write(b"\n")
        assert await server.stdout.read() == b"visible\n"
        assert await server.wait() == 1


async def test_a_folder_swapped_for_a_link_opens_nothing(surface, tmp_path, workspace, monkeypatch):
    write_tree(tmp_path, {"workspace/src/a": "", "home/a": SECRET})
    plan = Surface.plan

    async def plan_then_swap(self):
        await plan(self)
        if not (workspace / "old").exists():
            (workspace / "src").rename(workspace / "old")
            (workspace / "src").symlink_to(tmp_path / "home")

    monkeypatch.setattr(Surface, "plan", plan_then_swap)
    async with opened(tmp_path, tools=["Bash", "Read(src/**)"]) as sandbox:
        if surface == "overlay":
            with pytest.raises(SandboxError, match="withheld"):
                await sh(sandbox, "cat src/a")
        said = await sh(sandbox, "cat src/a")
    assert said.exit_code == 1 and SECRET not in said.output


@pytest.mark.parametrize(
    ("named", "target"), [("tools/bin", "../.env"), ("../home/shared/bin", "../.aws")]
)
async def test_a_link_in_a_named_path_opens_nothing(backend, tmp_path, workspace, named, target):
    write_tree(tmp_path, {"workspace/.env": SECRET, "home/.aws/config": SECRET})
    (workspace / named).mkdir(parents=True)
    async with opened(
        tmp_path, tools=["Bash", "Write", "Write(~/shared)"], path=[named]
    ) as sandbox:
        (workspace / named).rmdir()
        (workspace / named).symlink_to(target)
        with pytest.raises(SandboxError, match=f"'{named}' is a link"):
            await sh(sandbox, "cat .env ../home/.aws/config")


async def test_a_named_link_to_what_is_readable_anyway_works(backend, tmp_path, workspace):
    (write_tree(workspace, {"v2/hello": "#!/bin/sh\necho hello"}) / "v2/hello").chmod(0o755)
    (workspace / "current").symlink_to("v2")
    async with opened(tmp_path, path=["current"]) as sandbox:
        assert await output(sandbox, "hello") == "hello\n"


async def test_only_named_variables_get_in(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("WANTED", "yes")
    monkeypatch.setenv("OTHER", SECRET)
    async with opened(tmp_path, env=["WANTED", "UNSET"]) as sandbox:
        assert await output(sandbox, "echo $WANTED $OTHER $HOME") == f"yes {sandbox.temp}/.home\n"


async def test_delegations_do_not_see_each_others_temp_folders(backend, tmp_path):
    async with (
        opened(tmp_path) as first,
        opened(tmp_path, read=[os.path.dirname(first.temp)]) as other,
    ):
        await output(first, f"echo {SECRET} > $TMPDIR/note")
        assert SECRET not in (await sh(other, f"cat {first.temp}/note")).output


async def test_scratch_writes_are_kept_from_the_host(surface, tmp_path, workspace):
    write_tree(workspace, {"cache/old": "old\n", "cache/.env": SECRET, "log": "", "a": ""})
    before = snapshot(workspace)
    scratch = ["cache", "log", "build/deep", "~/cache"]
    async with opened(tmp_path, tools=["Bash", "Write"], scratch=scratch) as sandbox:
        await output(sandbox, "echo 1 >> cache/old && echo 2 > log && echo 3 > build/deep/x")
        await output(sandbox, f"echo 4 > {tmp_path}/home/cache/y")
        said = await output(sandbox, "cat cache/old log build/deep/x ../home/cache/y; ls -A cache")
        assert said == "old\n1\n2\n3\n4\nold\n"
        assert sandbox.layers() == ()
    assert snapshot(workspace) == before
    assert not (tmp_path / "home").exists()


async def test_a_backend_refuses_what_it_cannot_enforce(tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("REMIT_SANDBOX", working("bubblewrap"))
    async with opened(tmp_path) as sandbox:
        assert (await sandbox.plan()).backend == "bubblewrap"
        monkeypatch.setattr(bubblewrap, "MOST_MOUNTS", 3)
        with pytest.raises(SandboxError, match="bubblewrap: "):
            await sh(sandbox, "true")


async def test_the_next_backend_takes_a_profile_that_one_refuses(tmp_path, workspace, monkeypatch):
    for name in BACKENDS:
        working(name)
    async with opened(tmp_path) as sandbox:
        assert (await sandbox.plan()).backend == "bubblewrap"
        monkeypatch.setattr(bubblewrap, "MOST_MOUNTS", 3)
        assert (await sandbox.plan()).backend == "landlock"
