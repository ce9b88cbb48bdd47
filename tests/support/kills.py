"""Killing a piece of work before each of its writes."""

import itertools
import os
import signal
import sys

WRITES = {"os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir", "os.chmod", "os.symlink"}


def killed_at(count, work, near=""):
    """Whether `work` got as far as its write number `count`, before which it was killed.

    With `near`, only writes and new processes count that name that path.
    """
    if not (child := os.fork()):
        seen = itertools.count()

        def hook(event, arguments):
            writes = event in WRITES or (event == "open" and arguments[2] & os.O_CREAT)
            if near:
                writes = (writes or event == "subprocess.Popen") and near in repr(arguments)
            if writes and next(seen) == count:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(hook)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0
