"""A change to git in a few words, such as "committed abc1234 on main"."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from remit.workspace.git.change import GitChange
from remit.workspace.git.remotes import addresses
from remit.workspace.git.settings import Settings, is_on
from remit.workspace.git.source import Content
from remit.workspace.git.state import BRANCHES, HEAD, STASH, SYMBOLIC, State

_OPERATIONS = {
    "rebase-merge/head-name": "a rebase",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "BISECT_START": "a bisection",
}
_MOST_LINES = 8
Commits = Mapping[str, Sequence[str]]


def described(
    change: GitChange, commits: Commits, contents: Sequence[Content], users: Settings
) -> GitChange:
    """`commits` are the new ones with their parents, and `contents` what they change."""
    before, after = change.before, change.after
    told = [*_head(before, after, commits), *_refs(before, after, commits, users)]
    told += (*_stashes(before, after), *_operations(before, after))
    for name, address in addresses(after.upstreams).items():
        told.append(f"set the remote {name} to {address}" if address else f"removed {name}")
    if not told and after.indexed:
        more = f" and {len(after.indexed) - 1:,} more" if len(after.indexed) > 1 else ""
        told.append(f"changed the index at {min(after.indexed)}{more}")
    if not told and after.upstreams:
        told.append(f"changed {', '.join(sorted(after.upstreams))}")
    if len(told) > _MOST_LINES:
        told[_MOST_LINES - 1 :] = [f"made {len(told) - _MOST_LINES + 1:,} more changes to git"]
    return change._replace(told=told, paths=sorted({each.path for each in contents}))


def _head(before: State, after: State, commits: Commits) -> Iterator[str]:
    if (head := after.refs.get(HEAD)) and head != before.refs[HEAD]:
        if not before.refs[HEAD]:
            yield "began a repository"
        elif head.startswith(SYMBOLIC):
            yield f"switched to {head.removeprefix(SYMBOLIC + BRANCHES)}"
        else:
            yield f"{'committed' if head in commits else 'checked out'} {head[:7]}, on no branch"


def _refs(before: State, after: State, commits: Commits, users: Settings) -> Iterator[str]:
    fetched = {oid for name, oid in after.refs.items() if name.startswith("refs/remotes/")}
    for name, new in sorted(after.refs.items()):
        old, short = before.refs[name], name.split("/", 2)[-1]
        if old == new or not name.startswith(
            (BRANCHES, "refs/tags/", "refs/remotes/", "refs/notes/")
        ):
            continue
        if (new or old or "").startswith(SYMBOLIC):
            continue
        if not new:
            yield f"deleted {short}, which was {str(old)[:7]}"
        elif name.startswith("refs/tags/"):
            signs = is_on(users.get("tag.gpgsign"))
            yield f"made the tag {short}" + ", unsigned, as the sandbox has no key" * signs
        elif new in commits and new not in fetched and name.startswith(BRANCHES):
            yield _committed(new, short, commits, is_on(users.get("commit.gpgsign")))
        else:
            yield (
                f"moved {short} from {old[:7]} to {new[:7]}"
                if old
                else f"made {short} at {new[:7]}"
            )


def _committed(tip: str, branch: str, commits: Commits, signs: bool) -> str:
    base, count = tip, 0
    while base in commits:
        base, count = next(iter(commits[base]), "--root"), count + 1
    text = f"committed {tip[:7]}{f' and {count - 1} before it' if count > 1 else ''} on {branch}"
    signing = shlex.join(["git", "rebase", "-f", "-r", "--autostash", "-S", base[:12], branch])
    return f"{text}, unsigned; `{signing}` signs it" if signs else text


def _stashes(before: State, after: State) -> Iterator[str]:
    if STASH in after.refs:
        old, new = before.stashes(), after.stashes()
        yield from (f"took {line[:7]} off the stash" for line in old if line not in new)
        yield from (f"stashed {line[:7]}" for line in new if line not in old)


def _operations(before: State, after: State) -> Iterator[str]:
    old, new = ({**state.refs, **state.progress} for state in (before, after))
    for name, operation in _OPERATIONS.items():
        if bool(old.get(name)) != bool(new.get(name)):
            yield f"left {operation} unfinished" if new[name] else f"ended {operation}"
