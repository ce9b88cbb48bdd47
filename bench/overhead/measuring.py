"""Running one client once, in a process of its own, and checking its work."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from contenders import CACHE, CLIENTS, TURNS_A_CHILD, Contender, variables

_RSS_A_MB = 2**20 if sys.platform == "darwin" else 2**10
_OPEN_FILES = 8192


@dataclass(frozen=True)
class Sample:
    """`working_cpu` is the part of `cpu` from the first request on."""

    cpu: float
    working_cpu: float
    megabytes: float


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


def measure(contender: Contender, children: int, port: int) -> Sample:
    # Not in /tmp, which may be in memory: the journal must pay for a real disk.
    with tempfile.TemporaryDirectory(dir=CACHE) as temp:
        folder, run = Path(temp), os.urandom(4).hex()
        _furnish(folder)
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
            _, status, used = os.wait4(client.pid, 0)
        found = {"exit status": os.waitstatus_to_exitcode(status), **_ask(port, "GET", f"/{run}")}
        _check(contender, children, folder, run, found)
    cpu = used.ru_utime + used.ru_stime
    return Sample(cpu, cpu - found["startup_cpu"], used.ru_maxrss / _RSS_A_MB)


def _furnish(folder: Path) -> None:
    (folder / "home").mkdir()
    (folder / "workspace").mkdir()
    shutil.copytree(CLIENTS / "fleet", folder / "fleet", ignore=shutil.ignore_patterns("__*"))


def _check(contender: Contender, children: int, folder: Path, run: str, found: dict) -> None:
    # A child has a call for each turn: its delegation, and one in each turn but the last.
    calls = children * TURNS_A_CHILD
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
