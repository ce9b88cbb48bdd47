"""What the grant allows works as it does in a plain shell: the same exit codes and trees.

`pytest -s` prints how many commands agree. docs/toolchains.md lists those that do not.
"""

import os
import re
import shutil
import stat
import subprocess
from functools import lru_cache
from hashlib import sha256

import pytest
from support import everyday
from support.everyday import COMMANDS, FAILING
from support.fleets import Fixture
from support.sandboxing import working

from remit.models.scripted import call

# These need a namespace.
DIFFERENT = {
    "bubblewrap": set(),
    "landlock": {everyday.NAMES_FOLDER, everyday.FIXED_TEMP, everyday.PROCESSES},
}
# Two runs in a plain shell differ here too, by times or random names. So only the first part of
# such a path is compared.
UNSTEADY = re.compile(
    r"(target/debug/[^/]+|target/\.rustc_info|\.ruff_cache|\.coverage|\.nyc_output|coverage/"
    r"|node_modules/\.cache|dist/.*\.whl|second/.*/(RECORD|uv_cache\.json)|.*\.pyc).*"
)


@lru_cache(maxsize=2**16)
def _content(path, *stamp):
    with open(path, "rb") as file:
        return sha256(file.read()).digest()


def tree(root):
    """Each path with its mode and content. Commands change a `.git` of their own, by design."""
    found, folders = {}, [""]
    for folder in folders:
        for entry in os.scandir(f"{root}/{folder}"):
            name, status = folder + entry.name, entry.stat(follow_symlinks=False)
            if entry.name == ".git":
                continue
            if unsteady := UNSTEADY.fullmatch(name):
                found[unsteady[1]] = "is there"
            elif stat.S_ISDIR(status.st_mode):
                found[name] = status.st_mode
                folders.append(f"{name}/")
            elif stat.S_ISLNK(status.st_mode):
                found[name] = os.readlink(entry.path)
            else:
                stamp = status.st_ino, status.st_ctime_ns
                found[name] = status.st_mode, _content(entry.path, *stamp)
    return found


class Project:
    """Each way of running the commands starts from the same files, at the same path."""

    def __init__(self, name, folder):
        self.commands, self.folder = COMMANDS[name], folder
        self.workspace = everyday.check_out(name, folder / "workspace")
        self.workspace.rename(folder / "pristine")
        self.plain = self._in_a_plain_shell()

    def _start_afresh(self):
        shutil.rmtree(self.workspace, ignore_errors=True)
        subprocess.run(["cp", "-a", self.folder / "pristine", self.workspace], check=True)

    def _in_a_plain_shell(self):
        self._start_afresh()
        (home := self.folder / "home").mkdir()
        (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        own = [f"{self.workspace}/{name}" for name in (".venv/bin", "node_modules/.bin")]
        variables = {
            "PATH": os.pathsep.join([*own, os.environ["PATH"]]),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup"),
            **dict.fromkeys(("HOME", "TMPDIR"), str(home)),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "npm_config_offline": "true",
        }
        results, surprises = [], []
        for command in self.commands:
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=self.workspace,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            if done.returncode != FAILING.get(command, 0):
                surprises.append(str(done))
            results.append((done.returncode, tree(self.workspace)))
        assert not surprises, "\n".join(surprises)
        return results

    def disagreements(self):
        """Run the commands under Remit, with no `sandbox` key, and say how each one differed."""
        self._start_afresh()
        agent = {"tools": "Read, Write, Edit, Bash", "maxTurns": len(self.commands) + 1}
        fleet, trees = Fixture(self.folder, {"coder": agent}), []

        def play(request):
            trees.append(tree(self.workspace))
            left = self.commands[len(trees) - 1 :]
            return call("Bash", command=left[0], timeout=300) if left else "Done."

        assert fleet.run({"coder": play}).status == "done", fleet.outcome
        found, known = {}, set()
        under_remit = zip(fleet.results("coder"), trees[1:], strict=True)
        for command, (said, left), (code, plain) in zip(
            self.commands, under_remit, self.plain, strict=True
        ):
            ending = re.search(r"\[exit code (\d+)\]$|\[stopped|^denied|$", said)[0]
            paths = {path for path, _ in left.items() ^ plain.items()}
            if ending != (f"[exit code {code}]" if code else "") or paths - known:
                found[command] = f"{said[-1500:]}\ndifferent: {sorted(paths - known)[:10]}"
            known = paths
        return found


@pytest.fixture(scope="module", params=COMMANDS)
def project(request, tmp_path_factory):
    return Project(request.param, tmp_path_factory.mktemp(request.param).resolve())


@pytest.mark.parametrize("name", DIFFERENT)
def test_everyday_commands_do_what_they_do_in_a_plain_shell(project, name, monkeypatch):
    monkeypatch.setenv("REMIT_SANDBOX", working(name))
    found, expected = project.disagreements(), DIFFERENT[name] & {*project.commands}
    print(f"{name}: {len(project.commands) - len(found)} of {len(project.commands)} agree")
    assert found.keys() == expected, "\n\n".join(f"$ {c}\n{said}" for c, said in found.items())
    for command in expected:
        assert re.search(r"\[sandbox: (on Landlock|.* names the mirror)", found[command])


def test_there_are_enough_commands_and_few_enough_exceptions():
    count = len({command for commands in COMMANDS.values() for command in commands})
    assert count >= 60
    assert len(DIFFERENT["landlock"]) <= count / 10
