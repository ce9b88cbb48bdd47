"""`jobs`, `wait %1` and `kill %1`: the Bash commands that Remit answers itself.

They start no program, and reach only the delegation's own jobs, so any Bash rule allows them.
"""

import asyncio
import re
from functools import partial

from remit.core.text import one_line
from remit.policy.actions import Use
from remit.policy.builtins import BASH
from remit.tools.tool import Permit, Plan, Result, Site, ToolError

HOW = "`jobs` shows its new output, `wait %{0}` waits for its end, and `kill %{0}` stops it"
HOW += ", each as a whole command"
_REACHING = re.compile(
    r"(?:^|[;&|(\n])\s*(jobs|fg|wait(?= +%)|kill|pkill|killall|pgrep|ps|lsof|fuser)\b"
)
_CONTROL = re.compile(r"\s*(jobs|wait|kill(?=.*%))(?: +-\w+)?(?: +%(\d{1,9}))?\s*")


def plan_control(command: str, seconds: float, site: Site) -> Plan | None:
    """None unless `command` is one of those, and nothing more."""
    if not (found := _CONTROL.fullmatch(command)):
        return None
    number = int(found[2]) if found[2] else None
    return Plan([Use(BASH)], partial(_control, found[1], number, seconds, site))


def notes_on(command: str, site: Site) -> list[str]:
    """A job is no child of a later shell, and its processes are closed to that."""
    running = [job.number for job in site.sandbox.jobs.values() if not job.ending]
    if running and _REACHING.search(command):
        return [f"commands cannot see or signal job {running[-1]}; {HOW.format(running[-1])}"]
    return []


async def _control(
    verb: str, number: int | None, seconds: float, site: Site, permit: Permit
) -> Result:
    sandbox = site.sandbox
    jobs = [job for job in sandbox.jobs.values() if number in (None, job.number)]
    if number is not None and not jobs:
        raise ToolError(f"there is no job {number}, or it has ended; `jobs` lists the others")
    # A job that is waited for may need what has been edited since the last call.
    await sandbox.catch_up(at_once=True)
    if verb != "jobs" and jobs:
        await asyncio.gather(*(job.stop() if verb == "kill" else job.wait(seconds) for job in jobs))
        await sandbox.catch_up(at_once=True)
    parts = []
    for job in jobs:
        heading = f"[job {job.number} {job.ending or 'is running'}: {one_line(job.command, 80)}]"
        parts.append(f"{heading}\n{sandbox.read_job(job)}".rstrip("\n"))
    code = jobs[0].exit_code if verb == "wait" and len(jobs) == 1 else None
    return Result("\n".join(parts) or "[no jobs]", exit_code=code)
