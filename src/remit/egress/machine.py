"""The machine's own proxy and certificate authorities, which apply to all of Remit's traffic."""

import os
import re
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from remit.core.errors import RemitError
from remit.policy import hosts

# Each tool has its own variable for a company's authority, and people set only some of them.
_MORE_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_PORTS = {"http": 80, "https": 443}


class EgressError(RemitError):
    """A connection could not be made, or may not be."""


def proxy_for(url: str, environment: Mapping[str, str] = os.environ) -> str | None:
    """The URL of the proxy through which `url` is reached. This machine is never behind one."""
    parts = urlsplit(url)
    host, port = hosts.normal(parts.hostname or ""), parts.port or _PORTS.get(parts.scheme)
    skipped = _setting("no_proxy", environment).replace(",", " ").split()
    if hosts.is_local(host) or any(_skips(entry, host, port) for entry in skipped):
        return None
    for name in (f"{parts.scheme}_proxy", "all_proxy"):
        if proxy := _setting(name, environment):
            return _checked(proxy if "://" in proxy else f"http://{proxy}", name.upper())
    return None


def _setting(name: str, environment: Mapping[str, str]) -> str:
    return environment.get(name, environment.get(name.upper(), "")).strip()


def _skips(entry: str, host: str, port: int | None) -> bool:
    """An entry of NO_PROXY is `*`, a block of addresses, or a domain with or without a port."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    domain = hosts.normal(entry.removesuffix(f":{port}").lstrip("*."))
    return entry == "*" or f".{host}".endswith(f".{domain}")


def _checked(proxy: str, variable: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in _PORTS and parts.hostname and parts.port != 0:
            return proxy
    # The value is not repeated, since it may hold a password.
    raise EgressError(f"{variable} does not name an HTTP proxy; write it as http://HOST:PORT")


def bundles(environment: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    """The files of the certificate authorities that this machine trusts."""
    named = [environment.get(name, "") for name in _MORE_BUNDLES]
    if not (main := environment.get("SSL_CERT_FILE")):
        main = ssl.get_default_verify_paths().openssl_cafile
        if not os.path.isfile(main):
            import certifi

            main = certifi.where()
    return tuple(dict.fromkeys([main, *filter(os.path.isfile, named)]))


def certificates() -> list[bytes]:
    """Those authorities in PEM, and nothing else that their files hold, such as a key."""
    try:
        texts = [Path(file).read_bytes() for file in bundles()]
    except OSError as error:
        raise _unreadable(error.filename, error) from None
    return list(dict.fromkeys(found for text in texts for found in _CERTIFICATE.findall(text)))


def tls_context(environment: Mapping[str, str] = os.environ) -> ssl.SSLContext:
    """What checks a server's certificate. It is shared, so callers must not change it."""
    return _context(bundles(environment), environment.get("SSL_CERT_DIR") or None)


@lru_cache(maxsize=4)
def _context(files: tuple[str, ...], folder: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if sys.platform == "darwin":
        # A company puts its authority in the keychain.
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for file in files:
        try:
            context.load_verify_locations(file, folder)
        except OSError as error:
            raise _unreadable(file, error) from None
    return context


def _unreadable(file: str, error: OSError) -> EgressError:
    variables = f"SSL_CERT_FILE, {', '.join(_MORE_BUNDLES)}"
    return EgressError(f"cannot read certificates from {file}: {error.strerror}; check {variables}")
