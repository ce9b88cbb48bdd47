"""The keys of an agent file, and what an unknown one was probably meant to be."""

import re
from functools import lru_cache

from remit.fleet.findings import guess

RULE_KEYS = ("tools", "disallowedTools", "ask")
GRANT_KEYS = (*RULE_KEYS, "effects", "sandbox")
# Without one of these, an agent could do more, or be checked less, than its author meant.
BINDING_KEYS = (*GRANT_KEYS, "input", "output", "minDelegations", "grader", "maxTurns")
AGENT_KEYS = (
    *("name", "description", *BINDING_KEYS, "examples", "model", "effort", "waive"),
    *("instructions", "skills", "memory"),
)

# Claude Code's other keys, with what to tell someone who relies on them.
FOREIGN_KEYS = {
    "hooks": None,
    "mcpServers": "servers are started only from [mcp.NAME] in remit.toml",
    "permissionMode": "approvals come from 'ask'",
    "isolation": "for a private copy, write sandbox: {workspace: copy}",
    "initialPrompt": "the task is the first message",
    "background": None,
    "color": None,
}
KNOWN_KEYS = (*AGENT_KEYS, *FOREIGN_KEYS)

_SYNONYMS = (
    (r"disallow|deny|denied|forbid|prohibit|blacklist|blocklist|^blocked$", "disallowedTools"),
    (r"(block|exclud|disabl|restrict|ban|remov|^no).*(tool|command|path)", "disallowedTools"),
    (r"tool.*(block|exclud|disabl|restrict)|^(exclude|restrictions?)$", "disallowedTools"),
    (r"approv|confirm|^ask(tools?|for|before)", "ask"),
    (r"^(allow|permi(t|ssions?$)|whitelist|tool)|tools$", "tools"),
    (r"^readonly$|^sideeffects$", "effects"),
    (r"^max(steps|iterations)$", "maxTurns"),
)


def spelling(key: str) -> str:
    """`key` as it is read. Letter case is forgiven, except where the key could give a tool."""
    known = _BY_CASE.get(key.lower(), key)
    return key if known in ("tools", "sandbox") else known


_BY_CASE = {key.lower(): key for key in KNOWN_KEYS}


@lru_cache(maxsize=1024)
def intended(key: str) -> str | None:
    """The key of Remit's that the unknown `key` may stand for."""
    letters = re.sub(r"[\W_]", "", key[:100].lower())
    if letters in _BY_CASE:
        return _BY_CASE[letters]
    for pattern, meant in _SYNONYMS:
        if re.search(pattern, letters):
            return meant
    # Short everyday words are close to 'ask' without being attempts at it.
    return None if letters in ("task", "tasks", "mask") else guess(letters, AGENT_KEYS)
