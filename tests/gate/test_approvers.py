"""`[approvers]`: a call is answered only by a verified person who is on its lists."""

from dataclasses import replace

import pytest
from support.audits import answer, command
from support.cli import invoke
from support.desk import Desk
from support.files import write_tree
from support.with_settings import open_journal

import remit
from remit.core.errors import RemitError
from remit.core.people import Person
from remit.fleet.load import read_fleet
from remit.journal.approvals import NotAnApproverError
from remit.models.scripted import call
from remit.policy.approvers import is_listed, parse_entry

ON_CALL = '[approvers]\npost = ["OnCall@example.com", "group:support"]\n'
POSTER = {"a": {"tools": "post"}}
POSTS = {"a": [call("post", body="hi"), "over"]}


def signed_in(name, *groups):
    return Person(name, "OpenID Connect", groups)


def approve(fleet, by):
    with open_journal() as journal:
        journal.approvals.answer(fleet.outcome.approvals[0].id, approved=True, by=by, reason=None)


@pytest.mark.parametrize(
    ("entry", "person", "listed"),
    [
        (" Kim@Example.com ", signed_in("kim@EXAMPLE.com"), True),
        ("kim@example.com", Person("kim@example.com"), False),
        ("kim@example.com", signed_in("\u212aim@example.com"), False),
        ("*@example.com", signed_in("kim@example.com"), True),
        ("*@example.com", signed_in("kim@example.com@evil.test"), False),
        ("*@example.com", signed_in("kim@sub.example.com"), False),
        ("*@example.com", signed_in("sub:kim@example.com"), False),
        ("Group: On call", signed_in("kim@example.com", "On call"), True),
        ("group:a@b", signed_in("group:a@b"), False),
        ("group:support", Person("kim", None, ("support",)), False),
        ("sub:7", signed_in("sub:7"), True),
    ],
)
def test_who_is_on_a_list(entry, person, listed):
    assert is_listed(person, [parse_entry(entry)]) is listed


@pytest.mark.both_journals
def test_only_a_listed_and_verified_person_answers_and_the_journal_says_how(tmp_path):
    fleet = Desk(tmp_path, POSTER, toml=ON_CALL)
    approval = fleet.run(POSTS).approvals[0].id
    for verb in ("approve", "reject"):
        with pytest.raises(RemitError, match=r"only group:support or oncall@example\.com may"):
            invoke(verb, approval, "--by", "oncall@example.com")
    with pytest.raises(RemitError, match="cannot answer"):
        remit.load(fleet.path).approve(approval, by="oncall@example.com")
    with pytest.raises(NotAnApproverError):
        approve(fleet, signed_in("eve@example.com", "sales"))
    assert (fleet.resume().status, fleet.effects) == ("waiting", [])
    approve(fleet, signed_in("sam@example.com", "support"))
    assert (fleet.resume().status, fleet.effects) == ("done", ["post hi"])
    logged = command("log", fleet.outcome.run, "--json").stdout
    assert '"answered_by": "sam@example.com"' in logged and '"verified": "OpenID Connect"' in logged


def test_the_gate_refuses_an_answer_that_a_face_let_through(tmp_path):
    fleet = Desk(tmp_path, POSTER, toml=ON_CALL)
    fleet.run(POSTS)
    with open_journal() as journal:
        (found,) = journal.approvals.pending()
        unlisted = replace(found, asked=replace(found.asked, approvers=()))
        journal.approvals._store(unlisted, Person("oncall@example.com"), True, None, None)
    fleet.resume()
    assert (fleet.calls(), fleet.effects) == ([("post", "denied")], [])


@pytest.mark.parametrize(
    "asked",
    [
        call("Edit", file_path="main.tf", old_string="a", new_string="b"),
        call("Bash", command="echo b > main.tf"),
    ],
    ids=["Edit", "Bash"],
)
def test_the_approvers_of_write_answer_for_every_way_to_change_a_file(tmp_path, asked):
    agents = {"a": {"tools": "Read, Write, Edit, Bash", "ask": "Write(*.tf)"}}
    toml, files = '[approvers]\nwrite = "group:infra"', {"main.tf": "a"}
    fleet = Desk(tmp_path, agents, toml=toml, workspace=files)
    fleet.run({"a": [asked]})
    with pytest.raises(NotAnApproverError):
        approve(fleet, signed_in("eve@example.com"))


def test_a_nested_fleets_list_holds_beside_the_outer_one(tmp_path):
    inner = Desk(tmp_path / "inner", POSTER, toml=ON_CALL)
    toml = f'[fleets]\ndesk = "{inner.path}"\n[approvers]\n"*" = ["*@example.com"]'
    fleet = Desk(tmp_path / "outer", {"lead": {"tools": "Agent(desk)"}}, toml=toml)
    fleet.run({"lead": [call("desk", brief="Go."), "over"], "desk": POSTS["a"]})
    for person in (signed_in("eve@example.com"), signed_in("sam@other.test", "support")):
        with pytest.raises(NotAnApproverError, match=r"who is also \*@example.com"):
            approve(fleet, person)
    approve(fleet, signed_in("sam@example.com", "support"))
    assert fleet.resume().status == "done"


def test_check_shows_the_lists_and_the_lock_holds_them(tmp_path):
    path = Desk(tmp_path, POSTER, toml=ON_CALL).path
    assert "post: group:support or oncall@example.com" in command("check", path).stdout
    people = ["group:support", "oncall@example.com"]
    assert answer("check", path)["approvers"] == [{"tool": "post", "people": people}]
    command("lock", path)
    assert '"group:support, oncall@example.com"' in (path / "remit.lock").read_text()

    def grown(toml):
        write_tree(path, {"remit.toml": f'workspace = "../workspace"\n{toml}'})
        return [error.message.partition(": ")[2] for error in read_fleet(path).errors]

    assert grown('[approvers]\npost = ["group:support"]') == []
    assert grown("") == ["a lost the approvers of post"]
    assert grown('[approvers]\npost = ["eve@example.com"]') == [
        "a gained eve@example.com in the approvers of post"
    ]


def test_a_waiting_run_is_not_resumed_under_other_approvers(tmp_path):
    fleet = Desk(tmp_path, POSTER)
    fleet.run(POSTS)
    approve(fleet, Person("eve"))
    Desk(tmp_path, POSTER, toml=ON_CALL)
    with pytest.raises(RemitError, match="changed"):
        fleet.resume()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('psot = ["a@example.com"]', "did you mean 'post'"),
        ('"Bash(git push:*)" = ["a@example.com"]', "with no scope"),
        ("post = []", "at least one person"),
        ('post = ["sam"]', "is not a mail address"),
        ('post = ["*"]', "is not a mail address"),
        ("post = 3", "must be a list"),
    ],
)
def test_a_slip_is_an_error_with_its_line(tmp_path, line, said):
    (error,) = read_fleet(Desk(tmp_path, POSTER, toml=f"[approvers]\n{line}").path).errors
    assert (error.at.line, said in str(error)) == (3, True)


def test_a_list_for_a_tool_that_never_waits_is_pointed_out(tmp_path):
    toml = '[approvers]\nstamp = ["a@example.com"]'
    assert (
        "never waits"
        in command("check", Desk(tmp_path, {"a": {"tools": "stamp"}}, toml=toml).path).stdout
    )
    gated = Desk(tmp_path, {"a": {"tools": "stamp", "ask": "stamp"}}, toml=toml)
    assert "never waits" not in command("check", gated.path).stdout
