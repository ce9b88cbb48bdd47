"""A run's background jobs and network requests, without rebuilding the whole run."""

from typing import NamedTuple

from remit.journal.events import JobChanged, Sent
from remit.journal.history import events_of
from remit.journal.journal import Journal
from remit.journal.record import summed_up
from remit.policy.actions import Exchange


class SideEffects(NamedTuple):
    """`jobs` has the last word on each job. Among the `requests`, refusals come first."""

    jobs: list[JobChanged]
    requests: list[Exchange]


def side_effects_of(journal: Journal, run: str) -> SideEffects:
    jobs = {(job.id, job.number): job for job in events_of(journal, run, JobChanged)}
    requests = summed_up(events_of(journal, run, Sent))
    return SideEffects([*jobs.values()], sorted(requests, key=lambda each: bool(each.rule)))
