"""Making a change in the real repository with git's plumbing, and taking it back after a kill.

No hook or filter runs, as git never reads the repository's settings here. The index stays locked
throughout, which keeps the user's own commits and checkouts out.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from glob import glob
from itertools import takewhile

from remit.fs.folders import remove_tree
from remit.workspace.git import founding, lfs, reflogs
from remit.workspace.git.change import GitChange, as_seen_from
from remit.workspace.git.locks import (
    NEW_INDEX,
    has_finished,
    holds_index,
    index_locked,
    mark_of,
    remove_stale_locks,
    under_way,
)
from remit.workspace.git.overtaking import all_taken, descends, has_caught_up
from remit.workspace.git.owners import for_its_owner
from remit.workspace.git.remotes import REMOTE
from remit.workspace.git.run import GitError, lines
from remit.workspace.git.settings import in_file
from remit.workspace.git.source import NO_BLOB, SUBMODULE, Source, content_of, opened, put
from remit.workspace.git.state import (
    BRANCHES,
    HEAD,
    MARKS,
    PASSING,
    STASH,
    SYMBOLIC,
    State,
    by_path,
    head_in,
    index_lines,
    read_state,
    write_index,
)

# As in git, a few objects are stored loose, and many stay a pack.
_MOST_LOOSE = 100
_REFRESH = ("-q", "--unmerged", "--ignore-missing", "--ignore-submodules", "--refresh")


def obstacle(change: GitChange, earlier: Sequence[GitChange] = ()) -> str | None:
    """Why `change` could not land now, once those of `earlier` for its repository had."""
    own = as_seen_from(change.repository, earlier)
    if change.begins:
        return None if own and own[-1].ends else founding.obstacle(change)
    states = [each.after for each in own]
    for copy in (each.restores for each in own if each.restores):
        change = change._replace(repository=change.repository._replace(own=copy, shared=copy))
    try:
        with opened(change.repository, change.storage) as source:
            source.copy_index()
            if change.taken and not descends(source, read_state(source).resolved(), change.taken):
                return f"someone else has taken {change.taken[:7]} off their branch meanwhile"
            return _obstacle(source, change, _present(source, change).after(states))
    except GitError as error:
        return str(error)


def check(folders: Sequence[str], earlier: Sequence[str]) -> None:
    """Raise unless the changes in `folders` could land after those in `earlier`."""
    changes = [*map(GitChange.load, (*earlier, *folders))]
    for at in range(len(earlier), len(changes)):
        if why := obstacle(changes[at], changes[:at]):
            raise GitError(f"git: {why}")


def fast_forward(changes: Sequence[GitChange]) -> GitChange | None:
    """The last of a copy's `changes`, made to do the work of all from where the user is now.

    There is none unless the user has only moved their branch, and the copy's has caught up.
    """
    if len({each.repository for each in changes}) != 1 or any(c.begins or c.ends for c in changes):
        return None
    none, last = State({}, {}, {}, {}), changes[-1]
    first = none.after(each.before for each in reversed(changes))
    whole = last._replace(before=first, after=none.after(each.after for each in changes))
    with suppress(GitError), opened(last.repository, last.storage) as source:
        source.copy_index()
        source.borrow(f"{last.repository.shared}/objects", *(each.objects for each in changes))
        present, branch = _present(source, whole), first.followed()
        base, tip, own = first.resolved(), present.resolved(), whole.after.resolved()
        # A copy that has only worked on another branch leaves the user's where it is.
        moved = whole.after.resolved(branch)
        moved = tip if moved == base else moved
        if set(taken := all_taken(changes)) == {tip}:
            return None
        if not all(has_caught_up(source, commit, taken, tip) for commit in {own, moved}):
            return None
        # What the user has staged is theirs alone, while their commit accounts for other entries.
        staged = {each.path for each in source.staged(tip)}
        staged.update(each.path for each in present.entries() if each.tag != "H")
        indexed = {name: present.indexed[name] for name in first.indexed if name not in staged}
        # `--autostash` unstages their work. It stays staged, unless the copy has its own there.
        write_index(source, whole.after)
        theirs = staged - {each.path for commit in (tip, own) for each in source.staged(commit)}
        theirs -= {each.path for each in whole.after.entries() if each.tag != "H"}
        kept = {name: present.indexed[name] for name in first.indexed if name in theirs}
        whole = whole._replace(
            before=first.after([State({branch: tip}, indexed | kept, {}, {})]),
            after=whole.after.after([State({branch: moved}, kept, {}, {})]),
            reflog=last.reflog.only("remit apply"),
        )
        if HEAD not in (branch, whole.after.followed()) and not _obstacle(source, whole, present):
            return whole
    return None


def land_all(folders: Sequence[str]) -> None:
    """If this raises or is killed, `take_all_back` leaves each repository as it was."""
    for folder in folders:
        change = GitChange.load(folder)
        with for_its_owner(change.repository):
            _land(change)


def refresh(folders: Sequence[str]) -> None:
    """Have each index that landed note its files' new inodes, or git takes them for changed."""
    for change in (each for each in map(GitChange.load, folders) if each.after.indexed):
        top, own, _ = repository = change.repository
        # The user's own git may hold the lock, and the repository may be gone.
        with (
            suppress(GitError, OSError),
            opened(repository, change.storage) as source,
            for_its_owner(repository),
        ):
            source.git("update-index", *_REFRESH, GIT_WORK_TREE=top, GIT_INDEX_FILE=f"{own}/index")


def take_all_back(folders: Sequence[str]) -> bool:
    """False if someone has built on a change since. Only those that stand keep their folders."""
    for folder in reversed(folders):
        change = GitChange.load(folder)
        with for_its_owner(change.repository):
            if not _take_back(change):
                return False
        os.rename(folder, f"{folder}.taken-back")
    return True


def take_objects(change: GitChange) -> None:
    """Only its objects, so that a person can merge a change that cannot land."""
    with opened(change.repository, change.storage) as source, for_its_owner(change.repository):
        _take_objects(source, change)


def _land(change: GitChange) -> None:
    if change.begins:
        founding.begin(change, _land_in_place)
    elif not change.ends:
        _land_in_place(change)
    elif why := obstacle(change):
        raise GitError(f"git: {why}")
    else:
        founding.end(change)


def _land_in_place(change: GitChange) -> None:
    with opened(change.repository, change.storage) as source, index_locked(source, change):
        present = _present(source, change)
        if not change.begins and (why := _obstacle(source, change, present)):
            raise GitError(f"git: {why}")
        _take_objects(source, change)
        _keep_replaced(source, change, present)
        result = present.after([change.after])
        with under_way(source, change):
            with reflogs.writing(source, change.reflog.logs, present, result):
                _swap(source, change, present, change.after)
            put(mark_of(change), b"finished")


def _take_back(change: GitChange) -> bool:
    if change.begins:
        ending = change._replace(before=change.after, after=change.before)
        return founding.take_back_beginning(change, lambda: not obstacle(ending))
    if change.ends:
        return founding.take_back_end(change)
    has_begun = os.path.exists(mark_of(change))
    if not os.path.isdir(change.repository.own) or not (has_begun or holds_index(change)):
        return True
    with opened(change.repository, change.storage) as source, index_locked(source, change):
        if not has_begun:
            return True
        with under_way(source, change):
            remove_stale_locks(change)
            present = _present(source, change)
            moved = set(_differing(present, change.before))
            foreign = moved & set(_differing(present, change.after)) - _half_way(present, change)
            if not foreign:
                back = change.reflog.only("remit: taken back")
                _swap(source, change._replace(reflog=back), present, change.before)
            elif moved - foreign or has_finished(change):
                return False
        os.unlink(mark_of(change))
    return True


def _present(source: Source, change: GitChange) -> State:
    state, names = read_state(source), change.after
    if names.indexed:
        state = state._replace(indexed=by_path(index_lines(source), names.indexed))
    if names.upstreams:
        state = state._replace(upstreams=in_file(f"{change.repository.shared}/config"))
    return state


def _differing(present: State, expected: State) -> Iterator[str]:
    for now, was in zip(present[:3], expected[:3], strict=True):
        yield from (n for n, value in was.items() if now.get(n) != value and n not in PASSING)
    for key, value in expected.upstreams.items():
        if key.startswith(REMOTE) and present.upstreams.get(key) != value:
            yield key


def _obstacle(source: Source, change: GitChange, present: State) -> str | None:
    before, after = change.before, change.after
    if name := next(_differing(present, before), None):
        what = f"the index entry of {name}" if name in before.indexed else name
        return f"someone else has changed {what.removeprefix(BRANCHES)} meanwhile"
    if change.ends:
        indexed = (line.partition("\t")[2] for line in index_lines(source))
        added = founding.addition(change, present, indexed)
        return added and f"someone else has added {added.removeprefix(BRANCHES)} meanwhile"
    if why := reflogs.obstacle(source, change.reflog.logs):
        return why
    wanted = {name for name, value in after.refs.items() if value != before.refs[name]}
    wanted |= {after.followed()} if HEAD in wanted else set()
    repository = change.repository
    others = {repository.shared, *glob("worktrees/*", root_dir=repository.shared)}
    for own in {os.path.join(repository.shared, each) for each in others}:
        is_exempt = HEAD in after.refs if own == repository.own else _is_bare(own)
        if not is_exempt and (branch := _checked_out(source, own, wanted)):
            return f"{branch.removeprefix(BRANCHES)} is checked out in another worktree"
    return None


def _is_bare(own: str) -> bool:
    return not os.path.exists(f"{own}/index")


def _checked_out(source: Source, own: str, branches: set[str]) -> str | None:
    rebased = os.fsdecode(content_of(f"{own}/rebase-merge/head-name")).strip()
    names = (head_in(source, own).removeprefix(SYMBOLIC), rebased)
    return next((n for n in names if n in branches and not _is_bare(own)), None)


def _half_way(present: State, change: GitChange) -> set[str]:
    """The stash changes entry by entry, so it may be neither as before nor as after."""
    stashes = present.stashes()
    ends = (each.stashes()[: len(stashes)] for each in (change.before, change.after))
    return {STASH} if stashes in ends else set()


def _take_objects(source: Source, change: GitChange) -> None:
    """Git names each object by its content as it takes it in. Object files are never copied."""
    with suppress(FileNotFoundError), open(f"{change.pack}.pack", "rb") as pack:
        count = int.from_bytes(os.pread(pack.fileno(), 4, 8))
        taking = ["unpack-objects", "-q"] if count < _MOST_LOOSE else ["index-pack", "--stdin"]
        if change.is_partial:
            taking = ["index-pack", "--stdin", "--promisor"]
        real = f"{change.repository.shared}/objects"
        source.git(*taking, change.checking, given=pack, GIT_OBJECT_DIRECTORY=real)
    lfs.bring(lfs.names_in(change.new_lfs), [change.new_lfs], change.lfs)
    entries = (each for each in change.after.entries() if each.tag in "HM")
    blobs = {each.oid for each in entries if each.mode != SUBMODULE}
    if missing := blobs - source.look_up(blobs).keys():
        raise GitError(f"the repository no longer has the object {min(missing)}")


def _keep_replaced(source: Source, change: GitChange, present: State) -> None:
    wanted = {*source.look_up(change.before.mentioned())}
    if change.before.indexed:
        staged = {
            each.oid for each in source.staged(present.resolved()) if each.mode not in NO_BLOB
        }
        conflicts = (e for e in change.before.entries() if e.stage != "0" and e.mode != SUBMODULE)
        wanted |= staged & {each.oid for each in change.before.entries()}
        wanted.update(each.oid for each in conflicts)
    refs = present.after([change.after]).refs
    lasting = State({n: value for n, value in refs.items() if n not in MARKS}, {}, {}, {})
    known = lasting.mentioned()
    if wanted - known and (needed := source.needed(wanted, known)):
        source.pack(needed, into=change.replaced)


def _swap(source: Source, change: GitChange, present: State, wanted: State) -> None:
    """Each step is skipped where `present` is as wanted already."""
    refs, index, progress, upstreams = (
        {name: value for name, value in new.items() if value != now.get(name)}
        for now, new in zip(present, wanted, strict=True)
    )
    own, reflog = change.repository.own, change.reflog
    source.variables |= {"GIT_COMMITTER_NAME": reflog.name, "GIT_COMMITTER_EMAIL": reflog.email}
    if index:
        _prepare_index(source, State({}, index, {}, {}))
    if index or progress.keys() - {*PASSING}:
        _stop_rerere_waiting(own)
    _swap_refs(
        source, {n: v for n, v in refs.items() if n not in (HEAD, STASH)}, present, reflog.refs
    )
    if (head := refs.get(HEAD)) and head.startswith(SYMBOLIC):
        source.git("symbolic-ref", "-m", reflog.head, HEAD, head.removeprefix(SYMBOLIC))
    elif head:
        source.git("update-ref", "--no-deref", "-m", reflog.head, HEAD, head)
    if STASH in refs:
        _swap_stashes(source, present.stashes(), wanted.stashes())
    if index:
        os.replace(f"{own}/{NEW_INDEX}", f"{own}/index")
    _swap_progress(own, progress, present.after([wanted]))
    for key, value in sorted(upstreams.items(), reverse=True):
        asked = (key, value) if value else ("--unset", key)
        source.git("config", "--file", f"{change.repository.shared}/config", *asked)


def _stop_rerere_waiting(own: str) -> None:
    """Commands run without rerere, so they never clear its list of conflicts to be resolved.

    The user's next commit would record whatever those files then hold as the resolution, even
    after an abort, and later merges would repeat it. Git lists open conflicts again by itself.
    """
    with suppress(FileNotFoundError):
        os.unlink(f"{own}/MERGE_RR")


def _prepare_index(source: Source, entries: State) -> None:
    """Only entries land. The command's index file has flags that would hide the user's edits."""
    file, own = source.variables["GIT_INDEX_FILE"], source.repository.own
    write_index(source, entries)
    with suppress(FileNotFoundError):
        # Git compares the content of a file that is no older than the index, so that time stays.
        status = os.stat(f"{own}/index")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    source.git("update-index", *_REFRESH, GIT_WORK_TREE=source.repository.top)


def _swap_refs(source: Source, refs: Mapping[str, str | None], present: State, why: str) -> None:
    """Deletions come first, since a branch `a` is in the way of `a/b`."""
    nothing = "0" * len(source.empty_tree)
    was = {name: present.refs.get(name) or nothing for name in refs}
    was = {n: "" if n in MARKS or v.startswith(SYMBOLIC) else f" {v}" for n, v in was.items()}
    links = {n: value for n, value in refs.items() if value and value.startswith(SYMBOLIC)}
    deletions = [f"delete {name}{was[name]}" for name, oid in refs.items() if not oid]
    updates = [f"update {n} {oid}{was[n]}" for n, oid in refs.items() if oid and n not in links]
    for steps in filter(None, (deletions, updates)):
        given = lines(["start", *steps, "commit"])
        source.git("update-ref", "--no-deref", "-m", why, "--stdin", given=given)
    for name, value in links.items():
        source.git("symbolic-ref", "-m", why, name, value.removeprefix(SYMBOLIC))


def _swap_stashes(source: Source, present: list[str], wanted: list[str]) -> None:
    """The stash is a reflog. Entries go from the top, down to those that both lists begin with."""
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, present, wanted)))
    if present and not same:
        source.git("update-ref", "-d", STASH)
    for _ in present[same:] if same else ():
        source.git("reflog", "delete", "--updateref", "--rewrite", f"{STASH}@{{0}}")
    for line in wanted[same:]:
        oid, text, variables = reflogs.parts(line)
        message = ("-m", text) if text else ()
        source.git("update-ref", "--create-reflog", *message, STASH, oid, given=b"", **variables)


def _swap_progress(own: str, files: Mapping[str, str | None], result: State) -> None:
    for name, text in files.items():
        if text is None:
            os.unlink(f"{own}/{name}")
        else:
            put(unfinished := f"{own}/{NEW_INDEX}", os.fsencode(text))
            os.makedirs(os.path.dirname(f"{own}/{name}"), exist_ok=True)
            os.replace(unfinished, f"{own}/{name}")
    # To git, a rebase is under way for as long as its folder is there.
    left = {os.path.dirname(name) for name, text in result.progress.items() if text is not None}
    for folder in set(map(os.path.dirname, result.progress)) - left - {""}:
        remove_tree(f"{own}/{folder}")
