"""Running one client once, in a process of its own, and checking its work."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from contenders import CACHE, CLIENTS, READER, Contender, variables

_RSS_A_MB = 2**20 if sys.platform == "darwin" else 2**10
_OPEN_FILES = 8192


@dataclass(frozen=True)
class Sample:
    """`working_cpu` is the part of `cpu` from the first request on."""

    cpu: float
    working_cpu: float
    megabytes: float
    seconds: float


@contextmanager
def model_server() -> Iterator[int]:
    """Its port. The server and the clients inherit room for a thousand connections and more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        most = _OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    command = [sys.executable, str(Path(__file__).with_name("server.py"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


def measure(
    contender: Contender, children: int, port: int, watch: Callable[[int], None] | None = None
) -> Sample:
    """`watch` is given the client's pid every few milliseconds, for as long as it lives."""
    # Not in /tmp, which may be in memory: the journal must pay for a real disk.
    with tempfile.TemporaryDirectory(dir=CACHE) as temp:
        folder, run = Path(temp), os.urandom(4).hex()
        _furnish(folder, contender, children)
        began = time.monotonic()
        with (
            open(folder / "answer", "wb") as answer,
            open(folder / "errors", "wb") as errors,
            subprocess.Popen(
                [contender.python, *contender.arguments, f"{children} items"],
                cwd=folder,
                env=variables(
                    folder / "home", f"http://127.0.0.1:{port}/{run}", contender.on_claude
                ),
                stdin=subprocess.DEVNULL,
                stdout=answer,
                stderr=errors,
            ) as client,
        ):
            _ask(port, "PUT", f"/{run}/{client.pid}")
            while not (ended := os.wait4(client.pid, os.WNOHANG if watch else 0))[0]:
                watch(client.pid)
                time.sleep(0.005)
        seconds, (_, status, used) = time.monotonic() - began, ended
        found = {"exit status": os.waitstatus_to_exitcode(status), **_ask(port, "GET", f"/{run}")}
        _check(contender, children, folder, run, found)
    cpu = used.ru_utime + used.ru_stime
    return Sample(cpu, cpu - found["startup_cpu"], used.ru_maxrss / _RSS_A_MB, seconds)


def processes_from(pid: int) -> set[int]:
    """`pid` and all that are below it. Linux only."""
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            stat = Path(f"/proc/{name}/stat").read_bytes()
            parents[int(name)] = int(stat.rpartition(b")")[2].split()[1])
    found = [pid]
    for known in found:
        found += [child for child, parent in parents.items() if parent == known]
    return set(found)


def _furnish(folder: Path, contender: Contender, children: int) -> None:
    (folder / "home").mkdir()
    (folder / "workspace").mkdir()
    shutil.copytree(CLIENTS / "fleet", folder / "fleet", ignore=shutil.ignore_patterns("__*"))
    if contender is READER:
        child = folder / "fleet/agents/child.md"
        child.write_text(child.read_text().replace("tools: lookup", "tools: Read"))
        for item in range(children):
            (folder / f"workspace/{item}.txt").write_text(f"text of {item}.\n")


def _check(contender: Contender, children: int, folder: Path, run: str, found: dict) -> None:
    # A child has a call for each turn: its delegation, and one in each turn but the last.
    calls = children * contender.turns_a_child
    expected = {"exit status": 0, "answer": f"all of {run}", "turns": calls + 2, "mistake": None}
    found = {**found, "answer": (folder / "answer").read_text().strip()[:300]}
    if contender.journaled:
        expected |= {"recorded turns": calls + 2, "recorded calls": calls}
        found |= _recorded(folder / "home/remit/journal.db")
    if wrong := [name for name in expected if found.get(name) != expected[name]]:
        raise SystemExit(
            f"{(folder / 'errors').read_text()[-2000:]}\n"
            f"{contender.name} did not do the work of {children} children: "
            + "; ".join(f"{name}: {found.get(name)!r}, not {expected[name]!r}" for name in wrong)
        )


def _recorded(journal: Path) -> dict[str, int]:
    """A call counts only with the rule by which the gate allowed it."""
    if not journal.exists():
        return {}
    # Not through Remit's own reader: a client's peak memory starts from that of this process.
    with closing(sqlite3.connect(journal)) as database:
        turns, calls = database.execute(
            "SELECT sum(type = 'replied'),"
            " sum(type = 'started' AND json_extract(data, '$.rule') NOTNULL) FROM events"
        ).fetchone()
    return {"recorded turns": turns, "recorded calls": calls}


def _ask(port: int, method: str, path: str) -> dict:
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request(method, path)
        return json.load(connection.getresponse())
    finally:
        connection.close()
