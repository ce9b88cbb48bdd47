"""Handing runs to workers, through Temporal."""

import asyncio
from pathlib import PurePath

from remit.core.errors import RemitError
from remit.core.text import visible
from remit.journal.fleets import id_in
from remit.journal.journal import Journal
from remit.journal.keys import KeyedRun, create_once
from remit.journal.runs import RunEntry, RunRequest
from remit.runtime.lifecycle.holding import requeue

try:
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig
    from temporalio.service import RPCError
except ImportError:
    raise RemitError("workers need temporalio; install Remit's `scale` extra") from None

from remit.serving.workflow import WAKE, RunWorkflow


async def connect() -> Client:
    """The client that TEMPORAL_ADDRESS and Temporal's other standard settings describe."""
    try:
        settings = ClientConfig.load_client_connect_config()
    except Exception as error:
        # The SDK does not export the type of most of these.
        raise RemitError(f"cannot read the TEMPORAL_ settings: {error}") from None
    address = settings.get("target_host")
    if not address:
        raise RemitError("set TEMPORAL_ADDRESS to your Temporal server, such as localhost:7233")
    try:
        client = await Client.connect(**settings)
        asked = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(asked, retry=True)
    except (RuntimeError, ValueError, RPCError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise RemitError(f"cannot reach Temporal at {address}: {reason}") from None
    return client


def task_queue(journal: Journal, fleet_id: str, path: str) -> str:
    """So no worker is given a run of another journal or fleet. `path` may be one agent's file."""
    agent = f"/{visible(PurePath(path).stem)}" if path.lower().endswith(".md") else ""
    return f"remit/{journal.id()}/{fleet_id}{agent}"


async def hand_over(client: Client, journal: Journal, entry: RunEntry) -> None:
    """Have a worker take up a queued run: one that is new, answered, left half way or failed."""
    if entry.status == "failed":
        await requeue(journal, entry.id)
    # In this order, a crash in between only wakes it once more.
    await _wake(client, journal, entry)
    await asyncio.to_thread(journal.runs.mark_handed_over, entry)


async def submit(client: Client, journal: Journal, request: RunRequest) -> KeyedRun:
    run = await asyncio.to_thread(create_once, journal, request)
    if not run.pruned_as:
        entry = await asyncio.to_thread(journal.runs.get, run.id)
        # Whoever first gave the key may have died before Temporal had the run.
        if entry.request.queued and entry.status == "queued":
            await _wake(client, journal, entry)
    return run


async def _wake(client: Client, journal: Journal, entry: RunEntry) -> None:
    """Have a worker look at the run. Its workflow starts if need be, so this can be repeated."""
    run, request = entry.id, entry.request
    name = await asyncio.to_thread(task_queue, journal, id_in(request), request.path)
    try:
        # A workflow stays on the queue on which it began, so its id names that queue.
        await client.start_workflow(
            RunWorkflow.run, run, id=f"{name}/{run}", task_queue=name, start_signal=WAKE
        )
    except RPCError as error:
        raise RemitError(
            f"Temporal did not take {run} ({error.message}); try again with `remit resume {run}`"
        ) from None
