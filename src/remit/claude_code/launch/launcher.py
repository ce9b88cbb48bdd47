"""Starting Claude Code on a fleet, and serving it until it exits."""

import asyncio
import os
import shutil
import signal
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from remit.claude_code.commands import read_commands
from remit.claude_code.launch.arguments import Arguments
from remit.claude_code.launch.canary import prove_lockdown
from remit.claude_code.launch.cast import foreign_models, refuse_unenforceable
from remit.claude_code.launch.conversation import ClaudeConversation
from remit.claude_code.launch.dialog import ask_in_dialog
from remit.claude_code.launch.lockdown import (
    HOOKS,
    LONGEST_ARGUMENT,
    VARIABLES,
    agents_json,
    locked_down,
)
from remit.claude_code.launch.plugins import plugin_flags
from remit.claude_code.launch.screen import Differ, Screen
from remit.claude_code.launch.servers import serving
from remit.claude_code.launch.turn import waiting_line
from remit.core.errors import RemitError
from remit.core.text import visible
from remit.fleet.summary import summed_up
from remit.fleet.values import Agent, Fleet
from remit.gate.answers import Answer
from remit.journal import events
from remit.journal.approvals import Approval
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.review import review_of
from remit.journal.runs import RunRequest
from remit.runtime.lifecycle.direct import assembled_for
from remit.runtime.options import Options

DRIVER = "claude-code"


class Ending(NamedTuple):
    exit_code: int
    records: list[RunRecord]


class ClaudeCodeLaunch:
    """Claude Code writes to the descriptor `output`. `notify` takes lines for standard error.

    `differ` shows the person what a call changed.
    """

    def __init__(
        self, arguments: Arguments, output: int, notify: Callable[[str], None], differ: Differ
    ) -> None:
        self._arguments = arguments
        self._output = output
        self._notify = notify
        self._interactive = not arguments.prints and os.isatty(output)
        self._piped = not os.isatty(0)
        self._screen = Screen(differ)
        # Claude Code's screen hides what was printed before it, so these are shown again there.
        self._warnings: list[str] = []

    async def launch(self, journal: Journal, fleet: Fleet, root: Agent, workspace: Path) -> Ending:
        refuse_unenforceable(fleet, root)
        if root.grant.sandbox.copy and "--fork-session" in self._arguments.flags:
            raise RemitError(
                f"--fork-session would start {root.name} without the work on its private copy, as "
                "Claude Code does not say which session it forks; leave it out"
            )
        if not (program := shutil.which("claude")):
            raise RemitError("there is no `claude` on the PATH; install Claude Code first")
        program = os.path.abspath(program)
        self._warnings += summed_up(fleet, root.name)
        commands, warnings = read_commands(fleet)
        warnings += (f"warning: {each}" for each in foreign_models(fleet.reachable(root.name)))
        for warning in warnings:
            self._warn(warning)
        request = RunRequest(
            fleet.name, str(fleet.path), fleet.digest, root.name, "", str(workspace), driver=DRIVER
        )
        options = Options(notify=self._warn, announces=("waiting",))
        async with assembled_for(
            DRIVER, fleet, root.name, workspace, journal.settings, options
        ) as team:
            team.keeps_jobs = True

            async def ask(approval: Approval) -> Answer | None:
                if not (hook := conversation.latest_hook):
                    return None
                review = await asyncio.to_thread(review_of, journal, approval)
                columns = os.get_terminal_size(self._output).columns
                return await ask_in_dialog(hook.session, approval, review, columns)

            only_a_person_accepts = await prove_lockdown(program, journal.settings.home)
            if self._interactive:
                approver = ask if only_a_person_accepts else None
                options = replace(options, observers=[self._screen.observe], approver=approver)
            else:
                options = replace(options, observers=[self._tell_of_waits])
            conversation = ClaudeConversation(journal, team, request, options, self._typed)
            servers = conversation.servers()
            servers[HOOKS] = self._screen.speaking_through(servers[HOOKS])
            async with serving(servers, journal.settings.home) as folder:
                plugins = plugin_flags(commands.values(), folder)
                command = [program, *plugins, *self._words(conversation, folder)]
                try:
                    with (
                        self._screen.kept_clear() if self._interactive else nullcontext() as errors
                    ):
                        code = await self._run(command, workspace, errors)
                finally:
                    await conversation.end()
        return Ending(code, conversation.records)

    def _warn(self, line: str) -> None:
        self._warnings.append(line)
        self._notify(line)

    def _words(self, conversation: ClaudeConversation, folder: Path) -> list[str]:
        cast, given = conversation.cast, self._arguments
        roles = cast.roles(with_prompts=True)
        if not given.prints and len(agents_json(roles, folder).encode()) > LONGEST_ARGUMENT:
            roles, conversation.briefs_carry_prompts = cast.roles(with_prompts=False), True
        (prompt := folder / "prompt.md").write_text(cast.prompt(cast.root), encoding="utf-8")
        greeting = visible("\n".join(self._warnings)) if self._interactive else ""
        words = locked_down(roles, folder, prints=given.prints, greeting=greeting)
        # Without the second, a resumed conversation would keep the prompt of an earlier fleet.
        words += [f"--append-system-prompt-file={prompt}", "--system-prompt-snapshot=off"]
        if not given.resumes:
            conversation.sessions.add(session := str(uuid.uuid4()))
            words.append(f"--session-id={session}")
        return [*words, *given.flags, *([] if given.prompt is None else ["--", given.prompt])]

    def _typed(self, prompt: str) -> str:
        """Claude Code adds what was piped to it to the end of its first prompt."""
        if not self._piped:
            return prompt
        self._piped, own = False, (self._arguments.prompt or "").strip()
        return own if prompt.startswith(own) else ""

    def _tell_of_waits(self, record: RunRecord, event: events.Event) -> None:
        if isinstance(event, events.Asked):
            self._notify(waiting_line(event))

    async def _run(self, command: list[str], workspace: Path, errors: int | None) -> int:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=workspace, env=os.environ | VARIABLES, stdout=self._output, stderr=errors
        )

        def pass_on(number: int) -> None:
            # A terminal sends Ctrl-C to Claude Code too, which decides what it means.
            if process.returncode is None and not (number == signal.SIGINT and self._interactive):
                process.send_signal(number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
        code = await process.wait()
        return code if code >= 0 else 128 - code
