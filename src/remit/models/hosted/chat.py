"""`openai:` models on a server of the user's own, over Chat Completions."""

from collections.abc import Callable, Mapping

from remit.core.messages import Request
from remit.core.values import JsonObject
from remit.models.hosted.http import Server
from remit.models.hosted.model import HostedModel, Served
from remit.models.targets import Target
from remit.models.wire import chat, chat_stream
from remit.models.wire.common import ErrorReply

# What a turn can do without, if the server objects to it by name.
_OPTIONAL = ("stream_options", "reasoning_effort")


class ChatModel(HostedModel):
    def __init__(
        self, target: Target, notify: Callable[[str], None], environment: Mapping[str, str]
    ) -> None:
        super().__init__(target, notify, environment)
        self._unknown: set[str] = set()
        self._wants_reasoning = False

    async def _connect(self) -> None:
        endpoint = self._target.endpoint
        assert endpoint
        self._origin = f"{self.name} at {endpoint.url.hostname}"
        self._server = Server(endpoint, self._environment)
        self._exits.push_async_callback(self._server.close)

    async def _ask(self, request: Request) -> Served:
        body: JsonObject = {"model": self._target.model, "stream": True}
        body |= chat.encode_request(request, self._origin)
        for key, value in zip(_OPTIONAL, ({"include_usage": True}, request.effort), strict=True):
            if value and key not in self._unknown:
                body[key] = value
        for message in body["messages"] if self._wants_reasoning else ():
            if message["role"] == "assistant":
                message.setdefault("reasoning_content", "")
        joiner = chat_stream.Joiner(request)
        unstreamed = await self._server.ask("/chat/completions", body, joiner.add)
        whole = joiner.whole() if unstreamed is None else unstreamed
        reply = chat.decode_reply(whole, request.tools, self._origin)
        return Served(reply, chat.cache_writes(whole))

    def _concede(self, error: ErrorReply, request: Request) -> str | None:
        if key := next((key for key in _OPTIONAL if key in error.body), None):
            if key == "reasoning_effort" and request.effort and key not in self._unknown:
                self._notify(f"warning: {self.name} refuses effort={request.effort}; it gets none")
            self._unknown.add(key)
            return key
        if "reasoning_content" in error.body:
            # DeepSeek's models want it on every turn, those of another model too.
            self._wants_reasoning = True
            return "reasoning_content"
        return super()._concede(error, request)
