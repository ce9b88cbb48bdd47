"""`ollama:` models, over Ollama's own API.

Left to itself, Ollama uses a small context and drops the oldest messages to fit it, the task
first. Each request names the context, and has a prompt that is too long refused instead.
"""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from remit.core.messages import Request
from remit.models.hosted.http import Server
from remit.models.hosted.model import HostedModel, Served
from remit.models.hosted.patience import Outage
from remit.models.targets import Target
from remit.models.wire import ollama
from remit.models.wire.common import ErrorReply, count_of, object_of, text_of

# Ollama reserves the memory for the whole context as it loads a model.
_USUAL_WINDOW = 32_768
_FIRST_TO_REFUSE = (0, 12, 6)
_NUM_CTX = re.compile(r"^num_ctx\s+(\d+)", re.MULTILINE)
_THINK = {"none": False, "minimal": "low", "xhigh": "high", "max": "high"}


class OllamaModel(HostedModel):
    def __init__(
        self, target: Target, notify: Callable[[str], None], environment: Mapping[str, str]
    ) -> None:
        super().__init__(target, notify, environment)
        self._describing = asyncio.Lock()
        self._stated_window: int | None = None
        self._thinks = False
        self._has_levels = True

    @property
    def window(self) -> int | None:
        return self._stated_window

    async def _connect(self) -> None:
        assert self._target.endpoint
        self._server = Server(self._target.endpoint, self._environment, queues=True)
        self._exits.push_async_callback(self._server.close)

    async def _ask(self, request: Request) -> Served:
        try:
            if self._stated_window is None:
                await self._describe()
                request = self._shown(request)
            return await self._chat(request)
        except ErrorReply as error:
            if error.status == 404 and "model" in error.body:
                raise self._failures.error(
                    f"{self._failures.server} does not have this model",
                    f"fetch it with `ollama pull {self._target.model}`",
                ) from None
            if re.match(r"\W*error\W+error parsing tool call", error.body):
                # The rest is the model's own text, and says nothing of the server. Another try
                # samples anew, so it is worth the wait even on the first turn.
                what = f"{self.name}: Ollama could not read a call that the model wrote"
                raise Outage(what, "try again, or name another model", busy=True) from None
            raise

    async def _chat(self, request: Request) -> Served:
        body = ollama.encode_request(request, self.name) | {
            "model": self._target.model,
            "options": {"num_ctx": self.window},
            "truncate": False,
            "shift": False,
        }
        if request.effort and self._thinks:
            level = _THINK.get(request.effort, request.effort)
            body["think"] = level if self._has_levels else bool(level)
        joiner = ollama.OllamaJoiner(request, self.name)
        await self._server.ask("/api/chat", body, joiner.add, by_line=True)
        return Served(joiner.reply())

    def _concede(self, error: ErrorReply, request: Request) -> str | None:
        if "think value" in error.body:
            self._has_levels = False  # The model either thinks or does not.
            return "levels"
        return super()._concede(error, request)

    async def _describe(self) -> None:
        async with self._describing:
            if self._stated_window is not None:
                return
            stated = object_of(await self._server.ask("/api/version"))
            self._require_refusals(str(stated.get("version")))
            shown = object_of(await self._server.ask("/api/show", {"model": self._target.model}))
            able = str(shown.get("capabilities"))
            self._images.takes_any, self._thinks = "vision" in able, "thinking" in able
            facts = object_of(shown.get("model_info"))
            longest = count_of(facts.get(f"{facts.get('general.architecture')}.context_length"))
            wanted = self._target.window or self._configured_window(
                text_of(shown.get("parameters"))
            )
            self._stated_window = min(wanted, longest or wanted)

    def _configured_window(self, parameters: str) -> int:
        """What the model's own file sets, or else Ollama's variable."""
        found = _NUM_CTX.search(parameters)
        written = found[1] if found else self._environment.get("OLLAMA_CONTEXT_LENGTH", "")
        with suppress(ValueError):
            if (window := int(written)) > 0:
                return window
        return _USUAL_WINDOW

    def _require_refusals(self, version: str) -> None:
        numbers = tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
        # A build from source, and Ollama's own service, say 0.0.0.
        if any(numbers) and numbers < _FIRST_TO_REFUSE:
            raise self._failures.error(
                f"Ollama {self._failures.quote(version)} drops parts of a long prompt unsaid",
                f"update it to {'.'.join(map(str, _FIRST_TO_REFUSE))} or later",
            )
