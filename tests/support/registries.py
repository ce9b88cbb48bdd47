"""A package index and an npm registry on loopback, and a home folder whose settings name them."""

import base64
import hashlib
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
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
def _versions():
    """For each npm package, its manifests by version."""
    return json.loads((web_projects() / "metadata.json").read_text())


def _link(wheel):
    checksum = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return f'<a href="/wheels/{wheel.name}#sha256={checksum}">{wheel.name}</a>'


class _Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, _, name = unquote(self.path).strip("/").partition("/")
        package, _, file = name.partition("/-/")
        wheels = web_projects() / "wheels"
        if self.headers["Authorization"] not in _LOGINS:
            self._send(401, b"")
        elif kind == "simple":
            start = f"{name.replace('-', '_')}-"
            found = (w for w in wheels.iterdir() if w.name.lower().startswith(start))
            links = map(_link, found)
            self._send(200, "\n".join(links).encode(), "text/html")
        elif kind == "wheels":
            self._send(200, (wheels / name).read_bytes())
        elif file and (tarball := next(web_projects().glob(f"tarballs/*{file}"), None)):
            self._send(200, tarball.read_bytes())
        elif file or not _versions().get(package):
            self._send(404, b"")
        else:
            files = f"http://{self.headers['Host']}/npm/{package}/-/{package.rpartition('/')[2]}"
            versions = {
                number: each | {"dist": each["dist"] | {"tarball": f"{files}-{number}.tgz"}}
                for number, each in _versions()[package].items()
            }
            listed = {"name": package, "dist-tags": {"latest": max(versions)}, "versions": versions}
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
def serving(handler=_Registry):
    """Gives the host and port. Every request to the registry needs the login."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def serving_files(folder):
    with serving(partial(SimpleHTTPRequestHandler, directory=folder)) as place:
        yield f"http://{place}"


def developers_home(home, place, monkeypatch):
    """Make `home` the user's, with settings and logins for the registries at `place`."""
    own = ("PIP_", "UV_", "NPM_", "PNPM_", "XDG_", "COREPACK_", "CARGO_", "PRE_COMMIT", "CI", "GO")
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
