"""Reading answers, and finding runs."""

from datetime import date, timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import MARKUP, PHONE, assert_inert, is_in_sight
from support.consoles import console_here
from support.fleets import Fixture

from remit.models.scripted import call

pytestmark = pytest.mark.xdist_group("browser")
TEAM = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "[]"}}
REPORT = (
    f"# Findings\n\n{MARKUP}\n\n![logo](http://evil.test/i.png) [docs](http://evil.test/?k=1)\n\n"
    "| a | b |\n|--:|---|\n| 1 | 2 |\n\n" + "".join(f"- **point** {n}\n" for n in range(200))
)


def test_a_long_report_is_formatted_capped_and_can_be_copied_or_read_raw(shared, page, tmp_path):
    run = shared.aside(Fixture(tmp_path, TEAM).run, {"lead": [REPORT]}).result().run
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto(f"{page.home}runs/{run}")
    output = page.locator("#output")
    expect(output.get_by_role("heading", name="Findings")).to_be_visible()
    expect(output.locator("td")).to_have_text(["1", "2"])
    expect(output.locator("img")).to_have_count(0)
    expect(output.get_by_role("link")).to_have_text(
        ["http://evil.test/i.png", "http://evil.test/?k=1"]
    )
    expect(page.locator("#tree-title")).to_be_in_viewport()
    assert_inert(page)
    output.get_by_role("button", name="Copy").click()
    expect(output.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == REPORT
    output.get_by_text("Show all").click()
    expect(page.locator("#tree-title")).not_to_be_in_viewport()
    output.get_by_label("Raw").check()
    assert output.locator("pre:visible").text_content() == REPORT
    page.locator("#d0 > summary").click()
    expect(page.locator("#d0 .inside")).to_be_visible()
    expect(output.locator(".prose")).to_be_hidden()


def test_runs_are_searched_and_filtered(shared, page, tmp_path):
    fleet = Fixture(tmp_path, TEAM)
    fleet.path = fleet.path.rename(tmp_path / "zoo")

    def run(task, *lead):
        return shared.aside(fleet.run, {"lead": lead}, task).result().run

    fed = run("Feed the quokka.", call("Bash", command="ls"), "It ate a Möhre.")
    counted, lost = run("Count the quokka.", "One."), run("Find the quokka.")

    def assert_listed(*runs):
        expect(page.locator("#entries li code")).to_have_text(list(runs))

    page.goto(f"{page.home}runs")
    page.keyboard.press("/")
    page.keyboard.type("quokka\n")
    assert_listed(lost, counted, fed)
    expect(page.locator(f"#{fed} .denied")).to_have_text("1 denial")
    page.get_by_label("Status").select_option("failed")
    assert_listed(lost)
    page.get_by_role("link", name="Clear").click()
    page.wait_for_url("**/runs")
    page.get_by_label("Fleet").select_option("zoo")
    page.wait_for_url("**fleet=zoo*")
    assert_listed(lost, counted, fed)
    page.get_by_label("Search").fill("MÖHRE quokka")
    page.get_by_role("button", name="Find").click()
    assert_listed(fed)
    expect(page.locator(".match b")).to_have_text("Möhre")
    page.get_by_label("From").fill(str(date.today() + timedelta(2)))
    page.get_by_role("button", name="Find").click()
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()


def test_children_with_similar_briefs_are_told_apart(shared, page, tmp_path):
    rules = "Read the file with care, follow the team's checklist, and report on "
    briefs = [f"{rules}src/part{n}.py in three lines." for n in range(3)]
    scripts = {"lead": [[call("child", brief=brief) for brief in briefs], "ok"], "child": ["ok"]}
    run = shared.aside(Fixture(tmp_path, TEAM).run, scripts).result().run
    page.set_viewport_size(PHONE)
    page.goto(f"{page.home}runs/{run}")
    differences = page.locator(".who b")
    expect(differences).to_have_text([f"src/part{n}.py" for n in range(3)])
    assert all(map(is_in_sight, differences.all()))


def test_the_empty_console_says_how_to_make_a_first_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("REMIT_HOME", str(tmp_path / "empty"))
    with console_here() as client:
        page.origins.append(f"http://{client.host}/")
        page.goto(client.console.door.link)
        expect(page.locator("#first-run pre")).to_contain_text("remit init team")
        page.goto("about:blank")
