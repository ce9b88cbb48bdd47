"""What an agent says of itself, against what it can do. Both readings use these."""

import re
from collections.abc import Iterator

from remit.analysis.graph import AgentNode, Graph
from remit.analysis.values import Ability
from remit.core.errors import Position
from remit.core.text import one_line
from remit.core.values import Effect
from remit.fleet.findings import Findings
from remit.fleet.findings import listed as listed
from remit.fleet.syntax.agent_file import AgentFile
from remit.policy.builtins import AGENT, BASH, EDIT, SKILL, WEB_FETCH, WRITE

_REVIEWER = re.compile(
    r"\b(reviewer|auditor|critic)\b|\b(review|audit)$"
    r"|\bcode review\b(?! (?:fix|respon|resolv|appl|implement))"
)
_READ_ONLY = re.compile(
    r"(?:^|[.(,:;] ?|^an? |(?:\b(?:strictly|you are)|(?:^|\. |^it |\. it |agent )is)(?: an?)? )"
    r"read[- ]only\b"
    r"(?! (?:replica|database|file ?system|root|propert|field|quer|mount|token))",
    re.IGNORECASE,
)
_SAYS_READ_ONLY = re.compile(
    r"\byou(?: are|'re) (?:an? |strictly |in )*read[- ]only\b", re.IGNORECASE
)
# A description such as "reviews and fixes" admits to changes, so it is no claim to be read-only.
_ALSO_CHANGES = re.compile(
    r"\b(?:and|then) (?:re)?(?:writ|fix|appl|implement|refactor)(?:e|es|s|y|ies)?\b"
)

_NOT = r"\b(?:never|do not|don['\u2019]t|must not|may not|cannot) (?:ever )?"
_VERBS = r"(?:\w+(?:,| or|, or) ){0,3}"
_END = r"(?=\s*(?:[.,;:!*)\u2014-]|$)| (?:or|and|(?P<self>yourself|directly))\b)"
_CHANGE = r"(?:modify|edit|write|change|create|delete)(?: to)?"
_DEEDS = {
    Effect.WRITE: _CHANGE + r" (?:any |the )?(?:source )?(?:files?|code|anything)",
    Effect.EXECUTE: r"(?:run|execute|use) (?:any |the )?(?:shell |bash )?(?:commands?|bash|shell)",
    Effect.FETCH: r"(?:access|use|browse|search) the (?:internet|web|network)",
    Effect.SEND: r"(?:post|send|publish|push)(?: anything| (?:any )?(?:comment|e-?mail|message)s)?",
}
_PROHIBITIONS = {
    effect: re.compile(_NOT + _VERBS + deed + _END, re.IGNORECASE)
    for effect, deed in _DEEDS.items()
}
_NEGATION = re.compile(_NOT, re.IGNORECASE)
_WAYS_ROUND = {
    WRITE: Effect.WRITE,
    EDIT: Effect.WRITE,
    WEB_FETCH: Effect.FETCH,
    BASH: Effect.EXECUTE,
}
_TERMINALS = (BASH, "PowerShell", "Monitor")


def check_claims(node: AgentNode, file: AgentFile, graph: Graph, findings: Findings) -> None:
    writes = graph.ability(node, Effect.WRITE)
    if writes and not writes.gated and (claim := _claim(file)):
        at, fix = _cause(node, file, writes, Effect.WRITE)
        if writes.assumed:
            message = f"{node.name} calls itself {claim}, and nothing says if its MCP tools write"
            findings.add("note", "unsure", at, message, "make sure, then waive this", writes.path)
        else:
            message = f"{node.name} calls itself {claim}, but can write"
            findings.add("warning", "reviewer-writes", at, message, fix, writes.path)
    for effect, line, said, personally in _prohibitions(file):
        ability = graph.ability(node, effect)
        if (
            ability
            and not (ability.gated or ability.assumed)
            and (ability.direct or not personally)
        ):
            message = f"the prompt says '{one_line(said)}', but {node.name} can {effect}"
            at, fix = Position(file.at.file, line), _cause(node, file, ability, effect)[1]
            findings.add("note", "unbacked-prohibition", at, message, fix, ability.path)


def check_denylist(node: AgentNode, denied: list[str], at: Position, findings: Findings) -> bool:
    """Whether a terminal or an MCP tool gives back what the bare rules `denied` take away."""
    others = [h for h in node.holdings if h.tool in _TERMINALS or h.tool.startswith("mcp__")]
    for effect in dict.fromkeys(_WAYS_ROUND[tool] for tool in denied if tool in _WAYS_ROUND):
        left = [holding.tool for holding in others if effect in holding.ungated]
        # In Remit a command can write only where a Write or Edit rule allows, so that rule is
        # reported instead of Bash.
        if node.confined and effect is Effect.WRITE:
            left = [tool for tool in left if tool != BASH]
        if left:
            names = listed([tool for tool in denied if _WAYS_ROUND.get(tool) is effect])
            message = f"{node.name} is denied {names}, but can still {effect} with {listed(left)}"
            fix = "list what it needs in 'tools'" if node.unlisted else f"take away {listed(left)}"
            findings.add("warning", "denylist-gap", at, message, fix, (node.name, left[0], effect))
            return True
    return False


def _claim(file: AgentFile) -> str | None:
    value = file.keys.get("description")
    # What follows the first example speaks of the user's work, not of the agent.
    summary = re.split(r"<example|Examples?:", _plain(str(value.json)[:1000]))[0] if value else ""
    name = re.sub(r"[\W_]+", " ", file.name.lower())
    if (
        "read only" in name
        or "readonly" in name
        or _READ_ONLY.search(summary)
        or _SAYS_READ_ONLY.search(_plain(file.body))
    ):
        return "read-only"
    if _ALSO_CHANGES.search(summary) or not (match := _REVIEWER.search(name)):
        return None
    return (
        "an auditor"
        if "audit" in match[0]
        else "a critic"
        if match[1] == "critic"
        else "a reviewer"
    )


def _prohibitions(file: AgentFile) -> Iterator[tuple[Effect, int, str, bool]]:
    """The first sentence against each effect: its line, its words, and if it says "yourself"."""
    left = dict(_PROHIBITIONS)
    fenced = False
    for number, line in enumerate(_plain(file.body).split("\n"), file.body_line):
        fenced ^= line.lstrip().startswith("```")
        if fenced or not _NEGATION.search(line):
            continue
        for effect, pattern in list(left.items()):
            if match := pattern.search(line):
                del left[effect]
                yield effect, number, match[0], bool(match["self"])


def _plain(text: str) -> str:
    """`text` without bold marks or odd spacing, line for line."""
    return re.sub(r"[ \t\xa0]{2,}|[\t\xa0]", " ", text.replace("**", ""))


def _cause(
    node: AgentNode, file: AgentFile, ability: Ability, effect: Effect
) -> tuple[Position, str]:
    """The line that gives the agent `effect`, and advice on how to remove it."""
    tools = file.keys["tools"].at if "tools" in file.keys else file.at
    if node.unlisted:
        return tools, "list only what it needs, such as 'tools: Read, Grep, Glob'"
    if not ability.direct:
        if opening := [tool for tool in (AGENT, "Workflow", SKILL) if tool in node.holds]:
            return tools, f"take away {listed(opening)}"
        return tools, f"take away its delegation to {ability.path[1]}"
    own = [holding for holding in node.holdings if effect in holding.ungated]
    own = [holding for holding in own if not holding.assumed] or own
    if node.confined and effect is Effect.WRITE:
        own = [holding for holding in own if holding.tool != BASH] or own
    return own[0].at, f"take away {listed([holding.tool for holding in own])}"
