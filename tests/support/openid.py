"""An OpenID provider on loopback that signs in whomever a test names, and can spoil its tokens."""

import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from joserfc import jwt
from joserfc.jwk import ECKey

from support.loopback import LoopbackServer

CLIENT_ID = "remit"


def new_key():
    return ECKey.generate_key("P-256", {"kid": "only"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, self.server.url
        endpoints = {f"{n}_endpoint": f"{url}/{n}" for n in ("authorization", "token", "userinfo")}
        metadata = {"issuer": url, "jwks_uri": f"{url}/keys", **endpoints}
        metadata["id_token_signing_alg_values_supported"] = ["ES256"]
        pages = {
            "/.well-known/openid-configuration": metadata,
            "/keys": {"keys": [provider.published.as_dict(private=False)]},
            "/userinfo": {"sub": "7", **provider.userinfo},
        }
        self._send(pages[self.path])

    def do_POST(self):
        provider, now = self.server, int(time.time())
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"iss": provider.url, "aud": CLIENT_ID, "sub": "7", "iat": now, "exp": now + 60}
        token = jwt.encode({"alg": "ES256", "kid": "only"}, claims | provider.claims, provider.key)
        self._send({"access_token": "a", "token_type": "Bearer", "id_token": token})

    def _send(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@contextmanager
def openid_provider():
    """Its next ID token holds `claims`, and is signed with `key`. `env` configures a console."""
    with LoopbackServer(_Handler) as provider:
        provider.key = provider.published = new_key()
        provider.claims, provider.userinfo = {}, {}
        provider.env = {
            "REMIT_OIDC_ISSUER": provider.url,
            "REMIT_OIDC_CLIENT_ID": CLIENT_ID,
            "REMIT_OIDC_CLIENT_SECRET": "the client's secret",
        }
        yield provider
