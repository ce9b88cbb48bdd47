"""From a policy to the profile of the file tools' worker."""

import os
from collections.abc import Iterable

from remit.policy.builtins import FILE_TOOLS
from remit.policy.decision import Policy
from remit.sandbox import system
from remit.sandbox.profile import Node, Profile
from remit.workspace.view.scopes import top_of


def worker_profile(policy: Policy, own: Iterable[str]) -> Profile:
    """The gate judges each path, so whole folders are enough. The worker changes nothing.

    `own` are Remit's folders that it needs. The profile does not change as files come and go.
    """
    state, granted = policy.places.state, []
    for tool in filter(policy.grant.holds, FILE_TOOLS):
        paths = policy.paths(tool)
        for rule in paths.allow:
            top = top_of(paths, rule)
            while not os.path.isdir(top) or os.path.realpath(top) != top:
                top = os.path.dirname(top)
            granted.append(top)
    links = [tree for tree in system.system_trees() if tree.link is not None]
    software = [tree.path for tree in system.system_trees() if tree.link is None]
    folders = system.outermost([*software, *system.package_folders(), *granted])
    trees = [*(() if "/" in folders else links), *(Node(path, "read") for path in folders)]
    trees += [Node(path, "read") for path in own if granted]
    unseen = (state,) if os.path.isdir(state) else ()
    unchanging = frozenset(software).difference(granted)
    return Profile("/", (*trees,), trusted=True, unseen=unseen, software=unchanging)
