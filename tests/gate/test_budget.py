import asyncio
import time
from types import SimpleNamespace

import pytest
from support.cli import invoke
from support.desk import Desk
from support.fleets import Fixture, results_in
from support.with_settings import open_journal

import remit
from remit.core.errors import RemitError
from remit.core.messages import Reply, Usage
from remit.journal import spending
from remit.journal.database import JournalError
from remit.journal.log import log_lines
from remit.journal.pruning import delete_runs
from remit.models.model import ModelError
from remit.models.scripted import ScriptedModel, call

LEVELS = {
    "a": {"tools": "Agent(b)"},
    "b": {"tools": "Agent(c)"},
    "c": {"tools": "Agent(d)"},
    "d": {"tools": "[]"},
}


def fan_out(child, count):
    """Delegate `count` times, then answer with the sum of the numbers that come back."""

    def script(request):
        if results := results_in(request):
            return sum(int(text) for text in results if text.isdigit())
        return [call(child, brief=str(number)) for number in range(count)]

    return script


def test_a_thousand_children_run_at_once(tmp_path):
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "[]"}}
    fleet = Fixture(tmp_path, agents, toml="[limits]\ndelegations = 1000\nparallel = 1000")
    everyone = asyncio.Barrier(1000)

    async def child(request):
        await everyone.wait()
        return request.messages[0].text

    outcome = fleet.run({"lead": fan_out("child", 1000), "child": child})
    assert (outcome.output, outcome.failed_delegations) == (str(sum(range(1000))), 0)


def test_nested_fan_out_finishes_within_two_slots(tmp_path):
    fleet = Fixture(tmp_path, LEVELS, toml="[limits]\nparallel = 2")
    flying, most = 0, 0

    async def leaf(request):
        nonlocal flying, most
        flying += 1
        most = max(most, flying)
        await asyncio.sleep(0.002)
        flying -= 1
        return 1

    scripts = {"a": fan_out("b", 4), "b": fan_out("c", 4), "c": fan_out("d", 4), "d": leaf}
    assert (fleet.run(scripts).output, most) == ("64", 2)


@pytest.mark.anyio
async def test_runaway_fan_out_stops_at_the_limit_and_leaves_no_task(tmp_path):
    fleet = Fixture(tmp_path, LEVELS, toml="[limits]\ndelegations = 40")
    model = ScriptedModel(a=fan_out("b", 5), b=fan_out("c", 5), c=fan_out("d", 5), d=[1])
    before = asyncio.all_tasks()
    outcome = await remit.load(fleet.path).run("Go.", model=model)
    assert (outcome.status, outcome.output) == ("done", "10")
    assert asyncio.all_tasks() == before


def test_depth_counts_from_a_root_of_zero(tmp_path):
    fleet = Fixture(tmp_path, LEVELS, toml="[limits]\ndepth = 2")
    fleet.run({"a": fan_out("b", 1), "b": fan_out("c", 1), "c": fan_out("d", 1)})
    assert fleet.calls() == [("b", "done"), ("c", "done"), ("d", "denied")]
    assert "limits.depth: 2" in fleet.results("c")[0]


@pytest.mark.parametrize("limit", ["tokens = 250", "dollars = 2.5"])
def test_spending_is_limited_across_resumes(tmp_path, limit):
    fleet = Desk(tmp_path, {"solo": {"tools": "post"}}, toml=f"[limits]\n{limit}")
    turn = Reply(calls=(call("post", body="x"),), usage=Usage(90, 10, dollars=1))
    fleet.run({"solo": lambda _: turn})
    assert [fleet.approve().status for _ in range(3)] == ["waiting", "waiting", "failed"]
    assert f"limits.{limit.split()[0]}" in fleet.outcome.error
    assert (fleet.resume().status, len(fleet.model.requests)) == ("failed", 3)


def test_the_time_limit_ends_a_model_that_never_answers(tmp_path):
    fleet = Fixture(tmp_path, LEVELS, toml="[limits]\nseconds = 0.2")
    outcome = fleet.run({"a": fan_out("b", 3), "b": lambda _: asyncio.Event().wait()})
    assert (outcome.status, outcome.failed_delegations) == ("failed", 3)
    assert "limits.seconds" in outcome.error


def test_the_limit_on_calls_is_enforced_before_asking(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "post"}}, toml="[limits]\ncalls = { post = 1 }")
    turns = [[call("post", body="a"), call("post", body="b")], *[call("post", body="c")] * 2, "ok"]
    assert len(fleet.run({"solo": turns}).approvals) == 1
    assert len(fleet.reject().approvals) == 1
    assert fleet.approve().status == "done"
    assert sorted(s for _, s in fleet.calls()) == ["denied", "denied", "done", "rejected"]
    assert fleet.effects == ["post c"]


def priced(dollars, text="ok"):
    return Reply(text, usage=Usage(90, 10, dollars=dollars))


def daily(folder, dollars=2.5):
    return Fixture(folder, {"solo": {"tools": "[]"}}, toml=f"[limits]\ndollars_per_day = {dollars}")


@pytest.mark.both_journals
def test_a_day_is_limited_across_runs_and_a_prune(tmp_path, monkeypatch):
    fleet, scripts = daily(tmp_path), {"solo": [priced(1)]}
    assert [fleet.run(scripts).status for _ in range(3)] == ["done"] * 3
    with open_journal() as journal:
        delete_runs(journal.database, [entry.id for entry in journal.runs.latest(9)])
    assert "limits.dollars_per_day: 2.5" in fleet.run(scripts).error
    assert fleet.model.requests == []
    tomorrow = SimpleNamespace(time=lambda: time.time() + 86_400)
    monkeypatch.setattr(spending, "time", tomorrow)
    assert fleet.resume().status == "done"


def test_another_fleet_has_a_day_of_its_own(tmp_path):
    first, second = daily(tmp_path / "a"), daily(tmp_path / "b")
    second.path = second.path.rename(second.path.with_name("other"))
    assert [fleet.run({"solo": [priced(3)]}).status for fleet in (first, second)] == ["done"] * 2


def test_a_day_that_cannot_be_measured_stops_the_run(tmp_path, monkeypatch):
    fleet = daily(tmp_path)
    assert "did not state its cost" in fleet.run({"solo": [priced(None)]}).error
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with pytest.raises(RemitError, match="dollars_per_day cannot be enforced"):
        remit.load(fleet.path).run_sync("Go.", model="openai:unheard-of")
    with open_journal() as journal:
        journal.database.change("DROP TABLE spending")
    with pytest.raises(JournalError):
        fleet.run({"solo": [priced(1)]})
    assert fleet.model.requests == []


def test_a_failure_is_recorded_against_the_delegation_that_had_it(tmp_path):
    agents = {"lead": {"tools": "Agent(bad), Agent(good)"}, "bad": {"tools": "[]"}}
    fleet = Desk(tmp_path, {**agents, "good": {"tools": "park"}})
    asked, refused = asyncio.Event(), asyncio.Event()

    async def bad(request):
        await asked.wait()
        refused.set()
        raise ModelError("400 for bad")

    async def good(request):
        asked.set()
        await refused.wait()
        return call("park", item="7")

    lead = [[call("good", brief="a"), call("bad", brief="b")]]
    assert fleet.run({"lead": lead, "bad": bad, "good": good}).failed_delegations == 1
    lines = [
        (line.get("tool", line["agent"]), line["status"], line.get("error", line.get("reason")))
        for line in log_lines(fleet.record)
    ]
    assert lines == [
        ("lead", "failed", "400 for bad"),
        ("good", "interrupted", None),
        ("bad", "failed", "400 for bad"),
        ("good", "interrupted", None),
        ("park", "interrupted", None),
        ("bad", "failed", "400 for bad"),
    ]
    shown = invoke("log", fleet.outcome.run).stdout.splitlines()
    assert not [line for line in shown if "400" in line and ("good" in line or "park" in line)]
