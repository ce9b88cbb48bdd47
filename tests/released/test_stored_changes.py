"""The changes that version 0.2 stored can be undone, applied, approved and fetched."""

import re
import signal
import subprocess

import pytest
from support import cli
from support.audits import command
from support.fleets import Fixture
from support.repositories import contents, git, repository
from support.trees import picture

import remit
from remit.testing import ScriptedModel

FILES = {"a": "one\n", "old/deep/b": "b\n", "run.sh": "true\n", "c": "c\n"}
EVERY_KIND = "echo two >> a; rm -r old; chmod +x run.sh; mv c 'né w'; ln -s a link; mkdir d; >d/e"
RUN = """
import sys, remit
from remit.testing import ScriptedModel, call

model = ScriptedModel(solo=[*(call("Bash", command=each) for each in sys.argv[2:]), "Done."])
print(remit.load(sys.argv[1]).run_sync("Do it.", model=model).run)
"""
# Each kills that version once the first of several files has changed.
KILLS = {
    "the workspace": "from remit.changes import steps as it; name = 'take'",
    "a copy": "from remit.sandbox.stage.editing import Editor as it; name = 'put'",
}
DYING = """
import os
real = getattr(it, name)
setattr(it, name, lambda *a, **k: (real(*a, **k), os.kill(os.getpid(), 9)))
"""


@pytest.fixture
def changed(tmp_path):
    """What a plain shell makes of the files."""
    plain = repository(tmp_path / "plain", FILES)
    subprocess.run(["bash", "-c", EVERY_KIND], cwd=plain, check=True)
    return contents(plain)


def solo(folder, **keys):
    repository(folder / "workspace", FILES)
    return Fixture(folder, {"solo": {"tools": "Read, Write, Edit, Bash", **keys}})


def test_a_run_is_shown_and_undone(tmp_path, second_release):
    fleet = solo(tmp_path)
    before = contents(fleet.workspace)
    run = second_release.python("-c", RUN, fleet.path, "echo 0 > a", EVERY_KIND).strip()
    assert second_release.remit("diff", run) == command("diff", run).stdout
    command("prune")
    command("undo", run)
    assert contents(fleet.workspace) == before


def test_a_copy_is_applied(tmp_path, second_release, changed):
    fleet = solo(tmp_path, sandbox="{workspace: copy}")
    run = second_release.python("-c", RUN, fleet.path, EVERY_KIND).strip()
    assert second_release.remit("diff", run) == command("diff", run).stdout
    command("apply", run)
    assert contents(fleet.workspace) == changed


@pytest.mark.parametrize("case", ["in place", "on a copy", "overtaken"])
def test_changes_that_wait_are_approved(tmp_path, second_release, changed, case):
    keys = {"sandbox": "{workspace: copy}"} if case == "on a copy" else {}
    fleet = solo(tmp_path, ask="Write(d/**)", **keys)
    run = second_release.python("-c", RUN, fleet.path, EVERY_KIND).strip()
    if case == "overtaken":
        (fleet.workspace / "a").write_text("mine\n")
        changed = contents(fleet.workspace)
    now = remit.load(fleet.path)
    (approval,) = now.approvals()
    now.approve(approval.id)
    assert now.resume_sync(run, model=ScriptedModel(solo=lambda _: "Done.")).status == "done"
    command("apply", run)
    assert contents(fleet.workspace) == changed


def test_saved_commits_outlast_a_prune_and_are_fetched(tmp_path, second_release):
    fleet = solo(tmp_path)
    script = "git switch -qc work && echo two > a && git commit -qam second && git switch -q -"
    second_release.python("-c", RUN, fleet.path, script)
    (saved,) = re.findall(
        r"kept \w+: (\S+) has a commit", command("prune", "--older-than", 0).stdout
    )
    git(fleet.workspace, "fetch", saved, "work:work")
    assert git(fleet.workspace, "show", "work:a") == "two\n"
    assert cli.invoke("prune", "--older-than", 0).stdout.startswith("Freed 1 run")


def test_commits_on_the_stage_of_a_run_that_waits_are_saved(tmp_path, second_release, caplog):
    fleet = solo(tmp_path, ask="Write(d/**)")
    script = "git switch -qc work && echo two > a && git commit -qam second && git switch -q -"
    run = second_release.python("-c", RUN, fleet.path, script, "mkdir d; >d/e").strip()
    now = remit.load(fleet.path)
    now.approve(now.approvals()[0].id)
    assert now.resume_sync(run, model=ScriptedModel(solo=lambda _: "Done.")).status == "done"
    (fetch,) = re.findall(r"`(git -C .*)` gets them", caplog.text)
    subprocess.run(fetch, shell=True, check=True)
    assert git(fleet.workspace, "show", f"{run}-d0/work:a") == "two\n"


@pytest.mark.parametrize("target", KILLS)
def test_changes_that_a_kill_cut_short_end_whole(tmp_path, second_release, changed, target):
    fleet = solo(tmp_path, **({"sandbox": "{workspace: copy}"} if target == "a copy" else {}))
    before = picture(fleet.workspace)
    second_release.python(
        "-c", KILLS[target] + DYING + RUN, fleet.path, EVERY_KIND, code=-signal.SIGKILL
    )
    (run,) = re.findall(r"\br[0-9a-f]{12}", command("log").stdout)[:1]
    command("diff", run)
    assert picture(fleet.workspace) == before
    command("apply", run)
    assert (contents(fleet.workspace) == changed) == (target == "a copy")
