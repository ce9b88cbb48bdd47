"""`fleet.start`, its keys and its events."""

import asyncio
import json
import multiprocessing
import os
import re
import signal
from contextlib import aclosing
from pathlib import Path

import httpx2
import pytest
from support.cli import invoke
from support.desk import SCRIPTS, Desk
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, text
from support.services import eventually
from support.with_settings import open_journal

import remit
from remit.audit.prune import prune
from remit.core.errors import RemitError
from remit.journal.holders import is_held
from remit.models.scripted import ScriptedModel, call

SOLO = {"solo": {"tools": "[]"}}


def run_ids():
    with open_journal() as journal:
        return [entry.id for entry in journal.runs.latest(100)]


def brief(event):
    if event.type == "approval":
        return "approval", event.approval.tool
    if event.type == "text":
        return "text", event.text
    return event.tool if event.type == "call" else event.agent, event.status


@pytest.mark.anyio
@pytest.mark.both_journals
async def test_events_tell_the_run_as_it_goes_and_again_afterwards(tmp_path):
    desk, model = Desk(tmp_path), ScriptedModel(SCRIPTS)
    fleet = remit.load(desk.path)
    run = await fleet.start("Go.", key="7", model=model)
    seen = [event async for event in run.events()]
    assert list(map(brief, seen)) == [
        *(("lead", "running"), ("stamp", "running"), ("stamp", "done")),
        *(("poster", "running"), ("park", "running"), ("park", "done"), ("approval", "post")),
    ]
    assert (await run.outcome()).status == "waiting"
    assert [event async for event in (await fleet.watch(run.id)).events()] == seen
    fleet.approve(seen[-1].approval.id)
    assert (await (await fleet.watch(run.id)).outcome()).status == "waiting"
    again = await fleet.start("Go.", key="7", model=model)
    later = [event async for event in again.events()]
    assert (again.id, later[: len(seen)]) == (run.id, seen)
    assert list(map(brief, later[len(seen) :])) == [
        *(("post", "running"), ("post", "done"), ("text", "replied"), ("poster", "done")),
        *(("text", "all done"), ("lead", "done")),
    ]
    assert json.loads(json.dumps([event.to_json() for event in later]))[0]["type"] == "delegation"
    assert desk.effects == ["park 7", "post hello", "stamp a"]


@pytest.mark.anyio
async def test_an_approval_can_be_answered_as_soon_as_it_is_an_event(tmp_path):
    fleet = remit.load(Desk(tmp_path, {"solo": {"tools": "post"}}).path)
    run = await fleet.start("Go.", model=ScriptedModel(solo=[call("post", body="x"), "ok"]))
    async for event in run.events():
        if event.type == "approval":
            fleet.approve(event.approval.id)
    assert fleet.approvals() == []


@pytest.mark.anyio
async def test_start_returns_at_once_and_streams_text(tmp_path):
    go_on = asyncio.Event()

    async def writing(request):
        for kind, piece in [("text", "no"), ("restart", ""), ("thinking", "hm"), ("text", "ye")]:
            request.report(kind, piece)
        await go_on.wait()
        request.report("text", "s")
        return "yes"

    fleet = remit.load(Fixture(tmp_path, SOLO).path)
    run, pieces = await fleet.start("Go.", model=ScriptedModel(solo=writing)), []
    assert run_ids() == [run.id]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run.outcome(), 0.01)
    async for event in run.events():
        if event.type == "text":
            pieces.append((event.text, event.restart))
            if event.text == "ye":
                go_on.set()
    assert pieces == [("no", False), ("", True), ("ye", False), ("s", False)]
    assert (await run.outcome()).output == "yes"


@pytest.mark.anyio
@pytest.mark.parametrize("choices", [{"key": " "}, {"key": 7}, {"model": "x"}, {"agent": "x"}])
async def test_what_keeps_a_run_from_starting_raises_and_uses_no_key(tmp_path, choices):
    fleet = remit.load(Fixture(tmp_path, SOLO).path)
    with pytest.raises(RemitError):
        await fleet.start("Go.", **{"key": "7", "model": ScriptedModel(), **choices})
    assert run_ids() == []


@pytest.mark.both_journals
def test_a_key_holds_after_a_prune(tmp_path, monkeypatch):
    path = Fixture(tmp_path, SOLO).path
    with ModelServer(lambda body: text("once")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)

        def run(task, *more):
            return invoke("run", path, task, "--model", MODEL, "--key", "issue-7", *more)

        first, second = run("Go."), run("Go again.")
        assert (first.stdout, second.stdout) == ("once\n", "once\n")
        assert "with another task" in second.stderr
        (only,) = run_ids()
        with open_journal() as journal:
            assert prune(journal, 0).freed == [only]
        third = run("Go.")
        assert (third.exit_code, third.stdout, "was pruned" in third.stderr) == (0, "", True)
        assert json.loads(run("Go.", "--json").stdout)["run"] == only
        assert (run_ids(), len(server.requests)) == ([], 1)


def start_with_the_others(path, barrier, folder, stalls):
    """Each process that gets to ask the model says so, and the first one may stall there."""

    async def answer(request):
        (folder / f"asked-{os.getpid()}").touch()
        if stalls and not (folder / "killed").exists():
            await asyncio.Event().wait()
        return "answered"

    async def main():
        model = ScriptedModel(solo=[call("stamp", text="a"), answer])
        run = await remit.load(path).start("Go.", key="7", model=model)
        (folder / f"started-{os.getpid()}").touch()
        seen = [brief(event) async for event in run.events()]
        outcome = await run.outcome()
        (folder / f"ended-{os.getpid()}").write_text(json.dumps([run.id, outcome.output, seen]))

    barrier.wait()
    asyncio.run(main())


@pytest.mark.both_journals
@pytest.mark.parametrize("kill", [False, True])
def test_twenty_processes_that_start_one_key_make_one_run(tmp_path, kill):
    desk, forking = (
        Desk(tmp_path, {"solo": {"tools": "stamp"}}),
        multiprocessing.get_context("fork"),
    )
    arguments = (desk.path, forking.Barrier(20), tmp_path, kill)
    processes = [forking.Process(target=start_with_the_others, args=arguments) for _ in range(20)]
    try:
        for process in processes:
            process.start()
        if kill:
            eventually(lambda: len(list(tmp_path.glob("started-*"))) == 20)
            (asked,) = eventually(lambda: list(tmp_path.glob("asked-*")))
            with open_journal() as journal:
                eventually(lambda: journal.record(*run_ids()).calls["c0.1"].ended)
            (tmp_path / "killed").touch()
            os.kill(int(asked.name.removeprefix("asked-")), signal.SIGKILL)
        for process in processes:
            process.join(120)
    finally:
        for process in processes:
            process.kill()
    seen = [["solo", "running"], ["stamp", "running"], ["stamp", "done"]]
    seen += [["text", "answered"], ["solo", "done"]]
    ended = [json.loads(file.read_text()) for file in tmp_path.glob("ended-*")]
    assert ended == [[*run_ids(), "answered", seen]] * (20 - kill)
    assert (len(list(tmp_path.glob("asked-*"))), desk.effects) == (1 + kill, ["stamp a"])


@pytest.mark.anyio
async def test_the_web_handler_in_the_docs_streams_one_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/python.md").read_text()
    (code,) = (block for block in re.findall("```python\n(.*?)```", page, re.S) if "Route" in block)
    (tmp_path / "examples").mkdir()
    path = Fixture(tmp_path / "examples", SOLO, toml=f'model = "{MODEL}"').path
    path.rename(path.with_name("triage-desk"))
    monkeypatch.chdir(tmp_path)
    with ModelServer(lambda body: text("A bug.")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        exec(code, names := {})
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(names["app"])) as client:
            pages = [await client.post("http://app/issues/7", content="It broke.") for _ in "12"]
        assert len(server.requests) == 1
    for page in pages:
        events = [json.loads(line[6:]) for line in page.text.split("\n\n") if line]
        assert "".join(event["text"] for event in events if event["type"] == "text") == "A bug."
        assert (events[-1]["status"], [page.headers["Run"]]) == ("done", run_ids())


@pytest.mark.parametrize("events", range(3))
def test_a_run_is_interrupted_when_its_loop_ends_and_its_key_carries_it_on(tmp_path, events):
    fleet = remit.load(Fixture(tmp_path, {"solo": {"tools": "Bash(sleep:*)"}}).path)

    async def leave_early():
        model = ScriptedModel(solo=[call("Bash", command="sleep 600")])
        run = await fleet.start("Go.", key="7", model=model)
        async with aclosing(run.events()) as stream:
            for _ in range(events):
                await anext(stream)
        return run.id

    run = asyncio.run(leave_early())
    with open_journal() as journal:
        assert not is_held(journal.runs.get(run))
    outcome = fleet.run_sync("Go.", key="7", model=ScriptedModel(solo=lambda request: "ok"))
    assert (outcome.run, outcome.status) == (run, "done")
