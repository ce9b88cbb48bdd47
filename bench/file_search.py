"""Time Grep, through its sandboxed worker, beside ripgrep on the same files.

python bench/file_search.py REPOSITORY

Both search hidden files and heed the same ignore files. ripgrep uses every core and Grep one.
"first" is a run's first search, by a worker that got ready while the model took its first turn.
"""

import asyncio
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from remit.core.settings import read_settings
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.tools.files.tools import FILE_TOOLS, rehearse_search
from remit.tools.tool import Permit, Site
from remit.workspace.sandboxes import Sandboxes

ROUNDS = 7
# Little matches, so no search stops early.
PATTERNS = ["retry_limit", "FIXME|XXX:", r"def \w+_timeout\(", r"\w+Error\(\d+"]
RIPGREP = ["rg", "--no-config", "--hidden", "--no-require-git", "--glob=!.git", "--line-number"]


async def grep(site: Site, pattern: str, path: Path, ignore_case: bool) -> tuple[float, int]:
    arguments = {"pattern": pattern, "path": str(path), "ignore_case": ignore_case}
    start = time.perf_counter()
    plan = await FILE_TOOLS["Grep"].plan({**arguments, "output_mode": "content"}, site)
    result = await plan.run(Permit("bench", site.policy.decide))
    seconds = time.perf_counter() - start
    if not result.ok or "[More follow" in result.text:
        raise SystemExit(f"{pattern}: {result.text[-200:]}")
    return seconds, sum(not s.startswith(("[", "No matches")) for s in result.text.split("\n"))


def ripgrep(pattern: str, path: Path, ignore_case: bool) -> tuple[float, int]:
    start = time.perf_counter()
    done = subprocess.run([*RIPGREP, *["-i"] * ignore_case, pattern, path], capture_output=True)
    return time.perf_counter() - start, done.stdout.count(b"\n")


@asynccontextmanager
async def new_run(folder: Path, state: str) -> AsyncIterator[Site]:
    policy = Policy("bench", Grant((Rule("Grep"),)), Places(str(folder), str(Path.home()), state))
    sandboxes = Sandboxes(read_settings())
    try:
        await sandboxes.require(policy, commands=False)
        rehearse_search(policy, sandboxes.workers)
        await sandboxes.workers.warmed()
        yield Site(policy, sandboxes.open(policy), Path(state))
    finally:
        await sandboxes.close()


def report(title: str, rounds: list[tuple[tuple[float, int], tuple[float, int]]]) -> None:
    ours, theirs = (statistics.median(r[side][0] for r in rounds) for side in (0, 1))
    lines = " and ".join(str(count) for _, count in rounds[0])
    print(
        f"  {title:23} {ours * 1000:5.0f} ms, ripgrep "
        f"{theirs * 1000:4.0f} ms: {ours / theirs:.1f} times ({lines} lines)"
    )


async def compare(folder: Path, path: Path, state: str) -> None:
    firsts = []
    for _ in range(ROUNDS):
        async with new_run(folder, state) as site:
            theirs = ripgrep(PATTERNS[0], path, False)
            firsts.append((await grep(site, PATTERNS[0], path, False), theirs))
    report("first", firsts)
    async with new_run(folder, state) as site:
        for pattern, ignore_case in ((p, i) for p in PATTERNS for i in (False, True)):
            rounds = [
                (await grep(site, pattern, path, ignore_case), ripgrep(pattern, path, ignore_case))
                for _ in range(ROUNDS)
            ]
            report(f"{'-i' * ignore_case:2} {pattern}", rounds)


async def main(folder: Path) -> None:
    if not shutil.which("rg"):
        raise SystemExit("install ripgrep")
    listed = subprocess.check_output([*RIPGREP, "--files", "--null", folder]).split(b"\0")[:-1]
    contents = [Path(name.decode()).read_bytes() for name in listed]
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as other:
        print(f"{len(listed):,} files, {sum(map(len, contents)) / 1e6:.0f} MB; median of {ROUNDS}")
        await compare(folder, folder, state)
        texts = (content.decode(errors="ignore") for content in contents if b"\0" not in content)
        (large := Path(other).resolve() / "all.txt").write_text("\n".join(texts), encoding="utf-8")
        print(f"their text as one file, {large.stat().st_size / 1e6:.0f} MB")
        await compare(large.parent, large, state)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve()))
