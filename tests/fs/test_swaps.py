import os
import sqlite3
import subprocess
import sys

import pytest

from remit.fs import swaps
from remit.fs.descriptors import READ, closing


def is_being_written(path):
    with closing(os.open(path, READ)) as descriptor:
        return swaps.is_being_written(descriptor)


def test_a_writer_is_seen_and_a_reader_is_not(tmp_path):
    with open(tmp_path / "log", "a"):
        assert is_being_written(tmp_path / "log")
    with open(tmp_path / "log"):
        assert not is_being_written(tmp_path / "log")


def test_a_writer_that_comes_later_waits_and_is_seen(tmp_path):
    (log := tmp_path / "log").touch()
    with closing(os.open(log, READ)) as descriptor:
        assert not swaps.is_being_written(descriptor)
        writer = subprocess.Popen(["sh", "-c", "echo late >> log"], cwd=tmp_path)
        while not swaps.is_being_written(descriptor):
            assert writer.poll() is None
        assert os.read(descriptor, 9) == b""
    assert (writer.wait(), log.read_text()) == (0, "late\n")


@pytest.mark.parametrize("is_open", [True, False])
def test_without_leases_a_database_is_known_by_its_lock(tmp_path, is_open):
    database = sqlite3.connect(tmp_path / "db")
    database.executescript("pragma journal_mode=wal; create table t(a)")
    if not is_open:
        database.close()
    code = "import os; from remit.fs import swaps; print(swaps._is_locked(os.open('db', 0)))"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    database.close()
    assert said == f"{is_open}\n"
