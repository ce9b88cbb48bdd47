"""How the faces of Remit take part in a run."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from remit.core.messages import Delta
from remit.core.text import visible
from remit.gate.answers import Approver
from remit.gate.recorder import Observer
from remit.journal.lease import Lease
from remit.journal.record import DelegationRecord
from remit.models.model import Model
from remit.tools.tool import Tool
from remit.tools.toolbox import Toolbox
from remit.workspace.sandboxes import Sandboxes


def _log(text: str) -> None:
    logging.getLogger("remit").warning(visible(text))


@dataclass(frozen=True, slots=True)
class Options:
    """`model` overrides every file. `toolbox` and `wrap` let an eval replace what is gated.

    `notify` takes warnings. `announces` lists the states of which REMIT_NOTIFY is told.
    `on_run` is given the run's id once it is stored, and `on_lease` its lease once it is held here.
    """

    model: str | Model | None = None
    approver: Approver | None = None
    observers: Sequence[Observer] = ()
    on_delta: Callable[[DelegationRecord, Delta], None] | None = None
    notify: Callable[[str], None] = _log
    announces: Collection[str] = ("waiting", "done", "failed")
    on_run: Callable[[str], None] = lambda run: None
    on_lease: Callable[[Lease], None] = lambda lease: None
    wrap: Callable[[Tool], Tool] | None = None
    toolbox: Callable[[Sandboxes], Toolbox] = Toolbox
