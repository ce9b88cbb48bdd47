"""Rules are UTF-8, so file names must be read as UTF-8 too, whatever the locale says."""

import os
import sys

# A launcher that passes -E or -I makes Python ignore PYTHONUTF8.
_UTF8 = ["-X", "utf8"]


def restart_in_utf8() -> None:
    """Python settles the encoding of file names as it starts. The terminal keeps its own."""
    encoding = sys.getfilesystemencoding()
    if encoding != "utf-8" and sys.orig_argv[1:3] != _UTF8:
        environment = {"PYTHONIOENCODING": encoding, **os.environ}
        arguments = [sys.executable, *_UTF8, *sys.orig_argv[1:]]
        os.execve(sys.executable, list(map(_passed_on, arguments)), environment)


def _passed_on(argument: str) -> bytes:
    """An argument for the restarted Python: a path's own bytes, or else the text as UTF-8."""
    if os.path.lexists(argument):
        return os.fsencode(argument)
    return argument.encode(errors="surrogateescape")
