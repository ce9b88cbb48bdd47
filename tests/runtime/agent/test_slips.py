"""Replies that cannot be used, calls that keep failing, and runs that stop to be resumed."""

import pytest
from support.files import agent_file
from support.fleets import Fixture

from remit.core.messages import Reply
from remit.models.model import ModelError
from remit.models.scripted import call

LOOK = call("Glob", pattern="*")
MISSING = call("Read", file_path="missing.txt")
DELEGATE = [call("child", brief="Go."), lambda request: request.messages[-1].text]
CUT = Reply("The answer is", stop="cut_off")
SLIPS = [
    "",
    " \n",
    CUT,
    '<tool_call>\n{"name": "Read", "arguments": {"file_path": "a"}}\n</tool_call>',
    "I will look.\n<function=Read>\n<parameter=file_path>a</parameter>\n</function>",
    '[TOOL_CALLS][{"name": "Read", "arguments": {}}]',
    '{"name": "Read", "parameters": {"file_path": "a"}}',
    'Next:\n```json\n{"tool": "Glob", "arguments": {"pattern": "*"}}\n```',
    'Call: Read {"file_path": "a"}',
]


def team(tmp_path, **keys):
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "Read, Glob", **keys}}
    return Fixture(tmp_path, agents)


@pytest.mark.parametrize("slip", SLIPS)
def test_a_reply_that_is_no_answer_goes_back(tmp_path, slip):
    fleet = team(tmp_path)
    assert fleet.run({"lead": DELEGATE, "child": [slip, "found"]}).output == "found"
    assert fleet.requests("child")[1].messages[-1].objection
    assert fleet.calls("child") == []


@pytest.mark.parametrize(
    "answer",
    [
        '{"name": "Read", "kind": "tool"}',
        '{"name": "Unknown", "arguments": {}}',
        'It writes\n<tool_call>{"name": "Read"}</tool_call>\nwhich the parser misses.',
    ],
)
def test_an_answer_that_only_looks_like_a_call_stands(tmp_path, answer):
    assert team(tmp_path).run({"lead": DELEGATE, "child": [answer]}).output == answer


def test_an_answer_that_fits_its_schema_stands(tmp_path):
    answer = {"name": "Read", "arguments": {}}
    fleet = team(tmp_path, output="{type: object}")
    assert fleet.run({"child": [answer]}, agent="child").output == answer


def test_a_child_that_stays_empty_fails_and_its_parent_is_told(tmp_path):
    outcome = team(tmp_path).run({"lead": DELEGATE, "child": lambda _: ""})
    assert outcome.output == "failed: child failed: its reply was empty, 3 times in a row"


def test_only_slips_in_a_row_count(tmp_path):
    child = ["", "", LOOK, "", "", "found"]
    assert team(tmp_path).run({"lead": DELEGATE, "child": child}).output == "found"


@pytest.mark.parametrize(("agent", "slip"), [("lead", CUT), ("child", CUT), ("child", "")])
def test_a_slip_that_stays_stops_the_run_and_a_resume_carries_on(tmp_path, agent, slip):
    fleet = team(tmp_path)
    outcome = fleet.run({"lead": DELEGATE, "child": [slip] * 4 + ["found"]}, agent=agent)
    assert outcome.status == "failed" and "3 times in a row; resume" in outcome.error
    assert fleet.resume().output == "found"


def test_a_root_whose_model_refuses_keeps_its_work_for_another_model(tmp_path):
    fleet = team(tmp_path)
    outcome = fleet.run({"child": [LOOK, Reply(stop="refusal"), "found"]}, agent="child")
    assert outcome.status == "failed" and "the model refused; resume" in outcome.error
    assert (fleet.resume().output, fleet.calls()) == ("found", [("Glob", "done")])


def test_an_outage_below_stops_the_run_and_a_resume_carries_on(tmp_path):
    outages = [ModelError("the server is down")]

    def child(request):
        if outages:
            raise outages.pop()
        return "found"

    fleet = team(tmp_path)
    outcome = fleet.run({"lead": DELEGATE, "child": child})
    assert (outcome.status, outcome.error) == ("failed", "the server is down")
    assert (fleet.resume().output, fleet.outcome.failed_delegations) == ("found", 0)
    assert len(fleet.requests("lead")) == 2


@pytest.mark.parametrize("agent", ["lead", "child"])
def test_an_agent_is_warned_of_its_last_turn_and_carries_on_once_it_has_more(tmp_path, agent):
    fleet = team(tmp_path, maxTurns=2)
    outcome = fleet.run({"lead": DELEGATE, "child": [LOOK, LOOK, "found"]}, agent=agent)
    assert "child used all of its 2 turns; raise maxTurns in " in outcome.error
    (fleet.path / "agents/child.md").write_text(agent_file(tools="Read, Glob", maxTurns=9))
    assert fleet.resume().output == "found"
    told = [
        "last turn" in " ".join(m.shown for m in r.messages if not isinstance(m, Reply))
        for r in fleet.requests("child")
    ]
    assert told == [False, True, False]
    assert [request.may_call for request in fleet.requests("child")] == [True, False, True]


@pytest.mark.parametrize("calls", [[MISSING], [MISSING, call("Bash", command="ls")]])
def test_a_failing_call_that_is_repeated_is_pointed_out_and_then_stopped(tmp_path, calls):
    fleet = team(tmp_path)
    outcome = fleet.run({"lead": DELEGATE, "child": calls * 20})
    assert outcome.output.endswith("it made the same failing call of Read 5 times")
    assert len(fleet.requests("child")) == 4 * len(calls) + 1
    notes = [m.note for m in fleet.requests("child")[-1].messages if getattr(m, "ref", None)]
    assert ["same result" in note for note in notes[:: len(calls)]] == [False, False, True, True]


def test_a_failing_call_may_be_repeated_between_new_looks(tmp_path):
    child = [each for n in range(6) for each in (MISSING, call("Glob", pattern=f"{n}*"))]
    assert team(tmp_path).run({"lead": DELEGATE, "child": [*child, "found"]}).output == "found"


READ = call("Read", file_path="a.txt")
FAILS = call("Bash", command="echo 1 failed in 0.$RANDOM; exit 1")


def coder(tmp_path):
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "Read, Glob, Write, Bash"}}
    return Fixture(tmp_path, agents, workspace={"a.txt": "x"})


@pytest.mark.parametrize("calls", [[READ], [READ, LOOK], [FAILS]])
def test_the_same_look_or_failing_command_is_pointed_out_and_then_stopped(tmp_path, calls):
    fleet = coder(tmp_path)
    outcome = fleet.run({"lead": DELEGATE, "child": calls * 20})
    reason = outcome.output.splitlines()[0]
    assert reason.endswith(f"it made the same call of {calls[0].tool} 5 times")
    assert "same result" in fleet.requests("child")[-1].messages[-1].note


@pytest.mark.parametrize(
    "turn",
    [
        lambda n: [call("Write", file_path=f"{n}.txt", content="x"), READ],
        lambda n: [call("Bash", command="sleep 0; exit 1")],
    ],
)
def test_changing_files_or_waiting_is_no_loop(tmp_path, turn):
    child = [*map(turn, range(6)), "found"]
    assert coder(tmp_path).run({"lead": DELEGATE, "child": child}).output == "found"


def test_a_root_that_was_stopped_for_repeating_can_be_resumed(tmp_path):
    fleet = team(tmp_path)
    assert fleet.run({"child": [MISSING] * 6 + ["found"]}, agent="child").status == "failed"
    assert fleet.resume().output == "found"
