"""A rule names a tool and, optionally, a scope: `Read(src/**)`."""

import re
from dataclasses import dataclass, field

from remit.core.errors import Position, RemitError
from remit.policy import commands, hosts, patterns
from remit.policy.builtins import AGENT, BASH, BUILTINS, FILE_TOOLS, STAR, WEB_FETCH, built_in

_SCOPE_PROBLEMS = {"path": patterns.problem, "command": commands.problem, "host": hosts.problem}
_RULE = re.compile(r"([^\s(),]+)\s*(?:\((.*)\))?", re.DOTALL)


class RuleError(RemitError):
    pass


@dataclass(frozen=True, slots=True)
class Rule:
    """An `implied` rule is one that Remit adds to those that were written."""

    tool: str
    scope: str | None = None
    at: Position | None = field(default=None, compare=False)
    implied: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return self.tool if self.scope is None else f"{self.tool}({self.scope})"

    @property
    def names_hosts(self) -> bool:
        """Whether this is WebFetch with a host. As a ban, it applies to `sandbox.network` too."""
        return self.tool == WEB_FETCH and self.scope is not None

    def names(self, tool: str) -> bool:
        """Whether this rule is about `tool`. `mcp__server` is about each tool of that server.

        In a deny or ask rule, the name of an MCP tool may hold `*`.
        """
        if "*" in self.tool:
            return commands.matches(self.tool, tool)
        whole_server = self.tool.startswith("mcp__") and self.tool.count("__") == 1
        return self.tool == tool or (whole_server and tool.startswith(self.tool + "__"))


def parse_rules(text: str, at: Position | None = None) -> tuple[Rule, ...]:
    """The rules that one entry stands for: `*` and `Agent(a, b)` stand for several."""
    text = text.strip()
    if text == "*":
        return tuple(Rule(name, None, at) for name in STAR)
    tool, scope = split_rule(text)
    if scope is None:
        return (Rule(tool, None, at),)
    if not scope:
        raise RuleError(f"'{text}' has an empty scope; fill it in, or write {tool} for all")
    if tool == AGENT:
        names = [name.strip() for name in scope.split(",") if name.strip()]
        return tuple(Rule(AGENT, None if name == "*" else name, at) for name in names)
    if (scope == "*" and tool not in FILE_TOOLS) or (scope == ":*" and tool == BASH):
        return (Rule(tool, None, at),)
    if problem := _scope_problem(tool, scope):
        raise RuleError(f"'{text}' {problem}")
    return (Rule(tool, scope, at),)


def split_rule(text: str) -> tuple[str, str | None]:
    """The tool, by its proper name, and the scope, which is not checked."""
    match = _RULE.fullmatch(text.strip())
    if not match:
        raise RuleError(f"'{text}' is not a rule; write Tool or Tool(scope), with commas between")
    tool = built_in(match[1]) or match[1]
    scope = match[2] and match[2].strip()
    return tool.removesuffix("__*") if tool.startswith("mcp__") else tool, scope


def _scope_problem(tool: str, scope: str) -> str | None:
    if tool in BUILTINS and (kind := BUILTINS[tool].scope):
        return _SCOPE_PROBLEMS[kind](scope) if kind in _SCOPE_PROBLEMS else None
    return f"has a scope, but {tool} takes none; write {tool}"
