"""Time `check` on a folder of agent files, or print a sample of its findings to label.

python bench/check_corpus.py FOLDER
python bench/check_corpus.py FOLDER --sample 40 --skip 42
"""

import argparse
import json
import random
import statistics
import time
from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path
from typing import get_args

from remit.analysis.values import Runner
from remit.check.exports import as_json
from remit.check.report import check
from remit.check.text import report_lines
from remit.core.errors import Finding
from remit.core.settings import read_settings

ROUNDS = 5


def measure(folder: Path) -> None:
    for reading in get_args(Runner):
        times = []
        for _ in range(ROUNDS):
            start = time.process_time()
            report = check(folder, read_settings(), reading)
            json.dumps(as_json(report))
            list(report_lines(report, 100))
            times.append(time.process_time() - start)
        print(
            f"--as {reading}: {len(report.agents)} agents, {len(report.findings)} findings; "
            f"CPU {times[0]:.2f} s the first time, median {statistics.median(times):.2f} s"
        )


def sample(folder: Path, size: int, skip: int) -> None:
    """Codes take turns, since a plain sample would be mostly of the commonest."""
    by_code: dict[str, list[Finding]] = defaultdict(list)
    for finding in check(folder, read_settings(), "claude-code").findings:
        by_code[finding.code].append(finding)
    for findings in by_code.values():
        random.Random(1).shuffle(findings)
    in_turn = list(filter(None, chain.from_iterable(zip_longest(*by_code.values()))))
    for finding in sorted(in_turn[skip : skip + size], key=lambda finding: finding.code):
        print(f"{finding.code}\t{finding}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, metavar="SIZE")
    parser.add_argument("--skip", type=int, default=0, help="findings that an earlier sample used")
    arguments = parser.parse_args()
    if arguments.sample:
        sample(arguments.folder, arguments.sample, arguments.skip)
    else:
        measure(arguments.folder)
