"""Looking at, copying and moving files, links and folders, without ever following a link."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple, Self

from remit.fs.clones import clone
from remit.fs.descriptors import LIST, PASS, READ, closing
from remit.fs.own_files import is_written_here, snapshot

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_BLOCK = 1 << 20


class Stamp(NamedTuple):
    """What tells one state of a node from the next. A program cannot set `ctime_ns` back."""

    mode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    @classmethod
    def of(cls, s: os.stat_result) -> Self:
        return cls(s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)


class Cursor:
    """Reaches absolute paths folder by folder, so that a link swapped in on the way fails.

    It keeps the folders of the last path open, which makes a neighbour cheap to reach.
    """

    def __init__(self) -> None:
        self._open = [("/", os.open("/", PASS))]
        self._exact: frozenset[str] = frozenset()
        self._listed: dict[str, set[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            os.close(self._open.pop()[1])

    def at(self, path: str) -> tuple[int, str]:
        """The folder that holds `path`, valid until the cursor moves, and the name in it."""
        cut, chain = path.rindex("/") + 1, self._open
        if chain[-1][0] != (folder := path[:cut]):
            while not folder.startswith(chain[-1][0]):
                os.close(chain.pop()[1])
            for name in folder[len(chain[-1][0]) :].split("/")[:-1]:
                above, descriptor = chain[-1]
                chain.append((f"{above}{name}/", os.open(name, PASS, dir_fd=descriptor)))
        return chain[-1][1], path[cut:] or "."

    def tell_apart(self, names: frozenset[str]) -> None:
        """Have `status` find these names only where a folder spells them so, even if its disk
        ignores case. Such folders must not change until this is called again."""
        self._exact, self._listed = names, {}

    def _is_misspelt(self, path: str) -> bool:
        folder = ""
        for name in path.split("/")[1:]:
            if name in self._exact:
                if folder not in self._listed:
                    self._listed[folder] = set(self.names(folder or "/"))
                if name not in self._listed[folder]:
                    return True
            folder += f"/{name}"
        return False

    def status(self, path: str) -> os.stat_result | None:
        """None if nothing is there, or if something on the way is not a folder."""
        try:
            if self._exact and self._is_misspelt(path):
                return None
            folder, name = self.at(path)
            return os.lstat(name, dir_fd=folder)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise

    def descriptor(self, path: str, flags: int = READ, mode: int = 0o600) -> int:
        folder, name = self.at(path)
        return os.open(name, flags, mode, dir_fd=folder)

    def names(self, path: str) -> list[str]:
        with closing(self.descriptor(path, LIST)) as folder:
            return os.listdir(folder)

    def target(self, path: str) -> str:
        folder, name = self.at(path)
        return os.readlink(name, dir_fd=folder)

    def open(self, path: str) -> BinaryIO:
        status = self.status(path)
        if status and stat.S_ISREG(status.st_mode) and is_written_here(status):
            return snapshot(*self.at(path), status)
        descriptor = self.descriptor(path)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "not a regular file", path)
        return open(descriptor, "rb", buffering=0)

    def content_id(self, path: str) -> str | None:
        if (status := self.status(path)) is None:
            return None
        if stat.S_ISLNK(status.st_mode):
            return f"link:{self.target(path)}"
        if not stat.S_ISREG(status.st_mode):
            return "folder" if stat.S_ISDIR(status.st_mode) else "special"
        with self.open(path) as file:
            digest = hashlib.sha256()
            while block := file.read(_BLOCK):
                digest.update(block)
        return file_id(status.st_mode, digest.hexdigest())

    def chmod(self, path: str, mode: int) -> None:
        with closing(self.descriptor(path)) as descriptor:
            os.fchmod(descriptor, stat.S_IMODE(mode))

    def set_time(self, path: str, time_ns: int) -> None:
        folder, name = self.at(path)
        os.utime(name, ns=(time_ns, time_ns), dir_fd=folder, follow_symlinks=False)

    def mkdir(self, path: str, mode: int = 0o777) -> None:
        folder, name = self.at(path)
        os.mkdir(name, mode, dir_fd=folder)

    def write(self, path: str, content: bytes) -> None:
        with open(self.descriptor(path, _CREATE, 0o666), "wb") as file:
            if file.write(content):
                file.flush()
                os.fsync(file.fileno())

    def remove(self, path: str) -> None:
        """Remove a node with all that it holds, even folders that are read-only.

        What cannot be removed stays and raises, once all else is gone.
        """
        if (status := self.status(path)) is None:
            return
        if is_folder := stat.S_ISDIR(status.st_mode):
            self.open_up(path, status, 0o700)
            for name in self.names(path):
                with suppress(OSError):
                    self.remove(f"{path}/{name}")
        folder, name = self.at(path)
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)

    def open_up(self, path: str, status: os.stat_result, rights: int) -> None:
        """Give the owner `rights` to a node that it may not even be able to open."""
        if status.st_mode & rights != rights:
            folder, name = self.at(path)
            with suppress(NotImplementedError, PermissionError):
                os.chmod(name, status.st_mode | rights, dir_fd=folder, follow_symlinks=False)


def content_id(path: str) -> str | None:
    """Equal for nodes that git would call equal, and None if nothing is at `path`."""
    with Cursor() as cursor:
        return cursor.content_id(path)


def file_id(mode: int, sha256: str) -> str:
    return f"{'program' if mode & stat.S_IXUSR else 'file'}:{sha256}"


class Mover:
    """Takes a node from a path that `source` reaches to one that `target` reaches."""

    def __init__(self, source: Cursor, target: Cursor) -> None:
        self.source, self.target = source, target

    def can_rename(self, path: str, to: str) -> bool:
        """Whether the two lie on one mount. Linux looks at that before it looks for the name."""
        (here, _), (there, _) = self.source.at(path), self.target.at(to)
        if os.fstat(here).st_dev != os.fstat(there).st_dev:
            return False
        absent = f".remit-{os.urandom(8).hex()}"
        try:
            os.rename(absent, absent, src_dir_fd=here, dst_dir_fd=there)
        except OSError as error:
            return error.errno != errno.EXDEV
        return True

    def rename(self, path: str, to: str) -> None:
        (here, name), (there, new_name) = self.source.at(path), self.target.at(to)
        mode = os.lstat(name, dir_fd=here).st_mode
        # Moving a folder rewrites its `..`, which needs the right to write to it.
        if locked := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
            self.source.chmod(path, mode | stat.S_IWUSR)
        os.rename(name, new_name, src_dir_fd=here, dst_dir_fd=there)
        if locked:
            self.target.chmod(to, mode)

    def is_same(self, path: str, other: str) -> bool:
        """Whether two nodes have one mode and, unless they are folders, one content."""
        left, right = self.source.status(path), self.target.status(other)
        if not (left and right) or left.st_mode != right.st_mode:
            return left is right
        if not stat.S_ISDIR(left.st_mode) and left.st_size != right.st_size:
            return False
        with suppress(PermissionError):
            return self.source.content_id(path) == self.target.content_id(other)
        return False

    def copy(self, path: str, to: str, *, bits: int = 0o7777, mtime_ns: int | None = None) -> None:
        """Copy a file or link with its owner, `bits` of its mode, and its time or `mtime_ns`."""
        here, name = self.source.at(path)
        status = os.lstat(name, dir_fd=here)
        there, new_name = self.target.at(to)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(self.source.target(path), new_name, dir_fd=there)
        else:
            with self.source.open(path) as old:
                clone(old, there, new_name)
            with closing(self.target.descriptor(to)) as new:
                give_owner(new, status)
                os.fchmod(new, status.st_mode & bits)
        self.target.set_time(to, mtime_ns or status.st_mtime_ns)

    def copy_tree(self, path: str, to: str) -> None:
        here, name = self.source.at(path)
        mode = os.lstat(name, dir_fd=here).st_mode
        if not stat.S_ISDIR(mode):
            self.copy(path, to)
            return
        self.target.mkdir(to)
        for name in self.source.names(path):
            self.copy_tree(f"{path}/{name}", f"{to}/{name}")
        self.target.chmod(to, mode)


@contextmanager
def mover() -> Iterator[Mover]:
    with Cursor() as source, Cursor() as target:
        yield Mover(source, target)


def give_owner(descriptor: int, of: os.stat_result) -> None:
    """As far as this user may."""
    status = os.fstat(descriptor)
    if (status.st_uid, status.st_gid) != (of.st_uid, of.st_gid):
        with suppress(OSError):
            os.fchown(descriptor, of.st_uid if os.geteuid() == 0 else -1, of.st_gid)
