"""Skills in the Agent Skills format: each is a folder with a SKILL.md. None grants anything."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from remit.core.text import one_line
from remit.core.values import as_text
from remit.fleet.findings import Findings, Invalid, did_you_mean, position, quoted
from remit.fleet.keys.instructions import is_open_below
from remit.fleet.syntax.files import read_text, real
from remit.fleet.syntax.frontmatter import find_frontmatter, read_keys
from remit.fleet.syntax.table import Value
from remit.fleet.values import Document, Skill
from remit.policy.commands import matches
from remit.policy.rules import Rule

MOST_SKILLS = 1000
_LONGEST_DESCRIPTION = 1024
_DEEPEST = 4


@dataclass
class SkillFolder:
    """Read only once an agent asks for a skill. `used` then lists what no agent may change."""

    path: Path
    project: Path
    findings: Findings
    used: list[Path] = field(default_factory=list)
    hooks: dict[str, Value] = field(default_factory=dict)

    @cached_property
    def skills(self) -> Mapping[str, Skill]:
        self.used.append(self.path)
        skills: dict[str, Skill] = {}
        for file in skill_files(self.path):
            try:
                skill = self._read(file)
                if len(skills) == MOST_SKILLS or skills.setdefault(skill.name, skill) is not skill:
                    message = f"its name is taken, or there are more than {MOST_SKILLS:,}"
                    raise Invalid("not-loaded", position(file), message)
                self.used += (file.parent, file)
            except Invalid as invalid:
                flaw = invalid.finding
                message = f"this skill is not loaded: {flaw.message}"
                self.findings.warn("not-loaded", flaw.at, message, flaw.fix)
        return skills

    def named(self, value: Value, findings: Findings) -> tuple[Skill, ...]:
        """The `skills` key."""
        by_folder = {skill.body.path.parent.name: skill for skill in self.skills.values()}
        known, found = {**by_folder, **self.skills}, []
        for name in dict.fromkeys(value.texts() if value.json else ()):
            if name in known:
                found.append(known[name])
            else:
                message = f"there is no skill {quoted(name)} in {position(self.path).file}"
                findings.warn("unknown-skill", value.at, message, did_you_mean(name, known))
        return tuple(found)

    def within(self, rules: Iterable[Rule]) -> tuple[Skill, ...]:
        """The skills that the Skill tool may load under these allow rules."""
        rules = list(rules)
        offered = (skill for skill in self.skills.values() if skill.offered) if rules else ()
        return tuple(skill for skill in offered if any(covers(rule, skill) for rule in rules))

    def _read(self, file: Path) -> Skill:
        folder = file.parent
        if problem := self._problem_with_links(file):
            raise Invalid("not-loaded", position(file), problem, "put a copy in its place")
        text = read_text(file)
        front = find_frontmatter(text, position(file))
        keys = read_keys(front, Findings()) if front else {}
        written = {key: as_text(value.json or "").strip() for key, value in keys.items()}
        body = (front.body if front else text).strip()
        name = one_line(written.get("name") or folder.name)
        if "hooks" in keys:
            self.hooks[name] = keys["hooks"]
        return Skill(
            name=name,
            description=one_line(
                written.get("description") or body.partition("\n")[0], _LONGEST_DESCRIPTION
            ),
            body=Document(file, body),
            offered=written.get("disable-model-invocation", "").lower()
            not in ("true", "yes", "on"),
        )

    def _problem_with_links(self, file: Path) -> str | None:
        tops, folder = (self.project, self.path), file.parent
        if not all(any(is_open_below(path, top) for top in tops) for path in (folder, file)):
            return "a link leads to a hidden file, or out of the project"
        if real(self.path).is_relative_to(real(folder)):
            return "its folder is a link to one that holds all the skills"
        if real(file).suffix.lower() != ".md":
            return "it is a link to a file that is not Markdown"
        return None


def skill_files(top: Path) -> list[Path]:
    """The SKILL.md of each skill below `top`. Folders may group skills; a skill holds no other."""
    found, seen, folders = list[Path](), {real(top)}, [(top, 0)]
    for folder, depth in folders:
        try:
            inner = [folder / name for name in sorted(os.listdir(folder))]
        except OSError:
            continue
        for path in inner:
            if files := list(filter(os.path.lexists, (path / "SKILL.md", path / "skill.md"))):
                found.append(files[0])
            elif _may_hold_skills(path) and depth < _DEEPEST and real(path) not in seen:
                seen.add(real(path))
                folders += [(path, depth + 1)] * (len(folders) < MOST_SKILLS)
    return found


def _may_hold_skills(path: Path) -> bool:
    return os.path.isdir(path) and not path.name.startswith(".") and path.name != "node_modules"


def covers(rule: Rule, skill: Skill) -> bool:
    """Whether a rule on Skill is about `skill`. Claude Code writes `name *` for any arguments."""
    scope = (rule.scope or "*").removesuffix(":*").removesuffix(" *").removeprefix("skill:")
    names = (skill.name, skill.body.path.parent.name)
    return any(matches(scope.strip("/\"' ").lower(), name.lower()) for name in names)
