from types import SimpleNamespace

import pytest
from mcp import types

from remit.claude_code.launch.dialog import ask_in_dialog
from remit.journal import events
from remit.journal.approvals import Approval

pytestmark = pytest.mark.anyio


async def accepting(arguments, *, patch=None, columns=80, content=None, **more):
    """The text that is shown, and the answer that Accept gives."""
    asked = events.Asked(
        "c1", "lead", "a1", "post", arguments, patch, (), {}, None, "it is gated", "", **more
    )
    shown = []

    async def elicit_form(text, form):
        shown.append(text)
        return types.ElicitResult(action="accept", content=content)

    session = SimpleNamespace(elicit_form=elicit_form)
    answer = await ask_in_dialog(session, Approval("r1", "pending", asked), columns)
    return shown[0], answer


async def test_a_call_is_shown_as_plain_text():
    text, answer = await accepting({"body": "a\nb\x1b[2J\u202e\xa0#"})
    assert text == 'lead calls post {"body": "a\\nb\\u001b[2J\\u202e\\xa0#"}\nIt waits: it is gated'
    assert answer.approved


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ("x" * 200, {}),
        ("語" * 100, {}),
        ("x", {"columns": 20}),
        ("x", {"patch": "+a"}),
        ("x", {"untrusted": (events.Origin("to", "x", "a page"),)}),
    ],
)
async def test_what_cannot_be_shown_whole_cannot_be_approved_there(body, more):
    text, answer = await accepting({"body": body}, **more)
    assert answer is None and "remit approve a1" in text


async def test_a_question_takes_text():
    question = {"question": "Which?", "options": ["a", "b"]}
    text, answer = await accepting(question, kind="question", content={"answer": " b "})
    assert (text, answer.text) == ("lead asks: Which?\na / b", "b")
    assert (await accepting(question, kind="question", content={"answer": " "}))[1] is None
