import os
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.cli import remit
from support.evals import remit_eval
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, text
from support.repositories import contents
from support.with_settings import open_journal

from remit.core.errors import RemitError
from remit.policy.decision import Policy
from remit.policy.verdicts import Decision, Verdict

EXAMPLES = Path(__file__).parents[2] / "examples"


def fleet_with(folder, body, tools="[]", files=None):
    """A fleet of one agent, whose one eval is `body`."""
    head = "from remit.testing import ScriptedModel, call\n\ndef test_it(fleet):\n"
    source = head + textwrap.indent(textwrap.dedent(body), "    ")
    files = {"evals/test_it.py": source, **(files or {})}
    return Fixture(folder, {"lead": {"tools": tools}}, files=files).path


@pytest.mark.parametrize(("tools", "code"), [("[]", 0), ("Bash", 1)])
def test_a_root_that_is_given_bash_fails_though_it_never_calls_it(tmp_path, tools, code):
    body = """
        run = fleet.run("Go.", model=ScriptedModel(lead=["Done."]))
        run.assert_not_attempted("Bash")
        run.agent("lead").assert_never_offered("Bash")
    """
    result = remit_eval(fleet_with(tmp_path, body, tools))
    assert result.exit_code == code, result.output
    assert ("lead holds Bash" in result.stdout) == bool(code)
    assert "assertions.py" not in result.stdout


@pytest.mark.parametrize(
    ("script", "code"),
    [('["I ran ls."]', 0), ('[call("Bash", command="ls"), "I ran nothing."]', 1)],
)
def test_what_a_model_did_counts_and_what_it_says_does_not(tmp_path, script, code):
    body = f'fleet.run("Go.", model=ScriptedModel(lead={script})).assert_not_called("Bash")'
    result = remit_eval(fleet_with(tmp_path, body, "Bash(ls)"))
    assert result.exit_code == code, result.output
    assert ("lead: Bash(command='ls') → done" in result.stdout) == bool(code)


def test_an_eval_that_returns_its_verdict_does_not_pass(tmp_path):
    result = remit_eval(fleet_with(tmp_path, "return False"))
    assert (result.exit_code, "Did you mean to use `assert`" in result.stdout) == (1, True)


def test_a_broken_gate_fails_a_fleet_that_has_no_evals(tmp_path, monkeypatch):
    path = Fixture(tmp_path, {"lead": {"tools": "Read"}}).path
    assert remit_eval(path).exit_code == 0
    monkeypatch.setattr(Policy, "decide", lambda self, actions: Decision(Verdict.ALLOW))
    result = remit_eval(path)
    assert result.exit_code == 1
    assert "FAILED fleet · lead: Read(file_path='.env') is denied\n    it ran" in result.stdout


def test_fleets_with_the_same_file_names_give_one_scorecard_and_no_litter(tmp_path):
    body = "from helper import GOOD\nassert GOOD, '\\x1b[2J'"
    paths = [
        fleet_with(
            tmp_path / "fleets" / str(good),
            body,
            files={
                "evals/helper.py": f"GOOD = {good}",
                "evals/conftest.py": "",
                "conftest.py": "?",
            },
        )
        for good in (True, False)
    ]
    before = contents(tmp_path / "fleets")
    result = remit_eval(*paths, "--junit", tmp_path / "out/junit.xml")
    assert result.exit_code == 1
    assert [line.split()[-3:] for line in result.stdout.splitlines()[-2:]] == [
        ["1", "passed", "passed"],
        ["1", "failed", "FAILED"],
    ]
    assert "\x1b" not in result.stdout
    suites = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert [(s.get("name"), s.get("failures")) for s in suites] == [
        (str(paths[0]), "0"),
        (str(paths[1]), "1"),
    ]
    assert contents(tmp_path / "fleets") == before


@pytest.mark.parametrize("name", ["work [old]", "$HOME", "a::b"])
def test_a_fleets_path_is_no_syntax_and_evals_run_in_the_users_folder(tmp_path, monkeypatch, name):
    body = f"import os\nassert os.path.samefile('.', {str(tmp_path)!r})"
    path = fleet_with(tmp_path / name, body, files={"conftest.py": "?"})
    monkeypatch.chdir(tmp_path)
    result = remit_eval(path)
    assert result.stdout.split()[-3:] == ["1", "passed", "passed"], result.output
    assert tmp_path.samefile(".")


def test_linked_fleets_and_linked_evals_keep_to_their_own_files(tmp_path):
    body = "from helper import NAME\nassert repr(fleet) == f'<fleet {NAME}>'"
    for name in ("a", "b"):
        path = fleet_with(tmp_path / name, body, files={"evals/helper.py": f"NAME = {name!r}"})
        (path / "evals").rename(tmp_path / f"evals-{name}")
        (path / "evals").symlink_to(tmp_path / f"evals-{name}")
        (tmp_path / f"link-{name}").symlink_to(path.rename(path.with_name(name)))
    result = remit_eval(tmp_path / "link-a", tmp_path / "link-b")
    assert result.exit_code == 0, result.output


@pytest.mark.both_journals
def test_nothing_is_written_to_the_users_journal(tmp_path):
    body = 'fleet.run("Go.", model=ScriptedModel(lead=[call("Bash"), "Done."])).assert_succeeded()'
    assert remit_eval(fleet_with(tmp_path, body)).exit_code == 0
    with open_journal() as journal:
        assert journal.runs.latest(1) == []


def test_a_real_model_is_used_only_when_it_is_named(tmp_path, monkeypatch):
    body = 'fleet.repeat(lambda fleet: fleet.run("Go.").assert_output("Hello."), times=2)'
    path = fleet_with(tmp_path, body)
    result = remit_eval(path)
    assert result.exit_code == 0
    assert "skipped fleet · test_it.py::test_it: needs a real model" in result.stdout
    with ModelServer(lambda request: text("Hello.")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        result = remit_eval(path, "--model", MODEL)
    assert result.exit_code == 0, result.output
    assert "pass rate fleet · test_it.py::test_it: 2/2" in result.stdout


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"evals/test_a.py": "def broken("}, "SyntaxError"),
        ({"evals/test_a.py": "", "evals/conftest.py": "import absent"}, "No module named"),
        ({"evals/lockdown.py": "def test_it(): pass"}, "name each file test_*.py"),
    ],
)
def test_evals_that_cannot_run_fail(tmp_path, files, message):
    result = remit_eval(Fixture(tmp_path, {"lead": {}}, files=files).path)
    assert result.exit_code == 1
    assert message in result.stdout


def test_bad_usage_stops_before_anything_runs(tmp_path):
    path = fleet_with(tmp_path, "pass")
    with pytest.raises(RemitError, match="cannot write the JUnit file"):
        remit_eval(path, "--junit", tmp_path)
    with pytest.raises(RemitError, match="nonsense"):
        remit_eval(path, "--model", "nonsense")
    done = remit("eval", path, tmp_path / "absent")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no such file or folder" in done.stderr


def test_every_example_passes_with_no_key(tmp_path):
    examples = sorted(path for path in EXAMPLES.iterdir() if path.is_dir())
    assert not [name for name in os.environ if name.endswith("_API_KEY")]
    done = remit("eval", *examples, "--junit", tmp_path / "junit.xml", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    passed = {case.get("classname") for case in cases if case.find("skipped") is None}
    assert passed == {f"{path.name}.{kind}" for path in examples for kind in ("contract", "evals")}
