"""No test here connects: names resolve from a table."""

import socket

import httpx2
import pytest

from remit.egress.machine import EgressError, proxy_for, tls_context
from remit.egress.transport import CheckedTransport
from remit.egress.ways import NotPublicError, Way, way_to

PROXY = "http://proxy.test:3128"
NAMES = {
    "proxy.test": ["10.0.0.9"],
    "open.test": ["8.8.8.8"],
    "inner.test": ["10.0.0.1"],
    "mixed.test": ["10.0.0.1", "8.8.8.8"],
}


@pytest.fixture(autouse=True)
def names(monkeypatch):
    def resolve(host, *arguments, **options):
        if host not in NAMES:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, 0)) for each in NAMES[host]]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(httpx2, "AsyncHTTPTransport", None)


@pytest.mark.parametrize(
    ("url", "skipped", "proxied"),
    [
        ("https://a.example", "", True),
        ("http://a.example", "", False),
        ("https://localhost:1", "", False),
        ("https://[::1]", "", False),
        ("https://a.example", "*", False),
        ("https://a.example", "b.example, .EXAMPLE", False),
        ("https://a.example", "*.example", False),
        ("https://bad.example", "ad.example", True),
        ("https://a.example", "a.example:443", False),
        ("https://a.example", "a.example:8443", True),
        ("https://10.1.2.3", "10.0.0.0/8", False),
        ("https://11.1.2.3", "10.0.0.0/8", True),
    ],
)
def test_the_proxy_is_chosen_as_other_tools_do(url, skipped, proxied):
    environment = {"HTTPS_PROXY": " proxy.test:3128", "no_proxy": skipped}
    assert proxy_for(url, environment) == (PROXY if proxied else None)


def test_bad_settings_name_their_variable_and_not_their_value(tmp_path):
    with pytest.raises(EgressError, match=r"^ALL_PROXY does not name an HTTP proxy[^@]*$"):
        proxy_for("https://a.example", {"all_proxy": "socks5://me:hunter2@proxy.test"})
    with pytest.raises(EgressError, match="check SSL_CERT_FILE"):
        tls_context({"SSL_CERT_FILE": str(tmp_path / "absent.pem")})


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("host", "proxy", "way"),
    [
        ("open.test", "", Way(("8.8.8.8",))),
        ("mixed.test", "", Way(("8.8.8.8",))),
        ("inner.test", "", None),
        ("open.test", PROXY, Way(("10.0.0.9",), PROXY)),
        ("unknown.test", PROXY, Way(("10.0.0.9",), PROXY)),
        ("mixed.test", PROXY, None),
        ("inner.test", PROXY, None),
        ("wiki", PROXY, None),
        ("wiki.internal", PROXY, None),
    ],
)
async def test_an_inner_host_needs_its_own_name(host, proxy, way, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy)
    if way:
        assert await way_to(f"https://{host}/", public_only=True) == way
    else:
        with pytest.raises(NotPublicError):
            await way_to(f"https://{host}/", public_only=True)
        assert (await way_to(f"https://{host}/", public_only=False)).inner


@pytest.mark.anyio
async def test_a_public_server_cannot_send_its_client_to_an_inner_host():
    transport = CheckedTransport("https://open.test/mcp")
    with pytest.raises(httpx2.ConnectError, match=r"inner\.test leads to a private address"):
        await transport.handle_async_request(httpx2.Request("GET", "https://inner.test/"))
