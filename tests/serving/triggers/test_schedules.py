"""Cron triggers, on a clock that the test moves."""

import asyncio
import time
from datetime import datetime

import pytest
from support.fleets import Fixture
from support.with_settings import open_journal

from remit.fleet.load import load_fleet
from remit.runtime.lifecycle.holding import cancel
from remit.runtime.lifecycle.requests import request_for
from remit.serving.triggers.schedules import Schedule
from remit.serving.triggers.service import _FleetTriggers


def at(utc):
    return datetime.fromisoformat(f"{utc}Z").timestamp()


class Service:
    def __init__(self, journal, folder, cron, zone):
        toml = f'[triggers.tick]\ncron = "{cron}"\ntimezone = "{zone}"\ntask = "Audit."'
        self.fleet = load_fleet(Fixture(folder, {"solo": {"tools": "[]"}}, toml=toml).path)
        self.journal, self.said = journal, []

    def process(self):
        request = request_for(self.journal, self.fleet, "Audit.", trigger="tick")
        return Schedule(self.journal, self.fleet.triggers[0], request, self.said.append)

    def ticks(self):
        return [entry.request.key for entry in reversed(self.journal.runs.latest(100))]

    def end_latest(self):
        asyncio.run(cancel(self.journal, self.journal.runs.latest(1)[0].id))


@pytest.fixture
def service(tmp_path):
    with open_journal() as journal:
        yield lambda cron, zone="UTC": Service(journal, tmp_path, cron, zone)


# In 2027 Dublin skips 01:00 to 02:00 on 28 March, and repeats it on 31 October. New York skips
# 02:00 to 03:00 on 14 March, and repeats 01:00 to 02:00 on 7 November. Times here are in UTC.
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("zone", "cron", "start", "hours", "started"),
    [
        ("Europe/Dublin", "30 1 * * *", "03-27T00:00", 72, "27T01:30 28T01:00 29T00:30"),
        ("Europe/Dublin", "30 1 * * *", "10-30T00:00", 72, "30T00:30 31T00:30 01T01:30"),
        ("Europe/Dublin", "0 2 * * *", "03-27T00:00", 72, "27T02:00 28T01:00 29T01:00"),
        ("Europe/Dublin", "0 2 * * *", "10-30T00:00", 72, "30T01:00 31T02:00 01T02:00"),
        ("Europe/Dublin", "30 * * * *", "03-28T00:00", 3, "28T00:30 28T01:30 28T02:30"),
        ("Europe/Dublin", "30 * * * *", "10-31T00:00", 3, "31T00:30 31T01:30 31T02:30"),
        ("Europe/Dublin", "30 1 * * *", "10-31T01:10", 30, "01T01:30"),
        ("America/New_York", "30 2 * * *", "03-13T00:00", 72, "13T07:30 14T07:00 15T06:30"),
        ("America/New_York", "30 1 * * *", "11-06T00:00", 72, "06T05:30 07T05:30 08T06:30"),
    ],
)
def test_each_tick_runs_once_and_on_time_when_the_clocks_change(
    service, zone, cron, start, hours, started, restarts
):
    served, moments = service(cron, zone), []
    schedule = served.process()
    for step in range(hours * 6):
        schedule = served.process() if restarts else schedule
        if schedule.start_if_due(now := at(f"2027-{start}") + step * 600):
            moments.append(now)
            served.end_latest()
    assert [key[8:-1] for key in served.ticks()] == started.split()
    assert moments == [at(key[:-1]) for key in served.ticks()]


@pytest.mark.both_journals
def test_ticks_that_were_missed_run_once_late_in_one_of_two_processes(service):
    served = service("0 2 * * *")
    first, second = served.process(), served.process()
    assert not first.start_if_due(at("2027-01-01T12:00"))
    back = at("2027-01-09T12:00")
    assert [each.start_if_due(back) for each in (second, first, second)] == [True, False, False]
    served.end_latest()
    assert not first.start_if_due(back + 60)
    assert first.start_if_due(at("2027-01-10T02:00"))
    assert served.ticks() == ["2027-01-02T02:00Z", "2027-01-10T02:00Z"]


@pytest.mark.both_journals
def test_a_schedule_does_not_overlap_itself(service):
    served, start = service("* * * * *"), at("2027-01-01T12:00")
    schedule = served.process()
    assert [schedule.start_if_due(start + n * 60) for n in range(5)] == [0, 1, 0, 0, 0]
    assert sum("waits for" in line for line in served.said) == 1
    served.end_latest()
    assert schedule.start_if_due(start + 250)
    served.end_latest()
    assert not schedule.start_if_due(start + 290)


def test_a_second_service_that_learns_of_a_schedule_drops_no_tick(tmp_path):
    path = Fixture(tmp_path, {"solo": {"tools": "[]"}}).path
    with open_journal() as journal:
        first, second = (_FleetTriggers(journal, load_fleet(path), print) for _ in "ab")
        toml = '[triggers.tick]\ncron = "* * * * *"\ntimezone = "UTC"\ntask = "Audit."'
        (path / "remit.toml").write_text(toml)
        first.read_again()
        first.by_name["tick"].start_if_due(time.time())
        journal.database.change("UPDATE schedules SET since = since - 60", [])
        second.read_again()
        assert second.by_name["tick"].start_if_due(time.time())
