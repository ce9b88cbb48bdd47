"""What the store of changes holds of a run, and what it lacks."""

from collections.abc import Iterable, Iterator, Sequence

from remit.core.values import Effect
from remit.journal.events import Delegated, Ended, Sent, Started
from remit.journal.history import events_of
from remit.journal.journal import Journal
from remit.journal.writes import delegation_of
from remit.policy.builtins import BASH, WRITERS
from remit.policy.patterns import below
from remit.policy.routes import Route, parse_route
from remit.workspace.changes import Store
from remit.workspace.changes.history import History, Span
from remit.workspace.changes.records import REDO, Record
from remit.workspace.changes.store import UNDO
from remit.workspace.migrations import upgrade

# Like an undo, `remit apply` is stored as a call: this, a dot, and the id of the copy's delegation.
APPLY = "apply"


def store_of(journal: Journal) -> Store:
    return Store(journal.settings.home)


def call_in(record: Record) -> str:
    return record.call_id.partition("/")[2]


def records_of(journal: Journal, run: str) -> tuple[list[Record], list[Record]]:
    """What the run applied, and the undos that came after all of it. Both go oldest first.

    A redo cancels the undos before it, so neither is listed.
    """
    upgrade(str(journal.settings.home), run)
    records, undos = list[Record](), list[Record]()
    for record in store_of(journal).records(run):
        if (call := call_in(record)) == UNDO:
            undos.append(record)
        else:
            records += [] if call == REDO else [*undos, record]
            undos = []
    return records, undos


def file_spans(history: History) -> Iterator[tuple[str, Span]]:
    """The spans in which a file or a link changed, by path."""
    for path, spans in sorted(history.spans.items()):
        for span in spans:
            if any(state and not state.is_folder for state in span) and not history.is_void(span):
                yield path, span


def by_commands(journal: Journal, run: str, records: Sequence[Record]) -> set[str]:
    """The paths that the run changed by no file tool, and by no `apply`."""
    writes = {started.id for started in events_of(journal, run, Started) if started.tool in WRITERS}
    paths: dict[bool, set[str]] = {True: set(), False: set()}
    for record in records:
        is_meant = (call := call_in(record)) in writes or call.startswith(f"{APPLY}.")
        paths[is_meant].update(path for step in record.steps for path in step.leaves())
    return paths[False] - paths[True]


def unstored(journal: Journal, run: str, records: Sequence[Record]) -> list[str]:
    """Real files that the journal says were changed, by calls of which the store knows nothing."""
    stored = set(map(call_in, records))
    copied = {d.id: d.workspace for d in events_of(journal, run, Delegated) if d.copy}
    found: list[str] = []
    for ended in events_of(journal, run, Ended):
        if ended.changed and ended.id not in stored:
            name = f"{delegation_of(ended.id)}."
            copies = [top for owner, top in copied.items() if name.startswith(f"{owner}.")]
            found += (p for p in ended.changed if all(below(p, top) is None for top in copies))
    return list(dict.fromkeys(found))


def unwatched(journal: Journal, run: str, effects: Iterable[Effect]) -> list[str]:
    """The tools that ran with one of `effects`, and that can act where no stage sees it."""
    staged = {d.id for d in events_of(journal, run, Delegated) if d.staged}
    wanted = set(effects)
    tools = {
        "commands outside a stage" if started.tool == BASH else started.tool
        for started in events_of(journal, run, Started)
        if wanted.intersection(started.effects)
        and started.tool not in WRITERS
        and not (started.tool == BASH and delegation_of(started.id) in staged)
    }
    if Effect.SEND in wanted and (servers := _sent_to(journal, run)):
        tools.add(f"connections to {' and '.join(servers)}")
    return sorted(tools)


def _sent_to(journal: Journal, run: str) -> list[str]:
    """The servers, such as a database, that sandboxed programs did more than read from."""
    exchanges = (each for event in events_of(journal, run, Sent) for each in event.exchanges)
    routes = map(parse_route, {each.needs for each in exchanges if each.rule and each.needs})
    return sorted({str(Route(route.host, route.port)) for route in routes if route.sends})
