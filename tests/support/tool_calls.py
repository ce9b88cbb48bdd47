"""Calling one tool as the gate does, without a run."""

from contextlib import asynccontextmanager

from remit.core.settings import read_settings
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.rules import parse_rules
from remit.policy.verdicts import Verdict
from remit.tools.tool import Permit, Site
from remit.workspace.sandboxes import Sandboxes


def rules(*written):
    return tuple(rule for text in written for rule in parse_rules(text))


def places_in(workspace):
    return Places(str(workspace), str(workspace.parent / "home"), str(read_settings().home))


@asynccontextmanager
async def open_site(workspace, *allow, ask=(), deny=()):
    grant = Grant(rules(*allow), rules(*ask), rules(*deny))
    policy = Policy("agent", grant, places_in(workspace))
    sandboxes = Sandboxes(read_settings())
    sandbox = sandboxes.open(policy)
    try:
        yield Site(policy, sandbox, read_settings().home / "fleet")
    finally:
        await sandbox.close()
        await sandboxes.close()


async def use(tool, site, /, **arguments):
    """The result of a call that is allowed, or approved."""
    plan = await tool.plan(arguments, site)
    assert site.policy.decide(plan.actions).verdict is not Verdict.DENY
    return await plan.run(Permit("call", site.policy.decide))
