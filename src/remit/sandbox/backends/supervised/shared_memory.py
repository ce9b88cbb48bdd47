"""A `/dev/shm` for one sandbox, which is where semaphores and `multiprocessing` keep their files.

The real one holds the memory of the user's other programs. These files have no path on the host.
"""

import errno
import os

from remit.sandbox.backends import linux
from remit.sandbox.backends.supervised.call import Opened, SystemCall

FOLDER = b"/dev/shm/"


class SharedMemory:
    def __init__(self) -> None:
        self._files: dict[bytes, int] = {}

    def answer(self, call: SystemCall, path: bytes) -> Opened | None:
        """Open, link or remove the file at `path`, which is in `FOLDER`."""
        flags = call.given.get("opening", 0)
        if path not in self._files:
            if not flags & os.O_CREAT:
                raise OSError(errno.ENOENT, path)
            self._files[path] = linux.call("memfd_create", b"shm", 0)
        elif flags & os.O_EXCL:
            raise OSError(errno.EEXIST, path)
        if "opening" in call.given:
            anew = f"/proc/self/fd/{self._files[path]}"
            return Opened(os.open(anew, os.O_RDWR | flags & os.O_TRUNC))
        if "target" not in call.given:
            os.close(self._files.pop(path))
        elif (target := call.text("target")) in self._files or not target.startswith(FOLDER):
            raise OSError(errno.EEXIST if target in self._files else errno.EXDEV, target)
        else:
            self._files[target] = os.dup(self._files[path])
        return None
