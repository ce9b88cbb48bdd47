"""`remit denials`, `blame` and `tighten`."""

import shlex
import sys
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import print_json, say
from remit.cli.parameters import AsJson, FleetPath
from remit.core.settings import read_settings
from remit.core.text import counted, one_line, visible
from remit.core.values import JsonObject, as_text

if TYPE_CHECKING:
    from remit.audit.blame import BlamedChange
    from remit.audit.denials import DenialRate
    from remit.audit.remedies import Advice
    from remit.audit.tighten import Tightening

_OUTCOMES = {
    "gap": "likely gap",
    "granted": "was a gap, and is now granted",
    "stray": "stray reach",
    "unchecked": "possible gap",
    "open": "not over yet",
    "cancelled": "cancelled before it ended",
}
_DOUBTS = {
    "unknown": "outcome unknown: it was interrupted, and may have changed the file",
    "running": "still running, and may change the file",
    "failed": "the call failed, after it changed the file",
}


def denials(as_json: AsJson = False) -> None:
    """Show how often each agent is denied each tool, and what to do about a likely gap."""
    from remit.audit.denials import denied_runs
    from remit.audit.remedies import Advisor
    from remit.journal.journal import open_journal

    with open_journal(read_settings()) as journal:
        advised, _ = Advisor(journal).advise()
        if as_json:
            print_json([_advice_json(each, denied_runs(journal, each.rate)) for each in advised])
            return
    for fleet, path in dict.fromkeys((each.rate.fleet, each.rate.path) for each in advised):
        print(_line(f"{fleet} ({path})"))
        for advice in (each for each in advised if each.rate.path == path):
            print("\n".join(map(_line, _advice_lines(advice))))
    if not advised:
        say("No call has been denied.")


def _advice_json(advice: "Advice", runs: list[str]) -> JsonObject:
    return {
        **advice.rate.to_json(),
        "runs": runs,
        "latest": [denied.to_json() for denied in advice.latest],
        "remedies": [remedy.to_json() for remedy in advice.remedies],
    }


def _advice_lines(advice: "Advice") -> list[str]:
    from remit.journal.summaries import arguments_text

    rate, latest, remedies = advice
    lines = [f"  {rate.agent} → {rate.tool}: {_OUTCOMES[rate.verdict]}", f"    {_counts(rate)}"]
    for denied in latest:
        asked = f"{rate.tool} {arguments_text(denied.asked)}"
        lines.append(f"    {denied.run}  {asked}{'  (then it failed)' * denied.failed}")
    if more := rate.denials - len(latest):
        lines.append(f"    and {more:,} more; --json lists every run")
    return lines + [f"    {number}. {remedy.text}" for number, remedy in enumerate(remedies, 1)]


def _counts(rate: "DenialRate") -> str:
    return (
        f"{counted(rate.denials, 'denial')} in {rate.denied:,} of "
        f"{counted(rate.delegations, 'delegation')} ({rate.rate:.1%}): {rate.endings}"
    )


def blame(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", readable=False, help="It need not exist any more.")
    ],
    last: Annotated[int, typer.Option(min=1, metavar="N", help="How many changes to show.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show which run, agent, brief and rule or approval changed a file, newest first."""
    from remit.audit.blame import blame as changes_of
    from remit.journal.journal import open_journal

    with open_journal(read_settings()) as journal:
        found = changes_of(journal, file)
        changes = list(islice(found, min(last, sys.maxsize)))
        more = next(found, None)
    if as_json:
        print_json([change.to_json() for change in changes])
    elif changes:
        print("\n\n".join("\n".join(map(_line, _described(change))) for change in changes))
    else:
        say(f"No recorded run has changed {file}.")
    if more:
        say(f"There are more than these {last:,} changes; raise --last to see them.")


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


def _described(change: "BlamedChange") -> list[str]:
    what = f"{change.tool} {one_line(change.command, 100)}" if change.command else change.tool
    lines = [f"{_when(change.at)}  {change.run}  {change.fleet}: {change.agent}  {what}"]
    lines += (f"  {line}" for line in change.git)
    if change.status in _DOUBTS:
        lines.append(f"  {_DOUBTS[change.status]}")
    through = f", writing through {change.through}" if change.through else ""
    if change.approval:
        approval = f"{change.approval}, rule {change.rule}"
        lines.append(f"  approved by {change.approved_by} ({approval}){through}")
    else:
        lines.append(f"  allowed by {change.rule}{through}")
    if change.applied:
        lines.append(f"  made on a private copy, and applied at {_when(change.applied)}")
    if change.undone:
        lines.append(f"  undone at {_when(change.undone)}")
    return lines + [f"  brief of {a}: {one_line(as_text(b), 200)}" for a, b in change.briefs]


def tighten(path: FleetPath, as_json: AsJson = False) -> None:
    """Print a diff to the smallest grants that allow every recorded call that succeeded."""
    from remit.audit.tighten import tighten as tightening_of
    from remit.journal.journal import open_journal

    with open_journal(read_settings()) as journal:
        found = tightening_of(journal, path)
    if as_json:
        print_json(found.to_json())
    elif not found.runs:
        say(f"The journal has no run of {path}, so there is nothing to go by.")
    else:
        # A diff applies only if it is exact, so it is made visible on a terminal alone.
        shown = visible(found.diff.replace("\r\n", "\n")) if sys.stdout.isatty() else found.diff
        sys.stdout.buffer.write(shown.encode(errors="surrogateescape"))
        sys.stdout.flush()
        _explain(found)


def _explain(found: "Tightening") -> None:
    for agent in found.agents:
        basis = f"{counted(agent.calls, 'call')} in {counted(agent.runs, 'run')}"
        for note in (basis, *agent.notes) if agent.runs else agent.notes:
            say(_line(f"{agent.agent}: {note}"))
        if found.by_hand and agent.after != agent.before:
            say(_line(f"{agent.agent}: needs only {', '.join(agent.after) or 'no tools'}"))
    for warning in found.by_hand:
        say(f"warning: {warning}")
    say(f"This rests on {counted(found.runs, 'run')}.")
    if found.diff:
        say(f"Read the diff, then apply it with `patch -p1` in {shlex.quote(found.folder)}.")
    elif not found.by_hand:
        say("There is nothing to take away.")


def _line(text: str) -> str:
    """Text from a model or a file cannot start a line of its own."""
    return visible(text).replace("\n", "\\n")
