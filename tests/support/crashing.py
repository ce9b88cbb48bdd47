"""Runs of the desk fleet in real processes, which can be killed at a chosen journal write."""

import multiprocessing
import os
import signal
from pathlib import Path

import remit
from remit.core.messages import Reply
from remit.journal import lease
from remit.models.scripted import ScriptedModel
from support.desk import SCRIPTS
from support.with_settings import open_journal

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["support.crashing", "remit.runtime.lifecycle.api", "remit.tools.python.tool", "pydantic.main"]
)


class _LoggedModel(ScriptedModel):
    def __init__(self, log):
        super().__init__(SCRIPTS)
        self._log = log

    async def reply(self, request):
        turn = sum(isinstance(message, Reply) for message in request.messages)
        with self._log.open("a") as log:
            log.write(f"{request.agent} {turn}\n")
        return await super().reply(request)


def _die_at(count):
    """Commit exactly `count` events in this process, however they are grouped, then SIGKILL."""
    write = lease.Lease._write

    def dying(self, batch):
        nonlocal count
        write(self, batch[:count])
        if len(batch) > count:
            os.kill(os.getpid(), signal.SIGKILL)
        count -= len(batch)

    lease.Lease._write = dying


def _main(path, environment, events):
    os.environ.clear()
    os.environ.update(environment)
    if events is not None:
        _die_at(events)
    fleet, model = remit.load(path), _LoggedModel(Path(path).parent / "turns.log")
    with open_journal() as journal:
        runs = journal.runs.latest(1)
    if runs:
        fleet.resume_sync(runs[0].id, model=model)
    else:
        fleet.run_sync("Triage.", model=model)


def carry_on(fleet, *, killed_after=None):
    """Start or resume the one run in a new process. Returns whether that was killed."""
    arguments = (str(fleet.path), dict(os.environ), killed_after)
    process = _PROCESSES.Process(target=_main, args=arguments)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def take_turns(fleet):
    """The (agent, turn) of each model request since the last call of this function."""
    log = fleet.path.parent / "turns.log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return {(line.split()[0], int(line.split()[1])) for line in lines}
