"""Showing a stage to confined processes, as an overlay or a mirror, and settling their changes."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from remit.core.values import JsonObject
from remit.egress.network import Network
from remit.policy.decision import Policy
from remit.sandbox import system
from remit.sandbox.backends.choice import NoBackend
from remit.sandbox.errors import SandboxError
from remit.sandbox.host.processes import Process
from remit.sandbox.profile import Launch, Node, Profile
from remit.workspace.changes import ChangeError
from remit.workspace.stage import layers, overlay, profiles, unlanded
from remit.workspace.stage.file_times import backdate_on_mirror
from remit.workspace.stage.mirror import Mirror
from remit.workspace.stage.relocation import Relocation
from remit.workspace.stage.set_aside import (
    Patch,
    Patches,
    files_in,
    has_unapplied_patch,
    patch_time,
)
from remit.workspace.stage.stage import Settled, Stage
from remit.workspace.stage.together import listed
from remit.workspace.stage.view import Difference, View
from remit.workspace.view.home import Home
from remit.workspace.view.scopes import scopes_of, ways_to
from remit.workspace.view.toolchains.environment import environment, for_job, for_landlock

if TYPE_CHECKING:
    from remit.workspace.sandboxes import Sandboxes

T = TypeVar("T")

_BEHIND = (
    "the workspace has another version of {}, which a running process has open for writing here. "
    "Until that is stopped, commands see its version, and changes to it are dropped"
)
_OVERTAKEN = (
    "while this ran, someone who lacks your edits wrote files that git ignores. If this was a "
    "build, it may have taken their output for up to date, so run it again"
)
_KILLED = "dropped all of its changes, because it had to be killed and could not tidy up"
_CUT_SHORT = (
    "dropped all of its changes, because pre-commit ended before it had put back the unstaged "
    "edits that it set aside. Those are still in their files"
)
_HIDING_SECONDS = 1
_NOT_PUT_BACK = (
    "dropped all of its changes, because lint-staged had not put back the unstaged edits that it "
    "set aside. Those are still in their files"
)
_ABANDONED = (
    "dropped the change to {}, because pre-commit ended before it had put back the unstaged edits "
    "that it set aside. Those are still in their files"
)
_SET_ASIDE = (
    "a job's pre-commit has set aside the unstaged edits of {}. Until it ends, commands see those "
    "files without them, and changes to them wait"
)
_WITHHELD = (
    "a file that is hidden from commands was saved while this ran, and may have been read. So the "
    "output is withheld, nothing is changed, and what it touched in $TMPDIR is gone. Run it again"
)


class Surface:
    """Processes that run at the same time share it, and so see each other's changes at once.

    `reads` are more paths that they may read. With `python`, they can import Remit's packages.
    The caller lets one call of a method end before it makes the next.
    """

    launch: Launch
    _view: View

    def __init__(
        self,
        run: "Sandboxes",
        policy: Policy,
        stage: Stage,
        temp: str,
        network: Network,
        reads: Sequence[str] = (),
        *,
        python: bool = False,
    ) -> None:
        self._run, self._policy, self._stage, self._temp = run, policy, stage, temp
        self._network = network
        self._reads, self._python = [*map(str, reads)], python
        self._shared = run.launcher.temp
        # With `sandbox: off`, only a private copy needs a stage.
        self._is_staged = bool(policy.places.copy) or not policy.grant.sandbox.off
        self._shown: overlay.Overlays | Mirror | None = None
        self._processes: list[Process] = []
        self._removals: set[asyncio.Future[None]] = set()
        self._home = Home(policy, temp)
        self._patches = Patches(self._home.folder)
        self.relocation = Relocation()

    @property
    def is_shown(self) -> bool:
        """Whether a process runs, or has ended and left changes that are still to be settled."""
        return bool(self._processes)

    async def plan(self) -> Launch:
        """Look at the folders, and choose how a process that starts now is confined."""
        policy, run = self._policy, self._run
        self.launch = Launch(None, Profile(policy.places.workspace), run.bounds)
        if not self._is_staged:
            return self.launch
        self._view = await asyncio.to_thread(self._look)
        profile = profiles.mounted(policy, self._view, self._temp, self._own())
        self.launch = Launch(None, profile, run.bounds)
        try:
            if not policy.grant.sandbox.off:
                self.launch = (await run.backends.choose(profile)).launch(profile, run.bounds)
        except NoBackend as reasons:
            raise SandboxError(
                f"{policy.agent} runs commands, and no sandbox here can confine them:\n"
                f"{reasons}\n`remit doctor` tests each backend."
            ) from None
        return self.launch

    async def start(self, order: JsonObject, *, may_overlay: bool, call_id: str = "") -> Process:
        """Start a process. If others still run, it finds the files as `settle` last left them.

        One that outlasts its call names that `call_id`, so that a kill does not lose its changes.
        """
        if self._shown:
            return await self._start(order, self._on_mirror())
        await self.plan()
        if not self._is_staged:
            return await self._start(order, self.launch)
        for first in self._ways_to_overlay() if may_overlay else ():
            try:
                return await self._start_on_overlay(order, mounts_first=first)
            except (OSError, SandboxError):
                self._run.refused_overlays.add((first, tuple(self._view.areas)))
        if not self.launch.mounts:
            self._view.areas = self._view.needed
        self._shown = mirror = self._run.mirrors.take(self._view, self.launch.mounts, self._stage)
        try:
            await self._fill(mirror, call_id)
            return await self._start(order, self._on_mirror())
        except BaseException:
            self._release()
            raise

    async def settle(
        self, call_id: str, *, may_wait: bool = False, command: Process | None = None
    ) -> Settled:
        """Judge what has changed, and show the processes that still run the files as they are now.

        Not even Ctrl-C stops this halfway. Nothing lands if `command` had to be killed.
        """
        settled = await _uninterrupted(self._settle(call_id, may_wait, command))
        return settled._replace(notes=(*self._network.ledger.take_notes(), *settled.notes))

    async def finish(self, process: Process, call_id: str, *, may_wait: bool = False) -> Settled:
        """Interrupt one process if it still runs, and settle even if the caller was cancelled."""
        process.interrupt()
        try:
            return await self.settle(call_id, may_wait=may_wait, command=process)
        except SandboxError:
            # An error must not take the place of a cancellation.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            raise
        finally:
            await process.close()

    async def close(self, call_id: str) -> Settled:
        """Stop every process, and settle what they have changed."""
        for process in (processes := self._processes):
            process.kill()
        try:
            return await self.settle(call_id)
        finally:
            await asyncio.gather(*(process.close() for process in processes))
            await asyncio.gather(*self._removals)

    async def move_to(self, policy: Policy, stage: Stage) -> None:
        """Let the processes go on in the next run of a chat, with its stage and private copy."""
        self._policy, self._stage = policy, stage
        if self._shown:
            since = self._view.since
            await self._look_again()
            self._view.since = since

    async def _settle(self, call_id: str, may_wait: bool, command: Process | None) -> Settled:
        ended = [process for process in self._processes if not process.is_running]
        self._processes = [process for process in self._processes if process not in ended]
        await asyncio.gather(*(process.wait() for process in ended))
        if (shown := self._shown) is None:
            return Settled()
        try:
            settled = await asyncio.to_thread(self._judge, shown, call_id, may_wait, command, ended)
            if settled.orphaned and isinstance(shown, Mirror):
                places = self._policy.places
                self._run.warn(await asyncio.to_thread(unlanded.keep, shown.prefix, places))
            if self._processes and isinstance(shown, Mirror):
                behind = await self._refill(shown, call_id)
                settled = settled._replace(notes=(*settled.notes, *behind))
        finally:
            if not self._processes:
                self._release()
        return settled

    async def _refill(self, mirror: Mirror, call_id: str) -> list[str]:
        """Bring a mirror in step under running processes, and name what they may not notice."""
        known = mirror.behind
        await self._look_again()
        await self._fill(mirror, call_id)
        new = mirror.behind - known
        return [_BEHIND.format(listed(self._policy.places, new))] if new else []

    def _judge(
        self,
        shown: overlay.Overlays | Mirror,
        call_id: str,
        may_wait: bool,
        command: Process | None,
        ended: Sequence[Process],
    ) -> Settled:
        abandoned = self._patches.take_abandoned(busy=bool(self._processes))
        written = self._patch_times(shown)
        # Finding the differences may read lint-staged's patch.
        is_halfway = self._lint_staged_holds_edits(shown, of_job=ended != [command])
        if isinstance(shown, Mirror):
            differences = shown.differences(self._view, busy=bool(self._processes))
            if self._processes and (is_halfway or written != self._patch_times(shown)):
                # A job hides the edits just after it writes the patch. Unless both are dropped
                # together, the next batch has the file without its edits, and no patch.
                time.sleep(_HIDING_SECONDS)
                is_halfway, earlier = True, shown.earlier
                differences += shown.differences(self._view, busy=True)
                shown.earlier |= earlier
            shown.missed = backdate_on_mirror(differences, self._view, shown.prefix, shown.gaps)
        elif shown.may_have_shown_hidden(self._run.survey(self._view.scopes).look()):
            overlay.remove_changed(self._temp, self._view.since)
            raise SandboxError(_WITHHELD)
        else:
            try:
                differences = shown.differences()
            except ChangeError as error:
                return Settled.refusing(error)
        if differences and command and command.was_killed:
            return Settled(notes=(_KILLED,), refused=True)
        if differences and abandoned and ended == [command]:
            return Settled(notes=(_CUT_SHORT,), refused=True)
        if differences and is_halfway:
            return Settled(notes=(_NOT_PUT_BACK,), refused=True)
        differences, notes = self._without_set_aside(shown, differences, abandoned)
        settled = self._stage.settle(
            self._view,
            differences,
            shown.times,
            call_id,
            may_wait=may_wait,
            is_open_in_job=shown.is_being_written
            if isinstance(shown, Mirror) and self._processes
            else None,
            behind=shown.behind if isinstance(shown, Mirror) else (),
        )
        # An overlay shows someone else's build at once, and it then looks up to date.
        if not isinstance(shown, Mirror) and (settled.overtaken or self._stage.redate_copy()):
            notes.append(_OVERTAKEN)
        return settled._replace(notes=(*settled.notes, *notes))

    def _patch_times(self, shown: overlay.Overlays | Mirror) -> list[int]:
        if not (self._processes and isinstance(shown, Mirror)):
            return []
        return [patch_time(shown.prefix + each) for each in self._view.git_folders().values()]

    def _lint_staged_holds_edits(self, shown: overlay.Overlays | Mirror, *, of_job: bool) -> bool:
        """In a job it cannot make its stash, and then hides the edits all the same."""

        def places(path: str) -> list[str]:
            if isinstance(shown, Mirror):
                return [shown.prefix + path]
            return [
                f"{folder}/upper{path.removeprefix(area)}"
                for area, _, folder in shown.mounts
                if path.startswith(f"{area}/")
            ]

        if isinstance(shown, Mirror):
            disk, in_doubt = os.path.dirname(shown.prefix), of_job
        else:
            disk, in_doubt = next((folder for _, _, folder in shown.mounts), ""), False
        return any(
            has_unapplied_patch(own, os.path.dirname(path), places, disk, in_doubt=in_doubt)
            for path, own in self._view.git_folders().items()
        )

    def _without_set_aside(
        self, shown: overlay.Overlays | Mirror, found: list[Difference], abandoned: list[Patch]
    ) -> tuple[list[Difference], list[str]]:
        """A file never lands while its unstaged edits lie in a patch of pre-commit."""
        tops, places = [*map(os.path.dirname, self._view.stand_ins)], self._policy.places
        paths, notes = {each.path for each in found}, []
        if lost := paths & files_in(abandoned, tops):
            notes.append(_ABANDONED.format(listed(places, lost)))
        later = (paths - lost) & files_in(self._patches.in_use(), tops)
        if later and isinstance(shown, Mirror):
            shown.put_off(each for each in found if each.path in later)
            notes.append(_SET_ASIDE.format(listed(places, later)))
        return [each for each in found if each.path not in lost and each.path not in later], notes

    def _look(self) -> View:
        scopes = scopes_of(self._policy, self._reads, python=self._python)
        view = self._stage.view(self._run.survey(scopes), self._shared)
        fixed = (self._shared, self._policy.places.state)
        view.areas = [*view.areas, *profiles.crowded(view, fixed)]
        self._stage.clear_way(ways_to(filter(view.holds, (*self._pinned(), self._temp))))
        self._home.link_store(view)
        return view

    async def _look_again(self) -> None:
        """The areas of a process that runs cannot change."""
        areas, self._view = self._view.areas, await asyncio.to_thread(self._look)
        self._view.areas = areas

    def _pinned(self) -> list[str]:
        """The paths of Remit's own code, which must never come from the stage."""
        return [*system.system_paths(), *(system.package_folders() if self._python else ())]

    def _own(self) -> list[Node]:
        nodes = map(self._view.found.node, filter(self._view.holds, self._pinned()))
        stores = (Node(store, "read") for store, _ in self._stage.git.placed)
        return [*(node for node in nodes if not node.hidden), *stores]

    def _ways_to_overlay(self) -> Iterator[bool]:
        """Remit mounts them itself, unless only bubblewrap may, as under Ubuntu's AppArmor."""
        wanted = self.launch.mounts and not self._run.settings.always_mirrors
        if wanted and overlay.can_show(self._view, self._stage.folder, self._shared):
            for first in (True, False) if "--overlay" in self.launch.options else (True,):
                if (first, tuple(self._view.areas)) not in self._run.refused_overlays:
                    yield first

    async def _start_on_overlay(self, order: JsonObject, *, mounts_first: bool) -> Process:
        where = self._view, self._stage.folder, self._shared
        self._shown = overlays = await asyncio.to_thread(overlay.Overlays, *where)
        profile = self.launch.profile._replace(overlays=overlays.mounts)
        launch = self.launch._replace(profile=profile, mounts_first=mounts_first)
        try:
            return await self._start(order, launch)
        except BaseException:
            self._release()
            raise

    def _on_mirror(self) -> Launch:
        assert isinstance(self._shown, Mirror)
        view, prefix = self._view, self._shown.prefix
        if not self.launch.mounts:
            profile = profiles.relocated(self._policy, view, self._temp, self._own(), prefix)
            return self.launch._replace(profile=profile)
        profile = profiles.mounted(self._policy, view, self._temp, self._own())
        placed = (*profile.placed, *((area, prefix + area) for area in view.areas))
        return self.launch._replace(profile=profile._replace(placed=placed))

    async def _fill(self, mirror: Mirror, call_id: str) -> None:
        view, signposts = self._view, list[str]()
        if not self.launch.mounts:
            self.relocation = Relocation(mirror.prefix, view.areas, (self._shared, mirror.prefix))
            signposts += profiles.neighbours(view)

        def fill() -> None:
            with self._stage.store.settled():
                mirror.show(view, self.relocation, signposts)
            if call_id:
                unlanded.note(mirror, unlanded.Batch(view.places.workspace, call_id))

        try:
            await _uninterrupted(asyncio.to_thread(fill), mirror.interrupt)
        except OSError as error:
            raise SandboxError(
                f"cannot mirror the workspace in {os.path.dirname(mirror.prefix)}: {error}; hide "
                "large folders with a deny rule, or point REMIT_MIRROR_DIR at another disk"
            ) from None

    async def _start(self, order: JsonObject, launch: Launch) -> Process:
        staged = (self._stage.kept, *layers.of_copy(self._policy.places))
        is_command = order["kind"] != "serve" and not order.get("server")
        variables = environment(self._policy, self._temp, staged, commands=is_command)
        home, furnishing = self._home, None
        if launch.backend and not self._python:
            command = " ".join(re.findall(r"[\w.-]+", str(order)))
            work = partial(home.furnish, self._view, command, self.relocation, mounts=launch.mounts)
            furnishing = asyncio.ensure_future(asyncio.to_thread(work))
        # For a delegation's first process, both of these wait for another program.
        launch, localhost, on_network = await self._network.connect(launch)
        if furnishing:
            await furnishing
            variables = home.variables | variables | {"HOME": home.folder}
            trees = (*launch.profile.trees, *home.nodes)
            placed = (*launch.profile.placed, *home.placed.items())
            launch = launch._replace(profile=launch.profile._replace(trees=trees, placed=placed))
        if launch.backend == "landlock":
            variables |= for_landlock(variables)
        if self._is_staged and is_command and order.get("lasting"):
            variables |= for_job(map(self.relocation.inward, self._view.git_folders().values()))
        order = self.relocation.order({**order, "environment": variables | on_network})
        if order.get("lasting"):
            launch = launch._replace(pause=5 * launch.pause)
        self._processes.append(process := await self._run.launcher.start(launch, order, localhost))
        return process

    def _release(self) -> None:
        shown, self._shown = self._shown, None
        if isinstance(shown, Mirror):
            self._run.mirrors.give_back(shown, self._stage)
        elif shown:
            # A command's result does not wait for this.
            self._removals.add(removal := asyncio.ensure_future(asyncio.to_thread(shown.close)))
            removal.add_done_callback(self._removals.discard)


async def _uninterrupted(work: Awaitable[T], hurry: Callable[[], None] = lambda: None) -> T:
    """If the caller is cancelled, `hurry` is called, and the work still runs to its end."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        hurry()
        while not task.done():
            with suppress(asyncio.CancelledError, Exception):
                await asyncio.shield(task)
        raise
