"""Building the small git folder that commands get in place of one real `.git`."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Sequence
from functools import cache
from hashlib import sha256

from remit.core.repository import Repository
from remit.policy.paths import PathPolicy
from remit.policy.patterns import below
from remit.policy.secrets import SECRETS
from remit.workspace.git import settings
from remit.workspace.git.sorting import Sorter
from remit.workspace.git.source import SUBMODULE, Entry, Source, content_of, put
from remit.workspace.git.store import Store

# A mirror's files keep their size and time, but not their inode.
_FIXED = [("core.bare", "false"), ("core.checkstat", "minimal"), ("core.trustctime", "false")]
_SPARSE = [("core.sparsecheckout", "true"), ("sparse.expectfilesoutsideofpatterns", "true")]
_FOLDERS = ("refs/heads", "refs/tags", "hooks", "objects/pack")


def store_folder(repository: Repository, tops: Sequence[str], reading: PathPolicy) -> str:
    """Agents whose rules judge alike share a store."""
    places = reading.places
    rules = (reading.allow, reading.ask, reading.deny, reading.within)
    scopes = [[rule.scope for rule in each] for each in rules]
    judged = [repository, tops, scopes, places.workspace, places.home, places.projects, SECRETS]
    key = sha256(json.dumps(judged).encode()).hexdigest()[:24]
    return f"{os.path.realpath(places.state)}/git/{key}"


def build(repository: Repository, tops: Sequence[str], reading: PathPolicy, target: str) -> bool:
    """Fill the folder `target`, and bring the store that it refers to up to date.

    False for a repository around the workspace that tracks nothing in it, as one of dotfiles.
    """
    folder = store_folder(repository, tops, reading)
    os.makedirs(reading.places.state, 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    with open(f"{folder}/lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(scratch := f"{folder}/source", ignore_errors=True)
        try:
            own = settings.own_settings(repository)
            source = Source(repository, own, scratch)
            inside = "/".join(below(reading.places.workspace, repository.top) or ())
            if inside and not source.git("ls-files", "--", f":(literal){inside}/"):
                return False
            sorter = Sorter(reading, tops, lambda oid: source.git("cat-file", "blob", oid.decode()))
            store, refs = Store(folder, source, sorter), source.refs()
            store.update(refs.tips)
            for name, content in refs.files.items():
                put(f"{target}/{name}", content)
            put(f"{target}/objects/info/alternates", os.fsencode(f"{store.objects}\n"))
            # A name that once held a key may hold a public certificate now.
            sorter.hidden -= {n for n in sorter.hidden if n[-1] != "/" and sorter.is_visible(n)}
            _fill_index(source, store, sorter, inside, target)
            _fill_settings(repository, own, reading.places.home, inside, sorter.hidden, target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return True


def _fill_index(source: Source, store: Store, sorter: Sorter, inside: str, target: str) -> None:
    """To git, a tracked file that is not there looks deleted, unless the index says to skip it."""

    @cache
    def skipped(name: str) -> bool:
        folder = os.path.dirname(name.removesuffix("/"))
        return name in sorter.hidden or (bool(folder) and skipped(f"{folder}/"))

    def is_absent(entry: Entry) -> bool:
        name = os.fsdecode(entry.path)
        return skipped(name) or bool(inside and not below(name, inside))

    entries = source.entries() if inside or sorter.hidden or store.closed else []
    if not os.path.exists(source.index):
        return
    status = os.stat(source.index)
    absent = b"".join(e.path + b"\0" for e in entries if e.stage == b"0" and is_absent(e))
    if absent or any(
        name.startswith("sharedindex.") for name in os.listdir(f"{source.folder}/own")
    ):
        options = ("--no-split-index", "--skip-worktree", "-z", "--stdin")
        source.git("update-index", *options, given=absent)
    shutil.copyfile(source.index, f"{target}/index")
    # Git trusts an entry only if it is older than the index.
    os.utime(f"{target}/index", ns=(status.st_atime_ns, status.st_mtime_ns))
    # A file that the agent can read anyway keeps its content, even if a hidden one had the same.
    twins = (e for e in entries if e.oid in store.closed and e.mode != SUBMODULE)
    if readable := {e.oid for e in twins if sorter.is_visible(os.fsdecode(e.path))}:
        store.pack(readable, f"{target}/objects")


def _fill_settings(
    repository: Repository,
    own: settings.Settings,
    home: str,
    inside: str,
    hidden: set[str],
    target: str,
) -> None:
    for name in _FOLDERS:
        os.makedirs(f"{target}/{name}", exist_ok=True)
    users = settings.users_settings(home)
    ignores = (settings.users_ignore_file(home, users), f"{repository.shared}/info/exclude")
    put(f"{target}/info/exclude", b"\n".join(map(content_of, ignores)))
    for folder, name in (
        *((repository.shared, name) for name in ("shallow", "info/attributes")),
        *((repository.own, name) for name in ("MERGE_MSG", "MERGE_MODE")),
    ):
        if content := content_of(f"{folder}/{name}"):
            put(f"{target}/{name}", content)
    kept = [*settings.formats(own, "objectformat"), *settings.harmless([*users, *own]), *_FIXED]
    # In a sparse checkout, git writes no file outside the patterns, whichever commit it visits.
    shown = os.fsencode(f"/{_literal(inside)}/\n") if inside else b""
    if not inside and dict(own).get("core.sparsecheckout") == "true":
        shown = content_of(f"{repository.own}/info/sparse-checkout") + b"\n"
    if shown or hidden:
        left_out = os.fsencode("".join(f"!/{_literal(name)}\n" for name in sorted(hidden)))
        put(f"{target}/info/sparse-checkout", (shown or b"/*\n") + left_out)
        kept += _SPARSE
    settings.write_settings(f"{target}/config", kept)


def _literal(name: str) -> str:
    return re.sub(r"[*?\[\\ ]", r"\\\g<0>", name).replace("\n", "?")
