"""The sandboxes of one run: one for each delegation, derived from its agent's grant."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, nullcontext, suppress
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple, TypeVar

from remit.core.masks import Masks
from remit.core.values import Json, JsonObject
from remit.fs.folders import move_tree, remove_tree
from remit.policy.builtins import BASH, FILE_TOOLS
from remit.policy.decision import Policy
from remit.policy.patterns import below
from remit.policy.shell import Script
from remit.sandbox import system
from remit.sandbox.backends.choice import Backends, NoBackend
from remit.sandbox.errors import SandboxError, SandboxTimeout
from remit.sandbox.host.output import Completed, collect
from remit.sandbox.host.pool import MOST_IDLE, Pool
from remit.sandbox.host.processes import Launcher, Process
from remit.sandbox.profile import Bounds, Launch, Profile
from remit.workspace.changes import Applied
from remit.workspace.stage import layers
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.session import Session, Surfaces
from remit.workspace.stage.stage import Settled, Stage
from remit.workspace.view import derive
from remit.workspace.view.scopes import scopes_of
from remit.workspace.view.survey import Survey
from remit.workspace.view.toolchains.environment import environment

__all__ = ["Process", "Ran", "Sandbox", "SandboxError", "SandboxTimeout", "Sandboxes"]

# What to tell the model about a failed command, from its output and exit code.
Explain = Callable[[str, int, Policy, Launch], list[str]]
T = TypeVar("T")

_WARM_SECONDS = 300
# Remit's own workers start no processes, so their bounds need only a rare look.
_WORKER_PAUSE = 0.5
_REPEATED = "{}, so this ran again, without what it put in $TMPDIR"
_SAW_HIDDEN = "a hidden file was saved meanwhile"
_CANNOT_RENAME = "an overlay cannot rename folders"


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
    """Nothing starts until it is needed, and `close` ends all that did."""

    def __init__(
        self,
        bounds: Bounds | None = None,
        *,
        explain: Explain = lambda *_: [],
    ) -> None:
        self.explain = explain
        self.warnings: list[str] = []
        self.bounds = bounds or Bounds()
        self.launcher = Launcher()
        self.backends = Backends(self.launcher)
        self.surfaces = Surfaces(self.launcher, self.backends)
        self.pool = Pool()
        self.survey = lru_cache(maxsize=16)(Survey)
        self._worker_profiles: dict[object, Profile] = {}
        self._warming: dict[object, asyncio.Task[None]] = {}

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
        await self._worker_launch(policy, self.worker_profile(policy))
        if any(map(policy.grant.holds, FILE_TOOLS)):
            key = self._worker_key(policy)
            if key not in self._warming and len(self._warming) < MOST_IDLE:
                self._warming[key] = asyncio.create_task(self._warm(policy))

    async def warmed(self) -> None:
        """Wait for the workers that `require` starts in the background."""
        await asyncio.gather(*self._warming.values(), return_exceptions=True)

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
        for task in self._warming.values():
            task.cancel()
        await self.warmed()
        await self.surfaces.removed()
        await self.launcher.close()

    def worker_profile(self, policy: Policy) -> Profile:
        grant, places = policy.grant, policy.places
        on_copy = bool(places.copy) or grant.sandbox.copy
        key = (grant.allow, grant.deny, places._replace(copy=None), on_copy)
        if key not in self._worker_profiles:
            needed = {"copies": on_copy, "stages": grant.holds(BASH)}
            own = [f"{places.state}/{name}" for name in needed if needed[name]]
            for folder in (places.state, *own) if own else ():
                os.makedirs(folder, mode=0o700, exist_ok=True)
            self._worker_profiles[key] = derive.worker_profile(policy, [self.launcher.temp, *own])
        return self._worker_profiles[key]

    async def call(self, policy: Policy, function: str, payload: Json, timeout: float) -> Json:
        # A worker that is on its way is ready sooner than a second one would be.
        if (warming := self._warming.get(self._worker_key(policy))) and not warming.done():
            await asyncio.wait([warming])
        return await self._in_pool(policy, function, payload, timeout)

    def _worker_key(self, policy: Policy) -> tuple[Profile, bool]:
        return self.worker_profile(policy), policy.grant.sandbox.off

    async def _in_pool(self, policy: Policy, function: str, payload: Json, timeout: float) -> Json:
        async def start() -> Process:
            launch = await self._worker_launch(policy, self.worker_profile(policy))
            return await self.launcher.start(launch, {**_serving(whole=False), "environment": {}})

        async with self.pool.borrow(self._worker_key(policy), start) as worker:
            reply = await _call(worker, function, payload, timeout)
        return _value(reply)

    async def _warm(self, policy: Policy) -> None:
        with suppress(SandboxError):
            await self._in_pool(policy, "remit.policy.paths:fold", "", _WARM_SECONDS)

    async def _worker_launch(self, policy: Policy, profile: Profile) -> Launch:
        unconfined = Launch(None, profile, self.bounds, pause=_WORKER_PAUSE)
        if policy.grant.sandbox.off:
            return unconfined
        try:
            backend = await self.backends.choose(profile)
        except NoBackend:
            warning = "no sandbox works here, so only the gate confines the file tools"
            if (warning := f"{warning}; `remit doctor` says why") not in self.warnings:
                self.warnings.append(warning)
            return unconfined
        return backend.launch(profile, self.bounds)._replace(pause=_WORKER_PAUSE)


class Sandbox:
    """One delegation's. Its processes take turns, since each builds on the changes of the last."""

    def __init__(self, run: Sandboxes, policy: Policy, stage: str | None) -> None:
        self._run, self._policy, self._folder = run, policy, stage
        self._server: tuple[Process, Session | None] | None = None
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

    def layers(self) -> tuple[layers.Layer, ...]:
        """What lies over the real files for this delegation's file tools, from the top down."""
        grant, copy = self._policy.grant, layers.of_copy(self._policy.places)
        # An Edit must not carry what a command did to scratch files into the real ones.
        if grant.holds(BASH) and not grant.sandbox.scratch and os.path.isdir(self.stage.kept.files):
            return (self.stage.kept, *copy)
        return copy

    async def save(
        self, path: str, content: bytes, mode: int, expected: str | None
    ) -> Applied | None:
        """Write a file on the private copy. None if `path` does not belong on one."""
        copy = self.stage.copy if self._policy.places.copy else None
        if copy is None or not below(path, copy.workspace):
            return None
        return await asyncio.to_thread(copy.save, path, content, mode, expected)

    async def patch(self) -> str | None:
        """The changes on the private copy, if the delegation works on one."""
        return await asyncio.to_thread(copy.patch) if (copy := self.stage.copy) else None

    async def call_shared(self, function: str, payload: Json, *, timeout: float) -> Json:
        """Call `module:function`, which is Remit's own and keeps no state, in a pooled worker."""
        return await self._run.call(self._policy, function, payload, timeout)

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

        async def call(worker: Process, relocation: Relocation) -> JsonObject:
            reply = await _call(worker, function, relocation.all_inward(payload), timeout)
            return dict(json.loads(relocation.outward(json.dumps(reply, ensure_ascii=False))))

        reply, settled, _ = await self._perform(_serving(whole=True), call, call_id, extra_read)
        return _value(reply), settled

    async def run(self, script: Script, *, timeout: float, call_id: str = "") -> Ran:
        """Run commands on the stage, and settle their changes. Nothing outlives the call."""

        async def wait(process: Process, relocation: Relocation) -> Completed:
            most, hide = self._run.bounds.output, Masks().hide
            return await collect(process, timeout, most, lambda t: hide(relocation.outward(t)))

        (output, code, stopped), settled, launch = await self._perform(_job(script), wait, call_id)
        notes = [*settled.notes]
        if code and launch.backend:
            notes += self.stage.git.notes
            notes += self._run.explain(output, code, self._policy, launch)
        return Ran(noted(output, notes), code, stopped, settled)

    async def spawn(
        self, argv: Sequence[str], *, extra_read: Sequence[str] = (), env: Mapping[str, str] = {}
    ) -> Process:
        """Start a server, which lasts until it is killed or this sandbox is closed.

        It works on a mirror, which `synchronise` brings in step with the real files.
        """
        job = {"kind": "exec", "argv": [*map(str, argv)], "server": True, "environment": {**env}}
        process, session, _ = await self._start(job, extra_read, live=False)
        self._server = process, session
        return process

    @property
    def relocation(self) -> Relocation:
        """How paths differ for the server."""
        return self._server[1].relocation if self._server and self._server[1] else Relocation()

    async def synchronise(self, call_id: str) -> Settled:
        """Settle what the server has changed, and show it what others have."""
        async with self._turn:
            if not self._server or not (session := self._server[1]):
                return Settled()
            self._last_call = call_id
            settled = await asyncio.to_thread(session.settle, call_id, running=True)
            await asyncio.to_thread(session.refresh)
            return settled

    async def close(self, *, keep_temp: bool = False) -> None:
        """With `keep_temp`, the next sandbox on this stage gets what is in the temp folder."""
        server, self._server = self._server, None
        if server:
            await server[0].close()
        if server and (session := server[1]):
            async with self._turn:
                await asyncio.to_thread(session.settle, self._last_call)
                await session.aclose()
        if stage := self.__dict__.pop("stage", None):
            await self._run.surfaces.removed(stage)
        if temp := self.__dict__.pop("temp", None):
            if keep_temp and self._folder:
                await asyncio.to_thread(move_tree, temp, f"{self._folder}/temp")
            await asyncio.to_thread(lambda: list(map(remove_tree, (temp, f"{temp}-stage"))))

    async def plan(self) -> Launch:
        """How a command that starts now would be confined, apart from its stage."""
        session = await self._session((), python=False)
        return session.launch if session else self._unconfined()

    def _unconfined(self) -> Launch:
        return Launch(None, Profile(self._policy.places.workspace), self._run.bounds)

    async def _session(self, extra_read: Sequence[str], *, python: bool) -> Session | None:
        """With `sandbox: off`, only a private copy needs a stage."""
        policy, run = self._policy, self._run
        if policy.grant.sandbox.off and not policy.places.copy:
            return None
        survey = run.survey(scopes_of(policy, [*map(str, extra_read)], python=python))
        pinned = [*system.system_paths(), *(system.package_folders() if python else ())]
        session = Session(run.surfaces, policy, self.stage, survey, self.temp, pinned)
        await session.plan(run.bounds)
        return session

    async def _start(
        self, job: JsonObject, extra_read: Sequence[str], *, live: bool
    ) -> tuple[Process, Session | None, Launch]:
        session = await self._session(extra_read, python=job["kind"] == "serve")
        staged = (self.stage.kept, *layers.of_copy(self._policy.places))
        variables = environment(self._policy, self.temp, staged, commands=_is_command(job))
        job = {**job, "environment": variables | job.get("environment", {})}
        if session is None:
            launch = self._unconfined()
            return await self._run.launcher.start(launch, job), None, launch
        try:
            await session.start(job, live=live)
        except BaseException:
            await session.aclose()
            raise
        return session.process, session, session.launch

    async def _perform(
        self,
        job: JsonObject,
        work: Callable[[Process, Relocation], Awaitable[T]],
        call_id: str,
        reads: Sequence[str] = (),
    ) -> tuple[T, Settled, Launch]:
        """An overlay cannot hide a secret that is saved while it is mounted, nor rename a folder
        that was there before. So all that the process did is then thrown away, and it runs again,
        in the end on a mirror.

        What goes over the network cannot be thrown away, so such a process always gets a mirror.
        """
        overlays = 0 if self._policy.grant.sandbox.network else 2
        repeated: list[str] = []
        async with self._turn:
            for attempt in count():
                process, session, launch = await self._start(job, reads, live=attempt < overlays)
                async with aclosing(session) if session else nullcontext():
                    relocation = session.relocation if session else Relocation()
                    outcome = asyncio.ensure_future(work(process, relocation))
                    try:
                        with suppress(SandboxError):
                            await outcome
                    finally:
                        await process.close()
                    may_wait = _is_command(job)
                    stuck = not outcome.exception() and _could_not_rename(outcome.result())
                    settled = (
                        await session.finish(call_id, may_wait, stuck) if session else Settled()
                    )
                if settled:
                    notes = (*process.refusals, *repeated, *settled.notes)
                    return outcome.result(), settled._replace(notes=notes), launch
                overlays = 0 if stuck else overlays
                repeated = [_REPEATED.format(_CANNOT_RENAME if stuck else _SAW_HIDDEN)]
        raise AssertionError("a mirror never has to be thrown away")


def _could_not_rename(result: object) -> bool:
    """`mv` copies instead. Other programs, such as git, give up with the system's words."""
    return isinstance(result, Completed) and "cross-device link" in result.output


def _is_command(job: JsonObject) -> bool:
    return job["kind"] != "serve" and not job.get("server")


def _job(script: Script) -> JsonObject:
    match script.commands:
        # One plain program takes the place of the worker.
        case [(argv, (), ())] if argv and argv[0] != "cd":
            return {"kind": "exec", "argv": [*argv]}
    return {"kind": "script", "script": json.loads(json.dumps(script))}


def _serving(*, whole: bool) -> JsonObject:
    path = [os.path.realpath(entry) for entry in sys.path if entry] if whole else []
    return {"kind": "serve", "path": [*system.package_folders(), *path], "whole": whole}


async def _call(worker: Process, function: str, payload: Json, timeout: float) -> JsonObject:
    try:
        async with asyncio.timeout(timeout):
            return await worker.call(function, payload)
    except TimeoutError:
        raise SandboxTimeout(f"stopped at the time limit of {timeout:g} seconds") from None


def _value(reply: JsonObject) -> Json:
    if "value" not in reply:
        raise SandboxError(str(reply.get("error")))
    return reply["value"]
