"""A journal of seeded synthetic runs, written through the lease that a real run writes with."""

import random
from collections.abc import Iterator
from pathlib import Path

from remit.core.messages import Call, Reply, Usage
from remit.core.settings import read_settings
from remit.fleet.load import load_fleet
from remit.journal import events
from remit.journal.journal import open_journal
from remit.journal.lease import Lease
from remit.journal.runs import RunRequest
from remit.policy.actions import Access, Action, Command, Delegate, Use

FLEETS = 5
EVENTS_FOR_EACH_CHILD_OF_THE_WIDEST = 500
GRANTS = {
    "lead": ("Agent(reader)", "Agent(writer)", "Agent(tester)"),
    "reader": ("Read(src/**)", "Grep"),
    "writer": ("Read(src/**)", "Edit(src/**)"),
    "tester": ("Read(src/**)", "Write(src/**)", "Bash(pytest:*)"),
}
USAGE = Usage(1800, 120, 1200, 0.004)
TEXT = "def handler(request):\n    return respond(request, status=200)\n"


class SyntheticRun:
    """A lead and `width` children. Of their calls 4% are denied, and 1 in 8 uses a hot file."""

    def __init__(self, rng: random.Random, workspace: str) -> None:
        self._rng = rng
        self._workspace = workspace

    def story(self, width: int, crashes: bool) -> Iterator[events.Event]:
        agents = self._rng.choices(["reader", "writer", "tester"], [3, 1, 1], k=width)
        calls = [Call(a, {"brief": "Look into it."}, f"c0.{n}") for n, a in enumerate(agents, 1)]
        yield events.Began("", "lead")
        yield self._delegated("d0", "lead", None)
        yield events.Replied("d0", "lead", "scripted", Reply("", tuple(calls), USAGE), 1.0)
        for call in calls:
            agent, child = call.tool, "d" + call.id[1:]
            yield events.Started(
                call.id, "lead", agent, f"Agent({agent})", None, (), (Delegate(agent),)
            )
            yield self._delegated(child, agent, call.id)
            denied = False
            for number in range(1, self._rng.randint(1, 6) + 1):
                denies = self._rng.random() < 0.04
                denied |= denies
                made = (self._denial if denies else self._call)(f"{call.id}.{number}", child, agent)
                if crashes and agent != "reader" and not denies:
                    yield from made[:-1]
                    return
                yield from made
            failed = self._rng.random() < (0.3 if denied else 0.02)
            yield from self._answer(child, agent, failed)
            yield events.Ended(call.id, "lead", agent, "failed" if failed else "done", TEXT)
        yield from self._answer("d0", "lead", False)
        yield events.Stopped("", "lead", "done", TEXT)

    def _delegated(self, name: str, agent: str, call: str | None) -> events.Event:
        parent, grant = "d0" if call else None, GRANTS[agent]
        brief = "Find out why the handler fails, and say what you changed."
        return events.Delegated(
            name, agent, parent, call, brief, (), grant, grant, self._workspace, {}
        )

    def _answer(self, name: str, agent: str, failed: bool) -> Iterator[events.Event]:
        yield events.Replied(name, agent, "scripted", Reply(TEXT, (), USAGE), 1.0)
        error = "out of turns" if failed else None
        yield events.Returned(name, agent, "failed" if failed else "done", TEXT, error, {})

    def _call(self, name: str, delegation: str, agent: str) -> list[events.Event]:
        file = "hot" if self._rng.random() < 1 / 8 else self._rng.randrange(5000)
        path = f"{self._workspace}/src/{file}.py"
        action: Action
        effects: tuple[str, ...]
        if agent == "tester":
            call, action = Call("Bash", {"command": "pytest -q"}, name), Command(("pytest", "-q"))
            rule, effects = "Bash(pytest:*)", ("execute", "read", "write")
        else:
            tool, effects = ("Read", ("read",)) if agent == "reader" else ("Edit", ("write",))
            call, action = Call(tool, {"file_path": path}, name), Access(tool, path)
            rule = f"{tool}(src/**)"
        result, changed = TEXT * self._rng.randint(1, 20), (path,) * ("write" in effects)
        return [
            events.Replied(delegation, agent, "scripted", Reply("", (call,), USAGE), 1.0),
            events.Started(name, agent, call.tool, rule, None, effects, (action,)),
            events.Ended(name, agent, call.tool, "done", result, changed=changed),
        ]

    def _denial(self, name: str, delegation: str, agent: str) -> list[events.Event]:
        path = f"{self._workspace}/docs/{self._rng.randrange(50)}.md"
        reaches: list[tuple[Call, Action]] = [
            (Call("Read", {"file_path": path}, name), Access("Read", path)),
            (Call("WebFetch", {"url": "https://example.com/"}, name), Use("WebFetch")),
            (Call("Bash", {"command": "git log"}, name), Use("Bash")),
        ]
        call, action = self._rng.choice(reaches)
        reason = f"{agent} may not call {call.tool}; it holds {', '.join(GRANTS[agent])}"
        return [
            events.Replied(delegation, agent, "scripted", Reply("", (call,), USAGE), 1.0),
            events.Ended(name, agent, call.tool, "denied", reason, actions=(action,)),
        ]


def write_fleet(folder: Path, workspace: Path) -> RunRequest:
    (folder / "agents").mkdir(parents=True, exist_ok=True)
    for agent, grant in GRANTS.items():
        text = f"---\ndescription: The {agent}.\ntools: {', '.join(grant)}\n---\nDo the task.\n"
        (folder / "agents" / f"{agent}.md").write_text(text)
    fleet = load_fleet(folder)
    return RunRequest(fleet.name, str(fleet.path), fleet.digest, "lead", TEXT, str(workspace))


async def build(folder: Path, wanted: int) -> str:
    """Most runs have up to 12 children, and 1 in 100 dies during a write. Gives the widest run."""
    rng, workspace = random.Random(1), folder / "workspace"
    requests = [write_fleet(folder / f"fleet-{n}", workspace) for n in range(FLEETS)]
    synthetic, runs, written = SyntheticRun(rng, str(workspace)), [], 0
    with open_journal(read_settings()) as journal:
        # Building the journal is not what is measured.
        journal.database.change("PRAGMA synchronous = OFF")
        while written < wanted:
            width = rng.randint(1, 12) if runs else wanted // EVENTS_FOR_EACH_CHILD_OF_THE_WIDEST
            runs.append(journal.runs.create(rng.choice(requests)))
            lease = Lease(journal.database, runs[-1])
            for event in synthetic.story(width, crashes=rng.random() < 0.01):
                lease.append(event)
                written += 1
            await lease.sync()
            await lease.release()
    return runs[0]
