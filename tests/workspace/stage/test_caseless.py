"""On a disk whose names ignore case, which holds the workspace, Remit's state and the mirror."""

import os
import tempfile
from itertools import product
from pathlib import Path

import pytest
from support.caseless import caseless
from support.cli import invoke
from support.fleets import Fixture
from support.sandboxing import working

from remit.models.scripted import call

FILES = {"button.ts": "old\n", "src/a.ts": "a\n", "src/deep/b.ts": "b\n"}
# GNU mv will not rename a file to itself. On a Mac, `mv` does this in one step.
RENAME = "mv {0} between && mv between {1}"
FILE, FOLDER = RENAME.format("button.ts", "Button.ts"), RENAME.format("src", "Src")
IN_SRC = {name: text for name, text in FILES.items() if name != "button.ts"}
CASES = {
    "a file": ([FILE], {"Button.ts": "old\n", **IN_SRC}),
    "with an edit": ([f"{FILE}; echo new > Button.ts"], {"Button.ts": "new\n", **IN_SRC}),
    "a folder": (
        [f"{FOLDER}; echo c > Src/c.ts", "echo more >> Src/a.ts"],
        {"button.ts": "old\n", "Src/a.ts": "a\nmore\n", "Src/deep/b.ts": "b\n", "Src/c.ts": "c\n"},
    ),
    "over three commands": (
        ["echo new > button.ts", FILE, "rm Button.ts; echo last > BUTTON.ts"],
        {"BUTTON.ts": "last\n", **IN_SRC},
    ),
    "there and back": ([FILE, RENAME.format("Button.ts", "button.ts")], FILES),
}


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    with caseless(tmp_path_factory.mktemp("disk")) as top:
        yield top


@pytest.fixture
def folder(disk, monkeypatch):
    made = Path(tempfile.mkdtemp(dir=disk))
    monkeypatch.setenv("REMIT_HOME", str(made / "state"))
    monkeypatch.setenv("REMIT_MIRROR_DIR", str(made))
    monkeypatch.setenv("REMIT_SANDBOX", working("bubblewrap"))
    monkeypatch.setenv("REMIT_MIRROR", "1")
    return made


def spelt(workspace):
    found = (Path(top, name) for top, _, names in os.walk(workspace) for name in names)
    return {str(path.relative_to(workspace)): path.read_text() for path in found}


def fleet_in(folder, **keys):
    return Fixture(folder, {"solo": {"tools": "Read, Write, Edit, Bash", **keys}}, workspace=FILES)


@pytest.mark.parametrize(
    ("case", "way"),
    [
        *product(CASES, ["at once", "from a copy"]),
        *product(["with an edit", "a folder"], ["once approved"]),
    ],
)
def test_a_change_of_case_lands_and_is_undone(folder, case, way):
    keys = {"from a copy": {"sandbox": "{workspace: copy}"}, "once approved": {"ask": "Write(**)"}}
    fleet, (commands, wanted) = fleet_in(folder, **keys.get(way, {})), CASES[case]
    outcome = fleet.run({"solo": [*(call("Bash", command=each) for each in commands), "Done."]})
    assert bool(outcome.approvals) == (way == "once approved")
    while outcome.approvals:
        outcome = fleet.approve()
    assert [status for _, status in fleet.calls()] == ["done"] * len(commands), fleet.results(
        "solo"
    )
    if way == "from a copy" and wanted != FILES:
        assert spelt(fleet.workspace) == FILES
        assert invoke("apply", outcome.run).exit_code == 0
    assert spelt(fleet.workspace) == wanted
    if wanted != FILES:
        assert invoke("undo", outcome.run).exit_code == 0
        assert spelt(fleet.workspace) == FILES


@pytest.mark.parametrize("keys", [{}, {"sandbox": "{workspace: copy}"}])
def test_a_file_tool_reaches_a_file_by_another_spelling_and_keeps_its_name(folder, keys):
    fleet = fleet_in(folder, **keys)
    read, write = (
        call("Read", file_path="SRC/A.ts"),
        call("Write", file_path="Src/a.TS", content="z"),
    )
    fleet.run({"solo": [read, write, call("Bash", command="ls . src; cat src/a.ts"), "Done."]})
    assert fleet.results("solo")[2].split() == [
        ".:",
        "button.ts",
        "src",
        "src:",
        "a.ts",
        "deep",
        "z",
    ]


def test_another_spelling_does_not_replace_a_hidden_file(folder):
    fleet = fleet_in(folder, disallowedTools="Read(button.ts)")
    steps = [call("Bash", command="echo mine > Button.ts"), call("Read", file_path="BUTTON.TS")]
    fleet.run({"solo": [*steps, "Done."]})
    assert spelt(fleet.workspace) == FILES and "old" not in "".join(fleet.results("solo"))


def test_names_that_a_mirror_cannot_tell_apart_stop_the_command(folder, tmp_path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Read, Bash"}}, workspace={"a": "1", "A": "2"})
    fleet.run({"solo": [call("Bash", command="cat a A"), "Done."]})
    assert "that disk ignores case" in fleet.results("solo")[0]
