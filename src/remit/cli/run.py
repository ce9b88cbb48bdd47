"""`remit run`, `resume` and `cancel`."""

from typing import Annotated

import typer

from remit.cli.output import say
from remit.cli.parameters import (
    AgentName,
    AsJson,
    FleetPath,
    Inputs,
    ModelSpec,
    RunId,
    Workspace,
    filled,
    load_and_warn,
)
from remit.core.settings import read_settings


def run(
    path: FleetPath,
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="The root's brief. - reads standard input.")
    ],
    agent: AgentName = None,
    workspace: Workspace = None,
    model: ModelSpec = None,
    inputs: Inputs = None,
    continues: Annotated[
        str | None,
        typer.Option("--continue", metavar="RUN", help="Ask a follow-up in that run's context."),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(
            "--key", metavar="KEY", parser=filled, help="Start one run, however often it is given."
        ),
    ] = None,
    queue: Annotated[
        bool, typer.Option("--queue", help="Submit it to the workers, and print the run's id.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give a task to a fleet, and print its answer. Piped text goes with the task."""
    from remit.cli.inputs import gather
    from remit.cli.running import run_in_foreground
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle import runs
    from remit.runtime.lifecycle.requests import request_for

    fleet = load_and_warn(path, agent)
    given = gather(task, inputs or ())
    with open_journal(read_settings()) as journal:
        request = request_for(
            journal,
            fleet,
            given.task,
            agent=agent,
            workspace=workspace,
            model=model,
            continues=continues,
            queued=queue,
            inputs=given.inputs,
            from_user=given.from_user,
            key=key,
        )
        if queue:
            from remit.cli.worker import submit

            return submit(journal, request, as_json=as_json)
        code = run_in_foreground(
            journal,
            lambda options: runs.start(journal, fleet, request, options),
            as_json=as_json,
            given=given,
        )
    raise typer.Exit(code)


def resume(run: RunId, model: ModelSpec = None, as_json: AsJson = False) -> None:
    """Carry on a run that waits or was stopped. A model that you name stays the run's."""
    import asyncio
    from dataclasses import replace

    from remit.cli.running import run_in_foreground
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle import runs

    with open_journal(read_settings()) as journal:
        if (entry := journal.runs.get(run)).request.queued:
            from remit.cli.worker import hand_over

            if model and entry.status != "done":
                journal.runs.set_model(entry.id, model)
            # A run that failed, or that Temporal never took, needs its workflow started.
            if entry.status in ("queued", "failed"):
                asyncio.run(hand_over(journal, entry))
        code = run_in_foreground(
            journal,
            lambda options: runs.resume(journal, run, replace(options, model=model)),
            as_json=as_json,
        )
    raise typer.Exit(code)


def cancel(run: RunId) -> None:
    """End a run for good, wherever it runs, and withdraw what it has asked."""
    import asyncio

    from remit.cli.ending import change_lines
    from remit.journal.holders import is_held
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle import holding

    with open_journal(read_settings()) as journal:
        entry = journal.runs.get(run)
        if journal.record(entry.id).is_over:
            say(f"{entry.id} is already over: it ended as {entry.status}.")
            return
        asyncio.run(holding.cancel(journal, entry.id))
        if is_held(journal.runs.get(entry.id)):
            say(f"cancelled {entry.id}; the process that runs it is stopping it")
        else:
            say(f"cancelled {entry.id}")
        for line in change_lines(journal, entry.id):
            say(line)
