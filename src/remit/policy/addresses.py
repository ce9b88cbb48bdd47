"""The address guard: which IP addresses belong to the public internet."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# From IANA's special-purpose registries. `is_global` is not used: it differs between Pythons.
_KINDS = {
    "an unspecified address": ("0.0.0.0/8", "::/128"),
    "a loopback address": ("127.0.0.0/8", "::1/128"),
    "a private address": (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
        *("fc00::/7", "fec0::/10", "64:ff9b:1::/48"),
        "168.63.129.16/32",  # Azure's host agent, which only looks public
    ),
    "a link-local address": ("169.254.0.0/16", "fe80::/10"),
    "a multicast address": ("224.0.0.0/4", "ff00::/8"),
    "a reserved address": (
        *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15"),
        *("198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4"),
        *("2001::/23", "2001:db8::/32", "3fff::/20"),
    ),
}
_NETWORKS = [(ip_network(block), kind) for kind, blocks in _KINDS.items() for block in blocks]
_INNER_ENDINGS = {
    *("localhost", "localdomain", "local", "internal", "intranet", "private", "corp", "home"),
    *("lan", "arpa", "svc"),
}
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def refusal(address: str) -> str | None:
    """What keeps `address` from being public, such as "a loopback address". None if it is public.

    Pass the address that the socket will connect to. Anything else, such as a name, is refused.
    """
    try:
        parsed = _unwrapped(ip_address(address))
    except ValueError:
        return "not an IP address"
    kind = next((kind for network, kind in _NETWORKS if parsed in network), None)
    if kind is None and parsed.version == 6 and parsed not in _GLOBAL_UNICAST:
        return "a reserved address"
    return kind


def inner_name(host: str) -> str | None:
    """Like `refusal`, for a name whose addresses are not known."""
    inner = "." not in host or host.rpartition(".")[2] in _INNER_ENDINGS
    return "an inner network" if inner else None


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address to which a mapped, 6to4 or NAT64 address leads."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
