"""From a path as a model wrote it to the actions that the gate judges."""

import os
import re
import stat
from collections.abc import Iterator, Sequence

from remit.core.repository import is_bare
from remit.fs.links import normal
from remit.policy.actions import Access
from remit.policy.builtins import BASH, GLOB, GREP, WRITERS
from remit.policy.decision import Policy
from remit.policy.paths import GIT, TEMP_PREFIX, Places
from remit.policy.patterns import below, fold
from remit.policy.verdicts import Verdict
from remit.tools.files.links import route
from remit.tools.files.opening import mode_at
from remit.tools.tool import Site, ToolError
from remit.workspace.git.obeyed import OtherRepositories, planted_repository
from remit.workspace.stage.layers import Layer, locate

LONGEST_PATH = 4096
TEMP = "$TMPDIR"
_TEMP = re.compile(r"\$(TMPDIR|\{TMPDIR\})(/|$)")


def accesses(
    tool: str, written_path: str, places: Places, layers: Sequence[Layer] = ()
) -> list[Access]:
    """The path as written, then where each link leads. The last is the one to open.

    `..` is taken from the text alone, so it cannot test whether a folder exists.
    """
    stops = route(_absolute(written_path, places), places, layers)
    folder = tool in (GREP, GLOB) and stat.S_ISDIR(mode_at(stops[-1], layers))
    written, *targets = stops
    found = [Access(tool, written, folder), *(Access(tool, t, folder, written) for t in targets)]
    twins = [Access(tool, path, folder) for path in _as_in_git(stops[-1], places)]
    if tool in WRITERS and (
        planted := _planted(stops[-1], layers) or OtherRepositories(places).obeying(stops[-1])
    ):
        twins.append(Access(tool, f"{planted}/{GIT}{stops[-1].removeprefix(planted)}", folder))
    return [*found, *twins, found[-1]] if twins else found


def _as_in_git(path: str, places: Places) -> Iterator[str]:
    """A path in a bare repository is judged as the same path in a `.git` too."""
    folder = path
    while below(places.workspace, folder := os.path.dirname(folder)) is None:
        if is_bare(folder):
            yield f"{folder}/{GIT}{path.removeprefix(folder)}"


def _planted(path: str, layers: Sequence[Layer]) -> str | None:
    """The new content is not known here, so it counts as settings that name a program."""

    def versions(each: str) -> list[str]:
        places = (each, locate(layers, each), os.devnull if fold(each) == fold(path) else None)
        return [place for place in places if place and os.path.lexists(place)]

    return planted_repository(path, versions)


def in_temp(tool: str, written: str, site: Site) -> str | None:
    """The path in the delegation's temp folder that `written` means, if it means one."""
    path = _absolute(written, site.policy.places)
    if variable := _TEMP.match(written):
        path = normal(f"{site.sandbox.temp}/{written[variable.end() :]}")
        if below(path, site.sandbox.temp) is None:
            raise ToolError(f"a path in {TEMP} cannot lead out of it")
        return path
    if TEMP_PREFIX in path and below(path, site.sandbox.temp) is not None:
        return path
    names = below(path, "/tmp")
    if names and _is_free_in_tmp(tool, path, f"/tmp/{names[0]}", site.policy):
        return os.path.join(site.sandbox.temp, *names)
    return None


def _is_free_in_tmp(tool: str, path: str, top: str, policy: Policy) -> bool:
    """Commands have their own /tmp, apart from what holds the workspace or is named by a rule."""
    places = policy.places
    known = (places.workspace, places.home, places.state)
    if not policy.grant.holds(BASH) or TEMP_PREFIX in path:
        return False
    if any(below(place, os.path.realpath(top)) is not None for place in known):
        return False
    paths = policy.paths(tool)
    decision = paths.by_rules(path)
    return decision.verdict is Verdict.DENY and decision.rule is None and not paths.enters(top)


def _absolute(written: str, places: Places) -> str:
    try:
        raw = os.fsencode(written)
    except UnicodeError:
        raise ToolError("the path is not valid Unicode") from None
    if b"\0" in raw:
        raise ToolError("a path cannot hold a NUL character")
    if len(raw) > LONGEST_PATH:
        raise ToolError(f"a path can be at most {LONGEST_PATH} bytes long")
    if written == "~" or written.startswith("~/"):
        return normal(places.home + written[1:])
    return normal(os.path.join(places.workspace, written))
