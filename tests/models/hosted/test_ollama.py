"""`ollama:` against Ollama itself, with the smallest real model, and against a loopback server."""

import os
import re
import subprocess
import time
from dataclasses import replace

import pytest
from support import needs
from support.fleets import Fixture
from support.local_model import small_gguf
from support.model_server import KEY, Raw
from support.providers import Ollama
from support.turns import FIRST, followed, opened, painting
from support.with_settings import open_journal

import remit
from remit.core.messages import Prompt
from remit.models.hosted import endpoints, patience
from remit.models.hosted.ollama import OllamaModel
from remit.models.model import ModelError
from remit.models.scripted import call

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("ollama")]

SPEC = "ollama:tiny,window=512"
MODELFILE = '''
PARAMETER temperature 0
PARAMETER num_predict 40
PARAMETER num_thread 1
TEMPLATE """{{- if .Tools }}<|im_start|>system
<tools>{{ range .Tools }}{{ .Function.Name }} {{ end }}</tools><|im_end|>
{{ end }}
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
'''


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    program, home = needs.program("ollama"), tmp_path_factory.mktemp("ollama")
    (home / "Modelfile").write_text(f"FROM {small_gguf()}{MODELFILE}")
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_NO_CLOUD": "1"}
    with (log := home / "log").open("w") as output:
        anywhere = environment | {"OLLAMA_HOST": "127.0.0.1:0", "OMP_WAIT_POLICY": "PASSIVE"}
        server = subprocess.Popen([program, "serve"], stdout=output, stderr=output, env=anywhere)
    try:
        while not (ready := re.search(r"Listening on ([\d.:]+)", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.05)
        environment["OLLAMA_HOST"] = ready[1]
        create = [program, "create", "tiny"]
        subprocess.run(create, cwd=home, env=environment, check=True, capture_output=True)
        yield ready[1]
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def real(host, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)


async def test_it_calls_a_tool_and_answers_from_its_result(real):
    async with opened(SPEC) as model:
        first = await model.reply(painting())
        second = await model.reply(followed(painting(), first, text="ok"))
    assert [(call.tool, call.arguments) for call in first.calls] == [("paint", {"colour": "red"})]
    assert (second.text, second.usage.dollars) == ("It is red.", 0)


async def test_a_prompt_that_is_too_long_is_refused_and_not_shortened(real):
    messages = [Prompt("The task."), *[Prompt("word " * 100)] * 8]
    async with opened(SPEC) as model:
        assert (await model.reply(replace(FIRST, messages=messages))).stop == "context_full"


def test_a_run_that_outgrows_the_context_keeps_its_task(real, tmp_path, monkeypatch):
    turns, ask = [], OllamaModel.reply

    async def watched(model, request):
        turns.append((request, reply := await ask(model, request)))
        return reply

    monkeypatch.setattr(OllamaModel, "reply", watched)
    # Digits take a token each, so Remit's own estimate is too low and Ollama has to object.
    fleet = Fixture(tmp_path, {"solo": {"tools": "Read"}}, workspace={"a.txt": "1234567890" * 45})
    task = "The password is marmalade. Remember it."
    stopped = fleet.run({"solo": [call("Read", file_path="a.txt"), "I will."]}, task=task)
    question = "What is the password?"
    outcome = remit.load(fleet.path).run_sync(question, model=SPEC, continues=stopped.run)
    with open_journal() as journal:
        root = journal.record(outcome.run).root
    assert root.compacted.window <= 512
    assert root.turns and turns[0][1].stop == "context_full"
    assert {request.messages[0].text for request, _ in turns if not request.summarising} == {task}


async def test_a_missing_model_says_how_to_get_it(real):
    async with opened("ollama:absent") as model:
        with pytest.raises(ModelError, match="`ollama pull absent`"):
            await model.reply(FIRST)


@pytest.fixture
def server(monkeypatch):
    with Ollama(lambda seen: "found") as made:
        made.point(monkeypatch)
        yield made


@pytest.mark.parametrize(
    ("longest", "parameters", "variable", "option", "window"),
    [
        (8192, "", "", "", 8192),
        (262_144, "", "", "", 32_768),
        (262_144, "", "65536", "", 65_536),
        (262_144, "top_k 20\nnum_ctx    4096", "65536", "", 4096),
        (262_144, "num_ctx 4096", "", ",window=100k", 100_000),
        (8192, "", "", ",window=100k", 8192),
    ],
)
async def test_the_context(server, monkeypatch, longest, parameters, variable, option, window):
    server.window, server.parameters = longest, parameters
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", variable)
    async with opened(f"ollama:qwen3:8b{option}") as model:
        await model.reply(FIRST)
    assert server.requests[-1]["options"]["num_ctx"] == model.window == window


async def test_an_ollama_that_cannot_refuse_is_not_used(server):
    server.version = "0.11.4"
    async with opened("ollama:any") as model:
        with pytest.raises(ModelError, match=r"update it to 0\.12\.6"):
            await model.reply(FIRST)
    assert server.requests == []


async def test_a_base_url_at_its_port_is_asked_in_the_way_that_drops_nothing(server, monkeypatch):
    monkeypatch.setattr(endpoints, "_OLLAMA_PORT", server.server_port)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
    async with opened("openai:any") as model:
        assert (await model.reply(FIRST)).text == "found"
    assert (server.paths[-1], server.requests[-1]["truncate"]) == ("/api/chat", False)


async def test_it_gets_nothing_that_is_meant_for_openai(server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    async with opened("ollama:any") as model:
        await model.reply(FIRST)
    assert server.headers and KEY not in str(server.headers)


async def test_a_call_that_ollama_cannot_read_is_sampled_again(server, monkeypatch, impatient):
    monkeypatch.setattr(patience, "FIRST_PATIENCE_SECONDS", 0)
    unread = [Raw(b'{"error": "error parsing tool call: raw=\'the prompt is too long\'"}', 500)]
    write = server.write
    server.write = lambda *turn: unread.pop() if unread else write(*turn)
    async with opened("ollama:any") as model:
        assert (await model.reply(FIRST)).text == "found"
