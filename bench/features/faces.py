"""Each interface, driven as its users drive it, and the scripted model behind them all.

A face is a context manager that has started when it is entered. `ask` sends a task, as a follow-up
if `follows`, and returns when the run has ended or waits. `run` is then that run's id.
"""

import json
import re
import subprocess
import sys
import time
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import pexpect
from support.cli import REMIT
from support.consoles import client_for, remit_serve
from support.model_server import calls, text
from support.terminals import PROMPT
from support.webhooks import github_headers, opened

import remit
from remit.core.settings import read_settings
from remit.journal.journal import open_journal

PATIENCE = 300
# A real model takes at least this long over its first turn, and Remit gets ready meanwhile.
FIRST_TURN_SECONDS = 0.5


class Model:
    """Makes the calls of `play`, one a turn, and notes how long each result took to come back."""

    def play(self, steps=(), *, thinks=False):
        """A step is a name, a tool, its arguments, and some text that its result must hold."""
        self._steps, self._thinks, self._open, self.times = list(steps), thinks, None, []

    def __call__(self, body):
        if self._open:
            (name, _, _, wanted), sent = self._open
            self.times.append((name, time.perf_counter() - sent))
            result, self._open = body["messages"][-1]["content"], None
            assert re.search(wanted, result), f"{name}: {result}"
        elif self._thinks:
            time.sleep(FIRST_TURN_SECONDS)
        if not self._steps:
            return text("All is finished. " * 30)
        self._open = (self._steps.pop(0), time.perf_counter())
        return calls(self._open[0][1:3])


def command(*arguments, exits=0):
    done = subprocess.run(
        [*REMIT, *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == exits, (arguments, done.stdout[-2000:], done.stderr[-2000:])
    return done.stdout


class Face(AbstractContextManager):
    def __init__(self, fleet: Path, agent: str = "lead") -> None:
        self.fleet, self.agent, self.stack = fleet, agent, ExitStack()

    def __exit__(self, *_):
        self.stack.close()


class CommandLine(Face):
    def ask(self, task, follows=False, waits=False):
        flags = ["--continue", self.run] if follows else ["--agent", self.agent]
        self._outcome = json.loads(
            command("run", self.fleet, task, "--json", *flags, exits=3 * waits)
        )
        self.run = self._outcome["run"]

    def approve(self):
        command("approve", self._outcome["approvals"][0]["id"])
        command("resume", self.run)

    def act(self, verb):
        assert command(verb, self.run) or verb != "diff"


class Python(Face):
    def __enter__(self):
        loading = f"import remit; remit.load({str(self.fleet)!r})"
        subprocess.run([sys.executable, "-c", loading], check=True)
        self._loaded = remit.load(self.fleet)
        return self

    def ask(self, task, follows=False, waits=False):
        self._outcome = self._loaded.run_sync(task, continues=self.run if follows else None)
        assert self._outcome.status == ("waiting" if waits else "done"), self._outcome.error
        self.run = self._outcome.run

    def approve(self):
        self._loaded.approve(self._outcome.approvals[0].id)
        assert self._loaded.resume_sync(self.run).status == "done"


class Chat(Face):
    """In a pseudo-terminal. Its output is only searched, since emulating a screen is slow."""

    def __enter__(self):
        arguments = [*REMIT[1:], "chat", str(self.fleet), "--agent", self.agent]
        self._chat = pexpect.spawn(REMIT[0], arguments, timeout=PATIENCE, encoding="utf-8")
        self._chat.delaybeforesend, self._chat.maxread = None, 2**16
        self.stack.callback(lambda: (self._chat.sendeof(), self._chat.expect(pexpect.EOF)))
        self._chat.expect_exact(PROMPT)
        return self

    def _say(self, line, until):
        self._chat.send(line + "\r")
        self._chat.expect(until, searchwindowsize=2**17)
        if "Approve" not in until:
            self._chat.expect_exact(PROMPT)

    def ask(self, task, follows=False, waits=False):
        self._say(task, "Approve Bash" if waits else "done · ")

    def approve(self):
        self._say("y", "done · ")

    def act(self, verb):
        self._say(f"/{verb}", r"\d\.note")


class Mcp(Face):
    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._server = subprocess.Popen([*REMIT, "mcp", self.fleet], **pipes)
        self.stack.enter_context(self._server)
        client = {"name": "bench", "version": "1"}
        self._call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")
        return self

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._server.stdin, flush=True)

    def _call(self, method, **parameters):
        self._send(id=1, method=method, params=parameters)
        return json.loads(self._server.stdout.readline())["result"]

    def _use(self, status, **arguments):
        result = self._call("tools/call", name="lead", arguments=arguments)
        self._outcome = result["structuredContent"]
        assert self._outcome["status"] == status, result
        self.run = self._outcome["run"]

    def ask(self, task, follows=False, waits=False):
        self._use("waiting" if waits else "done", task=task, **{"run": self.run} if follows else {})

    def approve(self):
        command("approve", self._outcome["approvals"][0]["id"])
        self._use("done", run=self.run)


class Console(Face):
    """`remit serve --triggers`, in which a run begins with a webhook."""

    def __enter__(self):
        server = self.stack.enter_context(remit_serve(self.fleet, "--triggers"))
        self._client = client_for(server.link)
        self._journal = self.stack.enter_context(open_journal(read_settings()))
        return self

    def page(self, path):
        page = self._client.get(path)
        assert page.status == 200, (path, page)
        return page.text

    def _until(self, status):
        deadline = time.monotonic() + PATIENCE
        while self._journal.runs.get(self.run).status != status:
            assert time.monotonic() < deadline, self._journal.runs.get(self.run)
            time.sleep(0.002)

    def ask(self, task, follows=False, waits=False):
        body = opened(time.time_ns())
        answer = self._client.send("POST", "/hooks/fleet/issues", body, **github_headers(body))
        self.run = json.loads(answer.text)["run"]
        self._until("waiting" if waits else "done")

    def _submit(self, path, **form):
        fields = dict(re.findall(r'name="(csrf|seen)" value="([^"]+)"', self.page(path)))
        answer = self._client.post(path, fields | form)
        return self._client.send("GET", answer.headers["Location"]).text

    def approve(self):
        (waiting,) = self._journal.approvals.pending(self.run)
        self._submit(f"/approvals/{waiting.id}", answer="approve")
        self._until("done")

    def act(self, verb):
        path = f"/runs/{self.run}/changes"
        shown = self.page(path) if verb == "diff" else self._submit(path, action=verb)
        assert {"diff": ".note", "apply": "Applied.", "undo": "Undone."}[verb] in shown
