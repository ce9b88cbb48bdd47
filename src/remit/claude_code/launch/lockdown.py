"""The flags, settings and variables that leave Claude Code no tool but those that Remit serves."""

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from remit.claude_code.launch import relay
from remit.claude_code.launch.servers import SOCKET
from remit.core.errors import RemitError
from remit.core.values import JsonObject

# The server that hears Claude Code's hooks. It lists no tool, so no model is offered one.
HOOKS = "remit"
AGENT_TOOL = "Agent"
# Linux takes no single argument of 128 KiB or more.
LONGEST_ARGUMENT = 131_000
# A call may wait for a person. JavaScript's timers overflow at 24 days.
_WAIT_SECONDS = 20 * 86_400

_EVENTS = {
    "SessionStart": ("session_id", "source"),
    "UserPromptSubmit": ("session_id", "prompt_id", "prompt", "transcript_path"),
    "PreToolUse": ("session_id", "agent_id", "prompt_id", "tool_use_id", "tool_name", "tool_input"),
    "PostToolUseFailure": ("tool_use_id", "error"),
    "PostToolBatch": ("agent_id", "tool_calls"),
    "SubagentStart": ("agent_id", "agent_type"),
    "SubagentStop": ("agent_id", "last_assistant_message"),
    "Stop": ("session_id", "prompt_id", "last_assistant_message"),
    "StopFailure": ("agent_id", "error"),
}
_BLOCKING = ("UserPromptSubmit", "PreToolUse")
# Each of these reads files, starts agents or takes in text, with no call that the gate would see.
_DISABLED = (
    *("ATTACHMENTS", "CLAUDE_MDS", "AUTO_MEMORY", "GIT_INSTRUCTIONS", "BUNDLED_SKILLS", "CRON"),
    *("BACKGROUND_TASKS", "AGENT_VIEW", "WORKFLOWS", "ADVISOR_TOOL", "SUBAGENT_HANDBACK"),
)
VARIABLES = {
    **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in _DISABLED},
    "CLAUDE_CODE_FORK_SUBAGENT": "0",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
    "ENABLE_TOOL_SEARCH": "false",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    # Remit's own limits apply in place of these.
    "MCP_TOOL_TIMEOUT": str(_WAIT_SECONDS * 1000),
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
    "MAX_MCP_OUTPUT_TOKENS": "1000000",
    "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": "100000",
    "CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH": "100",
    "CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS": "1000",
}


@dataclass(frozen=True, slots=True)
class Role:
    """An agent as Claude Code is told of it. `server` serves its tools, if it holds any."""

    name: str
    description: str
    prompt: str
    server: str | None = None
    delegates: Sequence[str] = ()
    model: str | None = None


def agents_json(roles: Sequence[Role], folder: Path) -> str:
    """The first role is the root. At any depth, Claude Code starts only agents that it lists."""
    agents: JsonObject = {}
    for role in roles:
        delegates = [other.name for other in roles[1:]] if role is roles[0] else role.delegates
        tools = [f"{AGENT_TOOL}({', '.join(delegates)})"] if delegates else []
        agent: JsonObject = {"description": role.description, "prompt": role.prompt}
        if role.server:
            tools.append(f"mcp__{role.server}")
            agent["mcpServers"] = [{role.server: _relay(folder, role.server)}]
        if not tools and role is not roles[0]:
            # An empty list gives nothing too, but is described to the root as "All tools".
            tools = agent["disallowedTools"] = [AGENT_TOOL]
        agents[role.name] = agent | {"tools": tools} | ({"model": role.model} if role.model else {})
    return json.dumps(agents, ensure_ascii=False)


def locked_down(
    roles: Sequence[Role], folder: Path, *, prints: bool, greeting: str = ""
) -> list[str]:
    """Flags for Claude Code. Their files go in `folder`, beside the socket.

    `greeting` is shown to the person before the first prompt.
    """
    agents = agents_json(roles, folder)
    if prints:
        agents = _saved(folder / "agents.json", agents)
    elif len(agents.encode()) > LONGEST_ARGUMENT:
        raise RemitError(
            f"these {len(roles)} agents are more than Claude Code takes interactively; "
            "launch a part of the fleet with --agent, or pass -p"
        )
    hooks = {event: [_hook(event, fields)] for event, fields in _EVENTS.items()}
    if greeting:
        # No server is connected yet at the start, so this hook only prints a file.
        file = _saved(folder / "greeting.json", json.dumps({"systemMessage": greeting}))
        show = {"type": "command", "command": f"cat {shlex.quote(file)}"}
        hooks["SessionStart"].append({"matcher": "startup|resume", "hooks": [show]})
    settings = {
        "hooks": hooks,
        "disableSkillShellExecution": True,
        "permissions": {"defaultMode": "default"},
        "crossSessionInbound": "refuse",
    }
    servers = {"mcpServers": {HOOKS: _relay(folder, HOOKS)}}
    return [
        f"--agents={agents}",
        f"--agent={roles[0].name}",
        f"--settings={_saved(folder / 'settings.json', json.dumps(settings))}",
        f"--mcp-config={_saved(folder / 'servers.json', json.dumps(servers))}",
        f"--tools={AGENT_TOOL if roles[1:] else ''}",
        "--setting-sources=",
        "--strict-mcp-config",
        "--no-chrome",
    ]


def verdict(*, allowed: bool, **more: object) -> JsonObject:
    """The answer to a PreToolUse hook."""
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "allow" if allowed else "deny"}
    return {"hookSpecificOutput": decision | more}


def _hook(event: str, fields: Sequence[str]) -> JsonObject:
    hook = {"type": "mcp_tool", "server": HOOKS, "tool": event, "timeout": _WAIT_SECONDS}
    hook["input"] = {field: f"${{{field}}}" for field in fields}
    # Otherwise a hook that fails lets the call through.
    hook |= {"onFailure": "block"} if event in _BLOCKING else {}
    only = {"PostToolUseFailure": AGENT_TOOL, "SessionStart": "clear|compact"}.get(event)
    return {"hooks": [hook]} | ({"matcher": only} if only else {})


def _relay(folder: Path, server: str) -> JsonObject:
    arguments = ["-I", "-S", relay.__file__, str(folder / SOCKET), server]
    return {"command": sys.executable, "args": arguments}


def _saved(path: Path, text: str) -> str:
    path.write_text(text, encoding="utf-8")
    return str(path)
