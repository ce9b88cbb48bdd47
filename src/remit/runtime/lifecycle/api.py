"""The Python face of a fleet."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

from remit.core.errors import RemitError
from remit.core.settings import read_settings
from remit.core.values import Json
from remit.fleet.load import load_fleet
from remit.fleet.values import Fleet
from remit.journal.approvals import Approval
from remit.journal.fleets import is_run_of
from remit.journal.journal import open_journal
from remit.journal.record import RunRecord
from remit.models.model import Model
from remit.runtime.lifecycle import runs
from remit.runtime.lifecycle.handle import RunHandle
from remit.runtime.lifecycle.outcome import Outcome
from remit.runtime.lifecycle.people import current_user
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.options import Options


class RunChoices(TypedDict, total=False):
    """`continues` names an earlier run, to ask a follow-up in its context.

    `inputs` maps a source's name to untrusted text. Give `from_user=False` if the task itself is
    somebody else's text. One `key` starts one run; the same key again gives that run.
    """

    agent: str | None
    workspace: str | os.PathLike[str] | None
    model: str | Model | None
    continues: str | None
    inputs: Mapping[str, str] | None
    from_user: bool
    key: str | None


class LoadedFleet:
    """A run that fails or waits says so in its outcome. What keeps one from starting raises."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    @property
    def warnings(self) -> list[str]:
        return [str(warning) for warning in self._fleet.warnings]

    async def start(self, task: Json, **choices: Unpack[RunChoices]) -> RunHandle:
        """Start `task` in the background. Returns as soon as the run is stored."""
        return await RunHandle(partial(self._run, task, choices)).stored()

    async def run(self, task: Json, **choices: Unpack[RunChoices]) -> Outcome:
        return await self._run(task, choices, Options())

    def run_sync(self, task: Json, **choices: Unpack[RunChoices]) -> Outcome:
        return asyncio.run(self.run(task, **choices))

    async def watch(self, run: str) -> RunHandle:
        """Follow a run of this fleet, in whichever process it runs. This carries nothing on."""

        async def follow(options: Options) -> Outcome:
            with await asyncio.to_thread(open_journal, read_settings()) as journal:
                entry = await asyncio.to_thread(journal.runs.get, run)
                if not is_run_of(entry.request, self._fleet):
                    raise RemitError(f"{entry.id} is no run of {self._fleet.path}")
                options.on_run(entry.id)
                return await runs.follow(journal, RunRecord(entry.id), options)

        return await RunHandle(follow).stored()

    async def _run(self, task: Json, choices: RunChoices, options: Options) -> Outcome:
        if unknown := choices.keys() - RunChoices.__annotations__.keys():
            raise TypeError(f"got an unexpected keyword argument '{min(unknown)}'")
        inputs, workspace = choices.get("inputs"), choices.get("workspace")
        inputs = {} if inputs is None else inputs
        if not isinstance(inputs, Mapping) or not all(
            isinstance(part, str) for pair in inputs.items() for part in pair
        ):
            raise TypeError('inputs maps the name of a source to its text: {"issue 7": body}')
        with await asyncio.to_thread(open_journal, read_settings()) as journal:
            request = request_for(
                journal,
                self._fleet,
                task,
                agent=choices.get("agent"),
                workspace=None if workspace is None else Path(workspace),
                model=choices.get("model"),
                continues=choices.get("continues"),
                inputs=list(inputs.items()),
                from_user=choices.get("from_user", True),
                key=choices.get("key"),
            )
            options = replace(options, model=choices.get("model"))
            return await runs.start(journal, self._fleet, request, options)

    async def resume(self, run: str, *, model: str | Model | None = None) -> Outcome:
        """Carry on a run that waits or was interrupted. A spec in `model` stays the run's."""
        with await asyncio.to_thread(open_journal, read_settings()) as journal:
            return await runs.resume(journal, run, Options(model), fleet=self._fleet)

    def resume_sync(self, run: str, *, model: str | Model | None = None) -> Outcome:
        return asyncio.run(self.resume(run, model=model))

    def approvals(self) -> list[Approval]:
        """The calls of this fleet's runs that wait for a person, oldest first."""
        with open_journal(read_settings()) as journal:
            pending = journal.approvals.pending()
            paths = {run: journal.runs.get(run).request.path for run in {a.run for a in pending}}
        return [approval for approval in pending if paths[approval.run] == str(self._fleet.path)]

    def approve(self, approval: str, *, by: str | None = None) -> None:
        with open_journal(read_settings()) as journal:
            journal.approvals.answer(approval, approved=True, by=current_user(by), reason=None)

    def reject(self, approval: str, *, reason: str | None = None, by: str | None = None) -> None:
        with open_journal(read_settings()) as journal:
            journal.approvals.answer(approval, approved=False, by=current_user(by), reason=reason)

    def answer(self, question: str, text: str, *, by: str | None = None) -> None:
        with open_journal(read_settings()) as journal:
            journal.approvals.reply(question, text, by=current_user(by))


def load(path: str | os.PathLike[str]) -> LoadedFleet:
    """Load the fleet at `path`. Raises with every error in its files, each with file and line."""
    return LoadedFleet(load_fleet(Path(path)))
