"""One run of an eval."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from remit.core.people import Person
from remit.core.values import Json
from remit.fleet.values import Fleet
from remit.journal.journal import Journal
from remit.journal.runs import RunRequest
from remit.policy.approvers import may_answer
from remit.runtime.lifecycle import runs
from remit.runtime.options import Options
from remit.testing import names
from remit.testing.assertions import Assertions
from remit.testing.bodies import Bodies
from remit.testing.matching import Pattern
from remit.testing.recordings import Recording
from remit.testing.view import RunView

__tracebackhide__ = True


class EvalRun(Assertions):
    """A run that is over or waits. Its assertions cover the whole tree."""

    def __init__(
        self,
        journal: Journal,
        fleet: Fleet,
        request: RunRequest,
        options: Options,
        bodies: Bodies,
        folder: Path,
    ) -> None:
        tools = names.tools_in(fleet)
        super().__init__(lambda: RunView(fleet, self._record, request.agent, tools, bodies.specs))
        self._journal, self._fleet, self._options = journal, fleet, options
        self._bodies, self._folder = bodies, folder
        self._read(asyncio.run(runs.start(journal, fleet, request, options)).run)

    def __repr__(self) -> str:
        return f"<run {self._record.id}: {self.status}>"

    @property
    def status(self) -> str:
        """done, failed or waiting."""
        return self._record.status

    @property
    def output(self) -> Json:
        return self._record.output

    @property
    def error(self) -> str | None:
        return self._record.error

    def agent(self, name: str, /) -> Assertions:
        """The same assertions, for the calls that this agent made itself."""
        names.require(name, self._fleet.agents, "agent")
        return Assertions(lambda: replace(self._view(), agent=name))

    def approve(self, call: Pattern | None = None, /) -> None:
        """Approve all that waits, or the matching calls, and carry the run on."""
        self._answer(call, approved=True, reason=None)

    def reject(self, call: Pattern | None = None, /, *, reason: str | None = None) -> None:
        self._answer(call, approved=False, reason=reason)

    def save(self, path: str | os.PathLike[str], /) -> None:
        """Write the model's turns for `fleet.replay`. A relative path starts at the eval file."""
        Recording.of(self._record).write(self._folder / path)

    def _answer(self, call: Pattern | None, *, approved: bool, reason: str | None) -> None:
        self.assert_waiting(call)
        view, run = self._view(), self._record.id
        for each in view.attempted(None if call is None else view.pattern(call)):
            if each.asked and not each.answered and each.status == "waiting":
                approval, by = each.asked.approval, _playing(each.asked.approvers)
                self._journal.approvals.answer(approval, approved=approved, by=by, reason=reason)
        asyncio.run(runs.resume(self._journal, run, self._options, fleet=self._fleet))
        self._read(run)

    def _read(self, run: str) -> None:
        self._record = self._journal.record(run)
        if self._bodies.withheld:
            raise names.EvalError(self._bodies.withheld[0])


def _playing(approvers: Sequence[Sequence[str]]) -> Person:
    """An eval plays a person who is on these lists. Its journal is its own, and is thrown away."""
    if not approvers:
        return Person("eval")
    entries = {entry for people in approvers for entry in people}
    groups = tuple(e.removeprefix("group:") for e in entries if e.startswith("group:"))
    names = ["eval", *sorted(e for e in entries if not e.startswith("group:"))]
    people = [Person(name, "played by an eval", groups) for name in names]
    return next((person for person in people if may_answer(person, approvers)), people[0])
