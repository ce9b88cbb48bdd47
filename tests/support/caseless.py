"""A folder whose names ignore case and keep it, as on a Mac's disk. It is another one, by FUSE."""

import errno
import os
import subprocess
import sys
import time
import unicodedata
from contextlib import contextmanager

_TIMES = ("st_atime", "st_mtime", "st_ctime")
_FIELDS = ("st_mode", "st_size", "st_ino", "st_nlink", "st_uid", "st_gid")


@contextmanager
def caseless(folder):
    from support import needs

    unmount = needs.program("fusermount3")
    if not os.access("/dev/fuse", os.W_OK):
        needs.missing("FUSE")
    behind, top = folder / "behind", folder / "caseless"
    behind.mkdir()
    top.mkdir()
    with subprocess.Popen([sys.executable, __file__, behind, top]) as server:
        try:
            while not top.is_mount():
                assert server.poll() is None
                time.sleep(0.01)
            yield top
        finally:
            subprocess.run([unmount, "-uz", top])
            server.kill()


def _folded(name):
    return unicodedata.normalize("NFC", name).casefold()


class Caseless:
    use_ns = True

    def __init__(self, behind):
        self._behind = behind

    def init_with_config(self, connection, config):
        config.use_ino = 1

    def _at(self, path):
        found = self._behind
        for name in filter(None, path.split("/")):
            if not os.path.lexists(f"{found}/{name}"):
                name = next((n for n in os.listdir(found) if _folded(n) == _folded(name)), name)
            found += f"/{name}"
        return found

    def getattr(self, path, handle=None):
        status = os.lstat(self._at(path)) if path else os.fstat(handle)
        times = {name: getattr(status, f"{name}_ns") for name in _TIMES}
        return times | {name: getattr(status, name) for name in _FIELDS}

    def rename(self, old, new):
        source, target = self._at(old), self._at(new)
        os.rename(source, target)
        os.rename(target, f"{os.path.dirname(target)}/{os.path.basename(new)}")

    def readdir(self, path, handle):
        return [(name, self.getattr(f"{path}/{name}"), 0) for name in os.listdir(self._at(path))]

    def open(self, path, flags):
        return os.open(self._at(path), flags & ~os.O_NOFOLLOW)

    def create(self, path, mode, flags):
        return os.open(self._at(path), flags | os.O_CREAT, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def release(self, path, handle):
        os.close(handle)

    def utimens(self, path, times):
        os.utime(self._at(path), ns=times, follow_symlinks=False)

    def symlink(self, path, target):
        os.symlink(target, self._at(path))

    def link(self, path, existing):
        os.link(self._at(existing), self._at(path))

    def truncate(self, path, length, handle=None):
        os.truncate(self._at(path), length)

    def statfs(self, path):
        room = os.statvfs(self._behind)
        return {name: getattr(room, name) for name in ("f_bsize", "f_frsize", "f_bavail")}

    def __getattr__(self, name):
        if name not in ("mkdir", "rmdir", "unlink", "chmod", "chown", "readlink"):
            raise AttributeError(name)
        return lambda path, *rest: getattr(os, name)(self._at(path), *rest)


if __name__ == "__main__":
    import mfusepy

    class Mount(mfusepy.FUSE):
        def rename_fuse_3(self, old, new, flags):
            """The library would take an exchange for a plain rename."""
            return -errno.EINVAL if flags else super().rename_fuse_3(old, new, flags)

    os.umask(0)
    fresh = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    Mount(Caseless(sys.argv[1]), sys.argv[2], foreground=True, nothreads=True, **fresh)
