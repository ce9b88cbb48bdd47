"""`remit launch` with the real Claude Code, whose agents follow scripts."""

import json
import os
import re
import time
from contextlib import contextmanager
from types import SimpleNamespace

from support.agent_programs import isolated, offered, results, says, system, uses
from support.with_settings import open_journal

PATIENCE = 240
LAUNCH = ("remit", "launch", "claude-code", ".")
TOOLS = '''
from remit import Context, tool

@tool(effects=["send"], approval="always")
def post(body: str, context: Context) -> str:
    """Post."""
    with open(context.workspace / "posts", "a") as file:
        file.write(body)
    return "posted"

@tool(effects=["send"], targets=["to"])
def mail(to: str) -> str:
    """Mail."""
    return "mailed"

@tool(effects=["send"])
def ping() -> str:
    """Ping."""
    return "pinged"
'''


class Scripts:
    """Each agent takes its turns in order: a call, a list of calls, or a function of the request.

    It then answers with its results. A new prompt gets the turns of its last line that has any.
    """

    def __init__(self, turns):
        self.turns = turns
        self.bodies = {}

    def __call__(self, body):
        if not (found := re.search(r"The agent's name is ([\w-]+)\.", json.dumps(body))):
            return says("A title")
        agent = found[1]
        self.bodies.setdefault(agent, []).append(body)
        turns, since = self.turns.get(agent, []), body["messages"]
        for index, message in enumerate(body["messages"]):
            for prompt in filter(self.turns.__contains__, _texts(message)):
                turns, since = self.turns[prompt], body["messages"][index:]
        taken = sum(message["role"] == "assistant" for message in since)
        if taken >= len(turns):
            return says(f"{agent} got: " + " | ".join(results({"messages": since}))[:300])
        turn = turns[taken](body) if callable(turns[taken]) else turns[taken]
        return uses(*turn) if isinstance(turn, list) else uses(turn)

    def offered(self, agent):
        return sorted(offered(self.bodies[agent][0]))

    def results(self, agent):
        return results(self.bodies[agent][-1])

    def system(self, agent):
        return system(self.bodies[agent][0])


def _texts(message):
    content = message["content"] if message["role"] == "user" else []
    texts = [content] if isinstance(content, str) else [block.get("text", "") for block in content]
    return [line.strip() for text in texts for line in text.splitlines()]


def agent(name, tools, more=""):
    keys = f"name: {name}\ndescription: Does its part.\ntools: {tools}\n{more}"
    return f"---\n{keys}\n---\nThe agent's name is {name}.\n"


def served(agent, tool, /, **arguments):
    return f"mcp__remit-{agent}__{tool}", arguments


@contextmanager
def scripted(folder, turns):
    """The place to launch in, which shares this test's journal, and the scripts."""
    scripts = Scripts(turns)
    with isolated(folder, scripts) as place:
        names = ("REMIT_HOME", "REMIT_SANDBOX")
        place.env |= {name: os.environ[name] for name in names if name in os.environ}
        yield place, scripts


@contextmanager
def launching(folder, turns, *words, **options):
    """Launch the fleet in `folder/project`."""
    with (
        scripted(folder, turns) as (place, scripts),
        place.start(*LAUNCH, "--", *words, cwd=folder / "project", **options) as process,
    ):
        try:
            yield SimpleNamespace(place=place, scripts=scripts, process=process)
        finally:
            process.terminate()


def until(found, describe=str):
    deadline = time.monotonic() + PATIENCE
    while not (value := found()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.2)
    return value


def pending():
    with open_journal() as journal:
        return journal.approvals.pending()


def waiting(process):
    """The next approval of a launch."""
    found = until(lambda: pending() or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    return found[0]


def records():
    """Every run in the journal, oldest first."""
    with open_journal() as journal:
        rows = journal.database.query("SELECT id FROM runs ORDER BY started", [])
        return [journal.record(run) for (run,) in rows]


def calls_of(record, agent):
    return [(c.call.tool, c.status) for c in record.calls.values() if c.delegation.agent == agent]
