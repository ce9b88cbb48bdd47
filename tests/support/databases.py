"""A program that keeps a SQLite database open, as a development server does."""

import subprocess
import sys
from contextlib import contextmanager

_SERVER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
for line in sys.stdin:
    print(database.execute(line).fetchall(), flush=True)
"""


@contextmanager
def serving(path, mode="wal"):
    """Gives a function that has the server run one statement. The table `t` has one row."""
    command = [sys.executable, "-c", _SERVER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:

        def ask(statement):
            print(statement, file=it.stdin, flush=True)
            return it.stdout.readline().strip()

        ask(f"pragma journal_mode={mode}")
        ask("create table if not exists t as select 1 as a")
        yield ask
