"""Telling the Apprise URLs in REMIT_NOTIFY that a run waits, ends or fails.

A notice names the fleet, run, agent and tool. It holds nothing that a model or a tool wrote, not
even an error's text. The URLs are keys, so no message here quotes one.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

from remit.core.settings import Settings
from remit.core.text import one_line
from remit.journal import events
from remit.journal.database import JournalError
from remit.journal.record import RunRecord
from remit.runtime.options import Options

_VARIABLE = "REMIT_NOTIFY"
# Calls that begin to wait together make one notice.
_GATHER_SECONDS = 0.5
_MOST_LINES = 10
_SEND_SECONDS = 10.0


async def announce_failure(
    settings: Settings, options: Options, fleet: str, run: str, agent: str
) -> None:
    """For a run that failed before it could begin."""
    if "failed" in options.announces and settings.notice_urls:
        await _send(
            settings, options, fleet, run, "failed", [_ending(settings, agent, run, "failed")]
        )


class Notices:
    """An observer of one run. `stored` returns once the journal holds all that was seen."""

    def __init__(
        self,
        settings: Settings,
        options: Options,
        fleet: str,
        run: str,
        stored: Callable[[], Awaitable[None]],
    ) -> None:
        self._settings = settings
        self._options = options
        self._fleet = fleet
        self._run = run
        self._stored = stored
        self._due: list[tuple[str, str]] = []
        self._sender: asyncio.Task[None] | None = None

    def observe(self, record: RunRecord, event: events.Event) -> None:
        if isinstance(event, events.Asked):
            status, line = "waiting", _waiting(self._settings, event)
        elif isinstance(event, events.Stopped) and event.status in ("done", "failed"):
            status = event.status
            line = _ending(self._settings, event.agent, record.id, status)
        else:
            return
        if status in self._options.announces and self._settings.notice_urls:
            self._due.append((status, line))
            self._sender = self._sender or asyncio.create_task(self._send_due())

    async def sent(self) -> None:
        if self._sender:
            await self._sender

    async def _send_due(self) -> None:
        while self._due:
            if self._due[-1][0] == "waiting":
                await asyncio.sleep(_GATHER_SECONDS)
            due, self._due = self._due, []
            # Nobody is told of an approval that is not in the journal.
            with suppress(JournalError):
                await self._stored()
                lines = [line for _, line in due]
                await _send(
                    self._settings, self._options, self._fleet, self._run, due[-1][0], lines
                )
        self._sender = None


def _waiting(settings: Settings, asked: events.Asked) -> str:
    what = "has a question" if asked.kind == "question" else f"waits to call {asked.tool}"
    link = settings.public_url and f"{settings.public_url}/approvals/{asked.approval}"
    return f"{asked.agent} {what} ({asked.approval}). See: {link or 'remit approvals'}"


def _ending(settings: Settings, agent: str, run: str, status: str) -> str:
    link = settings.public_url and f"{settings.public_url}/runs/{run}"
    ended = "is done" if status == "done" else "failed"
    return f"{agent} {ended}. See: {link or f'remit log {run}'}"


async def _send(
    settings: Settings, options: Options, fleet: str, run: str, status: str, lines: Sequence[str]
) -> None:
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES - 2], f"and {len(lines) - _MOST_LINES + 1} more", lines[-1]]
    title = one_line(f"Remit: {fleet}, run {run}: {status}", 200)
    body = "\n".join(one_line(line, 400) for line in lines)
    result: Future[str | None] = Future()
    result.set_running_or_notify_cancel()
    # A thread of its own, since a service that never answers must not keep Python from exiting.
    threading.Thread(
        target=lambda: result.set_result(_deliver(settings.notice_urls, title, body, status)),
        daemon=True,
    ).start()
    try:
        problem = await asyncio.wait_for(asyncio.wrap_future(result), _SEND_SECONDS)
    except TimeoutError:
        problem = f"no answer came within {_SEND_SECONDS:.0f} s"
    if problem:
        options.notify(f"warning: a notice to {_VARIABLE} was not sent: {problem}")


def _deliver(urls: str, title: str, body: str, status: str) -> str | None:
    """What went wrong, if anything did."""
    try:
        import apprise
    except ImportError:
        return "the extra remit[notify] is not installed"
    kinds = apprise.NotifyType
    kind = {"done": kinds.SUCCESS, "failed": kinds.FAILURE}.get(status, kinds.WARNING)
    try:
        services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        understood = services.add(urls)
        sent = services.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT)
    except Exception as error:
        return f"Apprise raised {type(error).__name__}"
    if not understood:
        return "it holds something that is no Apprise URL; try it with `apprise -v -b test URL`"
    return None if sent else "a service failed; try it with `apprise -v -b test URL`"
