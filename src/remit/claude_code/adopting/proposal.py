"""Choosing a root, delegates and grants for the agents of a Claude Code project."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from remit.claude_code.adopting.draft import Draft
from remit.claude_code.adopting.servers import hide_copy, write_servers
from remit.core.errors import Finding, RemitError
from remit.core.text import counted
from remit.fleet.findings import Findings, Invalid, listed, position
from remit.fleet.keys.agent import ignored_lists
from remit.fleet.keys.config import INHERIT, is_spec
from remit.fleet.keys.hooks import guarded_tools
from remit.fleet.keys.skills import SkillFolder
from remit.fleet.layout import CONFIG
from remit.fleet.load import ParsedFleet, read_fleet
from remit.fleet.resolving.reach import Routes
from remit.fleet.resolving.resolver import mcp_parts
from remit.fleet.syntax.agent_file import AgentFile
from remit.fleet.syntax.entries import WrittenRule, entries_of
from remit.fleet.values import FleetError
from remit.policy.builtins import (
    AGENT,
    ASK_USER_QUESTION,
    BASH,
    MEMORY,
    READERS,
    SKILL,
    STAR,
    WRITERS,
    built_in,
)
from remit.policy.grant import Grant
from remit.policy.rules import Rule

_ROOT_PROMPT = (
    "You lead this project's agents, and hold no other tool. Hand each part of the task to the "
    "agent that fits it best, with a brief that stands on its own. Ask the user only what no "
    "agent can find out. Answer from what the agents report."
)
_CODER_DESCRIPTION = (
    "Does any work on the project for which no other agent is meant: reads and edits files, "
    "runs commands and tests, installs packages and commits."
)
_CODER_PROMPT = (
    "Do what the brief asks, in the way that the project already does things. Run the tests that "
    "cover your change. Report what you changed, what you checked, and what is left."
)
_CODER_TURNS = 200
_WORKING = (*WRITERS, BASH)
_UPWARDS = re.compile(
    r"^.*(?:reports? to|escalat|coordinates? with).*(?:(?<=[:*])(?:\n[ \t]*[-*] .*)*)?",
    re.IGNORECASE | re.MULTILINE,
)
_NAMES_NOBODY = re.compile(r"\w+\s*(\(\s*\*\s*\))?")


def propose(path: Path) -> tuple[Path, Draft]:
    """Where the remit.toml belongs, and its draft. Nothing is written, and nothing is started."""
    parsed = read_fleet(path, locked=False)
    layout = parsed.layout
    if [error.code for error in parsed.errors] == ["no-agents"]:
        raise RemitError(
            f"{path}: no agent is here to adopt; for a team that codes in any project, run "
            "`remit init ~/fleets/dev-team --from dev-team`"
        )
    if layout is None or not parsed.files:
        raise FleetError(parsed.errors)
    config = layout.folder / CONFIG
    if os.path.lexists(config):
        raise RemitError(f"{position(config).file} exists already; edit it, or move it away first")
    if not layout.is_project or layout.partial or parsed.fleet.path != layout.folder:
        raise RemitError(f"{path} is not a project whose agents are all in .claude/agents")
    try:
        return config, _Proposal(parsed, layout.skills, layout.folder).write()
    except Invalid as invalid:
        raise FleetError((invalid.finding,)) from None


class _Proposal:
    def __init__(self, parsed: ParsedFleet, skills: Path, project: Path) -> None:
        self._parsed = parsed
        self._project = project
        self._skipped = _beyond_mending(parsed)
        sound = [file for file in parsed.files if file.at.file not in self._skipped]
        if not sound:
            raise FleetError(parsed.errors)
        self._files = {file.name: file for file in sound}
        self._draft = Draft()
        has_skills = any(
            s.offered for s in SkillFolder(skills, project, Findings()).skills.values()
        )
        self._default = [*READERS, *[SKILL] * has_skills]
        self._root = self._free_name("lead", "main")
        self._coder = self._free_name("coder", "developer")
        self._named = {name: self._named_by(file) for name, file in self._files.items()}
        pairs = zip(parsed.files, parsed.agents, strict=True)
        self._agents = {f.name: agent for f, agent in pairs if f.at.file not in self._skipped}
        self._delegates = {name: list(agent.children) for name, agent in self._agents.items()}

    def _free_name(self, first: str, second: str) -> str:
        names = (first, second, *(f"{first}-{n}" for n in range(len(self._files))))
        return next(name for name in names if name not in self._files)

    def write(self) -> Draft:
        draft = self._draft
        draft.comment("Written by `remit adopt`. Review it; `remit check` shows what it allows.")
        draft.set("root", self._root)
        self._write_skipped()
        self._write_settings()
        rules = (rule for file in self._files.values() for rule in _tools_written(file) or ())
        servers = {mcp_parts(rule.head)[0] for rule in rules if rule.head.startswith("mcp__")}
        if servers:
            hide_copy(self._project, draft)
        self._write_hooks()
        self._write_models()
        self._write_root()
        self._write_coder()
        self._write_agents()
        write_servers(self._project, servers, draft)
        return draft

    def _write_skipped(self) -> None:
        if not self._skipped:
            return
        reasons = "; ".join(f"{error.at}: {error.message}" for error in self._skipped.values())
        self._draft.comment(f"These files do not load. Mend one, then take it off. {reasons}.")
        names = [os.path.relpath(file, self._project) for file in self._skipped]
        self._draft.set("skip", names)
        shown = listed([os.path.basename(name) for name in names])
        self._draft.choices.append(f"left out, for the errors that remit.toml lists: {shown}")

    def _write_settings(self) -> None:
        draft = self._draft
        draft.comment("The model of every agent. Without it, a small one runs on this machine.")
        draft.suggest("model", "anthropic:NAME")
        draft.comment("For agents that list no tools. Claude Code gives them every tool.")
        draft.set("default_tools", self._default)
        if unlisted := [name for name, f in self._files.items() if _tools_written(f) is None]:
            draft.choices.append(
                f"{listed(self._default)} for those that list no tools, each with a wider grant "
                f"to uncomment: {listed(unlisted)}"
            )
        if any(finding.code == "no-search" for finding in self._parsed.findings):
            draft.comment('WebSearch is withheld until it has a service: "brave" or "searxng:URL".')
            draft.suggest("search", "brave")
            draft.choices.append("no search service, so WebSearch is withheld")

    def _write_hooks(self) -> None:
        assert self._parsed.config
        tools: dict[str, None] = {}
        coder = Grant(tuple(map(Rule, (*self._default, *_WORKING))))
        for hooks in self._parsed.config.hooks:
            tools |= dict.fromkeys(guarded_tools(hooks, coder))
        for name, file in self._files.items():
            for hooks in filter(None, (file.keys.get("hooks"), *self._parsed.config.hooks)):
                tools |= dict.fromkeys(guarded_tools(hooks, self._agents[name].grant))
        if tools:
            self._draft.comment(
                "The project's hooks could stop calls of these tools, and Remit runs no hook. "
                "Write what they block as deny rules, or ask for every call:"
            )
            self._draft.suggest("ask", list(tools))
            self._draft.choices.append(f"nothing in place of the hooks on {listed(list(tools))}")

    def _write_models(self) -> None:
        values = (file.keys["model"].json for file in self._files.values() if "model" in file.keys)
        names = {value.strip().lower() for value in values if isinstance(value, str)}
        if aliases := sorted(name for name in names - {INHERIT, ""} if not is_spec(name)):
            self._draft.comment("The agents' model names. Map each to PROVIDER:NAME, if you like.")
            self._draft.table("models")
            for alias in aliases:
                self._draft.set(alias, INHERIT)
            self._draft.choices.append(f"the run's model for {listed(aliases)}")

    def _write_root(self) -> None:
        draft = self._draft
        # No rule can name an agent with these characters.
        names = [name for name in (self._coder, *self._files) if not re.search(r"[(),*]", name)]
        draft.comment("The root is the agent that you talk to. It only delegates.")
        draft.table("agents", self._root)
        draft.set("prompt", _ROOT_PROMPT)
        draft.set("tools", [ASK_USER_QUESTION, *(f"{AGENT}({name})" for name in names)])
        can = f"delegate to {counted(len(names), 'agent')} and ask you questions"
        draft.choices.insert(0, f"a new root, {self._root}, which can only {can}")

    def _write_coder(self) -> None:
        draft = self._draft
        draft.comment(
            "This agent does the work that Claude Code's main conversation did itself. Its "
            "commands run in a sandbox, and can reach only your package registries."
        )
        draft.table("agents", self._coder)
        draft.set("description", _CODER_DESCRIPTION)
        draft.set("prompt", _CODER_PROMPT)
        draft.set("tools", [*self._default, *_WORKING])
        draft.set("maxTurns", _CODER_TURNS)
        draft.table("agents", self._coder, "sandbox")
        draft.set("network", ["package-registries"])
        can = "edit files, run commands and install packages"
        draft.choices.insert(1, f"a new agent, {self._coder}, which can {can}")

    def _write_agents(self) -> None:
        reasons: dict[str, list[str]] = {}
        # Agents whose prompts name the most others get their delegates first, and so lead them.
        for file in sorted(self._files.values(), key=lambda file: -len(self._named[file.name])):
            tools, changes = self._tools_of(file)
            if changes:
                self._draft.comment(f"In place of the tools in its file: {'; '.join(changes)}.")
                self._draft.table("agents", file.name)
                self._draft.set("tools", tools)
            if _tools_written(file) is None and not _only_plans(file):
                self._suggest_more(file.name, tools, has_table=bool(changes))
            for change in changes:
                reasons.setdefault(change, []).append(file.name)
        self._draft.choices += [f"{change}: {listed(names)}" for change, names in reasons.items()]

    def _suggest_more(self, name: str, tools: list[str], *, has_table: bool) -> None:
        how = "use this in place of the tools above" if has_table else "uncomment this"
        self._draft.comment(f"{name} lists no tools. To let it edit and run commands too, {how}:")
        with self._draft.commented_out():
            if not has_table:
                self._draft.table("agents", name)
            self._draft.set("tools", [*tools, *_WORKING])

    def _tools_of(self, file: AgentFile) -> tuple[list[str], list[str]]:
        """The agent's tools, and how they differ from those in its file."""
        written, changes = _tools_written(file), []
        tools = self._default if written is None else [rule.text for rule in written]
        if written is not None and "tools" not in file.keys:
            changes.append("the list under allowedTools, which Claude Code ignores")
        delegates = self._agents[file.name].grant.delegates
        kept = [name for name in delegates if name in self._files]
        is_open = any(map(_is_open_delegation, written or ()))
        if is_open or len(kept) < len(delegates):
            tools = [rule.text for rule in written or () if built_in(rule.head) != AGENT]
            kept += self._choose_delegates(file) if is_open else []
            tools += (f"{AGENT}({name})" for name in dict.fromkeys(kept))
            changes.append(
                "as delegates, only the agents that its prompt names"
                if is_open
                else "no delegate that is left out"
            )
        if _only_plans(file):
            every = [tool for text in tools for tool in (STAR if text == "*" else [text])]
            reading = [t for t in every if built_in(t.partition("(")[0].strip()) not in WRITERS]
            changes += ["no Write or Edit in plan mode"] * (reading != every)
            tools = reading
        if self._agents[file.name].memory and MEMORY not in tools:
            tools = [*tools, MEMORY]
            changes.append("Memory, to save notes")
        return tools, changes

    def _choose_delegates(self, file: AgentFile) -> list[str]:
        """Those that its prompt names, but for any that would lead back to it."""
        above = Routes(self._delegates, [file.name])
        chosen = [name for name in self._named[file.name] if name not in above]
        self._delegates[file.name] += chosen
        return chosen

    def _named_by(self, file: AgentFile) -> list[str]:
        # Ignore a line that says whom it reports to, and any list below that line.
        text = _UPWARDS.sub("", file.body)
        # A plain word, such as "tester", may well be prose.
        words = {*re.findall(r"\w+(?:[-_.]\w+)+", text), *re.findall(r"[`*@\"'](\w+)\b", text)}
        return [name for name in self._files if name in words and name != file.name]


def _beyond_mending(parsed: ParsedFleet) -> dict[str, Finding]:
    """The agent files with an error that other `tools` would not remove, and the first of each."""
    assert parsed.layout
    files = {position(path).file for path in parsed.layout.files}
    mendable = {
        value.at
        for file in parsed.files
        for key, value in file.keys.items()
        if key == "permissionMode" or key in ignored_lists(file)
    }
    errors: dict[str, Finding] = {}
    for error in parsed.errors:
        mended = error.at in mendable and error.code in ("unknown-key", "ignored-key")
        if error.at.file in files and not mended:
            errors.setdefault(error.at.file, error)
    return errors


def _tools_written(file: AgentFile) -> Sequence[WrittenRule] | None:
    for key in ("tools", *ignored_lists(file)):
        with suppress(Invalid):
            if key in file.keys:
                return entries_of(file.keys[key])
    return None


def _only_plans(file: AgentFile) -> bool:
    return "permissionMode" in file.keys and file.keys["permissionMode"].json == "plan"


def _is_open_delegation(rule: WrittenRule) -> bool:
    return built_in(rule.head) == AGENT and _NAMES_NOBODY.fullmatch(rule.text) is not None
