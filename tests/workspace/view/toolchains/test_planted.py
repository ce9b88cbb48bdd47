"""Under a scoped grant, a program that an agent wrote never runs in place of the one named."""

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


@pytest.mark.parametrize("sandbox", ["{}", "{workspace: copy}"])
@pytest.mark.parametrize(
    ("path", "lost"),
    [(".venv/bin/lint", 0), (PACKAGE, 0), ("packages/bundle", 1), ("node_modules/t/new.js", 1)],
)
def test_a_changed_program_is_left_out_and_the_others_stay(tmp_path, sandbox, path, lost):
    said = play(project(tmp_path, sandbox=sandbox), *writing(path), *RUN)[-2:]
    assert said[1 - lost] == "real\n"
    assert "command not found" in said[lost]
    assert "is left off PATH: an agent changed" in said[lost]


def test_it_stays_out_in_later_runs_until_the_user_replaces_it(backend, tmp_path, remit_home):
    plant = "cp .venv/bin/lint .venv/bin/uname"
    shell = project(tmp_path, "Read, Write, Bash")
    assert play(shell, call("Bash", command=plant), call("Bash", command="uname"))[1] == "real\n"
    play(shell, call("Bash", command="touch -d 2001-01-01 .venv/bin/uname"))
    for run in Store(remit_home).runs():
        Store(remit_home).forget(run)
    scoped = Fixture(tmp_path, {"a": {"tools": "Bash(uname), Bash(lint), Bash(bundle)"}})
    assert play(scoped, call("Bash", command="uname")) == ["Linux\n"]
    (scoped.workspace / ".venv/bin/uname").unlink()
    assert play(scoped, *RUN) == ["real\n", "real\n"]


def test_a_program_that_stays_on_the_stage_is_left_out_too(backend, tmp_path):
    fleet = project(tmp_path, "Read, Bash(cp:*), Bash(uname)")
    write_tree(fleet.workspace, {".gitignore": ".venv\n"})
    calls = [call("Bash", command="cp .venv/bin/lint .venv/bin/uname")]
    calls += [call("Bash", command=text) for text in ("uname", "cp .venv/bin/uname /dev/stdout")]
    assert play(fleet, *calls)[1:] == ["Linux\n", f"#!/bin/sh\n. {PACKAGE}\n"]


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
    fleet = project(tmp_path, "Read, Write, Bash(lint), Bash(rm:*)")
    play(fleet, *writing(".venv/bin/lint"))
    play(fleet, call("Bash", command="rm .venv/bin/lint"))
    assert remit("undo", fleet.outcome.run).returncode == 0
    assert (fleet.workspace / ".venv/bin/lint").read_text() == PLANTED
    assert "command not found" in play(fleet, RUN[0])[0]
