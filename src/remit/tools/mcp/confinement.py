"""The policy under which a stdio server runs. It comes from `[mcp.NAME]`, never from an agent."""

from collections.abc import Sequence
from dataclasses import replace

from remit.fleet.values import McpServer
from remit.policy.builtins import BASH, READ, WRITE
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.patterns import below, escaped
from remit.policy.rules import Rule
from remit.workspace.view.scopes import resolved

# Without a Read rule, commands see the whole workspace. This one shows them nothing new.
_NO_WORKSPACE = Rule(READ, "//dev/null")


def server_policy(server: McpServer, places: Places, path: Sequence[str] = ()) -> Policy:
    """`path` are more folders of programs.

    Paths in the workspace become rules, so that secrets and denied files stay hidden below them.
    """
    written = [located(path, places) for path in server.write]
    named = [located(path, places) for path in server.sandbox.read]
    inside = [path for path in named if below(path, places.workspace) is not None]
    reads = [_rule(READ, path, places) for path in (*inside, *written)] or [_NO_WORKSPACE]
    writes = [_rule(WRITE, path, places) for path in written]
    if server.sandbox.off and places.copy:
        # No rule confines it, so its mirror of the copy has all of the workspace.
        reads, writes = [Rule(READ)], [Rule(WRITE)]
    sandbox = replace(
        server.sandbox,
        read=tuple(path for path in named if path not in inside),
        path=(*server.sandbox.path, *path),
        copy=False,
    )
    deny = tuple(rule for rule in server.deny if rule.tool != BASH)
    grant = Grant((Rule(BASH), *reads, *writes), deny=deny, sandbox=sandbox)
    return Policy(f"the MCP server {server.name}", grant, places)


def located(path: str, places: Places) -> str:
    """A path as written. A link in the workspace, which an agent may have made, is refused."""
    return resolved([path], Policy("", Grant(), places))[0]


def _rule(tool: str, path: str, places: Places) -> Rule:
    if path == places.workspace:
        return Rule(tool)
    names = below(path, places.workspace)
    scope = "/" + (path if names is None else "/".join(names))
    return Rule(tool, escaped(scope))
