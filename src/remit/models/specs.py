"""From the name of a model to the model."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from remit.core.messages import Reply, Request
from remit.models.hosted.failures import WantsResponses
from remit.models.model import Model, window_of
from remit.models.prices import find_price
from remit.models.targets import Target, resolve

Notify = Callable[[str], None]


def open_model(spec: str, notify: Notify, environment: Mapping[str, str]) -> Model:
    """Connects to nothing. It, or else `prepare`, raises RemitError for a bad spec or setting."""
    target = resolve(spec, environment)
    if target.endpoint:
        target.endpoint.require_key(target.provider)
    model = _open(target, notify, environment)
    if other := target.over_responses():
        return _EitherFormat(model, lambda: _open(other, notify, environment))
    return model


def address_of(target: Target, environment: Mapping[str, str]) -> str | None:
    """The base URL that its requests go to, or None for the embedded model.

    Where only the adapter knows, this loads it, and raises RemitError if it lacks a setting.
    """
    if target.endpoint or not target.adapter:
        return target.endpoint.join("") if target.endpoint else None
    from remit.models.adapted.clients import connect

    return connect(target, environment).model.base_url


def check_model(spec: str, environment: Mapping[str, str]) -> None:
    """Raises the RemitError that a run on this model would stop with before its first request."""
    target = resolve(spec, environment)
    if target.endpoint:
        target.endpoint.require_key(target.provider)
    address_of(target, environment)


def has_price(spec: str, environment: Mapping[str, str]) -> bool:
    """Whether the model's replies state their cost. Needs no key."""
    return find_price(resolve(spec, environment)) is not None


def _open(target: Target, notify: Notify, environment: Mapping[str, str]) -> Model:
    if target.adapter:
        from remit.models.adapted.model import AdaptedModel

        return AdaptedModel(target, notify, environment)
    if target.endpoint is None:
        from remit.models.local.model import LocalModel

        return LocalModel(target.model or None, notify, target.window)
    # Over Chat Completions, Ollama drops the start of a long prompt and does not say so.
    if ollama := target.endpoint if target.provider == "ollama" else target.endpoint.as_ollama():
        from remit.models.hosted.ollama import OllamaModel

        return OllamaModel(replace(target, endpoint=ollama), notify, environment)
    from remit.models.hosted.chat import ChatModel

    return ChatModel(target, notify, environment)


class _EitherFormat:
    """A model that is asked over Chat Completions until its server says that it needs Responses."""

    def __init__(self, chat: Model, open_responses: Callable[[], Model]) -> None:
        self.name = chat.name
        self._chat = chat
        self._responses: Model | None = None
        self._open_responses = open_responses

    @property
    def window(self) -> int | None:
        return window_of(self._responses or self._chat)

    async def prepare(self) -> None:
        await self._chat.prepare()

    async def reply(self, request: Request) -> Reply:
        if self._responses is None:
            try:
                return await self._chat.reply(request)
            except WantsResponses:
                self._responses = self._responses or self._open_responses()
        return await self._responses.reply(request)

    async def close(self) -> None:
        for model in filter(None, (self._chat, self._responses)):
            await model.close()
