"""The parts of a report that are plain lists. The terminal and the console show each of them."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from remit.analysis.values import Report
from remit.fleet.findings import listed
from remit.fleet.keys.triggers import GITHUB
from remit.fleet.resolving.graph import arrows
from remit.fleet.resolving.hosts import ANY_HOST
from remit.policy.approvers import EVERY_TOOL, in_words


class Listing(NamedTuple):
    """Each row is a subject and what holds for it. No face leaves a row out."""

    title: str
    rows: list[tuple[str, str]]


def listings(report: Report) -> list[Listing]:
    """Those that have a row."""
    found = [
        Listing("What can start a run", list(_triggers(report))),
        Listing("Where data can go", list(_hosts(report))),
        Listing("Who can use a credential", list(_credentials(report))),
        Listing("Who can change the git repository", list(_git(report))),
        Listing("Who may answer a call that waits", list(_approvers(report))),
    ]
    return [listing for listing in found if listing.rows]


def _hosts(report: Report) -> Iterator[tuple[str, str]]:
    for host, group in groupby(report.hosts, lambda each: each.host):
        agents: dict[str, list[str]] = {}
        for each in group:
            agents.setdefault(each.by, []).append(each.agent)
        place = "any host" if host == ANY_HOST else re.sub(r"(\w):$", r"\1's server", host)
        yield place, listed([f"{by} ({listed(names, 3)})" for by, names in agents.items()])


def _credentials(report: Report) -> Iterator[tuple[str, str]]:
    for use in report.credentials:
        what = f"for {', '.join(use.routes)}" if use.routes else "which can read the value itself"
        reach = f"can reach it ({arrows(use.untrusted)})" if use.untrusted else "cannot reach it"
        yield use.name, f"{use.agent} with {use.by}, {what}; untrusted text {reach}"


def _triggers(report: Report) -> Iterator[tuple[str, str]]:
    for trigger in report.triggers:
        if trigger.cron:
            who = f"the schedule {trigger.cron} ({trigger.timezone})"
        else:
            who = f"whoever holds {trigger.secret_env}"
            if trigger.webhook == GITHUB:
                who += f", or can cause {' or '.join(trigger.events)} on GitHub,"
        abilities = report.abilities_of(trigger.agent).items()
        effects = [f"{effect} (asks)" if ability.gated else effect for effect, ability in abilities]
        rate = f", up to {trigger.runs_per_hour:,} times an hour" if trigger.webhook else ""
        reach = ", ".join(effects) or "nothing"
        yield trigger.name, f"{who} starts {trigger.agent}{rate}; it can reach {reach}"


def _git(report: Report) -> Iterator[tuple[str, str]]:
    for answer, how in (("yes", "by commands"), ("with approval", "by commands, with approval")):
        if names := [agent.name for agent in report.agents if agent.changes_git == answer]:
            yield how, listed(names, 10)


def _approvers(report: Report) -> Iterator[tuple[str, str]]:
    for tool, people in report.approvers:
        yield "every tool" if tool == EVERY_TOOL else tool, in_words([people])
