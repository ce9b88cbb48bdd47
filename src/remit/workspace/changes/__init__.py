"""Changing files: whole or not at all, and so that it can be shown and undone.

It judges nothing. Its callers hand it only what the gate allowed.
"""

from remit.fs.nodes import Stamp, content_id
from remit.workspace.changes.patches import render
from remit.workspace.changes.store import Store
from remit.workspace.changes.values import Applied, Change, ChangeError, Landed

__all__ = ["Applied", "Change", "ChangeError", "Landed", "Stamp", "Store", "content_id", "render"]
