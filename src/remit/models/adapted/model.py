"""A model behind an adapter. That takes a second or two to import, which a thread does."""

import asyncio
import importlib
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

from remit.core.messages import Request
from remit.models.hosted.model import HostedModel, Served
from remit.models.targets import Target
from remit.models.wire.common import ErrorReply

_OUTPUT_LIMIT = re.compile(r"max_tokens\W+\d+ > (\d+)|max_tokens\D+?\[1, ?(\d+)\]")


class AdaptedModel(HostedModel):
    def __init__(
        self, target: Target, notify: Callable[[str], None], environment: Mapping[str, str]
    ) -> None:
        super().__init__(target, notify)
        self._environment = environment
        self._output_tokens: int | None = None
        loader = ThreadPoolExecutor(1)
        self._loading = loader.submit(_load, target)
        loader.shutdown(wait=False)

    async def _connect(self) -> None:
        clients = await asyncio.wrap_future(self._loading)
        self._adapter = await self._exits.enter_async_context(
            clients.connect(self._target, self._environment)
        )
        self._failures = self._adapter.failures

    async def _ask(self, request: Request) -> Served:
        served: Served = await self._adapter.ask(request, self._output_tokens)
        return served

    def _concede(self, error: ErrorReply, request: Request) -> str | None:
        if limit := _OUTPUT_LIMIT.search(error.body):
            self._output_tokens = int(limit[1] or limit[2])
            return "max_tokens"
        return super()._concede(error, request)


def _load(target: Target) -> ModuleType:
    clients = importlib.import_module("remit.models.adapted.clients")
    clients.provider_class(target)
    return clients
