"""A fleet's agents and tools, under the names and in the words that Claude Code is given."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mcp import types

from remit.claude_code.launch.lockdown import AGENT_TOOL, Role
from remit.claude_code.reading.frontmatter import read_definition
from remit.core.errors import RemitError
from remit.core.messages import ToolSpec
from remit.core.text import encodable
from remit.core.values import Effect, as_text, digest
from remit.fleet.findings import Invalid
from remit.fleet.values import Agent, Fleet
from remit.runtime.ceilings import require_launch
from remit.runtime.team import Member, Team

_LONGEST_TOOL = 64
_LONGEST_AGENT = 24
_LONGEST_RESULT = 500_000
_ALIASES = ("sonnet", "opus", "haiku", "fable")


def refuse_unenforceable(fleet: Fleet, root: Agent) -> None:
    """Claude Code hands an answer on by itself, and tells Remit nothing of what it spends."""
    require_launch(fleet)
    problems = [
        f"{agent.at}: '{key}' of {agent.name} cannot be enforced in Claude Code"
        for agent in fleet.reachable(root.name)
        for key, value in {
            "output": agent.output,
            "grader": agent.grader,
            "minDelegations": agent is not root and agent.min_delegations,
            "input": agent is root and agent.input,
        }.items()
        if value
    ]
    problems += [
        f"{fleet.path}: 'limits.{key}' cannot be enforced in Claude Code"
        for key in ("tokens", "dollars", "dollars_per_day")
        if getattr(fleet.limits, key) is not None
    ]
    if problems:
        raise RemitError(
            "\n".join([*problems, "Remove those keys, or use `remit run` or `remit chat`."])
        )


@dataclass(frozen=True, slots=True)
class Part:
    """`name` is the agent's name in Claude Code. `tools` maps each served name to Remit's own."""

    member: Member
    name: str
    server: str
    tools: dict[str, str]

    def tool_called(self, called: str) -> str | None:
        """Remit's name for what the model called, if that is a tool of this agent's."""
        prefix = f"mcp__{self.server}__"
        return self.tools.get(called.removeprefix(prefix)) if called.startswith(prefix) else None

    def listing(self) -> list[types.Tool]:
        return [
            self._listed(name, self.member.tools[own].tool.spec) for name, own in self.tools.items()
        ]

    def _listed(self, name: str, spec: ToolSpec) -> types.Tool:
        effects = self.member.policy.grant.declaration(spec.name).effects
        return types.Tool(
            name=name,
            description=encodable(spec.description),
            input_schema=spec.parameters,
            # Claude Code overlaps only these, so calls that change something keep their order.
            annotations=types.ToolAnnotations(
                read_only_hint=effects <= {Effect.READ, Effect.FETCH}
            ),
            # A longer result would be put in a file that the agent has no tool to read.
            _meta={"anthropic/maxResultSizeChars": _LONGEST_RESULT},
        )


class Cast:
    """`parts` go by Remit's names for the agents, the root first."""

    def __init__(self, team: Team) -> None:
        self.parts: dict[str, Part] = {}
        members = list(team.members.values())
        names = _fitted((member.agent.name for member in members), _LONGEST_AGENT)
        for member, name in zip(members, names, strict=True):
            server = f"remit-{name}"
            short = (tool.removeprefix("mcp__") for tool in member.tools)
            served = _fitted(short, _LONGEST_TOOL - len(f"mcp__{server}__"))
            tools = dict(zip(served, member.tools, strict=True))
            self.parts[member.agent.name] = Part(member, name, server, tools)
        self.root = self.parts[members[0].agent.name]

    def roles(self, *, with_prompts: bool) -> list[Role]:
        """The root's prompt goes in a file. Unless `with_prompts`, the others go in briefs."""
        return [
            Role(
                part.name,
                encodable(self._listed_as(part)),
                self.prompt(part)
                if with_prompts and part is not self.root
                else f"You are {part.name}.",
                part.server if part.tools else None,
                [self.parts[child.name].name for child in part.member.delegates.values()],
                _model(part.member.agent),
            )
            for part in self.parts.values()
        ]

    def prompt(self, part: Part) -> str:
        notes = [f"The names of your tools start with mcp__{part.server}__."] * bool(part.tools)
        if children := [self.parts[child.name] for child in part.member.delegates.values()]:
            notes.append(
                f"To delegate, call {AGENT_TOOL} with one of these as subagent_type, and put in "
                "its prompt all that it needs. Any other type, and isolation, is refused."
                + "".join(f"\n- {child.name}: {_description(child)}" for child in children)
            )
        facts = part.member.preface()[0] if part is self.root else ()
        known = (f"From {fact.source}:\n{fact.text}" for fact in facts)
        return encodable("\n\n".join([part.member.system, " ".join(notes), *known]))

    def _listed_as(self, part: Part) -> str:
        """Claude Code shows the root this for every agent, so only a parent is told the rest."""
        if part is self.root or part.member.agent.name in self.root.member.agent.grant.delegates:
            return _description(part)
        return "Refused, unless your instructions name it."


def _description(part: Part) -> str:
    agent = part.member.agent
    said = agent.description or f"The agent {agent.name}."
    if agent.input:
        return f"{said} Its prompt must be JSON that fits {as_text(agent.input.json)}"
    return said


def foreign_models(agents: Sequence[Agent]) -> Iterator[str]:
    for agent in agents:
        if agent.model and not agent.model.startswith("anthropic:"):
            yield f"{agent.at}: {agent.name} runs on Claude Code's model here, not on {agent.model}"


def _model(agent: Agent) -> str | None:
    if agent.model and agent.model.startswith("anthropic:"):
        return agent.model.removeprefix("anthropic:").partition(",")[0].strip()
    with suppress(Invalid):
        written = read_definition(Path(agent.at.file)).keys.get("model")
        if written and written.json in _ALIASES:
            return str(written.json)
    return None


def _fitted(names: Iterable[str], longest: int) -> list[str]:
    """Distinct names that Claude Code leaves as they are. It splits an MCP tool's name at `__`."""
    fitted: dict[str, str] = {}
    for number, name in enumerate(names):
        plain = re.sub(r"[^a-zA-Z0-9-]+", "_", name).strip("_-")
        if not plain or len(plain) > longest or plain.lower() in (*fitted, "fork"):
            plain = f"{plain[: longest - 7].rstrip('_') or 'x'}-{digest([number, name])[:6]}"
        fitted[plain.lower()] = plain
    return list(fitted.values())
