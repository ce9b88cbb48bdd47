"""Changes to git through a whole run: approvals, the journal, copies, `apply` and `undo`."""

import re
import subprocess

import pytest
from support.audits import answer, command
from support.cli import invoke
from support.git_twins import shell, state
from support.sandboxing import SECRET

from remit.models.scripted import call

COMMIT = "git switch -qc feat; echo x >>a; git commit -qam x"
COPY = {"sandbox": "{workspace: copy}"}


def said(team, text):
    return shell(team.top, text).stdout.strip()


def test_a_commit_is_journalled_and_shown(team):
    team = team()
    [_, ended] = team.send("git switch -qc feat; echo x >>a", "git commit -qam x")
    told, [run] = f"committed {said(team, 'git rev-parse --short=7 HEAD')} on feat", team.runs
    assert (ended.git, ended.committed) == ((told,), (str(team.top / "a"),))
    assert f"git: {told}" in command("diff", run).stderr
    assert answer("diff", run)["git"][-1] == told
    [committer, editor] = answer("blame", team.top / "a")
    assert (committer["git"], committer["agent"]) == ([told], "coder")
    assert editor["command"].endswith(">>a")
    assert told in command("blame", team.top / "a").stdout
    assert f"undone in git: {told}" in command("undo", run).stdout


def test_check_and_the_lock_show_who_changes_git(team):
    path = team(lead={"tools": "Agent(coder), Bash"}).fleet.path
    assert (
        "Who can change the git repository\n  by commands: coder\n" in invoke("check", path).stdout
    )
    command("lock", path)
    assert (path / "remit.lock").read_text().count('changes-git = "yes"') == 1


def test_under_an_older_lock_git_waits_until_the_fleet_is_locked_again(team):
    team = team()
    command("lock", path := team.fleet.path)
    text = (path / "remit.lock").read_text().replace('changes-git = "yes"\n', "")
    (path / "remit.lock").write_text(text.replace("version = 3", "version = 2"))
    assert "older-lock" in invoke("check", path).stdout
    team.send("echo x >>a", "git commit -qam x")
    assert len(team.asked) == 1
    command("lock", path)
    team.send("git tag v1")
    assert (len(team.asked), said(team, "git log -1 --format=%s v1")) == (1, "x")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("git reset -q --hard HEAD~", "rewrites main, which this conversation did not make"),
        ("git branch -qD topic", "deletes topic"),
        ("touch b; git stash drop -q", "drops the stash"),
        ("git stash clear", "drops the stash 'On main: mine'"),
        ("git switch -q release; git rebase main; git rebase --skip", "rewrites release"),
    ],
)
def test_what_loses_the_users_work_waits_and_can_be_rejected(team, script, reason):
    team = team("echo x >>b; git stash -qm mine")
    before = state(team.top)
    team.send(script, approve=False)
    assert reason in team.asked[0] and state(team.top) == before


def test_another_conversations_commit_is_not_its_own(team):
    team = team()
    team.send(COMMIT)
    team.runs.clear()
    team.send("git commit -q --amend -m y", approve=False)
    assert "rewrites feat" in team.asked[0]


def test_a_person_sees_the_gated_content_that_only_git_records(team):
    team = team(ask="Write(b)")
    team.send("git update-index --cacheinfo 100644,$(echo sly | git hash-object -w --stdin),b")
    [asked] = (each.asked for each in team.fleet.record.calls.values() if each.asked)
    assert "records a change to b" in asked.reason
    assert "#   changed the index at b\n" in asked.patch and "\n+sly\n" in asked.patch
    assert said(team, "git show :b") == "sly"


def test_a_person_sees_a_committed_edit_once(team):
    team = team()
    edits = "echo x >>a; echo y >>b; git commit -qam x; echo z >>b"
    team.send(f"{edits}; git branch -qD topic")
    [asked] = (each.asked for each in team.fleet.record.calls.values() if each.asked)
    assert [asked.patch.count(f"\n+{line}\n") for line in "xyz"] == [1, 2, 1]
    assert "# Git records these as they are shown:\n#   a/a b/a\ndiff" in asked.patch


def test_an_approval_does_not_cover_what_the_user_did_during_the_wait(team, monkeypatch):
    team = team()
    approve, left = team.fleet.approve, []

    def after_a_commit():
        shell(team.top, "git commit -q --allow-empty -m mine")
        left.extend(state(team.top))
        return approve()

    monkeypatch.setattr(team.fleet, "approve", after_a_commit)
    assert "someone else has changed main" in team.say("git reset -q --hard HEAD~")
    assert state(team.top) == left


def test_a_copy_has_one_git_state_until_it_is_applied(team):
    team = team(lead=COPY)
    before = state(team.top)
    team.send(
        COMMIT, "echo 1 >x.log; git add -f x.log; git commit -qm y", "echo z >>b; git stash -q"
    )
    later = team.send("git log --format=%s -3; git status -s", "git switch -q -; git stash pop -q")
    assert later[0].text == "y\nx\nmain\n" and state(team.top) == before
    assert "git, on the copy: switched to feat" in command("diff", team.runs[-1]).stderr
    team.send("git switch -q feat")
    assert "applied to git: committed" in command("apply", team.runs[-1]).stdout
    assert said(team, "git status -sb; git log --format=%s -3") == "## feat\n M b\ny\nx\nmain"
    command("undo", team.runs[-1])
    assert state(team.top) == before


def test_a_delegate_sees_of_a_copys_commits_only_what_its_rules_show(team):
    team = team(
        lead={**COPY, "tools": "Agent(coder), Read, Write, Bash"}, disallowedTools="Read(pay)"
    )
    turns = [("Bash", f"echo {SECRET} >pay; git add pay; git commit -qm pay"), "git show HEAD"]
    shown = team.send(*turns)[-1].text
    assert "pay" in shown and SECRET not in shown


def test_a_copy_that_the_user_has_overtaken_offers_its_commits(team):
    team = team(lead=COPY)
    team.send("echo x >>a; git commit -qam x", "echo z >>both; git stash -q")
    shell(team.top, "echo y >>b; git commit -qam y")
    before, result = state(team.top), invoke("apply", team.runs[0])
    assert result.exit_code and "someone else has changed main" in result.stdout
    assert state(team.top) == before
    tip, stash = (result.stdout.partition(f"{name} is at ")[2][:12] for name in ("main", "stash"))
    shell(team.top, f"git merge -q {tip}; git stash apply {stash}")
    assert said(team, "tail -qn1 a b both") == "x\ny\nz"
    assert f"`git merge {tip}`" in result.stdout and f"`git stash apply {stash}`" in result.stdout
    assert f"{tip}; your HEAD has that already" in invoke("apply", team.runs[0]).stdout


def test_an_agent_is_told_when_the_user_has_overtaken_its_copy(team):
    team = team(lead=COPY)
    team.send("echo x >>a; git commit -qam x")
    shell(team.top, "git branch other")
    assert "sandbox" not in team.say("git status")
    assert team.runs[1] in command("undo", team.runs[0]).stdout
    shell(team.top, "echo y >>b; git commit -qam y")
    told = team.say("git log -1 --format=%s user/main")
    assert told.startswith("y\n") and "no longer be applied, because of git: someone else" in told
    assert "`git rebase --autostash user/main`" in told
    team.send("git rebase --autostash user/main")
    told = team.say("git status -s; git log -2 --format=%s")
    assert told.startswith("x\ny\n") and "git rebase" not in told


def test_apply_tells_a_finished_rebase_without_its_steps(team):
    team = team(lead=COPY)
    team.send("echo x >>a; git commit -qam x")
    shell(team.top, "echo y >>a; git commit -qam y")
    team.send("git rebase user/main", "echo xy >a; git add a", "GIT_EDITOR=: git rebase --continue")
    told = re.findall(r"applied to git: (\w+)", command("apply", team.runs[-1]).stdout)
    assert told == ["committed", "switched", "committed", "ended"]


def test_a_commit_that_does_not_catch_up_is_told_of_the_lag(team):
    team = team(lead=COPY)
    team.send("echo x >>a; git commit -qam x")
    shell(team.top, "echo y >>b; git commit -qam y")
    assert "no longer be applied" in team.say("echo z >>a; git commit -qm z a")


def overtaken(team, meeting):
    team = team("seq 30 >a; git commit -qam long", lead=COPY)
    team.send("sed -i '2a agent' a; echo new >c; git add a c; git commit -qm x")
    shell(team.top, "sed -i '15a user' a; echo y >>b; echo y >d; git add a b d; git commit -qm y")
    told = team.say(f"git {meeting} user/main; git merge-base --is-ancestor user/main HEAD && id")
    assert "uid=" in told and "sandbox" not in told, told
    return team


@pytest.mark.parametrize("meeting", ["rebase --autostash", "merge --autostash --no-edit"])
@pytest.mark.parametrize("more", ["true", "sed -i '9a more' a; echo more >>d"])
def test_a_copy_that_has_caught_up_is_applied_undone_and_applied_again(team, meeting, more):
    team = overtaken(team, meeting)
    looking = "git status -s; git log --format=%H; cat [a-d]"
    seen = team.say(f"{more}; {looking}")
    assert "sandbox" not in seen and "user" in seen and "agent" in seen
    before = said(team, looking)
    command("apply", team.runs[-1])
    assert said(team, looking) == seen.strip()
    command("undo", team.runs[-1])
    assert said(team, looking) == before
    command("apply", team.runs[-1])
    assert said(team, f"{looking}; git fsck --no-dangling") == seen.strip()


@pytest.mark.parametrize(
    "users",
    [
        "echo mine >>a",
        "echo mine >>a; git add a; git restore -s HEAD a",
        "git commit -q --allow-empty -m mine",
        "git switch -qc other",
    ],
)
def test_a_copy_that_has_caught_up_replaces_no_later_work(team, users):
    team = overtaken(team, "rebase --autostash")
    shell(team.top, users)
    before = state(team.top)
    assert invoke("apply", team.runs[-1]).exit_code and state(team.top) == before


@pytest.mark.parametrize("more", ["true", "echo later >>b", "sed -i s/staged/later/ b"])
def test_a_copy_that_has_caught_up_leaves_what_the_user_had_staged(team, more):
    team = team(lead=COPY)
    team.send("echo x >>a; git commit -qam x")
    shell(team.top, f"git commit -q --allow-empty -m y; echo staged >>b; git add b; {more}")
    looking = "git status -s; git show :b; cat b"
    before = said(team, looking)
    team.send("git rebase --autostash user/main")
    command("apply", team.runs[-1])
    assert said(team, f"git log -2 --format=%s; {looking}") == f"x\ny\n{before}"


def test_a_copy_that_has_caught_up_on_a_branch_of_its_own_is_applied(team):
    team = team(lead=COPY)
    team.send(COMMIT)
    shell(team.top, "echo y >>b; git commit -qam y")
    before = state(team.top)
    assert "no longer" not in team.say("git rebase --autostash user/main")
    command("apply", team.runs[-1])
    shown = said(team, "git status -sb; git log -2 --format=%s%d; tail -qn1 a b")
    assert shown == "## feat\nx (HEAD -> feat)\ny (main)\nx\ny"
    command("undo", team.runs[-1])
    assert state(team.top) == before


def test_a_copy_is_not_applied_if_the_users_branch_would_lose_their_commit(team):
    team = team(lead=COPY)
    team.send("echo w >>a; git commit -qam w", COMMIT)
    shell(team.top, "echo y >>b; git commit -qam y")
    team.send("git rebase --autostash user/main")
    before = state(team.top)
    assert invoke("apply", team.runs[-1]).exit_code and state(team.top) == before


@pytest.mark.parametrize("own", ["echo x >>a; git commit -qam x", COMMIT])
@pytest.mark.parametrize("reset", ["--hard", "--soft"])
def test_a_copy_does_not_bring_back_a_commit_that_the_user_has_dropped(team, own, reset):
    team = team("echo mistake >>b; git commit -qam mistake", lead=COPY)
    team.send(own)
    base = said(team, "git rev-parse --short=12 HEAD")
    shell(team.top, f"git reset -q {reset} HEAD~")
    before = state(team.top)
    assert invoke("apply", team.runs[-1]).exit_code and state(team.top) == before
    advice = f"git rebase --autostash --onto user/main {base}"
    assert f"`{advice}`" in team.say("git status")
    team.send(advice)
    command("apply", team.runs[-1])
    subjects = said(team, "git log --format=%s").split()
    assert subjects[0] == "x" and "mistake" not in subjects
    assert ("mistake" in said(team, "git show :b")) == (reset == "--soft")


@pytest.mark.parametrize("own", ["echo x >>a; git commit -qam x", COMMIT])
@pytest.mark.parametrize(
    "dropping",
    [
        "git reset -q --hard HEAD~",
        "git reset -q --soft HEAD~",
        "git reset -q --hard HEAD~; git commit -q --allow-empty -m other",
        "git commit -q --amend -m reworded",
    ],
)
def test_a_copy_does_not_bring_back_a_commit_that_it_had_caught_up_with(team, own, dropping):
    team = team(lead=COPY)
    team.send(own)
    shell(team.top, "echo mistake >>b; git commit -qam mistake")
    team.send("git rebase --autostash user/main")
    shell(team.top, dropping)
    looking = "git status -s; cat b; git log --format=%s"
    before, seen = state(team.top), said(team, f"{looking} HEAD")
    assert invoke("apply", team.runs[-1]).exit_code and state(team.top) == before
    [advice] = re.findall("`(.*)` puts your commits", team.say("git status"))
    assert "no longer" not in team.say(advice)
    command("apply", team.runs[-1])
    assert said(team, f"{looking} HEAD~") == seen
    command("undo", team.runs[-1])
    assert said(team, f"{looking} HEAD") == seen


@pytest.mark.parametrize(("reset", "files"), [("--mixed", "b"), ("--soft", "b new")])
@pytest.mark.parametrize("edited", ["a", "b"])
def test_a_copy_leaves_the_edits_of_a_commit_that_the_user_has_reset(team, reset, files, edited):
    team = team(f"echo mine | tee -a {files}; git add {files}; git commit -qm early", lead=COPY)
    team.send(f"sed -i 1ix {edited}; git commit -qam x")
    shell(team.top, f"git reset -q {reset} HEAD~")
    looking = f"git status -s; cat {files}"
    before = said(team, looking)
    team.send(*re.findall("`(.*)` puts your commits", team.say("git status")))
    result = invoke("apply", team.runs[-1])
    assert said(team, looking) == before
    assert (result.exit_code == 0) == (edited == "a") == ("x" in said(team, "cat a"))


def test_an_undo_that_git_refuses_changes_no_time_either(team):
    team = team()
    team.send("touch -d tomorrow b; " + COMMIT)
    shell(team.top, "git commit -q --allow-empty -m mine")
    before = (team.top / "b").stat().st_mtime_ns
    assert invoke("undo", team.runs[0]).exit_code
    assert (team.top / "b").stat().st_mtime_ns == before
    assert not answer("diff", team.runs[0])["undone"]


def test_an_undo_that_git_refuses_removes_a_package_that_was_installed_again(team):
    """Each later install changes only the files' times."""
    team = team("echo /node_modules >>.git/info/exclude")
    install = "mkdir -p node_modules/p; cd node_modules/p; echo code >i.js; touch -d @{} i.js"
    team.send(install.format(1), install.format(2), COMMIT, install.format(3))
    shell(team.top, "git commit -q --allow-empty -m mine")
    assert invoke("undo", team.runs[0]).exit_code
    assert not (team.top / "node_modules").exists()


def test_a_copy_that_took_the_users_commit_without_its_lines_is_not_applied(team):
    team = overtaken(team, "reset -q")
    assert "a was changed by someone else" in invoke("apply", team.runs[-1]).stdout


def test_the_user_is_warned_that_husky_is_not_installed(team, caplog):
    team = team()
    team.send("git config user.name x")
    assert "warning" not in caplog.text
    team.send("mkdir -p '.husky/a b'; git config core.hooksPath '.husky/a b'")
    [line] = (each for each in caplog.messages if "dropped coder's change to core.hooks" in each)
    assert "hookspath" not in said(team, "git config -l")
    assert said(team, f"{line.partition('run: ')[2]}; git config core.hooksPath") == ".husky/a b"


def test_the_user_is_warned_of_a_hook_that_is_not_installed(team, caplog):
    team = team("mkdir -p .git/hooks; echo true >.git/hooks/pre-push")
    team.send("mkdir -p .git/hooks; cd .git/hooks; echo : | tee pre-commit pre-push x.sample")
    [line] = (each for each in caplog.messages if "install it yourself" in each)
    assert "dropped coder's change to .git/hooks/pre-commit." in line
    assert said(team, "test -e .git/hooks/pre-commit || cat .git/hooks/pre-push") == "true"


@pytest.mark.parametrize("meeting", ["rebase", "merge"])
def test_a_copys_patch_repeats_nothing_that_the_user_has_already(team, meeting):
    team = team("seq 30 >a; chmod +x a; git commit -qam long", lead=COPY)
    team.send("sed -i '2a agent' a; echo new >c; git add a c; git commit -qm x")
    shell(team.top, "sed -i '15a user' a; git commit -qam y")
    if meeting == "rebase":
        team.send("git rebase user/main")
    else:
        shell(team.top, re.search("`(git merge .*?)`", invoke("apply", team.runs[0]).stdout)[1])
    team.send("sed -i '9a uncommitted' a")
    shell(team.top, "echo later >>a")
    patch = command("diff", team.runs[-1], "--unapplied").stdout
    added = ["agent", "uncommitted", "new"] if meeting == "rebase" else ["uncommitted"]
    assert re.findall(r"^[+-](\w+)$", patch, re.MULTILINE) == added and "old mode" not in patch
    subprocess.run(["patch", "-p1", "-F0"], input=patch, text=True, cwd=team.top, check=True)
    words = ["agent", "uncommitted", "user", "later", "new"]
    assert said(team, "grep -hv [0-9] a c").split() == words


@pytest.mark.parametrize(
    ("users", "catches_up"),
    [
        ("echo mine >>b; git commit -qam mine", True),
        ("echo mine >>b; git commit -q --amend -am mine", True),
        ("git switch -qc other; echo mine >>b; git commit -qam mine", False),
        ("git switch -q --detach HEAD~", False),
    ],
)
def test_a_copys_commit_never_holds_what_the_user_has_checked_out_since(team, users, catches_up):
    team = team("echo old >>b; git commit -qam old", lead=COPY)
    team.send(COMMIT)
    shell(team.top, users)
    assert "other content for b," in team.say("git status")
    told = team.say("echo y >>a; git add a; git commit -qm y")
    assert "dropped all of its changes" in told and "other content for b," in told
    shown = team.say("echo y >>a; git commit -qm y a; git show --format=%s --name-only; echo .")
    assert shown.startswith("y\n\na\n.")
    advice = re.search("`(git rebase .*?)`", told)
    assert bool(advice) == catches_up
    if advice:
        team.send(advice[1], "echo z >>b; git commit -qam z")
        shown = team.say("git log --format=%s -4; tail -n2 b")
        assert shown.startswith("z\ny\nx\nmine\nmine\nz\n")


def test_a_copys_commit_does_not_undo_one_of_the_users(team):
    team = team("seq 9 >b; git commit -qam numbers", lead=COPY)
    team.send("echo x >>b")
    shell(team.top, "sed -i s/1/mine/ b; git commit -qam mine")
    assert "the user has changed b since you first did" in team.say("git commit -qam x")
    team.send("sed -i s/1/mine/ b; git commit -qam x")
    tip = invoke("apply", team.runs[-1]).stdout.partition("main is at ")[2][:12]
    assert said(team, f"git merge -q {tip}; head -n1 b; tail -n1 b") == "mine\nx"


def test_nor_does_it_where_both_have_changed_one_line(team):
    team = team(lead=COPY)
    team.send("sed -i s/1/its/ b")
    shell(team.top, "sed -i s/1/mine/ b; git commit -qam mine")
    assert "the user has changed b since you first did" in team.say("git commit -qam x")


def test_a_copy_goes_on_with_a_file_that_it_had_committed_before_the_user_did(team):
    team = team(lead=COPY)
    team.send("echo x >>b; git commit -qam x")
    shell(team.top, "sed -i s/1/mine/ b; git commit -qam mine")
    assert team.send("echo y >>b; git commit -qam y")[0].git[0].startswith("committed")


def test_undo_needs_no_object_that_gc_has_taken(team):
    team = team("echo 1 >>a; git stash -q; echo 2 >>b; git add b; echo 3 >>b")
    before = state(team.top)
    team.send("git branch -qD topic; git stash drop -q", "git reset -q --hard HEAD~")
    shell(team.top, "git reflog expire --expire=now --all; git gc -q --prune=now")
    command("undo", team.runs[0])
    assert state(team.top) == before


@pytest.mark.parametrize(
    ("users", "cause"),
    [("git commit -q --allow-empty -m mine", "changed feat"), ("echo mine >>a", "a has changed")],
)
def test_undo_takes_git_and_its_files_together_or_neither(team, users, cause):
    team = team()
    team.send("echo 1 >other", "echo x >>b", COMMIT)
    shell(team.top, users)
    expected = [line for line in state(team.top) if "other" not in line]
    result = invoke("undo", team.runs[0])
    assert result.exit_code and cause in result.stdout
    assert not (team.top / "other").exists()
    assert said(team, "git show -s --format=%s HEAD:a >/dev/null; tail -n1 b") == "x"
    assert set(state(team.top)) - set(expected) <= {"nothing to commit, working tree clean"}


def test_undo_goes_on_where_it_stopped(team):
    team = team()
    before = state(team.top)
    team.send(COMMIT, "git tag v1")
    shell(team.top, "git commit -q --allow-empty -m mine")
    assert "undone in git: made the tag v1" in invoke("undo", team.runs[0]).stdout
    shell(team.top, "git update-ref HEAD HEAD~")
    command("undo", team.runs[0])
    assert state(team.top) == before


@pytest.mark.parametrize("grant", [{}, COPY])
def test_a_new_remote_lands_once_it_is_approved(team, grant):
    team, add = team(lead=grant), "git remote add up https://git.example/r"
    team.send(add, approve=False)
    assert "the remote up to https://git.example/r" in team.asked[0]
    assert "up" not in team.say("git remote")
    team.send(f"{add}; git fetch -q . topic:refs/remotes/up/topic; git branch -qu up/topic")
    assert team.say("git rev-parse --abbrev-ref @{u}") == "up/topic\n"
    if grant:
        command("apply", team.runs[-1])
    assert said(team, "git remote get-url up") == "https://git.example/r"
    command("undo", team.runs[-1 if grant else -2])
    assert said(team, "git remote") == ""


@pytest.mark.parametrize(
    "script",
    [
        "git remote add mine ./src",
        "git remote add mine ext::true",
        "git config remote.plain.uploadpack mine",
        "git remote set-url --add plain https://git.example/second",
        "git config remote.plain.fetch '+refs/heads/*:refs/heads/*'",
        "git config remote.plain.promisor true",
        "git remote set-url login https://git.example/other",
    ],
)
def test_any_other_change_to_a_remote_fails(team, script):
    remotes = {"plain": "https://git.example/r", "login": f"https://a:{SECRET}@git.example/r"}
    team = team("; ".join(f"git remote add {name} {url}" for name, url in remotes.items()))
    before = said(team, "cat .git/config")
    [ended] = team.send(f"echo x >>a; {script}")
    assert ended.exit_code and "cannot change here" in ended.text and not ended.changed
    assert said(team, "cat .git/config") == before and SECRET not in ended.text


def test_an_agent_is_told_of_a_commit_of_the_users_that_follows_its_own_at_once(team):
    team = team(lead=COPY)

    def coder():
        yield call("Bash", command="echo x >>a; git commit -qam x")
        shell(team.top, "echo y >>a; git commit -qam y")
        yield from [call("Bash", command="git status")] * 2
        yield "Done."

    turns = coder()
    team.fleet.run({"lead": [call("coder", brief="Go."), "Done."], "coder": lambda _: next(turns)})
    ended = (c.ended for c in team.fleet.record.calls.values() if c.call.tool == "Bash")
    assert ["no longer be applied" in each.text for each in ended] == [False, True, False]


@pytest.mark.parametrize(
    "steps", [["git stash -qu; git stash pop"], ["git stash -qu", "git stash pop"]]
)
def test_a_copy_follows_the_users_files_after_a_stash_and_its_pop(team, steps):
    lead = COPY | {"tools": "Agent(coder), Read"}
    team = team("echo old | tee -a a b both >new; touch -d 2020-01-01 a", lead=lead)
    *_, built = team.send(*steps, "echo agent >>both", "find a -newermt 2021-01-01")
    assert built.text == "a\n"
    shell(team.top, "echo later | tee -a a >>both; rm new")
    turns = iter([call("Read", file_path="a"), "Done."])
    team.runs.append(team.fleet.run({"lead": lambda _: next(turns)}, continues=team.runs[-1]).run)
    assert "later" in next(iter(team.fleet.record.calls.values())).ended.text
    shell(team.top, "echo last >>b")
    assert team.say("tail -qn1 a b both; test ! -e new") == "later\nlast\nagent\n"
    patch = command("diff", team.runs[-1], "--unapplied").stdout
    assert re.findall(r"^[+-](\w+)$", patch, re.MULTILINE) == ["agent"]


@pytest.mark.parametrize("back", ["git rebase --abort", "git switch -q main"])
def test_a_copy_that_gives_up_catching_up_still_holds_the_dropped_commit(team, back):
    team = team("echo mistake >>b; git commit -qam mistake", lead=COPY)
    team.send("echo x >>b; git commit -qam x")
    shell(team.top, "git reset -q --hard HEAD~")
    [advice] = re.findall("`(.*)` puts your commits", team.say("git status"))
    team.send(advice if "abort" in back else "git switch -q --detach user/main")
    team.send(back)
    before = state(team.top)
    assert invoke("apply", team.runs[-1]).exit_code and state(team.top) == before
    assert advice in team.say("git status")


@pytest.mark.parametrize(
    "work",
    [
        "mkdir -p new/deep; echo mine >new/deep/file",
        "touch empty",
        "chmod +x b",
        "ln -s b link",
        "git rm -q b",
        "mkdir new; git mv b new",
    ],
)
def test_a_copy_leaves_every_kind_of_change_that_the_user_has_reset(team, work):
    team = team(f"{work}; git add .; git commit -qm early", lead=COPY)
    team.send("sed -i 1ix a; git commit -qam x")
    shell(team.top, "git reset -q --soft HEAD~")
    before = said(team, "git status -suall")
    team.send(*re.findall("`(.*)` puts your commits", team.say("git status")))
    command("apply", team.runs[-1])
    assert said(team, "git status -suall") == before and "x" in said(team, "cat a")
