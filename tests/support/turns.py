"""Requests, and single turns of a model, for the adapters' tests."""

import json
import os
from contextlib import asynccontextmanager
from dataclasses import replace

from remit.core.messages import Call, CallResult, Prompt, Reply, Request, ToolSpec
from remit.journal.replies import reply_from_json, reply_to_json
from remit.models.specs import open_model
from support.model_server import KEY, ModelServer, in_turn

PATH_ONLY = {"type": "object", "properties": {"file_path": {"type": "string"}}}
READ = ToolSpec("Read", "Read a file.", PATH_ONLY)
FIRST = Request("finder", "You find things.", [Prompt("Find it.")], [READ])


def painting():
    """A request that even the smallest model answers with a call: it has seen the same thrice."""
    colour = {
        "type": "object",
        "properties": {"colour": {"type": "string"}},
        "required": ["colour"],
    }
    messages = [Prompt("Paint the wall.")]
    for number in range(3):
        call = Call("paint", {"colour": "red"}, wire_id=f"p{number}")
        messages += [Reply(calls=[call]), CallResult(call, "c1", "ok", True), Reply("It is red.")]
        messages.append(Prompt("Paint the wall."))
    return Request("painter", "Help.", messages, [ToolSpec("paint", "Paint the wall.", colour)])


def followed(request, reply, ok=True, text="contents"):
    """The next request as the runtime builds it, the reply having been through the journal."""
    stored = json.dumps(reply_to_json(reply), allow_nan=False, ensure_ascii=False).encode()
    calls = [replace(call, wire_id=f"w{n}") for n, call in enumerate(reply.calls, 1)]
    after = [CallResult(call, f"c{n}", text, ok) for n, call in enumerate(calls, 1)]
    turn = [reply_from_json(json.loads(stored)).with_calls(calls), *(after or [Prompt("Again.")])]
    return replace(request, messages=[*request.messages, *turn])


@asynccontextmanager
async def opened(spec):
    model = open_model(spec, print, os.environ)
    await model.prepare()
    try:
        yield model
    finally:
        await model.close()


@asynccontextmanager
async def served(monkeypatch, spec, *replies, script=None):
    """The model `spec` and its loopback server, to which every provider's address points."""
    with ModelServer(script or in_turn(*replies)) as server:
        others = {
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": KEY,
            "OLLAMA_HOST": server.url,
            "VLLM_BASE_URL": f"{server.url}/v1",
        }
        for name, value in (server.env | others).items():
            monkeypatch.setenv(name, value)
        async with opened(spec) as model:
            yield model, server
