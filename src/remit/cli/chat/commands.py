"""What a chat's slash commands print. Each function blocks."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from rich.text import Text

from remit.audit import changes, stored
from remit.claude_code.commands import PROJECT, SlashCommand, read_commands
from remit.cli.output import console
from remit.cli.quoting import patch_lines, width_of
from remit.core.messages import Usage
from remit.core.text import counted, one_line, visible
from remit.core.values import Effect
from remit.journal.summaries import cost
from remit.runtime.lifecycle.chat import Chat
from remit.runtime.lifecycle.requests import root_of

HELP = {
    "/diff": "show this conversation's changes to files, or to the paths that you name",
    "/undo": "restore the files and git as before the latest turn that changed them",
    "/apply": "apply the private copy's changes, or else take back the latest /undo",
    "/grants": "show what each agent holds",
    "/cost": "show this conversation's tokens and cost",
    "/resume": "carry on a turn that waits or has failed",
    "/new": "start a new conversation",
    "/help": "show this list",
    "/exit": "leave",
}
_KEYS = {
    "Alt-Enter": "begin a new line, as does \\ and then Enter",
    "Up, Ctrl-R": "recall or search your earlier messages",
    "Ctrl-C": "stop the turn and keep the conversation, or clear the line",
    "Ctrl-D": "leave",
}


def show_help(chat: Chat) -> list[Text]:
    return _columns([*every_command(chat).items(), *_KEYS.items()])


def every_command(chat: Chat) -> dict[str, str]:
    """What each does, the chat's own first."""
    own = project_commands(chat).items()
    return HELP | {word: f"{each.hint} {each.description}".strip() for word, each in own}


def project_commands(chat: Chat) -> dict[str, SlashCommand]:
    """By the word that is typed. The files are read again each time."""
    taken = (*HELP, "/quit")
    return {
        f"/{PROJECT}:{name}" if f"/{name.lower()}" in taken else f"/{name}": command
        for name, command in read_commands(chat.fleet)[0].items()
    }


def show_grants(chat: Chat) -> list[Text]:
    rows = []
    for agent in chat.fleet.reachable(root_of(chat.fleet, chat.agent).name):
        grant, sandbox = agent.grant, agent.grant.sandbox
        always = [tool for tool in grant.known_tools if grant.declaration(tool).approval]
        rows.append((agent.name, ", ".join(map(str, grant.held)) or "no tools"))
        for title, items in (
            ("asks first", dict.fromkeys([*always, *map(str, grant.ask)])),
            ("never", grant.deny),
            ("commands can reach", sandbox.network),
            ("commands run", ["with no sandbox"] * sandbox.off),
            ("works on", ["a private copy"] * sandbox.copy),
        ):
            if items:
                rows.append(("", f"{title}: {', '.join(map(str, items))}"))
    return [*_columns(rows), Text("`remit check` shows what these add up to.", "dim")]


def show_cost(chat: Chat) -> list[Text]:
    turns = chat.turns()
    spent: dict[str, Usage] = defaultdict(Usage)
    for delegation in (each for turn in turns for each in turn.delegations.values()):
        spent[delegation.agent] += delegation.usage
    rows = [(agent, _spending(usage)) for agent, usage in spent.items()] if len(spent) > 1 else []
    total, seconds = sum(spent.values(), Usage()), sum(turn.seconds for turn in turns)
    return _columns(
        [*rows, (counted(len(turns), "turn"), f"{_spending(total)} · {seconds:,.1f} s")]
    )


def show_diff(chat: Chat, *names: str) -> list[Text]:
    """With `names`, only what lies at or below those paths of the workspace."""
    paths = [os.path.normpath(os.path.join(chat.workspace, name)) for name in names]
    runs = [turn.id for turn in chat.turns()]
    diffs = {run: changes.diff(chat.journal, run, paths, inherits=run == runs[-1]) for run in runs}
    patches = [
        (f"turn {number}{', since undone' if found.undone else ''}", found.applied, found.git)
        for number, found in enumerate(diffs.values(), 1)
    ]
    # Turns share a copy.
    unapplied = dict.fromkeys((found.unapplied, found.unapplied_git) for found in diffs.values())
    patches += [("on a private copy", patch, git) for patch, git in unapplied]
    width, lines = width_of(console(stderr=True)), []
    for title, patch, git in patches:
        if patch or git:
            lines += [Text(title, "bold"), *(patch_lines(patch, width) if patch else ())]
            lines += _plain(f"git: {line}" for line in git)
    # A note that points to another turn says nothing here, where all of them are shown.
    notes = dict.fromkeys(note for found in diffs.values() for note in found.notes)
    lines += _plain(note for note in notes if not any(run in note for run in diffs))
    return lines or _plain([f"This conversation has changed no file{' there' if names else ''}."])


def apply(chat: Chat) -> list[Text]:
    """If nothing waits, this takes back the latest `/undo`, if no later turn has changes."""
    lines, changing = [], []
    for age, turn in enumerate(reversed(chat.turns())):
        found = changes.summary(chat.journal, turn.id, inherits=not age)
        changing += [(found.at, found.undone, turn.id)] if found.changed or found.git else []
        if found.waiting or found.waiting_git:
            outcome = changes.apply(chat.journal, turn.id)
            lines += outcome.lines()
            if outcome.refused:
                break
    if changing and not lines:
        _, is_undone, latest = max(changing)
        lines = changes.apply(chat.journal, latest).lines() if is_undone else []
    return _plain(lines or ["No changes wait on a private copy."])


@dataclass(slots=True)
class Undoing:
    """The turns of which `/undo` had to leave something, and those that the user has skipped."""

    stuck: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)


def undo(chat: Chat, undoing: Undoing, *, skips: bool = False) -> list[Text]:
    """A turn is tried until all of it has gone back, or the user `skips` it."""
    # A turn that changed no file is stepped over, though it may have changed a database.
    stays: list[str] = []
    for age, turn in enumerate(reversed(chat.turns())):
        found = changes.summary(chat.journal, turn.id, inherits=not age)
        is_left = not found.undone or turn.id in undoing.stuck
        if (found.changed or found.git) and is_left and turn.id not in undoing.skipped:
            if skips:
                undoing.skipped.add(turn.id)
                skips = False
                continue
            outcome = changes.undo(chat.journal, turn.id)
            undoing.stuck.discard(turn.id)
            if outcome.refused or not (outcome.changed or outcome.git or found.undone):
                undoing.stuck.add(turn.id)
                stays.append("/undo tries this turn again; /undo skip takes back the one before.")
            return _plain([*outcome.lines(), *stays])
        if found.waiting or found.waiting_git:
            left = "The latest changes are only on the private copy; /new leaves them behind."
            return _plain([left, *stays])
        if not (found.changed or found.git) and (
            tools := stored.unwatched(chat.journal, turn.id, [Effect.WRITE, Effect.SEND])
        ):
            stays.append(f"Not undone: what was done in {turn.id} by {', '.join(tools)}.")
    return _plain(["This conversation has left no change to undo.", *stays])


REPORTS: dict[str, Callable[[Chat], list[Text]]] = {
    "/apply": apply,
    "/grants": show_grants,
    "/cost": show_cost,
    "/help": show_help,
}


def _plain(lines: Iterable[str]) -> list[Text]:
    """A file's name cannot start a line of its own."""
    return [Text(visible(line).replace("\n", "\\n")) for line in lines]


def _spending(usage: Usage) -> str:
    cached = f" ({usage.cached:,} cached)" if usage.cached else ""
    return f"{usage.input:,} tokens in{cached}, {usage.output:,} out · {cost(usage)}"


def _columns(rows: Iterable[tuple[str, str]]) -> list[Text]:
    shown = [(one_line(name), one_line(text, len(text) * 8)) for name, text in rows]
    width = max(len(name) for name, _ in shown)
    return [Text.assemble((name.ljust(width), "bold"), "  ", text) for name, text in shown]
