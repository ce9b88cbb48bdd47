"""`POST /hooks/FLEET/TRIGGER`. A delivery is acknowledged only once its run is in the journal."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from remit.core.errors import RemitError
from remit.core.masks import is_key
from remit.core.text import encodable, one_line
from remit.fleet.keys.triggers import GITHUB, takes_event
from remit.fleet.values import Trigger
from remit.journal.database import JournalError
from remit.journal.journal import Journal
from remit.journal.keys import KeyedRun, create_once
from remit.journal.runs import RunRequest
from remit.journal.triggers import runs_since
from remit.serving.triggers import signatures
from remit.serving.triggers.signatures import BadSignatureError, Delivery

LARGEST_BODY = 1_000_000
_READING_SECONDS = 30
_HOUR_SECONDS = 3600
_SHORTEST_SECRET = 12


class _RefusedError(RemitError):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Webhook:
    """Every run has the agent, task and model of `request`. A payload is only ever an input."""

    def __init__(
        self,
        journal: Journal,
        trigger: Trigger,
        request: RunRequest,
        notify: Callable[[str], None],
    ) -> None:
        self._journal = journal
        self._trigger = trigger
        self._request = request
        self._secret = _secret_of(trigger, journal.settings.environment)
        self._notify = notify

    async def receive(self, request: Request) -> Response:
        trigger = self._trigger
        read = signatures.from_github if trigger.webhook == GITHUB else signatures.from_generic
        try:
            delivery = read(self._secret, request.headers, await _body(request))
            if not takes_event(trigger.events, delivery.event.lower()):
                return JSONResponse({"ignored": encodable(one_line(delivery.event, 64))})
            run = await asyncio.to_thread(self._store, delivery)
        except BadSignatureError as error:
            return refusal(401, str(error))
        except _RefusedError as error:
            return refusal(error.status, str(error))
        except JournalError as error:
            self._notify(f"warning: a delivery to {trigger.name} was refused: {error}")
            return refusal(503, "the delivery could not be stored; send it again")
        return JSONResponse({"run": run.id, "repeat": not run.is_new}, 202 if run.is_new else 200)

    def _store(self, delivery: Delivery) -> KeyedRun:
        trigger, event = self._trigger, one_line(delivery.event, 64)
        source = f"webhook {trigger.name}: {event or 'an event'}, delivery {delivery.id}"
        inputs = ((encodable(source), delivery.payload),)
        request = replace(self._request, key=delivery.key, inputs=inputs)

        def admit() -> None:
            most = trigger.runs_per_hour or 0
            if runs_since(self._journal, request, time.time() - _HOUR_SECONDS) >= most:
                reason = f"this trigger has reached its limit (runs_per_hour: {most})"
                self._notify(f"warning: {source} was refused: {reason}")
                raise _RefusedError(429, f"{reason}; send it again later")

        run = create_once(self._journal, request, admit)
        if run.is_new:
            self._notify(f"{run.id}: started by {source}")
        return run


def refusal(status: int, reason: str) -> Response:
    later = {"Retry-After": "60"} if status in (429, 503) else None
    return JSONResponse({"error": reason}, status, later)


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_READING_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > LARGEST_BODY:
                    raise _RefusedError(413, f"a body is at most {LARGEST_BODY:,} bytes")
    except (TimeoutError, ClientDisconnect):
        raise _RefusedError(408, f"the body did not arrive in {_READING_SECONDS} s") from None
    return bytes(body)


def _secret_of(trigger: Trigger, environment: Mapping[str, str]) -> bytes:
    """One that Remit would not recognise as a key could reach the journal, so it is refused."""
    name = trigger.secret_env or ""
    value = environment.get(name, "").strip()
    try:
        is_github = trigger.webhook == GITHUB
        secret = os.fsencode(value) if is_github else signatures.generic_secret(value)
    except ValueError:
        raise RemitError(f"{trigger.at}: {name} begins with whsec_, but is not base64") from None
    if len(secret) < _SHORTEST_SECRET:
        raise RemitError(
            f"{trigger.at}: {name} is not set, or shorter than {_SHORTEST_SECRET} characters; "
            "set it to the webhook's secret, such as the output of `openssl rand -hex 32`"
        )
    if not is_key(name, value):
        raise RemitError(f"{trigger.at}: {name} would not be masked; end its name in _SECRET")
    return secret
