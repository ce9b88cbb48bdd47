"""Putting a credential into a request, and keeping it out of the reply."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

# A shorter value could stand in a reply by chance, and to mask it there would spoil the reply.
SHORTEST = 12
# A server may store or repeat other headers, in a form that no mask would find.
_CARRIER = re.compile(r"auth|token|key|secret|password|cookie", re.IGNORECASE)
# No secret with another character is sent, so the end of a line is never held back.
_PRINTABLE = bytes(range(0x20, 0x7F))
_GIT_PATH = re.compile(r".*/(info/refs|git-(upload|receive)-pack|info/lfs/.*)")


@dataclass(frozen=True, slots=True)
class Credential:
    """Inside the sandbox, `variable` holds a placeholder for it.

    With a `header`, that is the Authorization of each request, whatever the program sends.
    """

    name: str
    value: str = field(repr=False)
    header: str | None = field(default=None, repr=False)
    variable: str | None = None

    @property
    def placeholder(self) -> str:
        return placeholder_for(self.variable or self.name)

    @property
    def flaw(self) -> str | None:
        """Why it cannot be used."""
        if not (self.value.isascii() and self.value.isprintable()):
            return f"{self.name} holds a character that no header can carry"
        if not self.value:
            return f"the variable {self.name} is not set where Remit runs"
        if len(self.value) < SHORTEST and not self.header:
            return f"{self.name} is shorter than {SHORTEST} characters, so it cannot be masked"
        return None

    def headers_for(self, path: str, headers: Iterable[tuple[str, str]]) -> dict[str, str]:
        """The headers of a request that are to carry it, each with its real value."""
        if self.header:
            return {"Authorization": self.header}
        carriers = {name.title(): text for name, text in headers if _CARRIER.search(name)}
        filled = ((name, self._put_in(text)) for name, text in carriers.items())
        found = {name: real for name, real in filled if real is not None}
        # Git reads no variable, and would ask a person for the password.
        if not found and "Authorization" not in carriers and _GIT_PATH.fullmatch(path):
            return {"Authorization": basic("x-access-token", self.value)}
        return found

    def _put_in(self, text: str) -> str | None:
        """The placeholder counts only as the whole secret, after at most a scheme or a name."""
        if re.fullmatch(rf"(\w+ )?([\w-]+=)?{self.placeholder}", text):
            return text.replace(self.placeholder, self.value)
        with suppress(ValueError):
            scheme, encoded = text.split()
            pair = b64decode(encoded).decode().split(":", 1)
            if scheme.lower() == "basic" and self.placeholder in pair:
                user, password = (self.value if part == self.placeholder else part for part in pair)
                return basic(user, password)
        return None


def placeholder_for(variable: str) -> str:
    """What it holds inside the sandbox. That is worth nothing anywhere else."""
    return f"remit-placeholder-{variable}"


def basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def spellings(secret: str) -> set[bytes]:
    """How `secret` may stand in a reply: as it is, in JSON, in a URL, and inside Base64."""
    if len(secret) < SHORTEST:
        return set()
    in_json = json.dumps(secret)[1:-1]
    texts = (secret, in_json, in_json.replace("/", "\\/"), quote(secret), quote(secret, safe=""))
    found = {text.encode() for text in texts}
    for shift in range(3):
        # The characters at both ends also depend on what stands beside the secret.
        padded = bytes(shift) + secret.encode()
        found.add(b64encode(padded)[(4 * shift + 2) // 3 : 4 * len(padded) // 3])
    return found


class ReplyMask:
    """Turns each of `secrets` in one reply into as many stars, so that its length still holds."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._most_held = len(self._secrets[0]) - 1 if self._secrets else 0
        self._held = b""
        self.has_masked = False

    def in_text(self, text: str) -> str:
        return self._masked(text.encode(errors="replace")).decode()

    def feed(self, chunk: bytes) -> bytes:
        """What can be passed on now. An end that could be the start of any secret is held back.

        The client sees where a reply is cut. If that depended on a secret's own characters, text
        that a server repeats could be used to guess them one by one.
        """
        data = self._masked(self._held + chunk)
        tail = data[max(0, len(data) - self._most_held) :]
        end = len(data) - len(tail) + len(tail.rstrip(_PRINTABLE))
        self._held = data[end:]
        return data[:end]

    def rest(self) -> bytes:
        return self._held

    def _masked(self, data: bytes) -> bytes:
        for secret in self._secrets:
            if secret in data:
                data, self.has_masked = data.replace(secret, b"*" * len(secret)), True
        return data
