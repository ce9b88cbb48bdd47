"""What each agent of a fleet has needed in its recorded runs."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from remit.audit.attempts import command_actions
from remit.fleet.findings import Findings
from remit.fleet.layout import find_layout
from remit.fleet.load import ParsedFleet, read_fleet
from remit.fleet.places import places_of
from remit.fleet.resolving.nesting import renamer
from remit.fleet.values import Fleet
from remit.journal.fleets import plain_id
from remit.journal.history import fleets_run, paths_with_id, request_of, runs_at
from remit.journal.journal import Journal
from remit.journal.record import CallRecord
from remit.policy.actions import Access, Action, Command, Delegate, Exchange, Shell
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
    count = 0

    @cache
    def anchored(name: str, workspace: str) -> Places:
        return places_of(fleet, fleet.agents[name], Path(workspace), journal.settings)

    for run, names, is_nested in _runs_of(journal, fleet):
        workspace = request_of(journal, run).workspace
        delegations = journal.record(run).delegations.values()
        ran = [d for d in delegations if d.turns and d.agent in names]
        count += bool(ran) or not is_nested
        for name in {names[delegation.agent] for delegation in ran}:
            needs[name].runs += 1
        for delegation in ran:
            name = names[delegation.agent]
            places = anchored(name, delegation.began.workspace if is_nested else workspace)
            for call in delegation.calls:
                _add(needs[name], call, places, names)
    return count, dict(needs)


def _runs_of(journal: Journal, fleet: Fleet) -> Iterator[tuple[str, Mapping[str, str], bool]]:
    """Each run, the fleet's own name for each of its agents there, and whether it was nested.

    A fleet can also be run by the name of one of its files, or of a folder of them.
    """

    def home(path: Path) -> Path | None:
        report = Findings()
        with report.guard():
            return find_layout(path, report).folder
        return None

    folder, own = home(fleet.path) or fleet.path, {name: name for name in fleet.agents}
    namesakes = paths_with_id(journal, plain_id(fleet))
    for key, request in fleets_run(journal).items():
        path, is_namesake = Path(request.path), key in namesakes
        is_here = path.is_relative_to(folder) and home(path) == folder
        # A run too many only keeps a rule, so a likeness is enough where the folder is gone.
        has_moved = not os.path.exists(path) and (is_namesake or request.digest == fleet.digest)
        if is_here or has_moved or (is_namesake and (fleet.id or request.queued)):
            yield from ((run, own, False) for run in runs_at(journal, key))
        elif os.path.exists(path) and (names := _nested(read_fleet(path, locked=False), fleet)):
            yield from ((run, names, True) for run in runs_at(journal, key))


def _nested(outer: ParsedFleet, fleet: Fleet) -> dict[str, str]:
    """For each agent that `outer` has from `fleet`, at any depth, its name in `fleet`."""
    names: dict[str, str] = {}
    for entry, inner in outer.nested.items():
        is_it = inner.fleet.folder == fleet.folder or (fleet.id and inner.fleet.id == fleet.id)
        found = {name: name for name in fleet.agents} if is_it else _nested(inner, fleet)
        rename = renamer(entry, inner.fleet)
        names |= {rename(name): own for name, own in found.items()}
    return names


def _add(needs: Needs, call: CallRecord, places: Places, names: Mapping[str, str]) -> None:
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
    actions = [
        Delegate(names.get(a.agent, a.agent)) if isinstance(a, Delegate) else a
        for a in started.actions
    ]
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
