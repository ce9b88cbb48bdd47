"""Times `remit log`, `log RUN`, `denials` and `blame` on a journal of a million events.

    python bench/journal_queries.py FOLDER

The journal is built in FOLDER the first time, from seeded synthetic runs, through the lease that
a real run writes with. Exits with 1 if a command's median wall time is a second or more.
"""

import argparse
import asyncio
import os
import random
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter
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


async def build(folder: Path, wanted: int) -> None:
    """Most runs have up to 12 children, 1 in 200 has 300, and 1 in 100 dies during a write."""
    rng, workspace = random.Random(1), folder / "workspace"
    requests = [write_fleet(folder / f"fleet-{n}", workspace) for n in range(FLEETS)]
    synthetic = SyntheticRun(rng, str(workspace))
    with open_journal(read_settings()) as journal:
        ((written,),) = journal.database.query("SELECT COUNT(*) FROM events")
        while written < wanted:
            lease = Lease(journal.database, journal.runs.create(rng.choice(requests)))
            width = 300 if rng.random() < 0.005 else rng.randint(1, 12)
            for event in synthetic.story(width, crashes=rng.random() < 0.01):
                lease.append(event)
                written += 1
            await lease.sync()
            await lease.release()


def describe() -> str:
    """Print what the journal holds, and return its largest run."""
    with open_journal(read_settings()) as journal:
        sizes = Counter[str](
            dict(journal.database.query("SELECT run, COUNT(*) FROM events GROUP BY run"))
        )
        for table in ("denials", "changes", "unsettled"):
            print(f"{table}: {journal.database.query(f'SELECT COUNT(*) FROM {table}')[0][0]:,}")
    ((largest, size),) = sizes.most_common(1)
    print(f"{sizes.total():,} events in {len(sizes):,} runs; the largest has {size:,}")
    return str(largest)


def measure(arguments: list[str], repeats: int) -> tuple[float, float]:
    """The median wall and CPU seconds of the real command, start-up included."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    samples = []
    for _ in range(1 + repeats):
        wall, spent = time.perf_counter(), cpu()
        command = [sys.executable, "-m", "remit", *arguments]
        if not subprocess.run(command, capture_output=True, check=True).stdout:
            raise SystemExit(f"remit {arguments[0]} printed nothing")
        samples.append((time.perf_counter() - wall, cpu() - spent))
    walls, cpus = zip(*samples[1:], strict=True)
    return statistics.median(walls), statistics.median(cpus)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    folder = options.folder.resolve()
    os.environ["REMIT_HOME"] = str(folder / "state")
    os.environ.pop("REMIT_DATABASE_URL", None)
    # An installed package has its bytecode. Here the first, untimed start of a command writes it.
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    asyncio.run(build(folder, options.events))
    commands = {
        "--version": ["--version"],
        "log": ["log"],
        "log RUN": ["log", describe()],
        "denials": ["denials"],
        "blame FILE": ["blame", str(folder / "workspace" / "src" / "hot.py")],
    }
    print(f"{'remit':<12}{'wall s':>8}{'CPU s':>8}")
    slowest = 0.0
    for name, arguments in commands.items():
        wall, cpu = measure(arguments, options.repeats)
        slowest = max(slowest, wall)
        print(f"{name:<12}{wall:>8.2f}{cpu:>8.2f}")
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return int(slowest >= 1)


if __name__ == "__main__":
    sys.exit(main())
