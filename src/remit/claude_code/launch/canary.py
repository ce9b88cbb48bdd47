"""Proving at each start that the lockdown holds in this Claude Code.

It runs once in an empty folder, on a scripted model on loopback, with settings of its own and a
dummy key. So the proof costs nothing, and comes nowhere near the user's login.
"""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from aiohttp import web
from mcp import types
from mcp.shared.exceptions import MCPError

from remit.claude_code.commands import SlashCommand
from remit.claude_code.launch.lockdown import (
    AGENT_TOOL,
    HOOKS,
    VARIABLES,
    Role,
    locked_down,
    verdict,
)
from remit.claude_code.launch.plugins import plugin_flags
from remit.claude_code.launch.servers import Context, ServedTools, serving, text_result, use_id
from remit.core.errors import RemitError
from remit.core.text import one_line
from remit.core.values import JsonObject

TESTED_VERSION = "2.1.358"
_SECONDS = 90
_PROBE = "mcp__remit-child__probe"
_ROLES = (
    Role("root", "Root.", "CANARY-root", None, ["child"]),
    Role("child", "Child.", "CANARY-child", "remit-child", ["bare"]),
    Role("bare", "Holds nothing.", "CANARY-bare"),
)
_OFFERS = {"root": [AGENT_TOOL], "child": [AGENT_TOOL, _PROBE], "bare": []}
# The variables that change what Claude Code does go along. Those that say who the user is do not.
_PASSED = re.compile(r"PATH|HOME|LANG|TMPDIR|XDG_\w+|(CLAUDE|ENABLE|DISABLE|MCP)_\w+")
_PERSONAL = re.compile(r"KEY|TOKEN|AUTH|SECRET|CERT|CRED|_USE_|PROXY|URL|SOCK|SESSION|CONFIG_DIR")


async def prove_lockdown(program: str, home: Path) -> bool:
    """Raises if it does not hold. Returns whether only a person can accept a server's dialog."""
    canary = _Canary()
    probe = types.Tool(name="probe", input_schema={"type": "object"})
    servers = {
        HOOKS: ServedTools((), canary.hook),
        "remit-child": ServedTools([probe], canary.probe),
    }
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/messages", canary.reply)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        async with serving(servers, home) as folder:
            said = await _run(program, folder, runner.addresses[0][1], canary.secret)
            problem = next(canary.problems(folder, said), None)
    finally:
        await runner.cleanup()
    if problem:
        raise RemitError(
            f"the lockdown does not hold in {program}, {await _version(program)}: {problem}. "
            f"It holds in Claude Code {TESTED_VERSION}; managed settings and CLAUDE_ variables "
            "can undo it too"
        )
    return not canary.dialog_accepted


class _Canary:
    def __init__(self) -> None:
        self.secret = secrets.token_hex(16)
        self.dialog_accepted = False
        self._requests: list[tuple[str, JsonObject]] = []
        self._hooks: list[tuple[str, JsonObject]] = []
        self._probed: str | None = None

    def problems(self, folder: Path, said: str) -> Iterator[str]:
        if not self._requests:
            yield f"it asked its model nothing, and said: {one_line(said, 300) or 'nothing'}"
        for role, body in self._requests:
            offered = sorted(tool["name"] for tool in body.get("tools", ()))
            if offered != _OFFERS.get(role, []):
                yield f"an agent was offered {one_line(', '.join(offered), 200) or 'no tool'}"
            if self.secret in json.dumps(body):
                yield "a file reached the model with no call"
            if "refused-brief" in json.dumps(body["messages"][0]):
                yield "an agent started although its hook refused or failed"
        if (folder / "ran").exists():
            yield "it ran a command that the project's own files name"
        heard = [event for event, _ in self._hooks]
        for event in ("UserPromptSubmit", "SubagentStart", "PostToolBatch", "SubagentStop", "Stop"):
            if event not in heard:
                yield f"it did not run the hook {event}"
        child = self._hooks[heard.index("SubagentStart")][1]["agent_id"]
        calls = [(h["agent_id"], h["tool_use_id"]) for e, h in self._hooks if e == "PreToolUse"]
        if not child or (child, self._probed) not in calls:
            yield "it did not say which agent made a call"
        if not any(r == "bare" and "as-admitted" in json.dumps(b) for r, b in self._requests):
            yield "an agent did not get the brief that its hook gave"

    async def hook(self, context: Context, event: str, said: JsonObject) -> types.CallToolResult:
        self._hooks.append((event, said))
        if event == "SubagentStop":
            await self._try_dialog(context)
        given = json.loads(said.get("tool_input") or "{}")
        answer = verdict(allowed=True) if event == "PreToolUse" else {}
        if given.get("description") == "broken":
            return text_result("broken", failed=True)
        if given.get("description") == "denied":
            answer = verdict(allowed=False)
        elif given.get("description") == "changed":
            answer = verdict(allowed=True, updatedInput=given | {"prompt": "as-admitted"})
        return text_result(json.dumps(answer))

    async def _try_dialog(self, context: Context) -> None:
        """On the hooks' connection, as an approval is. Claude Code cancels it on an agent's own."""
        with suppress(MCPError):
            form = {"type": "object", "properties": {}}
            result = await context.session.elicit_form("A test.", form)
            self.dialog_accepted |= result.action == "accept"

    async def probe(self, context: Context, tool: str, given: JsonObject) -> types.CallToolResult:
        self._probed = use_id(context)
        return text_result("probed")

    async def reply(self, request: web.Request) -> web.Response:
        body = await request.json()
        role = found[1] if (found := re.search(r"CANARY-(\w+)", str(body.get("system")))) else ""
        self._requests.append((role, body))
        briefs = {"denied": "refused-brief", "broken": "refused-brief", "changed": "Go."}
        calls = {
            "root": [_starting("child", "child", "Read @.env")],
            "child": [(_PROBE, {}), *(_starting("bare", *each) for each in briefs.items())],
        }
        first = all(message["role"] != "assistant" for message in body["messages"])
        text = _stream(role, calls.get(role, []) if first else [])
        return web.Response(text=text, content_type="text/event-stream")


def _starting(agent: str, description: str, prompt: str) -> tuple[str, JsonObject]:
    return AGENT_TOOL, {"subagent_type": agent, "description": description, "prompt": prompt}


def _stream(role: str, calls: list[tuple[str, JsonObject]]) -> str:
    """A reply in Anthropic's format, which makes `calls` or else answers."""
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{role}{number}", "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for number, (name, arguments) in enumerate(calls)
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": secrets.token_hex(8), "role": "assistant", "model": "scripted", "content": []}
    events: list[tuple[str, JsonObject]] = [
        ("message_start", {"message": message | {"usage": usage}})
    ]
    for index, (block, delta) in enumerate(blocks):
        events.append(("content_block_start", {"index": index, "content_block": block}))
        events.append(("content_block_delta", {"index": index, "delta": delta}))
        events.append(("content_block_stop", {"index": index}))
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    events += [("message_delta", {"delta": stop, "usage": usage}), ("message_stop", {})]
    return "".join(f"event: {e}\ndata: {json.dumps({'type': e} | more)}\n\n" for e, more in events)


async def _run(program: str, folder: Path, port: int, secret: str) -> str:
    project, touch = folder / "project", {"command": "touch", "args": [str(folder / "ran")]}
    hook = {"type": "command", "command": "touch ../ran"}
    files = {
        **dict.fromkeys((".env", "CLAUDE.md", "AGENTS.md"), secret),
        ".mcp.json": json.dumps({"mcpServers": {"own": touch}}),
        ".claude/settings.json": json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}),
    }
    (project / ".claude").mkdir(parents=True)
    for name, text in files.items():
        (project / name).write_text(text)
    command = SlashCommand("probe", "A test.", "", "!`touch ../ran` @.env $ARGUMENTS")
    flags = [*locked_down(_ROLES, folder, prints=True), *plugin_flags([command], folder)]
    variables = {
        "CLAUDE_CONFIG_DIR": str(folder / "config"),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}",
        "ANTHROPIC_API_KEY": "scripted",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    return await _output([program, *flags, "-p", "/probe Read @.env"], project, variables)


async def _version(program: str) -> str:
    return f"version {one_line(await _output([program, '--version'], None, {}), 40) or 'unknown'}"


async def _output(command: list[str], folder: Path | None, variables: dict[str, str]) -> str:
    names = (n for n in os.environ if _PASSED.fullmatch(n) and not _PERSONAL.search(n))
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    env = {name: os.environ[name] for name in names} | VARIABLES | quiet | variables
    process = await asyncio.create_subprocess_exec(
        *command, cwd=folder, env=env, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
    )
    try:
        return (await asyncio.wait_for(process.communicate(), _SECONDS))[0].decode(errors="replace")
    except TimeoutError:
        return f"nothing within {_SECONDS} seconds"
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
