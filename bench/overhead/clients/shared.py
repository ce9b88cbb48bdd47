"""What every client is given. Each takes its task as an argument, and prints the root's answer."""

import os
import sys

ON_CLAUDE = "ANTHROPIC_BASE_URL" in os.environ
MODEL = "claude-sonnet-5-6" if ON_CLAUDE else "gpt-4o-mini"
TASK = sys.argv[1]
ROOT = "Give each item to the child."
CHILD = "Look the item up."
# Requests in flight. This is also the size of the SDKs' pools, which binds the peers.
PARALLEL = 1000


async def lookup(key: str) -> str:
    """Look up a key."""
    return key.upper()


async def last(events):
    """Read a stream to its end."""
    event = None
    async for event in events:  # noqa: B007
        pass
    return event


def sdk():
    return __import__("anthropic" if ON_CLAUDE else "openai")


def transport():
    """aiohttp, which is the SDKs' fastest, with no search for a proxy."""
    return sdk().DefaultAioHttpClient(trust_env=False)


def sdk_client(http=None):
    """The default of 5 seconds to connect would expire in a client that is busy."""
    client = sdk().AsyncAnthropic if ON_CLAUDE else sdk().AsyncOpenAI
    return client(http_client=http or transport(), timeout=600)


def agno_model(client):
    if ON_CLAUDE:
        from agno.models.anthropic import Claude

        return Claude(id=MODEL, async_client=client)
    from agno.models.openai import OpenAIChat

    return OpenAIChat(id=MODEL, async_client=client)
