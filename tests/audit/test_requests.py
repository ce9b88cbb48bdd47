"""What `log`, the console, `denials` and `tighten` make of a command's requests."""

import asyncio
import json
import subprocess
import time

import pytest
from support.audits import GIVE_UP, answer, command
from support.consoles import console_here, words
from support.files import write_tree
from support.fleets import Fixture
from support.networks import TOKEN, Origin, only_loopback
from support.with_settings import open_journal

from remit.audit.edits import CannotEdit
from remit.audit.routes import needed_routes, with_routes
from remit.egress.ledger import Ledger
from remit.fleet.load import read_fleet
from remit.journal import sent
from remit.journal.database import JournalError
from remit.models.scripted import call
from remit.policy.actions import Exchange
from remit.policy.routes import parse_route


@pytest.fixture
def origin(monkeypatch):
    only_loopback(monkeypatch)
    monkeypatch.setenv("API_LOGIN", TOKEN)
    with Origin() as origin:
        yield origin


def with_network(tmp_path, *lines):
    listed = "".join(f"    - {line}\n" for line in lines)
    reader = f"---\ndescription: Reads.\ntools: Bash\nsandbox:\n  network:\n{listed}---\nRead.\n"
    return Fixture(
        tmp_path, {"lead": {"tools": "Agent(reader)"}}, files={"agents/reader.md": reader}
    )


def run(fleet, script, last="done"):
    lead = [call("reader", brief="Look."), "done"]
    fleet.run({"lead": lead, "reader": [call("Bash", command=script), last]})


@pytest.mark.both_journals
def test_each_request_is_logged_with_its_rule_and_credential(tmp_path, origin):
    place = f"localhost:{origin.port}"
    fleet = with_network(tmp_path, f"{{allow: READ {place}/v1/**, as: API_LOGIN}}")
    get = f'curl -s -H "X-Key: $API_LOGIN" {place}/v1/a?private'
    run(fleet, f"{get}; {get}; {get}; curl -s -X DELETE {place}/v1/a")
    lines = command("log", fleet.outcome.run, "--json").stdout.splitlines()
    rule, delete = f"READ {place}/v1/** as API_LOGIN", f"DELETE {place}/v1/a"
    assert [tuple(each.values()) for each in json.loads(lines[-1])["requests"]] == [
        (f"GET {place}/v1/a", rule, f"READ {place}", "API_LOGIN", 3),
        (delete, None, delete, None, 1),
    ]
    shown = command("log", fleet.outcome.run).stdout
    assert f"GET {place}/v1/a (3 times), by READ {place}/v1/**, with API_LOGIN" in shown
    assert f"{delete}, refused" in shown
    assert "1 denial ·" in shown
    with console_here() as client:
        page = words(client.get(f"/runs/{fleet.outcome.run}?open=d0.1&open=c0.1.1"))
        assert f"by READ {place}/v1/**, with API_LOGIN" in page
        assert "request denied" in page
        assert delete in words(client.get("/denials"))
        for path in ("?only=attention", "/conversation"):
            page = words(client.get(f"/runs/{fleet.outcome.run}{path}"))
            assert f"4 requests, 1 refused denied {delete}, refused sent GET" in page
            assert f"by READ {place}/v1/**, with API_LOGIN" in page
        assert "1 denial" in words(client.get("/runs"))
        assert "Needs attention (1)" in words(client.get(f"/runs/{fleet.outcome.run}"))


@pytest.mark.parametrize(
    ("route", "flags", "is_named"),
    [
        ("{}", "--noproxy '*'", True),
        ("{}/*", "-d x", True),
        ("READ {}", "", False),
        ("READ {}", "-d x", False),
    ],
    ids=["a port, as for a database", "a POST", "a read", "a refused POST"],
)
def test_undo_names_a_server_that_a_command_may_have_changed(
    tmp_path, origin, route, flags, is_named
):
    place = f"localhost:{origin.port}"
    fleet = with_network(tmp_path, route.format(place))
    run(fleet, f"curl -s {flags} {place}/a")
    told = f"Not undone: anything else that was done by connections to {place}."
    assert (told in command("undo", fleet.outcome.run).stdout) == is_named


def test_what_a_job_sends_after_its_call_is_logged(tmp_path, origin):
    fleet = with_network(tmp_path, f"READ localhost:{origin.port}")
    get = f"curl -s localhost:{origin.port}/late"
    job = f"until [ -e $TMPDIR/go ]; do sleep 0.02; done; {get}; {get}"
    calls = [call("Bash", command=job, run_in_background=True)]
    calls += [call("Bash", command=text) for text in ("touch $TMPDIR/go", "wait %1")]
    fleet.run({"lead": [call("reader", brief="Look."), "done"], "reader": [*calls, "done"]})
    sent = [each for record in fleet.record.calls.values() for each in record.exchanges]
    assert sum(each.times for each in sent) == len(origin.heard) == 2
    with console_here() as client:
        for path in ("", "/conversation"):
            page = words(client.get(f"/runs/{fleet.outcome.run}{path}"))
            assert "Background jobs reader job 1 exited" in page


def stored_requests():
    """What another process would find in the journal now."""
    with open_journal() as journal:
        ((run,),) = journal.database.query("SELECT DISTINCT run FROM events WHERE type = 'sent'")
        calls = journal.record(run).calls.values()
    return {each.what.partition("/")[2]: each.times for one in calls for each in one.exchanges}


def test_a_request_is_on_disk_before_it_leaves(tmp_path, origin, monkeypatch):
    def slowly(*arguments, real=sent.insert_events):
        time.sleep(0.2)
        real(*arguments)

    monkeypatch.setattr(sent, "insert_events", slowly)
    found = []
    origin.answer = lambda heard: (200, {}, found.append(stored_requests()) or b"")
    curl = f"curl -s localhost:{origin.port}"
    script = f"{curl}/a & {curl}/a; wait; {curl}/b -d x; {curl}/c -d x"
    run(with_network(tmp_path, f"localhost:{origin.port}/*"), script)
    assert ["".join(each) for each in found] == ["a", "a", "ab", "abc"]
    assert stored_requests() == {"a": 2, "b": 1, "c": 1}


@pytest.mark.anyio
async def test_a_further_read_is_written_while_its_call_goes_on():
    ledger, written = Ledger(), asyncio.Queue()
    async with ledger.reporting(written.put), asyncio.timeout(60):
        for path in "ab":
            await ledger.add(read := Exchange(f"GET a.test/{path}", "a.test", "READ a.test"))
            assert await written.get() == [read]


def test_a_request_that_cannot_be_recorded_does_not_leave(tmp_path, origin, monkeypatch):
    def failing(*arguments):
        raise JournalError("the disk is full")

    monkeypatch.setattr(sent, "insert_events", failing)
    fleet = with_network(tmp_path, f"READ localhost:{origin.port}")
    run(fleet, f"curl -s localhost:{origin.port}; curl -s localhost:{origin.port}")
    assert "unless it can be recorded" in fleet.results("reader")[0] and origin.heard == []


@pytest.mark.anyio
async def test_a_flood_of_reads_is_summed_up_and_hides_no_change():
    ledger, reported = Ledger(), []

    async def report(exchanges):
        reported.extend(exchanges)

    await ledger.add(Exchange("GET a.test/early", "a.test", "READ a.test"))
    async with ledger.reporting(report):
        for number in range(5000):
            await ledger.add(Exchange(f"GET a.test/{number}", "a.test", "READ a.test"))
        await ledger.add(delete := Exchange("DELETE a.test/7", "a.test", "a.test"), sends=True)
    assert sum(each.times for each in reported) == 5002
    assert len(reported) < 510 and delete in reported


def test_denials_name_the_route_to_add_until_it_is_there(tmp_path, origin):
    fleet = with_network(tmp_path, "READ other.test")
    run(fleet, f"curl -s http://api.test:{origin.port}/v1", GIVE_UP)
    (row,) = answer("denials")
    assert (row["agent"], row["tool"], row["kind"]) == ("reader", "sandbox.network", "gap")
    assert row["remedies"][1]["rules"] == [f"READ api.test:{origin.port}"]
    assert f"GET api.test:{origin.port}/v1  (then it failed)" in command("denials").stdout
    with_network(tmp_path, "api.test")
    assert answer("denials")[0]["kind"] == "granted"


def test_tighten_keeps_only_what_requests_needed(tmp_path, origin):
    place = f"localhost:{origin.port}"
    routes = ("unused.test", "api.test", "other.test", f"{{allow: '{place}', as: API_LOGIN}}")
    fleet = with_network(tmp_path, *routes)
    script = (
        f"curl -s api.test:{origin.port}/a; curl -s -d x other.test:{origin.port}/b; "
        f'curl -s -H "X-Key: $API_LOGIN" {place}/c'
    )
    run(fleet, script)
    found = answer("tighten", fleet.path)
    subprocess.run(
        ["patch", "-sp1"], input=found["diff"], cwd=found["folder"], text=True, check=True
    )
    narrowed = ("READ api.test", "other.test", f"READ {place} as API_LOGIN")
    assert read_fleet(fleet.path).fleet.agents["reader"].grant.sandbox.network == narrowed
    run(fleet, script)
    assert origin.lines == ["GET /a", "POST /b", "GET /c"] * 2


def test_a_tunnel_keeps_its_route_and_so_does_a_route_that_was_rewritten():
    routes = [parse_route(text) for text in ("a.test", "READ b.test/v1/**", "c.test")]
    exchanges = [Exchange("a.test", "a.test", "a.test"), Exchange("b.test", "b.test", "b.test")]
    assert needed_routes(routes, exchanges) == ("a.test", "READ b.test/v1/**")


@pytest.mark.parametrize("routes", [(), ("READ *.a.test", "*.b.test", "[::1]:80 as KEY")])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "sandbox",
    [
        "sandbox: {network: [x.test, y.test], env: [CI]}",
        "sandbox:\n  network: x.test, y.test\n  env: [CI]",
        "sandbox:\n  network:\n  - x.test\n  - allow: y.test\n    as: KEY\n  env: [CI]",
    ],
)
def test_routes_are_rewritten_in_any_style(tmp_path, sandbox, newline, routes):
    text = f"\ufeff---\ntools: Bash\n{sandbox}\n# Why.\ndescription: A.\n---\n: {{ [\n"
    file = write_tree(tmp_path, {"agents/a.md": ""}) / "agents/a.md"
    file.write_bytes(text.replace("\n", newline).encode())
    file.write_bytes(with_routes(read_fleet(tmp_path).files[0], None, routes).encode())
    parsed = read_fleet(tmp_path)
    assert not parsed.errors and "# Why." in file.read_text()
    assert (parsed.agents[0].grant.sandbox.network, parsed.agents[0].grant.sandbox.env) == (
        routes,
        ("CI",),
    )


def test_frontmatter_that_is_not_yaml_is_left_to_a_person(tmp_path):
    text = "---\ndescription: Use: this: one\ntools: Bash\nsandbox: {network: [x.test]}\n---\n"
    with pytest.raises(CannotEdit):
        with_routes(read_fleet(write_tree(tmp_path, {"agents/a.md": text})).files[0], None, ())
