"""The only settings that land: remotes with a plain address, and the upstreams of branches.

Any other setting could name a program. So could a remote that is a path, whose hooks the user's
`git push` would run, and one of the form `helper::address`.
"""

import re
from collections.abc import Mapping

from remit.workspace.git.state import BRANCH

REMOTE = "remote."
_KEY = re.compile(r"remote\.(\w[\w-]*)\.(\w+)", re.ASCII)
_UPSTREAM = re.compile(r"branch\..+\.(remote|merge)")
_ADDRESS = r"((https?|git|ssh)://(git@)?\w[\w.-]*(:\d+)?/|git@\w[\w.-]*:)[\w~/][\w.~/+%-]*"
# A clone without blobs fetches them whenever git needs one, so only a new repository can be one.
_PARTIAL = {"promisor": "true", "partialclonefilter": r"blob:(none|limit=\w+)"}
_Values = Mapping[str, str | None]


def is_plain(key: str, settings: _Values, *, is_new: bool) -> bool:
    """Whether `settings` lack a remote's `key`, or have a harmless value for it."""
    if (value := settings.get(key)) is None:
        return True
    if not (found := _KEY.fullmatch(key)):
        return False
    name, part = found.groups()
    fetched = rf"\+refs/(heads/(\*|[\w./-]+):refs/remotes/{name}/\2|tags/([\w./-]+):refs/tags/\3)"
    harmless = {"url": _ADDRESS, "fetch": fetched, "tagopt": "--(no-)?tags"}
    pattern = (harmless | _PARTIAL if is_new else harmless).get(part)
    address = settings.get(f"remote.{name}.url") or ""
    return bool(
        pattern and re.fullmatch(pattern, value, re.ASCII) and re.fullmatch(_ADDRESS, address)
    )


def is_upstream(key: str, value: str | None, known: _Values) -> bool:
    """Git takes the name of a remote for a path, unless that remote is among the `known`."""
    if not _UPSTREAM.fullmatch(key) or value is None:
        return bool(_UPSTREAM.fullmatch(key))
    if key.endswith(".remote"):
        return value == "." or bool(known.get(f"remote.{value}.url"))
    return bool(BRANCH.fullmatch(value))


def addresses(settings: _Values) -> dict[str, str | None]:
    """By the name of the remote."""
    found = ((_KEY.fullmatch(key), value) for key, value in settings.items())
    return {key[1]: value for key, value in found if key and key[2] == "url"}


def is_partial(settings: _Values) -> bool:
    return any(key.endswith(".promisor") and value for key, value in settings.items())
