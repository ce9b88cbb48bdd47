"""Whole runs against servers that enforce each provider's rules. A broken rule fails the test."""

import base64
import re
from dataclasses import replace

import pytest
from support.files import agent_file
from support.fleets import Fixture
from support.providers import (
    Anthropic,
    Azure,
    Chat,
    DeepSeek,
    Gateway,
    Gemini,
    Ollama,
    OpenRouter,
    Refusal,
    Responses,
)
from support.turns import FIRST, followed, opened
from support.with_settings import open_journal

import remit
from remit.core.messages import Call, Reply, ToolSpec

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
FILES = {"a.txt": "needle", "long.txt": "a line of text\n" * 400, "dot.png": PNG}


@pytest.fixture(
    params=[Responses, Gateway, Azure, Chat, DeepSeek, OpenRouter, Anthropic, Gemini, Ollama]
)
def server(request, monkeypatch):
    with request.param(None) as made:
        made.point(monkeypatch)
        yield made


@pytest.fixture
def fleet(tmp_path):
    agents = {"lead": {"tools": "Agent(reader)"}, "reader": {"tools": "Read"}}
    return Fixture(tmp_path, agents, workspace=FILES)


def run(fleet, server, task="Find it.", **options):
    outcome = remit.load(fleet.path).run_sync(task, model=server.spec, **options)
    assert (outcome.status, outcome.error) == ("done", None)
    return outcome


def reads(*names):
    """Reads `names` in one turn, and answers with the first result."""
    return lambda seen: (
        seen.results[0] if seen.results else [("Read", {"file_path": n}) for n in names]
    )


def test_a_delegating_run(fleet, server):
    def play(seen):
        if "Read" in seen.tools:
            return reads("a.txt", "missing.txt")(seen)
        return " and ".join(seen.results) or [("reader", {"brief": brief}) for brief in "AB"]

    server.play = play
    outcome = run(fleet, server)
    assert outcome.output.count("needle") == 2
    assert sorted(server.thoughts_sent) == [0, 0, 0, 1, 1, 1]
    assert outcome.usage.output == 60


def test_a_follow_up_after_a_prompt_edit(fleet, server):
    server.play = reads("a.txt")
    first = run(fleet, server, agent="reader")
    (fleet.path / "agents/reader.md").write_text(agent_file("Be thorough.", tools="Read"))
    server.play = lambda seen: (
        "Sure." if len(seen.results) > 1 else [("Read", {"file_path": "a.txt"})]
    )
    assert run(fleet, server, "Are you sure?", continues=first.run).output == "Sure."
    assert server.seen[-1].system.startswith("Be thorough.")
    bound = type(server) in (Anthropic, OpenRouter)
    assert server.thoughts_sent == ([0, 1, 0, 1] if bound else [0, 1, 2, 3])


def test_a_compaction(fleet, server):
    def play(seen):
        if not seen.tools:
            return "Notes."
        done = int(re.match(r"\[c(\d+)", seen.results[-1])[1]) if seen.results else 0
        read = {"file_path": "long.txt", "offset": done + 1}
        return [("Read", read)] if done < 30 else seen.prompts[0]

    server.play = play
    outcome = run(fleet, server, agent="reader")
    assert outcome.output.startswith("Find it.") and outcome.output.endswith("Notes.")
    # Ollama states its window. The others refuse, and then their window is known.
    assert server.overflows == (type(server) is not Ollama)
    assert any(server.thoughts_sent[-8:])


def test_an_image(fleet, server):
    server.play = reads("dot.png", "dot.png", "a.txt")
    outcome = run(fleet, server, agent="reader")
    assert server.seen[-1].images == [PNG, PNG]
    with open_journal() as journal:
        assert base64.b64encode(PNG).decode() not in repr(journal.record(outcome.run).root.steps)


@pytest.mark.parametrize("server", [Chat, Ollama], indirect=True)
def test_a_model_that_takes_no_image_is_told_what_was_left_out(fleet, server):
    server.play, server.takes_images = reads("dot.png"), False
    said = run(fleet, server, agent="reader").output
    assert f"Left out, as you cannot be shown it: image/png, {len(PNG)} bytes" in said


@pytest.mark.anyio
async def test_a_schema_with_a_choice_at_its_top_and_an_odd_name(server):
    by_id = {"properties": {"ids": {"type": "array"}}, "required": ["ids"]}
    by_filter = {"properties": {"$filter": {"type": "string"}}, "required": ["$filter"]}
    request = replace(FIRST, tools=[ToolSpec("find.it", "", {"anyOf": [by_id, by_filter]})])

    def play(seen):
        ((name, schema),) = seen.tools.items()
        return [(name, {list(schema["properties"])[1]: "x"})]

    server.play = play
    async with opened(server.spec) as model:
        reply = await model.reply(request)
        await model.reply(followed(request, reply))
    assert [(call.tool, call.arguments) for call in reply.calls] == [("find.it", {"$filter": "x"})]
    assert server.thoughts_sent == [0, 1]


@pytest.mark.anyio
async def test_a_reply_arrives_in_pieces(server):
    server.play, deltas = lambda seen: "found", []
    async with opened(server.spec) as model:
        await model.reply(replace(FIRST, on_delta=deltas.append))
    assert [delta.text for delta in deltas if delta.kind == "text"] == ["fo", "und"]


@pytest.mark.anyio
async def test_the_history_of_another_model(server):
    server.play = lambda seen: "found"
    async with opened(server.spec) as model:
        reply = await model.reply(followed(FIRST, Reply(calls=[Call("Read", {})])))
    assert reply.text == "found"


def test_an_agent_s_effort_is_sent_unless_the_run_names_another(fleet, server):
    (fleet.path / "agents/reader.md").write_text(agent_file("Read.", tools="[]", effort="High"))
    server.play = lambda seen: "found"
    run(fleet, server, agent="reader")
    server.spec += ",effort=low"
    run(fleet, server, agent="reader")
    assert [seen.effort for seen in server.seen] == ["high", "low"]


@pytest.mark.parametrize("server", [Chat, Anthropic], indirect=True)
def test_only_the_image_that_is_refused_is_left_out(fleet, server):
    wide, larger, read = PNG + b"wide", PNG + b"a larger file", server.read
    for name, data in {"wide.png": wide, "larger.png": larger}.items():
        (fleet.workspace / name).write_bytes(data)

    def refusing(body):
        if wide in (seen := read(body)).images:
            raise Refusal("At least one of the image dimensions exceed 8000 pixels", expected=True)
        return seen

    def play(seen):
        names = {0: ["dot.png"], 1: ["wide.png", "larger.png"], 3: ["a.txt"]}.get(len(seen.results))
        return [("Read", {"file_path": name}) for name in names] if names else seen.results[1]

    server.read, server.play = refusing, play
    assert "Left out" in run(fleet, server, agent="reader").output
    assert [seen.images for seen in server.seen] == [[], [PNG], [PNG, larger], [PNG, larger]]
    assert len(server.requests) == len(server.seen) + 2


@pytest.mark.anyio
@pytest.mark.parametrize("server", [Anthropic], indirect=True)
async def test_claude_may_write_as_much_as_it_can(server):
    server.play = lambda seen: "found"
    async with opened(server.spec) as model:
        await model.reply(FIRST)
    assert server.requests[0]["max_tokens"] == server.most_output


@pytest.mark.anyio
@pytest.mark.parametrize("server", [Responses], indirect=True)
async def test_a_model_that_would_bill_instructions_uncached_gets_them_as_input(server):
    server.play = lambda seen: "found"
    async with opened("openai-responses:gpt-6.2-sol") as model:
        await model.reply(FIRST)
    assert server.seen[0].system == FIRST.system and "instructions" not in server.requests[0]
