"""One process's time on a stage: showing it the view, and settling what it changed."""

import asyncio
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from remit.core.values import JsonObject
from remit.fs.folders import remove_tree
from remit.policy.decision import Policy
from remit.sandbox.backends.choice import Backends, NoBackend
from remit.sandbox.errors import SandboxError
from remit.sandbox.host.processes import Launcher, Process
from remit.sandbox.profile import Bounds, Launch, Node
from remit.workspace.stage import overlay, profiles
from remit.workspace.stage.mirror import Mirror
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.stage import Settled, Stage
from remit.workspace.stage.temp import TempState
from remit.workspace.stage.view import View
from remit.workspace.view.areas import ways_to
from remit.workspace.view.survey import Survey


class Surfaces:
    """What the stages of one run share: its mirrors, and which overlays the kernel refused."""

    def __init__(self, launcher: Launcher, backends: Backends) -> None:
        self.launcher, self.backends = launcher, backends
        self.refused: set[tuple[bool, tuple[str, ...]]] = set()
        self._idle: dict[Mirror, Stage] = {}
        self._rewritten: set[str] = set()
        self._removals: dict[asyncio.Future[None], Stage] = {}

    def borrow(self, stage: Stage) -> Mirror:
        """The one that `stage` last had, if it is free, since its caches may name that path."""
        if not self._idle:
            return Mirror(tempfile.mkdtemp(prefix="", dir=self.launcher.temp), self._rewritten)
        mirror = max(self._idle, key=lambda each: self._idle[each] is stage)
        del self._idle[mirror]
        return mirror

    def give_back(self, mirror: Mirror, stage: Stage) -> None:
        self._idle[mirror] = stage

    def remove(self, overlays: overlay.Overlays, stage: Stage) -> None:
        """A command's result does not wait for this."""
        removal = asyncio.get_running_loop().run_in_executor(None, overlays.close)
        self._removals[removal] = stage
        removal.add_done_callback(self._removals.pop)

    async def removed(self, stage: Stage | None = None) -> None:
        """Wait until the used overlays of `stage`, or of all stages, are gone."""
        if removals := [each for each, its in self._removals.items() if stage in (None, its)]:
            await asyncio.wait(removals)


class Session:
    """`pinned` are the paths of Remit's own code, which must not come from the stage."""

    view: View
    launch: Launch
    process: Process

    def __init__(
        self,
        surfaces: Surfaces,
        policy: Policy,
        stage: Stage,
        survey: Survey,
        temp: str,
        pinned: Sequence[str],
    ) -> None:
        self._surfaces, self._policy, self._stage = surfaces, policy, stage
        self._survey, self._temp, self._pinned = survey, temp, pinned
        self._shared = surfaces.launcher.temp
        self._surface: overlay.Overlays | Mirror | None = None
        self._is_settled = False
        self.relocation = Relocation()

    async def plan(self, bounds: Bounds) -> None:
        """Look at the folders, and choose the backend."""
        self.view = await asyncio.to_thread(self._look)
        profile = profiles.mounted(self._policy, self.view, self._temp, self._own())
        if self._policy.grant.sandbox.off:
            self.launch = Launch(None, profile, bounds)
            return
        try:
            backend = await self._surfaces.backends.choose(profile)
        except NoBackend as reasons:
            raise SandboxError(
                f"{self._policy.agent} runs commands, and no sandbox here can confine them:\n"
                f"{reasons}\n`remit doctor` tests each backend."
            ) from None
        self.launch = backend.launch(profile, bounds)

    def _look(self) -> View:
        view = self._stage.view(self._survey, self._shared)
        fixed = (self._shared, self._policy.places.state)
        self._needed = view.areas
        view.areas = [*view.areas, *profiles.crowded(view, fixed)]
        self._stage.clear_way(ways_to(filter(view.holds, (*self._pinned, self._temp))))
        return view

    def _own(self) -> list[Node]:
        nodes = map(self.view.found.node, filter(self.view.holds, self._pinned))
        stores = (Node(store, "read") for store, _ in self._stage.git.placed)
        return [*(node for node in nodes if not node.hidden), *stores]

    async def start(self, job: JsonObject, *, live: bool) -> None:
        """Start the process. With `live`, it may see the real files as they change meanwhile."""
        for first in self._ways_to_overlay() if live else ():
            try:
                self._surface = overlays = await asyncio.to_thread(self._overlays)
                profile = self.launch.profile._replace(overlays=overlays.mounts)
                return await self._start(
                    self.launch._replace(profile=profile, mounts_first=first), job
                )
            except (OSError, SandboxError):
                self._surfaces.refused.add((first, tuple(self.view.areas)))
                await self.aclose()
        self._surface = mirror = self._surfaces.borrow(self._stage)
        profile = self.launch.profile
        if self.launch.mounts:
            areas = ((area, mirror.prefix + area) for area in self.view.areas)
            profile = profile._replace(placed=(*profile.placed, *areas))
        else:
            self.relocation = Relocation(mirror.prefix, self._needed, (self._shared,))
            profile = profiles.relocated(
                self._policy, self.view, self._temp, self._own(), mirror.prefix
            )
        await asyncio.to_thread(self._fill, mirror)
        return await self._start(self.launch._replace(profile=profile), job)

    def _overlays(self) -> overlay.Overlays:
        self._temp_state = TempState(self._temp, self.view.since)
        return overlay.Overlays(self.view, self._stage.folder, self._shared)

    def _ways_to_overlay(self) -> Iterator[bool]:
        """Remit mounts them itself, unless only bubblewrap may, as under Ubuntu's AppArmor."""
        wanted = self.launch.mounts and not os.environ.get("REMIT_MIRROR")
        if wanted and overlay.can_show(self.view, self._stage.folder, self._shared):
            for first in (True, False) if "--overlay" in self.launch.options else (True,):
                if (first, tuple(self.view.areas)) not in self._surfaces.refused:
                    yield first

    def _fill(self, mirror: Mirror) -> None:
        if not self.launch.mounts:
            self.view.areas = self._needed
        signposts = [] if self.launch.mounts else list(profiles.neighbours(self.view))
        try:
            with self._stage.store.settled():
                mirror.show(self.view, self.relocation, signposts)
        except OSError as error:
            raise SandboxError(
                f"cannot mirror the workspace in {self._shared}: {error}; hide large folders with "
                "a deny rule, or point TMPDIR at a larger disk"
            ) from None

    async def _start(self, launch: Launch, job: JsonObject) -> None:
        # Remit's own code is imported from its real place.
        moved = self.relocation.all_inward(job) | {"path": job.get("path")}
        launch = launch._replace(pause=5 * launch.pause) if job.get("server") else launch
        self.process = await self._surfaces.launcher.start(launch, moved)
        self.launch = launch

    async def finish(self, call_id: str, may_wait: bool, needs_mirror: bool) -> Settled | None:
        """Settle the changes of a process that has ended. None if they had to be thrown away."""
        misplaced = needs_mirror and isinstance(self._surface, overlay.Overlays)

        def finish() -> Settled | None:
            if misplaced or self._may_have_seen_hidden():
                self._temp_state.restore()
                return None
            return self.settle(call_id, may_wait=may_wait)

        return await asyncio.to_thread(finish)

    def _may_have_seen_hidden(self) -> bool:
        """Whether a hidden file was saved under the overlay while the process ran."""
        if not isinstance(self._surface, overlay.Overlays):
            return False
        before, now = self.view.found, self._survey.look()
        return now is not before and any(map(self.view.holds, now.hidden - before.hidden))

    def settle(self, call_id: str, *, may_wait: bool = False, running: bool = False) -> Settled:
        """Judge what changed. A process that is still `running` keeps its files."""
        assert self._surface is not None
        differences = self._surface.differences()
        self._is_settled = not running
        view, stage = self.view, self._stage
        return stage.settle(view, differences, call_id, may_wait=may_wait, move=not running)

    def refresh(self) -> None:
        """Show a running process the real files as they are now."""
        assert isinstance(self._surface, Mirror)
        areas, self.view = self.view.areas, self._look()
        self.view.areas = self._needed = areas
        self._fill(self._surface)

    async def aclose(self) -> None:
        """A mirror whose changes are unknown is of no further use."""
        surface, self._surface = self._surface, None
        if isinstance(surface, overlay.Overlays):
            self._surfaces.remove(surface, self._stage)
        elif surface and self._is_settled and surface.is_sound:
            self._surfaces.give_back(surface, self._stage)
        elif surface:
            with suppress(OSError):
                await asyncio.to_thread(remove_tree, surface.prefix)
