"""The commits that version 0.2 kept apart from the user's repository. Nothing here enforces.

They lie in bare repositories below `commits/RUN`, from which the user can fetch.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from glob import glob

from remit.core.repository import Repository, locate
from remit.workspace.git.run import git, lines
from remit.workspace.git.settings import in_file, storage, write_settings
from remit.workspace.git.source import content_of, put
from remit.workspace.stage.layers import names_in

_OBJECT = re.compile(r"objects/(\w\w/\w+|pack/pack-\w+\.(pack|idx))")


def unfetched(state: str, run: str) -> str | None:
    """A repository of the run's saved commits with one that the user's repository still lacks."""
    folder = os.path.realpath(f"{state}/commits/{run}")
    for bare in (f"{folder}/{name}" for name in sorted(names_in(folder))):
        tips = [line.split()[0] for line in _text(f"{bare}/packed-refs").splitlines()]
        real = _text(f"{bare}/objects/info/alternates").removesuffix("\n")
        if tips and not (os.path.isdir(real) and _known(tips, bare, real) >= set(tips)):
            return bare
    return None


def rescue(state: str, run: str) -> Iterator[str]:
    """Save the commits on the stages of a run that began under 0.2, and say how to fetch them."""
    state = os.path.realpath(state)
    for mark in glob(f"stages/{run}/*/git.json", root_dir=state):
        stage = os.path.dirname(f"{state}/{mark}")
        for number, folder in enumerate(json.loads(_text(f"{stage}/git.json"))[0]):
            name = os.path.basename(stage) + (f"-{number}" if number else "")
            layers = (f"{stage}/git{folder}", f"{stage}/kept/files{folder}")
            real, bare = locate(os.path.dirname(folder)), f"{state}/commits/{run}/{name}.git"
            if real and _saved(layers, real, bare):
                refs = f"refs/heads/*:refs/remotes/{run}-{name}/*"
                fetch = shlex.join(["git", "-C", real.top, "fetch", bare, refs])
                yield f"your repository lacks commits from before the upgrade; `{fetch}` gets them"
        os.unlink(f"{stage}/git.json")


def _saved(layers: tuple[str, str], real: Repository, bare: str) -> bool:
    """Only objects and the names of commits are taken, so no hook or setting of the agent's."""
    found = ((top, name) for top in layers for name in glob("**", root_dir=top, recursive=True))
    files = {name: f"{top}/{name}" for top, name in found}
    text = {name: _text(file) for name, file in files.items() if not name.startswith("objects/")}
    tips = {name: oid for oid, name in re.findall(r"(\w+) (refs/heads/\S+)", text["packed-refs"])}
    tips |= {name: oid.strip() for name, oid in text.items() if name.startswith("refs/heads/")}
    stashes = reversed(re.findall(r"(?m)^\w+ (\w+) ", text.get("logs/refs/stash", "")))
    tips |= {f"refs/heads/stash-{number}": oid for number, oid in enumerate(stashes)}
    tips["refs/heads/detached"] = text["HEAD"].strip()
    tips = {name: oid for name, oid in tips.items() if re.fullmatch("[0-9a-f]{40,64}", oid)}
    known = _known([*tips.values()], layers[0], f"{real.shared}/objects")
    if not (new := sorted(name for name, oid in tips.items() if oid not in known)):
        return False
    os.makedirs(f"{bare}/refs", exist_ok=True)
    for name in filter(_OBJECT.fullmatch, files):
        put(f"{bare}/{name}", content_of(files[name]))
    put(f"{bare}/objects/info/alternates", lines([f"{real.shared}/objects"]))
    if "shallow" in files:
        shutil.copyfile(f"{layers[0]}/shallow", f"{bare}/shallow")
    formats = storage(in_file(f"{real.shared}/config"), reftable=False)
    write_settings(f"{bare}/config", [*formats.items(), ("core.bare", "true")])
    put(f"{bare}/packed-refs", lines(f"{tips[name]} {name}" for name in new))
    put(f"{bare}/HEAD", lines([f"ref: {new[0]}"]))
    return True


def _known(commits: list[str], folder: str, objects: str) -> set[str]:
    """Those of `commits` that `objects` has. `folder` is a git folder that Remit wrote."""
    asked = ("cat-file", "--batch-check=%(objectname)")
    found = git("/", *asked, given=lines(commits), GIT_DIR=folder, GIT_OBJECT_DIRECTORY=objects)
    return set(found.decode().splitlines())


def _text(file: str) -> str:
    return os.fsdecode(content_of(file))
