"""Servers on loopback for the tests of `sandbox.network`. Every name under .test leads to them."""

import os
import re
import socket
import ssl
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from support import needs, services
from support.loopback import LoopbackServer

TOKEN = "dummy-token/7c1e9b+40a5d2"
NAMES = ("api.test", "other.test", "localhost")
# It sends every name to loopback, so the company's proxy can reach nothing else.
_ONLY_LOOPBACK = """
import socket
socket.getaddrinfo = lambda host, port, *_, **__: [(2, 1, 6, "", ("127.0.0.1", port))]
def request(flow):
    flow.request.headers["Via"] = "company"
"""


def make_certificates(folder):
    """`folder` gets ca.pem, and server.pem and server.key for NAMES."""
    new = [needs.program("openssl"), "req", "-x509", "-newkey", "ec", "-nodes", "-days", "2"]
    new += ["-pkeyopt", "ec_paramgen_curve:P-256", "-config", os.devnull]
    names = ",".join([*(f"DNS:{name}" for name in NAMES), "IP:127.0.0.1"])
    for name, extensions, signing in (
        ("ca", ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"], []),
        ("server", [f"subjectAltName={names}"], ["-CA", "ca.pem", "-CAkey", "ca.key"]),
    ):
        files = ["-subj", f"/CN=test {name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        added = [word for extension in extensions for word in ("-addext", extension)]
        subprocess.run(
            [*new, *files, *added, *signing], cwd=folder, check=True, capture_output=True
        )
    return folder


def only_loopback(monkeypatch, names=NAMES):
    """No other name resolves, and none of the machine's settings for packages or TLS is left."""

    def resolve(host, port, *arguments, **options):
        if host not in (*names, "127.0.0.1"):
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    settings = r"(pip|uv|p?npm|cargo|xdg)_|netrc|no_proxy|.*(_ca_bundle|_ca_certs|cert_dir)"
    for name in [name for name in os.environ if re.match(settings, name, re.IGNORECASE)]:
        monkeypatch.delenv(name)


@dataclass
class Heard:
    method: str
    target: str
    headers: dict
    body: bytes


class Origin(LoopbackServer):
    """`answer` takes a Heard, and gives the status, the headers and the body or its chunks."""

    def __init__(self, answer=lambda heard: (200, {}, b"fine"), certificates=None):
        super().__init__(_Handler)
        self.answer, self.heard, self.port = answer, [], self.server_port
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    @property
    def lines(self):
        return [f"{heard.method} {heard.target}" for heard in self.heard]

    def handle_error(self, *arguments):
        pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        while "transfer-encoding" in headers:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        self.server.heard.append(heard := Heard(self.command, self.path, headers, body))
        status, headers, body = self.server.answer(heard)
        self.send_response(status)
        if isinstance(body, bytes):
            headers, body = {"Content-Length": len(body), **headers}, [body]
        else:
            headers = {"Connection": "close", **headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in body if self.command != "HEAD" else ():
            self.wfile.write(chunk)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def company_proxy(folder, trusted):
    """mitmproxy, which wants a password and opens all TLS. Yields its URL and its CA's file."""
    port = services.free_port()
    (folder / "addon.py").write_text(_ONLY_LOOPBACK)
    command = [needs.program("mitmdump"), "--listen-host", "127.0.0.1", "-p", str(port)]
    command += ["-s", folder / "addon.py", "--proxyauth", "staff:p@ss"]
    for setting in (
        *(f"confdir={folder}", f"ssl_verify_upstream_trusted_ca={trusted}"),
        *("connection_strategy=lazy", "upstream_cert=false"),
    ):
        command += ["--set", setting]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with services.running(command, env={"HOME": str(folder)}):
        services.eventually(listens, what="mitmproxy")
        yield f"http://staff:p%40ss@127.0.0.1:{port}", folder / "mitmproxy-ca-cert.pem"
