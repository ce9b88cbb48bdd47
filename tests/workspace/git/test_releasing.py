"""What a release needs besides its commits: complete archives, and its tags."""

import re

from support.cli import remit
from support.git_twins import shell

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
