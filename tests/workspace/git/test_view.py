"""Git works in each kind of checkout, and shows the workspace only."""

import pytest
from support.files import write_tree
from support.repositories import git, repository
from support.sandboxing import SECRET, opened, output, sh, snapshot

pytestmark = pytest.mark.anyio
WRITER = ["Read", "Write", "Bash"]
ROUND_TRIP = "git stash -q; cat a.py; git stash pop -q; git commit -qam 2; git log -1 --format=%s"


@pytest.mark.parametrize("index", ["--index-version=2", "--index-version=4", "--split-index"])
async def test_a_hidden_file_is_neither_changed_nor_deleted(backend, tmp_path, workspace, index):
    hidden = {".env": SECRET, "private/a.txt": SECRET, "src/gone.pem": SECRET}
    repository(workspace, {"src/main.py": "old\n", **hidden})
    git(workspace, "update-index", *index.split("="))
    write_tree(workspace, {"src/main.py": "new\n", ".env": f"{SECRET} changed"})
    (workspace / "src/gone.pem").unlink()
    before = snapshot(workspace)
    async with opened(tmp_path, deny=["Read(private/**)"]) as sandbox:
        for command in ("git diff", "git diff HEAD", "git -C src diff"):
            diff = await output(sandbox, command)
            assert "+new" in diff
            assert diff.count("diff --git") == 1
        assert "how git here leaves out hidden files" in await output(sandbox, "git status")
        other = "cd $(mktemp -d) && git init -q && touch f && git add f && git status --short"
        assert await output(sandbox, other) == "A  f\n"
    # Any git that reads a split index renews the time of its shared part.
    changed = (name for name, now in snapshot(workspace).items() if now != before[name])
    assert [name for name in changed if "sharedindex" not in name] == []


async def test_a_worktree(surface, tmp_path):
    main = repository(tmp_path / "main", {"a.py": "old\n", ".env": SECRET})
    git(main, "worktree", "add", "-q", tmp_path / "workspace")
    write_tree(tmp_path / "workspace", {"a.py": "new\n"})
    async with opened(tmp_path, tools=WRITER) as sandbox:
        assert await output(sandbox, "git status --short") == " M a.py\n"
        assert await output(sandbox, ROUND_TRIP) == "old\n2\n"
        assert SECRET not in await output(sandbox, "git log -p")
    assert git(main, "log", "--format=%s", "workspace") == "2\nfirst\n"


async def test_a_package_of_a_monorepo(surface, tmp_path):
    files = {"other/b.py": SECRET, "pkg/.env": f"{SECRET}!", "pkg/a.py": "old\n"}
    top = repository(tmp_path / "mono", {".gitignore": "*.log\n", **files})
    write_tree(top, {"pkg/a.py": "new\n", "pkg/x.log": "", "other/b.py": "", "other/c.py": ""})
    before = snapshot(top / "other")
    async with opened(tmp_path, {"workspace": str(top / "pkg")}, tools=WRITER) as sandbox:
        assert await output(sandbox, "git status --short") == " M a.py\n"
        assert (await output(sandbox, "git diff")).count("diff --git") == 1
        assert await output(sandbox, ROUND_TRIP) == "old\n2\n"
        assert await output(sandbox, "git show --format= --name-only") == "pkg/a.py\n"
        assert SECRET not in await output(sandbox, "git log -p")
    assert snapshot(top / "other") == before
    assert git(top, "status", "-s") == " M other/b.py\n?? other/c.py\n"


async def test_history_names_each_change_outside_the_workspace(backend, tmp_path, monkeypatch):
    monkeypatch.setattr("remit.workspace.git.store._MOST_SHARED_NOTES", 3)
    files = {f"other/{name}.py": f"{SECRET} {name}" for name in "abcd"}
    top = repository(tmp_path / "mono", {**files, "pkg/a.py": ""})
    for texts in ([f"{SECRET} 1", f"{SECRET} 2"], [f"{SECRET} 3"]):
        for text in texts:
            write_tree(top, {"other/b.py": text})
            git(top, "commit", "-qam", "outside")
        async with opened(tmp_path, {"workspace": str(top / "pkg")}) as sandbox:
            for command in ("git show", "git diff HEAD~", "git diff HEAD~2", "git show HEAD~"):
                shown = await output(sandbox, command)
                assert "other/b.py" in shown and "Remit hides" in shown and SECRET not in shown
            assert "other/b.py" in await output(sandbox, "git log -1 --stat")


@pytest.mark.parametrize("name", ["other/b.py", "pkg/.env"])
async def test_a_merge_that_needs_withheld_content_changes_nothing(backend, tmp_path, name):
    top = repository(tmp_path / "mono", {name: "base", "pkg/a.py": "old"})
    git(top, "checkout", "-qb", "side")
    write_tree(top, {name: "theirs", "pkg/a.py": "new"})
    git(top, "commit", "-qam", "theirs")
    git(top, "checkout", "-q", "-")
    write_tree(top, {name: "ours"})
    git(top, "commit", "-qam", "ours")
    async with opened(tmp_path, {"workspace": str(top / "pkg")}, tools=WRITER) as sandbox:
        for command in ("git merge side", "git cherry-pick side", "git rebase side"):
            assert (await sh(sandbox, command)).settled.git_failed
            assert not git(top, "status", "-s")


@pytest.mark.parametrize("command", ["git rm --cached .env", "git add .env"])
async def test_gits_advice_on_a_hidden_file_is_put_right(backend, tmp_path, workspace, command):
    repository(workspace, {".env": SECRET, "a.py": ""})
    async with opened(tmp_path, tools=WRITER) as sandbox:
        said = (await sh(sandbox, command)).output
    assert "leave that to the user" in said and "hint:" not in said


async def test_a_read_scope_gets_history_only_on_request(backend, tmp_path, workspace):
    repository(workspace, {"src/main.py": "old\n", "notes.txt": SECRET})
    write_tree(workspace, {"src/main.py": "new\n", "notes.txt": f"{SECRET} changed"})
    tools = ["Bash", "Read(src/**)"]
    async with opened(tmp_path, tools=tools) as sandbox:
        assert "without .git" in (await sh(sandbox, "git log")).output
    async with opened(tmp_path, tools=tools, read=[".git"]) as sandbox:
        assert (await output(sandbox, "git diff")).count("diff --git") == 1
        assert SECRET not in await output(sandbox, "git log -p")


async def test_a_git_file_cannot_name_another_repository(backend, tmp_path, workspace):
    other = repository(tmp_path / "other", {"a.txt": SECRET})
    write_tree(workspace, {"vendor/.git": f"gitdir: {other}/.git\n"})
    async with opened(tmp_path) as sandbox:
        assert "not a git repository" in (await sh(sandbox, "git -C vendor log -p")).output


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--shared"])
async def test_a_clone_that_lacks_objects_of_its_own(backend, tmp_path, option):
    origin = repository(tmp_path / "origin", {"a.py": "old\n"})
    git(write_tree(origin, {"a.py": "new\n"}), "commit", "-qam", "second")
    git(origin, "config", "uploadpack.allowFilter", "true")
    source = origin if option == "--shared" else f"file://{origin}"
    git(tmp_path, "clone", "-q", option, source, "workspace")
    async with opened(tmp_path) as sandbox:
        shown = await output(sandbox, "git status -s; git log -1 --format=%s; git show HEAD:a.py")
    assert shown == "second\nnew\n"


async def test_a_repository_without_a_commit(backend, tmp_path, workspace):
    git(write_tree(workspace, {"a.py": "", ".env": SECRET}), "init", "-q")
    async with opened(tmp_path, tools=WRITER) as sandbox:
        assert await output(sandbox, "git add . && git commit -qm 1 && git ls-files") == "a.py\n"
