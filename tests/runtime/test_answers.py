import json

import pytest
from support.fleets import Fixture

from remit.core.errors import RemitError
from remit.core.messages import Call, Prompt, Reply
from remit.models.scripted import call

PATHS = "{type: array, items: {type: string, grounded: true}}"
FILES = {"net/main.tf": "10.0.0.0/16", "app/main.tf": "none"}
GREP = call("Grep", pattern="10.0.0.0/16")


def finder(tmp_path, **keys):
    agents = {"solo": {"tools": "Grep, Read", "output": PATHS, **keys}}
    return Fixture(tmp_path, agents, workspace=FILES)


def objections(fleet, agent):
    messages = fleet.requests(agent)[-1].messages
    return [m.text for m in messages if isinstance(m, Prompt) and m.objection]


@pytest.mark.parametrize(
    "answer",
    ['["net/main.tf"]', '```json\n["net/main.tf"]\n```', 'Here:\n```\n["net/main.tf"]```\nBye.'],
)
def test_an_answer_is_json_fenced_or_not(tmp_path, answer):
    assert finder(tmp_path).run({"solo": [GREP, answer]}).output == ["net/main.tf"]


def test_a_bad_answer_goes_back_with_the_reason_twice_at_most(tmp_path):
    fleet = finder(tmp_path)
    outcome = fleet.run({"solo": ["prose", "[1]", "[NaN]", "[]"]})
    assert (outcome.status, outcome.output, len(fleet.model.requests)) == ("failed", None, 3)
    first, second = objections(fleet, "solo")
    assert "it is not JSON" in first
    assert '0: 1 is not of type "string"' in second


@pytest.mark.parametrize("invented", ["app/main.tf", "main.tf", "net/main", "et/main.tf", ""])
def test_a_grounded_string_must_stand_whole_in_evidence(tmp_path, invented):
    fleet = finder(tmp_path)
    outcome = fleet.run({"solo": [GREP, [invented], ["net/main.tf"]]})
    assert outcome.output == ["net/main.tf"]
    assert f"'{invented}' is in no tool's result" in objections(fleet, "solo")[0]


def test_denials_failures_and_the_models_own_words_are_not_evidence(tmp_path):
    fleet = finder(tmp_path, disallowedTools="Read(made/**)")
    tries = [
        call("Read", file_path="made/up.tf"),
        call("Grep", pattern="made/up.tf"),
        call("made/up.tf"),
    ]
    outcome = fleet.run({"solo": [tries, *[["made/up.tf"]] * 3]}, task="Is it in made/up.tf ?")
    assert outcome.status == "failed"


def test_evidence_comes_up_from_below_but_a_childs_words_do_not(tmp_path):
    agents = {"lead": {"tools": "Agent(child)", "output": PATHS}, "child": {"tools": "Grep"}}
    fleet = Fixture(tmp_path, agents, workspace=FILES)
    outcome = fleet.run(
        {
            "lead": [call("child", brief="Go."), ["made/up.tf"], ["net/main.tf"]],
            "child": [GREP, "It is in made/up.tf"],
        }
    )
    assert (outcome.output, len(objections(fleet, "lead"))) == (["net/main.tf"], 1)


def test_facts_reach_a_child_verbatim_and_are_its_evidence(tmp_path):
    agents = {
        "lead": {"tools": "Grep, Agent(talker, judge)"},
        "talker": {"tools": "[]"},
        "judge": {"tools": "[]", "output": PATHS},
    }
    fleet = Fixture(tmp_path, agents, workspace=FILES)
    fleet.run(
        {
            "lead": [
                [GREP, call("talker", brief="Go.")],
                call("judge", brief="Judge.", facts=["c9"]),
                call("judge", brief="Judge.", facts=["c1", "c2"]),
                "ok",
            ],
            "talker": ["made/up.tf"],
            "judge": [["made/up.tf"], ["net/main.tf"]],
        }
    )
    found, _, refused, judged = fleet.results("lead")
    assert "you have no result 'c9'" in refused
    assert judged == '["net/main.tf"]'
    opening = fleet.requests("judge")[0].messages[0].text
    assert found in opening
    assert "made/up.tf" in opening
    assert fleet.offered("judge") == set()


def test_a_brief_must_fit_the_childs_input(tmp_path):
    schema = "{type: object, required: [cidr], properties: {cidr: {type: string, grounded: true}}}"
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "[]", "input": schema}}
    fleet = Fixture(tmp_path, agents)
    briefs = [
        "look",
        {},
        {"cidr": "10.9.0.0/16"},
        {"cidr": "10.0.0.0/16"},
        '{"cidr":"10.0.0.0/16"}',
    ]
    scripts = {"lead": [[call("child", brief=brief) for brief in briefs], "ok"], "child": ["ok"]}
    fleet.run(scripts, task="Who uses 10.0.0.0/16?")
    assert [status for _, status in fleet.calls()] == ["failed"] * 3 + ["done"] * 2
    with pytest.raises(RemitError, match="the task does not fit the input of child"):
        fleet.run(scripts, task="look", agent="child")


def test_a_root_cannot_answer_from_memory(tmp_path):
    agents = {"lead": {"tools": "Agent(child)", "minDelegations": 1}, "child": {"tools": "[]"}}
    fleet = Fixture(tmp_path, agents)
    assert fleet.run({"lead": ["I know"] * 4}).status == "failed"
    assert [request.may_answer for request in fleet.model.requests] == [False] * 3
    ask = call("child", brief="Go.")
    assert fleet.run({"lead": [ask, "a", "b", "c"], "child": []}).status == "failed"
    assert fleet.run({"lead": ["I know", ask, "I asked"], "child": ["ok"]}).output == "I asked"


def test_a_failed_child_gives_its_parent_the_reason_and_its_last_answer(tmp_path):
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "Glob"}}
    fleet = Fixture(tmp_path, agents)
    busy = Reply("still looking", (call("Glob", pattern="*"),))
    child = [busy, Reply(stop="refusal")]
    outcome = fleet.run({"lead": [call("child", brief="Go."), "ok"], "child": child})
    assert (outcome.status, outcome.failed_delegations) == ("done", 1)
    assert fleet.results("lead") == [
        "failed: child failed: the model refused\nIts last answer:\nstill looking"
    ]


def test_a_parent_is_told_of_changes_that_were_made_below_a_failed_child(tmp_path):
    agents = {
        "lead": {"tools": "Agent(child)"},
        "child": {"tools": "Agent(writer)"},
        "writer": {"tools": "Write"},
    }
    fleet = Fixture(tmp_path, agents)
    script = {
        "lead": [call("child", brief="Go."), "ok"],
        "child": [call("writer", brief="Go."), Reply(stop="refusal")],
        "writer": [call("Write", file_path="a", content=""), "ok"],
    }
    fleet.run(script)
    assert fleet.results("child") == ["ok"]
    assert "before it ended, it had changed files" in fleet.results("lead")[0]


@pytest.mark.parametrize(
    ("stop", "reason"), [("refusal", "refused"), ("cut_off", "cut off"), ("context_full", "fit")]
)
def test_an_unfinished_reply_fails_clearly_and_makes_no_call(tmp_path, stop, reason):
    fleet = finder(tmp_path)
    outcome = fleet.run({"solo": [Reply("[]", (GREP,), stop=stop)] * 3})
    assert (outcome.status, fleet.calls()) == ("failed", [])
    assert reason in outcome.error


def test_malformed_arguments_go_back_to_the_model(tmp_path):
    fleet = finder(tmp_path)
    bad = [Call("Grep", {}, malformed='{"pattern": '), call("Grep", pattern=1)]
    assert fleet.run({"solo": [bad, "[]"]}).status == "done"
    assert "must be a JSON object" in fleet.results("solo")[0]
    assert "bad arguments for Grep: pattern" in fleet.results("solo")[1]


def test_a_follow_up_has_the_roots_context_and_evidence(tmp_path):
    fleet = finder(tmp_path)
    scripts = {"solo": [GREP, "[]", call("Grep", pattern="none"), ["net/main.tf", "app/main.tf"]]}
    first = fleet.run(scripts, task="First?")
    second = fleet.run(scripts, task="Second?", continues=first.run)
    assert second.output == ["net/main.tf", "app/main.tf"]
    messages = fleet.model.requests[-1].messages
    assert [m.text for m in messages if isinstance(m, Prompt)] == ["First?", "Second?"]
    assert [m.ref for m in messages if hasattr(m, "ref")] == ["c1", "c2"]


def test_the_prompt_states_the_situation_and_carries_the_examples(tmp_path):
    example = [
        {
            "brief": "Q",
            "steps": [{"tool": "child", "arguments": {"brief": "B"}, "result": "R"}],
            "answer": "A",
        }
    ]
    agents = {
        "lead": {"tools": "Agent(child)", "examples": json.dumps(example)},
        "child": {"tools": "Read(src/**)"},
    }
    fleet = Fixture(tmp_path, agents)
    fleet.run({"lead": [call("child", brief="Go."), "ok"], "child": ["ok"]})
    lead, child = fleet.requests("lead")[0], fleet.requests("child")[0]
    assert "Delegating is your only way to evidence." in lead.system
    assert "limited to their scopes: Read(src/**)." in child.system
    assert [message.text for message in lead.examples[0]] == ["Q", "", "R", "A"]


@pytest.mark.parametrize("depth", [150, 970, 5000])
def test_an_answer_nested_too_deeply_goes_back(tmp_path, depth):
    fleet = Fixture(tmp_path, {"solo": {"tools": "[]", "output": "{type: array}"}})
    assert fleet.run({"solo": ["[" * depth + "]" * depth, "[1e999]", "[]"]}).output == []


def test_no_two_calls_go_back_to_the_provider_under_one_id(tmp_path):
    fleet = finder(tmp_path)
    fleet.run({"solo": [[Call("x", {}, wire_id=sent) for sent in ("c2", "", "c2")], "[]"]})
    assert len({made.call.wire_id for made in fleet.record.calls.values()}) == 3
