import gzip
import json
import posixpath
from urllib.parse import quote, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.errors import RemitError
from remit.core.values import Effect
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.network import NetworkPolicy, needs_inspection, normal_path
from remit.policy.reading import HttpRequest
from remit.policy.routes import parse_route
from remit.policy.rules import Rule

JSON = {"content-type": "application/json; charset=utf-8"}
GZIP = {"content-encoding": "gzip"}


def judged(routes, line, headers=None, body=b"", whole=True, barred=()):
    method, target = line.split()
    path, _, query = target.partition("?")
    request = HttpRequest(
        method, "a.test", 443, normal_path(path), query, headers or {}, body, whole
    )
    return NetworkPolicy([*map(parse_route, routes.split(", "))], barred).request(request)


@pytest.mark.parametrize(
    ("written", "spelt"),
    [
        ("Docs.Example.COM.", "docs.example.com"),
        ("  read   A.test/v1/**  AS  Gh_Token ", "READ a.test/v1/** as Gh_Token"),
        ("GET a.test/**", "GET a.test"),
        ("a.test:8443/%7Eann/é%2f", "a.test:8443/~ann/%C3%A9%2F"),
        ("[::1]:5432", "[::1]:5432"),
        ("::1", "::1"),
        ("fd00::1:80", "fd00::1:80"),
        ("bücher.test:80", "xn--bcher-kva.test:80"),
        ("*.a.test as KEY", "*.a.test as KEY"),
        ("Package-Registries", "package-registries"),
    ],
)
def test_a_route_has_one_spelling(written, spelt):
    assert str(parse_route(written)) == spelt
    assert parse_route(spelt) == parse_route(written)


@pytest.mark.parametrize(
    ("written", "fix"),
    [
        ("https://a.test", "leave out the scheme"),
        ("REED a.test", "did you mean READ"),
        ("TRACE a.test", "READ"),
        ("READ", "name a host"),
        ("a.test/", r"a.test/\*\*"),
        ("a.test:0", "1 to 65535"),
        ("a.test:70000", "1 to 65535"),
        ("a.test/a/%2e%2e/b", "cannot hold"),
        ("a.test/a?b", "cannot hold"),
        ("me@a.test", "write example.com"),
        ("127.1:80", "write example.com"),
        ("* as KEY", "name the host"),
        ("READ localhost/v1/** as KEY", "name the port"),
        ("READ package-registries", "alone"),
    ],
)
def test_a_slip_in_a_route_names_its_fix(written, fix):
    with pytest.raises(RemitError, match=fix):
        parse_route(written)


@pytest.mark.parametrize(
    ("route", "line", "allowed"),
    [
        ("a.test", "PATCH /any", True),
        ("a.test:80", "GET /", False),
        ("*.a.test", "GET /", False),
        ("READ a.test", "HEAD /x/..%2Fy", True),
        ("READ a.test", "OPTIONS /", False),
        ("GET a.test", "HEAD /", False),
        ("POST a.test/v1/search", "POST /v1/search?q=/x", True),
        ("POST a.test/v1/search", "POST /v1/search/all", False),
        ("POST a.test/v1/search", "GET /v1/search", False),
        ("a.test/v1/**", "DELETE /v1", True),
        ("a.test/v1/**", "GET /v10", False),
        ("a.test/v1/**", "GET /V1/a", False),
        ("a.test/npm/**", "GET /npm/@team%2fname", True),
        ("a.test/p/*/issues", "GET /p/a/issues", True),
        ("a.test/p/*/issues", "GET /p/a/b/issues", False),
        ("a.test/p/*/issues", "GET /p/a%2Fb/issues", False),
        ("a.test/p/*/issues", "GET /p/a%3F/issues", False),
        ("a.test/p/a%2Fb/**", "GET /p/a%2fb/issues", True),
        ("a.test/p/a%2Fb/**", "GET /p/a/b/issues", False),
        ("a.test/**/*.json", "GET /a/b.json", True),
        ("a.test/**/*.json", "GET /a/b;.json", False),
        *(
            ("a.test/v1/**", f"GET /v1/{way}admin", False)
            for way in (
                *("../", "%2e%2E/", "..%2F", "..%5C", "..\\", "..;/", "%252e%252e%252f"),
                *("..%20/", "%c0%ae%c0%ae/", "%EF%BC%8E%EF%BC%8E/", "a%3F%2F..%2F..%2F", "%00"),
            )
        ),
    ],
)
def test_a_route_allows_its_method_and_path(route, line, allowed):
    assert bool(judged(route, line).routes) is allowed


@given(st.lists(st.sampled_from([*"/.;a\\", "v1", "..", "%2e", "%2F", "%5c", "%25", "2e", "2f"])))
def test_no_path_that_is_sent_leads_out_of_its_route(pieces):
    path = normal_path("/v1/" + "".join(pieces))
    assert normal_path(path) == path
    if judged("a.test/v1/**", f"GET {path}").routes:
        for read in (path, unquote(path), unquote(unquote(path)).replace("\\", "/")):
            assert f"{posixpath.normpath(read)}/".lstrip("/").startswith("v1/")


@pytest.mark.parametrize(
    ("body", "reads"),
    [
        ({"query": "{ a }"}, True),
        ({"query": 'query A { a(s: "mutation { b }") ...F } fragment F on Q { c }'}, True),
        ([{"query": "{ a }", "variables": {}, "operationName": None}], True),
        ({"query": "query A { a } mutation B { b }", "operationName": "A"}, False),
        ({"query": "# \r mutation { b }\n{ a }"}, False),
        ({"query": "subscription { a }"}, False),
        ({"query": "{ a }", "extensions": {"persistedQuery": {}}}, False),
        ({"query": "{ a }", "Query": "mutation { b }"}, False),
        ({"query": {"a": 1}}, False),
        ({"query": "{ a" * 5000 + "}" * 5000}, False),
        ([], False),
        ('{"query": "mutation { b }", "query": "{ a }"}', False),
        ("[" * 100_000, False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_graphql_reads_only_if_every_operation_is_a_query(body, reads):
    text = (body if isinstance(body, str) else json.dumps(body)).encode()
    assert bool(judged("READ a.test", "POST /api/graphql", JSON, text).routes) is reads


@pytest.mark.parametrize(
    ("line", "headers", "body", "reads"),
    [
        ("POST /issues", JSON, b'{"query": "{ a }"}', False),
        ("POST /graphql?query=x", JSON, b'{"query": "{ a }"}', False),
        ("POST /graphql", {"content-type": "text/plain"}, b'{"query": "{ a }"}', False),
        ("POST /graphql", {**JSON, "content-encoding": "br"}, b'{"query": "{ a }"}', False),
        (f"GET /graphql?query={quote('{ a }')}", {}, b"", True),
        (f"GET /graphql?query={quote('mutation { a }')}", {}, b"", False),
        ("GET /search?query=anything&pay_method=x", {}, b"", True),
        (
            "POST /r/git-upload-pack",
            {"content-type": "application/x-git-upload-pack-request"},
            b"",
            True,
        ),
        ("POST /r/git-upload-pack", JSON, b"{}", False),
        (
            "POST /r/git-receive-pack",
            {"content-type": "application/x-git-upload-pack-request"},
            b"",
            False,
        ),
        *(
            (
                "POST /r/info/lfs/objects/batch",
                {"content-type": "application/vnd.git-lfs+json"},
                b'{"operation": "%s"}' % verb,
                verb == b"download",
            )
            for verb in (b"download", b"upload")
        ),
    ],
)
def test_what_read_covers(line, headers, body, reads):
    assert bool(judged("READ a.test", line, headers, body).routes) is reads


def test_a_query_that_was_not_seen_whole_is_no_read():
    assert not judged("READ a.test", "POST /graphql", JSON, b'{"query": "{ a }"}', False).routes


@pytest.mark.parametrize(
    ("query", "headers", "body"),
    [
        ("", {"x_http_method_override": "DELETE"}, b""),
        ("", {"x-original-url": "/admin"}, b""),
        ("?a&%5Fmethod=DELETE", {}, b""),
        ("?.method=DELETE", {}, b""),
        ("?$httpMethod=DELETE", {}, b""),
        ("", {}, b"a=1&_method=DELETE"),
        ("", {}, b'{"a": 1, "\\u005fmethod" : "DELETE"}'),
        ("", {}, b'--x\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE'),
        ("", GZIP, gzip.compress(b"a=1&_method=DELETE", mtime=0)),
        ("", GZIP, gzip.compress(b"a=1", mtime=0) + gzip.compress(b"&_method=DELETE", mtime=0)),
        ("", {"content-encoding": "br"}, b"unknown"),
    ],
)
def test_a_disguised_request_passes_only_where_any_would(query, headers, body):
    refused = judged("POST a.test/s", f"POST /s{query}", headers, body)
    assert (refused.routes, refused.needs) == ((), None) and " with " in refused.reason
    assert judged("a.test", f"POST /s{query}", headers, body).routes


def test_fields_pass_only_if_all_of_them_can_be_searched():
    def passes(*request):
        return bool(judged("POST a.test/s", "POST /s", *request).routes)

    assert passes(JSON | GZIP, gzip.compress(b'{"a": 1}'))
    assert not passes(JSON | GZIP, gzip.compress(b" " * (17 << 20)))
    assert not passes(JSON, b'{"a": ', False)
    assert passes({"content-type": "application/octet-stream"} | GZIP, b"start", False)


def test_a_long_query_is_no_read():
    assert not judged(
        "READ a.test", "POST /graphql", JSON, b'{"query": "{a}"}'.ljust(2 << 20)
    ).routes


@pytest.mark.parametrize("line", ["GET /a", "DELETE /a/é*", "POST /", "PROPFIND /a", "PUT /a%2Fb"])
def test_the_line_to_add_allows_the_request(line):
    needs = judged("other.test", line).needs
    assert judged(str(needs), line).routes


def test_a_rule_on_webfetch_bars_a_host_whatever_the_routes():
    refused = judged("a.test, READ a.test", "GET /", barred=["domain:*.test"])
    assert (refused.routes, refused.needs) == ((), None)


@pytest.mark.parametrize(
    ("routes", "inspected"),
    [
        ("a.test", False),
        ("a.test, READ a.test", False),
        ("READ a.test", True),
        ("a.test, a.test/x as K", True),
    ],
)
def test_tls_is_opened_only_where_a_route_needs_it(routes, inspected):
    assert needs_inspection([*map(parse_route, routes.split(", "))]) is inspected


@pytest.mark.parametrize(
    ("route", "sends"),
    [
        ("READ a.test as K", False),
        ("package-registries", False),
        ("POST a.test", True),
        ("localhost:5432", True),
        ("a.test/v1/**", True),
    ],
)
def test_reading_has_the_effect_fetch_alone(route, sends):
    effects = Grant((Rule("Bash"),), sandbox=SandboxGrant(network=(route,))).effects
    assert (Effect.FETCH in effects, Effect.SEND in effects) == (True, sends)
