"""Putting an approval or a question to the person, in the dialog that Claude Code gives a server.

That dialog shows four lines, and cuts each at the terminal's width. So a longer call takes several
dialogs, and only the last one approves. One that would take too many is only named there, and is
approved where all of it can be read.
"""

import json
from contextlib import suppress

from mcp import types
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from rich.cells import chop_cells

from remit.core.text import one_line, unmistakable
from remit.core.values import JsonObject
from remit.gate.answers import Answer
from remit.journal.approvals import Approval
from remit.journal.review import Review, options_of
from remit.runtime.lifecycle.people import current_user

_LINES = 4
_MOST_PAGES = 10
_MARGIN = 8
_NARROWEST = 40
# It begins the rest of a long line, which could otherwise pass for a line of a diff.
_GOES_ON = "… "
_IN_THE_DIFF = ("old_string", "new_string")


async def ask_in_dialog(
    session: ServerSession, approval: Approval, review: Review, columns: int
) -> Answer | None:
    width = columns - _MARGIN
    pages = _pages(approval, review, width)
    *first, last = pages or [_pointer(approval, review, width)]
    asks = bool(pages) and approval.is_question
    typed = {"answer": {"type": "string", "title": "Answer"}} if asks else {}
    with suppress(MCPError):
        for page in first:
            if (result := await session.elicit_form(page, _form({}))).action != "accept":
                return _answer(result, approval, was_shown=False)
        result = await session.elicit_form(last, _form(typed))
        return _answer(result, approval, was_shown=bool(pages))
    return None


def _form(fields: JsonObject) -> JsonObject:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _pages(approval: Approval, review: Review, width: int) -> list[str]:
    """The text of each dialog. There are none unless they hold all that the person has to see."""
    texts, each = _texts(approval, review), _LINES - 1
    is_long = sum(map(len, texts)) > width * each * _MOST_PAGES
    if is_long or approval.asked.untrusted or width < _NARROWEST:
        return []
    lines = [line for text in texts for line in _wrapped(text, width)]
    if len(lines) <= _LINES and not review.patch:
        return ["\n".join(lines)]
    parts = [lines[start : start + each] for start in range(0, len(lines), each)]
    ending = "Type your answer." if approval.is_question else "Accept approves the call."
    feet = [*["Accept shows the next."] * (len(parts) - 1), ending]
    pages = [
        "\n".join([*part, f"Page {number} of {len(parts)}. {foot}"])
        for number, (part, foot) in enumerate(zip(parts, feet, strict=True), 1)
    ]
    return pages if len(pages) <= _MOST_PAGES else []


def _texts(approval: Approval, review: Review) -> list[str]:
    asked, place = approval.asked, f"In {review.place}"
    if approval.is_question:
        question = f"{asked.agent} asks: {asked.arguments.get('question')}"
        return [question, *filter(None, [" / ".join(options_of(approval))]), place]
    arguments, diff = asked.arguments, []
    if review.patch:
        diff = review.patch.removesuffix("\n").split("\n")
    if review.is_fragment:
        # The four lines that head such a patch only repeat the file's name.
        arguments, diff = {k: v for k, v in arguments.items() if k not in _IN_THE_DIFF}, diff[4:]
    call = f"{asked.agent} calls {asked.tool} {json.dumps(arguments, ensure_ascii=False)}"
    return [call, f"It waits: {asked.reason}", place, *diff]


def _wrapped(text: str, width: int) -> list[str]:
    plain = unmistakable(text).replace("\n", "\\n").replace("\t", "\\t")
    first, *rest = chop_cells(plain, width - len(_GOES_ON)) or [""]
    return [first, *(_GOES_ON + line for line in rest)]


def _pointer(approval: Approval, review: Review, width: int) -> str:
    what = "has a question" if approval.is_question else f"waits to call {approval.tool}"
    reply = f"answer {approval.id} TEXT" if approval.is_question else f"approve {approval.id}"
    place = one_line(review.place, len(review.place) * 10)
    # The end of a path tells workspaces apart.
    place = place if len(place) <= width - 3 else "…" + place[4 - width :]
    return (
        f"{one_line(f'{approval.agent} {what}')}. Not all of it can be shown here.\n"
        f"In {place}\n"
        f"See the console or `remit approvals`, then: remit {reply}\n"
        "Here, Accept only keeps it waiting, and Decline rejects it."
    )


def _answer(result: types.ElicitResult, approval: Approval, *, was_shown: bool) -> Answer | None:
    if result.action == "decline":
        return Answer(False, current_user(), "it was declined in Claude Code")
    if result.action != "accept" or not was_shown:
        return None
    if not approval.is_question:
        return Answer(True, current_user())
    text = str((result.content or {}).get("answer") or "").strip()
    return Answer(True, current_user(), text=text) if text else None
