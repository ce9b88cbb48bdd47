"""Which instruction files and skills an agent is shown. None gets past its deny and ask rules."""

import os
from pathlib import Path

from remit.fleet.findings import Findings
from remit.fleet.keys.instructions import (
    AT_THE_TOP,
    folders_above,
    follow,
    imports_of,
    instruction_files,
    is_open_below,
)
from remit.fleet.keys.skills import covers, skill_files
from remit.fleet.syntax.files import links_on_the_way, real
from remit.fleet.values import Agent, Document, Skill
from remit.policy.builtins import READ, SKILL
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.rules import Rule


class Documents:
    def __init__(self, agent: Agent, policy: Policy) -> None:
        self._agent = agent
        self._workspace = Path(policy.places.workspace)
        self._readable = policy.paths(READ)
        bans = (*agent.grant.deny, *agent.grant.ask)
        scoped = tuple(rule for rule in bans if rule.tool == READ and rule.scope)
        anything = Grant(allow=(Rule(READ, "//**"),), deny=scoped)
        self._unbanned = Policy(agent.name, anything, policy.places).paths(READ)

    def is_unbanned(self, path: Path) -> bool:
        """Whether no rule on reading shuts `path`, by its name or by where it leads."""
        return all(self._unbanned.allows(str(each)) for each in (path, real(path)))

    def own(self) -> list[Document]:
        """The project's instructions. Like the prompt, they carry no label."""
        instructions = self._agent.instructions
        return [d for d in instructions.own if self.is_unbanned(d.path)] if instructions else []

    def scoped(self) -> list[tuple[Path, str]]:
        """The project's files for some paths that it can read when they apply."""
        instructions = self._agent.instructions
        return [s for s in instructions.scoped if self._may_read(s[0])] if instructions else []

    def allowed(self, skills: tuple[Skill, ...]) -> list[Skill]:
        denied = [rule for rule in self._agent.grant.deny if rule.tool == SKILL and rule.scope]
        kept = (skill for skill in skills if not any(covers(rule, skill) for rule in denied))
        return [skill for skill in kept if self.is_unbanned(skill.body.path)]

    def read(self, findings: Findings) -> list[Document]:
        """What it is given of the workspace, which therefore carries the workspace's labels.

        Instruction files need no Read rule with `instructions: true`. Nor do those above the
        workspace in its repository, if the agent may read the workspace's own.
        """
        agent, own, workspace = self._agent, self.own(), self._workspace
        starts = [path for document in own for path in imports_of(document)]
        # Each instruction file that needs no Read rule, and the folder that it speaks for.
        named: dict[Path, Path] = {}
        if agent.instructions and agent.instructions.project != workspace:
            files = instruction_files(workspace)
            if agent.reads_instructions or self._may_read(workspace / AT_THE_TOP[0]):
                named = {f: up for up in folders_above(workspace) for f in instruction_files(up)}
            starts += [*named, *files]
            named |= dict.fromkeys(files if agent.reads_instructions else (), workspace)
        shown = {real(document.path) for document in own}

        def admits(path: Path) -> bool:
            folder = named.get(path, workspace)
            if real(path) in shown or not is_open_below(path, folder):
                return False
            is_named = (
                path in named
                and real(path).parent in (folder, path.parent)
                and real(path).name in AT_THE_TOP
            )
            return self.is_unbanned(path) if is_named else self._may_read(path)

        imported = agent.memory and agent.memory.imported
        starts += [imported] if imported and os.path.isfile(imported) else []
        return follow(starts, admits, findings)

    def for_folders_of(self, file: Path) -> list[Path]:
        """The instructions and skills that it may read in the subfolders which lead to `file`."""
        instructions = self._agent.instructions
        if not instructions or not file.is_relative_to(self._workspace):
            return []
        folders = reversed(file.parents[: len(file.relative_to(self._workspace).parts) - 1])
        return [
            path
            for folder in folders
            if folder != instructions.project
            for path in (*instruction_files(folder), *skill_files(folder / ".claude" / "skills"))
            if is_open_below(path, self._workspace) and self._may_read(path)
        ]

    def _may_read(self, path: Path) -> bool:
        """As Read judges it, but that it cannot ask."""
        ungated = Rule(READ) not in self._agent.grant.ask
        way = (path, *links_on_the_way(path), real(path))
        return ungated and all(self._readable.allows(str(each)) for each in way)
