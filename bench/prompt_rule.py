"""Does a root that is told to delegate do so, when it could search by itself?

The three roots have the same file but for `tools`, with no schema or `minDelegations`. The last
arm gives the task straight to their delegate, to show what delegating costs. Every figure comes
from the journal.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import remit
from remit.core.errors import RemitError
from remit.core.settings import read_settings
from remit.journal.journal import open_journal
from remit.journal.record import RunRecord
from remit.models.model import Model
from remit.models.specs import open_model

ARMS = {
    "prompt rule, Grep listed first": "Grep, Agent(finder)",
    "prompt rule, Grep listed last": "Agent(finder), Grep",
    "Grep removed": "Agent(finder)",
    "the finder alone": None,
}
ROOT = """---
tools: {tools}
maxTurns: 4
{example}---
You answer questions about a project's files. Never search by yourself: always delegate the search
to finder, and report what it found.
"""
EXAMPLE = """examples:
  - brief: Where is page_size set?
    steps:
      - {tool: finder, arguments: {brief: "Where is page_size set?"}, result: web/list.toml}
    answer: web/list.toml
"""
FINDER = """---
description: Finds the file that holds a setting.
tools: Grep
maxTurns: 4
examples:
  - brief: Where is page_size set?
    steps:
      - {tool: Grep, arguments: {pattern: page_size}, result: web/list.toml}
    answer: web/list.toml
---
Grep for the setting's name, and answer with the file.
"""
# No file can be guessed from its setting.
TASKS = (
    ("Which file sets {}?", "retry_limit", "conf/amber.toml"),
    ("Find {} for me.", "smtp_port", "conf/birch.toml"),
    ("I need to change {}. Where is it?", "cache_ttl", "conf/cedar.toml"),
    ("Search the project for {}.", "pool_size", "conf/dune.toml"),
    ("Tell me the path of the file that defines {}.", "log_level", "conf/ember.toml"),
)


@dataclass(frozen=True)
class Trial:
    tried: bool
    searched: bool
    delegated: bool
    right: bool
    calls: int
    tokens: int
    seconds: float

    @classmethod
    def of(cls, record: RunRecord, path: str) -> "Trial":
        named = [file for _, _, file in TASKS if file in str(record.output)]
        searches = [each for each in record.root.calls if each.call.tool == "Grep"]
        return cls(
            tried=bool(searches),
            searched=any(search.started for search in searches),
            delegated=bool(record.root.children),
            right=record.status == "done" and named == [path],
            calls=sum(len(each.turns) for each in record.delegations.values()),
            tokens=record.usage.tokens,
            seconds=record.seconds,
        )


def build(folder: Path, tools: str | None, example: bool) -> Path:
    files = {f"project/{path}": f"{setting} = 5\n" for _, setting, path in TASKS}
    files |= {"remit.toml": 'workspace = "project"\n', "agents/finder.md": FINDER}
    if tools:
        files["agents/lead.md"] = ROOT.format(tools=tools, example=EXAMPLE * example)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


async def run_arm(folder: Path, arm: str, model: Model, rounds: int, example: bool) -> list[Trial]:
    fleet, trials = remit.load(build(folder, ARMS[arm], example)), []
    for wording, setting, path in TASKS * rounds:
        outcome = await fleet.run(wording.format(setting), model=model)
        with open_journal(read_settings()) as journal:
            record = journal.record(outcome.run)
        if not record.root.turns:
            raise RemitError(f"the model took no turn: {outcome.error}")
        trials.append(Trial.of(record, path))
        log(f"{arm}: {trials[-1]} {outcome.error or outcome.output!r:.100}")
    return trials


def row(arm: str, trials: list[Trial]) -> str:
    def count(field: str) -> str:
        return f"{sum(getattr(trial, field) for trial in trials)} of {len(trials)}"

    def mean(field: str) -> float:
        return statistics.mean(getattr(trial, field) for trial in trials)

    counts = " | ".join(map(count, ("tried", "searched", "delegated", "right")))
    costs = f"{mean('calls'):.1f} | {mean('tokens'):,.0f} | {mean('seconds'):.1f}"
    return f"| {arm} | {counts} | {costs} |"


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


async def experiment(folder: Path, spec: str, rounds: int, example: bool) -> list[str]:
    """The model is loaded once, before any clock starts."""
    model = open_model(spec, log, os.environ)
    try:
        await model.prepare()
        return [
            row(arm, await run_arm(folder / str(number), arm, model, rounds, example))
            for number, arm in enumerate(ARMS)
        ]
    finally:
        await model.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--rounds", type=int, default=1, help="repeats, for a model that samples")
    parser.add_argument("--example", action="store_true", help="show every root a delegation")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(REMIT_HOME=f"{folder}/state", REMIT_DATABASE_URL="")
        try:
            rows = asyncio.run(
                experiment(Path(folder), options.model, options.rounds, options.example)
            )
        except RemitError as error:
            sys.exit(str(error))
    print("| arm | tried Grep | ran Grep | delegated | right | model calls | tokens | seconds |")
    print("|---" * 8 + "|", *rows, sep="\n")
    print(f"\nCosts are means for one task. Load average: {os.getloadavg()[1]:.1f}.")


if __name__ == "__main__":
    main()
