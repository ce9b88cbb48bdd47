import os

import pytest
from support.files import write_tree
from support.sandbox_driver import policy_of
from support.sandboxing import AS_ROOT, NOBODY, places_in

from remit.workspace.explain.advice import advice


def advised(folder, *tools, **sandbox):
    return " ".join(advice(policy_of(places_in(folder), tools, **sandbox)))


@pytest.mark.skipif(not AS_ROOT, reason="needs to be run as root")
@pytest.mark.parametrize(
    ("mode", "tool", "said"),
    [
        (0o755, "Read", ""),
        (0o777, "Write", ""),
        (0o755, "Write", "agents cannot write"),
        (0o750, "Read", "agents cannot read"),
    ],
)
def test_root_hears_that_anothers_workspace_is_closed(tmp_path, mode, tool, said):
    workspace = write_tree(tmp_path / "workspace", {})
    workspace.chmod(mode)
    assert advised(tmp_path, tool) == ""
    os.chown(workspace, NOBODY, NOBODY)
    assert advised(tmp_path, tool).split()[:3] == said.split()
