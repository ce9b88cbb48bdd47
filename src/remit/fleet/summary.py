"""What a run says of its fleet before it starts. `remit check` says the rest."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from remit.core.errors import Finding
from remit.core.text import counted
from remit.fleet.findings import position
from remit.fleet.values import Fleet

_MOST_IN_FULL = 2
_MOST_KINDS = 4
# An agent may do more than its author expects, so these are always spelled out.
_NEVER_SUMMED = ("hook-not-run",)


def summed_up(fleet: Fleet, agent: str | None = None) -> list[str]:
    """A few lines on the warnings that bear on `agent`, or the root, and the agents below it.

    Raises FleetError if one of those agents is broken.
    """
    root = agent or fleet.root
    names = {a.name for a in fleet.reachable(root)} if root in fleet.agents and root else None
    warnings = [w for w in fleet.warnings if names is None or w.agent is None or w.agent in names]
    warnings = [warning for warning in warnings if warning.severity == "warning"]
    grave = [warning for warning in warnings if warning.code in _NEVER_SUMMED]
    # Also spell out the warning that the root has no tools, since the run could then do nothing.
    grave = grave or [w for w in warnings if (w.code, w.agent) == ("tools-omitted", root)]
    rest = [warning for warning in warnings if warning not in grave]
    check = f"'remit check {_shown(fleet.path)} --as remit'"
    lines = [f"warning: {warning}" for warning in grave[:1]]
    if grave[1:]:
        lines[0] += f" (and {len(grave) - 1} more of this kind)"
    if len(rest) + len(lines) <= _MOST_IN_FULL:
        lines += [f"warning: {warning}" for warning in rest]
    else:
        lines.append(f"warning: {_kinds(rest)}; {check} explains")
    if fleet.broken and names is None:
        # The agent that was asked for may be in one of those files.
        lines.append(f"warning: some agents cannot run, as in {fleet.broken[0]}")
    return lines


def _kinds(warnings: Sequence[Finding]) -> str:
    counts = Counter(warning.code for warning in warnings).most_common()
    kinds = [code if count == 1 else f"{code} ({count})" for code, count in counts]
    more = ", and others" * (len(kinds) > _MOST_KINDS)
    return f"{counted(len(warnings), 'finding')}: {', '.join(kinds[:_MOST_KINDS])}{more}"


def _shown(path: Path) -> str:
    return "." if path == Path.cwd() else position(path).file
