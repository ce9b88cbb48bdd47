"""Patches in git's format, made by git in a repository of its own that holds nothing else.

No setting, attribute file or hook of the user's or of an agent's has a say in what is shown.
"""

import json
import os
import re
import stat
from collections.abc import Iterable
from typing import NamedTuple

from remit.fs.nodes import Cursor
from remit.workspace.changes.values import ChangeError

MOST_BYTES = 16 << 20
_MOST_NAMED = 200
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_GLOB_CHARACTER = re.compile(r"[*?\[\\]")
# The repository lasts for one patch, so its objects stay in one plain pack, which is never synced.
_SETTINGS = b"""
[core]
bare = true
protectNTFS = false
protectHFS = false
fsync = none
[pack]
compression = 0
[fastimport]
unpackLimit = 0
"""
_DIFF = ("diff-tree", "-r", "--patch", "--binary", "--find-renames", "old", "new")


class Blob(NamedTuple):
    """A file's content or a link's target, with the mode that git gives it."""

    mode: bytes
    content: bytes


def render(
    files: Iterable[tuple[str, str | bytes | None, str | bytes | None]],
    most_bytes: int = MOST_BYTES,
) -> str:
    """The patch for each (relative name, path of the old node, path of the new node).

    Bytes in place of a path are the content of an ordinary file. A folder counts as nothing.
    The text is valid UTF-8, because any other content is binary in it.
    """
    old: dict[str, Blob] = {}
    new: dict[str, Blob] = {}
    left = most_bytes
    with Cursor() as old_side, Cursor() as new_side:
        for name, old_path, new_path in files:
            for tree, cursor, path in ((old, old_side, old_path), (new, new_side, new_path)):
                try:
                    blob = _blob(cursor, path, left) if path is not None else None
                except OSError as error:
                    raise ChangeError(f"cannot make the patch: {name}: {error.strerror}") from None
                if blob:
                    tree[name], left = blob, left - len(blob.content)
                if left < 0:
                    raise ChangeError(
                        f"the patch is past its limit of {most_bytes >> 20} MiB of changed files, "
                        f"at {name!r}; remove what does not belong in it"
                    )
    return "" if old == new else _compared(old, new)


def left_out(heading: str, names: Iterable[str]) -> str:
    """The lines that open a patch, and name what it does not show. `git apply` skips them."""
    ordered = sorted(set(names))
    if not ordered:
        return ""
    lines = [name if name.isprintable() else json.dumps(name) for name in ordered[:_MOST_NAMED]]
    if more := len(ordered) - len(lines):
        lines.append(f"and {more:,} more")
    return f"# {heading}:\n" + "".join(f"#   {line}\n" for line in lines)


def joined(files: str, recorded: str) -> str:
    """A patch of `files`, and one of what git has `recorded`. A change in both is shown once."""

    def parts(patch: str) -> list[tuple[str, str]]:
        found = re.split(r"(?m)^(?=diff --)", patch)
        return [(part, re.sub(r"(?m)^index .*\n", "", part)) for part in found]

    shown = {change for _, change in parts(files)}
    others = "".join(part for part, change in parts(recorded) if change not in shown)
    same = (part for part, change in parts(recorded) if part and change in shown)
    names = (part.partition("\n")[0].removeprefix("diff --git ") for part in same)
    return left_out("Git records these as they are shown", names) + files + others


def _blob(cursor: Cursor, path: str | bytes, most: int) -> Blob | None:
    if isinstance(path, bytes):
        return Blob(b"100644", path)
    status = cursor.status(path)
    if status and stat.S_ISLNK(status.st_mode):
        return Blob(b"120000", os.fsencode(cursor.target(path)))
    if not (status and stat.S_ISREG(status.st_mode)):
        return None
    with cursor.open(path) as file:
        content = file.read(min(status.st_size, most + 1))
    return Blob(b"100755" if status.st_mode & stat.S_IXUSR else b"100644", content)


def _compared(old: dict[str, Blob], new: dict[str, Blob]) -> str:
    import tempfile

    binary = {name for tree in (old, new) for name, blob in tree.items() if _is_binary(blob)}
    patterns = (_quoted("/" + _GLOB_CHARACTER.sub(r"\\\g<0>", name)) for name in binary)
    with tempfile.TemporaryDirectory(prefix="remit-patch-") as repository:
        for folder in ("objects", "refs", "info"):
            os.mkdir(f"{repository}/{folder}")
        for name, content in (
            ("HEAD", b"ref: refs/heads/none\n"),
            ("config", _SETTINGS),
            ("info/attributes", b"".join(pattern + b" binary\n" for pattern in patterns)),
        ):
            with open(f"{repository}/{name}", "wb") as file:
                file.write(content)
        commits = _commit(b"old", old) + _commit(b"new", new)
        _git(repository, "fast-import", "--quiet", stdin=commits)
        return _git(repository, *_DIFF).decode(errors="replace")


def _is_binary(blob: Blob) -> bool:
    try:
        return "\0" in blob.content.decode()
    except UnicodeDecodeError:
        return True


def _commit(branch: bytes, tree: dict[str, Blob]) -> bytes:
    parts = [b"commit refs/heads/%s\ncommitter remit <> 0 +0000\ndata 0\n" % branch]
    for name, (mode, content) in tree.items():
        parts += [
            b"M %s inline %s\ndata %d\n" % (mode, _quoted(name), len(content)),
            content,
            b"\n",
        ]
    return b"".join(parts)


def _quoted(name: str) -> bytes:
    return b'"%s"' % _NEEDS_ESCAPE.sub(lambda match: b"\\%03o" % match[0][0], os.fsencode(name))


def _git(repository: str, *arguments: str, stdin: bytes = b"") -> bytes:
    from remit.workspace.git.run import GitError, git

    try:
        return git(repository, *arguments, given=stdin, GIT_DIR=repository, GIT_ATTR_NOSYSTEM="1")
    except (GitError, OSError) as error:
        raise ChangeError(f"cannot make the patch: {error}") from None
