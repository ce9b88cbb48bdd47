"""A fingerprint of what a fleet may do. Prompts and the place on disk are no part of it."""

from collections.abc import Iterable, Mapping

from remit.core.values import Json, digest
from remit.fleet.keys.sandbox import stored_sandbox
from remit.fleet.values import Agent, McpServer
from remit.policy.builtins import SINCE_LOCK_2, WEB_SEARCH
from remit.policy.grant import Declaration
from remit.policy.rules import Rule


def fleet_digest(agents: Mapping[str, Agent], calls: Mapping[str, int]) -> str:
    return digest([{name: _agent(agent) for name, agent in agents.items()}, dict(calls)])


def _agent(agent: Agent) -> Json:
    grant = agent.grant
    return {
        "rules": [_rules(rules) for rules in (grant.allow, grant.ask, grant.deny)],
        "declared": _declarations(grant.declared),
        "sandbox": stored_sandbox(grant.sandbox),
        "grader": agent.grader and {"agent": agent.grader.agent, "attempts": agent.grader.attempts},
        "code": {name: [t.digest, t.sandboxed] for name, t in agent.python_tools.items()},
        "servers": {name: _server(server) for name, server in agent.mcp_servers.items()},
        "search": agent.search if grant.holds(WEB_SEARCH) else None,
        **({"approvers": sorted(grant.approvers)} if grant.approvers else {}),
    }


def _rules(rules: Iterable[Rule]) -> list[str]:
    return sorted({str(rule) for rule in rules if _counts(rule)})


def _counts(rule: Rule) -> bool:
    """Stored digests cover neither what Remit implies, nor tools with no effect outside it."""
    return not rule.implied and rule.tool not in SINCE_LOCK_2


def _server(server: McpServer) -> Json:
    deny = sorted(str(rule) for rule in server.deny if _counts(rule))
    confinement = [stored_sandbox(server.sandbox), server.write, deny]
    env = [dict(each) for each in (server.env, server.headers_env) if each]
    return [
        server.command,
        server.url,
        server.token_env,
        confinement,
        _declarations(server.tools),
        *env,
    ]


def _declarations(declared: Mapping[str, Declaration]) -> Json:
    return {
        name: [sorted(d.effects), sorted(d.labels), d.approval, sorted(d.hosts), *d.targets]
        for name, d in declared.items()
    }
