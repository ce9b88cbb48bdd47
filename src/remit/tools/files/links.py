"""Following links one at a time, so that each place on the way can be judged."""

import os
from collections.abc import Sequence

from remit.policy.paths import Places
from remit.policy.patterns import below
from remit.tools.files.opening import place_of
from remit.workspace.stage.layers import Layer

_MOST_LINKS = 40


def route(path: str, places: Places, layers: Sequence[Layer] = ()) -> list[str]:
    """The absolute, normal `path`, then what each link turns it into. The target comes last.

    Because the first denial is the one reported, it names nothing beyond a denied link. For a
    loop the last path still holds a link, and so cannot be opened.
    """
    stops = [_canonical(path, places)]
    folder, ahead = "/", stops[0].split("/")[::-1]
    while ahead and len(stops) <= _MOST_LINKS:
        here = normal(f"{folder}/{ahead.pop()}")
        try:
            target = os.readlink(place_of(here, layers))
        except OSError:
            folder = here
            continue
        folder = "/" if target.startswith("/") else folder
        ahead += target.split("/")[::-1]
        stops.append(_canonical(normal("/".join([folder, *ahead[::-1]])), places))
    return stops if ahead else [*(stop for stop in dict.fromkeys(stops) if stop != folder), folder]


def normal(path: str) -> str:
    """An absolute path without `.`, `..` or doubled slashes. It does not look at the disk."""
    return os.path.normpath("/" + path.lstrip("/"))


def _canonical(path: str, places: Places) -> str:
    """`path` with any other name for the workspace, or for home, replaced by the real one."""
    if below(path, places.workspace) is not None:
        return path
    names = path.split("/")[1:]
    alias, real = path, "/"
    for count, name in enumerate(names, 1):
        real = os.path.realpath(os.path.join(real, name))
        if real in (places.workspace, places.home):
            alias = "/".join([real, *names[count:]])
        if real == places.workspace or not os.path.isdir(real):
            break
    return normal(alias)
