"""The agents of one run, made ready. What cannot be enforced is refused here, before it starts."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from remit.core.errors import RemitError
from remit.core.messages import Message, ToolSpec
from remit.core.settings import Settings
from remit.core.values import Labels
from remit.fleet.places import shared_places, with_aliases
from remit.fleet.values import Agent, Fleet
from remit.gate.budget import RunFailedError
from remit.gate.gate import Offer
from remit.journal.events import Fact
from remit.models.model import Model
from remit.models.specs import has_price, open_model
from remit.models.targets import resolve
from remit.policy.builtins import BASH, READERS, WRITERS
from remit.policy.decision import Policy
from remit.policy.patterns import below
from remit.runtime.agent import prompts
from remit.runtime.agent.background import Background
from remit.runtime.agent.grading import VERDICT
from remit.runtime.agent.pauses import waits_for_people
from remit.runtime.ceilings import require_model, require_registries, under_current_ceilings
from remit.runtime.options import Options
from remit.tools.skills import with_skill_folders
from remit.workspace.explain.advice import advice
from remit.workspace.explain.hints import hints
from remit.workspace.git.obeyed import with_obeyed
from remit.workspace.sandboxes import Sandbox, Sandboxes


@dataclass(frozen=True, slots=True)
class Member:
    """One agent, with all that its delegations share. `tools` and `delegates` go by tool name."""

    agent: Agent
    policy: Policy
    model: Model
    tools: Mapping[str, Offer]
    delegates: Mapping[str, Agent]
    specs: Sequence[ToolSpec]
    system: str
    examples: Sequence[Sequence[Message]]
    offered: tuple[str, ...]
    held: tuple[str, ...]
    # Whether it, or an agent below it, can be kept waiting for a person.
    may_wait: bool = False
    # The facts with which each of its delegations begins, and their labels.
    preface: Callable[[], tuple[Sequence[Fact], Labels]] = lambda: ((), {})


class Team:
    def __init__(self, fleet: Fleet, workspace: Path, settings: Settings, options: Options) -> None:
        self.fleet = fleet
        self.workspace = workspace
        self.settings = settings
        self.sandboxes = Sandboxes(settings, explain=hints)
        self.sandboxes.warn = self._warn_of
        # A chat's root keeps its jobs between messages. Their sandbox then waits in `kept`.
        self.keeps_jobs = False
        # Whether their run is unfinished, so that another process may carry it on.
        self.kept_may_resume = False
        self.kept: Sandbox | None = None
        self.members: dict[str, Member] = {}
        self.notify = options.notify
        self._places = cache(partial(shared_places, fleet, workspace, settings))
        self._with_obeyed = cache(with_obeyed)
        self._options = options
        self._toolbox = options.toolbox(self.sandboxes)
        self._models: dict[str, Model] = {}
        self._refreshing = asyncio.Lock()
        self._warned: set[str] = set()

    def as_grader(self, name: str) -> Member:
        member = self.members[name]
        agent = replace(member.agent, output=VERDICT)
        return replace(
            member, agent=agent, system=prompts.system_prompt(agent, self.fleet, member.model.name)
        )

    def current(self, member: Member) -> Member:
        """`member` with the tools that it has since the last `refresh`."""
        now = self.members[name := member.agent.name]
        if now.tools is member.tools:
            return member
        return self.as_grader(name) if member.agent.output is VERDICT else now

    def fix_preface(self, name: str) -> None:
        """For an agent that is shown its notes only once, however many runs it then begins."""
        preface = self.members[name].preface()
        self.members[name] = replace(self.members[name], preface=lambda: preface)

    async def prepare(self, root: str, stack: AsyncExitStack) -> None:
        stack.push_async_callback(self.sandboxes.close)
        stack.push_async_callback(self._end_kept_jobs)
        stack.push_async_callback(self._toolbox.close)
        for agent in self.fleet.reachable(root):
            self.members[agent.name] = await self._member(agent, self._model(agent, stack))
        self._warn()
        for model in {id(m.model): m.model for m in self.members.values()}.values():
            await model.prepare()

    async def refresh(self) -> None:
        """Follow the MCP servers whose tools have changed. One that cannot be used ends the run."""
        if not self._toolbox.is_stale and not self._refreshing.locked():
            return
        async with self._refreshing:
            if not self._toolbox.is_stale:
                return
            try:
                await self._toolbox.refresh()
                for name, member in self.members.items():
                    if member.agent.mcp_servers:
                        renewed = await self._member(self.fleet.agents[name], member.model)
                        self.members[name] = replace(renewed, preface=member.preface)
            except RemitError as error:
                raise RunFailedError(str(error)) from None
        self._warn()

    async def leave_copy(self, name: str) -> None:
        """End the servers that work on a private copy which no agent uses any more."""
        await self._toolbox.leave_copy(name)

    def _warn(self) -> None:
        self._warn_of([*self.sandboxes.warnings, *self._toolbox.warnings])

    def _warn_of(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._options.notify(f"warning: {warning}")

    async def _end_kept_jobs(self) -> None:
        if self.kept:
            # A run that was withdrawn meanwhile has no stage left.
            goes_on = self.kept_may_resume and os.path.isdir(self.kept.stage.folder)
            for note in (await self.kept.close(keep_temp=goes_on)).notes:
                self.notify(f"warning: in a job of {self.kept.policy.agent}: {note}")

    def _model(self, agent: Agent, stack: AsyncExitStack) -> Model:
        spec = self._options.model or agent.model or self.fleet.model
        if not isinstance(spec, str):
            return spec
        if spec not in self._models:
            self._models[spec] = open_for(self.fleet, spec, self.settings, self.notify)
            stack.push_async_callback(self._models[spec].close)
        return self._models[spec]

    async def _member(self, agent: Agent, model: Model) -> Member:
        places = with_aliases(self._places(agent.workspace), agent)
        if agent.grant.rules_for(*WRITERS):
            places = self._with_obeyed(places)
        policy = with_skill_folders(agent, Policy(agent.name, agent.grant, places))
        require_registries(self.fleet, agent, policy.places)
        await self._require_confinement(agent, policy)
        tools = await self._toolbox.tools_of(agent, policy.places)
        if wrap := self._options.wrap:
            tools = {name: wrap(tool) for name, tool in tools.items()}
        background = Background(agent, policy, self.notify)
        said = [background.prompt(), *self._toolbox.instructions_for(agent, policy.places)]
        agent = replace(agent, prompt="\n\n".join(filter(None, said)))
        named = self._options.model
        if isinstance(named, str) and resolve(named, self.settings.environment).effort:
            agent = replace(agent, effort=None)  # What the run names overrides every file.
        children = (self.fleet.agents[name] for name in agent.grant.delegates)
        delegates = {child.tool_name: child for child in children}
        specs = [tool.spec for tool in tools.values()]
        specs += map(prompts.delegate_spec, delegates.values())
        specs.sort(key=lambda spec: _position(agent, delegates.get(spec.name), spec.name))
        return Member(
            agent=agent,
            policy=policy,
            model=model,
            tools={name: Offer.of(tool) for name, tool in tools.items()},
            delegates=delegates,
            specs=tuple(specs),
            system=prompts.system_prompt(agent, self.fleet, model.name),
            examples=tuple(map(prompts.worked, agent.examples)),
            offered=tuple(spec.name for spec in specs),
            held=tuple(map(str, agent.grant.held)),
            may_wait=any(map(waits_for_people, self.fleet.reachable(agent.name))),
            preface=background.preface,
        )

    async def _require_confinement(self, agent: Agent, policy: Policy) -> None:
        workspace = policy.places.workspace
        if not Path(workspace).is_dir():
            raise RemitError(f"the workspace {workspace} is not a folder; name one that exists")
        if below(workspace, policy.places.state) is not None:
            raise RemitError(f"the workspace {workspace} is inside REMIT_HOME; move one of them")
        held = agent.grant.tools
        sandboxed = any(tool.sandboxed for tool in agent.python_tools.values() if tool.name in held)
        commands = BASH in held or sandboxed
        if commands or any(tool in held for tool in (*READERS, *WRITERS)):
            await self.sandboxes.require(policy, commands=commands)
            self.sandboxes.warnings += advice(policy)


def open_for(fleet: Fleet, spec: str, settings: Settings, notify: Callable[[str], None]) -> Model:
    """The model, unless its key is missing, a ceiling forbids it, or a limit needs its price."""
    require_model(fleet, spec, settings.environment)
    for key in ("dollars", "dollars_per_day"):
        if getattr(fleet.limits, key) is not None and not has_price(spec, settings.environment):
            raise RemitError(
                f"limits.{key} cannot be enforced: the price of '{spec}' is not known; "
                "name another model, or use limits.tokens in remit.toml instead"
            )
    return open_model(spec, notify, settings.environment)


def _position(agent: Agent, delegate: Agent | None, tool: str) -> int:
    """Tools are offered in the order of the grant, since models favour the first."""
    return next(
        index
        for index, rule in enumerate(agent.grant.allow)
        if (rule.scope == delegate.name if delegate else rule.names(tool))
    )


@asynccontextmanager
async def assembled(
    fleet: Fleet, root: str, workspace: Path, settings: Settings, options: Options
) -> AsyncIterator[Team]:
    """The team below `root`. No process or connection of it outlives the block."""
    async with AsyncExitStack() as stack:
        team = Team(under_current_ceilings(fleet), workspace, settings, options)
        await team.prepare(root, stack)
        yield team
