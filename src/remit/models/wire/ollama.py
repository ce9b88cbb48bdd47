"""The format of Ollama's own chat API."""

from remit.core.messages import Call, CallResult, Message, Prompt, Reply, Request, Usage
from remit.core.values import JsonObject
from remit.models.wire.chat import encode_tool
from remit.models.wire.common import (
    NOTHING,
    BrokenReply,
    count_of,
    decode_call,
    in_base64,
    object_of,
    objects_of,
    own_thought,
    system_text,
    text_of,
    thought,
    wire_name,
)


def encode_request(request: Request, origin: str) -> JsonObject:
    system = system_text(request)
    messages: list[JsonObject] = [{"role": "system", "content": system}] if system else []
    messages += [_encode(message, origin) for message in request.messages]
    return {"tools": [encode_tool(spec) for spec in request.tools], "messages": messages}


def _encode(message: Message, origin: str) -> JsonObject:
    if isinstance(message, Prompt):
        return {"role": "user", "content": message.shown or NOTHING}
    if isinstance(message, CallResult):
        return {
            "role": "tool",
            "content": message.shown,
            "images": list(map(in_base64, message.images)),
            "tool_name": wire_name(message.call.tool),
            "tool_call_id": message.call.wire_id,
        }
    return {
        "role": "assistant",
        "content": message.text or ("" if message.calls else NOTHING),
        "thinking": text_of(own_thought(message, origin)),
        "tool_calls": [_encode_call(index, call) for index, call in enumerate(message.calls)],
    }


def _encode_call(index: int, call: Call) -> JsonObject:
    function = {"index": index, "name": wire_name(call.tool), "arguments": call.arguments}
    return {"id": call.wire_id, "function": function}


class OllamaJoiner:
    def __init__(self, request: Request, origin: str) -> None:
        self._request = request
        self._origin = origin
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[Call] = []
        self._last: JsonObject = {}

    def add(self, chunk: JsonObject) -> None:
        self._last, message = chunk, object_of(chunk.get("message"))
        self._thinking.append(text_of(message.get("thinking")))
        self._text.append(text_of(message.get("content")))
        self._request.report("thinking", self._thinking[-1])
        self._request.report("text", self._text[-1])
        for call in objects_of(message.get("tool_calls")):
            function = object_of(call.get("function"))
            name, arguments = function.get("name"), function.get("arguments")
            self._calls.append(decode_call(name, arguments, call.get("id"), self._request.tools))

    def reply(self) -> Reply:
        last, text, thinking = self._last, "".join(self._text), "".join(self._thinking)
        if not last.get("done"):
            raise BrokenReply("its stream ended early")
        usage = Usage(count_of(last.get("prompt_eval_count")), count_of(last.get("eval_count")))
        if last.get("done_reason") not in (None, "stop"):
            return Reply(text, usage=usage, stop="cut_off")
        thoughts = thought(self._origin, thinking) if thinking else []
        return Reply(text, self._calls, usage, parts=thoughts)
