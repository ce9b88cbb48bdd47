"""`remit chat`."""

import os
from typing import Annotated

import typer

from remit.cli.parameters import (
    AgentName,
    FleetPath,
    Inputs,
    ModelSpec,
    Workspace,
    filled,
    load_and_warn,
)
from remit.core.errors import RemitError
from remit.core.settings import read_settings


def chat(
    path: FleetPath,
    run: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", parser=filled, help="With --continue: the run to go on."),
    ] = None,
    agent: AgentName = None,
    workspace: Workspace = None,
    model: ModelSpec = None,
    inputs: Inputs = None,
    continues: Annotated[
        bool, typer.Option("--continue", help="Go on from RUN, or from the latest run here.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Also print each turn's outcome as a line of JSON.")
    ] = False,
) -> None:
    """Talk to a fleet. Each message is a run that remembers those before it."""
    import asyncio

    from remit.cli.chat.session import Session, latest_run
    from remit.cli.chat.transcript import Transcript
    from remit.cli.inputs import gather, return_to_terminal
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle.chat import Chat

    if run and not continues:
        raise RemitError(
            "chat takes its messages at its prompt; to go on from an earlier run, add --continue"
        )
    no_terminal = RemitError("chat needs a terminal; from a script, use `remit run --continue RUN`")
    if not os.isatty(2):
        raise no_terminal
    fleet = load_and_warn(path, agent)
    given = gather("", inputs or (), patient=True)
    return_to_terminal()
    if not os.isatty(0):
        raise no_terminal
    with open_journal(read_settings()) as journal:
        if continues and not run:
            run = latest_run(journal, fleet, agent, workspace)
        shown = Transcript()
        talk = Chat(
            journal,
            fleet,
            shown.options(journal),
            agent=agent,
            workspace=workspace,
            model=model,
            continues=run,
        )
        code = asyncio.run(Session(talk, shown, given.inputs, as_json=as_json).serve())
    raise typer.Exit(code)
