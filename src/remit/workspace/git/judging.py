"""Finding out what a change to git comes to, and putting that to the policy."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from remit.policy import secrets
from remit.policy.changes import Changed, Fate, Judge, Ruling
from remit.policy.decision import Policy
from remit.policy.git import GitFacts, Placed, git_ruling
from remit.workspace.changes.patches import left_out
from remit.workspace.git.change import GitChange
from remit.workspace.git.deleting import deletion, is_all_own
from remit.workspace.git.overtaking import descends, undoes
from remit.workspace.git.reading import MOST_PATHS, Reading, read
from remit.workspace.git.remotes import REMOTE, addresses
from remit.workspace.git.run import GitError, lines
from remit.workspace.git.source import LINK, NO_BLOB, Content, content_of, contents_in
from remit.workspace.git.stand_in import StandIn
from remit.workspace.git.state import BRANCHES, HEAD, REBASED, STASH, write_index
from remit.workspace.git.store import is_note, withheld_among
from remit.workspace.git.telling import described
from remit.workspace.stage.layers import Layer, of_copy

_RAW = (
    *("log", "--raw", "-z", "--root", "--no-abbrev", "--no-renames"),
    *("--ignore-submodules=none", "--stdin"),
)
# Git makes and deletes these in the course of a bisection or a rebase.
_PASSING_REFS = ("refs/bisect/", "refs/rewritten/")
_LONGEST_PATCH = 1 << 20


class Circumstances(NamedTuple):
    """Of the files that the command changed, `landing` reach the workspace and `staying` do not.
    A file that only got a new time is in neither.

    `earlier` gives the folders of the changes to git that this conversation has made, oldest first.
    `place` gives where the content of a path lies, as the command left it. It has deleted the
    folders `unemptied`, which still hold something.
    """

    policy: Policy
    judge: Judge
    landing: Collection[str]
    staying: Collection[str]
    earlier: Callable[[], Sequence[str]]
    place: Callable[[str], str | None]
    unemptied: Collection[str] = ()


class Judged(NamedTuple):
    """There is no `change` if nothing is to land. `never` names what was left out of it.

    If it must wait for content that it commits or stages, `patch` shows that.
    """

    ruling: Ruling
    change: GitChange | None = None
    never: Sequence[str] = ()
    patch: str = ""


def judge_git(
    given: StandIn, left: Mapping[str, str | None], folder: str, around: Circumstances
) -> Judged:
    """Judge the files that a command `left` in its stand-in, and save the change in `folder`."""
    never: list[str] = []
    try:
        if left.get(HEAD, HEAD) is None:
            return _judge_deletion(deletion(given, left, folder, around.policy.places), around)
        with read(given, left, folder, never) as reading:
            if not reading:
                return Judged(Ruling(Fate.APPLIED), None, never)
            inquiry = _Inquiry(given, reading, around)
            for copy in of_copy(around.policy.places):
                inquiry.keep_apart_from_users(copy)
            ruling = git_ruling(around.policy, around.judge, inquiry.facts(), inquiry.in_history)
            change = described(reading.change, inquiry.commits, inquiry.committed, given.users)
            change = change._replace(taken=inquiry.taken())
            patch = inquiry.patch() if ruling.fate is Fate.HELD else ""
    except GitError as error:
        return Judged(Ruling(Fate.DROPPED, str(error)))
    except (OSError, ValueError) as error:
        return Judged(Ruling(Fate.DROPPED, f"what it left in .git cannot be read: {error}"))
    change.save()
    return Judged(ruling, change, never, patch)


def _judge_deletion(change: GitChange, around: Circumstances) -> Judged:
    top = change.repository.top
    is_own = is_all_own(change, [*map(GitChange.load, around.earlier())])
    lost = f"deletes the repository in {around.policy.places.shown(top)}, not all its own work"
    facts = GitFacts(top, lost=[] if is_own else [lost])
    ruling = git_ruling(around.policy, around.judge, facts, lambda _: ())
    if ruling.fate is Fate.KEPT:
        raise GitError(ruling.reason)
    change.save()
    return Judged(ruling, change)


class _Inquiry:
    """`commits` are the new ones, newest first and with their parents. They change `committed`."""

    def __init__(self, given: StandIn, reading: Reading, around: Circumstances) -> None:
        self._given, self._around, self._top = given, around, given.repository.top
        self._change, self._source, tips, self._staged = reading
        self._known = given.tips
        walk = lines([*tips, *(f"^{oid}" for oid in self._known)])
        # Of a merge, this lists what differs from all of its parents.
        listed = self._source.git(*_RAW, "-c", "--format=%H %P", given=walk) if tips else ""
        self.commits: dict[str, list[str]] = {}
        self.committed = list(dict.fromkeys(contents_in(listed, self.commits)))
        self._contents = list(dict.fromkeys([*self.committed, *self._left_out(), *self._staged]))

    def _left_out(self) -> Iterator[Content]:
        """What a merge lacks of any parent. With a parent that never had a file, it deletes it."""
        if merges := [commit for commit, parents in self.commits.items() if len(parents) > 1]:
            asked = (*_RAW, "--no-walk", "--diff-merges=separate", "--diff-filter=D", "--format=")
            yield from contents_in(self._source.git(*asked, given=lines(merges)))

    def taken(self) -> str:
        """The newer commit of the user's branch, if the command has caught up with it."""
        overtaken, head = self._given.overtaken, self._given.state.after([self._change.after])
        is_met = overtaken.catching_up and overtaken.is_met_by(self._source, head.resolved())
        return overtaken.tip if is_met else ""

    def keep_apart_from_users(self, copy: Layer) -> None:
        """Raise if a commit on a copy takes in, or undoes, what the user has done beside it."""
        overtaken, source, refs = self._given.overtaken, self._source, self._change.after.refs
        # A stash is left alone, since a rebase needs one to get such content out of the way.
        heads = self.commits.keys() & {refs[n] for n in refs if n.startswith((BRANCHES, HEAD))}
        base = overtaken.base
        if overtaken.paths:
            behind = (h for h in heads if not overtaken.is_met_by(source, h))
            if taken := overtaken.paths & {each.path for each in self._changed_up_to(behind)}:
                raise GitError(overtaken.told(taken))
        newest = {each.path: each for each in reversed(self._changed_up_to(heads))}
        if name := next((n for n in newest if undoes(source, newest[n], copy, base)), None):
            raise GitError(
                f"the user has changed {name} since you first did, and the commit would undo that. "
                "If `git diff HEAD` shows their lines as removed, put them back; or leave the file "
                "uncommitted, and tell the user"
            )

    def _changed_up_to(self, heads: Iterable[str]) -> list[Content]:
        """What the new commits that lead to `heads` change, newest first."""
        if not (heads := list(heads)):
            return []
        walk = lines([*heads, *(f"^{oid}" for oid in self._known)])
        return list(contents_in(self._source.git(*_RAW, "-c", "--format=", given=walk)))

    def facts(self) -> GitFacts:
        before, after, around = self._change.before, self._change.after, self._around
        indexed = list(after.contents())
        blobs = {each.oid for each in (*self._contents, *indexed) if each.mode not in NO_BLOB}
        withheld = withheld_among(self._source, blobs)
        withheld -= {each.oid for each in indexed if each.oid in withheld and self._is_known(each)}
        paths = {name: os.path.join(self._top, name) for name in sorted(after.indexed)}
        return GitFacts(
            self._top,
            placed=[Placed(self._changed(each), each.oid in withheld) for each in self._contents],
            stuck=[
                path
                for name, path in paths.items()
                if path in around.staying
                or (self._given.is_hidden(name) and path not in around.landing)
            ],
            unveiled=[paths[each.path] for each in indexed if each.oid in withheld],
            lost=[*self._lost_refs(), *self._lost_stashes(), *self._remotes()],
            progress={
                n: (before.progress[n] or "", text or "") for n, text in after.progress.items()
            },
        )

    def _is_known(self, content: Content) -> bool:
        """Whether a working file that the agent may read has this very content."""
        place = self._around.place(os.path.join(self._top, content.path))
        if not place or self._given.is_hidden(content.path):
            return False
        found = self._source.git("hash-object", "--stdin", given=(text := content_of(place)))
        return found.strip() == content.oid and not is_note(text)

    def in_history(self, positions: Sequence[int]) -> set[int]:
        if not self._known:
            return set()
        paths = {self._contents[at].path for at in positions}
        asked = (*_RAW, "--full-history", "--diff-merges=first-parent", "--format=", "--")
        listed = self._source.git(
            *asked,
            *(paths if len(paths) <= MOST_PATHS else ()),
            given=lines(self._known),
            GIT_LITERAL_PATHSPECS="1",
        )
        found = set(contents_in(listed))
        return {at for at in positions if self._contents[at] in found}

    def patch(self) -> str:
        """The new commits, then what is staged beyond them. The command's own index is not used."""
        source, after, shown = self._source, self._change.after, ""
        if self._change.is_partial:
            return left_out("Recorded by a partial clone", (c.path for c in self._contents))
        if self.commits:
            asked = ("log", "-p", "--cc", "--no-walk", "--format=", "--stdin")
            shown = source.git(*asked, given=lines(reversed(self.commits)))
        if self._staged:
            source.git("read-tree", head := after.resolved() or source.empty_tree)
            write_index(source, after)
            shown += source.git("diff-index", "--cached", "-p", head)
        if len(shown) > _LONGEST_PATCH:
            return left_out(
                "Recorded by git, and too long to show", (c.path for c in self._contents)
            )
        return os.fsencode(shown).decode(errors="replace")

    def _changed(self, content: Content) -> Changed:
        path = os.path.join(self._top, content.path)
        is_new = not os.path.lexists(path)
        is_shown = is_new or not self._given.is_hidden(content.path)
        certificate = is_shown and secrets.may_be_certificate(os.path.basename(path))
        if certificate and content.mode not in NO_BLOB:
            certificate = secrets.is_certificate(
                b"".join(self._source.blobs([content.oid]).values())
            )
        return Changed(path, "link" if content.mode == LINK else "file", is_new, certificate)

    @cached_property
    def _earlier(self) -> list[GitChange]:
        shared = self._given.repository.shared
        changes = map(GitChange.load, self._around.earlier())
        return [each for each in changes if each.repository.shared == shared]

    def _lost_refs(self) -> Iterator[str]:
        for name, old in self._change.before.refs.items():
            new = self._change.after.refs[name]
            if not name.startswith("refs/") or name.startswith(_PASSING_REFS) or name == STASH:
                continue
            if self._keeps(name, old, new) or self._keeps(name, self._origin(name, old), new):
                continue
            if not (new and self._was_asked_to_rebase(name)):
                verb = "rewrites" if new else "deletes"
                yield f"{verb} {name.removeprefix(BRANCHES)}, which this conversation did not make"

    def _keeps(self, name: str, old: str | None, new: str | None) -> bool:
        """Whether a ref that goes from `old` to `new` loses nothing."""
        if not old or not new or old == new or name.startswith("refs/tags/"):
            return not old or old == new
        return old in self.commits.get(new, ()) or descends(self._source, new, old)

    def _origin(self, name: str, value: str | None) -> str | None:
        """Where the ref stood before this conversation's last changes to it."""
        for change in reversed(self._earlier):
            if name in change.after.refs and change.after.refs[name] == value:
                value = change.before.refs[name]
        return value

    def _was_asked_to_rebase(self, name: str) -> bool:
        """Whether someone else began the rebase that rewrites `name`."""
        is_rebased = (self._given.state.progress.get(REBASED) or "").strip() == name
        return is_rebased and not any(each.after.progress.get(REBASED) for each in self._earlier)

    def _remotes(self) -> Iterator[str]:
        """The user's `git push` goes where a remote says. Only a new repository's are free."""
        before, after = self._change.before.upstreams, self._change.after.upstreams
        is_own = any(each.is_new for each in (self._change, *self._earlier))
        was, now = addresses(before), addresses(after)
        for name, address in now.items():
            if was[name] or not is_own:
                yield f"sets the remote {name} to {address}" if address else f"removes {name}"
        for key in sorted(key for key in after if key.startswith(REMOTE)):
            if key.split(".")[1] not in now and not is_own:
                yield f"sets {key} to {after[key] or 'nothing'}"

    def _lost_stashes(self) -> Iterator[str]:
        for line in set(self._change.before.stashes()) - set(self._change.after.stashes()):
            made = (c for c in self._earlier if line not in c.before.stashes())
            if not any(line in c.after.stashes() for c in made) and not self._is_popped(line):
                yield f"drops the stash '{line.partition(chr(9))[2]}' without applying it"

    def _is_popped(self, line: str) -> bool:
        """Whether the command has changed each file that the stash holds."""
        oid = line.partition(" ")[0]
        untracked = self._source.commits([f"{oid}^3"]).values()
        asked = (*_RAW, "--no-walk", "--diff-merges=first-parent", "--format=")
        held = contents_in(self._source.git(*asked, given=lines([oid, *untracked])))
        paths = [os.path.join(self._top, each.path) for each in held]
        return bool(paths) and all(path in self._around.landing for path in paths)
