"""Time each feature through each interface that offers it, at a usual size and at ten times that.

python bench/features.py [--scales 1 10] [--faces chat MCP] [--project REPOSITORY]

It prints a table of milliseconds, in which each cell has a figure for each scale. Every result is
checked. It needs git, ripgrep, npm, socat, bubblewrap and Landlock.
See docs/performance.md.
"""

import argparse
import asyncio
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).with_suffix("")))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import history
import inputs
from faces import Chat, CommandLine, Console, Mcp, Model, Python, command
from support.model_server import ModelServer
from support.webhooks import SECRET

import remit
from remit.journal.writes import path_key

# The usual size.
FILES, COMMITS, CHANGED, AGENTS, MESSAGES, EVENTS = 2000, 2000, 100, 5, 10, 30_000
REPEATS = 3
PLAIN, LANDLOCK = "plain shell", "command, on Landlock"
FACES = {
    "command": CommandLine,
    LANDLOCK: CommandLine,
    "Python": Python,
    "chat": Chat,
    "MCP": Mcp,
    "console": Console,
}
NOTE = "bench-notes/0/0.note"
PATTERN = r"retry_\w+_7"
RIPGREP = "rg --no-config --hidden --glob=!.git"
COMMIT = f"date +%N >>{NOTE} && git commit -qam More"
REWRITE = "sed -i 's/^line 5 /line 5  /' bench-notes/*/*.note"
IN_A_SHELL = {
    "Grep": f"{RIPGREP} --files-with-matches '{PATTERN}' .",
    "Glob": f"{RIPGREP} --files --glob 'needle.*' .",
    "Bash: `cat`": f"cat {NOTE}",
    "Bash: an edit and a commit": COMMIT,
    "Bash: `sed -i` on many files": REWRITE,
}


def bash(name, text, wanted=r"\[no output\]", **more):
    return (name, "Bash", {"command": text, **more}, wanted)


def a_days_calls():
    grep, cat = ("Grep", {"pattern": PATTERN}, "needle.txt"), (f"cat {NOTE}", "line 99")
    edit = {"file_path": NOTE, "old_string": "line 7 ", "new_string": "line 7  "}
    yield ("Grep, a run's first", *grep)
    for step in [
        ("Grep", *grep),
        ("Glob", "Glob", {"pattern": "needle.*"}, "needle.txt"),
        ("Read", "Read", {"file_path": NOTE}, "line 99"),
        ("Edit", "Edit", edit, "Edited"),
        bash("Bash: `cat`", *cat),
        bash("Bash: an edit and a commit", COMMIT),
    ]:
        yield from [step] * REPEATS
    yield bash("a job: starting it", cat[0], "job 1", run_in_background=True)
    yield bash("a job: `wait`", "wait", cat[1])


class Bench:
    """One scale. `times` has the seconds that each row took in each column."""

    def __init__(self, folder: Path, scale: int, model: Model, project: Path | None) -> None:
        self.folder, self.scale, self.model, self.times = folder, scale, model, defaultdict(list)
        self.workspace = folder / "project"
        if project:
            inputs.git(folder, "clone", "-q", "--no-hardlinks", str(project), "project")
        else:
            inputs.make_project(self.workspace, FILES * scale, COMMITS * scale)
        inputs.add_notes(self.workspace, CHANGED * scale)
        self.fleet = inputs.make_fleet(folder / "fleet", AGENTS * scale)
        self.widest = asyncio.run(history.build(folder, EVENTS * scale))

    @contextmanager
    def timing(self, row):
        start = time.perf_counter()
        yield
        self.times[row, self.column].append(time.perf_counter() - start)

    def repeat(self, row, work, *arguments):
        for _ in range(REPEATS):
            self.model.play()
            with self.timing(row):
                work(*arguments)

    def play(self, face, steps):
        self.model.play(steps, thinks=True)
        face.ask("Work.")
        for row, seconds in self.model.times:
            self.times[row, self.column].append(seconds)

    def in_a_shell(self):
        self.column = PLAIN
        for row, text in IN_A_SHELL.items():
            self.repeat(row, subprocess.check_output, ["sh", "-c", text])
        srt = [*inputs.srt(self.folder), "cat", NOTE]
        self.repeat("`cat` under srt, for comparison", subprocess.check_output, srt)

    def through(self, column):
        self.column, kind = column, FACES[column]
        backend = "landlock" if column == LANDLOCK else "bubblewrap"
        with patch.dict(os.environ, REMIT_SANDBOX=backend), ExitStack() as stack:
            if kind is CommandLine:
                face = kind(self.fleet)
                # Remit judges the history, and makes a mirror, once. Later runs use both.
                for home in (self.folder / backend, os.environ["REMIT_HOME"]):
                    self.model.play([bash("", "git log -1", "commit")])
                    row = "the first run ever, with one command" * isinstance(home, Path)
                    with patch.dict(os.environ, REMIT_HOME=str(home)), self.timing(row):
                        face.ask("Look.")
            else:
                with self.timing("starting"):
                    face = stack.enter_context(kind(self.fleet))
            self.messages(face)
            self.play(face, a_days_calls())
            self.play(face, [bash("", "true"), bash("Bash: `sed -i` on many files", REWRITE)])
            if hasattr(face, "act") and column != LANDLOCK:
                self.changes(face)
            inputs.git(self.workspace, "checkout", "-q", ".")
            if kind is Console:
                self.pages(face)
            elif column == "command":
                self.commands()

    def messages(self, face):
        self.repeat("a run of one turn", face.ask, "Say something.")
        if not isinstance(face, Console):
            if isinstance(face, CommandLine):
                face.run = self.conversation()
            for _ in range(0 if isinstance(face, CommandLine) else MESSAGES * self.scale):
                face.ask("Go on.", True)
            self.repeat("a message, late in a conversation", face.ask, "Go on.", True)
        self.model.play([bash("", "echo published", "published")])
        face.ask("Publish.", waits=True)
        with self.timing("approving a command, to the run's end"):
            face.approve()

    def conversation(self):
        """A long one, which is quicker to make in this process than with a command a message."""
        fleet, run = remit.load(self.fleet), None
        for _ in range(MESSAGES * self.scale):
            run = fleet.run_sync("Go on.", continues=run).run
        return run

    def changes(self, face):
        for verb in ("diff", "undo"):
            with self.timing(verb):
                face.act(verb)
        # No webhook starts the drafter, so the console applies the run of a command.
        with (Chat if isinstance(face, Chat) else CommandLine)(self.fleet, "drafter") as drafter:
            self.model.play([bash("", REWRITE)])
            drafter.ask("Draft.")
            if isinstance(face, Console):
                face.run, drafter = drafter.run, face
            with self.timing("apply"):
                drafter.act("apply")

    def commands(self):
        for row, *arguments in [
            ("exec: `cat`", "exec", self.fleet, "--", "cat", NOTE),
            ("check, or the fleet's page", "check", self.fleet),
            ("log, or the list of runs", "log"),
            ("log RUN, or the run's page", "log", self.widest),
            ("denials", "denials"),
            ("blame", "blame", self.folder / "workspace/src/hot.py"),
        ]:
            self.repeat(row, command, *arguments)
        for name, fleet in [("tighten", self.folder / "fleet-0"), ("eval", self.fleet)]:
            with self.timing(name):
                command(name, fleet)
        self.repeat("lock", command, "lock", self.fleet)
        (self.fleet / "remit.lock").unlink()

    def pages(self, face):
        for row, path in [
            ("check, or the fleet's page", f"/fleets/{path_key(str(self.fleet))}"),
            ("log, or the list of runs", "/runs"),
            ("denials", "/denials"),
            ("a search of runs that finds none", "/runs?search=handler+absent"),
            ("the inbox", "/"),
        ]:
            self.repeat(row, face.page, path)
        with self.timing("log RUN, or the run's page"):
            face.page(f"/runs/{self.widest}")


def measure(scale: int, columns: list[str], project: Path | None) -> dict:
    with tempfile.TemporaryDirectory() as name, ModelServer(model := Model()) as server:
        folder = Path(name).resolve()
        (folder / "home").mkdir()
        (folder / "home/.gitconfig").write_text(inputs.IDENTITY)
        variables = {"HOME": f"{folder}/home", "REMIT_HOME": f"{folder}/state", "TERM": "xterm"}
        variables |= {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOOK_SECRET": SECRET}
        variables |= {"REMIT_MIRROR_DIR": name, "PROMPT_TOOLKIT_NO_CPR": "1"}
        with patch.dict(os.environ, variables | server.env, clear=True):
            bench = Bench(folder, scale, model, project)
            with chdir(bench.workspace):
                for column in columns:
                    print(time.strftime("%X"), f"scale {scale}: {column}", file=sys.stderr)
                    bench.through(column)
                    server.requests.clear()
                bench.in_a_shell()
    return {cell: 1000 * statistics.median(each) for cell, each in bench.times.items() if cell[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--faces", choices=FACES, nargs="+", default=list(FACES))
    parser.add_argument("--project", type=lambda path: Path(path).resolve(), help="a repository")
    options = parser.parse_args()
    inputs.install_srt()
    compileall.compile_dir(remit.__path__[0], quiet=1)
    results = [measure(scale, options.faces, options.project) for scale in options.scales]
    columns = [*options.faces, PLAIN]
    print(f"| ms | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row in sorted(dict.fromkeys(row for row, _ in results[0]), key="starting".__ne__):
        cells = (
            " / ".join(f"{ms[row, column]:,.0f}" for ms in results if (row, column) in ms)
            for column in columns
        )
        print(f"| {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
