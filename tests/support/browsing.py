"""Steps that the console's tests in Chromium share."""

import pytest
from playwright.sync_api import expect

import remit
from support.model_server import MODEL, calls, results, text
from support.with_settings import open_journal

MARKUP = "</code></pre></title>\"'><img id=planted src=x onerror=alert(1)><script>alert(2)</script>"
PHONE = {"width": 320, "height": 640}
POSTER = {"poster": {"tools": "post"}}


def turns(*replies):
    """A script for one agent: each list of (tool, arguments) in turn, then its last result."""

    def script(body):
        taken = sum(message["role"] == "assistant" for message in body["messages"])
        return calls(*replies[taken]) if taken < len(replies) else text(results(body)[-1])

    return script


def assert_inert(page):
    """No markup got in, and nothing sticks out at the side."""
    assert page.locator("#planted, body script, [style], [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def is_in_sight(locator):
    """Whether all of its text can be read: neither it nor its row cuts any of it off."""
    return locator.evaluate(
        """node => node.scrollWidth <= node.clientWidth + 1 &&
        node.getBoundingClientRect().right <= node.parentNode.getBoundingClientRect().right + 1"""
    )


def start(shared, fleet, task="Triage."):
    return shared.aside(remit.load(fleet.path).run_sync, task, model=MODEL)


def waiting_posts(shared, fleet, bodies):
    shared.model.script = turns([("post", {"body": body}) for body in bodies])
    return [approval.id for approval in start(shared, fleet).result().approvals]


def status_of(approval):
    with open_journal() as journal:
        return journal.approvals.get(approval).status


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            assert target.evaluate("node => getComputedStyle(node).outlineStyle") == "solid"
            return
    pytest.fail(f"Tab never reaches {target}")
