import pytest
from support.fleets import Fixture
from support.with_settings import open_journal

from remit.audit.patches import parse_patch
from remit.journal.review import review_of
from remit.models.scripted import call


def reviewed(folder, asked, **keys):
    agent = {"tools": "Edit, Bash", "ask": "Edit, Bash", **keys}
    fleet = Fixture(folder, {"a": agent}, workspace={"f.txt": "one\ntwo\nthree\n"})
    with open_journal() as journal:
        approval = journal.approvals.pending(fleet.run({"a": [asked]}).run)[0]
        return fleet, review_of(journal, approval)


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("one\ntwo", "one\n2", [("same", "one"), ("removed", "two"), ("added", "2")]),
        ("two\n", "2\n", [("removed", "two"), ("added", "2")]),
        ("two\n", "two", [("same", "two"), ("removed", "")]),
    ],
)
def test_an_edit_is_a_patch_of_the_text_that_it_replaces(tmp_path, old, new, lines):
    fleet, found = reviewed(
        tmp_path, call("Edit", file_path="f.txt", old_string=old, new_string=new)
    )
    (file,) = parse_patch(found.patch)
    assert (found.place, found.is_fragment, file.path) == (str(fleet.workspace), True, "f.txt")
    assert [(line.kind, line.text) for line in file.lines[1:]] == lines


def test_a_name_cannot_add_lines_to_the_patch(tmp_path):
    name = "f\n+added"
    _, found = reviewed(tmp_path, call("Edit", file_path=name, old_string="a", new_string="b"))
    assert [(file.path, file.added) for file in parse_patch(found.patch)] == [(name, 1)]


def test_a_command_names_the_copy_that_it_would_run_on(tmp_path):
    fleet, found = reviewed(tmp_path, call("Bash", command="ls"), sandbox="{workspace: copy}")
    assert (found.place, found.patch) == (f"a private copy of {fleet.workspace}", None)
