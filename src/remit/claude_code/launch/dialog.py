"""Putting an approval or a question to the person, in the dialog that Claude Code gives a server.

That dialog shows four lines, and cuts each at the terminal's width. A call that does not fit is
only named there, and is approved where all of it can be read.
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
from remit.runtime.lifecycle.people import current_user

_LINES = 4
_MARGIN = 8


async def ask_in_dialog(session: ServerSession, approval: Approval, columns: int) -> Answer | None:
    whole = shown_whole(approval, columns - _MARGIN)
    typed = (
        {"answer": {"type": "string", "title": "Answer"}} if whole and approval.is_question else {}
    )
    form: JsonObject = {"type": "object", "properties": typed, "required": list(typed)}
    with suppress(MCPError):
        return _answer(
            await session.elicit_form(whole or _pointer(approval), form), approval, whole
        )
    return None


def shown_whole(approval: Approval, width: int) -> str | None:
    """The text of the dialog, if that holds all that the person has to see."""
    asked = approval.asked
    if asked.patch is not None or asked.untrusted or width < 20:
        return None
    if approval.is_question:
        options = " / ".join(asked.arguments.get("options") or ())
        texts = [f"{asked.agent} asks: {asked.arguments.get('question')}", options]
    else:
        arguments = json.dumps(asked.arguments, ensure_ascii=False)
        texts = [f"{asked.agent} calls {asked.tool} {arguments}", f"It waits: {asked.reason}"]
    texts = [unmistakable(text).replace("\n", "\\n").replace("\t", "\\t") for text in texts if text]
    if len(texts[0]) > width * _LINES:
        return None
    call, rest = (
        chop_cells(texts[0], width),
        [line for t in texts[1:] for line in chop_cells(t, width)],
    )
    return "\n".join([*call, *rest]) if len(call) + len(rest) <= _LINES else None


def _pointer(approval: Approval) -> str:
    what = "has a question" if approval.is_question else f"waits to call {approval.tool}"
    reply = f"answer {approval.id} TEXT" if approval.is_question else f"approve {approval.id}"
    return (
        f"{one_line(f'{approval.agent} {what}')}. Not all of it can be shown here.\n"
        "Read it in the console, or with `remit approvals` in another terminal.\n"
        f"Answer there: remit {reply}\n"
        "Here, Accept only keeps it waiting, and Decline rejects it."
    )


def _answer(result: types.ElicitResult, approval: Approval, whole: str | None) -> Answer | None:
    if result.action == "decline":
        return Answer(False, current_user(), "it was declined in Claude Code")
    if result.action != "accept" or not whole:
        return None
    if not approval.is_question:
        return Answer(True, current_user())
    text = str((result.content or {}).get("answer") or "").strip()
    return Answer(True, current_user(), text=text) if text else None
