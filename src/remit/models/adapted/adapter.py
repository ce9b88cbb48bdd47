"""One streamed request through Pydantic AI's direct API, and what its errors mean."""

from dataclasses import replace
from typing import Self

import aiohttp
import httpx2
from pydantic_ai import exceptions, models
from pydantic_ai import messages as theirs
from pydantic_ai.direct import model_request_stream
from pydantic_ai.settings import ModelSettings

from remit.core.messages import Reply, Request, Stop
from remit.models.adapted import messages
from remit.models.hosted.failures import Failures
from remit.models.hosted.model import Served
from remit.models.hosted.patience import asked_wait
from remit.models.targets import Target
from remit.models.wire.common import BrokenReply, ErrorReply, NoReply, UnreadableReply

_STOPS: dict[type[Exception], Stop] = {
    exceptions.ModelContextWindowExceededError: "context_full",
    exceptions.ContentFilterError: "refusal",
    exceptions.OutputTokenLimitExceeded: "cut_off",
}


class Adapter:
    """`connections` is the HTTP client that Remit made for it, if it did."""

    def __init__(
        self,
        target: Target,
        model: models.Model,
        failures: Failures,
        connections: httpx2.AsyncClient | None,
    ) -> None:
        self.model = model
        self.failures = failures
        self._connections = connections
        self._encode_tool = messages.tool_encoder(model)
        # Retries are Remit's. The client for an endpoint has been made with none.
        self._retries_itself = not (target.endpoint or "max_retries" in model.unsupported_settings)
        place = f" at {target.endpoint.url.hostname}" if target.endpoint else ""
        self._origin = f"{target.adapter}:{target.model}{place}, adapted"
        self._binds_thoughts = target.adapter == "anthropic" or "claude" in target.model.lower()
        self._keeps_an_hour = "1h" in model.profile.get("supported_cache_retentions", ())

    async def __aenter__(self) -> Self:
        await self.model.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.model.__aexit__(None, None, None)
        if self._connections:
            await self._connections.aclose()

    async def ask(self, request: Request, output_tokens: int | None) -> Served:
        history, after = messages.encode_history(
            request, self._origin, self.model.base_url, self._binds_thoughts
        )
        stream, error = None, None
        try:
            async with model_request_stream(
                self.model,
                history,
                model_settings=self._settings(request, output_tokens),
                model_request_parameters=messages.encode_parameters(request, self._encode_tool),
                instrument=False,
            ) as stream:
                async for event in stream:
                    _report(event, request)
        except Exception as raised:  # Not all of the SDKs' errors are translated.
            error = raised
        response = stream.get() if stream else theirs.ModelResponse([])
        used = Served(
            Reply(usage=messages.usage_of(response)),
            response.usage.cache_write_tokens,
            for_an_hour=request.may_pause and self._keeps_an_hour,
        )
        if stop := next((stop for kind, stop in _STOPS.items() if isinstance(error, kind)), None):
            return replace(used, reply=replace(used.reply, stop=stop))
        if failure := _translated(error) if error else _unfinished(response):
            return replace(used, error=failure)
        return replace(used, reply=messages.decode(response, request.tools, self._origin, after))

    def _settings(self, request: Request, output_tokens: int | None) -> ModelSettings:
        # Remit sends no `<system>` blocks, so the prompt need not be changed to explain them.
        settings: ModelSettings = {"framing_announcement": "never"}
        if not request.summarising:
            settings["cache"] = "1h" if request.may_pause and self._keeps_an_hour else True
        if request.effort:
            settings["thinking"] = False if request.effort == "none" else request.effort
        if output_tokens:
            settings["max_tokens"] = output_tokens
        if self._retries_itself:
            settings["max_retries"] = 0
        if type(self.model).__name__ == "OpenAIResponsesModel":
            settings["openai_store"] = False  # type: ignore[typeddict-unknown-key]
        return settings


def _report(event: theirs.ModelResponseStreamEvent, request: Request) -> None:
    match event.part if type(event) is theirs.PartStartEvent else getattr(event, "delta", None):
        case theirs.TextPart(content=text) | theirs.TextPartDelta(content_delta=text):
            request.report("text", text)
        case theirs.ThinkingPart(content=text) | theirs.ThinkingPartDelta(content_delta=str(text)):
            request.report("thinking", text)
        case theirs.ToolCallPartDelta(args_delta=str(text)):
            request.report("call", text)


def _unfinished(response: theirs.ModelResponse) -> BrokenReply | None:
    if response.finish_reason == "error":
        return BrokenReply("the server failed part of the way through")
    # An adapter may take a stream that just ends for a whole reply.
    said_so = "finish_reason" in (response.provider_details or {}) or response.usage.output_tokens
    if response.state != "complete" or not said_so:
        return BrokenReply("its stream ended early")
    return None


def _translated(error: Exception) -> ErrorReply | UnreadableReply | NoReply:
    if 300 <= (status := getattr(error.__cause__, "status_code", 0)) < 400:
        return ErrorReply("", status)  # A redirect, which is not followed.
    match error:
        case exceptions.ModelHTTPError(status_code=status, body=body, headers=headers):
            unpaid = isinstance(error, exceptions.ModelQuotaExceededError)
            return ErrorReply(body or "", status, asked_wait(headers or {}), unpaid=unpaid)
        case exceptions.ModelAuthenticationError():
            return ErrorReply("", 401)
        case exceptions.ModelConnectionError() | aiohttp.ClientError() | OSError():
            return NoReply(error)
        case exceptions.ModelAPIError(body=body, provider_error_code=code) if error.in_stream:
            return ErrorReply(body or {"code": code, "message": error.message})
    return UnreadableReply(f"{type(error).__name__}: {error}")
