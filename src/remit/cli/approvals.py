"""`remit approvals`, `approve`, `reject` and `answer`."""

from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.output import console, print_json, say
from remit.cli.parameters import AsJson
from remit.core.settings import read_settings

if TYPE_CHECKING:
    from remit.journal.approvals import Approval
    from remit.journal.journal import Journal

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="From `remit approvals`.")]
By = Annotated[
    str | None, typer.Option("--by", metavar="NAME", help="Who answers. Default: your user name.")
]


def approvals(as_json: AsJson = False) -> None:
    """Show each call and question that waits for a person, exactly as it is."""
    from remit.cli.waiting import show_approval
    from remit.journal.journal import open_journal
    from remit.journal.review import review_of

    with open_journal(read_settings()) as journal:
        pending = journal.approvals.pending()
        reviews = [] if as_json else [review_of(journal, approval) for approval in pending]
    if as_json:
        print_json([approval.to_json() for approval in pending])
        return
    out = console()
    for approval, review in zip(pending, reviews, strict=True):
        show_approval(approval, review, out)
        out.print()
    if any(not approval.is_question for approval in pending):
        say("Answer with `remit approve ID` or `remit reject ID`.")
    if any(approval.is_question for approval in pending):
        say("Reply to a question with `remit answer ID TEXT`, or decline with `remit reject ID`.")
    if not pending:
        say("Nothing waits.")


def approve(approval: ApprovalId, by: By = None) -> None:
    """Allow one waiting call, once."""
    _decide(approval, True, by, None)


def reject(
    approval: ApprovalId,
    reason: Annotated[
        str | None, typer.Option("--reason", metavar="TEXT", help="What the agent is told.")
    ] = None,
    by: By = None,
) -> None:
    """Refuse one waiting call, or decline a question. The agent is told, and goes on."""
    _decide(approval, False, by, reason)


def answer(
    question: ApprovalId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Your reply, or an option's number.")],
    by: By = None,
) -> None:
    """Reply to an agent's question. That approves nothing."""
    from remit.journal.journal import open_journal
    from remit.journal.review import meant
    from remit.runtime.lifecycle.people import current_user

    with open_journal(read_settings()) as journal:
        text = meant(journal.approvals.get(question), text)
        found = journal.approvals.reply(question, text, by=current_user(by))
        say(f"answered: the question of {found.agent}. {_what_next(journal, found)}")


def _decide(approval: str, approved: bool, by: str | None, reason: str | None) -> None:
    from remit.journal.journal import open_journal
    from remit.runtime.lifecycle.people import current_user

    with open_journal(read_settings()) as journal:
        found = journal.approvals.answer(
            approval, approved=approved, by=current_user(by), reason=reason
        )
        if found.status == "used":
            say(f"{found.id} was approved and used before; {found.tool} does not run again.")
        else:
            say(f"{found.status}: {found.tool} by {found.agent}. {_what_next(journal, found)}")


def _what_next(journal: "Journal", found: "Approval") -> str:
    from remit.journal.holders import is_held

    entry = journal.runs.get(found.run)
    if entry.request.queued:
        return f"A worker carries on; to follow it: remit resume {entry.id}"
    # The service that started a run takes it up again by itself.
    if is_held(entry) or entry.request.driver or entry.request.trigger or entry.status == "done":
        return f"To see how it went: remit log {entry.id}"
    return f"To carry on: remit resume {entry.id}"
