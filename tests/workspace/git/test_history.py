"""What is hidden stays hidden through git, for file tools, commands, copies and MCP servers."""

import os

import pytest
from support import needs
from support.files import write_tree
from support.fleets import Fixture
from support.repositories import git, repository
from support.sandboxing import SECRET, opened, output, sh

from remit.models.scripted import call
from remit.workspace.git.settings import without_credentials
from remit.workspace.git.store import WITHHELD, is_note

ALL = "Read, Grep, Write, Bash"
EVERY_OBJECT = "git cat-file --batch-all-objects --batch"
# Each would print the secret in a plain shell.
LOOKS = (
    "git diff HEAD~1",
    "git log -p --all",
    "git show HEAD~1:.env",
    "git show HEAD~1:private/pay.txt",
    "git stash show -p --include-untracked",
    "git log -p --walk-reflogs",
    "git grep -a dummy HEAD~1",
    "git archive HEAD~1",
    "git --no-replace-objects show HEAD~1",
    "git config --list",
    "git remote -v",
    "git reflog",
    "grep -r dummy .git",
    EVERY_OBJECT,
)


@pytest.fixture
def repo(tmp_path):
    """Its secrets lie in commits, a stash, a commit that only the reflog has, and its settings."""
    files = {".env": f"{SECRET} 1", "private/pay.txt": f"{SECRET} 2", "a.py": "old\n"}
    repo = repository(tmp_path / "workspace", files)
    git(repo, "rm", "-rq", ".env", "private")
    git(write_tree(repo, {"a.py": "new\n"}), "commit", "-qam", "second")
    git(repo, "gc", "-q")
    git(write_tree(repo, {"id_rsa": f"{SECRET} 3"}), "add", "id_rsa")
    git(repo, "commit", "-qm", "slip")
    git(repo, "reset", "-q", "--hard", "HEAD~1")
    git(write_tree(repo, {".env.local": f"{SECRET} 4", "a.py": "stashed\n"}), "stash", "-u")
    git(repo, "hash-object", "-w", "--stdin", given=f"{SECRET} once staged")
    url = f"https://me:{SECRET}@git.example/r.git"
    git(repo, "remote", "add", "origin", url)
    git(repo, "config", "http.extraheader", f"Authorization: {SECRET}")
    git(repo, "update-ref", "-m", f"pull {url}", "refs/heads/pulled", "HEAD")
    (repo / ".git/FETCH_HEAD").write_text(f"{git(repo, 'rev-parse', 'HEAD').strip()}\t\t{url}\n")
    return repo


def results(repo, calls, toml="", **keys):
    denying = f'deny = ["Read(private/**)"]\n{toml}'
    fleet = Fixture(repo.parent, {"reader": keys}, toml=denying)
    assert fleet.run({"reader": [*calls, "Done."]}).status == "done"
    return fleet.results("reader")


@pytest.mark.parametrize("sandbox", ["{}", "{workspace: copy}", "{read: [.git]}"])
def test_commands_get_history_without_its_secrets(backend, repo, sandbox):
    commands = ["; ".join(LOOKS), "git diff HEAD~1", "git stash show -p", "git remote -v"]
    calls = [call("Bash", command=f"({each}) 2>&1 | tr -cd '[:print:]\\n'") for each in commands]
    calls[0] = call("Bash", command=f"({commands[0]}) 2>&1 | grep -ac {SECRET[:-1]}")
    count, diff, stash, remotes = results(repo, calls, tools="Read, Bash", sandbox=sandbox)
    assert count.startswith("0\n")
    assert "-old\n+new" in diff
    assert "+stashed" in stash
    assert "https://git.example/r.git" in remotes


def test_a_reader_with_only_git_diff_sees_no_once_committed_secret(backend, repo):
    [diff] = results(repo, [call("Bash", command="git diff HEAD~1")], tools="Bash(git diff:*)")
    assert "-old\n+new" in diff
    assert WITHHELD.decode() in diff
    assert SECRET not in diff


def test_file_tools_do_not_open_gits_own_files(backend, repo):
    (repo / "link").symlink_to(".git/config")
    names = (".git/config", ".git/FETCH_HEAD", ".git/logs/refs/heads/pulled", "link")
    calls = [call("Read", file_path=name) for name in names]
    calls += [call("Grep", pattern="dummy", path=path) for path in (".", ".git", ".git/config")]
    said = results(repo, calls, tools="Read, Grep")
    assert all("use git commands" in text for text in said[:4])
    assert "config:" not in said[4]
    assert SECRET not in "".join(said)


def test_a_git_folder_with_another_name_is_closed_too(backend, repo):
    git(repo, "init", "-q", "--separate-git-dir", ".bare")
    calls = [call("Read", file_path=".bare/config"), call("Grep", pattern="dummy", path=".bare")]
    calls += [call("Write", file_path=".bare/hooks/pre-commit", content="")]
    calls += [call("Bash", command="cat .bare/config; git --git-dir .bare show HEAD~1:.env")]
    *said, log = results(repo, [*calls, call("Bash", command="git log --format=%s")], tools=ALL)
    assert SECRET not in "".join(said)
    assert not (repo / ".bare/hooks/pre-commit").exists()
    assert log == "second\nfirst\n"


def test_a_denied_path_is_denied_in_a_worktree_inside_the_workspace(backend, repo):
    git(repo, "worktree", "add", "-q", ".worktrees/old", "HEAD~1")
    calls = [call("Read", file_path=".worktrees/old/private/pay.txt")]
    calls += [call("Grep", pattern="dummy", output_mode="content")]
    calls += [call("Bash", command="cd .worktrees/old; cat a.py private/*; git log -p")]
    said = results(repo, calls, tools=ALL)
    assert said[-1].startswith("old\n") and "+old" in said[-1]
    assert SECRET not in "".join(said)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://me:se/cr+et@a.test/r?key=1", "https://a.test/r"),
        ("https://me:se?cret@a.test/r#secret", "https://a.test/r"),
        ("https://name@corp.example:123/secret@a.test/r", "https://a.test/r"),
        ("https://git@corp.example:secret@a.test/r", "https://a.test/r"),
        ("secret@a.test:me/r", "a.test:me/r"),
        *(
            (kept, kept)
            for kept in (
                "git@a.test:r",
                "ssh://git@a.test:22/r",
                "https://a.test:8443/@me/r",
                "me@a.test",
            )
        ),
    ],
)
def test_an_address_loses_its_credentials(address, shown):
    assert without_credentials(address) == shown


def test_a_server_gets_the_same_history(backend, repo):
    toml = f'[mcp.git]\ncommand = ["{needs.program("mcp-server-git")}"]\n'
    toml += 'sandbox = { read = ["."] }\ntools.git_show.effects = ["read"]\n'
    calls = [call("mcp__git__git_show", repo_path=str(repo), revision="HEAD")]
    [shown] = results(repo, calls, toml, tools="mcp__git__git_show")
    assert "+new" in shown
    assert SECRET not in shown


@pytest.mark.anyio
async def test_history_is_judged_again_as_it_grows(backend, tmp_path):
    repo = repository(tmp_path / "workspace", {"notes.txt": SECRET, "a.py": ""})
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, "git show HEAD:notes.txt") == SECRET
        git(repo, "mv", "notes.txt", ".env")
        git(repo, "commit", "-qm", "second")
        assert await output(sandbox, "git log --format=%s") == "second\nfirst\n"
        assert SECRET not in await output(sandbox, f"{EVERY_OBJECT} | tr -cd '[:print:]'")
        for step in (("mv", ".env", "former"), ("rm", "-q", "former")):
            git(repo, *step)
            git(repo, "commit", "-qm", "tidy")
        assert is_note((await output(sandbox, "git show HEAD~1:former")).encode())


@pytest.mark.anyio
async def test_a_diff_lists_a_hidden_file_that_changed(backend, tmp_path):
    repo = repository(tmp_path / "workspace", {".env": "PORT=1\n"})
    (repo / ".env").write_text(SECRET)
    git(repo, "commit", "-qam", "second")
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, "git show --format= --numstat") == "1\t1\t.env\n"
        patch = await output(sandbox, "git show")
    assert "+++ b/.env" in patch and SECRET not in patch


@pytest.mark.anyio
async def test_agents_with_other_rules_do_not_share_what_they_see(backend, tmp_path):
    repository(tmp_path / "workspace", {".env": SECRET})
    async with opened(tmp_path, tools=["Bash", "Read", "Read(.env)"]) as sandbox:
        assert await output(sandbox, "git show HEAD:.env") == SECRET
    async with opened(tmp_path) as sandbox:
        assert is_note((await output(sandbox, "git show HEAD:.env")).encode())
        stores = await sh(sandbox, f"cat {tmp_path}/state/git/*/judged.json")
        assert stores.exit_code == 1


@pytest.mark.anyio
async def test_a_submodule_hides_the_same(backend, tmp_path):
    library = repository(tmp_path / "library", {".env": SECRET, "lib.py": "shown\n"})
    repo = repository(tmp_path / "workspace", {"a.py": ""})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    git(repo, "commit", "-qm", "second")
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, "git status --short") == ""
        shown = await output(sandbox, "git -C lib show HEAD:lib.py HEAD:.env")
    assert shown.startswith("shown\n") and is_note(shown.removeprefix("shown\n").encode())


@pytest.mark.anyio
async def test_checking_out_old_commits_leaves_the_hidden_file_alone(backend, tmp_path):
    repo = repository(tmp_path / "workspace", {".env": "first", "a.py": "old\n"})
    git(write_tree(repo, {".env": SECRET, "a.py": "new\n"}), "commit", "-qam", "second")
    async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
        ran = await sh(sandbox, "git checkout -q HEAD~1 && git status --short && cat a.py")
    assert ran.output.startswith("old\n") and ".env in the index" in ran.output
    assert (repo / "a.py").read_text() == "new\n"
    assert (repo / ".env").read_text() == SECRET


@pytest.mark.anyio
async def test_a_repositorys_settings_start_no_program_on_the_host(backend, tmp_path):
    repo = repository(tmp_path / "workspace", {".env": SECRET, ".gitattributes": "* filter=f\n"})
    for key in ("core.fsmonitor", "filter.f.clean", "diff.external", "core.pager"):
        git(repo, "config", key, f"touch {tmp_path}/ran; cat")
    os.utime(repo / ".env", (0, 0))
    async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
        await output(sandbox, "echo 1 >a; git add a; git commit -qm second")
    assert not (tmp_path / "ran").exists()
    assert git(repo, "--no-pager", "log", "-1", "--format=%s") == "second\n"
