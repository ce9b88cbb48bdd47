"""A confined process, from Remit's side: `Launcher.start`, then `call` or `read`, then `close`.

Commands, background jobs, MCP servers and workers all go this way. An *order* tells the process
what to do once it is confined; `inside/worker.py` reads it.
"""

import asyncio
import json
import marshal
import os
import pickle
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property

from remit.core.values import Json, JsonObject
from remit.fs.folders import remove_tree
from remit.policy.paths import TEMP_PREFIX
from remit.sandbox.errors import SandboxError, SandboxTimeout
from remit.sandbox.host.output import Output
from remit.sandbox.inside import parent, worker
from remit.sandbox.profile import Launch, python_running

MOST_REPLY = 64 * 2**20
_TAIL = 4000


class _Tail(asyncio.Protocol):
    """Keeps the end of a stream, so that a process never blocks on writing to it."""

    def __init__(self) -> None:
        self.data = b""
        self.closed = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.data = (self.data + data)[-_TAIL:]

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class Process:
    """A process under a guardian. When it ends, so does everything that it started.

    `stopped` names the bound that ended it, and `was_killed` says that it could not tidy up. After
    `read`, `left_others` says that it exited while processes that it had started still ran.
    """

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    def __init__(self, control: socket.socket, channel: socket.socket) -> None:
        self.left_others = self.was_killed = False
        self.stopped: str | None = None
        self.cleanup = ExitStack()
        self._control, self._channel = control, channel
        self._is_ending = self._is_interrupted = False
        self._tail = _Tail()
        self.ended = asyncio.ensure_future(self._hear_guardian())

    @property
    def is_running(self) -> bool:
        """False once it has been told to stop, though it may take a moment to end."""
        return not (self._is_ending or self.ended.done())

    def stderr_tail(self) -> str:
        return self._tail.data.decode(errors="replace")

    def interrupt(self) -> None:
        """Send it SIGINT, once. It is killed if it has not ended a few seconds later."""
        if self.is_running:
            self._is_ending = self._is_interrupted = True
            with suppress(OSError):
                self._control.send(b"!")

    def kill(self) -> None:
        self._is_ending = True
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    async def wait(self) -> int | None:
        """The exit code. None if it was interrupted, killed, or `stopped` by a bound."""
        return await asyncio.shield(self.ended)

    async def close(self) -> None:
        """Kill it, and drop whatever it wrote that has not been read."""
        self.kill()
        with self.cleanup:
            await self.wait()

    async def call(self, function: str, payload: Json, timeout: float) -> Json:
        """Call `module:function` in a process whose order is to serve."""
        try:
            async with asyncio.timeout(timeout):
                reply = await self._exchange(function, payload)
        except BaseException as error:
            # It may still be at work, and would answer the next call with this one's reply.
            await self.close()
            if isinstance(error, TimeoutError):
                raise SandboxTimeout(f"stopped at the time limit of {timeout:g} seconds") from None
            raise
        if "value" not in reply:
            raise SandboxError(str(reply.get("error")))
        return reply["value"]

    async def read(self, output: Output, timeout: float | None, most: int) -> int | None:
        """Gather what it writes until it ends, and return its exit code.

        It is interrupted after `timeout` seconds, and killed if it writes more than `most` bytes.
        """
        passed, written = list[str](), 0

        def stop(limit: str, end: Callable[[], None]) -> None:
            passed.append(limit)
            end()

        timer = None
        if timeout is not None:
            limit = f"the time limit of {timeout:g} seconds"
            timer = asyncio.get_running_loop().call_later(timeout, stop, limit, self.interrupt)
        try:
            while data := await self.stdout.read(2**20):
                output.add(data)
                if (written := written + len(data)) > most:
                    stop(f"the output limit of {most // 2**20} MB", self.kill)
            code = await self.wait()
        finally:
            if timer:
                timer.cancel()
        with suppress(OSError):
            self.left_others = self._channel.recv(1) == parent.LEFT_RUNNING
        if code is None and passed:
            self.stopped = self.stopped or passed[0]
        return code

    async def _exchange(self, function: str, payload: Json) -> JsonObject:
        self._requests.write(worker.frame(json.dumps([function, payload]).encode()))
        try:
            size = int.from_bytes(await self._replies.readexactly(worker.HEADER), "big")
            if size > MOST_REPLY:
                raise SandboxError(f"the result is larger than {MOST_REPLY // 2**20} MB")
            reply = json.loads(await self._replies.readexactly(size))
        except (asyncio.IncompleteReadError, OSError):
            raise SandboxError(f"the sandboxed process ended: {await self._last_words()}") from None
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise SandboxError("the sandboxed process sent something other than a result")
        return reply

    async def _hear_guardian(self) -> int | None:
        try:
            said = await asyncio.get_running_loop().sock_recv(self._control, 4096)
        except ConnectionError:
            said = b""
        finally:
            self._control.close()
        code: int | None
        code, self.stopped = json.loads(said) if said else (None, None)
        self.was_killed = code is None
        return None if self._is_interrupted else code

    async def _last_words(self) -> str:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(self.wait(), self._tail.closed.wait()), 2)
        if self.stopped:
            return f"it passed {self.stopped}"
        said = self.stderr_tail().strip()
        return (said.splitlines()[-1] if "Traceback" in said else said) or "it gave no reason"

    async def _attach(self, stdin: int, stdout: int, stderr: int) -> None:
        loop = asyncio.get_running_loop()
        self.stdout = asyncio.StreamReader(MOST_REPLY)
        flow = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        pipes = [self.cleanup.enter_context(open(n, "rb", 0)) for n in (stdin, stdout, stderr)]  # noqa: SIM115
        writing, _ = await loop.connect_write_pipe(lambda: flow, pipes[0])
        self.cleanup.callback(lambda: None if writing.is_closing() else writing.abort())
        self.stdin = asyncio.StreamWriter(writing, flow, None, loop)
        for protocol, pipe in (
            (asyncio.StreamReaderProtocol(self.stdout), pipes[1]),
            (self._tail, pipes[2]),
        ):
            reading, _ = await loop.connect_read_pipe(lambda made=protocol: made, pipe)  # type: ignore[misc]
            self.cleanup.callback(reading.close)

    async def _begin(self, launch: Launch, order: JsonObject, channel: socket.socket) -> None:
        """Return once the worker says that it is confined."""
        loop = asyncio.get_running_loop()
        ready = b""
        with suppress(ConnectionError):
            await loop.sock_sendall(self._control, pickle.dumps(launch))
            await loop.sock_sendall(channel, worker.frame(marshal.dumps(order)))
            ready = await loop.sock_recv(channel, 1)
        if ready != worker.READY:
            raise SandboxError(f"the sandbox did not start: {await self._last_words()}")
        if order["kind"] == "serve":
            self._replies, self._requests = await asyncio.open_unix_connection(sock=channel)
            self.cleanup.callback(self._requests.transport.abort)


def _hand_over(requests: socket.socket, given: list[int], lent: list[int]) -> None:
    """Send descriptors to the launcher, and close `given` once they have arrived or never will.

    On macOS, a socket that is closed while it is on its way can arrive dead. So a pipe goes with
    them, which the launcher closes as its receipt.
    """
    loop, (receipt, their_end) = asyncio.get_running_loop(), os.pipe()
    with suppress(ConnectionError):
        socket.send_fds(requests, [b"+"], [their_end, *given, *lent])
    os.close(their_end)

    def close() -> None:
        loop.remove_reader(receipt)
        for descriptor in (receipt, *given):
            os.close(descriptor)

    loop.add_reader(receipt, close)


class Launcher:
    """The warm process of one run, started when it is first needed, and the run's temp folder."""

    def __init__(self) -> None:
        self._running: set[Process] = set()
        self._warm: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    @cached_property
    def temp(self) -> str:
        return os.path.realpath(tempfile.mkdtemp(prefix=TEMP_PREFIX))

    def warm_up(self) -> socket.socket:
        if self._warm is not None and self._warm[0].poll() is not None:
            self._warm[1].close()
            self._warm = None
        if self._warm is None:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [*python_running("host.launcher"), self.temp],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env={},
                    cwd="/",
                    start_new_session=True,
                )
            self._warm = process, ours
        return self._warm[1]

    async def start(
        self, launch: Launch, order: JsonObject, localhost: int | None = None
    ) -> Process:
        """Start a worker on `order`, with the descriptor of a `Localhost`. The caller closes it."""
        if launch.mounts:
            from remit.sandbox.backends.bubblewrap import to_attend

            order = {**order, "attend": to_attend(launch)}
        requests = self.warm_up()
        control, their_control = socket.socketpair()
        channel, their_channel = socket.socketpair()
        stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
        theirs = [their_control.detach(), stdin[0], stdout[1], stderr[1], their_channel.detach()]
        _hand_over(requests, theirs, [] if localhost is None else [localhost])
        control.setblocking(False)
        channel.setblocking(False)
        process = Process(control, channel)
        self._running.add(process)
        process.cleanup.callback(self._running.discard, process)
        process.cleanup.enter_context(channel)
        try:
            await process._attach(stdin[1], stdout[0], stderr[0])
            await process._begin(launch, order, channel)
        except BaseException:
            await process.close()
            raise
        return process

    async def close(self) -> None:
        await asyncio.gather(*(process.close() for process in list(self._running)))
        if self._warm is not None:
            (process, requests), self._warm = self._warm, None
            requests.close()
            await asyncio.to_thread(process.wait)
        if temp := self.__dict__.pop("temp", None):
            remove_tree(temp)
