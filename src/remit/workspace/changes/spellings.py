"""Where names ignore case, as on a Mac, `button.ts` and `Button.ts` reach one file.

A rename from one to the other is then a deletion and a creation that seem to meet. Whoever works on
such a set of changes has its cursor tell those names apart, as any other disk would.
"""

from collections import defaultdict
from collections.abc import Iterable

from remit.policy.patterns import fold


def contested(paths: Iterable[str]) -> frozenset[str]:
    """The names that `paths` spell in more than one way in the same folder."""
    seen, level = {""}, set(paths)
    while level:
        seen |= level
        level = {path.rpartition("/")[0] for path in level} - seen
    if len(set(map(fold, seen))) == len(seen):
        return frozenset()
    spellings = defaultdict[str, set[str]](set)
    for path in seen:
        spellings[fold(path)].add(path.rpartition("/")[2])
    return frozenset(name for names in spellings.values() if len(names) > 1 for name in names)
