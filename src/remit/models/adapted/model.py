"""A model behind an adapter, whose SDK a thread imports while the run's other parts start.

Two threads that import one package can each find it half made. So Pydantic AI, with the libraries
that it shares with the rest of Remit, is imported with this module, and there is only one thread.
"""

import asyncio
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from remit.core.messages import Request
from remit.models.adapted.clients import connect
from remit.models.hosted.model import HostedModel, Served
from remit.models.targets import Target
from remit.models.wire.common import ErrorReply

_LOADER = ThreadPoolExecutor(1, "remit-adapters")
_LACKS_THINKING = re.compile(r"Expected `thinking`|must start with a thinking block")
_OUTPUT_LIMIT = re.compile(r"max_tokens\W+\d+ > (\d+)|max_tokens\D+?\[1, ?(\d+)\]")


class AdaptedModel(HostedModel):
    def __init__(
        self, target: Target, notify: Callable[[str], None], environment: Mapping[str, str]
    ) -> None:
        super().__init__(target, notify, environment)
        self._output_tokens: int | None = None
        self._has_warned = False
        self._loading = _LOADER.submit(connect, target, environment)

    async def _connect(self) -> None:
        self._adapter = await asyncio.wrap_future(self._loading)
        self._failures = self._adapter.failures
        await self._exits.enter_async_context(self._adapter)

    async def _ask(self, request: Request) -> Served:
        served = await self._adapter.ask(request, self._output_tokens)
        if isinstance(served.error, ErrorReply) and _LACKS_THINKING.search(served.error.body):
            # Older models of Claude think during a round of calls only if it began with thinking.
            # That is gone after a compaction, or if another model began it.
            if not self._has_warned:
                self._has_warned = True
                self._notify(f"warning: {self.name} gets no effort until the agent next answers")
            return await self._adapter.ask(replace(request, effort=None), self._output_tokens)
        return served

    def _concede(self, error: ErrorReply, request: Request) -> str | None:
        if limit := _OUTPUT_LIMIT.search(error.body):
            self._output_tokens = int(limit[1] or limit[2])
            return "max_tokens"
        return super()._concede(error, request)
