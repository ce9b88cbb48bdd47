"""The signals that ask Remit to end in good order, so that the last changes of jobs land."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


def on_ending(end: Callable[[], object]) -> None:
    """Call `end` at SIGTERM, and when the terminal closes, except under `nohup`."""

    def hear(number: int) -> None:
        # The kernel and the shell each send SIGHUP, and systemd sends it after SIGTERM. It must
        # not cut short the tidying that has begun.
        if number == signal.SIGTERM or not heard:
            heard.append(number)
            end()

    loop, heard = asyncio.get_running_loop(), list[int]()
    loop.add_signal_handler(signal.SIGTERM, hear, signal.SIGTERM)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, hear, signal.SIGHUP)


async def until_signalled(work: Awaitable[T]) -> T:
    """Those signals cancel `work`, as Ctrl-C does."""
    task = asyncio.ensure_future(work)
    on_ending(task.cancel)
    return await task
