"""Pydantic AI, with agent delegation."""

import asyncio

from pydantic_ai import Agent
from shared import CHILD, MODEL, ON_CLAUDE, ROOT, TASK, last, lookup, sdk_client


def model_on(client):
    if ON_CLAUDE:
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client))
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))


async def read(_context, events):
    await last(events)


async def main():
    async def child(brief: str) -> str:
        """Looks up one item."""
        return (await worker.run(brief, event_stream_handler=read)).output

    async with sdk_client() as client:
        model = model_on(client)
        worker = Agent(model, instructions=CHILD, tools=[lookup])
        root = Agent(model, instructions=ROOT, tools=[child])
        print((await root.run(TASK, event_stream_handler=read)).output)


asyncio.run(main())
