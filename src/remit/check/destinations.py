"""Every host that data can reach: in a request, in a tool's arguments, or in a prompt."""

from collections.abc import Iterator

from remit.analysis.values import Destination
from remit.fleet.resolving.hosts import hosts_of_servers, hosts_of_tools
from remit.fleet.values import Agent, Fleet


def destinations(fleet: Fleet) -> tuple[Destination, ...]:
    found = [
        Destination(host, agent.name, by)
        for agent in fleet.agents.values()
        for host, by in (*hosts_of_tools(agent), *_of_servers(agent), *_of_model(agent, fleet))
    ]
    return tuple(sorted(dict.fromkeys(found), key=lambda each: each.host))


def _of_servers(agent: Agent) -> Iterator[tuple[str, str]]:
    return ((host, f"mcp__{server.name}") for host, server in hosts_of_servers(agent))


def _of_model(agent: Agent, fleet: Fleet) -> Iterator[tuple[str, str]]:
    """A provider's address is taken from the environment of the run, so only its name is known."""
    provider, colon, _ = (agent.model or fleet.model).removeprefix("pydantic-ai:").partition(":")
    if colon and provider != "local":
        yield f"{provider}:", "model"
