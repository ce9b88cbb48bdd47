"""A patch in git's format as the files that it changes, for every face that shows one."""

import codecs
import io
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

ChangeKind: TypeAlias = Literal["added", "deleted", "modified", "renamed", "unparsed"]
LineKind: TypeAlias = Literal["hunk", "added", "removed", "same", "note"]
_LINE_KINDS: dict[str, LineKind] = {"+": "added", "-": "removed", " ": "same"}
_MODES = {"100644": "ordinary file", "100755": "executable", "120000": "symbolic link"}
_FILE_START = re.compile(r"^(?=diff --git )", re.MULTILINE)
# A name may itself hold " b/", so the line is split where its two halves name the same file.
_SAME_NAME = re.compile(r'diff --git ("?)a/(.+)\1 \1b/\2\1\n')
_RENAME = re.compile(r'^rename (?:from|to) ("?)(.+)\1$', re.MULTILINE)
_BINARY_SIZE = re.compile(r"^GIT binary patch\nliteral (\d{1,18})$", re.MULTILINE)
_NEW_BLOB_OR_OLD = re.compile(r"^index 0+\.\.(\w{40,})|^index (\w{40,})\.\.0+$", re.MULTILINE)
_HEADER_LINE = re.compile(
    r"(diff --git|index|(old|new|new file|deleted file) mode|rename (from|to)|similarity index) "
    r"|Binary files .* differ$"
)


class PatchLine(NamedTuple):
    """`text` has no sign and no final newline. `old` and `new` are its numbers on each side."""

    kind: LineKind
    text: str
    old: int | None = None
    new: int | None = None


@dataclass(frozen=True, slots=True)
class FileChange:
    """`raw` is this file's part of the patch, exactly. `old_path` is set for a rename.

    Text that is not understood is `unparsed`: it has no path, and all of it is in `lines`.
    """

    path: str
    kind: ChangeKind
    raw: str
    lines: tuple[PatchLine, ...] = ()
    old_path: str | None = None
    old_mode: str | None = None
    new_mode: str | None = None
    binary: bool = False

    @property
    def added(self) -> int:
        return sum(line.kind == "added" for line in self.lines)

    @property
    def removed(self) -> int:
        return sum(line.kind == "removed" for line in self.lines)

    @property
    def notes(self) -> list[str]:
        """What `lines` do not show, in words."""
        old, new = (mode and _MODES.get(mode, mode) for mode in (self.old_mode, self.new_mode))
        notes = []
        if old and new and old != new:
            notes.append(f"{old} → {new}")
        elif (mode := new or old) and mode != _MODES["100644"]:
            notes.append(mode)
        if self.binary:
            size = self.kind != "deleted" and _BINARY_SIZE.search(self.raw)
            notes.append(f"binary, {int(size[1]):,} bytes" if size else "binary")
        elif not self.lines and self.kind in ("added", "deleted"):
            notes.append("empty")
        elif not self.lines and self.kind == "renamed":
            notes.append("same content")
        return notes


def parse_patch(patch: str) -> list[FileChange]:
    """Never raises, and drops nothing. A file that moved unchanged becomes one rename."""
    return _with_renames([_parse_file(part) for part in _FILE_START.split(patch) if part])


def _parse_file(raw: str) -> FileChange:
    # unidiff would misread unusual names, so it is given the rest under a plain one.
    lines = io.StringIO(raw, newline="\n").readlines()
    first_hunk = next((n for n, line in enumerate(lines) if line.startswith("@@")), len(lines))
    header = [line for line in lines[1:first_hunk] if not line.startswith(("--- ", "+++ "))]
    paths = _paths(lines[0], "".join(header))
    try:
        files = PatchSet(["diff --git a/f b/f\n", *header, *lines[first_hunk:]])
    except UnidiffParseError:
        files = PatchSet([])
    if not paths or len(files) != 1 or not _is_understood(files[0], header, lines[first_hunk:]):
        shown = (PatchLine("note", line.removesuffix("\n")) for line in lines)
        return FileChange("", "unparsed", raw, tuple(shown))
    file, (old, new) = files[0], paths
    return FileChange(
        path=new,
        kind="renamed" if old != new else _kind(file),
        raw=raw,
        lines=tuple(_lines(file)),
        old_path=old if old != new else None,
        old_mode=file.source_mode,
        new_mode=file.target_mode,
        binary=file.is_binary_file,
    )


def _paths(first_line: str, header: str) -> list[str]:
    """The file's path before and after, or nothing."""
    same = _SAME_NAME.fullmatch(first_line)
    names = [same.groups()] * 2 if same else _RENAME.findall(header)
    try:
        paths = [_unescaped(name) if quote else name for quote, name in names]
    except UnicodeError:
        return []
    return paths if len(paths) == 2 else []


def _unescaped(name: str) -> str:
    """git writes a name's unusual bytes as C does."""
    raw = codecs.decode(name.encode(), "unicode_escape").encode("latin-1")
    return raw.decode(errors="surrogateescape")


def _is_understood(file: PatchedFile, header: list[str], body: list[str]) -> bool:
    """unidiff passes over lines that it does not know, and those must not go unseen."""
    if "GIT binary patch\n" in header:
        header = header[: header.index("GIT binary patch\n")]
    whole = sum(len(hunk) + 1 for hunk in file) == len(body)
    return whole and all(map(_HEADER_LINE.match, header))


def _kind(file: PatchedFile) -> ChangeKind:
    if file.source_file == "/dev/null":
        return "added"
    return "deleted" if file.target_file == "/dev/null" else "modified"


def _lines(file: PatchedFile) -> list[PatchLine]:
    lines = []
    for hunk in file:
        old = f"{hunk.source_start},{hunk.source_length}"
        new = f"{hunk.target_start},{hunk.target_length}"
        lines.append(PatchLine("hunk", f"@@ -{old} +{new} @@ {hunk.section_header}".rstrip(" ")))
        for line in hunk:
            kind, text = _LINE_KINDS.get(line.line_type, "note"), line.value.removesuffix("\n")
            text = text.strip() if kind == "note" else text
            lines.append(PatchLine(kind, text, line.source_line_no, line.target_line_no))
    return lines


def _with_renames(files: list[FileChange]) -> list[FileChange]:
    deleted: defaultdict[object, list[int]] = defaultdict(list)
    for index, file in enumerate(files):
        if file.kind == "deleted" and (content := _content(file)):
            deleted[content].append(index)
    changes = dict(enumerate(files))
    for index, file in enumerate(files):
        if file.kind == "added" and (sources := deleted.get(_content(file))):
            old = changes.pop(sources.pop())
            renamed = replace(file, kind="renamed", raw=old.raw + file.raw, lines=())
            changes[index] = replace(renamed, old_path=old.path, old_mode=old.old_mode)
    return list(changes.values())


def _content(file: FileChange) -> object:
    """Equal for a deleted and an added file that hold the same. Falsy if that cannot be told."""
    if file.binary:
        blob = _NEW_BLOB_OR_OLD.search(file.raw)
        return blob and (blob[1] or blob[2])
    is_link = "120000" in (file.old_mode, file.new_mode)
    return not is_link and tuple((line.kind == "note", line.text) for line in file.lines[1:])
