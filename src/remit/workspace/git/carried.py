"""The user's hooks, and the files that their git settings name, as a stand-in gets them.

Remit copies such a file only if no agent could have chosen it. Otherwise the stand-in gets a link,
and the sandbox decides whether that leads anywhere.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence

from remit.core.repository import Repository
from remit.fs.links import route
from remit.policy.paths import GIT, PathPolicy
from remit.policy.patterns import below, scope_of
from remit.policy.secrets import is_secret
from remit.workspace.git.settings import Setting, Settings
from remit.workspace.git.source import put

_HOOKS, TEMPLATE = "core.hookspath", "init.templatedir"
_NAMED = ("commit.template", "blame.ignorerevsfile", "mailmap.file", "diff.orderfile")
_DEFAULTS = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
_HOOK = re.compile(r"(pre|post|prepare|commit|applypatch|reference)-[a-z-]+")
_DEEPEST = 3
_CRYPT = "git-crypt"
_NO_KEY = "echo 'git-crypt has no key here, unless sandbox.read names .git/git-crypt' >&2; false"
_FAILING = b"""#!/bin/sh
echo "Remit: the hook ${0##*/} lies where commands cannot see it, so it cannot run here." >&2
exit 1
"""


class Carrier:
    """Fills the folder `target`. `watched` collects the real paths that it has looked at."""

    def __init__(
        self, repository: Repository | None, reading: PathPolicy, writing: PathPolicy, target: str
    ) -> None:
        self._repository = repository or Repository(reading.places.workspace, *[os.devnull] * 2)
        self._reading, self._writing = reading, writing
        self._users = f"{os.environ.get('XDG_CONFIG_HOME') or f'{reading.places.home}/.config'}/git"
        self._defaults = [Setting(key, f"{self._users}/{name}") for key, name in _DEFAULTS.items()]
        self._places, self._target = reading.places, target
        self.watched: list[str] = []

    def users_own(self, settings: Sequence[Setting]) -> Settings:
        """Those that no agent could have written. Remit itself goes only by these."""
        files = {file for file in {each.file for each in settings} if not self._is_agents(file)}
        return {key: value for key, value, file in settings if file in files}

    def template(self, settings: Sequence[Setting]) -> str:
        """Where the user's `git init` copies hooks from, unless an agent could write there."""
        for setting in [each for each in settings if each.key == TEMPLATE][-1:]:
            path = self._path(setting)
            if setting.value and not self._is_agents(path, f"{path}/hooks", setting.file):
                return path
        return ""

    def carry_global(self, settings: Sequence[Setting], place: str) -> Iterator[Setting]:
        """`settings`, for commands that find the target at `place`, in any repository."""
        for number, setting in enumerate([*self._defaults, *settings]):
            name, path = f"remit-{number}", self._path(setting)
            is_named = setting.key in (_HOOKS, TEMPLATE, *_NAMED, *_DEFAULTS)
            if not is_named or not setting.value.startswith(("/", "~")):
                yield setting
                continue
            if setting.key == TEMPLATE:
                put(f"{self._target}/{name}/description", b"")
                self._folder(f"{path}/hooks", f"{name}/hooks", setting.file)
                self._file(f"{path}/info/exclude", f"{name}/info/exclude", setting.file)
            elif setting.key == _HOOKS:
                self._folder(path, name, setting.file)
            else:
                self._file(path, name, setting.file)
            yield setting._replace(value=f"{place}/{name}")

    def carry(self, settings: Sequence[Setting]) -> Iterator[Setting]:
        """`settings`, with each path as commands need it in a stand-in."""
        hooks = Setting(_HOOKS, f"{self._repository.shared}/hooks")
        self.watched += {each.file for each in settings if each.file}
        self.watched += (f"{self._places.home}/.gitconfig", f"{self._users}/config")
        keys = f"{self._repository.own}/{_CRYPT}"
        if has_key := any(rule.scope == scope_of(keys) for rule in self._reading.allow):
            self._folder(keys, _CRYPT, "")
        for number, setting in enumerate([*self._defaults, *settings]):
            if setting.key == _HOOKS:
                hooks = setting
            elif setting.key.startswith("filter.") and _CRYPT in setting.value and not has_key:
                yield setting._replace(value=_NO_KEY)
            elif setting.key in (*_NAMED, *_DEFAULTS) and setting.value:
                self._file(self._path(setting), name := f"info/remit-{number}", setting.file)
                yield setting._replace(value=f"{GIT}/{name}")
            else:
                yield setting
        for name in ("info/exclude", "info/attributes"):
            self._file(f"{self._repository.shared}/{name}", name)
        yield from self._hooks(hooks)

    def _path(self, setting: Setting) -> str:
        value = setting.value
        path = self._places.home + value[1:] if value.split("/")[0] == "~" else value
        return os.path.join(self._repository.top, path)

    def _is_agents(self, *paths: str) -> bool:
        """Whether an agent could have changed what one of `paths` leads to."""
        steps = (step for path in paths if path for step in route(path))
        outside = (step for step in steps if not self._is_gits(step))
        return any(below(s, self._places.workspace) or self._writing.allows(s) for s in outside)

    def _is_gits(self, path: str) -> bool:
        return any(below(path, folder) is not None for folder in self._repository[1:])

    def _file(self, path: str, name: str, named_in: str = "") -> None:
        self.watched.append(path)
        os.makedirs(os.path.dirname(target := f"{self._target}/{name}"), exist_ok=True)
        if self._is_agents(path, named_in):
            os.symlink(os.path.realpath(path), target)
        elif os.path.isfile(path) and os.access(path, os.R_OK):
            shutil.copy(path, target)

    def _hooks(self, setting: Setting) -> Iterator[Setting]:
        """A folder of the project stays in use where it is, as its hooks look for neighbours."""
        folder, top = os.path.realpath(self._path(setting)), self._repository.top
        if not self._is_gits(folder) and below(folder, top) and self._is_shown(folder, True):
            self.watched.append(folder)
            if all(self._is_shown(f"{folder}/{name}") for name in _names(folder, hooks=True)):
                yield setting._replace(value=os.path.relpath(folder, top))
                return
        self._folder(self._path(setting), "hooks", setting.file)
        if setting.file:
            # Otherwise the global setting in the command's home would win.
            yield setting._replace(value=f"{GIT}/hooks")

    def _folder(self, folder: str, name: str, named_in: str) -> None:
        self.watched.append(folder)
        for each in _names(folder):
            path, real = f"{folder}/{each}", os.path.realpath(f"{folder}/{each}")
            # The sandbox shows the project's files, or not. A copy would get round its rules.
            in_project = below(real, self._repository.top) and not self._is_gits(real)
            is_linked = in_project or self._is_agents(path, named_in)
            if is_linked and not self._is_shown(real, os.path.isdir(real)):
                if _HOOK.fullmatch(each) and os.access(path, os.X_OK):
                    put(failing := f"{self._target}/{name}/{each}", _FAILING)
                    os.chmod(failing, 0o755)
            elif is_linked:
                os.makedirs(f"{self._target}/{name}", exist_ok=True)
                os.symlink(real, f"{self._target}/{name}/{each}")
            elif not os.path.isdir(path):
                self._file(path, f"{name}/{each}")
            elif name.count("/") < _DEEPEST:
                self._folder(path, f"{name}/{each}", named_in)

    def _is_shown(self, path: str, folder: bool = False) -> bool:
        real = os.path.realpath(path)
        return self._reading.allows(real, folder=folder)


def _names(folder: str, *, hooks: bool = False) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    kept = (n for n in names if n != GIT and not n.endswith(".sample") and not is_secret(n))
    return [name for name in kept if not hooks or _HOOK.fullmatch(name)]
