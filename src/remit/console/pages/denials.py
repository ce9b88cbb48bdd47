"""The pages of denials."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from remit.audit.denials import denials_per_day, denied_calls
from remit.audit.remedies import Advisor
from remit.console.console import Console
from remit.console.pages.addresses import number_in
from remit.console.views.scales import STEPS, percent, step_for
from remit.core.text import visible

_PERIODS = ("7", "30", "90")
_MOST_LISTED = 50


class DayBar(NamedTuple):
    day: date
    denials: int
    x: str
    y: str
    width: str
    height: str


def denials(console: Console, request: Request) -> Response:
    period = request.query_params.get("days", "30")
    if period not in _PERIODS:
        raise HTTPException(400, f"In the address, 'days' must be one of {', '.join(_PERIODS)}.")
    days = denials_per_day(console.journal, int(period))
    step = int(step_for(max(denials for _, denials in days), 1))
    advised, unlisted = Advisor(console.journal).advise(_MOST_LISTED)
    return console.page(
        request,
        "denials",
        period=period,
        periods=_PERIODS,
        bars=_bars(days, step * STEPS),
        ticks=[(percent(STEPS - n, STEPS), n * step) for n in range(STEPS + 1)],
        advised=advised,
        unlisted=unlisted,
    )


def calls(console: Console, request: Request) -> Response:
    """Every denied call behind one row."""
    row = {name: visible(request.query_params.get(name, "")) for name in ("fleet", "agent", "tool")}
    first = int(number_in(request, "from"))
    found = denied_calls(
        console.journal, row["fleet"], row["agent"], row["tool"], _MOST_LISTED + 1, skip=first
    )
    return console.page(
        request,
        "denied",
        row=row,
        found=found[:_MOST_LISTED],
        newer=max(first - _MOST_LISTED, 0) if first else None,
        older=first + _MOST_LISTED if found[_MOST_LISTED:] else None,
    )


def _bars(days: Sequence[tuple[date, int]], top: int) -> list[DayBar]:
    return [
        DayBar(
            *(day, denials, percent(index + 0.15, len(days)), percent(top - denials, top)),
            *(percent(0.7, len(days)), percent(denials, top)),
        )
        for index, (day, denials) in enumerate(days)
    ]
