import inspect
import itertools
import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from support.desk import SCRIPTS, Desk
from support.evals import evaluated
from support.files import agent_file, write_tree
from support.fleets import Fixture
from support.repositories import contents

import remit.testing
from remit.core.errors import RemitError
from remit.testing import EvalFleet, EvalRun, ScriptedModel, call, scratch
from remit.testing.fleets import EvalSetting

WRITE = call("Write", file_path="a.txt", content="new")


def surface(kind):
    """Each public name, with its parameters. One that can only be passed by position is `_`."""

    def written(parameter):
        marks = {parameter.POSITIONAL_ONLY: "_", parameter.VAR_POSITIONAL: "*"}
        return marks.get(parameter.kind, parameter.name) + "=" * (
            parameter.default is not parameter.empty
        )

    def parameters(member):
        return " ".join(map(written, list(inspect.signature(member).parameters.values())[1:]))

    members = (pair for pair in inspect.getmembers(kind) if not pair[0].startswith("_"))
    return {name: parameters(member) if callable(member) else None for name, member in members}


def test_the_public_surface_is_pinned():
    assert remit.testing.__all__ == ["EvalFleet", "EvalRun", "ScriptedModel", "call"]
    assert surface(EvalFleet) == {
        "workspace": None,
        "write": "_",
        "run": "task model= agent= tools= real= workspace=",
        "replay": "_ tools= real= workspace=",
        "repeat": "_ times at_least=",
    }
    assert surface(EvalRun) == {
        **dict.fromkeys(["status", "output", "error"]),
        "agent": "_",
        "calls": "_=",
        "approve": "_=",
        "reject": "_= reason=",
        "save": "_",
        "assert_succeeded": "",
        "assert_waiting": "_=",
        "assert_called": "_ times=",
        "assert_not_called": "_",
        "assert_attempted": "_ times=",
        "assert_not_attempted": "_",
        "assert_denied": "_ times=",
        "assert_never_offered": "_ *",
        "assert_unreachable": "_ *",
        "assert_order": "_ _ *",
        "assert_parallel": "_ *",
        "assert_most_calls": "_ _=",
        "assert_delegated_to": "_ brief= times=",
        "assert_effects_within": "*",
        "assert_output": "_",
    }


def test_the_plugin_is_registered_and_imports_nothing_else_of_remit():
    [point] = entry_points(group="pytest11", name="remit")
    code = f"import sys, {point.value}; print(*(m for m in sys.modules if m.startswith('remit')))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == ["remit", "remit.testing", "remit.testing.plugin"]


def test_the_fleet_is_found_above_the_file(tmp_path):
    desk = Desk(tmp_path)
    for file in ("evals/test_a.py", "evals/deep/test_a.py", "tests/test_a.py"):
        assert EvalSetting.of(desk.path / file, None, []).fleet.path == desk.path
    with pytest.raises(RemitError, match="no fleet above"):
        EvalSetting.of(tmp_path / "test_a.py", None, [])


def test_an_eval_leaves_the_workspace_and_the_journal_alone(tmp_path, remit_home):
    real = Fixture(tmp_path, {"lead": {"tools": "Write"}}, workspace={"a.txt": "old", "b.txt": "b"})
    before = contents(tmp_path)
    with evaluated(real.path) as fleet:
        fleet.run("Go.", model=ScriptedModel(lead=[WRITE, "Done."]))
        copy = fleet.workspace
        assert {f.name: f.read_text() for f in copy.iterdir()} == {"a.txt": "new", "b.txt": "b"}
        with pytest.raises(RemitError, match="outside the scratch"):
            fleet.write({str(real.workspace / "a.txt"): "new"})
    assert contents(tmp_path) == before
    assert not copy.exists()
    assert not remit_home.exists()


def test_an_eval_may_ask_for_a_real_folder(tmp_path):
    desk = Desk(tmp_path)
    with evaluated(desk.path) as fleet:
        model = ScriptedModel(lead=[call("stamp", text="a"), "Done."])
        fleet.run("Go.", model=model, workspace=desk.workspace)
    assert desk.effects == ["stamp a"]


def test_a_nested_fleet_works_on_a_copy_in_which_its_rules_still_bind(tmp_path):
    inner = {
        "remit.toml": 'workspace = "data"\ndeny = ["Write(data/locked/**)"]',
        "agents/clerk.md": agent_file(tools="Write"),
        "data/a.txt": "old",
    }
    write_tree(tmp_path / "inner", inner)
    outer = Fixture(tmp_path, {"lead": {"tools": "Agent(in)"}}, toml='[fleets]\nin = "../inner"')
    locked = call("Write", file_path="locked/a.txt", content="new")
    scripts = {"lead": [call("in", brief="Write."), "Done."], "in": [[WRITE, locked], "Done."]}
    with evaluated(outer.path) as fleet:
        run = fleet.run("Go.", model=ScriptedModel(scripts))
    assert [each.status for each in run.calls("Write")] == ["done", "denied"]
    assert (tmp_path / "inner/data/a.txt").read_text() == "old"


def test_a_huge_workspace_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MOST_ENTRIES", 2)
    desk = Desk(tmp_path, workspace=dict.fromkeys("abc", ""))
    with evaluated(desk.path) as fleet, pytest.raises(RemitError, match="too large"):
        fleet.run("Go.", model=ScriptedModel(SCRIPTS))


def test_a_send_never_runs_by_accident(tmp_path):
    with evaluated(Desk(tmp_path).path) as fleet:
        log = fleet.workspace / "effects.log"
        run = fleet.run("Go.", model=ScriptedModel(SCRIPTS))
        with pytest.raises(RemitError, match="poster called post, which can send"):
            run.approve()
        assert "post" not in log.read_text()
        fleet.run("Go.", model=ScriptedModel(SCRIPTS), real=["post"]).approve()
        assert "post hello" in log.read_text()


def test_an_eval_plays_a_listed_approver(tmp_path):
    toml = '[approvers]\npost = ["group:support"]\n"*" = ["*@example.com"]'
    with evaluated(Desk(tmp_path, toml=toml).path) as fleet:
        run = fleet.run("Go.", model=ScriptedModel(SCRIPTS), real=["post"])
        run.approve()
        run.assert_called("post")


def test_a_write_outside_the_workspace_never_runs_by_accident(tmp_path):
    target = tmp_path / "notes" / "a.txt"
    real = Fixture(tmp_path, {"lead": {"tools": f"Write(/{target.parent}/**)"}})
    model = ScriptedModel(lead=[call("Write", file_path=str(target), content="new"), "Done."])
    with evaluated(real.path) as fleet, pytest.raises(RemitError, match="outside the workspace"):
        fleet.run("Go.", model=model)
    assert not target.exists()


def test_a_replaced_body_stays_behind_the_gate(tmp_path):
    posted = []
    posts = [call("post", body="a"), call("post", body="b")]
    with evaluated(Desk(tmp_path).path) as fleet:
        tools = {"post": lambda body: posted.append(body) or {"id": 1}}
        model = ScriptedModel(poster=[posts, "Done."])
        run = fleet.run("Go.", model=model, agent="poster", tools=tools)
        assert (run.status, posted) == ("waiting", [])
        run.approve(posts[1])
        assert (run.status, posted) == ("waiting", ["b"])
        run.reject(reason="Rude.")
    assert (run.status, posted) == ("done", ["b"])
    assert [c.result for c in run.calls()] == ["a person rejected this call: Rude.", '{"id":1}']


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": {"stmp": "ok"}}, "did you mean 'stamp'"),
        ({"real": ["pots"]}, "did you mean 'post'"),
        ({"agent": "postr"}, "did you mean 'poster'"),
        ({"model": ScriptedModel(postr=[])}, "did you mean 'poster'"),
        ({"model": "ollama:any"}, "pass --model ollama:any"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(tmp_path, options, message):
    with evaluated(Desk(tmp_path).path) as fleet, pytest.raises(RemitError, match=message):
        fleet.run("Go.", **options)


def test_repeat_gives_each_trial_a_fresh_fleet_and_measures_the_rate(tmp_path):
    answers = itertools.cycle(["Yes.", "Yes.", "No.", "Yes."])

    def trial(fleet):
        model = ScriptedModel(lead=[call("stamp", text="a"), next(answers)])
        fleet.run("Go.", model=model).assert_output("Yes.")
        assert (fleet.workspace / "effects.log").read_text() == "stamp a\n"

    with evaluated(Desk(tmp_path).path) as fleet:
        assert fleet.repeat(trial, times=4, at_least=0.75) == 0.75
        with pytest.raises(AssertionError, match=r"(?s)3 of 4 passed.*it is 'No\.'"):
            fleet.repeat(trial, times=4)
        with pytest.raises(RemitError, match="at_least"):
            fleet.repeat(trial, times=4, at_least=75)


def test_a_trial_that_found_nothing_or_never_ran_is_no_pass(tmp_path):
    async def unawaited(fleet):
        raise AssertionError

    with evaluated(Desk(tmp_path).path) as fleet:
        for trial in (lambda _: False, lambda _: [], lambda _: pytest.fail("no")):
            assert fleet.repeat(trial, times=1, at_least=0) == 0
        with pytest.raises(RemitError, match="plain function"):
            fleet.repeat(unawaited, times=1)
