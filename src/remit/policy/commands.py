"""Command scopes, matched against argument vectors. Matching never backtracks."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from remit.policy.patterns import fold
from remit.policy.wrappers import split_assignments, starts

# No argument can hold a NUL, so it stands between words where a space would be ambiguous.
_GAP = "\0"
_TOKEN = re.compile(r"""(\|\|?&?|&&|;)|((?:'[^']*'?|"[^"]*"?|\\.?|(?!&&)[^\s'"\\|;])+)""", re.S)
_QUOTED = re.compile(r"""'([^']*)'?|"([^"]*)"?|\\(.)""", re.S)
_SHORT_FLAGS = re.compile(r"-[a-z0-9]{1,4}")
_MOST_STARTS = 64


class _Scope(NamedTuple):
    """In a word, `*` spans anything, other words too. A last word `*` may also be absent."""

    assignments: tuple[str, ...]
    words: tuple[str, ...]


def problem(scope: str) -> str | None:
    if re.search(r"[: ]\*\s*,\s*[\w.]|^[^\s,]+,\s", scope):
        return "lists several commands; write one rule for each"
    if _GAP in scope or not any(any(part.words) or part.assignments for part in _parse(scope)):
        return "names no command; write one, such as Bash(git diff:*)"
    return None


def allows(scope: str, argv: Sequence[str]) -> bool:
    """The strict match, for allow rules: the same words, in the same order."""
    parts = _parse(scope)
    assignments, words = split_assignments(argv)
    if len(parts) != 1 or not words or any(_GAP in word for word in argv):
        return False
    wanted = parts[0]
    return (
        len(assignments) == len(wanted.assignments)
        and all(map(matches, wanted.assignments, assignments))
        and _spans(wanted.words, words)
        and _stays_in_place(wanted.words[0], words[0])
    )


def catches(scope: str, argv: Sequence[str]) -> bool:
    """The generous match, for deny and ask rules. It holds wherever `allows` does.

    Commands are judged one by one, so a scope such as `curl * | sh` catches its last command.
    """
    if allows(scope, argv):
        return True
    parts = _parse(fold(scope))
    named = [part for part in parts if part.assignments or "".join(part.words).strip("*")]
    if not named:
        return bool(parts)
    wanted, folded = named[-1], [fold(word) for word in argv]
    if not all(any(matches(each, word) for word in folded) for each in wanted.assignments):
        return False
    if not wanted.words:
        return True
    found = [(words, at) for words, at in starts(folded) if _is_program(wanted.words[0], words[at])]
    if wanted.words[0].startswith("*"):
        del found[_MOST_STARTS:]
    return len(found) > _MOST_STARTS or any(_resembles(wanted.words, w[at:]) for w, at in found)


@cache
def _parse(scope: str) -> tuple[_Scope, ...]:
    """Each command of `scope`. A quote that is never closed ends with the scope."""
    parts: list[list[str]] = [[]]
    for operator, word in _TOKEN.findall(scope.removesuffix(":*")):
        if operator:
            parts.append([])
        else:
            parts[-1].append(_QUOTED.sub(lambda match: match[match.lastindex or 0], word))
    if scope.endswith(":*"):
        # In `git commit -m ':*`, the open quote begins a word that the `*` completes. Drop that
        # empty word.
        if parts[-1][-1:] == [""] and scope[-4:-3] == " ":
            parts[-1].pop()
        parts[-1].append("*")
    return tuple(_Scope(*split_assignments(words)) for words in parts if words)


def matches(pattern: str, text: str) -> bool:
    """Whether `text` is `pattern`, in which `*` stands for any text."""
    first, *middle = pattern.split("*")
    if not middle:
        return text == first
    last = middle.pop()
    at, end = len(first), len(text) - len(last)
    if at > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        at = text.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return True


def _spans(pattern: Sequence[str], words: Sequence[str]) -> bool:
    readings = [pattern, pattern[:-1]] if pattern and pattern[-1] == "*" else [pattern]
    return any(each and matches(_GAP.join(each), _GAP.join(words)) for each in readings)


def _stays_in_place(pattern: str, program: str) -> bool:
    """A `*` in the program's name leads neither into a folder nor out of the one that is named."""
    return ("/" in pattern or "/" not in program) and (
        program.split("/").count("..") <= pattern.split("/").count("..")
    )


def _is_program(pattern: str, program: str) -> bool:
    folder, _, name = pattern.rpartition("/")
    if folder and "*" in name:
        return matches("*/" + pattern.removeprefix("./").lstrip("/"), "/" + program)
    # Match only up to the first `*`, since the rest of the pattern may belong to a later word.
    head, star, _ = name.partition("*")
    return matches(head + star, program.rpartition("/")[2])


def _resembles(pattern: Sequence[str], words: Sequence[str]) -> bool:
    """Whether `words` are `pattern`, but for the program's folder and the order of flags."""
    program, *wanted = pattern
    if _spans(pattern, [words[0].rpartition("/")[2], *words[1:]]):
        return True
    if "*" in program.rpartition("/")[2].rstrip("*") and not matches(f"*{program}", words[0]):
        return False
    operands = ["*"] * program.endswith("*") + [word for word in wanted if not _is_flag(word)]
    flags = [word for word in wanted if _is_flag(word)]
    if flags and pattern[-1].endswith("*"):
        operands.append("*")
    return all(_has_flag(flag, words[1:]) for flag in flags) and _has_operands(operands, words[1:])


def _is_flag(word: str) -> bool:
    return word.startswith(("-", "+")) and len(word) > 1


def _has_flag(flag: str, words: Sequence[str]) -> bool:
    if any(matches(flag, word) or matches(flag + "=*", word) for word in words):
        return True
    # `-rf` also matches `-fr` and `-r -f`. A flag of over three letters is taken as one name, as in
    # `find -exec`.
    flag = flag.rstrip("*")
    letters = {letter for word in words if _SHORT_FLAGS.fullmatch(word) for letter in word}
    return len(flag) <= 4 and bool(_SHORT_FLAGS.fullmatch(flag)) and letters.issuperset(flag)


def _has_operands(operands: Sequence[str], words: Sequence[str]) -> bool:
    """Whether `words` are `operands` in order, among flags that may each take one value."""
    end = len(operands)

    def closed(states: set[int]) -> set[int]:
        for state in range(end):
            if state in states and operands[state] == "*":
                states.add(state + 1)
        return states

    states, after_flag = closed({0}), False
    for word in words:
        moved = {state + 1 for state in states if state < end and matches(operands[state], word)}
        for state in states:
            spanning = state > 0 and operands[state - 1].endswith("*")
            if spanning or _is_flag(word) or (after_flag and state < end):
                moved.add(state)
        states, after_flag = closed(moved), _is_flag(word) and "=" not in word
        if not states:
            return False
    return end in states
