"""The names that an eval may use. A misspelt one would make a negative assertion pass."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NoReturn

from remit.core.errors import RemitError
from remit.core.messages import ToolSpec
from remit.core.text import closest
from remit.fleet.findings import Findings
from remit.fleet.keys.python_tools import ToolFolders
from remit.fleet.layout import find_layout
from remit.fleet.load import ParsedFleet, read_fleet
from remit.fleet.values import Fleet
from remit.policy.builtins import BUILTINS

__tracebackhide__ = True


class EvalError(RemitError):
    """The eval itself is wrong, whatever the fleet or the model does."""


def tools_in(fleet: Fleet) -> list[str]:
    """Every tool that the fleet's files speak of, granted or not, but for delegates."""
    names = [*BUILTINS, *_defined(read_fleet(fleet.path))]
    for agent in fleet.agents.values():
        grant = agent.grant
        names += [*grant.tools, *grant.declared]
        names += (
            rule.tool.replace("*", "any")
            for rule in (*grant.ask, *grant.deny)
            if rule.tool.startswith("mcp__")
        )
        for server in agent.mcp_servers.values():
            names += (f"mcp__{server.name}__{tool}" for tool in server.locked or ())
    return list(dict.fromkeys(names))


def _defined(parsed: ParsedFleet) -> Iterator[str]:
    """Every Python tool and server in the files. A loaded fleet keeps only those granted."""
    if parsed.config is None:
        return
    layout, folders = find_layout(parsed.fleet.path, Findings()), ToolFolders(Findings())
    for place in dict.fromkeys(file.path.parent for file in parsed.files):
        yield from folders.visible(layout.tool_folders(place))
    for name, server in parsed.config.servers.items():
        yield f"mcp__{name}"
        yield from (f"mcp__{name}__{tool}" for tool in server.tools)
    for inner in parsed.nested.values():
        yield from _defined(inner)


def require(name: object, known: Iterable[str], kind: str) -> None:
    known = sorted(set(known))
    if name not in known:
        _refuse(str(name), known, f"the fleet has no {kind} {name!r}")


def require_arguments(tool: str, names: Iterable[str], specs: Mapping[str, ToolSpec]) -> None:
    """Refuse an argument that `tool` lacks. A tool that no agent holds cannot be checked."""
    known = list(specs[tool].parameters.get("properties", ())) if tool in specs else []
    for name in names:
        if known and name not in known:
            _refuse(name, known, f"{tool} has no argument {name!r}")


def _refuse(name: str, known: list[str], problem: str) -> NoReturn:
    near = closest(name, known)
    listed = ", ".join(known[:30]) + ", …" * (len(known) > 30)
    raise EvalError(f"{problem}; " + (f"did you mean '{near}'?" if near else f"it has {listed}"))
