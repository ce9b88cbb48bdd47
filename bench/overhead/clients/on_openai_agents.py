"""OpenAI Agents, with the child as a tool."""

import asyncio

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, function_tool
from shared import CHILD, MODEL, ROOT, TASK, last, lookup, sdk_client


async def main():
    async with sdk_client() as client:
        model = OpenAIChatCompletionsModel(MODEL, client)
        both = {"model": model, "model_settings": ModelSettings(include_usage=True)}
        worker = Agent("child", instructions=CHILD, tools=[function_tool(lookup)], **both)
        child = worker.as_tool("child", "Looks up one item.", on_stream=lambda _: None)
        root = Agent("root", instructions=ROOT, tools=[child], **both)
        result = Runner.run_streamed(root, TASK)
        await last(result.stream_events())
        print(result.final_output)


asyncio.run(main())
