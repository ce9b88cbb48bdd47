"""Opening a copy of the first format: all of the workspace, beside the files as they once were."""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from remit.fs.folders import remove_tree
from remit.fs.nodes import mover
from remit.policy.builtins import WRITERS
from remit.policy.decision import Policy
from remit.policy.paths import GIT, PROTECTED_NAMES
from remit.policy.patterns import fold
from remit.policy.secrets import is_secret
from remit.workspace.changes import content_id
from remit.workspace.git.run import GitError, git
from remit.workspace.stage.copies import SUFFIX, Copy
from remit.workspace.stage.editing import Editor
from remit.workspace.stage.layers import mode_of, names_in

_BASELINE = ".baseline"


def migrate(folder: str) -> None:
    """Bring each copy in a run's `folder` to today's format. The old one goes last."""
    for name in names_in(folder):
        baseline = f"{folder}/{name}"
        old = baseline.removesuffix(_BASELINE)
        if old != baseline and os.path.exists(f"{baseline}/litter.json"):
            if os.path.isdir(old) and not os.path.isdir(old + SUFFIX):
                _convert(old, baseline)
            remove_tree(old)
            remove_tree(baseline)


def _convert(old: str, baseline: str) -> None:
    with open(f"{baseline}/litter.json") as file:
        workspace, made = json.load(file)[0], os.fstat(file.fileno()).st_mtime_ns
    before, after = set(_files(f"{baseline}/files")), set(_files(old))
    with Copy.making(old + SUFFIX, workspace) as copy, mover() as moving:
        editor, changed = Editor(copy.layer, moving), []
        for name in [*sorted(before - after), *sorted(after)]:
            was, now, path = f"{baseline}/files/{name}", f"{old}/{name}", f"{workspace}/{name}"
            if name in before:
                if content_id(was) == content_id(now):
                    continue
                moving.copy(was, original := f"{copy.folder}/original")
                editor.remember(path, original, folder=False)
            elif mode_of(path) and os.lstat(now).st_mtime_ns <= made:
                continue
            if name in after:
                editor.put(path, now, move=False)
            changed.append(name)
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
            copy.keep_text(patch)
    copy.note(unjudged=None)


def _is_patch_of(copy: Copy, patch: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="remit-patch-") as temp:
        tree = f"{os.path.realpath(temp)}/tree"
        shutil.copytree(copy.layer.before, tree, symlinks=True)
        wanted = {name: content_id(f"{tree}/{name}") for name in _files(tree)}
        for path, source, _ in copy.changes():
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
