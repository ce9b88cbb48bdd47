"""Warnings, before a run, about a workspace in which the sandbox will stop ordinary work."""

import os
import stat

from remit.policy.builtins import WRITERS
from remit.policy.decision import Policy


def advice(policy: Policy) -> list[str]:
    if policy.grant.sandbox.off or policy.grant.sandbox.copy:
        return []
    try:
        return list(filter(None, [_ownership(policy)]))
    except OSError:
        return []


def _ownership(policy: Policy) -> str | None:
    """Root in a container, on a mounted workspace, expects its powers, and the sandbox has none."""
    status = os.stat(workspace := policy.places.workspace)
    if os.getuid() != 0 or status.st_uid == 0:
        return None
    mode = status.st_mode >> 3 * (status.st_gid in (os.getgid(), *os.getgroups()))
    if not (mode & stat.S_IROTH and mode & stat.S_IXOTH):
        lost = "read"
    elif policy.grant.rules_for(*WRITERS) and not mode & stat.S_IWOTH:
        lost = "write"
    else:
        return None
    return (
        f"agents cannot {lost} {workspace}: it belongs to user {status.st_uid}, and the sandbox "
        f"takes away root's powers; run Remit as that user (in Docker, --user {status.st_uid})"
    )
