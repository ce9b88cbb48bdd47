"""The files that git tracks and commands cannot see. Git there does not miss them, so neither
does a tool that packs what git lists, such as `cargo package`."""

import os
from collections.abc import Iterable
from contextlib import suppress

from remit.policy.patterns import below
from remit.workspace.git.run import GitError
from remit.workspace.git.source import opened
from remit.workspace.git.stand_in import StandIn
from remit.workspace.git.state import SKIPPED, index_lines


def tracked_and_hidden(stand_ins: Iterable[StandIn], workspace: str) -> list[str]:
    """Their paths, of those in the workspace."""
    found = list[str]()
    for each in stand_ins:
        with suppress(GitError), opened(each.repository, each.storage) as source:
            listed = index_lines(source, f"{each.folder}/index")
            names = (line.partition("\t")[2] for line in listed if line.startswith(SKIPPED))
            found += (os.path.join(each.repository.top, n) for n in names if each.is_hidden(n))
    return [path for path in found if below(path, workspace)]
