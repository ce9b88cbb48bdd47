"""The pages of fleets. A request names one by a key, which is only ever looked up."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from remit.analysis.values import ANY_AGENT, Edge, Runner
from remit.check.listings import listings
from remit.check.report import check
from remit.console.console import Console
from remit.console.views import picture
from remit.console.views.effects import EffectSources
from remit.fleet.load import read_fleet
from remit.fleet.values import Fleet, FleetError
from remit.journal.history import fleets_run
from remit.journal.writes import path_key


class Known(NamedTuple):
    """A fleet that has run is read as Remit runs it, even if Claude Code could run it too."""

    name: str
    path: str
    reading: Runner | None


def located(path: Path) -> Fleet:
    """A fleet with errors is shown with them. Only a path that holds none is refused."""
    reading = read_fleet(path)
    if reading.config is None:
        raise FleetError(reading.errors)
    return reading.fleet


def listing(console: Console, request: Request) -> Response:
    return console.page(request, "fleets", fleets=_known(console))


def detail(console: Console, request: Request) -> Response:
    known = _known(console).get(request.path_params["fleet"])
    if known is None:
        raise HTTPException(404, "The console knows no such fleet. Name it: remit serve FLEET")
    report = check(Path(known.path), console.journal.settings, known.reading)
    below: defaultdict[str, list[Edge]] = defaultdict(list)
    for edge in report.edges:
        below[edge.parent].append(edge)
    keys = [agent.key for agent in report.agents]
    if any(edge.child == ANY_AGENT for edge in report.edges):
        keys.append(ANY_AGENT)
    return console.page(
        request,
        "fleet",
        fleet=known.name,
        path=known.path,
        report=report,
        listings=listings(report),
        below=below,
        sources=EffectSources(report),
        picture=picture.draw(keys, report.edges),
        box=(picture.WIDTH, picture.HEIGHT),
        any_agent=ANY_AGENT,
        flagged=Counter((finding.agent, finding.severity) for finding in report.findings),
    )


def _known(console: Console) -> dict[str, Known]:
    named = [Known(fleet.name, str(fleet.path), None) for fleet in console.fleets]
    run = [
        Known(asked.fleet, asked.path, "remit") for asked in fleets_run(console.journal).values()
    ]
    return {path_key(known.path): known for known in named + sorted(run)}
