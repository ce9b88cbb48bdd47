"""From a command line to a `Script`, for the part of bash's syntax that needs no shell.

tree-sitter's grammar drops some text (`a \\ b`, `"  "`) and splits some words, so it never
supplies an argument. It reads the line second, and must find the same commands.
"""

import re
from dataclasses import dataclass, field

from remit.policy import syntax
from remit.policy.actions import Shell
from remit.policy.shell import Mode, Plain, Redirect, Script, ScriptStep, When
from remit.policy.words import NeedsShell, read_word
from remit.policy.wrappers import ASSIGNMENT

MOST_COMMANDS = 200

_BLANK = re.compile(r"(?:[ \t]|\\\n)*+")
_BLANK_OR_COMMENT = re.compile(_BLANK.pattern + r"(?:#[^\n]*)?")
_OPERATOR = re.compile(r"&&|\|\||\|&|\||;|\n|\Z")
_REDIRECT = re.compile(r"(?P<stream>[0-9]*+|&)(?:\\\n)*+(?P<operator>[<>][<>&|(]*)")
_DUPLICATE = re.compile(r"[12](?=[ \t\n|&;]|\Z)")
_ROUGH_WORD = re.compile(r"""(?:"[^"]*"|\([^()]*\)|`[^`]*`|[^\s|;&<>])*+""")
_LONGEST_QUOTED = 60
_WHEN: dict[str, When] = {"&&": "success", "||": "failure"}
_MODES: dict[str, Mode] = {"<": "read", ">": "write", ">>": "append", ">&": "duplicate"}
_STREAMS = {"/dev/stdout": "1", "/dev/stderr": "2"}
_ERRORS_TOO = Redirect(2, "duplicate", "1")

_KEYWORDS = frozenset(
    {"if", "then", "elif", "else", "fi", "case", "esac", "in", "for", "select", "while", "until"}
    | {"do", "done", "function", "time", "coproc", "!", "{", "}", "]]"}
)
# The builtins that are not programs too, as echo, printf, test, pwd, true, false and kill are.
_BUILTINS = frozenset(
    {".", ":", "source", "eval", "exec", "exit", "return", "break", "continue", "shift", "trap"}
    | {"export", "unset", "set", "shopt", "declare", "typeset", "local", "readonly"}
    | {"alias", "unalias", "builtin", "command", "type", "hash", "enable", "help", "history"}
    | {"pushd", "popd", "dirs", "jobs", "fg", "bg", "wait", "disown", "suspend", "logout", "fc"}
    | {"read", "readarray", "mapfile", "getopts", "umask", "ulimit", "times", "caller", "bind"}
    | {"let", "compgen", "complete", "compopt"}
)


@dataclass
class _Draft:
    """The command that is being read."""

    argv: list[str] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    assignments: list[str] = field(default_factory=list)

    def add(self, written: str, word: str) -> None:
        if self.argv:
            self.argv.append(word)
        elif ASSIGNMENT.match(written):
            self.assignments.append(word)
        elif word in _KEYWORDS or word in _BUILTINS:
            raise NeedsShell(f"the {'keyword' if word in _KEYWORDS else 'builtin'} '{word}'")
        elif "=" in word:
            raise NeedsShell("an assignment other than NAME=value before a command")
        else:
            self.argv.append(word)

    def finish(self) -> Plain | None:
        if self.argv:
            return Plain(tuple(self.argv), tuple(self.redirects), tuple(self.assignments))
        if self.assignments or self.redirects:
            raise NeedsShell("an assignment or a redirect with no command")
        return None


def parse(text: str, temp: str | None = None) -> Script | Shell:
    """What bash would run for `text`, or why only a shell can. `$TMPDIR` is `temp`, if given."""
    try:
        script = _script(text, temp)
    except NeedsShell as reason:
        return Shell(str(reason))
    if syntax.count_commands(text) != len(script.commands):
        return Shell("words that can be read in two ways (put unusual ones in single quotes)")
    return script


def _script(text: str, temp: str | None) -> Script:
    if "\0" in text:
        raise NeedsShell("a NUL character")
    steps: list[ScriptStep] = []
    pipeline: list[Plain] = []
    when: When = "always"
    at, count, operator = 0, 0, "\n"
    while operator:
        command, operator, at = _command(text, at, temp)
        if command is None:
            if operator == "\n" or not (operator or pipeline or when != "always"):
                continue
            raise NeedsShell("an operator that lacks a command")
        if (count := count + 1) > MOST_COMMANDS:
            raise NeedsShell(f"more than {MOST_COMMANDS} commands in one call")
        pipeline.append(command)
        if operator not in ("|", "|&"):
            steps.append(_step(pipeline, when))
            pipeline, when = [], _WHEN.get(operator, "always")
    return Script(tuple(steps))


def _step(pipeline: list[Plain], when: When) -> ScriptStep:
    for argv, redirects, assignments in pipeline:
        simple = len(pipeline) == 1 and len(argv) == 2 and not (redirects or assignments)
        if argv[0] == "cd" and not (simple and argv[1][:1] not in ("", "-")):
            raise NeedsShell("'cd' other than as 'cd FOLDER' by itself")
    return ScriptStep(tuple(pipeline), when)


def _command(text: str, at: int, temp: str | None) -> tuple[Plain | None, str, int]:
    """The command at `at`, the operator that ends it ("" at the end), and where that ends."""
    draft = _Draft()
    while True:
        at = _skip(_BLANK_OR_COMMENT, text, at)
        if operator := _OPERATOR.match(text, at):
            if operator[0] == "|&":
                draft.redirects.append(_ERRORS_TOO)
            return draft.finish(), operator[0], operator.end()
        if redirect := _REDIRECT.match(text, at):
            redirects, at = _redirects(redirect, temp)
            draft.redirects += redirects
        elif text[at] == "&":
            raise NeedsShell("'&' (use run_in_background)")
        else:
            word, end = _word(text, at, temp)
            if text[end - 1] == "}" and _REDIRECT.match(text, end):
                raise NeedsShell("a redirect of a named stream")
            draft.add(text[at:end], word)
            at = end


def _word(text: str, at: int, temp: str | None) -> tuple[str, int]:
    """As `read_word`, but a refusal also quotes the word."""
    try:
        return read_word(text, at, temp)
    except NeedsShell as reason:
        name, bracket, advice = str(reason).partition(" (")
        word = text[at : _skip(_ROUGH_WORD, text, at)][:_LONGEST_QUOTED]
        raise NeedsShell(f"{name} in {word!r}{bracket}{advice}") from None


def _redirects(match: re.Match[str], temp: str | None) -> tuple[list[Redirect], int]:
    text, stream, operator = match.string, match["stream"], match["operator"]
    if operator.startswith("<<"):
        raise NeedsShell("a here-document (pass the text as a quoted argument)")
    if "(" in operator:
        raise NeedsShell("a process substitution")
    mode = _MODES.get(operator)
    streams = {"read": ("", "0"), "duplicate": ("", "1", "2")}.get(mode or "", ("", "1", "2", "&"))
    at = _skip(_BLANK, text, match.end())
    duplicates_oddly = mode == "duplicate" and not _DUPLICATE.match(text, at)
    if mode is None or stream not in streams or duplicates_oddly or "\n" in match[0]:
        raise NeedsShell("a redirect other than <, >, >>, 2>, 2>>, &>, 2>&1 and >&2")
    target, end = ("", at) if text.startswith("#", at) else _word(text, at, temp)
    if not target or (text.startswith(("<", ">"), end) and target[-1] in "0123456789}"):
        raise NeedsShell("a redirect with no file")
    if mode != "read" and target in _STREAMS:
        mode, target = "duplicate", _STREAMS[target]
    number = 0 if mode == "read" else 2 if stream == "2" else 1
    return [Redirect(number, mode, target), *[_ERRORS_TOO] * (stream == "&")], end


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
