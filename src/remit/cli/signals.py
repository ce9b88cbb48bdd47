"""The signals that ask Remit to end in good order, so that the last changes of jobs land."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


def on_ending(end: Callable[[], object]) -> None:
    """Call `end` at SIGTERM, and when the terminal closes, except under `nohup`."""

    def hang_up() -> None:
        # The kernel and the shell each send one, and the second must not cut the tidying short.
        if not heard:
            heard.append(True)
            end()

    loop, heard = asyncio.get_running_loop(), list[bool]()
    loop.add_signal_handler(signal.SIGTERM, end)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, hang_up)


async def until_signalled(work: Awaitable[T]) -> T:
    """Those signals cancel `work`, as Ctrl-C does."""
    task = asyncio.ensure_future(work)
    on_ending(task.cancel)
    return await task
