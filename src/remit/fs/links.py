"""Following links one at a time, so that each place on the way can be judged."""

import os
from collections.abc import Callable
from typing import NamedTuple

_MOST_LINKS = 40


class Hop(NamedTuple):
    """`link` was followed, and the whole path now reads `then`."""

    link: str
    then: str


def follow(path: str, read: Callable[[str], str] = os.readlink) -> tuple[list[Hop], str | None]:
    """Each link on the way to the absolute `path`, and where it leads. A loop leads to None."""
    hops: list[Hop] = []
    done, ahead = "/", path.split("/")[::-1]
    while ahead:
        if len(hops) == _MOST_LINKS:
            return hops, None
        here = normal(f"{done}/{ahead.pop()}")
        try:
            target = read(here)
        except (OSError, ValueError):
            done = here
            continue
        done = "/" if target.startswith("/") else done
        ahead += target.split("/")[::-1]
        hops.append(Hop(here, normal("/".join([done, *ahead[::-1]]))))
    return hops, done


def route(path: str) -> list[str]:
    """Each link that is followed on the way to `path`, then where it leads."""
    hops, end = follow(path)
    return [*(hop.link for hop in hops), end or hops[-1].link]


def normal(path: str) -> str:
    """An absolute path without `.`, `..` or doubled slashes. It does not look at the disk."""
    return os.path.normpath("/" + path.lstrip("/"))
