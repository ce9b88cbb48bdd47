"""The settings of a shared console. It does not start unless all of them are sound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from secrets import token_urlsafe

from yarl import URL

from remit.core.errors import RemitError
from remit.policy.approvers import parse_entry

_PROVIDER = ("REMIT_OIDC_ISSUER", "REMIT_OIDC_CLIENT_ID", "REMIT_OIDC_CLIENT_SECRET")
_SESSION_SECRET = "REMIT_SESSION_SECRET"
_SHORTEST_SECRET = 32
CALLBACK = "/signed-in"


@dataclass(frozen=True, slots=True)
class Sharing:
    """`origin` is the console's address as browsers spell it. `allowed` lists who may enter."""

    origin: str
    allowed: tuple[str, ...]
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    session_secret: str = field(repr=False)


def read_sharing(public_url: str, allow: Sequence[str], environment: Mapping[str, str]) -> Sharing:
    url = _private_on_the_way("--public-url", public_url)
    if url.path_qs != "/" or url.fragment or url.user:
        raise RemitError(
            f"--public-url must have no path, as in {url.origin()}; give the console a host of its "
            "own, since any other page there could act in it"
        )
    issuer, client_id, client_secret = given = [environment.get(n, "").strip() for n in _PROVIDER]
    if missing := [name for name, value in zip(_PROVIDER, given, strict=True) if not value]:
        raise RemitError(
            f"a shared console needs sign-in; register {url.origin()}{CALLBACK} with your OpenID "
            f"provider, and set {', '.join(missing)}"
        )
    _private_on_the_way(_PROVIDER[0], issuer)
    entries = [entry for each in allow for entry in each.split(",") if entry.strip()]
    if not entries:
        raise RemitError(
            "a shared console needs a list of who may enter; add --allow with a mail address, "
            "*@DOMAIN or group:NAME"
        )
    secret = environment.get(_SESSION_SECRET, "").strip() or token_urlsafe()
    if len(secret) < _SHORTEST_SECRET:
        raise RemitError(
            f"{_SESSION_SECRET} must have at least {_SHORTEST_SECRET} characters; "
            "make one with `openssl rand -hex 32`"
        )
    allowed = tuple(map(parse_entry, entries))
    return Sharing(str(url.origin()), allowed, issuer, client_id, client_secret, secret)


def _private_on_the_way(name: str, text: str) -> URL:
    """A sign-in must not cross a network in clear."""
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    is_local = url.scheme == "http" and url.host in ("localhost", "127.0.0.1", "::1")
    if not (url.host and (url.scheme == "https" or is_local)):
        raise RemitError(f"{name} must be an address that starts with https://, not '{text}'")
    return url
