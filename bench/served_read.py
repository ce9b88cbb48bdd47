"""Time a Read in the real Claude Code: its own, and one that `remit launch` serves.

source .ci/install; python bench/served_read.py [READS] [ROUNDS]

A scripted model reads one 100-line file a turn. A Read's time runs from the model's reply to its
next request, so the served one includes both hooks, the gate, the sandbox and the journal.
The start is the time to the first request, which under Remit includes the proof of the lockdown.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.agent_programs import isolated, offered, results, says, uses
from support.files import agent_file, write_tree

AGENTS = {"reader": {"description": "Reads.", "prompt": "You read.", "tools": ["Read"]}}
COMMANDS = {
    "its own Read": ["claude", f"--agents={json.dumps(AGENTS)}", "--agent=reader"],
    "served by Remit": ["remit", "launch", "claude-code", ".", "--"],
}


def measure(command: list[str], reads: int) -> tuple[float, list[float]]:
    """The seconds to the first request, and those of each Read."""
    asked: list[float] = []

    def script(body: dict) -> object:
        if not offered(body):
            return says("A title")
        asked.append(time.perf_counter())
        done = results(body)
        assert not done or f"line 99 of {len(done) - 1}" in done[-1], done[-1]
        if len(done) == reads:
            return says("Done.")
        return uses((offered(body)[0], {"file_path": str(project / f"{len(done)}.txt")}))

    files = {f"{n}.txt": "".join(f"line {i} of {n}\n" for i in range(100)) for n in range(reads)}
    files["agents/reader.md"] = agent_file("You read.", tools="Read", maxTurns=reads + 1)
    with tempfile.TemporaryDirectory() as name, isolated(Path(name), script) as place:
        project = write_tree(Path(name).resolve() / "project", files)
        place.env["ENABLE_TOOL_SEARCH"] = "false"
        start = time.perf_counter()
        done = place.run(*command, "-p", "Read.", cwd=project)
    if len(asked) != reads + 1:
        raise SystemExit(f"{command[0]} stopped early: {done.stdout}{done.stderr}")
    return asked[0] - start, [asked[n + 1] - asked[n] for n in range(reads)]


def main(reads: int = 40, rounds: int = 3) -> None:
    taken = [[measure(command, reads) for command in COMMANDS.values()] for _ in range(rounds)]
    columns = [*zip(*taken, strict=True)]
    each = (statistics.median(s for _, times in runs for s in times) for runs in columns)
    starts = (statistics.median(start for start, _ in runs) for runs in columns)
    print(f"| median | {' | '.join(COMMANDS)} |\n|---|---|---|")
    print("| from the model's reply to its next request |", *(f"{1000 * s:.0f} ms |" for s in each))
    print("| from the start to the first request |", *(f"{s:.1f} s |" for s in starts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
