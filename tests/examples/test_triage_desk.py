import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.consoles import remit_serve
from support.examples import point_triage_desk
from support.fleets import results_in
from support.github_server import HANG_UP, TOKEN, GitHubServer
from support.model_server import MODEL, ModelServer, calls, offered, results
from support.services import eventually
from support.webhooks import SECRET, deliver, hook_url, opened
from support.with_settings import open_journal

import remit
from remit.fleet.load import load_fleet
from remit.models.scripted import ScriptedModel, call
from remit.tools.python.importer import import_file

FLEET = Path(__file__).parents[2] / "examples" / "triage-desk"
TOOLS = FLEET / "agents" / "triager" / "tools"
LIMITED = {"message": "You have exceeded a secondary rate limit."}


@pytest.fixture
def github(monkeypatch):
    with GitHubServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def tools(github, monkeypatch):
    """The tools' module. Its clock stands at 1,000, and its waits go to `github.waits`."""
    sources = {path.name: path.read_bytes() for path in TOOLS.glob("*.py")}
    module = import_file(TOOLS, sources, "github.py")
    github.waits = []
    clock = SimpleNamespace(time=lambda: 1000, sleep=github.waits.append)
    monkeypatch.setattr(module.github_api, "time", clock)
    return module


def methods(github):
    return [method for method, _ in github.asked]


def test_the_fleet_loads_without_warnings():
    assert load_fleet(FLEET).warnings == ()


def test_only_the_triager_posts_and_only_once_approved(github, tmp_path):
    post = call("post_reply", issue=7, body="Which version?")
    again = call("post_reply", issue=7, body="Again")
    model = ScriptedModel(
        desk=[post, call("triager", brief={"issue": 7}), "Done."],
        triager=[call("read_issue", issue=7), call("list_issues"), post, again, "Asked."],
    )
    fleet = remit.load(point_triage_desk(shutil.copytree(FLEET, tmp_path / "desk"), github.url))
    outcome = fleet.run_sync("Triage issue 7.", model=model)
    assert [(a.agent, a.tool) for a in outcome.approvals] == [("triager", "post_reply")]
    assert github.posted == []
    fleet.approve(outcome.approvals[0].id)
    assert fleet.resume_sync(outcome.run, model=model).status == "done"
    assert github.posted == [(7, "Which version?")]
    with open_journal() as journal:
        calls = journal.record(outcome.run).calls.values()
    assert [each.credential for c in calls for each in c.exchanges] == ["GITHUB_TOKEN"] * 2
    assert [spec.name for spec in model.requests[0].tools] == ["triager"]
    assert "has no tool 'post_reply'" in results_in(model.requests[-1])[0]


def test_comments_are_read_to_the_last_page(github, tools):
    github.comments[7] = [f"comment {n}" for n in range(1, 251)]
    text = tools.read_issue(7)
    assert text.startswith("#7 (open): It crashes\n\nWhen I save.\n\n[240 earlier comments")
    assert text.endswith("reporter wrote: comment 250")
    assert len(github.asked) == 4


def test_an_issue_may_have_no_text(github, tools):
    github.issues[7]["body"] = None
    assert tools.read_issue(7).endswith("[No text.]")


def test_listing_skips_pull_requests_and_stops_at_its_limit(github, tools):
    pull = {"pull_request": {}}
    github.issues = {n: {"title": "t", **(pull if n % 2 else {})} for n in range(1, 2000)}
    lines = tools.list_issues().splitlines()
    assert lines[:2] + lines[-2:] == [
        "#2: t",
        "#4: t",
        "#400: t",
        "[Only the newest 200 are listed.]",
    ]
    assert len(github.asked) == 5


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("answers", "waits"),
    [
        ([(403, {"retry-after": "17"}, LIMITED)], [17]),
        ([(429, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1042"}, {})], [43]),
        ([(403, {"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1042"}, LIMITED)], [60]),
        ([(429, {}, LIMITED)] * 3, [60, 120, 240]),
    ],
)
def test_a_rate_limit_is_waited_out(github, tools, method, answers, waits):
    github.queued[method] += answers
    tools.post_reply(7, "Hello")
    assert (github.waits, github.posted) == (waits, [(7, "Hello")])


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        ((403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "4000"}, {}), "3001 seconds", 1),
        ((429, {"retry-after": "1"}, LIMITED), "rate limit", 4),
        ((403, {}, {"message": "Resource not accessible"}), "403: Resource not accessible", 1),
        ((301, {"Location": "/repos/o/r/issues/7"}, {}), "301", 4),
    ],
)
def test_it_gives_up(github, tools, answer, message, requests):
    github.queued["GET"] += [answer] * 10
    with pytest.raises(tools.github_api.GitHubError, match=message):
        tools.read_issue(7)
    assert len(github.asked) == requests


@pytest.mark.parametrize("answer", [HANG_UP, (502, {"retry-after": "1"}, {})])
def test_an_unclear_post_is_not_sent_again(github, tools, answer):
    github.queued["POST"].append(answer)
    with pytest.raises(tools.github_api.GitHubError, match="may have been posted"):
        tools.post_reply(7, "Hello")
    assert (methods(github).count("POST"), github.posted) == (1, [(7, "Hello")])


def test_a_redirected_post_is_not_taken_for_success(github, tools):
    github.queued["POST"].append((301, {"Location": "/repositories/1/issues/7/comments"}, {}))
    with pytest.raises(tools.github_api.GitHubError, match="301"):
        tools.post_reply(7, "Hello")


def test_a_reply_that_is_there_is_not_posted_again(github, tools):
    github.comments[7] = ["other"] * 150 + ["Hello\r\nthere"]
    assert "already" in tools.post_reply(7, "Hello\nthere\n")
    assert github.posted == []


def test_a_renamed_repository_is_followed(github, tools):
    github.queued["GET"].append((301, {"Location": f"{github.url}/repositories/1/issues/7"}, {}))
    assert "It crashes" in tools.read_issue(7)


@pytest.mark.parametrize("way", ["redirect", "link"])
def test_the_token_goes_to_no_other_origin(github, tools, way):
    with GitHubServer() as other:
        there = f"{other.url}/repos/o/r/issues"
        link = (200, {"Link": f'<{there}>; rel="next"'}, [])
        github.queued["GET"].append(link if way == "link" else (302, {"Location": there}, {}))
        with pytest.raises(tools.github_api.GitHubError, match="another host"):
            tools.list_issues()
    assert other.asked == []


def test_the_token_is_in_no_result(github, tools, monkeypatch):
    github.issues[7]["body"] = f"Mine is {TOKEN}"
    assert tools.read_issue(7).endswith("Mine is [token]")
    github.queued["GET"].append((401, {}, {"message": f"Bad: {TOKEN}"}))
    with pytest.raises(tools.github_api.GitHubError, match=r"Bad: \[token\]$"):
        tools.read_issue(7)
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\nmore")
    with pytest.raises(tools.github_api.GitHubError, match=r"^set GITHUB_TOKEN to a token$"):
        tools.read_issue(7)


def test_plain_http_is_for_this_machine_alone(tools, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", "http://github.invalid")
    with pytest.raises(tools.github_api.GitHubError, match="https://"):
        tools.github_api._api()


def test_it_runs_from_a_webhook_with_settings_alone(github, tmp_path):
    def script(body):
        if "triager" in offered(body):
            told = [m for m in body["messages"] if '"number": 7' in str(m.get("content"))]
            delegated = any("Replied." in result for result in results(body))
            return "Done." if delegated else calls(("triager", {"brief": {"issue": 7 * len(told)}}))
        if any("issue 7" in result for result in results(body)):
            return "Replied."
        if any("When I save" in result for result in results(body)):
            return calls(("post_reply", {"issue": 7, "body": "Which version?"}))
        return calls(("read_issue", {"issue": 7}))

    fleet = point_triage_desk(shutil.copytree(FLEET, tmp_path / "triage-desk"), github.url)
    (fleet / "remit.toml").write_text(f'model = "{MODEL}"\n' + (FLEET / "remit.toml").read_text())
    with (
        ModelServer(script) as model,
        remit_serve(fleet, "--triggers", env={**model.env, "HOOK_SECRET": SECRET}) as service,
        open_journal() as journal,
    ):
        url = hook_url(service.link, "triage-desk")
        (run,) = {deliver(url, opened(7)).json()["run"] for _ in "12"}
        (approval,) = eventually(journal.approvals.pending)
        assert (approval.tool, github.posted) == ("post_reply", [])
        remit.load(fleet).approve(approval.id)
        eventually(lambda: journal.runs.get(run).status == "done")
    assert github.posted == [(7, "Which version?")]
