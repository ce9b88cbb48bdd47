"""A chat: runs that follow one another up, on a team that stays assembled between them."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from remit.core.errors import RemitError
from remit.fleet.load import reloaded
from remit.fleet.places import workspace_of
from remit.fleet.values import Fleet
from remit.journal.holders import is_held
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.runs import RunEntry, RunRequest
from remit.runtime.lifecycle import holding
from remit.runtime.lifecycle.outcome import Outcome
from remit.runtime.lifecycle.requests import continued, request_for, root_of
from remit.runtime.options import Options
from remit.runtime.team import Team, assembled


class Chat:
    """`last` is the run of the latest turn. One task must call all methods but `drive`."""

    def __init__(
        self,
        journal: Journal,
        fleet: Fleet,
        options: Options,
        *,
        agent: str | None = None,
        workspace: Path | None = None,
        model: str | None = None,
        continues: str | None = None,
    ) -> None:
        self.last: str | None = None
        if continues is not None:
            entry = continued(journal, fleet, continues, agent)
            self.last, before = entry.id, entry.request
            agent, model = before.agent, model or before.model
            workspace = workspace or (Path(before.workspace) if before.workspace else None)
        self.journal = journal
        self.fleet = fleet
        self.agent = root_of(fleet, agent).name
        self.workspace = workspace_of(fleet, workspace)
        self.model = model
        self._options = replace(options, model=model)
        self._stack = AsyncExitStack()
        self._turns: list[RunRecord] = []
        self._team: Team | None = None
        self._assembled_for: tuple[Fleet, Path] | None = None

    async def open(self) -> None:
        await self._assemble(self.workspace)

    async def close(self) -> None:
        self._team = self._assembled_for = None
        await self._stack.aclose()

    async def reload(self) -> bool:
        """Whether the fleet's files have changed. A grant that was narrowed binds the next turn."""
        before = self.fleet
        self.fleet = await asyncio.to_thread(reloaded, before)
        return self.fleet is not before and self.fleet != before

    def turns(self) -> list[RunRecord]:
        """Oldest first. Only their new events are read, so a long chat stays quick."""
        known = {record.id: index for index, record in enumerate(self._turns)}
        run, later = self.last, []
        while run is not None and run not in known:
            later.append(RunRecord(run))
            run = self.journal.runs.get(run).request.continues
        before = [] if run is None else self._turns[: known[run] + 1]
        self._turns = [self.journal.caught_up(record) for record in (*before, *reversed(later))]
        return list(self._turns)

    def unfinished(self) -> RunEntry | None:
        """The latest turn, if it could still be carried on."""
        if self.last is None or (entry := self.journal.runs.get(self.last)).cancelled:
            return None
        return None if self.journal.record(entry.id).is_over else entry

    def request(
        self, task: str, inputs: Sequence[tuple[str, str]] = (), *, from_user: bool = True
    ) -> RunRequest:
        request = request_for(
            self.journal,
            self.fleet,
            task,
            agent=self.agent,
            workspace=self.workspace,
            model=self.model,
            inputs=inputs,
            from_user=from_user,
        )
        return replace(request, continues=self.last)

    async def begin(self, request: RunRequest) -> None:
        """Make `request` the latest turn. An unfinished one ends, so that a chat never forks."""
        await self._assemble(self.workspace)
        if entry := self.unfinished():
            _require_free(entry)
            await holding.cancel(self.journal, entry.id)
        self.last = self.journal.runs.create(request)

    async def take_up(self) -> None:
        """Get ready to drive the latest turn again."""
        if not (entry := self.unfinished()):
            raise RemitError("no turn is unfinished")
        _require_free(entry)
        holding.require_same_grants(self.fleet, entry, self.journal.record(entry.id))
        await self._assemble(Path(entry.request.workspace))
        if self.model and self.model != entry.request.model:
            self.journal.runs.set_model(entry.id, self.model)

    async def drive(self) -> Outcome:
        """Drive the turn that was begun or taken up."""
        assert self._team and self.last
        *earlier, record = await asyncio.to_thread(self.turns)
        # Driving adds events to the record that it has not read, so it cannot catch up later.
        del self._turns[-1]
        return await holding.run_with(
            self._team, self.journal, record, self._options, earlier=earlier
        )

    async def abandon(self) -> None:
        """End a turn whose `drive` was cancelled, perhaps before it could let go of the run."""
        assert self.last
        await holding.cancel(self.journal, self.last, steal=True)

    async def _assemble(self, workspace: Path) -> None:
        if self._assembled_for != (self.fleet, workspace):
            root_of(self.fleet, self.agent)
            await self.close()
            team = assembled(
                self.fleet, self.agent, workspace, self.journal.settings, self._options
            )
            self._team = await self._stack.enter_async_context(team)
            self._team.keeps_jobs = True
            self._assembled_for = (self.fleet, workspace)


def _require_free(entry: RunEntry) -> None:
    if is_held(entry) or entry.request.queued:
        holder = "the workers" if entry.request.queued else "another process"
        raise RemitError(
            f"{entry.id} is in the hands of {holder}; wait for it, or `remit cancel {entry.id}`"
        )
