"""Time from a delegation to its first sandboxed result, beside `srt` and no sandbox.

python bench/sandbox_start.py [ROUNDS]

`srt` (@anthropic-ai/sandbox-runtime) is installed into the cache folder on first use. It needs
npm, bubblewrap, socat and ripgrep. Each round measures every row, so all meet the same load.
Remit's bytecode is compiled first, as pip does when it installs.
"""

import asyncio
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import platformdirs

import remit
from remit.core.settings import read_settings
from remit.core.values import JsonObject
from remit.policy.decision import Policy
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.sandbox.backends import choice as backends
from remit.tools.bash import Bash
from remit.tools.files.tools import FILE_TOOLS
from remit.tools.tool import Permit, Site, Tool
from remit.workspace.sandboxes import Sandboxes

SRT = "@anthropic-ai/sandbox-runtime@0.0.78"
FURTHER, FURTHER_CALLS = "each further Read", 50
TEXT = "the first result"
RULES = (Rule("Read"), Rule("Bash", "cat:*"))
READ = (FILE_TOOLS["Read"], {"file_path": "note.txt"})
CAT = (Bash(Grant(RULES)), {"command": "cat note.txt"})
PIPELINE = (CAT[0], {"command": "cat note.txt | cat"})
FIRST_RESULTS = ("Read", "`cat`", "`cat`, piped to `cat`", "Read, with no worker waiting")
ONCE = ("once a run, before the first model turn", "once a run, during that turn")
Times = dict[tuple[str, str], list[float]]


def install_srt() -> Path:
    if absent := [name for name in ("npm", "bwrap", "socat", "rg") if not shutil.which(name)]:
        raise SystemExit(f"srt needs {', '.join(absent)}")
    folder = platformdirs.user_cache_path("remit") / "bench" / SRT.rpartition("/")[2]
    program = folder / "node_modules/.bin/srt"
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = ["--prefix", str(folder), "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.run(["npm", "install", *options, SRT], check=True, stdout=sys.stderr)
    return program


def make_workspace(folder: Path) -> Path:
    """A small project: 200 files in 20 folders, and one hidden file."""
    workspace = folder / "workspace"
    for number in range(200):
        file = workspace / f"src/{number % 20}/{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("pass\n")
    (workspace / "note.txt").write_text(TEXT)
    (workspace / ".env").write_text("DUMMY=1\n")
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [".env"], "allowWrite": [], "denyWrite": []},
    }
    (folder / "srt.json").write_text(json.dumps(settings))
    return workspace


def time_program(argv: list[str], workspace: Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(argv, cwd=workspace, capture_output=True, text=True)
    if TEXT not in done.stdout:
        raise SystemExit(f"{argv[0]} failed: {done.stderr}")
    return 1000 * (time.perf_counter() - start)


async def timed(work: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await work()
    return 1000 * (time.perf_counter() - start)


async def measure(backend: str, workspace: Path, times: Times) -> None:
    """One run, whose steps come in the runtime's order. Each first result is a new delegation's."""
    os.environ["REMIT_SANDBOX"] = "" if backend == "off" else backend
    backends._proven.clear()
    off = SandboxGrant(off=backend == "off")
    places = Places(str(workspace), str(Path.home()), str(workspace.parent / "state"))
    policy, sandboxes = (
        Policy("bench", Grant(RULES, sandbox=off), places),
        Sandboxes(read_settings()),
    )
    # This one has another view, and is not announced, as with a copy of the workspace.
    unexpected = Policy("bench", Grant((*RULES, Rule("Read", "~/notes")), sandbox=off), places)

    async def use(site: Site, tool: Tool, arguments: JsonObject) -> None:
        plan = await tool.plan(arguments, site)
        result = await plan.run(Permit("bench", site.policy.decide))
        if TEXT not in result.text:
            raise SystemExit(result.text)

    async def delegate(policy: Policy, call: tuple[Tool, JsonObject]) -> None:
        await use(Site(policy, sandboxes.open(policy), places.state), *call)

    steps = (
        lambda: sandboxes.require(policy, commands=True),
        sandboxes.workers.warmed,
        *(partial(delegate, policy, call) for call in (READ, CAT, PIPELINE)),
        partial(delegate, unexpected, READ),
    )
    try:
        for row, step in zip((*ONCE, *FIRST_RESULTS), steps, strict=True):
            times[backend, row].append(await timed(step))
        site = Site(policy, sandboxes.open(policy), places.state)
        for _ in range(FURTHER_CALLS):
            times[backend, FURTHER].append(await timed(lambda: use(site, *READ)))
    finally:
        await sandboxes.close()
    if sandboxes.warnings:
        raise SystemExit(sandboxes.warnings[0])


def report(times: Times) -> None:
    median = {key: statistics.median(values) for key, values in times.items()}
    srt = median["srt", "cat"]
    print(f"srt, cat: {srt:.0f} ms. Bare cat: {median['bare', 'cat']:.1f} ms. Medians.\n")
    print("| first result | sandbox: off | bubblewrap | Landlock |\n|---|---|---|---|")
    for row in (*FIRST_RESULTS, FURTHER, *ONCE):
        spent = (median[backend, row] for backend in ("off", "bubblewrap", "landlock"))
        print(f"| {row} | {' | '.join(f'{ms:.3g} ms, {ms / srt:.3f} of srt' for ms in spent)} |")


async def main(rounds: int) -> None:
    compileall.compile_dir(remit.__path__[0], quiet=1)
    srt, times = install_srt(), defaultdict(list)
    with tempfile.TemporaryDirectory() as temp:
        folder = Path(temp).resolve()
        workspace, cat = make_workspace(folder), ["cat", "note.txt"]
        confined = [str(srt), "--settings", str(folder / "srt.json"), *cat]
        for _ in range(rounds):
            times["srt", "cat"].append(time_program(confined, workspace))
            times["bare", "cat"].append(time_program(cat, workspace))
            for backend in ("off", "bubblewrap", "landlock"):
                await measure(backend, workspace, times)
    report(times)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 15))
