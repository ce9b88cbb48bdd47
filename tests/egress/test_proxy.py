"""The proxy's own behaviour. It is the same on every backend, so most tests use one."""

import hashlib
import itertools
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.networks import TOKEN, Origin, only_loopback
from support.sandboxing import opened, output, sh

from remit.egress.credentials import ReplyMask
from remit.egress.network import Network
from remit.sandbox.profile import PYTHON

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def world(monkeypatch, certificates):
    only_loopback(monkeypatch)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))
    monkeypatch.setenv("API_LOGIN", TOKEN)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("grant", "said"),
    [
        ({"network": ["other.test"]}, "the line to add there is '- "),
        ({"network": ["api.test:1"]}, "does not allow"),
        ({"network": ["*"]}, "api.test leads to a loopback address"),
        ({"network": ["READ *.test"]}, "api.test leads to a loopback address"),
        ({"network": ["api.test"], "deny": ["WebFetch(domain:api.test)"]}, "bars api.test"),
        ({"network": ["READ api.test"], "ask": ["WebFetch(domain:*.test)"]}, "bars api.test"),
    ],
)
async def test_a_refused_host_hears_nothing(tmp_path, certificates, scheme, grant, said):
    with Origin(certificates=certificates if scheme == "https" else None) as origin:
        async with opened(tmp_path, **grant) as sandbox:
            ran = await sh(sandbox, f"curl -sfo /dev/null {scheme}://api.test:{origin.port}/")
    assert said in ran.output and ran.exit_code and origin.heard == []


async def test_large_bodies_pass_whole_both_ways(tmp_path, certificates):
    data = os.urandom(3_000_000)
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/data").write_bytes(data)
    with Origin(lambda heard: (200, {}, heard.body), certificates) as origin:
        url = f"https://api.test:{origin.port}/echo"
        ways = (f"-T data {url}", f"-T - {url} < data", f"--data-binary @data {url}")
        for route in ("api.test", "api.test/echo as API_LOGIN"):
            async with opened(tmp_path, network=[route]) as sandbox:
                said = await output(sandbox, ";".join(f"curl -sS {w} | sha256sum" for w in ways))
            assert said == f"{hashlib.sha256(data).hexdigest()}  -\n" * 3


async def test_an_override_at_the_end_of_a_long_form_is_refused(tmp_path, certificates):
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/form").write_text(f"a={'1' * 3_000_000}&_method=DELETE")
    with Origin(certificates=certificates) as origin:
        async with opened(tmp_path, network=["POST api.test/a"]) as sandbox:
            ran = await sh(sandbox, f"curl -s -d @form https://api.test:{origin.port}/a")
    assert "overrides its method" in ran.output and origin.heard == []


async def test_a_reply_streams_and_one_that_is_cut_short_fails(tmp_path, certificates):
    seen = threading.Event()

    def events():
        yield b"first\n"
        assert seen.wait(60)

    def answer(heard):
        if heard.target == "/seen":
            seen.set()
            return 204, {}, b""
        return 200, {"Content-Length": 99}, events()

    with Origin(answer, certificates) as origin:
        url = f"https://api.test:{origin.port}"
        reader = f"read line; echo $line; curl -s {url}/seen; cat"
        script = f"set -o pipefail; curl -sN {url}/ | {{ {reader}; }}"
        async with opened(tmp_path, network=["READ api.test as API_LOGIN"]) as sandbox:
            ran = await sh(sandbox, script)
    assert ran.exit_code and ran.output.startswith("first\n") and "broken response" in ran.output


async def test_strict_clients_accept_the_certificate(tmp_path, certificates):
    program = """
import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
for url in sys.argv[1:]:
    print(urllib.request.urlopen(url, context=context).read().decode())"""
    with Origin(certificates=certificates) as origin:
        places = [f"{host}:{origin.port}" for host in ("api.test", "localhost", "127.0.0.1")]
        urls = " ".join(f"https://{place}/" for place in places)
        async with opened(tmp_path, network=[f"READ {p}" for p in places[:2]]) as sandbox:
            assert await output(sandbox, f"{PYTHON} -c '{program}' {urls}") == "fine\n" * 3


@pytest.mark.parametrize(
    ("variables", "options", "said"),
    [
        ({"API_LOGIN": ""}, "", "API_LOGIN is not set"),
        ({"API_LOGIN": "short"}, "", "cannot be masked"),
        ({"API_LOGIN": f"{TOKEN}\r\nX: y"}, "", "no header can carry"),
        ({"SSL_CERT_FILE": ""}, "", "the certificate of api.test was refused"),
        ({}, "-H 'Upgrade: websocket'", "a WebSocket cannot be inspected"),
        ({"HTTPS_PROXY": "socks5://me:hunter2@other.test"}, "", "does not name an HTTP proxy"),
    ],
)
async def test_what_cannot_be_sent_is_explained(
    tmp_path, certificates, monkeypatch, variables, options, said
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with Origin(certificates=certificates) as origin:
        async with opened(tmp_path, network=["READ api.test as API_LOGIN"]) as sandbox:
            asked = f'curl -sfo /dev/null {options} -H "X-Key: $API_LOGIN" https://api.test:{origin.port}'
            ran = await sh(sandbox, asked)
    assert said in ran.output and origin.heard == []


async def test_a_companys_proxy_cannot_quote_its_login_to_a_command(tmp_path, monkeypatch):
    with Origin(lambda heard: (502, {}, heard.headers["proxy-authorization"].encode())) as proxy:
        monkeypatch.setenv("http_proxy", f"http://staff:hunter22@127.0.0.1:{proxy.port}")
        async with opened(tmp_path, network=["api.test"]) as sandbox:
            said = await output(sandbox, f"curl -sS http://api.test:{proxy.port}/")
    assert said.startswith("Basic " + "*" * 20)


async def first_lines(folder, *lines):
    """The status of the proxy's answer to each of these request lines."""
    send = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf '%s\\r\\n\\r\\n'"
    async with opened(folder, network=["api.test"]) as sandbox:
        said = await output(sandbox, ";".join(f"{send} '{x}' >&3; head -1 <&3" for x in lines))
    return [line.split()[1] for line in said.splitlines()[: len(lines)]]


async def test_nonsense_gets_an_error_and_prints_nothing(tmp_path, capfd):
    with Origin() as origin:
        lines = [f"CONNECT {to} HTTP/1.1" for to in (f"0x7f.1:{origin.port}", "api.test:99999")]
        lines += ["%%", f"GET ftp://api.test:{origin.port}/ HTTP/1.0", "GET / HTTP/1.0"]
        assert await first_lines(tmp_path, *lines) == ["400", "400", "400", "403", "403"]
    assert (origin.heard, capfd.readouterr().err) == ([], "")


async def test_a_client_that_asks_the_proxy_for_https_gets_tls(tmp_path, certificates):
    with Origin(certificates=certificates) as origin:
        asked = f"GET https://api.test:{origin.port}//a HTTP/1.0"
        assert await first_lines(tmp_path, asked) == ["200"]


async def test_on_the_hosts_own_localhost_the_proxy_wants_its_password(tmp_path):
    """This is how Seatbelt is served. The client here is not confined."""
    with Origin() as origin:
        routes = [f"READ localhost:{origin.port}", "localhost:5432", "api.test:5433"]
        async with opened(tmp_path, network=routes) as sandbox, opened(tmp_path, off=True) as free:
            network = Network(sandbox._policy, str(tmp_path))
            launch, _, variables = await network.connect(
                (await sandbox.plan())._replace(backend="seatbelt")
            )
            (_, port), *others = launch.profile.loopback.doors
            get = f"curl -s --noproxy '' -w ' %{{http_code}}' localhost:{origin.port} -x"
            assert await output(free, f"{get} {variables['http_proxy']}") == "fine 200"
            assert (await output(free, f"{get} localhost:{port}")).endswith(" 407")
            await network.close()
    assert (others, variables["no_proxy"], len(origin.heard)) == ([("127.0.0.1", 5432)], "", 1)


@given(st.lists(st.sampled_from([b"abab", b"ab", b"a", b"c", b"ababc", b"x"])), st.data())
def test_a_mask_finds_a_secret_however_the_reply_is_cut(pieces, data):
    reply, mask = b"".join(pieces), ReplyMask([b"ababc"])
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(reply))))), len(reply)]
    passed = b"".join(mask.feed(reply[a:b]) for a, b in itertools.pairwise(cuts))
    assert passed + mask.rest() == reply.replace(b"ababc", b"*****")


@given(st.lists(st.text("abc\n", max_size=6).map(str.encode)))
def test_where_a_reply_is_cut_says_nothing_of_the_secret(chunks):
    one, other = ReplyMask([b"abcax"]), ReplyMask([b"cbbbx"])
    passed = [one.feed(chunk) for chunk in chunks]
    assert passed == [other.feed(chunk) for chunk in chunks]
    assert b"\n" not in one.rest()
