"""Taking one prepared step, and taking it back from wherever a kill left it."""

import stat

from remit.fs.nodes import Mover
from remit.workspace.changes.planning import CHANGED
from remit.workspace.changes.records import Step, holds


def take(step: Step, mover: Mover) -> None:
    """`mover` goes from the real place to the working files."""
    if not step.ready:
        mover.source.chmod(step.path, step.new[""].mode)
        return
    # Preparing took time, and a person takes no lock.
    if not holds(mover.source, step.path, step.old):
        raise OSError(0, CHANGED)
    if step.old and not _linked_aside(step, mover):
        mover.rename(step.path, step.aside)
    if step.new:
        Mover(mover.target, mover.source).rename(step.ready, step.path)


def _linked_aside(step: Step, mover: Mover) -> bool:
    """A file that another replaces is never absent, where the file system has hard links."""
    if not step.new or stat.S_ISDIR(step.old[""].mode) or stat.S_ISDIR(step.new[""].mode):
        return False
    try:
        mover.link(step.path, step.aside)
    except OSError:
        return False
    return True


def take_back(step: Step, mover: Mover) -> bool:
    """False if someone has built on the step since, so that it must stand."""
    real, working = mover.source, mover.target
    now = real.status(step.path)
    if not step.ready:
        if now and now.st_mode == step.new[""].mode:
            real.chmod(step.path, step.old[""].mode)
        return True
    if now and step.new and not working.status(step.ready):
        if not holds(real, step.path, step.new):
            return False
        mover.rename(step.path, step.ready)
        now = None
    if step.old and (aside := working.status(step.aside)):
        if now:
            return now.st_ino == aside.st_ino
        Mover(working, real).rename(step.aside, step.path)
    return True
