"""`remit doctor`: does the sandbox work here, and for this fleet?"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import FAILED
from remit.cli.parameters import filled_path
from remit.core.settings import read_settings
from remit.core.text import visible
from remit.policy.builtins import BASH

if TYPE_CHECKING:
    from remit.fleet.values import Fleet, McpServer
    from remit.policy.decision import Policy
    from remit.policy.paths import Places
    from remit.workspace.sandboxes import Sandboxes


def doctor(
    fleet: Annotated[
        Path | None,
        typer.Argument(
            metavar="FLEET",
            parser=filled_path,
            help="Also try the programs that this fleet grants.",
        ),
    ] = None,
) -> None:
    """Test each sandbox backend and this project's toolchain, and say how to fix what fails."""
    import asyncio

    from remit.fleet.load import load_fleet

    if not asyncio.run(_examine(load_fleet(fleet) if fleet else None)):
        raise typer.Exit(FAILED)


async def _examine(fleet: "Fleet | None") -> bool:
    from remit.workspace.sandboxes import Sandboxes

    sandboxes = Sandboxes(read_settings())
    try:
        works, reads = await _backends(sandboxes), await _file_tools(sandboxes)
        if fleet:
            return await _fleet(sandboxes, fleet) and reads
        return works and await _project(sandboxes) and reads
    finally:
        await sandboxes.close()


async def _backends(sandboxes: "Sandboxes") -> bool:
    from remit.sandbox.backends.choice import PROGRAMS, wanted

    chosen, first = wanted(sandboxes.settings.backend), None
    for name in PROGRAMS:
        backend = await sandboxes.backends.examine(name)
        if backend.flaw:
            _show(name, f"does not work: {backend.flaw}")
            if backend.fix:
                _show("", f"fix: {backend.fix}")
        elif name not in chosen:
            _show(name, "works, but REMIT_SANDBOX names another")
        else:
            _show(name, "works" if first else "works, and is the first choice")
            first = first or name
    if not first:
        print("No backend is usable, so a fleet that runs commands will refuse to start.")
    return first is not None


async def _file_tools(sandboxes: "Sandboxes") -> bool:
    from remit.tools.files.trial import flaw_of_file_tools

    home, state = str(Path.home().resolve()), str(sandboxes.settings.home)
    flaw = await flaw_of_file_tools(sandboxes, home, state)
    _show("file tools", f"do not work: {flaw}" if flaw else "work")
    return flaw is None


async def _project(sandboxes: "Sandboxes") -> bool:
    """The toolchain of the project in the current folder, as an agent with a shell would get it."""
    from remit.policy.decision import Policy
    from remit.policy.grant import Grant
    from remit.policy.paths import Places
    from remit.policy.rules import Rule
    from remit.workspace.explain.programs import programs_to_try

    places = Places(str(Path.cwd()), str(Path.home().resolve()), str(sandboxes.settings.home))
    policy = Policy("the project in this folder", Grant((Rule(BASH),)), places)
    programs = [program for program in programs_to_try(policy) if program != "bash"]
    return not programs or await _programs(sandboxes, policy, programs)


async def _fleet(sandboxes: "Sandboxes", fleet: "Fleet") -> bool:
    from remit.fleet.places import places_of, workspace_of
    from remit.policy.decision import Policy
    from remit.workspace.explain.programs import programs_to_try

    healthy, workspace, tried = [], workspace_of(fleet), set[object]()
    for agent in fleet.agents.values():
        places = places_of(fleet, agent, workspace, sandboxes.settings)
        held = (tool for tool in agent.python_tools.values() if agent.grant.holds(tool.name))
        if agent.grant.holds(BASH) or any(tool.sandboxed for tool in held):
            policy = Policy(agent.name, agent.grant, places)
            healthy.append(await _programs(sandboxes, policy, programs_to_try(policy)))
        for tool in agent.grant.tools:
            server = (
                agent.mcp_servers.get(tool.split("__")[1]) if tool.startswith("mcp__") else None
            )
            if server and server.command and server.at not in tried:
                tried.add(server.at)
                healthy.append(await _server(sandboxes, server, places))
    if not healthy:
        print(visible(f"\nNo agent of {fleet.name} runs commands."))
    return all(healthy)


async def _server(sandboxes: "Sandboxes", server: "McpServer", places: "Places") -> bool:
    from dataclasses import replace

    from remit.tools.mcp.confinement import server_policy
    from remit.tools.mcp.connection import ServerError
    from remit.tools.mcp.program import find_program

    try:
        program = find_program(server, places)
    except ServerError as error:
        print(visible(f"\nthe MCP server {server.name} does not start: {error}"))
        return False
    seeing = replace(server.sandbox, read=(*server.sandbox.read, *program.needs))
    policy = server_policy(replace(server, sandbox=seeing), places, program.path)
    return await _programs(sandboxes, policy, [program.argv[0]])


async def _programs(sandboxes: "Sandboxes", policy: "Policy", programs: list[str]) -> bool:
    from remit.workspace.explain.advice import advice
    from remit.workspace.explain.programs import try_program
    from remit.workspace.sandboxes import SandboxError

    try:
        backend = await sandboxes.backend_for(policy)
        print(visible(f"\n{policy.agent} ({backend or 'sandbox: off'})"))
        for warning in advice(policy):
            _show("  warning", warning)
        healthy = True
        for program in programs:
            trial = await try_program(sandboxes, policy, program)
            _show(f"  {program}", trial.said)
            healthy = healthy and trial.starts
    except SandboxError as error:
        print(visible(f"\n{error}"))
        return False
    return healthy


def _show(subject: str, text: str) -> None:
    print(visible(f"{subject:<12} {text}"))
