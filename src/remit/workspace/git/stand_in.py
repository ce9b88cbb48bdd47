"""Building the small git folder that commands get in place of one real `.git`."""

import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import PurePath
from typing import NamedTuple

from remit.core.repository import Repository
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.policy.secrets import KINDS
from remit.workspace.git import settings
from remit.workspace.git.carried import Carrier
from remit.workspace.git.change import GitChange, as_seen_from
from remit.workspace.git.overtaking import Overtaken, overtaken, users_branches
from remit.workspace.git.reflogs import chained, objects_in, origins
from remit.workspace.git.run import lines
from remit.workspace.git.settings import Setting, Settings, without_credentials
from remit.workspace.git.sorting import Sorter
from remit.workspace.git.source import SUBMODULE, TREE, Source, content_of, put, share
from remit.workspace.git.state import (
    STASH,
    SYMBOLIC,
    Entry,
    State,
    index_lines,
    is_shared,
    read_state,
    reflogs,
    write_index,
)
from remit.workspace.git.store import WITHHELD, ObjectStore

_SPARSE = {
    "core.sparsecheckout": "true",
    "sparse.expectfilesoutsideofpatterns": "true",
    # Git would suggest --sparse or other patterns, and neither can land.
    "advice.updatesparsepath": "false",
}
_REFUSAL = "echo Remit hides the content of %f. Leave it out with the pathspec :^%f >&2; false"
_REFUSING = {
    "filter.withheld.clean": _REFUSAL,
    "filter.withheld.smudge": (
        "f=$(mktemp); cat >$f;"
        f" if head -c {len(WITHHELD)} $f | grep -qxF '{WITHHELD.decode().strip()}';"
        f" then {_REFUSAL}; else cat $f; fi"
    ),
    "filter.withheld.required": "true",
}
_FOLDERS = ("refs/heads", "refs/tags", "hooks", "objects/pack")
_PATIENCE_SECONDS = 0.5


class StandInRequest(NamedTuple):
    """`tops` are the work tree's folder, then those of other worktrees with the same history.

    `copied` are the folders of the changes on a private copy, and `kept` those of the changes that
    stay on this delegation's stage. Both lie over the real repository.
    """

    repository: Repository
    tops: tuple[str, ...]
    reading: PathPolicy
    writing: PathPolicy
    copied: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class StandIn:
    """It lies at `folder`, and shows `state` and all that `tips` lead to.

    Its objects are in its own folder and in `store`. The real ones, which commands never see, are
    in the folders `borrowed`. `users` are the user's own settings. `is_hidden` tells the paths of
    the index whose files commands do not get, and `watched` are the real paths that it was made
    from, besides git's own.

    If it was joined with other worktrees, their stand-ins are `beside` it, and its change
    has only the refs that it `answers_for`.
    """

    repository: Repository
    folder: str
    store: str
    state: State
    tips: set[str]
    storage: Settings
    users: Settings
    is_hidden: Callable[[str], bool]
    watched: Sequence[str]
    borrowed: Sequence[str]
    overtaken: Overtaken = field(default_factory=Overtaken)
    beside: Sequence["StandIn"] = ()
    answers_for: Callable[[str], bool] = lambda _: True

    @property
    def objects(self) -> list[str]:
        """The folders of all objects that the command was shown."""
        return [f"{each.folder}/objects" for each in (self, *self.beside)]

    @property
    def is_blank(self) -> bool:
        """Whether it stands for a repository that does not exist yet."""
        return not self.state.refs

    @property
    def lfs(self) -> str:
        return _lfs_folder(self.repository, self.users)


def build(request: StandInRequest, target: str) -> StandIn | None:
    """Fill the folder `target`, and bring the store that it refers to up to date.

    None for a repository around the workspace that tracks nothing in it, as one of dotfiles.
    """
    repository, tops, reading, *_ = request
    folder = _store_folder(repository, tops, reading)
    os.makedirs(reading.places.state, 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    with open(f"{folder}/lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(scratch := f"{folder}/source", ignore_errors=True)
        try:
            return _build(request, folder, scratch, target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _store_folder(repository: Repository, tops: Sequence[str], reading: PathPolicy) -> str:
    """Agents whose rules judge alike share a store."""
    places = reading.places
    rules = (reading.allow, reading.ask, reading.deny, reading.within)
    scopes = [[rule.scope for rule in each] for each in rules]
    judged = [repository, tops, scopes, places.workspace, places.home, places.projects, KINDS]
    key = sha256(json.dumps(judged).encode()).hexdigest()[:24]
    return f"{os.path.realpath(places.state)}/git/{key}"


def _build(request: StandInRequest, folder: str, scratch: str, target: str) -> StandIn | None:
    repository, tops, reading, writing, *_ = request
    copied, kept = (_loaded(folders, repository) for folders in (request.copied, request.kept))
    effective = _with_upstreams(settings.effective(repository, reading.places.home), copied + kept)
    carrier = Carrier(repository, reading, writing, target)
    users = carrier.users_own(effective)
    source = Source(repository, settings.storage(users), scratch)
    borrowed = [f"{repository.shared}/objects", *(each.objects for each in (*copied, *kept))]
    source.borrow(*borrowed)
    real = read_state(source)
    logs = reflogs(source, real.logged())
    formers = origins(source, logs)
    _copy_index(source)
    inside = "/".join(below(reading.places.workspace, repository.top) or ())
    if inside and not source.git("ls-files", "--", f":(literal){inside}/"):
        return None

    state = _overlaid(source, real, copied).after([users_branches(real, copied)])
    beside = overtaken(source, real, state, copied)
    sorter = Sorter(reading, tops, lambda oid: source.run("cat-file", "blob", oid))
    store = ObjectStore(folder, source, sorter)
    _add_entries(logs, copied)
    tips = {*objects_in(logs), *formers.values()}
    tips.update(source.commits(state.mentioned()))
    large = [_lfs_folder(repository, users), *(each.new_lfs for each in copied)]
    store.update(tips, state.resolved(), large)
    # A name that once held a key may hold a public certificate now.
    sorter.hidden -= {n for n in sorter.hidden if n[-1] != "/" and sorter.is_visible(n)}
    is_absent = _absence(sorter.hidden, inside)
    _show_twins(source, store, sorter, target)

    # Nobody has judged these, and they hold only what this delegation could see. So they stay out
    # of the store, which others share.
    state = _overlaid(source, state, kept)
    _add_entries(logs, kept)
    tips.update(source.commits(state.mentioned() | objects_in(logs)) if kept else ())
    for number, change in enumerate(each for each in kept if os.path.exists(f"{each.pack}.pack")):
        for suffix in (".pack", ".idx"):
            share(change.pack + suffix, f"{target}/objects/pack/pack-{number}{suffix}")
    state = _fill_refs(source, state, tips, logs, formers, target)
    _fill_index(source, is_absent if inside or sorter.hidden else None, target)
    put(f"{target}/objects/info/alternates", lines([store.objects]))
    shown = [*settings.storage(users, reftable=False).items()]
    shown += settings.shown(carrier.carry(effective))
    shown += _fill_sparse(repository, users, inside, sorter.hidden, target).items()
    withheld = sorter.hidden | _outside(source, state.resolved(), inside)
    # In git 2.39, `git archive` in a folder matches paths as seen from there.
    withheld |= {name.removeprefix(f"{inside}/") for name in sorter.hidden}
    shown += _fill_attributes(withheld, target).items()
    is_bare = str(repository.is_bare).lower()
    settings.write_settings(f"{target}/config", [*shown, ("core.bare", is_bare)])

    def is_hidden(name: str) -> bool:
        return is_absent(name) or not sorter.is_visible(name)

    return StandIn(
        repository,
        target,
        store.objects,
        state,
        tips,
        source.storage,
        users,
        is_hidden,
        carrier.watched,
        borrowed,
        beside,
    )


def _loaded(folders: Sequence[str], repository: Repository) -> list[GitChange]:
    return as_seen_from(repository, map(GitChange.load, folders))


def _lfs_folder(repository: Repository, users: Settings) -> str:
    return os.path.join(repository.shared, users.get("lfs.storage", "lfs"), "objects")


def _with_upstreams(real: Sequence[Setting], changes: Sequence[GitChange]) -> list[Setting]:
    changed = {key: value for each in changes for key, value in each.after.upstreams.items()}
    others = [each for each in real if each.key not in changed]
    return others + [Setting(key, value) for key, value in changed.items() if value]


def _add_entries(logs: dict[str, list[str]], changes: Sequence[GitChange]) -> None:
    for change in changes:
        for name, log in change.reflog.logs.items():
            logs.setdefault(name, []).extend(log)


def _copy_index(source: Source) -> None:
    """A commit moves its branch before it puts its index in place, so that is waited for."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while os.path.lexists(f"{source.repository.own}/index.lock") and time.monotonic() < deadline:
        time.sleep(0.002)
    source.copy_index()


def _overlaid(source: Source, state: State, changes: Sequence[GitChange]) -> State:
    state = state.after(each.after for each in changes)
    if state.indexed:
        _rewrite_index(source, lambda: write_index(source, state))
    return state._replace(indexed={})


def _rewrite_index(source: Source, rewrite: Callable[[], object]) -> None:
    """Git trusts an entry only if its file is older than the index, so the index keeps its time."""
    status = os.stat(source.index) if os.path.exists(source.index) else None
    rewrite()
    if status:
        os.utime(source.index, ns=(status.st_atime_ns, status.st_mtime_ns))


def _absence(hidden: set[str], inside: str) -> Callable[[str], bool]:
    @cache
    def is_hidden(name: str) -> bool:
        folder = os.path.dirname(name.removesuffix("/"))
        return name in hidden or (bool(folder) and is_hidden(f"{folder}/"))

    return lambda name: is_hidden(name) or bool(inside and not below(name, inside))


def _entries(source: Source) -> list[Entry]:
    pairs = (line.split("\t", 1) for line in index_lines(source))
    return [Entry._make([*header.split(), path]) for header, path in pairs]


def _show_twins(source: Source, store: ObjectStore, sorter: Sorter, target: str) -> None:
    """A file that can be read anyway keeps its content, even if a hidden one had the same."""
    entries = _entries(source) if store.closed else []
    twins = (each for each in entries if each.oid in store.closed and each.mode != SUBMODULE)
    if readable := {each.oid for each in twins if sorter.is_visible(each.path)}:
        store.pack(readable, f"{target}/objects")


def _fill_refs(
    source: Source,
    state: State,
    commits: set[str],
    logs: dict[str, list[str]],
    formers: dict[str, str],
    target: str,
) -> State:
    """Write `state`, less each ref to a tree or a blob, which has no paths to judge."""
    refs = {
        name: value
        for name, value in state.refs.items()
        if value and (name == STASH or value in commits or value.startswith(SYMBOLIC))
    }
    files = {name: text for name, text in state.progress.items() if text is not None}
    if "FETCH_HEAD" in files:
        files["FETCH_HEAD"] = without_credentials(files["FETCH_HEAD"])
    shown = State(refs, {}, {**files}, {})
    packed = {n: v for n, v in refs.items() if is_shared(n) and v in commits}
    files |= {name: f"{value}\n" for name, value in refs.items() if name not in packed}
    files["packed-refs"] = "".join(f"{oid} {name}\n" for name, oid in packed.items())
    logs = {name: [*map(without_credentials, log)] for name, log in logs.items() if name in refs}
    if stashes := [f"{line}\n" for line in shown.stashes()]:
        logs[STASH], files[STASH] = stashes, stashes[-1].partition(" ")[0] + "\n"
    for name, log in logs.items():
        files[f"logs/{name}"] = chained(formers.get(name, "0" * len(source.empty_tree)), log)
    if shallow := content_of(f"{source.repository.shared}/shallow"):
        files["shallow"] = shallow.decode()
    for name in _FOLDERS:
        os.makedirs(f"{target}/{name}", exist_ok=True)
    for name, text in files.items():
        put(f"{target}/{name}", os.fsencode(text))
    return shown


def _fill_index(source: Source, is_absent: Callable[[str], bool] | None, target: str) -> None:
    """To git, a tracked file that is not there looks deleted, unless the index says to skip it."""
    if not os.path.exists(source.index):
        return
    entries = _entries(source) if is_absent else []
    absent = [e.path for e in entries if e.stage == "0" and is_absent and is_absent(e.path)]
    if absent or any(name.startswith("sharedindex.") for name in os.listdir(source.repository.own)):
        asked = ("update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
        _rewrite_index(source, lambda: source.git(*asked, given=lines(absent, "\0")))
    shutil.copy2(source.index, f"{target}/index")


def _fill_sparse(
    repository: Repository, users: Settings, inside: str, hidden: set[str], target: str
) -> Settings:
    """In a sparse checkout, git writes no file outside the patterns, whichever commit it visits."""
    shown = os.fsencode(f"/{_literal(inside)}/\n") if inside else b""
    if not inside and settings.is_on(users.get("core.sparsecheckout")):
        shown = content_of(f"{repository.own}/info/sparse-checkout") + b"\n"
    if not shown and not hidden:
        return {}
    left_out = os.fsencode("".join(f"!/{_literal(name)}\n" for name in sorted(hidden)))
    put(f"{target}/info/sparse-checkout", (shown or b"/*\n") + left_out)
    return _SPARSE


def _outside(source: Source, commit: str, inside: str) -> set[str]:
    """The files, and folders with a final `/`, that lie beside the workspace or a folder above."""
    if not (inside and commit):
        return set()
    above = (f"{folder}/" for folder in PurePath(inside).parents)
    listed = source.git("ls-tree", "-z", commit, "--", *above, GIT_LITERAL_PATHSPECS="1")
    rows = (line.split("\t", 1) for line in listed.split("\0")[:-1])
    return {name + "/" * header.startswith(TREE) for header, name in rows if name != inside}


def _fill_attributes(withheld: set[str], target: str) -> Settings:
    """A filter that fails keeps `git archive` from passing the note off as a file's content.

    Notes never conflict, which would stop git half way through the files. Their merge is refused.
    """
    if not withheld or os.path.islink(file := f"{target}/info/attributes"):
        return {}
    patterns = (re.sub(r"\\?\s", "?", _literal(name)) for name in sorted(withheld))
    added = (f"/{p}{'**' * p.endswith('/')} merge=union filter=withheld" for p in patterns)
    users = content_of(os.path.realpath(file))
    if users:
        os.unlink(file)  # The copy may be read-only, as the user's file is.
    put(file, users + b"\n" + lines(added))
    return _REFUSING


def _literal(name: str) -> str:
    return re.sub(r"[*?\[\\ ]", r"\\\g<0>", name).replace("\n", "?")
