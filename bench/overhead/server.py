"""A scripted Chat Completions server that streams at once, and checks all that it is sent.

The root is asked for `N items`, and delegates each. A child calls its tool three times, and then
answers. Each run has its own URL, and its name is in every answer.
"""

import asyncio
import json
import os
import re
import socket
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from aiohttp import web
from pydantic_core import from_json, to_json

LOOKUPS = 3
# Text and arguments arrive in pieces of this many characters.
PIECE = 8
ROOT = "Give each item to the child."
CHILD = "Look the item up."
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@dataclass
class Tally:
    turns: int = 0
    mistake: str | None = None
    startup_cpu: float = 0


tallies: defaultdict[str, Tally] = defaultdict(Tally)
pids: defaultdict[str, asyncio.Future[int]] = defaultdict(asyncio.Future)


def cpu_so_far(pid: int) -> float:
    """Zero where there is no /proc."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def text_of(message: dict) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def call(name: str, tool: str, arguments: dict) -> dict:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"id": name, "type": "function", "function": function}


def require(results: dict[str, str], expected: dict[str, str]) -> None:
    if results.keys() != expected.keys():
        raise ValueError(f"{len(results)} results came back, not the {len(expected)} asked for")
    for name, text in expected.items():
        if text not in results[name]:
            raise ValueError(f"the result of {name} is {results[name][:300]!r}, not {text!r}")


def delegation(item: int, tools: dict[str, dict]) -> dict:
    name, brief = f"call_{item}", f"Look up item {item}."
    if "task" in tools:
        return call(name, "task", {"description": brief, "subagent_type": "child"})
    return call(name, "child", {tools["child"]["parameters"]["required"][0]: brief})


def root_turn(run: str, items: int, tools: dict[str, dict], results: dict[str, str]) -> dict:
    if not results:
        return {"tool_calls": [delegation(item, tools) for item in range(items)]}
    require(results, {f"call_{item}": f"item {item} of {run}." for item in range(items)})
    return {"content": f"all of {run}"}


def child_turn(run: str, item: int, tools: dict[str, dict], results: dict[str, str]) -> dict:
    keys = [f"key-{item}-{step}" for step in range(LOOKUPS)]
    steps = [("lookup", {"key": key}, key.upper()) for key in keys]
    done = len(results)
    require(results, {f"call_{item}_{n}": step[2] for n, step in enumerate(steps[:done])})
    if steps[0][0] not in tools:
        raise ValueError(f"{steps[0][0]} is not offered")
    if done == len(steps):
        return {"content": f"item {item} of {run}."}
    return {"tool_calls": [call(f"call_{item}_{done}", *steps[done][:2])]}


def take_turn(run: str, body: dict) -> dict:
    if not (body.get("stream") and body.get("stream_options", {}).get("include_usage")):
        raise ValueError("the client did not ask for a stream with its usage")
    messages = body["messages"]
    brief = next(text_of(message) for message in messages if message["role"] == "user")
    tools = {tool["function"]["name"]: tool["function"] for tool in body["tools"]}
    results = {m["tool_call_id"]: text_of(m) for m in messages if m["role"] == "tool"}
    if results.keys() != {c["id"] for m in messages for c in m.get("tool_calls") or ()}:
        raise ValueError("the calls in the history are not those that have results")
    found = re.search(r"Look up item (\d+)", brief)
    if (CHILD if found else ROOT) not in text_of(messages[0]):
        raise ValueError("the agent's instructions are missing")
    if found:
        return child_turn(run, int(found[1]), tools, results)
    return root_turn(run, int(brief.split()[0]), tools, results)


def pieces(text: str) -> list[str]:
    return [text[at : at + PIECE] for at in range(0, len(text), PIECE)]


def deltas(message: dict) -> Iterator[dict]:
    yield {"role": "assistant", "content": None}
    yield from ({"content": piece} for piece in pieces(message.get("content", "")))
    for index, made in enumerate(message.get("tool_calls", ())):
        function = made["function"]
        yield {"tool_calls": [made | {"index": index, "function": function | {"arguments": ""}}]}
        for piece in pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def event_stream(message: dict, name: str, model: str) -> bytes:
    head = {"id": name, "object": "chat.completion.chunk", "created": 1, "model": model}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas(message)]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunks = [head | {"choices": [choice]} for choice in choices]
    chunks.append(head | {"choices": [], "usage": USAGE})
    return b"".join(b"data: %s\n\n" % data for data in [*map(to_json, chunks), b"[DONE]"])


def as_chat(body: dict) -> dict:
    """A request to Anthropic's Messages API, with what `take_turn` reads in the other format."""
    messages = [{"role": "system", "content": body["system"]}]
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_result":
                messages.append(block | {"role": "tool", "tool_call_id": block["tool_use_id"]})
            elif block["type"] == "tool_use":
                messages.append({"role": "assistant", "tool_calls": [block]})
            else:
                messages.append({"role": message["role"], "content": block["text"]})
    tools = [{"function": tool | {"parameters": tool["input_schema"]}} for tool in body["tools"]]
    return body | {"messages": messages, "tools": tools, "stream_options": {"include_usage": True}}


def claude_events(message: dict, name: str, model: str) -> Iterator[dict]:
    head = {"id": name, "type": "message", "role": "assistant", "model": model, "content": []}
    usage = {"input_tokens": USAGE["prompt_tokens"], "output_tokens": USAGE["completion_tokens"]}
    yield {"type": "message_start", "message": head | {"usage": usage}}
    for index, made in enumerate(message.get("tool_calls") or [None]):
        if made:
            named = {"id": made["id"], "name": made["function"]["name"]}
            block, text = {"type": "tool_use", "input": {}, **named}, made["function"]["arguments"]
            parts = [{"type": "input_json_delta", "partial_json": part} for part in pieces(text)]
        else:
            block = {"type": "text", "text": ""}
            parts = [{"type": "text_delta", "text": part} for part in pieces(message["content"])]
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": p} for p in parts)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if "tool_calls" in message else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def claude_stream(message: dict, name: str, model: str) -> bytes:
    events = claude_events(message, name, model)
    return b"".join(b"event: %s\ndata: %s\n\n" % (e["type"].encode(), to_json(e)) for e in events)


async def complete(request: web.Request) -> web.Response:
    run, body = request.match_info["run"], from_json(await request.read())
    tally = tallies[run]
    tally.turns += 1
    if tally.turns == 1:
        tally.startup_cpu = cpu_so_far(await pids[run])
    on_claude = request.path.endswith("/messages")
    try:
        message = take_turn(run, as_chat(body) if on_claude else body)
    except (ValueError, LookupError, StopIteration) as error:
        tally.mistake = tally.mistake or f"{type(error).__name__}: {error}"
        return web.json_response({"error": {"message": tally.mistake}}, status=400)
    write = claude_stream if on_claude else event_stream
    stream = write(message, f"reply-{tally.turns}", body["model"])
    return web.Response(body=stream, content_type="text/event-stream")


async def introduce(request: web.Request) -> web.Response:
    pids[request.match_info["run"]].set_result(int(request.match_info["pid"]))
    return web.json_response({})


async def report(request: web.Request) -> web.Response:
    return web.json_response(asdict(tallies[request.match_info["run"]]))


if __name__ == "__main__":
    app = web.Application(client_max_size=2**28)
    app.router.add_post("/{run}/chat/completions", complete)
    app.router.add_post("/{run}/v1/messages", complete)
    app.router.add_put("/{run}/{pid}", introduce)
    app.router.add_get("/{run}", report)
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=4096, access_log=None, print=None)
