"""The `fleet` fixture and `remit eval` in this process, for fleets that a test writes."""

from remit.testing.fleets import EvalSetting, opened
from support.cli import invoke


def evaluated(path, model=None):
    """A context manager for what the fixture gives to an eval of the fleet at `path`."""
    return opened(EvalSetting.of(path / "evals" / "test_it.py", model, []))


def remit_eval(*arguments):
    return invoke("eval", *arguments)
