"""A run may go on with another state folder only if it has left no work in the last one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from remit.core.errors import RemitError
from remit.journal.record import RunRecord
from remit.policy.builtins import BASH, WRITERS
from remit.policy.rules import parse_rules


def home_id(home: Path) -> str:
    """A name that moves with the folder. Its path would not do, as machines can share one."""
    with suppress(OSError):
        if not (file := home / "id").exists():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError), file.open("x") as new:
                new.write(os.urandom(8).hex())
        return file.read_text()
    return ""


def require_its_home(home: Path, record: RunRecord) -> None:
    # A run of an earlier release has not recorded its state folder.
    has_moved = bool(record.home) and record.home != home_id(home)
    if work := next(_work_elsewhere(home, record, has_moved), None):
        raise RemitError(
            f"{record.id} cannot go on with {home}, as {work} in another state folder; resume it "
            "with the REMIT_HOME that it last had, and let workers share that folder"
        )


def _work_elsewhere(home: Path, record: RunRecord, has_moved: bool) -> Iterator[str]:
    for call in record.calls.values():
        delegation, agent = call.delegation, call.delegation.agent
        is_rejected = call.answered and not call.answered.approved
        if call.paused and not call.ended and not is_rejected:
            if has_moved or not (home / "stages" / record.id / delegation.id).is_dir():
                yield f"changes of {agent} wait"
        elif has_moved and call.executed and not call.child:
            if any(above.began.copy and not above.returned for above in delegation.chain):
                yield f"the private copy of {agent} is"
            is_cut_short = call.started and not call.ended and call.call.tool == BASH
            rules = (rule for text in delegation.began.grant for rule in parse_rules(text))
            if (
                is_cut_short
                and delegation.began.staged
                and any(rule.tool in WRITERS for rule in rules)
            ):
                yield f"a command of {agent} may be half applied, and its record is"
