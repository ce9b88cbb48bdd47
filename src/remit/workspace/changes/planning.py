"""The slow work, done before anything changes: each new tree is built one swap from its place."""

import os
import stat
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from remit.fs.descriptors import closing
from remit.fs.nodes import Cursor, Mover, give_owner
from remit.workspace.changes.pieces import Pieces
from remit.workspace.changes.records import Step, Tree, Version
from remit.workspace.changes.spellings import contested
from remit.workspace.changes.values import Change

# New content is kept for later diffs up to these totals. An install is not worth keeping.
MOST_KEPT_FILES = 1000
MOST_KEPT_BYTES = 32 << 20
# Keeping a file's inode costs two writes to the disk, so a checkout or an install does not.
MOST_KEPT_INODES = 100
_LARGEST_KEPT_INODE = 4 << 20
_OVERLAY = ("user.overlay.", "trusted.overlay.")
_INHERITED = ("user.", "system.posix_acl", "security.selinux")
_DEFAULT_LIST, _ACCESS_LIST = "system.posix_acl_default", "system.posix_acl_access"
# For each mode that a usual umask leaves, the one that the program asked for.
_BEFORE_UMASK = {0o644: 0o666, 0o664: 0o666, 0o755: 0o777, 0o775: 0o777}


class Group(NamedTuple):
    """The changes that one step makes at `path`, by what each adds to that path, top first."""

    path: str
    old: Tree
    new: dict[str, Change]
    in_place: bool
    private: bool

    @property
    def is_edit(self) -> bool:
        """Whether it replaces a real file, which is small enough to keep its inode."""
        old = self.old.get("") if self.new and not (self.in_place or self.private) else None
        return old is not None and stat.S_ISREG(old.mode) and old.size <= _LARGEST_KEPT_INODE


def grouped(changes: Iterable[Change], real: Cursor, *, private: bool = False) -> list[Group]:
    """A folder that comes or goes takes one step, with all that it holds."""
    groups: list[Group] = []
    changes = sorted(changes, key=lambda each: each.path.split("/"))
    real.tell_apart(contested(change.path for change in changes))
    for change in changes:
        path, source, was, mode, *_ = change
        assert not isinstance(was, str)
        if not groups or groups[-1].in_place or not path.startswith(f"{groups[-1].path}/"):
            top = path
            while not was and not real.status(os.path.dirname(top)):
                top = os.path.dirname(top)
            stays = was is not None and stat.S_ISDIR(was.mode) and stat.S_ISDIR(mode)
            groups.append(Group(top, {}, {}, stays or source == path, private))
        group = groups[-1]
        name = path.removeprefix(group.path)
        if was:
            group.old[name] = Version.of(was)
        if source is not None:
            _add(group, name, change)
    # What is new comes after what goes, whose name it may take in another case.
    groups.sort(key=lambda group: not group.old)
    # A folder that becomes read-only does so last, from the inside out.
    last = [group for group in groups if _closes(group)]
    return [*(group for group in groups if not _closes(group)), *reversed(last)]


def _add(group: Group, name: str, change: Change) -> None:
    if name and (above := name.rpartition("/")[0]) not in group.new:
        _add(group, above, Change(group.path + above, b"", None, stat.S_IFDIR))
    group.new[name] = change


def _closes(group: Group) -> bool:
    return group.in_place and group.new[""].mode & 0o700 != 0o700


class Preparer:
    """Fills the folder `record`, in the store at `root`. `kept` gathers the record's pieces.

    `spare` gathers the steps after which the replaced file is needed by no record.
    """

    def __init__(self, root: str, record: str, pieces: Pieces, mover: Mover) -> None:
        self._root, self._record, self._pieces, self._mover = f"{root}/", record, pieces, mover
        self._files, self._bytes = MOST_KEPT_FILES, MOST_KEPT_BYTES
        self.kept: dict[str, list[str]] = {}
        self.spare: list[Step] = []
        # For each twin, where the first file that has it was built.
        self._twins: dict[str, str] = {}

    def step(self, number: int, group: Group, slot: str, *, keeps_inode: bool) -> Step:
        """`slot` is a free name on the mount of the group's path."""
        path, old, new, in_place, private = group
        if in_place:
            return Step(number, path, old, self._in_place(number, group), private=private)
        if old and not private:
            slot = self._keep_old(number, group, slot, keeps_inode)
        self._build(new, slot)
        if not private:
            self._join_group(group, slot)
            self._take_on_access_list(group, slot)
        if old and new and stat.S_ISREG(old[""].mode) and stat.S_ISREG(new[""].mode):
            self._inherit(path, slot)
        for name, change in new.items():
            if change.twin and not private:
                self._link(change.twin, slot + name)
        places = ((name, self._mover.target.at(slot + name)) for name in new)
        tree = {name: Version.of(os.lstat(last, dir_fd=folder)) for name, (folder, last) in places}
        if not private:
            self._keep_new(number, slot, tree)
        status = self._mover.target.status(slot)
        step = Step(number, path, old, tree, slot, status.st_ino if status else 0, private)
        if keeps_inode and f"old/{number}" in self.kept and tree[""].mode == old[""].mode:
            self.spare += [step] * (tree[""].size <= _LARGEST_KEPT_INODE)
        return step

    def _in_place(self, number: int, group: Group) -> Tree:
        change, was = group.new[""], group.old[""]
        if not stat.S_ISDIR(was.mode):
            return {"": was._replace(mtime_ns=change.mtime_ns or was.mtime_ns)}
        self._mover.target.mkdir(kept := f"{self._record}/old/{number}")
        self._mover.target.chmod(kept, was.mode)
        return {"": Version(change.mode, 0, 0)}

    def _keep_old(self, number: int, group: Group, slot: str, keeps_inode: bool) -> str:
        """Where the swap should leave what it replaces. That costs nothing if it is the record."""
        name, real, path = f"old/{number}", self._mover.source, group.path
        is_file = stat.S_ISREG(group.old[""].mode)
        put = partial(self._pieces.put_original, is_edited=bool(group.new), always=keeps_inode)
        if is_file and (pieces := put(real, path)) is not None:
            self.kept[name] = pieces
        elif not slot.startswith(self._root) or has_other_links(real, path):
            self._mover.copy_tree(path, f"{self._record}/{name}")
        else:
            return f"{self._record}/{name}"
        return slot

    def _keep_new(self, number: int, slot: str, tree: Tree) -> None:
        size = sum(version.size for version in tree.values())
        if len(tree) <= self._files and size <= self._bytes:
            self._files, self._bytes = self._files - len(tree), self._bytes - size
            for name in (name for name in tree if not stat.S_ISDIR(tree[name].mode)):
                self.kept[f"new/{number}{name}"] = self._pieces.put(self._mover.target, slot + name)

    def _build(self, new: dict[str, Change], slot: str) -> None:
        mover, movable = self._mover, self._movable(new)
        moved: set[str] = set()  # The sources that have gone to the slot.
        modes: dict[str, int] = {}
        for name, (_, source, _, mode, mtime_ns, *_) in new.items():
            to, is_inside = slot + name, name in movable and os.path.dirname(str(source)) in moved
            if is_inside or (name in movable and mover.can_rename(str(source), to)):
                if not is_inside:
                    mover.rename(str(source), to)
                moved.add(str(source))
                _remove_overlay_marks(to)
            elif isinstance(source, str) and not stat.S_ISDIR(mode):
                # Only what the user once had may be set-user-id.
                bits = 0o7777 if source.startswith(self._root) else 0o777
                mover.copy(source, to, bits=bits, mtime_ns=mtime_ns)
            elif stat.S_ISDIR(mode):
                mover.target.mkdir(to)
                modes[to] = mode
            elif isinstance(source, bytes):
                mover.target.write(to, source)
                modes[to] = mode & 0o777
        for to, mode in reversed(modes.items()):
            if stat.S_IMODE(mode):
                mover.target.chmod(to, mode)

    def _link(self, twin: str, place: str) -> None:
        """Make the file at `place` a hard link. Where that cannot be, it stays a copy."""
        mover = self._mover
        if twin not in self._twins:
            self._twins[twin] = twin if mover.is_same(twin, place) else place
        if (first := self._twins[twin]) != place:
            (here, name), (there, new_name) = mover.source.at(first), mover.target.at(place)
            with suppress(OSError):
                spare = f".remit-{os.urandom(8).hex()}"
                os.link(name, spare, src_dir_fd=here, dst_dir_fd=there, follow_symlinks=False)
                os.rename(spare, new_name, src_dir_fd=there, dst_dir_fd=there)

    def _join_group(self, group: Group, slot: str) -> None:
        """A set-group-id folder hands its group to what is made in it, and its bit to folders."""
        above = os.fstat(self._mover.source.at(group.path)[0])
        for name, change in group.new.items() if above.st_mode & stat.S_ISGID else ():
            if isinstance(change.source, str) and change.source.startswith(self._root):
                continue  # An undo brings back the group that it had.
            folder, last = self._mover.target.at(slot + name)
            with suppress(PermissionError):
                os.chown(last, -1, above.st_gid, dir_fd=folder, follow_symlinks=False)
                if stat.S_ISDIR(mode := os.lstat(last, dir_fd=folder).st_mode):
                    self._mover.target.chmod(slot + name, mode | stat.S_ISGID)

    def _take_on_access_list(self, group: Group, slot: str) -> None:
        """A folder hands its default access list to what is made in it, in place of the umask."""
        try:
            with closing(self._mover.source.descriptor(os.path.dirname(group.path))) as above:
                default = os.getxattr(above, _DEFAULT_LIST)
        except (OSError, AttributeError):
            return
        for name, (_, source, _, kind, *_) in reversed(group.new.items()):
            is_undo = isinstance(source, str) and source.startswith(self._root)
            if is_undo or name in group.old or stat.S_ISLNK(kind):
                continue
            with closing(self._mover.target.descriptor(slot + name)) as new:
                mode = stat.S_IMODE(os.fstat(new).st_mode)
                _set_list(new, _ACCESS_LIST, default)
                if stat.S_ISDIR(kind):
                    _set_list(new, _DEFAULT_LIST, default)
                if asked := _BEFORE_UMASK.get(mode & 0o777):
                    mode = mode & ~0o777 | os.fstat(new).st_mode & asked
                os.fchmod(new, mode)

    def _movable(self, new: dict[str, Change]) -> set[str]:
        """Sources that hold just what is wanted, and share nothing with another file.

        Through a second hard link, a later command could write to the real workspace unjudged.
        """
        sources, found = self._mover.source, set[str]()
        for name, (_, source, _, mode, mtime_ns, move, _) in reversed(new.items()):
            status = sources.status(source) if move and isinstance(source, str) else None
            if not status or status.st_mode != mode or mtime_ns:
                continue
            if stat.S_ISDIR(mode):
                inside = [f"/{child}" for child in sources.names(str(source))]
                is_whole = all(
                    name + each in found and new[name + each].source == str(source) + each
                    for each in inside
                )
            else:
                is_whole = status.st_nlink == 1 and not mode & (stat.S_ISUID | stat.S_ISGID)
            found.update([name] if is_whole else [])
        return found

    def _inherit(self, path: str, slot: str) -> None:
        """A replaced file keeps its owner and extended attributes, as if written in place."""
        with (
            suppress(FileNotFoundError, PermissionError),
            closing(self._mover.target.descriptor(slot)) as new,
            closing(self._mover.source.descriptor(path)) as old,
        ):
            mode, attributes = stat.S_IMODE(os.fstat(new).st_mode), _attributes(old)
            access_list = attributes.pop(_ACCESS_LIST, None)
            give_owner(new, os.fstat(old))
            if attributes:
                os.fchmod(new, mode | stat.S_IWUSR)
            for name, value in attributes.items():
                # Some mounts give all files one security label, and refuse to set any.
                with suppress(OSError):
                    os.setxattr(new, name, value)
            if access_list:
                _set_list(new, _ACCESS_LIST, access_list)
            # A new owner or access list changes the mode.
            os.fchmod(new, mode)


def _attributes(descriptor: int) -> dict[str, bytes]:
    try:
        names = [name for name in os.listxattr(descriptor) if name.startswith(_INHERITED)]
    except (OSError, AttributeError):
        return {}
    return {name: os.getxattr(descriptor, name) for name in names}


def _set_list(descriptor: int, kind: str, access_list: bytes) -> None:
    """This fails if the list names a user whom a container does not know. Without its list, a file
    would be open to other people than in a shell."""
    try:
        os.setxattr(descriptor, kind, access_list)
    except OSError as error:
        raise OSError(0, f"its access list cannot be set ({error.strerror})") from None


def parted(groups: Iterable[Group], real: Cursor) -> tuple[str, ...]:
    """The files that are replaced while another hard link keeps their old content."""
    swaps = [group for group in groups if not (group.in_place or group.private)]
    if not (linked := [g.path for g in swaps if g.new and has_other_links(real, g.path)]):
        return ()
    going = {g.path + name: real.status(g.path + name) for g in swaps for name in g.old}
    names = Counter(status.st_ino for status in going.values() if status)
    found = ((path, going.get(path)) for path in linked)
    return tuple(
        path for path, status in found if status and status.st_nlink > names[status.st_ino]
    )


def has_other_links(cursor: Cursor, path: str) -> bool:
    status = cursor.status(path)
    return status is not None and stat.S_ISREG(status.st_mode) and status.st_nlink > 1


def _remove_overlay_marks(path: str) -> None:
    """They would mislead the next overlay."""
    with suppress(OSError, AttributeError):
        for mark in os.listxattr(path, follow_symlinks=False):
            if mark.startswith(_OVERLAY):
                os.removexattr(path, mark, follow_symlinks=False)
