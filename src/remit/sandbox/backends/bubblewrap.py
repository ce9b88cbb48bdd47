"""The bubblewrap backend: new namespaces in which only the profile's paths are mounted."""

import os
import resource
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from remit.fs.folders import pin
from remit.policy.patterns import below
from remit.sandbox.backends import linux, namespace, seccomp
from remit.sandbox.profile import (
    NAMESPACE,
    TMP,
    Launch,
    Node,
    Overlay,
    Permission,
    Profile,
    python_running,
)

# Bubblewrap reads the whole mount table for each mount, so their cost grows with the square.
MOST_MOUNTS = 1000
_SHARED_MEMORY = 256 * 2**20
_LARGEST_COPY = 2**18
_ISOLATION = (
    *("--unshare-user-try", "--unshare-ipc", "--unshare-pid", "--unshare-uts"),
    *("--unshare-cgroup-try", "--cap-drop", "ALL", "--die-with-parent"),
)
_BIND = {"read": "--ro-bind", "write": "--bind"}
_OVERLAY = "--overlay"
_NEW_USERS = 1 << 28
_NEW_MOUNTS, _READ_ONLY, _REMOUNT, _BOUND, _RECURSIVE, _SLAVE = 1 << 17, 1, 32, 4096, 16384, 1 << 19


class Mount(NamedTuple):
    option: str
    path: str
    source: str | None = None


def obstacle() -> tuple[str, str] | None:
    """What keeps this backend from working here, and the fix."""
    if sys.platform != "linux" or os.uname().machine not in seccomp.MACHINES:
        return "it needs Linux on x86-64 or arm64", ""
    return None


def refusal(profile: Profile) -> str | None:
    if (count := len(mounts(profile))) > MOST_MOUNTS:
        return (
            f"the grant needs {count:,} mounts, and the limit is {MOST_MOUNTS:,}; name fewer "
            "places outside the workspace"
        )
    return None


def mounts(profile: Profile) -> list[Mount]:
    made = [mount for tree in profile.trees for mount in _mounts(tree, None, profile)]
    made += [Mount(_BIND["write"], path, source) for path, source in profile.placed]
    made += [Mount(_OVERLAY, overlay.path) for overlay in profile.overlays]
    if not any(mount.path == profile.folder for mount in made):
        made.append(Mount("--dir", profile.folder))
    if TMP in dict(profile.placed):
        # So that no mount point but these is made in a folder that commands can change.
        ways = {f"{TMP}/{names[0]}" for mount in made if (names := below(mount.path, TMP))}
        ways -= {mount.path for mount in made if mount.option != "--dir"}
        made += [Mount("--tmpfs", path) for path in sorted(ways)]
    made.sort(key=lambda mount: mount.path.rstrip("/").count("/"))
    staged = {path for path, *_ in (*profile.placed, *profile.overlays)}
    rebuilt = [m.path for m in made if m.option == "--tmpfs" and m.path not in staged]
    return made + [Mount("--remount-ro", path) for path in (*rebuilt, "/")]


def _mounts(node: Node, outer: Permission | None, profile: Profile) -> Iterator[Mount]:
    """`outer` is the access that the parent's mount gives, if the parent is the host's folder."""
    if node.hidden:
        return
    if node.link is not None:
        if outer is None:
            yield Mount("--symlink", node.path, node.link)
    elif node.children is None:
        if node.access != outer:
            yield Mount(_BIND[node.access], node.path, node.path)
        for path in profile.unseen:
            if below(path, node.path):
                yield Mount("--tmpfs", path)
    elif node.access == "none" or any(child.hidden for child in node.children):
        # A mask over a hidden file would vanish when the host replaces that file by rename.
        # So the folder is built anew, from the children that may be seen.
        yield Mount("--tmpfs" if outer else "--dir", node.path)
        for child in node.children:
            yield from _mounts(child, None, profile)
    else:
        if node.access != outer:
            yield Mount(_BIND[node.access], node.path, node.path)
        for child in node.children:
            yield from _mounts(child, node.access, profile)


def enter(launch: Launch) -> None:
    profile = launch.profile
    # An interrupt is meant for the command, which would be killed if bubblewrap died of it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4 * MOST_MOUNTS)), hard))
    program = seccomp.for_namespaces(os.uname().machine, metadata=_protect_devices())
    # Pythons that are built for old C libraries, such as conda's, lack os.memfd_create.
    rules = linux.call("memfd_create", b"seccomp", 0)
    os.pwrite(rules, program, 0)
    argv = [launch.program, *_ISOLATION, "--seccomp", str(rules)]
    if profile.loopback:
        namespace.join(NAMESPACE)
    else:
        argv.append("--unshare-net")
    if profile.overlays and launch.mounts_first:
        _mount_overlays(profile.overlays)
    if not profile.trusted:
        argv.append("--as-pid-1")  # See inside/parent.py.
    wanted = mounts(profile)
    if temp := dict(profile.placed).get(TMP):
        for mount in wanted:
            if os.path.dirname(mount.path) == TMP:
                _clear_mount_point(temp + mount.path.removeprefix(TMP))
    # A copy below one of these would be written to the host's folder, or to the stage.
    mounted = tuple(f"{m.path.rstrip('/')}/" for m in wanted if m.source or m.option == _OVERLAY)
    if wanted[0].path == "/":
        argv += _arguments(wanted.pop(0), launch)
    size = ["--size", str(_SHARED_MEMORY)] if "--size" in launch.options else []
    argv += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    argv += [*size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
    for mount in wanted:
        may_copy = mount.path in profile.software and not mount.path.startswith(mounted)
        argv += _arguments(mount, launch, may_copy=may_copy)
    argv += ["--chdir", profile.folder, "--", *python_running("inside.worker")]
    if launch.confines_sockets and not profile.trusted:
        # Unix sockets work on the writable mounts, as they do under inside/connections.py.
        argv += ["/dev/shm", *(m.path for m in wanted if m.option in (_BIND["write"], _OVERLAY))]
    # Bubblewrap's own environment stays readable in /proc/1, so it gets none.
    os.execve(launch.program, argv, {})


def to_attend(launch: Launch) -> tuple[object, ...] | None:
    """What the sandbox's first process needs in order to answer some calls of the others."""
    renames = bool(launch.profile.overlays)
    connections = not (launch.profile.trusted or launch.confines_sockets)
    if renames or connections:
        return seccomp.for_attendant(renames=renames, connections=connections)
    return None


def _arguments(mount: Mount, launch: Launch, *, may_copy: bool = False) -> list[str]:
    if mount.option == _OVERLAY:
        _, lowers, folder = next(o for o in launch.profile.overlays if o.path == mount.path)
        if launch.mounts_first:
            return [_BIND["write"], f"{folder}/mounted", mount.path]
        sources = [word for lower in reversed(lowers) for word in ("--overlay-src", lower)]
        return [*sources, _OVERLAY, f"{folder}/upper", f"{folder}/work", mount.path]
    if mount.source is None:
        return [mount.option, mount.path]
    if mount.option == "--symlink":
        return [mount.option, mount.source, mount.path]
    handle = _pinned(mount.source)
    if may_copy and mount.option == _BIND["read"] and (copy := _copied(handle, mount.path)):
        return copy
    if "--bind-fd" not in launch.options:
        return [mount.option, mount.source, mount.path]
    os.set_inheritable(handle, True)
    return [f"{mount.option}-fd", str(handle), mount.path]


def _copied(handle: int, path: str) -> list[str]:
    """For a small file of settings or an empty folder, a copy is quicker than a mount."""
    status, place = os.fstat(handle), f"/proc/self/fd/{handle}"
    # Only what anyone may read: here, root can still open what a command could not.
    is_data = stat.S_ISREG(status.st_mode) and status.st_mode & (0o111 | 0o004) == 0o004
    with suppress(PermissionError):
        if is_data and status.st_size <= _LARGEST_COPY:
            os.set_inheritable(file := os.open(place, os.O_RDONLY), True)
            return ["--perms", "0644", "--file", str(file), path]
        # Most folders are ruled out by their subfolders or their size, which is quicker.
        is_small = status.st_nlink <= 2 and status.st_size <= status.st_blksize
        if stat.S_ISDIR(status.st_mode) and is_small and not os.listdir(place):
            return ["--dir", path]
    return []


def _clear_mount_point(path: str) -> None:
    """Bubblewrap would follow a link that an earlier command left there."""
    if os.path.islink(path):
        os.unlink(path)


def _pinned(path: str) -> int:
    if (handle := pin(path)) is None:
        raise OSError(f"{path} changed while the sandbox was being built; try again")
    return handle


def _mount_overlays(overlays: tuple[Overlay, ...]) -> None:
    """Mount them as `volatile`, which bubblewrap cannot do.

    Without that, the end of each command waits until the whole file system is written to disk.
    """
    maps = {"setgroups": "deny", "uid_map": "{0} {0} 1", "gid_map": "{1} {1} 1"}
    ids = os.getuid(), os.getgid()
    linux.call("unshare", _NEW_USERS | _NEW_MOUNTS)
    for name, line in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(line.format(*ids).encode())
    for _, lowers, folder in overlays:
        paths = (f"{folder}/upper", f"{folder}/work", *lowers)
        upper, work, *under = (f"/proc/self/fd/{_pinned(path)}" for path in paths)
        options = f"lowerdir={':'.join(under)},upperdir={upper},workdir={work},userxattr,volatile"
        target = os.fsencode(f"{folder}/mounted")
        linux.call("mount", b"overlay", target, b"overlay", 0, options.encode())


def _protect_devices() -> bool:
    """Root owns the host's /dev/null, and could chmod it through the sandbox's own /dev."""
    if os.getuid() != 0:
        return True
    try:
        linux.call("unshare", _NEW_MOUNTS)
        linux.call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
        linux.call("mount", None, b"/dev", None, _REMOUNT | _BOUND | _READ_ONLY, None)
    except OSError:
        return False
    return True
