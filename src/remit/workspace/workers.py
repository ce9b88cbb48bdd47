"""A few confined processes that run Remit's own stateless code, such as the file tools.

Every delegation of a run shares them. They change nothing, so they need no stage.
"""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from remit.core.values import Json
from remit.policy.builtins import BASH, FILE_TOOLS
from remit.policy.decision import Policy
from remit.sandbox import system
from remit.sandbox.backends.choice import Backends, NoBackend
from remit.sandbox.errors import SandboxError
from remit.sandbox.host.processes import Launcher, Process
from remit.sandbox.profile import Bounds, Launch, Node, Profile
from remit.workspace.view.scopes import top_of

MOST_BUSY = 4
_MOST_IDLE = 8
_WARM_SECONDS = 300
# Workers start no processes, so their bounds need only a rare look.
_PAUSE = 0.5
_UNCONFINED = (
    "no sandbox works here, so only the gate confines the file tools; `remit doctor` says why"
)

# A profile, and whether the grant has `sandbox: off`. Workers of one kind are interchangeable.
_Kind = tuple[Profile, bool]


class Workers:
    def __init__(self, launcher: Launcher, backends: Backends, warnings: list[str]) -> None:
        self._launcher, self._backends, self._warnings = launcher, backends, warnings
        self._slots = asyncio.Semaphore(MOST_BUSY)
        self._idle: dict[Process, _Kind] = {}
        self._profiles: dict[object, Profile] = {}
        self._warming: dict[_Kind, asyncio.Task[None]] = {}
        self._rehearsed: set[_Kind] = set()

    async def prepare(self, policy: Policy) -> None:
        """Warn if the agent's workers cannot be confined, and start one in the background."""
        await self._launch(kind := self._kind(policy))
        is_wanted = any(map(policy.grant.holds, FILE_TOOLS)) and kind not in self._warming
        if is_wanted and len(self._warming) < _MOST_IDLE:
            self._warming[kind] = asyncio.create_task(
                self._warm(kind, "remit.policy.paths:fold", "")
            )

    def rehearse(self, policy: Policy, function: str, payload: Callable[[], Json]) -> None:
        """Have the worker that `prepare` started make one call, only to fill its caches."""
        kind = self._kind(policy)
        if kind in self._warming and kind not in self._rehearsed:
            self._rehearsed.add(kind)
            work = self._warm(kind, function, payload(), after=self._warming[kind])
            self._warming[kind] = asyncio.create_task(work)

    async def warmed(self) -> None:
        await asyncio.gather(*self._warming.values(), return_exceptions=True)

    async def close(self) -> None:
        """The launcher ends the processes themselves."""
        for task in self._warming.values():
            task.cancel()
        await self.warmed()

    async def call(self, policy: Policy, function: str, payload: Json, timeout: float) -> Json:
        kind = self._kind(policy)
        # A worker that is on its way is ready sooner than a second one would be.
        if (warming := self._warming.get(kind)) and not warming.done():
            await asyncio.wait([warming])
        return await self._call(kind, function, payload, timeout)

    async def _warm(
        self, kind: _Kind, function: str, payload: Json, after: asyncio.Task[None] | None = None
    ) -> None:
        if after:
            await after
        with suppress(SandboxError):
            await self._call(kind, function, payload, _WARM_SECONDS)

    async def _call(self, kind: _Kind, function: str, payload: Json, timeout: float) -> Json:
        async with self._slots:
            worker = self._take(kind) or await self._start(kind)
            try:
                return await worker.call(function, payload, timeout)
            finally:
                self._idle[worker] = kind
                if len(self._idle) > _MOST_IDLE:
                    oldest = next(iter(self._idle))
                    del self._idle[oldest]
                    await oldest.close()

    def _take(self, kind: _Kind) -> Process | None:
        for worker, its_kind in reversed(self._idle.items()):
            if its_kind == kind and worker.is_running:
                del self._idle[worker]
                return worker
        return None

    async def _start(self, kind: _Kind) -> Process:
        order = {
            "kind": "serve",
            "path": system.package_folders(),
            "whole": False,
            "environment": {},
        }
        return await self._launcher.start(await self._launch(kind), order)

    async def _launch(self, kind: _Kind) -> Launch:
        profile, is_off = kind
        launch = Launch(None, profile, Bounds())
        try:
            if not is_off:
                launch = (await self._backends.choose(profile)).launch(profile, Bounds())
        except NoBackend:
            if _UNCONFINED not in self._warnings:
                self._warnings.append(_UNCONFINED)
        return launch._replace(pause=_PAUSE)

    def _kind(self, policy: Policy) -> _Kind:
        grant, places = policy.grant, policy.places
        on_copy = bool(places.copy) or grant.sandbox.copy
        key = (grant.allow, grant.deny, places._replace(copy=None), on_copy)
        if key not in self._profiles:
            needed = {"copies": on_copy, "stages": grant.holds(BASH)}
            own = [f"{places.state}/{name}" for name in needed if needed[name]]
            for folder in (places.state, *own) if own else ():
                os.makedirs(folder, mode=0o700, exist_ok=True)
            self._profiles[key] = _profile(policy, [self._launcher.temp, *own])
        return self._profiles[key], grant.sandbox.off


def _profile(policy: Policy, own: Iterable[str]) -> Profile:
    """The gate judges each path, so whole folders are enough. The worker changes nothing.

    `own` are Remit's folders that it needs. The profile does not change as files come and go.
    """
    state, granted = policy.places.state, []
    for tool in filter(policy.grant.holds, FILE_TOOLS):
        paths = policy.paths(tool)
        for rule in paths.allow:
            top = top_of(paths, rule)
            while not os.path.isdir(top) or os.path.realpath(top) != top:
                top = os.path.dirname(top)
            granted.append(top)
    links = [tree for tree in system.system_trees() if tree.link is not None]
    software = [tree.path for tree in system.system_trees() if tree.link is None]
    folders = system.outermost([*software, *system.package_folders(), *granted])
    trees = [*(() if "/" in folders else links), *(Node(path, "read") for path in folders)]
    trees += [Node(path, "read") for path in own if granted]
    unseen = (state,) if os.path.isdir(state) else ()
    unchanging = frozenset(software).difference(granted)
    return Profile("/", (*trees,), trusted=True, unseen=unseen, software=unchanging)
