"""Which agent can use which credential, for what, and which of them it could read."""

from collections.abc import Iterator

from remit.analysis.values import CredentialUse
from remit.check.flow import untrusted_paths
from remit.core.errors import Position
from remit.core.masks import names_a_key
from remit.fleet.findings import Findings
from remit.fleet.values import Agent, Fleet
from remit.policy.builtins import BASH
from remit.policy.grant import SandboxGrant
from remit.policy.routes import REGISTRIES


def credential_uses(fleet: Fleet) -> tuple[CredentialUse, ...]:
    untrusted = untrusted_paths(fleet.agents, fleet.triggers)
    found = [
        CredentialUse(name, agent.name, by, routes, untrusted.get(agent.name, ()))
        for agent in fleet.agents.values()
        for name, by, routes in _of_agent(agent)
    ]
    return tuple(sorted(found, key=lambda use: use.name))


def check_variables(agent: Agent, at: Position, findings: Findings) -> None:
    for name in filter(names_a_key, agent.grant.sandbox.env if agent.grant.holds(BASH) else ()):
        message = f"{agent.name}'s commands can read {name}, and show it to the model in any form"
        fix = f"put {{allow: READ HOST, as: {name}}} in sandbox.network instead"
        findings.warn("readable-credential", at, message, fix)


def _of_agent(agent: Agent) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Each credential, with the tool that uses it and the routes that it is bound to."""
    for tool in agent.grant.known_tools:
        python = agent.python_tools.get(tool)
        if tool == BASH or (python and python.sandboxed):
            yield from _of_sandbox(agent.grant.sandbox, tool)
    for server in agent.mcp_servers.values():
        yield from _of_sandbox(server.sandbox, by := f"mcp__{server.name}")
        for name in filter(None, (server.token_env, *server.headers_env.values())):
            yield name, by, ("that server's tools",)


def _of_sandbox(sandbox: SandboxGrant, by: str) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    for name in dict.fromkeys(route.credential for route in sandbox.routes if route.credential):
        bound = (r._replace(credential=None) for r in sandbox.routes if r.credential == name)
        yield name, by, tuple(map(str, bound))
    if REGISTRIES in sandbox.network:
        yield "package logins", by, (REGISTRIES,)
    yield from ((name, by, ()) for name in sandbox.env if names_a_key(name))
