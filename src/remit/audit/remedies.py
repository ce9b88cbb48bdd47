"""What to do about a likely gap in a grant, the remedy that widens least first."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from remit.audit import scopes
from remit.audit.attempts import attempted
from remit.audit.denials import (
    DenialRate,
    DeniedCall,
    denial_rates,
    latest_of,
    telling_calls,
)
from remit.core.values import JsonObject
from remit.fleet.findings import Findings
from remit.fleet.keys.python_tools import ToolFolders
from remit.fleet.layout import find_layout
from remit.fleet.load import ParsedFleet, read_fleet
from remit.fleet.places import places_of
from remit.fleet.resolving.graph import check_graph
from remit.fleet.resolving.resolver import mcp_parts
from remit.fleet.values import Agent
from remit.journal.denials import Denial
from remit.journal.history import call_of, chain_of, request_of
from remit.journal.journal import Journal
from remit.journal.writes import NETWORK, delegation_of
from remit.policy.actions import Access, Action, Command, Delegate, Shell, Use, Visit
from remit.policy.builtins import AGENT, BASH, BUILTINS, WRITERS
from remit.policy.decision import Policy
from remit.policy.paths import Places
from remit.policy.routes import parse_route
from remit.policy.rules import Rule
from remit.policy.verdicts import Verdict

MOST_DENIALS = 3
# A gap counts as granted when the fleet now allows this many of its latest denials, or all.
MOST_CHECKED = 100


@dataclass(frozen=True, slots=True)
class Remedy:
    """`rules` are those to grant. They are empty when no grant can help, and `text` says why."""

    kind: Literal["check", "facts", "grant", "split"]
    text: str
    rules: tuple[str, ...] = ()

    def to_json(self) -> JsonObject:
        return asdict(self)


class Advice(NamedTuple):
    rate: DenialRate
    latest: list[DeniedCall]
    remedies: list[Remedy]


class _NoGrantHelps(Exception):
    """Its message is the reason."""


class Advisor:
    """Judges the latest denials against each fleet's files as they are now."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._read = cache(read_fleet)
        self._places = cache(self._anchor)

    def advise(self, most: int | None = None) -> tuple[list[Advice], int]:
        """The first `most` rows of denials, with granted gaps last, and how many rows follow."""
        rates = denial_rates(self._journal)
        found = sorted(map(self._advice, rates[:most]), key=lambda advice: advice.rate.granted)
        return found, len(rates) - len(found)

    def _advice(self, rate: DenialRate) -> Advice:
        agent = self._read(Path(rate.path)).fleet.agents.get(rate.agent)
        rate = replace(rate, unchecked=bool(agent and not (agent.output or agent.grader)))
        latest = telling_calls(self._journal, rate, MOST_DENIALS)
        if rate.verdict not in ("gap", "unchecked"):
            return Advice(rate, latest, [])
        denials = latest_of(self._journal, rate, MOST_CHECKED, failed=bool(rate.gap))
        if not (denials and (grant := self._grant(rate, denials))):
            return Advice(replace(rate, granted=bool(rate.gap)), latest, [])
        remedies = self._remedies(rate, denials[0], grant)
        return Advice(rate, latest, remedies if rate.gap else [_find_out(rate.agent), *remedies])

    def _remedies(self, rate: DenialRate, latest: Denial, grant: Remedy) -> list[Remedy]:
        run, ended = latest
        above = chain_of(self._journal, run, delegation_of(ended.id))[-2:-1]
        if above:
            facts = f"have {above[0].agent} get what {rate.agent} needed, and pass it in `facts`"
        else:
            facts = f"put what {rate.agent} needed in the task"
        split = f"give {rate.tool} to a new agent that holds nothing else, and delegate to that"
        found = [Remedy("facts", f"Pass the facts down: {facts}."), grant]
        # Moving the work to a new agent would need the same rules.
        if grant.rules:
            found.append(Remedy("split", f"Split the step into its own small agent: {split}."))
        return found

    def _anchor(self, path: Path, agent: str, workspace: Path) -> Places:
        fleet = self._read(path).fleet
        return places_of(fleet, fleet.agents[agent], workspace, self._journal.settings)

    def _grant(self, rate: DenialRate, denials: list[Denial]) -> Remedy | None:
        """From the latest denials that would be denied again. None if there is none."""
        parsed = self._read(Path(rate.path))
        if parsed.errors or rate.agent not in parsed.fleet.agents:
            why = "no longer loads" if parsed.errors else f"no longer has {rate.agent}"
            return Remedy("grant", f"No rule can be checked: the fleet at {rate.path} {why}.")
        agent = parsed.fleet.agents[rate.agent]
        if rate.tool == NETWORK:
            return _routes_to_add(agent, denials)
        rules: dict[Rule, None] = {}
        obstacles: dict[str, None] = {}
        still_denied = 0
        for denial in denials:
            try:
                missing = self._missing(parsed, agent, denial)
                rules |= dict.fromkeys(missing)
                still_denied += bool(missing)
            except _NoGrantHelps as obstacle:
                obstacles[str(obstacle)] = None
                still_denied += 1
            if still_denied == MOST_DENIALS:
                break
        said = []
        if rules:
            listed = ", ".join(map(str, rules))
            said = [f"Grant the narrowest rule: add {listed} to the tools of {agent.name}."]
            said += _cautions(parsed, agent, list(rules))
        said += (f"No grant can help: {obstacle}." for obstacle in obstacles)
        return Remedy("grant", " ".join(said), tuple(map(str, rules))) if said else None

    def _missing(self, parsed: ParsedFleet, agent: Agent, denial: Denial) -> list[Rule]:
        run, ended = denial
        if not ended.actions:
            raise _NoGrantHelps(ended.text)
        request = request_of(self._journal, run)
        places = self._places(Path(request.path), agent.name, Path(request.workspace))
        actions: Sequence[Action] = ended.actions
        if ended.tool in BUILTINS and actions == (Use(ended.tool),):
            # The tool was not offered, so the gate never looked at the arguments.
            actions = attempted(call_of(self._journal, run, ended.id), places)
        elif actions == (Use(ended.tool),):
            actions = [_named(parsed, agent, ended.tool)]
        if not actions:
            raise _NoGrantHelps(f"the arguments did not fit {ended.tool}")
        rules: list[Rule] = []
        for action in actions:
            rules += _allowing(_granted(agent, rules), places, action)
        return rules


def _routes_to_add(agent: Agent, denials: list[Denial]) -> Remedy | None:
    held = agent.grant.sandbox.routes
    if not (needs := list(dict.fromkeys(ended.rule for _, ended in denials if ended.rule))):
        return Remedy("grant", f"No route can help: {denials[0].ended.text} is barred or unclear.")
    missing = [text for text in needs if not any(r.covers(parse_route(text)) for r in held)]
    added = tuple(missing[:MOST_DENIALS])
    text = f"Grant the narrowest route: add {', '.join(added)} to the {NETWORK} of {agent.name}."
    return Remedy("grant", text, added) if added else None


def _find_out(agent: str) -> Remedy:
    return Remedy(
        "check",
        f"Read what {agent} answered: it has no `output` schema and no grader, so giving up counts "
        "as an answer. Add one of those. What follows is only for the case that it gave up.",
    )


def _granted(agent: Agent, rules: Sequence[Rule]) -> Agent:
    return replace(agent, grant=replace(agent.grant, allow=(*agent.grant.allow, *rules)))


def _allowing(agent: Agent, places: Places, action: Action) -> list[Rule]:
    """The fewest rules with which the policy itself no longer denies `action`."""
    reason = "no rule can name what it asked for"
    for rules in ([], *_candidates(action, places)):
        grant = _granted(agent, rules).grant
        decision = Policy(agent.name, grant, places).decide([action])
        if decision.verdict is not Verdict.DENY:
            return rules
        for rule in rules:
            removing = (
                d for d in grant.deny if d.names(rule.tool) and d.scope in (None, rule.scope)
            )
            denying = next(removing, None)
            reason = f"the rule {denying} denies it" if denying else decision.reason
    raise _NoGrantHelps(reason)


def _candidates(action: Action, places: Places) -> Iterator[list[Rule]]:
    match action:
        case Use(tool):
            yield [Rule(tool)]
        case Delegate(agent):
            yield [Rule(AGENT, agent)]
        case Shell():
            yield [Rule(BASH)]
        case Visit(host):
            yield [Rule("WebFetch", f"domain:{host}")]
        case Command(argv):
            words = scopes.spellable(argv)
            if rule := scopes.command_rule(words, more=words != argv):
                yield [rule]
        case Access(tool, path, folder):
            if rule := scopes.nearest_path_rule(
                tool, *scopes.anchored(path, places), folder=folder
            ):
                # Read's scopes bound what searches and commands see.
                read = replace(rule, tool="Read")
                yield [read] if tool == BASH else [rule]
                if tool not in ("Read", BASH, *WRITERS):
                    yield from ([read], [rule, read])


def _named(parsed: ParsedFleet, agent: Agent, tool: str) -> Action:
    """What a call to `tool` would have been, had the agent held it."""
    name = agent.name
    while (entry := name.partition("/")[0]) in parsed.nested:
        parsed = parsed.nested[entry]
        name = name.partition("/")[2] or str(parsed.fleet.root)
    for other in parsed.fleet.agents.values():
        if other.tool_name == tool and "/" not in other.name:
            problems = _problems(parsed, name, [Rule(AGENT, other.name)])
            if "cycle" in problems:
                raise _NoGrantHelps(problems["cycle"])
            return Delegate(other.name)
    file = next(file for file in parsed.files if file.name == name)
    folders = find_layout(parsed.fleet.path, Findings()).tool_folders(file.path)
    servers = parsed.config.servers if parsed.config else {}
    served = tool.startswith("mcp__") and mcp_parts(tool)[0] in servers and mcp_parts(tool)[1]
    if served or tool in ToolFolders(Findings()).visible(folders):
        return Use(tool)
    raise _NoGrantHelps(f"no tool or agent named '{tool}' is visible to {agent.name}")


def _problems(parsed: ParsedFleet, name: str, rules: Sequence[Rule]) -> dict[str, str]:
    """Why the fleet would no longer load if `name` held `rules` too, by each finding's code."""
    agents = dict(parsed.fleet.agents)
    declared = {t: d for other in agents.values() for t, d in other.grant.declared.items()}
    agent = _granted(agents[name], rules)
    agents[name] = replace(agent, grant=replace(agent.grant, declared=declared))
    report = Findings()
    check_graph(agents, agents, report)
    return {finding.code: finding.message for finding in report.all}


def _cautions(parsed: ParsedFleet, agent: Agent, rules: list[Rule]) -> Iterator[str]:
    held = agent.grant.tools
    if Rule(BASH) in rules:
        yield "That is a whole shell, which the command needed."
    scopes_reads = "Read" not in held and any(rule.tool == "Read" and rule.scope for rule in rules)
    if scopes_reads and (narrowed := [tool for tool in ("Grep", "Glob", BASH) if tool in held]):
        yield f"{' and '.join(narrowed)} would then see only what Read may."
    if exceeded := _problems(parsed, agent.name, rules).get("exceeds-effects"):
        yield f"An `effects` key must widen too: {exceeded}."
