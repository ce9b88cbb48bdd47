"""The lines that open a patch, and name what it does not show. `git apply` passes over them."""

import json
from collections.abc import Iterable

_MOST_NAMED = 200


def left_out(heading: str, names: Iterable[str]) -> str:
    ordered = sorted(set(names))
    if not ordered:
        return ""
    lines = [name if name.isprintable() else json.dumps(name) for name in ordered[:_MOST_NAMED]]
    if more := len(ordered) - len(lines):
        lines.append(f"and {more:,} more")
    return f"# {heading}:\n" + "".join(f"#   {line}\n" for line in lines)
