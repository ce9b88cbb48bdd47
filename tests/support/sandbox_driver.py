"""Plays Remit for the sandbox's tests: runs commands under a grant, one request to a line.

It needs only the standard library and Remit's source, so any user's Python can run it.
"""

import asyncio
import json
import os
import signal
import sys
from dataclasses import replace

from remit.core.settings import read_settings
from remit.policy.decision import Policy
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.paths import Places
from remit.policy.rules import parse_rules
from remit.policy.shell import Script
from remit.sandbox.profile import PYTHON, Bounds
from remit.workspace.sandboxes import SandboxError, Sandboxes


def policy_of(places, tools=("Read", "Bash"), deny=(), ask=(), **sandbox):
    def rules(texts):
        return tuple(rule for text in texts for rule in parse_rules(text))

    def frozen(values):
        return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

    grant = Grant(rules(tools), rules(ask), rules(deny), sandbox=SandboxGrant(**frozen(sandbox)))
    return Policy("reviewer", grant, Places(**frozen(places)))


async def answer(sandboxes, request):
    os.environ["PATH"] = ":".join([*request["programs"], "/usr/bin:/bin"])
    sandboxes.bounds = Bounds(**request["bounds"])
    sandbox = sandboxes.open(policy_of(request["places"], **request["grant"]))
    script = Script.of("bash", "-c", f"PYTHON={PYTHON}; REMIT={os.getpid()}; {request['command']}")
    try:
        if request["as_job"]:
            await (job := await sandbox.start_job(script, "", "")).wait(request["timeout"])
            await sandbox.catch_up(at_once=True)
            return {"output": sandbox.with_news(sandbox.read_job(job)), "ending": job.ending}
        return (await sandbox.run(script, timeout=request["timeout"]))._asdict()
    except SandboxError as error:
        return {"error": str(error)}
    finally:
        await sandbox.close()


async def main():
    signals = []
    signal.signal(signal.SIGUSR1, lambda *_: signals.append(1))
    sandboxes_on = {}
    for line in sys.stdin:
        signals.clear()
        request = json.loads(line)
        if (backend := request["backend"]) not in sandboxes_on:
            sandboxes_on[backend] = Sandboxes(replace(read_settings(), backend=backend))
        reply = await answer(sandboxes_on[backend], request)
        print(json.dumps({**reply, "signalled": bool(signals)}), flush=True)
    for sandboxes in sandboxes_on.values():
        await sandboxes.close()


if __name__ == "__main__":
    asyncio.run(main())
