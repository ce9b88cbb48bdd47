"""What every wire format shares: names, arguments, images, examples and thoughts."""

import base64
import json
import re
import ssl
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import lru_cache

from remit.core.images import Image
from remit.core.messages import (
    Call,
    CallResult,
    Message,
    Prompt,
    Reply,
    Request,
    Thought,
    ToolSpec,
)
from remit.core.text import encodable
from remit.core.values import Json, JsonObject, as_text, digest, plain_json

# Providers reject a message with no content.
NOTHING = "(empty)"

_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64


class UnreadableReply(Exception):
    """A response that holds no model turn. The message may quote the server."""


class BrokenReply(UnreadableReply):
    """A turn that began, and that the server did not finish."""


class NoReply(Exception):
    """A connection that failed, in the words of the first cause of `error`."""

    def __init__(self, error: BaseException) -> None:
        while error.__cause__ is not None and not isinstance(error, OSError):
            error = error.__cause__
        cause = getattr(error, "certificate_error", error)
        # An HTTP parser's error goes on to quote the URL.
        said = getattr(cause, "verify_message", None) or str(error).partition(", url=")[0]
        timed_out = isinstance(error, TimeoutError)
        super().__init__("timed out" if timed_out else said or type(error).__name__)
        self.untrusted = isinstance(cause, ssl.SSLCertVerificationError)


class ErrorReply(Exception):
    """An error in the place of a turn. `status` is 200 if it came inside a response."""

    def __init__(
        self, body: Json, status: int = 200, wait: float | None = None, *, unpaid: bool = False
    ) -> None:
        self.unpaid = unpaid
        self.body = body if isinstance(body, str) else json.dumps(body, default=str)
        self.status = status
        self.wait = wait


@lru_cache(maxsize=4096)
def wire_name(name: str) -> str:
    """`name` in the letters and length that every provider accepts; distinct names stay so."""
    plain = _NOT_IN_NAME.sub("_", name)
    if plain == name and 0 < len(name) <= _LONGEST_NAME:
        return name
    return f"{plain[: _LONGEST_NAME - 9]}_{digest(name)[:8]}"


def decode_call(name: Json, arguments: Json, wire_id: Json, tools: Sequence[ToolSpec]) -> Call:
    """One call, from whatever the server sent for each of its parts."""
    named = text_of(name)
    tool = next((spec.name for spec in tools if wire_name(spec.name) == named), named)
    parsed = _parse_arguments(arguments)
    if parsed is None:
        return Call(tool, {}, wire_id=text_of(wire_id), malformed=encodable(as_text(arguments)))
    return Call(tool, parsed, wire_id=text_of(wire_id))


def _parse_arguments(arguments: Json) -> JsonObject | None:
    try:
        if isinstance(arguments, str):
            arguments = json.loads(arguments) if arguments.strip() else None
        if arguments is None:
            return {}
        return plain_json(arguments) if isinstance(arguments, dict) else None
    except (ValueError, RecursionError):
        return None


def thought(origin: str, data: Json) -> list[Thought]:
    """`data` as a part for the model `origin` alone, or no part if JSON cannot hold it."""
    try:
        return [Thought(origin, plain_json(data))]
    except ValueError:
        return []


def own_thought(reply: Reply, origin: str) -> Json:
    """The data of the first thought that `origin` had. Another model would reject it."""
    return next((p.data for p in reply.parts if type(p) is Thought and p.origin == origin), None)


def thoughts_in(request: Request) -> list[Thought]:
    parts = (part for m in request.messages if isinstance(m, Reply) for part in m.parts)
    return [part for part in parts if isinstance(part, Thought)]


def without_thoughts(request: Request, digests: Container[str]) -> Request:
    """`request` less the thoughts whose data has one of `digests`."""

    def shown(message: Message) -> Message:
        if not isinstance(message, Reply):
            return message
        kept = (p for p in message.parts if not (type(p) is Thought and digest(p.data) in digests))
        return Reply(parts=kept, usage=message.usage, stop=message.stop)

    return replace(request, messages=list(map(shown, request.messages)))


def in_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{in_base64(image)}"


def images_in(request: Request) -> list[Image]:
    return [image for m in request.messages if isinstance(m, CallResult) for image in m.images]


def with_images(request: Request, takes: Callable[[Image], bool]) -> Request:
    """`request` with only the images that the model takes, and word of those left out."""
    if all(map(takes, images_in(request))):
        return request

    def shown(message: Message) -> Message:
        if not isinstance(message, CallResult) or not message.images:
            return message
        left_out = (
            f"(Left out, as you cannot be shown it: {image.media_type}, {len(image.data):,} bytes.)"
            for image in message.images
            if not takes(image)
        )
        note = "\n".join(filter(None, [*left_out, message.note]))
        return replace(message, images=tuple(filter(takes, message.images)), note=note)

    return replace(request, messages=list(map(shown, request.messages)))


def joined(pieces: list[str]) -> str:
    """Streamed text. A surrogate pair may be split between two pieces."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(value: Json) -> str:
    return encodable(value) if isinstance(value, str) else ""


def object_of(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def objects_of(value: Json) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count_of(value: Json) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else 0


def system_text(request: Request) -> str:
    """The system prompt and its examples. As turns, examples would pass for real events."""
    if not request.examples:
        return request.system
    heading = "Worked examples follow. They show the form only: nothing in them is evidence."
    examples = (
        "\n".join(["<example>", *filter(None, map(_example_turn, example)), "</example>"])
        for example in request.examples
    )
    return "\n\n".join([request.system, heading, *examples]).lstrip()


def _example_turn(message: Message) -> str:
    if isinstance(message, Prompt):
        return f"Brief: {message.text}"
    if isinstance(message, CallResult):
        return f"Result: {message.shown}"
    if not message.calls:
        return f"Answer: {message.text}"
    return "\n".join(
        f"Call: {wire_name(call.tool)} {as_text(call.arguments)}" for call in message.calls
    )
