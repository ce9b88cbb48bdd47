"""From a view to the profile of the process that works on it."""

import os
from collections.abc import Iterator, Sequence

from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.policy.patterns import below
from remit.sandbox.profile import TMP, Node, Profile
from remit.workspace.stage.layers import names_in
from remit.workspace.stage.view import View
from remit.workspace.view.scopes import command_reading, ways_to

# A read-only folder that would take more mounts than this is put on the stage instead.
_MOST_ENTRIES = 100


def mounted(policy: Policy, view: View, temp: str, own: Sequence[Node]) -> Profile:
    """For a backend that puts each area at its own path. The areas themselves are not in it yet.

    `own` are Remit's own read-only paths. They stay the real ones even inside an area.
    """
    outside = [_outside(tree, view) for tree in view.found.trees if not view.holds(tree.path)]
    data = [tree.path for tree in outside if tree.path not in view.programs]
    shows_tmp = any(path == "/" or below(path, TMP) is not None for path in data)
    placed = () if shows_tmp or view.holds(TMP) else ((TMP, temp),)
    return _profile(policy, view, temp, [*outside, *own])._replace(
        placed=placed, software=view.programs
    )


def relocated(policy: Policy, view: View, temp: str, own: Sequence[Node], prefix: str) -> Profile:
    """For a backend that cannot mount, and so shows a mirror at `prefix`."""
    workspace = policy.places.workspace
    trees = [tree for tree in view.found.trees if below(tree.path, workspace) is None]
    profile = _profile(policy, view, temp, [*trees, *own, Node(prefix, "write")])
    folder = temp if profile.folder == temp else prefix + profile.folder
    return profile._replace(folder=folder)


def _profile(policy: Policy, view: View, temp: str, trees: Sequence[Node]) -> Profile:
    works_there = policy.grant.holds(BASH) or command_reading(policy).allow
    return Profile(
        folder=policy.places.workspace if works_there else temp,
        trees=(*trees, Node(temp, "write")),
    )


def _outside(node: Node, view: View) -> Node:
    """`node` without the content of the areas, which are mounted over it."""
    if node.path in view.areas:
        return node if node.hidden else Node(node.path, "none")
    if node.children is None or not any(below(area, node.path) for area in view.areas):
        return node
    return node._replace(children=tuple(_outside(child, view) for child in node.children))


def crowded(view: View, fixed: Sequence[str]) -> Iterator[str]:
    """The read-only folders in which hiding a file would take a mount for each of the others."""
    nodes = [tree for tree in view.found.trees if tree.children and not view.holds(tree.path)]
    avoided = ways_to([*fixed, *view.areas, *view.programs]) if nodes else {}
    for node in nodes:
        if node.children is None or view.holds(node.path):
            continue
        if node.path in avoided:
            nodes += node.children
        elif sum(1 for _ in node.walk()) > _MOST_ENTRIES:
            yield node.path


def neighbours(view: View) -> Iterator[str]:
    """What may be read outside the areas, and so must be found by a relative path too."""
    ways = ways_to(view.areas)
    nodes = list(view.found.trees)
    for node in nodes:
        if node.path not in ways:
            yield from () if node.hidden else (node.path,)
        elif node.children is None:
            yield from (os.path.join(node.path, name) for name in names_in(node.path))
        else:
            nodes += node.children
