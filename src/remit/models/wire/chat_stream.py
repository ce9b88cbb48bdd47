"""Joins the chunks of a Chat Completions stream into the response that they spell out.

The SDK's own joining takes calls that share an index for one call, and some servers number them so.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from remit.core.messages import DeltaKind, Request
from remit.core.values import Json, JsonObject
from remit.models.wire.chat import text_in
from remit.models.wire.common import BrokenReply, joined, object_of, objects_of, text_of

_TEXTS: dict[str, DeltaKind] = {
    "content": "text",
    "refusal": "text",
    "reasoning_content": "thinking",
    "reasoning": "thinking",
}


@dataclass(slots=True)
class _Call:
    fields: JsonObject = field(default_factory=dict)
    name: Json = None
    arguments: list[str] = field(default_factory=list)

    def add(self, delta: JsonObject) -> None:
        self.fields.update({key: value for key, value in delta.items() if value})
        function = object_of(delta.get("function"))
        self.name = function.get("name") or self.name
        if (piece := function.get("arguments")) is not None:
            self.arguments.append(piece if isinstance(piece, str) else json.dumps(piece))

    def is_followed_by(self, delta: JsonObject) -> bool:
        """Whether `delta` starts another call under the same index."""
        if not (self.name and object_of(delta.get("function")).get("name")):
            return False
        if delta.get("id") and delta["id"] != self.fields.get("id"):
            return True
        return _is_json(joined(self.arguments))

    def whole(self) -> JsonObject:
        return {**self.fields, "function": {"name": self.name, "arguments": joined(self.arguments)}}


class Joiner:
    def __init__(self, request: Request) -> None:
        self._report = request.report
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._details: list[JsonObject] = []
        self._calls: list[_Call] = []
        self._latest: dict[str, _Call] = {}
        self._finish: Json = None
        self._usage: Json = None
        self._closed_by_usage = False

    def add(self, chunk: JsonObject) -> None:
        self._usage = chunk.get("usage") or self._usage
        self._closed_by_usage |= bool(chunk.get("usage"))
        for choice in objects_of(chunk.get("choices"))[:1]:
            delta = object_of(choice.get("delta") or choice.get("message"))
            self._add_delta(delta)
            # Some servers count in every chunk, so only a count with nothing beside it is an end.
            if self._closed_by_usage and any(map(delta.get, (*_TEXTS, "tool_calls"))):
                self._closed_by_usage = False
            self._finish = choice.get("finish_reason") or self._finish

    def _add_delta(self, delta: JsonObject) -> None:
        for key, piece in delta.items():
            if piece is not None and (kind := _TEXTS.get(key)):
                self._texts[key].append(piece if isinstance(piece, str) else text_in(piece))
                self._report(kind, self._texts[key][-1])
        for detail in objects_of(delta.get("reasoning_details")):
            self._add_detail(detail)
        for call in objects_of(delta.get("tool_calls")):
            index, function = str(call.get("index")), object_of(call.get("function"))
            if index not in self._latest or self._latest[index].is_followed_by(call):
                self._latest[index] = _Call()
                self._calls.append(self._latest[index])
            self._latest[index].add(call)
            self._report("call", text_of(function.get("arguments")))

    def _add_detail(self, detail: JsonObject) -> None:
        """Signed thinking comes in pieces, and is taken back only whole."""
        last = self._details[-1] if self._details else {}
        continues = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if continues and detail.get("type") == "reasoning.text" and not last.get("signature"):
            text = text_of(last.get("text")) + text_of(detail.get("text"))
            last |= {key: value for key, value in detail.items() if value} | {"text": text}
        else:
            self._details.append(detail)

    def whole(self) -> JsonObject:
        if not (self._finish or self._closed_by_usage):
            raise BrokenReply("its stream ended early")
        message: JsonObject = {key: joined(pieces) for key, pieces in self._texts.items()}
        message["reasoning_details"] = self._details
        message["tool_calls"] = [call.whole() for call in self._calls]
        choice = {"message": message, "finish_reason": self._finish}
        return {"choices": [choice], "usage": self._usage}


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
