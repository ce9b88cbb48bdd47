"""Whatever another program does to the same files during a command, it loses no write, and the
command's changes land together or not at all. Overlay and mirror give the same result."""

import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import other_writer
from support.files import write_tree
from support.repositories import contents
from support.sandbox_driver import policy_of
from support.sandboxing import opened, places_in, sh, working

from remit.core.settings import read_settings
from remit.workspace.sandboxes import Sandboxes

CODER = ["Read", "Write", "Edit", "Bash"]
FILES = {name: f"{name}\n" for name in ("a", "b", "d/c", "dev.log")} | {".gitignore": "*.log"}
NAMES = st.sampled_from(["a", "b", "d/c", "dev.log", "d/new"])
OPERATIONS = [
    "echo {n} >> {0}",
    "echo {n} > {0}",
    "rm -f {0}",
    "sed -i 1i{n} {0}",
    "cat - {1} <<< {n} >> {0}",
]
SURFACES = [("bubblewrap", ""), ("bubblewrap", "1"), ("landlock", "")]
EXAMPLES = int(os.environ.get("REMIT_TEST_EXAMPLES", 15))


def act(kind, path, held):
    """One write of a person's. A file that is locked gets it after the command has ended."""
    if kind == "lock":
        file = held.enter_context(open(path, "a"))  # noqa: SIM115
        os.lockf(file.fileno(), os.F_LOCK, 0)
        held.callback(file.write, "locked\n")
    elif kind == "replace":
        (draft := path.with_name("draft")).write_text("replaced\n")
        draft.rename(path)
    else:
        with open(path, "a" if kind == "append" else "w") as file:
            file.write(f"{kind}\n")


def expected(folder, script, acts):
    """What the design promises, from what the command and the person each do alone."""
    agents, persons = (write_tree(folder / name, FILES) for name in ("agent", "person"))
    original = contents(agents)
    subprocess.run(["bash", "-c", script], cwd=agents, capture_output=True)
    with ExitStack() as held:
        for name, kind in acts.items():
            act(kind, persons / name, held)
    made = contents(agents)
    changed = {name for name in made | original if made.get(name) != original.get(name)}
    if changed & acts.keys() - {"dev.log"}:
        return contents(persons)
    both = contents(persons) | {name: made.get(name) for name in changed - acts.keys()}
    return {name: content for name, content in both.items() if content is not None}


async def meet(sandboxes, folder, script, acts):
    workspace = write_tree(folder / "workspace", FILES)
    sandbox = sandboxes.open(policy_of(places_in(folder), CODER))
    mark = Path(sandbox.temp, "mark")
    waits = "touch $TMPDIR/mark; while [ -e $TMPDIR/mark ]; do sleep 0.005; done; echo ended"
    running = asyncio.ensure_future(sh(sandbox, f"{script}\n{waits}"))
    while not mark.exists() and not running.done():
        await asyncio.sleep(0.005)
    with ExitStack() as held:
        for name, kind in acts.items():
            act(kind, workspace / name, held)
        mark.unlink()
        assert "ended" in (await running).output
    await sandbox.close()
    return contents(workspace)


def test_a_command_lands_as_promised_on_every_surface(tmp_path, monkeypatch):
    folders = (tmp_path / str(number) for number in itertools.count())
    steps = st.tuples(st.sampled_from(OPERATIONS), NAMES, NAMES).filter(lambda s: s[1] != s[2])
    kinds = st.sampled_from(["edit", "append", "replace", "lock"])

    @settings(max_examples=EXAMPLES)
    @given(
        st.lists(steps, min_size=1, max_size=3, unique_by=lambda s: s[1]),
        st.dictionaries(NAMES, kinds, min_size=1, max_size=2),
    )
    def check(steps, acts):
        script = "\n".join(f.format(*paths, n=n) for n, (f, *paths) in enumerate(steps))
        wanted = expected(next(folders), script, acts)
        for sandboxes in runs:
            assert runner.run(meet(sandboxes, next(folders), script, acts)) == wanted

    with asyncio.Runner() as runner:
        runs = []
        for backend, mirror in SURFACES:
            monkeypatch.setenv("REMIT_SANDBOX", working(backend))
            monkeypatch.setenv("REMIT_MIRROR", mirror)
            runs.append(Sandboxes(read_settings()))
        try:
            check()
        finally:
            for sandboxes in runs:
                runner.run(sandboxes.close())


@pytest.mark.anyio
async def test_a_process_that_races_with_commands_loses_no_write(surface, tmp_path, workspace):
    write_tree(workspace, dict.fromkeys(["a", "b", "witness"], "start\n"))
    command = [sys.executable, other_writer.__file__, surface, workspace / "a", workspace / "b"]
    other = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    landed, numbers = [], itertools.count()
    try:
        async with opened(tmp_path, tools=CODER) as sandbox:
            # It goes on until a command has met the other writer.
            while (number := next(numbers)) < EXAMPLES or len(landed) == number:
                ran = await sh(sandbox, f"echo {number} | tee -a a witness; sed -i 1i{number} b")
                landed += [] if "dropped all" in ran.output else [str(number)]
    finally:
        written = other.communicate("")[0].splitlines()
    lines = {name: (workspace / name).read_text().split() for name in ("a", "b", "witness")}
    assert [each for each in written if each.split()[1] not in lines[each[0]]] == []
    assert lines["witness"] == ["start", *landed] and written


@pytest.mark.anyio
async def test_a_server_that_embeds_remit_keeps_its_database(surface, tmp_path, workspace):
    count = "import sqlite3; d = sqlite3.connect('dev.db'); print(*d.execute('select * from t'))"
    look = partial(subprocess.check_output, [sys.executable, "-c", count], cwd=workspace)
    with closing(sqlite3.connect(workspace / "dev.db", isolation_level=None)) as server:
        server.executescript("pragma journal_mode=wal; create table t(a); insert into t values (1)")
        async with opened(tmp_path, tools=CODER) as sandbox:
            assert (await sh(sandbox, f'python3 -c "{count}"')).output.startswith("(1,)\n")
        # If the server has lost its locks, this reader deletes the journal when it leaves.
        look()
        server.execute("insert into t values (2)")
        assert look() == b"(1,) (2,)\n"
