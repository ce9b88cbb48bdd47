"""Agno, with the child as a member of a team."""

import asyncio

from agno.agent import Agent
from agno.team import Team
from shared import CHILD, ROOT, TASK, agno_model, last, lookup, sdk_client


async def main():
    async with sdk_client() as client:
        model = agno_model(client)
        child = Agent(id="child", model=model, instructions=CHILD, tools=[lookup], telemetry=False)
        root = Team(model=model, instructions=ROOT, members=[child], telemetry=False)
        print((await last(root.arun(TASK, stream=True, yield_run_output=True))).content)


asyncio.run(main())
