import pytest
from support.fleets import Fixture
from support.with_settings import open_journal

from remit.journal.conversations import conversation_of, entries_of
from remit.journal.search import find_runs, read_filter

pytestmark = pytest.mark.both_journals


def test_a_conversation_is_whole_from_any_of_its_runs_and_is_found_once(tmp_path):
    fleet = Fixture(tmp_path, {"a": {"tools": "[]"}})

    def say(task, after=None):
        return fleet.run({"a": lambda request: "Fine."}, task, continues=after).run

    first = say("red")
    alone, second = say("red"), say("green", first)
    third = say("red blue", second)
    last = say("yellow", third)
    with open_journal() as journal:

        def found(search="", **options):
            entries = find_runs(journal, read_filter(search), 10, once=True, **options)
            return [entry.id for entry in entries]

        for run in (first, third, last):
            whole = conversation_of(journal, run)
            assert whole.runs == [first, second, third, last]
            assert [entry.id for entry in entries_of(journal, whole)] == whole.runs
        assert (found(), found("red"), found("green")) == ([last, alone], [third, alone], [second])
        assert found(before=journal.runs.get(last).started) == [alone]
