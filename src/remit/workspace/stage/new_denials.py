"""Changes can wait for days, and an organisation's ceiling can gain a deny rule meanwhile."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from remit.policy.builtins import WRITE, WRITERS
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import GIT, PathRule
from remit.policy.verdicts import Verdict
from remit.workspace.changes import Change, ChangeError


def denials_of(policy: Policy) -> list[str]:
    return [*map(str, policy.grant.deny)]


def refuse_if_newly_denied(
    policy: Policy, known: Collection[str], changes: Iterable[Change], git: Sequence[str]
) -> None:
    """Raise if a deny rule that was not `known` when these changes were judged covers one.

    A repeat counts as new, since the caller's own rule did not bind a server and a ceiling's does.
    """
    added = Counter(denials_of(policy)) - Counter(known)
    if not (new := tuple(rule for rule in policy.grant.deny if str(rule) in added)):
        return
    if bare := next((rule for rule in new if rule.scope is None and rule.tool in WRITERS), None):
        raise ChangeError(f"a new rule: the rule {bare} denies it")
    bans = Policy(policy.agent, Grant(deny=new), policy.places).writable
    bans = bans._replace(writes=False, allow=(PathRule(WRITE, "//**"),))
    paths = {change.path: _may_be_folder(change) for change in changes}
    for path in (*paths, *_in_git(git, policy.places.workspace)):
        decision = bans.by_rules(path, folder=paths.get(path, False))
        if decision.verdict is Verdict.DENY and decision.rule:
            raise ChangeError(f"a new rule on {policy.places.shown(path)}: {decision.reason}")


def _may_be_folder(change: Change) -> bool:
    """A link counts as one, as it does when a command's changes are first judged."""
    return change.expected == "folder" or stat.S_ISDIR(change.mode) or stat.S_ISLNK(change.mode)


def _in_git(git: Sequence[str], workspace: str) -> Iterator[str]:
    """The paths by which rules bind these changes to repositories."""
    from remit.workspace.git.change import GitChange

    for change in map(GitChange.load, git):
        yield f"{workspace}/{GIT}/HEAD"
        for name in (f"{GIT}/HEAD", *change.paths, *change.after.indexed):
            yield os.path.join(change.repository.top, name)
