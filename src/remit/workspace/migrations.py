"""Bringing what earlier releases left in the state folder to today's form. Nothing here enforces.

Whatever opens a run's copies or stages calls `upgrade` first. Each step can be cut short and rerun.
"""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from remit.fs.folders import remove_tree
from remit.fs.nodes import Cursor, content_id
from remit.policy.builtins import WRITERS
from remit.policy.decision import Policy
from remit.policy.paths import GIT, PROTECTED_NAMES
from remit.policy.patterns import below, fold
from remit.policy.secrets import is_secret
from remit.workspace.changes import Change, Store
from remit.workspace.changes.records import Version, holds
from remit.workspace.changes.store import LITTER
from remit.workspace.git.run import GitError, git
from remit.workspace.stage.copies import SUFFIX, Copy, copies_of
from remit.workspace.stage.layers import mode_of, names_in
from remit.workspace.stage.pending import Pending

_BASELINE = ".baseline"


def upgrade(state: str, run: str) -> list[Copy]:
    """The run's copies, once they and all else that it stored are in today's form. This blocks."""
    store, state = Store(state), os.path.realpath(state)
    if os.path.exists(f"{store.root}/.scratch"):
        with store.locked():
            _take_back_unfinished(store.root)
    for name in names_in(folder := f"{state}/copies/{run}"):
        if name.endswith(_BASELINE) and os.path.exists(f"{folder}/{name}/litter.json"):
            _replace_whole_copy(f"{folder}/{name}")
    copies = copies_of(state, run)
    for copy in copies:
        if os.path.exists(f"{copy.folder}/incoming"):
            _complete_incoming(store, copy)
    for stage in names_in(stages := f"{state}/stages/{run}"):
        for name in names_in(held := f"{stages}/{stage}/held"):
            if os.path.exists(f"{held}/{name}/held.json"):
                _convert_held(store, Pending(f"{held}/{name}"), copies)
    return copies


def _take_back_unfinished(root: str) -> None:
    """Version 0.2 was killed while it applied changes. Its steps had a `ready` and an `aside`."""
    pending, is_whole = f"{root}/.pending", True
    with suppress(OSError, ValueError), open(f"{pending}/record.json") as file, Cursor() as real:
        for _, path, old, new, ready, aside, _ in reversed(json.load(file)["steps"]):
            tree = {name: Version(*version) for name, version in new.items()}
            try:
                if not ready and mode_of(path) == new[""][0]:
                    real.chmod(path, old[""][0])
                if ready and new and not mode_of(ready) and mode_of(path):
                    if not holds(real, path, tree):
                        raise FileExistsError
                    os.rename(path, ready)
                if ready and old and mode_of(aside) and not mode_of(path):
                    os.rename(aside, path)
            except OSError:
                is_whole = False
    with suppress(OSError, ValueError), open(f"{root}/.scratch/outside") as file:
        for slot in json.load(file):
            remove_tree(f"{slot}.new")
            remove_tree(f"{slot}.old")
    for folder in (pending, f"{root}/.scratch"):
        with suppress(FileNotFoundError):
            os.rename(folder, f"{root}/{LITTER if is_whole else '.damaged-'}{os.urandom(4).hex()}")


def _complete_incoming(store: Store, copy: Copy) -> None:
    """Version 0.2 was killed while it changed a copy. The changes count once they are listed."""
    incoming, changes, befores = f"{copy.folder}/incoming", [], {}
    with store.locked(), suppress(FileNotFoundError), open(f"{incoming}/steps.json") as file:
        for number, (path, has_source) in enumerate(json.load(file)):
            if (mode := mode_of(source := f"{incoming}/{number}")) or not has_source:
                changes.append(Change(path, source if has_source else None, None, mode))
                befores[path] = _first_of(path, copy.layer.former(path), f"{source}.before")
        store.commit("", (), copy.edits(changes, original=lambda change: befores[change.path]))
    remove_tree(incoming)


def _convert_held(store: Store, held: Pending, copies: Sequence[Copy]) -> None:
    """Version 0.2 kept numbered files, and only a digest of what each path held before."""

    def original(change: Change) -> Change | None:
        path, layers = change.path, (c.layer for c in copies if below(change.path, c.workspace))
        places = (path, *(layer.file(path) for layer in layers))
        found = _first_of(path, *(each for each in places if content_id(each) == change.expected))
        overtaken = Change(path, b"This file changed while it waited.\n", None, stat.S_IFREG)
        return (found or overtaken) if change.expected else None

    with store.locked(), suppress(FileNotFoundError), open(f"{held.folder}/held.json") as file:
        facts, since = json.load(file), os.fstat(file.fileno()).st_mtime_ns
        listed = ((path, n and f"{held.folder}/{n}", was) for path, n, was in facts["changes"])
        changes = [Change(path, new, was, mode_of(new) if new else 0) for path, new, was in listed]
        store.commit("", (), held.edits(changes, original=original))
        held.note(gated=facts["gated"], patch=facts["patch"], since=since)
        os.unlink(file.name)


def _first_of(path: str, *places: str) -> Change | None:
    return next((Change(path, each, None, mode_of(each)) for each in places if mode_of(each)), None)


def _replace_whole_copy(baseline: str) -> None:
    """Version 0.1 copied all of the workspace, and kept the files as they once were beside it."""
    old = baseline.removesuffix(_BASELINE)
    if os.path.isdir(old) and not os.path.isdir(old + SUFFIX):
        _convert(old, baseline)
    remove_tree(old)
    remove_tree(baseline)


def _convert(old: str, baseline: str) -> None:
    with open(f"{baseline}/litter.json") as file:
        workspace, made = json.load(file)[0], os.fstat(file.fileno()).st_mtime_ns
    before, after = set(_files(f"{baseline}/files")), set(_files(old))
    changed, changes, befores = [], [], {}
    for name in [*sorted(before - after), *sorted(after)]:
        was, now, path = f"{baseline}/files/{name}", f"{old}/{name}", f"{workspace}/{name}"
        if name in before and content_id(was) == content_id(now):
            continue
        if name not in before and mode_of(path) and os.lstat(now).st_mtime_ns <= made:
            continue
        changed.append(name)
        changes.append(
            Change(path, now, None, mode_of(now)) if name in after else Change(path, None, None)
        )
        befores[path] = _first_of(path, was) if name in before else None
    store = Store(old.rsplit("/", 3)[0])
    with Copy.making(old + SUFFIX, workspace) as copy, store.locked():
        store.commit("", (), copy.edits(changes, original=lambda change: befores[change.path]))
        # That format let commands add files beyond their grant. `judge` sorts out the rest.
        copy.note(unjudged=changed, withheld=list(filter(_is_never_written, changed)))


def _is_never_written(name: str) -> bool:
    return any(fold(part) in PROTECTED_NAMES or is_secret(part) for part in name.split("/"))


def judge(copy: Copy, owner: Policy, delegates: Sequence[Policy], approved: Sequence[str]) -> None:
    """Withhold what was beyond the grant, and keep the text of a patch that waits for approval."""
    if (names := copy.facts().get("unjudged")) is None:
        return
    writers = [owner] if owner.grant.rules_for(*WRITERS) else delegates
    scopes = [writer.writable._replace(ask=()) for writer in writers]
    withheld = [n for n in names if not any(s.allows(f"{copy.workspace}/{n}") for s in scopes)]
    copy.note(withheld=withheld)
    for patch in approved:
        if _is_patch_of(copy, patch):
            copy.note(approved={copy.fingerprint(copy.changes()): patch})
    copy.note(unjudged=None)


def _is_patch_of(copy: Copy, patch: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="remit-patch-") as temp:
        tree = f"{os.path.realpath(temp)}/tree"
        shutil.copytree(copy.layer.before, tree, symlinks=True)
        wanted = {name: content_id(f"{tree}/{name}") for name in _files(tree)}
        for path, source, *_ in copy.changes():
            wanted[os.path.relpath(path, copy.workspace)] = (
                content_id(str(source)) if source else None
            )
        with suppress(GitError):
            git(tree, "apply", given=patch.encode(), GIT_DIR=os.devnull)
            found = {name: content_id(f"{tree}/{name}") for name in _files(tree)}
            return found == {n: is_ for n, is_ in wanted.items() if is_ not in (None, "folder")}
    return False


def _files(top: str, prefix: str = "") -> Iterator[str]:
    for name in names_in(f"{top}/{prefix}"):
        mode = mode_of(f"{top}/{prefix}{name}")
        if stat.S_ISDIR(mode) and name != GIT:
            yield from _files(top, f"{prefix}{name}/")
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            yield prefix + name
