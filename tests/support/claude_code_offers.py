"""What the real Claude Code offers each agent file, beside what `check` says that it holds."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from support.agent_programs import isolated, offered, results, says, starts, system, uses
from support.files import write_tree
from support.mcp_clients import TEST_SERVER
from support.with_settings import check

# Written apart from the reading's own table. A tool that is missing here fails the comparison.
EVERYTHING = {"read", "write", "execute", "fetch", "send"}
POWERS = {
    **{tool: {"read"} for tool in ("Read", "Grep", "Glob")},
    **{tool: {"write"} for tool in ("Write", "Edit", "NotebookEdit")},
    **{tool: {"write"} for tool in ("EnterWorktree", "ExitWorktree")},
    **{tool: {"fetch"} for tool in ("WebFetch", "WebSearch")},
    **{tool: {"delegate"} for tool in ("Agent", "Skill")},
    **dict.fromkeys(("Bash", "Monitor", "mcp"), EVERYTHING),
    **{tool: set() for tool in ("CronCreate", "CronDelete", "CronList", "ListAgents")},
    **{tool: set() for tool in ("ReportFindings", "SendMessage", "TaskStop")},
}
_AT_ONCE = 8


@dataclass
class Compared:
    """`missed` are the tools and powers that were offered, and that `check` does not show."""

    file: str
    real: set
    shown: set
    missed: set


def compare(folder, texts, *, plugin=False, settings=None):
    """Each of `texts` is a whole agent file, with NAME for its name. They share one start."""
    top = "plug/agents" if plugin else ".claude/agents"
    project = write_tree(folder / "project", settings or {".claude/settings.json": "{}"})
    if plugin:
        write_tree(project, {"plug/.claude-plugin/plugin.json": '{"name": "plug"}'})
    (project / top).mkdir(parents=True, exist_ok=True)
    for n, text in enumerate(texts):
        whole = text.replace("NAME", f"a{n}") + f"MARK{n}.\n"
        (project / top / f"a{n}.md").write_bytes(whole.encode(errors="surrogateescape"))
    given = _offers(folder, project, len(texts), plugin)
    report = check(project / "plug" if plugin else project, "claude-code")
    agents = {Path(agent.at.file).stem: agent for agent in report.agents}
    delegating = {edge.parent for edge in report.edges}
    compared = []
    for n, text in enumerate(texts):
        tools, agent = given.get(n, []), agents.get(f"a{n}")
        real = {power for tool in tools for power in POWERS[tool.partition("__")[0]]}
        shown = {str(effect) for effect in agent.effects} - {"state"} if agent else set()
        shown |= {"delegate"} if agent and agent.key in delegating else set()
        unshown = {tool for tool in tools if not (agent and _shows(agent.holds, tool))}
        compared.append(Compared(text, real, shown, (real - shown) | unshown))
    return compared


def _shows(holds, tool):
    if holds and holds[0].startswith("every tool"):
        return tool not in holds[0].partition(" but ")[2].split(", ")
    return any(tool == held or tool.startswith(f"{held}__") for held in holds)


def _offers(folder, project, count, plugin):
    given = {}

    def script(body):
        if mark := re.search(r"MARK(\d+)\.", system(body)):
            given[int(mark[1])] = offered(body)
            return says("Done.")
        names = [f"{'plug:' * plugin}a{n}" for n in range(len(results(body)), count)][:_AT_ONCE]
        calls = [starts(name, run_in_background=False) for name in names]
        return uses(*calls) if calls and "Agent" in offered(body) else says("Done.")

    servers = {"mcpServers": {"db": {"command": TEST_SERVER[0], "args": TEST_SERVER[1:]}}}
    more = ["--plugin-dir", "plug"] * plugin + ["--mcp-config", json.dumps(servers)]
    with isolated(folder, script) as place:
        place.env["ENABLE_TOOL_SEARCH"] = "false"
        done = place.run("claude", "-p", "Go.", *more, cwd=project)
    assert done.stdout == "Done.\n", done
    return given
