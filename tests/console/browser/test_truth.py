"""The pages tell what really happened."""

import pytest
from playwright.sync_api import expect
from support.audits import GIVE_UP, command
from support.browsing import start, turns
from support.consoles import desk_script, remit_serve
from support.desk import TOOLS, Desk
from support.fleets import Fixture
from support.model_server import brief, calls, failure, offered, results, text
from support.services import eventually

from remit.journal.writes import path_key
from remit.models.scripted import call

pytestmark = pytest.mark.xdist_group("browser")
TEAM = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "Read(a.txt)", "ask": "Read"}}
WAITS_FOR_A_FILE = """
        import time
        (context.workspace / "began").touch()
        while not (context.workspace / "go").exists():
            time.sleep(0.05)
"""


def approve(page, approval):
    page.goto(f"{page.home}approvals/{approval.id}")
    page.get_by_role("button", name="Approve").click()


def cancel(page, within):
    within.get_by_text("Cancel run…").click()
    within.get_by_role("button", name="Cancel for good").click()


def test_an_approved_call_that_raises_is_shown_as_failed(shared, page, tmp_path):
    fleet = Desk(tmp_path, tools=TOOLS.replace('return "posted"', 'raise OSError("403 locked")'))
    outcome = start(shared, fleet).result()
    approve(page, outcome.approvals[0])
    expect(page.locator("#given.failed #outcome")).to_have_text("The call failed.")
    expect(page.locator("#result")).to_contain_text("403 locked")
    expect(page.locator("#status .warning")).to_have_text("done")
    page.keyboard.press("i")
    expect(page.locator(f"#was-{outcome.approvals[0].id}")).to_contain_text("403 locked")


def test_an_approved_command_that_exits_with_an_error_is_not_a_success(shared, page, tmp_path):
    shared.model.script = turns([("Bash", {"command": "echo no quota; exit 3"})])
    fleet = Fixture(tmp_path, {"a": {"tools": "Bash", "ask": "Bash"}})
    outcome = start(shared, fleet).result()
    approve(page, outcome.approvals[0])
    expect(page.locator("#given.failed")).to_contain_text("ended with exit code 3")
    expect(page.locator("#result")).to_contain_text("no quota")
    expect(page.locator("#status .warning")).to_have_text("done")
    page.goto(f"{page.home}runs/{outcome.run}?only=attention&open=d0")
    expect(page.locator(".call .badge")).to_have_text("exit code 3")


def test_an_approved_call_that_was_cut_off_has_an_unknown_outcome(shared, page, tmp_path):
    tools = TOOLS.replace('        return "posted"', WAITS_FOR_A_FILE + '        return "posted"')
    fleet = Desk(tmp_path, tools=tools)
    outcome = start(shared, fleet).result()
    approve(page, outcome.approvals[0])
    try:
        expect(page.locator("#outcome")).to_have_text("The call is under way.")
        eventually((fleet.workspace / "began").exists)
        shared.aside(command, "cancel", outcome.run).result()
        expect(page.locator("#given.unknown")).to_contain_text("may or may not have taken effect")
    finally:
        (fleet.workspace / "go").touch()


def test_an_approved_call_does_not_wait_for_its_siblings_tool(shared, page, tmp_path):
    def script(body):
        if results(body):
            return text("over")
        if "poster" in offered(body):
            return calls(("poster", {"brief": "slow"}), ("poster", {"brief": "quick"}))
        return calls(
            ("park", {"item": "x"}) if brief(body) == "slow" else ("post", {"body": "now"})
        )

    shared.model.script = script
    tools = TOOLS.replace('        return "parked"', WAITS_FOR_A_FILE + '        return "parked"')
    fleet = Desk(tmp_path, tools=tools)
    running = start(shared, fleet, "Race a sibling.")
    try:
        page.get_by_role("link", name="Race a sibling.").click()
        eventually((fleet.workspace / "began").exists)
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#given.done #result")).to_have_text("posted")
        expect(page.locator("#status")).to_have_text("running")
    finally:
        (fleet.workspace / "go").touch()
    assert running.result().status == "done"


def test_a_run_that_cannot_be_resumed_is_in_the_inbox_of_a_new_console(shared, page, tmp_path):
    fleet = Desk(tmp_path)
    outcome = start(shared, fleet, "Outlive the console.").result()
    file = fleet.path / "agents/poster.md"
    before = file.read_text()
    file.write_text(before.replace("post, park", "post, park, stamp"))
    approve(page, outcome.approvals[0])
    expect(page.locator("#outcome")).to_have_text("The call has not started yet.")
    expect(page.locator("#verdict")).to_contain_text("could not be resumed")
    with remit_serve() as restarted:
        page.origins.append(restarted.link.partition("?")[0])
        page.goto(restarted.link)
        row = page.locator(f"#stalled-{outcome.run}")
        expect(row).to_contain_text("Outlive the console.")
        expect(row).to_contain_text("the tool code have changed")
        file.write_text(before)
        row.get_by_role("button", name="Try again").click()
        expect(page.locator("#status")).to_have_text("done")
        page.get_by_role("link", name="Inbox").click()
        expect(page.locator(f"#was-{outcome.approvals[0].id} .badge")).to_have_text("done")
        expect(row).to_have_count(0)
        page.goto("about:blank")
    assert fleet.effects == ["post hello"]


def test_a_model_failure_after_an_approval_waits_in_the_inbox_and_outlasts_cancelling(
    shared, page, tmp_path
):
    outcome = start(shared, Desk(tmp_path)).result()
    shared.model.script = lambda body: (
        failure(400, "no credit left") if "poster" in offered(body) else desk_script(body)
    )
    approve(page, outcome.approvals[0])
    expect(page.locator("#outcome")).to_have_text("The call succeeded.")
    expect(page.locator("#verdict")).to_contain_text("no credit left")
    page.goto(page.home)
    row = page.locator(f"#stalled-{outcome.run}")
    expect(row).to_contain_text("no credit left")
    cancel(page, row)
    expect(row).to_have_count(0)
    page.goto(f"{page.home}runs/{outcome.run}")
    expect(page.locator("#status")).to_have_text("cancelled")
    expect(page.locator("#error")).to_contain_text("no credit left")
    assert "no credit left" in command("log", outcome.run).stdout


def test_a_run_that_failed_on_a_limit_needs_attention(shared, page, tmp_path):
    shared.model.script = turns(*[[("park", {"item": str(n)})] for n in range(3)])
    fleet = Desk(tmp_path, {"solo": {"tools": "park"}}, toml="[limits]\ntokens = 150")
    page.goto(f"{page.home}runs/{start(shared, fleet).result().run}")
    page.get_by_role("link", name="Needs attention (1)").click()
    expect(page.locator(".delegation .badge")).to_have_text("failed")
    expect(page.locator(".notice.failed")).to_contain_text("tokens")


def test_a_run_whose_only_child_failed_is_not_green(shared, page, tmp_path):
    scripts = {"lead": [call("child", brief="Go."), "Fine."], "child": [GIVE_UP]}
    run = shared.aside(Fixture(tmp_path, TEAM).run, scripts).result().run
    page.goto(f"{page.home}runs")
    expect(page.locator(f"#{run} .badge.done")).to_have_count(0)
    expect(page.locator(f"#{run} .badge")).to_have_text(["done", "1 failed delegation"])
    page.locator(f"#{run} a").click()
    expect(page.locator("#status .warning")).to_have_text("done")
    page.get_by_role("link", name="Show what went wrong").click()
    expect(page.locator('[id="d0.1"] .badge')).to_have_text("failed")


def test_a_fleets_page_lists_every_tool_behind_an_effect(shared, page, tmp_path):
    agents = {
        "lead": {"tools": "Agent(editor), Agent(writer), stamp", "ask": "Agent(writer)"},
        "editor": {"tools": "Read, Edit, stamp"},
        "writer": {"tools": "stamp"},
    }
    fleet = Desk(tmp_path, agents)
    shared.aside(fleet.run, {"lead": ["Hi."]}).result()
    page.goto(f"{page.home}fleets/{path_key(str(fleet.path))}")
    lead = page.locator(".agent", has=page.get_by_role("heading", name="lead"))
    expect(lead.locator("dt:text-is('write') + dd p")).to_have_text(
        ["stamp", "editor → Edit, stamp", "writer (started with approval) → stamp"]
    )


def test_denials_show_what_was_asked_lead_to_the_call_and_keep_up(shared, page, tmp_path):
    fleet = Fixture(tmp_path, TEAM, workspace={"a.txt": "a", "b.txt": "b"})

    def run(*child):
        scripts = {"lead": [call("child", brief="Go."), "Fine."], "child": child}
        return shared.aside(fleet.run, scripts).result().run

    def row(tool):
        here = page.locator(f'a[href$="fleets/{path_key(str(fleet.path))}"]')
        return page.locator(".item", has=here, has_text=f"was denied {tool}")

    stray = run(*(call("Bash", command=f"rm {n}") for n in range(4)), "Done.")
    run(call("Read", file_path="b.txt"), GIVE_UP)
    waiting = run(call("Glob", pattern="*"), call("Read", file_path="a.txt"))
    page.goto(f"{page.home}runs/{waiting}")
    cancel(page, page)
    expect(page.locator("#status")).to_have_text("cancelled")
    page.goto(f"{page.home}denials")
    expect(row("Glob").locator(".badge")).to_have_text("cancelled")
    expect(row("Read").locator("> .badge")).to_have_text("gap")
    Fixture(tmp_path, {**TEAM, "child": {"tools": "Read"}})
    page.reload()
    expect(row("Read").locator("> .badge")).to_have_text("granted")
    expect(row("Bash").locator(".asked")).to_have_text(["rm 3", "rm 2", "rm 1"])
    row("Bash").get_by_role("link", name="All 4 calls").click()
    page.get_by_role("link", name="rm 0").click()
    expect(page.locator(":target pre").first).to_have_text("rm 0")
    assert stray in page.url
