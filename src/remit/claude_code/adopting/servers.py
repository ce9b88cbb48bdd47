"""The servers of .mcp.json as `[mcp.NAME]` tables."""

import os
import re
import shutil
import stat
from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from remit.claude_code.adopting.draft import Draft
from remit.core.masks import is_key
from remit.core.text import counted
from remit.core.values import JsonObject, as_text
from remit.fleet.findings import Findings, Invalid, quoted
from remit.fleet.keys.servers import SERVER_NAME, read_server
from remit.fleet.layout import CONFIG
from remit.fleet.syntax.documents import read_json
from remit.fleet.syntax.table import Value
from remit.policy.builtins import READ

MCP_JSON = ".mcp.json"
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_BEARER = re.compile(r"(?i:bearer)\s+\$\{(?:env:)?(\w+)\}")
_HERE = ("CLAUDE_PROJECT_DIR", "PWD", "workspaceFolder")
_LIKELY_KEY = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"([\w-]+)=([^&\s]+)")
_DOWNLOADERS = ("npx", "bunx", "uvx", "pipx", "pnpx", "docker")


class _Server(NamedTuple):
    """`passed` are the user's variables that it gets. `notes` are what the user must still do.

    `headers` gives the variable that fills each header.
    """

    keys: dict[str, str | list[str]]
    env: dict[str, str]
    passed: list[str]
    notes: list[str]
    headers: dict[str, str]


def hide_copy(project: Path, draft: Draft) -> None:
    """.mcp.json often holds keys, so give remit.toml its permissions, and hide it from agents."""
    if os.path.isfile(project / MCP_JSON):
        draft.mode &= os.stat(project / MCP_JSON).st_mode | stat.S_IWUSR
        draft.comment(f"This file repeats {MCP_JSON}, with any key that is written there.")
        draft.set("deny", [f"{READ}({CONFIG})"])


def write_servers(project: Path, held: Collection[str], draft: Draft) -> None:
    """Raises Invalid if .mcp.json cannot be read. Each server that is left out is named.

    `held` are the names of the servers that some agent lists.
    """
    if not os.path.lexists(project / MCP_JSON):
        return
    servers = _listed_in(read_json(project / MCP_JSON).entries())
    if idle := [quoted(name) for name in servers if name not in held]:
        draft.choices.append(f"no server that no agent lists: {', '.join(idle)}")
    written, noted, keys = [], [], list[str]()
    for name in filter(held.__contains__, servers):
        try:
            server = _server(name, servers[name], project)
        except Invalid as invalid:
            draft.comment(f"The server {quoted(name)} is left out: {invalid.finding}.")
            draft.choices.append(f"left out: the server {quoted(name)}; {invalid.finding.message}")
            continue
        obstacle = _obstacle(server, project)
        _write(name, server, obstacle, draft)
        keys += _likely_keys(server)
        if obstacle:
            draft.choices.append(f"commented out: the server {quoted(name)}, since {obstacle}")
        else:
            written.append(name)
            noted += [name] * bool(server.notes)
    if written:
        choice = f"{counted(len(written), 'server')}: {', '.join(written)}. "
        choice += "Only an agent that lists one can use it, and each call needs approval"
        draft.choices.append(choice + f". Read the comments on {', '.join(noted)}" * bool(noted))
    if keys:
        names = ", ".join(dict.fromkeys(keys))
        draft.choices.append(f"copied from {MCP_JSON}: {names}. If one is secret, do not commit it")


def _listed_in(top: dict[str, Value]) -> dict[str, Value]:
    """Editors put the servers under `mcpServers` or `servers`, and plugins at the very top."""
    if listed := top.get("mcpServers") or top.get("servers"):
        return listed.entries() if listed.json else {}
    return {name: value for name, value in top.items() if isinstance(value.json, dict)}


def _obstacle(server: _Server, project: Path) -> str | None:
    """Why it cannot start here. A granted server that does not start would stop every run."""
    if "command" not in server.keys:
        return None
    program = server.keys["command"][0]
    if os.path.basename(program) in _DOWNLOADERS:
        return f"{program} cannot download it in the sandbox: install it, and name its program"
    path = project / os.path.expanduser(program) if "/" in program else program
    return None if shutil.which(path) else f"{quoted(program)} is not installed"


def _likely_keys(server: _Server) -> list[str]:
    return [name for name, text in server.env.items() if text and _LIKELY_KEY.search(name)]


def _server(name: str, value: Value, project: Path) -> _Server:
    if not SERVER_NAME.fullmatch(name):
        raise Invalid("bad-value", value.at, "its name may hold only letters, digits, - and _")
    keys = value.entries()
    server = _at_a_url(keys) if "url" in keys else _started(value, keys)
    command = server.keys.get("command") or [as_text(server.keys["url"])]
    if any(map(_holds_key, ["", *command], command)):
        raise Invalid("bad-value", value.at, "its url or an argument holds a key; use a variable")
    table: JsonObject = {**server.keys, **({"env": server.env} if server.env else {})}
    table |= {"sandbox": {"env": server.passed}} if server.passed else {}
    table |= {"headers_env": server.headers} if server.headers else {}
    findings = Findings()
    read_server(Value(table, value.at, path=("mcp", name)), project, findings)
    for flaw in findings.all:
        raise Invalid("bad-value", flaw.at, flaw.message)
    return server


def _holds_key(flag: str, word: str) -> bool:
    """As in `--api-key KEY`, `TOKEN=KEY`, `?token=KEY` or a URL with a password."""
    pairs = [(flag if flag.startswith("-") else "", word), *_ASSIGNMENT.findall(word)]
    return any(is_key(name.replace("-", "_"), text) for name, text in pairs)


def _at_a_url(keys: dict[str, Value]) -> _Server:
    if "type" in keys and keys["type"].json in ("sse", "ws"):
        raise Invalid("bad-value", keys["type"].at, "Remit speaks only stdio and streamable HTTP")
    server = _Server({"url": _expanded(keys["url"])}, {}, [], [], {})
    headers = keys["headers"].entries() if "headers" in keys and keys["headers"].json else {}
    for header, value in headers.items():
        text = as_text(value.json).strip()
        if header.lower() == "authorization" and (bearer := _BEARER.fullmatch(text)):
            server.keys["token_env"] = bearer[1]
        elif variable := _VARIABLE.fullmatch(text):
            server.headers[header] = variable[1]
        else:
            server.notes.append(f"Its header {header} is not sent; name a variable in headers_env.")
    return server


def _started(value: Value, keys: dict[str, Value]) -> _Server:
    if "command" not in keys or keys["command"].json is None:
        raise Invalid("bad-value", value.at, "it has neither a command nor a url")
    arguments = keys["args"].items() if "args" in keys and keys["args"].json else []
    command = [_expanded(word) for word in (keys["command"], *arguments)]
    server = _Server({"command": command}, {}, [], [], {})
    for name, given in (
        keys["env"].entries() if "env" in keys and keys["env"].json else {}
    ).items():
        text = as_text(given.json)
        if any(not _has_value(match) for match in _VARIABLE.finditer(text)):
            server.passed.append(name)
            if text not in (f"${{{name}}}", f"${{env:{name}}}"):
                server.notes.append(f"Set {name} to {text} in your environment.")
        elif is_key(name, _expanded(given)):
            # remit.toml is meant to be committed, and a .mcp.json with keys in it is not.
            server.passed.append(name)
            server.notes.append(f"Set {name} in your environment; a key is not copied here.")
        else:
            server.env[name] = _expanded(given)
    for name in _likely_keys(server):
        server.notes.append(f"If {name} is a secret, move it to sandbox.env and your shell.")
    return server


def _has_value(variable: re.Match[str]) -> bool:
    return variable[1] in _HERE or variable[2] is not None


def _expanded(value: Value) -> str:
    """The user's own variables are never read, so none of their values reaches the file."""

    def replacement(variable: re.Match[str]) -> str:
        if not _has_value(variable):
            raise Invalid("bad-value", value.at, f"remit.toml cannot hold {variable[0]}")
        return "." if variable[1] in _HERE else variable[2]

    return _VARIABLE.sub(replacement, as_text(value.json))


def _write(name: str, server: _Server, obstacle: str | None, draft: Draft) -> None:
    said = [f"From {MCP_JSON}; agents hold it as mcp__{name}."]
    said += [f"It is commented out, since {obstacle}."] * bool(obstacle)
    said += ["It has no network until you list its hosts."] * ("command" in server.keys)
    draft.comment(" ".join([*said, *server.notes]))
    sandbox = {"env": server.passed, "network": []} if "command" in server.keys else {}
    tables: JsonObject = {"sandbox": sandbox, "env": server.env, "headers_env": server.headers}
    with draft.commented_out() if obstacle else nullcontext():
        draft.table("mcp", name)
        for key, value in server.keys.items():
            draft.set(key, value)
        for part in filter(tables.get, tables):
            draft.table("mcp", name, part)
            for key, value in tables[part].items():
                draft.set(key, value)
