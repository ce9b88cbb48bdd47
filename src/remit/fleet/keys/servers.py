"""The `[mcp.NAME]` tables of remit.toml."""

import re
from dataclasses import replace
from pathlib import Path

from remit.fleet.findings import Findings, Invalid, quoted
from remit.fleet.keys.declaration import DECLARATION_KEYS, declare
from remit.fleet.keys.sandbox import located, paths, read_sandbox, variable
from remit.fleet.syntax.table import Table, Value, require
from remit.fleet.values import McpServer
from remit.policy.grant import Declaration, SandboxGrant

# Two underscores separate the server from the tool in a rule.
SERVER_NAME = re.compile(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*")
_URL = re.compile(r"https?://[^\s/]+\S*", re.IGNORECASE)
_KEYS = ("command", "url", "token_env", "headers_env", "env", "sandbox", "tools")
_HEADER = re.compile(r"[A-Za-z0-9_-]+")
_PROTOCOLS_HEADER = re.compile(r"host|connection|accept.*|content-.*|transfer-.*|mcp-.*", re.I)


def read_server(value: Value, folder: Path, findings: Findings) -> McpServer:
    name = str(value.path[-1])
    if not SERVER_NAME.fullmatch(name):
        fix = "use letters, digits, hyphens and single underscores"
        raise Invalid("bad-value", value.at, f"{quoted(name)} cannot name an MCP server", fix)
    table = Table.of(value, _KEYS, findings)
    _check_transport(value, table)
    sandbox = table.entries.get("sandbox")
    additions = sandbox.entries() if sandbox and isinstance(sandbox.json, dict) else {}
    return McpServer(
        name=name,
        at=value.at,
        folder=folder,
        command=table.get("command", _command, ()),
        url=table.get("url", _url, None),
        token_env=table.get("token_env", variable, None),
        sandbox=table.get("sandbox", lambda v: read_sandbox(v, findings, "write"), SandboxGrant()),
        write=Table(additions, findings).get("write", paths, ()),
        env=table.each("env", _literal),
        headers_env=table.each("headers_env", lambda v: _header(v, "token_env" in table.entries)),
        tools=table.each("tools", lambda v: _declaration(v, findings)),
    )


def _check_transport(value: Value, table: Table) -> None:
    keys = table.entries
    if ("command" in keys) == ("url" in keys):
        table.findings.error("bad-value", value.at, f"{value.name} needs either command or url")
    elif "url" in keys and "sandbox" in keys:
        message = "a server at a url runs elsewhere, so no sandbox can hold it"
        table.findings.error("bad-value", keys["sandbox"].at, message, "remove sandbox")
    elif "url" in keys and "env" in keys:
        message = "a server at a url runs elsewhere, so it takes no environment"
        table.findings.error("bad-value", keys["env"].at, message, "for a token, write token_env")
    elif "command" in keys:
        fix = "give a command its variables with sandbox = { env = [...] }"
        for key in (key for key in ("token_env", "headers_env") if key in keys):
            table.findings.error("bad-value", keys[key].at, f"{key} is for a url", fix)


def _header(value: Value, has_token: bool) -> str:
    header = str(value.path[-1])
    if not _HEADER.fullmatch(header) or _PROTOCOLS_HEADER.fullmatch(header):
        fix = 'name one that carries a credential, as in { X-Api-Key = "VARIABLE" }'
        raise Invalid("bad-value", value.at, f"the header {quoted(header)} cannot be set", fix)
    if has_token and header.lower() == "authorization":
        raise Invalid("bad-value", value.at, "token_env already sets this header", "remove one")
    return variable(value)


def _command(value: Value) -> tuple[str, ...]:
    words = value.json if isinstance(value.json, list) else []
    if not words or not words[0] or not all(isinstance(w, str) and "\0" not in w for w in words):
        raise value.wrong('a list of a program and its arguments, such as ["server", "stdio"]')
    return tuple(words)


def _literal(value: Value) -> str:
    variable(replace(value, json=value.path[-1]))
    if not isinstance(value.json, str) or "\0" in value.json:
        raise value.wrong("text in quotes")
    if "${" in value.json:
        fix = "pass one of your own variables on with sandbox = { env = [...] }"
        raise Invalid("bad-value", value.at, f"{value.name} is not expanded", fix)
    return value.json


def _url(value: Value) -> str:
    if not _URL.fullmatch(value.text()):
        raise value.wrong("an http or https address")
    return value.text()


def _declaration(value: Value, findings: Findings) -> Declaration:
    Table.of(value, DECLARATION_KEYS, findings)
    require(value, "effects")
    given = {key: value.json[key] for key in DECLARATION_KEYS if key in value.json}
    return located(value, lambda: declare(**given))
