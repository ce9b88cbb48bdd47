"""The pytest plugin: one option and one fixture, which do nothing until an eval asks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from remit.testing.fleets import EvalFleet

__tracebackhide__ = True


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("remit").addoption(
        "--remit-model",
        metavar="SPEC",
        help="The real model for Remit evals that bring no scripted one. Without it they skip.",
    )


@pytest.fixture
def fleet(request: pytest.FixtureRequest) -> Iterator["EvalFleet"]:
    """The Remit fleet above this file, with a temporary journal and a scratch workspace."""
    from remit.testing.fleets import EvalSetting, opened

    model = request.config.getoption("--remit-model")
    with opened(EvalSetting.of(request.path, model, request.node.user_properties)) as found:
        yield found
