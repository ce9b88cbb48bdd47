"""Anchoring an agent's grant on this machine."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from remit.core.repository import enclosing, worktrees
from remit.core.settings import Settings
from remit.fleet.resolving.resolver import is_dead
from remit.fleet.syntax.files import links_on_the_way
from remit.fleet.values import Agent, Fleet
from remit.policy import patterns, secrets
from remit.policy.builtins import FILE_TOOLS
from remit.policy.paths import GIT, Places


def workspace_of(fleet: Fleet, chosen: Path | None = None) -> Path:
    return (chosen or fleet.workspace or Path.cwd()).expanduser().resolve()


def places_of(fleet: Fleet, agent: Agent, workspace: Path, settings: Settings) -> Places:
    """`workspace` is the run's. An agent of a nested fleet may have its own."""
    return with_aliases(shared_places(fleet, workspace, settings, agent.workspace), agent)


def shared_places(fleet: Fleet, workspace: Path, settings: Settings, own: Path | None) -> Places:
    """What is the same for all agents whose workspace is `own`, or else the run's."""
    own = (own or workspace).resolve()
    # Deny and ask rules still apply in the workspace that remit.toml names, even when the run uses
    # another.
    anchors = (workspace, fleet.workspace or workspace, *fleet.projects, *_checkouts_in(own))
    projects = dict.fromkeys(path.resolve() for path in anchors)
    protected = [path.resolve() for path in (*fleet.protected, *_installation())]
    # The links themselves are protected too. Otherwise a command could repoint one at another fleet
    # or journal.
    protected += (*fleet.links, *links_on_the_way(settings.named_home))
    return Places(
        workspace=str(own),
        home=str(Path.home().resolve()),
        state=str(settings.home),
        protected=tuple(map(str, protected)),
        projects=tuple(str(path) for path in projects if path != own),
        git=_renamed_git_folder(str(own)),
        moved=moved_secrets(str(Path.home().resolve()), str(own)),
    )


def with_aliases(places: Places, agent: Agent) -> Places:
    """`places`, with the other paths that the agent's deny and ask rules can mean."""
    bans = (*agent.grant.deny, *agent.grant.ask)
    scopes = dict.fromkeys(r.scope for r in bans if r.scope and r.tool in FILE_TOOLS)
    aliases = [(scope, to) for scope in scopes for to in _linked(scope, places)]
    if not _reaches_out(agent):
        aliases = [pair for pair in aliases if not _means_the_outside(*pair, places)]
    for scope in (scope for scope in scopes if _is_absolute(scope, agent, places)):
        aliases += ((scope, to) for to in (f"/{scope}", *_linked(f"/{scope}", places)))
    return places._replace(aliases=tuple(aliases))


def moved_secrets(home: str, workspace: str) -> tuple[str, ...]:
    """The user's secrets that their names no longer give away, less any that holds `workspace`."""
    found = _moved(home, tuple(map(_paths_in, secrets.MOVERS)))
    return tuple(path for path in found if patterns.below(workspace, path) is None)


def _paths_in(variable: str) -> tuple[str, ...]:
    """A relative path, as direnv often sets, starts at the folder that Remit was started in."""
    named = filter(None, os.environ.get(variable, "").split(os.pathsep))
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in named)


@lru_cache(maxsize=8)
def _moved(home: str, values: tuple[tuple[str, ...], ...]) -> list[str]:
    usual = secrets.usual_places()
    paths = [f"{home}/{place}" for place in usual]
    for default, tops in zip(secrets.MOVERS.values(), values, strict=True):
        inside = [rest for place in usual if (rest := patterns.below(place, default)) is not None]
        paths += (os.path.join(top, *rest) for top in tops for rest in inside)
    real = {os.path.realpath(path) for path in paths} - {os.devnull}
    # What is hidden by its name needs no entry, and each entry slows every decision.
    hidden = {p for p in real if secrets.places_on(p, home) or secrets.is_secret(Path(p).name)}
    return sorted(real - hidden)


def _checkouts_in(workspace: Path) -> list[Path]:
    """A worktree inside the workspace, as in `.claude/worktrees/`, holds its files once more."""
    if not (repository := enclosing(str(workspace))):
        return []
    tops = (Path(top) for top in worktrees(repository))
    return [top / workspace.relative_to(repository.top) for top in tops if workspace in top.parents]


def _renamed_git_folder(workspace: str) -> str | None:
    """The repository's folder, if it has another name than `.git`, such as `.bare`.

    None if the workspace lies inside that folder, as it can in a bare clone, since hiding the
    folder would hide the workspace.
    """
    folder = repository.shared if (repository := enclosing(workspace)) else "/"
    holds_workspace = patterns.below(workspace, folder) is not None
    return None if holds_workspace or GIT in folder.split("/") else folder


def _is_absolute(scope: str, agent: Agent, places: Places) -> bool:
    """Whether a ban with one slash can only mean an absolute path that `agent` might reach."""
    if not is_dead(scope, map(Path, (places.workspace, *places.projects))):
        return False
    path = os.path.realpath(os.path.join("/", *patterns.parse(scope).stem))
    if patterns.below(path, places.workspace) is not None:
        return True
    return _reaches_out(agent) and patterns.below(places.workspace, path) is None


def _reaches_out(agent: Agent) -> bool:
    """Whether its rules, its sandbox or that of a server may name a path outside the workspace."""
    grant, servers = agent.grant, agent.mcp_servers.values()
    scopes = (rule.scope or "" for rule in grant.rules_for(*FILE_TOOLS))
    return (
        any(scope.startswith(("//", "~")) for scope in scopes)
        or bool(grant.sandbox.read)
        or any(server.sandbox.read or server.write for server in servers)
    )


def _means_the_outside(scope: str, target: str, places: Places) -> bool:
    """Whether a ban such as `../**` takes in the whole workspace, which its author did not mean."""
    names = places.workspace.split("/")[1:]
    climbs = ".." in patterns.parse(scope).segments
    return climbs and patterns.parse(target).covers(names, folder=True)


def _linked(scope: str, places: Places) -> Iterator[str]:
    """`scope` as it reads once the links and `..` before its first wildcard are resolved."""
    pattern = patterns.parse(scope)
    if "\0" in scope or not (stem := pattern.stem):
        return
    rest = [*pattern.segments[len(stem) :], *([""] if pattern.folders_only else [])]
    bases = {"top": ["/"], "home": [places.home], "workspace": [places.workspace, *places.projects]}
    for base in bases[pattern.anchor]:
        written = os.path.join(base, *stem)
        if (real := os.path.realpath(written)) != written:
            yield "/".join([patterns.scope_of(real), *rest])


@cache
def _installation() -> tuple[Path, ...]:
    """The folders that Remit imports code from, which may include the project's `.venv`.

    Imports also happen during a run, so no agent may change these.
    """
    package = Path(__file__).parents[1]
    if sys.prefix != sys.base_prefix:
        return package, Path(sys.prefix)
    return package, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))
