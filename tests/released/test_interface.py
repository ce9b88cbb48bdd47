"""A program that was written for the last release finds the same flags, codes and JSON fields."""

import json
import os
import subprocess
import sys

from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, calls, offered, results, text

AGENTS = {
    "lead": {"tools": "Agent(writer)"},
    "writer": {"tools": "Read(a.txt), Write, Grep", "ask": "Write"},
}
FLAGS = """
import importlib, typer.main
from remit.cli.app import COMMANDS

for _, module, names in COMMANDS:
    for name in names:
        app = typer.Typer()
        app.command()(getattr(importlib.import_module(f"remit.cli.{module}"), name))
        for each in typer.main.get_command(app).params:
            named = each.opts if each.param_type_name == "option" else ["argument"]
            print(*(f"{name}:{flag}:{each.required}:{each.default}" for flag in named))
"""


def script(body):
    if "writer" in offered(body):
        return text("Done.") if results(body) else calls(("writer", {"brief": "Write."}))
    steps = [("Read", {"file_path": name}) for name in ("a.txt", "b.txt")]
    steps.append(("Write", {"file_path": "c.txt", "content": "new"}))
    return calls(steps[len(results(body))]) if len(results(body)) < len(steps) else text("Wrote.")


def fields(value, path):
    """The path and type of each value. A status must keep its value too."""
    if isinstance(value, dict):
        kind = value.get("type", "") if "status" in value else ""
        return {each for k, v in value.items() for each in fields(v, f"{path}{kind}.{k}")}
    if isinstance(value, list):
        return {f"{path}[]", *(each for item in value for each in fields(item, f"{path}[]"))}
    return {f"{path}: {value if path.endswith('.status') else type(value).__name__}"}


def interface(folder, environment):
    fleet, seen = Fixture(folder, AGENTS, workspace={"a.txt": "a", "b.txt": "b"}), set()
    environment = {**os.environ, **environment, "REMIT_HOME": str(folder / "state")}

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, input="", capture_output=True, text=True)

    def remit(command, *arguments):
        done = python("-m", "remit", command, *arguments)
        seen.add(f"{command} ends with {done.returncode}")
        if "--json" not in arguments:
            return None
        is_whole = done.stdout.startswith(("{\n", "[\n"))
        values = list(map(json.loads, [done.stdout] if is_whole else done.stdout.splitlines()))
        assert values, done.stderr
        seen.update(fields(values, command))
        return values[0]

    waiting = remit("run", fleet.path, "Go.", "--model", MODEL, "--json")
    remit("approvals", "--json")
    remit("log", waiting["run"], "--json")
    remit("approve", waiting["approvals"][0]["id"], "--by", "ann")
    assert remit("resume", waiting["run"], "--json")["output"] == "Done."
    remit("log", waiting["run"], "--json")
    for arguments in (["log"], ["denials"], ["check", fleet.path], ["tighten", fleet.path]):
        remit(*arguments, "--json")
    remit("blame", fleet.workspace / "c.txt", "--json")
    remit("undo", waiting["run"])
    return seen | set(python("-c", FLAGS).stdout.split())


def test_nothing_of_it_is_gone(tmp_path, second_release):
    with ModelServer(script) as server:
        released = {"PYTHONPATH": str(second_release.folder / "src")}
        before = interface(tmp_path / "before", server.env | released)
        now = interface(tmp_path / "now", server.env)
    assert {"run:--continue:False:None", "run ends with 3", "log[]call.status: denied"} <= before
    assert before - now == set()
