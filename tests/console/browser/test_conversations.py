"""A run and its follow-ups, and pages that must not go stale."""

import shutil
import threading

import pytest
from playwright.sync_api import expect
from support.audits import command
from support.browsing import PHONE, assert_inert, start, turns
from support.fleets import Fixture
from support.model_server import calls, results, text

from remit.core.errors import RemitError
from remit.core.messages import Reply, Usage
from remit.models.scripted import call

pytestmark = pytest.mark.xdist_group("browser")
WRITER = {"a": {"tools": "Write"}}
ON_A_COPY = {"a": {"tools": "Write", "sandbox": "{workspace: copy}"}}
WRITE = ("Write", {"file_path": "new.md", "content": "text\n"})


def test_a_conversation_is_listed_once_and_read_from_first_to_last(shared, page, tmp_path):
    fleet, runs = Fixture(tmp_path, WRITER), [None]

    def say(task, *steps):
        answer = Reply(f"Did: {task}", usage=Usage(10, 5, dollars=0.25))
        replies = iter([*steps, answer])
        script = {"a": lambda request: next(replies)}
        runs.append(shared.aside(fleet.run, script, task, continues=runs[-1]).result().run)

    say("Plan the zebra.")
    say("Write the zebra.", call("Write", file_path="plan.md", content="x"))
    say("Check the zebra.")
    page.goto(f"{page.home}runs?search=zebra")
    expect(page.locator("#entries li")).to_have_count(1)
    expect(page.locator("#entries li")).to_contain_text("Plan the zebra. 3 messages")
    page.locator("#entries a").click()
    page.wait_for_url("**/conversation*")
    say("Thanks.")
    expect(page.locator(".exchange .prose")).to_have_text(
        ["Did: Plan the zebra.", "Did: Write the zebra.", "Did: Check the zebra.", "Did: Thanks."]
    )
    expect(page.locator("#figures dd")).to_have_text(["4", "1", "60", "$1.00"])
    expect(page.locator(f"#{runs[2]} .chips")).to_have_text("plan.md")
    page.set_viewport_size(PHONE)
    assert_inert(page)
    page.get_by_role("link", name="Message 2").click()
    page.get_by_role("link", name="Later").click()
    expect(page.locator(".crumbs")).to_contain_text("Conversation / Message 3 of 4")


def test_a_searched_list_keeps_up_and_its_filters_are_right_after_back(shared, page, tmp_path):
    fleet = Fixture(tmp_path, WRITER)
    shared.aside(fleet.run, {"a": ["Hi."]}).result()
    page.goto(f"{page.home}runs?search=okapi")
    run = shared.aside(fleet.run, {"a": ["Hi."]}, "Find the okapi.").result().run
    expect(page.locator("#entries li code")).to_have_text([run])
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()
    page.go_back()
    expect(page.locator("#entries li code")).to_have_text([run])
    expect(page.get_by_label("Status")).to_have_value("")


def test_changes_keep_up_with_a_run_and_with_an_undo_from_elsewhere(shared, page, tmp_path):
    steps = [threading.Event(), threading.Event()]

    def script(body):
        steps[len(results(body))].wait()
        return text("over") if results(body) else calls(WRITE)

    shared.model.script = script
    page.goto(f"{page.home}runs")
    running = start(shared, Fixture(tmp_path, WRITER), "Write slowly.")
    try:
        page.get_by_role("link", name="Write slowly.").click()
        page.wait_for_url("**/runs/r*")
        page.goto(f"{page.url}/changes")
        expect(page.get_by_role("heading", name="No changes to show")).to_be_visible()
        steps[0].set()
        expect(page.locator(".diff .added")).to_have_text("text")
        expect(page.locator("#made")).to_contain_text("still at work")
    finally:
        [step.set() for step in steps]
    expect(page.locator("#undo summary")).to_have_text("Undo…")
    shared.aside(command, "undo", running.result().run).result()
    expect(page.locator("#made")).to_contain_text("Undo has been run")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (shutil.rmtree, "workspace"),
        (lambda workspace: (workspace / "new.md").write_text("mine"), "new.md"),
    ],
    ids=["moved", "changed"],
)
def test_apply_is_not_offered_when_it_would_be_refused(shared, page, tmp_path, spoil, said):
    shared.model.script, fleet = turns([WRITE]), Fixture(tmp_path, ON_A_COPY)
    run = start(shared, fleet).result().run
    page.goto(f"{page.home}runs/{run}/changes")
    expect(page.locator("#apply")).to_be_visible()
    spoil(fleet.workspace)
    expect(page.locator("#on-copy")).to_contain_text("cannot be applied now")
    expect(page.locator("#on-copy .verbatim").first).to_contain_text(said)
    expect(page.locator("#apply")).to_have_count(0)
    if spoil is shutil.rmtree:
        with pytest.raises(RemitError, match="is gone"):
            command("apply", run)
        assert not fleet.workspace.exists()


def test_swiping_a_wide_table_moves_only_the_table(shared, page, tmp_path):
    report = "Above.\n\n" + "|heading" * 12 + "|\n" + "|-" * 12 + "|\n"
    run = shared.aside(Fixture(tmp_path, WRITER).run, {"a": [report]}).result().run
    page.set_viewport_size(PHONE)
    page.goto(f"{page.home}runs/{run}")
    page.locator("#output th").last.scroll_into_view_if_needed()
    expect(page.locator("#output th").first).not_to_be_in_viewport()
    expect(page.locator("#output .prose p")).to_be_in_viewport(ratio=1)


def test_tabs_have_titles_of_their_own(shared, page, tmp_path):
    fleet, titles = Fixture(tmp_path, {"a": {"tools": "Write", "ask": "Write"}}), set()
    shared.model.script = turns([WRITE])
    for outcome in (start(shared, fleet).result() for _ in range(2)):
        run = f"runs/{outcome.run}"
        for path in (run, f"{run}/changes", f"approvals/{outcome.approvals[0].id}"):
            page.goto(page.home + path)
            titles.add(page.title().partition(") ")[2])
    assert len(titles) == 6
