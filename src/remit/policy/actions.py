"""What a call would do. A tool describes a call as actions, and the policy judges each one."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


@dataclass(frozen=True, slots=True)
class Use:
    """Calling a tool that has no scopes."""

    tool: str


@dataclass(frozen=True, slots=True)
class Delegate:
    agent: str


@dataclass(frozen=True, slots=True)
class Access:
    """Touching `path` as one of the file tools does. A link gives two: itself and its target.

    For a `folder` that is searched, the tool itself leaves out what the policy does not allow.
    For a target, `link` is the path as written, which a denial names in its place.
    A `certificate` holds only public certificates, so its name does not hide it.
    """

    tool: str
    path: str
    folder: bool = False
    link: str | None = None
    certificate: bool = False


@dataclass(frozen=True, slots=True)
class Command:
    """One plain command. `argv` includes any leading `VAR=x` words."""

    argv: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Shell:
    """Text that only a shell can run, because of `syntax`, such as "a command substitution"."""

    syntax: str


@dataclass(frozen=True, slots=True)
class Visit:
    """Fetching from `host`."""

    host: str


Action: TypeAlias = Use | Delegate | Access | Command | Shell | Visit


class Exchange(NamedTuple):
    """A request or connection that a command made so many `times`: `GET example.com/v1/x`.

    `rule` allowed it, and is None if it was refused. `needs` is the narrow route that does or
    would allow it, if one should. `credential` names the one that it carried.
    """

    what: str
    rule: str | None
    needs: str | None
    credential: str | None = None
    times: int = 1
