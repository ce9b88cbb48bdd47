"""A shared console. Each test spoils one part of a sign-in that would otherwise succeed."""

import json
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest
from support.audits import command
from support.cli import invoke
from support.consoles import Client, console_here, serving, words
from support.desk import SCRIPTS, Desk
from support.fleets import Fixture
from support.openid import new_key, openid_provider
from support.with_settings import open_journal

import remit
from remit.console import signin
from remit.console.sharing import read_sharing
from remit.console.signin import SignIn
from remit.core.errors import RemitError
from remit.models.scripted import call

ORIGIN = "https://remit.example.com"
ANN = {"email": "Ann@example.com", "email_verified": True}
SECRET = {"REMIT_SESSION_SECRET": "s" * 32}


@pytest.fixture
def provider():
    with openid_provider() as running:
        yield running


@contextmanager
def shared(provider, allow="ann@example.com, group:staff", **env):
    sharing = read_sharing(ORIGIN, [allow], provider.env | env)
    with open_journal() as journal, serving(lambda _: SignIn(sharing, journal)) as (_, port):
        yield Client(port, ORIGIN)


@pytest.fixture
def visitor(provider):
    with shared(provider) as client:
        yield client


def visit(client, path):
    page = client.get(path, Accept="text/html")
    if cookie := page.headers["Set-Cookie"]:
        client.cookie = cookie.partition(";")[0]
    return page


def sign_in(client, provider, claims, path="/"):
    asked = dict(parse_qsl(urlsplit(visit(client, path).headers["Location"]).query))
    assert (asked["redirect_uri"], asked["code_challenge_method"]) == (
        f"{ORIGIN}/signed-in",
        "S256",
    )
    provider.claims = {"nonce": asked["nonce"], **claims}
    return visit(client, f"/signed-in?code=c&state={asked['state']}")


def answered(approval):
    with open_journal() as journal:
        return journal.approvals.get(approval).answered


def test_nothing_is_shown_before_sign_in_which_leads_back_to_the_page(visitor, provider, tmp_path):
    page = f"/approvals/{Desk(tmp_path).run(SCRIPTS).approvals[0].id}"
    for path in ("/", "/waiting", "/runs", "/static/live.js", page, "/?token=x", "/absent"):
        assert visitor.get(path).status == 403
        assert visitor.get(path, Accept="text/html").headers["Location"].startswith(provider.url)
    assert visitor.post(page, {"answer": "approve"}, Accept="text/html").status == 403
    welcome = sign_in(visitor, provider, ANN, f"{page}?x=1")
    assert welcome.headers["Location"] == f"{ORIGIN}{page}?x=1"
    cookie = welcome.headers["Set-Cookie"].lower()
    assert cookie.startswith("__host-") and cookie.endswith("httponly; samesite=lax; secure")
    assert "Ann@example.com Sign out" in words(visitor.get(page))
    assert "frame-ancestors 'none'" in visitor.get(page).headers["Content-Security-Policy"]


def test_a_sign_in_never_leads_to_another_site(visitor, provider):
    way_back = sign_in(visitor, provider, ANN, "//other.test/").headers["Location"]
    assert urlsplit(way_back).netloc == "remit.example.com"


def test_a_spoilt_token_or_an_unlisted_person_is_refused(visitor, provider):
    for spoilt in (
        *({"nonce": "another"}, {"aud": "another"}, {"iss": "http://127.0.0.1:1"}, {"exp": 1}),
        *({"email": "eve@example.com"}, {"email_verified": False}, {"email_verified": None}),
        {"groups": [f"group {n}" for n in range(400)]},
    ):
        page = sign_in(visitor, provider, ANN | spoilt)
        assert (page.status, visitor.get("/").status) == (403, 403), spoilt
    provider.key = new_key()
    assert "The sign-in failed" in sign_in(visitor, provider, ANN).text
    assert visit(visitor, "/signed-in?code=c&state=unknown").status == 403
    assert visitor.get("/").status == 403


def test_userinfo_adds_claims_but_vouches_for_no_other_address(visitor, provider):
    provider.userinfo = {"email": "eve@example.com", "email_verified": True}
    refusal = sign_in(visitor, provider, {"email": "ann@example.com"})
    assert "has not verified your address" in refusal.text
    provider.userinfo = {"groups": ["staff"]}
    assert sign_in(visitor, provider, {}).status == 303
    assert "sub:7 Sign out" in words(visitor.get("/"))


@pytest.mark.both_journals
def test_a_session_ends_with_time_signing_out_or_the_list(provider, monkeypatch):
    with shared(provider, **SECRET) as first:
        sign_in(first, provider, ANN)
        for options, status in (
            (SECRET, 200),
            ({}, 403),
            ({**SECRET, "allow": "bob@example.com"}, 403),
        ):
            with shared(provider, **options) as second:
                assert second.get("/", Cookie=first.cookie).status == status
        assert first.get("/", Cookie=first.cookie.replace("=ey", "=ez")).status == 403
        out = first.post("/sign-out", {"csrf": first.csrf_on("/")})
        assert "=null" in out.headers["Set-Cookie"]
        with shared(provider, **SECRET) as second:
            assert second.get("/", Cookie=first.cookie).status == 403
        monkeypatch.setattr(signin, "SESSION_SECONDS", -1)
        first.cookie = None
        sign_in(first, provider, ANN)
        assert first.get("/").status == 403


def test_every_request_needs_a_recent_sign_in(visitor, provider, tmp_path, monkeypatch):
    waiting = Desk(tmp_path).run(SCRIPTS)
    approval, run = waiting.approvals[0].id, f"/runs/{waiting.run}"
    page = f"/approvals/{approval}"
    sign_in(visitor, provider, {"groups": ["staff"]})
    form = {"csrf": visitor.csrf_on(page), "answer": "reject"}
    with monkeypatch.context() as later:
        later.setattr(signin, "RENEW_SECONDS", 0)
        later.setattr(signin, "TRUSTED_SECONDS", 0)
        for path in (page, f"{run}/cancel", f"{run}/resume", f"{run}/changes"):
            assert "needs a recent sign-in" in visitor.post(path, form).text
        assert {visitor.get(path).status for path in ("/", "/waiting", run)} == {401}
        assert sign_in(visitor, provider, {"groups": ["staff"]}, run).status == 303
    assert visitor.csrf_on(page) == form["csrf"]
    with monkeypatch.context() as later:
        later.setattr(signin, "RENEW_SECONDS", 0)
        assert "not on this console's list" in sign_in(visitor, provider, {"groups": []}).text
    assert (visitor.post(page, form).status, answered(approval)) == (403, None)


def test_a_session_that_needs_renewing_can_still_be_signed_out(visitor, provider, monkeypatch):
    sign_in(visitor, provider, ANN)
    form = {"csrf": visitor.csrf_on("/")}
    with monkeypatch.context() as later:
        later.setattr(signin, "TRUSTED_SECONDS", 0)
        assert visitor.post("/sign-out", form).status == 303
    assert visitor.get("/").status == 403


def test_a_form_needs_the_public_origin_and_its_own_sessions_secret(visitor, provider, tmp_path):
    approval = Desk(tmp_path).run(SCRIPTS).approvals[0].id
    page, other = f"/approvals/{approval}", Client(visitor.port, ORIGIN)
    sign_in(visitor, provider, ANN)
    sign_in(other, provider, {"groups": ["staff"]})
    form = {"csrf": visitor.csrf_on(page), "answer": "reject"}
    for origin in (None, "http://remit.example.com", f"http://{visitor.host}"):
        assert visitor.post(page, form, Origin=origin).status == 403
    assert (other.post(page, form).status, answered(approval)) == (403, None)
    assert visitor.post(page, form).status == 303
    given = answered(approval)
    assert (given.by, given.verified) == (
        ANN["email"],
        f"OpenID Connect at {provider.url}, subject 7",
    )


def test_who_may_enter_but_is_no_approver_cannot_answer(visitor, provider, tmp_path):
    fleet = Desk(tmp_path, toml='[approvers]\npost = ["group:support"]')
    approval = fleet.run(SCRIPTS).approvals[0].id
    page = f"/approvals/{approval}"
    sign_in(visitor, provider, ANN)
    with console_here() as private:
        for client, csrf in ((visitor, visitor.csrf_on("/")), (private, private.console.door.csrf)):
            shown = client.get(page)
            assert "You cannot answer this: only group:support" in words(shown)
            assert "for its approvers" in words(client.get("/"))
            assert 'id="answer"' not in shown.text
            assert client.post(page, {"csrf": csrf, "answer": "approve"}).status == 403
    assert answered(approval) is None


def test_an_approver_who_was_removed_meanwhile_cannot_answer(visitor, provider, tmp_path):
    listed = '[approvers]\npost = ["ann@example.com"]'
    approval = Desk(tmp_path, toml=listed).run(SCRIPTS).approvals[0].id
    page = f"/approvals/{approval}"
    sign_in(visitor, provider, ANN)
    Desk(tmp_path, toml=listed.replace("ann", "kim"))
    for answer in ("approve", "reject"):
        refusal = visitor.post(page, {"csrf": visitor.csrf_on("/"), "answer": answer})
        assert (refusal.status, answered(approval)) == (403, None)
    Desk(tmp_path, toml=listed)
    assert visitor.post(page, {"csrf": visitor.csrf_on("/"), "answer": "reject"}).status == 303


@pytest.mark.both_journals
def test_whoever_resumes_cancels_applies_or_undoes_is_recorded(visitor, provider, tmp_path):
    def once_and_again(path, **form):
        seen = re.search(r'name="seen" value="(\w+)"', visitor.get(path).text) if form else None
        form |= {"csrf": visitor.csrf_on("/"), "seen": seen[1] if seen else ""}
        assert [visitor.post(path, form).status for _ in "ab"] == [303, 303]

    def acts(run):
        logged = map(json.loads, command("log", run, "--json").stdout.splitlines())
        lines = [line for line in logged if line["type"] == "act"]
        verified = f"OpenID Connect at {provider.url}, subject 7"
        assert {(line["by"], line["verified"]) for line in lines} == {(ANN["email"], verified)}
        return [line["status"] for line in lines]

    sign_in(visitor, provider, ANN)
    copying = Fixture(tmp_path / "a", {"a": {"tools": "Write", "sandbox": "{workspace: copy}"}})
    run = copying.run({"a": [call("Write", file_path="new.md", content="x"), "Done."]}).run
    for action in ("apply", "undo"):
        once_and_again(f"/runs/{run}/changes", action=action)
    once_and_again(f"/runs/{run}/resume")
    assert acts(run) == ["applied", "undone"]
    assert "Undone by Ann@example.com" in words(visitor.get(f"/runs/{run}"))
    desk = Desk(tmp_path / "b")
    waiting = desk.run(SCRIPTS)
    remit.load(desk.path).reject(waiting.approvals[0].id)
    visitor.post(f"/runs/{waiting.run}/resume", {"csrf": visitor.csrf_on("/")})
    cancelled = desk.run(SCRIPTS).run
    once_and_again(f"/runs/{cancelled}/cancel")
    assert (acts(waiting.run), acts(cancelled)) == (["resumed"], ["cancelled"])
    assert "cancelled by Ann@example.com, in the console" in command("log", cancelled).stdout


def test_a_provider_that_is_down_is_named_as_the_cause(provider):
    with shared(provider) as client:
        provider.shutdown()
        provider.server_close()
        assert "The sign-in failed" in visit(client, "/").text


@pytest.mark.parametrize(
    ("arguments", "env", "said"),
    [
        ([ORIGIN], {}, "needs a list of who may enter"),
        ([ORIGIN, "--allow", " , "], {}, "needs a list of who may enter"),
        ([ORIGIN, "--allow", "*"], {}, "is not a mail address"),
        ([ORIGIN, "--allow", "a@b.c"], {"REMIT_OIDC_CLIENT_SECRET": ""}, "needs sign-in"),
        ([ORIGIN, "--allow", "a@b.c"], {"REMIT_OIDC_ISSUER": "http://id.test"}, "https://"),
        ([ORIGIN, "--allow", "a@b.c"], {"REMIT_SESSION_SECRET": "short"}, "32 characters"),
        (["http://remit.example.com", "--allow", "a@b.c"], {}, "https://"),
        (["", "--allow", "a@b.c"], {}, "https://"),
        ([f"{ORIGIN}/remit", "--allow", "a@b.c"], {}, "no path"),
    ],
)
def test_it_does_not_start_without_sign_in_and_a_list(monkeypatch, arguments, env, said):
    provider = {"REMIT_OIDC_ISSUER": "https://id.test", "REMIT_OIDC_CLIENT_ID": "remit"}
    for name, value in (provider | {"REMIT_OIDC_CLIENT_SECRET": "s"} | env).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(RemitError, match=said):
        invoke("serve", "--public-url", *arguments)


def test_a_private_console_cannot_be_opened_to_other_machines():
    with pytest.raises(RemitError, match="add --public-url"):
        invoke("serve", "--host", "0.0.0.0")


def test_the_public_address_is_spelled_as_a_browser_spells_it(provider):
    assert (
        read_sharing(" HTTPS://Remit.Example.com:443/ ", ["a@b.c"], provider.env).origin == ORIGIN
    )
