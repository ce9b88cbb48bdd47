"""A scripted model behind a real HTTP server on loopback, in OpenAI's format.

def script(body):
    return text("found") if results(body) else calls(("Read", {"file_path": "a.txt"}))

with ModelServer(script) as server:
    subprocess.run(["remit", "run", ..., "--model", MODEL], env=os.environ | server.env)
"""

import itertools
import json
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from support.loopback import LoopbackServer

MODEL = "openai:scripted"
KEY = "sk-scripted-0a1b2c3d4e5f6g7h8i9j"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}

_ids = itertools.count(1)


@dataclass
class Raw:
    """A response exactly as given. The status None hangs up after writing the bare body."""

    body: bytes
    status: int | None = 200
    headers: dict = field(default_factory=dict)


def completion(message, finish="stop", usage=USAGE):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    head = {"id": "scripted", "object": "chat.completion", "created": 1, "model": "scripted"}
    return {**head, "choices": [choice], "usage": usage}


def text(content, **options):
    """An answer. Anything but a string is sent as JSON."""
    return completion({"content": _as_string(content)}, **options)


def calls(*pairs, finish="tool_calls", **options):
    """Parallel calls, each a pair of a tool's name and its arguments."""
    made = [
        {
            "id": f"call_{next(_ids)}",
            "type": "function",
            "function": {"name": name, "arguments": _as_string(arguments)},
        }
        for name, arguments in pairs
    ]
    return completion({"content": None, "tool_calls": made}, finish, **options)


def failure(status, message, /, **fields):
    """An error that asks not to be tried again."""
    body = json.dumps({"error": {"message": message, **fields}}).encode()
    return Raw(body, status, {"x-should-retry": "false"})


def event_stream(events, end=""):
    """Server-sent events, each named after its `type` if it has one."""
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    sent = "".join(f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, events, strict=True))
    return Raw((sent + end).encode(), headers={"Content-Type": "text/event-stream"})


def halves(string):
    return string[: len(string) // 2], string[len(string) // 2 :]


def streamed(whole, first=()):
    """A completion as the chunks that spell it out, after those with the deltas `first`."""
    message, finish = whole["choices"][0]["message"], whole["choices"][0]["finish_reason"]
    deltas = [{k: v for k, v in message.items() if k not in ("content", "tool_calls")}, *first]
    deltas += [{"content": half} for half in halves(message.get("content") or "") if half]
    for index, call in enumerate(message.get("tool_calls", ())):
        start, end = halves(call["function"]["arguments"])
        first = call | {"index": index, "function": call["function"] | {"arguments": start}}
        rest = {"index": index, "function": {"arguments": end}}
        deltas += [{"tool_calls": [first]}, {"tool_calls": [rest]}]
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    choices.append([{"index": 0, "delta": {}, "finish_reason": finish}])
    head = {"id": "scripted", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    chunks = [head | {"choices": choice} for choice in choices]
    usage = head | {"choices": [], "usage": whole["usage"]}
    return event_stream([*chunks, usage], "data: [DONE]\n\n")


def in_turn(*replies):
    """A script that gives these replies in order, and the last one for ever."""
    remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda body: next(remaining)


def system(body):
    return "".join(_contents(body, "system"))


def brief(body):
    """The first message, less what Remit notes after it."""
    return _contents(body, "user")[0].partition("\n\n(Today is ")[0]


def results(body):
    return _contents(body, "tool")


def offered(body):
    return [tool["function"]["name"] for tool in body.get("tools", [])]


def _contents(body, role):
    return [message["content"] for message in body["messages"] if message["role"] == role]


def _as_string(value):
    return value if isinstance(value, str) else json.dumps(value)


class ModelServer(LoopbackServer):
    """`script` maps a request's body to a response: a dict, a Raw, or a string for an answer.

    It runs on the connection's own thread, so it may block. `requests`, `paths` and `headers`
    record what came, in step. An exception in the script is raised when the block ends.
    """

    request_queue_size = 4096

    def __init__(self, script):
        super().__init__(_Handler)
        self.script = script
        self.requests, self.paths, self.headers, self.errors = [], [], [], []
        self.lock = threading.Lock()
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}

    def __exit__(self, *exception):
        super().__exit__(*exception)
        if self.errors:
            raise self.errors[0]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def respond(self, path, headers, body):
        with self.lock:
            self.requests.append(body)
            self.paths.append(path)
            self.headers.append({name.lower(): value for name, value in headers.items()})
        try:
            reply = self.script(body)
        except Exception as error:
            self.errors.append(error)
            return failure(400, f"the script raised {error!r}")
        if isinstance(reply, Raw):
            return reply
        reply = text(reply) if isinstance(reply, str) else reply
        streams = body.get("stream") and reply.get("choices") and "/chat/completions" in path
        return streamed(reply) if streams else Raw(json.dumps(reply).encode())

    def look_up(self, path):
        return failure(404, "Not found.")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionError("the client went away")
        self._send(self.server.respond(self.path, self.headers, json.loads(content)))

    def do_GET(self):
        self._send(self.server.look_up(self.path))

    def _send(self, raw):
        if raw.status is None:
            self.close_connection = True
        else:
            self.send_response(raw.status)
            for name, value in {"Content-Type": "application/json", **raw.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(raw.body)))
            self.end_headers()
        self.wfile.write(raw.body)

    def log_message(self, *arguments):
        pass
