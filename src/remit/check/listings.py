"""The parts of a report that are plain lists. The terminal and the console show each of them."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from remit.analysis.values import Report
from remit.check.destinations import ANY_HOST
from remit.fleet.findings import listed


class Listing(NamedTuple):
    """Each row is a subject and what holds for it. No face leaves a row out."""

    title: str
    rows: list[tuple[str, str]]


def listings(report: Report) -> list[Listing]:
    """Those that have a row."""
    found = [
        Listing("Where data can go", list(_hosts(report))),
    ]
    return [listing for listing in found if listing.rows]


def _hosts(report: Report) -> Iterator[tuple[str, str]]:
    for host, group in groupby(report.hosts, lambda each: each.host):
        agents: dict[str, list[str]] = {}
        for each in group:
            agents.setdefault(each.by, []).append(each.agent)
        place = "any host" if host == ANY_HOST else re.sub(r"(\w):$", r"\1's server", host)
        yield place, listed([f"{by} ({listed(names, 3)})" for by, names in agents.items()])
