"""What becomes of a command's changes to a git repository. They land together, or not at all."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from remit.policy.builtins import BASH, WRITE, WRITERS
from remit.policy.changes import Changed, Fate, Judge, Ruling
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import GIT, PathRule, Places
from remit.policy.patterns import below
from remit.policy.rules import Rule
from remit.policy.verdicts import Decision, Verdict, strictest

# No rule lets an agent write there. As a deny or ask rule, this binds what git commands change.
REPOSITORY = Rule(WRITE, f"{GIT}/**")
_ANYWHERE = Places("/workspace", "/home", "/state")
_STRATEGY = r"(ort|recursive|resolve|octopus|ours|subtree)"
_EXEC = re.compile(r"^[^\S\n]*(?:x|exec).*", re.MULTILINE)
# The lines of each file of an unfinished operation that `git … --continue` would run or obey.
_ORDERS = {
    "rebase-merge/git-rebase-todo": _EXEC,
    "sequencer/todo": _EXEC,
    "rebase-merge/head-name": re.compile(r"^(?!refs/heads/|detached HEAD$).+", re.MULTILINE),
    "rebase-merge/update-refs": re.compile(r"^(?!refs/heads/|[0-9a-f]+$).+", re.MULTILINE),
    "rebase-merge/strategy": re.compile(rf"(?s)\A(?!{_STRATEGY}\n?\Z).+"),
    "sequencer/opts": re.compile(rf"(?is)strategy(?!-option| = {_STRATEGY}\n).*"),
    "rebase-merge/refs-to-delete": re.compile(r"^(?!refs/rewritten/).+", re.MULTILINE),
}


class Placed(NamedTuple):
    """Content that a new commit or stash, or the index, has at a path, or its deletion there.

    It is `withheld` if the command saw only a note in its place.
    """

    changed: Changed
    withheld: bool = False


class GitFacts(NamedTuple):
    """`stuck` are paths whose index entry changed, while their working file cannot.

    `unveiled` are those at which the index got withheld content. `lost` says which refs and
    stashes of others would lose commits, and which remotes change. `progress` pairs the old and new
    text of each changed file of an unfinished operation. The repository's files begin at `top`.
    """

    top: str
    placed: Sequence[Placed] = ()
    stuck: Sequence[str] = ()
    unveiled: Sequence[str] = ()
    lost: Sequence[str] = ()
    progress: Mapping[str, tuple[str, str]] = {}


def repository_decision(policy: Policy, top: str = "/") -> Decision:
    """Whether the agent's commands may change a repository at all.

    The rules for its folder `top` bind too, unless the workspace lies in that folder.
    """
    if not policy.grant.rules_for(*WRITERS):
        return Decision(Verdict.DENY, None, f"{policy.agent} holds neither Write nor Edit")
    workspace, writable = policy.places.workspace, policy.writable
    bans = writable._replace(writes=False, allow=(PathRule("Write", "//**"),), within=())
    decision = bans.by_rules(f"{workspace}/{GIT}/HEAD")
    if below(workspace, top) is not None or decision.verdict is Verdict.DENY:
        return decision
    if not writable._replace(ask=()).enters(top):
        return Decision(Verdict.DENY, None, f"{policy.agent} may not write in that folder")
    return strictest([decision, bans.by_rules(f"{top}/{GIT}/HEAD")])


def changes_repository(grant: Grant) -> Literal["yes", "with approval"] | None:
    """The same for any workspace, as `check` and the lock show it."""
    if not grant.holds(BASH):
        return None
    verdict = repository_decision(Policy("", grant, _ANYWHERE)).verdict
    if grant.sandbox.off or verdict is Verdict.ALLOW:
        return "yes"
    return "with approval" if verdict is Verdict.ASK else None


def git_ruling(
    policy: Policy,
    judge: Judge,
    facts: GitFacts,
    in_history: Callable[[Sequence[int]], Collection[int]],
) -> Ruling:
    """`in_history` gets positions in `facts.placed`, and gives those that a real commit has."""
    decision, shown = repository_decision(policy, facts.top), policy.places.shown
    if decision.verdict is Verdict.DENY:
        return Ruling(Fate.DROPPED if decision.rule else Fate.KEPT, decision.reason)
    if why := _objection(facts, shown):
        return Ruling(Fate.DROPPED, why)
    rulings = [_path_ruling(judge, each) for each in facts.placed]
    doubtful = [at for at, ruling in enumerate(rulings) if ruling.fate is not Fate.APPLIED]
    exempt = in_history(doubtful) if doubtful else ()
    waits = [decision.reason] if decision.verdict is Verdict.ASK else []
    for at in (at for at in doubtful if at not in exempt):
        why = f"it records a change to {shown(facts.placed[at].changed.path)}"
        if rulings[at].fate is not Fate.HELD:
            return Ruling(Fate.DROPPED, f"{why}: {rulings[at].reason or 'it is scratch'}")
        waits.append(f"{why}: {rulings[at].reason}")
    waits = [*dict.fromkeys([*(f"it {what}" for what in facts.lost), *waits])]
    return Ruling(Fate.HELD, "; ".join(waits[:8])) if waits else Ruling(Fate.APPLIED)


def _objection(facts: GitFacts, shown: Callable[[str], str]) -> str | None:
    if facts.stuck:
        return f"it changed {shown(facts.stuck[0])} in the index, and that file cannot follow"
    if facts.unveiled:
        return f"it would check out {shown(facts.unveiled[0])}, whose content is withheld"
    for name, (before, after) in facts.progress.items():
        # The user may have begun the operation with such lines.
        if (orders := _ORDERS.get(name)) and _lines(orders, after) - _lines(orders, before):
            return f"it left {name}, with something for git to run when the user continues"
    return None


def _lines(pattern: re.Pattern[str], text: str) -> set[str]:
    return {found[0] for found in pattern.finditer(text)}


def _path_ruling(judge: Judge, placed: Placed) -> Ruling:
    if placed.withheld:
        return Ruling(Fate.DROPPED, "its content is withheld, so git cannot merge or move it")
    return judge.ruling(placed.changed, lambda: False)
