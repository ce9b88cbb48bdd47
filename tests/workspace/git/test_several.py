"""A workspace with more than one git folder: linked worktrees, and submodules."""

import re

from support.git_twins import shell, state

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


def test_a_command_is_told_that_another_worktree_showed_older_refs(team):
    made = team("git worktree add -q tree.log topic")
    stale, staged, fresh = made.send(
        "git commit -q --allow-empty -m new; git -C tree.log log -1 --format=%s main",
        "echo x >>a; git add a",
        "git -C tree.log log -1 --format=%s main",
    )
    assert stale.text.startswith("main\n")
    assert "only from the next command on" in stale.text
    assert "worktrees" not in staged.text
    assert fresh.text == "new\n"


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


def test_nothing_lands_of_a_command_that_built_on_the_older_refs(team):
    made = team("git worktree add -q tree.log -b side")
    before = state(made.top)
    release = "git -C tree.log commit -q --allow-empty -m new; git merge side; git tag v1"
    assert "two worktrees" in made.say(release)
    assert state(made.top) == before
    # Each worktree has an index of its own in a shell too.
    assert "dropped" not in made.say("echo y >>a; git add a; cd tree.log; echo y >>b; git add b")
