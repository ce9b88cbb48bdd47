"""`remit diff`, `apply`, `undo` and `prune`."""

import os
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import FAILED, console, print_json, say
from remit.cli.parameters import AsJson, RunId
from remit.core.settings import read_settings
from remit.core.text import counted, visible

if TYPE_CHECKING:
    from remit.audit.changes import ChangeOutcome

_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}
_MOST_KEPT_SHOWN = 20


def diff(
    run: RunId,
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH", help="Only these files or folders.")
    ] = None,
    unapplied: Annotated[
        bool, typer.Option("--unapplied", help="Only what is still on the run's copy.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a run's changes to files as a patch, whether applied or still on its copy."""
    from remit.audit import changes
    from remit.journal.journal import open_journal

    with open_journal(read_settings()) as journal:
        run = journal.runs.get(run).id
        found = changes.diff(journal, run, [_absolute(path) for path in paths or ()])
    if as_json:
        print_json(asdict(found))
        return
    patch = found.unapplied if unapplied else found.patch
    _print_patch(patch)
    for line in () if unapplied else found.git:
        say(_line(f"git: {line}"))
    for line in found.unapplied_git:
        say(_line(f"git, on the copy: {line}"))
    for note in found.notes:
        say(_line(note))
    if found.undone and (found.applied or found.git) and not unapplied:
        say(f"`remit undo` has since been run on these changes; `remit apply {run}` redoes them.")
    if found.unapplied or found.unapplied_git:
        which = "The last of these changes" if patch != found.unapplied else "These changes"
        say(f"{which} are on a copy; `remit apply {run}` makes them in the workspace.")
    elif not patch and not found.notes and (unapplied or not found.git):
        say(f"{run} has no such changes." if paths or unapplied else f"{run} changed no file.")


def apply(run: RunId, as_json: AsJson = False) -> None:
    """Make a run's changes that wait on its copy, or that were undone: all of them, or none."""
    from remit.audit import changes
    from remit.journal.journal import open_journal

    with open_journal(read_settings()) as journal:
        _report(changes.apply(journal, run), as_json)


def undo(run: RunId, as_json: AsJson = False) -> None:
    """Restore the files that a run changed, except those that have changed since."""
    from remit.audit import changes
    from remit.journal.journal import open_journal

    with open_journal(read_settings()) as journal:
        _report(changes.undo(journal, run), as_json)


def prune(
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Keep runs that were active since then.")
    ] = 30,
    force: Annotated[
        bool, typer.Option("--force", help="Also runs that wait, and work that was never applied.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete old runs that have ended, with their copies and what is stored for undo."""
    from remit.audit.prune import prune as prune_runs
    from remit.journal.journal import open_journal

    with open_journal(read_settings()) as journal:
        pruned = prune_runs(journal, older_than, force=force, dry_run=dry_run)
    if as_json:
        print_json(asdict(pruned))
        return
    for run, reason in list(pruned.kept.items())[:_MOST_KEPT_SHOWN]:
        print(_line(f"kept {run}: {reason}"))
    if (more := len(pruned.kept) - _MOST_KEPT_SHOWN) > 0:
        print(f"kept {more:,} more; --json lists them")
    freed = counted(len(pruned.freed), "run")
    days = f"{older_than:g} day{'' if older_than == 1 else 's'}"
    print(f"{'Would free' if dry_run else 'Freed'} {freed} older than {days}.")


def _absolute(path: str) -> str:
    """A link itself is meant, since a run may have made it."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


def _print_patch(patch: str) -> None:
    """A patch applies only if it is exact, so it is made visible on a terminal alone."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch.encode())
        sys.stdout.flush()
        return
    from rich.text import Text

    text = Text()
    for line in visible(patch.replace("\r\n", "\n")).splitlines(keepends=True):
        text.append(line, _STYLES.get(line[0]))
    console().print(text, end="", soft_wrap=True)


def _report(outcome: "ChangeOutcome", as_json: bool) -> None:
    if as_json:
        print_json(
            {name: getattr(outcome, name) for name in ("changed", "refused", "notes", "git")}
        )
    else:
        print("\n".join(map(_line, outcome.lines())))
    if outcome.failed:
        raise typer.Exit(FAILED)


def _line(text: str) -> str:
    """A file's name cannot start a line of its own."""
    return visible(text).replace("\n", "\\n")
