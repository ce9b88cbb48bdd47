"""What a person needs to know of a waiting call besides its arguments, for every face."""

import io
import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from remit.core.values import JsonObject
from remit.journal.approvals import Approval
from remit.journal.history import chain_of
from remit.journal.journal import Journal
from remit.journal.writes import delegation_of

# Comparing takes quadratic time at worst. Longer texts are shown as wholly replaced.
_MOST_COMPARED_LINES = 2000
_FRAGMENT = "lines are counted from the start of the replaced text"


class Review(NamedTuple):
    """With `on_copy`, the call works on a private copy of `workspace`.

    `patch` is in git's format. With `is_fragment` it covers only the text that an Edit replaces,
    so its line numbers are not the file's.
    """

    workspace: str
    on_copy: bool
    patch: str | None
    is_fragment: bool

    @property
    def place(self) -> str:
        return f"a private copy of {self.workspace}" if self.on_copy else self.workspace


def review_of(journal: Journal, approval: Approval) -> Review:
    """Blocks."""
    chain = chain_of(journal, approval.run, delegation_of(approval.asked.id))
    workspace, on_copy = chain[-1].workspace, any(began.copy for began in chain)
    if approval.asked.patch is not None or approval.tool != "Edit":
        return Review(workspace, on_copy, approval.asked.patch, is_fragment=False)
    # Such an approval covers its arguments, whatever else the file holds by then.
    return Review(workspace, on_copy, edit_patch(approval.arguments, workspace), is_fragment=True)


def edit_patch(arguments: JsonObject, workspace: str) -> str:
    """A patch of only the text that an Edit replaces."""
    path, old, new = (arguments[key] for key in ("file_path", "old_string", "new_string"))
    return _replacement(path.removeprefix(workspace + "/").lstrip("/"), old, new)


def options_of(question: Approval) -> list[str]:
    return list(question.arguments.get("options") or ()) if question.is_question else []


def meant(question: Approval, typed: str) -> str:
    """A number stands for that option, unless it is an option itself."""
    options = options_of(question)
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    return typed if typed.strip() in options else numbered.get(typed.strip(), typed)


def _replacement(name: str, old: str, new: str) -> str:
    # If only one text ends in a newline, the other shows one line less.
    ending = "" if old.endswith("\n") and new.endswith("\n") else "\n"
    before, after = (io.StringIO(text + ending, newline="\n").readlines() for text in (old, new))
    a, b = (_quoted(f"{side}/{name}") for side in "ab")
    header = f"diff --git {a} {b}\n--- {a}\n+++ {b}\n"
    hunk = f"@@ -1,{len(before)} +1,{len(after)} @@ {_FRAGMENT}\n"
    return header + hunk + "".join(_lines(before, after))


def _quoted(name: str) -> str:
    """So that a name cannot pass for lines of the patch."""
    quoted = json.dumps(name, ensure_ascii=False)
    return name if quoted[1:-1] == name else quoted


def _lines(before: list[str], after: list[str]) -> Iterator[str]:
    steps = [("replace", 0, len(before), 0, len(after))]
    if len(before) + len(after) <= _MOST_COMPARED_LINES:
        steps = list(SequenceMatcher(None, before, after).get_opcodes())
    for step, old_start, old_end, new_start, new_end in steps:
        if step == "equal":
            yield from (" " + line for line in before[old_start:old_end])
        else:
            yield from ("-" + line for line in before[old_start:old_end])
            yield from ("+" + line for line in after[new_start:new_end])
