"""A private copy as a layer over the workspace: its patch, and kills while it takes changes."""

import itertools
import shutil
from functools import partial

import pytest
from support.files import write_tree
from support.kills import killed_at
from support.repositories import contents, git, repository
from support.sandboxing import SECRET, opened, output, snapshot
from support.trees import changes_between, picture

from remit.workspace.changes import Store
from remit.workspace.changes.sieve import Sieve
from remit.workspace.stage.copies import Copy

FILES = ["edited", "deleted", "program", "to-folder", "gone/a", "gone/b/c", "to-file/a", "kept/a"]
EVERY_KIND = (
    "echo new >> edited; rm -r deleted gone to-folder to-file; chmod +x program;"
    r"mkdir -p to-folder new/a; echo x | tee to-folder/a to-file > 'new/a/né w'; ln -s edited link;"
    r"printf '\0\1' > binary"
)


def copy_in(folder):
    with Copy.making(path := f"{folder}/state/copies/run/d.copy", f"{folder}/workspace"):
        pass
    return Copy(path)


def put_on(copy, store, changes):
    with store.locked():
        store.commit("r/c", (), copy.edits(Sieve(changes, [copy.layer]).changes.values()))


@pytest.fixture
def on_copy(surface, tmp_path, workspace):
    def open_it():
        copy = copy_in(tmp_path)
        return opened(tmp_path, {"copy": copy.folder}, tools=["Read", "Write", "Bash"], copy=True)

    return open_it


@pytest.mark.anyio
async def test_git_and_the_store_apply_every_kind_of_change(on_copy, tmp_path, workspace):
    before = picture(repository(workspace, dict.fromkeys(FILES, "old\n")))
    twin = shutil.copytree(workspace, tmp_path / "twin")
    async with on_copy() as sandbox:
        await output(sandbox, EVERY_KIND)
        listed = await output(sandbox, r"find . -name .git -prune -o ! -type d -printf '%P\n'")
        patch, changes = await sandbox.patch(), sandbox.stage.copy.changes()
    assert picture(workspace) == before
    git(twin, "apply", given=patch)
    assert Store(tmp_path / "state").apply("run/apply", changes).refused == {}
    assert contents(workspace) == contents(twin)
    assert sorted(contents(twin)) == sorted(listed.splitlines())
    assert contents(twin)["program"] == b"*old\n" and contents(twin)["binary"] == b"\0\1"


@pytest.mark.anyio
async def test_a_patch_is_against_what_the_agent_first_changed(on_copy, workspace):
    write_tree(workspace, {"a": "1\n", "b": "1\n", ".env": SECRET})
    async with on_copy() as sandbox:
        await output(sandbox, "echo 2 > a")
        write_tree(workspace, {"a": "the user's\n", "b": "the user's\n"})
        assert await output(sandbox, "cat a b; ls -A; echo 3 > a") == "2\nthe user's\na\nb\n"
        assert (await sandbox.patch()).endswith("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+3\n")
        await output(sandbox, "echo 1 > a")
        assert await sandbox.patch() == ""


@pytest.mark.anyio
async def test_what_git_ignores_is_named_and_caches_are_not(on_copy, workspace):
    repository(workspace, {".gitignore": "dist\n", "dist/tracked": "old\n"})
    async with on_copy() as sandbox:
        await output(sandbox, "mkdir __pycache__; echo x | tee dist/{tracked,new} __pycache__/a")
        patch = await sandbox.patch()
    assert patch.startswith("# Changed on the copy, and not in this patch:\n#   dist/\ndiff --git")
    assert patch.count("diff --git") == 1 and "b/dist/tracked" in patch


@pytest.mark.anyio
async def test_a_copy_stores_only_what_differs(on_copy, tmp_path, workspace):
    write_tree(workspace, {f"src/{number}": "x" for number in range(50)})
    async with on_copy() as sandbox:
        await output(sandbox, "cat src/* > /dev/null; echo y > src/7")
    stored = contents(tmp_path / "state/copies/run/d.copy")
    assert sorted(stored) == ["before/src/7", "copy.json", "files/src/7"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_leaves_all_of_a_commands_changes_or_none(tmp_path):
    patches = []
    for count in itertools.count():
        folder = tmp_path / str(count)
        real = write_tree(folder / "workspace", dict.fromkeys(["a", "b", "d/c", "e"], "old\n"))
        stage = write_tree(folder / "stage", dict.fromkeys(["a", "d", "e/f"], "new\n"))
        copy, changes, before = (
            copy_in(folder),
            changes_between(real, stage, move=True),
            picture(real),
        )
        killed = killed_at(count, partial(put_on, copy, Store(folder / "state"), changes))
        killed_at(count % 7, copy.changes)
        patches.append(copy.patch())
        assert picture(real) == before
        if not killed:
            break
    assert set(patches) == {"", patches[-1]} and patches[-1].count("diff --git") == 6
    assert len(patches) > 20


@pytest.mark.anyio
async def test_times_and_hard_links_stay_on_the_copy(on_copy, tmp_path, workspace):
    write_tree(workspace, {"a": "a", "deps/x": ""})
    before = snapshot(workspace)
    async with on_copy() as sandbox:
        assert await output(sandbox, "touch -d @5 deps .") == ""
        assert await output(sandbox, "stat -c %Y deps .") == "5\n5\n"
        assert not await sandbox.patch()
        assert "hard links become separate copies: a, b" in await output(sandbox, "ln a b")
    assert snapshot(workspace) == before


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("folder", "manifest"),
    [
        ("node_modules/p", "package.json"),
        ("node_modules/@scope/p", "package.json"),
        ("env/lib/site-packages/p", "__init__.py"),
    ],
)
async def test_the_model_is_told_when_the_user_installs_over_its_package(
    on_copy, workspace, folder, manifest
):
    def install(version, code):
        shutil.rmtree(workspace / folder, ignore_errors=True)
        write_tree(workspace / folder, {manifest: f"{version}\n", "code": f"{code}\n"})

    own = f"rm -r {folder}; mkdir {folder}; cd {folder}; echo 2 > {manifest}; echo old > code"
    install(1, "old")
    async with on_copy() as sandbox:
        await output(sandbox, own)
        write_tree(workspace / folder, {"__pycache__/a.pyc": ""})
        assert await output(sandbox, f"cat {folder}/code") == "old\n"
        install(3, "new")
        await sandbox.follow_user()
        told = await output(sandbox, f"cat {folder}/code")
        assert told.startswith("old\n") and f"removed {folder} since" in told
        assert await output(sandbox, "true") == ""
        assert await output(sandbox, own) == ""
        assert not sandbox.stage.copy.mixed_packages()
        assert await output(sandbox, f"cat {folder}/code") == "old\n"
