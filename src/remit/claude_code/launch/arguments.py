"""The user's arguments for Claude Code. Only those known to leave the lockdown whole are taken."""

from collections.abc import Sequence
from dataclasses import dataclass

from remit.core.errors import RemitError
from remit.core.text import one_line

_PRINTING = {"-p", "--print"}
_RESUMING = {"-c", "--continue", "-r", "--resume"}
_ALONE = (
    *("-p", "--print", "-c", "--continue", "--fork-session", "--verbose", "--ax-screen-reader"),
    *("--include-partial-messages", "--forward-subagent-text", "--no-session-persistence"),
)
_WITH_VALUE = (
    *("--model", "--fallback-model", "--effort", "--max-budget-usd", "--max-turns", "-n", "--name"),
    *("--output-format", "--autocompact", "--debug-file"),
)
_WITH_OPTIONAL_VALUE = ("-r", "--resume")
_COMMANDS = (
    *("accept-program", "agents", "attach", "auth", "auto-mode", "doctor", "gateway", "import"),
    *("install", "kill", "logs", "mcp", "plugin", "plugins", "purge", "respawn", "rm", "stop"),
    *("setup-token", "ultrareview", "update", "upgrade", "remote-control", "rc"),
)


@dataclass(frozen=True, slots=True)
class Arguments:
    """Each of `flags` is one word, so that no value can be taken for a flag of its own."""

    flags: tuple[str, ...] = ()
    prompt: str | None = None
    prints: bool = False
    resumes: bool = False


def read_arguments(words: Sequence[str]) -> Arguments:
    flags, prompts, given = list[str](), list[str](), set[str]()
    rest = list(reversed(words))
    while rest:
        word = rest.pop()
        name, equals, value = word.partition("=")
        if word == "--":
            prompts += reversed(rest)
            break
        if not word.startswith("-"):
            prompts.append(word)
            continue
        given.add(name)
        follows = bool(rest) and not rest[-1].startswith("-")
        if name in (*_WITH_VALUE, *_WITH_OPTIONAL_VALUE) and (equals or follows):
            long = {"-n": "--name", "-r": "--resume"}.get(name, name)
            flags.append(f"{long}={value if equals else rest.pop()}")
        elif word in (*_ALONE, *_WITH_OPTIONAL_VALUE):
            flags.append(word)
        elif name in _WITH_VALUE:
            raise RemitError(f"{name} needs a value")
        else:
            taken = ", ".join(sorted({*_ALONE, *_WITH_VALUE, *_WITH_OPTIONAL_VALUE}))
            raise RemitError(
                f"'{one_line(name)}' is refused, since it could undo the lockdown; "
                f"Claude Code may be given a prompt, and {taken}"
            )
    if len(prompts) > 1:
        raise RemitError("Claude Code takes one prompt; put it in quotes")
    if prompts and prompts[0] in _COMMANDS:
        raise RemitError(
            f"'{prompts[0]}' is refused: it is a command of Claude Code's, not a prompt"
        )
    prompt = prompts[0] if prompts else None
    return Arguments(tuple(flags), prompt, bool(given & _PRINTING), bool(given & _RESUMING))
