"""Telling a public certificate from a key, which their names do not."""

from remit.fs.nodes import Cursor
from remit.policy.secrets import LARGEST_CERTIFICATE, is_certificate


def holds_certificate(cursor: Cursor, file: str) -> bool:
    try:
        with cursor.open(file) as opened:
            return is_certificate(opened.read(LARGEST_CERTIFICATE + 1))
    except OSError:
        return False
