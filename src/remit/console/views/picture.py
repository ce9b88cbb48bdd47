"""Where each agent and edge of a fleet is drawn: parents to the left of their delegates."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeAlias

from remit.analysis.values import Edge

WIDTH, HEIGHT = 250, 74
MOST_AGENTS, MOST_EDGES = 200, 600
_ACROSS, _GAP, _MARGIN = WIDTH + 70, 16, 4
_LONERS_ACROSS = 4
# An edge that skips a column has a slot of its own there, so that it passes behind no agent.
Slot: TypeAlias = str | tuple[Edge, int]
Point: TypeAlias = tuple[int, int]


class Arrow(NamedTuple):
    edge: Edge
    path: str
    end: Point


class Picture(NamedTuple):
    width: int
    height: int
    corners: dict[str, Point]
    arrows: list[Arrow]


def draw(agents: Sequence[str], edges: Sequence[Edge]) -> Picture | None:
    """None if there is nothing to draw, or too much to read. Cycles are safe."""
    if not 0 < len(agents) <= MOST_AGENTS or len(edges) > MOST_EDGES:
        return None
    linked = {key for edge in edges for key in (edge.parent, edge.child)}
    column = _columns([key for key in agents if key in linked], edges)
    routes: dict[Edge, list[Slot]] = {
        e: [e.parent, *((e, n) for n in range(column[e.parent] + 1, column[e.child])), e.child]
        for e in edges
    }
    places = _place(column, routes)
    top = max((y + _height(slot) + 2 * _GAP for slot, (_, y) in places.items()), default=_MARGIN)
    for index, key in enumerate(key for key in agents if key not in linked):
        row, across = divmod(index, _LONERS_ACROSS)
        places[key] = (_MARGIN + across * (WIDTH + _GAP), top + row * (HEIGHT + _GAP))
    return Picture(
        width=max(x for x, _ in places.values()) + WIDTH + _MARGIN,
        height=max(y + _height(slot) for slot, (_, y) in places.items()) + _GAP,
        corners={key: places[key] for key in agents},
        arrows=[_arrow(edge, route, places) for edge, route in routes.items()],
    )


def _columns(agents: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    parents: defaultdict[str, set[str]] = defaultdict(set)
    for edge in edges:
        parents[edge.child].add(edge.parent)
    column: dict[str, int] = {}
    left = list(agents)
    while left:
        key = next((key for key in left if parents[key] <= column.keys()), left[0])
        column[key] = max((column.get(parent, -1) + 1 for parent in parents[key]), default=0)
        left.remove(key)
    return column


def _place(column: dict[str, int], routes: dict[Edge, list[Slot]]) -> dict[Slot, Point]:
    """Each column is centred, and ordered by where the edges into it come from."""
    columns: defaultdict[int, list[Slot]] = defaultdict(list)
    sources: defaultdict[Slot, list[Slot]] = defaultdict(list)
    for route in routes.values():
        for source, slot in pairwise(route):
            sources[slot].append(source)
    for slot in dict.fromkeys([*column, *sources]):
        columns[column[slot] if isinstance(slot, str) else slot[1]].append(slot)
    heights = {n: sum(_height(s) + _GAP for s in slots) for n, slots in columns.items()}
    places: dict[Slot, Point] = {}

    def pull(slot: Slot) -> float:
        return fmean([places[source][1] for source in sources[slot] if source in places] or [0])

    for n in sorted(columns):
        y = _MARGIN + (max(heights.values()) - heights[n]) // 2
        for slot in sorted(columns[n], key=pull):
            places[slot] = (_MARGIN + n * _ACROSS, y)
            y += _height(slot) + _GAP
    return places


def _height(slot: Slot) -> int:
    return HEIGHT if isinstance(slot, str) else 0


def _arrow(edge: Edge, route: list[Slot], places: dict[Slot, Point]) -> Arrow:
    points = [(places[slot][0], places[slot][1] + _height(slot) // 2) for slot in route]
    (from_x, from_y), (x, y) = points[0], points[-1]
    if x <= from_x:
        # The edge that closes a cycle goes back underneath.
        under = f"M{from_x + WIDTH - 40} {from_y + HEIGHT // 2}v{_GAP - 4}"
        return Arrow(edge, f"{under}H{x + 40}V{y + HEIGHT // 2 + 1}", points[-1])
    path, bend = f"M{from_x + WIDTH} {from_y}", (_ACROSS - WIDTH) // 2
    for (from_x, from_y), (x, y) in pairwise(points):
        path += f"H{from_x + WIDTH}C{from_x + WIDTH + bend} {from_y} {x - bend} {y} {x - 8} {y}"
    return Arrow(edge, f"{path}h7", points[-1])
