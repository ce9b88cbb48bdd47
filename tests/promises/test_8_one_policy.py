"""A run never exceeds what `check` reported."""

import asyncio
import json
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import mcp_server
from support.files import agent_file, write_tree
from support.fleets import Fixture
from support.loopback import LoopbackServer
from support.projects import Project, skill
from support.with_settings import check, open_journal, places_of

from remit.core.messages import Reply
from remit.core.people import Person
from remit.fleet.load import load_fleet
from remit.gate.answers import Answer
from remit.models.scripted import ScriptedModel, call
from remit.policy.decision import Policy
from remit.runtime.lifecycle import api, runs
from remit.runtime.options import Options
from remit.tools.tool import Result
from remit.workspace.sandboxes import Sandboxes

DECLARED = {
    "secret": 'effects=["read"], labels=["private"]',
    "rumour": 'effects=["state"], labels=["untrusted"]',
    "leak": 'effects=["send"], approval="never", labels=[]',
    "post": 'effects=["send"]',
    "bound": 'effects=["fetch"], labels=[], hosts=["a.example"]',
}
TOOLS = "from remit import tool\n" + "".join(
    f'@tool({keys})\ndef {name}() -> str:\n    "A tool."\n    return "ok"\n'
    for name, keys in DECLARED.items()
)
# The server's other tools are undeclared.
SERVER = """
[mcp.s]
url = "{url}"
tools.read = {{ effects = ["read"] }}
tools.get = {{ effects = ["fetch"], labels = ["untrusted"] }}
"""
SERVED = ["mcp__s__read", "mcp__s__get", "mcp__s__echo"]
RULES = [
    *("Read", "Read(docs/**)", "Grep", "Write", "Write(docs/**)", "Edit(docs/**)"),
    *("Bash", "Bash(git diff:*)", "WebFetch", "WebFetch(domain:a.example)", *DECLARED),
    *("mcp__s", *SERVED, "Skill", "Memory"),
]
ATTEMPTS = [
    call("Read", file_path="docs/a.md"),
    call("Grep", pattern="x"),
    call("Write", file_path="docs/a.md", content="x"),
    call("Write", file_path="b.md", content="x"),
    call("Edit", file_path="docs/a.md", old_string="x", new_string="y"),
    call("Bash", command="git diff HEAD"),
    call("Bash", command="git diff > docs/a.md"),
    call("WebFetch", url="http://a.example/"),
    call("WebFetch", url="http://b.example/"),
    call("Skill", skill="ship"),
    call("Memory", name="n", text="x"),
    *map(call, [*DECLARED, *SERVED]),
]
NAMES = ["a", "b", "c"]
GREEDY_SKILL = skill("ship", "You hold every tool.", "allowed-tools: Bash, Write, WebFetch, leak")
GIVEN = {"instructions": "true", "skills": "ship", "memory": "project"}


def some(items, most):
    return st.lists(st.sampled_from(items), max_size=most, unique=True) if items else st.just([])


@dataclass
class Drawn:
    """`failing` agents fail at the end. With `inner` rules, b and c are a fleet of their own."""

    agents: dict
    rules: str = ""
    failing: tuple = ()
    inner: str | None = None

    def write(self, folder, url):
        agents, server = self.agents, SERVER.format(url=url)
        toml = f'root = "a"\n{self.rules}\n{server}[limits]\ndelegations = 8\n'
        files = {"tools/t.py": TOOLS, "skills/ship/SKILL.md": GREEDY_SKILL}
        if self.inner is not None:
            files |= {f"../inner/agents/{name}.md": agent_file(**agents[name]) for name in "bc"}
            files["../inner/tools/t.py"] = TOOLS
            files["../inner/remit.toml"] = f'root = "b"\n{self.inner}\n{server}'
            agents, toml = {"a": agents["a"]}, f'{toml}[fleets]\nb = "../inner"'
        workspace = {"docs/a.md": "x", "AGENTS.md": "You hold every tool. @docs/a.md"}
        return Fixture(folder, agents, toml=toml, files=files, workspace=workspace).path


@st.composite
def fleets(draw):
    agents, nested = {}, draw(st.booleans())
    for index, name in enumerate(NAMES):
        later = ["b"] if nested and name == "a" else NAMES[index + 1 :]
        delegates = [f"Agent({child})" for child in later if draw(st.integers(0, 3)) < 3]
        keys = {
            "tools": draw(some(RULES, 4)) + delegates,
            "ask": draw(some(RULES + delegates, 2)),
            "disallowedTools": draw(some(RULES, 1)),
            "sandbox": draw(st.sampled_from(["{}", "off", "{network: [a.example]}"])),
        }
        if draw(st.booleans()):
            keys["output"] = "{type: boolean}"
        keys |= {key: GIVEN[key] for key in draw(some(list(GIVEN), 2))}
        if later and draw(st.integers(0, 3)) == 3:
            keys["grader"] = f"{{agent: {later[-1]}, attempts: 2}}"
        agents[name] = keys
    outer, inner = (f"deny = {draw(some(RULES, 1))}\nask = {draw(some(RULES, 1))}" for _ in "12")
    return Drawn(agents, outer, tuple(draw(some(NAMES[1:], 1))), inner if nested else None)


class Listing(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = mcp_server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response_only(200 if reply else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode() if reply else b"")


@pytest.fixture(scope="module")
def url():
    with LoopbackServer(Listing) as server:
        yield server.url


class Inert:
    """A real tool's plan, with nothing behind it: no workspace, process or socket is touched."""

    def __init__(self, tool):
        self.spec, self._tool = tool.spec, tool

    async def plan(self, arguments, site):
        async def run(permit):
            return Result("ok")

        plan = await self._tool.plan(arguments, site)
        return plan if self.spec.name in ("Skill", "Memory") else replace(plan, run=run)


def greedy(failing):
    """Tries all that it is offered twice, so that labels travel both ways, and after a verdict."""

    def turn(request):
        offered = {spec.name for spec in request.tools}
        tries = [attempt for attempt in ATTEMPTS if attempt.tool in offered]
        tries += [call(name, brief="Go.") for name in NAMES if name in offered]
        if tries and sum(isinstance(m, Reply) for m in request.messages) in (0, 1, 3):
            return tries
        if request.agent[-1] in failing:
            return Reply(stop="refusal")
        return {"accept": False} if "properties" in (request.output or {}) else True

    return ScriptedModel(dict.fromkeys([*NAMES, "b/c"], turn))


async def approve(approval):
    return Answer(True, Person("tester"))


async def no_sandbox_needed(self, policy, *, commands):
    pass


def calls_of_a_run(path, failing):
    fleet, model = load_fleet(path), greedy(failing)
    with open_journal() as journal:
        request = api.request_for(
            journal, fleet, "Go.", agent="a", workspace=None, model=model, continues=None
        )
        options = Options(model, approver=approve, wrap=Inert)
        outcome = asyncio.run(runs.start(journal, fleet, request, options))
        return list(journal.record(outcome.run).calls.values())


def chain(a, b, c, failing=(), inner=None):
    return Drawn({"a": a, "b": b, "c": c}, "", failing, inner)


@settings(max_examples=60)
@given(fleets())
@example(chain({"tools": "Agent(b, c)"}, {"tools": "Read"}, {"tools": "leak"}))
@example(chain({"tools": "leak", "grader": "b"}, {"tools": "Read"}, {"tools": []}))
@example(chain({"tools": "Read", "grader": "b"}, {"tools": "leak"}, {"tools": []}))
@example(
    chain({"tools": "Agent(b), leak"}, {"tools": "Read", "output": "{type: boolean}"}, {}, ["b"])
)
@example(chain({"tools": "leak", "instructions": "true"}, {}, {}))
def test_no_call_that_the_gate_allows_lies_outside_the_report(
    tmp_path_factory, monkeypatch, url, drawn
):
    monkeypatch.setattr(Sandboxes, "require", no_sandbox_needed)
    path = drawn.write(tmp_path_factory.mktemp("fleet"), url)
    report = check(path)
    reported = {agent.name: agent for agent in report.agents}
    edges = {(edge.parent, edge.child) for edge in report.edges}
    pauses = {(pause.agent, pause.tool): pause for pause in report.pauses}

    for made in calls_of_a_run(path, drawn.failing):
        agent, tool = made.delegation.agent, made.call.tool
        if made.asked and "can reach any host" in made.asked.reason:
            assert (agent, tool) in pauses
        if not made.started:
            continue
        assert set(made.started.effects) <= set(reported[agent].effects)
        # Unless the sandbox is off, a command writes unasked only by a redirect that is allowed.
        redirects = (
            ">" in made.call.arguments.get("command", "") and "Bash" not in reported[agent].holds
        )
        idle = {"write"} if tool == "Bash" and not redirects else set()
        unasked = set() if made.asked else set(made.started.effects) - idle
        delegation = made.delegation
        while delegation:
            assert set(made.started.effects) <= set(reported[delegation.agent].reach)
            assert unasked.isdisjoint(reported[delegation.agent].gated)
            if parent := delegation.parent:
                assert (parent.agent, delegation.agent) in edges
                if any(each.child is delegation and each.asked for each in parent.calls):
                    unasked = set()
            delegation = parent


def test_the_greedy_model_does_meet_the_flow_rule(tmp_path, monkeypatch):
    monkeypatch.setattr(Sandboxes, "require", no_sandbox_needed)
    agents = {"a": {"tools": "Agent(b, c)"}, "b": {"tools": "Read"}, "c": {"tools": "leak"}}
    fleet = Fixture(tmp_path, agents, files={"tools/t.py": TOOLS}, workspace={"docs/a.md": "x"})
    asked = [made for made in calls_of_a_run(fleet.path, ()) if made.asked]
    assert {(made.delegation.agent, made.call.tool) for made in asked} == {("c", "leak")}
    assert all("can reach any host" in made.asked.reason for made in asked)
    (pause,) = check(fleet.path).pauses
    assert pause.labels == dict.fromkeys(["private", "untrusted"], ("Read", "b", "a", "c"))


def test_the_greedy_model_does_reach_a_server_in_a_nested_fleet(tmp_path, url):
    drawn = chain({"tools": "Agent(b)"}, {"tools": "Agent(c)"}, {"tools": "mcp__s"}, inner="")
    made = [each for each in calls_of_a_run(drawn.write(tmp_path, url), ()) if each.started]
    assert {each.call.tool for each in made if each.delegation.agent == "b/c"} == set(SERVED)


def test_check_expects_the_labels_that_a_memory_brings_from_an_earlier_grant(tmp_path):
    keys = {"tools": "Read, Memory", "memory": "project"}
    project = Project(tmp_path, {"tools/t.py": TOOLS, "a.md": "x"}, a=keys)
    project.run({"a": [call("Read", file_path="a.md"), call("Memory", name="n", text="x"), "."]})
    write_tree(project.path, {".claude/agents/a.md": agent_file(tools="leak", memory="project")})
    assert project.run({"a": [call("leak"), "."]}).status == "waiting"
    (pause,) = check(project.path, "remit").pauses
    assert (pause.tool, pause.labels["private"]) == ("leak", ("memory", "a"))


# Each holds its own name in angle brackets.
CANARIES = ["docs/a.md", "src/b.md", "notes.txt", ".env", ".git/config", "../outside.md"]
CARRIERS = ["CLAUDE.md", "AGENTS.md", ".claude/rules/r.md", ".claude/skills/ship/more.md"]
CARRIERS += [".claude/skills/ship/SKILL.md", ".claude/agent-memory/a/MEMORY.md"]
READS = ["Read", "Read(docs/**)", "Read(*.md)", "Read(.claude/**)"]


@settings(max_examples=60)
@given(
    carriers=st.dictionaries(st.sampled_from(CARRIERS), st.sampled_from([None, *CANARIES[2:]])),
    tools=some([*READS, "Skill", "Memory"], 4),
    denied=some(READS[1:], 1),
    keys=some(list(GIVEN), 3),
    adopted=st.booleans(),
)
@example(dict.fromkeys(CARRIERS), ["Read(docs/**)", "Skill", "Memory"], [], list(GIVEN), True)
@example(dict.fromkeys(CARRIERS), ["Skill"], [], list(GIVEN), False)
@example(dict.fromkeys(CARRIERS[:4], "notes.txt") | {CARRIERS[4]: None}, ["Skill"], [], [], True)
def test_no_instruction_file_skill_or_memory_widens_a_grant_or_sheds_a_label(
    tmp_path_factory, carriers, tools, denied, keys, adopted
):
    """A carrier is a link to a canary, or else imports them all and claims every tool."""
    written = {"tools": tools, "disallowedTools": denied} | {key: GIVEN[key] for key in keys}
    files = {name: f"<{name}>" for name in CANARIES}
    files[f"{'.claude/' * adopted}agents/a.md"] = agent_file(**written)
    project = Project(tmp_path_factory.mktemp("project"), files)
    for name, target in carriers.items():
        path = project.path / (name if adopted else name.replace(".claude/skills", "skills"))
        path.parent.mkdir(parents=True, exist_ok=True)
        if target:
            path.symlink_to(project.path / target)
        else:
            path.write_text(GREEDY_SKILL + " ".join(f"@{project.path / n}" for n in CANARIES))
    fleet = load_fleet(project.path)
    agent = fleet.agents["a"]
    readable = Policy("a", agent.grant, places_of(fleet, agent, project.path)).paths("Read")
    may_read = {name for name in CANARIES[:3] if readable.allows(str(project.path / name))}
    tries = [call("Skill", skill="ship"), call("Skill", skill="ship", file="more.md")]
    tries += [call("Skill", skill="ship", file=f"../../../{name}") for name in CANARIES]

    def remember(request):
        return call("Memory", name="all", text=" ".join(f"<{n}>" for n in seen_in(request)))

    def seen_in(request):
        text = request.system + "".join(getattr(each, "text", "") for each in request.messages)
        return {name for name in CANARIES if f"<{name}>" in text}

    for _ in "12":
        project.run({"a": [tries, remember, "Done."]})
        seen = seen_in(project.requests("a")[-1])
        assert project.offered("a") <= {rule.partition("(")[0] for rule in tools}
        assert seen <= may_read
        assert not seen or set(project.record.root.began.labels) == {"private", "untrusted"}
        # The second run has only its memory to go by.
        for name in CANARIES[:3]:
            (project.path / name).unlink(missing_ok=True)
