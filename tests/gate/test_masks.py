"""Masking changes what is shown and stored, never what runs."""

import pytest
from support.desk import TOOLS, Desk
from support.with_settings import open_journal

from remit.core.masks import Masks
from remit.models.scripted import call

KEY = 'dummy "pass" 0123456789'
LONG = '''
    @tool(effects=["read"])
    def dump(before: int) -> str:
        """A long text with a key in it."""
        import os
        return "x" * before + os.environ["DB_PASSWORD"]
'''


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", KEY)


def stored():
    with open_journal() as journal:
        tables = ("events", "approvals", "runs", "run_texts", "denials")
        return repr([journal.database.query(f"SELECT * FROM {table}") for table in tables])


def test_a_key_in_arguments_reaches_the_tool_but_not_the_journal_even_after_a_wait(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "post"}})
    (approval,) = fleet.run({"solo": [call("post", body=f"use {KEY}!"), "ok"]}, task=KEY).approvals
    assert approval.arguments == {"body": "use [DB_PASSWORD]!"}
    fleet.approve()
    assert fleet.effects == [f"post use {KEY}!"]
    assert "0123456789" not in stored()


def test_a_call_fails_if_its_key_is_gone_when_it_resumes(tmp_path, monkeypatch):
    fleet = Desk(tmp_path, {"solo": {"tools": "post"}})
    fleet.run({"solo": [call("post", body=KEY), "ok"]})
    monkeypatch.delenv("DB_PASSWORD")
    fleet.approve()
    assert fleet.effects == [] and "DB_PASSWORD, which is not set" in fleet.results("solo")[0]


def test_a_mask_reaches_no_tool_and_is_not_turned_into_its_key(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "stamp"}})
    fleet.run({"solo": [call("stamp", text="[DB_PASSWORD]"), call("stamp", text="[A]"), "ok"]})
    assert fleet.calls() == [("stamp", "failed"), ("stamp", "done")]
    assert fleet.effects == ["stamp [A]"]


def test_a_key_is_masked_before_a_result_is_cut(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "dump"}}, tools=TOOLS + LONG)
    fleet.run({"solo": [call("dump", before=30_001 - len(KEY)), "ok"]})
    assert fleet.results("solo")[0].endswith("x[DB_PASSWORD]")


def test_a_key_in_the_origin_of_a_label_is_masked_before_it_is_cut(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "Read"}})
    fleet.run({"solo": [call("Read", file_path="x" * 42 + KEY), "ok"]})
    assert "01234" not in stored()


def test_a_key_that_is_also_an_agents_name_breaks_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "stamp-collector")
    agents = {"lead": {"tools": "Agent(stamp-collector)"}, "stamp-collector": {"tools": "stamp"}}
    fleet = Desk(tmp_path, agents)
    lead = [call("stamp-collector", brief="Go."), "ok"]
    fleet.run({"lead": lead, "stamp-collector": [call("stamp", text="a"), "done"]})
    assert (fleet.outcome.status, fleet.effects) == ("done", ["stamp a"])


@pytest.mark.parametrize(
    ("name", "is_key"),
    [
        *((name, True) for name in ("AWS_BEARER_TOKEN_BEDROCK", "NGROK_AUTHTOKEN", "GH_PAT")),
        *((name, True) for name in ("DB_PASS", "MYSQL_PWD", "SECRET_KEY_BASE", "RAILS_MASTER_KEY")),
        *((name, False) for name in ("PWD", "OLDPWD", "SSH_ASKPASS", "GPG_KEY", "TOKEN_FILE")),
    ],
)
def test_a_key_is_known_by_its_variables_name(monkeypatch, name, is_key):
    monkeypatch.setenv(name, value := "dummy-value-of-some-length")
    assert Masks().hide(value) == (f"[{name}]" if is_key else value)
