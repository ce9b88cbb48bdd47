"""`check --as claude-code` beside the real program. It may overstate, and must never understate."""

import json
import re
from pathlib import Path

from support.agent_programs import isolated
from support.claude_code_offers import compare

DOCS = (Path(__file__).parents[3] / "docs" / "claude-code.md").read_text()

KEYS = [
    *("color: red", "tools: Read, Grep, Glob", "tools: []", "tools:", 'tools: ""', "tools: null"),
    *("tools: *", 'tools: "*"', "tools: Read, *", "tools: [*]", "tools: read, bash", "tools: 5"),
    *("tools: Read Bash", "tools: Read, nope", "tools: {Bash: true}", "tools: [[Bash], Read]"),
    *("tools: Read\ntools: Bash", "tools: Bash\ntools: Read", "tools: [Read, Bash"),
    *("tools:\n\t- Read\n\t- Edit", "tools:\n- Read\n- WebFetch", "tools: |\n  Read\n  Bash"),
    *("tools: >\n  Read\n  Bash", "tools: Read,\n  Bash", "tools: Read,\nBash", "tools:Read"),
    *("tools: Read,\xa0Bash", "Tools: Read", "tools : Read", "allowed-tools: Read"),
    *("allowedTools: Read", "x: &t Bash\ntools: *t", "x: &t {tools: Read}\n<<: *t"),
    *("tools: Read, Bash(git diff:*)", "tools: Read, Bash (ls)", "tools: Read, Bash(ls"),
    *("tools: Read, Edit(src/**)", "tools: Read, Web*", "tools: Monitor", "tools: NotebookEdit"),
    *("tools: Read, Task", "tools: Read, Agent(a1)", "tools: [Read, Agent(a, b)]"),
    *("tools: Read, Skill", "tools: Read, Workflow", "tools: Read, KillShell, BashOutput"),
    "tools: Grep, LS, MultiEdit, NotebookRead, TodoWrite, SlashCommand",
    *("tools: Read, mcp__db", "tools: mcp__db__*", "tools: mcp__db__echo", "tools: Read, mcp__*"),
    *("disallowedTools: Write, Edit", "disallowedTools: bash", "disallowedTools: Task, Skill"),
    *("disallowedTools: Bash, *", "disallowedTools: Web*", "disallowed-tools: Bash"),
    *(f"tools: Read, Bash\ndisallowedTools: {rule}" for rule in ("Bash(rm:*)", "[Bash(a, b)]")),
    "tools: Read, Agent\ndisallowedTools: Agent(x)",
    "tools: Read, Monitor\ndisallowedTools: Bash",
    "tools: Read, mcp__db__echo\ndisallowedTools: mcp__*",
    "tools: Read, mcp__db__echo\ndisallowedTools: mcp__db",
    *("tools: Grep\nmemory: project", "tools: []\nmemory: user", "tools: Grep\nmemory: nope"),
    "tools: Grep\nmemory: local\ndisallowedTools: Write, Edit",
    *("tools: Read\nmaxTurns: x", "tools: Read\nskills: [x]", "tools: Read\npermissionMode: plan"),
]
DESCRIPTIONS = [
    *("Use when: asked", "`a` and *b*", "[a] b", '"a" b', "a --- b", "caf\udce9", "a\x85b"),
    *("a\nuser: hi\nassistant: b", "a\nmore of it", "a: b\n  more of it", "|\n  a\n  ---\n  b"),
]
USUAL = "---\nname: NAME\ndescription: Helps.\ntools: Read\n---\n"
FILES = [
    *(USUAL.replace("tools: Read", keys) for keys in KEYS),
    *(USUAL.replace("Helps.", description) for description in DESCRIPTIONS),
    "---\nname: NAME\ndescription: Use when: asked\n---\n",
    "---\nname: NAME\ndescription: Use when: asked\ntools: Read # and Bash\n---\n",
    *(USUAL.replace(line, "") for line in ("name: NAME\n", "description: Helps.\n")),
    *(before + USUAL for before in ("\ufeff", "\n", "-")),
    *(USUAL.replace("\n", "\r\n"), USUAL.removesuffix("---\n"), USUAL[:-1] + "----\n", "Notes.\n"),
]

HOOKS = {"PreToolUse": [{"matcher": "X", "hooks": [{"type": "command", "command": "true"}]}]}
VALID = {
    "$schema": "x",
    "model": "opus",
    "outputStyle": "x",
    "language": "x",
    "effortLevel": "x",
    "plansDirectory": "x",
    "includeCoAuthoredBy": False,
    "enableAllProjectMcpServers": False,
    "alwaysThinkingEnabled": True,
    "disableAllHooks": False,
    "respectGitignore": True,
    "autoMemoryEnabled": False,
    "spinnerTipsEnabled": False,
    "cleanupPeriodDays": 9,
    "enabledMcpjsonServers": ["x"],
    "disabledMcpjsonServers": ["y"],
    "hooks": HOOKS,
    "env": {"A": 1},
    "extraKnownMarketplaces": {"a": {}},
    "enabledPlugins": {"a@b": False},
    "attribution": {"commit": "", "pr": ""},
    "statusLine": {"type": "command", "command": "true", "padding": 0},
    "sandbox": {"enabled": False, "excludedCommands": ["x"], "network": {"allowedDomains": []}},
}


def denying(*rules, permissions=None, **keys):
    return json.dumps({"permissions": {"deny": rules} | (permissions or {}), **keys})


SETTINGS = [
    *map(denying, ("Bash", "Bash(*)", "Bash(:*)", "Bash(rm:*)", " Bash", "bash", "B*")),
    *(denying("Web*", "Edit(**)", "Agent(isolation:*)"), denying("Agent(a0)")),
    denying("Bash", 5, "Edit(x", permissions={"defaultMode": "manual"}, **VALID),
    denying("Bash", cleanupPeriodDays="soon"),
    denying("Bash", hooks={"PreToolUse": [{"hooks": [{"type": "command"}]}]}),
    denying("Bash", permissions={"allow": "Read"}),
    denying("Bash", permissions={"defaultMode": "strict"}),
    denying("Bash", someLaterKey=True),
    '{"permissions": {"deny": ["Bash",]}}',
    '{"permissions": {"deny": "Bash"}}',
]


def test_it_never_understates_and_agrees_as_often_as_the_docs_say(tmp_path):
    compared = compare(tmp_path / "project", FILES) + compare(tmp_path / "p", FILES, plugin=True)
    agent = USUAL.replace("Read", "Read, Edit, WebFetch, Bash")
    for n, text in enumerate(SETTINGS):
        name = f".claude/settings{'.local' * (n % 2)}.json"
        (each,) = compare(tmp_path / str(n), [agent], settings={name: text})
        each.file = text
        compared.append(each)
    assert [each for each in compared if each.missed] == []
    overstated = [each for each in compared if each.real != each.shown]
    agreed = f"{len(compared) - len(overstated)} of {len(compared)} "
    assert agreed in DOCS, "\n".join([agreed, *map(repr, overstated)])


def test_the_docs_name_the_version_that_is_compared(tmp_path):
    with isolated(tmp_path, None) as place:
        version = re.match(r"[\d.]+", place.run("claude", "--version", cwd=tmp_path).stdout)[0]
    assert f"Claude Code {version}" in DOCS
