import asyncio
import json
import sys
from subprocess import PIPE

import pytest

from remit.claude_code.launch import relay
from remit.claude_code.launch.servers import SOCKET, ServedTools, serving

pytestmark = pytest.mark.anyio


async def test_the_socket_is_in_remits_state_however_long_its_path(tmp_path):
    home = tmp_path / ("long" * 40)
    async with serving({"one": ServedTools((), None)}, home) as folder:
        assert (folder.parent, folder.stat().st_mode & 0o777) == (home, 0o700)
        command = [sys.executable, "-I", "-S", relay.__file__, folder / SOCKET, "one"]
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(await process.stdout.readline())["result"] == {}
    await process.wait()
    process.stdin.close()
    assert not list(home.iterdir())
