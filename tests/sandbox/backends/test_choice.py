import asyncio
import errno
import os
import re
import socket
import struct
import subprocess
from functools import partial
from pathlib import Path

import pytest
from support import needs
from support.cli import remit
from support.files import write_tree
from support.sandboxing import working

from remit.sandbox.backends import canary, landlock, linux, seatbelt, seccomp
from remit.sandbox.host import descendants, processes
from remit.sandbox.host.processes import Launcher
from remit.sandbox.profile import Launch, Loopback, Node, Profile

ALLOW, NOTIFY, KILL, DENY = 0x7FFF0000, 0x7FC00000, 0x80000000, 0x50000 | errno.EPERM


def verdict(program, arch, number, *arguments):
    """Runs a seccomp program as the kernel does, so that any machine's can be checked here."""
    data = struct.pack("<IIQ6Q", number, arch, 0, *arguments, *[0] * (6 - len(arguments)))
    steps, at, held = list(struct.iter_unpack("<HBBI", program)), 0, 0
    while True:
        code, if_true, if_false, value = steps[at]
        at += 1
        if code == 0x06:
            return value
        if code == 0x20:
            (held,) = struct.unpack_from("<I", data, value)
        elif code == 0x54:
            held &= value
        else:
            at += if_true if {0x15: held == value, 0x25: held > value}[code] else if_false


@pytest.mark.parametrize("machine", seccomp.MACHINES)
def test_seccomp_closes_the_same_doors_on_each_machine(machine):
    arch = seccomp.MACHINES[machine][0]
    confined = seccomp.for_landlock(machine, signals=False, supervised=True)
    isolated = seccomp.for_namespaces(machine)

    def both(call, *arguments):
        number = seccomp.number(call, machine)
        return tuple(verdict(each, arch, number, *arguments) for each in (confined, isolated))

    assert both("socket", 2, 1) == (0x50000 | errno.EACCES, ALLOW)
    assert both("socket", 40, 1)[1] == DENY
    assert both("socketpair", 1, 0x80001) == (ALLOW, ALLOW)
    assert both("socketpair", 1, 2) == (DENY, ALLOW)
    assert both("fchmodat") == (NOTIFY, ALLOW)
    assert both("ioctl", 0, 1 << 32 | 0x5412) == (DENY, DENY)
    assert both("ioctl", 0, 0x5401) == (ALLOW, ALLOW)
    assert both("clone", 0x10000011) == both("io_uring_setup") == (DENY, DENY)
    assert both("clone", 0x11) == both("prlimit64", 0) == (ALLOW, ALLOW)
    assert both("kill", 7, 9) == both("prlimit64", 7) == both("fcntl", 0, 8) == (DENY, ALLOW)
    assert verdict(confined, 0x40000003, 1) == KILL
    assert verdict(confined, arch, 0x40000029) == 0x50000 | errno.ENOSYS


@pytest.mark.parametrize(("machine", "no_follow"), [("x86_64", 0o400000), ("aarch64", 0o100000)])
def test_the_supervisor_hears_of_shared_memory_but_not_of_ordinary_files(machine, no_follow):
    program = seccomp.for_landlock(
        machine, signals=True, supervised=True, sockets=True, devices=True
    )

    def answer(call, *arguments):
        return verdict(
            program, seccomp.MACHINES[machine][0], seccomp.number(call, machine), *arguments
        )

    for flags in (no_follow, os.O_CREAT | os.O_EXCL, os.O_NOCTTY):
        assert answer("openat", 0, 0, os.O_RDWR | flags) == NOTIFY
        assert answer("openat", 0, 0, os.O_WRONLY | flags) == ALLOW
    assert (
        answer("openat", 0, 0, os.O_RDWR) == answer("unlinkat", 3) == answer("socket", 1) == ALLOW
    )
    assert answer("unlinkat", 2**64 - 100) == answer("ioctl", 3, 0x5441) == NOTIFY
    assert answer("ioctl", 3, 0x5412) == DENY
    assert answer("socket", 2) == 0x50000 | errno.EACCES


def test_arm64_numbers_match_the_kernels_header():
    header = Path("/usr/include/asm-generic/unistd.h")
    if not header.exists():
        needs.missing("the kernel's headers")
    known = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text()))
    ours = {call: str(numbers[1]) for call, numbers in seccomp.CALLS.items() if call in known}
    assert len(ours) > 50
    assert ours == {call: known[call] for call in ours}


def test_landlock_that_cannot_stop_truncation_is_refused(monkeypatch):
    monkeypatch.setattr(linux, "landlock_abi", lambda: 2)
    assert landlock.obstacle() is not None


@pytest.mark.anyio
async def test_the_canary_catches_a_backend_that_confines_nothing():
    launcher = Launcher()
    try:
        assert await canary.flaw(launcher, partial(Launch, None)) == (
            "its canary could read a hidden file, write a read-only file, truncate a read-only "
            "file, chmod a read-only file, reach a TCP listener, reach a Unix listener, signal a "
            "process outside"
        )
    finally:
        await launcher.close()


def test_each_way_of_finding_descendants_finds_a_child():
    needs.program("/bin/ps")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert child.pid in descendants._children_by_scan()[os.getpid()]
        assert child.pid in descendants._listed_by_ps(child.pid)


def test_seatbelt_denies_by_default_and_takes_paths_as_parameters():
    odd = '/w/") (allow default) ("'
    children = (Node("/w/.env", "none"), Node(odd, "read"), Node("/w/docs", "write"))
    profile = Profile("/w", (Node("/w", "write", children),))
    _, text, *values = seatbelt.arguments(profile)
    assert text.splitlines()[:2] == ["(version 1)", "(deny default)"]
    assert text.splitlines()[-3:] == [
        '(allow file-read* (literal (param "P0")))',
        '(allow file-read* (subpath (param "P1")))',
        '(allow file-read* file-write* (subpath (param "P2")))',
    ]
    assert values[1::2] == ["P0=/w", f"P1={odd}", "P2=/w/docs"]
    assert "network" not in text
    assert "(deny system-fcntl (fcntl-command 80 110))" in text.splitlines()
    assert text.count("(") == text.count(")")
    doors = Loopback((("127.0.0.1", 50123), ("127.0.0.1", 5432)))
    _, text, *_ = seatbelt.arguments(profile._replace(loopback=doors))
    assert [line for line in text.splitlines() if "network" in line] == [
        '(allow network-outbound (remote tcp "localhost:50123"))',
        '(allow network-outbound (remote tcp "localhost:5432"))',
    ]


def test_doctor_says_why_a_backend_fails_and_how_to_fix_it(tmp_path):
    working("landlock")
    done = remit("doctor", env={"PATH": str(tmp_path), "REMIT_SANDBOX": "bubblewrap"})
    assert done.returncode == 1
    assert "bwrap is not installed" in done.stdout
    assert "fix: sudo apt-get install bubblewrap" in done.stdout
    assert "works, but REMIT_SANDBOX names another" in done.stdout


def test_a_broken_bubblewrap_gives_way_to_landlock(tmp_path):
    working("landlock")
    write_tree(tmp_path, {"bwrap": "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1\n"})
    (tmp_path / "bwrap").chmod(0o755)
    done = remit("doctor", env={"PATH": str(tmp_path)})
    assert done.returncode == 0
    assert "bwrap: no namespaces" in done.stdout
    assert re.search(r"landlock +works, and is the first choice", done.stdout)


def test_an_unknown_backend_is_an_error():
    done = remit("doctor", env={"REMIT_SANDBOX": "docker"})
    assert done.returncode == 2
    assert "REMIT_SANDBOX is 'docker'" in done.stderr


@pytest.mark.anyio
async def test_a_socket_stays_open_until_the_launcher_has_it():
    """On macOS, one that is closed on its way can arrive dead."""
    (requests, launchers), (kept, given) = socket.socketpair(), socket.socketpair()
    with requests, launchers, kept:
        processes._hand_over(requests, [number := given.detach()], [])
        await asyncio.sleep(0)
        os.fstat(number)
        for descriptor in socket.recv_fds(launchers, 1, 2)[1]:
            os.close(descriptor)
        kept.setblocking(False)
        assert await asyncio.get_running_loop().sock_recv(kept, 1) == b""
