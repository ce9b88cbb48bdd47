"""The jobs that a chat keeps while it stands at its prompt."""

import pytest
from support.cli import remit
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, calls, results, text
from support.terminals import Terminal
from support.with_settings import open_journal


@pytest.fixture
def playing(monkeypatch):
    """Has the model make these calls, one after the other."""
    moves = []

    def script(body):
        done = len(results(body))
        return calls(moves[done]) if moves[done:] else text("Done.")

    with ModelServer(script) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield lambda *given: moves.extend(given)


def job(command):
    return "Bash", {"command": command, "run_in_background": True}


def chat(fleet):
    terminal = Terminal("chat", fleet.path, "--model", MODEL)
    terminal.at_prompt("Alt-Enter for a new line")
    terminal.enter("go")
    return terminal


def test_leaving_a_chat_that_waits_is_not_taken_for_a_kill(tmp_path, playing):
    playing(job("sleep 600"), ("Write", {"file_path": "a", "content": ""}))
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash", "ask": "Write(a)"}})
    with chat(fleet) as terminal:
        terminal.see("Approve Write?")
        terminal.enter("l")
        terminal.at_prompt("This turn waits for you")
        terminal.enter("/exit")
        terminal.exit_code()
    with open_journal() as journal:
        (waiting,) = journal.approvals.pending()
        run = journal.runs.latest(1)[0].id
    assert remit("approve", waiting.id).returncode == 0
    assert remit("resume", run).returncode == 0
    with open_journal() as journal:
        record = journal.record(run)
    assert record.delegations["d0"].jobs[-1].how == "ended when the run paused"
