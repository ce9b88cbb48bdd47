"""What Claude Code's tools can cause."""

import re
from fnmatch import fnmatchcase

from remit.core.values import Effect
from remit.fleet.syntax.entries import WrittenRule
from remit.policy.builtins import AGENT, BASH

ALL_MCP = "mcp__*"
# Nothing confines a terminal, and nothing declares what an MCP tool does.
ANYTHING = frozenset(Effect) - {Effect.STATE}
TERMINALS = (BASH, "PowerShell", "Monitor")
# A skill or a workflow may start a subagent of its own.
DELEGATING = (AGENT, "Workflow", "Skill")
BUILT_IN_AGENTS = (
    *("general-purpose", "claude", "Explore", "Plan", "statusline-setup", "claude-code-guide"),
    "fork",
)
# Names that are still common in files, and give nothing.
RETIRED = ("LS", "MultiEdit", "NotebookRead", "BashOutput", "TodoRead", "SlashCommand")

_KINDS = {
    Effect.READ: ("Read", "Grep", "Glob", "LSP"),
    Effect.WRITE: ("Write", "Edit", "NotebookEdit", "EnterWorktree", "ExitWorktree"),
    Effect.FETCH: ("WebFetch", "WebSearch", "ListMcpResourcesTool", "ReadMcpResourceTool"),
    Effect.SEND: (
        *("Artifact", "PushNotification", "RemoteTrigger", "SendUserFile"),
        "ShareOnboardingGuide",
    ),
    Effect.STATE: (
        *("TodoWrite", "TaskCreate", "TaskUpdate", "TaskStop", "SendMessage", "CronCreate"),
        *("CronDelete", "ScheduleWakeup", "ReportFindings"),
    ),
}
_HARMLESS = (
    *("AskUserQuestion", "CronList", "EndConversation", "EnterPlanMode", "ExitPlanMode"),
    *("ListAgents", "TaskGet", "TaskList", "TaskOutput", "ToolSearch", "WaitForMcpServers"),
)
EFFECTS: dict[str, frozenset[Effect]] = {
    **{tool: frozenset({effect}) for effect, tools in _KINDS.items() for tool in tools},
    **dict.fromkeys(TERMINALS, ANYTHING),
    **dict.fromkeys((*DELEGATING, *_HARMLESS), frozenset()),
}
EVERY_TOOL = (*EFFECTS, ALL_MCP)
_RENAMED = {"Task": AGENT, "KillShell": "TaskStop", "KillBash": "TaskStop"}
_RULE = re.compile(r"([^()]+)(?:\((.*)\))?", re.DOTALL)


def parts_of(entry: WrittenRule) -> tuple[str, str | None]:
    """The name and the scope of a rule. One that is malformed is all name, and so names nothing."""
    match = _RULE.fullmatch(entry.text)
    return (match[1], match[2]) if match else (entry.text, None)


def named(name: str) -> str | None:
    """The tool that `name` means. Letter case counts."""
    if name.startswith("mcp__"):
        return name if name == ALL_MCP else name.removesuffix("__*")
    return _RENAMED.get(name) or (name if name in EFFECTS else None)


def takes_in(rule: str, tool: str) -> bool:
    """Whether the bare `rule` is about all of `tool`."""
    if rule == ALL_MCP:
        return tool.startswith("mcp__")
    if rule.startswith("mcp__"):
        return tool == rule or tool.startswith(rule + "__")
    return tool == rule or (rule, tool) == (BASH, "Monitor")


def matching(pattern: str) -> list[str]:
    """The tools that a name with a `*` stands for in a settings file."""
    return [tool for tool in EVERY_TOOL if fnmatchcase(tool, re.sub(r"[?\[]", "\0", pattern))]
