"""What lands of a repository, as flat values that can be compared, swapped and reversed."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob
from typing import NamedTuple

from remit.workspace.git.run import GitError, lines
from remit.workspace.git.source import DELETED, Content, Source, content_of, put

HEAD, STASH, SYMBOLIC, BRANCHES = "HEAD", "refs/stash", "ref: ", "refs/heads/"
REMOTES = "refs/remotes/"
# On a private copy, the user's own branches appear below this name, as in `git log user/main`.
USERS = "refs/user/"
REBASED = "rebase-merge/head-name"
BRANCH = re.compile(rf"{BRANCHES}(?!.*\.\.)[^\x00-\x20~^:?*[\\]+")
MARKS = ("ORIG_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD")
# Git overwrites these all the time, so someone else's value there is no conflict.
PASSING = ("ORIG_HEAD", "FETCH_HEAD")
# The files of an unfinished merge, rebase, cherry-pick or bisection. Patches are not among them,
# since they hold the content of files. Of `git am`, there is only the sign that it is under way.
PROGRESS = re.compile(
    r"MERGE_(HEAD|MSG|MODE|AUTOSTASH)|SQUASH_MSG|FETCH_HEAD|BISECT_(?!RUN|HEAD)[A-Z_]+"
    r"|(rebase-merge|sequencer)/(?!patch$)[a-z][\w.-]*|rebase-apply/(next|last|applying|rebasing)"
)
# In the index: `H` is a plain entry, `M` a conflict, `S` is skipped, and lower case is assumed to
# be unchanged. `N` is Remit's own tag for what `git add -N` makes.
SKIPPED, INTENDED = "S", "N"
EMPTY_FILE = {
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
}
_PER_WORKTREE = ("refs/bisect/", "refs/rewritten/", "refs/worktree/")
_OID = re.compile(r"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")


def is_shared(ref: str) -> bool:
    """Whether all worktrees of a repository have it in common."""
    return ref.startswith("refs/") and not ref.startswith(_PER_WORKTREE)


class Entry(NamedTuple):
    """A file of the index. `stage` is not 0 while it has a conflict."""

    tag: str
    mode: str
    oid: str
    stage: str
    path: str


class State(NamedTuple):
    """Each part maps names to text. None stands for a name that is absent.

    `refs` has HEAD and the marks, each with an object or `ref: ` and a name; the stash has a line
    for each entry, oldest first. `indexed` has a line for each stage of a path. `progress` has the
    content of files. `upstreams` has the settings of remotes and upstreams.
    """

    refs: Mapping[str, str | None]
    indexed: Mapping[str, str | None]
    progress: Mapping[str, str | None]
    upstreams: Mapping[str, str | None]

    def after(self, later: Iterable["State"]) -> "State":
        parts = [dict(part) for part in self]
        for state in later:
            for part, new in zip(parts, state, strict=True):
                part.update(new)
        return State(*parts)

    def shared(self) -> "State":
        """The part that the repository's other worktrees have too."""
        return State({n: v for n, v in self.refs.items() if is_shared(n)}, {}, {}, self.upstreams)

    def resolved(self, name: str = HEAD) -> str:
        """The object that a ref leads to, or nothing for a branch with no commit yet."""
        return self.refs.get(self.followed(name)) or ""

    def followed(self, name: str = HEAD) -> str:
        """The ref at the end of the symbolic ones. Git follows five."""
        for _ in range(5):
            if (value := self.refs.get(name) or "").startswith(SYMBOLIC):
                name = value.removeprefix(SYMBOLIC)
        return name

    def logged(self) -> list[str]:
        """The refs whose reflogs count. `git pull --rebase` goes by those of remote branches."""
        direct = (n for n, value in self.refs.items() if value and not value.startswith(SYMBOLIC))
        names = [name for name in direct if name.startswith((BRANCHES, REMOTES))]
        return [*names, HEAD] if self.resolved() else names

    def stashes(self) -> list[str]:
        return (self.refs.get(STASH) or "").split("\n")[:-1]

    def entries(self) -> Iterator[Entry]:
        for path, value in self.indexed.items():
            yield from (Entry._make([*line.split(), path]) for line in (value or "").splitlines())

    def contents(self) -> Iterator[Content]:
        yield from (Content(each.path, each.mode, each.oid) for each in self.entries())
        yield from (Content(path, DELETED, "") for path, value in self.indexed.items() if not value)

    def mentioned(self) -> set[str]:
        """The names of objects in its refs and progress. Not all of the latter need exist."""
        values = (value for name, value in self.refs.items() if value and name != STASH)
        named = {value for value in values if not value.startswith(SYMBOLIC)}
        named.update(line.partition(" ")[0] for line in self.stashes())
        return named.union(*(_OID.findall(text or "") for text in self.progress.values()))


def read_state(source: Source) -> State:
    """Its refs and progress."""
    listed = source.git("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
    rows = (line.split(" ") for line in listed.split("\n")[:-1])
    refs: dict[str, str | None] = {name: SYMBOLIC + to if to else oid for name, oid, to in rows}
    refs[HEAD] = head_in(source, own := source.repository.own)
    refs |= source.look_up(m for m in MARKS if source.has_reftable or os.path.exists(f"{own}/{m}"))
    if STASH in refs:
        refs[STASH] = "".join(reflogs(source, [STASH]).get(STASH, ())) or None
    names = (name for pattern in ("[A-Z]*", "[rs]e[bq]*/*") for name in glob(pattern, root_dir=own))
    progress = {n: os.fsdecode(content_of(f"{own}/{n}")) for n in names if PROGRESS.fullmatch(n)}
    return State(refs, {}, progress, {})


def head_in(source: Source, own: str) -> str:
    """The HEAD of the work tree whose git folder is `own`."""
    if not source.has_reftable:
        return os.fsdecode(content_of(f"{own}/HEAD", 4096)).strip()
    with suppress(GitError):
        return SYMBOLIC + source.git("symbolic-ref", HEAD, GIT_DIR=own).strip()
    return source.git("rev-parse", HEAD, GIT_DIR=own).strip()


def reflogs(source: Source, names: Collection[str]) -> dict[str, list[str]]:
    """Oldest first. A line is as git stores it, without the former object at its start."""
    shape = ("--date=raw", "--format=%H%x00%gD%x00%gn <%ge>%x00%gs")
    listed = (
        source.git("log", "--walk-reflogs", *shape, "--stdin", given=lines(names)) if names else ""
    )
    found: dict[str, list[str]] = {}
    for line in filter(None, reversed(listed.split("\n"))):
        oid, selector, who, text = line.split("\0")
        name, _, when = selector[:-1].partition("@{")
        found.setdefault(name, []).append(f"{oid} {who} {when}\t{text}\n")
    return found


def index_lines(source: Source, file: str | None = None) -> list[str]:
    """Git rewrites the index file whenever it looks at the work tree, but these stay the same."""
    file = file or source.variables["GIT_INDEX_FILE"]
    listed = source.git("ls-files", "--stage", "-v", "-z", GIT_INDEX_FILE=file).split("\0")[:-1]
    # Only the later versions of the file can hold what `git add -N` makes.
    if content_of(file, 8)[-1:] in (b"", b"\2"):
        return listed
    asked = ("--cached", "--ita-invisible-in-index", "--name-only", "-z", source.empty_tree)
    added = set(source.git("diff-index", *asked, GIT_INDEX_FILE=file).split("\0"))
    return [line if line.partition("\t")[2] in added else INTENDED + line[1:] for line in listed]


def by_path(listed: Iterable[str], paths: Iterable[str]) -> dict[str, str | None]:
    """What `index_lines` holds for each of `paths`."""
    found: dict[str, str | None] = dict.fromkeys(paths)
    for line in listed:
        header, _, path = line.partition("\t")
        if path in found:
            found[path] = f"{found[path] or ''}{header}\n"
    return found


def write_index(source: Source, state: State) -> None:
    """Put the entries of `state` into the source's index, in place of those with their paths."""
    entries, gone = list(state.entries()), "0" * len(source.empty_tree)
    given = [f"0 {gone} 0\t{path}" for path in state.indexed]
    given += (f"{e.mode} {e.oid} {e.stage}\t{e.path}" for e in entries if e.tag != INTENDED)
    source.git("update-index", "--no-split-index", "-z", "--index-info", given=lines(given, "\0"))
    for option, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
        if paths := [each.path for each in entries if each.tag in tags]:
            source.git("update-index", option, "-z", "--stdin", given=lines(paths, "\0"))
    # Only `git add` can make these, and only of a file that is there.
    if intended := [each for each in entries if each.tag == INTENDED]:
        for each in intended:
            put(file := f"{source.folder}/empty/{each.path}", b"")
            os.chmod(file, int(each.mode, 8) & 0o777)
        options = ("--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul")
        names = lines((each.path for each in intended), "\0")
        source.git("add", *options, given=names, GIT_LITERAL_PATHSPECS="1")
