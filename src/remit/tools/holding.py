"""Changes to files that wait for approval: a command's, a job's, a server's or a Python tool's.

They wait as a part of a call. Those that no command made join the next call that can take them.
"""

import asyncio
from dataclasses import replace

from remit.core.values import Json
from remit.policy.actions import Access, Action, Command, Shell, Use
from remit.policy.builtins import BASH, WRITERS
from remit.policy.verdicts import Verdict
from remit.tools.tool import Held, Permit, Plan, Result, Site
from remit.workspace.sandboxes import noted

# So many of the paths for which changes wait are recorded as the approval's actions.
_MOST_GATED = 50
_LATER = "that batch of changes waits, and a person is asked at your next call that changes nothing"


def with_unasked(result: Result, site: Site, *, may_pause: bool) -> Result:
    """`result`, which also waits for the changes that nobody has been asked about."""
    # Of a call that waits, only the text, the labels and the exit code are recorded.
    has_more = result.changed or result.git or result.seen or result.images
    if not may_pause or has_more or not (result.ok or result.held):
        reasons = "; ".join(site.sandbox.unasked.values())
        return replace(result, text=noted(result.text, [f"{reasons}; {_LATER}"]))
    unasked, own = site.sandbox.take_unasked(), result.held
    names = [*unasked, *([own.state["name"]] if own else [])]
    reason = "; ".join([*unasked.values(), *([own.reason] if own else [])])
    state = (own.state if own else {}) | {"name": names[0], "more": names[1:]}
    text = noted(result.text, [f"a person was asked, since {each}" for each in unasked.values()])
    return replace(result, text=text, held=Held(reason, state))


async def plan_held(tool: str, state: Json, site: Site) -> Plan:
    """The same call, now with the writes that a rule gates. This may be a later process."""
    sandbox, policy, names = site.sandbox, site.policy, _names(state)
    facts = await asyncio.to_thread(lambda: [sandbox.stage.waiting(n).facts() for n in names])
    paths = [path for each in facts for path in each["gated"]][:_MOST_GATED]
    writes = (Access(writer, path) for path in paths for writer in WRITERS)
    gated = [write for write in writes if policy.access(write).verdict is Verdict.ASK]
    own: list[Action] = [Use(tool)]
    if "commands" in state:
        has_shell = any(rule.scope is None for rule in policy.grant.rules_for(BASH))
        own = [Command(tuple(argv)) for argv in state["commands"]]
        if has_shell:
            # A ceiling may have come to deny one of them meanwhile.
            denied = [each for each in own if policy.decide([each]).verdict is Verdict.DENY]
            own = [Shell("a shell"), *denied]

    async def release(permit: Permit) -> Result:
        each = [await sandbox.release(name, permit.call_id) for name in names]
        notes = [note for settled in each for note in settled.notes]
        return Result(
            noted("", notes or ["its changes were approved"]),
            not any(settled.refused for settled in each),
            tuple(sorted({path for settled in each for path in settled.changed})),
            # Only a command's own changes, which come last, can be to git.
            **each[-1].landed._asdict(),
        )

    return Plan([*own, *gated], release, "".join(each["patch"] for each in facts))


async def drop_held(state: Json, site: Site) -> None:
    for name in _names(state):
        await asyncio.to_thread(site.sandbox.stage.forget, name)


def _names(state: Json) -> list[str]:
    return [state["name"], *state.get("more", ())]
