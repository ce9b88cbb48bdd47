import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs

RELEASED = "16a8091"
SECOND_RELEASE = "f5958a2"


class Release:
    """The source of a released commit, run with the packages that are installed now."""

    def __init__(self, folder):
        self.folder = folder

    def python(self, *arguments, code=0):
        environment = {**os.environ, "PYTHONPATH": str(self.folder / "src")}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout

    def remit(self, *arguments):
        return self.python("-m", "remit", *arguments)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return _checked_out(RELEASED, tmp_path_factory)


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    return _checked_out(SECOND_RELEASE, tmp_path_factory)


def _checked_out(commit, tmp_path_factory):
    command = [needs.program("git"), "archive", commit, "src", "examples"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        needs.missing(f"the commit {commit} in git's history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    found = Release(folder)
    assert found.python("-c", "import remit; print(remit.__file__)").startswith(str(folder))
    return found
