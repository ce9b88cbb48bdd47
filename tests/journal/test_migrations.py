import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, make_dataclass

import pytest
from support.with_settings import open_journal

from remit.core.messages import Usage
from remit.journal import codec, events, migrations
from remit.journal.shapes import Shape
from remit.journal.spending import spent_today
from remit.policy.actions import Access, Command

pytestmark = pytest.mark.both_journals
REQUEST = {
    "fleet": "f",
    "path": "/f",
    "digest": "d",
    "agent": "a",
    "task": "Größe",
    "workspace": "/w",
    "model": None,
    "continues": None,
    "queued": False,
}
KILLED = """
import os
from remit.core.settings import read_settings
from remit.journal import migrations
from remit.journal.journal import open_journal
migrations._index_runs = lambda database: os._exit(9)
open_journal(read_settings())
"""


def store_in_format(number, monkeypatch, *runs):
    """Each run is an id, the time of its last change, and what it spent."""
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:number])
        patch.setattr(migrations, "FORMAT", number)
        with open_journal() as journal:
            journal.database.insert(
                "INSERT INTO runs (id, updated, dollars, fleet, request, status, started)"
                " VALUES (?, ?, ?, 'f', ?, 'done', 1)",
                [(*run, json.dumps(REQUEST)) for run in runs],
            )


@pytest.fixture
def first_format(monkeypatch):
    store_in_format(1, monkeypatch, ("r1", 1, None))


def migrated(_=None):
    with open_journal() as journal:
        request = journal.runs.get("r1").request
        return request.task, request.from_user, journal.database.query("SELECT * FROM run_texts")


def test_a_kill_during_a_migration_leaves_the_old_format_whole(first_format):
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    assert migrated() == ("Größe", False, [("r1", "grösse")])


def test_many_connections_migrate_once(first_format):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(migrated, range(6))) == [("Größe", False, [("r1", "grösse")])] * 6


def test_renaming_a_field_does_not_change_what_is_stored():
    renamed = make_dataclass("Renamed", ["origin", "words"])
    shape = Shape(renamed, "source text", {})
    assert shape.to_json(renamed("a", "b")) == {"source": "a", "text": "b"}
    assert shape.from_json({"source": "a", "text": "b"}) == renamed("a", "b")


def test_each_stored_name_stands_for_the_field_that_it_was_released_with():
    """Shapes go by position, so this fails when fields are reordered. Add a rename here."""
    renamed = {}
    for shape in codec._SHAPES.values():
        own = [renamed.get(field.name, field.name) for field in fields(shape.kind)]
        assert list(shape._attributes) == own


@pytest.mark.parametrize(
    "event",
    [
        events.Started(
            "c", "a", "t", None, None, ("read",), (Access("Read", "/p"), Command(("x",)))
        ),
        events.Compacted("d0", "a", "m", 9, 4, 2, "so far", 3, None, {}, Usage(1, 2), 0.5),
        events.Paused("c", "a", "t", "out", {"private": "x"}, "why", {"held": [1]}, 0),
    ],
)
def test_an_event_comes_back_as_it_was(event):
    assert codec.decode(codec.encode(event)) == event


def test_what_was_spent_today_before_an_upgrade_counts(monkeypatch):
    store_in_format(2, monkeypatch, ("r1", time.time(), 2), ("r2", 1, 5))
    with open_journal() as journal:
        assert spent_today(journal.database, "r1") == (2, 2)
