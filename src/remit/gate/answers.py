"""Getting people's answers into a live run: from its approver, or from any other process."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from remit.core.people import Person
from remit.core.tasks import first_of
from remit.gate.recorder import Recorder
from remit.journal.approvals import AlreadyAnsweredError, Approval, Approvals
from remit.journal.record import CallRecord


@dataclass(frozen=True, slots=True)
class Answer:
    """A question takes `text`, or is declined with `approved` false."""

    approved: bool
    by: Person
    reason: str | None = None
    text: str | None = None


# Called for one approval or question at a time, as soon as it waits; None leaves it waiting.
# It is cancelled if somebody else answers first.
Approver: TypeAlias = Callable[[Approval], Awaitable[Answer | None]]


class Answers:
    """`count` grows with each answer that reaches the record, through `collect`."""

    def __init__(
        self, recorder: Recorder, approver: Approver | None, notify: Callable[[str], None]
    ) -> None:
        self._recorder = recorder
        self._approvals = Approvals(recorder.lease.database)
        self._approver = approver
        self._notify = notify
        self._put: set[str] = set()
        self._arrived = asyncio.Event()
        self.count = 0

    async def beyond(self, count: int) -> None:
        """Wait until more than `count` answers have come."""
        while self.count <= count:
            await self._arrived.wait()

    async def can_go_on(self) -> bool:
        """For a run that waits: whether an answer comes before the approver has none to give."""
        await self.collect()
        while self._recorder.record.is_stuck and self._approver and self._next():
            await self._arrived.wait()
        return not self._recorder.record.is_stuck

    async def collect(self) -> None:
        recorder = self._recorder
        run = recorder.record.id
        for approval in await recorder.lease.off_loop(lambda: self._approvals.answered(run)):
            if approval.answered and approval.id in recorder.waiting:
                recorder.observe(approval.answered)
                self.count += 1
                self._wake()

    def _wake(self) -> None:
        self._arrived.set()
        self._arrived = asyncio.Event()

    def _next(self) -> CallRecord | None:
        return next((c for id, c in self._recorder.waiting.items() if id not in self._put), None)

    async def ask(self, approver: Approver) -> None:
        """Put each waiting call to `approver`. Runs until it is cancelled."""
        recorder = self._recorder
        while True:
            await recorder.until(self._next)
            call = self._next()
            assert call and call.asked
            approval = Approval(recorder.record.id, "pending", call.asked)
            await recorder.lease.sync()
            await self.collect()
            if approval.who_may_answer:
                # No approver in this process can prove who answers.
                self._notify(f"{approval.id} ({approval.tool}) waits: {approval.who_may_answer}")
            elif approval.id in recorder.waiting:
                _, answer = await first_of(approver(approval), self._settled(approval))
                if answer:
                    await self._store(approval, answer)
                await self.collect()
            self._put.add(approval.id)
            self._wake()

    async def _settled(self, approval: Approval) -> None:
        await self._recorder.until(lambda: approval.id not in self._recorder.waiting)

    async def _store(self, approval: Approval, given: Answer) -> None:
        def store() -> None:
            if given.text is not None and given.approved:
                self._approvals.reply(approval.id, given.text, by=given.by)
            else:
                approved, by, reason = given.approved, given.by, given.reason
                self._approvals.answer(approval.id, approved=approved, by=by, reason=reason)

        try:
            await self._recorder.lease.off_loop(store)
        except AlreadyAnsweredError as error:
            self._notify(str(error))
