import pytest
from support.desk import Desk
from support.with_settings import open_journal

import remit
from remit.core.errors import RemitError
from remit.core.people import Person
from remit.models.scripted import call

AGENTS = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "AskUserQuestion, post"}}
ASK = call("AskUserQuestion", question="Which one?", options=["red", "blue"])


def asking(tmp_path, turn=ASK):
    fleet = Desk(tmp_path, AGENTS)
    fleet.run({"lead": [call("child", brief="Go."), "ok"], "child": [turn, "ok"]})
    with open_journal() as journal:
        (waiting,) = journal.approvals.pending()
    return fleet, waiting


def reply(question, text):
    with open_journal() as journal:
        journal.approvals.reply(question.id, text, by=Person("tester"))


@pytest.mark.both_journals
def test_a_childs_question_waits_and_takes_one_answer(tmp_path):
    fleet, question = asking(tmp_path)
    assert (fleet.outcome.status, question.is_question) == ("waiting", True)
    with pytest.raises(RemitError, match="is a question"):
        remit.load(fleet.path).approve(question.id)
    reply(question, "green")
    reply(question, "green")
    with pytest.raises(RemitError, match="already answered"):
        reply(question, "red")
    assert (fleet.resume().status, fleet.results("child")) == ("done", ["green"])


def test_a_reply_approves_nothing(tmp_path):
    fleet, approval = asking(tmp_path, call("post", body="x"))
    with pytest.raises(RemitError, match="is not a question"):
        reply(approval, "yes")
    assert (fleet.resume().status, fleet.effects) == ("waiting", [])


def test_a_question_can_be_declined(tmp_path):
    fleet, question = asking(tmp_path)
    remit.load(fleet.path).reject(question.id, reason="You choose.")
    fleet.resume()
    assert fleet.results("child") == ["rejected: a person declined to answer: You choose."]


def test_claude_codes_form_of_a_question_is_taken(tmp_path):
    only = {"question": "Which?", "header": "Colour", "options": [{"label": "red"}]}
    _, question = asking(tmp_path, call("AskUserQuestion", questions=[only]))
    assert question.arguments == {"question": "Which?", "options": ["red"]}
