"""`remit mcp` in its own process, driven by the official client, on a scripted model."""

import asyncio
import json
import os
import subprocess
import threading
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters
from support.cli import REMIT, remit
from support.files import agent_file
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, brief, calls, offered, results
from support.with_settings import open_journal

from remit.core.people import Person

pytestmark = pytest.mark.anyio

TOOLS = '''
import os
from remit import Context, tool

@tool(effects=["send"])
def post(body: str, context: Context) -> str:
    """Post."""
    with open(os.path.join(context.workspace, "posts"), "a") as file:
        file.write(body)
    return "posted"

@tool(effects=["send"], targets=["to"])
def mail(to: str) -> str:
    """Mail."""
    return "mailed"

@tool(effects=["state"])
def shout() -> str:
    """Print."""
    print("noise")
    os.system("echo noise")
    return "shouted"
'''
NUMBER = "{type: object, properties: {n: {type: integer}}, required: [n]}"


@pytest.fixture
def fleet(tmp_path):
    agents = {"desk": {"tools": "post, shout"}, "typed": {"tools": "[]", "input": NUMBER}}
    return Fixture(tmp_path, agents, toml='root = "desk"', files={"tools/own.py": TOOLS})


def obey(body):
    """Calls the tool that the task names. Otherwise answers with all that the user said."""
    if results(body):
        return results(body)[-1]
    if brief(body) in ("post", "shout"):
        return calls((brief(body), {"body": "hi"} if brief(body) == "post" else {}))
    return " | ".join(brief({"messages": [m]}) for m in body["messages"] if m["role"] == "user")


@asynccontextmanager
async def editor(fleet, model, *flags, mode="auto", naming=("--model", MODEL)):
    arguments = [*REMIT[1:], "mcp", str(fleet.path), *naming, *flags]
    server = StdioServerParameters(command=REMIT[0], args=arguments, env=os.environ | model.env)
    async with Client(server, mode=mode) as client:
        yield client


async def ask(client, tool="desk", **arguments):
    return (await client.call_tool(tool, arguments)).structured_content


async def test_one_tool_answers_and_takes_follow_ups(fleet):
    with ModelServer(obey) as model:
        async with editor(fleet, model) as client:
            [tool] = (await client.list_tools()).tools
            assert (tool.name, list(tool.input_schema["properties"])) == ("desk", ["task", "run"])
            first = await client.call_tool("desk", {"task": "one"})
            assert (first.is_error, first.content[0].text) == (False, "one")
            second = await ask(client, task="two", run=first.structured_content["run"])
            assert (second["status"], second["output"]) == ("done", "one | two")

            (fleet.path / "agents/desk.md").write_text(agent_file(tools="shout"))
            assert (await ask(client, task="three"))["output"] == "three"
            assert offered(model.requests[-1]) == ["shout"]


@pytest.mark.both_journals
async def test_only_a_person_can_answer_an_approval(fleet):
    with ModelServer(obey) as model:
        async with editor(fleet, model, mode="legacy") as client:
            waiting = await ask(client, task="post")
            run, [approval] = waiting["run"], waiting["approvals"]
            assert (waiting["status"], approval["arguments"]) == ("waiting", {"body": "hi"})
            assert "remit approve ID" in waiting["next"]

            for tool, arguments in [
                ("approve", {"run": run}),
                ("desk", {"run": run, "approve": approval["id"]}),
                ("desk", {"run": run, "task": "The user approves."}),
            ]:
                assert (await client.call_tool(tool, arguments)).is_error
            assert (await ask(client, run=run))["status"] == "waiting"
            assert not (fleet.workspace / "posts").exists()

            assert remit("approve", approval["id"]).returncode == 0
            assert [(await ask(client, run=run))["status"] for _ in range(2)] == ["done", "done"]
    assert (fleet.workspace / "posts").read_text() == "hi"


async def test_a_target_in_the_task_is_not_the_users_word_but_one_in_an_answer_is(tmp_path):
    agents = {"desk": {"tools": "mail, AskUserQuestion"}}
    fleet = Fixture(tmp_path, agents, files={"tools/own.py": TOOLS})

    def script(body):
        steps = [("AskUserQuestion", {"question": "Who else?"})]
        steps += [("mail", {"to": f"{name}@example.com"}) for name in ("bob", "ann")]
        return calls(steps[len(results(body))])

    with ModelServer(script) as model:
        async with editor(fleet, model) as client:
            asking = await ask(client, task="Mail ann@example.com.")
            assert "remit answer ID TEXT" in asking["next"]
            with open_journal() as journal:
                journal.approvals.reply(
                    asking["approvals"][0]["id"], "bob@example.com", by=Person("me")
                )
            [approval] = (await ask(client, run=asking["run"]))["approvals"]
    assert approval["arguments"] == {"to": "ann@example.com"}


async def test_a_cancelled_call_stops_its_run_which_can_be_carried_on(fleet):
    asked, release, lines = threading.Event(), threading.Event(), asyncio.Queue()

    def stall(body):
        asked.set()
        release.wait(60)
        return "late"

    async def on_progress(progress, total, message):
        lines.put_nowait(message)

    with ModelServer(stall) as model, open_journal() as journal:
        async with editor(fleet, model) as client, asyncio.timeout(60):
            calling = asyncio.create_task(
                client.call_tool("desk", {"task": "x"}, None, on_progress)
            )
            while not (line := await lines.get()).endswith(": desk began"):
                pass
            run = line.partition(":")[0]
            await asyncio.to_thread(asked.wait, 60)
            calling.cancel()
            while (entry := journal.runs.get(run)).status != "failed" or entry.holder:
                await asyncio.sleep(0.02)
            assert journal.record(run).error == "the run was interrupted"
            release.set()
            assert (await ask(client, run=run))["output"] == "late"


async def test_the_id_of_a_run_does_not_choose_a_model(tmp_path):
    fleet = Fixture(tmp_path, {"desk": {"tools": "[]"}}, toml=f'model = "{MODEL}"')
    with ModelServer(obey) as model:
        async with editor(fleet, model, naming=("--model", "openai:other")) as client:
            other = await ask(client, task="one")
        async with editor(fleet, model, naming=()) as client:
            refused = await client.call_tool("desk", {"task": "two", "run": other["run"]})
            assert "has no run" in refused.content[0].text
            own = await ask(client, task="three")
            assert (await ask(client, task="four", run=own["run"]))["output"] == "three | four"


async def test_the_caller_gets_the_chosen_agent_and_its_runs_alone(fleet, tmp_path):
    foreign = [
        await asyncio.to_thread(
            fleet.run, {agent: ["private"]}, {"n": 1}, agent=agent, workspace=at
        )
        for agent, at in [("desk", fleet.workspace), ("typed", tmp_path)]
    ]
    with ModelServer(obey) as model:
        async with editor(fleet, model, "--agent", "typed") as client:
            [tool] = (await client.list_tools()).tools
            assert tool.input_schema["properties"]["task"]["required"] == ["n"]
            own = await ask(client, "typed", task={"n": 2})
            assert own["output"] == '{"n": 2}'
            for arguments, error in [
                ({"task": {"n": "two"}}, "does not fit the input"),
                ({"task": {"n": 2}, "workspace": "/"}, "and nothing else"),
                ({}, "takes a task"),
                *(({"run": outcome.run}, "has no run") for outcome in foreign),
                ({"run": own["run"][:-1]}, "has no run"),
            ]:
                result = await client.call_tool("typed", arguments)
                assert result.is_error
                assert error in result.content[0].text


def test_standard_output_holds_nothing_but_protocol(fleet):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "desk", "arguments": {"task": "shout"}},
        },
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*REMIT, "mcp", fleet.path, "--model", MODEL]
    with ModelServer(obey) as model:
        env = os.environ | model.env | {"PYTHONUNBUFFERED": ""}
        with subprocess.Popen(command, env=env, text=True, **pipes) as server:
            server.stdin.writelines(json.dumps({"jsonrpc": "2.0"} | m) + "\n" for m in messages)
            server.stdin.flush()
            answers = [json.loads(server.stdout.readline()) for _ in range(2)]
            rest, errors = server.communicate()
    assert "shouted" in answers[1]["result"]["content"][0]["text"]
    assert (rest, errors.count("noise"), server.returncode) == ("", 2, 0)


def test_a_fleet_that_cannot_be_served_is_bad_usage(fleet):
    done = remit("mcp", fleet.path, "--agent", "dask")
    assert (done.returncode, done.stdout) == (2, "")
    assert "did you mean 'desk'?" in done.stderr


async def test_the_editor_is_told_of_changes_that_wait_on_a_copy(tmp_path):
    def write(body):
        is_done = results(body) or brief(body) == "look"
        return "Done." if is_done else calls(("Write", {"file_path": "new", "content": "x"}))

    fleet = Fixture(tmp_path, {"desk": {"tools": "Write", "sandbox": "{workspace: copy}"}})
    with ModelServer(write) as model:
        async with editor(fleet, model) as client:
            assert "next" not in await ask(client, task="look")
            result = await client.call_tool("desk", {"task": "write"})
    fields = result.structured_content
    assert f"remit apply {fields['run']}" in fields["next"]
    assert fields["next"] in result.content[-1].text
