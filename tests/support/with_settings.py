"""What takes `Settings`, given those of the test's environment as it is now."""

from remit.check import report
from remit.core.settings import read_settings
from remit.fleet import places
from remit.journal import journal


def open_journal():
    return journal.open_journal(read_settings())


def places_of(fleet, agent, workspace):
    return places.places_of(fleet, agent, workspace, read_settings())


def check(path, *more):
    return report.check(path, read_settings(), *more)
