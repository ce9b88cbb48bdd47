"""From recorded runs to a diff that narrows a fleet's grants."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from remit.audit.edits import CannotEdit, unified_diff, with_settings, with_tools
from remit.audit.needs import Needs, needs_of
from remit.audit.routes import needed_routes, with_routes
from remit.audit.smallest import Smallest
from remit.core.values import Json, JsonObject
from remit.fleet.findings import Findings
from remit.fleet.keys.config import Config
from remit.fleet.keys.limits import call_limits
from remit.fleet.layout import CONFIG, Layout, find_layout
from remit.fleet.load import ParsedFleet, read_fleet
from remit.fleet.resolving.graph import only_root
from remit.fleet.syntax.agent_file import AgentFile
from remit.fleet.syntax.entries import WrittenRule, entries_of
from remit.fleet.syntax.files import real
from remit.fleet.values import Agent, FleetError
from remit.journal.journal import Journal
from remit.policy.builtins import SKILL
from remit.policy.rules import Rule, RuleError, parse_rules


@dataclass(frozen=True, slots=True)
class NarrowedGrant:
    """One agent's rules `before` and `after`, from `calls` that counted in `runs` runs.

    `network` is what it needs of `sandbox.network`.
    """

    agent: str
    runs: int
    calls: int
    before: tuple[str, ...]
    after: tuple[str, ...]
    notes: tuple[str, ...]
    network: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Tightening:
    """`diff` applies in `folder`. `by_hand` says what it had to leave out."""

    runs: int
    agents: tuple[NarrowedGrant, ...]
    folder: str
    diff: str
    by_hand: tuple[str, ...]

    def to_json(self) -> JsonObject:
        return asdict(self)


def tighten(journal: Journal, path: Path) -> Tightening:
    """Work out the diff without changing any file. Agents of nested fleets are left alone."""
    parsed = read_fleet(path)
    if parsed.errors or parsed.config is None:
        raise FleetError(parsed.errors)
    runs, needs = needs_of(journal, parsed.fleet)
    smallest = _smallest(parsed, parsed.config, needs)
    rules = {name: found.rules for name, found in smallest.items()}
    layout = find_layout(path, Findings())
    edited, by_hand = _edited(parsed, parsed.config, layout, rules)
    routes = {agent.name: _routes(agent, needs.get(agent.name)) for agent in parsed.agents}
    by_hand += _edit_routes(parsed, parsed.config, routes, edited)
    folder, diff = unified_diff(edited, real(layout.folder))
    narrowings = []
    for agent in parsed.agents:
        found, need = smallest.get(agent.name), needs.get(agent.name, Needs())
        before = tuple(map(str, agent.grant.allow))
        after = tuple(map(str, found.rules)) if found else before
        notes = tuple(found.notes) if found else ("left as it is: it never ran",)
        counts = agent.name, need.runs, need.calls
        narrowings.append(NarrowedGrant(*counts, before, after, notes, routes[agent.name]))
    return Tightening(runs, tuple(narrowings), str(folder), diff, tuple(by_hand))


def _routes(agent: Agent, needs: Needs | None) -> tuple[str, ...]:
    if needs is None or needs.exchanges is None:
        return agent.grant.sandbox.network
    return needed_routes(agent.grant.sandbox.routes, needs.exchanges)


def _edit_routes(
    parsed: ParsedFleet,
    config: Config,
    routes: Mapping[str, tuple[str, ...]],
    edited: dict[Path, str],
) -> Iterator[str]:
    """Add to `edited`, and say what must be changed by hand."""
    shared = Counter(real(file.path) for file in parsed.files)
    for file, agent in zip(parsed.files, parsed.agents, strict=True):
        path, needed = real(file.path), routes[agent.name]
        if needed == agent.grant.sandbox.network:
            continue
        try:
            if _is_overridden(file, config, "sandbox") or shared[path] > 1:
                raise CannotEdit(file.path, "its `sandbox` is shared, or set in remit.toml")
            edited[path] = with_routes(file, edited.get(path), needed)
        except CannotEdit as error:
            yield f"{error}: {agent.name} needs only {', '.join(needed) or 'no network'}"


def _smallest(
    parsed: ParsedFleet, config: Config, needs: Mapping[str, Needs]
) -> dict[str, Smallest]:
    ran = [agent for agent in parsed.agents if agent.name in needs]
    found = {agent.name: Smallest(agent, needs[agent.name]) for agent in ran}
    # If `limits.calls` names a tool that nobody holds any more, the fleet may refuse to load it as
    # a misspelling.
    findings = Findings()
    call_limits(config.calls, _with(parsed, {n: s.rules for n, s in found.items()}), (), findings)
    if any(finding.severity == "error" for finding in findings.all):
        limited = parsed.fleet.limits.calls
        return {agent.name: Smallest(agent, needs[agent.name], limited) for agent in ran}
    return found


def _with(parsed: ParsedFleet, rules: Mapping[str, tuple[Rule, ...]]) -> dict[str, Agent]:
    """The fleet's agents as they would load with these rules."""
    agents = dict(parsed.fleet.agents)
    for name, allow in rules.items():
        grant = replace(agents[name].grant, allow=allow)
        declared = {tool: d for tool, d in grant.declared.items() if grant.holds(tool)}
        agents[name] = replace(agents[name], grant=replace(grant, declared=declared))
    return agents


def _edited(
    parsed: ParsedFleet, config: Config, layout: Layout, rules: Mapping[str, tuple[Rule, ...]]
) -> tuple[dict[Path, str], list[str]]:
    edited: dict[Path, str] = {}
    by_hand: list[str] = []
    settings: dict[tuple[str, ...], Json] = {}
    shared = Counter(real(file.path) for file in parsed.files)
    for file, agent in zip(parsed.files, parsed.agents, strict=True):
        if rules.get(agent.name, agent.grant.allow) == agent.grant.allow:
            continue
        kept = _not_granted(_entries(file, config), agent)
        # `Skill(name)` loads as the whole tool with one skill, so it stays as it was written.
        scoped = [Rule(SKILL)] if any(text.startswith(f"{SKILL}(") for text in kept) else []
        tools = [*(str(rule) for rule in rules[agent.name] if rule not in scoped), *kept]
        if _is_overridden(file, config) or "tools" not in file.keys or shared[real(file.path)] > 1:
            settings["agents", agent.name, "tools"] = tools
            continue
        try:
            edited[real(file.path)] = with_tools(file, tools)
        except CannotEdit as error:
            by_hand.append(str(error))
    if not layout.partial:
        _prefer_default(parsed, config, settings)
    agents = _with(parsed, rules)
    own = {file.name: agents[file.name] for file in parsed.files}
    # A delegate that nobody names any more would be a second candidate for the root.
    if parsed.fleet.root and not config.root and own and not only_root(own):
        settings["root",] = parsed.fleet.root
    if settings:
        try:
            edited[real(layout.folder / CONFIG)] = with_settings(layout.folder / CONFIG, settings)
        except CannotEdit as error:
            # Offer no diff at all, since the fleet might not load with only the other edits.
            return {}, [*by_hand, str(error)]
    return edited, by_hand


def _prefer_default(
    parsed: ParsedFleet, config: Config, settings: dict[tuple[str, ...], Json]
) -> None:
    """Narrow `default_tools` itself if every agent that holds it needs the same."""
    files = [f for f in parsed.files if "tools" not in f.keys and not _is_overridden(f, config)]
    keys = [("agents", file.name, "tools") for file in files]
    if keys and all(key in settings and settings[key] == settings[keys[0]] for key in keys):
        settings["default_tools",] = settings[keys[0]]
        for key in keys:
            del settings[key]


def _is_overridden(file: AgentFile, config: Config, key: str = "tools") -> bool:
    return file.name in config.overrides and key in config.overrides[file.name].json


def _entries(file: AgentFile, config: Config) -> tuple[WrittenRule, ...]:
    if _is_overridden(file, config):
        return entries_of(config.overrides[file.name].child("tools"))
    return entries_of(file.keys["tools"]) if "tools" in file.keys else config.default_tools


def _not_granted(entries: tuple[WrittenRule, ...], agent: Agent) -> list[str]:
    """Entries that mean nothing to Remit, such as Claude Code's own tools. They stay."""

    def is_granted(entry: WrittenRule) -> bool:
        with suppress(RuleError):
            return any(rule in agent.grant.allow for rule in parse_rules(entry.text))
        return False

    return [entry.text for entry in entries if not is_granted(entry)]
