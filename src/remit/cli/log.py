"""`remit log`."""

import os
import sys
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import console, print_json, say
from remit.cli.parameters import AsJson
from remit.core.errors import RemitError
from remit.core.settings import read_settings
from remit.core.text import closest, one_line, visible
from remit.core.values import as_text

if TYPE_CHECKING:
    from remit.journal.journal import Journal
    from remit.journal.search import RunFilter


def _filter(metavar: str, description: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar=metavar, help=description, show_default=False
    )
    return option


def log(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id, or the start of it.")
    ] = None,
    last: Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to list.")] = 20,
    search: Annotated[str, _filter("WORDS", "Words in the task, answer or error.")] = "",
    status: Annotated[str, _filter("NAME", "Only runs that are done, failed, waiting, …")] = "",
    fleet: Annotated[str, _filter("NAME", "Only runs of this fleet; a path will do.")] = "",
    since: Annotated[str, _filter("YYYY-MM-DD", "Only runs from this day on.")] = "",
    until: Annotated[str, _filter("YYYY-MM-DD", "Only runs up to this day.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the latest runs, or show every delegation and call of one."""
    from remit.journal.journal import open_journal
    from remit.journal.search import read_filter

    wanted = read_filter(search, status, fleet, since, until)
    if run is not None and wanted:
        raise RemitError("the filters choose among runs; leave them out to show one run")
    with open_journal(read_settings()) as journal:
        if run is None:
            _list_runs(journal, wanted, last, as_json)
        else:
            _show_run(journal, run, as_json)


def _list_runs(journal: "Journal", wanted: "RunFilter", last: int, as_json: bool) -> None:
    from remit.journal.holders import shown_status
    from remit.journal.search import find_runs, marks_of, status_of

    if wanted.fleet:
        wanted = replace(wanted, fleet=_known_fleet(journal, wanted.fleet))
    entries = find_runs(journal, wanted, min(last, sys.maxsize))
    marks = marks_of(journal, [entry.id for entry in entries]) if as_json else {}
    for entry in entries:
        request, status = entry.request, shown_status(entry)
        if as_json:
            line = {"type": "run", "id": entry.id, "agent": request.agent}
            asked = {"status": status, "fleet": request.fleet, "task": request.task}
            spent = {"tokens": entry.tokens, "dollars": entry.dollars, "at": entry.started}
            ending = {"cancelled": status_of(entry).startswith("cancel"), "error": entry.error}
            asked |= {"trigger": request.trigger, "key": request.key}
            print_json({**line, **asked, **spent, **ending, **marks[entry.id]._asdict()})
        else:
            when = f"{datetime.fromtimestamp(entry.started):%Y-%m-%d %H:%M}"
            what = f"{one_line(request.fleet, 30)}: {one_line(as_text(request.task), 60)}"
            print(f"{entry.id}  {when}  {status:<11}  {what}")
    if not entries and wanted:
        say("No run matches.")
    elif not entries:
        say("There are no runs yet. Start one with `remit run FLEET TASK`.")


def _known_fleet(journal: "Journal", given: str) -> str:
    """The name of the fleet that has run as `given`, or else the path that it stands for."""
    from remit.journal.search import fleet_names

    names = fleet_names(journal)
    # SQLite ignores letter case for ASCII only, so pass it the name exactly as it is stored.
    if same := [name for name in names if name.lower() == given.lower()]:
        return given if given in same else same[0]
    if os.path.exists(given) or os.path.isabs(given):
        return os.path.realpath(given)
    hint = f"; did you mean '{near}'?" if (near := closest(given, names)) else ""
    raise RemitError(f"no fleet named '{given}' has run{hint}")


def _show_run(journal: "Journal", run: str, as_json: bool) -> None:
    from remit.journal.holders import shown_status
    from remit.journal.log import log_lines
    from remit.journal.summaries import totals

    entry = journal.runs.get(run)
    record = journal.record(entry.id)
    if as_json:
        for fields in log_lines(record):
            print_json(fields)
        return
    from rich.text import Text

    from remit.cli.tree import tree_lines

    out = console()
    lines = tree_lines(record.root) if record.root else ()
    if out.is_terminal:
        out.print(Text("\n").join(lines), soft_wrap=True)
    else:
        print("\n".join(line.plain for line in lines))
    for acted in record.acts:
        print(f"{acted.act} by {one_line(acted.by)}, in the console")
    print(f"{shown_status(entry)} · {entry.id} · {totals(record, driver=entry.request.driver)}")
    if record.error or record.output is not None:
        print(visible(f"error: {record.error}" if record.error else as_text(record.output)))
