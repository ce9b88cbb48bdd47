"""Which programs and installed packages are an agent's work.

A rule such as `Bash(ruff:*)` means the user's ruff. So each executable, link and file of a package
that an agent writes is noted here. The notes outlast pruning, and lapse when the file is replaced
or a person accepts it.
"""

import json
import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha256

from remit.workspace.changes.records import Step, Version

# Other names with a dot in node_modules are caches, which tools write as they run.
IN_NODE_MODULES = re.compile(r"[^.]|\.bin\b|\.pnpm\b")
_PACKAGES = re.compile(rf"(.*?/(?:site-packages|node_modules(?=/(?:{IN_NODE_MODULES.pattern}))))/")
# For each path, the versions that agents have left there.
_Notes = dict[str, list[list[int]]]
_ACCEPTED = "accepted:"
# It chooses one of pyenv's environments.
VERSION_FILE = ".python-version"
# They choose among the hooks that pre-commit has installed for all the user's projects.
_HOOK_FILES = ("/.pre-commit-config.yaml", "/.pre-commit-config.yml")
_USERS = "user's:"


class Programs:
    """`folder` has one file of notes for each folder of packages or of programs."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def note(self, steps: Iterable[Step], *, undoing: bool) -> None:
        """Call this under the store's lock, before the steps are taken.

        What an undo brings back is the user's, unless it is like a program that an agent once left
        at that path. It may have a new time, so the mode and size must tell. A program that is
        only touched stays whose it was.
        """
        new: dict[str, _Notes] = defaultdict(dict)
        for step in steps:
            if step.is_touch and not self.is_agents(step.path):
                continue
            for name, version in step.old.items():
                if (path := step.path + name).endswith(_HOOK_FILES) and stat.S_ISREG(version.mode):
                    self._keep_users(path)
            for name, version in step.new.items():
                if _can_run(path := step.path + name, version.mode):
                    new[_home(path)][path] = [[*version]]
        for home, added in new.items():
            notes = dict(self._notes(home))
            for path, (latest,) in added.items():
                earlier = notes.get(path, [])
                if not undoing or any(each[:2] == latest[:2] for each in earlier):
                    notes[path] = [latest, *(each for each in earlier if each[:2] != latest[:2])]
            self._save(home, notes)

    def accept(self, folder: str, files: Mapping[str, Version]) -> None:
        """A person lets these run from a folder of programs. Call this under the store's lock."""
        accepted = self._notes(_ACCEPTED + folder)
        self._save(_ACCEPTED + folder, accepted | {path: [[*v]] for path, v in files.items()})

    def accepted(self, folder: str) -> _Notes:
        return self._notes(_ACCEPTED + folder)

    def is_agents(self, path: str) -> bool:
        """Whether the file or link at `path` is still what an agent left there."""
        versions = self._notes(_home(path)).get(path)
        return versions is not None and _is_at(path, versions)

    def as_the_user_left(self, path: str) -> str:
        """Where the user's last version of pre-commit's settings at `path` lies, if anywhere."""
        return self._file(_USERS + path) if self.is_agents(path) else path

    def noted_in(self, folder: str) -> _Notes:
        """What agents have left in a folder of programs, or anywhere below one of packages."""
        return self._notes(folder)

    def _keep_users(self, path: str) -> None:
        if not self.is_agents(path):
            os.makedirs(self._folder, exist_ok=True)
            shutil.copyfile(path, self._file(_USERS + path))

    def _save(self, home: str, notes: _Notes) -> None:
        os.makedirs(self._folder, exist_ok=True)
        with open(unfinished := f"{self._folder}/unfinished", "w") as file:
            file.write(json.dumps(notes))
        os.replace(unfinished, self._file(home))

    def _file(self, home: str) -> str:
        return f"{self._folder}/{sha256(os.fsencode(home)).hexdigest()[:32]}"

    def _notes(self, home: str) -> _Notes:
        try:
            status = os.stat(file := self._file(home))
        except FileNotFoundError:
            return {}
        return _loaded(file, status.st_ino, status.st_ctime_ns)


@lru_cache(maxsize=16)
def _loaded(file: str, *stamp: int) -> _Notes:
    with open(file) as opened:
        return dict(json.load(opened))


def _can_run(path: str, mode: int) -> bool:
    if stat.S_ISDIR(mode):
        return False
    executable = stat.S_ISLNK(mode) or bool(mode & 0o111)
    chooses = path.endswith(("/pyvenv.cfg", f"/{VERSION_FILE}", *_HOOK_FILES))
    return executable or chooses or bool(_PACKAGES.match(path))


def _home(path: str) -> str:
    return packages[1] if (packages := _PACKAGES.match(path)) else os.path.dirname(path)


def _is_at(path: str, versions: list[list[int]]) -> bool:
    try:
        return [*Version.of(os.lstat(path))] in versions
    except OSError:
        return False
