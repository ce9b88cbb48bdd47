"""What one agent file is given."""

from remit.analysis.claims import check_denylist, listed
from remit.analysis.graph import AgentNode, Holding
from remit.claude_code.reading import tools
from remit.claude_code.reading.folders import Home
from remit.claude_code.reading.frontmatter import Definition, names_in
from remit.claude_code.reading.settings import LAUNCH, PermissionRules
from remit.core.errors import Position
from remit.core.values import Effect
from remit.fleet.findings import Findings, did_you_mean, guess, quoted
from remit.fleet.syntax.entries import WrittenRule
from remit.fleet.syntax.known_keys import intended
from remit.policy.builtins import AGENT, BASH

_KEYS = (
    *("name", "description", "tools", "disallowedTools", "model", "maxTurns", "permissionMode"),
    *("skills", "mcpServers", "hooks", "memory", "background", "effort", "isolation", "color"),
    "initialPrompt",
)
_LAUNCH_ENFORCES = ("ask", "sandbox")
_REMIT_ONLY = (*_LAUNCH_ENFORCES, "grader", "minDelegations", "input", "output")
_LIST_THEM = "list what it needs, such as 'tools: Read, Grep, Glob'"


def holdings_of(
    held: dict[str, Position], settings: PermissionRules, *, asks: bool = True
) -> tuple[Holding, ...]:
    found = []
    for tool, at in held.items():
        if effects := tools.EFFECTS.get(tool, tools.ANYTHING):
            gated = effects if asks and settings.gates(tool) else frozenset()
            found.append(Holding(tool, at, effects, gated, assumed=tool.startswith("mcp__")))
    return tuple(found)


class Subagent:
    """`opens` are the tools by which it can start any agent. `named` are those that it lists."""

    def __init__(
        self, key: str, found: Definition, home: Home, settings: PermissionRules, findings: Findings
    ) -> None:
        self.file = file = found.file
        self.named: list[str] = []
        self.findings = findings.about(file.name)
        self._home = home
        self._found = found
        self.loaded = home != "project" or found.state == "unsure" or not self._lacking()
        self._keys = found.keys if self.loaded else {}
        mode = self._keys.get("permissionMode")
        self.asks = not (mode and mode.json == "bypassPermissions") and found.state != "unsure"
        listing = self._listed() if self.loaded else {}
        held = dict.fromkeys(tools.EVERY_TOOL, file.at) if listing is None else listing
        denied = self._denied()
        held = self._with_memory(held, denied) | self._commands()
        held = {
            tool: at
            for tool, at in held.items()
            if not (settings.removes(tool) or any(tools.takes_in(rule, tool) for rule in denied))
        }
        self.opens = {tool: at for tool, at in held.items() if tool in tools.DELEGATING}
        holds = (
            tuple(held)
            if listing is not None
            else (f"every tool{' but ' * bool(denied)}{', '.join(denied)}",)
        )
        holdings = holdings_of(held, settings, asks=self.asks)
        self.node = AgentNode(key, file.name, holdings, (), holds, unlisted=listing is None)
        self._check_keys()
        self._check_listing(denied)

    def _lacking(self) -> list[str]:
        """The keys without which a project's agent is skipped."""
        given = {key for key, value in self._found.keys.items() if value.json}
        return [key for key in ("name", "description") if key not in given]

    def _listed(self) -> dict[str, Position] | None:
        """None stands for every tool."""
        value = self._keys.get("tools")
        entries = names_in(value) if value else []
        if value is None or any(entry.text == "*" for entry in entries):
            return None
        held: dict[str, Position] = {}
        scoped: dict[str, WrittenRule] = {}
        for entry in entries:
            name, scope = tools.parts_of(entry)
            if (tool := self._tool(name, entry, "gives nothing")) and tool != tools.ALL_MCP:
                held.setdefault(tool, entry.at)
                if tool == AGENT:
                    self.named += filter(None, map(str.strip, (scope or "").split(",")))
                elif scope not in (None, "", "*", ":*"):
                    scoped.setdefault(tool, entry)
        for tool, entry in scoped.items():
            path = (self.file.name, tool, Effect.WRITE) if tool in tools.TERMINALS else ()
            message = f"{entry.text} gives all of {tool}"
            fix = f"take {tool} away, or {LAUNCH}, which enforces the scope"
            self.findings.add("warning", "scope-ignored", entry.at, message, fix, path)
        return held

    def _denied(self) -> list[str]:
        """The tools that `disallowedTools` removes. A rule with a scope removes the whole tool."""
        value = self._keys.get("disallowedTools")
        entries = names_in(value) if value else []
        if any(entry.text == "*" for entry in entries):
            message = "with a '*' in it, 'disallowedTools' takes nothing away"
            self.findings.warn("unknown-tool", entries[0].at, message, _LIST_THEM)
            return []
        named = (self._tool(tools.parts_of(e)[0], e, "takes nothing away") for e in entries)
        return list(dict.fromkeys(filter(None, named)))

    def _tool(self, name: str, entry: WrittenRule, otherwise: str) -> str | None:
        tool = tools.named(name)
        if tool is None and name not in tools.RETIRED:
            fix = did_you_mean(name, tools.EFFECTS) or "remove it; an MCP tool is mcp__SERVER__TOOL"
            message = f"{quoted(name)} is not a tool of Claude Code's, and {otherwise}"
            self.findings.warn("unknown-tool", entry.at, message, fix)
        return tool

    def _with_memory(self, held: dict[str, Position], denied: list[str]) -> dict[str, Position]:
        memory = self._keys.get("memory")
        if not memory or memory.json not in ("user", "project", "local"):
            return held
        if added := [tool for tool in ("Write", "Edit") if tool not in (*held, *denied)]:
            message = f"'memory' gives {self.file.name} {listed(added)}"
            path = (self.file.name, added[0], Effect.WRITE)
            self.findings.add(
                "warning", "memory-writes", memory.at, message, "remove 'memory'", path
            )
        return held | {tool: memory.at for tool in ("Read", "Write", "Edit") if tool not in held}

    def _commands(self) -> dict[str, Position]:
        found = {}
        for key in ("hooks", "mcpServers"):
            if not (value := self._keys.get(key)) or not value.json:
                continue
            if self._home == "plugin":
                self.findings.warn(
                    "ignored-key", value.at, f"'{key}' is ignored in a plugin", "remove it"
                )
                continue
            found[key] = value.at
            by_name = isinstance(value.json, list) and all(isinstance(v, str) for v in value.json)
            if not by_name:
                message = f"'{key}' runs commands, whatever 'tools' says"
                path = (self.file.name, key, Effect.EXECUTE)
                self.findings.add(
                    "warning",
                    "runs-commands",
                    value.at,
                    message,
                    "review them, then waive this",
                    path,
                )
        return found

    def _check_keys(self) -> None:
        for key, value in self._keys.items():
            if key in _REMIT_ONLY:
                message = f"Claude Code ignores '{key}'"
                fix = LAUNCH if key in _LAUNCH_ENFORCES else "run this agent with 'remit run'"
                self.findings.warn("ignored-key", value.at, message, fix)
            elif key == "permissionMode" and not self.asks:
                message = f"{self.file.name} uses its tools with no prompt at all"
                self.findings.warn("no-prompts", value.at, message, "remove 'permissionMode'")
            elif key not in _KEYS and (meant := guess(key, _KEYS) or intended(key)) in _KEYS:
                widens = meant in ("tools", "disallowedTools") and meant not in self._keys
                message = f"{quoted(key)} is ignored" + (
                    ", so it restricts nothing" if widens else ""
                )
                self.findings.add(
                    "error" if widens else "warning",
                    "unknown-key",
                    value.at,
                    message,
                    f"did you mean '{meant}'?",
                )

    def _check_listing(self, denied: list[str]) -> None:
        name, at = self.file.name, self.file.at
        path = (
            (name, BASH, Effect.EXECUTE) if any(h.tool == BASH for h in self.node.holdings) else ()
        )
        if self._check_parsing(path):
            return
        denylist = self._keys.get("disallowedTools")
        if denylist and check_denylist(self.node, denied, denylist.at, self.findings):
            return
        if self.node.unlisted:
            value = self._keys.get("tools")
            rest = "every other tool" if denied else "every tool, MCP included"
            message = (
                f"{name} {'names no tool' if value else 'has no list of tools'}, so it gets {rest}"
            )
            self.findings.add(
                "warning", "tools-omitted", value.at if value else at, message, _LIST_THEM, path
            )

    def _check_parsing(self, path: tuple[str, ...]) -> bool:
        """Whether Claude Code misreads the file. If so, that is the cause of the tools it gets."""
        found, name, at = self._found, self.file.name, Position(self.file.at.file)
        fix = "put the keys between two lines of ---, and indent a long text under 'description: |'"
        if found.state == "unsure":
            message = f"the YAML may not parse as it is meant, so {name} is shown with every tool"
        elif found.state == "plain":
            message = f"a plugin loads this file as the agent {name}, with every tool"
            fix = "move it out of the plugin's agents"
        elif found.state == "broken":
            outcome = {
                "project": f"Claude Code skips {name} without a word",
                "plugin": f"{name} is loaded with every tool",
                "loose": f"{name} is skipped in a project, and given every tool in a plugin",
            }[self._home]
            message = f"the frontmatter does not parse, so {outcome}"
        elif found.cut and (lost := [key for key in self.file.keys if key not in found.keys]):
            message = f"Claude Code stops at this '---', so {name} is left without {listed(lost)}"
            at, fix = found.cut, "write the line without three dashes"
        elif not self.loaded:
            message = f"Claude Code skips {name}, which has no {' and no '.join(self._lacking())}"
            self.findings.warn("agent-skipped", self.file.at, message, "add it")
            return True
        else:
            return False
        self.findings.add("warning", "broken-yaml", at, message, fix, path)
        return True

    def unsure(
        self, at: Position, message: str, fix: str | None = None, path: tuple[str, ...] = ()
    ) -> None:
        self.findings.add("note", "unsure", at, f"{message}; the wider reading is shown", fix, path)
