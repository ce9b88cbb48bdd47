"""Short descriptions of calls and spending, for every face that shows a run."""

from remit.core.messages import Usage
from remit.core.text import counted, one_line
from remit.core.values import JsonObject, as_text
from remit.journal.events import Compacted, JobChanged
from remit.journal.record import CallRecord, RunRecord
from remit.policy.actions import Exchange


def compaction_line(event: Compacted) -> str:
    how = "summarised its earlier steps" if event.summarised else "set old results aside"
    return f"{how}, to fit {event.window:,} tokens" if event.window else how


def job_line(event: JobChanged) -> str:
    return f"job {event.number} {event.how}: {one_line(event.command, 80)}"


def exchange_line(exchange: Exchange) -> str:
    what, rule, _, credential, times = exchange
    how = "refused" if rule is None else f"by {rule.removesuffix(f' as {credential}')}"
    parts = [what + f" ({times:,} times)" * (times > 1), how, credential and f"with {credential}"]
    return one_line(", ".join(filter(None, parts)), 400)


def arguments_line(call: CallRecord, width: int = 80) -> str:
    return arguments_text(call.call.arguments, width)


def arguments_text(arguments: JsonObject, width: int = 80) -> str:
    """The first argument bare, then the others by name."""
    shown = [
        one_line(as_text(value), width)
        if index == 0
        else f"{key}={one_line(as_text(value), width)}"
        for index, (key, value) in enumerate(arguments.items())
    ]
    return one_line(" ".join(shown), width)


def command_of(driver: str) -> str:
    """The command whose runs have `driver`."""
    return "remit exec" if driver == "exec" else f"remit launch {driver}"


def cost(usage: Usage) -> str:
    if usage.dollars is None:
        return "cost unknown"
    return f"${usage.dollars:.4f}" if 0 < usage.dollars < 1 else f"${usage.dollars:,.2f}"


def totals(record: RunRecord, seconds: float | None = None, *, driver: str | None = None) -> str:
    """Remit does not see what a `driver` spends, so it is named in the place of tokens and cost."""
    spent = [counted(record.usage.tokens, "token"), cost(record.usage)]
    calls = [call for call in record.calls.values() if call.child is None]
    denials = sum(call.denials for call in calls)
    parts = [
        counted(max(len(record.delegations) - 1, 0), "delegation"),
        counted(len(calls), "call"),
        counted(denials, "denial"),
        *([f"by {command_of(driver)}"] if driver else spent),
        f"{seconds or record.seconds:,.1f} s",
    ]
    return " · ".join(parts)
