"""For `remit doctor`: whether the file tools work, tried as a call of theirs would be made."""

import os
import tempfile

from remit.policy.builtins import GLOB, GREP, READ
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.rules import Rule
from remit.sandbox.errors import SandboxError
from remit.tools.files.calls import FileJob, FileReply
from remit.tools.files.tools import TIMEOUT
from remit.workspace.sandboxes import Sandboxes

_NAME = "found.txt"


async def flaw_of_file_tools(sandboxes: Sandboxes, home: str, state: str) -> str | None:
    """What goes wrong when each reads a dummy workspace."""
    with tempfile.TemporaryDirectory() as made:
        workspace = os.path.realpath(made)
        with open(file := f"{workspace}/{_NAME}", "w") as opened:
            opened.write(_NAME)
        grant = Grant(tuple(map(Rule, (READ, GREP, GLOB))))
        policy = Policy("doctor", grant, Places(workspace, home, state))
        search = {"pattern": _NAME, "glob": "**"}
        for tool, function, path, arguments in (
            (READ, "read:read", file, {}),
            (GREP, "search:grep", workspace, search),
            (GLOB, "search:glob", workspace, search),
        ):
            job = FileJob(policy.paths(tool), (), path, path, path != file, arguments, (), (), "")
            try:
                called = f"remit.tools.files.{function}"
                reply = FileReply(*await sandboxes.workers.call(policy, called, job, TIMEOUT))
            except SandboxError as error:
                return f"{tool} fails: {error}"
            if not reply.ok or _NAME not in reply.text:
                return f"{tool} answers: {reply.text}"
    return None
