"""Every host that data can reach: in a request, in a tool's arguments, or in a prompt."""

import re
from collections.abc import Iterator

from remit.analysis.values import Destination
from remit.core.values import Effect
from remit.fleet.values import Agent, Fleet
from remit.policy import hosts
from remit.policy.builtins import BASH, WEB_FETCH, WEB_SEARCH
from remit.policy.grant import SandboxGrant

ANY_HOST = "*"
_BRAVE = "api.search.brave.com"
_HOST_OF_URL = re.compile(r"://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)")


def destinations(fleet: Fleet) -> tuple[Destination, ...]:
    found = [
        Destination(host, agent.name, by)
        for agent in fleet.agents.values()
        for host, by in (*_of_tools(agent), *_of_servers(agent), *_of_model(agent, fleet))
    ]
    return tuple(sorted(dict.fromkeys(found), key=lambda each: each.host))


def _of_tools(agent: Agent) -> Iterator[tuple[str, str]]:
    grant = agent.grant
    for tool in grant.known_tools:
        declared, python = grant.declaration(tool), agent.python_tools.get(tool)
        if tool == WEB_FETCH:
            reached = [hosts.pattern_of(r.scope or "domain:*") for r in grant.rules_for(tool)]
        elif tool == WEB_SEARCH:
            reached = [_host_of(agent.search or "") or _BRAVE]
        elif tool == BASH or (python and python.sandboxed):
            reached = _of_sandbox(grant.sandbox)
        elif declared.effects & {Effect.FETCH, Effect.SEND}:
            reached = list(declared.hosts or [ANY_HOST])
        else:
            reached = list(declared.hosts)
        server = agent.mcp_servers.get(tool.split("__")[1]) if tool.startswith("mcp__") else None
        # A server that Remit starts reaches only what its sandbox allows.
        if not (server and server.command and not server.sandbox.off):
            yield from ((host, tool) for host in reached)


def _of_servers(agent: Agent) -> Iterator[tuple[str, str]]:
    for server in agent.mcp_servers.values():
        reached = [_host_of(server.url)] if server.url else _of_sandbox(server.sandbox)
        yield from ((host, f"mcp__{server.name}") for host in reached)


def _of_model(agent: Agent, fleet: Fleet) -> Iterator[tuple[str, str]]:
    """A provider's address is taken from the environment of the run, so only its name is known."""
    provider, colon, _ = (agent.model or fleet.model).removeprefix("pydantic-ai:").partition(":")
    if colon and provider != "local":
        yield f"{provider}:", "model"


def _of_sandbox(sandbox: SandboxGrant) -> list[str]:
    return [ANY_HOST] if sandbox.off else list(sandbox.network)


def _host_of(url: str) -> str:
    match = _HOST_OF_URL.search(url)
    return hosts.normal(match[1]) if match else ""
