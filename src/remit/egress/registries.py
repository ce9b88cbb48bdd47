"""The routes and credentials that `package-registries` stands for."""

import netrc
import os
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from remit.egress.credentials import Credential, basic
from remit.egress.package_settings import (
    PACKAGE_MANAGERS,
    PackageManager,
    files_of,
    read_file,
    read_variables,
)
from remit.policy import hosts
from remit.policy.decision import Policy
from remit.policy.patterns import below
from remit.policy.routes import READ, Route, normal_escapes

SETTINGS = {
    # An install would otherwise end with a POST, which is refused.
    "npm_config_audit": "false",
    # Cargo asks a private registry for nothing unless it has a token, so it gets a placeholder.
    "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS": "cargo:token",
}
_URL = re.compile(r"https?://\S+")
# A secret, and the Authorization header that carries it.
_Login = tuple[str, str]


def registries(policy: Policy) -> dict[Route, Credential | None]:
    """Each registry's host can be read. Its credential goes only to the registry's own paths."""

    def is_users(file: str) -> bool:
        """An agent must not be able to add a host by editing a file."""
        paths, workspace = (file, os.path.realpath(file)), policy.places.workspace
        return not any(below(path, workspace) or policy.writable.allows(path) for path in paths)

    found: dict[Route, Credential | None] = {}
    home = policy.places.home
    from_netrc = _netrc(os.environ.get("NETRC") or f"{home}/.netrc", is_users)
    settings = {manager.name: _settings(manager, home, is_users) for manager in PACKAGE_MANAGERS}
    # pnpm reads npm's files too, and npm's tokens serve pnpm's registries.
    settings["pnpm"] = settings["npm"] | settings["pnpm"]
    for manager in PACKAGE_MANAGERS:
        own = settings[manager.name]
        for key, url in _urls(manager, own):
            host = hosts.normal(url.hostname or "")
            port = url.port or (443 if url.scheme == "https" else 80)
            found[whole := Route(host, port, READ)] = None
            variable = None
            if manager.name == "cargo":
                variable = re.sub(r"\W", "_", f"CARGO_{key.removesuffix('index')}TOKEN").upper()
            for path, (secret, header) in _logins(manager.name, own, key, url, from_netrc):
                name = f"{manager.name}'s login to {host}"
                pattern = normal_escapes(path.rstrip("/")) + "/**"
                route = whole._replace(path=pattern, credential=name)
                found.setdefault(route, Credential(name, secret, header, variable))
    return found


def _settings(
    manager: PackageManager, home: str, is_users: Callable[[str], bool]
) -> dict[str, str]:
    settings: dict[str, str] = {}
    for file in filter(is_users, files_of(manager, home, os.environ)):
        settings |= read_file(manager, file)
    return {
        key: re.sub(r"\$\{(\w+)\??\}", lambda name: os.environ.get(name[1], ""), value)
        for key, value in (settings | read_variables(manager, os.environ)).items()
    }


def _urls(manager: PackageManager, settings: dict[str, str]) -> Iterator[tuple[str, SplitResult]]:
    """Each registry, after the key that names it."""
    wanted = f"{manager.main}|{manager.extra}"
    urls = [(k, u) for k, v in settings.items() if re.fullmatch(wanted, k) for u in _URL.findall(v)]
    # uv marks the index that replaces the public one with `default = true`.
    is_main = [
        re.fullmatch(manager.main, k) or settings.get(f"{k[:-3]}default") == "true" for k, _ in urls
    ]
    named = {urlsplit(url).hostname for _, url in urls}
    if not any(is_main) or any(urlsplit(url).hostname in named for url in manager.public):
        urls += [("", url) for url in manager.public]
    for key, url in urls:
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.port != 0 and hosts.is_plain(hosts.normal(parts.hostname or "")):
                yield key, parts


def _logins(
    manager: str,
    settings: dict[str, str],
    key: str,
    url: SplitResult,
    from_netrc: dict[str, _Login],
) -> Iterator[tuple[str, _Login]]:
    """Each login for the registry at `url`, after the path below which it is sent."""
    # A Python index keeps its files beside its pages, which are in `simple`.
    path = re.sub(r"/\+?simple/?$", "", url.path)
    if url.username:
        yield path, _as_user(unquote(url.username), unquote(url.password or ""))
    elif manager in ("npm", "pnpm"):
        yield from _npm_logins(settings, url.netloc)
    elif manager == "cargo":
        name = re.sub(r"^registries.|.index$", "", key)
        token = settings.get(f"registries-{name}-token") or settings.get(f"registries.{name}.token")
        if token:
            yield re.sub(r"/index/?$", "", path), (token, token)
    else:
        prefix = f"index-{settings.get(key.removesuffix('url') + 'name', '')}".lower().replace(
            "_", "-"
        )
        if password := settings.get(f"{prefix}-password"):
            yield path, _as_user(settings.get(f"{prefix}-username", ""), password)
        elif key and url.hostname in from_netrc:
            yield path, from_netrc[url.hostname]


def _npm_logins(settings: dict[str, str], place: str) -> Iterator[tuple[str, _Login]]:
    """npm's keys name a host and a path, as in `//npm.example.com/team/:_authToken`."""
    for key, value in settings.items():
        found = re.fullmatch(rf"//{re.escape(place)}(/.*|):(_authToken|_auth|_password)", key)
        if not (found and value):
            continue
        with suppress(ValueError):
            if found[2] == "_authToken":
                yield found[1], (value, f"Bearer {value}")
            elif found[2] == "_auth":
                user, _, password = b64decode(value).decode().partition(":")
                yield found[1], _as_user(user, password)
            else:
                user = settings.get(key.removesuffix("_password") + "username", "")
                yield found[1], _as_user(user, b64decode(value).decode())


def _as_user(user: str, password: str) -> _Login:
    return password or user, basic(user, password)


def _netrc(file: str, is_users: Callable[[str], bool]) -> dict[str, _Login]:
    """pip and uv go on without a netrc file that they cannot read."""
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        entries = netrc.netrc(file).hosts if is_users(file) else {}
        return {
            host: _as_user(user, password or "") for host, (user, _, password) in entries.items()
        }
    return {}
