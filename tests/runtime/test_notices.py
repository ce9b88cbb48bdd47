import json
import sys
import threading
from http.server import BaseHTTPRequestHandler

import pytest
from support.desk import SCRIPTS, Desk
from support.fleets import Fixture
from support.loopback import LoopbackServer

from remit.models.scripted import call
from remit.runtime import notices

TOKEN = "hook-0a1b2c3d4e5f6g7h"
SOLO = {"solo": {"tools": "[]"}}


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.notices.append(json.loads(body))
        self.server.answers.wait()
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hook(monkeypatch):
    with LoopbackServer(Hook) as server:
        server.notices, server.status, server.answers = [], 200, threading.Event()
        server.answers.set()
        server.secret = f"{server.url.replace('http', 'json')}/{TOKEN}"
        monkeypatch.setenv("REMIT_NOTIFY", server.secret)
        yield server
        server.answers.set()


def test_a_wait_and_an_end_are_told_without_arguments_or_results(tmp_path, hook):
    fleet = Desk(tmp_path)
    waiting = fleet.run(SCRIPTS)
    fleet.approve()
    run, approval = waiting.run, waiting.approvals[0].id
    assert [(notice["title"], notice["message"]) for notice in hook.notices] == [
        (
            f"Remit: fleet, run {run}: waiting",
            f"poster waits to call post ({approval}). See: remit approvals",
        ),
        (f"Remit: fleet, run {run}: done", f"lead is done. See: remit log {run}"),
    ]


def test_notices_link_to_a_shared_console(tmp_path, hook, monkeypatch):
    monkeypatch.setenv("REMIT_PUBLIC_URL", "https://remit.example.com/")
    fleet = Desk(tmp_path)
    waiting = fleet.run(SCRIPTS)
    fleet.approve()
    assert [notice["message"].partition("See: ")[2] for notice in hook.notices] == [
        f"https://remit.example.com/approvals/{waiting.approvals[0].id}",
        f"https://remit.example.com/runs/{waiting.run}",
    ]


def test_a_failure_is_told_without_its_text(tmp_path, hook):
    fleet = Fixture(tmp_path, {"solo": {"tools": "[]", "output": "{type: integer}"}})
    run = fleet.run({"solo": lambda request: "private words"}).run
    assert [notice["message"] for notice in hook.notices] == [f"solo failed. See: remit log {run}"]


def test_many_waits_make_one_short_notice(tmp_path, hook):
    questions = [call("AskUserQuestion", question=f"Private {n}?") for n in range(30)]
    Fixture(tmp_path, {"solo": {"tools": "AskUserQuestion"}}).run({"solo": [questions]})
    (notice,) = hook.notices
    assert notice["message"].count("solo has a question") == 9
    assert "and 21 more" in notice["message"] and "Private" not in notice["message"]


@pytest.mark.parametrize("fault", ["refuses", "hangs", "no url", "no apprise"])
def test_a_failed_notice_is_a_warning_that_quotes_no_url(
    tmp_path, hook, monkeypatch, caplog, fault
):
    if fault == "refuses":
        hook.status = 500
    elif fault == "hangs":
        hook.answers.clear()
        monkeypatch.setattr(notices, "_SEND_SECONDS", 0.3)
    elif fault == "no url":
        monkeypatch.setenv("REMIT_NOTIFY", f"nowhere://{TOKEN}")
    else:
        monkeypatch.setitem(sys.modules, "apprise", None)
    assert Fixture(tmp_path, SOLO).run({"solo": ["Hi."]}).status == "done"
    assert "a notice to REMIT_NOTIFY was not sent" in caplog.text
    assert TOKEN not in caplog.text


def test_its_urls_are_keys(tmp_path, hook):
    assert TOKEN not in Fixture(tmp_path, SOLO).run({"solo": [f"It is {hook.secret}"]}).output
