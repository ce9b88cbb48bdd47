"""What goes wrong on the way to a server: Remit's own client, and one behind an adapter."""

import asyncio
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import traceback
from dataclasses import replace

import pytest
from support import needs
from support.model_server import KEY, ModelServer, Raw, failure, in_turn, streamed, text
from support.providers import claude_says
from support.turns import FIRST, opened, served

from remit.core.messages import Prompt
from remit.models.hosted import http, patience
from remit.models.hosted import model as limits
from remit.models.model import ModelError
from remit.models.specs import open_model
from remit.policy import hosts

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("impatient")]

# An answer in both formats at once: each client passes over the other's events.
_CLAUDE = claude_says({"type": "text", "text": "hello"}, input_tokens=0)
HELLO = replace(_CLAUDE, body=_CLAUDE.body + streamed(text("hello", usage=None)).body)
PAGE = b"<!doctype html><html><title>Bad Gateway</title><script>x</script></html>"


def unpaid(code):
    error = {"type": "rate_limit_error", "code": code, "details": {"error_code": code}}
    return Raw(json.dumps({"error": error}).encode(), 429)


@pytest.fixture(params=["openai:gpt-4o", "anthropic:claude-haiku-4-5"])
def spec(request):
    return request.param


async def test_passing_failures_are_retried(monkeypatch, spec):
    replies = Raw(b"slow down", 429), Raw(b"busy", 529), Raw(b"", None), HELLO
    async with served(monkeypatch, spec, *replies) as (model, server):
        assert (await model.reply(FIRST)).text == "hello"
    assert server.requests == [server.requests[0]] * 4


@pytest.mark.parametrize(
    ("response", "tries", "message"),
    [
        (failure(401, "bad"), 1, r"wants a valid key \(HTTP 401\); check \w+_API_KEY$"),
        (failure(404, "No such model."), 1, r"HTTP 404 \(No such model\); check the model's name"),
        (failure(400, "Bad schema for 'retry_policy'."), 1, "the agent's schemas"),
        (failure(400, "a\x1b[2J\nb"), 1, r"\(a\\x1b\[2J b\)"),
        (failure(429, "prompt is too long for this minute"), 1, "lower `parallel`"),
        (Raw(PAGE, 502, {"retry-after": "9999"}), 1, r"\(a web page titled Bad Gateway\); try"),
        (Raw(b"", 307, {"Location": "/elsewhere"}), 1, r"HTTP 307.*_BASE_URL"),
        (Raw(PAGE), 1, r"is not a model's reply: .*; check \w+_BASE_URL"),
        (Raw(b"\xff{"), 1, "is not a model's reply"),
        (Raw(b"[" * 100_000), 1, "is not a model's reply"),
        ({"choices": []}, 1, "is not a model's reply"),
        (unpaid("project_spend_limit_exceeded"), 1, "its spending limits"),
        (unpaid("enforced_spend_limit_reached"), 1, "its spending limits"),
        (Raw(b'{"error": {"code": "insufficient_quota"}}', 429), 1, "the account's credit"),
    ],
)
async def test_a_failure_says_what_to_do(monkeypatch, spec, response, tries, message):
    async with served(monkeypatch, spec, response) as (model, server):
        with pytest.raises(ModelError, match=message):
            await model.reply(FIRST)
    assert len(server.requests) == tries


@pytest.mark.parametrize("status", [200, 400, 401, 403, 500])
async def test_no_piece_of_a_key_is_in_an_error(monkeypatch, spec, status):
    monkeypatch.setattr(patience, "FIRST_PATIENCE_SECONDS", 0)
    echo = f"Got {KEY}, {KEY[:5]}****{KEY[-4:]}, ...{KEY[-4:]} and '{KEY[12:24]}'"
    async with served(monkeypatch, spec, failure(status, echo)) as (model, _):
        with pytest.raises(ModelError) as caught:
            await model.reply(FIRST)
    shown = "".join(traceback.format_exception(caught.value))
    assert not [piece for piece in (KEY[:5], KEY[-4:], KEY[12:24]) if piece in shown]


@pytest.mark.parametrize(
    ("response", "stop"),
    [
        (failure(400, "Too much.", code="context_length_exceeded"), "context_full"),
        (failure(400, "prompt is too long: 210000 tokens > 200000 maximum"), "context_full"),
        (failure(400, "This model's maximum context length is 4096 tokens"), "context_full"),
        (failure(400, "The number of tokens is greater than the context length"), "context_full"),
        (failure(400, "Your request exceeded model token limit: 262144"), "context_full"),
        (failure(400, "Please reduce the length of the messages or completion"), "context_full"),
        (failure(400, "prompt too long; exceeded max context length by 5 tokens"), "context_full"),
        (failure(400, "prompt token count of 90000 exceeds the limit of 64000"), "context_full"),
        (failure(400, "invalid params, context window exceeds limit"), "context_full"),
        (failure(429, "Request too large for m on tokens per min (TPM): Limit 9"), "context_full"),
        (failure(413, "Too much.", type="request_too_large"), "context_full"),
        (failure(400, "Filtered.", code="content_filter"), "refusal"),
        (failure(403, "Blocked.", code="misalignment_policy_violation"), "refusal"),
    ],
)
async def test_some_errors_are_a_stop(monkeypatch, spec, response, stop):
    async with served(monkeypatch, spec, response) as (model, _):
        assert (await model.reply(FIRST)).stop == stop


@pytest.mark.parametrize("response", [b"", b"not http\r\n\r\n"])
async def test_a_server_that_hangs_up(monkeypatch, spec, response):
    monkeypatch.setattr(patience, "FIRST_PATIENCE_SECONDS", 0)
    async with served(monkeypatch, spec, Raw(response, None)) as (model, server):
        with pytest.raises(ModelError, match=f"no reply from {server.url} "):
            await model.reply(FIRST)


async def test_a_server_that_is_down(monkeypatch, spec):
    monkeypatch.setattr(patience, "FIRST_PATIENCE_SECONDS", 0)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        monkeypatch.setenv(f"{spec.partition(':')[0].upper()}_BASE_URL", url)
        async with opened(spec) as model:
            with pytest.raises(ModelError, match="check that the server is up"):
                await model.reply(FIRST)


@pytest.mark.parametrize("limit", [(http, "SILENCE_SECONDS"), (limits, "TURN_SECONDS")])
async def test_a_silent_server_times_out(monkeypatch, spec, limit):
    monkeypatch.setattr(patience, "FIRST_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(*limit, 0.05)
    over = threading.Event()
    async with served(monkeypatch, spec, script=lambda _: over.wait(30) and HELLO) as (model, _):
        with pytest.raises(ModelError, match="timed out"):
            await model.reply(FIRST)
        over.set()


async def test_a_cancelled_turn_leaves_the_model_usable(monkeypatch, spec):
    arrived, over = threading.Event(), threading.Event()

    def script(body):
        arrived.set()
        over.wait(30)
        return HELLO

    async with served(monkeypatch, spec, script=script) as (model, _):
        turn = asyncio.create_task(model.reply(FIRST))
        await asyncio.to_thread(arrived.wait, 30)
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn
        over.set()
        assert (await model.reply(FIRST)).text == "hello"


async def test_missing_usage_is_estimated_so_that_limits_hold(monkeypatch):
    async with served(monkeypatch, "openai:gpt-4o", HELLO) as (model, _):
        usage = (await model.reply(replace(FIRST, system="word " * 800))).usage
    assert 1000 < usage.input < 1200 and usage.output > 0 and usage.dollars > 0


async def test_a_lone_surrogate_is_not_sent(monkeypatch, spec):
    async with served(monkeypatch, spec, HELLO) as (model, server):
        await model.reply(replace(FIRST, messages=[Prompt("caf\udce9.txt")]))
    assert "caf\ufffd.txt" in json.dumps(server.requests[0], ensure_ascii=False)


async def test_a_server_on_this_machine_is_not_reached_through_a_proxy(monkeypatch, spec):
    async with served(monkeypatch, spec, HELLO) as (_, proxy):
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.delenv("no_proxy", raising=False)
        async with served(monkeypatch, spec, HELLO) as (model, server):
            await model.reply(FIRST)
    assert (len(proxy.requests), len(server.requests)) == (0, 1)


async def test_more_requests_are_in_flight_than_a_client_allows_by_default(monkeypatch):
    together = threading.Barrier(1100, timeout=120)

    def script(body):
        together.wait()
        return HELLO

    async with served(monkeypatch, "openai:any", script=script) as (model, _):
        replies = await asyncio.gather(*[model.reply(FIRST) for _ in range(together.parties)])
    assert {reply.text for reply in replies} == {"hello"}


def test_connections_get_half_of_the_files_that_the_hard_limit_allows():
    code = (
        "from resource import *; from remit.models.hosted.http import room_for_connections as room;"
        "setrlimit(RLIMIT_NOFILE, (256, 1000)); print(room(), getrlimit(RLIMIT_NOFILE))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "500 (1000, 1000)\n"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A file with a key and its self-signed certificate for 127.0.0.1."""
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    command = [needs.program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", path, "-out", path], check=True, capture_output=True)
    return path


async def test_an_untrusted_certificate_says_how_to_trust_it(monkeypatch, spec, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = ModelServer(in_turn(HELLO))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        url = server.url.replace("http:", "https:")
        monkeypatch.setenv(f"{spec.partition(':')[0].upper()}_BASE_URL", url)
        async with opened(spec) as model:
            with pytest.raises(ModelError, match=r"is not trusted \(self.signed.*SSL_CERT_FILE"):
                await model.reply(FIRST)
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
        async with opened(spec) as model:
            assert (await model.reply(FIRST)).text == "hello"


@pytest.mark.parametrize("spec", ["openai:a", "anthropic:a", "vllm:a"])
async def test_the_proxy_of_the_environment_that_is_passed_in_is_used(monkeypatch, spec):
    """Remit is told that the model's server, which is on loopback, is another machine."""
    async with served(monkeypatch, spec, HELLO) as (_, server):
        monkeypatch.setattr(hosts, "is_local", lambda host: False)
        with ModelServer(in_turn(HELLO)) as proxy:
            model = open_model(spec, print, {**os.environ, "http_proxy": proxy.url, "no_proxy": ""})
            assert (await model.reply(FIRST)).text == "hello"
            await model.close()
    assert proxy.paths[0].startswith(f"{server.url}/v1/") and not server.requests
