"""Events to JSON and back. The names in this file are the stored format."""

import json
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any

from remit.core.images import ImageRef
from remit.core.masks import Masks
from remit.core.messages import Reply, Usage
from remit.core.values import JsonObject
from remit.journal import events, replies
from remit.journal.events import Event, Fact, Origin
from remit.journal.shapes import Shape
from remit.policy.actions import Access, Command, Delegate, Exchange, Shell, Use, Visit

_READERS: dict[str, Callable[[Any], object]] = {
    "reply": replies.reply_from_json,
    "usage": replies.usage_from_json,
    "facts": lambda items: tuple(map(_FACT.from_json, items)),
    "actions": lambda items: tuple(_SHAPES[item["type"]].from_json(item) for item in items),
    **dict.fromkeys(("briefs", "approvers"), lambda items: tuple(map(tuple, items))),
    "network": lambda items: None if items is None else tuple(items),
    "exchanges": lambda items: tuple(Exchange(*item) for item in items),
    "images": lambda items: tuple(ImageRef(*item) for item in items),
    **dict.fromkeys(("trusted", "untrusted"), lambda items: tuple(Origin(*i) for i in items)),
    **dict.fromkeys(("offered", "grant", "effects", "changed", "argv", "groups"), tuple),
    **dict.fromkeys(("git", "committed"), tuple),
}


def _event(kind: type[Event], stored: str = "") -> Shape[Any]:
    return Shape(kind, f"id agent at {stored}", _READERS)


_FACT: Shape[Fact] = Shape(Fact, "source text evidence", _READERS)
_SHAPES: dict[str, Shape[Any]] = {
    "began": _event(events.Began, "home undone"),
    "stopped": _event(events.Stopped, "status output error failures"),
    "delegated": _event(
        events.Delegated,
        "parent call brief facts offered grant workspace labels copy from_user staged network"
        " copy_name",
    ),
    "replied": _event(events.Replied, "model reply seconds sealed"),
    "wasted": _event(events.Wasted, "model usage"),
    "objected": _event(events.Objected, "by text labels"),
    "compacted": _event(
        events.Compacted,
        "model window steps summarised summary set_aside longest_result labels usage seconds",
    ),
    "job": _event(events.JobChanged, "number command how running steps lost"),
    "returned": _event(events.Returned, "status answer error labels"),
    "asked": _event(
        events.Asked,
        "approval tool arguments patch briefs labels rule reason digest facts kind untrusted"
        " approvers workspace",
    ),
    "answered": _event(events.Answered, "approval approved by reason text verified groups"),
    "acted": _event(events.Acted, "act by verified"),
    "started": _event(events.Started, "tool rule approval effects actions trusted stores"),
    "sent": _event(events.Sent, "exchanges"),
    "paused": _event(events.Paused, "tool text labels reason state exit_code"),
    "ended": _event(
        events.Ended,
        "tool status text labels rule actions changed seen images exit_code git committed",
    ),
    "use": Shape(Use, "tool", _READERS),
    "delegate": Shape(Delegate, "agent", _READERS),
    "access": Shape(Access, "tool path folder link certificate", _READERS),
    "command": Shape(Command, "argv", _READERS),
    "shell": Shape(Shell, "syntax", _READERS),
    "visit": Shape(Visit, "host", _READERS),
}
TYPE_NAMES: dict[type, str] = {shape.kind: name for name, shape in _SHAPES.items()}
_PARTS: dict[type, Callable[[Any], JsonObject]] = {
    Fact: _FACT.to_json,
    Reply: replies.reply_to_json,
    Usage: replies.usage_to_json,
}
# These come from the fleet's files and the user's command. A run could not go on without them.
_NAMES = {"type", "id", "agent", "at", "tool", "offered", "workspace", "model", "sealed"}


def _plain(value: object) -> JsonObject:
    if name := TYPE_NAMES.get(type(value)):
        plain = _SHAPES[name].to_json(value)
        plain["type"] = name
        return plain
    return _PARTS[type(value)](value)


# The output is ASCII, so that any database stores NUL and lone surrogates unharmed.
encode: Callable[[Event], str] = json.JSONEncoder(
    default=_plain, separators=(",", ":"), check_circular=False
).encode


def decode(text: str) -> Event:
    data = json.loads(text)
    event: Event = _SHAPES[data["type"]].from_json(data)
    return event


def masked(event: Event, masks: Masks, offered: Container[str] = ()) -> tuple[Event, str]:
    """`event` with no key in it, and its encoding. A call's real arguments are kept sealed.

    A call keeps the name of its tool if that is `offered`, even where a key is spelt the same.
    """
    if not masks.holds_key(encoded := encode(event)):
        return event, encoded
    data = {k: v if k in _NAMES else masks.hide_in(v) for k, v in json.loads(encoded).items()}
    hidden: Event = _SHAPES[data["type"]].from_json(data)
    if isinstance(event, events.Replied) and isinstance(hidden, events.Replied):
        pairs = list(zip(event.reply.calls, hidden.reply.calls, strict=True))
        sealed = {a.id: masks.seal(a.arguments) for a, b in pairs if a.arguments != b.arguments}
        calls = tuple(replace(b, tool=a.tool) if a.tool in offered else b for a, b in pairs)
        hidden = replace(hidden, reply=hidden.reply.with_calls(calls), sealed=sealed)
    return hidden, encode(hidden)
