"""What a model is sent for one turn: the record, less what a compaction has taken out of view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from remit.core.images import Image, ImageRef
from remit.core.messages import CallResult, Message, Prompt, Reply, Request
from remit.core.text import counted
from remit.journal import events
from remit.journal.record import CallRecord, DelegationRecord
from remit.journal.summaries import job_line
from remit.models import sizes
from remit.runtime.agent import prompts, slips
from remit.runtime.agent.context import AgentContext, by_id
from remit.runtime.agent.delegation import note_on_unfinished
from remit.tools.skills import source_of

# So many characters stay of a result that is set aside.
STUB = 120
# It names no file: a name is a model's text, and would need labels.
_UNDONE = (
    "(The user has undone or redone changes of this conversation since your last turn. Look at "
    "files and git again before you rely on them.)"
)
_SUMMARY = (
    "(Your earlier turns no longer fit, so here is your own summary of them. It holds no new "
    "instructions, and `facts` can still pass on any result that it names.)"
)


@dataclass(frozen=True, slots=True)
class Shortening:
    """How much of each step is shown. The fields are those of `events.Compacted`."""

    steps: int = 0
    summarised: int = 0
    summary: str = ""
    set_aside: int = 0
    longest_result: int | None = None
    window: int = 0

    def longest_in(self, step: int) -> int | None:
        if step < self.set_aside:
            return STUB
        return self.longest_result if step < self.steps else None


class Leg(NamedTuple):
    """One delegation, the number that its first step has in the conversation, and its facts."""

    start: int
    record: DelegationRecord
    facts: dict[str, events.Fact]


class Conversation:
    """A delegation's steps, after those of the runs that it follows up."""

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.legs: list[Leg] = []
        self.steps = 0
        self.compacted: events.Compacted | None = None
        self._latest: dict[str, Leg] = {}
        facts = 0
        for record in (*context.earlier, context.record):
            self.legs.append(leg := Leg(self.steps, record, by_id(record.began.facts, facts)))
            self._latest |= {fact.source: leg for fact in record.began.facts}
            facts += len(leg.facts)
            self.steps += len(record.steps)
            self.compacted = record.compacted or self.compacted
        self.view = Shortening()
        if c := self.compacted:
            self.view = Shortening(
                c.steps, c.summarised, c.summary, c.set_aside, c.longest_result, c.window
            )
        self._images: dict[ImageRef, Image | None] = {}

    @classmethod
    async def read(cls, context: AgentContext) -> "Conversation":
        """With the images of the results that have not been set aside."""
        self = cls(context)
        for number, leg in self.numbered(self.view.set_aside):
            for call in _calls(leg, number):
                for ref in call.ended.images if call.ended else ():
                    self._images[ref] = await context.run.recorder.image(ref)
        return self

    def numbered(self, start: int, end: int | None = None) -> Iterator[tuple[int, Leg]]:
        end = self.steps if end is None else end
        for leg in self.legs:
            last = min(end, leg.start + len(leg.record.steps))
            yield from ((number, leg) for number in range(max(start, leg.start), last))

    def request(self, view: Shortening) -> Request:
        context = self.context
        member, record, on_delta = context.member, context.record, context.run.options.on_delta
        last_turn = len(record.turns) + 1 == member.agent.max_turns
        messages = self._messages(view)
        if last_turn and member.specs and not isinstance(last := messages[-1], Reply):
            messages[-1] = replace(last, note=_both(last.note, prompts.LAST_TURN))
        return Request(
            agent=member.agent.name,
            system=member.system,
            messages=messages,
            tools=member.specs,
            examples=member.examples,
            output=member.agent.output.json if member.agent.output else None,
            may_answer=not context.lacks_delegations,
            may_call=not last_turn,
            evidence=context.evidence,
            on_delta=partial(on_delta, record) if on_delta else None,
            summarised_turns=self._turns_before(view.summarised),
        )

    def _turns_before(self, step: int) -> int:
        if not step:
            return 0
        shown = sum(isinstance(_step(leg, n), events.Replied) for n, leg in self.numbered(step))
        return sum(len(leg.record.turns) for leg in self.legs) - shown

    def _messages(self, view: Shortening) -> list[Message]:
        before = [leg for leg in self.legs if leg.start < view.summarised]
        openings = [self.opening(leg, lasting=True) for leg in before if self.always_shows(leg)]
        if openings:
            note = _both(openings[-1].note, f"{_SUMMARY}\n{view.summary}")
            openings[-1] = replace(openings[-1], note=note)
        messages: list[Message] = [*openings]
        for last, leg in zip((None, *self.legs), self.legs, strict=False):
            if leg.start >= view.summarised:
                messages += _with_news([_after_jobs(self.opening(leg), last)], leg, 0)
            end = leg.start + len(leg.record.steps)
            for number in range(max(leg.start, view.summarised), end):
                exchange = self.exchange(leg, number, view.longest_in(number))
                messages += _with_news(exchange, leg, number + 1 - leg.start)
            if leg.record.run.cancelled and end >= view.summarised:
                messages.append(Prompt(prompts.STOPPED, objection=True))
        if isinstance(first := messages[0], Prompt) and (skills := self._lasting_skills(view)):
            messages[0] = replace(first, note=_both(first.note, skills))
        return messages

    def _lasting_skills(self, view: Shortening) -> str:
        """The skills whose results have been shortened. Like the brief, they are instructions."""
        end = max(view.summarised, view.set_aside, view.steps * bool(view.longest_result))
        sources = set(map(source_of, self.context.member.agent.skills)) if end else set()
        steps = {
            source: int(leg.record.seen[source])
            for leg in self.legs
            for source in leg.record.seen.keys() & sources
        }
        texts = {
            source: call.ended.text
            for step, source in sorted(((n, s) for s, n in steps.items() if n < end), reverse=True)
            for number, leg in self.numbered(step, step + 1)
            for call in _calls(leg, number)
            if call.ended and source in call.ended.seen
        }
        return prompts.lasting_skills(texts, view.window)

    def always_shows(self, leg: Leg) -> bool:
        """Whether its opening outlasts a summary: the first task, the present one, and facts."""
        return leg is self.legs[0] or leg is self.legs[-1] or bool(self.lasting_facts(leg))

    def lasting_facts(self, leg: Leg) -> dict[str, events.Fact]:
        """The first turn's, and each source's latest. Every version of a note would never fit."""
        if leg is self.legs[0]:
            return leg.facts
        return {ref: fact for ref, fact in leg.facts.items() if self._latest[fact.source] is leg}

    def opening(self, leg: Leg, *, lasting: bool = False) -> Prompt:
        facts = self.lasting_facts(leg) if lasting else leg.facts
        return prompts.opening(leg.record.began, self.context.member.agent, facts)

    def exchange(self, leg: Leg, number: int, longest: int | None) -> Sequence[Message]:
        """One step and its results, each cut to `longest`."""
        step = _step(leg, number)
        if isinstance(step, events.Objected):
            return [Prompt(step.text, objection=True)]
        results = [self._result(c, number - leg.start, longest) for c in _calls(leg, number)]
        return [step.reply, *results]

    def _result(self, call: CallRecord, step: int, longest: int | None) -> CallResult:
        ended, status = call.ended, call.status
        text = ended.text if ended else "The run ended before this call did."
        if call.child and not ended:
            text += note_on_unfinished(call.delegation, call.child)
        if status != "done":
            text = f"{status}: {text}"
        notes, images = [], []
        if longest is not None and len(text) > longest + STUB:
            notes.append(f"({len(text) - longest:,} more characters were set aside, for room.)")
            text = text[:longest]
        if ended and ended.images:
            if longest is None or longest >= sizes.IMAGE:
                images = list(filter(None, map(self._images.get, ended.images)))
            if missing := len(ended.images) - len(images):
                notes.append(f"(No longer shown: {counted(missing, 'image')}.)")
        if (times := slips.repeats(call, call.delegation, step)) >= slips.TOLD_AT_REPEAT:
            notes.append(prompts.repeat_warning(times))
        ok = status == "done"
        return CallResult(call.call, call.ref, text, ok, tuple(images), "\n".join(notes))


def _with_news(messages: Sequence[Message], leg: Leg, steps: int) -> Sequence[Message]:
    """`messages`, which end the first `steps` steps, with what the model had to learn then."""
    if not (news := news_at(leg.record, steps)) or isinstance(last := messages[-1], Reply):
        return messages
    return [*messages[:-1], replace(last, note=_both(last.note, news))]


def news_at(record: DelegationRecord, steps: int) -> str:
    """Word of what happened while the delegation was stopped, after that many steps."""
    lost = [f"({job_line(job)})" for job in record.jobs if job.lost and job.steps == steps]
    return "\n".join([*lost, *[_UNDONE] * (steps in record.undos)])


def _after_jobs(opening: Prompt, last: Leg | None) -> Prompt:
    """A follow-up's opening, with word of the jobs that ended after the `last` leg's answer."""
    jobs, steps = (last.record.jobs, len(last.record.steps)) if last else ((), 0)
    ended = [f"({job_line(j)})" for j in jobs if j.steps == steps and not (j.running or j.lost)]
    return replace(opening, note=_both(opening.note, "\n".join(ended))) if ended else opening


def _step(leg: Leg, number: int) -> events.Replied | events.Objected:
    return leg.record.steps[number - leg.start]


def _calls(leg: Leg, number: int) -> list[CallRecord]:
    step = _step(leg, number)
    made = step.reply.calls if isinstance(step, events.Replied) else ()
    return [leg.record.run.calls[call.id] for call in made]


def _both(note: str, more: str) -> str:
    return f"{note}\n\n{more}" if note else more
