"""deepagents, with the child as a subagent, and no checkpointer."""

import asyncio

from deepagents import create_deep_agent
from shared import CHILD, MODEL, ON_CLAUDE, ROOT, TASK, lookup, sdk, sdk_client, transport


def model_on(http):
    options = {"model": MODEL, "timeout": 600, "streaming": True, "stream_usage": True}
    if ON_CLAUDE:
        from langchain_anthropic import ChatAnthropic

        model = ChatAnthropic(**options)
        model._async_client = sdk_client(http)  # It has no option for a transport.
        return model
    from langchain_openai import ChatOpenAI

    # Never used, but the default one would load certificates.
    unused = sdk().DefaultHttpxClient(verify=False, trust_env=False)
    return ChatOpenAI(
        http_async_client=http, http_client=unused, use_responses_api=False, **options
    )


async def main():
    async with transport() as http:
        model = model_on(http)
        child = {
            "name": "child",
            "description": "Looks up one item.",
            "system_prompt": CHILD,
            "tools": [lookup],
        }
        root = create_deep_agent(model, system_prompt=ROOT, subagents=[child])
        state = await root.ainvoke({"messages": [{"role": "user", "content": TASK}]})
        print(state["messages"][-1].text)


asyncio.run(main())
