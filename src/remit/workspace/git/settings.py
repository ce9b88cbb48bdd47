"""The user's git settings as commands get them: git's own sections, with no credential."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from remit.core.repository import Repository
from remit.policy.paths import TEMP_PREFIX
from remit.workspace.git.run import git, git_for, run_git, system_git

Settings = dict[str, str]

# Other sections hold logins, belong to other programs, or keep state that would not land.
_SHOWN = re.compile(
    r"(add|advice|alias|am|apply|author|blame|branch|checkout|clean|clone|color|column|commit"
    r"|committer|core|diff|fetch|filter|format|gitflow|grep|hook|hooks|i18n|init|lfs|log|mailmap"
    r"|merge|notes|pretty|protocol|pull|push|rebase|remote|revert|stash|status|submodule|tag|url"
    r"|user|versionsort)\..*",
    re.DOTALL,
)
# These wait for a person, name a key, log in, or describe the real folder and not its stand-in.
_LEFT_OUT = re.compile(
    r"core\.(editor|pager|askpass|sshcommand|gitproxy|worktree|bare|fsmonitor|untrackedcache"
    r"|splitindex|sharedrepository|repositoryformatversion|sparsecheckout|sparsecheckoutcone)"
    r"|.*\.signingkey|lfs\.storage|init\.templatedir",
    re.DOTALL,
)
SIGNING = re.compile(r".*\.(gpgsign|forcesignannotated)|gpg\.program")
_PROGRAM = re.compile(
    r"alias\..*|.*\.(clean|smudge|process|driver|textconv|command|external|uploadpack|receivepack)",
    re.DOTALL,
)
_TELLING = re.compile(
    r"authorization|bearer|token|passw|-pass\b|secret\w*=|api.?key", re.IGNORECASE
)
_FAILING = "echo 'Remit withholds this command of git settings, as it may hold a login' >&2; false"
# An address's user and password, even with an `@` or a slash that should have been escaped, or in
# scp's form. SSH's usual user is no secret.
_LOGIN = re.compile(
    r"(?<=://)(?:[^/\s:]*(?:@[^/\s:]*:|:(?!\d+/))\S*|(?!git@[^/\s@]*(?:/|\s|$))[^/\s]*)@"
    r"|^(?!git@)[^/\s]*@(?=[^/\s]+:)"
)
_QUERY = re.compile(r"(://[^\s?#]*)[?#]\S*")
_FORMATS = ("extensions.objectformat", "extensions.refstorage")
# What git must know to write to a repository, and to compare its files with the index.
_CONVENTIONS = re.compile(
    r"core\.(sharedrepository|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol)"
)
_IDENTITY = {
    f"GIT_{role}_{part}": f"{role}.{part}".lower()
    for role in ("AUTHOR", "COMMITTER")
    for part in ("NAME", "EMAIL")
}


class Setting(NamedTuple):
    """`file` is where it was set, or empty for the environment."""

    key: str
    value: str
    file: str = ""


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))


def is_on(value: str | None) -> bool:
    return value is not None and value.lower() not in ("", "0", "false", "no", "off")


def for_new_repository(top: str, home: str) -> list[Setting]:
    """The user's settings for a repository that does not exist yet, and would begin at `top`."""
    while not os.path.isdir(top):
        top = os.path.dirname(top)
    with TemporaryDirectory(prefix=TEMP_PREFIX) as empty:
        for name in ("refs", "objects"):
            os.mkdir(f"{empty}/{name}")
        # It is on no branch yet.
        Path(empty, "HEAD").write_text("0" * 40)
        # `includeIf "gitdir:…"` goes by a path as it is spelt, so this one leads through `top`.
        own = top + "/.." * top.count("/") + empty
        return effective(Repository(top, own, own), home)


def effective(repository: Repository, home: str) -> list[Setting]:
    """All that the user's own git reads there, with included files, in its order."""
    passed = ("GIT_CONFIG_", "XDG_CONFIG_HOME")
    variables = {name: value for name, value in os.environ.items() if name.startswith(passed)}
    top, own, shared = repository
    variables |= {"HOME": home, "GIT_DIR": own, "LC_ALL": "C"}
    program = git_for(top, reftable=os.path.isdir(f"{shared}/reftable"))
    found = _listed(program, variables)
    return found + [Setting(key, os.environ[n]) for n, key in _IDENTITY.items() if n in os.environ]


def included(setting: Setting, home: str) -> list[Setting]:
    """What an `includeIf` would bring in, if its condition held."""
    path = home + setting.value[1:] if setting.value.startswith("~/") else setting.value
    if not os.path.isfile(file := os.path.join(os.path.dirname(setting.file), path)):
        return []
    return _listed(system_git(), {"HOME": home}, "--file", file, "--includes")


def _listed(program: str, variables: Settings, *options: str) -> list[Setting]:
    asked = ("config", *options, "--list", "--show-origin", "-z")
    fields = os.fsdecode(run_git(program, "/", asked, variables, as_user=True)).split("\0")
    files = (origin[5:] if origin.startswith("file:") else "" for origin in fields[:-1:2])
    return [Setting(*_entry(entry), file) for file, entry in zip(files, fields[1::2], strict=True)]


def in_file(file: str) -> Settings:
    """What one file sets, without those that it includes.

    A remote's setting can have several values, which are joined by line ends.
    """
    if not os.path.isfile(file):
        return {}
    listed = git("/", "config", "--file", file, "--no-includes", "--list", "-z")
    found: Settings = {}
    for key, value in map(_entry, os.fsdecode(listed).split("\0")[:-1]):
        is_further = key in found and key.startswith("remote.")
        found[key] = f"{found[key]}\n{value}" if is_further else value
    return found


def _entry(text: str) -> tuple[str, str]:
    key, has_value, value = text.partition("\n")
    return key, value if has_value else "true"


def shown(settings: Iterable[Setting]) -> Iterator[tuple[str, str]]:
    """A command that may hold a login is replaced by one that fails, so it is never skipped."""
    filters: dict[str, set[str]] = {}
    for key, value, _ in settings:
        group, _, name = key.rpartition(".")
        if not _SHOWN.fullmatch(key) or _LEFT_OUT.fullmatch(key) or _TELLING.search(name):
            continue
        if _PROGRAM.fullmatch(key) and _TELLING.search(value):
            value = "!" * key.startswith("alias.") + _FAILING
        elif _TELLING.search(value) and name == "headers":
            continue
        if key.startswith("filter.") and value:
            filters.setdefault(group, set()).add(name)
        if SIGNING.fullmatch(key) and is_on(value):
            # The sandbox has no key, and gpg would take its time to find that out.
            yield "gpg.program", "false"
        yield f"{without_credentials(group)}.{name}", without_credentials(value)
    # Unless a filter is required, git goes on without it when it cannot run.
    for group, names in filters.items():
        if not names.isdisjoint(("clean", "smudge", "process")):
            yield f"{group}.required", "true"
            if not names & {"required", "process"}:
                yield from ((f"{group}.{way}", "cat") for way in {"clean", "smudge"} - names)


def storage(settings: Settings, *, reftable: bool = True) -> Settings:
    """The settings that say how a repository is stored. None of them names a program."""
    formats = {key: settings[key] for key in _FORMATS[: 1 + reftable] if key in settings}
    conventions = {key: value for key, value in settings.items() if _CONVENTIONS.fullmatch(key)}
    return {"core.repositoryformatversion": "1" if formats else "0", **formats, **conventions}


def write_settings(file: str, settings: Iterable[tuple[str, str]]) -> None:
    with open(file, "wb") as written:
        written.write(as_file(settings))


def as_file(settings: Iterable[tuple[str, str]]) -> bytes:
    entries = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        heading = f"{section} {_quoted('.'.join(middle))}" if middle else section
        entries.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
    return "".join(entries).encode(errors="surrogateescape")


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'
