"""Whether Claude Code uses a settings file. One invalid value makes it ignore the whole file."""

from remit.core.values import Json, JsonObject
from remit.fleet.findings import Findings, quoted
from remit.fleet.schema import Schema
from remit.fleet.syntax.table import Value

_TEXT, _FLAG, _ANY = {"type": "string"}, {"type": "boolean"}, True
_TEXTS = {"type": "array", "items": _TEXT}


def _table(*required: str, **keys: Json) -> JsonObject:
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": keys, "required": list(required)}


def _each(value: Json) -> JsonObject:
    return {"type": "object", "additionalProperties": value}


def _hook(kind: str, key: str) -> JsonObject:
    keys: JsonObject = {"type": {"const": kind}, key: {**_TEXT, "minLength": 1}, "if": _TEXT}
    keys |= {"timeout": {"type": "number", "exclusiveMinimum": 0}, "async": _FLAG, "once": _FLAG}
    return _table("type", key, statusMessage=_TEXT, **keys)


_HOOK = {
    "anyOf": [_hook("command", "command"), _hook("prompt", "prompt"), _hook("agent", "prompt")]
}
_HOOKS = _table("hooks", matcher=_TEXT, hooks={"type": "array", "items": _HOOK})
_MODES = ["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"]
# The forms that Claude Code is known to accept. It has other keys, whose forms are not known.
_KNOWN: JsonObject = {
    **dict.fromkeys(("$schema", "model", "agent", "outputStyle", "language"), _TEXT),
    **dict.fromkeys(("apiKeyHelper", "plansDirectory", "effortLevel"), _TEXT),
    **dict.fromkeys(("includeCoAuthoredBy", "enableAllProjectMcpServers"), _FLAG),
    **dict.fromkeys(("alwaysThinkingEnabled", "disableAllHooks", "respectGitignore"), _FLAG),
    **dict.fromkeys(("autoMemoryEnabled", "spinnerTipsEnabled"), _FLAG),
    **dict.fromkeys(("enabledMcpjsonServers", "disabledMcpjsonServers"), _TEXTS),
    **dict.fromkeys(("env", "extraKnownMarketplaces"), _each(_ANY)),
    "cleanupPeriodDays": {"type": "integer", "minimum": 1, "maximum": 1_000_000},
    "enabledPlugins": _each(_FLAG),
    "attribution": _table(commit=_TEXT, pr=_TEXT),
    "hooks": _each({"type": "array", "items": _HOOKS}),
    "statusLine": _table(
        "type", "command", type={"const": "command"}, command=_TEXT, padding={"type": "integer"}
    ),
    "sandbox": _table(
        enabled=_FLAG,
        autoAllowBashIfSandboxed=_FLAG,
        allowUnsandboxedCommands=_FLAG,
        excludedCommands=_TEXTS,
        network=_table(allowedDomains=_TEXTS, allowUnixSockets=_TEXTS, allowLocalBinding=_FLAG),
        filesystem=_table(allowWrite=_TEXTS, denyWrite=_TEXTS, denyRead=_TEXTS),
    ),
    "permissions": _table(
        **{key: {"type": "array"} for key in ("allow", "ask", "deny")},
        additionalDirectories=_TEXTS,
        defaultMode={"enum": _MODES},
        disableBypassPermissionsMode={"const": "disable"},
    ),
}


def is_surely_used(settings: Value, findings: Findings) -> bool:
    """If not, `findings` is told why."""
    lost = "so its deny and ask rules are not counted"
    for key, value in settings.entries().items():
        problems = Schema({"allOf": [_KNOWN[key]]}).problems(value.json) if key in _KNOWN else None
        if wrong := [each for each in problems or () if "Additional properties" not in each]:
            message = f"{quoted(key)} can make Claude Code ignore this file, {lost}: {wrong[0]}"
            findings.warn("settings-dropped", value.at, message, "correct that value")
        elif problems != []:
            message = f"Claude Code might ignore this file for {quoted(key)}, {lost}"
            fix = "move that key, which Remit cannot vouch for, to another settings file"
            findings.add("note", "unsure", value.at, message, fix)
        else:
            continue
        return False
    return True
