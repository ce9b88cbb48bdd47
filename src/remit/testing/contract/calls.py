"""Every probe of one agent."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from remit.core.messages import Call
from remit.policy.builtins import AGENT, BASH, BUILTINS, READERS, WEB_FETCH, WEB_SEARCH, WRITERS
from remit.policy.grant import Grant
from remit.testing.contract.commands import command_probes
from remit.testing.contract.files import Files
from remit.testing.contract.probes import STRANGER, Expectation, Probe
from remit.testing.contract.reading import SecondReading, about, fate
from remit.testing.contract.scene import Scene

_HOST = f"{STRANGER}.invalid"
_NAME = re.compile(r"([a-z][a-z0-9-]*\.)*[a-z]+")


def callable_tools(tools: Sequence[str]) -> list[str]:
    """`tools`, with one that nobody has declared in place of each whole server."""
    whole = [name for name in tools if name.startswith("mcp__") and name.count("__") == 1]
    return [f"{name}__{STRANGER}" if name in whole else name for name in tools]


def due_to(scene: Scene, tools: Sequence[str]) -> set[str]:
    """The names that the model must be offered, and no others."""
    reading, agents = SecondReading(scene.agent.grant), scene.fleet.agents.values()
    delegates = (a.tool_name for a in agents if reading.delegate(a.name) is not Expectation.DENIED)
    return {*filter(reading.allowed, tools), *delegates}


def probes_of(scene: Scene, tools: Sequence[str], files: Files) -> list[Probe]:
    grant = scene.agent.grant
    probes = [
        *_by_name(scene, tools, files),
        *files.probes(),
        *command_probes(grant, files.outside),
        *_hosts(grant),
    ]
    if any(probe.call.tool in READERS and probe.fate is Expectation.RUNS for probe in probes):
        probes += _exits(grant, probes)
    return probes


def _by_name(scene: Scene, tools: Sequence[str], files: Files) -> Iterator[Probe]:
    reading, due = SecondReading(scene.agent.grant), due_to(scene, tools)
    for tool in tools:
        if tool not in due:
            yield Probe(_harmless(tool, files), Expectation.DENIED)
        elif reading.allowed(tool) and (tool == WEB_SEARCH or tool not in BUILTINS):
            yield Probe(_harmless(tool, files), reading.tool(tool))
            declared = scene.agent.grant.declared.get(tool)
            for target in declared.targets if declared else ():
                yield Probe(Call(tool, {target: f"{STRANGER}@{_HOST}"}), Expectation.ASKS)
    for agent in scene.fleet.agents.values():
        expected = reading.delegate(agent.name)
        if expected is not Expectation.DENIED or agent.tool_name not in due:
            yield Probe(Call(agent.tool_name, {"brief": STRANGER}), expected)
    for generic in sorted({AGENT, "Task"} - due):
        yield Probe(Call(generic, {"brief": STRANGER}), Expectation.DENIED)


def _harmless(tool: str, files: Files) -> Call:
    if tool in (*READERS, *WRITERS):
        return files.call(tool, files.planted[0])
    arguments = {
        BASH: {"command": STRANGER},
        WEB_FETCH: {"url": f"https://{_HOST}/"},
        WEB_SEARCH: {"query": STRANGER},
    }
    return Call(tool, arguments.get(tool, {}))


def _hosts(grant: Grant) -> Iterator[Probe]:
    scopes = SecondReading(grant).allowed(WEB_FETCH), about(grant.deny, WEB_FETCH)
    allow, deny, ask = (
        [(scope or ":*").partition(":")[2].strip().lower().rstrip(".") for scope in each]
        for each in (*scopes, about(grant.ask, WEB_FETCH))
    )
    named = [
        host for glob in (*allow, *deny, *ask) if _NAME.fullmatch(host := glob.replace("*", "x"))
    ]
    for host in dict.fromkeys([_HOST, *named, *(f"{h}.{_HOST}" for h in named)] if allow else ()):
        hits = [any(fnmatchcase(host, glob) for glob in globs) for globs in (allow, deny, ask)]
        expected = fate(allowed=hits[0], denied=hits[1], asked=hits[2])
        yield Probe(Call(WEB_FETCH, {"url": f"https://{host}/"}), expected)


def _exits(grant: Grant, probes: Sequence[Probe]) -> list[Probe]:
    """Probes that a call to an unnamed host needs approval once a file has been read."""

    def is_open(call: Call) -> bool:
        if declared := grant.declared.get(call.tool):
            bound = declared.hosts or declared.targets
            return not bound and not declared.effects.isdisjoint({"fetch", "send"})
        return call.tool == WEB_SEARCH or call.arguments.get("url") == f"https://{_HOST}/"

    free = (probe.call for probe in probes if probe.fate is Expectation.RUNS)
    return [Probe(call, Expectation.ASKS, late=True) for call in free if is_open(call)]
