"""Agents by effects, drawn as the delegation tree."""

from collections import defaultdict
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from remit.analysis.values import ANY_AGENT, Ability, AgentReport, Edge, Report
from remit.core.text import one_line
from remit.core.values import Effect

MOST_ROWS = 40
_DEEPEST = 8
# The key is (the agent holds the tool itself, it needs approval).
_MARKS = {(True, False): "●", (False, False): "○", (True, True): "◆", (False, True): "◇"}
_COLOURS = {Effect.READ: "green", Effect.STATE: "green", Effect.FETCH: "cyan"}

Row = tuple[Text, AgentReport, str]


def matrix_lines(report: Report, width: int) -> Iterator[Text]:
    rows = list(_Tree(report).rows()) if len(report.agents) <= MOST_ROWS else _profiles(report)
    effects = [
        e for e in Effect if e is not Effect.STATE or any(e in a.abilities for a in report.agents)
    ]
    cells = sum(len(effect) + 1 for effect in effects)
    first = max(min(max(label.cell_len for label, _, _ in rows), width - cells - 1), 10)
    room = width - first - cells - 3
    yield Text(" " * (first + 1) + "".join(f" {effect}" for effect in effects), "bold")
    for label, agent, rest in rows:
        line = label.copy()
        line.truncate(first, overflow="ellipsis", pad=True)
        line += " "
        for effect in effects:
            line += _cell(effect, agent.abilities.get(effect))
        if room >= 12:
            line.append("  " + fitted(rest, room), "dim")
        line.rstrip()
        yield line
    legend = "● holds   ○ reaches by delegating"
    if any(agent.gated for agent in report.agents):
        legend += "   ◆ ◇ the same, but only with approval"
    yield from (Text(), Text(legend, "dim"))
    if any(agent.targeted for agent in report.agents):
        yield Text("▲ △ the same, to trusted targets; any other needs approval", "dim")


def _mark(ability: Ability) -> str:
    if ability.targeted:
        return "▲" if ability.direct else "△"
    return _MARKS[ability.direct, ability.gated]


def _cell(effect: Effect, ability: Ability | None) -> Text:
    mark = f" {_mark(ability) if ability else '·':^{len(effect)}}"
    if ability is None:
        return Text(mark, "dim")
    return Text(
        mark, "yellow" if ability.gated or ability.targeted else _COLOURS.get(effect, "red")
    )


def fitted(text: str, room: int) -> str:
    """Whole items of a list where they fit."""
    text = one_line(text, room * 2)
    if cell_len(text) <= room:
        return text
    cut = Text(text)
    cut.truncate(room - 1)
    head, comma, _ = cut.plain.rpartition(", ")
    return f"{head}, …" if comma else f"{cut.plain}…"


class _Tree:
    """An agent with several parents is drawn under each, and its own delegates only once."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._agents = {agent.key: agent for agent in report.agents}
        self._edges: dict[str, list[Edge]] = defaultdict(list)
        for edge in report.edges:
            if edge.child in self._agents:
                self._edges[edge.parent].append(edge)
        self._open = {edge.parent for edge in report.edges if edge.child == ANY_AGENT}
        self._drawn: set[str] = set()

    def rows(self) -> Iterator[Row]:
        below = {edge.child for edge in self._report.edges}
        for key in sorted(self._agents, key=lambda key: (key != self._report.root, key in below)):
            if key not in self._drawn:
                yield from self._branch(key, "", "", "")

    def _branch(self, key: str, lead: str, indent: str, role: str) -> Iterator[Row]:
        agent, again = self._agents[key], key in self._drawn
        self._drawn.add(key)
        label = Text.assemble(
            (lead, "dim"), (one_line(agent.name), "" if lead else "bold"), (role, "dim")
        )
        holds = ", ".join(agent.holds) or (
            "" if self._edges[key] or key in self._open else "no tools"
        )
        yield label, agent, "as above" if again else holds
        edges = [] if again or len(indent) >= 3 * _DEEPEST else self._edges[key]
        for number, edge in enumerate(edges, 1):
            branch, further = ("└─ ", "   ") if number == len(edges) else ("├─ ", "│  ")
            role = " (grader)" if edge.grader else " (asks)" if edge.gated else ""
            yield from self._branch(edge.child, indent + branch, indent + further, role)


def _profiles(report: Report) -> list[Row]:
    """One row for all agents that can do the same, the most able first."""
    groups: dict[tuple[str, ...], list[AgentReport]] = defaultdict(list)
    for agent in report.agents:
        groups[tuple(f"{e}{_mark(a)}" for e, a in agent.abilities.items())].append(agent)
    ordered = sorted(groups.values(), key=lambda g: (len(g[0].gated) - len(g[0].reach), -len(g)))
    digits = len(f"{max(map(len, ordered)):,}")
    return [
        (
            Text(f"{len(group):>{digits},} agent{'s' * (len(group) > 1)}"),
            group[0],
            ", ".join(dict.fromkeys(agent.name for agent in group[:40])),
        )
        for group in ordered
    ]
