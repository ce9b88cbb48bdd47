"""`remit serve`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import say, stdout_to_stderr
from remit.cli.parameters import load_and_warn
from remit.cli.worker import hand_over
from remit.core.errors import RemitError
from remit.core.settings import read_settings

if TYPE_CHECKING:
    from remit.console.guard import Door
    from remit.console.sharing import Sharing
    from remit.journal.journal import Journal


def serve(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FLEET]...", help="Fleets to show besides those that have run."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 0,
    public_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Share the console at this address of your TLS proxy."),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="WHO", help="Who may sign in: an address, *@DOMAIN or group:NAME."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Where a shared console listens. Default: 127.0.0.1."),
    ] = None,
    triggers: Annotated[
        bool, typer.Option("--triggers", help="Also start the fleets from webhooks and schedules.")
    ] = False,
    runs: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many runs to carry out at once.")
    ] = 16,
) -> None:
    """Open a web console for approvals, runs, fleets and denials. By default it is yours alone."""
    from remit.cli.progress import tell
    from remit.console.console import Console
    from remit.console.guard import LOOPBACK
    from remit.console.pages.fleets import located
    from remit.console.server import listen, server_for
    from remit.console.sharing import read_sharing
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle.dispatcher import Dispatcher
    from remit.runtime.options import Options

    if public_url is None and (allow or host):
        raise RemitError("--allow and --host are for a shared console; add --public-url")
    settings, sharing = read_settings(), None
    if public_url is not None:
        sharing = read_sharing(public_url, allow or (), settings.environment)
        settings = replace(settings, public_url=sharing.origin)
    fleets = [load_and_warn(path) if triggers else located(path) for path in paths or ()]
    with listen(port, host or LOOPBACK) as listener, open_journal(settings) as journal:
        served = fleets if triggers else ()
        dispatcher = Dispatcher(journal, Options(notify=tell), hand_over, served, most=runs)
        around = None
        if triggers:
            from remit.serving.triggers.service import TriggerService

            around = TriggerService(journal, fleets, dispatcher, tell).around
        door, link = _door(journal, sharing, *listener.getsockname()[:2])
        server = server_for(Console(journal, door, fleets, dispatcher), around)
        print(link)
        with stdout_to_stderr():
            server.run([listener])


def _door(
    journal: "Journal", sharing: "Sharing | None", address: str, port: int
) -> tuple["Door", str]:
    """Who is let in, and the link that leads there."""
    from remit.console.guard import Keys

    if sharing:
        from remit.console.signin import SignIn

        say(f"Point your proxy at port {port} of {address}. Ctrl-C stops the console.")
        return SignIn(sharing, journal), f"{sharing.origin}/"
    say("Open this link. Whoever has it can approve calls as you. Ctrl-C stops the console.")
    keys = Keys(port)
    return keys, keys.link
