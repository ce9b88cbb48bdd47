"""Entering the network namespace that a delegation's processes share, and opening doors in it."""

import fcntl
import json
import os
import socket
import struct
import sys
from contextlib import suppress

from remit.sandbox.backends import linux
from remit.sandbox.profile import LOOPBACK

_GET_OWNER, _SET_ADDRESS = 0xB701, 0x8916  # NS_GET_USERNS and SIOCSIFADDR


def join(namespace: int) -> None:
    try:
        linux.call("setns", namespace, 0)
    except PermissionError:
        # Only root may do that from outside the user namespace that owns it.
        owner = fcntl.ioctl(namespace, _GET_OWNER)
        linux.call("setns", owner, 0)
        linux.call("setns", namespace, 0)
        os.close(owner)
    os.close(namespace)


def main() -> None:
    """Listen at each door, in the namespace that stdin is. The listeners go to stdout."""
    remit = socket.socket(fileno=1)

    def listen(door: int, host: str, port: int, family: int = socket.AF_INET) -> None:
        with socket.create_server((host, port), family=family, backlog=1024) as listener:
            socket.send_fds(remit, [b"%d" % door], [listener.fileno()])

    try:
        join(0)
        doors = json.loads(sys.argv[1])
        # Even one in 127/8 is added, or the C library would take the machine to have no IPv4.
        for number, host in enumerate({host for host, _ in doors} - {LOOPBACK}):
            address = struct.pack("H2x4s16x", socket.AF_INET, socket.inet_aton(host))
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SET_ADDRESS, (b"lo:%d" % number).ljust(16, b"\0") + address)
        for door, (host, port) in enumerate(doors):
            listen(door, host, port)
            with suppress(OSError):
                if host == LOOPBACK:
                    listen(door, "::1", port, socket.AF_INET6)
    except OSError as error:
        remit.send(str(error).encode())
