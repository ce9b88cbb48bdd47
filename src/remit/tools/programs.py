"""Asking a person once before a scoped command runs programs that an agent has changed.

`Bash(pytest:*)` means the user's pytest. After an agent's `pip install`, the project's may no
longer be that, and to run the system's instead would be to run another program.
"""

import asyncio
import re
from dataclasses import replace

from remit.core.text import counted
from remit.core.values import digest
from remit.policy.actions import Command
from remit.tools.tool import Permit, Plan, Result, Site
from remit.workspace.stage.layers import of_copy
from remit.workspace.view.toolchains.environment import own_folders, unaccepted

# These start none of the project's programs, so they can run with its folders left off PATH.
_SELF_CONTAINED = re.compile(
    r"(git (diff|log|show|status|blame|branch|ls-files)|cd|ls|cat|head|tail|wc|grep|echo|pwd)( |$)"
)


async def with_consent(plan: Plan, site: Site) -> Plan:
    """`plan`, which waits for a person if it could run an agent's work that nobody has accepted."""
    policy, stage = site.policy, site.sandbox.stage
    commands = (" ".join(each.argv) for each in plan.actions if isinstance(each, Command))
    if policy.grant.sandbox.off or all(map(_SELF_CONTAINED.match, commands)):
        return plan
    layers = (stage.kept, *of_copy(policy.places))
    changed = await asyncio.to_thread(lambda: unaccepted(policy, own_folders(policy), layers))
    if not changed:
        return plan

    def accept() -> None:
        with stage.store.locked():
            for folder, files in changed.items():
                stage.store.programs.accept(folder, files)

    async def run(permit: Permit) -> Result:
        await asyncio.to_thread(accept)
        return await plan.run(permit)

    first, *others = (policy.places.shown(path) for files in changed.values() for path in files)
    more = f" and {counted(len(others), 'more file')}" if others else ""
    concern = f"it could run programs that an agent has changed: {first}{more}"
    return replace(plan, run=run, basis=digest(changed), concern=concern)
