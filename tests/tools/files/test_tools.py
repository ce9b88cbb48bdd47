"""The file tools in real workers."""

import asyncio
import subprocess
import sys

import pytest
from support.file_tools import Caller, policy_in
from support.files import write_tree

from remit.core.settings import read_settings
from remit.tools.files import tools
from remit.workspace.sandboxes import Sandboxes

pytestmark = pytest.mark.anyio


@pytest.fixture
async def sandboxed():
    sandboxes = Sandboxes(read_settings())

    async def caller(policy):
        await sandboxes.require(policy, commands=False)
        return Caller(policy, sandboxes.open(policy))

    yield caller
    await sandboxes.close()


async def test_narrow_scopes_work_in_a_worker(sandboxed, workspace):
    write_tree(workspace.parent, {".git/HEAD": "", ".gitignore": "*.log"})
    write_tree(workspace, {"src/a.py": "old", "src/b.log": "old", "lib/c.py": "old"})
    (workspace / "src/a.py").chmod(0o777)
    rules = ["Read(src/**)", "Grep", "Glob", "Edit(src/a.py)", "Write(docs/new/*.md)"]
    call = await sandboxed(policy_in(workspace, rules))
    assert await call.found("Grep", pattern="old") == ["src/a.py"]
    await call.lines("Edit", file_path="src/a.py", old_string="old", new_string="new")
    await call.lines("Write", file_path="docs/new/a.md", content="text")
    assert await call.lines("Read", file_path="src/a.py") == ["src/a.py", "1\tnew"]
    assert (workspace / "src/a.py").stat().st_mode & 0o777 == 0o777
    assert (workspace / "docs/new/a.md").read_text() == "text"


async def test_parallel_edits_of_one_file_lose_nothing(sandboxed, workspace):
    write_tree(workspace, {"a": "".join(f"old{n};" for n in range(40))})
    callers = [await sandboxed(policy_in(workspace, [rule])) for rule in ("Edit", "Edit(a)", "*")]
    edits = [
        callers[n % 3].lines("Edit", file_path="a", old_string=f"old{n};", new_string=f"new{n};")
        for n in range(40)
    ]
    await asyncio.gather(*edits)
    assert (workspace / "a").read_text() == "".join(f"new{n};" for n in range(40))


async def test_a_catastrophic_pattern_is_stopped(sandboxed, workspace, monkeypatch):
    call = await sandboxed(policy_in(write_tree(workspace, {"a": "a" * 80 + "!a"})))
    with monkeypatch.context() as patch:
        patch.setattr(tools, "TIMEOUT", 0.5)
        assert "Grep was stopped after 0.5 seconds" in await call.error(
            "Grep", pattern="^(a+)+(?!.)"
        )
    assert await call.lines("Grep", pattern="a+!") == ["a"]


def test_a_worker_imports_nothing_heavy():
    modules = ", ".join(f"remit.tools.files.{name}" for name in ("read", "search", "regexes"))
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"asyncio", "dataclasses", "pathspec", "pydantic"}.isdisjoint(loaded)
