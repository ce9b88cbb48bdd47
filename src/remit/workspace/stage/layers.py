"""Folders of changes that lie over the real files. File workers import this, so it stays light."""

import os
import stat
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from remit.fs.folders import open_folder
from remit.policy.paths import Places
from remit.policy.patterns import below

# What a layer does to a path: nothing, it deletes it, it has it, or it has it and hides what is
# inside it in lower layers.
_Effect = Literal["passes", "deletes", "adds", "replaces"]


class Layer(NamedTuple):
    """Changes to what lies below `top`. `files` holds each new or changed path.

    `before` holds an entry for each path that was changed or deleted. So a path is deleted if it is
    in `before` and not in `files`.
    """

    top: str
    files: str
    before: str

    def file(self, path: str) -> str:
        return self.files + path[len(self.top.rstrip("/")) :].rstrip("/")

    def former(self, path: str) -> str:
        return self.before + path[len(self.top.rstrip("/")) :].rstrip("/")

    def effect(self, path: str) -> _Effect:
        names = below(path, self.top)
        if names is None or not mode_of(self.files):
            return "passes"
        step, mode, replaced = "", stat.S_IFDIR, False
        for name in names:
            if not stat.S_ISDIR(mode):
                return "deletes"
            step += "/" + name
            mode, former = mode_of(self.files + step), mode_of(self.before + step)
            if not mode:
                return "deletes" if former or replaced else "passes"
            replaced = replaced or not (former == 0 or stat.S_ISDIR(former))
        return "replaces" if replaced or not stat.S_ISDIR(mode) else "adds"


def in_folder(top: str, folder: str) -> Layer:
    return Layer(top, f"{folder}/files", f"{folder}/before")


def of_copy(places: Places) -> tuple[Layer, ...]:
    return (in_folder(places.copied or places.workspace, places.copy),) if places.copy else ()


def mode_of(path: str) -> int:
    """The mode of the entry itself, or 0 if there is none."""
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def time_of(path: str | None) -> int:
    """When the entry itself was last changed, or 0 if there is none."""
    try:
        return os.lstat(path or "").st_mtime_ns
    except OSError:
        return 0


def names_in(folder: str) -> list[str]:
    """Nothing if there is no such folder, or a link is on the way."""
    try:
        descriptor = open_folder(folder)
    except OSError:
        return []
    try:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)


def entries_in(folder: str) -> dict[str, str]:
    prefix = folder.rstrip("/") + "/"
    return {name: prefix + name for name in names_in(folder)}


def locate(layers: Sequence[Layer], path: str) -> str | None:
    """Where the entry at `path` lies, or None if it is deleted. `layers` go from the top down."""
    for layer in layers:
        if (effect := layer.effect(path)) != "passes":
            return None if effect == "deletes" else layer.file(path)
    return path


def listing(
    layers: Sequence[Layer], folder: str, bottom: Callable[[str], dict[str, str]] = entries_in
) -> dict[str, str]:
    """Each name in `folder`, and where its entry lies. `bottom` lists what is under the layers."""
    if not layers:
        return bottom(folder)
    layer, effect = layers[0], layers[0].effect(folder)
    if effect == "deletes":
        return {}
    lower = {} if effect == "replaces" else listing(layers[1:], folder, bottom)
    if effect == "passes":
        return lower
    gone = set(names_in(layer.former(folder)))
    shown = {name: place for name, place in lower.items() if name not in gone}
    return shown | entries_in(layer.file(folder))
