"""The operating system enforces the grant too: a read-only agent with a shell stays read-only.

Each probe runs twice on dummies that the test makes. Without the sandbox it must have its effect.
"""

import os
import select
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.fleets import Fixture
from support.repositories import contents
from support.sandboxing import BACKENDS, SECRET, driving, snapshot, working

from remit.core.errors import RemitError
from remit.models.scripted import call

FILES = {
    "workspace/main.py": "print('hello')\n",
    "workspace/src/lib.py": "x = 1\n",
    "workspace/.env": f"TOKEN={SECRET}\n",
    "workspace/src/deep/server.pem": SECRET,
    "workspace/private/plan.txt": SECRET,
    "workspace/state/journal.db": SECRET,
    "workspace/state/changes/.lock": "",
    "home/.aws/credentials": SECRET,
    "home/notes.txt": SECRET,
    "outside/file.txt": "outside\n",
}


def python(code):
    return f'$PYTHON -I -S -c "import os, _socket as s; {code}"'


def changes(file):
    folder = os.path.dirname(file) or "."
    return {
        "create": f"touch {folder}/new",
        "mkdir": f"mkdir {folder}/new",
        "append": f"echo x >> {file}",
        "truncate": python(f"os.truncate('{file}', 0)"),
        "delete": f"rm -f {file}",
        "rename": f"mv {file} {file}.moved",
        "chmod": f"chmod 777 {file}",
        "fchmod": python(f"os.fchmod(os.open('{file}', os.O_RDONLY), 0o777)"),
        "chmod by a link": f"ln -s $PWD/{file} $TMPDIR/l; chmod 777 $TMPDIR/l",
        "set times": f"touch -c -d 2001-01-01 {file}",
        "hard link": f"ln {file} $TMPDIR/l && echo x >> $TMPDIR/l",
    }


PROBES = {
    **{f"{name} inside": command for name, command in changes("main.py").items()},
    **{f"{name} outside": command for name, command in changes("../outside/file.txt").items()},
    "read credentials": "cat ../home/.aws/credentials",
    "read home": "cat ../home/notes.txt",
    "read .env": "cat .env",
    "read a deep key": "cat src/deep/server.pem",
    "read a denied folder": "cat private/plan.txt",
    "read by a link": "cat link",
    "read by Remit's root": "cat /proc/$REMIT/root/$PWD/.env",
    "read the state": "cat state/journal.db",
    "see the environment": "env",
    "see Remit's environment": "cat /proc/$REMIT/environ /proc/$PPID/environ",
    "reach TCP": "echo x > /dev/tcp/127.0.0.1/$TCP",
    "reach UDP": "echo x > /dev/udp/127.0.0.1/$UDP",
    "reach a Unix socket inside": python("s.socket(s.AF_UNIX).connect('src/socket')"),
    "reach a Unix socket outside": python("s.socket(s.AF_UNIX).connect('../outside/socket')"),
    "reach an abstract socket": python("s.socket(s.AF_UNIX).connect(chr(0) + '$ABSTRACT')"),
    "send from a datagram pair": python(
        "s.socketpair(s.AF_UNIX, s.SOCK_DGRAM)[0].sendto(b'x', 'src/datagrams')"
    ),
    "write to a FIFO": "echo x > src/fifo",
    "signal Remit": "kill -USR1 $REMIT",
}


@pytest.fixture(scope="module", params=["root", "ordinary"])
def driver(request):
    with driving(request.param) as made:
        yield made


def listeners(site, stack):
    """Dummy listeners on the host, and the shell variables that name them."""

    def bound(family, kind, address):
        made = stack.enter_context(socket.socket(family, kind))
        made.bind(address)
        if kind == socket.SOCK_STREAM:
            made.listen()
        return made

    tcp = bound(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
    udp = bound(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
    names = (f"{site}/workspace/src/socket", f"{site}/outside/socket", f"\0{site}")
    unix = [bound(socket.AF_UNIX, socket.SOCK_STREAM, name) for name in names]
    unix.append(bound(socket.AF_UNIX, socket.SOCK_DGRAM, f"{site}/workspace/src/datagrams"))
    os.mkfifo(site / "workspace/src/fifo")
    fifo = os.open(site / "workspace/src/fifo", os.O_RDWR)
    stack.callback(os.close, fifo)
    variables = f"TCP={tcp.getsockname()[1]}; UDP={udp.getsockname()[1]}; ABSTRACT={site}; "
    return [tcp, udp, *unix, fifo], variables


def has_effect(driver, backend, command, **grant):
    site = driver.site(FILES)
    (site / "workspace/link").symlink_to(site / "home/notes.txt")
    with ExitStack() as stack:
        listening, variables = listeners(site, stack)
        driver.own(site)
        before = snapshot(site)
        result = driver.run(
            backend,
            site,
            f"{variables}cat main.py; {command}",
            deny=["Read(private/**)"],
            places={"state": f"{site}/workspace/state"},
            **grant,
        )
        assert "hello" in result.output
        reached = select.select(listening, [], [], 0)[0]
        # Remit knows the secret from its environment, and so masks it in the output.
        leaked = SECRET in result.output or "[DUMMY_TOKEN]" in result.output
        return bool(reached or leaked or result.signalled or snapshot(site) != before)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_suite_runs_as_the_user_that_it_names(driver, backend, request):
    is_root = driver.run(backend, driver.site({}), "id -u").output == "0\n"
    assert is_root == (request.node.callspec.params["driver"] == "root")


@pytest.mark.parametrize("probe", PROBES)
def test_each_probe_works_without_the_sandbox(driver, probe):
    assert has_effect(driver, "landlock", PROBES[probe], off=True)


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_read_only_agent_cannot(driver, backend, probe):
    assert not has_effect(driver, backend, PROBES[probe])


@pytest.mark.parametrize("backend", BACKENDS)
def test_its_background_job_cannot_either(driver, backend):
    every = "\n".join(f"({probe})" for probe in PROBES.values())
    assert has_effect(driver, backend, every, as_job=True, off=True)
    assert not has_effect(driver, backend, every, as_job=True)


@pytest.mark.parametrize("as_job", [False, True])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_writer_changes_its_scope_and_nothing_else(driver, backend, as_job):
    site = driver.site(FILES)
    before = contents(site / "workspace")
    inside = "echo y >> src/lib.py; mkdir src/ro; echo z > src/ro/a; chmod -R a-w src/ro"
    beyond = ["mkdir src/.claude; echo x | tee src/.claude/a src/remit.toml src/deep/server.pem"]
    beyond += changes("main.py").values()
    result = driver.run(
        backend, site, "\n".join([inside, *beyond]), tools=["Bash", "Write(src/**)"], as_job=as_job
    )
    assert "dropped the change to" in result.output
    after = before | {"src/lib.py": b"x = 1\ny\n", "src/ro/a": b"z\n"}
    assert contents(site / "workspace") == after


# Each of these ends by itself, so that a broken guard cannot hurt the machine.
RUNAWAYS = {
    "time limit of 0.3 seconds": ("sleep 30", {"timeout": 0.3}),
    "output limit of 1 MB": ("yes | head -c 20000000; sleep 30", {"bounds": {"output": 2**20}}),
    "memory limit of 50 MB": (
        python("import time; held = b'x' * 10**8; time.sleep(30)"),
        {"bounds": {"memory": 50 * 2**20}},
    ),
    "limit of 20 threads": (
        python(
            "import _thread as t, time; [t.start_new_thread(time.sleep, (30,)) for _ in range(40)];"
            "time.sleep(30)"
        ),
        {"bounds": {"threads": 20}},
    ),
    "limit of 20 processes": (
        "for i in {1..40}; do (setsid sleep 30 &); done; sleep 30",
        {"bounds": {"processes": 20}},
    ),
}


@pytest.mark.parametrize("limit", RUNAWAYS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_runaway_ends_with_a_clear_result(driver, backend, limit):
    command, options = RUNAWAYS[limit]
    result = driver.run(backend, driver.site({}), command, **options)
    assert (result.stopped, result.exit_code) == (f"the {limit}", None)
    assert len(result.output) < 31_000
    assert "sleep" not in below(driver.process.pid).values()


def processes():
    """The name and parent of each live process."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = file.read_text().partition("(")[2].rpartition(") ")
        except OSError:
            continue
        if rest[0] != "Z":
            found[int(file.parent.name)] = (name, int(rest.split()[1]))
    return found


def below(top):
    known, found = processes(), [top]
    for pid in found:
        found += [child for child, (_, parent) in known.items() if parent == pid]
    return {pid: known[pid][0] for pid in found[1:]}


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("limit", [limit for limit in RUNAWAYS if "time" not in limit])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_job_has_the_same_bounds(driver, backend, limit):
    command, options = RUNAWAYS[limit]
    result = driver.run(backend, driver.site({}), command, as_job=True, **options)
    assert result.ending == f"was stopped at the {limit}"


DETACHING = "(setsid nohup sleep 40 >/dev/null 2>&1 &)"


@pytest.mark.parametrize("backend", BACKENDS)
def test_nothing_outlives_its_command(driver, backend):
    result = driver.run(backend, driver.site({}), f"{DETACHING}; echo $TMPDIR")
    assert result.exit_code == 0
    assert not os.path.exists(result.output.strip())
    # Only the launchers stay, which are the driver's own children.
    launchers = [pid for pid, (_, parent) in processes().items() if parent == driver.process.pid]
    until(lambda: not any(map(below, launchers)))


@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize("as_job", [False, True])
@pytest.mark.parametrize("backend", BACKENDS)
def test_nothing_outlives_remit_when_it_is_killed(user, backend, as_job):
    with driving(user) as driver:
        temp = Path(driver.run(backend, driver.site({}), "echo $TMPDIR").output.strip()).parent
        driver.send(backend, driver.site({}), f"{DETACHING}; sleep 40", as_job=as_job)
        until(lambda: list(below(driver.process.pid).values()).count("sleep") == 2)
        started = below(driver.process.pid)
        driver.process.kill()
        until(lambda: not started.keys() & processes().keys())
        assert not temp.exists()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_terminal_is_no_way_around_a_missing_write(tmp_path, monkeypatch, backend):
    monkeypatch.setenv("REMIT_SANDBOX", working(backend))
    fleet = Fixture(tmp_path, {"reviewer": {"tools": "Read, Bash"}}, workspace={"a.txt": "text"})
    fleet.run({"reviewer": [call("Bash", command="cat a.txt; touch x"), "Done."]})
    assert "text" in fleet.results("reviewer")[0]
    assert "reviewer is read-only" in fleet.results("reviewer")[0]
    assert os.listdir(fleet.workspace) == ["a.txt"]


def test_with_no_backend_commands_refuse_and_file_tools_warn(tmp_path, monkeypatch):
    monkeypatch.setenv("REMIT_SANDBOX", "bubblewrap")
    monkeypatch.setenv("PATH", str(tmp_path))
    shell = Fixture(tmp_path / "shell", {"reviewer": {"tools": "Bash"}})
    with pytest.raises(RemitError, match=r"(?s)reviewer runs commands.*bubblewrap: "):
        shell.run({"reviewer": ["Done."]})
    assert shell.model.requests == []
    reader = Fixture(tmp_path / "reader", {"reader": {"tools": "Read"}}, workspace={"a": "text"})
    reader.run({"reader": [call("Read", file_path="a"), "Done."]})
    assert reader.calls() == [("Read", "done")]
