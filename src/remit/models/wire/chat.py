"""The Chat Completions format.

`origin` names the model, so that its reasoning goes back to it and to no other.
"""

from collections.abc import Sequence
from functools import lru_cache

from remit.core.messages import (
    Call,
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
from remit.core.values import Json, JsonObject, as_text
from remit.models.wire.common import (
    NOTHING,
    BrokenReply,
    UnreadableReply,
    count_of,
    data_url,
    decode_call,
    object_of,
    objects_of,
    own_thought,
    system_text,
    text_of,
    thought,
    wire_name,
)
from remit.models.wire.schemas import description_of, parameters_of

# Servers that reason want these back, even when empty: on the message, and on each call.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_SIGNATURE = "extra_content"
_STOPS: dict[str, Stop] = {
    "length": "cut_off",
    "abort": "cut_off",
    "insufficient_system_resource": "cut_off",
    "content_filter": "refusal",
    "model_length": "context_full",
    "model_context_window_exceeded": "context_full",
}


def encode_request(request: Request, origin: str = "") -> JsonObject:
    """`messages`, and `tools` if any are offered. Each turn only appends, so prefixes cache."""
    system = system_text(request)
    messages: list[JsonObject] = [{"role": "system", "content": system}] if system else []
    messages += _encode_history(request.messages, origin)
    if not request.tools:
        return {"messages": messages}
    return {"tools": [encode_tool(spec) for spec in request.tools], "messages": messages}


def mark_for_cache(messages: list[JsonObject]) -> None:
    """Claude caches only up to a mark, which gateways pass on from a part of a message.

    The first message is shared between delegations, and the last is for the next turn. The one
    that was last a turn ago is marked again, as Claude looks back only a few blocks by itself.
    """
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    for at in {0, len(messages) - 1, *(at - 1 for at in replies[-1:])}:
        if isinstance(content := messages[at]["content"], str):
            content = messages[at]["content"] = [{"type": "text", "text": content or NOTHING}]
        if content:
            content[-1]["cache_control"] = {"type": "ephemeral"}


@lru_cache(maxsize=4096)
def encode_tool(spec: ToolSpec) -> JsonObject:
    """The result is shared between requests: do not change it."""
    function = {
        "name": wire_name(spec.name),
        "description": description_of(spec),
        "parameters": parameters_of(spec),
    }
    return {"type": "function", "function": function}


def _encode_history(history: Sequence[Message], origin: str) -> list[JsonObject]:
    """A tool's message holds text only, so images follow a turn's results as the user's."""
    messages: list[JsonObject] = []
    images: list[JsonObject] = []
    for message in [*history, None]:
        if isinstance(message, CallResult):
            wire_id = message.call.wire_id
            messages.append({"role": "tool", "tool_call_id": wire_id, "content": message.shown})
            for image in message.images:
                images.append({"type": "text", "text": f"An image in result {message.ref}:"})
                images.append({"type": "image_url", "image_url": {"url": data_url(image)}})
            continue
        if images:
            messages.append({"role": "user", "content": images})
            images = []
        if isinstance(message, Reply):
            messages.append(_encode_reply(message, origin))
        elif message:
            _add_prompt(message, messages)
    return messages


def _add_prompt(prompt: Prompt, messages: list[JsonObject]) -> None:
    """Many chat templates refuse two turns in a row from the user."""
    if messages and messages[-1]["role"] == "user" and isinstance(messages[-1]["content"], str):
        messages[-1]["content"] += f"\n\n{prompt.shown}"
    else:
        messages.append({"role": "user", "content": prompt.shown or NOTHING})


def _encode_reply(reply: Reply, origin: str) -> JsonObject:
    state = object_of(own_thought(reply, origin))
    encoded = {"role": "assistant", **state.get("message", {})}
    if not (calls := [_encode_call(call) for call in reply.calls]):
        return {**encoded, "content": reply.text or NOTHING}
    for call, signature in zip(calls, state.get("calls", ()), strict=False):
        if signature:
            call[_SIGNATURE] = signature
    return {**encoded, "content": reply.text or None, "tool_calls": calls}


def _encode_call(call: Call) -> JsonObject:
    # Servers parse the calls in a history, so malformed text never goes back.
    function = {"name": wire_name(call.tool), "arguments": as_text(call.arguments)}
    return {"id": call.wire_id, "type": "function", "function": function}


def decode_reply(body: Json, tools: Sequence[ToolSpec] = (), origin: str = "") -> Reply:
    """The turn in a response, unpriced. Raises UnreadableReply if it holds none."""
    choices = objects_of(object_of(body).get("choices"))
    if not choices or not isinstance(choices[0].get("message"), dict):
        raise UnreadableReply("it holds no choice with a message")
    message, finish = choices[0]["message"], text_of(choices[0].get("finish_reason"))
    if finish == "error":
        raise BrokenReply("the server failed part of the way through")
    usage = _decode_usage(object_of(body.get("usage")))
    if refusal := text_of(message.get("refusal")):
        return Reply(refusal, usage=usage, stop="refusal")
    text = text_in(message.get("content"))
    if finish in _STOPS:
        # The calls of an unfinished turn may be unfinished too, so none is made.
        return Reply(text, usage=usage, stop=_STOPS[finish])
    sent = objects_of(message.get("tool_calls"))
    calls = [_decode_call(call, tools) for call in sent]
    return Reply(text, calls, usage, parts=_decode_thought(message, sent, origin))


def text_in(content: Json) -> str:
    if isinstance(content, list):
        parts = objects_of(content)
        return "".join(text_of(part.get("text")) for part in parts if part.get("type") == "text")
    return text_of(content)


def _decode_call(call: JsonObject, tools: Sequence[ToolSpec]) -> Call:
    function = object_of(call.get("function"))
    return decode_call(function.get("name"), function.get("arguments"), call.get("id"), tools)


def _decode_thought(message: JsonObject, calls: list[JsonObject], origin: str) -> list[Thought]:
    reasoning = {key: message[key] for key in _REASONING if message.get(key) not in (None, [])}
    signatures = [call.get(_SIGNATURE) for call in calls]
    if not reasoning and not any(signatures):
        return []
    return thought(origin, {"message": reasoning, "calls": signatures})


def _decode_usage(usage: JsonObject) -> Usage:
    prompt = count_of(usage.get("prompt_tokens"))
    cached = count_of(object_of(usage.get("prompt_tokens_details")).get("cached_tokens"))
    # Some servers count reasoning in the total only.
    rest = count_of(usage.get("total_tokens")) - prompt
    return Usage(prompt, max(count_of(usage.get("completion_tokens")), rest), min(cached, prompt))


def cache_writes(body: JsonObject) -> int:
    """The prompt tokens that were written to the provider's cache, which can cost more."""
    usage = object_of(body.get("usage"))
    details = object_of(usage.get("prompt_tokens_details"))
    return count_of(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))
