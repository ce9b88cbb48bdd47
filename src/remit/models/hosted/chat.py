"""`openai:` models on a server of the user's own, over Chat Completions."""

from collections.abc import Callable, Mapping

from remit.core.messages import Reply, Request
from remit.core.values import JsonObject
from remit.models.hosted.http import Server
from remit.models.hosted.model import HostedModel, Served
from remit.models.targets import Target
from remit.models.wire import chat, chat_stream
from remit.models.wire.common import ErrorReply

# What a turn can do without, if the server objects to it by name.
_OPTIONAL = ("stream_options", "reasoning_effort")
# Claude caches any prompt of this many tokens, if it is asked to.
_CACHEABLE = 8192


class ChatModel(HostedModel):
    def __init__(
        self, target: Target, notify: Callable[[str], None], environment: Mapping[str, str]
    ) -> None:
        super().__init__(target, notify, environment)
        self._unknown: set[str] = set()
        self._wants_reasoning = False
        self._marks_cache = self._expects_cache = "claude" in target.model.lower()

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
        if marked := self._marks_cache and not request.summarising:
            chat.mark_for_cache(body["messages"])
        joiner = chat_stream.Joiner(request)
        unstreamed = await self._server.ask("/chat/completions", body, joiner.add)
        whole = joiner.whole() if unstreamed is None else unstreamed
        reply = chat.decode_reply(whole, request.tools, self._origin)
        served = Served(reply, chat.cache_writes(whole))
        if marked:
            self._check_cache(request, served)
        return served

    def _check_cache(self, request: Request, served: Served) -> None:
        """A gateway may drop the marks without a word. Any use shows that this one does not."""
        earlier = (m.usage.input for m in request.messages if isinstance(m, Reply))
        if served.reply.usage.cached or served.cache_writes:
            self._expects_cache = False
        elif self._expects_cache and max(earlier, default=0) >= _CACHEABLE:
            self._warn_of_no_cache()

    def _warn_of_no_cache(self) -> None:
        self._expects_cache = False
        self._notify(
            f"warning: the gateway of {self.name} reports no use of Claude's prompt cache, so long "
            "runs can cost ten times more; use anthropic:NAME with ANTHROPIC_BASE_URL, if it can"
        )

    def _concede(self, error: ErrorReply, request: Request) -> str | None:
        if key := next((key for key in _OPTIONAL if key in error.body), None):
            if key == "reasoning_effort" and request.effort and key not in self._unknown:
                self._notify(f"warning: {self.name} refuses effort={request.effort}; it gets none")
            self._unknown.add(key)
            return key
        if "cache_control" in error.body:
            if self._marks_cache:
                self._warn_of_no_cache()
            self._marks_cache = False
            return "cache_control"
        if "reasoning_content" in error.body:
            # DeepSeek's models want it on every turn, those of another model too.
            self._wants_reasoning = True
            return "reasoning_content"
        return super()._concede(error, request)
