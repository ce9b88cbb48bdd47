"""The hosts that an agent's tools and servers can reach."""

import re
from collections.abc import Iterator

from remit.core.values import Effect
from remit.fleet.values import Agent, McpServer
from remit.policy import hosts
from remit.policy.builtins import BASH, WEB_FETCH, WEB_SEARCH
from remit.policy.grant import SandboxGrant

ANY_HOST = "*"
_BRAVE = "api.search.brave.com"
_HOST_OF_URL = re.compile(r"://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)")


def hosts_of_tools(agent: Agent) -> Iterator[tuple[str, str]]:
    """Each host, with the tool that reaches it."""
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


def hosts_of_servers(agent: Agent) -> Iterator[tuple[str, McpServer]]:
    for server in agent.mcp_servers.values():
        reached = [_host_of(server.url)] if server.url else _of_sandbox(server.sandbox)
        yield from ((host, server) for host in reached)


def _of_sandbox(sandbox: SandboxGrant) -> list[str]:
    return [ANY_HOST] if sandbox.off else list(sandbox.hosts)


def _host_of(url: str) -> str:
    match = _HOST_OF_URL.search(url)
    return hosts.normal(match[1]) if match else ""
