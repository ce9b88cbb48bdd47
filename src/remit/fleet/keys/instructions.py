"""CLAUDE.md and AGENTS.md: finding them, and following their `@path` imports."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from remit.core.repository import enclosing
from remit.core.text import one_line
from remit.fleet.findings import Findings, Invalid, position, quoted
from remit.fleet.schema import strings_in
from remit.fleet.syntax.files import list_files, read_text, real
from remit.fleet.syntax.frontmatter import find_frontmatter, read_keys
from remit.fleet.values import Document, Instructions
from remit.policy.builtins import WRITE
from remit.policy.patterns import fold
from remit.policy.rules import Rule
from remit.policy.secrets import is_secret

MOST_TEXT = 200_000
MOST_FILES = 200
_LONGEST_PATTERNS = 1000
_CLAUDE = ("CLAUDE.md", ".claude/CLAUDE.md")
_SHARED, _PERSONAL = "AGENTS.md", "CLAUDE.local.md"
AT_THE_TOP = (_CLAUDE[0], _SHARED, _PERSONAL)
# A project's instructions count as its fleet's own files. No agent can write under `.claude`.
GUARDS = tuple(Rule(WRITE, f"./{name}", implied=True) for name in AT_THE_TOP)
# Claude Code's own agents write these folders of `.claude`.
_WRITTEN_BY_MODELS = ("agent-memory", "agent-memory-local", "worktrees", "projects", "plans")
_FENCE = re.compile(r"\s*(```|~~~)")
_IMPORT = re.compile(r"`[^`]*`|(?<![^\s(*])@((?:\\ |[^\s`*()\0])+)")


def instruction_files(folder: Path) -> list[Path]:
    """As in Claude Code, AGENTS.md stands in for a CLAUDE.md that is absent."""
    names = [name for name in _CLAUDE if os.path.isfile(folder / name)] or [_SHARED]
    return [folder / name for name in (*names, _PERSONAL) if os.path.isfile(folder / name)]


def folders_above(folder: Path) -> list[Path]:
    """From the top of the repository that holds `folder` down to its parent."""
    repository = enclosing(str(folder))
    top = Path(repository.top) if repository else folder
    return [parent for parent in reversed(folder.parents) if parent.is_relative_to(top)]


def names_above(project: Path) -> list[Path]:
    """Where instructions above a project may be. No agent may change or make these files."""
    return [folder / name for folder in folders_above(project) for name in AT_THE_TOP]


def is_open_below(path: Path, folder: Path) -> bool:
    """Whether `path` really lies in `folder`, and is neither git's nor a likely secret."""
    target, top = real(path), real(folder)
    names = target.relative_to(top).parts if target.is_relative_to(top) else None
    return names is not None and not any(is_secret(n) or fold(n) == ".git" for n in names)


def imports_of(document: Document) -> Iterator[Path]:
    """The files that `document` names after an `@`, outside code."""
    fenced = False
    for line in document.text.split("\n"):
        fenced ^= bool(_FENCE.match(line))
        for written in () if fenced else filter(None, _IMPORT.findall(line)):
            name = os.path.expanduser(
                written.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?")
            )
            if os.path.isfile(path := os.path.normpath(document.path.parent / name)):
                yield Path(path)


def follow(
    starts: Iterable[Path], admits: Callable[[Path], bool], findings: Findings
) -> list[Document]:
    """Those of `starts`, and of what they import in turn, that `admits` accepts. Each once."""
    documents, seen, room = list[Document](), set[Path](), MOST_TEXT
    waiting = list(starts)
    for path in waiting:
        if real(path) in seen or not admits(path):
            continue
        seen.add(real(path))
        try:
            text = read_text(path).strip()
            if len(text) > room or len(seen) > MOST_FILES:
                message = f"instructions are at most {MOST_TEXT:,} characters in {MOST_FILES} files"
                raise Invalid("too-large", position(path), message, "shorten them")
        except Invalid as invalid:
            flaw = invalid.finding
            findings.warn("not-loaded", flaw.at, f"this is not loaded: {flaw.message}", flaw.fix)
            continue
        room -= len(text)
        documents.append(Document(path, text))
        waiting += dict.fromkeys(imports_of(documents[-1]))
    return [document for document in documents if document.text]


def project_instructions(project: Path, findings: Findings) -> Instructions:
    """The files that no agent can change unasked. Any other import is an ordinary read."""
    rules = project / ".claude" / "rules"
    found = list_files(rules, ".md", _is_visible, Findings()).files if rules.is_dir() else []
    scoped = {rule: patterns for rule in found if (patterns := _patterns(rule))}
    folders = [*folders_above(project), project]
    starts = [file for folder in folders for file in instruction_files(folder)]
    starts += (rule for rule in found if rule not in scoped)

    def is_own(path: Path) -> bool:
        return any(_is_own(path, folder) for folder in folders)

    own = follow(starts, is_own, findings)
    named = [(path, path) for path in (*starts, *scoped)]
    named += [(document.path, path) for document in own for path in imports_of(document)]
    for source, path in named:
        if not (is_own(path) or (source != path and is_open_below(path, project))):
            message = f"{quoted(os.path.relpath(path, project))} is hidden or outside the project"
            findings.warn("not-loaded", position(source), f"{message}, and is not loaded")
    listed = [(rule, patterns) for rule, patterns in scoped.items() if _is_own(rule, project)]
    return Instructions(project, tuple(own), tuple(listed))


def _is_own(path: Path, project: Path) -> bool:
    if real(path).suffix.lower() != ".md":
        return False
    if path.parent == project and path.name in AT_THE_TOP:
        return is_open_below(path, project)
    folder = project / ".claude"
    if not is_open_below(path, folder):
        return False
    return fold(real(path).relative_to(real(folder)).parts[0]) not in _WRITTEN_BY_MODELS


def _is_visible(folder: Path) -> bool:
    return not folder.name.startswith(".")


def _patterns(rule: Path) -> str:
    """The `paths` of a rule. Without any that can be read, it always applies."""
    try:
        front = find_frontmatter(read_text(rule), position(rule))
        paths = read_keys(front, Findings()).get("paths") if front else None
    except Invalid:
        return ""
    return one_line(", ".join(strings_in(paths.json)), _LONGEST_PATTERNS) if paths else ""
