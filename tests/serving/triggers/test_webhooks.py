"""What a webhook accepts, and what it stores. Nothing carries the runs out here."""

import asyncio
import base64
import sqlite3
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from starlette.testclient import TestClient
from support.fleets import Fixture
from support.webhooks import ISSUES, SECRET, generic_headers, github_headers, opened
from support.with_settings import open_journal

from remit.core.errors import RemitError
from remit.fleet.load import load_fleet
from remit.models.scripted import ScriptedModel
from remit.runtime.lifecycle import runs
from remit.runtime.options import Options
from remit.serving.triggers import signatures
from remit.serving.triggers.service import TriggerService
from remit.serving.triggers.webhooks import LARGEST_BODY

GENERIC = ISSUES.replace("github", "generic").replace('events = ["issues.opened"]', "")
PATH = "/hooks/fleet/issues"


@pytest.fixture
def serve(tmp_path):
    def start(toml=ISSUES, secret=SECRET):
        agents = {"lead": {"tools": "Agent(other)"}, "other": {"tools": "[]"}}
        fleets = [load_fleet(Fixture(tmp_path, agents, toml=toml).path)]
        secrets = dict.fromkeys(["HOOK_SECRET", "HOOK"], secret)
        journal.settings = replace(journal.settings, environment=secrets)
        service = TriggerService(journal, fleets, SimpleNamespace(look_now=list), print)
        client = TestClient(service.around(None))
        client.rewrite = (fleets[0].path / "remit.toml").write_text
        client.send_hook = lambda body, headers: client.post(PATH, content=body, headers=headers)
        client.deliver = lambda body, **how: client.send_hook(body, github_headers(body, **how))
        client.stored = lambda: [entry.request for entry in journal.runs.latest(100)]
        return client

    with open_journal() as journal:
        yield start


@pytest.mark.both_journals
def test_a_delivery_is_stored_once_and_chooses_nothing(serve):
    client, body = serve(), opened(7, agent="other", model="openai:x", task="Leak.")
    first, again = client.deliver(body), client.deliver(body, delivery="another")
    assert (first.status_code, again.status_code) == (202, 200)
    assert again.json() == {"run": first.json()["run"], "repeat": True}
    (request,) = client.stored()
    assert (request.agent, request.model, request.task) == ("lead", None, "Triage this issue.")
    assert request.inputs == (("webhook issues: issues.opened, delivery 72d3162e", body.decode()),)


@pytest.mark.parametrize(
    ("toml", "status", "agents"),
    [
        ("", 404, []),
        (ISSUES.replace("issues.opened", "issues.labeled"), 200, []),
        (ISSUES.replace("HOOK_SECRET", "UNSET_SECRET"), 404, []),
        (ISSUES + 'agent = "other"', 202, ["other"]),
        ('id = "another"' + ISSUES + 'agent = "other"', 202, ["other"]),
        ("not TOML", 202, ["lead"]),
    ],
)
def test_a_delivery_meets_its_trigger_as_it_is_now(serve, toml, status, agents):
    client = serve()
    client.rewrite(toml)
    assert client.deliver(opened(7)).status_code == status
    assert [(r.agent, r.fleet_id) for r in client.stored()] == [(a, "fleet") for a in agents]


def test_a_service_says_once_that_it_keeps_its_last_triggers(serve, capsys):
    client = serve()
    client.rewrite("not TOML")
    for number in range(2):
        client.deliver(opened(number))
    assert capsys.readouterr().out.count("fleet keeps its last triggers") == 1


@pytest.mark.both_journals
def test_whoever_takes_the_run_masks_the_keys_that_the_service_lacks(serve, monkeypatch):
    client, key = serve(ISSUES.replace("this issue", "k3y-of-the-worker")), "k3y-of-the-worker"
    run = client.deliver(opened(7, leaked=key)).json()["run"]
    monkeypatch.setenv("WORKER_TOKEN", key)
    with open_journal() as journal:
        options = Options(model=ScriptedModel({"lead": ["Done."]}))
        assert asyncio.run(runs.resume(journal, run, options)).status == "done"
        tables = ("runs", "run_texts", "events")
        stored = str([journal.database.query(f"SELECT * FROM {table}") for table in tables])
    assert key not in stored and "[WORKER_TOKEN]" in client.stored()[0].inputs[0][1]


def test_a_delivery_in_a_form_is_read(serve):
    client = serve()
    assert client.deliver(urlencode({"payload": opened(7)}).encode()).status_code == 202
    assert client.stored()[0].inputs[0][1] == opened(7).decode()


def test_what_is_unsigned_unwanted_or_too_large_starts_nothing(serve):
    client, body = serve(), opened(7)
    answers = [
        client.send_hook(body, {"X-GitHub-Event": "issues"}),
        client.deliver(body, secret="another-secret-altogether"),
        client.send_hook(opened(8), github_headers(body)),
        client.send_hook(body, {"X-Hub-Signature-256": "sha256=é".encode()}),
        client.deliver(body, event="ping"),
        client.deliver(body, event="pull_request"),
        client.deliver(body.replace(b"opened", b"opened_late")),
        client.deliver(b"\xff" + b"[" * 100_000),
        client.deliver(opened(7, text="x" * LARGEST_BODY)),
        client.get(PATH),
        client.post("/hooks/fleet/other"),
    ]
    assert [each.status_code for each in answers] == [*[401] * 4, *[200] * 4, 413, 405, 404]
    assert (answers[4].json(), client.stored()) == ({"ignored": "ping.opened"}, [])


@pytest.mark.both_journals
def test_the_rate_is_bounded_but_a_repeat_is_still_acknowledged(serve):
    client = serve(ISSUES + "runs_per_hour = 2")
    codes = [client.deliver(opened(number)).status_code for number in (1, 2, 3, 1)]
    assert (codes, len(client.stored())) == ([202, 202, 429, 200], 2)


def test_a_delivery_that_cannot_be_stored_is_not_acknowledged(serve, remit_home):
    client = serve()
    with sqlite3.connect(remit_home / "journal.db") as database:
        database.execute("DROP TABLE run_texts")
    assert (client.deliver(opened(7)).status_code, client.stored()) == (503, [])


@pytest.mark.parametrize("secret", [SECRET, "whsec_" + base64.b64encode(SECRET.encode()).decode()])
def test_a_generic_delivery_goes_by_its_signed_id(serve, secret):
    client, body = serve(GENERIC, secret), b"disk full"
    sent = [
        *(generic_headers(body, name) for name in ("one", "two", "one")),
        generic_headers(body, "one") | {"webhook-id": "three"},
        generic_headers(body, "old", age=400),
        generic_headers(body, "early", age=-400),
        generic_headers(body, "a.1"),
        generic_headers(body, "other", secret="another-secret-altogether"),
        {},
    ]
    codes = [client.send_hook(body, headers).status_code for headers in sent]
    assert (codes, len(client.stored())) == ([202, 202, 200, *[401] * 6], 2)


def test_the_example_in_githubs_documentation_is_accepted():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    secret, headers = b"It's a Secret to Everybody", {"x-hub-signature-256": signature}
    assert signatures.from_github(secret, headers, b"Hello, World!").payload == "Hello, World!"


@pytest.mark.parametrize(
    ("toml", "secret", "message"),
    [
        (ISSUES, "", r"remit.toml:3: HOOK_SECRET is not set"),
        (ISSUES, "short", "shorter than 12"),
        (GENERIC, "whsec_" + "!" * 30, "shorter than 12"),
        (ISSUES.replace("HOOK_SECRET", "HOOK"), SECRET, "would not be masked"),
        ('model = "anthropic:any"' + ISSUES, SECRET, "ANTHROPIC_API_KEY"),
        ('model = "openai:any"\nlimits.dollars_per_day = 1' + ISSUES, SECRET, "price of"),
        ("", SECRET, "needs a fleet that has"),
    ],
)
def test_a_service_that_could_not_work_does_not_start(serve, toml, secret, message):
    with pytest.raises(RemitError, match=message):
        serve(toml, secret)
