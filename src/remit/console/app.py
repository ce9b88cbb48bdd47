"""The console's routes, behind its guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from importlib.resources import files

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from remit.console.console import Console
from remit.console.guard import Guard
from remit.console.pages import approval, changes, conversation, denials, fleets, inbox, run, runs
from remit.core.errors import RemitError
from remit.journal.database import JournalError

_STATIC = {
    "console.css": "text/css",
    "answering.js": "text/javascript",
    "live.js": "text/javascript",
    "controls.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


def build_app(console: Console) -> ASGIApp:
    """Starlette runs each page that is a plain function in a thread, so those may block."""

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await console.dispatcher.close()

    routes = [
        Route("/", partial(inbox.inbox, console)),
        Route("/waiting", partial(console.page, name="waiting")),
        Route("/approvals/{approval}", partial(approval.detail, console)),
        Route("/approvals/{approval}", partial(approval.answer, console), methods=["POST"]),
        Route("/runs", partial(runs.listing, console)),
        Route("/runs/{run}", partial(run.detail, console)),
        Route("/runs/{run}/conversation", partial(conversation.detail, console)),
        Route("/runs/{run}/cancel", partial(run.cancel, console), methods=["POST"]),
        Route("/runs/{run}/resume", partial(run.resume, console), methods=["POST"]),
        Route("/runs/{run}/calls/{call}", partial(run.call, console)),
        Route("/runs/{run}/calls/{call}/images/{index:int}", partial(run.image, console)),
        Route("/runs/{run}/changes", partial(changes.detail, console)),
        Route("/runs/{run}/changes", partial(changes.act, console), methods=["POST"]),
        Route("/fleets", partial(fleets.listing, console)),
        Route("/fleets/{fleet}", partial(fleets.detail, console)),
        Route("/denials", partial(denials.denials, console)),
        Route("/denials/calls", partial(denials.calls, console)),
        *console.door.routes,
        *(_static(name, kind) for name, kind in _STATIC.items()),
    ]
    handlers = dict.fromkeys((HTTPException, RemitError), partial(_error, console))
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)
    # Such a redirect would be built from `Host`, which a proxy may have rewritten.
    app.router.redirect_slashes = False
    return console.door.around(Guard(app, console.door))


def _static(name: str, kind: str) -> Route:
    """Read now, so that no request ever names a file."""
    content = (files("remit.console") / "static" / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, media_type=kind)

    return Route(f"/static/{name}", send)


def _error(console: Console, request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status, message = 503 if isinstance(error, JournalError) else 404, str(error)
    heading = HTTPStatus(status).phrase
    response = console.render(request, "error", waiting=0, heading=heading, message=message)
    response.status_code = status
    return response
