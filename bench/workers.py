"""What a delegation costs on workers: CPU of each service, and bytes of journal.

python bench/workers.py [RUNS]

Starts PostgreSQL, Temporal's development server, a scripted model server and one worker, all on
loopback. Each run is a root with ten children that read three files and answer. Linux only.
"""

import asyncio
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import services
from support.cli import REMIT
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, calls, offered, results, text

from remit.core.settings import read_settings
from remit.fleet.load import load_fleet
from remit.journal.journal import open_journal
from remit.runtime.lifecycle.requests import request_for
from remit.serving import queue

RUNS, CHILDREN = int(sys.argv[1]) if sys.argv[1:] else 50, 10
# By the name of its process. The other is the worker.
SERVICES = {"postgres": "PostgreSQL", "temporal": "Temporal"}
AGENTS = {"lead": {"tools": "Agent(reader)"}, "reader": {"tools": "Read"}}
FILES = {f"{n}.txt": os.urandom(1000).hex(" ", 20) for n in range(3)}


def script(body):
    done = len(results(body))
    if "reader" in offered(body):
        return text("done") if done else calls(*[("reader", {"brief": "Read."})] * CHILDREN)
    return text("read") if done == 3 else calls(("Read", {"file_path": f"{done}.txt"}))


def cpu_by_service():
    """CPU seconds so far of each child of this process, with all of its descendants."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = path.read_text().partition("(")[2].rpartition(")")
        except OSError:
            continue
        fields = rest.split()
        stats[int(path.parent.name)] = (name, int(fields[1]), sum(map(int, fields[11:15])))

    def total(pid):
        return stats[pid][2] + sum(total(child) for child, s in stats.items() if s[1] == pid)

    ticks = os.sysconf("SC_CLK_TCK")
    return {s[0]: total(pid) / ticks for pid, s in stats.items() if s[1] == os.getpid()}


def complete(journal, fleet, count):
    async def submit():
        client, request = await queue.connect(), request_for(journal, fleet, "Go.", queued=True)
        return [(await queue.submit(client, journal, request)).id for _ in range(count)]

    runs = asyncio.run(submit())
    unfinished = "SELECT 1 FROM runs WHERE status <> 'done' LIMIT 1"
    services.eventually(lambda: not journal.database.query(unfinished), 900, "the runs")
    return runs


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fixture = Fixture(folder, AGENTS, workspace=FILES)
        os.environ.update(
            stack.enter_context(ModelServer(script)).env,
            REMIT_HOME=str(folder / "home"),
            REMIT_DATABASE_URL=stack.enter_context(services.postgres_server()),
            TEMPORAL_ADDRESS=stack.enter_context(services.temporal_server()),
        )
        stack.enter_context(services.running([*REMIT, "worker", fixture.path, "--model", MODEL]))
        journal, fleet = (
            stack.enter_context(open_journal(read_settings())),
            load_fleet(fixture.path),
        )

        def size():
            return journal.database.query("SELECT pg_database_size(current_database())")[0][0]

        complete(journal, fleet, 2)
        before, stored = cpu_by_service(), size()
        runs = complete(journal, fleet, RUNS)
        after, count = cpu_by_service(), RUNS * CHILDREN
        statuses = [call.status for run in runs for call in journal.record(run).calls.values()]
        assert statuses == ["done"] * count * 4
        print("| part | for one delegation |\n|---|---|")
        for name, spent in after.items():
            part = SERVICES.get(name, "worker, with its sandboxes")
            print(f"| {part} | {(spent - before[name]) / count * 1000:.0f} ms of CPU |")
        print(f"| journal | {(size() - stored) / count / 1000:.0f} kB |")


if __name__ == "__main__":
    main()
