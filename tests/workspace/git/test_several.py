"""A workspace with more than one git folder: linked worktrees, and submodules."""

import re

import pytest
from support.audits import command
from support.files import write_tree
from support.git_twins import shell, state

from remit.workspace.git import absorbing, stand_in

NESTED = """
git config --global protocol.file.allow always
for name in inner library; do git init -q ../$name; (cd ../$name; echo 1 >l; git add l
    git commit -qm 1; echo 2 >l; git commit -qam 2); done
(cd ../library; git submodule -q add ../inner inner; git commit -qm inner)
git submodule -q add ../library lib; git submodule -q update --init --recursive; git commit -qm lib
(cd lib; git -C inner switch -qd HEAD~; git commit -qam older); git commit -qam older
hook .git/modules/lib/hooks/pre-push true
git config submodule.recurse true
"""


def test_git_updates_nested_submodules_by_itself(backend, team):
    made = team(NESTED, lead={"tools": "Agent(coder), Write, Bash"})
    results = made.send(
        ("Bash", "git switch -qd HEAD~; cat lib/inner/l"),
        ("Bash", "git status -s; git switch -q main; cat lib/inner/l"),
        ("Bash", "git switch -qd HEAD~; git status -s; cat lib/inner/l"),
    )
    told = (re.sub(r"Migrating git directory.*\n.*\n.*\n", "", each.text) for each in results)
    assert [*told] == ["2\n", "1\n", "2\n"]
    assert shell(made.top, "git status -s; cat lib/inner/l").stdout == "2\n"
    assert (made.top / "lib/.git").is_file()


def test_a_commit_lands_from_a_submodule_that_git_has_absorbed(team):
    made = team(NESTED)
    made.send("git reset -q --hard; cd lib; git switch -qc fix; echo 3 >l; git commit -qam fixed")
    assert shell(made.top / "lib", "git status -sb; git log -1 --format=%s").stdout == (
        "## fix\nfixed\n"
    )
    before = state(made.top)
    assert "dropped all of its changes" in made.say("git submodule deinit -f lib")
    assert state(made.top) == before


TWO = "git worktree add -q tree.log topic; git worktree add -q other.log -b side"
TOGETHER = [
    "echo x >>a; git commit -qam new; git -C tree.log rebase -q main",
    "for w in . tree.log other.log; do (cd $w; echo $w >>src/c; git commit -qam $w); done",
    "cd other.log; echo n >n; git add n; git commit -qm n; cd ..; git cherry-pick side >/dev/null",
    "cd tree.log; echo s >>t; git stash -q; git tag v1; git switch -qc feat; git stash pop -q",
    "git worktree list | sed 's/^[^ ]* *//'; git branch; git -C other.log branch",
    "cd other.log; git switch -qd; echo d >d; git add d; git commit -qm d; git -C .. branch d $("
    "git rev-parse HEAD); git bisect start; git bisect bad; git -C .. for-each-ref refs/bisect",
    "git -C other.log for-each-ref refs/bisect; git -C other.log bisect reset 2>&1",
    "git pack-refs --all; git repack -adq",
    "git log -g --format='%h %gs' topic; git -C tree.log log -g --format='%h %gs' main",
]


def states(top):
    return [state(top / name) for name in (".", "tree.log", "other.log")]


@pytest.mark.parametrize("on_copy", [False, True])
def test_worktrees_share_their_refs_as_in_a_shell(backend, team, usual, tmp_path, on_copy):
    made = team(TWO, lead={"sandbox": "{workspace: copy}"} if on_copy else {})
    shell(plain := usual(tmp_path / "plain/workspace"), TWO)
    before, steps = states(made.top), TOGETHER[: 3 if on_copy else None] + TOGETHER[-1:]
    for step, ended in zip(steps, made.send(*steps), strict=True):
        told = ended.text.removesuffix("\n[sandbox: its changes were approved]")
        assert told == (shell(plain, step).stdout or "[no output]")
    if on_copy:
        command("apply", made.runs[-1])
    assert states(made.top) == states(plain)
    assert len(made.asked) == 1 and "rewrites topic" in made.asked[0]
    command("undo", made.runs[-1])
    assert states(made.top) == before


def test_a_worktree_keeps_its_own_settings_and_hidden_files(team):
    made = team(
        f"{TWO}; echo '*.tmp' >../ignored; git config core.excludesFile $PWD/../ignored\n"
        "hook ../hooks/pre-commit 'echo hooked'; git config core.hooksPath $PWD/../hooks\n"
        "cd tree.log; echo KEY=1 >.env; git add .env; git commit -qm key"
    )
    script = "cd tree.log; touch a.tmp; git status -s; git commit -q --allow-empty -m x"
    assert made.say(f"{script}; git archive HEAD >/dev/null").startswith("hooked\nRemit hides")


def test_what_a_worktree_cannot_do_fails_whole(team):
    made = team(TWO, tools="Read, Write(tree.log/**), Bash")
    before = states(made.top)
    causes = {
        "git worktree remove tree.log": "cannot be moved or removed",
        "echo /x >.git/worktrees/tree.log/commondir": "cannot be moved or removed",
        "git -C other.log commit --allow-empty -m unjudged": "may not write in that folder",
    }
    for cause, ended in zip(causes.values(), made.send(*causes), strict=True):
        assert cause in ended.text and "dropped all" in ended.text
    assert states(made.top) == before
    assert "sandbox" not in made.say("cd tree.log; echo x >>a; git commit -qam x; git tag v1")


def test_a_ref_that_moves_between_two_stand_ins_is_not_taken_for_the_commands(team, monkeypatch):
    def overtaken(request, target, build=stand_in.build):
        if request.repository.top.endswith("tree.log"):
            shell(made.top, "git -C tree.log commit -q --allow-empty -m users")
        return build(request, target)

    made = team("git worktree add -q tree.log topic")
    monkeypatch.setattr(stand_in, "build", overtaken)
    assert "someone else changed a ref" in made.say("git pack-refs --all; git tag v1")


def test_git_updates_a_submodule_of_a_linked_worktree(team):
    added = "git worktree add -qd tree.log HEAD~; git -C tree.log submodule -q update --init"
    made = team(NESTED + added)
    assert "dropped" not in made.say("cd tree.log; git reset -q --hard; git tag v1")
    assert shell(made.top, "git tag").stdout == "v1\n"


def test_a_moved_stand_in_is_not_compared_with_what_its_links_lead_to(tmp_path):
    write_tree(tmp_path, {"project/.env": "KEY=1", "guess": "KEY=1", "given/HEAD": "x"})
    (tmp_path / "given/hooks").symlink_to(tmp_path / "project")
    left = {"HEAD": str(tmp_path / "given/HEAD"), "hooks/.env": str(tmp_path / "guess")}
    assert absorbing._differing(str(tmp_path / "given"), left).keys() == {"hooks", "hooks/.env"}
