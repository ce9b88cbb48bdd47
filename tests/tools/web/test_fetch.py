import gzip
import itertools
import socket

import pytest
from support.tool_calls import open_site, use
from support.web_server import Page, WebServer, redirect

from remit.core.grounding import Evidence
from remit.policy import addresses
from remit.policy.actions import Visit
from remit.tools.tool import ToolError
from remit.tools.web import fetch as fetching
from remit.tools.web import http
from remit.tools.web.fetch import WebFetch

pytestmark = pytest.mark.anyio

LOOPBACK = "WebFetch(domain:127.0.0.1)"
A, B = "WebFetch(domain:a.test)", "WebFetch(domain:b.test)"


def plain(text):
    return Page(text.encode(), "text/plain")


@pytest.fixture
def web():
    with WebServer({"/": plain("home")}) as server:
        yield server


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """Every name leads to loopback, so no test can connect anywhere else."""
    names = []

    def resolve(host, port, *arguments, **options):
        names.append(host)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


@pytest.fixture
def fetch(tmp_path):
    async def fetch(url, *allow, offset=0, **rules):
        async with open_site(tmp_path, *allow or [LOOPBACK], **rules) as site:
            return (await use(WebFetch(), site, url=url, offset=offset)).text

    return fetch


async def test_html_becomes_text_with_absolute_links(web, fetch):
    web.pages["/docs/a"] = """<html><head><style>p{}</style><script>track()</script></head>
        <body><nav><a href="/">Menu</a></nav><form><h1>Caf&eacute;</h1>
        <p>See <a href="../b_c?x=1&amp;y=2">this</a>.<img src="data:image/png;base64,AAAA">
        <svg><path d="M"/></svg></p></form></body></html>"""
    assert await fetch(f"{web.url}/docs/a") == (
        f"{web.url}/docs/a\n\n# Café\n\nSee [this]({web.url}/b_c?x=1&y=2)."
    )


async def test_what_is_hidden_or_nested_too_deeply_is_left_out(web, fetch):
    web.pages["/"] = "<p>top</p><p hidden>hidden</p>" + "<div>" * 100_000 + "deep"
    assert (await fetch(web.url)).split("\n\n")[1:] == [
        "top",
        "[Elements that are nested too deeply were left out.]",
    ]


async def test_other_text_is_kept_as_it_is(web, fetch):
    web.pages["/"] = Page('{"a": "<b>é</b>"}'.encode("cp1252"), "application/json; charset=latin1")
    assert await fetch(web.url + "/") == f'{web.url}/\n\n{{"a": "<b>é</b>"}}'


@pytest.mark.parametrize(
    ("page", "error"),
    [
        (Page(b"\x89PNG\0", "image/png"), "image/png, which is not text"),
        (Page(b"%PDF-1.7", "application/pdf"), "application/pdf, which is not text"),
        (Page(b"gone", status=404), "HTTP status 404"),
        (Page(b"not gzip", headers={"Content-Encoding": "gzip"}), "broken response"),
        (Page(b"short", headers={"Content-Length": "99"}), "broken response"),
        (redirect("/"), "redirects more than 10 times"),
        (redirect("file:///etc/hostname"), "redirects: cannot fetch"),
        (redirect("http://user@a.test/"), "user name"),
    ],
)
async def test_a_page_that_cannot_be_read_fails_the_call(web, fetch, page, error):
    web.pages["/"] = page
    with pytest.raises(ToolError, match=error):
        await fetch(web.url)


async def test_a_refused_connection_fails_the_call(fetch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match=r"cannot connect to 127\.0\.0\.1"):
            await fetch(f"http://127.0.0.1:{deaf.getsockname()[1]}/")


async def test_the_host_that_is_judged_is_the_one_connected_to(web, fetch, lookups, tmp_path):
    url = web.url_as("BÜCHER.test.")
    async with open_site(tmp_path) as site:
        assert (await WebFetch().plan({"url": url}, site)).actions == [Visit("xn--bcher-kva.test")]
    await fetch(url, "WebFetch(domain:bücher.test)")
    assert lookups == ["xn--bcher-kva.test"]


@pytest.mark.parametrize(
    ("host", "allow"),
    [
        ("127.0.0.1", "WebFetch"),
        ("[::ffff:127.0.0.1]", "WebFetch"),
        ("a.test", "WebFetch"),
        ("a.test", "WebFetch(domain:*)"),
        ("a.test", "WebFetch(domain:*.test)"),
    ],
)
async def test_loopback_is_refused_unless_a_rule_names_the_host(web, fetch, host, allow):
    with pytest.raises(ToolError, match="leads to a loopback address"):
        await fetch(web.url_as(host), allow, B)
    assert web.asked == []


async def test_a_public_name_is_resolved_once(web, fetch, lookups, monkeypatch):
    judged = []
    monkeypatch.setattr(addresses, "refusal", judged.append)
    assert (await fetch(web.url_as("a.test"), "WebFetch")).endswith("home")
    assert (lookups, judged) == (["a.test"], ["127.0.0.1"])


async def test_the_final_url_of_redirects_is_evidence(web, fetch):
    web.pages |= {"/1": redirect("2"), "/2": redirect(web.url_as("b.test") + "/3#x")}
    web.pages["/3"] = plain("end")
    evidence = Evidence([await fetch(web.url_as("a.test") + "/1", A, B)])
    assert evidence.holds(web.url_as("b.test") + "/3")
    assert not evidence.holds(web.url_as("a.test") + "/1")


@pytest.mark.parametrize(
    ("allow", "rules", "error"),
    [
        ([A], {}, "denied: agent may not fetch from 'b.test'"),
        ([A, B], {"deny": [B]}, r"the rule WebFetch\(domain:b.test\) denies it"),
        ([A, B], {"ask": ["WebFetch"]}, r"to http://b.test:\d+/, which needs approval; call Web"),
        ([A, "WebFetch"], {}, "b.test leads to a loopback address"),
    ],
)
async def test_a_redirect_is_judged_again(web, fetch, allow, rules, error):
    web.pages["/go"] = redirect(web.url_as("b.test") + "/")
    with pytest.raises(ToolError, match=error):
        await fetch(web.url_as("a.test") + "/go", *allow, **rules)
    assert web.paths == ["/go"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "b.test"])
@pytest.mark.parametrize(
    ("more", "error"), [((), "which is denied"), (("WebFetch",), "leads to a loopback address")]
)
async def test_naming_one_host_does_not_open_loopback_to_its_redirects(
    web, fetch, host, more, error
):
    web.pages["/go"] = redirect(web.url_as(host) + "/")
    with pytest.raises(ToolError, match=error):
        await fetch(web.url_as("a.test") + "/go", A, *more)
    assert web.paths == ["/go"]


async def test_an_approval_covers_a_redirect_within_its_host(web, fetch):
    web.pages["/go"] = redirect("/")
    assert (await fetch(web.url_as("a.test") + "/go", A, ask=[A])).endswith("home")


async def test_nothing_ambient_is_used(web, fetch, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password dummy\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    web.pages["/go"] = redirect("/", **{"Set-Cookie": "id=1"})
    await fetch(web.url_as("a.test") + "/go", A)
    assert web.paths == ["/go", "/"]
    assert not any({"cookie", "authorization"} & set(asked.headers) for asked in web.asked)


async def test_the_machines_proxy_is_used_and_grants_nothing(web, fetch, monkeypatch):
    with WebServer({"/": plain("by proxy")}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert (await fetch(web.url_as("a.test") + "/", A)).endswith("by proxy")
        with pytest.raises(ToolError, match="leads to a loopback address"):
            await fetch(web.url_as("a.test") + "/", "WebFetch")
    assert (web.paths, proxy.paths) == ([], ["/"])


async def test_long_text_is_cut_and_says_so(web, fetch):
    web.pages["/"] = Page(itertools.repeat(b"x" * 65536), "text/plain")
    assert await fetch(web.url + "/") == (
        f"{web.url}/\n\n{'x' * 40_000}\n\n[More follows: fetch it again with offset=40000.]"
    )


async def test_an_offset_reads_on_where_the_page_was_cut(web, fetch):
    words = [f"word{number:05}" for number in range(9000)]
    web.pages["/"] = Page(f"<p>{'-'.join(words)}</p>".encode())
    parts = [await fetch(web.url, offset=offset) for offset in (0, 40_000, 80_000)]
    assert "".join(part.split("\n\n")[1] for part in parts) == "-".join(words)
    assert ["More follows" in part for part in parts] == [True, True, False]
    with pytest.raises(ToolError, match="has only 89,999 characters"):
        await fetch(web.url, offset=90_000)


async def test_the_limit_on_bytes_counts_them_decompressed(web, fetch):
    html = b"<p>start</p>" + b" " * 6_000_000 + b"<p>end</p>"
    web.pages["/"] = Page(gzip.compress(html), headers={"Content-Encoding": "gzip"})
    assert (await fetch(web.url)).endswith("start\n\n[Cut at the limit of 5,000,000 bytes.]")


async def test_a_page_that_trickles_meets_the_time_limit(web, fetch, monkeypatch):
    monkeypatch.setattr(http, "SECONDS", 0.2)
    web.pages["/"] = Page(b"x" for _ in iter(lambda: web.closing.wait(0.01), True))
    with pytest.raises(ToolError, match=r"within the limit of 0\.2 seconds"):
        await fetch(web.url)


async def test_a_pathological_page_is_given_up(web, fetch, monkeypatch):
    monkeypatch.setattr(fetching, "CONVERSION_SECONDS", 0.3)
    web.pages["/"] = "<blockquote>x" * 300_000
    with pytest.raises(ToolError, match="into text did not finish within the limit"):
        await fetch(web.url)


@pytest.mark.parametrize(
    ("body", "charset", "text"),
    [
        ("café".encode(), "", "café"),
        ("“café”".encode("cp1252"), "; charset=ISO-8859-1", "“café”"),
        ("café".encode("utf-8-sig"), "; charset=iso-8859-1", "café"),
        ("café".encode("utf-16"), "", "café"),
        ('<meta charset="Shift_JIS">日本'.encode("cp932"), "", "日本"),
        (b"one \xff two", "; charset=utf-8", "one \ufffd two"),
        (b"plain", "; charset=nonsense", "plain"),
    ],
)
async def test_bytes_are_read_as_a_browser_reads_them(web, fetch, body, charset, text):
    web.pages["/"] = Page(body, f"text/plain{charset}")
    assert (await fetch(web.url)).endswith(text)
