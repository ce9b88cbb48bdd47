"""Each test spoils one part of a request that would otherwise succeed."""

from urllib.parse import quote

import pytest
from support.consoles import console_here
from support.desk import SCRIPTS, Desk
from support.with_settings import open_journal

from remit.console import guard
from remit.console.server import listen
from remit.core.errors import RemitError


@pytest.fixture
def waiting(tmp_path):
    """The page of an approval."""
    return f"/approvals/{Desk(tmp_path).run(SCRIPTS).approvals[0].id}"


def pending():
    with open_journal() as journal:
        return len(journal.approvals.pending())


def test_a_request_without_the_token_gets_nothing(client, waiting):
    name, _, token = client.cookie.partition("=")
    paths = ["/", "/waiting", "/runs", "/fleets", "/denials", "/static/console.css", waiting]
    assert {client.get(path).status for path in paths} == {200}
    refusals = {
        (page.status, page.text, page.headers["Set-Cookie"], page.headers["Location"])
        for cookie in (None, f"{name}=", f"{name}={token[:-1]}", f"{name}={token}x", f"{name}=é")
        for path in (*paths, "/absent", "/runs/", "/?token=", "/?token=x", "/?token=%C3%A9%00")
        for page in (client.get(path, Cookie=cookie), client.send("GET", path, Cookie=cookie))
    }
    assert refusals == {
        (403, "Open the link that `remit serve` printed when it started.\n", None, None)
    }
    form = {"csrf": client.csrf_on(waiting), "answer": "approve"}
    assert client.post(waiting, form, Cookie=None).status == 403
    assert pending() == 1


def test_no_page_is_served_outside_the_random_path(client):
    assert [client.send("GET", path).status for path in ("/", "/runs")] == [403, 403]


def test_the_link_gives_a_cookie_that_only_the_console_is_sent(client, waiting):
    token = client.console.door.token
    assert client.welcome.status == 303
    assert token not in client.welcome.headers["Location"]
    attributes = set(client.welcome.headers["Set-Cookie"].split("; ")[1:])
    assert attributes == {"HttpOnly", f"Path={client.base}/", "SameSite=strict"}
    assert token not in client.get(waiting).text


def test_each_console_has_secrets_of_its_own(client):
    with console_here() as other:
        ours, theirs = client.console.door, other.console.door
        for secret in ("token", "csrf", "base", "cookie"):
            assert getattr(ours, secret) != getattr(theirs, secret)


def test_secrets_are_compared_in_constant_time(client, monkeypatch):
    compared, keys = [], client.console.door
    monkeypatch.setattr(guard, "compare_digest", lambda a, b: compared.append(b.decode()) or a == b)
    assert client.submit("/runs/absent/cancel").status == 404
    assert set(compared) == {keys.token, keys.csrf, f"{keys.base}/"}


def test_only_its_own_host_is_answered(client):
    assert client.get("/", Host=f"localhost:{client.port}").status == 200
    link = f"/?token={client.console.door.token}"
    for host in (f"rebound.test:{client.port}", "127.0.0.1", "127.0.0.1:1", f"{client.host}0", ""):
        assert client.get("/", Host=host).status == 403
        assert client.send("GET", link, Host=host).status == 403


def test_only_its_own_origin_can_answer(client, waiting):
    form = {"csrf": client.csrf_on(waiting), "answer": "reject"}
    for origin in (None, "null", "http://other.test", "http://127.0.0.1:1", "http://127.0.0.1"):
        assert client.post(waiting, form, Origin=origin).status == 403
    assert client.get(waiting, Origin="http://127.0.0.1:1").status == 403
    assert pending() == 1
    assert client.post(waiting, form).status == 303
    assert pending() == 0


def test_a_form_needs_the_csrf_token(client, waiting):
    for csrf in ({}, {"csrf": ""}, {"csrf": "é"}, {"csrf": client.console.door.token}):
        assert client.post(waiting, {**csrf, "answer": "reject"}).status == 403
    assert client.get(f"{waiting}?answer=reject&csrf={client.csrf_on(waiting)}").status == 200
    assert pending() == 1


def test_a_form_past_the_limit_is_refused(client, waiting):
    page = client.submit(waiting, answer="reject", text="x" * guard.LONGEST_FORM)
    assert (page.status, pending()) == (413, 1)


def test_every_response_carries_the_policy(client):
    pages = [client.get(path) for path in ("/", "/absent", "/static/live.js")]
    for page in (*pages, client.get("/", Cookie=None), client.welcome):
        policy = dict(p.split(" ", 1) for p in page.headers["Content-Security-Policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
        assert policy["script-src"] == policy["style-src"] == policy["form-action"] == "'self'"
        assert page.headers["Referrer-Policy"] == "same-origin"
        assert page.headers["Cache-Control"] == "no-store"
        assert page.headers["X-Content-Type-Options"] == "nosniff"
        assert page.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_no_path_in_a_request_names_a_file(client, tmp_path):
    fleet = quote(str(Desk(tmp_path).path), safe="")
    for path in (
        *("/static/../guard.py", "/static/%2e%2e/guard.py", "/static/..%2fguard.py", "/static/"),
        *(f"/fleets/{fleet}", "/fleets/.", "/fleets/..", "/fleets/~", "/fleets/tests"),
    ):
        assert client.get(path).status == 404


def test_it_listens_on_loopback_and_says_when_the_port_is_taken():
    with listen(0) as listener:
        address, port = listener.getsockname()
        assert address == "127.0.0.1"
        with pytest.raises(RemitError, match=f"cannot listen on port {port} .*--port"):
            listen(port)
