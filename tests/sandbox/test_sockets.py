"""Sockets and signals, on each version of Landlock."""

import ctypes
import errno
import os
import select
import shutil
import socket
import subprocess
import sys
from contextlib import nullcontext

import pytest
from support.sandboxing import SandboxError, only_bubblewrap, only_landlock, opened, output, sh

from remit.sandbox.backends import bubblewrap, canary, seccomp
from remit.sandbox.backends.choice import Backend
from remit.sandbox.host.processes import Launcher
from remit.sandbox.inside import connections
from remit.sandbox.profile import PYTHON

pytestmark = pytest.mark.anyio


def limit_landlock(monkeypatch, abi):
    launch = Backend.launch
    monkeypatch.setattr(Backend, "launch", lambda *each: launch(*each)._replace(newest_abi=abi))


# What a kernel before Landlock 9 gets, and what this one gets.
on_old_and_new = pytest.mark.parametrize("abi", [8, 99])
PRIVATE = """
import ctypes, multiprocessing, os, socket as s, threading
assert ctypes.CDLL(None).prctl(4, 0, 0, 0, 0) == 0  # As programs that hold keys do.
t = s.create_server(('127.0.0.1', 0))
s.create_connection(t.getsockname(), timeout=5)
for name in (os.environ['TMPDIR'] + '/s', 'here', '/proc/self/cwd/long', '\\0abstract'):
    u = s.create_server(name, family=s.AF_UNIX)
    c = s.socket(s.AF_UNIX)
    (thread := threading.Thread(target=c.connect, args=[name])).start()
    thread.join()
    c.send(b'x')
    assert u.accept()[0].recv(1) == b'x'
port = t.getsockname()
t.close()
print(s.socket().connect_ex(port), multiprocessing.Manager().list([1]))
"""


@only_bubblewrap
@on_old_and_new
async def test_private_sockets_work(backend, tmp_path, monkeypatch, abi):
    limit_landlock(monkeypatch, abi)
    async with opened(tmp_path, path=[os.path.dirname(sys.executable)]) as sandbox:
        said = await output(sandbox, f'python -c "{PRIVATE}"')
    assert said == f"{errno.ECONNREFUSED} [1]\n"


@only_bubblewrap
@on_old_and_new
@pytest.mark.parametrize("folder", ["named", "workspace"])
async def test_a_socket_that_appears_later_is_closed(
    backend, tmp_path, monkeypatch, meanwhile, abi, folder
):
    limit_landlock(monkeypatch, abi)
    code = f"""
import _socket as s, os
os.symlink('{tmp_path}/{folder}/stream', link := os.environ['TMPDIR'] + '/link')
for name in ('../{folder}/stream', link):
    print(os.path.exists(name), s.socket(s.AF_UNIX).connect_ex(name) == 0)
for make in (s.socket, lambda *kind: s.socketpair(*kind)[0]):
    try: make(s.AF_UNIX, s.SOCK_DGRAM).sendto(b'x', '../{folder}/datagram')
    except OSError: print('closed')
"""
    (tmp_path / "named").mkdir()
    async with opened(tmp_path, read=[str(tmp_path / "named")]) as sandbox:
        monkeypatch.chdir(tmp_path / folder)
        with (
            socket.socket(socket.AF_UNIX) as stream,
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
        ):
            meanwhile(lambda: (stream.bind("stream"), stream.listen(), datagram.bind("datagram")))
            # In the workspace, a new socket is a hidden file, so the output is withheld.
            with pytest.raises(SandboxError) if folder == "workspace" else nullcontext():
                said = await output(sandbox, f'{PYTHON} -S -c "{code}"')
                assert said == "True False\nTrue False\nclosed\nclosed\n"
            assert select.select([stream, datagram], [], [], 0)[0] == []


async def test_a_socket_that_an_old_kernel_rules_out_is_explained(backend, tmp_path, monkeypatch):
    limit_landlock(monkeypatch, 8)
    code = "import socket as s; s.socket(s.AF_UNIX, s.SOCK_DGRAM)"
    async with opened(tmp_path) as sandbox:
        said = (await sh(sandbox, f'{PYTHON} -S -c "{code}"')).output
    assert "commands cannot make Unix" in said and "only in $TMPDIR" not in said


def test_a_connection_goes_to_the_socket_that_was_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check, address = connections.posix.fstatvfs, ctypes.create_string_buffer(b"\1\0checked")

    def check_and_swap(descriptor):
        os.rename("other", "checked")
        return check(descriptor)

    monkeypatch.setattr(connections.posix, "fstatvfs", check_and_swap)
    with (
        socket.create_server("checked", family=socket.AF_UNIX),
        socket.create_server("other", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX) as client,
    ):
        connections.connect(os.getpid(), client.fileno(), ctypes.addressof(address), len(address))
        assert client.getpeername() == "checked"


@only_bubblewrap
async def test_the_canary_tries_a_socket_that_is_in_sight(backend, monkeypatch):
    limit_landlock(monkeypatch, 8)
    launcher, launch = Launcher(), Backend(backend, shutil.which("bwrap")).launch
    try:
        assert await canary.flaw(launcher, launch) is None
        monkeypatch.setattr(bubblewrap, "to_attend", lambda _: None)
        assert await canary.flaw(launcher, launch) == "its canary could reach a Unix listener"
    finally:
        await launcher.close()


@only_bubblewrap
async def test_no_command_can_look_into_the_process_that_answers_its_calls(backend, tmp_path):
    async with opened(tmp_path) as sandbox:
        said = await output(sandbox, "exec 2>&1; : < /proc/1/mem; ls -l /proc/self/fd")
    assert "Permission denied" in said and "seccomp" not in said


@only_bubblewrap
async def test_where_connections_cannot_be_supervised_no_unix_socket_is_made(
    backend, tmp_path, monkeypatch
):
    limit_landlock(monkeypatch, 8)
    usual = seccomp.for_attendant
    # The kernel refuses an empty program, as it does a second supervisor.
    monkeypatch.setattr(
        seccomp, "for_attendant", lambda **kinds: ((given := usual(**kinds))[0], b"", *given[2:])
    )
    code = "import _socket as s; s.socket(); print('tcp'); s.socket(s.AF_UNIX)"
    async with opened(tmp_path) as sandbox:
        said = (await sh(sandbox, f'{PYTHON} -uS -c "{code}"')).output
    assert said.startswith("tcp\n") and "PermissionError" in said


@only_landlock
@pytest.mark.parametrize("abi", [3, 4, 5])
async def test_seccomp_stops_signals_where_landlock_is_too_old(backend, tmp_path, monkeypatch, abi):
    limit_landlock(monkeypatch, abi)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as dummy:
        async with opened(tmp_path) as sandbox:
            assert "not permitted" in (await sh(sandbox, f"kill {dummy.pid}")).output
    assert dummy.returncode == 0
