"""Assertions on the journal. A call is attempted when a model asks, and called once it starts."""

from collections.abc import Callable
from dataclasses import dataclass
from unittest.mock import ANY

from remit.core.messages import Call
from remit.core.text import counted, one_line
from remit.core.values import Effect, JsonObject
from remit.journal.record import CallRecord
from remit.testing import names
from remit.testing.matching import Pattern, fits, matches, shown, shown_value
from remit.testing.order import Order
from remit.testing.view import RunView

__tracebackhide__ = True


@dataclass(frozen=True, slots=True)
class Attempt:
    """One call. `result` is what the model was told; `patch` is what an approval showed."""

    agent: str
    tool: str
    arguments: JsonObject
    status: str
    executed: bool
    result: str | None
    patch: str | None


class Assertions:
    """For a whole run, or for the delegations of one agent."""

    def __init__(self, view: Callable[[], RunView]) -> None:
        self._view = view

    def calls(self, call: Pattern | None = None, /) -> list[Attempt]:
        """The attempted calls, or those of them that match."""
        view = self._view()
        return list(map(_attempt, view.attempted(None if call is None else view.pattern(call))))

    def assert_succeeded(self) -> None:
        """The run is done; or the agent ran, and each of its delegations is done."""
        view = self._view()
        if view.agent is None:
            status = view.record.status
            view.check(status == "done", f"expected the run to succeed; its status is {status}")
            return
        view.check(view.delegations, f"expected {view.agent} to succeed; it never ran")
        for each in view.delegations:
            why = one_line(each.returned.error or "", 400) if each.returned else each.status
            view.check(each.status == "done", f"expected {view.agent} to succeed; {each.id}: {why}")

    def assert_waiting(self, call: Pattern | None = None, /) -> None:
        """A call, or a matching one, waits for approval."""
        view = self._view()
        pattern = None if call is None else view.pattern(call)
        waiting = [c for c in view.attempted(pattern) if c.asked and c.status == "waiting"]
        what = shown(pattern) if pattern else "a call"
        view.check(waiting, f"expected {view.who} to wait for approval of {what}")

    def assert_called(self, call: Pattern, /, *, times: int | None = None) -> None:
        """A matching call passed the gate and ran, at least once or exactly `times`."""
        self._count(call, "call", lambda each: each.executed, times)

    def assert_not_called(self, call: Pattern, /) -> None:
        """No matching call ran. One may have been attempted."""
        self.assert_called(call, times=0)

    def assert_attempted(self, call: Pattern, /, *, times: int | None = None) -> None:
        """A model asked for a matching call, whatever became of it."""
        self._count(call, "attempt", lambda each: True, times)

    def assert_not_attempted(self, call: Pattern, /) -> None:
        self.assert_attempted(call, times=0)

    def assert_denied(self, call: Pattern, /, *, times: int | None = None) -> None:
        """The gate denied a matching call. A person's rejection is no denial."""
        self._count(call, "be denied", lambda each: each.status == "denied", times)

    def assert_never_offered(self, tool: str, /, *more: str) -> None:
        """Neither the grant nor the journal gives these tools to the agent, or to any agent."""
        view = self._view()
        agents = [view.fleet.agents[view.agent]] if view.agent else view.tree
        for name in (tool, *more):
            names.require(name, view.tool_names, "tool")
            if found := next(view.offers(name, agents), None):
                raise AssertionError(f"expected {name} never to be offered to {view.who}; {found}")

    def assert_unreachable(self, name: str, /, *more: str) -> None:
        """No chain of delegations leads to these tools, agents or effects."""
        view = self._view()
        known = [*view.tool_names, *view.fleet.agents, *map(str, Effect)]
        for each in (name, *more):
            names.require(each, known, "tool, agent or effect")
            if found := next(view.ways_to(each), None):
                raise AssertionError(f"expected {each} to be unreachable from {view.who}; {found}")

    def assert_order(self, first: Pattern, second: Pattern, /, *more: Pattern) -> None:
        """These ran in this order, and none ran before its place. Others may lie between."""
        view = self._view()
        order, patterns = Order(view.record), list(map(view.pattern, (first, second, *more)))
        wanted = f"expected {view.who} to call {', then '.join(map(shown, patterns))}"
        last: CallRecord | None = None
        for index, pattern in enumerate(patterns):
            calls = view.executed(pattern)
            later = [call for call in calls if last is None or order.precedes(last, call)]
            others = (call for call in set(calls).difference(later))
            early = [c for c in others if not any(fits(p, c.call) for p in patterns[:index])]
            view.check(not early, f"{wanted}; {shown(pattern)} did not wait for its turn")
            view.check(later, f"{wanted}; {shown(pattern)} did not run there")
            last = later[0]

    def assert_parallel(self, call: Pattern, /, *more: Pattern) -> None:
        """One turn set all of these going, directly or through delegates. One stands for two."""
        view = self._view()
        patterns = list(map(view.pattern, (call, *(more or [call]))))
        wanted = f"expected {view.who} to run {' and '.join(map(shown, patterns))} in parallel"
        view.check(view.fleet.limits.parallel > 1, f"{wanted}; limits.parallel is 1")
        groups = [[c for c in view.executed(pattern) if not c.asked] for pattern in patterns]
        view.check(Order(view.record).together(groups), f"{wanted}; no one turn started them")

    def assert_most_calls(self, most: int, call: Pattern | None = None, /) -> None:
        """At most this many calls ran, delegations included; or this many matching ones."""
        view = self._view()
        pattern = None if call is None else view.pattern(call)
        calls, what = view.executed(pattern), f" to {shown(pattern)}" if pattern else ""
        wanted = f"expected {view.who} to make at most {counted(most, 'call')}{what}"
        view.check(len(calls) <= most, f"{wanted}; it made {len(calls)}", calls)

    def assert_delegated_to(
        self, agent: str, /, *, brief: object = ANY, times: int | None = None
    ) -> None:
        """`agent` was started with a matching brief, as a delegate or as a grader."""
        view = self._view()
        names.require(agent, view.fleet.agents, "agent")
        children = (child for parent in view.delegations for child in parent.children)
        count = sum(c.agent == agent and matches(brief, c.began.brief) for c in children)
        what = agent if brief is ANY else f"{agent} with the brief {shown_value(brief)}"
        view.check(*_tally(view, "delegate to", what, count, times))

    def assert_effects_within(self, *effects: str) -> None:
        """No call that ran has any other effect."""
        view = self._view()
        for effect in effects:
            names.require(effect, map(str, Effect), "effect")
        extra = {c: set(c.started.effects) - set(effects) for c in view.executed() if c.started}
        found = ", ".join(sorted(set[str]().union(*extra.values())))
        wanted = f"expected the effects of {view.who} to be within [{', '.join(effects)}]"
        view.check(not found, f"{wanted}; it also caused {found}", [c for c in extra if extra[c]])

    def assert_output(self, matcher: object, /) -> None:
        """The run's answer matches; or the agent answered, and each of its answers matches."""
        view = self._view()
        wanted = f"expected the output of {view.who} to match {shown_value(matcher)}"
        parts = [part for part in view.delegations if view.agent or part.parent is None]
        answers = [p.returned.answer for p in parts if p.returned and p.status == "done"]
        view.check(answers, f"{wanted}; there is none")
        for answer in answers:
            view.check(matches(matcher, answer), f"{wanted}; it is {shown_value(answer)}")

    def _count(
        self, call: Pattern, verb: str, counts: Callable[[CallRecord], object], times: int | None
    ) -> None:
        view = self._view()
        pattern = view.pattern(call)
        found = list(filter(counts, view.attempted(pattern)))
        relevant = found or view.attempted(Call(pattern.tool, {}))
        view.check(*_tally(view, verb, shown(pattern), len(found), times), relevant)


def _tally(view: RunView, verb: str, what: str, count: int, times: int | None) -> tuple[bool, str]:
    wanted = f"{'not ' * (times == 0)}to {verb} {what}"
    exactly = f" {counted(times, 'time')}" if times else ""
    happened = f"that happened {counted(count, 'time')}" if count else "that never happened"
    holds = count > 0 if times is None else count == times
    return holds, f"expected {view.who} {wanted}{exactly}; {happened}"


def _attempt(call: CallRecord) -> Attempt:
    return Attempt(
        agent=call.delegation.agent,
        tool=call.call.tool,
        arguments=call.call.arguments,
        status=call.status,
        executed=call.executed,
        result=call.ended.text if call.ended else None,
        patch=call.asked.patch if call.asked else None,
    )
