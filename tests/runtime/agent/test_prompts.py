from datetime import date

from support.fleets import Fixture

from remit.fleet.load import load_fleet
from remit.models.scripted import call
from remit.runtime.agent.prompts import system_prompt


def test_the_opening_gives_the_date_and_only_a_reader_its_folder(tmp_path):
    agents = {"lead": {"tools": "Agent(reader)"}, "reader": {"tools": "Read"}}
    fleet = Fixture(tmp_path, agents, workspace={"layoffs.txt": "x"})
    fleet.run({"lead": [call("reader", brief="Look."), "done"], "reader": ["seen"]})
    lead, reader = fleet.requests("lead")[0], fleet.requests("reader")[0]
    today = str(date.fromtimestamp(fleet.record.root.began.at))
    assert today in lead.messages[0].shown and str(tmp_path) not in repr(lead.messages)
    assert reader.messages[0].text == "Look."
    assert f'"{fleet.workspace}"' in reader.messages[0].shown
    assert "layoffs" not in reader.system + reader.messages[0].shown
    assert today not in reader.system and str(tmp_path) not in reader.system


def test_the_date_is_that_of_the_start_so_that_the_prefix_stays(tmp_path, monkeypatch):
    class Tomorrow(date):
        @classmethod
        def today(cls):
            return date(2099, 1, 1)

    def wait_for_midnight(request):
        monkeypatch.setattr("remit.runtime.agent.prompts.date", Tomorrow)
        return call("Glob", pattern="*")

    fleet = Fixture(tmp_path, {"solo": {"tools": "Glob"}})
    fleet.run({"solo": [wait_for_midnight, "done"]})
    first, second = fleet.requests("solo")
    assert second.messages[0] == first.messages[0]


def test_only_the_default_model_is_told_its_tools_twice(tmp_path):
    fleet = load_fleet(Fixture(tmp_path, {"solo": {"tools": "Read(src/**), Glob"}}).path)
    tiny, other = (system_prompt(fleet.agents["solo"], fleet, name) for name in ("local", "a:b"))
    assert "You hold Read(src/**), Glob and no other tool. Your effects are: read" in tiny
    assert other.endswith("\n\nThese tools are limited to their scopes: Read(src/**).")
