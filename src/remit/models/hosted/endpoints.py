"""Where each provider is and which key it takes, read from the environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, urlsplit

from remit.core.errors import RemitError

_HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_KEYS = {"openai": ["OPENAI_API_KEY"], "anthropic": ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]}
_OLLAMA_PORT = 11434


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`url_variable` and `key_variable` name where the values come from, for messages."""

    url: SplitResult = field(repr=False)
    url_variable: str
    key: str = field(default="", repr=False)
    key_variable: str = ""

    def __str__(self) -> str:
        # A path or a query may hold a token.
        return f"{self.url.scheme}://{self.url.netloc}"

    def require_key(self, provider: str) -> None:
        """A server other than the provider's own may need none."""
        if not self.key and self.url.hostname in (urlsplit(h).hostname for h in _HOMES.values()):
            raise RemitError(
                f"{provider}: models need a key; set {self.key_variable}, "
                f"or set {self.url_variable} to a server that needs none"
            )

    def as_ollama(self) -> "Endpoint | None":
        """Ollama's own API, if this is the address of its copy of OpenAI's."""
        path = self.url.path.rstrip("/")
        if self.url.port != _OLLAMA_PORT or path != "/v1":
            return None
        return replace(self, url=self.url._replace(path=""))

    def join(self, path: str) -> str:
        return self.url._replace(path=self.url.path.rstrip("/") + path, fragment="").geturl()


def provider_endpoint(provider: str, environment: Mapping[str, str]) -> Endpoint:
    """`openai` or `anthropic`."""
    variable = f"{provider.upper()}_BASE_URL"
    url = _parse_url(_value(environment, variable) or _HOMES[provider], variable)
    key_variable, key = key_among(_KEYS[provider], environment)
    return Endpoint(url, variable, key, key_variable)


def key_among(variables: Sequence[str], environment: Mapping[str, str]) -> tuple[str, str]:
    """The first of `variables` that holds a key, or else the first of all; and that key."""
    keys = [(variable, _key(environment, variable)) for variable in variables]
    return next((pair for pair in keys if pair[1]), keys[0] if keys else ("", ""))


def ollama_endpoint(environment: Mapping[str, str]) -> Endpoint:
    """OLLAMA_HOST as Ollama reads it: its own port is the default only when no scheme is given."""
    written = _value(environment, "OLLAMA_HOST")
    scheme, has_scheme, rest = written.rpartition("://")
    address, _, path = rest.partition("/")
    if address.count(":") > 1 and "[" not in address:
        address = f"[{address}]"
    if not address.partition(":")[0]:
        address = f"127.0.0.1{address}"
    url = _parse_url(f"{scheme or 'http'}://{address}/{path}", "OLLAMA_HOST")
    # The variable also tells the server where to listen, and "everywhere" is not an address.
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.hostname or "", url.hostname or "")
    port = url.port or (None if has_scheme else _OLLAMA_PORT)
    netloc = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    path = url.path.rstrip("/").removesuffix("/v1")
    key = _key(environment, "OLLAMA_API_KEY")
    return Endpoint(url._replace(netloc=netloc, path=path), "OLLAMA_HOST", key, "OLLAMA_API_KEY")


def _key(environment: Mapping[str, str], variable: str) -> str:
    key = _value(environment, variable)
    if not (key.isascii() and key.isprintable()):
        raise RemitError(f"{variable} holds a character that no key has; copy the key again")
    return key


def _value(environment: Mapping[str, str], variable: str) -> str:
    """Quotes survive in a variable that came from an env file."""
    return environment.get(variable, "").strip().strip("\"'").strip()


def _parse_url(text: str, variable: str) -> SplitResult:
    try:
        url = urlsplit(text)
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        sound = False
    if not sound or " " in text or not text.isprintable():
        raise RemitError(f"{variable} is not a URL; write it as http://HOST:PORT/PATH, or https://")
    if url.username is not None:
        raise RemitError(f"{variable} holds a user name or password; take them out of the URL")
    return url
