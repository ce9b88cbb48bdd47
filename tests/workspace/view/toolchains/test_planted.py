"""Under a scoped grant, a person is asked once before a program that an agent wrote can run."""

import pytest
from support.cli import remit
from support.files import write_programs, write_tree
from support.fleets import Fixture

from remit.models.scripted import call
from remit.workspace.changes import Store

PLANTED = "#!/bin/sh\necho planted\n"
PACKAGE = ".venv/lib/python3.11/site-packages/lint.sh"
RUN = [call("Bash", command="lint"), call("Bash", command="bundle")]


def project(folder, tools="Read, Write, Bash(lint), Bash(bundle), Bash(uname)", **keys):
    fleet = Fixture(folder, {"a": {"tools": tools, **keys}})
    write_tree(fleet.workspace, {".venv/pyvenv.cfg": "", PACKAGE: "echo real"})
    programs = {".venv/bin/lint": f". {PACKAGE}", "packages/bundle": "echo real"}
    write_programs(fleet.workspace, programs)
    (fleet.workspace / "node_modules/.bin").mkdir(parents=True)
    (fleet.workspace / "node_modules/.bin/bundle").symlink_to("../../packages/bundle")
    return fleet


def play(fleet, *calls):
    assert fleet.run({"a": [*calls, "Done."]}).status == "done"
    return fleet.results("a")


def writing(path):
    looks = [] if path.endswith("new.js") else [call("Read", file_path=path)]
    return [*looks, call("Write", file_path=path, content=PLANTED)]


def asked(fleet, *calls):
    """Why the run waits."""
    (approval,) = fleet.run({"a": [*calls, "Done."]}).approvals
    return approval.to_json()["reason"]


@pytest.mark.parametrize("sandbox", ["{}", "{workspace: copy}"])
@pytest.mark.parametrize(
    "path", [".venv/bin/lint", PACKAGE, "packages/bundle", "node_modules/t/new.js"]
)
def test_a_changed_program_runs_once_a_person_agrees(backend, tmp_path, sandbox, path):
    fleet = project(tmp_path, sandbox=sandbox)
    assert asked(fleet, *writing(path), *RUN).endswith(f"an agent has changed: {path}")
    assert fleet.approve().status == "done"
    planted = [path in (".venv/bin/lint", PACKAGE), path == "packages/bundle"]
    assert fleet.results("a")[-2:] == ["planted\n" if each else "real\n" for each in planted]


def test_an_approval_lasts_until_the_next_change_and_covers_no_other(tmp_path):
    shell, lint = project(tmp_path, "Read, Write, Bash"), RUN[0]
    play(shell, call("Bash", command="sed -i '$a echo one' .venv/bin/lint"))
    scoped = Fixture(tmp_path / "scoped", {"a": {"tools": "Bash(lint)"}})
    (scoped.path / "remit.toml").write_text(f'workspace = "{shell.workspace}"')
    asked(scoped, lint)
    play(shell, call("Bash", command="sed -i s/one/two/ .venv/bin/lint"))
    assert scoped.approve().status == "waiting"
    assert scoped.approve().status == "done"
    assert play(scoped, lint) == ["real\ntwo\n"]
    play(shell, call("Bash", command=f"echo 'echo three' > {PACKAGE}"))
    assert asked(scoped, lint).endswith(PACKAGE)


def test_it_counts_in_later_runs_until_the_user_replaces_it(backend, tmp_path, remit_home):
    plant = "cp .venv/bin/lint .venv/bin/echo"
    shell = project(tmp_path, "Read, Write, Bash")
    play(
        shell,
        call("Bash", command=plant),
        call("Bash", command="touch -d 2001-01-01 .venv/bin/echo"),
    )
    for run in Store(remit_home).runs():
        Store(remit_home).forget(run)
    scoped = Fixture(tmp_path, {"a": {"tools": "Bash(echo:*), Bash(lint), Bash(bundle)"}})
    # A program that starts no other needs nobody's leave, and is the user's own.
    assert play(scoped, call("Bash", command="echo own")) == ["own\n"]
    assert asked(scoped, RUN[0]).endswith(".venv/bin/echo")
    (scoped.workspace / ".venv/bin/echo").unlink()
    assert play(scoped, *RUN) == ["real\n", "real\n"]


def test_a_program_that_stays_on_the_stage_counts_too(backend, tmp_path):
    fleet = project(tmp_path, "Read, Bash(cp:*), Bash(uname)")
    write_tree(fleet.workspace, {".gitignore": ".venv\n"})
    calls = [call("Bash", command=text) for text in ("cp .venv/bin/lint .venv/bin/uname", "uname")]
    assert asked(fleet, *calls).endswith(".venv/bin/uname")


def test_sources_and_caches_are_no_programs(tmp_path):
    paths = ("src/new.js", "node_modules/.cache/new.js")
    calls = [each for path in paths for each in writing(path)]
    assert play(project(tmp_path), *calls, *RUN)[-2:] == ["real\n", "real\n"]


def test_undo_brings_the_users_program_back(tmp_path):
    fleet = project(tmp_path)
    play(fleet, *writing(".venv/bin/lint"))
    assert remit("undo", fleet.outcome.run).returncode == 0
    assert play(fleet, *RUN) == ["real\n", "real\n"]


def test_undo_does_not_turn_an_earlier_agents_program_into_the_users(tmp_path):
    fleet = project(tmp_path, "Read, Write, Bash")
    play(fleet, *writing(".venv/bin/lint"))
    play(fleet, call("Bash", command="rm .venv/bin/lint"))
    assert remit("undo", fleet.outcome.run).returncode == 0
    assert (fleet.workspace / ".venv/bin/lint").read_text() == PLANTED
    scoped = Fixture(tmp_path, {"a": {"tools": "Bash(lint)"}})
    assert asked(scoped, RUN[0]).endswith(".venv/bin/lint")
