"""Where Remit keeps its state."""

from pathlib import Path

from remit.core.settings import read_settings


def remit_home() -> Path:
    return read_settings().home
