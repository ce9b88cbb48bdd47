"""What Remit shows the person while Claude Code draws the screen. The model sees none of it."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from mcp import types

from remit.claude_code.launch.servers import Context, ServedTools, text_result
from remit.core.masks import Masks
from remit.core.text import visible
from remit.core.values import JsonObject
from remit.journal import events
from remit.journal.record import CallRecord, RunRecord

# Gives the lines that show what a call changed. It may block.
Differ: TypeAlias = Callable[[CallRecord], list[str]]
# Claude Code cuts a longer message of a hook.
_LONGEST_MESSAGE = 9000
_SHOWING = ("UserPromptSubmit", "PostToolBatch", "Stop")


class Screen:
    """Gathers text, and hands it to Claude Code as a message in the answer to a hook."""

    def __init__(self, differ: Differ) -> None:
        self._differ = differ
        self._changing: list[CallRecord] = []
        self._printed: int | None = None
        self._shown_bytes = 0

    @contextmanager
    def kept_clear(self) -> Iterator[int]:
        """Catch all that this process and its children print. Gives the real standard error."""
        with tempfile.TemporaryFile("a+b") as printed:
            saved = {stream: os.dup(stream) for stream in (1, 2)}
            self._printed = printed.fileno()
            for stream in saved:
                os.dup2(self._printed, stream)
            try:
                yield saved[2]
            finally:
                rest = self._take_printed(sys.maxsize)
                self._printed = None
                for stream, real in saved.items():
                    os.dup2(real, stream)
                    os.close(real)
                if rest:
                    print(rest, file=sys.stderr)

    def observe(self, record: RunRecord, event: events.Event) -> None:
        if isinstance(event, events.Ended) and event.changed:
            self._changing.append(record.calls[event.id])

    def speaking_through(self, hooks: ServedTools) -> ServedTools:
        async def call(context: Context, event: str, said: JsonObject) -> types.CallToolResult:
            result = await hooks.call(context, event, said)
            # Claude Code shows only the messages of its main agent's hooks.
            if result.is_error or event not in _SHOWING or said.get("agent_id"):
                return result
            given = result.content[0]
            assert isinstance(given, types.TextContent)
            answer = json.loads(given.text)
            parts = [answer.get("systemMessage"), Masks().hide(await self._news())]
            message = "\n".join(filter(None, parts))
            return (
                text_result(json.dumps(answer | {"systemMessage": message})) if message else result
            )

        return hooks._replace(call=call)

    async def _news(self) -> str:
        text = self._take_printed(_LONGEST_MESSAGE // 3)
        calls, self._changing = self._changing, []
        for call in calls:
            diff = "\n".join(await asyncio.to_thread(self._differ, call))
            if len(text) + len(diff) > _LONGEST_MESSAGE:
                return f"{text}\nMore has changed: remit diff {call.delegation.run.id}"
            text += f"\n{diff}"
        return text

    def _take_printed(self, most: int) -> str:
        """Up to `most` bytes. The rest waits for the next message, or for the end."""
        if self._printed is None:
            return ""
        sys.stderr.flush()
        size = min(os.fstat(self._printed).st_size - self._shown_bytes, most)
        data = os.pread(self._printed, size, self._shown_bytes)
        self._shown_bytes += len(data)
        return visible(data.decode(errors="replace")).strip()
