"""`remit exec`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import FAILED, INTERRUPTED, say
from remit.cli.parameters import AgentName, FleetPath, Workspace
from remit.core.settings import read_settings

if TYPE_CHECKING:
    from remit.journal.record import CallRecord

# The codes that a shell gives a command that cannot run, and `timeout` one that it stopped.
REFUSED, STOPPED = 126, 124


def exec(
    path: FleetPath,
    command: Annotated[
        list[str],
        typer.Argument(metavar="-- COMMAND...", help="A program and its arguments, or one line."),
    ],
    agent: AgentName = None,
    workspace: Workspace = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.001, help="Stop the command after this.")
    ] = 600,
    wait: Annotated[
        bool, typer.Option("--wait", help="With no terminal, wait for an approval from elsewhere.")
    ] = False,
) -> None:
    """Run one command through an agent's gate and sandbox, with no model."""
    import asyncio
    from dataclasses import replace
    from functools import partial

    from remit.cli.signals import until_signalled
    from remit.core.errors import RemitError
    from remit.core.tasks import first_of
    from remit.core.text import visible
    from remit.fleet.load import load_fleet
    from remit.fleet.places import workspace_of
    from remit.journal.journal import open_journal
    from remit.journal.runs import RunRequest
    from remit.policy.builtins import BASH
    from remit.runtime.lifecycle.direct import Direct, run_directly
    from remit.runtime.lifecycle.requests import root_of
    from remit.runtime.options import Options

    fleet = load_fleet(path)
    chosen = root_of(fleet, agent)
    if not chosen.grant.holds(BASH):
        holders = [name for name, each in fleet.agents.items() if each.grant.holds(BASH)]
        fix = (
            f"choose one of {', '.join(holders)} with --agent" if holders else "no agent here does"
        )
        raise RemitError(f"{chosen.at}: {chosen.name} does not hold {BASH}; {fix}")
    line = command[0] if len(command) == 1 else shlex.join(command)
    folder = str(workspace_of(fleet, workspace))
    request = RunRequest(
        fleet.name, str(fleet.path), fleet.digest, chosen.name, line, folder, driver="exec"
    )
    on_terminal = bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
    calls: list[CallRecord] = []

    async def unanswerable(direct: Direct) -> None:
        recorder = direct.run.recorder
        while True:
            await recorder.next_asked()
            if not (wait or on_terminal):
                return
            await recorder.lease.sync()
            for approval in () if on_terminal else recorder.waiting:
                say(f"The command waits: remit approve {approval}")

    async def caller(direct: Direct) -> None:
        arguments = {"command": line, "timeout": timeout}
        await first_of(unanswerable(direct), direct.call(direct.root, BASH, arguments))
        calls.extend(direct.root.calls)
        await direct.finish(direct.root, None, _problem(calls[0]) or _failure(calls[0]))

    with open_journal(read_settings()) as journal:
        options = Options(notify=say)
        if on_terminal:
            from remit.cli.prompt import ask_on_terminal

            options = replace(options, approver=partial(ask_on_terminal, journal))
        try:
            outcome = asyncio.run(
                until_signalled(run_directly(journal, fleet, request, options, caller))
            )
        except (KeyboardInterrupt, asyncio.CancelledError):
            raise typer.Exit(INTERRUPTED) from None
    if not calls:
        say(f"error: {outcome.error}")
        raise typer.Exit(FAILED)
    call = calls[0]
    if call.executed and (said := call.ended or call.paused):
        print(visible(said.text.replace("\r\n", "\n")).removesuffix("\n"))
    for line in call.ended.git if call.ended else ():
        say(visible(f"git: {line}"))
    if call.ended and call.ended.changed:
        say(f"It changed files: remit diff {outcome.run}")
    if problem := _problem(call):
        say(problem)
        raise typer.Exit(REFUSED)
    code = call.ended.exit_code if call.ended else None
    raise typer.Exit(code if code is not None else 0 if call.status == "done" else STOPPED)


def _failure(call: "CallRecord") -> str | None:
    """The run is this one command, so it has failed if the command has."""
    if call.ended and call.ended.exit_code:
        return f"the command ended with exit code {call.ended.exit_code}"
    return None if call.status == "done" else "the command was stopped"


def _problem(call: "CallRecord") -> str | None:
    """Why the gate kept the command, or its changes, from taking effect."""
    if call.asked and not call.ended:
        what = "its changes were not applied" if call.paused else "it was not run"
        return f"{call.asked.reason}, so {what}; use a terminal, or pass --wait"
    if call.paused and call.status != "done":
        return f"{call.status}: its changes were not applied"
    return None if call.executed else f"{call.status}: {call.reason}"
