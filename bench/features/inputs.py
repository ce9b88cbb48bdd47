"""The project and the fleet that are timed. All is seeded."""

import json
import keyword
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

from support.files import agent_file, write_tree
from support.webhooks import ISSUES

EVAL = """
from remit.testing import ScriptedModel, call

def test_the_lead_delegates(fleet):
    model = ScriptedModel(lead=[call("helper0", brief="Look."), "done"], helper0=["nothing"])
    fleet.run("Look.", model=model).assert_succeeded()
"""
SRT = "@anthropic-ai/sandbox-runtime@0.0.78"
SRT_FOLDER = Path(__file__).resolve().parents[2] / ".cache/bench" / SRT.rpartition("/")[2]
IDENTITY = "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"


def git(folder: Path, *arguments: str, given: bytes = b"") -> None:
    subprocess.run(["git", *arguments], cwd=folder, input=given, check=True)


def install_srt() -> None:
    if not (SRT_FOLDER / "node_modules/.bin/srt").exists():
        options = ["--prefix", str(SRT_FOLDER), "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.run(["npm", "install", *options, SRT], check=True, stdout=subprocess.DEVNULL)


def srt(folder: Path) -> list[Path | str]:
    """The start of a command line that has no network, writes nothing and cannot read `.env`."""
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [".env"], "allowWrite": [], "denyWrite": []},
    }
    (folder / "srt.json").write_text(json.dumps(settings))
    return [SRT_FOLDER / "node_modules/.bin/srt", "--settings", folder / "srt.json"]


def _history(files: int, commits: int) -> Iterator[str]:
    """Files of 0.1 to 20 kB, about ten to a folder. Each commit after the first changes two."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu_", k=chance.randint(2, 12))) for _ in range(3000)]
    lines = [" ".join(chance.choices(words + keyword.kwlist * 30, k=6)) for _ in range(20_000)]
    names = [f"src/part{n // 200}/folder{n // 10}/file{n}.py" for n in range(files)]
    for number in range(commits):
        yield "commit refs/heads/main\n"
        yield f"committer B <b@example.com> {number + 10**9} +0000\ndata 0\n"
        # Later commits share a few small files, which keeps the history quick to make.
        for name in chance.sample(names[::10], 2) if number else names:
            length = 3 if number else min(int(chance.expovariate(1 / 120)) + 3, 500)
            text = "\n".join(chance.choices(lines, k=length)) + "\n"
            yield f"M 644 inline {name}\ndata {len(text)}\n{text}\n"


def make_project(folder: Path, files: int, commits: int) -> None:
    git(folder.parent, "init", "-qb", "main", folder.name)
    git(folder, "fast-import", "--quiet", given="".join(_history(files, commits)).encode())
    git(folder, "reset", "-q", "--hard")


def add_notes(folder: Path, count: int) -> None:
    """The files that the agent reads and changes, and a secret that it may not read."""
    text = "".join(f"line {n} of a note\n" for n in range(100))
    write_tree(folder, {f"bench-notes/{n // 10}/{n}.note": text for n in range(count)})
    write_tree(folder, {"bench-notes/needle.txt": "retry_limit_7 = 3\n"})
    git(folder, "add", "bench-notes")
    git(folder, "commit", "-qm", "Add notes")
    write_tree(folder, {".env": "TOKEN=dummy\n"})


def make_fleet(folder: Path, agents: int) -> Path:
    helpers, work = [f"helper{n}" for n in range(agents - 2)], "Read, Write, Edit, Grep, Glob, Bash"
    files = {f"agents/{name}.md": agent_file(tools="Read, Grep, Glob") for name in helpers}
    files["agents/drafter.md"] = agent_file(tools=work, sandbox="{workspace: copy}")
    files["agents/lead.md"] = agent_file(
        tools=f"{work}, Agent(drafter, {', '.join(helpers)})", ask="Bash(echo:*)", maxTurns=200
    )
    files["remit.toml"] = f'model = "openai:scripted,window=1000000"\n{ISSUES}'
    return write_tree(folder, {**files, "evals/test_lead.py": EVAL})
