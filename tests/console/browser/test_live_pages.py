"""Answering, live updates and the guards, in Chromium."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from support.browsing import MARKUP, PHONE, assert_inert, start, tab_to
from support.desk import TOOLS, Desk
from support.fleets import Fixture
from support.model_server import brief, calls, offered, results, text

import remit
from remit.journal.writes import path_key
from remit.models.scripted import call

pytestmark = pytest.mark.xdist_group("browser")


def test_approving_a_waiting_run_carries_it_on(shared, page, tmp_path):
    fleet = Desk(tmp_path)
    approval = start(shared, fleet).result().approvals[0].id
    page.locator(f"#{approval}").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("poster wants to call post")
    expect(page.get_by_role("region", name="The call").locator("pre")).to_have_text("hello")
    page.get_by_role("button", name="Approve").dblclick()
    expect(page.locator("#given")).to_contain_text("Approved by")
    expect(page.locator("#status")).to_have_text("done")
    assert fleet.effects == ["post hello"]


def test_a_page_whose_sign_in_is_too_old_reloads_once(page):
    def too_old(route):
        route.fulfill(status=401) if route.request.resource_type == "xhr" else route.continue_()

    with page.expect_event("load"):
        page.route("**/*", too_old)
    loads = []
    page.on("load", loads.append)
    expect(page.locator("#offline")).to_be_visible()
    page.wait_for_event("response", lambda response: response.status == 401)
    page.close()
    assert loads == [] and all("401" in fault for fault in page.faults)
    page.faults.clear()


def test_rejecting_by_keyboard_alone(shared, page, tmp_path):
    fleet = Desk(tmp_path)
    approval = start(shared, fleet).result().approvals[0].id
    tab_to(page, page.locator(f"#{approval}").get_by_role("link"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Reason for rejecting"))
    page.keyboard.type("Too ")
    waiting = int(page.locator("#waiting").get_attribute("data-count"))
    start(shared, fleet).result()
    expect(page.locator("#waiting")).to_have_attribute("data-count", str(waiting + 1))
    page.keyboard.type("blunt.")
    page.keyboard.press("Control+Enter")
    tab_to(page, page.get_by_role("link", name="The run"))
    page.keyboard.press("Enter")
    expect(page.locator("#output")).to_contain_text("a person rejected this call: Too blunt.")
    tab_to(page, page.locator('[id="d0.1"] > summary'))
    page.keyboard.press("Enter")
    expect(page.locator('[id="c0.1.1"] .badge')).to_have_text("rejected")
    assert fleet.effects == []


def test_an_answer_from_elsewhere_takes_the_buttons_away(shared, page, tmp_path):
    fleet = Desk(tmp_path)
    approval = start(shared, fleet).result().approvals[0].id
    page.goto(f"{page.home}approvals/{approval}")
    remit.load(fleet.path).reject(approval, by="another")
    expect(page.locator("#given")).to_contain_text("Rejected by another")
    expect(page.get_by_role("button")).to_have_text(["Resume"])


def test_a_live_run_updates_without_losing_focus_scroll_or_open_sections(shared, page, tmp_path):
    leave = threading.Event()

    def script(body):
        if "child" in offered(body):
            count = {0: 30, 30: 2}.get(len(results(body)))
            return (
                calls(*(("child", {"brief": f"part {n}"}) for n in range(count))) if count else "!"
            )
        if brief(body) == "part 20":
            leave.wait()
        return text(f"did {brief(body)}")

    shared.model.script = script
    fleet = Fixture(tmp_path, {"lead": {"tools": "Agent(child)"}, "child": {"tools": "[]"}})
    page.goto(f"{page.home}runs")
    running = start(shared, fleet, "Watch me.")
    try:
        page.get_by_role("link", name="Watch me.").click()
        slow = page.locator('[id="d0.21"]')
        expect(page.locator(".row .badge.done")).to_have_count(29)
        expect(slow.locator("summary .badge")).to_have_text("running")
        slow.locator("summary").click()
        expect(slow.locator(".inside")).to_contain_text("part 20")
        slow.locator("summary").evaluate("node => node.scrollIntoView({block: 'center'})")
        top = slow.bounding_box()["y"]
        assert page.evaluate("scrollY") > 0
    finally:
        leave.set()
    assert running.result().status == "done"
    expect(page.locator("#status")).to_have_text("done")
    expect(page.locator(".delegation")).to_have_count(33)
    expect(slow.locator(".inside")).to_contain_text("did part 20")
    expect(slow.locator("summary")).to_be_focused()
    assert slow.bounding_box()["y"] == pytest.approx(top, abs=1)
    page.reload()
    expect(slow.locator(".inside")).to_be_visible()


def test_a_live_run_can_be_cancelled(shared, page, tmp_path):
    leave = threading.Event()
    shared.model.script = lambda body: (leave.wait(), "late")[-1]
    page.goto(f"{page.home}runs")
    running = start(shared, Desk(tmp_path), "Stop me.")
    try:
        page.get_by_role("link", name="Stop me.").click()
        page.get_by_text("Cancel run…").click()
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="Cancel for good")).to_be_hidden()
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Cancel for good").click()
        expect(page.locator("#status")).to_have_text("cancelled")
        assert running.result().error == "the run was cancelled"
    finally:
        leave.set()


def test_markup_is_inert_and_every_page_fits_a_phone(shared, page, tmp_path):
    agents = {"lead": {"tools": "Agent(poster)"}, "poster": {"tools": "post, park"}}
    agents["poster"]["description"] = '"<img id=planted src=x>"'
    fleet = Desk(tmp_path, agents, tools=TOOLS.replace('return "parked"', "return item"))
    wide = MARKUP + "w" * 300
    scripts = {
        "lead": [call("poster", brief=wide)],
        "poster": [[call("park", item=wide), call(MARKUP, **{wide: 1})], call("post", body=wide)],
    }
    outcome = shared.aside(fleet.run, scripts, wide).result()
    page.set_viewport_size(PHONE)

    for path in (
        "",
        "runs",
        f"runs?search={quote(MARKUP)}",
        "denials",
        "fleets",
        f"fleets/{path_key(str(fleet.path))}",
    ):
        page.goto(page.home + path)
        assert_inert(page)
    page.goto(f"{page.home}approvals/{outcome.approvals[0].id}")
    assert page.locator("pre:visible").all_text_contents() == [wide] * 3
    assert_inert(page)
    # These arrive through the script that keeps the page live.
    page.goto(f"{page.home}runs/{outcome.run}")
    for section in ("d0.1", "c0.1.1", "c0.1.2"):
        page.locator(f'[id="{section}"] > summary').click()
    expect(page.locator('[id="c0.1.1"] pre')).to_have_text([wide, wide])
    expect(page.locator('[id="c0.1.2"] dt code')).to_have_text(wide)
    assert_inert(page)


def test_the_policy_stops_a_script_that_got_into_a_page(shared, page):
    def plant(route):
        response = route.fetch()
        body = response.text().replace("</main>", "<script>window.ran = true</script></main>")
        route.fulfill(response=response, body=body)

    page.route(page.home, plant, times=1)
    page.reload()
    assert page.locator("main script").count() == 1
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in page.faults.pop()


def test_the_token_reaches_neither_the_back_list_nor_another_port(shared, page):
    seen = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers)
            self.send_response(204)
            self.end_headers()

    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")
    assert [entry["url"] for entry in history["entries"]] == ["about:blank", page.home]
    assert "token" not in page.home and page.evaluate("document.cookie") == ""
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        shared.aside(neighbour.serve_forever, 0.01)
        try:
            url = f"http://127.0.0.1:{neighbour.server_port}/"
            with page.expect_response(url):
                page.evaluate("url => { location = url }", url)
        finally:
            neighbour.shutdown()
    assert (seen[0]["Cookie"], seen[0]["Referer"]) == (None, None)
    page.faults.remove(url)


def test_the_link_works_from_a_page_of_another_site(shared, page):
    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="{shared.link}">Console</a>'.encode())

    page.goto("about:blank")
    page.context.clear_cookies()
    with ThreadingHTTPServer(("127.0.0.1", 0), Elsewhere) as elsewhere:
        shared.aside(elsewhere.serve_forever, 0.01)
        try:
            page.origins.append(url := f"http://localhost:{elsewhere.server_port}/")
            page.goto(url)
            page.get_by_role("link").click()
            expect(page.get_by_role("heading", level=1)).to_have_text("Inbox")
        finally:
            elsewhere.shutdown()
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")
    assert [entry["url"] for entry in history["entries"]][-2:] == [url, page.home]
    assert page.evaluate("document.referrer") == ""
    assert page.reload().status == 200
