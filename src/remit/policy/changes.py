"""What becomes of each path that a command changed on its stage."""

import re
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from typing import Literal, NamedTuple

from remit.policy.actions import Access
from remit.policy.builtins import WRITE, WRITERS
from remit.policy.decision import Policy
from remit.policy.paths import GIT, distinctive
from remit.policy.patterns import below, fold
from remit.policy.rules import Rule
from remit.policy.verdicts import Decision, Verdict, weigh

Kind = Literal["file", "folder", "link"]
_LIKE_A_SECRET = "it is new, and named like a secret"
_IN_PACKAGE = re.compile(r"(^|/)(node_modules|site-packages)/(?!@[^/]+/[^/]+$)[^/]+/.")


class Fate(Enum):
    APPLIED = "it reaches the workspace"
    HELD = "it waits for approval, with all else that the command changed"
    KEPT = "it stays on the stage"
    DROPPED = "it is thrown away"


class Ruling(NamedTuple):
    fate: Fate
    reason: str = ""


class Changed(NamedTuple):
    """A path that was made, changed or deleted. It is `new` if no real file or folder is there.

    With `certificate`, it holds only public certificates, before and after.
    """

    path: str
    kind: Kind
    new: bool
    certificate: bool = False


class Judge:
    """Judges as Write and Edit are judged. No change below `scratch` ever leaves the stage."""

    def __init__(self, policy: Policy, scratch: Sequence[str] = ()) -> None:
        self._policy, self._scratch = policy, scratch
        self._tools = list(filter(policy.grant.holds, WRITERS))
        self._guarded = [*map(fold, (policy.places.state, *policy.places.protected))]
        self._is_distinctive = cache(distinctive(policy.writable))
        self._by_folder: dict[tuple[str, Kind, bool], Decision] = {}

    def never_leaves(self, path: str) -> bool:
        """Whether `path` is scratch, or part of git's own folder."""
        if self._scratch and any(below(path, top) is not None for top in self._scratch):
            return True
        return f"/{GIT}/" in fold(path.removeprefix(self._policy.places.workspace)) + "/"

    def ruling(self, changed: Changed, is_ignored: Callable[[], bool]) -> Ruling:
        """`is_ignored` says whether git ignores the path."""
        if self.never_leaves(changed.path):
            return Ruling(Fate.KEPT)
        decision = self._decision(changed)
        if decision.verdict is Verdict.ALLOW:
            return Ruling(Fate.APPLIED)
        # Nobody is asked about an empty folder. It is made with the first file that it gets.
        made_folder = changed.kind == "folder" and changed.new
        if decision.verdict is Verdict.ASK and not made_folder:
            # A published package may ship a `.env`, which none of the user's programs reads.
            if decision.reason == _LIKE_A_SECRET and self._is_installed(changed) and is_ignored():
                return Ruling(Fate.APPLIED)
            return Ruling(Fate.HELD, decision.reason)
        if not self._is_guarded(changed.path) and is_ignored():
            return Ruling(Fate.KEPT, "git ignores it")
        if made_folder and (decision.verdict is Verdict.ASK or self.may_fill(changed.path)):
            return Ruling(Fate.KEPT)
        return Ruling(Fate.DROPPED, decision.reason or self._held())

    def _is_installed(self, changed: Changed) -> bool:
        """Whether it lies in a package, and no rule asks about it."""
        asked = (self._policy.paths(tool).by_rules(changed.path).verdict for tool in self._tools)
        is_gated = Verdict.ALLOW not in asked or Rule(WRITE) in self._policy.grant.ask
        return is_in_package(self._policy.places.shown(changed.path)) and not is_gated

    def _is_guarded(self, path: str) -> bool:
        return any(below(fold(path), place) is not None for place in self._guarded)

    def may_fill(self, folder: str) -> bool:
        return self._policy.writable._replace(ask=()).enters(folder)

    def _decision(self, changed: Changed) -> Decision:
        """The entries of a folder that no rule tells apart share one decision."""
        folder, _, name = changed.path.rpartition("/")
        if self._is_distinctive(name):
            return self._decide(changed)
        if (key := (folder, changed.kind, changed.new)) not in self._by_folder:
            self._by_folder[key] = self._decide(changed)
        return self._by_folder[key]

    def _decide(self, changed: Changed) -> Decision:
        path, kind = changed.path, changed.kind
        if kind != "folder" and any(below(place, fold(path)) for place in self._guarded):
            return Decision(Verdict.DENY, None, "it is on the way to a protected folder")
        # A link may lead to a file or to a folder, so it is judged as both.
        readings = {"file": [False], "folder": [True], "link": [False, True]}[kind]
        decisions = (
            max((self._with(tool, changed, folder) for folder in readings), key=_verdict)
            for tool in self._tools
        )
        decision = min(decisions, key=_verdict, default=Decision(Verdict.DENY))
        if decision.verdict is Verdict.ALLOW and changed.new and WRITE in self._tools:
            gate = Rule(WRITE) if Rule(WRITE) in self._policy.grant.ask else None
            return weigh(decision.rule, gate, None)
        return decision

    def _with(self, tool: str, changed: Changed, folder: bool) -> Decision:
        access = Access(tool, changed.path, folder, certificate=changed.certificate)
        decision = self._policy.access(access)
        if decision.verdict is Verdict.DENY and changed.new:
            unnamed = self._policy.paths(tool).by_rules(changed.path, folder=folder)
            if unnamed.verdict is not Verdict.DENY:
                return Decision(Verdict.ASK, unnamed.rule, _LIKE_A_SECRET)
        return decision

    def _held(self) -> str:
        agent, rules = self._policy.agent, self._policy.grant.rules_for(*WRITERS)
        return f"{agent} holds {', '.join(map(str, rules))}" if rules else f"{agent} is read-only"


def is_in_package(path: str) -> bool:
    """Whether `path` lies inside an installed package of Node or Python."""
    return bool(_IN_PACKAGE.search(path))


def _verdict(decision: Decision) -> Verdict:
    return decision.verdict
