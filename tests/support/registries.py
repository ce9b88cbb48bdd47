"""A package index and an npm registry on loopback, and a home folder whose settings name them."""

import base64
import hashlib
import json
import os
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from support import needs
from support.files import write_tree

TOKEN = "dummy-registry-token-77c1"
_LOGINS = (f"Bearer {TOKEN}", f"Basic {base64.b64encode(f'dev:{TOKEN}'.encode()).decode()}")


@cache
def web_projects():
    """The folder that `.ci/tools/web.sh` fills."""
    return Path(subprocess.check_output([needs.program("remit-test-web")], text=True).strip())


@cache
def _manifests():
    found = {}
    for path in (web_projects() / "tarballs").iterdir():
        with tarfile.open(path) as tar:
            manifest = json.load(tar.extractfile("package/package.json"))
        digest = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
        found[manifest["name"]] = manifest, path, f"sha512-{digest}"
    return found


class _Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, _, name = unquote(self.path).strip("/").partition("/")
        package, _, file = name.partition("/-/")
        wheels = web_projects() / "wheels"
        if self.headers["Authorization"] not in _LOGINS:
            self._send(401, b"")
        elif kind == "simple":
            links = (f'<a href="/wheels/{w.name}">{w.name}</a>' for w in wheels.glob(f"{name}-*"))
            self._send(200, "\n".join(links).encode(), "text/html")
        elif kind == "wheels":
            self._send(200, (wheels / name).read_bytes())
        elif package not in _manifests():
            self._send(404, b"")
        elif file:
            self._send(200, _manifests()[package][1].read_bytes())
        else:
            manifest, _, integrity = _manifests()[package]
            version, last = manifest["version"], package.rpartition("/")[2]
            url = f"http://{self.headers['Host']}/npm/{package}/-/{last}-{version}.tgz"
            versions = {version: manifest | {"dist": {"tarball": url, "integrity": integrity}}}
            listed = {"name": package, "dist-tags": {"latest": version}, "versions": versions}
            self._send(200, json.dumps(listed).encode(), "application/json")

    do_HEAD = do_GET

    def _send(self, status, body, kind="application/octet-stream"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """Gives the host and port. Every request needs the login."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Registry) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def developers_home(home, place, monkeypatch):
    """Make `home` the user's, with settings and logins for the registries at `place`."""
    own = ("PIP_", "UV_", "NPM_", "PNPM_", "XDG_", "COREPACK_", "CARGO_", "PRE_COMMIT", "CI")
    for name in [name for name in os.environ if name.upper().startswith(own)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    index = f"http://dev:{TOKEN}@{place}/simple"
    files = {
        ".config/pip/pip.conf": f"[global]\nindex-url = {index}\n"
        "disable-pip-version-check = true\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{index}"\ndefault = true\n',
        ".npmrc": f"registry=http://{place}/npm/\n//{place}/npm/:_authToken={TOKEN}\n"
        "audit=false\nupdate-notifier=false\n",
        ".gitconfig": "[user]\nname = Dev\nemail = dev@example.com\n",
    }
    return write_tree(home, files)


def in_shell(folder, command):
    done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
