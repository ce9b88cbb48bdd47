"""`remit worker`, and submitting runs to it."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import print_json, say
from remit.cli.parameters import ModelSpec, Workspace, filled_path, load_and_warn

if TYPE_CHECKING:
    from remit.journal.journal import Journal
    from remit.journal.runs import RunEntry, RunRequest


def worker(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FLEET...", parser=filled_path, help="The fleets to serve."),
    ],
    workspace: Workspace = None,
    model: ModelSpec = None,
    runs: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many runs of each fleet to hold at once.")
    ] = 16,
) -> None:
    """Carry out queued runs, with Temporal and a shared journal."""
    import asyncio

    # Imported first, since it says what to install.
    import remit.serving.queue  # noqa: F401
    from remit.cli.signals import until_signalled
    from remit.core.settings import read_settings
    from remit.runtime.options import Options
    from remit.serving.worker import serve

    fleets = [load_and_warn(path) for path in paths]
    serving = serve(fleets, workspace, runs, read_settings(), Options(model, notify=say))
    with suppress(asyncio.CancelledError):
        asyncio.run(until_signalled(serving))


def submit(journal: "Journal", request: "RunRequest", *, as_json: bool) -> None:
    import asyncio

    from remit.journal.keys import KeyedRun
    from remit.journal.record import RunRecord
    from remit.runtime.lifecycle.outcome import outcome_of
    from remit.runtime.lifecycle.runs import pruned_outcome, repeat_notice
    from remit.serving import queue

    async def submitted() -> KeyedRun:
        return await queue.submit(await queue.connect(), journal, request)

    run = asyncio.run(submitted())
    if not run.is_new:
        say(repeat_notice(journal, run, request))
    if not as_json:
        print(run.id)
    elif run.pruned_as:
        print_json(pruned_outcome(run).to_json())
    else:
        record = RunRecord(run.id) if run.is_new else journal.record(run.id)
        print_json(outcome_of(record).to_json())
    if not journal.settings.database_url:
        say("warning: REMIT_DATABASE_URL is not set, so only a worker on this journal can take it")
    if run.is_new:
        say(f"queued for the workers of {request.fleet_id}. To follow it: remit resume {run.id}")


async def hand_over(journal: "Journal", entry: "RunEntry") -> None:
    """Temporal is imported and reached only here, so that other runs do not need it."""
    from remit.serving import queue

    await queue.hand_over(await queue.connect(), journal, entry)
