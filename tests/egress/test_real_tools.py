"""Real programs work with a credential that they never hold, also behind a company's proxy."""

import base64
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from urllib.parse import quote, urlsplit

import pytest
from support import needs
from support.files import write_tree
from support.networks import TOKEN, Origin, company_proxy, only_loopback
from support.sandboxing import opened, output, sh
from yarl import URL

from remit.tools.mcp.logins import http_client
from remit.tools.web import http as web

pytestmark = pytest.mark.anyio
WAYS, OVER_TLS = ("direct", "behind a company's proxy"), "behind one that is reached over TLS"
WHEEL = "tiny-1.0-py3-none-any.whl"
ISSUE = {"__typename": "Issue", "id": "I_1", "number": 7, "title": "It crashes", "state": "OPEN"}


def wheel():
    files = {
        "tiny.py": "",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "tiny-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def tarball(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def crate(name, more=""):
    return {
        "Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n{more}',
        "src/lib.rs": "",
    }


class Forge:
    """An API, a git server, and registries for Python, npm and Cargo, which all want TOKEN."""

    def __init__(self, repository):
        self.repository, self.wheel = repository, wheel()
        self.tarball = tarball(
            {"package/package.json": '{"name": "@team/tiny", "version": "1.0.0"}'}
        )
        self.crate = tarball({f"tiny-1.0.0/{name}": text for name, text in crate("tiny").items()})

    def __call__(self, heard):
        scheme, _, given = heard.headers.get("authorization", "").partition(" ")
        if (
            base64.b64decode(given).decode().split(":")[1] if scheme == "Basic" else given
        ) != TOKEN:
            return 401, {"WWW-Authenticate": 'Basic realm="forge"'}, b"no"
        as_json, path = {"Content-Type": "application/json"}, urlsplit(heard.target).path
        if path.startswith("/o/r.git/"):
            return self._git(heard, path.removeprefix("/o/r.git"))
        if path == "/api/graphql":
            found = {"repository": {"hasIssuesEnabled": True, "issue": ISSUE}}
            return 200, as_json, json.dumps({"data": found}).encode()
        if path == "/pypi/simple/tiny/":
            link = f"../../files/{WHEEL}#sha256={hashlib.sha256(self.wheel).hexdigest()}"
            return 200, {"Content-Type": "text/html"}, f'<a href="{link}">{WHEEL}</a>'.encode()
        if path.lower() == "/npm/@team%2ftiny":
            url = f"https://{heard.headers['host']}/npm/tiny.tgz"
            dist = {"tarball": url, "shasum": hashlib.sha1(self.tarball).hexdigest()}
            version = {"name": "@team/tiny", "version": "1.0.0", "dist": dist}
            listed = {"name": "@team/tiny", "dist-tags": {"latest": "1.0.0"}}
            return 200, as_json, json.dumps(listed | {"versions": {"1.0.0": version}}).encode()
        files = {f"/pypi/files/{WHEEL}": self.wheel, "/npm/tiny.tgz": self.tarball, "/me": b"ann"}
        cargo = {"dl": f"https://{heard.headers['host']}/cargo/files", "auth-required": True}
        listed = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
        listed["cksum"] = hashlib.sha256(self.crate).hexdigest()
        files |= {
            "/cargo/index/config.json": json.dumps(cargo).encode(),
            "/cargo/index/ti/ny/tiny": json.dumps(listed).encode(),
            "/cargo/files/tiny/1.0.0/download": self.crate,
        }
        return (200, {}, files[path]) if path in files else (404, {}, b"")

    def _git(self, heard, path):
        variables = {
            "GIT_PROJECT_ROOT": str(self.repository),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/.git{path}",
            "QUERY_STRING": urlsplit(heard.target).query,
            "REQUEST_METHOD": heard.method,
            "REMOTE_USER": "ann",
            "CONTENT_TYPE": heard.headers.get("content-type", ""),
        }
        serve = [needs.program("git"), "http-backend"]
        said = subprocess.run(serve, input=heard.body, env=variables, capture_output=True).stdout
        head, _, body = said.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), body


@pytest.fixture(scope="module")
def forge(tmp_path_factory, certificates):
    repository = write_tree(tmp_path_factory.mktemp("forge"), {"README": "from the forge\n"})
    script = "git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a"
    subprocess.run(["sh", "-ec", script], cwd=repository, env={"PATH": os.defpath}, check=True)
    with Origin(Forge(repository), certificates) as origin:
        yield origin


@pytest.fixture(scope="module")
def company(tmp_path_factory, certificates):
    with company_proxy(tmp_path_factory.mktemp("company"), certificates / "ca.pem") as found:
        yield found


@pytest.fixture(params=WAYS)
def via(request, monkeypatch, certificates, forge):
    """What the company's proxy adds to each request. Behind it, no name resolves."""
    forge.heard.clear()
    if request.param == "direct":
        only_loopback(monkeypatch)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))
        return None
    url, authority = request.getfixturevalue("company")
    only_loopback(monkeypatch, names=())
    over_tls = request.param == OVER_TLS
    monkeypatch.setenv("HTTPS_PROXY", url.replace("http:", "https:") if over_tls else url)
    # Libraries find the second of these by themselves.
    monkeypatch.setenv("REQUESTS_CA_BUNDLE" if over_tls else "SSL_CERT_FILE", str(authority))
    return "company"


def folders_of(*programs):
    return [os.path.dirname(os.path.realpath(needs.program(name))) for name in programs]


async def test_gh_curl_and_git_read_and_cannot_write(tmp_path, backend, via, forge, monkeypatch):
    place = f"api.test:{forge.port}"
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
    monkeypatch.setenv("GH_HOST", place)
    grant = {"network": [f"READ {place} as GH_ENTERPRISE_TOKEN"], "env": ["GH_HOST"]}
    async with opened(tmp_path, path=folders_of("pinned-gh"), **grant) as sandbox:
        viewed = "gh issue view 7 -R o/r --json title --jq '.title, $ENV.GH_ENTERPRISE_TOKEN'"
        assert (
            await output(sandbox, viewed) == "It crashes\nremit-placeholder-GH_ENTERPRISE_TOKEN\n"
        )
        for login in ('-H "Authorization: Bearer $T"', '-u "ann:$T"'):
            asked = f"T=$GH_ENTERPRISE_TOKEN; curl -sS {login} https://{place}/me"
            assert await output(sandbox, asked) == "ann"
        cloned = f"cd $TMPDIR; git clone -q https://{place}/o/r.git; cat r/README"
        assert await output(sandbox, cloned) == "from the forge\n"
        for writes in ("gh issue close 7 -R o/r", "git -C $TMPDIR/r push -q origin HEAD:other"):
            refused = await sh(sandbox, writes)
            assert refused.exit_code and "sandbox.network does not allow POST" in refused.output
    assert {heard.headers.get("via") for heard in forge.heard} == {via}
    assert not any(b"mutation" in heard.body for heard in forge.heard)
    assert "POST /o/r.git/git-receive-pack" not in forge.lines


async def test_installs_use_the_users_logins(tmp_path, backend, via, forge):
    place = f"api.test:{forge.port}"
    index, registry = f"https://{place}/pypi/simple", f"https://{place}/npm/"
    with_login = index.replace("//", f"//ann:{quote(TOKEN, safe='')}@")
    settings = {
        ".config/pip/pip.conf": f"[global]\nindex-url = {with_login}\n",
        ".npmrc": f"registry={registry}\n{registry.removeprefix('https:')}:_authToken={TOKEN}\n",
    }
    write_tree(tmp_path / "home", settings)
    path = [os.path.dirname(sys.executable), *folders_of("pinned-uv")]
    async with opened(tmp_path, network=["package-registries"], path=path) as sandbox:
        script = f"""set -e; cd $TMPDIR
            python -m pip install -q --disable-pip-version-check -i {index} -t by-pip tiny
            uv pip install -q -i {index} --target by-uv tiny
            npm install --silent --no-update-notifier --registry {registry} @team/tiny
            ls by-pip/tiny.py by-uv/tiny.py node_modules/@team/tiny/package.json
            curl -sS https://{place}/me; ! grep -rqs 7c1e9b $TMPDIR $HOME/.npmrc <(env)"""
        said = await output(sandbox, script)
    # The host's other paths can be read, but get no login.
    assert said.endswith("tiny/package.json\nno"), said
    assert {heard.headers.get("via") for heard in forge.heard} == {via}


async def test_pnpm_finds_the_users_registry_and_login(tmp_path, backend, via, forge):
    registry = f"//api.test:{forge.port}/npm/"
    settings = f"registry=https:{registry}\n{registry}:_authToken={TOKEN}\n"
    write_tree(tmp_path, {"home/.npmrc": settings, "workspace/package.json": "{}"})
    needs.program("pnpm")
    async with opened(tmp_path, network=["package-registries"]) as sandbox:
        adding = "pnpm add --config.update-notifier=false @team/tiny@1.0.0"
        said = await output(sandbox, f"{adding} && cat node_modules/@team/tiny/* ~/.npmrc")
    assert '"version": "1.0.0"' in said and TOKEN not in said
    assert {heard.headers.get("via") for heard in forge.heard} == {via}


async def test_cargo_fetches_from_a_registry_that_wants_a_token(tmp_path, via, forge, monkeypatch):
    index = f"sparse+https://api.test:{forge.port}/cargo/index/"
    monkeypatch.setenv("CARGO_REGISTRIES_MY_OWN_INDEX", index)
    monkeypatch.setenv("CARGO_REGISTRIES_MY_OWN_TOKEN", f"Bearer {TOKEN}")
    needed = '[dependencies]\ntiny = { version = "1", registry = "my-own" }'
    write_tree(tmp_path / "workspace", crate("app", needed))
    needs.program("cargo")
    grant = {"network": ["package-registries"], "env": ["CARGO_REGISTRIES_MY_OWN_INDEX"]}
    async with opened(tmp_path, **grant) as sandbox:
        said = await output(sandbox, "cargo fetch && env")
    assert "Downloaded tiny v1.0.0" in said and TOKEN not in said


@pytest.mark.parametrize("via", [*WAYS, OVER_TLS], indirect=True)
async def test_webfetch_and_remote_mcp_take_the_same_way(via, forge):
    url, login = f"https://api.test:{forge.port}/me", {"Authorization": f"Bearer {TOKEN}"}
    assert (await web.get(URL(url), login, public_only=False)).body == b"ann"
    async with http_client(url) as client:
        assert (await client.get(url, headers=login)).text == "ann"
    assert [heard.headers.get("via") for heard in forge.heard] == [via] * 2


@pytest.mark.parametrize("via", [*WAYS, OVER_TLS], indirect=True)
async def test_a_host_that_needs_no_inspection_is_tunnelled(tmp_path, backend, via, forge):
    async with opened(tmp_path, network=["api.test"]) as sandbox:
        said = await output(sandbox, f"curl -sSv https://api.test:{forge.port}/me")
    assert ("issuer: CN=mitmproxy" if via else "issuer: CN=test ca") in said
    assert [heard.headers.get("via") for heard in forge.heard] == [via]


@pytest.mark.parametrize("host", ["localhost", "api.test"])
async def test_psql_reaches_its_one_port(tmp_path, backend, postgres, monkeypatch, host):
    """A program that knows no proxy would not use the company's either."""
    needs.program("psql")
    only_loopback(monkeypatch)
    monkeypatch.setenv("HTTPS_PROXY", "http://other.test:1")
    port = urlsplit(postgres).port
    ask = f"psql -h {host} -U remit -Atc 'select 6 * 7' postgres -p"
    with Origin() as other:
        async with opened(
            tmp_path, network=[f"{host}:{port}"], read=["/etc/postgresql"]
        ) as sandbox:
            assert await output(sandbox, f"{ask} {port}") == "42\n"
            assert "Connection refused" in (await sh(sandbox, f"{ask} {other.port}")).output
        async with opened(tmp_path, network=[f"{host}:{other.port}"]) as sandbox:
            assert "Connection refused" in (await sh(sandbox, f"{ask} {port}")).output
    assert other.heard == []
