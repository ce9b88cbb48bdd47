"""Cron triggers. The journal keeps how far each has got, for all processes that share it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from remit.core.values import digest
from remit.fleet.values import Trigger
from remit.journal.journal import Journal
from remit.journal.keys import create_once
from remit.journal.runs import RunRequest
from remit.journal.triggers import mark_served, open_run, served_until

_LOOK_AGAIN_SECONDS = 5


class _OverlapError(Exception):
    """Its argument is the run that has not ended."""


class Schedule:
    """All the ticks that pass while nothing serves it, or while its last run is open, run once."""

    def __init__(
        self, journal: Journal, trigger: Trigger, request: RunRequest, notify: Callable[[str], None]
    ) -> None:
        self._journal = journal
        self._trigger = trigger
        self._request = request
        self._notify = notify
        self.id = digest([request.fleet_id, trigger.name, trigger.cron, trigger.timezone])
        self._not_before = 0.0
        self._held_up_by: str | None = None

    def start_if_due(self, now: float) -> bool:
        """Whether this call stored a new run. It blocks."""
        if now < self._not_before:
            return False
        journal, name = self._journal, self._trigger.name
        since = served_until(journal, self.id, now)
        if (tick := self._tick_after(since)) > now:
            self._not_before = tick
            return False
        key = f"{datetime.fromtimestamp(tick, UTC):%Y-%m-%dT%H:%MZ}"

        def admit() -> None:
            if earlier := open_run(journal, self._request):
                raise _OverlapError(earlier)
            mark_served(journal, self.id, since, now)

        try:
            run = create_once(journal, replace(self._request, key=key), admit)
        except _OverlapError as overlap:
            if self._held_up_by != (earlier := str(overlap)):
                self._notify(f"warning: the schedule {name} is due, and waits for {earlier} to end")
            self._held_up_by, self._not_before = earlier, now + _LOOK_AGAIN_SECONDS
            return False
        if run.is_new:
            self._notify(f"{run.id}: started by the schedule {name}, for {key}")
        else:
            mark_served(journal, self.id, since, now)
        return run.is_new

    def _tick_after(self, moment: float) -> float:
        """In an hour that the clocks repeat, cronsim can give a time from its first passing."""
        local = datetime.fromtimestamp(moment, ZoneInfo(self._trigger.timezone or "UTC"))
        ticks = (tick.timestamp() for tick in CronSim(self._trigger.cron or "", local))
        return next((tick for tick in ticks if tick > moment), float("inf"))
