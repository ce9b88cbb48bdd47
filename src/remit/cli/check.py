"""`remit check` and `remit lock`."""

import json
import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import FAILED, console, print_json, say
from remit.cli.parameters import AsJson, FleetPath, filled_path
from remit.core.errors import RemitError
from remit.core.settings import Settings, read_settings
from remit.core.text import visible

if TYPE_CHECKING:
    from remit.fleet.values import McpServer
    from remit.policy.paths import Places

_PIPED_WIDTH = 100


class Runner(StrEnum):
    REMIT = "remit"
    CLAUDE_CODE = "claude-code"


def check(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="PATH",
            parser=filled_path,
            help="A fleet, a project, a folder of agent files, or one file. Default: .",
        ),
    ] = None,
    runner: Annotated[
        Runner | None,
        typer.Option(
            "--as",
            help="Default: claude-code for a .claude folder or a plugin with no remit.toml.",
        ),
    ] = None,
    as_json: AsJson = False,
    sarif: Annotated[
        Path | None, typer.Option("--sarif", metavar="FILE", help="Also write SARIF to this file.")
    ] = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid graph.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    policy: Annotated[
        Path | None,
        typer.Option(
            "--policy",
            metavar="FILE",
            parser=filled_path,
            help="Also hold the fleet to this organisation's ceiling.",
        ),
    ] = None,
) -> None:
    """Show what each agent can really do, and how to narrow it. Needs no model."""
    from remit.check import exports
    from remit.check import report as reports

    path = path or Path()
    if as_json and mermaid:
        raise RemitError("--json and --mermaid both write to standard output; choose one")
    if not os.path.lexists(os.path.expanduser(path)):
        raise RemitError(f"{path}: there is no such file or folder; name a fleet or an agent file")
    if policy and runner is Runner.CLAUDE_CODE:
        raise RemitError("a ceiling binds only what Remit runs; leave out --as or --policy")
    if policy:
        report = reports.check(path, read_settings(), "remit", [policy.expanduser().absolute()])
    else:
        report = reports.check(path, read_settings(), runner.value if runner else None)
    if as_json:
        print_json(exports.as_json(report))
    elif mermaid:
        print(exports.as_mermaid(report))
        for finding in report.findings:
            if finding.severity == "error" or (strict and finding.severity == "warning"):
                say(f"{finding.severity}: {finding}")
    else:
        from remit.check.text import report_lines

        out = console()
        for line in report_lines(report, out.width if out.is_terminal else _PIPED_WIDTH):
            out.print(line, soft_wrap=True)
    if sarif:
        try:
            sarif.write_text(json.dumps(exports.as_sarif(report), indent=2) + "\n")
        except OSError as error:
            raise RemitError(f"cannot write {sarif}: {error.strerror}") from None
    if not report.passes(strict=strict):
        raise typer.Exit(FAILED)


def lock(path: FleetPath) -> None:
    """Record what each agent may do in remit.lock. Nothing wider then loads."""
    from remit.check.locking import lockable, servers_of, write_lock

    parsed, settings = lockable(path), read_settings()
    servers = servers_of(parsed, settings)
    digests = _list_digests(servers, settings) if servers else {}
    for line in write_lock(parsed, digests):
        print(visible(line))


def _list_digests(
    servers: "dict[str, tuple[McpServer, Places]]", settings: Settings
) -> dict[str, dict[str, str]]:
    """Start each MCP server as a run would, and ask it for its tools."""
    import asyncio
    from contextlib import AsyncExitStack

    from remit.tools.mcp.clients import McpClients
    from remit.workspace.sandboxes import Sandboxes

    async def listed() -> dict[str, dict[str, str]]:
        async with AsyncExitStack() as stack:
            sandboxes = Sandboxes(settings)
            stack.push_async_callback(sandboxes.close)
            clients = McpClients(sandboxes, say)
            stack.push_async_callback(clients.close)
            return {name: await clients.list_digests(*each) for name, each in servers.items()}

    return asyncio.run(listed())
