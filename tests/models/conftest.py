import pytest

from remit.models.hosted import patience


@pytest.fixture
def impatient(monkeypatch):
    """Retries come at once."""
    monkeypatch.setattr(patience, "FIRST_WAIT_SECONDS", 0.001)
