"""triage-desk as a standing service, by settings alone.

A real Gitea holds the issues, sends the webhooks and is the OpenID provider. The console is behind
a TLS proxy, and people reach it in Chromium. Only the model is scripted.
"""

import json
import re
import shutil
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect
from support.browsers import chromium
from support.cli import remit
from support.consoles import remit_serve
from support.examples import EXAMPLES, point_triage_desk
from support.gitea import PASSWORD, gitea_server
from support.loopback import LoopbackServer
from support.model_server import MODEL, ModelServer, calls, offered, results, text
from support.services import eventually, free_port
from support.tls_proxy import tls_proxy
from support.with_settings import open_journal

pytestmark = pytest.mark.xdist_group("browser")
SECRET = "a-webhook-secret-0123456789"
REPLY = "Thanks. Which version are you on?"
ISSUES = "/repos/admin/app/issues"
PATIENCE_MS = 60_000


def script(body):
    if "triager" in offered(body):
        return text("Replied.") if results(body) else calls(("triager", {"brief": {"issue": 1}}))
    steps = [("read_issue", {"issue": 1}), ("post_reply", {"issue": 1, "body": REPLY})]
    return calls(steps[len(results(body))]) if len(results(body)) < 2 else text("A bug report.")


class Listener(BaseHTTPRequestHandler):
    """Keeps the last request to each path: a copy of the delivery, and a notice."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.heard[self.path] = (dict(self.headers), body)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def prepared(gitea, origin, hooks):
    """Ann is in the team `acme:support`, and Bob only in `acme`. Returns the service's keys."""
    for name in ("ann", "bob", "eve"):
        gitea.add_user(name)
    gitea.api("POST", "/orgs", username="acme")
    for team, member in (("support", "ann"), ("sales", "bob")):
        made = gitea.api("POST", "/orgs/acme/teams", name=team, units_map={"repo.code": "read"})
        gitea.api("PUT", f"/teams/{made['id']}/members/{member}")
    gitea.api("POST", "/user/repos", name="app")
    for url in hooks:
        config = {"url": url, "content_type": "json", "secret": SECRET}
        hook = {"type": "gitea", "active": True, "events": ["issues"], "config": config}
        gitea.api("POST", "/repos/admin/app/hooks", **hook)
    client = {
        "name": "Remit",
        "confidential_client": True,
        "redirect_uris": [f"{origin}/signed-in"],
    }
    client = gitea.api("POST", "/user/applications/oauth2", **client)
    token = gitea.api("POST", "/users/admin/tokens", name="remit", scopes=["write:issue"])
    return {
        "REMIT_OIDC_ISSUER": gitea.url,
        "REMIT_OIDC_CLIENT_ID": client["client_id"],
        "REMIT_OIDC_CLIENT_SECRET": client["client_secret"],
        "HOOK_SECRET": SECRET,
        "GITHUB_API_URL": f"{gitea.url}/api/v1",
        "GITHUB_REPOSITORY": "admin/app",
        "GITHUB_TOKEN": token["sha1"],
    }


@pytest.fixture
def service(tmp_path):
    fleet = shutil.copytree(EXAMPLES / "triage-desk", tmp_path / "triage-desk")
    settings = (fleet / "remit.toml").read_text()
    approvers = '[approvers]\npost_reply = ["group:acme:support"]\n'
    (fleet / "remit.toml").write_text(f'model = "{MODEL}"\n{settings}\n{approvers}')
    port, public_port = free_port(), free_port()
    origin, hook = f"https://127.0.0.1:{public_port}", "/hooks/triage-desk/issues"
    with ExitStack() as stack:
        gitea, model = stack.enter_context(gitea_server()), stack.enter_context(ModelServer(script))
        listener = stack.enter_context(LoopbackServer(Listener))
        listener.heard = {}
        point_triage_desk(fleet, gitea.url)
        env = prepared(gitea, origin, [origin + hook, f"{listener.url}/copy"]) | model.env
        env["REMIT_NOTIFY"] = listener.url.replace("http", "json") + "/notice"
        flags = ("--triggers", "--port", port, "--public-url", origin, "--allow", "group:acme")
        stack.enter_context(remit_serve(fleet, *flags, env=env))
        stack.enter_context(tls_proxy(tmp_path, public_port, port))
        yield SimpleNamespace(
            gitea=gitea,
            origin=origin,
            hook=f"http://127.0.0.1:{port}{hook}",
            heard=lambda path: eventually(lambda: listener.heard.get(path), what=path),
            browser=stack.enter_context(chromium()),
        )


def signed_in(service, name, link):
    context = service.browser.new_context(ignore_https_errors=True)
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.goto(link)
    page.locator("#user_name").fill(name)
    page.locator("#password").fill(PASSWORD)
    page.locator("#password").press("Enter")
    page.locator("#authorize-app").click()
    page.wait_for_url(f"{service.origin}/**")
    return page


def test_an_issue_is_answered_once_by_a_listed_person_and_by_nobody_else(service):
    gitea = service.gitea
    gitea.api("POST", ISSUES, title="Export crashes", body="It closes the app.")
    link = re.search(r"https://\S+", json.loads(service.heard("/notice")[1])["message"])[0]
    approval = link.rpartition("/")[2]

    headers, body = service.heard("/copy")
    signed = {name: value for name, value in headers.items() if name.lower().startswith("x-")}
    forged = httpx2.post(service.hook, content=body.replace(b"Export", b"Import"), headers=signed)
    replayed = httpx2.post(service.hook, content=body, headers=signed)
    assert (forged.status_code, replayed.status_code, replayed.json()["repeat"]) == (401, 200, True)

    claimed = remit("approve", approval, "--by", "ann@example.com")
    assert claimed.returncode == 2 and "has not signed in" in claimed.stderr
    eve = signed_in(service, "eve", link)
    assert "eve@example.com is not on this console's list" in eve.inner_text("body")
    bob = signed_in(service, "bob", link)
    expect(bob.locator("#not-yours")).to_contain_text("only group:acme:support")
    form = {"csrf": bob.locator("[name=csrf]").first.input_value(), "answer": "approve"}
    tried = bob.request.post(link, form=form, headers={"Origin": service.origin})
    assert tried.status == 403 and "bob@example.com cannot answer" in tried.text()
    assert gitea.api("GET", f"{ISSUES}/1/comments") == []

    ann = signed_in(service, "ann", link)
    expect(ann.get_by_role("region", name="The call")).to_contain_text(REPLY)
    ann.get_by_role("button", name="Approve").dblclick()
    expect(ann.locator("#status")).to_have_text("done", timeout=PATIENCE_MS)
    assert [each["body"] for each in gitea.api("GET", f"{ISSUES}/1/comments")] == [REPLY]
    ann.get_by_role("button", name="Sign out").click()
    ann.wait_for_url("**/signed-out")
    assert ann.request.get(link).status == 403

    with open_journal() as journal:
        (run,) = journal.runs.latest(10)
        (post,) = (c for c in journal.record(run.id).calls.values() if c.call.tool == "post_reply")
    ((source, payload),) = run.request.inputs
    assert (run.id, run.request.trigger) == (replayed.json()["run"], "issues")
    assert re.fullmatch(r"webhook issues: issues.opened, delivery [\w-]{36}", source)
    assert json.loads(payload)["issue"]["title"] == "Export crashes"
    assert (post.started.approval, post.answered.by) == (approval, "ann@example.com")
    assert post.answered.verified.startswith(f"OpenID Connect at {gitea.url}, subject ")
