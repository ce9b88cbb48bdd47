"""`remit login`."""

from typing import Annotated

import typer

from remit.cli.parameters import FleetPath
from remit.core.errors import RemitError
from remit.core.settings import read_settings


def login(
    path: FleetPath,
    server: Annotated[str, typer.Argument(metavar="SERVER", help="Its name in remit.toml.")],
    forget: Annotated[bool, typer.Option("--forget", help="Log out instead.")] = False,
) -> None:
    """Log in to a fleet's MCP server with OAuth, in your browser."""
    import asyncio

    from remit.check.locking import lockable, servers_of
    from remit.tools.mcp.logins import Login

    servers = servers_of(lockable(path), read_settings())
    if server not in servers:
        used = ", ".join(sorted(servers)) or "none"
        raise RemitError(f"no agent of {path} uses an MCP server '{server}'; they use {used}")
    found, places = servers[server]
    if found.url is None:
        raise RemitError(f"{found.at}: {server} has no url; give a command its key in sandbox.env")
    stored = Login(found, places.state)
    if forget:
        revoked = asyncio.run(stored.log_out())
        print(f"Logged out of {server}." + " Its provider has revoked the tokens." * revoked)
    elif found.sends_authorization:
        raise RemitError(f"{found.at}: {server} gets its token from a variable; remove that first")
    else:
        asyncio.run(stored.log_in())
        print(f"Logged in to {server}.")
