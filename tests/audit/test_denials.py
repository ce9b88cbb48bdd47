import time
from datetime import UTC, datetime, timedelta

import pytest
from support.audits import GIVE_UP, answer, command, python_tools
from support.fleets import Fixture
from support.with_settings import open_journal

from remit.audit.denials import denials_per_day
from remit.models.scripted import call

FILES = {"src/a.py": "a", "docs/b.md": "b", "top.txt": "t", ".env": "K=1", "x,[y].txt": "odd"}
READ_DOCS = call("Read", file_path="docs/b.md")


def team(folder, tools="Read(src/**)", toml="", lead=None, **keys):
    agents = {
        "lead": {"tools": "Agent(worker)", **(lead or {})},
        "worker": {"tools": tools, **keys},
        "other": {"tools": "[]"},
    }
    toml = f'root = "lead"\n{toml}'
    return Fixture(folder, agents, toml=toml, workspace=FILES, files=python_tools("note"))


def delegate(fleet, *turns):
    fleet.run({"lead": [call("worker", brief="Go."), "Done."], "worker": turns, "other": ["Hi."]})


def grant_remedy():
    (row,) = answer("denials")
    split = ["split"] if row["remedies"][1]["rules"] else []
    assert [remedy["kind"] for remedy in row["remedies"]] == ["facts", "grant", *split]
    return row["remedies"][1]


@pytest.mark.both_journals
def test_an_empty_journal():
    assert answer("denials") == []
    assert "No call has been denied" in command("denials").stderr


@pytest.mark.both_journals
def test_the_rate_is_over_delegations_and_tells_stray_from_gap(tmp_path):
    fleet = team(tmp_path)
    delegate(fleet, "Done.")
    delegate(fleet, GIVE_UP)
    delegate(fleet, READ_DOCS, READ_DOCS, call("Bash", command="ls"), "Done.")
    delegate(fleet, READ_DOCS, GIVE_UP)
    fields = ("agent", "tool", "kind", "denials", "delegations", "stray", "gap", "rate")
    read, bash = answer("denials")
    assert [read[name] for name in fields] == ["worker", "Read", "gap", 3, 4, 1, 1, 0.5]
    assert [bash[name] for name in fields] == ["worker", "Bash", "stray", 1, 4, 1, 0, 0.25]
    lines = command("denials").stdout.splitlines()
    assert lines[1:3] == [
        "  worker → Read: likely gap",
        "    3 denials in 2 of 4 delegations (50.0%): 1 answered, perhaps to give up, 1 failed",
    ]
    assert lines[6].startswith("    1. Pass the facts down: have lead get")
    assert "add Read(docs/b.md) to the tools of worker" in lines[7]


def test_an_agent_whose_answers_nothing_checks_is_not_said_to_have_succeeded(tmp_path):
    delegate(team(tmp_path), READ_DOCS, "I give up.")
    said = command("denials").stdout
    assert "possible gap" in said and "succeeded" not in said and "add Read(docs/b.md)" in said
    team(tmp_path, output="{type: string}")
    assert "1 succeeded anyway" in command("denials").stdout
    assert answer("denials")[0]["remedies"] == []


def test_a_gap_shows_the_call_after_which_it_failed_however_old(tmp_path):
    fleet = team(tmp_path)
    delegate(fleet, call("Read", file_path="top.txt"), GIVE_UP)
    delegate(fleet, READ_DOCS, READ_DOCS, READ_DOCS, "Done.")
    shown = [(c["arguments"]["file_path"], c["failed"]) for c in answer("denials")[0]["latest"]]
    assert shown == [("top.txt", True), ("docs/b.md", False), ("docs/b.md", False)]


def test_a_delegation_that_waits_is_neither(tmp_path):
    fleet = team(tmp_path, ask="Read(src/**)")
    delegate(fleet, READ_DOCS, call("Read", file_path="src/a.py"), "Done.")
    assert [row["kind"] for row in answer("denials")] == ["open"]
    fleet.approve()
    assert [row["kind"] for row in answer("denials")] == ["stray"]


@pytest.mark.both_journals
def test_fleets_of_one_name_are_told_apart(tmp_path):
    first, second = team(tmp_path / "1"), team(tmp_path / "2")
    delegate(first, READ_DOCS, GIVE_UP)
    delegate(second, READ_DOCS, "Done.")
    delegate(second, "Done.")
    found = [(row["path"], row["kind"], row["rate"]) for row in answer("denials")]
    assert found == [(str(first.path), "gap", 1), (str(second.path), "stray", 0.5)]


@pytest.mark.parametrize(
    ("tools", "denied", "rules"),
    [
        ("Read(src/**)", call("Read", file_path="top.txt"), ["Read(./top.txt)"]),
        ("Read(src/**)", call("Read", file_path="x,[y].txt"), [r"Read(./x?\[y].txt)"]),
        ("Read", call("Read", file_path=".env"), ["Read(./.env)"]),
        ("Read", call("Write", file_path="out/c.txt", content="c"), ["Write(out/c.txt)"]),
        ("Read(src/**), Grep", call("Grep", pattern="b", path="docs"), ["Read(docs/**)"]),
        ("Grep(src/**)", call("Grep", pattern="b", path="docs"), ["Grep(docs/**)"]),
        ("Bash(ls:*)", call("Bash", command="ls | wc -l"), ["Bash(wc -l)"]),
        (
            "Read",
            call("Bash", command="echo 'a b' && echo '*'"),
            ["Bash(echo 'a b')", "Bash(echo:*)"],
        ),
        ("Bash(ls:*)", call("Bash", command="echo $(pwd)"), ["Bash"]),
        ("Read", call("note"), ["note"]),
        ("Read", call("other", brief="Hi."), ["Agent(other)"]),
    ],
)
def test_the_rule_offered_lets_the_call_through(tmp_path, tools, denied, rules):
    delegate(team(tmp_path, tools), denied, GIVE_UP)
    assert grant_remedy()["rules"] == rules
    widened = team(tmp_path, ", ".join([tools, *rules]))
    delegate(widened, denied, "Done.")
    assert widened.calls("worker") == [(denied.tool, "done")]
    assert [(row["kind"], row["remedies"]) for row in answer("denials")] == [("granted", [])]


def test_a_gap_is_granted_only_when_its_older_denials_are_too(tmp_path):
    fleet = team(tmp_path)
    delegate(fleet, call("Read", file_path="top.txt"), *[READ_DOCS] * 3, GIVE_UP)
    team(tmp_path, "Read(docs/**)")
    assert grant_remedy()["rules"] == ["Read(./top.txt)"]


@pytest.mark.both_journals
def test_a_cancelled_run_is_no_longer_open(tmp_path):
    fleet = team(tmp_path, ask="Read(src/**)")
    delegate(fleet, READ_DOCS, call("Read", file_path="src/a.py"), "Done.")
    command("cancel", fleet.outcome.run)
    (row,) = answer("denials")
    assert (row["kind"], row["open"], row["cancelled"], row["rate"]) == ("cancelled", 0, 1, 1)


@pytest.mark.both_journals
def test_a_stray_row_names_its_runs_and_what_was_asked_for(tmp_path):
    fleet, runs = team(tmp_path), []
    for number in range(4):
        delegate(fleet, call("Bash", command=f"ls {number}"), "Done.")
        runs.insert(0, fleet.outcome.run)
    (row,) = answer("denials")
    assert (row["kind"], row["runs"]) == ("stray", runs)
    assert [(each["run"], each["call"], each["arguments"]) for each in row["latest"]] == [
        (run, "c0.1.1", {"command": f"ls {3 - n}"}) for n, run in enumerate(runs[:3])
    ]
    assert command("denials").stdout.splitlines()[3:7] == [
        *(f"    {run}  Bash ls {3 - n}" for n, run in enumerate(runs[:3])),
        "    and 1 more; --json lists every run",
    ]


def test_a_host_is_named_exactly(tmp_path):
    delegate(team(tmp_path), call("WebFetch", url="https://Docs.Example.invalid/a"), GIVE_UP)
    assert grant_remedy()["rules"] == ["WebFetch(domain:docs.example.invalid)"]


@pytest.mark.parametrize(
    ("setup", "denied", "reason"),
    [
        ({"toml": 'deny = ["Read(docs/**)"]'}, READ_DOCS, "the rule Read(docs/**) denies it"),
        ({"disallowedTools": "Bash"}, call("Bash", command="ls"), "the rule Bash denies it"),
        ({"disallowedTools": "Agent(other)"}, call("other", brief="Hi."), "Agent(other) denies"),
        ({}, call("Write", file_path=".git/config", content=""), "no agent may change"),
        ({"toml": "limits.calls.Read = 0"}, call("Read", file_path="src/a.py"), "limits.calls"),
        ({}, call("teleport"), "no tool or agent named 'teleport'"),
        ({}, call("lead", brief="Hi."), "cycle"),
        ({}, call("Write"), "arguments did not fit"),
    ],
)
def test_it_says_when_no_grant_can_help(tmp_path, setup, denied, reason):
    delegate(team(tmp_path, **setup), denied, GIVE_UP)
    remedy = grant_remedy()
    assert remedy["rules"] == []
    assert remedy["text"].startswith("No grant can help") and reason in remedy["text"]


def test_it_warns_of_a_ceiling(tmp_path):
    fleet = team(tmp_path, lead={"effects": "[read]"})
    delegate(fleet, call("Write", file_path="a", content=""), GIVE_UP)
    assert "lead can reach 'write'" in grant_remedy()["text"]


def test_it_warns_that_a_read_scope_narrows_searches(tmp_path):
    delegate(team(tmp_path, "Grep"), READ_DOCS, GIVE_UP)
    assert "Grep would then see only what Read may" in grant_remedy()["text"]


def test_a_fleet_that_is_gone_is_still_counted(tmp_path):
    fleet = team(tmp_path)
    delegate(fleet, READ_DOCS, GIVE_UP)
    fleet.path.rename(tmp_path / "moved")
    assert "no longer loads" in grant_remedy()["text"]


@pytest.mark.both_journals
def test_text_from_a_model_stays_text(tmp_path):
    evil = call("Write", file_path=".git/\x1b[2J\n    9. forged", content="")
    delegate(team(tmp_path), evil, call("\x1b[2J'; --\0"), GIVE_UP)
    shown = command("denials").stdout
    assert "\x1b" not in shown and "\n    9." not in shown and "\\x1b[2J" in shown


@pytest.mark.both_journals
def test_denials_per_day(tmp_path, monkeypatch):
    delegate(team(tmp_path), READ_DOCS, READ_DOCS, "Done.")
    with open_journal() as journal:
        ((at,),) = journal.database.query("SELECT MAX(at) FROM denials")
        journal.database.change("UPDATE denials SET at = ?", [at])
        monkeypatch.setattr(time, "time", lambda: at + 86_400)
        found = denials_per_day(journal, 3)
    day = datetime.fromtimestamp(at, UTC).date()
    assert found == [(day - timedelta(1), 0), (day, 2), (day + timedelta(1), 0)]


@pytest.mark.parametrize(
    ("denied", "rule"), [(call("note"), "note"), (call("other", brief="Hi."), "Agent(other)")]
)
def test_an_agent_of_a_nested_fleet(tmp_path, denied, rule):
    inner = team(tmp_path / "inner")
    agents = {"top": {"tools": "Agent(sub)", "effects": "[read, state]"}}
    outer = Fixture(tmp_path, agents, toml=f'fleets.sub = "{inner.path}"')
    scripts = {"top": [call("sub", brief="Go."), "Done."], "sub/worker": [denied, GIVE_UP]}
    outer.run({**scripts, "sub": [call("worker", brief="Go."), "Done."]})
    assert grant_remedy()["rules"] == [rule]


def test_a_run_that_broke_off_shows_no_gap(tmp_path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "[]"}})
    assert "has no turn 2" in fleet.run({"solo": [call("Bash", command="ls")]}).error
    assert [(row["kind"], row["remedies"]) for row in answer("denials")] == [("open", [])]
