"""A chat's loop: read a message, take a turn, say how it ended."""

import asyncio
import re
import signal
import sys
import termios
import time
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from remit.claude_code.commands import read_commands
from remit.cli.chat import commands
from remit.cli.chat.transcript import PROMPT, Transcript
from remit.cli.editor import InterruptError, LineEditor
from remit.cli.ending import change_lines, warning_lines
from remit.cli.output import INTERRUPTED, stdout_to_stderr
from remit.cli.running import print_result
from remit.cli.signals import on_ending
from remit.core.errors import RemitError
from remit.core.text import closest, counted, one_line
from remit.core.values import as_text
from remit.fleet.places import workspace_of
from remit.fleet.summary import summed_up
from remit.fleet.values import Fleet
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.search import own_runs
from remit.journal.summaries import totals
from remit.runtime.lifecycle.chat import Chat
from remit.runtime.lifecycle.outcome import outcome_of
from remit.runtime.lifecycle.requests import root_of

# A path, such as /etc/hosts, is no command.
_COMMAND = re.compile(r"/(?:[A-Za-z?][\w:-]*)?")
_RUNS_REMEMBERED = 500
_TURNS_RECALLED = 2
# Ctrl-C again within this time is impatience, and must not cut the turn's cleaning up short.
_STOPPING_SECONDS = 3.0


def latest_run(journal: Journal, fleet: Fleet, agent: str | None, workspace: Path | None) -> str:
    folder = str(workspace_of(fleet, workspace))
    if agent:
        root_of(fleet, agent)
    for entry in own_runs(journal, fleet, _RUNS_REMEMBERED):
        if entry.request.workspace == folder and agent in (None, entry.request.agent):
            return entry.id
    raise RemitError(
        f"{fleet.name} has no recent run in {folder} to continue; "
        "leave out --continue, or name a run from `remit log`"
    )


class Session:
    """`inputs` go with the first message."""

    def __init__(
        self, chat: Chat, shown: Transcript, inputs: Sequence[tuple[str, str]], *, as_json: bool
    ) -> None:
        self._chat = chat
        self._shown = shown
        self._inputs = inputs
        self._as_json = as_json
        self._undoing = commands.Undoing()
        self._leaving = False
        self._turn: asyncio.Task[object] | None = None
        self._interrupted_at = 0.0
        earlier = reversed(own_runs(chat.journal, chat.fleet, _RUNS_REMEMBERED))
        history = [as_text(entry.request.task) for entry in earlier]
        self._editor = LineEditor(history, commands.every_command(chat))

    async def serve(self) -> int:
        """Returns the exit code."""
        loop, main = asyncio.get_running_loop(), asyncio.current_task()
        assert main
        loop.add_signal_handler(signal.SIGINT, self._interrupt, main)
        on_ending(lambda: self._leave(main))
        try:
            with stdout_to_stderr():
                await self._chat.open()
            self._greet()
            await self._converse()
        except asyncio.CancelledError:
            main.uncancel()
            return INTERRUPTED
        except termios.error:
            # The terminal has gone, or the shell has taken it back.
            return INTERRUPTED
        finally:
            # A terminal that closes ends the input first, and its signal may come only now.
            self._leaving = True
            await self._chat.close()
        if self._chat.last:
            self._shown.say(f"To go on later, add: --continue {self._chat.last}")
        return 0

    def _interrupt(self, main: "asyncio.Task[object]") -> None:
        if time.monotonic() - self._interrupted_at > _STOPPING_SECONDS:
            self._interrupted_at = time.monotonic()
            (self._turn or main).cancel()

    def _leave(self, main: "asyncio.Task[object]") -> None:
        if not self._leaving:
            self._leaving = True
            main.cancel()

    def _greet(self) -> None:
        chat, shown = self._chat, self._shown
        model = chat.model or chat.fleet.agents[chat.agent].model or chat.fleet.model
        setting = one_line(f"of {chat.fleet.name} · {model} · {chat.workspace}", 400)
        shown.show([Text.assemble((one_line(chat.agent), "bold"), " ", (setting, "dim")), Text()])
        for warning in read_commands(chat.fleet)[1]:
            shown.say(warning, "yellow")
        turns = chat.turns()
        if older := len(turns[:-_TURNS_RECALLED]):
            shown.say(f"… {counted(older, 'earlier turn')}\n")
        for record in turns[-_TURNS_RECALLED:]:
            shown.recall(record)
        if turns and chat.unfinished():
            self._say_unfinished(turns[-1])
            shown.say("")

    async def _converse(self) -> None:
        hint, draft = "Alt-Enter for a new line · /help", ""
        while True:
            try:
                typed = await self._editor.read(PROMPT, hint, draft)
            except InterruptError:
                hint, draft = "Ctrl-D or /exit leaves the chat", ""
                continue
            if typed is None or typed.strip().lower() in ("/exit", "/quit"):
                return
            hint, draft, text, before = "", "", typed.strip(), self._chat.last
            word = text.split()[0] if text.startswith("/") else ""
            own = commands.project_commands(self._chat).get(word) if word else None
            is_command = bool(not own and _COMMAND.fullmatch(word))
            try:
                if own:
                    await self._send(own.prompt(text.removeprefix(word).strip()))
                elif is_command:
                    await self._command(*text.split())
                elif text:
                    await self._send(text)
            except RemitError as error:
                self._shown.say(f"error: {error}\n", "red")
                # A message that started no turn is handed back.
                draft = "" if is_command or self._chat.last != before else typed
            except asyncio.CancelledError:
                # Ctrl-C just before or after a turn, or during a command.
                if self._leaving or not (main := asyncio.current_task()):
                    raise
                main.uncancel()
                self._shown.say("stopped\n")

    async def _command(self, word: str, *rest: str) -> None:
        chat, shown, name = self._chat, self._shown, word.lower()
        name = "/help" if name in ("/", "/?") else name
        if name not in commands.HELP:
            near = closest(name, commands.every_command(chat))
            hint = f"did you mean {near}?" if near else "/help lists them"
            raise RemitError(f"there is no command {word}; {hint}")
        if name == "/undo" and rest not in ((), ("skip",)):
            raise RemitError("/undo takes nothing after it but `skip`")
        if rest and name not in ("/diff", "/undo"):
            raise RemitError(f"{name} takes nothing after it")
        if name in ("/resume", "/apply"):
            self._undoing.skipped.clear()
        if name == "/resume":
            await self._reload()
            with stdout_to_stderr():
                await chat.take_up()
            await self._drive()
            return
        if name == "/new":
            if entry := chat.unfinished():
                shown.say(f"The last turn is left unfinished: remit resume {entry.id}")
            chat.last = None
            shown.say("A new conversation: the agent remembers nothing above.")
        elif name == "/diff":
            shown.show(await asyncio.to_thread(commands.show_diff, chat, *rest))
        elif name == "/undo":
            shown.show(
                await asyncio.to_thread(commands.undo, chat, self._undoing, skips=bool(rest))
            )
        else:
            if name == "/grants":
                await self._reload()
            shown.show(await asyncio.to_thread(commands.REPORTS[name], chat))
        shown.say("")

    async def _reload(self) -> None:
        if await self._chat.reload():
            self._shown.say("The fleet's files have changed, and apply from here on.")
            for line in summed_up(self._chat.fleet, self._chat.agent):
                self._shown.say(line, "yellow")

    async def _send(self, text: str) -> None:
        chat = self._chat
        await self._reload()
        request = chat.request(text, self._inputs)
        waiting = chat.journal.approvals.pending(chat.last) if chat.last else []
        with stdout_to_stderr():
            await chat.begin(request)
        self._say_withdrawn(len(waiting))
        self._inputs = ()
        self._undoing.skipped.clear()
        await self._drive()

    async def _drive(self) -> None:
        chat, shown = self._chat, self._shown
        typed = chat.fleet.agents[chat.agent].output is not None
        self._interrupted_at, withdrawn = 0.0, 0
        with stdout_to_stderr(), shown.turn(typed=typed):
            self._turn = turn = asyncio.create_task(chat.drive())
            try:
                await turn
            except asyncio.CancelledError:
                if self._leaving:
                    raise
                withdrawn = len(chat.journal.approvals.pending(chat.last))
                await chat.abandon()
            finally:
                self._turn = None
        assert chat.last
        self._say_withdrawn(withdrawn)
        record = await asyncio.to_thread(chat.journal.record, chat.last)
        await self._report(record, stopped=turn.cancelled() and not record.is_over)
        if self._as_json or not sys.stdout.isatty():
            print_result(outcome_of(record), as_json=self._as_json)
            sys.stdout.flush()

    async def _report(self, record: RunRecord, *, stopped: bool) -> None:
        shown = self._shown
        for line in warning_lines(record):
            shown.say(line, "yellow")
        shown.say(f"{'stopped' if stopped else record.status} · {record.id} · {totals(record)}")
        lines = change_lines(self._chat.journal, record.id, "/{verb}")
        for line in await asyncio.to_thread(list, lines):
            shown.say(line, "yellow" if line.startswith("warning") else "")
        if record.is_over and record.error:
            shown.say(f"error: {one_line(record.error, 2000)}", "red")
        elif not record.is_over and not record.cancelled:
            self._say_unfinished(record)
        shown.say("")

    def _say_withdrawn(self, calls: int) -> None:
        if calls:
            self._shown.say(f"Withdrew {counted(calls, 'call')} that still waited.")

    def _say_unfinished(self, record: RunRecord) -> None:
        if record.error:
            self._shown.say(f"error: {one_line(record.error, 2000)}", "red")
        state = "waits for you" if record.status == "waiting" else "is unfinished"
        self._shown.say(f"This turn {state}. /resume carries it on; a new message ends it.", "")
