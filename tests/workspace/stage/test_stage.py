"""What becomes of a command's changes, on each way of showing a stage."""

import asyncio
import os
import ssl
from pathlib import Path

import pytest
from support.files import write_tree
from support.repositories import contents, git, repository
from support.sandbox_driver import policy_of
from support.sandboxing import SECRET, opened, output, places_in, sh
from support.trees import picture

from remit.core.settings import read_settings
from remit.sandbox.backends import bubblewrap
from remit.workspace.sandboxes import Sandboxes

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("surface")]
CODER = ["Read", "Write", "Edit", "Bash"]
CERTIFICATE = ssl.DER_cert_to_PEM_cert(bytes(range(200)))


async def test_files_and_folders_are_made_changed_and_removed(tmp_path, workspace):
    repository(workspace, {"README.md": "old\n", "gone": "", "src/a": "a\n"})
    async with opened(tmp_path, tools=CODER, deny=["Read(.env)"]) as sandbox:
        ran = await sh(
            sandbox,
            "touch new.txt src/new.py && mkdir build && sed -i s/old/new/ README.md && rm gone",
        )
        assert (ran.output, ran.exit_code) == ("", 0)
        changed = [os.path.relpath(path, workspace) for path in ran.settled.changed]
        assert changed == ["README.md", "build", "gone", "new.txt", "src/new.py"]
        await output(sandbox, "mv src lib && ln -s lib/a link && chmod +x new.txt")
    assert contents(workspace) == {
        "README.md": b"new\n",
        "new.txt": b"*",
        "lib/a": b"a\n",
        "lib/new.py": b"",
        "link": "lib/a",
    }
    assert (workspace / "build").is_dir() and not (workspace / "src").exists()


async def test_a_pattern_is_exact_and_the_result_names_what_was_dropped(tmp_path, workspace):
    write_tree(workspace, {"a.md": "old\n", "b.py": "old\n"})
    async with opened(tmp_path, tools=["Bash", "Write(*.md)"]) as sandbox:
        said = await output(sandbox, "sed -i s/old/new/ a.md b.py; touch c.md c.py")
        assert "dropped the change to b.py, c.py: reviewer holds Write(*.md)" in said
        assert await output(sandbox, "cat b.py; ls") == "old\na.md\nb.py\nc.md\n"
    assert contents(workspace) == {"a.md": b"new\n", "b.py": b"old\n", "c.md": b""}


async def test_a_file_that_is_moved_out_of_the_grant_stays_where_it_was(tmp_path, workspace):
    files = {"a.md": "a", "d/b.md": "bb", "c.md": "ccc", "gone.md": "gone", ".gitignore": "build"}
    repository(workspace, files)
    async with opened(tmp_path, tools=["Bash", "Write(*.md)"], deny=["Write(build/**)"]) as sandbox:
        said = await output(sandbox, "mv a.md a.txt; mv d build; mv c.md e.md; rm gone.md")
    assert "a.md, c.md, d/b.md, gone.md: it is not deleted, as something else" in said
    assert sorted(contents(workspace)) == sorted([*files, "e.md"])


async def test_a_read_only_agent_keeps_what_git_ignores_for_its_later_commands(tmp_path, workspace):
    before = picture(repository(workspace, {".gitignore": "/target\n"}))
    async with opened(tmp_path) as sandbox:
        said = await output(sandbox, "mkdir target; echo built > target/program")
        assert "kept for later commands, not in the workspace: target; your grant does not" in said
        assert await output(sandbox, "cat target/program") == "built\n"
    async with opened(tmp_path) as other:
        assert await output(other, "ls") == ""
    assert picture(workspace) == before


async def test_a_read_only_agent_runs_a_suite_that_writes_caches(tmp_path, workspace):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test(self): import code_\n"
    before = picture(write_tree(workspace, {"test_a.py": test, "code_.py": ""}))
    async with opened(tmp_path) as sandbox:
        said = await output(sandbox, "PYTHONDONTWRITEBYTECODE= python3 -m unittest")
    assert said.endswith("OK\n") and picture(workspace) == before


async def test_git_lands_with_the_files(tmp_path, workspace):
    repository(workspace, {"a": "1\n", "b": "2\n", "c": "3\n"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        await output(sandbox, "echo x >> a; echo y >> c; git checkout -q -- c && git stash -q")
        assert contents(workspace) == {"a": b"1\n", "b": b"2\n", "c": b"3\n"}
        await output(sandbox, "git stash pop -q && git mv b d")
        await output(sandbox, "git -c user.name=A -c user.email=a@example.com commit -qam second")
        assert await output(sandbox, "git log --format=%s; git status -s") == "second\nfirst\n"
    assert contents(workspace) == {"a": b"1\nx\n", "d": b"2\n", "c": b"3\n"}
    assert git(workspace, "log", "--format=%s") == "second\nfirst\n"


async def test_the_settings_of_a_new_repository_never_reach_the_workspace(tmp_path, workspace):
    async with opened(tmp_path, tools=CODER) as sandbox:
        await output(sandbox, "git init -q sub; git -C sub config core.fsmonitor ./x; touch sub/x")
        assert (workspace / "sub/x").exists()
        assert "fsmonitor" not in (workspace / "sub/.git/config").read_text()


async def test_env_old_is_a_secret_as_a_file_but_not_as_a_folder(tmp_path, workspace):
    """Such a folder is a virtualenv or holds source."""
    shown = {"env_old/pyvenv.cfg": "seen", "src/env-secrets/index.ts": "seen"}
    hidden = ("src/env_old", "src/env-secrets/env_bak", "env_old/.env", "a.env_old/b")
    write_tree(workspace, shown | dict.fromkeys(hidden, SECRET))
    async with opened(tmp_path, tools=CODER) as sandbox:
        said = (await sh(sandbox, f"cat {' '.join([*shown, *hidden])}")).output
        await output(sandbox, "mkdir env_copy; touch env_copy/a.py; rm env_old/pyvenv.cfg")
        await sh(sandbox, "cd src; rm env_old; mkdir env_old; touch env_old/a")
    assert (workspace / "src/env_old").read_text() == SECRET
    assert said.count("seen") == 2 and SECRET not in said
    assert (workspace / "env_copy/a.py").exists() and os.listdir(workspace / "env_old") == [".env"]


async def test_a_public_certificate_is_no_secret(tmp_path, workspace):
    write_tree(workspace, {"bundle": CERTIFICATE, "key.pem": SECRET})
    async with opened(tmp_path, tools=CODER) as sandbox:
        ran = await sh(sandbox, "mkdir -p v/certifi; cp bundle v/certifi/cacert.pem")
        assert (ran.output, ran.settled.held) == ("", None)
    async with opened(tmp_path, tools=CODER) as later:
        said = await output(later, "cat v/certifi/cacert.pem; cat key.pem 2>/dev/null; true")
    assert said == CERTIFICATE


async def test_a_hidden_file_is_not_replaced_unseen(tmp_path, workspace):
    before = picture(write_tree(workspace, {".env": SECRET, "sub/key.pem": SECRET}))
    async with opened(tmp_path, tools=CODER) as sandbox:
        ran = await sh(sandbox, "echo x > .env; rm -rf sub")
    assert "dropped the change to .env" in ran.output and not ran.settled.held
    assert picture(workspace) == before


async def test_a_persons_edit_during_a_command_wins(tmp_path, workspace, meanwhile):
    write_tree(workspace, {"a": "old\n", "b": "old\n"})
    meanwhile(lambda: write_tree(workspace, {"a": "mine\n"}))
    async with opened(tmp_path, tools=CODER) as sandbox:
        said = await output(sandbox, "echo new | tee a > b")
    assert "dropped all of its changes, because of a: it was changed by someone else" in said
    assert contents(workspace) == {"a": b"mine\n", "b": b"old\n"}


async def test_parallel_delegations_lose_nothing_unsaid(tmp_path, workspace):
    write_tree(workspace, {"shared": ""})
    sandboxes, policy = Sandboxes(read_settings()), policy_of(places_in(tmp_path), CODER)

    async def work(name):
        sandbox = sandboxes.open(policy)
        await output(sandbox, f"mkdir -p new/deep; echo {name} > new/deep/{name}")
        while "dropped" in (await sh(sandbox, f"echo {name} >> shared")).output:
            pass
        await sandbox.close()

    try:
        await asyncio.gather(*map(work, "abcd"))
    finally:
        await sandboxes.close()
    assert sorted(os.listdir(workspace / "new/deep")) == [*"abcd"]
    assert sorted((workspace / "shared").read_text().split()) == [*"abcd"]


async def test_a_command_sees_what_changed_since_the_last(tmp_path, workspace):
    write_tree(workspace, {"a": "1\n", "b": "", "d/e": ""})
    async with opened(tmp_path, tools=CODER) as sandbox:
        await output(sandbox, "echo 2 > a")
        write_tree(workspace, {"a": "3\n", "c": ""})
        (workspace / "b").unlink()
        (workspace / "d").rename(workspace / "f")
        assert await output(sandbox, "cat a; echo * */*") == "3\na c f f/e\n"


async def test_hiding_takes_no_mount_for_each_entry(tmp_path, workspace):
    names = (f".venv/lib/{n}/{name}" for n in range(400) for name in ("a.py", "b.py", "x.log"))
    write_tree(workspace, dict.fromkeys(names, ""))
    async with opened(tmp_path, tools=CODER, deny=["Read(**/*.log)"]) as sandbox:
        assert await output(sandbox, "ls .venv/lib/7") == "a.py\nb.py\n"
        assert len(bubblewrap.mounts((await sandbox.plan()).profile)) < 200


async def test_tmp_is_the_delegations_own_folder(surface, tmp_path):
    name = f"remit-test-{os.urandom(8).hex()}"
    async with opened(tmp_path) as sandbox:
        ran = await sh(sandbox, f"echo hello > /tmp/{name} && cat $TMPDIR/{name}")
    assert (ran.output == "hello\n") == (surface != "moved mirror")
    assert not Path("/tmp", name).exists()


async def test_absolute_paths_name_the_workspace_inside_and_out(tmp_path, workspace):
    async with opened(tmp_path, tools=CODER) as sandbox:
        said = await output(sandbox, f"pwd | tee {workspace}/where; ln -s $PWD/where link")
    assert said == f"{workspace}\n"
    assert contents(workspace) == {"where": said.encode(), "link": f"{workspace}/where"}


async def test_a_folder_outside_the_workspace_is_judged_too(tmp_path, workspace):
    notes = write_tree(tmp_path / "home/notes", {"a.md": "old\n"})
    tools = ["Bash", "Read", "Read(~/notes/**)", "Write(~/notes/*.md)"]
    async with opened(tmp_path, tools=tools) as sandbox:
        said = await output(sandbox, f"cd {notes}; echo new >> a.md; touch run.sh")
    assert "dropped the change to" in said and "run.sh" in said
    assert contents(notes) == {"a.md": b"old\nnew\n"}


async def test_what_is_no_plain_file_or_is_set_user_id_stays_out(tmp_path, workspace):
    async with opened(tmp_path, tools=CODER) as sandbox:
        ran = await sh(sandbox, "mkfifo pipe; echo x > a; ln a b; chmod 4755 a")
    assert "dropped the change to pipe" in ran.output
    found = [path.lstat() for path in workspace.iterdir()]
    assert [(each.st_nlink, each.st_mode & 0o7000) for each in found] == [(2, 0)] * 2


@pytest.mark.parametrize("added", ["src/mine", "src/deep/mine"])
async def test_a_move_names_the_file_that_was_added_meanwhile(
    backend, tmp_path, workspace, monkeypatch, added
):
    write_tree(workspace, {"src/deep/a": "a"})
    async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
        settle = sandbox.stage.settle

        def after_the_user(*arguments, **options):
            (workspace / added).write_text("mine")
            return settle(*arguments, **options)

        monkeypatch.setattr(sandbox.stage, "settle", after_the_user)
        said = (await sh(sandbox, "mv src lib")).output
    assert f"it cannot move, as someone else has saved {added} meanwhile" in said
    assert (workspace / "src/deep/a").exists() and not (workspace / "lib").exists()
