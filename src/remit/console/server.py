"""Serving the console over HTTP."""

import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from remit.console.app import build_app
from remit.console.console import Console
from remit.console.guard import LOOPBACK
from remit.core.errors import RemitError


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    """Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        why = str(error.strerror).partition(" (")[0]
        raise RemitError(
            f"cannot listen on port {port} of {host} ({why}); choose another with --port or --host"
        ) from None
    # Connections inherit this. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(
    console: Console, around: Callable[[ASGIApp], ASGIApp] | None = None
) -> uvicorn.Server:
    """`around` puts something in front of the console, and so outside its guard."""
    app = build_app(console)
    # An access log would hold the token.
    config = uvicorn.Config(
        around(app) if around else app,
        loop="asyncio",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
