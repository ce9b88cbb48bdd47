"""Where names ignore case, as on a Mac, `button.ts` and `Button.ts` reach one file.

A rename from one to the other is then a deletion and a creation that seem to meet. Whoever works on
such a set of changes has its cursor tell those names apart, as any other disk would.
"""

from collections import defaultdict
from collections.abc import Iterable

from remit.policy.patterns import fold


def contested(paths: Iterable[str]) -> frozenset[str]:
    """The names that `paths` spell in more than one way in the same folder."""
    spellings, seen = defaultdict[str, set[str]](set), {""}
    for path in paths:
        while path not in seen:
            seen.add(path)
            folded, (path, _, name) = fold(path), path.rpartition("/")
            spellings[folded].add(name)
    return frozenset(name for names in spellings.values() if len(names) > 1 for name in names)
