"""Text that comes with a task: files named by `--input`, and standard input."""

import asyncio
import os
import select
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from remit.cli.output import say
from remit.core.errors import RemitError
from remit.core.text import counted
from remit.runtime.lifecycle.requests import MOST_INPUT_BYTES, too_large

STANDARD_INPUT = "-"
_PIPE = "standard input"
_QUIET_SECONDS = 1.0
# A program may have left the pipe open with nothing to write, so the wait for it has an end.
# Whoever watches a terminal has probably typed the pipeline, and can also press Ctrl-C.
_PATIENCE_SECONDS, _PATIENCE_ON_A_TERMINAL = 5.0, 60.0
_HOW_TO_WAIT = "add `--input -` to wait for it, or `</dev/null` to leave it out"


class LateInputError(RemitError):
    """A pipe that had been given up on has delivered."""


@dataclass(frozen=True, slots=True)
class Given:
    """`inputs` are (source, text). With `silent_pipe`, standard input may yet deliver."""

    task: str
    inputs: tuple[tuple[str, str], ...]
    from_user: bool = True
    silent_pipe: bool = False
    read_pipe: bool = False


def gather(task: str, files: Sequence[str], *, patient: bool = False) -> Given:
    """`-`, as the task or as a file, reads standard input however long it takes.

    So does `patient`, if standard input is a pipe.
    """
    piped_task = task == STANDARD_INPUT
    if piped_task and STANDARD_INPUT in files:
        raise RemitError("standard input can be the task or an input, not both; drop one `-`")
    named = [name for name in dict.fromkeys(files) if name != STANDARD_INPUT]
    inputs = [(name, _file(name)) for name in named]
    if piped_task:
        return Given(_piped().strip(), tuple(inputs), from_user=False, read_pipe=True)
    if STANDARD_INPUT not in files:
        if os.isatty(0) or not _is_pipe_or_file():
            return Given(task, tuple(inputs))
        if not patient and not _delivers():
            return Given(task, tuple(inputs), silent_pipe=True)
    if (text := _piped()).strip():
        say(f"read {counted(len(text.splitlines()), 'line')} from {_PIPE}")
        inputs.append((_PIPE, text))
    else:
        say(f"warning: {_PIPE} was empty")
    return Given(task, tuple(inputs), read_pipe=True)


async def late_input() -> None:
    """Raises once a silent pipe delivers, since the run has gone ahead without that text.

    It never returns.
    """
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        while True:
            await ready.wait()
            ready.clear()
            if _is_ready(0):
                if not (data := os.read(0, 65536)):
                    loop.remove_reader(0)
                if data.strip():
                    raise LateInputError(
                        f"{_PIPE} delivered after the run had begun without it; {_HOW_TO_WAIT}"
                    )
    finally:
        loop.remove_reader(0)


def return_to_terminal() -> None:
    """Once a pipe has been read, answers can come from the terminal that shows the progress."""
    with suppress(OSError):
        if not os.isatty(0) and os.tcgetpgrp(2) == os.getpgrp():
            terminal = os.open(os.ttyname(2), os.O_RDWR | os.O_NOCTTY)
            os.dup2(terminal, 0)
            os.close(terminal)


def _is_pipe_or_file() -> bool:
    mode = os.fstat(0).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


def _is_ready(seconds: float | None) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _delivers() -> bool:
    if _is_ready(_QUIET_SECONDS) or _is_in_a_pipeline():
        return True
    patience = _PATIENCE_ON_A_TERMINAL if os.isatty(2) else _PATIENCE_SECONDS
    say(f"waiting up to {patience:.0f} s for {_PIPE}")
    if _is_ready(patience - _QUIET_SECONDS):
        return True
    say(f"warning: {_PIPE} is open but silent, so the run begins without it; {_HOW_TO_WAIT}")
    return False


def _is_in_a_pipeline() -> bool:
    """Whether standard input is another program's standard output. Only Linux shows that."""
    pipe = f"pipe:[{os.fstat(0).st_ino}]"
    for process in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError):
            if os.readlink(f"/proc/{process}/fd/1") == pipe:
                return True
    return False


def _piped() -> str:
    data, told = bytearray(), False
    try:
        while len(data) <= MOST_INPUT_BYTES:
            if not _is_ready(None if told else _QUIET_SECONDS):
                say(f"reading {_PIPE} until it ends{' (Ctrl-D)' if os.isatty(0) else ''}")
                told = True
            elif chunk := os.read(0, 65536):
                data += chunk
            else:
                break
    except OSError as error:
        raise RemitError(f"cannot read {_PIPE}: {error.strerror}") from None
    return _text(bytes(data), _PIPE)


def _file(name: str) -> str:
    try:
        with open(os.path.expanduser(name), "rb") as file:
            return _text(file.read(MOST_INPUT_BYTES + 1), name)
    except OSError as error:
        raise RemitError(f"{name}: {error.strerror}; --input takes a text file, or -") from None


def _text(data: bytes, source: str) -> str:
    if len(data) > MOST_INPUT_BYTES:
        raise too_large(source)
    if b"\0" in data:
        raise RemitError(f"{source} is binary, or UTF-16; give it as UTF-8 text")
    text = data.decode("utf-8-sig", "backslashreplace")
    if not data.endswith(text.encode()):
        say(f"warning: {source} is not all UTF-8; the other bytes are passed on as \\xNN")
    return text
