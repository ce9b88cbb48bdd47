"""No change that makes the user's own git run a program lands without a person."""

import pytest
from support.fleets import Fixture
from support.git_twins import shell

from remit.models.scripted import call

HEAD = "echo 'ref: refs/heads/main' >src/HEAD"
SETTINGS = "printf '[core]\\n\\tworktree = .\\n\\tfsmonitor = mine\\n' >src/config"
SUBMODULE = "git -c protocol.file.allow=always submodule -q add $PWD lib"
CLONE = "git init -q x.log/lib; mkdir x.log/lib/hk; git -C x.log/lib config core.hooksPath hk"


@pytest.mark.parametrize(
    ("setup", "path"),
    [
        ("mkdir -p .husky/_; git config core.hooksPath .husky/_", ".husky/post-checkout"),
        ("git config include.path ../src/shared", "src/shared"),
        ("hook src/check true; ln -s ../../src/check .git/hooks/pre-push", "src/check"),
        (f"{SUBMODULE}; mkdir lib/hk; git -C lib config core.hooksPath hk", "lib/hk/pre-push"),
        (f"{SUBMODULE}; rm .gitmodules; git -C lib config include.path $PWD/lib/own", "lib/own"),
        ("hook src/watch false; git config core.fsmonitor 'sh src/watch'", "src/watch"),
        (CLONE, "x.log/lib/hk/pre-push"),
    ],
)
def test_a_hook_or_settings_file_in_the_project_waits(team, setup, path):
    made = team(setup)
    made.send(f"echo '# mine' | tee {path}", approve=False)
    assert "the user's git runs it" in made.asked[0]
    assert "mine" not in shell(made.top, f"cat {path}", check=False).stdout


def test_a_filter_s_placeholder_names_no_file(team):
    made = team("echo old >f; git config filter.any.clean 'cat -- %f'")
    made.send("echo new >f", approve=False)
    assert not made.asked and shell(made.top, "cat f").stdout == "new\n"


@pytest.mark.parametrize(("tools", "asks"), [("Write", True), ("Write(.husky/**)", False)])
def test_write_waits_too_unless_a_rule_spells_out_the_place(tmp_path, usual, tools, asks):
    fleet = Fixture(tmp_path, {"solo": {"tools": tools}})
    shell(usual(fleet.workspace), "git config core.hooksPath .husky")
    outcome = fleet.run({"solo": [call("Write", file_path=".husky/x", content="1"), "Done."]})
    assert (outcome.status == "waiting") == asks
    if asks:
        fleet.approve()
    assert (fleet.workspace / ".husky/x").read_text() == "1"


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        ("", f"{HEAD}; {SETTINGS}"),
        (SETTINGS, HEAD),
        (HEAD, "echo ../elsewhere | tee src/commondir"),
        ("git init -q --bare x.git", "git -C x.git config core.pager mine"),
        ("git init -q --bare x.git", "cp a x.git/hooks/update"),
    ],
)
def test_a_folder_that_git_would_obey_waits(team, setup, command):
    made = team(setup)
    made.send(command, approve=False)
    assert "take that folder for a repository" in made.asked[0]


@pytest.mark.parametrize(
    ("setup", "path"),
    [(HEAD, "src/config"), (SETTINGS, "src/HEAD"), (CLONE, "x.log/lib/hk/pre-push")],
)
def test_write_cannot_make_such_a_folder(tmp_path, usual, setup, path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write"}})
    shell(usual(fleet.workspace), setup)
    fleet.run({"solo": [call("Write", file_path=path, content="x"), "Done."]})
    assert "denied" in fleet.results("solo")[0] and not (fleet.workspace / path).exists()


def test_a_new_repository_does_not_free_the_hooks_of_the_one_around_it(team):
    made = team("hook src/hk/pre-push true; git config core.hooksPath src/hk", inside="src")
    made.send("git init -q")
    made.send("echo '# mine' | tee hk/pre-push", approve=False)
    assert "the user's git runs it" in made.asked[0]
