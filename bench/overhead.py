"""The same work on Remit and on its peers, against one loopback model server.

python bench/overhead.py [CHILDREN]

One root delegates to 1 and to CHILDREN (1,000) children of four turns each; `remit run` also to ten
times as many. The tables go to standard output. See docs/performance.md.
"""

import os
import platform
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_suffix("")))

from contenders import CACHE, COMMAND, CONTENDERS, ON_CLAUDE, TURNS_A_CHILD, Contender, install
from measuring import Sample, measure, model_server

ROUNDS, COLD_ROUNDS = 3, 3
CLOSE = 1.5
PEERS = [contender for contender in CONTENDERS if contender.packages]


class Results:
    """Those of the contenders on one wire."""

    def __init__(self, contenders: Sequence[Contender], wide: int) -> None:
        self.contenders = contenders
        self.peers = [each for each in contenders if each.packages]
        self.wide, self.widest = wide, wide * 10
        self.samples: defaultdict[tuple[Contender, int], list[Sample]] = defaultdict(list)

    def median(self, contender: Contender, children: int, field: str) -> float:
        return statistics.median(getattr(s, field) for s in self.samples[contender, children])

    def cold(self, contender: Contender) -> float:
        return self.median(contender, 1, "cpu")

    def peak(self, contender: Contender, children: int) -> float:
        return self.median(contender, children, "megabytes")

    def ms_a_turn(self, contender: Contender, children: int) -> float:
        one, many = (self.median(contender, n, "working_cpu") for n in (1, children))
        return 1000 * (many - one) / ((children - 1) * TURNS_A_CHILD)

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
    take(results.contenders, results.wide)
    take(results.close(results.wide) * (ROUNDS - 1), results.wide)
    take([COMMAND] * (COMMAND in results.contenders), results.widest)


def print_table(*rows: list[str]) -> None:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    print(head, "|---" * len(rows[0]) + "|", *body, "", sep="\n")


def print_figures(results: Results, wire: str) -> None:
    """Each of Remit's figures is followed by its share of the best peer's."""
    wide = results.wide
    columns = {
        "cold start, CPU s": (results.cold, ".2f"),
        "CPU ms a turn": (lambda each: results.ms_a_turn(each, wide), ".2f"),
        "peak MB, 1 child": (lambda each: results.peak(each, 1), ".0f"),
        f"peak MB, {wide:,} children": (lambda each: results.peak(each, wide), ".0f"),
    }

    def cells(each: Contender) -> Iterator[str]:
        yield f"**{each.name}**" if each.journaled else each.name
        for figure, form in columns.values():
            best = min(map(figure, results.peers))
            is_compared = each.journaled and min(best, figure(each)) > 0
            share = f" ({figure(each) / best:.2f})" if is_compared else ""
            yield format(figure(each), form) + share

    print_table([f"on {wire}", *columns], *([*cells(each)] for each in results.contenders))


def print_widest(results: Results) -> None:
    cpu, peak = (figure(COMMAND, results.widest) for figure in (results.ms_a_turn, results.peak))
    print_table(
        ["children of `remit run`", "CPU ms a turn", "peak MB"],
        [f"{results.widest:,}", f"{cpu:.2f}", f"{peak:.0f}"],
    )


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
        run_rounds(results, port)
        run_rounds(on_claude, port)
    print_figures(results, "Chat Completions")
    print_figures(on_claude, "Anthropic's API")
    print_widest(results)
    print(f"Measured on {machine()}.")


if __name__ == "__main__":
    given = sys.argv[1] if sys.argv[1:] else "1000"
    if not (given.isdecimal() and 20 <= int(given) <= 1000):
        raise SystemExit("CHILDREN must be a number from 20 to 1000")
    main(int(given))
