"""TCP with no namespace: a delegation's `localhost` is an address of its own in 127/8.

The guardian makes each socket, and keeps a copy until it is bound or connected. It reads an address
once and acts on its own copy, so the caller cannot change either after they have been checked.

A port on which the host listens at every address cannot be bound in 127/8 either. A server that
asks for one is moved to another port of a spare address, where its clients are then led.
"""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from remit.sandbox.backends.supervised.call import NotOursError, Opened, SystemCall
from remit.sandbox.profile import LOOPBACK, Loopback

_MOST_KEPT = 512
_KIND, _MAPPED, _CLOSED = 0xF, "::ffff:", b"\x07"
_ANY, _ANY_6, _LOOPBACK_6 = "0.0.0.0", "::", "::1"


class Sockets:
    """`line` leads to Remit. With `unix`, Landlock itself confines Unix sockets."""

    def __init__(self, loopback: Loopback, line: int, *, unix: bool) -> None:
        self._doors, self._unix = loopback.doors, unix
        # IPv6 has one loopback address only, so a second one of IPv4 stands in for it.
        self._own, self._own_6, self._spare, self._spare_6 = loopback.addresses
        self._line = socket.socket(fileno=line)
        self._kept: dict[int, socket.socket] = {}
        # A port stays the host's while its server restarts, which an edit makes both servers do.
        self._of_the_host: set[int] = set()

    def make(self, call: SystemCall) -> Opened:
        family, kind = call.given["family"] & 0xFFFF, call.given["opening"] & 0xFFFFFFFF
        if family == socket.AF_NETLINK:
            return _for_listing_interfaces(call)
        if kind & _KIND == socket.SOCK_DGRAM:
            # Many programs make one only to ask for a route. This one is connected to nothing.
            given, other = socket.socketpair(type=socket.SOCK_SEQPACKET)
            other.close()
            return Opened(given.detach())
        if kind & _KIND != socket.SOCK_STREAM or call.given["protocol"] not in (0, 6):
            raise OSError(errno.EPROTONOSUPPORT, "not TCP")
        made = socket.socket(family, kind & (_KIND | socket.SOCK_NONBLOCK))
        # Only a privileged process can undo this, so no option or `listen` leads off the machine.
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        self._kept[os.fstat(made.fileno()).st_ino] = made
        if len(self._kept) > _MOST_KEPT:
            self._kept.pop(next(iter(self._kept))).close()
        return Opened(os.dup(made.fileno()))

    def bind(self, call: SystemCall) -> None:
        with suppress(OSError):
            if int.from_bytes(call.peek("address", 2), "little") == socket.AF_NETLINK:
                return  # It was bound when it was made.
        inode, host, port = self._read(call, errno.EINVAL)
        own = self._kept[inode]
        if not _is_local(host):
            raise OSError(errno.EADDRNOTAVAIL, host)
        only_6 = host == _LOOPBACK_6 or (host == _ANY_6 and _is_only_6(own))
        if self._door(host, port) is not None:
            raise OSError(errno.EADDRINUSE, host)
        usual = self._own_6 if only_6 else self._own, port
        moved = self._spare_6 if only_6 else self._spare, _moved(port)
        if port and _is_the_hosts(port):
            self._of_the_host.add(port)
        is_moved = port and (port in self._of_the_host or _has_server(*moved))
        own.bind(_aimed(own, *(moved if is_moved else usual)))
        self._kept.pop(inode).close()

    def connect(self, call: SystemCall) -> Callable[[], None]:
        """What is left to do, which may block."""
        inode, host, port = self._read(call, errno.EISCONN)
        if (door := self._door(host, port)) is None and not _is_local(host):
            raise OSError(errno.ENETUNREACH, host)
        if door is None:
            return partial(self._finish, inode, self._kept.pop(inode), self._to_own, host, port)
        return partial(self._finish, inode, self._kept.pop(inode), self._to_door, door)

    def _finish(self, inode: int, own: socket.socket, how: Callable[..., int], *to: object) -> None:
        try:
            failure = how(own, *to)
        finally:
            # A copy would keep a connection open. After a failure, the caller may try again.
            if own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == _CLOSED:
                self._kept[inode] = own
            else:
                own.close()
        if failure:
            raise OSError(failure, "connect")

    def _to_own(self, own: socket.socket, host: str, port: int) -> int:
        # A server that was moved is found under the port that it asked for, and the one it got.
        places = [(self._spare, _moved(port)), (self._spare, port)]
        if host in (_LOOPBACK_6, _ANY_6, self._own_6, self._spare_6):
            places[:0] = (self._own_6, port), (self._spare_6, _moved(port)), (self._spare_6, port)
        address, port = next((place for place in places if _has_server(*place)), (self._own, port))
        # A service of the host that listens on every address would answer on this one too. While
        # the port is held on some other address, there is no such service and none can start.
        with socket.socket() as guard:
            try:
                guard.bind((_other_address(), port))
            except OSError:
                return errno.ECONNREFUSED
            return own.connect_ex(_aimed(own, address, port))

    def _to_door(self, own: socket.socket, door: int) -> int:
        """Hand Remit the far end. No port stays open, at which other users could ask as well."""
        with socket.create_server((LOOPBACK, 0)) as listener:
            listener.settimeout(5)
            result = own.connect_ex(_aimed(own, *listener.getsockname()))
            if result not in (0, errno.EINPROGRESS):
                return result
            far, (host, port) = listener.accept()
        with far:
            if _aimed(own, host, port) != own.getsockname()[:2]:
                return errno.ECONNRESET
            socket.send_fds(self._line, [b"%d" % door], [far.fileno()])
        return result

    def _door(self, host: str, port: int) -> int | None:
        place = LOOPBACK if host in (_ANY, _ANY_6, _LOOPBACK_6) else host, port
        return self._doors.index(place) if place in self._doors else None

    def _read(self, call: SystemCall, if_used: int) -> tuple[int, str, int]:
        """The inode of a kept socket, and the host and port that the call names."""
        path = f"/proc/{call.pid}/fd/{call.descriptor()}"
        try:
            raw = call.peek("address", min(call.given["size"] & 0xFFFFFFFF, 28))
            inode, family = os.stat(path).st_ino, int.from_bytes(raw[:2], "little")
            is_tcp = os.getxattr(path, "system.sockprotoname").startswith(b"TCP")
        except OSError:
            # A program such as gpg-agent lets nobody look into it, and may still use Unix sockets.
            if self._unix:
                raise NotOursError from None
            raise
        call.confirm()
        if not is_tcp:
            if self._unix and family == socket.AF_UNIX:
                raise NotOursError
            raise OSError(errno.ENETUNREACH, "only TCP")
        if inode not in self._kept:
            raise OSError(if_used, "bound or connected before")
        packed = raw[4:8] if family == socket.AF_INET else raw[8:24]
        if family != self._kept[inode].family or len(packed) not in (4, 16):
            raise OSError(errno.EAFNOSUPPORT, "another family")
        host = socket.inet_ntop(family, packed).removeprefix(_MAPPED)
        return inode, host, int.from_bytes(raw[2:4], "big")


def _for_listing_interfaces(call: SystemCall) -> Opened:
    """Servers such as Vite's do not start without this. With no capability, it can only ask."""
    if call.given["protocol"] != socket.NETLINK_ROUTE:
        raise OSError(errno.EACCES, "another service of the kernel")
    made = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
    made.bind((0, 0))
    return Opened(made.detach())


def _is_local(host: str) -> bool:
    return host in (_ANY, _ANY_6, _LOOPBACK_6) or host.startswith("127.")


def _is_only_6(own: socket.socket) -> bool:
    return bool(own.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY))


def _aimed(own: socket.socket, host: str, port: int) -> tuple[str, int]:
    """An IPv4 address as `own` takes it, which is made ready for that."""
    if own.family == socket.AF_INET:
        return host, port
    with suppress(OSError):
        own.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
    return _MAPPED + host, port


def _moved(port: int) -> int:
    """3000 becomes 33000. The result is never a privileged port."""
    return 1024 + (port - 1024 + 30000) % (2**16 - 1024)


def _other_address() -> str:
    """One of 127/8 that is no delegation's."""
    return "127.{}.{}.{}".format(*(1 + n % 63 for n in os.urandom(3)))


def _is_the_hosts(port: int) -> bool:
    return _is_taken(_other_address(), port)


def _has_server(address: str, port: int) -> bool:
    return _is_taken(address, port) and not _is_the_hosts(port)


def _is_taken(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        try:
            probe.bind((address, port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False
