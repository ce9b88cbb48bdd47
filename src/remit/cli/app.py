"""The `remit` command. Each command imports what it needs when it runs, so start-up is quick."""

import os
import sys
from importlib import import_module

import typer

from remit.cli.output import BAD_USAGE, FAILED, INTERRUPTED, prepare_streams, say
from remit.core.errors import RemitError

# Panel of --help, module in this package, and its commands.
COMMANDS = (
    ("Run", "init", ["init"]),
    ("Run", "adopt", ["adopt"]),
    ("Run", "run", ["run", "resume", "cancel"]),
    ("Run", "chat", ["chat"]),
    ("Run", "exec", ["exec"]),
    ("Run", "launch", ["launch"]),
    ("Approve", "approvals", ["approvals", "approve", "reject", "answer"]),
    ("Before a run", "check", ["check", "lock"]),
    ("Before a run", "login", ["login"]),
    ("Before a run", "eval", ["eval"]),
    ("Before a run", "doctor", ["doctor"]),
    ("After a run", "log", ["log"]),
    ("After a run", "changes", ["diff", "apply", "undo", "prune"]),
    ("After a run", "audit", ["denials", "blame", "tighten"]),
    ("Serve", "serve", ["serve"]),
    ("Serve", "mcp", ["mcp"]),
    ("Serve", "worker", ["worker"]),
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"remit {version('remit')}")
        raise typer.Exit


def build_app(only: str = "") -> typer.Typer:
    """With every command, unless `only` names one: the others' modules are then not imported."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def remit(
        version: bool = typer.Option(
            False, "--version", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ) -> None:
        """Run LLM agents that are held to the tools that their files list."""

    for panel, module, names in [row for row in COMMANDS if only in row[2]] or COMMANDS:
        for name in names:
            command = getattr(import_module(f"remit.cli.{module}"), name)
            app.command(name, rich_help_panel=panel)(command)
    return app


def run_app() -> None:
    prepare_streams()
    try:
        try:
            build_app("".join(sys.argv[1:2]))(prog_name="remit")
        finally:
            sys.stdout.flush()
    except RemitError as error:
        say(str(error))
        sys.exit(BAD_USAGE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:
        # What is still buffered would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):
            say(f"{error.filename or 'error'}: {error.strerror or error}")
        sys.exit(FAILED)
