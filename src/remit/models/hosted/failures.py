"""What a provider's error means: a turn that stopped, an outage, or a setting to check."""

import json
import re
from dataclasses import dataclass, field

from remit.core.masks import Masks
from remit.core.messages import Reply
from remit.core.text import one_line
from remit.core.values import Json
from remit.models.hosted.endpoints import Endpoint
from remit.models.hosted.patience import Outage
from remit.models.model import ModelError
from remit.models.wire.common import BrokenReply, ErrorReply, NoReply, UnreadableReply, object_of

_CONTEXT_FULL = re.compile(
    r"context_(length|window)_exceeded|exceed_context_size|request_too_large"
    r"|(prompt|input) (is )?too long|exceeded model token limit|context window exceeds limit"
    r"|reduce the length of the messages|prompt token count of \d+ exceeds"
    r"|maximum (context|prompt) length|exceeds? (the )?(available |model's )?context"
    r"|exceeds the maximum number of tokens|longer than the maximum model length"
    r"|(longer|greater) than the (model's )?context",
    re.IGNORECASE,
)
# OpenAI's rate limit, for one request above the account's tokens a minute. No wait cures that.
_ABOVE_THE_RATE = re.compile(r"Request too large for ")
_FILTERED = re.compile(
    r"""["'](content_filter|invalid_prompt|(bio|cyber)_policy|\w+_policy_violation)["']"""
)
_WANTS_RESPONSES = re.compile(r"/responses\b|Responses API")
_OVERLOADED = re.compile(r"overloaded|rate_limit")
_UNPAID = re.compile(r"insufficient_quota|credit balance is too low|spend_limit_(reached|exceeded)")
_BUSY = (408, 429, 502, 503, 504, 529)
_WORD = re.compile(r"[\w*.…+/=-]+")
_KEY_LIKE = re.compile(r"\bsk-|\*{3}|\w(\.{3}|…)\w")
_PIECE = 8
_LONGEST_ERROR = 4000


class WantsResponses(ModelError):
    """The server will not take this request over Chat Completions, and says to use Responses."""


@dataclass(frozen=True, slots=True)
class Failures:
    """The failures of one model. `key_place` and `url_place` say where its settings are."""

    model: str
    server: str
    key_place: str
    url_place: str
    key: str = field(default="", repr=False)

    @classmethod
    def at(cls, model: str, endpoint: Endpoint | None) -> "Failures":
        if endpoint is None:
            return cls(model, "the provider", "its key", "its address")
        return cls(model, str(endpoint), endpoint.key_variable, endpoint.url_variable, endpoint.key)

    def stop_of(self, error: ErrorReply) -> Reply | None:
        """A full context and a filtered prompt end a turn, and are no failure of the model."""
        body = error.body[:_LONGEST_ERROR]
        if _ABOVE_THE_RATE.search(body):
            return Reply(stop="context_full")
        if error.status in (401, 429):
            return None
        if error.status == 413 or (error.status != 403 and _CONTEXT_FULL.search(body)):
            return Reply(stop="context_full")
        return (
            Reply(self.quote(message_in(body)), stop="refusal") if _FILTERED.search(body) else None
        )

    def is_objection(self, error: ErrorReply) -> bool:
        """Whether the same request may pass with something left out."""
        status, body = error.status, error.body[:_LONGEST_ERROR]
        return status in (200, 400, 404, 415, 422, 500) and not _WANTS_RESPONSES.search(body)

    def refused(self, error: ErrorReply) -> ModelError:
        status, body = error.status, error.body[:_LONGEST_ERROR]
        if status == 401:
            # Providers quote the key here, so none of the body is shown.
            what = f"{self.server} wants a valid key (HTTP 401)"
            return self.error(what, f"check {self.key_place}")
        kind = f"HTTP {status}" if status != 200 else "an error"
        said = self.quote(message_in(body)).rstrip(".") or "no reason given"
        what = f"{self.server} answered with {kind} ({said})"
        if error.unpaid or _UNPAID.search(body):
            return self.error(what, "check the account's credit and its spending limits")
        if status in (200, 400, 404, 422) and _WANTS_RESPONSES.search(body):
            return WantsResponses(f"{self.model}: {what}; {self._advice(404)}")
        if status not in (200, 408, 409, 429) and (status < 500 or status == 501):
            return self.error(what, self._advice(status))
        busy = status in _BUSY or bool(_OVERLOADED.search(body))
        return Outage(f"{self.model}: {what}", self._advice(status), busy, error.wait)

    def unreadable(self, error: UnreadableReply) -> ModelError:
        reason = self.quote(str(error))
        if isinstance(error, BrokenReply):
            what = f"{self.model}: the reply from {self.server} broke off: {reason}"
            return Outage(what, "try again later")
        return self.error(
            f"the answer from {self.server} is not a model's reply: {reason}",
            f"check {self.url_place}, or try again",
        )

    def unreachable(self, error: NoReply) -> ModelError:
        reason = self.quote(str(error))
        if error.untrusted:
            return self.error(
                f"the certificate of {self.server} is not trusted ({reason})",
                f"check {self.url_place}, or set SSL_CERT_FILE to your organisation's CA bundle",
            )
        return Outage(
            f"{self.model}: no reply from {self.server} ({reason})",
            f"check that the server is up, and {self.url_place}",
        )

    def error(self, what: str, advice: str) -> ModelError:
        return ModelError(f"{self.model}: {what}; {advice}")

    def quote(self, text: str) -> str:
        """Another's words on one line, less any that holds a key or a piece of one."""
        pieces = {self.key[at : at + _PIECE] for at in range(len(self.key) - _PIECE + 1)}
        if pieces:
            pieces.add(self.key[-4:])

        def hide(word: re.Match[str]) -> str:
            known = word[0] == self.key or any(p in word[0] for p in pieces)
            return "[key]" if known or _KEY_LIKE.search(word[0]) else word[0]

        return one_line(_WORD.sub(hide, Masks().hide(text)[:_LONGEST_ERROR]), 300)

    def _advice(self, status: int) -> str:
        if status in (402, 403):
            return f"check {self.key_place}, and that its account may use this model"
        if status in (404, 405) or 300 <= status < 400:
            return f"check the model's name, that the server has it, and {self.url_place}"
        if status == 429:
            return "check the account's quota, or lower `parallel` under [limits] in remit.toml"
        if status >= 500 or status in (200, 408, 409):
            return "try again later"
        return "check that this model takes tools and the agent's schemas, or name another"


def message_in(body: str) -> str:
    """The sentence inside an error body."""
    if body.lstrip().startswith("<"):
        title = re.search(r"<title>([^<]*)", body, re.IGNORECASE)
        return f"a web page titled {title[1]}" if title else "a web page"
    try:
        value: Json = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if isinstance(value, list) and value:
        value = value[0]
    for key in ("error", "detail", "message"):
        value = object_of(value).get(key) or value
    return value if isinstance(value, str) else body
