"""Remit's messages as Pydantic AI's, and back.

Claude binds its thinking to all that came before it, and refuses it once any of that has changed.
So a thought of Claude's is kept with a digest of what it followed, and goes back only while that
digest holds. After an edited prompt or a compaction, the model carries on without it.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from pydantic_ai import messages, models
from pydantic_ai.tools import ToolDefinition

from remit.core.messages import (
    CallResult,
    Message,
    Prompt,
    Reply,
    Request,
    Stop,
    Thought,
    ToolSpec,
    Usage,
)
from remit.core.text import encodable
from remit.core.values import Json
from remit.models.wire import common as wire
from remit.models.wire.schemas import description_of, parameters_of

_STOPS: dict[str | None, Stop] = {"length": "cut_off", "content_filter": "refusal"}


def encode_parameters(
    request: Request, encode: Callable[[ToolSpec], ToolDefinition]
) -> models.ModelRequestParameters:
    system = encodable(wire.system_text(request))
    return models.ModelRequestParameters(
        function_tools=[encode(spec) for spec in request.tools],
        instruction_parts=[messages.InstructionPart(system)] if system.strip() else [],
    )


def tool_encoder(model: models.Model) -> Callable[[ToolSpec], ToolDefinition]:
    """Fits each tool's schema to the provider once. `model` then no longer does so at each turn."""
    fit = model.customize_request_parameters
    model.customize_request_parameters = lambda fitted: fitted  # type: ignore[assignment, method-assign]

    @lru_cache(maxsize=4096)
    def encode(spec: ToolSpec) -> ToolDefinition:
        tool = ToolDefinition(
            name=wire.wire_name(spec.name),
            description=description_of(spec),
            parameters_json_schema=parameters_of(spec),
            strict=False,
        )
        return fit(models.ModelRequestParameters(function_tools=[tool])).function_tools[0]

    return encode


def encode_history(
    request: Request, origin: str, url: str | None, binds: bool
) -> tuple[list[messages.ModelMessage], str]:
    """The messages for the model at `url`; and, if it `binds` its thoughts, their digest."""
    prefix = hashlib.sha256()
    if binds:
        tools = [(spec.name, spec.description, spec.parameters) for spec in request.tools]
        prefix.update(ascii((wire.system_text(request), tools)).encode())
    history: list[messages.ModelMessage] = []
    parts: list[messages.ModelRequestPart] = []
    for message in request.messages:
        if isinstance(message, Reply):
            kept = wire.object_of(wire.own_thought(message, origin))
            holds = kept.get("after") == prefix.hexdigest()
            response = _restore(kept["response"] | {"provider_url": url}) if holds else None
            history.append(messages.ModelRequest(parts))
            history.append(_encode_reply(message, response))
            parts = []
        else:
            parts.append(_encode_part(message))
        if binds:
            prefix.update(ascii(_gist(message)).encode())
    return [*history, messages.ModelRequest(parts)], prefix.hexdigest()


def _gist(message: Message) -> object:
    if isinstance(message, Reply):
        return message.text, [(call.tool, call.arguments) for call in message.calls]
    return message.shown, isinstance(message, CallResult) and len(message.images)


def _encode_part(message: Prompt | CallResult) -> messages.ModelRequestPart:
    text = encodable(message.shown)
    if isinstance(message, Prompt):
        return messages.UserPromptPart(text if text.strip() else wire.NOTHING)
    images = [messages.BinaryContent(i.data, media_type=i.media_type) for i in message.images]
    return messages.ToolReturnPart(
        wire.wire_name(message.call.tool),
        [text, *images] if images else text,
        message.call.wire_id,
        outcome="success" if message.ok else "failed",
    )


def _encode_reply(reply: Reply, kept: messages.ModelResponse | None) -> messages.ModelResponse:
    calls = [
        messages.ToolCallPart(wire.wire_name(call.tool), call.arguments, call.wire_id)
        for call in reply.calls
    ]
    if kept is None or len(kept.tool_calls) != len(calls):
        said = encodable(reply.text) if reply.text.strip() else "" if calls else wire.NOTHING
        return messages.ModelResponse([*([messages.TextPart(said)] if said else []), *calls])
    # The parts keep their signatures, and take the ids and arguments that the runtime settled on.
    for part, call in zip(kept.tool_calls, calls, strict=True):
        part.tool_name, part.args, part.tool_call_id = call.tool_name, call.args, call.tool_call_id
    return kept


def _restore(data: Json) -> messages.ModelResponse | None:
    try:
        (response,) = messages.ModelMessagesTypeAdapter.validate_python([data])
    except ValueError:  # Another version of Pydantic AI wrote it.
        return None
    return response if isinstance(response, messages.ModelResponse) else None


def usage_of(response: messages.ModelResponse) -> Usage:
    used = response.usage
    return Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens)


def decode(
    response: messages.ModelResponse, tools: Sequence[ToolSpec], origin: str, after: str
) -> Reply:
    """`after` is the digest of the request that `response` answers."""
    usage, details = usage_of(response), response.provider_details or {}
    texts = [part for part in response.parts if isinstance(part, messages.TextPart)]
    if not response.tool_calls:
        # What a model says on the way to its answer is no part of the answer.
        texts = [p for p in texts if (p.provider_details or {}).get("phase") != "commentary"]
    text = wire.joined([part.content for part in texts])
    if details.get("finish_reason") == "model_context_window_exceeded":
        return Reply(text, usage=usage, stop="context_full")
    if stop := _STOPS.get(response.finish_reason):
        return Reply(text or wire.text_of(details.get("refusal")), usage=usage, stop=stop)
    calls = tuple(
        wire.decode_call(part.tool_name, part.args, part.tool_call_id, tools)
        for part in response.tool_calls
    )
    thoughts = _decode_thought(response, origin, after) if calls or text.strip() else []
    return Reply(text, calls, usage, parts=thoughts)


def _decode_thought(response: messages.ModelResponse, origin: str, after: str) -> list[Thought]:
    """The response as the adapter wants it back, less the arguments that the calls hold, and less
    its address, whose path may hold a token."""
    signed = any(
        isinstance(part, messages.ThinkingPart) or getattr(part, "provider_details", None)
        for part in response.parts
    )
    if not signed:
        return []
    parts = [
        replace(part, args=None) if isinstance(part, messages.ToolCallPart) else part
        for part in response.parts
    ]
    try:
        (data,) = messages.ModelMessagesTypeAdapter.dump_python(
            [replace(response, parts=parts, provider_url=None)],
            mode="json",
            exclude={0: {"usage"}},
            exclude_none=True,
        )
    except ValueError:
        return []
    return wire.thought(origin, {"response": data, "after": after})
