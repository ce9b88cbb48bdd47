"""The sandbox, the stage and the private copy of each delegation that needs them."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from remit.core.text import one_line
from remit.core.values import digest
from remit.fs.folders import remove_tree
from remit.gate.recorder import Recorder
from remit.journal import events
from remit.journal.copies import NamedCopy, copy_of, owner_of
from remit.journal.database import JournalError
from remit.journal.record import DelegationRecord, RunRecord
from remit.policy import patterns
from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.runtime.team import Team
from remit.tools.tool import Site, ToolError
from remit.workspace import migrations
from remit.workspace.jobs import BackgroundJob
from remit.workspace.sandboxes import Sandbox
from remit.workspace.stage import unlanded
from remit.workspace.stage.copies import Copy, copies_of, folder_of
from remit.workspace.stage.layers import names_in

_UNLANDED = (
    " Remit stopped. The jobs' last changes to files were not applied; the user, but not you, "
    "can take them from {}"
)


class Sites:
    def __init__(self, team: Team, recorder: Recorder) -> None:
        self._team, self._recorder, self._run = team, recorder, recorder.record.id
        self._notify: Callable[[str], None] = team.notify
        fleet, self._home = team.fleet, str(team.settings.home)
        self._state = team.settings.home / "state" / f"{fleet.name}-{digest(str(fleet.path))[:8]}"
        self._stages = _stages_of(self._home, self._run)
        self._open: dict[str, Site] = {}
        self._copied: set[str] = set()
        self._copying = asyncio.Lock()
        team.sandboxes.has_moved = recorder.lease.is_lost
        migrations.upgrade(self._home, self._run)
        _rescue_commits(self._home, self._run, self._notify)

    async def of(self, delegation: DelegationRecord) -> Site:
        if delegation.id not in self._open:
            policy = self._team.members[delegation.agent].policy
            if copy := _copy_of(delegation):
                async with self._copying:
                    if copy.name not in self._copied:
                        await asyncio.to_thread(self._open_copy, copy, delegation)
                        self._copied.add(copy.name)
                folder = folder_of(self._home, self._run, copy.name)
                places = policy.places._replace(copy=folder, copied=copy.top)
                policy = Policy(policy.agent, policy.grant, places)
            async with self._copying:
                # A parallel call may have opened it meanwhile.
                if delegation.id not in self._open:
                    sandbox = await self._sandbox_for(delegation, policy)
                    self._open[delegation.id] = Site(policy, sandbox, self._state)
        return self._open[delegation.id]

    def take_up_jobs(self, delegation: DelegationRecord) -> None:
        """Record what has become of the jobs that ran when its run, or the last message, ended."""
        site, kept = self._open.get(delegation.id), None if delegation.parent else self._team.kept
        sandbox = site.sandbox if site else kept
        # A sandbox that is closed in good order settles its jobs' changes, and keeps this folder.
        was_killed = not (sandbox or os.path.isdir(f"{self._stages}/{delegation.id}/temp"))
        untold_folders = cache(partial(self._untold_folders, delegation))
        for last in self._last_of_each_job(delegation).values():
            job = sandbox.jobs.get(last.number) if sandbox else None
            if not job and (last.running or _is_untold(last, delegation)):
                how = "ended when" if last.running else f"{last.how} before"
                if kept_in := ", ".join(untold_folders()):
                    how += _UNLANDED.format(kept_in)
                elif last not in delegation.jobs:
                    how += " Remit stopped"
                elif was_killed:
                    how += " Remit stopped, and its last changes to files may be lost"
                else:
                    how += " the run paused"
                self._record_job(delegation, last, how, lost=True)
            elif last.running and job and (job.ending or last not in delegation.jobs):
                self._record_job(delegation, job, job.ending or "goes on", running=not job.ending)

    async def leave(self, delegation: DelegationRecord) -> None:
        """The delegation is over, and its stage with it."""
        stage = f"{self._stages}/{delegation.id}"
        # After a resume, changes may wait on a stage that no call has opened.
        if names_in(f"{stage}/held"):
            with suppress(ToolError):
                await self.of(delegation)
        if delegation.id in self._open:
            await self._let_go(delegation.id, is_over=True)
        # The root's copies may go on in a follow-up.
        for name in [*self._copied] if delegation.parent else ():
            if owner_of(name) == delegation.id:
                await self._team.leave_copy(name)
        if await self._may_remove(stage):
            await asyncio.to_thread(remove_tree, stage)

    async def close(self) -> None:
        """Stages and temp folders outlast a wait or a failure, since the run can go on."""
        record = self._recorder.record
        is_over = record.is_over or bool(record.cancelled)
        while self._open:
            await self._let_go(next(reversed(self._open)), is_over=is_over)
        if is_over and await self._may_remove(self._stages):
            await end_stages(self._home, record, self._notify)

    async def _may_remove(self, stage: str) -> bool:
        """A process that has taken the run over works in the same folders."""
        return os.path.isdir(stage) and not await asyncio.to_thread(self._recorder.lease.is_lost)

    async def _sandbox_for(self, delegation: DelegationRecord, policy: Policy) -> Sandbox:
        team, stage = self._team, f"{self._stages}/{delegation.id}"
        if (sandbox := team.kept) and not delegation.parent:
            await sandbox.move_to(policy, stage)
            team.kept = None
        else:
            sandbox = team.sandboxes.open(policy, stage)
            sandbox.last_job = max(self._last_of_each_job(delegation), default=0)
            if _has_used_temp(delegation) and not os.path.isdir(f"{stage}/temp"):
                sandbox.stage.news.append("what was in $TMPDIR was lost when Remit stopped")
        if policy.grant.holds(BASH):
            sandbox.stage.earlier_runs = [record.id for record in self._recorder.earlier]
        sandbox.warn = lambda line: self._notify(
            f"warning: dropped {delegation.agent}'s change to {one_line(line, 300)}"
        )
        sandbox.on_job = lambda job: self._record_job(
            delegation, job, job.ending or "started", running=not job.ending
        )
        return sandbox

    async def _let_go(self, delegation: str, *, is_over: bool) -> None:
        site = self._open.pop(delegation)
        if delegation == events.ROOT and self._team.keeps_jobs and site.sandbox.jobs:
            self._team.kept, site.sandbox.on_job = site.sandbox, lambda job: None
            self._team.kept_may_resume = not is_over
            if is_over:
                await site.sandbox.move_to(site.policy, None)
            else:
                os.makedirs(site.sandbox.stage.folder, mode=0o700, exist_ok=True)
        else:
            if not is_over:
                # The run can go on, and whoever resumes it tells the model of the lost jobs.
                site.sandbox.on_job = lambda job: None
            for note in (await site.sandbox.close(keep_temp=not is_over)).notes:
                self._notify(f"warning: in a job of {site.policy.agent}: {note}")

    def _last_of_each_job(self, delegation: DelegationRecord) -> dict[int, events.JobChanged]:
        return {job.number: job for part in self._recorder.parts(delegation) for job in part.jobs}

    def _untold_folders(self, delegation: DelegationRecord) -> list[str]:
        """Where the last changes of its killed jobs are kept, unless it has been told."""
        parts = self._recorder.parts(delegation)
        told = "".join(f"{job.how}, " for part in parts for job in part.jobs)
        calls = (f"{part.run.id}/{call.id}" for part in parts for call in part.calls)
        folders = (unlanded.folder_of(self._home, call) for call in calls)
        return [each for each in folders if os.path.isdir(each) and f"{each}, " not in told]

    def _record_job(
        self,
        delegation: DelegationRecord,
        job: BackgroundJob | events.JobChanged,
        how: str,
        *,
        running: bool = False,
        lost: bool = False,
    ) -> None:
        """A job that ends after its run has stopped is recorded as lost, by the resume."""
        if self._recorder.record.status == "running":
            about = job.number, job.command, how, running, len(delegation.steps), lost
            with suppress(JournalError):
                self._recorder.write(events.JobChanged(delegation.id, delegation.agent, *about))

    def _open_copy(self, named: NamedCopy, user: DelegationRecord) -> None:
        folder, team = folder_of(self._home, self._run, named.name), self._team
        owner, workspace = self._recorder.record.delegations[owner_of(named.name)], named.top
        for above in filter(None, map(_copy_of, user.chain)):
            if patterns.below(above.top, workspace):
                raise ToolError(
                    f"the private copy of {above.top} cannot be shown in the wider workspace of "
                    f"{user.agent}; start the run in {workspace}"
                )
        own, *below = (team.members[a.name].policy for a in team.fleet.reachable(owner.agent))
        sharing = [each for each in owner.walk() if _copy_of(each) == named]
        calls = [call for each in sharing for call in each.calls if not call.child]
        if copy := next((c for c in copies_of(self._home, self._run) if c.folder == folder), None):
            # A run that is resumed after a follow-up took its work has work of its own again.
            copy.note(workspace=workspace, continued=None)
            asked = (call.asked.patch for call in calls if call.asked and not call.ended)
            migrations.judge(Copy(folder), own, below, [patch for patch in asked if patch])
        elif any(call.executed for call in calls):
            raise ToolError(
                f"the private copy of the workspace is gone from {folder}: it was applied or "
                "pruned, or the run began with another REMIT_HOME"
            )
        else:
            earlier = None if owner.parent else self._earlier_copy(named.name)
            with Copy.making(folder, workspace, earlier):
                pass
            if earlier:
                migrations.judge(Copy(folder), own, below, [])
                earlier.note(continued=self._run)

    def _earlier_copy(self, name: str) -> Copy | None:
        """A follow-up's root takes up the work that is still on its copy from before."""
        line = [record.id for record in self._recorder.earlier]
        for run in reversed(line):
            for copy in migrations.upgrade(self._home, run):
                # One that went on in this line of runs has since been applied or pruned.
                if copy.name == name:
                    return None if copy.continued in line else copy
        return None


def _is_untold(end: events.JobChanged, delegation: DelegationRecord) -> bool:
    """The model learns of a job's end with the next result of a tool, if there is one."""
    results = (call.ended for call in delegation.calls if call.executed and not call.child)
    told = any(each and each.status != "unknown" and each.at > end.at for each in results)
    return end in delegation.jobs and not (end.lost or told)


def _has_used_temp(delegation: DelegationRecord) -> bool:
    ran = (each.call for each in delegation.calls if each.executed and each.call.tool == BASH)
    return any(word in str(call.arguments) for call in ran for word in ("TMPDIR", "mktemp"))


def _copy_of(delegation: DelegationRecord) -> NamedCopy | None:
    return copy_of([each.began for each in delegation.chain])


async def end_stages(home: str, record: RunRecord, notify: Callable[[str], None]) -> None:
    _rescue_commits(home, record.id, notify)
    await asyncio.to_thread(remove_tree, _stages_of(home, record.id))


def _rescue_commits(home: str, run: str, notify: Callable[[str], None]) -> None:
    stages = _stages_of(home, run)
    if any(os.path.exists(f"{stages}/{name}/git.json") for name in names_in(stages)):
        from remit.workspace.saved_commits import rescue

        for line in rescue(home, run):
            notify(line)


def _stages_of(home: str, run: str) -> str:
    return f"{home}/stages/{run}"
