"""Showing what waits for a person: a call to approve, or a question."""

import json
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from remit.cli.quoting import patch_lines, print_lines, quoted, width_of, wrapped
from remit.core.text import visible
from remit.journal.approvals import Approval
from remit.journal.review import Review


def show_approval(
    approval: Approval, review: Review, out: Console, *, with_task: bool = True
) -> None:
    """All of it, never cut. A chat leaves out the root's briefs: they are its own messages."""
    width = width_of(out)
    agent, place = visible(approval.agent), (f"  {approval.id}, run {approval.run}", "dim")
    context = [*wrapped("  ", f"in {review.place}", width), *_context(approval, width, with_task)]
    if who := approval.who_may_answer:
        context += wrapped("  ", who, width, "bold")
    if approval.is_question:
        title = Text.assemble((f"{agent} has a question", "bold cyan"), place)
        print_lines([title, *context, *_question(approval, width)], out)
    else:
        title = Text.assemble((f"{agent} wants to call {approval.tool}", "bold yellow"), place)
        reason = wrapped("  ", f"because {approval.asked.reason}", width)
        print_lines([title, *reason, *context, *_call(approval, review, width)], out)


def _context(approval: Approval, width: int, with_task: bool) -> Iterator[Text]:
    asked = approval.asked
    for agent, brief in asked.briefs:
        if with_task or agent != asked.briefs[0][0]:
            yield Text(f"  brief of {visible(agent)}", "bold")
            yield from quoted(brief, width)
    for label, origin in asked.labels.items():
        yield Text(f"  {label} data came from", "bold")
        yield from quoted(origin, width)


def _question(approval: Approval, width: int) -> Iterator[Text]:
    yield Text("  it asks", "bold")
    yield from quoted(approval.arguments["question"], width, "cyan")
    if options := approval.arguments.get("options"):
        yield Text("  it suggests", "bold")
        for number, option in enumerate(options, 1):
            # On one line, so that one option cannot pass for two.
            yield from quoted(f"{number}. {option}".replace("\n", "\\n"), width, "cyan")


def _call(approval: Approval, review: Review, width: int) -> Iterator[Text]:
    asked = approval.asked
    for name, value in asked.arguments.items():
        # The patch holds all of both texts.
        if review.is_fragment and name in ("old_string", "new_string"):
            continue
        yield from wrapped("  ", f"argument {_name(name)}", width, "bold")
        marked = [origin.value for origin in asked.untrusted if origin.argument == name]
        yield from quoted(value, width, marked=marked)
    for fact in asked.facts:
        yield Text("  fact that it passes on, and its source", "bold")
        yield from quoted(f"{fact.source}\n{fact.text}", width)
    if review.patch is not None:
        yield Text("  patch" if review.patch else "  patch (empty)", "bold")
        yield from patch_lines(review.patch, width)
    for origin in asked.untrusted:
        yield from wrapped("  ", f"untrusted value in {_name(origin.argument)}", width, "bold red")
        yield from quoted(origin.value, width, marked=[origin.value])
        yield Text("  where it first appeared", "bold")
        yield from quoted(origin.source, width)


def _name(argument: str) -> str:
    return argument if argument.isidentifier() else json.dumps(argument)
