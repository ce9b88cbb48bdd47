"""Which of a repository's files an agent may see, judged by the paths at which they have stood."""

import os
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache

from remit.policy import secrets
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.policy.verdicts import Verdict
from remit.workspace.git.source import content_of

# Those of the folders above the workspace bind in it, and git reads them from the index.
_RULE_FILES = (".gitignore", ".gitattributes")


class Kind(Enum):
    """Content is shown if it has stood at an open path, and never at a closed one."""

    OPEN = "the rules show it"
    OUTSIDE = "no rule speaks of it"
    CLOSED = "a rule or its name hides it"


class Sorter:
    """`tops` are the work tree's folder, then those of other worktrees with the same history.

    `hidden` collects the files, and folders with a final `/`, that the workspace does not show.
    """

    def __init__(self, reading: PathPolicy, tops: Sequence[str], read: Callable[[str], bytes]):
        self._reading, self._tops, self._read = reading, tops, read
        self.hidden: set[str] = set()
        self._by_name = cache(self._sorted_by_name)
        self._enters = cache(reading.enters)

    def kind(self, path: str, oid: str) -> Kind:
        kind, open_as_certificate = self._by_name(path)
        if open_as_certificate and secrets.is_certificate(self._read(oid)):
            return Kind.OPEN
        return kind

    def is_visible(self, name: str) -> bool:
        """Whether the agent can read the file that lies there now."""
        path = os.path.join(self._tops[0], name)
        public = secrets.may_be_certificate(os.path.basename(name)) and secrets.is_certificate(
            content_of(path, secrets.LARGEST_CERTIFICATE + 1)
        )
        return self._reading.allows(path, certificate=public)

    def _sorted_by_name(self, name: str) -> tuple[Kind, bool]:
        paths = [os.path.join(top, name) for top in self._tops]
        own, *others = map(self._judged, paths)
        if own is not Kind.OPEN:
            self._hide(name)
        open_as_certificate = secrets.may_be_certificate(os.path.basename(name)) and all(
            self._reading.allows(each, certificate=True) for each in paths
        )
        return Kind.CLOSED if Kind.CLOSED in others else own, open_as_certificate

    def _judged(self, path: str) -> Kind:
        decision = self._reading.judge(path)
        if decision.verdict is Verdict.ALLOW:
            return Kind.OPEN
        folder, name = os.path.split(path)
        if decision.reason or secrets.is_secret(name):
            return Kind.CLOSED
        binds = name in _RULE_FILES and below(self._reading.places.workspace, folder)
        return Kind.OPEN if binds else Kind.OUTSIDE

    def _hide(self, name: str) -> None:
        top, names = self._tops[0], name.split("/")
        if below(os.path.join(top, name), self._reading.places.workspace) is not None:
            folders = ("/".join(names[:depth]) for depth in range(1, len(names)))
            closed = (f"{each}/" for each in folders if not self._enters(os.path.join(top, each)))
            self.hidden.add(next(closed, name))
