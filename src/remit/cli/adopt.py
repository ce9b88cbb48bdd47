"""`remit adopt`."""

import os
import textwrap
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from remit.cli.output import FAILED, console, say
from remit.cli.parameters import filled_path
from remit.core.errors import RemitError
from remit.core.settings import read_settings
from remit.core.text import visible

_WIDTH = 100


def adopt(
    project: Annotated[
        Path | None,
        typer.Argument(
            metavar="PROJECT", parser=filled_path, help="A folder with .claude/agents. Default: ."
        ),
    ] = None,
) -> None:
    """Write a remit.toml for a Claude Code project. Changes no other file, and starts nothing."""
    from remit.check.report import check
    from remit.check.text import overview_lines
    from remit.claude_code.adopting.proposal import propose
    from remit.fleet.findings import position

    project = project or Path()
    config, draft = propose(project)
    shown = position(config).file
    try:
        with open(config, "x", encoding="utf-8", opener=partial(os.open, mode=draft.mode)) as file:
            file.write(draft.text)
    except OSError as error:
        raise RemitError(f"cannot write {shown}: {error.strerror}") from None
    out, report = console(), check(config.parent, read_settings(), "remit")
    width = min(out.width, _WIDTH)
    print(visible(f"Wrote {shown}, with:"))
    for choice in draft.choices:
        print(
            textwrap.fill(
                visible(choice),
                width,
                initial_indent="- ",
                subsequent_indent="  ",
                break_on_hyphens=False,
            )
        )
    print()
    for line in overview_lines(report, width):
        out.print(line, soft_wrap=True)
    for finding in report.findings:
        if finding.severity == "error":
            say(f"error: {finding}")
    print(
        visible(
            f"\nReview it. `remit check {project}` explains, and `remit chat {project}` starts."
        )
    )
    if not report.passes():
        raise typer.Exit(FAILED)
