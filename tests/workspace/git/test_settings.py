"""Commands get the user's settings and hooks, but no credential, nor a file that agents chose."""

from hashlib import sha256

import pytest
from support import needs
from support.fleets import Fixture
from support.git_twins import shell
from support.sandboxing import SECRET, opened, output, sh

from remit.models.scripted import call

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Bash"]
EVERYTHING = "grep -rs '' .git/ | tr -cd '[:print:]'; cat .git/info/* .git/hooks/* 2>&1; true"


@pytest.fixture
def repo(tmp_path, usual):
    return usual(tmp_path / "workspace")


async def test_no_credential_is_among_the_settings(repo):
    settings = {
        "credential.helper": f"!echo password={SECRET}",
        "github.pat": SECRET,
        "http.https://a.test.extraheader": f"Authorization: {SECRET}",
        f"url.https://{SECRET}@a.test/.insteadof": "gh:",
        "lfs.url": f"https://me:{SECRET}@a.test/lfs",
        "remote.origin.pushurl": f"https://name@corp.example:{SECRET}@a.test/r",
        "alias.ping": f"!curl -H Authorization:{SECRET} a.test",
        "filter.crypt.clean": f"openssl enc -pass pass:{SECRET}",
        "user.password": SECRET,
    }
    shell(repo, "\n".join(f"git config --global '{k}' '{v}'" for k, v in settings.items()))
    shell(repo, "echo 'new filter=crypt' >.git/info/attributes")
    async with opened(repo.parent) as sandbox:
        assert SECRET not in await output(sandbox, EVERYTHING)
        assert await output(sandbox, "git config lfs.url") == "https://a.test/lfs\n"
        for command in ("git ping", "echo clear >new; git add new"):
            ran = await sh(sandbox, command)
            assert ran.exit_code and "may hold a login" in ran.output


async def test_settings_are_read_again_when_they_change(repo):
    shell(repo, "git config --global 'includeIf.gitdir:workspace/.path' more; touch ~/more")
    async with opened(repo.parent) as sandbox:
        assert await output(sandbox, "git config user.name") == "Ada\n"
        shell(repo, "git config -f ~/more user.name Grace; hook .git/hooks/pre-commit false")
        assert await output(sandbox, "git config user.name") == "Grace\n"
        assert (await sh(sandbox, "git commit --allow-empty -m x")).exit_code


async def test_a_filter_that_cannot_run_is_never_skipped(repo):
    shell(repo, "git config filter.f.clean ~/missing; echo 'new filter=f' >.git/info/attributes")
    async with opened(repo.parent, tools=CODER) as sandbox:
        assert (await sh(sandbox, "echo clear >new; git add new")).exit_code
    assert shell(repo, "git ls-files new").stdout == ""


@pytest.mark.parametrize(
    ("users", "agents"),
    [
        ("git config include.path ../shared", "git config -f shared core.excludesFile ~key"),
        ("git config include.path ../shared", "git config -f shared core.hooksPath ~key/.."),
        ("git config commit.template template", "ln -s ~key template"),
        ("ln -sf ../../excluded .git/info/exclude", "ln -s ~key excluded"),
        ("ln -s ../../check .git/hooks/pre-commit", "ln -s ~key check"),
        ("git config core.hooksPath hooks", "ln -s ~key/.. hooks"),
    ],
)
async def test_an_agent_cannot_have_a_file_carried_in(repo, home, users, agents):
    shell(repo, f"{users}; hook ~/keys/pre-commit {SECRET}")
    agents = agents.replace("~key/..", f"{home}/keys").replace("~key", f"{home}/keys/pre-commit")
    async with opened(repo.parent, tools=CODER) as sandbox:
        await output(sandbox, agents)
        assert SECRET not in await output(sandbox, EVERYTHING)


async def test_an_agents_setting_does_not_choose_where_lfs_objects_land(repo, home):
    shell(repo, "git config include.path ../shared")
    name = sha256(b"x\n").hexdigest()
    place = f"lfs/objects/{name[:2]}/{name[2:4]}"
    async with opened(repo.parent, tools=CODER) as sandbox:
        await output(sandbox, f"git config -f shared lfs.storage {home}/lfs")
        await output(sandbox, f"mkdir -p .git/{place}; echo x >.git/{place}/{name}; git tag v1")
    assert (repo / ".git" / place / name).exists() and not (home / "lfs").exists()


async def test_a_hook_that_commands_cannot_see_stops_the_commit(repo):
    shell(repo, "hook .husky/pre-commit 'echo checked'; git config core.hooksPath .husky")
    places, commit = {"workspace": str(repo / "src")}, "git commit -q --allow-empty -m x"
    async with opened(repo.parent, places, tools=CODER) as sandbox:
        ran = await sh(sandbox, commit)
        assert ran.exit_code and "pre-commit lies where commands cannot see it" in ran.output
    async with opened(repo.parent, places, tools=CODER, read=["../.husky"]) as sandbox:
        assert await output(sandbox, commit) == "checked\n"


async def test_nothing_waits_for_an_editor_or_a_pager(repo):
    shell(repo, "for key in core.editor core.pager sequence.editor; do git config $key false; done")
    async with opened(repo.parent, tools=CODER) as sandbox:
        await output(
            sandbox, "git switch -qc x; git rebase -qi HEAD~; git merge -qe topic; git -p log"
        )


async def test_lfs_content_of_a_hidden_file_stays_hidden(repo):
    needs.program("git-lfs")
    track = "git lfs install; git lfs track '*.bin' '*.key'"
    shell(repo, f"{track}; echo {SECRET} >a.key; echo open >a.bin; git add .; git commit -qm lfs")
    every = "cat $(dirname $(cat .git/objects/info/alternates))/lfs/objects/*/*/*"
    async with opened(repo.parent) as sandbox:
        assert await output(sandbox, every) == "open\n"
        shell(repo, "git mv a.bin b.key; git commit -qm hide")
        assert (await sh(sandbox, every)).exit_code


async def test_git_crypt_runs_only_where_its_key_is_granted(backend, repo):
    needs.program("git-crypt")
    shell(repo, "git-crypt init; echo 'vault filter=git-crypt' >.git/info/attributes")
    commit = "echo clear >vault; git add vault && git commit -qm vault"
    async with opened(repo.parent, tools=CODER) as sandbox:
        assert "unless sandbox.read names .git/git-crypt" in (await sh(sandbox, commit)).output
        assert "GITCRYPTKEY" not in await output(sandbox, EVERYTHING)
    async with opened(repo.parent, tools=CODER, read=[".git/git-crypt"]) as sandbox:
        await output(sandbox, commit)
    assert shell(repo, "git cat-file blob HEAD:vault").stdout.startswith("\0GITCRYPT\0")
    assert shell(repo, "git status -s").stdout == ""


async def test_the_patch_of_the_users_rebase_shows_no_hidden_content(repo):
    shell(
        repo, f"git switch -q release; echo {SECRET} >.env; git add .; git commit -q --amend -m r"
    )
    async with opened(repo.parent) as sandbox:
        for how in ("--merge", "--apply"):
            shell(repo, f"git rebase --abort || true; ! git rebase {how} main")
            assert SECRET not in await output(sandbox, EVERYTHING)


@pytest.mark.parametrize(
    "setup",
    [
        f"git clone -q --bare . copy.git; git -C copy.git config http.extraheader {SECRET}",
        f"""echo {SECRET} >.env; git add .env; git commit -qm env; git init -q --bare copy.git
        git push -q copy.git main""",
    ],
    ids=["a token", "a hidden file"],
)
def test_a_bare_clone_is_treated_as_any_git_folder(backend, repo, setup):
    shell(repo, setup)
    fleet = Fixture(repo.parent, {"solo": {"tools": "Read, Grep, Write, Bash"}})
    calls = [
        call("Read", file_path="copy.git/config"),
        call("Grep", pattern="dummy", output_mode="content"),
        call("Write", file_path="copy.git/hooks/update", content=""),
        call("Bash", command="cat copy.git/config; git -C copy.git log -p"),
    ]
    fleet.run({"solo": [*calls, "Done."]})
    assert SECRET not in "".join(fleet.results("solo")) and "+main" in fleet.results("solo")[-1]
    assert not (repo / "copy.git/hooks/update").exists()


async def test_fixtures_and_new_bare_repositories_stay_plain_files(repo):
    shell(repo, "git clone -q --bare . fixture.git; git add fixture.git; git commit -qm fixture")
    again = "rm -rf new.git; git init -q --bare new.git; git push -q new.git topic"
    async with opened(repo.parent, tools=CODER) as sandbox:
        assert (
            await output(sandbox, "git status -s; git -C fixture.git log -1 --format=%s")
            == "main\n"
        )
        assert [await output(sandbox, again) for _ in range(2)] == ["", ""]
    assert shell(repo, "git -C new.git log -1 --format=%s topic").stdout == "two\n"


@pytest.mark.parametrize(
    "borrow",
    [
        "echo {0}/.git/objects >x.git/objects/info/alternates",
        "rmdir x.git/objects/pack; ln -s {0}/.git/objects/pack x.git/objects/pack",
    ],
)
async def test_an_agents_bare_repository_borrows_no_real_objects(repo, borrow):
    shell(repo, f"mkdir pay; echo {SECRET} >pay/a; git add .; git commit -qm pay; git gc -q")
    script = "git init -q --bare x.git; git rev-parse HEAD >x.git/refs/heads/main; "
    script += "git config -f x.git/config remote.a.url b; echo ref: refs/heads/main >x.git/HEAD; "
    async with opened(repo.parent, tools=CODER, deny=["Read(/pay/**)"]) as sandbox:
        await output(sandbox, script + borrow.format(repo))
        assert SECRET not in (await sh(sandbox, "git -C x.git show HEAD:pay/a")).output
