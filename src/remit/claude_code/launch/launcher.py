"""Starting Claude Code on a fleet, and serving it until it exits."""

import asyncio
import os
import shutil
import signal
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from remit.claude_code.launch.arguments import Arguments
from remit.claude_code.launch.canary import prove_lockdown
from remit.claude_code.launch.cast import foreign_models, refuse_unenforceable
from remit.claude_code.launch.conversation import Conversation
from remit.claude_code.launch.dialog import ask_in_dialog
from remit.claude_code.launch.lockdown import LONGEST_ARGUMENT, VARIABLES, agents_json, locked_down
from remit.claude_code.launch.servers import serving
from remit.claude_code.launch.turn import waiting_line
from remit.core.errors import RemitError
from remit.fleet.values import Agent, Fleet
from remit.gate.answers import Answer
from remit.journal import events
from remit.journal.approvals import Approval
from remit.journal.journal import Journal
from remit.journal.record import RunRecord
from remit.journal.runs import RunRequest
from remit.runtime.lifecycle.direct import assembled_for
from remit.runtime.options import Options

DRIVER = "claude-code"


class Ending(NamedTuple):
    exit_code: int
    records: list[RunRecord]


class ClaudeCodeLaunch:
    """Claude Code writes to the descriptor `output`. `notify` takes lines for standard error."""

    def __init__(self, arguments: Arguments, output: int, notify: Callable[[str], None]) -> None:
        self._arguments = arguments
        self._output = output
        self._notify = notify
        self._interactive = not arguments.prints and os.isatty(output)
        self._piped = not os.isatty(0)
        # While Claude Code draws the screen, lines are held back.
        self._held: list[str] = []

    async def launch(self, journal: Journal, fleet: Fleet, root: Agent, workspace: Path) -> Ending:
        refuse_unenforceable(fleet, root)
        if not (program := shutil.which("claude")):
            raise RemitError("there is no `claude` on the PATH; install Claude Code first")
        program = os.path.abspath(program)
        for warning in foreign_models(fleet.reachable(root.name)):
            self._notify(f"warning: {warning}")
        request = RunRequest(
            fleet.name, str(fleet.path), fleet.digest, root.name, "", str(workspace), driver=DRIVER
        )
        options = Options(notify=self._notify, announces=("waiting",))
        async with assembled_for(
            DRIVER, fleet, root.name, workspace, journal.settings, options
        ) as team:

            async def ask(approval: Approval) -> Answer | None:
                hook, size = conversation.latest_hook, os.get_terminal_size(self._output)
                return await ask_in_dialog(hook.session, approval, size.columns) if hook else None

            only_a_person_accepts = await prove_lockdown(program, journal.settings.home)
            if self._interactive:
                approver = ask if only_a_person_accepts else None
                options = replace(options, notify=self._held.append, approver=approver)
            else:
                options = replace(options, observers=[self._tell_of_waits])
            conversation = Conversation(journal, team, request, options, self._typed)
            async with serving(conversation.servers(), journal.settings.home) as folder:
                try:
                    code = await self._run([program, *self._words(conversation, folder)], workspace)
                finally:
                    await conversation.end()
        for line in self._held:
            self._notify(line)
        return Ending(code, conversation.records)

    def _words(self, conversation: Conversation, folder: Path) -> list[str]:
        cast, given = conversation.cast, self._arguments
        roles = cast.roles(with_prompts=True)
        if not given.prints and len(agents_json(roles, folder).encode()) > LONGEST_ARGUMENT:
            roles, conversation.briefs_carry_prompts = cast.roles(with_prompts=False), True
        (prompt := folder / "prompt.md").write_text(cast.prompt(cast.root), encoding="utf-8")
        words = locked_down(roles, folder, prints=given.prints)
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

    async def _run(self, command: list[str], workspace: Path) -> int:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=workspace, env=os.environ | VARIABLES, stdout=self._output
        )

        def pass_on(number: int) -> None:
            # A terminal sends Ctrl-C to Claude Code too, which decides what it means.
            if process.returncode is None and not (number == signal.SIGINT and self._interactive):
                process.send_signal(number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
        code = await process.wait()
        return code if code >= 0 else 128 - code
