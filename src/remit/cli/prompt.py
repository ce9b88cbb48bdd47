"""Putting an approval or a question to the person at the terminal."""

import asyncio
import os
import select
import signal
import sys
import termios
import tty

from rich.console import Console

from remit.cli.output import console
from remit.cli.progress import Progress
from remit.cli.waiting import show_approval
from remit.core.text import one_line
from remit.gate.answers import Answer, Approver
from remit.journal.approvals import Approval
from remit.journal.journal import Journal
from remit.journal.review import meant, review_of
from remit.runtime.lifecycle.people import current_user


async def ask_on_terminal(
    journal: Journal, approval: Approval, *, with_task: bool = True
) -> Answer | None:
    review = await asyncio.to_thread(review_of, journal, approval)
    out = console(stderr=True)
    out.bell()
    out.print()
    show_approval(approval, review, out, with_task=with_task)
    typed = _drop_typeahead()
    if typed.strip():
        out.print("What you typed before this was asked has not been sent.")
    mid_line = bool(typed) and not typed.endswith(b"\n")
    try:
        if approval.is_question:
            return await _reply(approval)
        return await _decide(approval, out, mid_line=mid_line)
    finally:
        out.print()


def terminal_approver(journal: Journal, shown: Progress, *, with_task: bool = True) -> Approver:
    async def ask(approval: Approval) -> Answer | None:
        with shown.paused():
            return await ask_on_terminal(journal, approval, with_task=with_task)

    return ask


def _drop_typeahead() -> bytes:
    """What was typed before a call was shown does not answer it. Returns what was dropped."""
    # A terminal hands over an unfinished line only while it is not gathering lines.
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin, termios.TCSANOW)
    try:
        waiting = select.select([sys.stdin], [], [], 0)[0]
        return os.read(sys.stdin.fileno(), 4096) if waiting else b""
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


async def _decide(approval: Approval, out: Console, *, mid_line: bool) -> Answer | None:
    while True:
        question = f"Approve {one_line(approval.tool)}? [y]es, [n]o or [l]ater: "
        choice = await _read_line(out, question)
        if choice is None or choice.lower() in ("l", "later"):
            return None
        if choice.lower() in ("n", "no"):
            reason = await _read_line(out, "Reason, for the agent (optional): ")
            return Answer(False, current_user(), reason or None)
        if choice.lower() in ("y", "yes"):
            if not mid_line:
                return Answer(True, current_user())
            # It may be the end of "okay", typed for another purpose.
            out.print("You were already typing when this was asked, so please answer again.")
        mid_line = False


async def _reply(question: Approval) -> Answer | None:
    from remit.cli.editor import InterruptError, LineEditor

    editor = LineEditor()
    editor.forget_typeahead()
    hint = "it approves nothing · Ctrl-D leaves it for later"
    while True:
        try:
            typed = await editor.read(f"Your answer to {one_line(question.agent)}: ", hint)
        except InterruptError:
            # The editor reads Ctrl-C as a key. Here it means what it does in the rest of a run.
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        if typed is None:
            return None
        if typed.strip():
            return Answer(True, current_user(), text=meant(question, typed))


async def _read_line(out: Console, question: str) -> str | None:
    """A line from the terminal, or None at its end. Unlike `input`, it can be cancelled."""
    out.print(question, end="", style="bold")
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin)
    line = os.read(sys.stdin.fileno(), 4096)
    return line.decode(errors="replace").strip() if line else None
