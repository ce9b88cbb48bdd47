"""`[triggers]`, as loading, the lock and `check` see it."""

import pytest
from support.checking import checked
from support.loading import fleet_tree, loaded, reading, tool_file
from support.webhooks import ISSUES

from remit.check.exports import as_json
from remit.check.listings import listings
from remit.check.locking import lockable, write_lock
from remit.fleet.load import load_fleet, read_fleet

NIGHTLY = '[triggers.nightly]\ncron = "0 2 * * *"\ntimezone = "Europe/Dublin"\ntask = "Audit."\n'
AGENTS = {"lead": "tools: Agent(poster)", "poster": "tools: post"}
FILES = {"tools/post.py": tool_file(arguments='effects=["send"], approval="always"')}


@pytest.mark.parametrize(
    ("config", "line", "message"),
    [
        (NIGHTLY.replace("0 2 *", "0 25 *"), 2, "bad hour"),
        (NIGHTLY.replace("0 2 *", "0 0 2 *"), 2, "five fields"),
        (NIGHTLY.replace("0 2 * *", "0 2 30 2"), 2, "bad day"),
        (NIGHTLY.replace("Dublin", "Dubin"), 3, "did you mean 'Europe/Dublin'"),
        (NIGHTLY.replace("Europe/Dublin", "../x"), 3, "not a time zone"),
        (NIGHTLY.replace('timezone = "Europe/Dublin"', ""), 1, "has no 'timezone'"),
        (NIGHTLY + 'agent = "leed"', 5, "did you mean 'lead'"),
        (NIGHTLY + 'model = "local"', 5, "unknown key"),
        (NIGHTLY + 'webhook = "github"', 1, "either webhook or cron"),
        (NIGHTLY.replace("Audit.", " "), 4, "must be text"),
        (NIGHTLY.replace("nightly", '"a/b"'), 1, "cannot name a trigger"),
        (ISSUES.replace('"github"', '"gitlab"'), 3, "github or generic"),
        (ISSUES.replace('secret_env = "HOOK_SECRET"', ""), 2, "has no 'secret_env'"),
        (ISSUES.replace('events = ["issues.opened"]', ""), 2, "has no 'events'"),
        (ISSUES.replace('"issues.opened"', ""), 5, "a list of events"),
        (ISSUES + "runs_per_hour = 0", 7, "at least 1"),
    ],
)
def test_a_slip_is_an_error_at_its_line(tmp_path, config, line, message):
    (error,) = reading(tmp_path, config, FILES, **AGENTS).errors
    assert (error.at.line, message in str(error)) == (line, True), str(error)


def test_letter_case_and_spaces_do_not_matter(tmp_path):
    def read(folder, config):
        found = loaded(tmp_path / folder, config, FILES, **AGENTS).triggers
        return [(t.webhook, t.events, t.cron, t.timezone) for t in found]

    odd = ISSUES.replace("github", "GitHub ").replace("issues.o", " Issues.O")
    odd += NIGHTLY.replace("0 2", " 0  2").replace("Europe/Dublin", "europe/dublin")
    assert read("odd", odd) == read("plain", ISSUES + NIGHTLY)


def test_a_task_must_fit_its_agents_input(tmp_path):
    typed = {"solo": "tools: []\ninput: {type: object, required: [net]}"}
    assert "does not fit" in str(reading(tmp_path / "a", NIGHTLY, **typed).errors[0])
    config = NIGHTLY.replace('"Audit."', '{ net = "10/8" }')
    assert loaded(tmp_path / "b", config, **typed).triggers[0].task == {"net": "10/8"}


@pytest.mark.parametrize(
    ("old", "new", "growth"),
    [
        ("", "[triggers.more]" + NIGHTLY.partition("]")[2], "more is new"),
        ('"issues.opened"', '"issues"', "issues now takes issues"),
        ("HOOK_SECRET", "OTHER_SECRET", "changed its secret_env to OTHER_SECRET"),
        ('task = "T', 'agent = "poster"\ntask = "T', "changed its agent to poster"),
        ('task = "T', 'runs_per_hour = 601\ntask = "T', "601 runs an hour"),
        ("0 2 *", "* 2 *", "changed its cron"),
        ('task = "T', 'runs_per_hour = 5\ntask = "T', None),
        (NIGHTLY, "", None),
    ],
)
def test_under_a_lock_a_trigger_can_only_narrow(tmp_path, old, new, growth):
    config = ISSUES + NIGHTLY
    path = fleet_tree(tmp_path, config, FILES, **AGENTS)
    write_lock(lockable(path), {})
    assert 'reaches = [\n    "lead",\n    "poster",' in (path / "remit.lock").read_text()
    assert len(load_fleet(path).triggers) == 2
    (path / "remit.toml").write_text(config.replace(old, new) if old else config + new)
    found = [error.message for error in read_fleet(path).errors]
    assert [growth in message for message in found] == ([True] if growth else [])


def test_check_shows_who_can_start_the_fleet_and_what_that_reaches(tmp_path):
    report = checked(tmp_path, ISSUES + NIGHTLY, FILES, **AGENTS)
    assert dict(listings(report))["What can start a run"] == [
        (
            "issues",
            "whoever holds HOOK_SECRET, or can cause issues.opened on GitHub, starts lead, "
            "up to 600 times an hour; it can reach send (asks)",
        ),
        ("nightly", "the schedule 0 2 * * * (Europe/Dublin) starts lead; it can reach send (asks)"),
    ]
    assert [each["reach"] for each in as_json(report)["triggers"]] == [["send"]] * 2


def test_check_counts_a_payload_as_untrusted_and_private(tmp_path):
    def pauses(folder, config):
        found = checked(tmp_path / folder, config, solo="tools: WebFetch").pauses
        return [pause.labels["private"] for pause in found]

    assert (pauses("a", NIGHTLY), pauses("b", ISSUES)) == ([], [("webhook issues", "solo")])
