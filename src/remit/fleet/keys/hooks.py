"""Claude Code's hooks. Remit runs none, so it says which of them could have stopped a call."""

import re
from collections.abc import Iterator

from remit.fleet.findings import Findings
from remit.fleet.resolving.names import COUNTERPARTS
from remit.fleet.syntax.table import Value
from remit.policy.builtins import AGENT, built_in
from remit.policy.commands import matches
from remit.policy.grant import Grant
from remit.policy.rules import Rule

_BEFORE_A_CALL = ("PreToolUse", "PermissionRequest")
# These can refuse a prompt, a result or an answer. Any other only observes.
_OBJECTING = ("UserPromptSubmit", "PostToolUse", "Stop", "SubagentStop")
_LIST_OF_NAMES = re.compile(r"[\w\s|,-]*")
_PLAIN_MATCHER = re.compile(r"[\w\s|,*.()^$-]*")


def report_hooks(hooks: Value, name: str, grant: Grant, findings: Findings) -> None:
    for at, tools in ((group.at, _guarded(group, grant)) for group in _groups(hooks)):
        if tools:
            shown = ", ".join(tools)
            message = f"this hook is not run; it could have stopped {name}'s calls of {shown}"
            fix = "write what it blocks as deny or ask rules, then waive this"
            findings.warn("hook-not-run", at, message, fix)


def report_other_hooks(hooks: Value, findings: Findings) -> None:
    events = [event for event in _events(hooks) if event not in _BEFORE_A_CALL]
    if objecting := [event for event in events if event in _OBJECTING]:
        message = f"hooks are not run, and those on {', '.join(objecting)} could have objected"
        findings.warn("ignored-hook", hooks.at, message)
    elif events or not isinstance(hooks.json, dict):
        findings.add("note", "ignored-hook", hooks.at, "hooks are not run")


def guarded_tools(hooks: Value, grant: Grant) -> list[str]:
    """The tools that `grant` may call unasked, and of which one of `hooks` could stop a call."""
    return list(dict.fromkeys(tool for group in _groups(hooks) for tool in _guarded(group, grant)))


def _events(hooks: Value) -> dict[str, Value]:
    found = hooks.entries() if isinstance(hooks.json, dict) else {}
    return {event: value for event, value in found.items() if value.json}


def _groups(hooks: Value) -> Iterator[Value]:
    if hooks.json and not isinstance(hooks.json, dict):
        # What cannot be read may stop any call.
        yield hooks
    for event, value in _events(hooks).items():
        if event in _BEFORE_A_CALL:
            yield from value.items() if isinstance(value.json, list) else [value]


def _guarded(group: Value, grant: Grant) -> list[str]:
    matcher = group.json.get("matcher") if isinstance(group.json, dict) else None
    tools = (*grant.tools, *([AGENT] if grant.delegates else []))
    unasked = (tool for tool in tools if Rule(tool) not in grant.ask)
    return [tool for tool in unasked if not isinstance(matcher, str) or _fits(matcher, tool)]


def _fits(matcher: str, tool: str) -> bool:
    """Whether a hook's matcher may match `tool`. For a regular expression, this errs to yes."""
    if not matcher.strip() or not _PLAIN_MATCHER.fullmatch(matcher):
        return True
    exact = _LIST_OF_NAMES.fullmatch(matcher)
    whole_server = tool.startswith("mcp__") and tool.count("__") == 1
    for part in re.split(r"[|,]", re.sub(r"[\s^$]", "", matcher)):
        if not exact:
            part = re.sub(r"[()]|.?\*|\.", "*", part)
        word = part.strip("*")
        name = built_in(word) or COUNTERPARTS.get(word.lower(), word)
        if name == tool or Rule(tool).names(name):
            return True
        if not exact and matches(f"*{word}*", tool):
            return True
        # Nothing says which tools a whole server has, so any of them might match.
        if not exact and whole_server and not built_in(word):
            start = word.partition("*")[0]
            if not word.startswith("mcp__") or f"{tool}__".startswith(start):
                return True
    return False
