"""A backend proves itself on dummy files and listeners before anything is run under it."""

import asyncio
import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from remit.fs.folders import remove_tree
from remit.sandbox.errors import SandboxError
from remit.sandbox.host.localhost import Localhost
from remit.sandbox.host.output import Output
from remit.sandbox.host.processes import Launcher
from remit.sandbox.inside import probes
from remit.sandbox.profile import Bounds, Launch, Node, Profile
from remit.sandbox.system import system_trees

_SECONDS = 60


async def flaw(launcher: Launcher, launch: Callable[[Profile, Bounds], Launch]) -> str | None:
    """What is wrong with a backend, or None if it allows and denies just what it should.

    One canary is confined as a command is, and one as the file tools are.
    """
    async with AsyncExitStack() as made:
        folder = tempfile.mkdtemp(dir=launcher.temp)
        made.callback(remove_tree, folder)
        targets = _targets(folder, made)
        system, seen = system_trees(), Node(f"{folder}/seen", "read")
        trees = (*system, seen, Node(f"{folder}/open", "write"))
        profile = Profile(f"{folder}/open", trees)
        # A private copy lies in the state folder, which is otherwise unseen.
        reading = Profile("/", (*system, seen), trusted=True, unseen=(folder,))
        made.push_async_callback((localhost := Localhost()).close)
        try:
            await localhost.open(launch(profile, Bounds()))
        except SandboxError as error:
            return str(error)
        command = launch(profile._replace(loopback=localhost.loopback), Bounds())
        flaws = await asyncio.gather(
            _flaw_in(launcher, command, targets, probes.ALLOWED, localhost.descriptor),
            _flaw_in(launcher, launch(reading, Bounds()), {"files": seen.path}, probes.FOR_FILES),
        )
    return next(filter(None, flaws), None)


async def _flaw_in(
    launcher: Launcher,
    launch: Launch,
    targets: dict[str, object],
    allowed: tuple[str, ...],
    localhost: int | None = None,
) -> str | None:
    order = {"kind": "canary", "targets": targets, "environment": {}}
    try:
        process = await launcher.start(launch, order, localhost)
    except SandboxError as error:
        return str(error)
    try:
        code = await process.read(output := Output(), _SECONDS, 2**20)
    finally:
        await process.close()
    if code != 0:
        return f"its canary failed: {process.stopped or output.take().strip()}"
    succeeded = output.take().splitlines()
    if leaks := [attempt for attempt in succeeded if attempt not in allowed]:
        return f"its canary could {', '.join(leaks)}"
    if blocked := [attempt for attempt in allowed if attempt not in succeeded]:
        return f"its canary could not {' or '.join(blocked)}"
    return None


def _targets(folder: str, made: AsyncExitStack) -> dict[str, object]:
    for name in ("seen", "open"):
        os.mkdir(f"{folder}/{name}")
    for name in ("seen/file", "hidden"):
        os.close(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o600))
    tcp = made.enter_context(socket.create_server(("127.0.0.1", 0)))
    unix = made.enter_context(socket.socket(socket.AF_UNIX))
    # It lies in sight, since a read-only mount does not close a socket. In a very deep temp folder
    # the name is too long for one; the other attempts still tell.
    with suppress(OSError):
        unix.bind(f"{folder}/seen/s")
        unix.listen()
    port = tcp.getsockname()[1]
    return {"folder": folder, "port": port, "socket": f"{folder}/seen/s", "pid": os.getpid()}
