"""Shortening a conversation so that it fits a model's context.

Only the model's view changes. Labels, evidence and facts are read from the record, which keeps all.
Sizes are in bytes (see `models.sizes`), and the model's last count of tokens sets the rate.
"""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from remit.core.messages import Reply, Request, Usage
from remit.journal import events
from remit.models.model import window_of
from remit.models.sizes import BYTES_A_TOKEN, size_of_all, size_of_request
from remit.policy.flow import merged
from remit.runtime.agent.conversation import STUB, Conversation, Shortening
from remit.runtime.agent.summary import Ask, summarise

# The share of the window at which a compaction starts. The rest is for the reply.
_FULL = 0.8
# What has not been counted yet may be denser than prose, as code and numbers are.
_BYTES_A_NEW_TOKEN = 3
# The window that a refusal suggests, as a share of the request that was refused.
_BELOW_REFUSED = 0.9
# Steps whose results were set aside are summarised once they take this share of the room.
_MOST_SET_ASIDE = 1 / 6
_MOST_SUMMARY = 1 / 5


class Compactor:
    def __init__(self, conversation: Conversation, request: Request, ask: Ask) -> None:
        self._conversation = conversation
        self._request = request
        self._ask = ask
        self._model = conversation.context.member.model

    async def ahead(self) -> bool:
        """Compact if the request would nearly fill a known window. Gives whether it did."""
        conversation, window = self._conversation, self._known_window()
        if not window or conversation.view.steps == conversation.steps:
            return False
        size, tokens = self._measure()
        if tokens <= _FULL * window:
            return False
        return await self._compact(window, size, tokens, Usage(), refused=False)

    async def after(self, refusal: Reply) -> bool:
        """Compact a request that the model found too long. False if nothing can be taken out."""
        size, tokens = self._measure()
        window = int(min(self._known_window() or tokens, _BELOW_REFUSED * tokens))
        return await self._compact(window, size, tokens, refusal.usage, refused=True)

    def _known_window(self) -> int | None:
        """What the model states, or else what its refusals have shown."""
        last = self._conversation.compacted
        learnt = last.window if last and last.model == self._model.name else None
        return window_of(self._model) or learnt

    def _measure(self) -> tuple[int, float]:
        """The size of the request, and about how many tokens that is."""
        conversation, messages = self._conversation, self._request.messages
        size = size_of_request(self._request)
        turns = (turn for leg in reversed(conversation.legs) for turn in leg.record.turns[-1:])
        # A count from before the latest compaction is that of another view.
        last = next(turns, None) if conversation.view.steps < conversation.steps else None
        if not last or last.model != self._model.name or not last.reply.usage.input:
            return size, size / _BYTES_A_NEW_TOKEN
        since = next((n for n, m in enumerate(reversed(messages)) if isinstance(m, Reply)), 0)
        new = size_of_all(messages[len(messages) - since :])
        return size, max(last.reply.usage.tokens + new / _BYTES_A_NEW_TOKEN, size / BYTES_A_TOKEN)

    async def _compact(
        self, window: int, size: int, tokens: float, spent: Usage, *, refused: bool
    ) -> bool:
        conversation, began = self._conversation, time.monotonic()
        capacity = window * size / tokens
        barest = Shortening(summarised=conversation.steps, window=window)
        fixed = size_of_request(conversation.request(barest))
        if fixed >= capacity and not refused:
            return False
        # Beside a long brief, the steps get half of what is left, or else half of what they had.
        room = max(_FULL * capacity - fixed, (capacity - fixed) / 2)
        room = room if room > 0 else (size - fixed) / 2
        view = replace(_plan(conversation, room - len(conversation.view.summary)), window=window)
        if view.summarised > conversation.view.summarised:
            longest = int(_MOST_SUMMARY * room)
            summary = await summarise(conversation, view, self._ask, int(capacity / 2), longest)
            view, spent = replace(view, summary=summary.text), spent + summary.usage
        shorter = size_of_request(conversation.request(view)) < size
        if shorter or spent.tokens:
            view = view if shorter else replace(conversation.view, steps=conversation.steps)
            self._write(view, window, spent, time.monotonic() - began)
        return shorter

    def _write(self, view: Shortening, window: int, usage: Usage, seconds: float) -> None:
        context = self._conversation.context
        context.run.write(
            events.Compacted(
                context.record.id,
                context.record.agent,
                model=self._model.name,
                window=window,
                steps=view.steps,
                summarised=view.summarised,
                summary=view.summary,
                set_aside=view.set_aside,
                longest_result=view.longest_result,
                labels=merged(context.labels(), context.record.fresh_labels),
                usage=usage,
                seconds=seconds,
            )
        )


def _plan(conversation: Conversation, room: float) -> Shortening:
    """The mildest view whose steps fit `room`. It aims at half, so that it lasts some turns.

    The results of the last step have not been read yet, so they are shortened last.
    """
    old, steps = conversation.view, conversation.steps
    if steps == old.summarised:
        return old
    last, whole = steps - 1, _sizes(conversation, old.set_aside, None)
    stubbed = _sizes(conversation, old.summarised, STUB, end=last)

    def stubs_before(step: int) -> int:
        return sum(stubbed[: step - old.summarised])

    def whole_from(step: int) -> int:
        return sum(whole[step - old.set_aside :])

    choices = range(old.set_aside, last)
    aside = old.set_aside + bisect_left(
        choices, True, key=lambda step: stubs_before(step) + whole_from(step) <= room / 2
    )
    view, stubs = Shortening(steps, old.summarised, old.summary, aside), stubs_before(aside)
    if stubs > _MOST_SET_ASIDE * room:
        aside = old.set_aside + bisect_left(choices, True, key=lambda n: whole_from(n) <= room / 2)
        view, stubs = Shortening(steps, aside, old.summary, aside), 0
    left = whole_from(aside)
    if stubs + left <= room:
        return view
    lengths = range(STUB, max(int(room), STUB) + 1, STUB)
    fitting = bisect_right(lengths, room - stubs, key=lambda n: sum(_sizes(conversation, last, n)))
    if fitting:
        return replace(view, longest_result=lengths[fitting - 1])
    return Shortening(steps, steps, old.summary, steps)


def _sizes(
    conversation: Conversation, start: int, longest: int | None, end: int | None = None
) -> Sequence[int]:
    """Of each step, with as much of the follow-up that it answers as a summary would replace."""
    sizes = []
    for number, leg in conversation.numbered(start, end):
        sizes.append(size_of_all(conversation.exchange(leg, number, longest)))
        if number == leg.start:
            stays = [conversation.opening(leg, lasting=True)] * conversation.always_shows(leg)
            sizes[-1] += size_of_all([conversation.opening(leg)]) - size_of_all(stays)
    return sizes
