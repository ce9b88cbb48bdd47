"""What a person should know when a run stops, whatever its answer says."""

from collections.abc import Iterator

from remit.audit import changes
from remit.core.errors import RemitError
from remit.core.text import counted, one_line
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.summaries import arguments_line

_MOST_FAILURES = 5


def warning_lines(record: RunRecord) -> Iterator[str]:
    for delegation in record.failed_delegations[:_MOST_FAILURES]:
        if delegation.returned:
            yield f"warning: {one_line(str(delegation.returned.error), 300)}"
    for call in record.calls.values():
        if call.status == "unknown":
            yield (
                f"warning: the outcome of {call.call.tool} {arguments_line(call)} is unknown: "
                "it was interrupted, so check whether it took effect"
            )


def change_lines(journal: Journal, run: str, command: str = "remit {verb} {run}") -> Iterator[str]:
    """Where the run's changes to files are, with the `command` for each thing to do about them."""
    try:
        found = changes.summary(journal, run)
    except (RemitError, OSError) as error:
        # Only warn, so that the run's answer is still printed.
        yield f"warning: the run's changes to files cannot be listed: {error}"
        return
    diff, undo, apply = (command.format(verb=verb, run=run) for verb in ("diff", "undo", "apply"))
    if found.changed and not found.undone:
        yield f"{counted(len(found.changed), 'changed file')}: {diff}, {undo}"
    if found.waiting:
        yield f"{counted(len(found.waiting), 'changed file')} on a private copy: {diff}, {apply}"
