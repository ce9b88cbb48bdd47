"""Running commands in the sandbox, on each Linux backend, as root and as an ordinary user.

Tests reach the sandbox and the stage through this module, so that they outlast changes to those.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pathspec
import pytest

import remit
from remit.core.settings import read_settings
from remit.fs.folders import remove_tree
from remit.policy.shell import Script
from remit.sandbox.host.processes import Launcher
from remit.workspace.explain.hints import hints
from remit.workspace.sandboxes import SandboxError as SandboxError
from remit.workspace.sandboxes import Sandboxes
from support import needs, sandbox_driver
from support.files import write_tree
from support.sandbox_driver import policy_of

BACKENDS = ("bubblewrap", "landlock")
SECRET = "dummy-secret-4f9a"
NOBODY = 65534
AS_ROOT = os.getuid() == 0
only_bubblewrap = pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
only_landlock = pytest.mark.parametrize("backend", ["landlock"], indirect=True)


@cache
def _flaw(backend):
    async def examine():
        sandboxes = Sandboxes(read_settings())
        try:
            return (await sandboxes.backends.examine(backend)).flaw
        finally:
            await sandboxes.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, examine()).result()


def working(backend):
    if flaw := _flaw(backend):
        assert "its canary" not in flaw, flaw
        needs.missing(f"the {backend} backend ({flaw})")
    return backend


def places_in(folder):
    names = ("workspace", "home", "state")
    return {name: str(Path(folder).resolve() / name) for name in names}


@asynccontextmanager
async def opened(folder, places=None, **grant):
    """A sandbox in this process, whose workspace is `folder/workspace`."""
    sandboxes = Sandboxes(read_settings(), explain=hints)
    (folder / "workspace").mkdir(exist_ok=True)
    sandbox = sandboxes.open(policy_of({**places_in(folder), **(places or {})}, **grant))
    try:
        yield sandbox
    finally:
        await sandbox.close()
        await sandboxes.close()


def acting_before_start(monkeypatch):
    """A function that registers an act, to be done just before the next process starts."""
    waiting, start = [], Launcher.start

    async def act_then_start(self, launch, job, *rest):
        while waiting and job["kind"] != "canary":
            waiting.pop()()
        return await start(self, launch, job, *rest)

    monkeypatch.setattr(Launcher, "start", act_then_start)
    return waiting.append


async def sh(sandbox, command):
    return await sandbox.run(Script.of("bash", "-c", command), timeout=120)


async def output(sandbox, command):
    completed = await sh(sandbox, command)
    assert completed.exit_code == 0, completed
    return completed.output


class Driver:
    """A process that plays Remit as `user`, with a secret in its environment."""

    def __init__(self, user):
        if user == "root" and not AS_ROOT:
            pytest.skip("needs to be run as root")
        self.uid = NOBODY if user == "ordinary" and AS_ROOT else None
        self.folder = Path(tempfile.mkdtemp(prefix="remit-test-")).resolve()
        python, source = sys.executable, Path(remit.__file__).parent.parent
        if self.uid:
            # Root's own Python and checkout may lie where no other user can read.
            python, source = _system_python(), self.folder / "source"
            for package in ("core", "egress", "fs", "policy", "sandbox", "workspace"):
                shutil.copytree(Path(remit.__path__[0], package), source / "remit" / package)
            shutil.copy(remit.__file__, source / "remit")
            shutil.copytree(pathspec.__path__[0], source / "pathspec")
        script = shutil.copy(sandbox_driver.__file__, self.folder)
        self.own(self.folder)
        self.process = subprocess.Popen(
            [python, script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env={
                "PATH": "/usr/bin:/bin",
                "PYTHONPATH": str(source),
                "DUMMY_TOKEN": SECRET,
                "REMIT_HOME": str(self.folder / "state"),
                "REMIT_MIRROR_DIR": str(self.folder),
            },
            **({"user": self.uid, "group": self.uid, "extra_groups": []} if self.uid else {}),
        )

    def own(self, folder):
        for path in (folder, *folder.rglob("*")) if self.uid else ():
            os.lchown(path, self.uid, self.uid)

    def site(self, files):
        """A new folder with `files`, which holds a workspace, a home and a state folder."""
        folder = write_tree(Path(tempfile.mkdtemp(dir=self.folder)), files)
        (folder / "workspace").mkdir(exist_ok=True)
        self.own(folder)
        return folder

    def send(
        self, backend, site, command, *, timeout=60, bounds=None, places=None, as_job=False, **grant
    ):
        request = {
            "backend": working(backend),
            "places": {**places_in(site), **(places or {})},
            "command": command,
            "timeout": timeout,
            "as_job": as_job,
            "programs": grant.pop("programs", []),
            "bounds": bounds or {},
            "grant": grant,
        }
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def run(self, *arguments, **options):
        self.send(*arguments, **options)
        reply = json.loads(self.process.stdout.readline())
        assert "error" not in reply, reply["error"]
        return SimpleNamespace(**reply)

    def close(self):
        self.process.communicate()
        remove_tree(str(self.folder))


def _system_python():
    python = "/usr/bin/python3"
    recent = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
    if not os.path.exists(python) or subprocess.run(recent).returncode:
        needs.missing(f"Python 3.11 or later at {python}")
    return python


@contextmanager
def driving(user):
    driver = Driver(user)
    try:
        yield driver
    finally:
        driver.close()


def snapshot(folder):
    """All that a command could change about the files in `folder`."""
    found = {}
    for path in (folder, *folder.rglob("*")):
        status = path.lstat()
        content = path.read_bytes() if path.is_file() else None
        found[str(path.relative_to(folder))] = (status.st_mode, status.st_ctime_ns, content)
    return found
