"""The triggers of some fleets, in front of the console. They store runs, and dispatch none."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from remit.core.errors import RemitError
from remit.core.settings import Settings
from remit.fleet.load import reloaded
from remit.fleet.values import Fleet, Trigger
from remit.journal.database import JournalError
from remit.journal.fleets import claim_id
from remit.journal.journal import Journal
from remit.journal.triggers import forget_schedule
from remit.runtime.lifecycle.dispatcher import Dispatcher
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.lifecycle.watching import polled
from remit.runtime.team import open_for
from remit.serving.triggers.schedules import Schedule
from remit.serving.triggers.webhooks import Webhook, refusal

_HOOKS = "/hooks/"
_LOAD_AGAIN_SECONDS = 5


class _FleetTriggers:
    """The triggers of one fleet, as its files last had them."""

    def __init__(self, journal: Journal, fleet: Fleet, notify: Callable[[str], None]) -> None:
        self._journal = journal
        self._fleet = fleet
        self._notify = notify
        # Dispatchers look for runs under the id with which they started.
        self._id = claim_id(journal, fleet)
        self._reading = threading.Lock()
        self._loads = True
        self.by_name = {trigger.name: self._served(fleet, trigger) for trigger in fleet.triggers}

    def read_again(self) -> bool:
        """Whether the fleet loads. If not, its triggers stay, and their runs fail aloud."""
        with self._reading:
            try:
                fleet = reloaded(self._fleet)
            except RemitError as error:
                if self._loads:
                    name = self._fleet.name
                    self._notify(f"warning: {name} keeps its last triggers until it loads: {error}")
                self._loads = False
                return False
            self._loads = True
            if fleet.triggers != self._fleet.triggers:
                by_name = {}
                for trigger in fleet.triggers:
                    try:
                        by_name[trigger.name] = self._served(fleet, trigger)
                    except JournalError:
                        raise
                    except RemitError as error:
                        self._notify(f"warning: {trigger.name} is off until a restart: {error}")
                staying = {each.id for each in by_name.values() if isinstance(each, Schedule)}
                for each in self.by_name.values():
                    if isinstance(each, Schedule) and each.id not in staying:
                        forget_schedule(self._journal, each.id)
                self.by_name = by_name
                self._notify(
                    f"the triggers of {fleet.name} are now: {', '.join(by_name) or 'none'}"
                )
            self._fleet = fleet
            return True

    def _served(self, fleet: Fleet, trigger: Trigger) -> Schedule | Webhook:
        journal, fleet = self._journal, replace(fleet, id=self._id)
        queued = journal.settings.has_workers
        request = request_for(
            journal, fleet, trigger.task, agent=trigger.agent, queued=queued, trigger=trigger.name
        )
        return (Schedule if trigger.cron else Webhook)(journal, trigger, request, self._notify)


class TriggerService:
    def __init__(
        self,
        journal: Journal,
        fleets: Sequence[Fleet],
        dispatcher: Dispatcher,
        notify: Callable[[str], None],
    ) -> None:
        self._dispatcher = dispatcher
        self._notify = notify
        self._fleets = {fleet.name: _FleetTriggers(journal, fleet, notify) for fleet in fleets}
        triggers = [(fleet, trigger) for fleet in fleets for trigger in fleet.triggers]
        if not triggers:
            raise RemitError("--triggers needs a fleet that has [triggers.NAME] in its remit.toml")
        settings = journal.settings
        for fleet, trigger in triggers:
            if not settings.has_workers:
                asyncio.run(_try_models(fleet, trigger.agent, settings, notify))
            if trigger.webhook:
                path = f"{_HOOKS}{fleet.name}/{trigger.name}"
                notify(f"webhook: POST {settings.public_url or ''}{path}")
        if settings.has_workers:
            notify("TEMPORAL_ADDRESS is set, so runs are left to `remit worker`")
            notify("a key that only workers have is not masked in stored payloads or in patches")

    def around(self, console: ASGIApp) -> ASGIApp:
        """A webhook proves itself by its signature, so it does not pass the console's guard."""

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "lifespan":
                self._dispatcher.start()
                keeping_time = asyncio.create_task(self._keep_time())
                try:
                    await console(scope, receive, send)
                finally:
                    keeping_time.cancel()
            elif scope["type"] == "http" and scope["path"].startswith(_HOOKS):
                response = await self._receive(Request(scope, receive))
                await response(scope, receive, send)
            else:
                await console(scope, receive, send)

        return app

    async def _receive(self, request: Request) -> Response:
        fleet, _, name = request.scope["path"].removeprefix(_HOOKS).rstrip("/").partition("/")
        webhook = None
        if triggers := self._fleets.get(fleet):
            try:
                await asyncio.to_thread(triggers.read_again)
            except JournalError:
                return refusal(503, "the delivery could not be stored; send it again")
            webhook = triggers.by_name.get(name)
        if not isinstance(webhook, Webhook):
            return refusal(404, f"there is no such webhook; the path is {_HOOKS}FLEET/TRIGGER")
        if request.method != "POST":
            return refusal(405, "a webhook takes only POST")
        response = await webhook.receive(request)
        if response.status_code == 202:
            self._dispatcher.look_now()
        return response

    async def _keep_time(self) -> None:
        def start_those_due() -> tuple[int, bool]:
            loads = [triggers.read_again() for triggers in self._fleets.values()]
            served = [t for triggers in self._fleets.values() for t in triggers.by_name.values()]
            now = time.time()
            return sum(t.start_if_due(now) for t in served if isinstance(t, Schedule)), all(loads)

        async for started, all_load in polled(start_those_due, self._notify):
            if started:
                self._dispatcher.look_now()
            if not all_load:
                await asyncio.sleep(_LOAD_AGAIN_SECONDS)


async def _try_models(
    fleet: Fleet, root: str, settings: Settings, notify: Callable[[str], None]
) -> None:
    """Refuse a model that no run could use. Nothing is asked, so an outage does not stop this."""
    for spec in {agent.model or fleet.model for agent in fleet.reachable(root)}:
        await open_for(fleet, spec, settings, notify).close()
