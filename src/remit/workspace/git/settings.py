"""The settings of a repository that commands get: a fixed few, and no credential in them."""

import os
import re

from remit.core.repository import Repository
from remit.workspace.git.run import git

Settings = list[tuple[str, str]]

_KEPT = re.compile(
    r"core\.(filemode|symlinks|ignorecase|autocrlf|eol|safecrlf|precomposeunicode|quotepath)"
    r"|user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|merge\.conflictstyle"
    r"|filter\.lfs\.(clean|smudge|process)"
    r"|remote\.[^:]+\.(url|fetch)|branch\.[^:]+\.(remote|merge)|submodule\.[^:]+\.(url|active)"
)
# An address's user and password, even with a slash that should have been escaped, or in scp's form.
# SSH's usual user is no secret.
_LOGIN = re.compile(
    r"(?<=://)(?!git@)(?:[^/\s:]*:(?!\d+/)\S*|[^/\s]*)@|^(?!git@)[^/\s]*@(?=[^/\s]+:)"
)
_QUERY = re.compile(r"(://[^\s?#]*)[?#]\S*")


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))


def own_settings(repository: Repository) -> Settings:
    return _read(f"{repository.shared}/config", f"{repository.own}/config.worktree")


def users_settings(home: str) -> Settings:
    if named := os.environ.get("GIT_CONFIG_GLOBAL"):
        return _read(named)
    return _read(f"{_users_folder(home)}/config", f"{home}/.gitconfig")


def users_ignore_file(home: str, settings: Settings) -> str:
    path = dict(settings).get("core.excludesfile", f"{_users_folder(home)}/ignore")
    return os.path.realpath(os.path.join(home, path.removeprefix("~/")))


def harmless(settings: Settings) -> Settings:
    return [(key, without_credentials(value)) for key, value in settings if _KEPT.fullmatch(key)]


def formats(settings: Settings, *names: str) -> Settings:
    """The settings that say how a repository is stored, with the extensions `names`."""
    kept = [(key, value) for key, value in settings if key.removeprefix("extensions.") in names]
    return [("core.repositoryformatversion", "1" if kept else "0"), *kept]


def write_settings(file: str, settings: Settings) -> None:
    with open(file, "w", encoding="utf-8", errors="surrogateescape") as written:
        for key, value in settings:
            section, *middle, name = key.split(".")
            heading = f"{section} {_quoted('.'.join(middle))}" if middle else section
            written.write(f"[{heading}]\n\t{name} = {_quoted(value)}\n")


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'


def _users_folder(home: str) -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config", "git")


def _read(*files: str) -> Settings:
    """Included files are not followed: one may lie in the workspace, where agents write."""
    found = []
    for file in filter(os.path.isfile, files):
        listed = git("/", "config", "--file", file, "--no-includes", "--list", "-z")
        for entry in filter(None, os.fsdecode(listed).split("\0")):
            key, has_value, value = entry.partition("\n")
            found.append((key, value if has_value else "true"))
    return found
