"""The triggers of some fleets, in front of the console. They store runs, and dispatch none."""

import asyncio
import time
from collections.abc import Callable, Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from remit.core.errors import RemitError
from remit.core.settings import Settings
from remit.fleet.values import Fleet
from remit.journal.journal import Journal
from remit.runtime.lifecycle.dispatcher import Dispatcher
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.lifecycle.watching import polled
from remit.runtime.team import open_for
from remit.serving.triggers.schedules import Schedule
from remit.serving.triggers.webhooks import Webhook, refusal

_HOOKS = "/hooks/"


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
        self._webhooks: dict[str, Webhook] = {}
        self._schedules: list[Schedule] = []
        queued = journal.settings.has_workers
        for fleet in fleets:
            for trigger in fleet.triggers:
                task, agent = trigger.task, trigger.agent
                request = request_for(
                    journal, fleet, task, agent=agent, queued=queued, trigger=trigger.name
                )
                if trigger.cron:
                    self._schedules.append(Schedule(journal, trigger, request, notify))
                else:
                    webhook = Webhook(journal, trigger, request, notify)
                    self._webhooks[f"{_HOOKS}{fleet.name}/{trigger.name}"] = webhook
                if not queued:
                    asyncio.run(_try_models(fleet, trigger.agent, journal.settings, notify))
        if not self._webhooks and not self._schedules:
            raise RemitError("--triggers needs a fleet that has [triggers.NAME] in its remit.toml")
        for path in self._webhooks:
            notify(f"webhook: POST {journal.settings.public_url or ''}{path}")
        if queued:
            notify("TEMPORAL_ADDRESS is set, so runs are left to `remit worker`")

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
        if not (webhook := self._webhooks.get(request.scope["path"].rstrip("/"))):
            return refusal(404, f"there is no such webhook; the path is {_HOOKS}FLEET/TRIGGER")
        if request.method != "POST":
            return refusal(405, "a webhook takes only POST")
        response = await webhook.receive(request)
        if response.status_code == 202:
            self._dispatcher.look_now()
        return response

    async def _keep_time(self) -> None:
        def start_those_due() -> int:
            return sum(schedule.start_if_due(time.time()) for schedule in self._schedules)

        if self._schedules:
            async for started in polled(start_those_due, self._notify):
                if started:
                    self._dispatcher.look_now()


async def _try_models(
    fleet: Fleet, root: str, settings: Settings, notify: Callable[[str], None]
) -> None:
    """Refuse a model that no run could use. Nothing is asked, so an outage does not stop this."""
    for spec in {agent.model or fleet.model for agent in fleet.reachable(root)}:
        await open_for(fleet, spec, settings, notify).close()
