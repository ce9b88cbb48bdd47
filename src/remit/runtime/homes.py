"""A run may go on with another state folder only if it has left no work in the last one."""

import os
from collections.abc import Iterator, Sequence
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


def is_another(home: Path, recorded: str) -> bool:
    """A run of an earlier release has not recorded its state folder."""
    return bool(recorded) and recorded != home_id(home)


def require_its_home(home: Path, record: RunRecord, earlier: Sequence[RunRecord]) -> None:
    """`earlier` are the runs that it follows up, the last of which may hand it a private copy."""
    work = next(_work_elsewhere(home, record, is_another(home, record.home)), None)
    last = next((each for each in reversed((*earlier, record)) if _used_lasting_copy(each)), record)
    if not work and last is not record and is_another(home, last.home):
        work = f"the private copy of {last.id} is"
    if work:
        raise RemitError(
            f"{record.id} cannot go on with {home}, as {work} in another state folder; resume it "
            "with the REMIT_HOME that it last had, and let workers share that folder"
        )


def _used_lasting_copy(record: RunRecord) -> bool:
    if not (record.root and record.root.began.copy):
        return False
    return any(call.executed and not call.child for call in record.calls.values())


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
