"""A run in the foreground: progress, signals, the result and the exit code."""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from remit.cli.ending import change_lines, warning_lines
from remit.cli.inputs import Given, LateInputError, late_input, return_to_terminal
from remit.cli.output import (
    FAILED,
    INTERRUPTED,
    WAITING,
    console,
    print_json,
    readable,
    stdout_to_stderr,
)
from remit.cli.progress import Lines, Progress, tell
from remit.cli.signals import until_signalled
from remit.core.tasks import first_of
from remit.core.text import one_line
from remit.journal.database import JournalError
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.summaries import totals
from remit.runtime.lifecycle.outcome import Outcome, outcome_of
from remit.runtime.options import Options

_CODES = {"done": 0, "waiting": WAITING}


def _progress() -> Progress:
    if not (sys.stderr.isatty() and console(stderr=True).is_interactive):
        return Lines()
    from remit.cli.live_tree import LiveTree

    return LiveTree()


def run_in_foreground(
    journal: Journal,
    go: Callable[[Options], Awaitable[Outcome]],
    *,
    as_json: bool,
    given: Given | None = None,
) -> int:
    shown = _progress()
    options = Options(observers=[shown.observe], on_delta=shown.on_delta, notify=shown.tell)
    if given and given.read_pipe:
        return_to_terminal()
    if os.isatty(0) and os.isatty(2):
        from remit.cli.prompt import terminal_approver

        options = replace(options, approver=terminal_approver(journal, shown))
    work = _unless_input_is_late(go(options)) if given and given.silent_pipe else go(options)
    code = None
    try:
        with stdout_to_stderr():
            try:
                outcome = asyncio.run(until_signalled(work))
            finally:
                shown.close()
    except (KeyboardInterrupt, asyncio.CancelledError):
        if shown.record is None:
            return INTERRUPTED
        outcome, code = outcome_of(shown.record), INTERRUPTED
    except (JournalError, LateInputError) as error:
        if shown.record is None:
            raise
        outcome = replace(outcome_of(shown.record), status="failed", output=None, error=str(error))
    for line in _report(journal, outcome, shown.record):
        tell(line)
    print_result(outcome, as_json=as_json)
    return code or _CODES.get(outcome.status, FAILED)


def print_result(outcome: Outcome, *, as_json: bool) -> None:
    if as_json:
        print_json(outcome.to_json())
    elif outcome.status == "done" and not outcome.error:
        answer = outcome.output
        text = (
            answer if isinstance(answer, str) else json.dumps(answer, indent=2, ensure_ascii=False)
        )
        print(readable(text))


async def _unless_input_is_late(work: Awaitable[Outcome]) -> Outcome:
    _, outcome = await first_of(work, late_input())
    assert outcome
    return outcome


def _report(journal: Journal, outcome: Outcome, record: RunRecord | None) -> Iterator[str]:
    if record:
        yield from warning_lines(record)
        yield f"{outcome.status} · {outcome.run} · {totals(record)}"
        yield from change_lines(journal, outcome.run)
    if outcome.error:
        yield f"error: {one_line(outcome.error, 2000)}"
        if record and record.root and not record.root.returned and not record.cancelled:
            yield f"To carry on: remit resume {outcome.run}"
    for each in outcome.approvals:
        if each.is_question:
            yield f"{each.agent} has a question: remit answer {each.id} TEXT"
        else:
            yield f"{each.agent} waits to call {each.tool}: remit approve {each.id}"
    if outcome.status == "waiting":
        yield f"Read them with `remit approvals`, answer, then: remit resume {outcome.run}"
