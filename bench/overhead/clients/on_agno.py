"""Agno, with the child behind a function tool."""

import asyncio

from agno.agent import Agent
from shared import CHILD, ROOT, TASK, agno_model, last, lookup, sdk_client


async def main():
    async def child(brief: str) -> str:
        """Looks up one item."""
        return (await last(worker.arun(brief, stream=True, yield_run_output=True))).content

    async with sdk_client() as client:
        model = agno_model(client)
        worker = Agent(model=model, instructions=CHILD, tools=[lookup], telemetry=False)
        root = Agent(model=model, instructions=ROOT, tools=[child], telemetry=False)
        print((await last(root.arun(TASK, stream=True, yield_run_output=True))).content)


asyncio.run(main())
