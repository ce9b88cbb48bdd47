"""Programs that were written from a released Remit's docs still work."""

import pytest
from support import cli

EXAMPLES = [
    *("orchestrator", "qa-desk", "research-desk", "reviewer"),
    *("sandbox-coder", "subnet-audit", "triage-desk", "vault-oracle"),
]


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_released_example_passes_its_evals_unchanged(release, name):
    done = cli.remit("eval", release.folder / "examples" / name)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_that_the_second_release_added_does_too(second_release):
    """That release changed no agent, tool or eval of the others."""
    done = cli.remit("eval", second_release.folder / "examples/mail-desk")
    assert done.returncode == 0, done.stdout + done.stderr
