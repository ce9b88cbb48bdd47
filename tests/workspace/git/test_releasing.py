"""What a release needs besides its commits: complete archives, and its tags."""

import re

from support.cli import remit
from support.git_twins import shell

from remit.runtime.lifecycle.outcome import outcome_of

PACK = "mkdir -p dist.log/new; tar cf dist.log/new/{}.tar src"


def test_the_maker_of_an_archive_is_told_of_tracked_files_that_it_cannot_hold(team):
    made = team("echo A=1 >.env")
    assert "git tracks" not in made.say(PACK.format("whole"))
    shell(made.top, "rm -r dist.log; echo A=1 >src/.env; git add src; git commit -qm fixture")
    packed, other = made.send(PACK.format("partial"), "echo x >>a")
    assert "git tracks src/.env, which commands cannot see" in packed.text
    assert "git tracks" not in other.text


def test_the_tags_of_a_copy_that_cannot_be_applied_can_be_taken(team):
    made = team(lead={"sandbox": "{workspace: copy}"})
    made.send("echo x >>a; git commit -qam x; git tag -a v1 -m notes")
    shell(made.top, "git commit -q --allow-empty -m mine")
    refused = remit("apply", made.runs[-1])
    shell(made.top, re.search(r"`(git tag .*)`", refused.stdout + refused.stderr)[1])
    assert shell(made.top, "git tag -l --format='%(subject) %(*subject)'").stdout == "notes x\n"


def test_undo_says_that_what_was_pushed_stays(team):
    made = team()
    for is_pushed in (False, True):
        made.send(f"echo x >>a; git commit -qam {is_pushed}")
        shell(made.top, f"git update-ref refs/remotes/origin/main main~{int(not is_pushed)}")
        assert ("origin/main had" in remit("undo", made.runs[-1]).stdout) == is_pushed


def test_a_lead_and_the_user_are_told_of_its_childrens_copies(team):
    made = team(sandbox="{workspace: copy}")
    made.send("git status", "echo x >>a; git commit -qam x", "echo y >>b; git commit -qam y")
    told = [each.ended.text for each in made.fleet.record.root.calls]
    assert ["on a private copy" in text for text in told] == [False, True, True]
    assert outcome_of(made.fleet.record).on_copy
    refused = remit("apply", made.runs[-1])
    assert "another of the run's copies" in refused.stdout + refused.stderr
