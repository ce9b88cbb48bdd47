"""Nothing prints over the screen that Claude Code draws."""

import subprocess
import sys

PRINTING = """
import logging, os, subprocess, sys
from remit.claude_code.launch.screen import Screen

with Screen(lambda call: []).kept_clear() as terminal:
    print("printed", flush=True)
    logging.warning("logged")
    subprocess.run(["sh", "-c", r"echo child; printf '\\033[2J' >&2"])
    os.write(terminal, b"drawn\\n")
"""


def test_what_remit_and_its_children_print_waits_and_is_shown_as_text():
    done = subprocess.run([sys.executable, "-c", PRINTING], capture_output=True, text=True)
    assert done.stdout == ""
    assert done.stderr == "drawn\nprinted\nWARNING:root:logged\nchild\n\\x1b[2J\n"
