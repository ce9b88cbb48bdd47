"""Entries to rules, given the tools, servers and agents that exist.

A name that matches nothing is dropped. In a grant that narrows, so it warns; in a denial it may
leave open what was meant to be shut, so a likely misspelling is an error.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path

from remit.core.errors import Position
from remit.core.values import Effect
from remit.fleet.findings import Findings, Invalid, did_you_mean, guess, quoted
from remit.fleet.resolving import names
from remit.fleet.resolving.bans import parse_ban
from remit.fleet.syntax.entries import WrittenRule
from remit.policy.builtins import (
    AGENT,
    BASH,
    BUILTINS,
    FILE_TOOLS,
    MEMORY,
    READ,
    SKILL,
    STAR,
    built_in,
)
from remit.policy.commands import matches
from remit.policy.rules import Rule, RuleError, parse_rules

_NAME = re.compile(r"[\w-]+")
_NAME_PATTERN = re.compile(r"[\w-]*\*[\w*-]*")
# Claude Code can ban a delegation by these arguments, which no delegation takes here.
_ARGUMENT_OF_AGENT = re.compile(r"(isolation|model|mode|name|run_in_background|team_name)\s*:.+")
_PROGRAMS = (
    *("rm", "rmdir", "mv", "dd", "chmod", "chown", "sudo", "su", "kill", "curl", "wget", "ssh"),
    *("scp", "nc", "git", "gh", "npm", "npx", "pip", "python", "docker", "kubectl", "terraform"),
)


@dataclass(frozen=True)
class Resolver:
    """`servers` maps each MCP server to the tools of it that are declared or granted by name.

    `anchors` are the folders at which a path that starts with one slash may be anchored.
    """

    tools: Collection[str]
    servers: Mapping[str, Collection[str]]
    agents: Collection[str]
    anchors: tuple[Path, ...]
    findings: Findings

    def granting(self, entries: Iterable[WrittenRule]) -> tuple[Rule, ...]:
        rules: list[Rule] = []
        for entry in entries:
            with self.findings.guard():
                rules += self._grant(entry)
        return tuple(dict.fromkeys(rules))

    def asking(self, entries: Iterable[WrittenRule]) -> tuple[Rule, ...]:
        """The gate cannot tell one skill from another, so to ask for one is to ask for all."""
        rules = self.narrowing(entries)
        return tuple(replace(r, scope=None) if r.tool == SKILL else r for r in rules)

    def narrowing(self, entries: Iterable[WrittenRule]) -> tuple[Rule, ...]:
        rules: list[Rule] = []
        for entry in entries:
            with self.findings.guard():
                rules += self._narrow(entry)
        return tuple(dict.fromkeys(sorted(rules, key=lambda rule: rule.implied)))

    def _grant(self, entry: WrittenRule) -> Iterable[Rule]:
        head = entry.head
        if head == "*" or built_in(head) or head in self.tools:
            return [r for r in self._parse(entry) if r.tool != AGENT or self._delegates(r, entry)]
        if head.startswith("mcp__"):
            return self._grant_mcp(entry)
        if names.is_foreign(head):
            use = names.COUNTERPARTS.get(head.lower())
            message = f"{head} is a tool of Claude Code's, and is not granted"
            self.findings.warn(
                "unsupported-tool", entry.at, message, use and f"grant {use} instead"
            )
            return ()
        meant = self._meant(head)
        # Read's scope also narrows Grep, Glob and commands, so losing it would widen those.
        widens = meant == READ and "(" in entry.text
        message = f"unknown tool {quoted(head)} is not granted"
        fix = f"did you mean '{meant}'?" if meant else None
        if " " in head:
            widens, fix = "(" in entry.text, "put commas between rules"
        self.findings.add("error" if widens else "warning", "unknown-tool", entry.at, message, fix)
        return ()

    def _delegates(self, rule: Rule, entry: WrittenRule) -> bool:
        if rule.scope is None:
            message = f"{quoted(entry.text)} names no agent, so it delegates to nobody"
            self.findings.warn("open-delegation", entry.at, message, "write Agent(NAME, ...)")
        elif rule.scope in self.agents:
            return True
        elif rule.scope in names.CLAUDE_CODE_AGENTS:
            message = f"{rule.scope} is an agent of Claude Code's, and is not granted"
            self.findings.warn("unsupported-agent", entry.at, message, "write an agent file for it")
        else:
            message = f"this fleet has no agent {quoted(rule.scope)}"
            self.findings.error("unknown-agent", entry.at, message, self._agent_fix(rule.scope))
        return False

    def _grant_mcp(self, entry: WrittenRule) -> Iterable[Rule]:
        server, tool = mcp_parts(entry.head)
        if "*" in server:
            message = f"{quoted(entry.head)} names no server, and is not granted"
            self.findings.warn("unknown-server", entry.at, message, "name each, as mcp__NAME")
        elif server not in self.servers:
            fix = did_you_mean(server, self.servers) or f"add [mcp.{server}] to remit.toml"
            message = f"there is no MCP server {quoted(server)}, so its tools are not granted"
            self.findings.warn("unknown-server", entry.at, message, fix)
        elif "*" in tool or entry.head.endswith("__"):
            message = f"{quoted(entry.head)} names no tool, and is not granted"
            self.findings.warn("unknown-tool", entry.at, message, "name each tool in full")
        else:
            return self._parse(entry)
        return ()

    def _narrow(self, entry: WrittenRule) -> Iterable[Rule]:
        head, scope = entry.head, entry.text[len(entry.head) :].strip()
        if entry.text in ("*", "mcp__*"):
            local = (*BUILTINS, *self.tools) if entry.text == "*" else ()
            return [Rule(t, None, entry.at) for t in (*local, *self._server_rules)]
        if built_in(head) == AGENT:
            return [r for rule in self._parse(entry) for r in self._narrow_agent(rule, entry)]
        if built_in(head) or head in self.tools:
            return self._ban(entry)
        if head.startswith("mcp__") and " " not in head:
            return self._narrow_mcp(entry)
        if _NAME_PATTERN.fullmatch(entry.text):
            return self._narrow_pattern(entry)
        if counterpart := names.COUNTERPARTS.get(head.lower()):
            scope = scope or ("(*.ipynb)" if counterpart == READ else "")
            return self._ban(entry._replace(text=counterpart + scope))
        if head.title() in (SKILL, MEMORY):
            return self._ban(entry._replace(text=head.title() + scope))
        if scope and (other := names.OTHER_NAMES.get(head.lower())):
            return self._ban(WrittenRule(other + scope, entry.at, implied=True))
        if not _NAME.fullmatch(head):
            fix = "write Tool or Tool(scope), such as Read(secrets/**), with commas between"
            raise Invalid("bad-rule", entry.at, f"{quoted(entry.text)} is not a rule", fix)
        if not names.is_foreign(head):
            self._refuse_other_meanings(entry)
            self._unmatched("unknown-tool", entry, self._meant(head) or _other_name(head))
        return ()

    def _refuse_other_meanings(self, entry: WrittenRule) -> None:
        """Refuse an unknown name that is plainly a command, a path or an effect, and not a tool.

        Other unknown names are accepted, since they may be another product's tools.
        """
        head = entry.head
        if self._meant(head) or _other_name(head):
            return
        if entry.text != head:
            fix = "only a built-in tool takes a scope, as in Read(PATH) or Bash(COMMAND)"
        elif head in _PROGRAMS:
            fix = f"for the command, write Bash({head}:*)"
        elif any(os.path.lexists(anchor / head) for anchor in self.anchors):
            fix = f"for the path, write Read({head})"
        elif head.lower() in (*Effect, "network", "internet", "web"):
            fix = "name the tools; an agent's 'effects' key bounds what it may cause"
        else:
            return
        raise Invalid("unknown-tool", entry.at, f"{quoted(entry.text)} names no tool", fix)

    def _narrow_pattern(self, entry: WrittenRule) -> Iterable[Rule]:
        pattern = entry.text
        known = (*BUILTINS, AGENT, *self.tools)
        tools = [tool for tool in known if matches(pattern.lower(), tool.lower())]
        foreign = [n for n in names.CLAUDE_CODE_TOOLS if matches(pattern.lower(), n.lower())]
        if pattern.startswith("*") and self.servers:
            tools.append(f"mcp__{pattern}")
        if not tools and not foreign:
            self._unmatched("unknown-tool", entry, self._meant(pattern.strip("*")))
        return [Rule(tool, None, entry.at) for tool in tools]

    def _narrow_agent(self, rule: Rule, entry: WrittenRule) -> Iterable[Rule]:
        if rule.scope is None or rule.scope in self.agents:
            return [rule]
        name = rule.scope.removeprefix("subagent_type:").strip("\"' ")
        if name in names.CLAUDE_CODE_AGENTS or _ARGUMENT_OF_AGENT.fullmatch(name):
            return ()
        parts = [part.strip().removesuffix(":*") for part in name.split("|")]
        found = [agent for agent in self.agents if any(matches(part, agent) for part in parts)]
        if not found:
            short = {agent.rpartition("/")[2]: agent for agent in self.agents}
            meant = guess(name, [*self.agents, *short])
            self._unmatched("unknown-agent", entry, meant and f"Agent({short.get(meant, meant)})")
        return [replace(rule, scope=agent) for agent in found]

    def _narrow_mcp(self, entry: WrittenRule) -> Iterable[Rule]:
        server, tool = mcp_parts(entry.head)
        if "*" in server:
            return [Rule(entry.head, None, entry.at)] if self.servers else ()
        if server not in self.servers:
            meant = guess(server, self.servers)
            starts = (s for s in self.servers if re.match(rf"{re.escape(s)}[_:./]", server))
            meant = meant or next(starts, None)
            if meant:
                self._unmatched("unknown-server", entry, f"mcp__{meant}")
            return ()
        if entry.head.endswith("__") or re.search(r"[?\[\]{}|]|\.\*", tool):
            message = f"{quoted(entry.head)} matches nothing, since names take no pattern but *"
            raise Invalid("bad-rule", entry.at, message, f"name each tool, or mcp__{server}")
        close = None if "*" in tool else near_miss(tool, self.servers[server])
        if close and tool not in self.servers[server]:
            fix = f"did you mean '{close}'? If not, declare it under [mcp.{server}]"
            raise Invalid("unknown-tool", entry.at, f"{quoted(entry.head)} may be misspelt", fix)
        # A tool is offered under a name that every provider accepts.
        offered = "*".join(map(names.spelled, entry.head.split("*")))
        also = [Rule(offered, None, entry.at, implied=True)] if offered != entry.head else []
        return [*self._ban(entry), *also]

    def _ban(self, entry: WrittenRule) -> list[Rule]:
        rules = self._parse(entry, parse_ban)
        if entry.text.rstrip(")* ").endswith(">") and len(rules) == 1 and rules[0].tool == BASH:
            message = f"{rules[0]} matches nothing, since a redirect is judged as Write"
            self.findings.warn("dead-rule", entry.at, message, "narrow Write and Edit instead")
        return [replace(rule, implied=rule.implied or entry.implied) for rule in rules]

    def _unmatched(self, code: str, entry: WrittenRule, meant: str | None) -> None:
        message = f"{quoted(entry.text)} matches nothing in this fleet"
        if meant:
            raise Invalid(code, entry.at, message, f"did you mean '{meant}'?")
        self.findings.warn(code, entry.at, message)

    @property
    def _server_rules(self) -> list[str]:
        return [f"mcp__{server}" for server in self.servers]

    def _meant(self, head: str) -> str | None:
        if head in self.agents:
            return f"Agent({head})"
        mcp = {t: f"mcp__{s}__{t}" for s, tools in self.servers.items() for t in tools}
        mcp |= {server: f"mcp__{server}" for server in self.servers}
        known = [*BUILTINS, AGENT, *self.tools, *self._server_rules, *mcp, *mcp.values()]
        meant = guess(head, [*known, "MultiEdit", "NotebookEdit"]) or _transposed(head)
        return meant and names.COUNTERPARTS.get(meant.lower(), mcp.get(meant, meant))

    def _agent_fix(self, name: str) -> str:
        return did_you_mean(name, self.agents) or "add its file, or name the whole fleet's folder"

    def _parse(
        self, entry: WrittenRule, parse: Callable[[str, Position], tuple[Rule, ...]] = parse_rules
    ) -> tuple[Rule, ...]:
        try:
            rules = parse(entry.text, entry.at)
        except RuleError as error:
            raise Invalid("bad-rule", entry.at, str(error)) from None
        for rule in rules:
            if rule.scope and rule.tool in FILE_TOOLS and is_dead(rule.scope, self.anchors):
                message = f"{rule} matches nothing in the workspace, for which one slash stands"
                fix = f"for an absolute path, write {rule.tool}(/{rule.scope})"
                self.findings.warn("dead-rule", entry.at, message, fix)
        return rules


def is_dead(scope: str, anchors: Iterable[Path]) -> bool:
    """Whether a path scope that starts with one slash leads nowhere from any of `anchors`."""
    if not scope.startswith("/") or scope.startswith("//"):
        return False
    fixed = list(takewhile(lambda name: not re.search(r"[*?\[]", name), scope.split("/")))
    return not any(os.path.lexists(anchor.joinpath(*fixed)) for anchor in anchors)


def mcp_parts(name: str) -> tuple[str, str]:
    """The server and the tool of an MCP name. The tool is empty for the whole server."""
    server, _, tool = name.removeprefix("mcp__").removesuffix("__*").partition("__")
    return server, tool


def _transposed(head: str) -> str | None:
    return next((name for name in STAR if sorted(name.lower()) == sorted(head.lower())), None)


def _other_name(head: str) -> str | None:
    """The rule meant by other products' names for a built-in, such as `shell` or `write_file`."""
    word = re.sub(r"[\W_]|files?|tool", "", head.lower())
    return built_in(word) or (BASH if names.OTHER_NAMES.get(word) == BASH else None)


def near_miss(tool: str, names: Iterable[str]) -> str | None:
    """The name that `tool` misspells. It must be very close, as a server's names are alike."""
    known = {name.lower(): name for name in names}
    close = get_close_matches(tool.lower()[:100], known, n=1, cutoff=0.88)
    return known[close[0]] if close else None
