import asyncio
import re

import pytest
from support.audits import command
from support.consoles import console_here, words
from support.desk import SCRIPTS, Desk
from support.files import agent_file, write_tree
from support.fleets import Fixture
from support.repositories import git, repository

from remit.console.pages import inbox
from remit.console.pages.fleets import located
from remit.console.views import timeline
from remit.core.errors import RemitError
from remit.core.images import Image
from remit.core.messages import Reply, Usage
from remit.core.people import Person
from remit.fleet.load import load_fleet
from remit.journal import codec, events
from remit.journal.images import store_images
from remit.journal.journal import Journal
from remit.journal.runs import RunRequest
from remit.journal.writes import insert_events, path_key
from remit.models.scripted import call
from remit.runtime.lifecycle.direct import run_directly
from remit.runtime.options import Options


def rows(page):
    return re.findall(r'<details class="delegation" id="([^"]+)"', page.text)


def fan_out(folder, scripts):
    fleet = Fixture(folder, {"lead": {"tools": "Agent(child)"}, "child": {"tools": "[]"}})
    lead = [[call("child", brief=brief) for brief in scripts], "over"]

    def child(request):
        return scripts[request.messages[0].text][len(request.messages) // 2]

    return f"/runs/{fleet.run({'lead': lead, 'child': child}).run}"


@pytest.mark.both_journals
def test_empty_pages_say_what_to_do(client):
    assert "remit init team" in words(client.get("/"))
    assert "remit run FLEET TASK" in words(client.get("/runs"))
    assert "remit serve FLEET" in words(client.get("/fleets"))
    assert "No call has been denied" in words(client.get("/denials"))


@pytest.mark.both_journals
def test_a_bad_address_gets_a_reason(client, tmp_path):
    run = fan_out(tmp_path, {"a": ["fine"]})
    for path in (
        "/runs?before=x",
        "/runs?before=nan",
        f"{run}?from=-1",
        "/denials?days=1e9",
        "/runs?status=x",
        "/runs?since=0001-01-01",
        "/denials/calls?from=1e99",
    ):
        page = client.get(path)
        assert (page.status, "must be" in page.text) == (400, True)
    for path in ("/runs/absent", "/runs/%00%ED%A0%80", "/approvals/%3Cb%3E", "/fleets/x"):
        page = client.get(path)
        assert (page.status, "<b>" in page.text) == (404, False)


@pytest.mark.both_journals
def test_an_approval_shows_all_of_the_call_and_where_it_came_from(client, tmp_path):
    agents = {"lead": {"tools": "Read, Agent(poster)"}, "poster": {"tools": "post"}}
    body = "start " + "long " * 20_000 + "\u202e end"
    scripts = {
        "lead": [call("Read", file_path="issue.md"), call("poster", brief="Reply to #7.")],
        "poster": [call("post", body=body)],
    }
    outcome = Desk(tmp_path, agents, workspace={"issue.md": "x"}).run(scripts, "Triage\ud800.")
    assert "poster wants to call post" in words(client.get("/"))
    page = client.get(f"/approvals/{outcome.approvals[0].id}")
    assert "start " + "long " * 20_000 + r"<mark>\u202e</mark> end" in page.text
    assert re.search(r"lead Triage\W.*\. poster Reply to #7\.", words(page))
    assert 'private untrusted Read {"file_path": "issue.md"} → lead → poster' in words(page)


def test_an_approval_shows_what_its_arguments_only_point_to(client, tmp_path):
    lead = {"tools": "Read, Write, Agent(child)", "ask": "Write, Agent(child)"}
    files = {"notes": "the plan", "real": "old"}
    fleet = Fixture(tmp_path, {"lead": lead, "child": {"tools": "[]"}}, workspace=files)
    (fleet.workspace / "link").symlink_to("real")
    gated = [call("child", brief="Go.", facts=["c1"]), call("Write", file_path="link", content="")]
    reads = [call("Read", file_path="notes"), call("Read", file_path="link")]
    asked = [fleet.run({"lead": [reads, each]}).approvals[0] for each in gated]
    pages = {each.tool: words(client.get(f"/approvals/{each.id}")) for each in asked}
    assert "a link leads the path to 'real'" in pages["Write"]
    assert "the plan" in pages["child"]
    assert "the plan" in command("approvals").stdout


def test_a_delegation_shows_its_brief_grant_calls_denials_answer_and_spending(client, tmp_path):
    answer = Reply("I could not.", usage=Usage(1200, 34, dollars=0.25))
    scripts = {
        "lead": [call("poster", brief="Reply to #7."), "over"],
        "poster": [[call("park", item="seven"), call("stamp", text="x")], answer],
    }
    run = f"/runs/{Desk(tmp_path).run(scripts).run}"
    closed = words(client.get(run))
    assert "Delegations 1 Calls 2 Denials 1 Tokens 1,234 Cost $0.2500" in closed
    assert "poster Reply to #7. 1 denial done 1,234 $0.2500" in closed
    assert "I could not." not in closed
    opened = words(client.get(f"{run}?open=d0.1&open=c0.1.1"))
    for part in (
        "Grant post park",
        "Result parked",
        "stamp x denied",
        "Answer Raw Copy I could not.",
    ):
        assert part in opened


@pytest.mark.both_journals
def test_a_poll_reads_only_new_events_and_renders_only_a_change(client, tmp_path, monkeypatch):
    fleet = Desk(tmp_path)
    run = f"/runs/{fleet.run(SCRIPTS).run}"
    monkeypatch.setattr("remit.console.pages.run.ago", lambda at: "then")
    tag = client.get(run).headers["ETag"]
    read, events_of = [], Journal.events

    def counted(*arguments, **options):
        read.extend(found := events_of(*arguments, **options))
        return found

    with monkeypatch.context() as counting:
        counting.setattr(Journal, "events", counted)
        assert (client.get(run, If_None_Match=tag).status, read) == (304, [])
    assert client.get(f"{run}?open=d0", If_None_Match=tag).status == 200
    fleet.approve()
    assert "Copy all done" in words(client.get(run, If_None_Match=tag))


def test_a_large_run_is_paged_and_can_be_narrowed(client, tmp_path, monkeypatch):
    run = fan_out(tmp_path, {"a": ["fine"], "b": [call("Bash"), "fine"], "c": ["fine"]})
    assert rows(client.get(f"{run}?only=attention")) == ["d0", "d0.2"]
    monkeypatch.setattr(timeline, "MOST_ROWS", 3)
    first = client.get(run)
    assert (rows(first), "from=3" in first.text) == (["d0", "d0.1", "d0.2"], True)
    assert rows(client.get(f"{run}?from=3")) == ["d0.3"]
    assert client.get(f"{run}/calls/c0.3").headers["Location"].endswith("?from=3&open=d0.3#d0.3")


@pytest.mark.both_journals
def test_older_runs_are_on_the_next_page(client, tmp_path, monkeypatch):
    monkeypatch.setattr("remit.console.pages.runs._MOST_LISTED", 2)
    fleet = Fixture(tmp_path, {"a": {"tools": "[]"}})
    runs = [fleet.run({"a": ["fine"]}).run for _ in range(3)]
    first = client.get("/runs").text
    second = client.get(re.search(r'/runs\?before=[^"]+', first)[0]).text
    assert [re.findall('<li id="(r.+)"', page) for page in (first, second)] == [
        [runs[2], runs[1]],
        [runs[0]],
    ]


@pytest.mark.both_journals
def test_denials_are_counted_and_a_gap_has_remedies(client, tmp_path):
    fan_out(tmp_path, {"a": ["fine"], "b": [call("WebSearch", query="x"), Reply(stop="refusal")]})
    page = client.get("/denials?days=7")
    assert page.text.count("<rect") == 1
    for part in ("1 denial in 7 days", "gap child was denied WebSearch", "50% 1 of 2", "Split the"):
        assert part in words(page)


@pytest.mark.both_journals
def test_a_fleet_that_has_run_is_drawn_with_its_effects(client, tmp_path):
    fleet = Desk(tmp_path)
    fleet.run(SCRIPTS)
    link = re.search(r"/fleets/\w+", client.get("/fleets").text)[0]
    page = client.get(link)
    assert page.text.count('class="edge"') == 1
    assert "send poster → post (with approval)" in words(page)
    fleet.path.rename(tmp_path / "moved")
    assert "there is no such file or folder" in words(client.get(link))


def test_a_fleets_page_has_its_hosts_waivers_and_rules(tmp_path):
    agent = {"tools": "Read, Bash, WebFetch(domain:docs.example.com)", "ask": "Bash(git push:*)"}
    agent |= {"sandbox": "off", "waive": "{sandbox-off: It is a throwaway machine}"}
    path = Fixture(tmp_path, {"a": agent}, toml='deny = ["Read(keys/**)"]').path
    with console_here(path) as client:
        page = words(client.get(f"/fleets/{path_key(str(path))}"))
    for part in (
        "docs.example.com WebFetch (a)",
        "Reason: It is a throwaway machine",
        "Is denied Read(keys/**) Asks first for Bash(git push:*)",
    ):
        assert part in page


def test_a_fleets_page_has_its_credentials_triggers_and_approvers(tmp_path):
    network = "{network: [{allow: READ api.github.com, as: GH_TOKEN}]}"
    toml = '[approvers]\nBash = "group:ops"\n'
    toml += '[triggers.nightly]\ncron = "0 2 * * *"\ntimezone = "UTC"\ntask = "Go."'
    path = Fixture(tmp_path, {"a": {"tools": "Bash(gh:*)", "sandbox": network}}, toml=toml).path
    with console_here(path) as client:
        page = words(client.get(f"/fleets/{path_key(str(path))}"))
    for part in ("GH_TOKEN", "the schedule 0 2 * * * (UTC) starts a", "group:ops"):
        assert part in page and part in command("check", path).stdout


def test_agents_of_claude_code_are_read_as_it_runs_them(tmp_path):
    path = write_tree(tmp_path, {".claude/agents/a.md": agent_file(name="a", tools="Agent, Read")})
    with console_here(path) as client:
        page = words(client.get(re.search(r"/fleets/\w+", client.get("/fleets").text)[0]))
    assert "as Claude Code would run them" in page and "Can start any agent" in page


def test_a_fleet_with_errors_is_shown_with_them(tmp_path):
    files = {"a.md": agent_file(tools="Agent(b)"), "b.md": agent_file(tools="Agent(a)")}
    path = write_tree(tmp_path / "fleet", {**files, "remit.toml": ""})
    with console_here(path) as client:
        page = words(client.get(f"/fleets/{path_key(str(path))}"))
    assert "error delegation goes round in a cycle: a → b → a" in page
    with pytest.raises(RemitError, match="no such file"):
        located(tmp_path / "absent")


def test_pictures_and_a_shortened_history_are_shown(client, tmp_path):
    run = Desk(tmp_path).run(SCRIPTS).run
    images = [Image("image/png", b"png bytes"), Image("image/svg+xml", b"<svg/>")]
    later = [
        events.Ended("c0.2.2", "poster", "post", "done", "Two.", images=[i.ref for i in images]),
        events.Compacted("d0.2", "poster", "m", 99, 4, 2, "It parked 7.", 3, 500, {}, Usage(), 0),
    ]
    database = client.console.journal.database
    store_images(database, run, images)
    with database.transaction():
        insert_events(database, run, [(event, codec.encode(event)) for event in later])
    page = client.get(f"/runs/{run}?open=d0.2&open=c0.2.2")
    kept = "first 2, and no results up to step 3, and results cut to 500 characters"
    for part in ("history shortened", kept, "It parked 7.", "2 pictures"):
        assert part in words(page)
    assert re.findall(r'<img class="result" src="\S+/(\d)"', page.text) == ["0"]
    png, svg, absent = (client.get(f"/runs/{run}/calls/c0.2.2/images/{n}") for n in range(3))
    assert (png.headers["Content-Type"], png.text) == ("image/png", "png bytes")
    assert (svg.status, absent.status) == (404, 404)


def test_a_run_of_claude_code_names_it_and_claims_no_spending(client, tmp_path):
    fleet = load_fleet(Fixture(tmp_path, {"a": {"tools": "Glob"}}).path)
    where = (fleet.name, str(fleet.path), fleet.digest)
    request = RunRequest(*where, "a", "Look.", str(tmp_path / "workspace"), driver="claude-code")

    async def caller(direct):
        await direct.call(direct.root, "Glob", {"pattern": "*"})
        await direct.finish(direct.root, "Empty.")

    run = asyncio.run(run_directly(client.console.journal, fleet, request, Options(), caller)).run
    pages = [words(client.get(path)) for path in ("/runs", f"/runs/{run}?open=d0")]
    for shown in (*pages, command("log", run).stdout):
        assert "remit launch claude-code" in shown
        assert "token" not in shown.lower()


def test_a_change_to_git_alone_is_shown_and_undone(client, tmp_path):
    fleet = Fixture(tmp_path, {"a": {"tools": "Write, Bash"}})
    repository(fleet.workspace, {"f": ""})
    run = f"/runs/{fleet.run({'a': [call('Bash', command='git tag v1'), 'ok']}).run}"
    assert "made the tag v1" in client.get(f"{run}?open=d0&open=c0.1").text
    page = client.get(f"{run}/changes").text
    assert "made the tag v1" in page
    client.submit(f"{run}/changes", action="undo", seen=re.search(r'"seen" value="(\w+)', page)[1])
    assert git(fleet.workspace, "tag") == ""


def test_changes_are_shown_without_keys_and_can_be_applied_again(client, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", key := "dummy-4f1c9a77e2")
    fleet = Fixture(tmp_path, {"a": {"tools": "Edit"}}, workspace={"f": f"{key}\nold\n"})
    edit = call("Edit", file_path="f", old_string="old", new_string="new")
    run = f"/runs/{fleet.run({'a': [edit, 'ok']}).run}"
    for path in (f"{run}/changes", f"{run}/changes?of=applied&raw=0", f"{run}?open=d0&open=c0.1"):
        page = client.get(path).text
        assert key not in page and "[SOME_TOKEN]" in page, path
    for action, last in (("undo", "old"), ("apply", "new")):
        page = client.get(f"{run}/changes").text
        assert f'name="action" value="{action}"' in page
        client.submit(
            f"{run}/changes", action=action, seen=re.search(r'"seen" value="(\w+)', page)[1]
        )
        assert (fleet.workspace / "f").read_text() == f"{key}\n{last}\n"


def test_undo_acts_only_on_the_changes_that_were_seen_and_keeps_later_work(client, tmp_path):
    fleet = Fixture(tmp_path, {"a": {"tools": "Write"}})
    run = f"/runs/{fleet.run({'a': [call('Write', file_path='f', content='new'), 'ok']}).run}"
    assert '<span class="added' in client.get(f"{run}?open=d0&open=c0.1").text

    def undo(seen):
        location = client.submit(f"{run}/changes", action="undo", seen=seen).headers["Location"]
        return words(client.send("GET", location))

    assert "no longer those that you saw" in undo("other")
    assert (fleet.workspace / "f").read_text() == "new"
    (fleet.workspace / "f").write_text("mine")
    seen = re.search(r'name="seen" value="(\w+)"', client.get(f"{run}/changes").text)[1]
    assert "Nothing was undone. not restored: f" in undo(seen)
    assert (fleet.workspace / "f").read_text() == "mine"


def test_a_question_cannot_be_approved_and_can_be_declined(client, tmp_path):
    fleet = Fixture(tmp_path, {"a": {"tools": "AskUserQuestion"}})
    outcome = fleet.run({"a": [call("AskUserQuestion", question="Which?", options=["x"])]})
    page = f"/approvals/{outcome.approvals[0].id}"
    for answer in ("approve", "reply", "option-2"):
        assert client.submit(page, answer=answer, text=" ").status == 400
    client.submit(page, answer="reject")
    assert "The agent gets no answer. Declined by" in words(client.get(page))


def test_the_inbox_counts_the_answers_that_it_does_not_list(tmp_path, client, monkeypatch):
    monkeypatch.setattr(inbox, "_MOST_ANSWERED", 1)
    posts = [call("post", body=body) for body in "abc"]
    for approval in Desk(tmp_path, {"a": {"tools": "post"}}).run({"a": [posts]}).approvals:
        client.console.journal.approvals.answer(
            approval.id, approved=True, by=Person("me"), reason=None
        )
    assert "Not listed: 2 earlier answers" in words(client.get("/"))


@pytest.mark.both_journals
def test_a_failed_call_stays_in_the_inbox_behind_later_answers(tmp_path, client, monkeypatch):
    monkeypatch.setattr(inbox, "_MOST_ANSWERED", 1)
    fleet = Fixture(tmp_path, {"a": {"tools": "Bash", "ask": "Bash"}})
    for text in ("echo no quota; exit 3", "echo earlier", "echo later"):
        fleet.run({"a": [call("Bash", command=text), "over"]})
        fleet.approve()
    page = words(client.get("/"))
    assert "no quota" in page and "echo later" in page and "Not listed: 1 earlier answer" in page


@pytest.mark.both_journals
def test_a_search_finds_the_words_of_an_error(tmp_path, client):
    fleet = Fixture(tmp_path, {"a": {"tools": "[]", "output": "{type: integer}"}})
    outcome = fleet.run({"a": lambda request: "words"})
    word = max(re.findall("[a-z]+", outcome.error), key=len)
    page = client.get(f"/runs?search={word.upper()}").text
    assert outcome.run in page and f"<b>{word}</b>" in page


def test_a_conversation_tells_of_its_commits(tmp_path, client):
    fleet = Fixture(tmp_path, {"a": {"tools": "Write, Bash"}})
    repository(fleet.workspace, {"a.txt": "a"})
    run = fleet.run({"a": [call("Bash", command="git branch idea"), "ok"]}).run
    assert re.search("In git: .*idea", words(client.get(f"/runs/{run}/conversation")))


def test_a_run_and_its_conversation_show_its_commits(tmp_path):
    fleet = Fixture(tmp_path, {"a": {"tools": "Read, Write, Bash"}})
    repository(fleet.workspace, {"a": "text\n"})
    commit = "git switch -c feat && git commit --allow-empty -m 2"
    run = fleet.run({"a": [call("Bash", command=commit), "Done."]}).run
    told = f"committed {git(fleet.workspace, 'rev-parse', 'HEAD')[:7]} on feat"
    with console_here() as client:
        for path in ("", "/conversation", "/changes"):
            assert told in words(client.get(f"/runs/{run}{path}"))
