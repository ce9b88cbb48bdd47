"""The benchmark takes a figure only from a client that did all the work."""

import importlib
import runpy
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

BENCH = Path(__file__).parents[1] / "bench" / "overhead"


@pytest.fixture
def contenders(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module("contenders")


@pytest.fixture
def measure(contenders, monkeypatch, tmp_path):
    measuring = importlib.import_module("measuring")
    monkeypatch.setattr(measuring, "CACHE", tmp_path)
    with measuring.model_server() as port:
        yield lambda contender: measuring.measure(contender, 2, port)


def changed(contender, old, new):
    """`contender`, with one change to its source."""
    client = Path(contender.arguments[0])
    assert old in client.read_text()
    start = f"import sys; sys.path.insert(0, {str(client.parent)!r})\n"
    return replace(contender, arguments=("-c", start + client.read_text().replace(old, new)))


def test_the_floor_and_remit_do_all_the_work(contenders, measure):
    own = [c for c in (*contenders.CONTENDERS, *contenders.ON_CLAUDE) if not c.packages]
    assert [measure(each).megabytes > 10 for each in own] == [True] * 4


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("while True:", "while brief != 'Look up item 1.':", "the result of call_1 is"),
        ('brief, lookup, "key")', 'brief, lookup, "key") and "ok"', "the result of call_0 is"),
        ('"content": result', '"content": "ok"', "not 'KEY-"),
        ("messages.append(message)", "pass", "the calls in the history"),
        ('"content": system', '"content": ""', "instructions are missing"),
        ('"stream": True', '"stream": False', "did not ask for a stream"),
        ("function.__name__", '"child"', "lookup is not offered"),
        ("print(await", "print('ok' or await", "turns: 0, not 10"),
        ("print(await", "str(await", "answer: '', not"),
        ("asyncio.run(main())", "asyncio.run(main()); sys.exit(3)", "exit status: 3, not 0"),
    ],
)
def test_a_client_that_does_less_stops_the_benchmark(contenders, measure, old, new, complaint):
    with pytest.raises(SystemExit, match=complaint):
        measure(changed(contenders.CONTENDERS[0], old, new))


@pytest.mark.parametrize(
    ("loss", "complaint"),
    [
        ("DELETE FROM events WHERE type = 'replied'", "recorded turns: 0, not 10$"),
        ("UPDATE events SET data = json_remove(data, '$.rule')", "recorded calls: 0, not 8$"),
    ],
)
def test_remit_without_a_full_journal_stops_the_benchmark(contenders, measure, loss, complaint):
    journal = "sqlite3.connect('home/remit/journal.db', isolation_level=None)"
    lose = f"import sqlite3; {journal}.execute({loss!r})\nprint("
    with pytest.raises(SystemExit, match=complaint):
        measure(changed(contenders.REMIT, "print(", lose))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_start_is_told_apart_from_the_turns(contenders, measure):
    spin = "import time\nwhile time.process_time() < 1: pass\nasyncio.run(main())"
    sample = measure(changed(contenders.CONTENDERS[0], "asyncio.run(main())", spin))
    assert sample.working_cpu > 0 and sample.cpu - sample.working_cpu > 0.9


@pytest.mark.parametrize(
    ("ours", "theirs", "cell"), [(2, 4, "13.16 (0.33)"), (2, 0.5, "13.16"), (0.5, 3, "-6.58")]
)
def test_a_turn_that_costs_less_than_nothing_gets_no_share(contenders, capsys, ours, theirs, cell):
    overhead = runpy.run_path(f"{BENCH}.py")
    results = overhead["Results"](contenders.ON_CLAUDE, 20)
    for each in contenders.ON_CLAUDE:
        for children, cpu in ((1, 1), (20, ours if each.journaled else theirs)):
            results.samples[each, children] = [SimpleNamespace(cpu=1, working_cpu=cpu, megabytes=1)]
    overhead["print_figures"](results, "a wire")
    assert capsys.readouterr().out.split("\n")[2].split(" | ")[2] == cell
