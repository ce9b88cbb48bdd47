"""Which fleets share keys, triggers and a day's spending."""

import asyncio
import shutil

import pytest
from support.fleets import Fixture

import remit
from remit.core.errors import RemitError
from remit.core.messages import Reply, Usage
from remit.core.settings import read_settings
from remit.fleet.load import load_fleet
from remit.journal.journal import open_journal
from remit.journal.pruning import delete_runs
from remit.models.scripted import ScriptedModel
from remit.runtime.lifecycle.dispatcher import Dispatcher
from remit.runtime.options import Options
from remit.testing.fleets import EvalSetting, opened

pytestmark = pytest.mark.both_journals
SOLO = {"solo": {"tools": "[]"}}
CAPPED = "limits.dollars_per_day = 2"


def costly():
    return ScriptedModel(solo=[Reply("ok", usage=Usage(90, 10, dollars=3))], other=["ok"])


def run(path, **choices):
    return remit.load(path).run_sync("Go.", model=costly(), **choices)


def other_names(path):
    """Each way to name the fleet at `path`, and at last the folder under another name."""
    yield from (path / "remit.toml", path / "agents", path / "agents/solo.md")
    (link := path.with_name("link")).symlink_to(path)
    yield link
    yield path.rename(path.with_name("renamed"))


def test_a_key_holds_however_the_fleet_is_named(tmp_path):
    path = Fixture(tmp_path, SOLO).path
    first = run(path, key="7").run
    assert [run(each, key="7").run for each in other_names(path)] == [first] * 5


def test_a_day_is_spent_however_the_fleet_is_named(tmp_path):
    path = Fixture(tmp_path, SOLO, toml=CAPPED).path
    assert run(path).status == "done"
    assert all("dollars_per_day: 2" in run(each).error for each in other_names(path))


def test_a_namesake_gets_no_key_or_trigger_until_it_has_an_id(tmp_path):
    first, namesake = (Fixture(tmp_path / each, SOLO).path for each in "ab")
    taken = run(first, key="7").run
    with open_journal(read_settings()) as journal:
        delete_runs(journal.database, [taken])
        with pytest.raises(RemitError, match=f"a fleet called fleet, in {first}"):
            Dispatcher(journal, Options(), None, [load_fleet(namesake)])
    with pytest.raises(RemitError, match='put id = "fleet"'):
        run(namesake, key="7")
    assert run(namesake).status == "done"
    (namesake / "remit.toml").write_text('id = "other"')
    assert run(namesake, key="7").run != taken == run(first, key="7").run
    (namesake / "remit.toml").write_text('id = "fleet"')
    assert run(namesake, key="7").run == taken


def test_a_namesake_cannot_watch_a_run_but_a_later_release_can(tmp_path):
    first, namesake = (Fixture(tmp_path / each, SOLO).path for each in "ab")
    earlier = run(first).run

    async def watched():
        return (await (await remit.load(namesake).watch(earlier)).outcome()).output

    with pytest.raises(RemitError, match="is no run of"):
        asyncio.run(watched())
    (namesake / "remit.toml").write_text('id = "fleet"')
    assert asyncio.run(watched()) == "ok"


def test_a_copy_under_another_name_is_another_fleet(tmp_path):
    path = Fixture(tmp_path, SOLO, toml=CAPPED).path
    first, second = (run(each, key="7") for each in (path, shutil.copytree(path, tmp_path / "b")))
    assert (first.run != second.run, second.status) == (True, "done")


def test_one_agent_is_not_given_the_answer_of_another(tmp_path):
    path = Fixture(tmp_path, SOLO | {"other": {"tools": "[]"}}).path
    run(path / "agents/solo.md", key="7")
    with pytest.raises(RemitError, match="of the agent solo"):
        run(path / "agents/other.md", key="7")


@pytest.fixture
def ceiling(tmp_path, monkeypatch):
    (tmp_path / "policy.toml").write_text("dollars_per_day = 5")
    monkeypatch.setenv("REMIT_POLICY", str(tmp_path / "policy.toml"))


def test_a_ceiling_counts_all_fleets_together(tmp_path, ceiling):
    runs = [run(Fixture(tmp_path / id, SOLO, toml=f'id = "{id}"').path) for id in "abc"]
    assert [each.status for each in runs] == ["done", "done", "failed"]
    assert "more than 5 dollars today" in runs[2].error and "policy.toml:1" in runs[2].error


def test_a_ceiling_counts_evals_of_a_real_model(tmp_path, ceiling):
    path = Fixture(tmp_path, SOLO).path

    def evaluate():
        with opened(EvalSetting(load_fleet(path), path, costly(), [], read_settings())) as fleet:
            return fleet.run("Go.").status

    assert [evaluate(), run(path).status, evaluate()] == ["done", "done", "failed"]
