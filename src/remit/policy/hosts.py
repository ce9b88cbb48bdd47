"""Host scopes: `domain:example.com`, and `domain:*.example.com` for its subdomains alone.

In a deny or ask rule, `*` may stand anywhere.
"""

import re
from ipaddress import ip_address

from remit.policy import commands

_SCOPE = re.compile(r"domain:\s*(\S+)", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Resolvers read 127.1, 0x7f000001 and 2130706433 as addresses.
_ENDS_IN_NUMBER = re.compile(r"(.*\.)?(\d+|0x[0-9a-f]*)")
_LONGEST_NAME = 253
LOCALHOST = frozenset({"localhost", "127.0.0.1", "::1"})


def problem(scope: str) -> str | None:
    if match := _SCOPE.fullmatch(scope):
        pattern = normal(match[1])
        if pattern == "*" or _is_name(pattern.removeprefix("*.")) or _address(pattern):
            return None
    return "is not a host scope; write domain:example.com or domain:*.example.com"


def normal(host: str) -> str:
    """The one spelling in which a host is judged and connected to."""
    host = host.strip().removeprefix("[").removesuffix("]").lower()
    if not host.isascii():
        host = _punycode(host)
    host = host.rstrip(".")
    return _address(host) or host


def is_plain(host: str) -> bool:
    """Whether a `normal` host is a name or an address that every program reads alike."""
    return _is_name(host) or _address(host) is not None


def is_local(host: str) -> bool:
    """Whether a `normal` host is this machine's loopback."""
    return host in LOCALHOST or (host.startswith("127.") and bool(_address(host)))


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def pattern_of(scope: str) -> str:
    return normal(scope.partition(":")[2])


def matches(pattern: str, host: str) -> bool:
    pattern, host = normal(pattern), normal(host)
    return commands.matches(pattern, host)


def _is_name(host: str) -> bool:
    well_formed = len(host) <= _LONGEST_NAME and _NAME.fullmatch(host)
    return bool(well_formed) and not _ENDS_IN_NUMBER.fullmatch(host)


def _address(host: str) -> str | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return None if "%" in host else str(getattr(address, "ipv4_mapped", None) or address)


def _punycode(host: str) -> str:
    # Python's own codec follows IDNA 2003, which would turn faß.de into another host, fass.de.
    import idna

    wildcard = "*." if host.startswith("*.") else ""
    try:
        return wildcard + idna.encode(host.removeprefix(wildcard), uts46=True).decode()
    except UnicodeError:
        return host
