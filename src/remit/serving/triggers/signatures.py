"""Whether a webhook's request was signed with its secret, and what the delivery is."""

import base64
import hashlib
import hmac
import json
import os
import time
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qs

from remit.core.errors import RemitError
from remit.core.text import one_line

_MOST_SKEW_SECONDS = 300


class BadSignatureError(RemitError):
    pass


class Delivery(NamedTuple):
    """`key` is the same each time it is sent, and comes only from what was signed.

    `id` is the sender's own name for it, by which a person can look it up there.
    """

    key: str
    id: str
    event: str
    payload: str


def from_github(secret: bytes, headers: Mapping[str, str], body: bytes) -> Delivery:
    """GitHub signs the body alone, so a new id in the headers does not make a new delivery."""
    signature = "sha256=" + hmac.digest(secret, body, "sha256").hex()
    _require_among(signature, [headers.get("x-hub-signature-256", "")], "X-Hub-Signature-256")
    payload = body.decode(errors="replace")
    # GitHub's default content type is a form. The header that says so is not signed.
    if payload.startswith("payload="):
        payload = parse_qs(payload).get("payload", [""])[0]
    event = ".".join(filter(None, [headers.get("x-github-event"), _field(payload, "action")]))
    key = hashlib.sha256(body).hexdigest()
    return Delivery(key, one_line(headers.get("x-github-delivery", key), 64), event, payload)


def from_generic(secret: bytes, headers: Mapping[str, str], body: bytes) -> Delivery:
    """Standard Webhooks signs an id and a time too, so two deliveries may have the same body."""
    name, sent = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    # With a dot in the id, one signature could be split into another id, time and body.
    if not name or "." in name or not (sent.isascii() and sent.isdigit() and len(sent) < 12):
        raise BadSignatureError("send a webhook-id with no dot, and a webhook-timestamp in seconds")
    signed = hmac.digest(secret, f"{name}.{sent}.".encode() + body, "sha256")
    given = headers.get("webhook-signature", "").split()
    _require_among(f"v1,{base64.b64encode(signed).decode()}", given, "webhook-signature")
    if abs(time.time() - int(sent)) > _MOST_SKEW_SECONDS:
        raise BadSignatureError(f"webhook-timestamp is more than {_MOST_SKEW_SECONDS} s from now")
    payload = body.decode(errors="replace")
    return Delivery(name, one_line(name, 64), _field(payload, "type"), payload)


def generic_secret(value: str) -> bytes:
    """Raises ValueError if one with the standard's prefix is not in base64."""
    if value.startswith("whsec_"):
        return base64.b64decode(value.removeprefix("whsec_") + "==")
    return os.fsencode(value)


def _require_among(expected: str, given: list[str], header: str) -> None:
    if not any(hmac.compare_digest(expected.encode(), each.encode()) for each in given):
        raise BadSignatureError(f"{header} is missing, or was not made with this trigger's secret")


def _field(payload: str, name: str) -> str:
    try:
        found = json.loads(payload)[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
    return found if isinstance(found, str) else ""
