"""`remit launch`."""

from enum import StrEnum
from typing import Annotated

import typer

from remit.cli.output import FAILED, say, stdout_to_stderr
from remit.cli.parameters import AgentName, FleetPath, Workspace, load_and_warn
from remit.core.settings import read_settings


class Launchable(StrEnum):
    CLAUDE_CODE = "claude-code"


def launch(
    program: Annotated[Launchable, typer.Argument(metavar="claude-code", help="What to start.")],
    path: FleetPath,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- ARGS...]", help="For Claude Code: a prompt, -p, --model, -c."),
    ] = None,
    agent: AgentName = None,
    workspace: Workspace = None,
) -> None:
    """Start your own Claude Code, with the fleet's grants enforced in it."""
    import asyncio
    import os
    from functools import partial

    from remit.audit.changes import summary
    from remit.claude_code.launch.arguments import read_arguments
    from remit.fleet.places import workspace_of
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle.requests import root_of

    arguments = read_arguments(words or ())
    fleet = load_and_warn(path, agent)
    root, folder = root_of(fleet, agent), workspace_of(fleet, workspace)

    from remit.claude_code.launch.launcher import ClaudeCodeLaunch
    from remit.cli.call_diff import diff_lines

    output = os.dup(1)
    with open_journal(read_settings()) as journal, stdout_to_stderr():
        launcher = ClaudeCodeLaunch(arguments, output, say, partial(diff_lines, journal))
        code, records = asyncio.run(launcher.launch(journal, fleet, root, folder))
        summaries = [(record.id, summary(journal, record.id)) for record in records]
    for run, files in summaries:
        if (files.changed or files.git) and not files.undone:
            say(f"{run} changed {'files' if files.changed else 'git'}: remit diff {run}")
        if files.waiting or files.waiting_git:
            say(f"{run} left changes on its copy: remit diff {run}, then remit apply {run}")
    if records:
        last = records[-1]
        say(f"{last.status} · remit log {last.id}")
        if not arguments.prints:
            say("A plain `claude --resume` enforces nothing. To go on, launch again with `-- -c`.")
        elif last.error:
            say(f"error: {last.error.partition('; ')[0]}")
            code = code or FAILED
    raise typer.Exit(code)
