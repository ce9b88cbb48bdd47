"""A `localhost` that several confined processes share, and that no other sandbox can reach.

A *door* is an address and port on it at which Remit itself answers.
"""

import asyncio
import json
import os
import secrets
import socket
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeAlias

from remit.sandbox.errors import SandboxError
from remit.sandbox.profile import LOOPBACK, Launch, Loopback, python_running

MOST_CONNECTIONS = 256
_TRIES, _CLAIMED_PORT = 8, 61080
# It serves one connection, which came through the door of that number.
Attend: TypeAlias = Callable[[int, socket.socket], Awaitable[None]]
_Arrivals: TypeAlias = AsyncIterator[tuple[int, socket.socket]]


class Localhost:
    """Each process is launched with `loopback`, and its guardian is given `descriptor`."""

    loopback: Loopback

    def __init__(self) -> None:
        self.descriptor: int | None = None
        self._opened = ExitStack()
        self._arrivals: list[_Arrivals] = []
        self._tasks: set[asyncio.Future[None]] = set()
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)

    async def open(self, launch: Launch, doors: Sequence[tuple[str, int]] = ()) -> None:
        """Seatbelt has only the host's own localhost. There the first door gets a free port of it,
        and the others are the host's ports themselves."""
        self.loopback = Loopback(tuple(doors))
        if launch.backend == "bubblewrap":
            await asyncio.to_thread(self._in_namespace, launch.program)
        elif launch.backend == "landlock":
            self._on_own_address()
        elif doors:
            listener = self._opened.enter_context(socket.create_server((LOOPBACK, 0)))
            self.loopback = Loopback((listener.getsockname(), *doors[1:]))
            self._arrivals.append(_accepted(0, listener))

    def serve(self, attend: Attend) -> None:
        for arrivals in self._arrivals:
            self._spawn(self._take(arrivals, attend))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._opened.close()

    def _in_namespace(self, bubblewrap: str) -> None:
        """Bubblewrap makes the namespace, since on some systems no other program may."""
        options = ("--unshare-user-try", "--unshare-net", "--dev-bind", "/", "/")
        holding = [bubblewrap, *options, "/bin/sh", "-c", "echo $$; read _"]
        pipe = subprocess.PIPE
        with subprocess.Popen(holding, stdin=pipe, stdout=pipe, stderr=pipe, env={}) as holder:
            assert holder.stdout and holder.stderr
            if not (pid := holder.stdout.readline()):
                said = holder.stderr.read().decode(errors="replace").strip()
                raise SandboxError(f"the sandbox did not start: {said}")
            self.descriptor = os.open(f"/proc/{int(pid)}/ns/net", os.O_RDONLY)
            self._opened.callback(os.close, self.descriptor)
        if not self.loopback.doors:
            return
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = [*python_running("backends.namespace"), json.dumps(self.loopback.doors)]
        with ours, subprocess.Popen(command, stdin=self.descriptor, stdout=theirs.fileno(), env={}):
            theirs.close()
            while (sent := socket.recv_fds(ours, 1024, 1))[0]:
                if not sent[1]:
                    raise SandboxError(f"the sandbox's network did not start: {sent[0].decode()}")
                listener = self._opened.enter_context(socket.socket(fileno=sent[1][0]))
                self._arrivals.append(_accepted(int(sent[0]), listener))

    def _on_own_address(self) -> None:
        # A socket holds the address, so that no other delegation gets the same one.
        claim = self._opened.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        for _ in range(_TRIES):
            block = f"127.{64 + secrets.randbelow(190)}.{secrets.randbelow(256)}"
            last = 4 + 4 * secrets.randbelow(62)
            with suppress(OSError):
                claim.bind((f"{block}.{last}", _CLAIMED_PORT))
                break
        else:
            raise SandboxError(
                f"the sandbox needs UDP port {_CLAIMED_PORT} on loopback, but cannot have it"
            )
        addresses = tuple(f"{block}.{last + step}" for step in range(4))
        self.loopback = self.loopback._replace(addresses=addresses)
        ours, theirs = map(
            self._opened.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET)
        )
        self.descriptor = theirs.fileno()
        self._arrivals.append(_handed_over(ours))

    def _spawn(self, work: Awaitable[None]) -> asyncio.Future[None]:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _take(self, arrivals: _Arrivals, attend: Attend) -> None:
        async def serve(door: int, client: socket.socket) -> None:
            with client, suppress(OSError, EOFError):
                client.setblocking(False)
                await attend(door, client)

        async for door, client in arrivals:
            with ExitStack() as waiting:
                waiting.enter_context(client)
                await self._slots.acquire()
                waiting.pop_all()
            self._spawn(serve(door, client)).add_done_callback(lambda _: self._slots.release())


async def _accepted(door: int, listener: socket.socket) -> _Arrivals:
    listener.setblocking(False)
    while True:
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            # The client has left, or Remit has no descriptor to spare just now.
            await asyncio.sleep(0.05)
        else:
            yield door, client


async def _handed_over(line: socket.socket) -> _Arrivals:
    while True:
        await readable(line)
        door, descriptors, _, _ = socket.recv_fds(line, 16, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            yield int(door), socket.socket(fileno=descriptor)


async def readable(channel: socket.socket) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, event.set)
    try:
        await event.wait()
    finally:
        loop.remove_reader(channel)
