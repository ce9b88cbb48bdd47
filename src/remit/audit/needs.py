"""What each agent of a fleet has needed in its recorded runs."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from remit.audit.attempts import command_actions
from remit.fleet.findings import Findings
from remit.fleet.layout import find_layout
from remit.fleet.places import places_of
from remit.fleet.values import Fleet
from remit.journal.history import fleets_run, request_of, runs_at
from remit.journal.journal import Journal
from remit.journal.record import CallRecord
from remit.policy.actions import Access, Action, Command, Exchange, Shell
from remit.policy.builtins import BASH
from remit.policy.paths import Places


@dataclass
class Needs:
    """`actions` and `written` (the files that commands changed) come with their places.

    The hops of a redirect are not recorded, so `redirected` means that any host may be needed.
    `exchanges` are the requests that were allowed, and None if some were not recorded.
    """

    runs: int = 0
    calls: int = 0
    actions: set[tuple[Places, Action]] = field(default_factory=set)
    written: set[tuple[Places, str]] = field(default_factory=set)
    redirected: bool = False
    exchanges: set[Exchange] | None = field(default_factory=set)


def needs_of(journal: Journal, fleet: Fleet) -> tuple[int, dict[str, Needs]]:
    """The number of runs, and the needs of each agent whose model took a turn in one."""
    needs: defaultdict[str, Needs] = defaultdict(Needs)
    anchored: dict[tuple[str, str], Places] = {}
    runs = _runs_of(journal, fleet)
    for run in runs:
        workspace = request_of(journal, run).workspace
        delegations = journal.record(run).delegations.values()
        ran = [d for d in delegations if d.turns and d.agent in fleet.agents]
        for name in {delegation.agent for delegation in ran}:
            needs[name].runs += 1
            if (name, workspace) not in anchored:
                anchored[name, workspace] = places_of(
                    fleet, fleet.agents[name], Path(workspace), journal.settings
                )
        for delegation in ran:
            for call in delegation.calls:
                _add(needs[delegation.agent], call, anchored[delegation.agent, workspace])
    return len(runs), dict(needs)


def _runs_of(journal: Journal, fleet: Fleet) -> list[str]:
    """A fleet can also be run by the name of one of its files, or of a folder of them."""

    def home(path: Path) -> Path | None:
        report = Findings()
        with report.guard():
            return find_layout(path, report).folder
        return None

    folder = home(fleet.path) or fleet.path
    runs = []
    for key, request in fleets_run(journal).items():
        path = Path(request.path)
        if path.is_relative_to(folder) and home(path) == folder:
            runs += runs_at(journal, key)
    return runs


def _add(needs: Needs, call: CallRecord, places: Places) -> None:
    """A call counts unless it is known to have come to nothing.

    A failed delegation counts as well, since calls below it may have succeeded.
    """
    started, ended = call.started, call.ended
    if call.delegation.began.network is None:
        needs.exchanges = None
    elif needs.exchanges is not None:
        needs.exchanges.update(each for each in call.exchanges if each.rule)
    if not started or (ended and ended.status == "failed" and not (ended.changed or call.child)):
        return
    needs.calls += 1
    actions = list(started.actions)
    if any(isinstance(action, Shell) for action in actions):
        plain = command_actions(call.call.arguments["command"], places)
        # Rules do not judge redirects inside a shell. A command with one might be refused under
        # scoped rules, so it still needs the shell.
        actions = plain if plain and all(isinstance(a, Command) for a in plain) else actions
    needs.actions.update((places, action) for action in actions)
    if started.tool == BASH:
        redirects = [a.path for a in actions if isinstance(a, Access) and a.tool != BASH]
        needs.written.update((places, p) for p in (*redirects, *(ended.changed if ended else ())))
    if started.tool == "WebFetch":
        from remit.tools.web.urls import parse_url

        final = ended.text.partition("\n")[0] if ended else None
        needs.redirected |= final != str(parse_url(call.call.arguments["url"]))
