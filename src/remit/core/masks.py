"""Keeping the keys in Remit's environment out of what is shown and stored."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias
from urllib.parse import unquote

from remit.core.errors import RemitError
from remit.core.values import Json

_KEY_NAME = re.compile(
    r"(API|ACCESS|SECRET|PRIVATE|MASTER|SIGNING|ENCRYPTION)_?KEY$|SECRET_KEY_BASE$|_(PAT|PASS)$"
    r"|(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)$|^MYSQL_PWD$|^AWS_BEARER_TOKEN_"
)
_CONNECTION = re.compile(r"\S+|(?:\w+=(?:'[^']*'|[^\s']*)(?: +|$))+")
_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@|(?:^|[ ?&])password=(?:'([^']+)'|([^\s&]+))")
_SHORTEST_KEY = 12

# JSON text in pieces. Where a key stood, a piece names its variable and which form of it that was.
Sealed: TypeAlias = list[str | list[str | int]]


class Masks:
    """The mask of a key is its variable's name in brackets, such as `[DB_PASSWORD]`."""

    def __init__(self) -> None:
        self._forms = {
            name: forms for name, value in os.environ.items() if (forms := _forms(name, value))
        }
        pairs = [(form, f"[{name}]") for name, forms in self._forms.items() for form in forms]
        # Each form of each key with its mask, longest first.
        self.keys = sorted(pairs, key=lambda pair: -len(pair[0]))

    def hide(self, text: str) -> str:
        for key, mask in self.keys:
            text = text.replace(key, mask)
        return text

    def hide_in(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide_in(item) for item in value]
        if isinstance(value, str):
            return self.hide(value)
        # A key that is all digits may have been written as a number.
        return value if (hidden := self.hide(str(value))) == str(value) else hidden

    def holds_key(self, text: str) -> bool:
        return any(key in text for key, _ in self.keys)

    def masks_in(self, text: str) -> list[str]:
        return [mask for name in self._forms if (mask := f"[{name}]") in text]

    def seal(self, value: Json) -> Sealed:
        """`value` with no key in it, in a form from which `unseal` gives it back exactly."""
        places: dict[str, list[str | int]] = {
            form: [name, index]
            for name, forms in self._forms.items()
            for index, form in enumerate(forms)
        }
        pattern = "|".join(re.escape(key) for key, _ in self.keys)
        pieces = re.split(f"({pattern})", json.dumps(value)) if pattern else [json.dumps(value)]
        return [places[piece] if odd % 2 else piece for odd, piece in enumerate(pieces)]

    def unseal(self, sealed: Sealed) -> Json:
        text = ""
        for piece in sealed:
            if isinstance(piece, list):
                name, index = str(piece[0]), int(piece[1])
                if index >= len(self._forms.get(name, ())):
                    raise RemitError(f"the call holds the value of {name}, which is not set now")
                piece = self._forms[name][index]
            text += piece
        return json.loads(text)


def names_a_key(name: str) -> bool:
    return bool(_KEY_NAME.search(name.upper()))


def is_key(name: str, value: str) -> bool:
    """Whether a variable of this name and value would be masked."""
    return bool(_forms(name, value))


@lru_cache(maxsize=1024)
def _forms(name: str, value: str) -> tuple[str, ...]:
    found = (form for key in _keys(name, value) for part in _parts(key) for form in _escaped(part))
    return tuple(dict.fromkeys(found))


def _keys(name: str, value: str) -> list[str]:
    """The secrets in one variable. A connection string with a password is one; prose is not."""
    if (match := _PASSWORD.search(value)) and _CONNECTION.fullmatch(value.strip()):
        password = match[1] or match[2] or match[3]
        # A password that repeats the user or database name is masked only within the whole string.
        # On its own, that word may also name an agent or a folder.
        return [value] if value.count(password) > 1 else [value, password, unquote(password)]
    if name == "REMIT_NOTIFY":
        return re.split(r"[\s,]+(?=\w+://)", value)
    return [value] if names_a_key(name) else []


def _parts(value: str) -> list[str]:
    """The key and each of its lines, since Read and Grep show lines apart.

    The BEGIN and END lines of a PEM file are not secret, and are left out.
    """
    lines = (line for line in value.splitlines() if not line.startswith("-----"))
    return [part for part in map(str.strip, (value, *lines)) if len(part) >= _SHORTEST_KEY]


def _escaped(key: str) -> Iterator[str]:
    """The forms that `key` can take in a text: plain, and escaped for JSON once or twice."""
    for text in (key, json.dumps(key)[1:-1], json.dumps(key, ensure_ascii=False)[1:-1]):
        yield from (text, json.dumps(text)[1:-1])
