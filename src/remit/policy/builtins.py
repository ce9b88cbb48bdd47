"""The one table of the built-in tools."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from remit.core.values import Effect, Label

READ, GREP, GLOB, WRITE, EDIT = "Read", "Grep", "Glob", "Write", "Edit"
BASH, WEB_FETCH, WEB_SEARCH = "Bash", "WebFetch", "WebSearch"
ASK_USER_QUESTION, SKILL, MEMORY = "AskUserQuestion", "Skill", "Memory"
# No tool has this name. Its rules name the agents to which an agent may delegate.
AGENT = "Agent"

ScopeKind: TypeAlias = Literal["path", "command", "host", "skill"]


class Builtin(NamedTuple):
    """`scope` is what a rule's scope names, if it may have one. Its results carry `labels`."""

    scope: ScopeKind | None
    effects: frozenset[Effect]
    labels: frozenset[Label]


def _row(scope: ScopeKind | None, effects: list[Effect], *labels: Label) -> Builtin:
    return Builtin(scope, frozenset(effects), frozenset(labels))


BUILTINS: Mapping[str, Builtin] = {
    READ: _row("path", [Effect.READ], *Label),
    GREP: _row("path", [Effect.READ], *Label),
    GLOB: _row("path", [Effect.READ], *Label),
    WRITE: _row("path", [Effect.WRITE]),
    # Edit's results carry labels, because whether it succeeds reveals what the file holds.
    EDIT: _row("path", [Effect.WRITE], *Label),
    # The rest of a grant can add to these effects: see `Grant.declaration`.
    BASH: _row("command", [Effect.READ, Effect.EXECUTE], *Label),
    WEB_FETCH: _row("host", [Effect.FETCH], Label.UNTRUSTED),
    WEB_SEARCH: _row(None, [Effect.FETCH], Label.UNTRUSTED),
    ASK_USER_QUESTION: _row(None, []),
    SKILL: _row("skill", []),
    MEMORY: _row(None, [Effect.STATE]),
}

READERS = (READ, GREP, GLOB)
WRITERS = (WRITE, EDIT)
FILE_TOOLS = (*READERS, *WRITERS)
# What `tools: *` means. It never grows, so that an upgrade cannot widen a grant.
STAR = (*FILE_TOOLS, BASH, WEB_FETCH, WEB_SEARCH)
# These came with format 2 of remit.lock. An older lock withholds them.
SINCE_LOCK_2 = (ASK_USER_QUESTION, SKILL, MEMORY)
# Letter case is forgiven, except where a fleet may well have a Python tool of that name.
_BY_CASE = {name.lower(): name for name in (*STAR, ASK_USER_QUESTION, AGENT)} | {"task": AGENT}


def built_in(name: str) -> str | None:
    """The built-in tool, or AGENT, that `name` stands for."""
    return name if name in BUILTINS else _BY_CASE.get(name.lower())
