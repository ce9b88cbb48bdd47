"""Only a deliberate act answers, resumes or applies, and nothing that was typed is lost."""

import random
import re
import string

import pytest
from playwright.sync_api import expect
from support.browsing import POSTER, start, status_of, turns, waiting_posts
from support.desk import Desk
from support.fleets import Fixture
from support.model_server import failure

import remit
from remit.journal.writes import path_key

pytestmark = pytest.mark.xdist_group("browser")
WORDS = ["needs", "a", "comma", "no", "1", "2", "12", "jk", "j", "r", "i", "/", "\n", "\n", " "]
# A Tab leads to the buttons of a call's page. Elsewhere it is navigation.
TABS = ["\t", "\t\n", "\t ", "\t\t\n"]


def waiting_question(shared, folder):
    shared.model.script = turns(
        [("AskUserQuestion", {"question": "Which?", "options": ["x", "y"]})]
    )
    fleet = Fixture(folder, {"a": {"tools": "AskUserQuestion"}})
    return start(shared, fleet).result().approvals[0].id


def failed_run(shared, folder):
    shared.model.script = lambda body: failure(400, "no credit left")
    return start(shared, Desk(folder)).result().run


def run_with_a_copy(shared, folder):
    fleet = Fixture(folder, {"a": {"tools": "Write", "sandbox": "{workspace: copy}"}})
    shared.model.script = turns([("Write", {"file_path": "new.md", "content": "text\n"})])
    return start(shared, fleet).result().run


def posts_from(page):
    posts = []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url))
    return posts


def expect_refusal(page, words):
    expect(page.locator("#refusal")).to_contain_text(words)
    assert "Failed to load resource" in page.faults.pop()


def test_random_sentences_at_random_speeds_answer_nothing_on_any_page(shared, page, tmp_path):
    fleet = Desk(tmp_path / "posts", POSTER)
    answered, *waiting = waiting_posts(shared, fleet, ["one", "two", "three"])
    remit.load(fleet.path).reject(answered)
    waiting.append(waiting_question(shared, tmp_path / "question"))
    stalled, copied = failed_run(shared, tmp_path / "a"), run_with_a_copy(shared, tmp_path / "b")
    paths = ["", "runs", "fleets", f"fleets/{path_key(str(fleet.path))}", "denials"]
    paths += [f"runs/{stalled}", f"runs/{copied}/changes"]
    paths += [f"approvals/{approval}" for approval in (answered, *waiting)]
    chance, posts = random.Random(30), posts_from(page.context)
    for path in paths:
        # Typed keys may follow a link, whose navigation would interrupt the next in the same tab.
        tab = page.context.new_page()
        tab.on("pageerror", page.faults.append)
        tab.goto(page.home + path)
        for _ in range(3):
            words = [*chance.choices(WORDS, k=4), "".join(chance.sample(string.ascii_letters, 3))]
            words += [chance.choice(TABS)] if path.endswith(tuple(waiting)) else []
            chance.shuffle(words)
            sentence = chance.choice(["", " "]).join(words) + "\n"
            for part in re.split("(\t)", sentence):
                if part == "\t":
                    tab.keyboard.press("Tab")
                else:
                    tab.keyboard.type(part, delay=chance.choice([0, 0, 10, 40]))
        tab.wait_for_load_state()
        tab.close()
    assert (posts, {*map(status_of, waiting)}) == ([], {"pending"})


def test_words_typed_anywhere_on_an_approval_are_its_reason(shared, page, tmp_path):
    first, second = waiting_posts(shared, Desk(tmp_path, POSTER), ["one", "two"])
    posts, reason = posts_from(page), page.get_by_label("Reason for rejecting")
    page.goto(f"{page.home}approvals/{first}")
    page.keyboard.press("Control+Enter")
    page.keyboard.type("needs a comma\n")
    page.get_by_role("button", name="Approve").focus()
    page.keyboard.type(" here")
    page.reload()
    expect(reason).to_have_value("needs a comma\n here")
    assert posts == []
    page.get_by_role("button", name="Approve").click()
    expect_refusal(page, "clear it to approve")
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#given pre")).to_have_text("needs a comma\n here")
    assert (status_of(first), status_of(second)) == ("rejected", "pending")


def test_tab_then_enter_or_space_presses_no_answer(shared, page, tmp_path):
    (post,) = waiting_posts(shared, Desk(tmp_path / "posts", POSTER), ["one"])
    question, posts = waiting_question(shared, tmp_path / "question"), posts_from(page)
    for approval in (post, question):
        page.goto(f"{page.home}approvals/{approval}")
        page.keyboard.type("a")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_contain_text("Typing never answers")
        page.locator("#typed").clear()
        for button in page.locator("#answer button").all():
            for key in ("Enter", "Shift+Enter", "NumpadEnter", "Space", "Control+Space"):
                button.press(key)
    assert (posts, status_of(post), status_of(question)) == ([], "pending", "pending")
    page.get_by_role("button", name="Decline").press("Control+Enter")
    expect(page.locator("#by")).to_contain_text("Declined")
    page.goto(f"{page.home}approvals/{post}")
    page.get_by_role("button", name="Approve").press("Control+Enter")
    page.get_by_role("button", name="Reject").press("Control+Enter")
    expect(page.locator("#by")).to_contain_text("Rejected")


def test_a_paste_with_tabs_goes_into_the_field_wherever_the_focus_is(shared, page, tmp_path):
    (approval,) = waiting_posts(shared, Desk(tmp_path, POSTER), ["one"])
    page.goto(f"{page.home}approvals/{approval}")
    posts, pasted = posts_from(page), "one\t\ntwo\t \n"
    page.evaluate("text => navigator.clipboard.writeText(text)", pasted)
    page.keyboard.press("Control+v")
    page.get_by_role("button", name="Approve").press("Control+v")
    expect(page.get_by_label("Reason for rejecting")).to_have_value(pasted * 2)
    assert posts == []


def test_a_reason_outlives_an_answer_from_elsewhere(shared, page, tmp_path):
    fleet = Desk(tmp_path, POSTER)
    first, second = waiting_posts(shared, fleet, ["one", "two"])
    page.goto(f"{page.home}approvals/{first}")
    page.keyboard.type("it ")
    remit.load(fleet.path).reject(first, by="another")
    expect(page.locator("#overtaken")).to_contain_text("no longer waits")
    page.keyboard.type("needs a comma\n")
    expect(page.get_by_label("Reason for rejecting")).to_have_value("it needs a comma\n")
    page.reload()
    expect(page.locator("#draft pre")).to_have_text("it needs a comma")
    assert status_of(second) == "pending"


def test_a_second_rejection_says_that_its_reason_was_not_passed_on(shared, page, tmp_path):
    fleet = Desk(tmp_path, POSTER)
    (approval,) = waiting_posts(shared, fleet, ["one"])
    page.route("**/*?live", lambda route: route.fulfill(status=304))
    page.goto(f"{page.home}approvals/{approval}")
    remit.load(fleet.path).reject(approval, by="another", reason="too long")
    page.keyboard.type("too short")
    page.keyboard.press("Control+Enter")
    expect_refusal(page, "already rejected by another")
    expect(page.get_by_label("Reason for rejecting")).to_have_value("too short")


def test_what_was_written_to_a_question_is_the_reason_for_declining(shared, page, tmp_path):
    page.goto(f"{page.home}approvals/{waiting_question(shared, tmp_path)}")
    page.keyboard.type("ask the owner")
    page.get_by_role("group", name="Suggested answers").get_by_text("y").click()
    expect_refusal(page, "you also wrote one of your own")
    page.get_by_role("button", name="Decline").click()
    page.get_by_role("link", name="The run").click()
    expect(page.locator("#output")).to_contain_text("declined to answer: ask the owner")


def test_a_double_click_resumes_one_run(shared, page, tmp_path):
    other, run = (failed_run(shared, tmp_path / name) for name in "ab")
    page.reload()
    posts = posts_from(page)
    page.locator(f"#stalled-{run}").get_by_role("button", name="Try again").click()
    page.wait_for_url(f"**/runs/{run}")
    # The second half of a double click, wherever it lands.
    page.goto(page.home)
    page.locator(f"#stalled-{other}").get_by_role("button", name="Try again").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("link", name="Denials").click()
    assert posts == [f"{page.home}runs/{run}/resume"]


def test_a_form_that_comes_twice_reports_what_the_first_did(shared, page, tmp_path):
    address = f"{page.home}runs/{run_with_a_copy(shared, tmp_path)}/changes"
    # An update of the page would take the form away before it came again.
    page.route(
        address,
        lambda r: r.fulfill(status=304) if r.request.resource_type == "xhr" else r.continue_(),
    )
    for action, said in (("Apply", "applied new.md"), ("Undo", "removed new.md")):
        page.goto(address)
        page.locator(f"#{action.lower()} summary").click()
        form = page.locator(f"#{action.lower()} form")
        form.evaluate("""form => fetch(form.getAttribute("action"), {method: "POST", body:
            new URLSearchParams(new FormData(form, form.querySelector("button")))}).then(() => {
            form.requestSubmit(form.querySelector("button")) })""")
        expect(page.locator("#report.done")).to_contain_text(said)


def test_a_gated_edit_shows_its_diff_and_both_name_their_workspace(shared, page, tmp_path):
    agents = {"a": {"tools": "Edit, Bash", "ask": "Edit, Bash"}}
    fleet = Fixture(tmp_path, agents, workspace={"f.py": "x = 1\ny = 2\n"})
    edit = {"file_path": "f.py", "old_string": "x = 1\ny = 2", "new_string": "x = 1\ny = 3"}
    for asked in (("Bash", {"command": "ls"}), ("Edit", edit)):
        shared.model.script = turns([asked])
        page.goto(f"{page.home}approvals/{start(shared, fleet).result().approvals[0].id}")
        expect(page.locator("#repository")).to_contain_text(f"In {fleet.workspace}")
    expect(page.locator(".diff span:visible")).to_have_text(["x = 1", "y = 2", "y = 3"])
    expect(page.locator(".diff em")).to_have_text(["2", "3"])
