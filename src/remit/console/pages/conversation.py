"""The page of a conversation: a run and its follow-ups, from the first message to the last."""

import time
from functools import partial
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from remit.audit import changes
from remit.console.console import Console
from remit.console.views.side_effects import SideEffects, side_effects_of
from remit.core.values import Json
from remit.journal.conversations import conversation_of, entries_of
from remit.journal.runs import RunEntry
from remit.journal.search import Marks, answer_of, marks_of, status_of


class MessageAndAnswer(NamedTuple):
    """One message, and what came of it."""

    entry: RunEntry
    marks: Marks
    answer: Json
    files: changes.Summary
    effects: SideEffects


def detail(console: Console, request: Request) -> Response:
    journal = console.journal
    conversation = conversation_of(journal, journal.runs.get(request.path_params["run"]).id)
    entries = entries_of(journal, conversation)

    def messages() -> dict[str, object]:
        marks = marks_of(journal, conversation.runs)
        files_of = partial(changes.summary, journal, inherits=False)
        found = [
            MessageAndAnswer(
                e,
                marks[e.id],
                answer_of(journal, e.id),
                files_of(e.id),
                side_effects_of(journal, e.id),
            )
            for e in entries
        ]
        paths = {path for each in found for path in (*each.files.changed, *each.files.waiting)}
        return {"messages": found, "files": len(paths)}

    # Apply and Undo do not change a run's entry, so they show with the next minute.
    version = (time.time() // 60, [(entry.updated, status_of(entry)) for entry in entries])
    return console.page(
        request, "conversation", version=version, costly=messages, conversation=conversation
    )
