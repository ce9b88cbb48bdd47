"""What the proxy of `sandbox.network` costs: `python bench/network.py`.

The same client talks to one TLS server on loopback, from outside any sandbox and then from inside.
Each request has a path of its own, and is recorded in a SQLite journal.
"""

import asyncio
import json
import os
import ssl
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from remit.core.masks import Masks
from remit.core.settings import read_settings
from remit.egress.authority import Authority
from remit.journal.events import Sent
from remit.journal.journal import open_journal
from remit.journal.runs import RunRequest
from remit.journal.sent import store_sent
from remit.policy.actions import Exchange
from remit.policy.decision import Policy
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.policy.shell import Script
from remit.sandbox.profile import PYTHON
from remit.workspace.sandboxes import Sandboxes

MEGABYTES, ROUNDS = 200, 3
CLIENT = """
import http.client, json, os, statistics, sys, time
connection = http.client.HTTPSConnection("localhost", int(sys.argv[1]))
def timed(path, method="GET"):
    start = time.perf_counter()
    connection.request(method, path, headers={"X-Key": os.environ.get("KEY", "")})
    reply = connection.getresponse()
    assert reply.status == 200
    while reply.read(2**20):
        pass
    return time.perf_counter() - start
def median(method):
    return statistics.median(timed(f"/small/{n}", method) for n in range(400))
print(json.dumps([median("GET"), median("POST"), timed("/large")]))
"""


async def serve(bundle: str) -> None:
    block, authority = os.urandom(10**6), Authority()
    Path(bundle).write_bytes(authority.certificate)

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        if request.path != "/large":
            return web.Response(body=block[:1000])
        reply = web.StreamResponse(headers={"Content-Length": str(MEGABYTES * len(block))})
        await reply.prepare(request)
        for _ in range(MEGABYTES):
            await reply.write(block)
        return reply

    context: ssl.SSLContext = authority.context_for("localhost")
    loop = asyncio.get_running_loop()
    server = await loop.create_server(web.Server(answer), "127.0.0.1", 0, ssl=context)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


async def measure(folder: str, port: str, route: str | None) -> list[float]:
    """The seconds for a GET and a POST on an open connection, and for the download."""
    grant = SandboxGrant(network=(route,)) if route else SandboxGrant(off=True)
    settings = read_settings()
    journal = open_journal(settings)
    run, masks = journal.runs.create(RunRequest("f", folder, "", "a", "", folder)), Masks()

    async def report(exchanges: Sequence[Exchange]) -> None:
        sent = Sent("c0.1", "a", tuple(exchanges))
        await asyncio.to_thread(store_sent, journal.database, run, sent, masks)

    places = Places(f"{folder}/workspace", f"{folder}/home", f"{folder}/state")
    sandbox = (sandboxes := Sandboxes(settings)).open(
        Policy("a", Grant((Rule("Bash"),), sandbox=grant), places)
    )
    try:
        async with sandbox.network.ledger.reporting(report):
            ran = await sandbox.run(Script.of(PYTHON, "-S", "-c", CLIENT, port), timeout=300)
    finally:
        await sandbox.close()
        await sandboxes.close()
        journal.database.close()
    return json.loads(ran.output)


async def compare(folder: str, port: str) -> None:
    ways = {
        "direct, with no sandbox": None,
        "tunnelled": f"localhost:{port}",
        "inspected": f"localhost:{port}/**/*",
        "with a credential": f"localhost:{port}/**/* as KEY",
    }
    rounds = [[await measure(folder, port, way) for way in ways.values()] for _ in range(ROUNDS)]
    print(f"| way | a GET | a POST | a download of {MEGABYTES} MB |\n|---|---|---|---|")
    for name, results in zip(ways, zip(*rounds, strict=True), strict=True):
        get, post, large = (statistics.median(each) for each in zip(*results, strict=True))
        times = f"{1000 * get:.2f} ms | {1000 * post:.2f} ms"
        print(f"| {name} | {times} | {MEGABYTES / large:,.0f} MB/s |")


def main() -> None:
    if sys.argv[1:]:
        return asyncio.run(serve(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(f"{folder}/workspace")
        os.environ |= {"SSL_CERT_FILE": f"{folder}/ca.pem", "KEY": os.urandom(20).hex()}
        os.environ["REMIT_HOME"] = f"{folder}/state"
        os.environ.pop("REMIT_DATABASE_URL", None)
        command, pipe = [sys.executable, __file__, f"{folder}/ca.pem"], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
            port = server.stdout.readline().strip()
            asyncio.run(compare(os.path.realpath(folder), port))
    return None


if __name__ == "__main__":
    main()
