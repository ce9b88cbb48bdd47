"""Finding out whether commands run without settings that the user's own programs load.

A program that misses its `.env` seldom fails. It falls back on its defaults, such as another
database, so no hint after an error would ever tell the model.
"""

import asyncio
import os
from collections.abc import Sequence

from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.policy.patterns import below, fold
from remit.policy.secrets import is_secret
from remit.sandbox.errors import SandboxError
from remit.workspace.sandboxes import Sandboxes
from remit.workspace.view.scopes import scopes_of


async def misses_env_file(sandboxes: Sandboxes, policy: Policy) -> bool:
    """Only a file in a folder that the agent may read counts, so this tells of nothing outside."""
    if policy.grant.sandbox.off:
        return False
    try:
        found = await asyncio.to_thread(lambda: sandboxes.survey(scopes_of(policy)).look())
    except SandboxError:
        return False  # No command can start either, and each says why.
    reading = policy.paths(BASH)
    return any(
        _is_env_file(below(path, policy.places.workspace) or ())
        and reading.allows(os.path.dirname(path), folder=True)
        for path in found.hidden
    )


def _is_env_file(names: Sequence[str]) -> bool:
    """A published package may ship one, which none of the user's programs loads."""
    if not names or "node_modules" in names or "site-packages" in names:
        return False
    return ".env" in fold(names[-1]) and is_secret(names[-1])
