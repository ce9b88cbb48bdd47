"""The person at this machine."""

import getpass
import os

from remit.core.people import Person


def current_user(claimed: str | None = None) -> Person:
    """Nothing verifies a `claimed` name, nor the login name, which a variable can set."""
    try:
        return Person(claimed or getpass.getuser())
    except (KeyError, OSError):
        return Person(f"uid {os.getuid()}")
