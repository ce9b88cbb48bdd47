"""`remit eval`."""

from collections import Counter
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import FAILED, console, say
from remit.cli.parameters import filled, filled_path, load_and_warn
from remit.core.errors import RemitError
from remit.core.settings import read_settings
from remit.core.text import one_line, visible

if TYPE_CHECKING:
    from remit.fleet.values import Fleet
    from remit.testing.scores import Card

_MOST_FAILURES = 30


def eval(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FLEET...", parser=filled_path, help="The fleets to test."),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC",
            parser=filled,
            help="For the evals that need a real model; else they skip.",
        ),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
) -> None:
    """Try each agent against its grant, then run the fleet's own evals."""
    from remit.models.specs import check_model
    from remit.testing.scores import as_junit

    fleets = {path: load_and_warn(path) for path in paths}
    if model is not None:
        check_model(model, read_settings().environment)
    if junit:
        # Empty the file first. A bad path then fails before any run, and an interrupted run leaves
        # no old results.
        _write(junit, b"")
    names = Counter(fleet.name for fleet in fleets.values())
    cards = [
        _card(fleet.name if names[fleet.name] == 1 else str(path), fleet, model)
        for path, fleet in fleets.items()
    ]
    if junit:
        _write(junit, as_junit(cards))
    for card in cards:
        _show_details(card)
    _show_scorecard(cards)
    if any(card.having("failed") for card in cards):
        raise typer.Exit(FAILED)


def _card(name: str, fleet: "Fleet", model: str | None) -> "Card":
    from remit.fleet.findings import Findings
    from remit.fleet.layout import find_layout
    from remit.testing.contract.trial import run_contract
    from remit.testing.scores import Card
    from remit.testing.session import run_evals

    say(f"testing {name}")
    evals = find_layout(fleet.path, Findings()).folder / "evals"
    return Card(name, [*run_contract(fleet), *run_evals(evals, model)])


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise RemitError(f"{path}: cannot write the JUnit file: {error.strerror}") from None


def _show_details(card: "Card") -> None:
    failed = card.having("failed")
    for score in failed[:_MOST_FAILURES]:
        print(visible(f"FAILED {card.fleet} · {score.name}\n{indent(score.detail, '    ')}"))
    if len(failed) > _MOST_FAILURES:
        print(f"and {len(failed) - _MOST_FAILURES} more failures; --junit FILE lists them all")
    for score in card.having("skipped"):
        print(visible(f"skipped {card.fleet} · {score.name}: {one_line(score.detail, 300)}"))
    for score in card.having("passed"):
        if score.rate:
            print(visible(f"pass rate {card.fleet} · {score.name}: {score.rate}"))


def _show_scorecard(cards: list["Card"]) -> None:
    from rich.table import Table

    table = Table("fleet", "contract", "evals", "result", box=None, pad_edge=False)
    for card in cards:
        result = "FAILED" if card.having("failed") else "passed"
        table.add_row(visible(card.fleet), _tally(card, "contract"), _tally(card, "evals"), result)
    console().print(table)


def _tally(card: "Card", kind: str) -> str:
    counts = Counter(score.status for score in card.scores if score.kind == kind)
    order = sorted(counts, key=("passed", "failed", "skipped").index)
    return ", ".join(f"{counts[status]} {status}" for status in order) or "none"
