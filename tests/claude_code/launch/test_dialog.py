from types import SimpleNamespace

import pytest
from mcp import types

from remit.claude_code.launch.dialog import ask_in_dialog
from remit.journal import events
from remit.journal.approvals import Approval
from remit.journal.review import Review, edit_patch

pytestmark = pytest.mark.anyio


async def accepting(
    arguments, *, patch=None, columns=80, content=None, accepts=99, then="decline", **more
):
    """The text that is shown, and the answer that so many Accepts and `then` give."""
    tool = "Edit" if "old_string" in arguments else "post"
    asked = events.Asked(
        "c1", "lead", "a1", tool, arguments, patch, (), {}, None, "it is gated", "", **more
    )
    is_edit = tool == "Edit"
    review = Review("/w", False, edit_patch(arguments, "/w") if is_edit else patch, is_edit)
    shown = []

    async def elicit_form(text, form):
        shown.append(text)
        assert text.count("\n") < 4
        action = "accept" if len(shown) <= accepts else then
        return types.ElicitResult(action=action, content=content)

    session = SimpleNamespace(elicit_form=elicit_form)
    answer = await ask_in_dialog(session, Approval("r1", "pending", asked), review, columns)
    return "\n\n".join(shown), answer


async def test_a_call_is_shown_as_plain_text():
    text, answer = await accepting({"body": "a\nb\x1b[2J\u202e\xa0#"})
    call = 'lead calls post {"body": "a\\nb\\u001b[2J\\u202e\\xa0#"}'
    assert text == f"{call}\nIt waits: it is gated\nIn /w" and answer.approved


async def test_an_edit_is_shown_as_a_diff_and_only_its_last_page_approves():
    new = "one\n" + "x" * 69 + "-two"
    edit = {"file_path": "a", "old_string": "one\ntwo", "new_string": new, "replace_all": True}
    text, answer = await accepting(edit)
    assert answer.approved and text.split("\n") == [
        'lead calls Edit {"file_path": "a", "replace_all": true}',
        *("It waits: it is gated", "In /w", "Page 1 of 3. Accept shows the next.", ""),
        *(" one", "-two", "+" + "x" * 69, "Page 2 of 3. Accept shows the next.", ""),
        *("… -two", "Page 3 of 3. Accept approves the call."),
    ]
    for accepts in range(3):
        assert not (await accepting(edit, accepts=accepts))[1].approved
        text, answer = await accepting(edit, accepts=accepts, then="cancel")
        assert (text.count("Page "), answer) == (accepts + 1, None)


async def test_a_patch_is_shown_to_its_last_line():
    text, answer = await accepting({"body": "x"}, patch="--- a/a\n+++ b/a\n+last")
    assert "--- a/a\n+++ b/a\n+last\n" in text and answer.approved


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ("x" * 2200, {}),
        ("語" * 1100, {}),
        ("x", {"columns": 20}),
        ("x", {"patch": "+a\n" * 28}),
        ("x", {"untrusted": (events.Origin("to", "x", "a page"),)}),
    ],
)
async def test_what_cannot_be_shown_whole_cannot_be_approved_there(body, more):
    text, answer = await accepting({"body": body}, **more)
    assert answer is None and "remit approve a1" in text and "\nIn /w\n" in text


async def test_a_question_takes_text():
    question = {"question": "Which?", "options": ["a", "b"]}
    text, answer = await accepting(question, kind="question", content={"answer": " b "})
    assert (text, answer.text) == ("lead asks: Which?\na / b\nIn /w", "b")
    assert (await accepting(question, kind="question", content={"answer": " "}))[1] is None
