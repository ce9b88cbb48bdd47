"""What every request must show before any page sees it.

A door says who is let in: `Keys` for a private console, and `signin.SignIn` for a shared one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hmac import compare_digest
from secrets import token_hex, token_urlsafe
from typing import NamedTuple, Protocol
from urllib.parse import parse_qsl

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.core.people import Person
from remit.runtime.lifecycle.people import current_user

LOOPBACK = "127.0.0.1"
LONGEST_FORM = 256 * 1024
_READS = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    # With no-referrer, a browser would post the console's own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NO_TOKEN = "Open the link that `remit serve` printed when it started."
_MOVE_ON = (
    '<!doctype html><meta name="referrer" content="no-referrer"><link rel="icon" '
    'href="{home}static/icon.svg"><meta http-equiv="refresh" content="0; url={home}">'
    '<title>Remit</title><a href="{home}">Open the console</a>'
)


class Visitor(NamedTuple):
    """`csrf` is the secret that this person's forms must hold."""

    person: Person
    csrf: str


class Door(Protocol):
    @property
    def base(self) -> str:
        """The path under which the pages live."""

    @property
    def routes(self) -> Sequence[Route]:
        """The door's own pages, which are guarded like all others."""

    def around(self, app: ASGIApp) -> ASGIApp:
        """`app`, inside whatever must see a request before the guard does."""

    def origin_of(self, request: Request) -> str | None:
        """That of the console's own pages. None if the request is for another host."""

    async def admit(self, request: Request) -> Visitor | Response:
        """Who made the request, or else the response to it."""


@dataclass(frozen=True, slots=True)
class Keys:
    """The secrets of a private console. They are never stored, so they end with its process.

    A browser sends a cookie to every port of its host. So the pages live under a random path, and
    the cookie is bound to that path: another server on this machine cannot make a browser ask for
    it.
    """

    port: int
    token: str = field(default_factory=token_urlsafe, repr=False)
    csrf: str = field(default_factory=token_urlsafe, repr=False)
    place: str = field(default_factory=lambda: token_hex(12), repr=False)

    @property
    def link(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/?token={self.token}"

    @property
    def base(self) -> str:
        return f"/{self.place}"

    @property
    def cookie(self) -> str:
        """A name that another port cannot guess, and so cannot overwrite."""
        return f"remit-{self.place}"

    @property
    def routes(self) -> Sequence[Route]:
        return ()

    def around(self, app: ASGIApp) -> ASGIApp:
        return app

    def origin_of(self, request: Request) -> str | None:
        ports = [f":{self.port}", *([""] if self.port == 80 else [])]
        hosts = {name + port for name in (LOOPBACK, "localhost") for port in ports}
        host = request.headers.get("host", "").lower()
        return f"http://{host}" if host in hosts else None

    async def admit(self, request: Request) -> Visitor | Response:
        if request.method in _READS and _same(request.query_params.get("token", ""), self.token):
            return self._welcome(request)
        inside = _same(request.scope["path"][: len(self.base) + 1], f"{self.base}/")
        if not (_same(request.cookies.get(self.cookie, ""), self.token) and inside):
            return refuse(_NO_TOKEN)
        return Visitor(current_user(), self.csrf)

    def _welcome(self, request: Request) -> Response:
        """Moving on takes the token out of the address bar, the Back list and any Referer."""
        response: Response = RedirectResponse(f"{self.base}/", 303)
        # A browser sends no strict cookie along a redirect that another site began.
        if request.headers.get("sec-fetch-site") == "cross-site":
            response = HTMLResponse(_MOVE_ON.format(home=f"{self.base}/"))
        response.set_cookie(
            self.cookie, self.token, path=f"{self.base}/", httponly=True, samesite="strict"
        )
        return response


class Guard:
    """Wraps all pages. They find `request.state.visitor`, and a checked `request.state.form`."""

    def __init__(self, app: ASGIApp, door: Door) -> None:
        self._app = app
        self._door = door

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            instead = await self._intercept(Request(scope, receive))
            scope["root_path"] = self._door.base
            await (instead or self._app)(scope, receive, send_with_headers)

    async def _intercept(self, request: Request) -> Response | None:
        reads, origin = request.method in _READS, request.headers.get("origin")
        if not (own := self._door.origin_of(request)):
            return refuse(f"The console answers only at {LOOPBACK} or localhost, on its own port.")
        if origin != own and not (reads and origin is None):
            return refuse("The request did not come from a page of the console.")
        visitor = await self._door.admit(request)
        if isinstance(visitor, Response):
            return visitor
        request.state.visitor = visitor
        return None if reads else await _read_form(request, visitor.csrf)


async def _read_form(request: Request, csrf: str) -> Response | None:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LONGEST_FORM:
                return refuse(f"The form is over {LONGEST_FORM // 1024} KB; shorten it.", 413)
    except ClientDisconnect:
        return refuse("The form was cut off.", 400)
    form = dict(parse_qsl(body.decode(errors="replace")))
    if not _same(form.get("csrf", ""), csrf):
        return refuse("The form is not one of this console's. Reload its page.")
    request.state.form = form
    return None


def _same(given: str, secret: str) -> bool:
    return compare_digest(given.encode(errors="replace"), secret.encode())


def refuse(reason: str, status: int = 403) -> Response:
    return PlainTextResponse(reason + "\n", status)
