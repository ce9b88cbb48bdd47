"""Skill: loads a skill's text, or a file that comes with it. It runs nothing."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from remit.core.messages import ToolSpec
from remit.core.text import one_line
from remit.core.values import JsonObject
from remit.fleet.findings import Findings, Invalid
from remit.fleet.keys.instructions import is_open_below
from remit.fleet.syntax.files import list_files, read_text, real
from remit.fleet.values import Agent, Skill
from remit.policy.actions import Use
from remit.policy.builtins import BASH, SKILL
from remit.policy.decision import Policy
from remit.tools.documents import Documents
from remit.tools.tool import Permit, Plan, Result, Site, ToolError

LARGEST_FILE = 200_000
_MOST_LISTED = 50
_ROOM_FOR_DESCRIPTIONS = 16_000


class SkillTool:
    def __init__(self, skills: Sequence[Skill], documents: Documents) -> None:
        self._skills = {skill.name: skill for skill in skills}
        self._documents = documents
        room = max(_ROOM_FOR_DESCRIPTIONS // max(len(skills), 1), 80)
        listing = "".join(f"\n- {s.name}: {one_line(s.description, room)}" for s in skills)
        self.spec = ToolSpec(
            SKILL,
            f"Load the instructions of a skill that fits your task. The skills are:{listing}",
            {
                "type": "object",
                "properties": {
                    "skill": {"type": "string", "description": "The skill's name."},
                    "file": {"type": "string", "description": "One of its files, to read instead."},
                },
                "required": ["skill"],
                "additionalProperties": False,
            },
        )

    def normalised(self, arguments: JsonObject) -> JsonObject:
        """Claude Code's tool also takes `args`, which the model that wrote them knows already."""
        return {key: v for key, v in arguments.items() if key != "args" and v not in (None, "")}

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        async def run(permit: Permit) -> Result:
            skill = self._skills.get(arguments["skill"].strip().lstrip("/"))
            if skill is None:
                raise ToolError(f"there is no such skill; choose from {', '.join(self._skills)}")
            if "file" in arguments:
                return Result(self._file(skill.body.path.parent, arguments["file"]))
            text = skill_text(skill, site.policy.places.shown) + self._listing(skill)
            return Result(text, seen={source_of(skill): str(site.step)})

        return Plan([Use(SKILL)], run)

    def _listing(self, skill: Skill) -> str:
        folder = skill.body.path.parent
        found = list_files(folder, "", lambda path: not path.is_symlink(), Findings()).files
        files = (f for f in found if f != skill.body.path and self._comes_with(folder, f))
        names = [str(file.relative_to(folder)) for file in islice(files, _MOST_LISTED)]
        return f"\n\nIts files: {', '.join(names)}" if names else ""

    def _file(self, folder: Path, name: str) -> str:
        path = Path(os.path.normpath(folder / name))
        if "\0" in name or not self._comes_with(folder, path):
            raise ToolError("that is not a file of this skill")
        try:
            return read_text(path, LARGEST_FILE)
        except Invalid as invalid:
            raise ToolError(invalid.finding.message) from None

    def _comes_with(self, folder: Path, path: Path) -> bool:
        inside = path.is_relative_to(folder) and is_open_below(path, folder)
        return inside and self._documents.is_unbanned(path)


def source_of(skill: Skill) -> str:
    """The key under which `seen` holds the step at which a delegation last loaded `skill`."""
    return f"the skill {skill.name}"


def with_skill_folders(agent: Agent, policy: Policy) -> Policy:
    """`policy`, whose commands can also read the agent's skills that lie outside the workspace.

    A skill's scripts can then be run. Deny rules and the names of secrets still hide its files.
    """
    grant = policy.grant
    skills = Documents(agent, policy).allowed((*agent.preloaded, *agent.skills))
    folders = dict.fromkeys(real(skill.body.path.parent) for skill in skills)
    outside = [str(f) for f in folders if not f.is_relative_to(policy.places.workspace)]
    if not (outside and grant.holds(BASH)):
        return policy
    sandbox = replace(grant.sandbox, read=(*grant.sandbox.read, *outside))
    return Policy(policy.agent, replace(grant, sandbox=sandbox), policy.places)


def skill_text(skill: Skill, shown: Callable[[str], str]) -> str:
    folder = shown(str(real(skill.body.path.parent)))
    body = skill.body.text.replace("${CLAUDE_SKILL_DIR}", folder)
    return f"The skill {skill.name}, in {folder}. It gives you no other tool.\n\n{body}"
