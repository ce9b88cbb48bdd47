"""Giving meaning to the keys of one agent file."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from remit.core.messages import EFFORTS, Effort
from remit.core.values import Effect, Json, as_text, digest
from remit.fleet.findings import Findings, Invalid, did_you_mean, position, quoted
from remit.fleet.keys.config import INHERIT, Config, is_spec, refuse_waived_rules
from remit.fleet.keys.declaration import words
from remit.fleet.keys.examples import read_examples
from remit.fleet.keys.hooks import report_hooks, report_other_hooks
from remit.fleet.keys.sandbox import located, read_sandbox
from remit.fleet.keys.schemas import read_schema, schema_file
from remit.fleet.keys.skills import SkillFolder
from remit.fleet.resolving.names import tool_name_of
from remit.fleet.resolving.resolver import Resolver, mcp_parts
from remit.fleet.schema import Schema
from remit.fleet.syntax.agent_file import AgentFile
from remit.fleet.syntax.entries import WrittenRule, entries_of
from remit.fleet.syntax.files import real
from remit.fleet.syntax.known_keys import (
    AGENT_KEYS,
    BINDING_KEYS,
    FOREIGN_KEYS,
    RULE_KEYS,
    intended,
)
from remit.fleet.syntax.table import Table, Value, require
from remit.fleet.values import (
    DEFAULT_MAX_TURNS,
    Agent,
    Ceiling,
    Grader,
    Instructions,
    McpServer,
    Memory,
    PythonTool,
    Skill,
)
from remit.policy.builtins import MEMORY, SKILL, WEB_SEARCH
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.rules import Rule

_ALLOWED_TOOLS = re.compile(r"allowed[-_]?tools", re.IGNORECASE)
_MAY_IDLE = (WEB_SEARCH, SKILL, MEMORY)
_MEMORY_FOLDERS = {"user": None, "project": "agent-memory", "local": "agent-memory-local"}


@dataclass(frozen=True)
class Surroundings:
    """What every agent of one fleet is read against. `ask` and `deny` are the fleet's.

    `project` gives the instructions of a Claude Code project, and is None in any other fleet.
    """

    folder: Path
    config: Config
    resolver: Resolver
    ask: tuple[Rule, ...]
    deny: tuple[Rule, ...]
    skills: SkillFolder
    project: Callable[[], Instructions] | None
    adoptable: bool


class AgentReader:
    """`schema_files` are the files that the agent's schemas came from."""

    def __init__(
        self, file: AgentFile, tools: Mapping[str, PythonTool], around: Surroundings
    ) -> None:
        self.schema_files: list[Path] = []
        self._file = file
        self._tools = tools
        self._around = around
        self._config = around.config
        self._findings = around.resolver.findings.about(file.name)
        self._resolver = replace(around.resolver, tools=tools, findings=self._findings)
        override = self._config.overrides.get(file.name)
        self._replaced = override.entries() if override else {}
        self._table = Table({**file.keys, **self._replaced}, self._findings)

    def read(self) -> Agent:
        get = self._table.get
        self._judge_other_keys()
        refuse_waived_rules(self._table.entries.get("waive"), self._findings)
        written = self._grant()
        skills = self._around.skills.within(written.rules_for(SKILL))
        memory = get("memory", self._memory, None)
        grant = self._without_idle_tools(_with_whole_skill(written), skills, memory)
        servers = {mcp_parts(tool)[0] for tool in grant.tools if tool.startswith("mcp__")}
        agent = Agent(
            name=self._file.name,
            tool_name=tool_name_of(self._file.name),
            at=self._file.at,
            description=get("description", read_description, ""),
            prompt=self._replaced_prompt() or self._file.body.strip(),
            grant=grant,
            input=get("input", self._schema, None),
            output=get("output", self._schema, None),
            min_delegations=get("minDelegations", lambda v: _min_delegations(v, grant), 0),
            max_turns=get("maxTurns", Value.positive, DEFAULT_MAX_TURNS),
            grader=get("grader", self._grader, None),
            model=get("model", self._model, None),
            effort=get("effort", self._effort, None),
            search=self._config.search,
            python_tools={name: tool for name, tool in self._tools.items() if grant.holds(name)},
            mcp_servers={name: self._server(name) for name in sorted(servers)},
            ceiling=get("effects", read_ceiling, None),
            instructions=self._instructions(),
            preloaded=get("skills", lambda v: self._around.skills.named(v, self._findings), ()),
            skills=skills,
            memory=memory,
        )
        self._report_hooks(agent)
        self._check_enforceable(grant)
        # Examples are checked against `tools` alone, so that adding a deny rule never makes an
        # example invalid.
        listed = replace(agent, grant=replace(written, deny=()))
        delegates = {name: tool_name_of(name) for name in listed.grant.delegates}
        examples = get(
            "examples", lambda v: read_examples(v, listed, delegates, self._findings), ()
        )
        return replace(agent, examples=examples)

    def _without_idle_tools(
        self, grant: Grant, skills: tuple[Skill, ...], memory: Memory | None
    ) -> Grant:
        """Remove tools that have nothing to work on, such as WebSearch with no service.

        This is safe, since it can only narrow the grant.
        """
        idle, findings = [], self._findings
        at = {
            tool: grant.rules_for(tool)[0].at or self._file.at
            for tool in _MAY_IDLE
            if grant.holds(tool)
        }
        if WEB_SEARCH in at and "search" not in self._config.table.entries:
            idle.append(WEB_SEARCH)
            fix = 'set search = "brave" or "searxng:URL" in remit.toml, or take WebSearch away'
            findings.warn(
                "no-search", at[WEB_SEARCH], "WebSearch is withheld: it has no service", fix
            )
        if SKILL in at and not skills:
            idle.append(SKILL)
            fix = f"add one to {position(self._around.skills.path).file}, or take Skill away"
            findings.warn(
                "unknown-skill", at[SKILL], "Skill is withheld: it has no skill to load", fix
            )
        if MEMORY in at and not memory:
            idle.append(MEMORY)
            findings.warn(
                "no-memory", at[MEMORY], "Memory is withheld", "add the key 'memory: project'"
            )
        if memory and Rule(MEMORY) not in grant.allow:
            message = f"'memory' adds no tool, so {self._file.name} cannot save notes"
            findings.warn(
                "no-memory", self._table.entries["memory"].at, message, "add Memory to its tools"
            )
        return replace(grant, allow=tuple(rule for rule in grant.allow if rule.tool not in idle))

    def _replaced_prompt(self) -> str | None:
        return Table(self._replaced, self._findings).get("prompt", Value.text, None)

    def _instructions(self) -> Instructions | None:
        project, written = self._around.project, self._table.entries.get("instructions")
        if written and not isinstance(written.json, bool):
            # In other products' files, this key holds a prompt.
            message = "'instructions' is ignored, since it is neither true nor false"
            self._findings.warn("ignored-key", written.at, message)
            written = None
        if not (written.json if written else project):
            return None
        return project() if project else Instructions()

    def _memory(self, value: Value) -> Memory | None:
        scope = value.json.strip().lower() if isinstance(value.json, str) else ""
        if scope not in _MEMORY_FOLDERS:
            if value.json and scope != "none":
                message = "'memory' is ignored, since it is not user, project or local"
                self._findings.warn("ignored-key", value.at, message)
            return None
        name, folder, kept = self._file.name, self._around.folder, _MEMORY_FOLDERS[scope]
        own = f"{tool_name_of(name)}-{digest(name)[:8]}"
        if kept is None:
            return Memory(scope, f"memory/user/{own}")
        place = f"memory/{scope}-{digest(str(real(folder)))[:16]}/{own}"
        return Memory(scope, place, folder / ".claude" / kept / name / "MEMORY.md")

    def _report_hooks(self, agent: Agent) -> None:
        own = self._file.keys.get("hooks")
        skills = (self._around.skills.hooks.get(s.name) for s in (*agent.preloaded, *agent.skills))
        of_project = self._config.hooks if self._around.project else ()
        for hooks in filter(None, (own, *skills, *of_project)):
            report_hooks(hooks, agent.name, agent.grant, self._findings)
        if own:
            report_other_hooks(own, self._findings)

    def _check_enforceable(self, grant: Grant) -> None:
        mode = self._file.keys.get("permissionMode")
        if mode and mode.json == "plan" and Effect.WRITE in grant.effects:
            message = "permissionMode: plan does not keep this agent from writing"
            self._findings.error("ignored-key", mode.at, message, "take away the tools that write")

    def _grant(self) -> Grant:
        get, resolver = self._table.get, self._resolver
        grant = Grant(
            allow=resolver.granting(self._granted()),
            ask=(*resolver.asking(get("ask", entries_of, ())), *self._around.ask),
            deny=(*resolver.narrowing(get("disallowedTools", entries_of, ())), *self._around.deny),
            sandbox=get("sandbox", lambda v: read_sandbox(v, self._findings), SandboxGrant()),
        )
        declared = {name: tool.declaration for name, tool in self._tools.items()}
        for server in self._config.servers.values():
            declared |= {f"mcp__{server.name}__{name}": d for name, d in server.tools.items()}
        return replace(grant, declared={n: d for n, d in declared.items() if grant.holds(n)})

    def _server(self, name: str) -> McpServer:
        return replace(self._config.servers[name], deny=self._around.deny + self._around.ask)

    def _granted(self) -> tuple[WrittenRule, ...]:
        written = self._table.entries.get("tools")
        if written is None:
            if not self._config.default_tools:
                other = "let `remit adopt` choose" if self._around.adoptable else "write tools: []"
                fix = f"list its tools, or {other}"
                message = f"{self._file.name} has no 'tools', so it holds none"
                self._findings.warn("tools-omitted", self._file.at, message, fix)
            return self._config.default_tools
        if written.json in (None, ""):
            message = f"'tools' is empty, so {self._file.name} holds none"
            self._findings.warn("tools-empty", written.at, message, "list them, or write tools: []")
        return self._table.get("tools", entries_of, ())

    def _judge_other_keys(self) -> None:
        for key, value in self._file.keys.items():
            if key in FOREIGN_KEYS:
                if reason := FOREIGN_KEYS[key]:
                    self._findings.warn("ignored-key", value.at, f"'{key}' has no effect: {reason}")
            elif key not in AGENT_KEYS:
                meant = intended(key) or next(_rule_keys_in(value.json), None)
                message = f"unknown key {quoted(key)}"
                fix = f"did you mean '{meant}'?" if meant else None
                if self._around.adoptable and key in ignored_lists(self._file):
                    fix = f"{fix} `remit adopt` grants this list with no edit"
                if meant in BINDING_KEYS and meant not in self._replaced:
                    self._findings.error("unknown-key", value.at, message, fix)
                else:
                    self._findings.warn("unknown-key", value.at, f"{message} is ignored", fix)

    def _schema(self, value: Value) -> Schema:
        folder = self._around.folder if value.path[0] == "agents" else self._file.path.parent
        if file := schema_file(value, folder):
            self.schema_files.append(file)
        return read_schema(value, folder)

    def _grader(self, value: Value) -> Grader:
        grader = _grader(value, self._findings)
        if grader.agent not in self._resolver.agents:
            message = f"this fleet has no agent {quoted(grader.agent)}"
            fix = did_you_mean(grader.agent, self._resolver.agents)
            raise Invalid("unknown-agent", value.at, message, fix)
        return grader

    def _model(self, value: Value) -> str | None:
        written = INHERIT if value.json is None else value.text()
        model = self._config.models.get(written.lower(), written)
        if is_spec(model):
            return model
        if model.lower() != INHERIT:
            message = f"the model {quoted(written)} is not mapped, so the run's model is used"
            self._findings.warn("unmapped-model", value.at, message, "map it under [models]")
        return None

    def _effort(self, value: Value) -> Effort | None:
        """Claude Code also takes a number, so a file that has one still loads."""
        if value.json is None:
            return None
        effort = next((e for e in EFFORTS if e == str(value.json).strip().lower()), None)
        if effort is None:
            message = f"the effort {quoted(str(value.json))} is ignored"
            self._findings.warn(
                "ignored-key", value.at, message, f"write one of {', '.join(EFFORTS)}"
            )
        return effort


def ignored_lists(file: AgentFile) -> list[str]:
    """Keys such as `allowedTools` in a file with no `tools`. Claude Code ignores them."""
    return [] if "tools" in file.keys else list(filter(_ALLOWED_TOOLS.fullmatch, file.keys))


def _with_whole_skill(grant: Grant) -> Grant:
    """`grant` with the scopes taken off its Skill rules.

    Those scopes choose which skills the tool is built with, so the gate need not check them.
    """
    allow = (replace(rule, scope=None) if rule.tool == SKILL else rule for rule in grant.allow)
    return replace(grant, allow=tuple(dict.fromkeys(allow)))


def read_description(value: Value) -> str:
    return "" if value.json is None else as_text(value.json).strip()


def read_ceiling(value: Value) -> Ceiling:
    return Ceiling(located(value, lambda: words(Effect, value.texts(), "effects")), value.at)


def _grader(value: Value, findings: Findings) -> Grader:
    if not isinstance(value.json, dict):
        return Grader(value.text())
    table = Table.of(value, ("agent", "attempts"), findings)
    require(value, "agent")
    grader = Grader(value.child("agent").text())
    return replace(grader, attempts=table.get("attempts", Value.positive, grader.attempts))


def _min_delegations(value: Value, grant: Grant) -> int:
    if value.count() and not grant.delegates:
        message = "minDelegations can never be met, since this agent has no delegate"
        raise Invalid("no-delegates", value.at, message, "add Agent(NAME) to its tools")
    return value.count()


def _rule_keys_in(value: Json) -> Iterator[str]:
    """Keys for rules that are indented under an unknown key, where they would be lost."""
    if isinstance(value, dict):
        for key, member in value.items():
            if key in (*RULE_KEYS, "effects"):
                yield key
            elif intended(key) in ("tools", "disallowedTools"):
                yield str(intended(key))
            yield from _rule_keys_in(member)
