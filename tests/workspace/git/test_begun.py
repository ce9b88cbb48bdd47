"""Repositories that a command begins: what lands of them, what fails, and `undo`."""

import pytest
from support.audits import command
from support.cli import invoke
from support.git_twins import shell, state
from support.sandboxing import SECRET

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


@pytest.mark.parametrize("users", ["git branch mine", "echo 1 >mine; git add mine"])
def test_undo_leaves_one_that_the_user_has_built_on(team, users):
    team = team()
    team.send(BEGIN)
    shell(new := team.top / "deep/new", users)
    before = state(new)
    assert "added mine" in invoke("undo", team.runs[0]).stdout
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
