"""Repositories that a command begins: what lands of them, what fails, and `undo`."""

import os
import re

import pytest
from support.audits import command
from support.cli import invoke
from support.git_twins import shell, state
from support.sandboxing import SECRET, opened, sh

from remit.workspace.git import landing
from remit.workspace.git.run import GitError

BEGIN = "git init -q deep/new; cd deep/new; echo 1 >a; git add a; git commit -qm first"


def test_only_plain_remotes_land_of_its_settings_and_hooks(team):
    team = team()
    remotes = {"web": "https://example.invalid/x", "path": "../..", "helper": "ext::true"}
    added = "; ".join(f"git remote add {name} {url}" for name, url in remotes.items())
    told = team.say(f"{BEGIN}; {added}; git config core.pager mine; echo >.git/hooks/pre-push")
    assert "core.pager" in told and "hooks/pre-push" in told
    new = team.top / "deep/new"
    assert shell(new, "git remote; ls .git/hooks; git log --format=%an").stdout == "web\nAda\n"
    assert "mine" not in (new / ".git/config").read_text()


def test_undo_takes_it_away(team):
    team = team()
    before = state(team.top)
    team.send(BEGIN, "cd deep/new; git switch -qc b; git mv a b; git commit -qm b", "git init -q e")
    assert "began a repository" in command("undo", team.runs[0]).stdout
    assert state(team.top) == before
    assert not (team.top / "deep").exists() and not (team.top / "e").exists()


@pytest.mark.parametrize(
    "users",
    [
        "git branch mine",
        "echo 1 >mine; git add mine",
        "git config mine.a 1",
        "hook .git/hooks/mine true",
    ],
)
def test_undo_leaves_one_that_the_user_has_built_on(team, users):
    team = team()
    team.send(BEGIN)
    shell(new := team.top / "deep/new", users)
    before = state(new)
    assert re.search(r"added \S*mine", invoke("undo", team.runs[0]).stdout)
    assert state(new) == before


@pytest.mark.parametrize("approve", [True, False])
def test_it_waits_for_approval_with_its_files(team, approve):
    team = team(ask="Write(.git/**)")
    team.send(BEGIN, approve=approve)
    assert len(team.asked) == 1
    assert (team.top / "deep/new/.git").exists() == (team.top / "deep").exists() == approve


@pytest.mark.parametrize(
    ("grant", "cause"),
    [
        ({"sandbox": "{workspace: copy}"}, "private copy"),
        ({"disallowedTools": "Write(.git/**)"}, ".git/**"),
    ],
)
def test_where_it_cannot_land_nothing_does(team, grant, cause):
    team = team(**grant)
    [ended] = team.send(BEGIN)
    assert ended.exit_code and cause in ended.text and not ended.changed
    assert not (team.top / "deep").exists()


def test_it_is_taken_back_if_a_later_part_fails(team, monkeypatch):
    def failing(folders, land_all=landing.land_all):
        land_all(folders)
        raise GitError("the disk is full")

    team = team()
    monkeypatch.setattr(landing, "land_all", failing)
    assert "the disk is full" in team.say(BEGIN)
    assert not (team.top / "deep").exists()


def test_a_throwaway_one_gets_the_global_settings_less_credentials(team):
    ignoring = "echo '*.swp' >~/ignored; git config --global core.excludesFile '~/ignored'"
    team = team(f"git config --global http.extraheader {SECRET}; {ignoring}")
    told = team.say("cd $TMPDIR; git init -q x; cd x; touch a a.swp; git status -sb; git config -l")
    assert told.startswith("## No commits yet on main\n?? a\n") and "a.swp" not in told
    assert "user.name=Ada" in told and SECRET not in told


def test_one_in_an_ignored_folder_lands(team):
    team = team()
    team.send(BEGIN.replace("deep/new", "x.log/new"))
    assert team.say("git -C x.log/new log --format=%s") == "first\n"


def test_one_in_an_ignored_folder_stays_on_the_stage_if_its_files_do(team):
    team = team(tools="Read, Write(src/**), Bash")
    [ended] = team.send(BEGIN.replace("deep/new", "x.log/new"))
    assert not ended.exit_code and "not in the workspace" in ended.text
    assert not (team.top / "x.log").exists()


def test_a_clone_without_blobs_lands_as_pip_makes_it(team):
    team = team("git init -q --bare s.log; git push -q s.log main release")
    serving = "git config --global uploadpack.allowFilter true"
    clone = f"{serving}; git clone -q --filter=blob:none file://$PWD/s.log x.log; cd x.log"
    assert "partial clone" in team.say(clone)
    assert (
        team.say(f"{clone}; git remote set-url origin https://example.invalid/x") == "[no output]"
    )
    shell(new := team.top / "x.log", "git fsck; git gc -q; git remote set-url origin ../s.log")
    assert "?" in shell(new, "git rev-list --objects --all --missing=print").stdout
    assert shell(new, "git status -s; git show origin/release:both").stdout.endswith("release\n")


def test_an_ask_rule_on_its_folder_binds_an_empty_one(team):
    team = team(ask="Write(deep/**)")
    team.send("git init -q deep", approve=False)
    assert team.asked and not (team.top / "deep").exists()


def test_one_that_root_begins_goes_to_the_owner_of_its_folder(team):
    owner = os.geteuid() or 4321
    team = team(f"mkdir new; chmod 777 new; chown {owner} new")
    team.send("git init -q new; git -C new commit -q --allow-empty -m first")
    assert shell(team.top, f"find new/.git ! -uid {owner}").stdout == ""


@pytest.mark.parametrize("setting", ["core.hooksPath '~/t/hooks'", "init.templateDir '~/t'"])
def test_global_hooks_run_from_the_first_commit_on(backend, team, setting):
    team = team(f"hook ~/t/hooks/pre-commit 'echo checked'; git config --global {setting}")
    again = "git -C deep/new commit -q --allow-empty -m again"
    assert [each.text for each in team.send(BEGIN, again)] == ["checked\n"] * 2
    command("undo", team.runs[0])
    assert not (team.top / "deep").exists()


def test_the_repositorys_own_hooks_win_over_global_ones(team):
    setup = "hook ~/hk/pre-commit false; git config --global core.hooksPath '~/hk'"
    team = team(f"{setup}; hook ~/own/pre-commit 'echo own'; git config core.hooksPath '~/own'")
    assert team.say("git commit -q --allow-empty -m x") == "own\n"


def test_settings_for_the_workspaces_folder_bind_a_new_one(team):
    team = team("git config --global includeIf.gitdir:$PWD/.path work")
    shell(team.top, "git config -f ~/work user.name Grace")
    team.send(BEGIN)
    assert shell(team.top / "deep/new", "git log --format=%an").stdout == "Grace\n"
    shell(team.top, "git config -f ~/work core.hooksPath hk")
    assert "would make hooks of its files" in team.say("git init -q other")


def test_a_template_that_an_agent_can_write_gives_no_hook(team):
    team = team("hook tp/hooks/pre-push true; git config --global init.templateDir $PWD/tp")
    team.send(BEGIN)
    assert not os.listdir(team.top / "deep/new/.git/hooks")


@pytest.mark.anyio
async def test_one_that_remit_could_not_make_alike_never_lands(tmp_path, usual):
    repo, causes = (
        usual(tmp_path / "workspace"),
        {
            "git config core.worktree /": "do not lie together",
            "git config core.bare true": "do not lie together",
            "git sparse-checkout set a": "sparse checkout",
            "mkdir .git/reftable; touch .git/reftable/tables.list": "reftable",
            "echo x >.git/shallow": "shallow commits is damaged",
        },
    )
    async with opened(tmp_path, tools=["Read", "Write(new/**)", "Bash"]) as sandbox:
        for script, cause in causes.items():
            assert cause in (await sh(sandbox, f"git init -q new; cd new; {script}")).output
        assert "cannot land: you may not write" in (await sh(sandbox, "git init -q src")).output
    assert not (repo / "new").exists() and not (repo / "src/.git").exists()


@pytest.mark.parametrize(
    ("users", "cause"),
    [("git init -q src", "has a repository already"), ("mv src old; ln -s old src", "link")],
)
def test_what_the_user_puts_there_during_the_wait_stays(team, monkeypatch, users, cause):
    team = team(ask="Write(.git/**)")
    approve = team.fleet.approve
    monkeypatch.setattr(team.fleet, "approve", lambda: shell(team.top, users) and approve())
    assert cause in team.say("git init -q src; git -C src commit -q --allow-empty -m begun")
    assert "begun" not in shell(team.top, "git -C src log --all", check=False).stdout


def test_taking_it_back_spares_one_that_someone_else_has_made_there(team, monkeypatch):
    def replaced(folders, land_all=landing.land_all):
        land_all(folders)
        shell(team.top, "mv new/.git old; git init -q --template= new")
        raise GitError("the disk is full")

    team = team()
    monkeypatch.setattr(landing, "land_all", replaced)
    team.send("git init -q new")
    assert (team.top / "new/.git/HEAD").exists()


@pytest.mark.parametrize("is_at_once", [True, False])
def test_its_conversation_can_delete_it_and_undo_brings_it_back(backend, team, is_at_once):
    team, steps = team(), [BEGIN, "git -C deep/new tag v1", "git init -q deep/other", "rm -rf deep"]
    if not is_at_once:
        team.send(*steps[:-1])
        before = state(team.top / "deep/new")
    ended = team.send(*steps[0 if is_at_once else -1 :])[-1]
    assert "sandbox" not in ended.text and not team.asked and not (team.top / "deep").exists()
    command("undo", team.runs[-1])
    assert (
        not (team.top / "deep").exists() if is_at_once else state(team.top / "deep/new") == before
    )


@pytest.mark.parametrize("approve", [True, False])
def test_deleting_one_with_the_users_work_waits(team, approve):
    team = team()
    team.send(BEGIN)
    shell(new := team.top / "deep/new", "git branch mine; git config mine.a 1")
    team.send("rm -rf deep", approve=approve)
    assert "deletes the repository in deep/new" in team.asked[0]
    assert new.exists() != approve
    if approve:
        command("undo", team.runs[-1])
    assert shell(new, "git config mine.a; git status -s; git show mine:a").stdout == "1\n1\n"


@pytest.mark.parametrize(
    ("grant", "script"),
    [
        ({}, "rm -rf .git"),
        ({}, "rm lib/.git/HEAD"),
        ({}, "mv lib other"),
        ({}, "rm -rf worktrees"),
        ({"tools": "Read, Bash"}, "rm -rf lib/.git"),
        ({"lead": {"sandbox": "{workspace: copy}"}}, "rm -rf lib/.git"),
    ],
)
def test_no_other_repository_is_moved_or_deleted(team, grant, script):
    worktree = "git clone -q . worktrees; git -C worktrees worktree add -q ../../tree"
    team = team(f"git init -q lib; {worktree}", **grant)
    [ended] = team.send(script)
    assert ended.exit_code and "dropped all" in ended.text and not team.asked
    assert (team.top / "lib/.git/HEAD").exists() and (team.top / ".git/HEAD").exists()


def test_its_conversation_may_add_a_remote_but_not_change_one(team):
    team, remote = team(), "git -C deep/new remote"
    team.send(BEGIN, f"{remote} add origin https://git.example/r")
    assert not team.asked
    team.send(f"{remote} set-url origin https://git.example/other", approve=False)
    assert "sets the remote origin" in team.asked[0]


def test_a_change_to_what_a_remote_fetches_waits(team):
    team = team("git remote add origin https://git.example/r")
    team.send("git config remote.origin.fetch +refs/tags/v1:refs/tags/v1", approve=False)
    assert "sets remote.origin.fetch" in team.asked[0]


def test_deleting_one_waits_if_it_has_built_on_the_users_commit(team):
    team = team()
    team.send(BEGIN)
    shell(team.top / "deep/new", "git commit -q --allow-empty -m mine")
    team.send("git -C deep/new commit -q --allow-empty -m later", "rm -rf deep", approve=False)
    assert "deletes the repository" in team.asked[0]


def test_one_that_undo_brought_back_is_still_the_users(team):
    team = team(BEGIN)
    team.send("rm -rf deep")
    command("undo", team.runs[-1])
    team.send("rm -rf deep", approve=False)
    assert len(team.asked) == 2


def test_settings_for_a_remote_or_a_branch_bind_its_first_command(team):
    team = team(
        "git config --global 'includeIf.hasconfig:remote.*.url:https://work.example/**.path' work\n"
        "git config --global includeIf.onbranch:main.path '~/main'\n"
        "git config -f ~/work user.name Grace; git config -f ~/main user.email main@example.com"
    )
    commit = "git commit -q --allow-empty -m x"
    steps = ["git init -qb side new", "cd new", commit, "git switch -qc main", commit]
    team.send("; ".join([*steps, "git remote add origin https://work.example/r", commit]))
    authors = shell(team.top / "new", "git log --reverse --format='%an %ae'").stdout.splitlines()
    assert authors == ["Ada ada@example.com", "Ada main@example.com", "Grace main@example.com"]


@pytest.mark.parametrize(
    "condition", ["gitdir:$PWD/new/", "gitdir/i:NEW/", "gitdir:${PWD%/*}/*/ne?/"]
)
def test_settings_for_a_new_repositorys_folder_bind_its_first_command(team, backend, condition):
    team = team(
        f'git config --global "includeIf.{condition}.path" work\n'
        "git config --global includeIf.gitdir:/elsewhere/.path other\n"
        "git config -f ~/work user.name Grace; git config -f ~/other user.name Unrelated"
    )
    begin = "git init -q {0}; git -C {0} commit -q --allow-empty -m x; git -C {0} log --format=%an"
    steps = [begin.format("new"), begin.format("lib"), "! grep -r Unrelated ~/.config/git"]
    assert team.say("; ".join(steps)).split("[")[0].split() == ["Grace", "Ada"]
