"""The jobs that a chat keeps while it stands at its prompt."""

import signal
import time
from pathlib import Path

import pytest
from support.cli import remit
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, calls, results, text
from support.terminals import Terminal
from support.with_settings import open_journal

from remit.audit.prune import prune
from remit.core.settings import read_settings
from remit.workspace.stage import mirrors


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


class Writing:
    """A job that writes `out` once the test says so, which is after the last batch."""

    def __init__(self, tmp_path):
        self.fleet = Fixture(tmp_path, {"solo": {"tools": "Read, Write, Bash"}})
        self.job = job("sh write.sh")
        (self.fleet.workspace / "write.sh").write_text(
            "touch began; until [ -e go ]; do sleep 0.05; done; echo last >out; touch written\n"
            "exec sleep 600"
        )
        self.out = self.fleet.workspace / "out"

    def write(self, terminal):
        def on_mirror(name):
            return [*Path(mirrors.home(read_settings())).glob(f"*{self.fleet.workspace}/{name}")]

        terminal.until(lambda: on_mirror("began"))
        on_mirror("began")[0].with_name("go").touch()
        terminal.until(lambda: on_mirror("written"))
        assert not self.out.exists()


def hang_up(terminal):
    """The terminal goes, and both the kernel and the shell send SIGHUP, at any moment."""
    terminal.process.ptyproc.fileobj.close()
    while terminal.process.isalive():
        terminal.process.kill(signal.SIGHUP)
        time.sleep(0.002)


def terminate(terminal):
    terminal.process.kill(signal.SIGTERM)
    terminal.exit_code()


@pytest.mark.parametrize("end", [hang_up, terminate])
def test_a_signal_at_the_prompt_lands_the_last_writes(tmp_path, playing, end):
    playing((writing := Writing(tmp_path)).job)
    with chat(writing.fleet) as terminal:
        terminal.at_prompt("Done.")
        writing.write(terminal)
        end(terminal)
    assert writing.out.read_text() == "last\n"


@pytest.mark.parametrize("end", [hang_up, terminate])
@pytest.mark.parametrize("face", ["chat", "run"])
def test_a_signal_in_a_turn_lands_the_last_writes(tmp_path, playing, face, end):
    playing((writing := Writing(tmp_path)).job, ("Bash", {"command": "sleep 601"}))
    fleet = writing.fleet
    with (
        chat(fleet) if face == "chat" else Terminal("run", fleet.path, "go", "--model", MODEL) as (
            terminal
        )
    ):
        terminal.see("sleep 601")
        writing.write(terminal)
        end(terminal)
    assert writing.out.read_text() == "last\n"
    with open_journal() as journal:
        run = journal.runs.latest(1)[0].id
        assert remit("resume", run).returncode == 0
        assert journal.record(run).delegations["d0"].jobs[-1].how == "ended when the run paused"


def test_after_a_kill_the_user_and_the_model_learn_where_the_last_writes_are(tmp_path, playing):
    playing((writing := Writing(tmp_path)).job)
    with chat(writing.fleet) as terminal:
        terminal.at_prompt("Done.")
        writing.write(terminal)
        terminal.process.kill(signal.SIGKILL)
        terminal.exit_code()
    with open_journal() as journal:
        run = journal.runs.latest(1)[0].id
        said = remit("run", writing.fleet.path, "more", "--model", MODEL, "--continue", run).stderr
        (told,) = journal.record(journal.runs.latest(1)[0].id).delegations["d0"].jobs
        (folder,) = (journal.settings.home / "unlanded" / run).iterdir()
        kept = Path(f"{folder}{writing.fleet.workspace}")
        assert f"Those versions are in {kept}," in said
        assert told.lost and told.how.endswith(f"can take them from {folder}")
        assert (kept / "out").read_text() == "last\n" and not writing.out.exists()
        prune(journal, 0)
        assert kept.exists()
        prune(journal, 0, force=True)
        assert not folder.exists()
