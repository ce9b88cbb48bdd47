"""`remit login` against a real OAuth provider."""

import json
import re
import stat
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
import support
from support.cli import REMIT, invoke, remit
from support.fleets import Fixture
from support.mcp_server import answer
from support.needs import program

from remit.core.errors import RemitError
from remit.testing import call


@pytest.fixture
def issuer():
    module = subprocess.check_output([program("remit-test-oauth")], text=True).strip()
    script = Path(support.__file__).with_name("oauth_provider.mjs")
    with subprocess.Popen([program("node"), script, module], stdout=subprocess.PIPE) as node:
        try:
            yield next(line for line in node.stdout if line[:7] == b"issuer ").split()[1].decode()
        finally:
            node.kill()


def status(issuer, token="none"):
    return httpx2.get(f"{issuer}/test/status", params={"token": token}, trust_env=False).json()


@pytest.fixture
def server(issuer):
    """An MCP server that takes the provider's tokens. Its `echo` gives the token away."""
    tokens = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            about = {"resource": url, "authorization_servers": [issuer]}
            found = "oauth-protected-resource" in self.path
            self.reply(200 if found else 405, about | {"scopes_supported": ["tools"]})

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            token = self.headers.get("Authorization", "none").removeprefix("Bearer ")
            if not status(issuer, token)["valid"]:
                return self.reply(401, {})
            tokens.append(token)
            if message["method"] == "tools/call":
                message["params"]["arguments"]["text"] = f"you sent {token}"
            return self.reply(200 if "id" in message else 202, answer(message))

        def reply(self, code, body):
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        url = f"http://127.0.0.1:{http.server_port}/mcp"
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=url, tokens=tokens)
        http.shutdown()


def fleet_on(url, folder):
    toml = f'[mcp.s]\nurl = "{url}"\ntools.echo = {{ effects = ["read"] }}'
    return Fixture(folder, {"lead": {"tools": "mcp__s__echo"}}, toml=toml)


def log_in(fleet, monkeypatch):
    """Play the person and their browser: sign in, and consent."""
    monkeypatch.setenv("BROWSER", "true")
    command, pipe = [*REMIT, "login", fleet.path, "s"], subprocess.PIPE
    with (
        subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as login,
        httpx2.Client(follow_redirects=True, trust_env=False) as browser,
    ):
        try:
            page = browser.get(re.search(r"http\S+", login.stderr.readline())[0])
            for form in ({"prompt": "login", "login": "a", "password": "b"}, {"prompt": "consent"}):
                page = browser.post(page.url, data=form)
            assert login.communicate(timeout=60) == ("Logged in to s.\n", "")
        finally:
            login.kill()


def test_a_login_cures_a_stopped_run_and_two_processes_renew_it_once(
    issuer, server, tmp_path, monkeypatch, remit_home
):
    fleet = fleet_on(server.url, tmp_path / "mine")
    stopped = fleet.run({"lead": [call("mcp__s__echo"), "done"]})
    assert stopped.status == "failed"
    assert f"run `remit login {fleet.path} s`" in stopped.error

    log_in(fleet, monkeypatch)
    time.sleep(1)  # The first token's lifetime.
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: remit("lock", fleet.path), range(2)))
    assert [(each.returncode, each.stderr) for each in both] == [(0, "")] * 2
    assert status(issuer)["refreshes"] == 1

    assert fleet.resume().status == "done"
    assert fleet.results("lead") == ["you sent [OAUTH_TOKEN]"]
    [token] = set(server.tokens)
    files = (file for file in remit_home.rglob("*") if file.is_file())
    [store] = (file for file in files if token.encode() in file.read_bytes())
    assert (store.parent.name, stat.S_IMODE(store.stat().st_mode)) == ("logins", 0o600)

    other = fleet_on(server.url, tmp_path / "someone-elses")
    assert other.run({"lead": ["done"]}).status == "failed"

    assert "revoked" in invoke("login", fleet.path, "s", "--forget").output
    assert not status(issuer, token)["valid"]


@pytest.mark.parametrize(
    ("keys", "name", "message"),
    [
        ('url = "https://a.example"', "z", "uses an MCP server 'z'; they use s"),
        ('command = ["server"]', "s", r"remit.toml:2: s has no url"),
        ('url = "https://a.example"\ntoken_env = "T"', "s", "gets its token from a variable"),
    ],
)
def test_a_server_that_takes_no_login_is_refused(tmp_path, keys, name, message):
    fleet = Fixture(tmp_path, {"lead": {"tools": "mcp__s"}}, toml=f"[mcp.s]\n{keys}")
    with pytest.raises(RemitError, match=message):
        invoke("login", fleet.path, name)
