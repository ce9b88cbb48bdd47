"""Changing a layer. Only Remit writes to one, but its links are an agent's, so none is followed."""

import errno
import os
import stat

from remit.fs.nodes import Mover
from remit.workspace.stage.layers import Layer, mode_of


class Editor:
    def __init__(self, layer: Layer, mover: Mover) -> None:
        self._layer, self._mover, self._own = layer, mover, mover.target
        for folder in (layer.files, layer.before):
            os.makedirs(folder, mode=0o700, exist_ok=True)

    def put(self, path: str, source: str, *, move: bool = True) -> None:
        """A folder gives only its mode."""
        status, place = self._mover.source.status(source), self._layer.file(path)
        if status and stat.S_ISDIR(status.st_mode):
            self.make_folder(path)
            self._own.chmod(place, status.st_mode | 0o700)
        elif status:
            self.make_folder(os.path.dirname(path))
            if (present := self._own.status(place)) and (not move or stat.S_ISDIR(present.st_mode)):
                self._own.remove(place)
            take(self._mover, source, place, move=move)

    def make_folder(self, path: str) -> None:
        if self._is_folder(place := self._layer.file(path)):
            return
        self.make_folder(os.path.dirname(path))
        self._own.remove(place)
        self._own.mkdir(place)
        # An overlay shows this folder's mode in place of the real one's.
        if stat.S_ISDIR(mode := mode_of(path)):
            self._own.chmod(place, mode | 0o700)

    def remove(self, path: str) -> None:
        self._own.remove(self._layer.file(path))

    def remember(self, path: str, original: str | None, *, folder: bool) -> None:
        """Note that the layers below have `path`. Unless this one has it too, it is now deleted."""
        self.make_folder(os.path.dirname(path))
        if self._own.status(place := self._layer.former(path)):
            return
        self._former_folder(place if folder else os.path.dirname(place))
        if original and not folder:
            self._mover.rename(original, place)
        elif not folder:
            os.close(self._own.descriptor(place, os.O_WRONLY | os.O_CREAT))

    def _former_folder(self, place: str) -> None:
        if not self._is_folder(place):
            self._former_folder(os.path.dirname(place))
            self._own.remove(place)
            self._own.mkdir(place)

    def _is_folder(self, place: str) -> bool:
        status = self._own.status(place)
        return status is not None and stat.S_ISDIR(status.st_mode)


def take(mover: Mover, source: str, place: str, *, move: bool) -> None:
    """Bring a command's file or link to `place`, so that the command has no way back to it."""
    status = mover.source.status(source)
    if move and status and status.st_nlink == 1 and not status.st_mode & 0o7000:
        try:
            return mover.rename(source, place)
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EACCES):
                raise
    mover.target.remove(place)
    return mover.copy(source, place, bits=0o777)
