"""What it costs to show commands a repository, and to land their commits in it.

python bench/git_history.py [COMMITS] [ROUNDS]

It makes a packed repository of 2,000 files in which each commit changes two. Each of the first
cells is the time of `git log -1` through a new sandbox, less that of `true` in the same files
without a repository. Landing is the time of a command that edits a file and commits it, less that
of the edit alone and that of the same commit in a plain shell.
"""

import asyncio
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from remit.core.settings import read_settings
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.policy.shell import Script
from remit.workspace.sandboxes import Sandboxes

FILES = [f"part{n % 10}/folder{n % 100}/file{n}.py" for n in range(2000)]
LOG = ("git", "log", "-1")


def git(folder: Path, *arguments: str, given: bytes = b"") -> None:
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0")
    subprocess.run(["git", *identity, *arguments], cwd=folder, input=given, check=True)


def history(commits: int) -> Iterator[str]:
    chance = random.Random(0)
    for number in range(commits):
        yield "commit refs/heads/main\n"
        yield f"committer B <b@example.com> {number + 10**9} +0000\ndata 0\n"
        for name in chance.sample(FILES, 2) if number else FILES:
            text = f"# {name}\nversion = {number}\n"
            yield f"M 644 inline {name}\ndata {len(text)}\n{text}\n"


def add_a_secret(workspace: Path) -> None:
    """It is committed, removed, and packed with all else."""
    (workspace / ".env").write_text("TOKEN=dummy\n")
    git(workspace, "add", ".env")
    git(workspace, "commit", "-qm", "slip")
    git(workspace, "rm", "-q", ".env")
    git(workspace, "commit", "-qm", "tidy")
    git(workspace, "repack", "-adq", "--window=0")


async def one_run(workspace: Path, state: Path, argv: tuple[str, ...]) -> list[float]:
    """The seconds of its first command, and of its second."""
    places = Places(str(workspace), str(workspace.parent / "home"), str(state))
    sandboxes, times = Sandboxes(read_settings()), []
    sandbox = sandboxes.open(Policy("reader", Grant((Rule("Read"), Rule("Bash"))), places))
    try:
        for _ in range(2):
            start = time.perf_counter()
            ran = await sandbox.run(Script.of(*argv), timeout=60)
            times.append(time.perf_counter() - start)
            assert ran.exit_code == 0, ran
    finally:
        await sandbox.close()
        await sandboxes.close()
    return times


def cpu_seconds() -> float:
    """Those of this process and of the git that it has run, without those of sandboxed commands."""
    users = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(sum(resource.getrusage(user)[:2]) for user in users)


async def commits_of(workspace: Path, state: Path, rounds: int) -> dict[str, float]:
    places = Places(str(workspace), str(workspace.parent / "home"), str(state))
    sandboxes, times = Sandboxes(read_settings()), defaultdict(list)
    rules = (Rule("Read"), Rule("Write"), Rule("Bash"))
    sandbox = sandboxes.open(Policy("coder", Grant(rules), places))
    edit = f"echo more >>{FILES[0]}"
    steps = {"": "true", "edit": edit, "commit": f"{edit}; git commit -qam more", "next": edit}
    try:
        for _ in range(rounds):
            for name, command in steps.items():
                start, used = time.perf_counter(), cpu_seconds()
                ran = await sandbox.run(Script.of("sh", "-c", command), timeout=60, call_id="r/c")
                times[name].append(time.perf_counter() - start)
                times[f"{name} cpu"].append(cpu_seconds() - used)
                assert ran.exit_code == 0 and not ran.output, ran
            start = time.perf_counter()
            git(workspace, "commit", "-qam", "plain")
            times["plain"].append(time.perf_counter() - start)
    finally:
        await sandbox.close()
        await sandboxes.close()
    took = {name: statistics.median(values) for name, values in times.items()}
    return {
        "landing a commit": took["commit"] - took["edit"] - took["plain"],
        "the CPU time of Remit and its git for that": took["commit cpu"] - took["edit cpu"],
        "the command after that": took["next"] - took["edit"],
        "for comparison, a commit in a plain shell": took["plain"],
    }


async def column(workspace: Path, bare: Path, rounds: int) -> dict[str, float]:
    times, state = defaultdict(list), workspace.parent / "state"
    for _ in range(rounds):
        shutil.rmtree(state, ignore_errors=True)
        first, second = await one_run(bare, state, ("true",))
        once, _ = await one_run(workspace, state, LOG)
        git(workspace, "commit", "-qm", "more", "--allow-empty")
        again, later = await one_run(workspace, state, LOG)
        times["the first command ever"].append(once - first)
        times["the first command of a later run, after a new commit"].append(again - first)
        times["each further command"].append(later - second)
    medians = {row: statistics.median(values) for row, values in times.items()}
    return medians | await commits_of(workspace, state, 5 * rounds)


async def main(commits: int = 50_000, rounds: int = 3) -> None:
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory() as name:
        workspace, bare = Path(name).resolve() / "workspace", Path(name).resolve() / "files"
        git(Path(name), "init", "-qb", "main", "workspace")
        git(workspace, "fast-import", "--quiet", given="".join(history(commits)).encode())
        git(workspace, "reset", "-q", "--hard")
        shutil.copytree(workspace, bare, ignore=shutil.ignore_patterns(".git"))
        await one_run(bare, Path(name).resolve() / "state", ("true",))
        clean = await column(workspace, bare, rounds)
        add_a_secret(workspace)
        hiding = await column(workspace, bare, rounds)
    print(f"| added, with {commits:,} commits | nothing to hide | `.env` was once committed |")
    print("|---|---|---|")
    for row in clean:
        print(f"| {row} | {1000 * clean[row]:,.0f} ms | {1000 * hiding[row]:,.0f} ms |")


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
