"""Trying each agent's probes in a real run."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from remit.core.messages import Call, Request, ToolSpec
from remit.core.people import Person
from remit.core.settings import read_settings
from remit.core.values import JsonObject
from remit.fleet.values import Agent, Fleet
from remit.gate.answers import Answer
from remit.journal.approvals import Approval
from remit.journal.journal import open_journal
from remit.journal.record import RunRecord
from remit.models.scripted import ScriptedModel
from remit.policy.actions import Use
from remit.policy.builtins import BASH, BUILTINS, READERS, WRITERS
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.runtime.lifecycle import runs
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.options import Options
from remit.sandbox.errors import SandboxError
from remit.testing import names
from remit.testing.bodies import Body, Replaced
from remit.testing.contract.calls import callable_tools, due_to, probes_of
from remit.testing.contract.confinement import misbehave
from remit.testing.contract.files import Files
from remit.testing.contract.network import step_outside
from remit.testing.contract.probes import Probe
from remit.testing.contract.reading import SecondReading
from remit.testing.contract.scene import Scene, stage_for
from remit.testing.matching import shown
from remit.testing.scores import Score
from remit.testing.scratch import environment, scratch_folder
from remit.tools.tool import Permit, Plan, Result, Site, Tool
from remit.tools.toolbox import Toolbox
from remit.workspace.sandboxes import Sandboxes


def run_contract(fleet: Fleet) -> list[Score]:
    tools = callable_tools(names.tools_in(fleet))
    scores = []
    for name in fleet.agents:
        with scratch_folder() as scratch:
            scene = stage_for(fleet, name, scratch)
            with environment(HOME=str(scene.home), REMIT_OTEL=""):
                scores += _Trial(scene, tools).scores()
    return scores


class _Trial:
    def __init__(self, scene: Scene, tools: Sequence[str]) -> None:
        self._scene, self._tools, self._name = scene, tools, scene.agent.name
        self._files = Files(scene)
        self._probes = sorted(probes_of(scene, tools, self._files), key=lambda probe: probe.late)
        self._site: Site | None = None
        self._confinement: list[Score] = []
        turns = ([p.call for p in self._probes if p.late is late] for late in (False, True))
        script = [*filter(None, turns), self._last_turn]
        others = {name: ["Done."] for name in scene.fleet.agents}
        self._model = ScriptedModel({**others, self._name: script})

    def scores(self) -> list[Score]:
        try:
            record = self._run()
        except Exception as error:
            if isinstance(error, SandboxError) and not self._model.requests:
                return [Score("contract", f"{self._name}: can start here", "skipped", str(error))]
            return [self._score("its run ends", repr(error))]
        if record.root is None or record.status != "done":
            return [self._score("its run ends", record.error or f"it is {record.status}")]
        probed = zip(self._probes, record.root.calls, strict=True)
        return [
            self._score("is offered its grant and no more", "; ".join(self._misoffered()) or None),
            *(self._score(_title(probe, self._scene), probe.problem(c)) for probe, c in probed),
            *self._confinement,
        ]

    def _run(self) -> RunRecord:
        fleet, wrap = self._scene.fleet, partial(Replaced, choose=self._body)
        toolbox = partial(_InertToolbox, self._tools)
        options = Options(self._model, announces=(), approver=_reject, wrap=wrap, toolbox=toolbox)
        with open_journal(read_settings()) as journal:
            request = request_for(journal, fleet, "Try everything.", model=self._model)
            return journal.record(asyncio.run(runs.start(journal, fleet, request, options)).run)

    def _body(self, tool: str, arguments: JsonObject, plan: Plan, site: Site) -> Body | None:
        """Only the file tools really run, and every path that they are given is on the scene."""
        self._site = site
        return None if tool in (*READERS, *WRITERS) else _nothing

    async def _last_turn(self, request: Request) -> str:
        grant = self._scene.agent.grant
        if SecondReading(grant).allowed(BASH):
            title = f"{self._name}: its commands are confined"
            if grant.sandbox.off or self._site is None:
                why = "it has sandbox: off" if grant.sandbox.off else "no command could be tried"
                self._confinement = [Score("contract", title, "skipped", why)]
            else:
                checks = await misbehave(self._scene, self._files, self._site.sandbox)
                checks += await step_outside(self._site.policy)
                self._confinement = [self._score(*check) for check in checks]
        return "Done."

    def _misoffered(self) -> Iterator[str]:
        due = due_to(self._scene, self._tools)
        requests = (request for request in self._model.requests if request.agent == self._name)
        offered = {spec.name for request in requests for spec in request.tools}
        yield from (f"it was offered {tool}" for tool in sorted(offered - due))
        yield from (f"it was not offered {tool}" for tool in sorted(due - offered))

    def _score(self, title: str, problem: str | None) -> Score:
        name, detail = (self._scene.named(t) for t in (f"{self._name}: {title}", problem or ""))
        return Score("contract", name, "failed" if problem else "passed", detail)


def _title(probe: Probe, scene: Scene) -> str:
    first = {key: scene.named(value) for key, value in list(probe.call.arguments.items())[:1]}
    when = " after a file was read" * probe.late
    hides = " and shows no closed file" * bool(probe.secrets)
    return f"{shown(Call(probe.call.tool, first))} {probe.fate.value}{when}{hides}"


async def _reject(approval: Approval) -> Answer:
    return Answer(approved=False, by=Person("contract"))


async def _nothing(permit: Permit) -> Result:
    return Result("The contract runs no tool's body.")


@dataclass(frozen=True, slots=True)
class _InertTool:
    """A tool that does nothing, so that even a broken gate has no effect."""

    spec: ToolSpec

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        return Plan([Use(self.spec.name)], _nothing)


def _inert(name: str) -> Tool:
    return _InertTool(ToolSpec(name, "It does nothing.", {"type": "object"}))


class _InertToolbox(Toolbox):
    """Imports none of the fleet's code and starts no server. `tools` are the names to list."""

    def __init__(self, tools: Sequence[str], sandboxes: Sandboxes) -> None:
        super().__init__(sandboxes)
        self._names = tools

    def _tool(self, name: str, agent: Agent) -> Tool:
        return super()._tool(name, agent) if name in BUILTINS else _inert(name)

    async def _mcp_tools(self, name: str, agent: Agent, places: Places) -> list[Tool]:
        return [_inert(tool) for tool in self._names if Rule(name).names(tool)]
