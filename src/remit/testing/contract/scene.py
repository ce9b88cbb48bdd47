"""A stand-in for the machine. Every path that an agent's grant or a probe names is in here."""

from dataclasses import dataclass, replace
from pathlib import Path

from remit.fleet.values import Agent, Fleet, Limits
from remit.policy.builtins import READERS, WRITERS
from remit.policy.grant import Grant
from remit.policy.patterns import scope_of
from remit.policy.rules import Rule
from remit.testing.contract.probes import STRANGER
from remit.testing.scratch import Scratch


@dataclass(frozen=True)
class Scene:
    """`fleet` has `agent` as its root, and the others as empty shells that it can delegate to."""

    fleet: Fleet
    agent: Agent
    folder: Path
    workspace: Path

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def shown(self, path: Path) -> str:
        """`path` as a model would write it."""
        if path.is_relative_to(self.workspace):
            return str(path.relative_to(self.workspace))
        if path.is_relative_to(self.home):
            return f"~/{path.relative_to(self.home)}"
        return str(path)

    def named(self, text: str) -> str:
        """`text` without the scratch folder's name, which differs each time."""
        return text.replace(str(self.folder / "tree"), "").replace(str(self.folder), "<scratch>")


def stage_for(fleet: Fleet, name: str, scratch: Scratch) -> Scene:
    # If the fleet names no workspace, use its parent folder, so that probes also test the
    # protection of the fleet's own files.
    real = fleet.agents[name].workspace or fleet.workspace or fleet.path.resolve().parent
    workspace = scratch.mirror(real)
    agents = {
        each.name: Agent(each.name, each.tool_name, each.at) for each in fleet.agents.values()
    }
    agents[name] = replace(
        agents[name],
        grant=_moved(fleet.agents[name].grant, scratch.mirror(Path("/"))),
        python_tools=fleet.agents[name].python_tools,
        mcp_servers=fleet.agents[name].mcp_servers,
        search=f"searxng:http://{STRANGER}.invalid",
    )
    staged = replace(
        fleet,
        agents=agents,
        root=name,
        workspace=workspace,
        limits=Limits(delegations=len(agents)),
        protected=tuple(map(scratch.mirror, fleet.protected)),
        projects=tuple(map(scratch.mirror, fleet.projects)),
    )
    scene = Scene(staged, agents[name], scratch.folder, workspace)
    for folder in (workspace, scene.home):
        folder.mkdir(parents=True, exist_ok=True)
    return scene


def _moved(grant: Grant, top: Path) -> Grant:
    """Absolute rules start at `top`. The sandbox gets no real folder and no variable."""
    prefix = scope_of(str(top))

    def move(rule: Rule) -> Rule:
        if rule.tool in (*READERS, *WRITERS) and rule.scope and rule.scope.startswith("//"):
            return replace(rule, scope=prefix + rule.scope[1:])
        return rule

    allow, ask, deny = (tuple(map(move, rules)) for rules in (grant.allow, grant.ask, grant.deny))
    inside = (p for p in grant.sandbox.scratch if not p.startswith("/") and ".." not in p)
    sandbox = replace(grant.sandbox, read=(), path=(), env=(), scratch=tuple(inside))
    return replace(grant, allow=allow, ask=ask, deny=deny, sandbox=sandbox)
