"""What a person should know when a run stops, whatever its answer says."""

from collections.abc import Iterator, Sequence

from remit.audit import changes
from remit.core.errors import RemitError
from remit.core.text import counted, one_line
from remit.fs.ignores import Ignores
from remit.journal.history import request_of
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.summaries import arguments_line

_MOST_FAILURES = 5
_MOST_IN_GIT = 10


def warning_lines(record: RunRecord) -> Iterator[str]:
    for delegation in record.failed_delegations[:_MOST_FAILURES]:
        if delegation.returned:
            yield f"warning: {one_line(str(delegation.returned.error), 300)}"
    for call in record.calls.values():
        if call.status == "unknown" and call.ended and call.ended.git:
            yield (
                f"warning: {call.call.tool} {arguments_line(call)} was interrupted, after it had "
                + one_line("; ".join(call.ended.git), 300)
            )
        elif call.status == "unknown":
            yield (
                f"warning: the outcome of {call.call.tool} {arguments_line(call)} is unknown: "
                "it was interrupted, so check whether it took effect"
            )


def change_lines(journal: Journal, run: str, command: str = "remit {verb} {run}") -> Iterator[str]:
    """Where the run's changes to files are, with the `command` for each thing to do about them."""
    try:
        found = changes.summary(journal, run)
        workspace = request_of(journal, run).workspace if found.changed or found.waiting else ""
    except (RemitError, OSError) as error:
        # Only warn, so that the run's answer is still printed.
        yield f"warning: the run's changes to files cannot be listed: {error}"
        return
    diff, undo, apply = (command.format(verb=verb, run=run) for verb in ("diff", "undo", "apply"))
    if (found.changed or found.git) and not found.undone:
        yield from git_lines(found.git)
        yield f"{_amount(found.changed, workspace)}: {diff}, {undo}"
    if found.waiting or found.waiting_git:
        yield from git_lines(found.waiting_git, " on a private copy")
        yield f"{_amount(found.waiting, workspace)} on a private copy: {diff}, {apply}"


def git_lines(told: Sequence[str], where: str = "") -> Iterator[str]:
    """The latest changes to git. Those that only staged files tell little beside others."""
    notable = [line for line in told if not line.startswith("changed the index")] or told
    if len(notable) > _MOST_IN_GIT:
        yield f"git{where}: {len(notable) - _MOST_IN_GIT:,} earlier changes, then"
    yield from (f"git{where}: {one_line(line, 300)}" for line in notable[-_MOST_IN_GIT:])


def _amount(files: Sequence[str], workspace: str) -> str:
    if not files:
        return "only git changed"
    ignores = Ignores(workspace, lambda path: path)
    ignored = sum(bool(ignores.outermost(path, folder=False)) for path in files)
    if ignored == len(files):
        return f"{counted(ignored, 'changed file')} that git ignores"
    more = f", and {ignored:,} that git ignores" if ignored else ""
    return counted(len(files) - ignored, "changed file") + more
