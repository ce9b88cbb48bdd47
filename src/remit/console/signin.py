"""The door of a shared console: sign-in with OpenID Connect, and the list of who may enter.

A session is a signed cookie, so any process that has the same secret can serve the next request.
Its form secret also names it in the journal once it is signed out.
"""

import asyncio
import json
import time
from collections.abc import Mapping
from secrets import token_urlsafe
from typing import Any
from urllib.parse import quote

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from remit.console.guard import Visitor, refuse
from remit.console.sharing import CALLBACK, Sharing
from remit.core.errors import RemitError
from remit.core.people import Person
from remit.core.text import one_line
from remit.egress.transport import CheckedTransport
from remit.journal.journal import Journal
from remit.journal.sign_outs import has_signed_out, sign_out
from remit.policy.approvers import is_listed

SESSION_SECONDS = 12 * 3600
# Every request needs the provider's recent word on who the person is. Opening a page asks for that
# again sooner, which leaves time to read it.
TRUSTED_SECONDS = 30 * 60
RENEW_SECONDS = 10 * 60
_TOO_OLD = "Nothing was done: this needs a recent sign-in. Reload the page to renew it."
_SIGN_OUT = "/sign-out"
_SIGNED_OUT = "/signed-out"
# A browser drops a cookie of over 4,096 bytes, and encoding adds a third.
_LARGEST_SESSION = 2800
_LONGEST_WAY_BACK = 300
_SCOPES = "openid email profile"
_FAILURES = (RemitError, AuthlibBaseError, JoseError, httpx2.HTTPError, RuntimeError, ValueError)


class _ProviderTransport(httpx2.AsyncBaseTransport):
    """Each request has its own connection, since Authlib closes the transport after any of them."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        async with CheckedTransport(self._issuer) as transport:
            response = await transport.handle_async_request(request)
            await response.aread()
            return response


class SignIn:
    base = ""

    def __init__(self, sharing: Sharing, journal: Journal) -> None:
        self.routes = [Route(_SIGN_OUT, self._sign_out, methods=["POST"])]
        self._journal = journal
        self._sharing = sharing
        self._provider: Any = OAuth().register(
            "provider",
            client_id=sharing.client_id,
            client_secret=sharing.client_secret,
            server_metadata_url=f"{sharing.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "code_challenge_method": "S256",
                "timeout": 15,
                "trust_env": False,
                "transport": _ProviderTransport(sharing.issuer),
            },
        )

    def around(self, app: ASGIApp) -> ASGIApp:
        sharing = self._sharing
        is_secure = sharing.origin.startswith("https:")
        return SessionMiddleware(
            app,
            # A session of another console or provider is void here, even under the same secret.
            f"{sharing.session_secret} {sharing.origin} {sharing.issuer}",
            # With this prefix, no other host of the domain can set the cookie.
            session_cookie="__Host-remit" if is_secure else "remit",
            max_age=SESSION_SECONDS,
            https_only=is_secure,
        )

    def origin_of(self, request: Request) -> str:
        """The proxy may rewrite `Host`, so no header has a say in it."""
        return self._sharing.origin

    async def admit(self, request: Request) -> Visitor | Response:
        path, session = request.scope["path"], request.session
        is_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
        try:
            if path == CALLBACK and request.method == "GET":
                return await self._finish(request)
            if path == _SIGNED_OUT:
                return refuse(f"You have signed out. To sign in, open {self._sharing.origin}/", 200)
            if visitor := await asyncio.to_thread(self._visitor, session):
                age = time.time() - session["since"]
                if age <= (RENEW_SECONDS if is_page else TRUSTED_SECONDS) or path == _SIGN_OUT:
                    return visitor
                if not is_page:
                    # At this status, a page that updates by itself reloads.
                    return refuse(_TOO_OLD, 401)
                session.clear()
                # The forms in the person's other tabs stay good.
                session["renews"] = {visitor.person.verified: visitor.csrf}
            if is_page:
                return await self._begin(request)
        except _FAILURES as error:
            why = one_line(str(error) or type(error).__name__, 300)
            return refuse(f"The sign-in failed: {why}\nTo try again, open {self._sharing.origin}/")
        return refuse("You are not signed in. Reload the page to sign in.")

    def _visitor(self, session: Mapping[str, Any]) -> Visitor | None:
        if session.get("since", 0) + SESSION_SECONDS < time.time():
            return None
        if has_signed_out(self._journal, session["csrf"]):
            return None
        person = Person(session["name"], session["verified"], tuple(session["groups"]))
        # The list may have changed since this session began.
        allowed = is_listed(person, self._sharing.allowed)
        return Visitor(person, session["csrf"]) if allowed else None

    async def _begin(self, request: Request) -> Response:
        # Some providers refuse a scope that they do not know.
        known = (await self._provider.load_server_metadata()).get("scopes_supported") or ()
        scope = f"{_SCOPES} groups" if "groups" in known else _SCOPES
        callback = self._sharing.origin + CALLBACK
        asked = await self._provider.create_authorization_url(callback, scope=scope)
        query = request.scope["query_string"].decode("latin-1")
        back = quote(request.scope["path"]) + (f"?{query}" if query else "")
        if not back.startswith("/") or len(back) > _LONGEST_WAY_BACK:
            back = "/"
        await self._provider.save_authorize_data(request, redirect_uri=callback, back=back, **asked)
        return RedirectResponse(asked["url"], 303)

    async def _finish(self, request: Request) -> Response:
        provider, session = self._provider, request.session
        begun = await provider.framework.get_state_data(session, request.query_params.get("state"))
        token = await provider.authorize_access_token(request)
        # Authlib puts the claims here only after it has checked the ID token and its nonce.
        if "id_token" not in token:
            raise RemitError("the provider sent no ID token")
        claims = dict(token["userinfo"])
        if "userinfo_endpoint" in provider.server_metadata and {"email", "groups"} - claims.keys():
            claims = _merged(claims, await provider.userinfo(token=token))
        person = _person(claims)
        csrf = session.get("renews", {}).get(person.verified) or token_urlsafe()
        session.clear()
        if not is_listed(person, self._sharing.allowed):
            hint = " Your provider has not verified your address." * person.name.startswith("sub:")
            return refuse(f"{one_line(person.name)} is not on this console's list.{hint}")
        kept = {"name": person.name, "verified": person.verified, "groups": person.groups}
        if len(json.dumps(kept)) > _LARGEST_SESSION:
            raise RemitError("the provider names too many groups; have it send only Remit's")
        session.update(kept, csrf=csrf, since=time.time())
        return RedirectResponse(self._sharing.origin + begun["back"], 303)

    def _sign_out(self, request: Request) -> Response:
        sign_out(self._journal, request.state.visitor.csrf, SESSION_SECONDS)
        request.session.clear()
        return RedirectResponse(_SIGNED_OUT, 303)


def _merged(signed: Mapping[str, Any], fetched: Mapping[str, Any]) -> dict[str, Any]:
    """The ID token's claims win. One source never vouches for the other's address."""
    claims = {**fetched, **signed}
    source = signed if "email" in signed else fetched
    agree = fetched.get("email") == signed.get("email")
    return claims if agree else {**claims, "email_verified": source.get("email_verified")}


def _person(claims: Mapping[str, Any]) -> Person:
    """Many providers let people type any address, so one counts only if it is marked verified."""
    subject, address, groups = claims["sub"], claims.get("email"), claims.get("groups") or []
    is_verified = claims.get("email_verified") in (True, "true")
    is_address = isinstance(address, str) and "@" in address and ":" not in address
    return Person(
        str(address) if is_verified and is_address else f"sub:{subject}",
        f"OpenID Connect at {claims['iss']}, subject {subject}",
        tuple(map(str, groups if isinstance(groups, list) else [groups])),
    )
