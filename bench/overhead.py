"""The same work on Remit and on its peers, against one loopback model server.

python bench/overhead.py [CHILDREN]

One root delegates to 1, a tenth of CHILDREN, and CHILDREN (1,000) children of four turns each;
`remit run` also to ten times as many. The tables go to standard output. See docs/performance.md.
"""

import os
import platform
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_suffix("")))

from contenders import CACHE, COMMAND, CONTENDERS, ON_CLAUDE, READER, REMIT, Contender, install
from measuring import Sample, measure, model_server, processes_from

ROUNDS, COLD_ROUNDS = 3, 7
CLOSE = 1.5
SHARE_OF_FASTEST = 0.5
SHARE_OF_COLD_START = 0.7
FLAT = 1.15
PEERS = [contender for contender in CONTENDERS if contender.packages]


class Results:
    """Those of the contenders on one wire."""

    def __init__(self, contenders: Sequence[Contender], wide: int) -> None:
        self.contenders = contenders
        self.peers = [each for each in contenders if each.packages]
        self.narrow, self.wide, self.widest = wide // 10, wide, wide * 10
        self.samples: defaultdict[tuple[Contender, int], list[Sample]] = defaultdict(list)

    def median(self, contender: Contender, children: int, field: str) -> float:
        return statistics.median(getattr(s, field) for s in self.samples[contender, children])

    def cold(self, contender: Contender) -> float:
        return self.median(contender, 1, "cpu")

    def peak(self, contender: Contender, children: int) -> float:
        return self.median(contender, children, "megabytes")

    def ms_a_turn(self, contender: Contender, children: int) -> float:
        one, many = (self.median(contender, n, "working_cpu") for n in (1, children))
        return 1000 * (many - one) / ((children - 1) * contender.turns_a_child)

    def kb_a_child(self, contender: Contender, children: int) -> float:
        return 1024 * (self.peak(contender, children) - self.peak(contender, 1)) / (children - 1)

    def fastest_peer(self) -> Contender:
        return min(self.peers, key=lambda peer: self.ms_a_turn(peer, self.wide))

    def close(self, children: int) -> list[Contender]:
        """All but the peers that are too slow for more runs to change who leads."""
        costs = {peer: self.ms_a_turn(peer, children) for peer in self.peers}
        most = CLOSE * min(costs.values())
        return [each for each in self.contenders if each not in costs or costs[each] <= most]


def run_rounds(results: Results, port: int) -> None:
    """Contenders take turns, so that all meet the same load."""

    def take(contenders: Sequence[Contender], children: int) -> None:
        for contender in contenders:
            sample = measure(contender, children, port)
            results.samples[contender, children].append(sample)
            print(
                f"{contender.name}, {children:,}: {sample.cpu:.2f} s of CPU, "
                f"{sample.working_cpu:.2f} s of it from the first request, "
                f"{sample.megabytes:.1f} MB",
                file=sys.stderr,
            )

    for contender in results.contenders:
        measure(contender, 1, port)  # Compiles bytecode, and fills the page cache.
    for _ in range(COLD_ROUNDS):
        take(results.contenders, 1)
    for children in (results.narrow, results.wide):
        take(results.contenders, children)
        take(results.close(children) * (ROUNDS - 1), children)
    take([COMMAND] * (COMMAND in results.contenders), results.widest)


def count_processes(children: int, port: int) -> tuple[int, int]:
    """The most processes alive at once while each child reads a file, and how many were seen."""
    sightings: list[set[int]] = []
    measure(READER, children, port, lambda pid: sightings.append(processes_from(pid)))
    return max(map(len, sightings)), len(set().union(*sightings))


def print_table(*rows: list[str]) -> None:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    print(head, "|---" * len(rows[0]) + "|", *body, "", sep="\n")


def print_figures(results: Results) -> None:
    narrow, wide = results.narrow, results.wide
    head = [
        *("client", "cold start, CPU s"),
        *(f"CPU ms a turn, {children:,} children" for children in (narrow, wide)),
        *("peak MB, 1 child", f"peak MB, {wide:,} children", f"elapsed s, {wide:,} children"),
    ]
    rows = [
        [
            *(f"**{each.name}**" if each.journaled else each.name, f"{results.cold(each):.2f}"),
            *(f"{results.ms_a_turn(each, children):.2f}" for children in (narrow, wide)),
            *(f"{results.peak(each, children):.0f}" for children in (1, wide)),
            f"{results.median(each, wide, 'seconds'):.1f}",
        ]
        for each in results.contenders
    ]
    print_table(head, *rows)


def judged(target: str, measured: str, met: bool) -> list[str]:
    return [target, measured, "met" if met else "**missed**"]


def against_peers(results: Results, remit: Contender) -> list[list[str]]:
    wide, fastest = results.wide, results.fastest_peer()
    ours, theirs = (results.ms_a_turn(each, wide) for each in (remit, fastest))
    target = f"CPU a turn at {wide:,} children: at most {SHARE_OF_FASTEST} of the fastest peer's"
    if min(ours, theirs) > 0:
        share = ours / theirs
        rows = [judged(target, f"{share:.2f} of {fastest.name}", share <= SHARE_OF_FASTEST)]
    else:
        rows = [[target, "lost in the noise", "not measured"]]
    for name, figure, most in (
        ("cold start", results.cold, SHARE_OF_COLD_START),
        ("peak memory at 1 child", lambda each: results.peak(each, 1), 1),
        (f"peak memory at {wide:,} children", lambda each: results.peak(each, wide), 1),
    ):
        best = min(results.peers, key=figure)
        share, target = figure(remit) / figure(best), f"{name}: at most {most} of the best peer's"
        rows.append(judged(target, f"{share:.2f} of {best.name}", share <= most))
    return [[f"{remit.name}: {target}", *rest] for target, *rest in rows]


def flatness(results: Results) -> list[list[str]]:
    rows, wide, widest = [], results.wide, results.widest
    for name, figure, form in (
        ("CPU a turn", results.ms_a_turn, "{:.2f} ms, then {:.2f} ms"),
        ("memory a child", results.kb_a_child, "{:.0f} KB, then {:.0f} KB"),
    ):
        before, after = figure(COMMAND, wide), figure(COMMAND, widest)
        target = f"{name} from {wide:,} to {widest:,} children: at most {FLAT - 1:.0%} more"
        rows.append(judged(target, form.format(before, after), after <= FLAT * before))
    return rows


def sandboxed(children: int, port: int) -> list[str]:
    target = f"{children:,} children read a file each in the sandbox: not a process each"
    if sys.platform != "linux":
        return [target, "counted on Linux only", "not measured"]
    most, seen = count_processes(children, port)
    return judged(target, f"{most} processes at once, {seen} seen in all", 1 < most < children)


def machine() -> str:
    processor = platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    system = f"{platform.system()} {platform.release().partition('-')[0]}"
    return f"{os.cpu_count()} cores of {processor}, {system}, Python {platform.python_version()}"


def main(wide: int) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    for peer in PEERS:
        install(peer)
    results, on_claude = Results(CONTENDERS, wide), Results(ON_CLAUDE, wide)
    with model_server() as port:
        processes = sandboxed(wide, port)
        run_rounds(results, port)
        run_rounds(on_claude, port)
    print("On Anthropic's Messages API:\n")
    print_figures(on_claude)
    print("On Chat Completions:\n")
    print_figures(results)
    head = ["target", "measured", "result"]
    compared = [row for remit in (REMIT, COMMAND) for row in against_peers(results, remit)]
    print_table(head, *compared, *flatness(results), processes)
    seconds, megabytes = (results.median(COMMAND, wide * 10, f) for f in ("seconds", "megabytes"))
    print(f"With {wide * 10:,} children, `remit run` took {seconds:.0f} s and {megabytes:.0f} MB.")
    print(f"Measured on {machine()}.")


if __name__ == "__main__":
    given = sys.argv[1] if sys.argv[1:] else "1000"
    if not (given.isdecimal() and 20 <= int(given) <= 1000):
        raise SystemExit("CHILDREN must be a number from 20 to 1000")
    main(int(given))
