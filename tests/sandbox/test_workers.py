"""The processes behind calls: shared, replaced and ended."""

import asyncio
import os

import pytest
from support.files import write_tree
from support.sandbox_driver import policy_of
from support.sandboxing import (
    opened,
    places_in,
    sh,
)

from remit.core.settings import read_settings
from remit.workspace.sandboxes import SandboxError, Sandboxes, SandboxTimeout
from remit.workspace.workers import MOST_BUSY

pytestmark = pytest.mark.anyio


async def test_many_calls_share_a_few_workers(backend, tmp_path):
    async with opened(tmp_path, tools=["Read"]) as sandbox:
        job = ("os:readlink", "/proc/self/fd/3")
        calls = (sandbox.call_shared(*job, timeout=120) for _ in range(1000))
        assert 1 <= len(set(await asyncio.gather(*calls))) <= MOST_BUSY


async def test_each_agent_finds_a_worker_that_was_started_for_it(backend, tmp_path, workspace):
    sandboxes, started = Sandboxes(read_settings()), []
    (home := tmp_path / "home").mkdir()
    start = sandboxes.launcher.start
    sandboxes.launcher.start = lambda launch, job: started.append(job["kind"]) or start(launch, job)
    policies = [policy_of(places_in(tmp_path), [tool]) for tool in ("Read", "Write", "Read(~)")]
    try:
        for policy in policies:
            await sandboxes.require(policy, commands=False)
        await asyncio.sleep(0)
        await sandboxes.open(policies[0]).call_shared("os:listdir", str(workspace), timeout=60)
        await sandboxes.workers.warmed()
        assert started.count("serve") == 2
        await sandboxes.open(policies[2]).call_shared("os:listdir", str(home), timeout=60)
        assert started.count("serve") == 2
    finally:
        await sandboxes.close()


async def test_a_shared_worker_is_confined_and_replaced_after_a_timeout(backend, tmp_path):
    write_tree(tmp_path, {"workspace/a": "", "home/b": ""})
    async with opened(tmp_path, tools=["Read"]) as sandbox:
        with pytest.raises(SandboxTimeout):
            await sandbox.call_shared("time:sleep", 30, timeout=0.05)
        assert await sandbox.call_shared("os:listdir", f"{tmp_path}/workspace", timeout=60) == ["a"]
        for function, path in (("os:listdir", "home"), ("os:remove", "workspace/a")):
            with pytest.raises(SandboxError, match=r"Error: \[Errno"):
                await sandbox.call_shared(function, f"{tmp_path}/{path}", timeout=60)


@pytest.mark.parametrize("rule", ["Read(//**)", "Write(//**)"])
async def test_a_worker_starts_with_a_rule_for_the_whole_machine(backend, tmp_path, rule):
    write_tree(tmp_path, {"home/b": ""})
    async with opened(tmp_path, tools=["Read", "Write", rule]) as sandbox:
        assert await sandbox.call_shared("os:listdir", f"{tmp_path}/home", timeout=60) == ["b"]
        with pytest.raises(SandboxError, match=r"Error: \[Errno"):
            await sandbox.call_shared("os:mkdir", f"{tmp_path}/workspace/new", timeout=60)


async def test_a_private_call_that_dies_says_so(backend, tmp_path):
    async with opened(tmp_path, tools=[]) as sandbox:
        with pytest.raises(SandboxError, match="the sandboxed process ended"):
            await sandbox.call_private("os:_exit", 3, timeout=60)


async def test_a_cancelled_command_is_ended(backend, tmp_path):
    async with opened(tmp_path) as sandbox:
        os.mkfifo(fifo := f"{sandbox.temp}/fifo")
        running = asyncio.create_task(sh(sandbox, f"sleep 30 > {fifo}"))
        with await asyncio.to_thread(open, fifo, "rb", 0) as held:
            running.cancel()
            await asyncio.wait([running])
            os.set_blocking(held.fileno(), False)
            assert held.read() == b""
