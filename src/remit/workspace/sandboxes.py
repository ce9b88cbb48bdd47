"""The sandboxes of one run: one for each delegation, derived from its agent's grant."""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from remit.core.masks import Masks
from remit.core.settings import Settings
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
from remit.workspace.jobs import MOST_JOBS, BackgroundJob
from remit.workspace.stage import layers
from remit.workspace.stage.mirrors import Mirrors, rescue
from remit.workspace.stage.new_denials import denials_of
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.stage import Settled, Stage
from remit.workspace.stage.surface import Surface
from remit.workspace.stage.together import listed
from remit.workspace.view.survey import Survey
from remit.workspace.workers import Workers

__all__ = ["Process", "Ran", "Sandbox", "SandboxError", "SandboxTimeout", "Sandboxes"]

_ARCHIVES = (".whl", ".crate", ".gem", ".jar", ".zip", ".tgz", ".tar", ".tar.gz", ".tar.xz")
_INCOMPLETE = "git tracks {}, which commands cannot see, so no archive that is made here has that"
# What to tell the model about a command, from its output and exit code.
Explain = Callable[[str, int, Policy, Launch], list[str]]

_ENDED = "job {0.number} {0.ending}; `jobs` shows its last output"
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

    def __init__(self, settings: Settings, *, explain: Explain = lambda *_: []) -> None:
        self.settings = settings
        self.explain = explain
        self.warnings: list[str] = []
        # For what is found only once, and so must be said even if the run never starts.
        self.warn: Callable[[Sequence[str]], None] = self.warnings.extend
        self.bounds = Bounds()
        self.launcher = Launcher()
        self.backends = Backends(self.launcher, settings.backend)
        self.workers = Workers(self.launcher, self.backends, self.warnings)
        self.mirrors = Mirrors(settings)
        self.survey = lru_cache(maxsize=16)(Survey)
        # The ways of mounting, with their areas, that the kernel has refused.
        self.refused_overlays: set[tuple[bool, tuple[str, ...]]] = set()
        # The agents whose commands `require` has found to work at another path than the workspace.
        self.relocated: set[str] = set()
        # Whether the run has moved on to another process. It blocks.
        self.has_moved: Callable[[], bool] = lambda: False

    async def require(self, policy: Policy, *, commands: bool) -> None:
        """Refuse an agent whose commands nothing can confine; for file tools, only warn.

        Also warn of what a killed run's jobs had written in its workspace.
        """
        # In another encoding, a rule with a letter beyond ASCII would miss its file.
        if (encoding := sys.getfilesystemencoding()) != "utf-8":
            raise SandboxError(
                f"rules cannot be enforced while Python reads file names as {encoding}; "
                "set PYTHONUTF8=1, or use a UTF-8 locale"
            )
        self.launcher.warm_up()
        if commands and await self.backend_for(policy) not in (None, "bubblewrap"):
            self.relocated.add(policy.agent)
        await self.workers.prepare(policy)
        self.warn(await asyncio.to_thread(rescue, self.settings, policy.places))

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
    """One delegation's. Its calls take turns, since each builds on the changes of the last.

    `jobs` holds each background job until its end has been read. `on_job` hears when one starts or
    ends. Their numbers go on from `last_job`. `warn` tells the user of a change that met theirs.
    """

    def __init__(self, run: Sandboxes, policy: Policy, stage: str | None) -> None:
        self._run, self._policy, self._folder = run, policy, stage
        self._turn = asyncio.Lock()
        self.jobs: dict[int, BackgroundJob] = {}
        self.on_job: Callable[[BackgroundJob], None] = lambda job: None
        self.last_job = 0
        self.warn: Callable[[str], None] = lambda line: None
        self._warned: set[str] = set()
        # What changes between calls is put down to this call.
        self._last_call = ""
        # What the model has yet to be told of its jobs, and when they are next brought in step.
        self._news: dict[str, None] = {}
        self._due = 0.0

    @property
    def policy(self) -> Policy:
        return self._policy

    def beside(self, policy: Policy) -> "Sandbox":
        """Another sandbox of the same run, which the caller closes."""
        return self._run.open(policy)

    @cached_property
    def temp(self) -> str:
        """A folder for this delegation alone, at the same path inside and outside."""
        temp = tempfile.mkdtemp(dir=self._run.launcher.temp)
        if self._folder and os.path.isdir(kept := f"{self._folder}/temp"):
            move_tree(kept, temp)
        return temp

    @cached_property
    def stage(self) -> Stage:
        folder = self._folder or f"{self.temp}-stage"
        return Stage(self._policy, folder, lambda: self._run.has_moved())

    @cached_property
    def network(self) -> Network:
        return Network(self._policy, self._run.launcher.temp)

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self._run, self._policy, self.stage, self.temp, self.network)

    @cached_property
    def unasked(self) -> dict[str, str]:
        """The changes that wait as a part of no call yet, by name, each with its reason."""
        names = layers.names_in(f"{self._folder}/held") if self._folder else ()
        found = {}
        for name in names:
            with suppress(SandboxError):
                found[name] = self.stage.waiting(name).facts().get("unasked")
        return {name: reason for name, reason in found.items() if reason}

    def take_unasked(self) -> dict[str, str]:
        taken, self.unasked = self.unasked, {}
        for name in taken:
            self.stage.waiting(name).note(unasked=None)
        return taken

    def ask_for(self, other: "Sandbox") -> None:
        """Take over what waits in a sandbox that worked for a call of this delegation."""
        while other.unasked:
            name, reason = other.unasked.popitem()
            move_tree(other.stage.waiting(name).folder, f"{self.stage.folder}/held/{name}")
            # They were judged by another grant, to which this one's deny rules would all seem new.
            self.stage.waiting(name).note(denials=denials_of(self._policy))
            self.unasked[name] = reason

    async def release(self, name: str, call_id: str) -> Settled:
        """Apply the changes that a person has approved."""
        return self._taken(await asyncio.to_thread(self.stage.release, name, call_id))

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
        await self.catch_up(at_once=True)
        async with self._turn:
            process = await surface.start(_order(script), may_overlay=self._may_overlay())
            try:
                code = await process.read(written, timeout, self._run.bounds.output)
            finally:
                settled = await surface.finish(process, call_id, may_wait=True)
        self._taken(settled._replace(held=None))
        notes = {n for each in script.commands for n in surface.relocation.notes_on(each.argv)}
        if any(path.endswith(_ARCHIVES) for path in settled.changed):
            notes.update(await asyncio.to_thread(self._left_out_of_archives))
        shown = self._shown(written, process, code, [*settled.notes, *notes])
        return Ran(shown, code, process.stopped, settled)

    async def start_job(self, script: Script, command: str, call_id: str) -> BackgroundJob:
        """Start commands that go on between calls. Commands share their mirror while they do."""
        if sum(not job.ending for job in self.jobs.values()) >= MOST_JOBS:
            raise SandboxError(f"{MOST_JOBS} jobs are running, which is the limit; stop one first")
        await self.catch_up(at_once=True)
        async with self._turn:
            process = await self._surface.start(
                _order(script) | {"lasting": True}, may_overlay=False, call_id=call_id
            )
        self._last_call, self.last_job = call_id, self.last_job + 1
        job = BackgroundJob(
            self.last_job, command, process, self._run.bounds.output, self._job_ended
        )
        self.jobs[job.number] = job
        self.on_job(job)
        return job

    def read_job(self, job: BackgroundJob) -> str:
        """What it has written since the last time."""
        if job.ending:
            del self.jobs[job.number]
            self._news.pop(_ENDED.format(job), None)
        return self._shown(job.output, job.process, job.exit_code or 0, ())

    async def follow_user(self) -> None:
        """Bring the private copy, if there is one, in step with the user's files."""
        if self._policy.places.copy and (copy := self.stage.copy):
            await asyncio.to_thread(copy.follow_user)

    @property
    def has_jobs_to_settle(self) -> bool:
        return "_surface" in self.__dict__ and self._surface.is_shown

    async def catch_up(self, *, at_once: bool) -> None:
        """Settle what jobs have changed, and show them what others have.

        Unless it must be done `at_once`, this takes at most a fifth of the time.
        """
        if not self.has_jobs_to_settle:
            return
        async with self._turn:
            if at_once or time.monotonic() >= self._due:
                start = time.monotonic()
                try:
                    settled = await self._surface.settle(self._last_call)
                    notes = self._taken(settled, "in a background job, ").notes
                except SandboxError as error:
                    notes = (str(error),)
                self._news |= dict.fromkeys(f"in the background: {note}" for note in notes)
                self._due = start + 5 * (time.monotonic() - start)

    def with_news(self, text: str) -> str:
        """`text`, and what has become of jobs and their changes since the last time."""
        news, self._news = list(self._news), {}
        return noted(text, news)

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
        order = {"kind": "serve", "path": path, "whole": True}
        async with self._turn:
            process = await surface.start(order, may_overlay=self._may_overlay())
            moved = surface.relocation
            try:
                value = await process.call(function, moved.all_inward(payload), timeout)
            except SandboxError as error:
                raise type(error)(moved.outward(str(error))) from None
            finally:
                settled = await surface.close(call_id)
        value = json.loads(moved.outward(json.dumps(value, ensure_ascii=False)))
        return value, self._taken(settled)

    async def spawn(self, argv: Sequence[str], *, extra_read: Sequence[str] = ()) -> Process:
        """Start the sandbox's one server, which lasts until it is killed or this is closed.

        It works on a mirror, which `synchronise` brings in step with the real files.
        """
        self._surface = Surface(
            self._run, self._policy, self.stage, self.temp, self.network, extra_read
        )
        order = {"kind": "exec", "argv": [*map(str, argv)], "server": True, "lasting": True}
        return await self._surface.start(order, may_overlay=False)

    @property
    def relocation(self) -> Relocation:
        """How paths differ for the server."""
        return self._surface.relocation

    async def synchronise(self, call_id: str) -> Settled:
        """Settle what the server has changed, and show it what others have."""
        async with self._turn:
            self._last_call = call_id
            return self._taken(await self._surface.settle(call_id))

    async def move_to(self, policy: Policy, stage: str | None) -> None:
        """Take the jobs, and all that is on the stage, to another run of a chat or out of one."""
        async with self._turn:
            before, self._policy, self._folder = self.stage.folder, policy, stage
            del self.stage
            if self.stage.folder != before:
                await asyncio.to_thread(move_tree, before, self.stage.folder)
            await self._surface.move_to(policy, self.stage)

    async def close(self, *, keep_temp: bool = False) -> Settled:
        """End the jobs or the server, and settle their last changes.

        With `keep_temp`, the next sandbox on this stage gets what is in the temp folder.
        """
        await asyncio.gather(*(job.stop("ended with its delegation") for job in self.jobs.values()))
        settled = Settled()
        if surface := self.__dict__.pop("_surface", None):
            async with self._turn:
                self.stage.can_ask = keep_temp
                settled = await surface.close(self._last_call)
            self._taken(settled._replace(conflicts=()), "in a background job, ")
        while self.unasked and not keep_temp:
            name, _ = self.unasked.popitem()
            late = await asyncio.to_thread(self.stage.release, name)
            settled = settled._replace(notes=(*settled.notes, *late.notes))
        if network := self.__dict__.pop("network", None):
            await network.close()
        self.__dict__.pop("stage", None)
        if temp := self.__dict__.pop("temp", None):
            if keep_temp and self._folder:
                await asyncio.to_thread(move_tree, temp, f"{self._folder}/temp")
            folders = (temp, f"{temp}-stage", f"{temp}-cache")
            await asyncio.to_thread(lambda: list(map(remove_tree, folders)))
        return settled

    def _taken(self, settled: Settled, where: str = "") -> Settled:
        """Keep what waits for a later question, and tell the user what met their own work."""
        if settled.held:
            name, reason = settled.held
            self.unasked[name] = where + reason
            self.stage.waiting(name).note(unasked=where + reason)
        for line in (*settled.conflicts, *settled.warnings):
            if line not in self._warned:
                self._warned.add(line)
                self.warn(line)
        return settled

    def _left_out_of_archives(self) -> list[str]:
        from remit.workspace.git.unseen import tracked_and_hidden

        places = self._policy.places
        hidden = tracked_and_hidden(self.stage.git.stand_ins.values(), places.workspace)
        return [_INCOMPLETE.format(listed(places, hidden))] if hidden else []

    def _job_ended(self, job: BackgroundJob) -> None:
        self._news[_ENDED.format(job)] = None
        self.on_job(job)

    def _shown(
        self, written: Output, process: Process, code: int | None, notes: Sequence[str]
    ) -> str:
        """A command's output as the model gets it: with keys masked, and the sandbox's notes."""
        surface, hide = self._surface, Masks().hide
        output = written.take(lambda text: hide(surface.relocation.outward(text)))
        notes = [*notes, *surface.relocation.notes_on_output(output)]
        notes = [*notes, *[_LEFT_OTHERS] * process.left_others, *self.stage.news]
        self.stage.news = []
        if code is not None and surface.launch.backend:
            notes += self.stage.git.notes if code else ()
            notes += self._run.explain(output, code, self._policy, surface.launch)
        return noted(output, notes)

    def _may_overlay(self) -> bool:
        """An overlay shows a secret that is saved meanwhile, and what was sent stays sent."""
        return not self._policy.grant.sandbox.network and not self._surface.is_shown


def _order(script: Script) -> JsonObject:
    match script.commands:
        # One plain program takes the place of the worker.
        case [(argv, (), ())] if argv and argv[0] != "cd":
            return {"kind": "exec", "argv": [*argv]}
    return {"kind": "script", "script": json.loads(json.dumps(script))}
