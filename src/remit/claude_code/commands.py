"""The files of `.claude/commands`, as prompts. Nothing in them is run, read or granted."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from remit.core.text import one_line
from remit.core.values import as_text
from remit.fleet.findings import Findings, Invalid, position
from remit.fleet.keys.instructions import is_open_below
from remit.fleet.syntax.files import list_files, read_text
from remit.fleet.syntax.frontmatter import find_frontmatter, read_keys
from remit.fleet.values import Fleet

# `/project:NAME` is the way to a command whose plain name is taken.
PROJECT = "project"
_NAME = re.compile(r"[\w.-]+(:[\w.-]+)*")
_LONGEST_DESCRIPTION = 200
# Claude Code runs each of these before the model sees the prompt.
_INLINE_SHELL = re.compile(r"(?<!\S)!(`[^`]+`)")
_BLOCK_SHELL = re.compile(r"```!")
_NOT_RUN = "Where this needs a command's output, get it with your tools or from a delegate."
_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(\d{1,9})\])?|\$(\d{1,9})(?!\w)")


class SlashCommand(NamedTuple):
    """A file in a subfolder is named `FOLDER:FILE`. `hint` describes its arguments."""

    name: str
    description: str
    hint: str
    body: str

    def prompt(self, arguments: str) -> str:
        """As in Claude Code: `$0` is the first word, and arguments with no place go last."""
        try:
            words = shlex.split(arguments)
        except ValueError:
            words = arguments.split()

        def filling(placeholder: re.Match[str]) -> str:
            if (index := placeholder[1] or placeholder[2]) is None:
                return arguments
            return words[int(index)] if int(index) < len(words) else placeholder[0]

        text = _PLACEHOLDER.sub(filling, self.body)
        return f"{text}\n\nARGUMENTS: {arguments}" if arguments and text == self.body else text


def read_commands(fleet: Fleet) -> tuple[dict[str, SlashCommand], list[str]]:
    """The commands beside the fleet's own files by name, and a warning for each that is not."""
    top, findings = fleet.projects[0] / ".claude" / "commands", Findings()
    commands = {command.name: command for command in _commands_in(top, findings)}
    flaws = findings.in_order()
    return commands, [f"warning: {f.at}: this command is not loaded: {f.message}" for f in flaws]


def _commands_in(top: Path, findings: Findings) -> Iterator[SlashCommand]:
    if top.is_dir():
        for file in list_files(top, ".md", lambda path: path.name[0] != ".", findings).files:
            with findings.guard():
                yield _read(file, top)


def _read(file: Path, top: Path) -> SlashCommand:
    name, at = ":".join(file.relative_to(top).with_suffix("").parts), position(file)
    if not _NAME.fullmatch(name):
        raise Invalid("not-loaded", at, "its name may hold only letters, digits, '.', '-' and '_'")
    # A prompt counts as the user's own words, so it must lie where no agent can write.
    if not is_open_below(file, top.parent):
        raise Invalid("not-loaded", at, "a link leads out of .claude; put a copy in its place")
    text = read_text(file)
    front = find_frontmatter(text, at) if text.lstrip().startswith("---") else None
    keys = read_keys(front, Findings()) if front else {}
    written = {key: one_line(as_text(value.json or ""), 1000) for key, value in keys.items()}
    body = (front.body if front else text).strip()
    if not body:
        raise Invalid("not-loaded", at, "it holds no prompt")
    description = written.get("description") or body.partition("\n")[0].lstrip("# ")
    hint = written.get("argument-hint", "")
    return SlashCommand(name, one_line(description, _LONGEST_DESCRIPTION), hint, _unrun(body))


def _unrun(body: str) -> str:
    """`body` with each embedded command turned into a request, so that it meets the gate."""
    text = _BLOCK_SHELL.sub("The output of:\n```", _INLINE_SHELL.sub(r"the output of \1", body))
    return body if text == body else f"{text}\n\n{_NOT_RUN}"
