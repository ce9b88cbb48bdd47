"""Time the console on a search of many runs, a large patch and a large run.

python bench/console.py [--runs N] [--files N] [--delegations N]

The searched runs are seeded and synthetic, stored through the journal's own writes. The patch and
the large run come from real runs on a scripted model.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from playwright.sync_api import CDPSession, Page
from support.browsers import chromium
from support.consoles import Client, console_here
from support.desk import Desk
from support.fleets import Fixture

from remit.core.settings import read_settings
from remit.journal import codec, events
from remit.journal.journal import open_journal
from remit.journal.runs import RunRequest
from remit.journal.writes import insert_events
from remit.models.scripted import call

ROUNDS = range(7)
# From the click until the frame after the section was filled.
OPEN = """id => new Promise((done) => {
    const section = document.getElementById(id);
    const drawn = () => requestAnimationFrame(() => setTimeout(done));
    new MutationObserver(drawn).observe(section, {childList: true});
    section.querySelector("summary").click();
})"""

# Each waits for the frame that shows its effect.
FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
JUMP = f"n => (document.querySelectorAll('.files a')[n].click(), {FRAME})"
FOLD = f"how => (document.querySelector(`[data-fold=${{how}}]`).click(), {FRAME})"
LINES_PER_FILE, WORDS_PER_ANSWER = 50, 500


def timed(work: Callable[[], object], session: CDPSession | None = None) -> tuple[float, ...]:
    """Seconds: elapsed, of this process's CPU, and of the CPU of the page's main thread."""
    before = page_cpu(session)
    start, cpu = time.perf_counter(), time.process_time()
    work()
    spent = (time.perf_counter() - start, time.process_time() - cpu)
    ((document, after),) = page_cpu(session).items()
    return (*spent, after - before.get(document, 0))


def page_cpu(session: CDPSession | None) -> dict[float, float]:
    """By when the document began to load, since each document counts from zero."""
    if not session:
        return {0: 0}
    metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    return {metrics["NavigationStart"]: metrics["TaskDuration"]}


def report(what: str, rounds: list[tuple[float, ...]]) -> None:
    medians = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(*(f"{seconds * 1000:8.0f} ms" for seconds in medians), f" {what}")


def large_run(folder: Path, size: int) -> str:
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "[]"}}
    fleet = Fixture(folder, agents, toml=f"[limits]\ndelegations = {size}")
    lead = [[call("child", brief=f"Look at part {n}.") for n in range(size)], "done"]
    outcome = fleet.run({"lead": lead, "child": [call("Read", file_path="a.txt"), "nothing"]})
    if outcome.status != "done" or len(fleet.record.delegations) != size + 1:
        raise SystemExit(f"the run went wrong: {outcome.error}")
    return outcome.run


def many_runs(count: int) -> None:
    """Only the oldest run's answer holds the word "needle"."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklm", k=chance.randint(3, 9))) for _ in range(5000)]
    with open_journal(read_settings()) as journal:
        # Building the journal is not what is measured.
        journal.database.change("PRAGMA synchronous = OFF")
        for number in range(count):
            task = "Review " + " ".join(chance.choices(words, k=30))
            answer = " ".join(chance.choices(words, k=WORDS_PER_ANSWER)) + " needle" * (not number)
            run = journal.runs.create(RunRequest(f"team{number % 5}", "/f", "", "lead", task, "/w"))
            past = [
                events.Began("", "lead"),
                events.Delegated("d0", "lead", None, None, task, (), (), (), "/w", {}),
                events.Returned("d0", "lead", "done", answer, None, {}),
                events.Stopped("", "lead", "done", answer),
            ]
            with journal.database.transaction():
                insert_events(journal.database, run, [(each, codec.encode(each)) for each in past])


def large_patch(folder: Path, size: int) -> str:
    agents = {"coder": {"tools": "Write, post", "sandbox": "{workspace: copy}"}}
    text = "".join(f"    total_{n} = compute(rows[{n}], FILE)\n" for n in range(LINES_PER_FILE))
    writes = [
        call("Write", file_path=f"src/part{n}.py", content=text.replace("FILE", str(n)))
        for n in range(size)
    ]
    outcome = Desk(folder, agents).run({"coder": [writes, call("post", body="Ready.")]})
    if [(each.asked.patch or "").count("diff --git") for each in outcome.approvals] != [size]:
        raise SystemExit(f"the run went wrong: {outcome.error}")
    return outcome.approvals[0].id


def time_searches(client: Client) -> None:
    for what, query, rows in [
        ("a word that only the oldest run has", "search=needle", 1),
        ("two words, of which no run has the second", "search=review+absent", 0),
        ("a word that all have, in one fleet", "search=review&fleet=team1&status=done", 50),
    ]:
        get = partial(client.get, f"/runs?{query}")
        if get().text.count('<li id="r') != rows:
            raise SystemExit(f"{query} did not find {rows} runs")
        report(what, [timed(get) for _ in ROUNDS])


def time_patch(page: Page, session: CDPSession, address: str, size: int) -> None:
    def load() -> None:
        page.goto(address)
        page.evaluate(FRAME)

    report("Chromium loads the approval", [timed(load, session) for _ in ROUNDS])
    jumps = [partial(page.evaluate, JUMP, n * 61 % size) for n in ROUNDS]
    report("it jumps to a file", [timed(jump, session) for jump in jumps])
    folds = [partial(page.evaluate, FOLD, how) for _ in ROUNDS for how in ("shut", "open")]
    report("it unfolds every file", [timed(fold, session) for fold in folds][1::2])


def time_run(client: Client, page: Page, session: CDPSession, path: str) -> None:
    get = partial(client.get, path)
    report("the first request, which reads every event (once)", [timed(get)])
    report("a later request", [timed(get) for _ in ROUNDS])
    poll = partial(get, If_None_Match=get().headers["ETag"])
    report("a poll that finds no change", [timed(poll) for _ in ROUNDS])
    load = partial(page.goto, f"http://{client.host}{client.base}{path}")
    report("Chromium loads the page", [timed(load, session) for _ in ROUNDS])
    opens = [partial(page.evaluate, OPEN, f"d0.{n + 1}") for n in ROUNDS]
    report("it opens a delegation", [timed(each, session) for each in opens])


def main(folder: Path, runs: int, files: int, delegations: int) -> None:
    os.environ.pop("REMIT_DATABASE_URL", None)
    os.environ["REMIT_HOME"] = str(folder / "state")
    many_runs(runs)
    approval, run = large_patch(folder / "patch", files), large_run(folder / "run", delegations)
    print(f"medians of {len(ROUNDS)}; load {os.getloadavg()[0]:.1f}")
    print("    elapsed  server CPU    page CPU")
    with console_here() as client, chromium() as browser:
        print(f"search of {runs:,} runs, each with an answer of {WORDS_PER_ANSWER} words")
        time_searches(client)
        page = browser.new_page()
        page.goto(client.console.door.link)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        print(f"a patch of {files:,} files, each of {LINES_PER_FILE} lines")
        time_patch(page, session, f"{page.url}approvals/{approval}", files)
        print(f"a run of {delegations:,} delegations")
        time_run(client, page, session, f"/runs/{run}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"runs": 10_000, "files": 200, "delegations": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **sizes)
