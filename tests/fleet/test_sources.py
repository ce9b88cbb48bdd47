"""A long-lived face reads a fleet again exactly when one of its files may have changed."""

import os

import pytest
from support.desk import TOOLS, Desk
from support.files import agent_file, write_tree

from remit.fleet import sources
from remit.fleet.load import load_fleet, reloaded

DENY = '{"permissions": {"deny": ["stamp"]}}'
CHANGES = {
    "an agent is edited": {"agents/poster.md": agent_file(tools="park")},
    "an agent is added": {"agents/more/third.md": agent_file(tools="[]")},
    "a tool is edited": {"tools/desk.py": TOOLS.replace("posted", "sent")},
    "a helper of the tools is added": {"tools/helper.py": "X = 1"},
    "settings appear": {".claude/settings.local.json": DENY},
    "remit.toml is edited": {"remit.toml": 'deny = ["stamp"]'},
}


@pytest.fixture
def settled(monkeypatch):
    """Files that were written a moment ago count as old."""
    monkeypatch.setattr(sources, "_FRESH_NANOSECONDS", -(10**12))


def test_an_unchanged_fleet_is_not_read_again(tmp_path, settled):
    fleet = load_fleet(Desk(tmp_path).path)
    assert reloaded(fleet) is fleet


def test_a_file_that_was_just_written_is_not_trusted_to_its_times(tmp_path):
    fleet = load_fleet(Desk(tmp_path).path)
    assert reloaded(fleet) is not fleet


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed(tmp_path, settled, change):
    path = Desk(tmp_path).path
    (path / "agents/more").mkdir()
    fleet = load_fleet(path)
    # The file system's clock must move on, as it has once the files are truly old.
    tick, stamp = tmp_path / "tick", (path / "agents/more").stat().st_ctime_ns
    while tick.touch() or tick.stat().st_ctime_ns <= stamp:
        os.sched_yield()
    write_tree(path, CHANGES[change])
    assert fleet != reloaded(fleet) == load_fleet(path)
