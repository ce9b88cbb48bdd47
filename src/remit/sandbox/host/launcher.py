"""A warm process that forks one guardian for each sandboxed process.

It starts with an empty environment and never reads an order, so a fork of it holds no secret. It
has one thread and its own session, and ends when Remit's end of its socket closes, in whatever way.
"""

import os
import signal
import socket
import sys
from contextlib import suppress

from remit.sandbox.host import guardian
from remit.sandbox.inside import parent, script  # noqa: F401 (forks then find them loaded)

# A pipe to close as a receipt, a guardian's control socket, then its worker's stdin, stdout, stderr
# and channel, and perhaps the descriptor of a localhost.
DESCRIPTORS = 7


def main() -> None:
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        asked, descriptors, _, _ = socket.recv_fds(requests, 1, DESCRIPTORS)
        if not asked:
            break
        os.close(descriptors.pop(0))
        # When no process can be made, Remit sees the control socket close.
        with suppress(OSError):
            if os.fork() == 0:
                try:
                    guardian.guard(descriptors[0], descriptors[1:5], *descriptors[5:])
                finally:
                    os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
    # With SIGCHLD ignored, this returns only when every guardian has ended.
    with suppress(ChildProcessError):
        os.wait()
    from remit.fs.folders import remove_tree

    remove_tree(sys.argv[1])
    os._exit(0)
