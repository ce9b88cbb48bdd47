"""A delegation's own localhost, on each backend."""

import os
import shlex
import socket
from contextlib import closing

import pytest
from support.networks import Origin, only_loopback
from support.sandboxing import driving, only_landlock, opened, output, sh

from remit.policy.shell import Script
from remit.sandbox.backends.choice import Backend
from remit.sandbox.profile import PYTHON

pytestmark = pytest.mark.anyio
# It prints where it listens, and answers each connection with a word.
SERVER = """
import os, socket
with socket.create_server(("127.0.0.1", 0)) as server:
    with open(os.environ["TMPDIR"] + "/new", "w") as file:
        print(*server.getsockname(), file=file)
    os.rename(file.name, os.environ["TMPDIR"] + "/place")
    while True:
        with server.accept()[0] as client:
            client.recv(999)
            client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nmine")
"""
# Each way to a port of 127/8, by name. It prints those that end in a connection.
WAYS = """
import json, socket, sys
port, *others = sys.argv[1:]
with socket.create_server(("127.0.0.1", 0)) as own:
    hosts = ["127.0.0.1", "0.0.0.0", "::1", "::ffff:127.0.0.1", own.getsockname()[0], *others]

def plainly(s, place): s.connect(place)
def by_fast_open(s, place): s.sendto(b"x", socket.MSG_FASTOPEN, place)
def beside_it(s, place):
    with socket.create_server(("127.0.0.1", place[1]), reuse_port=True):
        pass
    s.connect(place)

reached = []
for host in hosts:
    for way in (plainly, by_fast_open, beside_it):
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as s:
            try:
                way(s, (host, int(port)))
                reached.append([host, way.__name__])
            except OSError:
                pass
print(json.dumps(reached))
"""
USES = """
import asyncio, socket, threading
with socket.socket() as free:
    free.bind(("", 0))
    port = free.getsockname()[1]

async def both_families():
    async def greet(reader, writer):
        writer.write(await reader.read())
        writer.close()
    async with await asyncio.start_server(greet, None, port):
        for host in ("localhost", "127.0.0.1", "::1"):
            reader, writer = await asyncio.open_connection(host, port)
            writer.write(b"x")
            writer.write_eof()
            assert await reader.read() == b"x"
asyncio.run(both_families())

with socket.socket() as client, socket.socket() as server:
    assert client.connect_ex(("127.0.0.1", port))
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(("127.0.0.1", port))
    server.listen()
    client.connect(("127.0.0.1", port))
    assert server.accept()[1][0] == "127.0.0.1"
socket.socket(type=socket.SOCK_DGRAM).close()
assert (1, "lo") in socket.if_nameindex()
"""


def python(program, *arguments):
    return shlex.join([PYTHON, "-I", "-S", "-c", program, *map(str, arguments)])


async def start_server(sandbox, server=SERVER):
    await sandbox.start_job(Script.of(PYTHON, "-I", "-S", "-c", server), "server", "")
    waiting = "until [ -e $TMPDIR/place ]; do sleep 0.02; done; cat $TMPDIR/place"
    return (await output(sandbox, waiting)).split()


@pytest.fixture
def service():
    """A service of the host's that listens on every address, of the loopback device only."""
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind(("", 0))
        listener.listen()
        yield listener


@pytest.mark.parametrize("network", [[], ["api.test", "READ other.test", "localhost:9"]])
async def test_commands_reach_their_own_job_and_no_other_delegations(tmp_path, backend, network):
    async with opened(tmp_path, network=network) as one, opened(tmp_path, network=network) as other:
        address, port = await start_server(one)
        for host in ("localhost", "127.0.0.1", address):
            assert await output(one, f"curl -sS {host}:{port}") == "mine"
        assert await output(other, python(WAYS, port, address)) == "[]\n"


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_of_the_hosts_ports_only_a_granted_one_is_reached(backend, user, service):
    with driving(user) as driver, Origin() as granted:
        site, network = driver.site({}), [f"localhost:{granted.port}"]
        ways = python(WAYS, service.getsockname()[1])
        script = f"{ways}; curl -sS localhost:{granted.port}; {python(USES)}"
        ran = driver.run(backend, site, script.replace(PYTHON, "$PYTHON"), network=network)
    assert (ran.output, ran.exit_code) == ("[]\nfine", 0)


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::1"])
async def test_a_server_can_use_the_port_of_the_users_own(tmp_path, backend, service, host):
    """The user's server is then stopped, which must not lose the job's."""
    port, family = service.getsockname()[1], f", family={socket.AF_INET6:d}" * (":" in host)
    server = SERVER.replace('("127.0.0.1", 0)', f"({host!r}, {port}){family}")
    async with opened(tmp_path) as sandbox, opened(tmp_path) as other:
        address, reported, *_ = await start_server(sandbox, server)
        name = f"[{host}]" if ":" in host else "localhost"
        assert await output(other, python(WAYS, reported, address)) == "[]\n"
        for _ in range(2):
            asked = f"curl -sSm 30 {name}:{port} {name}:{reported}"
            assert await output(sandbox, asked) == "minemine"
            assert "Address already in use" in (await sh(sandbox, python(server))).output
            service.close()


@only_landlock
@pytest.mark.parametrize("version", [3, 4])
async def test_it_holds_on_an_older_landlock(tmp_path, backend, monkeypatch, version, service):
    def older(self, *arguments, real=Backend.launch):
        return real(self, *arguments)._replace(newest_abi=version)

    monkeypatch.setattr(Backend, "launch", older)
    async with opened(tmp_path) as sandbox:
        assert (
            await output(sandbox, f"{python(WAYS, service.getsockname()[1])}; {python(USES)}")
            == "[]\n"
        )


@only_landlock
async def test_a_socket_is_tied_to_the_loopback_device_for_good(tmp_path, backend):
    program = """import socket
s = socket.socket()
print(s.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")"""
    async with opened(tmp_path) as sandbox:
        said = (await sh(sandbox, python(program))).output
    assert "b'lo\\x00'" in said and "Operation not permitted" in said


async def test_interfaces_can_be_listed_and_not_changed(tmp_path, backend):
    """It asks to delete an interface that does not exist, which only a privileged process hears."""
    program = """import errno, socket, struct
s = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
s.send(struct.pack("IHHII4xi8x", 32, 17, 5, 1, 0, 2**31 - 1))
print(errno.errorcode[-struct.unpack_from("i", s.recv(999), 16)[0]])"""
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, python(program)) == "EPERM\n"


async def test_a_name_granted_on_every_port_is_the_hosts(tmp_path, backend, monkeypatch):
    only_loopback(monkeypatch)
    with Origin() as origin:
        async with opened(tmp_path, network=["localhost"]) as sandbox:
            assert await output(sandbox, f"curl -sS localhost:{origin.port}") == "fine"
            refused = await sh(sandbox, f"curl -sS 127.0.0.1:{origin.port}")
    assert "'- localhost:PORT'" in refused.output


async def test_a_granted_port_of_an_address_needs_no_proxy(tmp_path, backend, monkeypatch):
    """Outside the sandbox, this address is made to lead to loopback."""
    only_loopback(monkeypatch, names=["192.0.2.7"])
    with Origin() as origin:
        place = f"192.0.2.7:{origin.port}"
        async with opened(tmp_path, network=[place]) as sandbox:
            assert await output(sandbox, f"curl -sS --noproxy '*' {place}") == "fine"


def test_only_the_names_of_granted_ports_resolve(backend):
    with driving("ordinary") as driver:
        script = "getent ahostsv4 db.test | head -1; getent ahostsv4 other.test"
        ran = driver.run(
            backend, driver.site({}), script, network=["db.test:5432", "db.test:22", "other.test"]
        )
    assert (ran.output.split(), ran.exit_code) == (["127.53.0.1", "STREAM", "db.test"], 2)


async def test_a_delegation_leaves_no_descriptor_behind(tmp_path, backend, monkeypatch):
    only_loopback(monkeypatch)
    counts = []
    with Origin() as origin, closing(socket.create_server(("127.0.0.1", 0))) as mute:
        ports = origin.port, mute.getsockname()[1]
        network = [f"READ localhost:{ports[0]}", f"localhost:{ports[1]}"]
        for _ in range(2):
            async with opened(tmp_path, network=network) as sandbox:
                await output(
                    sandbox, f"curl -s localhost:{ports[0]}; exec 3<>/dev/tcp/127.0.0.1/{ports[1]}"
                )
            counts.append(len(os.listdir("/proc/self/fd")))
    assert counts[1] <= counts[0] + 1  # The origin may not have closed its end yet.
