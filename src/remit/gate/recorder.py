"""Writing a run's events, and keeping its record in step with them."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from remit.core.images import Image, ImageRef
from remit.core.text import counted
from remit.core.values import Effect, Labels, digest
from remit.journal import events, images, spending, stores
from remit.journal.events import Event
from remit.journal.lease import Lease
from remit.journal.record import CallRecord, DelegationRecord, RunRecord
from remit.journal.sent import store_sent
from remit.policy.actions import Delegate
from remit.policy.builtins import BASH
from remit.sandbox.errors import SandboxError
from remit.workspace.changes import ChangeError, Landed, Store

# Called after each event has been applied to the record. It must not block.
Observer: TypeAlias = Callable[[RunRecord, Event], None]

UNKNOWN = (
    "The run was interrupted during this call, so whether it took effect is unknown. "
    "The same call again needs approval."
)
_LANDED = (
    "The run was interrupted during this call. Its changes up to then have landed: "
    "{}. The rest of it may not have run. The same call again needs approval."
)


class Recorder:
    """`earlier` holds the runs that this one follows up, oldest first.

    `fleet_texts` is what the fleet's own files say. `waiting` has each unanswered call, by the
    id of its approval.
    """

    def __init__(
        self,
        lease: Lease,
        record: RunRecord,
        earlier: Sequence[RunRecord] = (),
        observers: Sequence[Observer] = (),
        fleet_texts: Sequence[str] = (),
    ) -> None:
        self.lease = lease
        self.record = record
        self.earlier = earlier
        self._observers = observers
        # When each call of unknown outcome was interrupted, by its identity.
        self._unknown: dict[str, float] = {}
        self.fleet_texts = fleet_texts
        unanswered = (c for c in record.calls.values() if not c.answered and not c.ended)
        self.waiting = {call.asked.approval: call for call in unanswered if call.asked}
        self._changed = asyncio.Event()
        self._images: dict[ImageRef, Image | None] = {}
        lease.usage = record.usage

    def write(self, event: Event) -> None:
        """Append `event`. The record then holds exactly what a resume would read."""
        speaker = self.record.delegations.get(event.id)
        self.observe(self.lease.append(event, speaker.began.offered if speaker else ()))
        self.lease.usage = self.record.usage

    async def write_sent(self, event: events.Sent) -> None:
        """Return once it is durable. A chat's job may send after its run has stopped."""
        lease = self.lease
        stored = await asyncio.to_thread(store_sent, lease.database, lease.run, event, lease.masks)
        if self.record.status == "running":
            self.observe(stored)

    def observe(self, event: Event) -> None:
        """Take in an event that is already stored."""
        self.record.apply(event)
        if isinstance(event, events.Asked):
            self.waiting[event.approval] = self.record.calls[event.id]
        elif isinstance(event, events.Answered):
            self.waiting.pop(event.approval, None)
        elif isinstance(event, events.Ended):
            self._note_outcome(call := self.record.calls[event.id])
            if call.asked:
                self.waiting.pop(call.asked.approval, None)
        if isinstance(event, events.Asked | events.Answered | events.Ended):
            self._changed.set()
            self._changed.clear()
        for observer in self._observers:
            observer(self.record, event)

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait for a condition on the calls that are `waiting`."""
        while not holds():
            await self._changed.wait()

    async def next_asked(self) -> None:
        known = set(self.waiting)
        await self.until(lambda: self.waiting.keys() - known)

    def parts(self, delegation: DelegationRecord) -> list[DelegationRecord]:
        """One conversation, oldest first: a root's goes on from the runs that it follows up."""
        before = [record.root for record in self.earlier if record.root and not delegation.parent]
        return [*before, delegation]

    async def stored_labels(self, tool: str) -> Labels:
        lease = self.lease
        return await lease.off_loop(lambda: stores.labels_of(lease.database, lease.run, tool))

    async def spent_today(self) -> spending.Spent:
        """In every process, with all that this run has written."""
        lease = self.lease
        await lease.sync()
        return await lease.off_loop(lambda: spending.spent_today(lease.database, lease.run))

    async def store_images(self, pictures: Sequence[Image]) -> None:
        if pictures:
            lease = self.lease
            await lease.off_loop(lambda: images.store_images(lease.database, lease.run, pictures))

    async def image(self, ref: ImageRef) -> Image | None:
        if ref not in self._images:
            lease = self.lease
            self._images[ref] = await lease.off_loop(lambda: images.load_image(lease.database, ref))
        return self._images[ref]

    def settle_interrupted(self, home: Path) -> None:
        """End as `unknown` each call that started, never ended, and is not safe to try again."""
        for call in interrupted(self.record):
            self.write(cut_short(call, self.record.id, home))
        self._unknown = {}
        for record in (*self.earlier, self.record):
            for call in record.calls.values():
                self._note_outcome(call)

    def _note_outcome(self, call: CallRecord) -> None:
        """A repeat that a person let run settles the doubt, or a chat would ask for ever."""
        if call.status == "unknown" or _is_interrupted(call):
            self._unknown[_identity(call)] = call.ended.at if call.ended else call.at
            return
        is_repeat = call.ended and call.executed and call.asked and self.repeats_unknown(call)
        if is_repeat and call.at > self._unknown[_identity(call)]:
            del self._unknown[_identity(call)]

    def repeats_unknown(self, call: CallRecord) -> bool:
        return bool(self._unknown) and _identity(call) in self._unknown


def interrupted(record: RunRecord) -> list[CallRecord]:
    return list(filter(_is_interrupted, record.calls.values()))


def cut_short(call: CallRecord, run: str, home: Path) -> events.Ended:
    """How an interrupted call ends. A question's result is known, since the reply is stored.

    What had landed of any other call is on record in the state folder `home`.
    """
    agent, tool = call.delegation.agent, call.call.tool
    if call.asked and call.asked.kind == "question" and call.answered:
        return events.Ended(call.id, agent, tool, "done", call.answered.text or "")
    ended = events.Ended(call.id, agent, tool, "unknown", UNKNOWN)
    with suppress(ChangeError, SandboxError):
        records = Store(home).records(run, call.id)
        git, committed = Landed.of([folder for each in records for folder in each.git])
        # A hook that is cut short may leave files changed that the command never named.
        paths = {step.path for each in records for step in each.steps if not step.is_touch}
        files = [f"changed {counted(len(paths), 'path')}"] if paths and tool == BASH else []
        if git or files:
            text = _LANDED.format("; ".join([*git, *files]))
            return replace(ended, text=text, git=git, committed=committed)
    return ended


def _is_interrupted(call: CallRecord) -> bool:
    if call.ended or not call.started:
        return False
    # A delegation does nothing before its child begins.
    delegates = any(isinstance(action, Delegate) for action in call.started.actions)
    is_harmless = delegates or set(call.started.effects) == {Effect.READ}
    # An approval covers one start, so even a read that needed one is not tried again unasked.
    return not (call.child or (is_harmless and not call.started.approval))


def _identity(call: CallRecord) -> str:
    return digest([call.call.tool, call.call.arguments])
