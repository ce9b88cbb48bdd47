"""The sandboxes of one run: one for each delegation, derived from its agent's grant."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from remit.core.masks import Masks
from remit.core.values import Json, JsonObject
from remit.egress.network import Network
from remit.fs.folders import move_tree, remove_tree
from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.policy.shell import Script
from remit.sandbox import system
from remit.sandbox.backends.choice import Backends
from remit.sandbox.errors import SandboxError, SandboxTimeout
from remit.sandbox.host.output import Output
from remit.sandbox.host.processes import Launcher, Process
from remit.sandbox.profile import Bounds, Launch
from remit.workspace.stage import layers
from remit.workspace.stage.mirrors import Mirrors
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.stage import Settled, Stage
from remit.workspace.stage.surface import Surface
from remit.workspace.view.survey import Survey
from remit.workspace.workers import Workers

__all__ = ["Process", "Ran", "Sandbox", "SandboxError", "SandboxTimeout", "Sandboxes"]

# What to tell the model about a command, from its output and exit code.
Explain = Callable[[str, int, Policy, Launch], list[str]]

_LEFT_OTHERS = (
    "what this left running was ended with it; to keep a process going, use run_in_background"
)


class Ran(NamedTuple):
    """`output` ends with the sandbox's notes. `stopped` names the limit that ended the command."""

    output: str
    exit_code: int | None
    stopped: str | None
    settled: Settled


def noted(text: str, notes: Sequence[str]) -> str:
    lines = [text.rstrip("\n"), *(f"[sandbox: {note}]" for note in notes), ""]
    return "\n".join(lines).lstrip("\n") if notes else text


class Sandboxes:
    """What a run's sandboxes share. Nothing starts until it is needed, and `close` ends it all."""

    def __init__(self, bounds: Bounds | None = None, *, explain: Explain = lambda *_: []) -> None:
        self.explain = explain
        self.warnings: list[str] = []
        self.bounds = bounds or Bounds()
        self.launcher = Launcher()
        self.backends = Backends(self.launcher)
        self.workers = Workers(self.launcher, self.backends, self.warnings)
        self.mirrors = Mirrors()
        self.survey = lru_cache(maxsize=16)(Survey)
        # The ways of mounting, with their areas, that the kernel has refused.
        self.refused_overlays: set[tuple[bool, tuple[str, ...]]] = set()

    async def require(self, policy: Policy, *, commands: bool) -> None:
        """Refuse an agent whose commands nothing can confine; for file tools, only warn."""
        # In another encoding, a rule with a letter beyond ASCII would miss its file.
        if (encoding := sys.getfilesystemencoding()) != "utf-8":
            raise SandboxError(
                f"rules cannot be enforced while Python reads file names as {encoding}; "
                "set PYTHONUTF8=1, or use a UTF-8 locale"
            )
        self.launcher.warm_up()
        if commands:
            await self.backend_for(policy)
        await self.workers.prepare(policy)

    async def backend_for(self, policy: Policy) -> str | None:
        """The backend that would confine the agent's commands now. None with `sandbox: off`."""
        sandbox = self.open(policy)
        try:
            return (await sandbox.plan()).backend
        finally:
            await sandbox.close()

    def open(self, policy: Policy, stage: str | None = None) -> "Sandbox":
        """The folder `stage` outlasts the sandbox. Without one, what is on the stage does not."""
        return Sandbox(self, policy, stage)

    async def close(self) -> None:
        await self.workers.close()
        await self.launcher.close()
        await asyncio.to_thread(self.mirrors.close)


class Sandbox:
    """One delegation's. Its calls take turns, since each builds on the changes of the last."""

    def __init__(self, run: Sandboxes, policy: Policy, stage: str | None) -> None:
        self._run, self._policy, self._folder = run, policy, stage
        self._last_call = ""
        self._turn = asyncio.Lock()

    @cached_property
    def temp(self) -> str:
        """A folder for this delegation alone, at the same path inside and outside."""
        temp = tempfile.mkdtemp(dir=self._run.launcher.temp)
        if self._folder and os.path.isdir(kept := f"{self._folder}/temp"):
            move_tree(kept, temp)
        return temp

    @cached_property
    def stage(self) -> Stage:
        return Stage(self._policy, self._folder or f"{self.temp}-stage")

    @cached_property
    def network(self) -> Network:
        return Network(self._policy, self._run.launcher.temp)

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self._run, self._policy, self.stage, self.temp, self.network)

    def layers(self) -> tuple[layers.Layer, ...]:
        """What lies over the real files for this delegation's file tools, from the top down."""
        grant, copy = self._policy.grant, layers.of_copy(self._policy.places)
        # An Edit must not carry what a command did to scratch files into the real ones.
        if grant.holds(BASH) and not grant.sandbox.scratch and os.path.isdir(self.stage.kept.files):
            return (self.stage.kept, *copy)
        return copy

    async def patch(self) -> str | None:
        """The changes on the private copy, if the delegation works on one."""
        return await asyncio.to_thread(copy.patch) if (copy := self.stage.copy) else None

    async def plan(self) -> Launch:
        """How a command that starts now would be confined, apart from its stage."""
        return await self._surface.plan()

    async def run(self, script: Script, *, timeout: float, call_id: str = "") -> Ran:
        """Run commands once, and settle their changes. Nothing that they start outlives them."""
        surface, written = self._surface, Output()
        async with self._turn:
            process = await surface.start(_job(script), may_overlay=self._may_overlay())
            try:
                code = await process.read(written, timeout, self._run.bounds.output)
            finally:
                settled = await surface.finish(process, call_id, may_wait=True)
        hide = Masks().hide
        output = written.take(lambda text: hide(surface.relocation.outward(text)))
        notes = [*settled.notes, *[_LEFT_OTHERS] * process.left_others]
        if code is not None and surface.launch.backend:
            notes += self.stage.git.notes if code else ()
            notes += self._run.explain(output, code, self._policy, surface.launch)
        return Ran(noted(output, notes), code, process.stopped, settled)

    async def call_shared(self, function: str, payload: Json, *, timeout: float) -> Json:
        """Call `module:function`, which is Remit's own and keeps no state, in a shared worker."""
        return await self._run.workers.call(self._policy, function, payload, timeout)

    async def call_private(
        self,
        function: str,
        payload: Json,
        *,
        timeout: float,
        extra_read: Sequence[str] = (),
        call_id: str = "",
    ) -> tuple[Json, Settled]:
        """Call `module:function` in a process of its own, confined as a command is."""
        surface = Surface(
            self._run, self._policy, self.stage, self.temp, self.network, extra_read, python=True
        )
        path = [*system.package_folders(), *map(os.path.realpath, filter(None, sys.path))]
        job = {"kind": "serve", "path": path, "whole": True}
        async with self._turn:
            process = await surface.start(job, may_overlay=self._may_overlay())
            moved = surface.relocation
            try:
                value = await process.call(function, moved.all_inward(payload), timeout)
            except SandboxError as error:
                raise type(error)(moved.outward(str(error))) from None
            finally:
                settled = await surface.close(call_id)
        value = json.loads(moved.outward(json.dumps(value, ensure_ascii=False)))
        return value, settled

    async def spawn(self, argv: Sequence[str], *, extra_read: Sequence[str] = ()) -> Process:
        """Start the sandbox's one server, which lasts until it is killed or this is closed.

        It works on a mirror, which `synchronise` brings in step with the real files.
        """
        self._surface = Surface(
            self._run, self._policy, self.stage, self.temp, self.network, extra_read
        )
        job = {"kind": "exec", "argv": [*map(str, argv)], "server": True, "lasting": True}
        return await self._surface.start(job, may_overlay=False)

    @property
    def relocation(self) -> Relocation:
        """How paths differ for the server."""
        return self._surface.relocation

    async def synchronise(self, call_id: str) -> Settled:
        """Settle what the server has changed, and show it what others have."""
        async with self._turn:
            self._last_call = call_id
            return await self._surface.settle(call_id)

    async def close(self, *, keep_temp: bool = False) -> None:
        """With `keep_temp`, the next sandbox on this stage gets what is in the temp folder."""
        if surface := self.__dict__.pop("_surface", None):
            async with self._turn:
                await surface.close(self._last_call)
        if network := self.__dict__.pop("network", None):
            await network.close()
        self.__dict__.pop("stage", None)
        if temp := self.__dict__.pop("temp", None):
            if keep_temp and self._folder:
                await asyncio.to_thread(move_tree, temp, f"{self._folder}/temp")
            await asyncio.to_thread(lambda: list(map(remove_tree, (temp, f"{temp}-stage"))))

    def _may_overlay(self) -> bool:
        """An overlay shows a secret that is saved meanwhile, and what was sent stays sent."""
        return not self._policy.grant.sandbox.network and not self._surface.is_busy


def _job(script: Script) -> JsonObject:
    match script.commands:
        # One plain program takes the place of the worker.
        case [(argv, (), ())] if argv and argv[0] != "cd":
            return {"kind": "exec", "argv": [*argv]}
    return {"kind": "script", "script": json.loads(json.dumps(script))}
