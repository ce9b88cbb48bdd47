"""From the files that a command left in its stand-in to a change that can land.

All of those files are the agent's, and an object among them may lie under a false name. So new
objects are first hashed and checked, and only that checked pack is looked into or kept.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from glob import glob
from typing import NamedTuple

from remit.core.repository import Repository
from remit.workspace.git import lfs, reflogs, remotes
from remit.workspace.git.change import Entries, GitChange
from remit.workspace.git.run import GitError
from remit.workspace.git.settings import in_file, is_on, storage
from remit.workspace.git.source import (
    DELETED,
    NO_BLOB,
    UNSYNCED,
    Content,
    Source,
    content_of,
    opened,
    put,
)
from remit.workspace.git.stand_in import StandIn
from remit.workspace.git.state import (
    BRANCH,
    HEAD,
    MARKS,
    PASSING,
    PROGRESS,
    STASH,
    SYMBOLIC,
    State,
    by_path,
    index_lines,
    read_state,
)
from remit.workspace.git.store import withheld_among

_TAKEN = re.compile(
    rf"HEAD|{'|'.join(MARKS)}|{PROGRESS.pattern}|config|shallow|index|sharedindex\.\w+|packed-refs"
    r"|refs/.+|logs/refs/stash|objects/(\w\w/\w+|pack/[\w-]+\.(pack|idx))"
)
_LARGE = re.compile(r"lfs/objects/\w\w/\w\w/[0-9a-f]{64}")
# With these, the command's files would make no sense in the real repository.
_UNSUPPORTED = {
    "worktrees": "a new worktree cannot land; `git archive` or `git clone` into $TMPDIR works",
    "modules": "a submodule cannot be cloned or removed here",
    "rebase-apply": "an unfinished `git am` cannot be made or continued here",
    "shallow": "the depth of a shallow clone cannot change here",
    "commondir": "git's folder cannot be moved here",
}
# Git makes these by itself, and can do without them. Of any other file, the model is told.
_BYPRODUCT = re.compile(
    r"[A-Z_]+|.*\.lock|gc\..*|info/refs|(objects|logs|lfs|rr-cache|rebase-merge|sequencer)/.*"
)
_REMOTE_HEAD = re.compile(rf"(refs/remotes/[\w-]+)/HEAD {SYMBOLIC}\1/[\w./-]+")
# With more paths than this, git is quicker to list all than to match them.
MOST_PATHS = 200


class Reading(NamedTuple):
    """`checked` has the objects of `change`, and else only what the command was shown.

    `tips` are the new commits that it names, and `staged` is what the index got beyond its
    new HEAD.
    """

    change: GitChange
    checked: Source
    tips: set[str]
    staged: list[Content]


@contextmanager
def read(
    given: StandIn, left: Mapping[str, str | None], folder: str, never: list[str]
) -> Iterator[Reading | None]:
    """`left` gives the place of each file that differs, or None. The change is made in `folder`.

    What can never land is added to `never`. Raises GitError if the rest cannot land without it.
    """
    # `git gc` writes this file anew, in another order.
    ends = (content_of(file or "") for file in (f"{given.folder}/shallow", left.get("shallow")))
    is_as_deep = len({frozenset(text.split()) for text in ends}) == 1
    for name in left.keys() - ({"shallow"} if is_as_deep else set()):
        if why := _UNSUPPORTED.get(name.partition("/")[0]):
            raise GitError(why)
    never += sorted(
        name for name in left if not (_TAKEN.fullmatch(name) or _BYPRODUCT.fullmatch(name))
    )
    own = _assembled(given, left, f"{folder}/left")
    repository = Repository(given.repository.top, own, own)
    try:
        with opened(repository, storage(given.storage, reftable=False)) as source:
            source.borrow(f"{own}/objects", *given.objects)
            now = read_state(source)
            own_logs = {n: p for n, p in left.items() if given.answers_for(n.removeprefix("logs/"))}
            logs = reflogs.added(given.folder, own_logs, source, now, never)
            before, after = _differences(given, source, now, left, never)
            if logs and not any(after):
                # It went away and came back, which only the reflog shows.
                before = after = State({"ORIG_HEAD": now.refs.get("ORIG_HEAD")}, {}, {}, {})
            if any(after) and given.repository.is_bare:
                raise GitError(
                    "this bare repository has hidden parts, so it cannot be changed here"
                )
            if any(after):
                change = _change(given, before, after, logs, folder)
                _take_lfs(left, change)
                if change.begins and (shallow := content_of(f"{given.folder}/shallow")):
                    put(change.shallow, shallow)
                yield _checked(given, source, change)
            else:
                yield None
    finally:
        shutil.rmtree(own)


def _assembled(given: StandIn, left: Mapping[str, str | None], own: str) -> str:
    """A git folder with only regular files, and none that would make git look elsewhere."""
    names = glob("**", root_dir=given.folder, recursive=True)
    unchanged = {n: f"{given.folder}/{n}" for n in names if not n.startswith("objects/")}
    for name in ("refs", "objects"):
        os.makedirs(f"{own}/{name}")
    for name, place in (unchanged | dict(left)).items():
        if place and _TAKEN.fullmatch(name) and os.path.isfile(place):
            os.makedirs(os.path.dirname(f"{own}/{name}"), exist_ok=True)
            shutil.copyfile(place, f"{own}/{name}")
    return own


def _differences(
    given: StandIn, source: Source, now: State, left: Mapping[str, str | None], never: list[str]
) -> tuple[State, State]:
    was = given.state
    if "index" in left:
        old, new = _index_differences(given, source)
        was, now = was._replace(indexed=old), now._replace(indexed=new)
    if "config" in left:
        files = (f"{own}/config" for own in (given.folder, source.repository.own))
        was, now = (
            s._replace(upstreams=in_file(f)) for s, f in zip((was, now), files, strict=True)
        )
    refs, index, progress, keys = (
        {name for name in {*old, *new} if old.get(name) != new.get(name)}
        for old, new in zip(was, now, strict=True)
    )
    refs = set(filter(given.answers_for, refs))
    head = re.compile(rf"{SYMBOLIC}{BRANCH.pattern}|[0-9a-f]+")
    if HEAD in refs and not head.fullmatch(now.refs[HEAD] or ""):
        raise GitError("HEAD names neither a branch nor a commit")
    odd = {name for name in refs - {HEAD} if not _is_plain_ref(name, was, now)}
    others = keys - _landing_settings(given, keys, was, now)
    # Git LFS adds this by itself.
    never += sorted(odd | others - {"lfs.repositoryformatversion"})
    refs, keys = refs - odd, keys - others
    # What is built on HEAD is only right while HEAD stays where the command found it.
    current = {HEAD, was.followed(), now.followed()}
    if index or ({*refs, *progress} - {*PASSING}) & {*current, *MARKS, *progress, STASH}:
        refs |= current
    names = (refs, index, progress, keys)
    before, after = (
        State._make({n: part.get(n) for n in each} for part, each in zip(state, names, strict=True))
        for state in (was, now)
    )
    return before, after


def _is_plain_ref(name: str, *states: State) -> bool:
    values = (state.refs.get(name) or "" for state in states)
    links = (f"{name} {value}" for value in values if value.startswith(SYMBOLIC))
    return all(map(_REMOTE_HEAD.fullmatch, links)) and not name.startswith("refs/replace/")


def _landing_settings(given: StandIn, keys: set[str], was: State, now: State) -> set[str]:
    """A clone of a folder or a bundle lands without its remote. Other remotes land, or fail."""
    plain, ends = set(), (was.upstreams, now.upstreams)
    for key in sorted(key for key in keys if key.startswith(remotes.REMOTE)):
        # Commands see an address without its login, and `undo` could not put that back.
        is_as_shown = was.upstreams.get(key) == given.users.get(key)
        if is_as_shown and all(remotes.is_plain(key, end, is_new=given.is_blank) for end in ends):
            plain.add(key)
        elif not given.is_blank:
            raise GitError(
                f"{key} cannot change here, since a remote lands only with one https, http, git "
                "or ssh address and no login; give `git fetch` or `git push` the address itself"
            )
        elif key.endswith(".promisor"):
            raise GitError("a partial clone lands only with a plain address, and with all trees")
    known = given.users | {key: now.upstreams.get(key) for key in plain}
    return plain | {key for key in keys if remotes.is_upstream(key, now.upstreams.get(key), known)}


def _index_differences(
    given: StandIn, source: Source
) -> tuple[dict[str, str | None], dict[str, str | None]]:
    files = (f"{own}/index" for own in (given.folder, source.repository.own))
    old, new = (index_lines(source, file) for file in files)
    paths = {line.partition("\t")[2] for line in {*old} ^ {*new}}
    before, after = by_path(old, paths), by_path(new, paths)
    marks = "hs" if is_on(given.users.get("core.sparsecheckout")) else "hsS"
    for path in paths:
        was, now = before[path] or " ", after[path] or " "
        if not {"", ".", ".."}.isdisjoint(path.split("/")):
            raise GitError(f"the index has the path {path!r}")
        only_marked = was[1:] == now[1:] and "N" not in (was[0], now[0])
        if given.is_hidden(path):
            after[path] = before[path] if only_marked else after[path]
        elif only_marked or (now[0] in marks and now[0] != was[0]):
            raise GitError(f"it changed whether git skips {path}, which could hide edits")
    return before, after


def _change(
    given: StandIn, before: State, after: State, logs: reflogs.Logs, folder: str
) -> GitChange:
    """If `logs` cannot be used, one entry stands for all. `git switch -` needs the checkout."""
    texts = [text for line in logs.get(HEAD, ()) if (text := line.partition("\t")[2].strip())]
    texts = texts or ["remit"]
    checkouts = [text for text in texts if text.startswith("checkout: ")]
    name, email = (
        given.users.get(f"committer.{part}") or given.users.get(f"user.{part}") or default
        for part, default in (("name", "Remit"), ("email", "remit@localhost"))
    )
    reflog = Entries((checkouts or texts)[-1], texts[-1], name, email, logs)
    return GitChange(
        folder,
        os.urandom(8).hex(),
        given.repository,
        given.storage,
        before,
        after,
        reflog,
        given.lfs,
    )


def _take_lfs(left: Mapping[str, str | None], change: GitChange) -> None:
    for name, place in left.items():
        if not place or not _LARGE.fullmatch(name):
            continue
        real, new = (lfs.place(f, os.path.basename(name)) for f in (change.lfs, change.new_lfs))
        if not os.path.exists(real):
            os.makedirs(os.path.dirname(new), exist_ok=True)
            if not lfs.is_genuine(shutil.copyfile(place, new)):
                raise GitError(f"the LFS object {os.path.basename(name)} has another's content")


def _checked(given: StandIn, source: Source, change: GitChange) -> Reading:
    """Leave `source` with only checked objects, and pack those that the change needs."""
    tips, staged = _wanted(given, source, change)
    if wanted := tips | _blobs(staged):
        empty = Repository(given.repository.top, given.folder, given.folder)
        with opened(empty if change.begins else given.repository, given.storage) as real:
            real.borrow(*given.borrowed)
            left = source.pack(_new(given, source, change, wanted), into=f"{real.folder}/left")
            with open(f"{left}.pack", "rb") as pack:
                real.git("index-pack", change.checking, "--stdin", given=pack, **UNSYNCED)
            for file in glob(f"{real.objects}/pack/*"):
                shutil.move(file, f"{source.objects}/pack")
    source.borrow(*given.objects)
    # A false object could have misled the first look.
    tips, staged = _wanted(given, source, change)
    if wanted := tips | _blobs(staged):
        source.pack(_new(given, source, change, wanted), into=change.pack)
    return Reading(change, source, tips, staged)


def _wanted(given: StandIn, source: Source, change: GitChange) -> tuple[set[str], list[Content]]:
    """A commit that only a reflog names lands too, and so is judged like any other."""
    after, passed = change.after, reflogs.objects_in(change.reflog.logs)
    commits = source.commits((after.mentioned() | passed) - given.tips).keys()
    if odd := (after._replace(progress={}).mentioned() | passed) - given.tips - commits:
        raise GitError(f"a ref names {min(odd)}, which is not a commit")
    return {*commits}, _beyond(source, after.resolved(), list(after.contents()))


def _new(given: StandIn, source: Source, change: GitChange, wanted: set[str]) -> list[str]:
    """What `wanted` need, less withheld content: a pack must not have the note under its name."""
    needed = source.needed(wanted, given.tips, with_gaps=change.is_partial)
    stores = [each.store for each in (given, *given.beside)]
    hidden = (o for o in needed if any(os.path.exists(f"{s}/{o[:2]}/{o[2:]}") for s in stores))
    withheld = withheld_among(source, hidden)
    return [oid for oid in needed if oid not in withheld]


def _blobs(contents: list[Content]) -> set[str]:
    return {each.oid for each in contents if each.mode not in NO_BLOB}


def _beyond(source: Source, commit: str, contents: list[Content]) -> list[Content]:
    """Those of `contents` that differ from what `commit` has."""
    if not contents or not commit:
        return [each for each in contents if each.oid]
    paths = [each.path for each in contents] if len(contents) <= MOST_PATHS else []
    listed = source.git("ls-tree", "-r", "-z", commit, "--", *paths, GIT_LITERAL_PATHSPECS="1")
    rows = (line.split("\t", 1) for line in listed.split("\0")[:-1])
    held = {path: (header[:6], header.rpartition(" ")[2]) for header, path in rows}
    return [each for each in contents if held.get(each.path, (DELETED, "")) != each[1:]]
