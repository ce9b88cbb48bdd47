"""`remit serve`."""

from pathlib import Path
from typing import Annotated

import typer

from remit.cli.output import say, stdout_to_stderr
from remit.cli.worker import hand_over


def serve(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FLEET]...", help="Fleets to show besides those that have run."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 0,
) -> None:
    """Open a web console for approvals, runs, fleets and denials, on this machine only."""
    from remit.console.console import Console
    from remit.console.guard import Keys
    from remit.console.pages.fleets import located
    from remit.console.server import listen, server_for
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle.dispatcher import Dispatcher
    from remit.runtime.options import Options

    fleets = [located(path) for path in paths or ()]
    with listen(port) as listener, open_journal() as journal:
        keys = Keys(listener.getsockname()[1])
        dispatcher = Dispatcher(journal, Options(notify=say), hand_over)
        server = server_for(Console(journal, keys, fleets, dispatcher))
        say("Open this link. Whoever has it can approve calls as you. Ctrl-C stops the console.")
        print(keys.link)
        with stdout_to_stderr():
            server.run([listener])
