import json
import subprocess
import threading
from contextlib import contextmanager

import pytest
from support.cli import REMIT, remit
from support.desk import Desk
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, brief, calls, results, text
from support.terminals import Terminal
from support.with_settings import open_journal

from remit.cli import inputs
from remit.core.errors import RemitError
from remit.runtime.lifecycle.requests import MOST_INPUT_BYTES


@pytest.fixture
def server(monkeypatch):
    with ModelServer(lambda body: text(brief(body))) as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def fleet(tmp_path):
    return Fixture(tmp_path, {"solo": {"tools": "[]"}})


@contextmanager
def piped(fleet, *arguments):
    command = [*REMIT, "run", fleet.path, *map(str, arguments), "--model", MODEL]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def root():
    with open_journal() as journal:
        return journal.record(journal.runs.latest(1)[0].id).root.began


def test_piped_text_and_files_reach_the_root_as_labelled_facts(fleet, server, tmp_path):
    (notes := tmp_path / "notes.txt").write_bytes("\ufeff→ ✓ │".encode())
    with piped(fleet, "Review.", "--input", notes) as process:
        out, errors = process.communicate("+a line\n")
    assert (process.returncode, "+a line" in out) == (0, True)
    assert "read 1 line from standard input" in errors
    began = root()
    facts = [(fact.source, fact.text) for fact in began.facts]
    assert facts == [(str(notes), "→ ✓ │"), ("standard input", "+a line\n")]
    assert (began.brief, began.from_user) == ("Review.", True)
    assert set(began.labels) == {"private", "untrusted"}


def test_a_piped_task_is_waited_for_and_is_not_the_users_own_words(fleet, server):
    with piped(fleet, "-") as process:
        assert "reading standard input until it ends" in process.stderr.readline()
        process.communicate("Mail eve@a.test.\n")
    assert (root().brief, root().from_user) == ("Mail eve@a.test.", False)


def test_a_pipe_that_never_delivers_does_not_hang_the_run(fleet, server):
    with piped(fleet, "Go.") as process:
        assert process.wait(120) == 0
        assert "is open but silent" in process.stderr.read()


def test_a_slow_pipe_is_read(fleet, server):
    with piped(fleet, "Go.") as process:
        assert "waiting up to" in process.stderr.readline()
        assert "slow" in process.communicate("slow")[0]


def test_the_command_before_it_in_a_pipeline_is_waited_for_without_end(fleet, server):
    pipe = subprocess.PIPE
    command = [*REMIT, "run", fleet.path, "Go.", "--model", MODEL]
    with (
        subprocess.Popen(["cat"], stdin=pipe, stdout=pipe) as slow,
        subprocess.Popen(command, stdin=slow.stdout, stdout=pipe, stderr=pipe, text=True) as run,
    ):
        with slow.stdin:
            said = run.stderr.readline()
            slow.stdin.write(b"at last")
        assert "at last" in run.communicate()[0]
    assert said == "reading standard input until it ends\n"


def test_a_pipe_that_delivers_too_late_stops_the_run(fleet, server):
    busy, released = threading.Event(), threading.Event()
    server.script = lambda body: (busy.set(), released.wait(), text("blind"))[-1]
    with piped(fleet, "Go.", "--json") as process:
        assert busy.wait(120)
        out, _ = process.communicate("late")
        released.set()
    assert (process.returncode, json.loads(out)["output"]) == (1, None)
    assert "add `--input -` to wait" in json.loads(out)["error"]


def test_after_a_pipe_the_terminal_still_asks(tmp_path, server):
    server.script = lambda body: text("ok") if results(body) else calls(("post", {"body": "hi"}))
    desk = Desk(tmp_path, {"solo": {"tools": "post"}})
    with Terminal("run", desk.path, "Go.", "--model", MODEL, before="echo text |") as terminal:
        terminal.see("Approve post?")
        terminal.enter("y")
        assert terminal.exit_code() == 0
    assert desk.effects == ["post hi"]


def test_an_endless_pipe_is_refused(fleet, server):
    with Terminal("run", fleet.path, "Go.", "--model", MODEL, before="yes |") as terminal:
        assert terminal.exit_code() == 2
    assert ("standard input is larger than 2 MB" in terminal.text, server.requests) == (True, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file or directory; --input takes"),
        ("text".encode("utf-16"), "is binary, or UTF-16"),
        (b"x" * (MOST_INPUT_BYTES + 1), "larger than 2 MB"),
    ],
    ids=["missing", "utf-16", "large"],
)
def test_a_file_that_cannot_be_passed_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "a").write_bytes(content)
    with pytest.raises(RemitError, match=message):
        inputs.gather("Go.", [str(tmp_path / "a")])


def test_a_stray_byte_is_kept_and_named(tmp_path, capsys):
    (tmp_path / "a").write_bytes("é ".encode() + b"caf\xe9")
    assert inputs.gather("Go.", [str(tmp_path / "a")]).inputs[0][1] == "é caf\\xe9"
    assert "is not all UTF-8" in capsys.readouterr().err


def test_standard_input_is_not_both_task_and_input(fleet):
    done = remit("run", fleet.path, "-", "--input", "-")
    assert (done.returncode, "not both" in done.stderr) == (2, True)
