"""What all models behind a server share: a turn is tried until it is had, and then priced."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from remit.core.images import Image
from remit.core.messages import Delta, Reply, Request, Usage
from remit.core.values import digest
from remit.models.hosted.failures import Failures
from remit.models.hosted.images import ABOUT_IMAGES, ImageTrials
from remit.models.hosted.patience import Patience
from remit.models.prices import Price, find_price, find_window
from remit.models.sizes import BYTES_A_TOKEN, size_of, size_of_request
from remit.models.targets import Target
from remit.models.wire.common import (
    ErrorReply,
    NoReply,
    UnreadableReply,
    thoughts_in,
    with_images,
    without_thoughts,
)
from remit.models.wire.schemas import with_real_names, with_stand_ins

TURN_SECONDS = 3600
_ABOUT_THOUGHTS = re.compile(
    r"Invalid .*thinking|thinking.* cannot be modified|invalid_encrypted_content"
    r"|(Corrupted|Invalid) thought signature"
)


@dataclass(frozen=True, slots=True)
class Served:
    """`cache_writes` counts the prompt tokens that went into the cache, which can cost more.

    They cost more again if they are kept `for_an_hour`. With an `error`, the turn failed after it
    had begun, and `reply` holds only what was used.
    """

    reply: Reply
    cache_writes: int = 0
    for_an_hour: bool = False
    error: ErrorReply | UnreadableReply | NoReply | None = None


class HostedModel(ABC):
    def __init__(
        self, target: Target, notify: Callable[[str], None], environment: Mapping[str, str]
    ) -> None:
        self.name = target.name
        self._target = target
        self._notify = notify
        self._environment = environment
        self._failures = Failures.at(target.name, target.endpoint)
        self._patience = Patience(notify)
        self._preparing = asyncio.Lock()
        self._prepared = False
        self._exits = AsyncExitStack()
        self._price: Price | None = None
        self._listed_window: int | None = None
        self._images = ImageTrials()
        self._refused_thoughts: set[str] = set()

    @property
    def window(self) -> int | None:
        return self._target.window or self._listed_window

    @abstractmethod
    async def _connect(self) -> None:
        """Make the client, and put its closing on `_exits`."""

    @abstractmethod
    async def _ask(self, request: Request) -> Served:
        """One try. Raises ErrorReply, NoReply, UnreadableReply or ModelError."""

    def _concede(self, error: ErrorReply, request: Request) -> str | None:
        """If `error` objects to something that a turn can do without, drop that and name it."""
        if _ABOUT_THOUGHTS.search(error.body) and (thoughts := thoughts_in(request)):
            # They are bound to a prompt that has since changed, or to another key's organisation.
            self._refused_thoughts.update(digest(thought.data) for thought in thoughts)
            return "thoughts"
        return None

    async def prepare(self) -> None:
        """Does nothing the second time."""
        async with self._preparing:
            if not self._prepared:
                await self._connect()
                self._price = find_price(self._target)
                self._listed_window = find_window(self._target)
                self._prepared = True

    async def close(self) -> None:
        self._prepared = False
        await self._exits.aclose()

    async def reply(self, request: Request) -> Reply:
        if not self._prepared:
            await self.prepare()
        if self._target.effort and not request.effort:
            request = replace(request, effort=self._target.effort)
        reply = await self._patience.keep_trying(partial(self._attempt, with_stand_ins(request)))
        if reply.stop == "context_full" and self._is_well_inside_the_window(request):
            self._listed_window = None  # This server has less, which the runtime now finds out.
        return reply

    def _is_well_inside_the_window(self, request: Request) -> bool:
        return size_of_request(request) / BYTES_A_TOKEN < (self._listed_window or 0) / 2

    async def _attempt(self, request: Request) -> Reply:
        """Asks again at once for as long as there is something left to concede."""
        conceded: set[str | None] = {None}
        suspects, left_out = self._images.suspects(request), frozenset[Image]()
        while True:
            shown = self._shown(request, left_out)
            try:
                reply = await self._try(shown)
            except ErrorReply as error:
                if stopped := self._failures.stop_of(error):
                    return stopped
                if not self._failures.is_objection(error):
                    raise self._failures.refused(error) from None
                if (concession := self._concede(error, shown)) not in conceded:
                    conceded.add(concession)
                elif ABOUT_IMAGES.search(error.body) and (group := next(suspects, None)):
                    left_out = group
                else:
                    raise self._failures.refused(error) from None
            except UnreadableReply as error:
                raise self._failures.unreadable(error) from None
            except NoReply as error:
                raise self._failures.unreachable(error) from None
            except TimeoutError as error:
                raise self._failures.unreachable(NoReply(error)) from None
            else:
                self._images.learn(shown, left_out)
                return reply

    def _shown(self, request: Request, left_out: frozenset[Image] = frozenset()) -> Request:
        shown = with_images(request, lambda i: self._images.allows(i) and i not in left_out)
        refused = self._refused_thoughts
        return without_thoughts(shown, refused) if refused else shown

    async def _try(self, request: Request) -> Reply:
        served, streamed = Served(Reply()), 0

        def count(delta: Delta) -> None:
            nonlocal streamed
            streamed += len(delta.text)
            request.report(delta.kind, delta.text)

        try:
            async with asyncio.timeout(TURN_SECONDS):
                served = await self._ask(replace(request, on_delta=count))
            if served.error:
                raise served.error
        except BaseException:  # A try that is cancelled is charged for too.
            request.report("restart")
            if request.on_waste and (streamed or served.reply.usage.tokens):
                # A stream states its output last, if at all.
                usage = served.reply.usage if served.reply.usage.input else _guess(request, 0)
                output = max(usage.output, streamed // BYTES_A_TOKEN)
                request.on_waste(self._priced(replace(usage, output=output), served))
            raise
        reply = with_real_names(served.reply, request.tools)
        usage = reply.usage if reply.usage.tokens else _guess(request, size_of(reply))
        return Reply(parts=reply.parts, usage=self._priced(usage, served), stop=reply.stop)

    def _priced(self, usage: Usage, served: Served) -> Usage:
        if not self._price:
            return usage
        dollars = self._price.dollars(usage, served.cache_writes, served.for_an_hour)
        return Usage(usage.input, usage.output, usage.cached, dollars)


def _guess(request: Request, written: int) -> Usage:
    """A server that reports no usage must not lift the run's limits.

    If the last turn was read from a cache, then its prompt is taken to be there now.
    """
    read = size_of_request(request) // BYTES_A_TOKEN
    last = next((m.usage for m in reversed(request.messages) if isinstance(m, Reply)), Usage())
    return Usage(read, written // BYTES_A_TOKEN + 1, min(last.input, read) if last.cached else 0)
