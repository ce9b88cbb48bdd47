"""The real command in a pseudo-terminal, and the screen that an emulator makes of its output."""

import os
import shlex
import time

import pexpect
import pyte

from support.cli import REMIT

PROMPT = "›"  # noqa: RUF001
CTRL_C, CTRL_D, UP, ALT_ENTER = "\x03", "\x04", "\x1b[A", "\x1b\r"


class Terminal:
    """`before` and `after` are shell text around the command, such as a pipe."""

    def __init__(self, *arguments, before="", after="", size=(40, 100), env=None, cwd=None):
        command = f"{before or 'exec'} {shlex.join(map(str, [*REMIT, *arguments]))} {after}"
        environment = {**os.environ, "TERM": "xterm", **(env or {})}
        for name in ("COLUMNS", "LINES", "NO_COLOR"):
            environment.pop(name, None)
        self.process = pexpect.spawn(
            "sh", ["-c", command], env=environment, dimensions=size, cwd=cwd
        )
        self.process.delaybeforesend = None
        self.screen = pyte.HistoryScreen(size[1], size[0], history=10_000)
        self.screen.write_process_input = self.process.send
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            self.process.close(force=True)
        except pexpect.ExceptionPexpect:
            # It has been killed, but a busy machine took longer to end it than pexpect allows.
            self.process.wait()

    @property
    def lines(self):
        """What has scrolled away, and then the screen."""
        past = ("".join(row[x].data for x in range(len(row))) for row in self.screen.history.top)
        return "\n".join(map(str.rstrip, [*past, *self.screen.display])).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.lines)

    def until(self, holds, seconds=90):
        deadline = time.monotonic() + seconds
        while not holds():
            assert time.monotonic() < deadline, self.text
            assert self._read() or holds(), self.text

    def see(self, text, times=1, seconds=90):
        self.until(lambda: self.text.count(text) >= times, seconds)

    def at_prompt(self, after, times=1):
        """Wait for `after`, and then for a chat's prompt."""
        self.see(after, times)
        self.until(lambda: self.screen.display[self.screen.cursor.y].startswith(PROMPT))

    def type(self, keys):
        self.process.send(keys)

    def enter(self, line):
        self.type(line + "\r")

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        self.process.setwinsize(rows, columns)

    def exit_code(self):
        self.until(lambda: self.process.eof())
        self.process.close()
        return self.process.exitstatus

    def _read(self):
        try:
            data = self.process.read_nonblocking(65536, 0.1)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += data
        self._stream.feed(data)
        return True
