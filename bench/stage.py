"""What the stage costs in a large workspace, and for a large install.

python bench/stage.py size [FILES ...]
python bench/stage.py install [FILES]

`size` times the first and later commands of two runs, against one `stat` walk of the workspace in
Python. `install` times `npm install` of a local package in a plain shell and under Remit, in turns.
Both need bubblewrap and Landlock.
"""

import asyncio
import compileall
import io
import os
import shutil
import stat
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import remit
from remit.core.settings import read_settings
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.policy.shell import Script
from remit.workspace.sandboxes import Sandbox, Sandboxes

STAGES = {"overlay": "bubblewrap", "mirror": "landlock"}
GRANT = Grant(tuple(map(Rule, ("Read", "Write", "Edit", "Bash"))))
IN_EACH_FOLDER = 10
CONTENT = b"module.exports = function () {};\n" * 30
LATER, ROUNDS = 5, 3
INSTALL = ("npm", "install", "--offline", "--no-audit", "--no-update-notifier", "./package.tgz")


def names(count: int) -> Iterator[str]:
    for number in range(count):
        folder = number // IN_EACH_FOLDER
        yield f"{folder // 100}/{folder}/{number}.js"


@asynccontextmanager
async def delegation(stage: str, workspace: Path) -> AsyncIterator[Sandbox]:
    os.environ["REMIT_SANDBOX"] = STAGES[stage]
    places = Places(str(workspace), str(Path.home()), str(workspace.parent / "state"))
    sandboxes = Sandboxes(read_settings())
    await sandboxes.backends.examine(STAGES[stage])
    sandbox = sandboxes.open(Policy("bench", GRANT, places))
    try:
        yield sandbox
    finally:
        await sandbox.close()
        await sandboxes.close()


async def seconds(sandbox: Sandbox, *argv: str) -> float:
    start = time.perf_counter()
    ran = await sandbox.run(Script.of(*argv), timeout=600)
    if ran.exit_code != 0:
        raise SystemExit(ran.output)
    return time.perf_counter() - start


def walk(folder: str) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            if stat.S_ISDIR(entry.stat(follow_symlinks=False).st_mode):
                walk(entry.path)


def walk_seconds(workspace: Path) -> float:
    start = time.perf_counter()
    walk(str(workspace))
    return time.perf_counter() - start


async def one_run(stage: str, workspace: Path) -> tuple[float, float, float]:
    """The seconds of the first command with the exit, of a later command, and of a walk."""
    later, walks = [], []
    async with delegation(stage, workspace) as sandbox:
        first = await seconds(sandbox, "cat", "note.txt")
        for _ in range(LATER):
            walks.append(walk_seconds(workspace))
            later.append(await seconds(sandbox, "cat", "note.txt"))
        leaving = time.perf_counter()
    return first + time.perf_counter() - leaving, statistics.median(later), statistics.median(walks)


async def size(folder: Path, counts: list[int]) -> None:
    print(
        "| files | stage | walk | first run: first command and exit | second run | later command |"
    )
    print("|---|---|---|---|---|---|")
    for count in counts:
        workspace = folder / str(count)
        for file in (workspace / "node_modules" / name for name in names(count)):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(CONTENT)
        (workspace / ".env").write_text("DUMMY=1\n")
        (workspace / "note.txt").write_text("text")
        # The listing of a folder that has only just changed is not kept.
        time.sleep(2)
        for stage in STAGES:
            first, _, _ = await one_run(stage, workspace)
            second, later, unit = await one_run(stage, workspace)
            cells = (f"{each:.2f} s, {each / unit:.1f} walks" for each in (first, second, later))
            print(f"| {count:,} | {stage} | {unit:.2f} s | {' | '.join(cells)} |", flush=True)


async def install(folder: Path, count: int) -> None:
    with tarfile.open(package := folder / "package.tgz", "w:gz") as archive:
        manifest = {"package.json": b'{"name": "large", "version": "1.0.0"}'}
        for name, content in (manifest | dict.fromkeys(names(count), CONTENT)).items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    times = defaultdict(list)
    for way in ("plain", *STAGES) * ROUNDS:
        (workspace := Path(tempfile.mkdtemp(dir=folder), "workspace")).mkdir()
        (workspace / "package.json").write_text("{}")
        shutil.copy(package, workspace)
        if way == "plain":
            start, variables = time.perf_counter(), {**os.environ, "HOME": str(workspace.parent)}
            subprocess.run(INSTALL, cwd=workspace, env=variables, check=True, capture_output=True)
            times[way].append(time.perf_counter() - start)
        else:
            async with delegation(way, workspace) as sandbox:
                times[way].append(await seconds(sandbox, *INSTALL))
        if len([*workspace.glob("node_modules/large/*/*/*.js")]) != count:
            raise SystemExit(f"{way}: the install is incomplete")
    plain = statistics.median(times["plain"])
    print(f"| `npm install` of {count:,} files | time | added |\n|---|---|---|")
    for way, each in times.items():
        spent = statistics.median(each)
        print(f"| {way} | {spent:.1f} s | {spent / plain - 1:.0%} |")


def main(what: str = "", *numbers: str) -> None:
    if what not in ("size", "install"):
        raise SystemExit(__doc__)
    compileall.compile_dir(remit.__path__[0], quiet=1)
    counts = [*map(int, numbers)] or ([40_000, 200_000] if what == "size" else [20_000])
    with tempfile.TemporaryDirectory() as temp:
        os.environ["REMIT_MIRROR_DIR"] = str(folder := Path(temp).resolve())
        asyncio.run(size(folder, counts) if what == "size" else install(folder, counts[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
