"""A command that runs in the background, and outlasts the call that started it."""

import asyncio
from collections.abc import Callable

from remit.sandbox.host.output import Output
from remit.sandbox.host.processes import Process

# So many may run at once in one delegation.
MOST_JOBS = 8


class BackgroundJob:
    """`ending` completes the sentence "job 1 ...", once it has ended. Then `ended` is called."""

    def __init__(
        self,
        number: int,
        command: str,
        process: Process,
        most: int,
        ended: Callable[["BackgroundJob"], None],
    ) -> None:
        self.number, self.command, self.process = number, command, process
        self.output = Output()
        self.exit_code: int | None = None
        self.ending: str | None = None
        self._why_killed = "was killed"
        self._reading = asyncio.create_task(self._read(most, ended))

    async def wait(self, timeout: float | None = None) -> None:
        await asyncio.wait([self._reading], timeout=timeout)

    async def stop(self, ending: str = "was stopped") -> None:
        self._why_killed = ending
        self.process.interrupt()
        await self.wait()

    async def _read(self, most: int, ended: Callable[["BackgroundJob"], None]) -> None:
        try:
            self.exit_code = await self.process.read(self.output, None, most)
        finally:
            await self.process.close()
        if self.exit_code is not None:
            self.ending = f"exited with code {self.exit_code}"
        else:
            limit = self.process.stopped
            self.ending = f"was stopped at {limit}" if limit else self._why_killed
        ended(self)
