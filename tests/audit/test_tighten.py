import subprocess

import pytest
from support import needs
from support.audits import GIVE_UP, answer, command, python_tools
from support.files import write_tree
from support.fleets import Fixture
from support.web_server import WebServer, redirect

from remit.fleet.load import load_fleet
from remit.models.scripted import call

FILES = {
    **{f"src/app/{n}.py": "needle" for n in range(6)},
    **dict.fromkeys(["src/main.py", "docs/a.md", "docs/b.md", "top.txt", "docs/[c].md"], "needle"),
    "docs/d,e.md": "needle",
    "out/.keep": "",
}


def read(path):
    return call("Read", file_path=path)


def bash(text):
    return call("Bash", command=text)


def grep(path=""):
    return call("Grep", pattern="needle", path=path)


def solo(folder, tools, toml="", **keys):
    agents = {"solo": {"tools": tools, **keys}}
    return Fixture(folder, agents, toml=toml, workspace=FILES, files=python_tools("note", "nota"))


def succeeded(fleet):
    return [(c.call.tool, c.ended.text) for c in fleet.record.calls.values() if c.status == "done"]


def apply(path, program=("git", "apply")):
    """Tighten, apply the diff, and return each agent's rules as they then load."""
    found = answer("tighten", path)
    diff = command("tighten", path).stdout_bytes
    assert diff == found["diff"].encode()
    if diff:
        needs.program(program[0])
        subprocess.run(program, input=diff, cwd=found["folder"], check=True)
    assert answer("tighten", path)["diff"] == ""
    return {n: [*map(str, agent.grant.allow)] for n, agent in load_fleet(path).agents.items()}


def tightened(fleet, scripts):
    """The rules after one run. A replay under them gives every result that it gave before."""
    fleet.run(scripts)
    before = succeeded(fleet)
    rules = apply(fleet.path)
    write_tree(fleet.workspace, FILES)
    assert fleet.run(scripts).status == "done"
    assert succeeded(fleet) == before
    return rules


APP = [read(f"src/app/{n}.py") for n in range(6)]


@pytest.mark.parametrize(
    ("tools", "calls", "expected"),
    [
        ("Read, Write, Bash, note", [], []),
        ("Read, Write, note, nota", [read("top.txt"), call("note")], ["Read(./top.txt)", "note"]),
        ("Read", [*APP, read("docs/a.md")], ["Read(docs/a.md)", "Read(src/app/**)"]),
        ("Read(src/**/*.py), Read(docs/**)", APP, ["Read(src/**/*.py)"]),
        ("Read", [read("docs/[c].md")], [r"Read(docs/\[c].md)"]),
        ("Read", [read("docs/d,e.md")], ["Read(docs/**)"]),
        (
            "Read(docs/**)",
            [read("docs/a.md"), read("top.txt"), read("docs/no")],
            ["Read(docs/a.md)"],
        ),
        ("Read, Grep, Glob", [grep("docs")], ["Grep(docs/**)"]),
        ("Read, Grep", [grep()], ["Grep"]),
        ("Read, Grep", [grep(), read("top.txt")], ["Read", "Grep"]),
        (
            "Read, Grep",
            [grep("docs"), read("top.txt")],
            ["Read(docs/**)", "Read(./top.txt)", "Grep"],
        ),
        ("Read(docs/**), Read(src/**), Grep", [grep("src/app")], ["Read(src/app/**)", "Grep"]),
        ("Read(docs/**), Read(*.py), Grep", [grep()], ["Read(docs/**)", "Read(*.py)", "Grep"]),
        (
            "Read(*.md), Grep(docs/**), Grep(src/**)",
            [grep("docs")],
            ["Read(*.md)", "Grep(docs/**)"],
        ),
        (
            "Read(docs/**), Bash",
            [bash("grep -rl needle docs/a.md")],
            ["Read(docs/**)", "Bash(grep -rl needle docs/a.md)"],
        ),
        (
            "Read, Bash(cat:*)",
            [read("top.txt"), bash("cat docs/a.md")],
            ["Read", "Bash(cat docs/a.md)"],
        ),
        ("Read, Write, Bash", [bash("cat top.txt | wc -c")], ["Bash(cat top.txt)", "Bash(wc -c)"]),
        ("Bash", [bash("echo $((1+1))"), bash("ls docs")], ["Bash"]),
        ("Bash(echo:*), Bash(ls:*)", [bash(f"echo a {n}") for n in range(4)], ["Bash(echo a:*)"]),
        ("Bash(echo * end)", [bash(f"echo {n} end") for n in range(9)], ["Bash(echo * end)"]),
        ("Bash(echo:*)", [bash("echo a '*' b")], ["Bash(echo a:*)"]),
        ("Bash(echo:*)", [bash("echo 'a: #b'")], ["Bash(echo 'a: #b')"]),
        (
            "Write(docs/**), Edit(out/**), Bash(touch:*)",
            [bash("touch out/x")],
            ["Edit(out/**)", "Bash(touch out/x)"],
        ),
        (
            "Write(out/**), Bash(echo:*)",
            [bash("echo a > out/x")],
            ["Write(out/**)", "Bash(echo a)"],
        ),
        ("Write, Edit", [call("Write", file_path="top.txt", content="x")], ["Write(./top.txt)"]),
    ],
)
def test_the_smallest_grant_replays(tmp_path, tools, calls, expected):
    rules = tightened(solo(tmp_path, tools), {"solo": [*calls, "Done."]})
    assert rules["solo"] == expected


def test_a_link_and_its_target_both_stay_allowed(tmp_path):
    fleet = solo(tmp_path, "Read")
    (fleet.workspace / "link").symlink_to("docs/a.md")
    rules = tightened(fleet, {"solo": [read("link"), "Done."]})
    assert rules["solo"] == ["Read(docs/a.md)", "Read(./link)"]


@pytest.mark.both_journals
def test_it_rests_on_every_run_of_this_fleet_alone(tmp_path):
    fleet, other = solo(tmp_path / "1", "Read"), solo(tmp_path / "2", "Read")
    assert "no run" in command("tighten", fleet.path).stderr
    fleet.run({"solo": [read("docs/a.md"), "Done."]})
    fleet.run({"solo": [read("docs/b.md"), GIVE_UP]}, workspace=other.workspace)
    other.run({"solo": [read("top.txt"), "Done."]})
    assert answer("tighten", fleet.path)["folder"] == str(fleet.path)
    assert "This rests on 2 runs." in command("tighten", fleet.path).stderr
    assert apply(fleet.path / "agents/solo.md")["solo"] == ["Read(docs/a.md)", "Read(docs/b.md)"]


@pytest.mark.both_journals
def test_an_earlier_wider_grant_does_not_come_back(tmp_path):
    calls = [read("docs/a.md"), read("top.txt"), bash("echo $((1))"), call("note")]
    solo(tmp_path, "Read, Bash, note").run({"solo": [*calls, "Done."]})
    assert apply(solo(tmp_path, "Read(docs/**), Bash(ls:*)").path)["solo"] == ["Read(docs/a.md)"]


def test_hosts_are_never_newly_named_and_a_redirect_keeps_its_way(tmp_path):
    rules = ["WebFetch(domain:127.0.0.1)", "WebFetch(domain:localhost)"]
    with WebServer({"/a": "<p>A</p>"}) as web:
        web.pages["/b"] = redirect(web.url_as("localhost") + "/a")
        for page, expected in (("a", rules[:1]), ("b", rules)):
            fleet = solo(tmp_path / page, ", ".join(rules))
            scripts = {"solo": [call("WebFetch", url=f"{web.url}/{page}"), "Done."]}
            assert tightened(fleet, scripts)["solo"] == expected
    assert apply(solo(tmp_path / "a", "WebFetch").path)["solo"] == ["WebFetch"]


def test_what_an_example_calls_stays(tmp_path):
    example = "[{brief: b, answer: a, steps: [{tool: Grep, result: r}]}]"
    fleet = solo(tmp_path, "Read(docs/**), Grep, Write", examples=example)
    assert tightened(fleet, {"solo": ["Done."]})["solo"] == ["Read(docs/**)", "Grep"]


def test_a_limit_does_not_become_a_misspelling(tmp_path):
    fleet = solo(tmp_path, "note, nota, Read", toml="limits.calls.nota = 1")
    assert tightened(fleet, {"solo": [call("note"), "Done."]})["solo"] == ["note", "nota"]


def test_a_copy_keeps_what_it_is_made_of(tmp_path):
    fleet = solo(tmp_path, "Read, Edit", sandbox="{workspace: copy}")
    edit = call("Edit", file_path="docs/a.md", old_string="needle", new_string="pin")
    rules = tightened(fleet, {"solo": [read("top.txt"), edit, "Done."]})
    assert rules["solo"] == ["Read", "Edit(docs/a.md)"]


def trio(folder, toml="", worker=None, spare=None, **lead):
    agents = {
        "lead": {"tools": "Agent(worker, spare), Write", **lead},
        "worker": {"tools": "Read, Write"} if worker is None else worker,
        "spare": {"tools": "Read, Write"} if spare is None else spare,
    }
    return Fixture(folder, agents, toml=toml, workspace=FILES)


SCRIPTS = {"lead": [call("worker", brief="Go."), "Done."], "worker": [read("top.txt"), GIVE_UP]}
AFTER = {"lead": ["Agent(worker)"], "worker": ["Read(./top.txt)"], "spare": ["Read", "Write"]}


@pytest.mark.both_journals
@pytest.mark.parametrize("toml", ['id = "desk"', ""])
def test_runs_at_an_earlier_path_count(tmp_path, toml):
    old, new = solo(tmp_path / "1", "Read", toml), solo(tmp_path / "2", "Read", toml)
    old.run({"solo": [read("docs/a.md"), "Done."]})
    new.run({"solo": [read("docs/b.md"), "Done."]})
    if not toml:
        old.path.rename(tmp_path / "gone")
    assert apply(new.path)["solo"] == ["Read(docs/a.md)", "Read(docs/b.md)"]


def test_runs_inside_another_fleet_count(tmp_path):
    inner = trio(tmp_path / "inner")
    inner.run({"lead": ["Done."]})
    toml = f'[fleets]\ndesk = "{inner.path}"'
    outer = Fixture(tmp_path / "outer", {"boss": {"tools": "Agent(desk)"}}, toml=toml)
    scripts = {"desk": SCRIPTS["lead"], "desk/worker": SCRIPTS["worker"]}
    outer.run({"boss": [call("desk", brief="Go."), "Done."], **scripts})
    assert apply(inner.path) == AFTER


def test_an_agent_that_never_ran_is_left_alone_and_the_root_stays_the_root(tmp_path):
    fleet = trio(tmp_path, toml="[limits]\ndepth = 3\n")
    assert tightened(fleet, SCRIPTS) == AFTER
    assert "spare: left as it is: it never ran" in command("tighten", fleet.path).stderr


def test_remit_toml_is_made_if_the_root_needs_naming(tmp_path):
    fleet = trio(tmp_path)
    (fleet.path / "remit.toml").unlink()
    fleet.run(SCRIPTS, workspace=fleet.workspace)
    assert apply(fleet.path) == AFTER
    assert load_fleet(fleet.path).root == "lead"


def test_min_delegations_keeps_a_delegate(tmp_path):
    fleet = trio(tmp_path, minDelegations=1)
    fleet.run({"lead": [GIVE_UP]})
    assert apply(fleet.path)["lead"] == ["Agent(worker)", "Agent(spare)"]


@pytest.mark.parametrize(
    ("toml", "keys"),
    [
        (
            '[agents.worker] # why\ntools = [\n  "Read",\n  "Edit",\n]\n',
            {"worker": {"tools": "Bash"}},
        ),
        ('agents = { worker = { tools = "*", disallowedTools = "WebSearch" } }', {}),
        ('agents.worker.tools = ["Read"]', {}),
        ('default_tools = ["Read", "Edit"]', {"worker": {}}),
        ('default_tools = ["Read", "Write"]', {"worker": {}, "spare": {}}),
        (
            'default_tools = "Read, Write"\n[agents.worker]\nmaxTurns = 9',
            {"worker": {}, "spare": {}},
        ),
        ('default_tools = "Read, Write"\nagents.lead.maxTurns = 9', {"worker": {}, "spare": {}}),
    ],
)
def test_a_grant_is_changed_where_it_is_written(tmp_path, toml, keys):
    fleet = trio(tmp_path, toml, **keys)
    file = (fleet.path / "agents/worker.md").read_bytes()
    assert tightened(fleet, SCRIPTS) == AFTER
    assert (fleet.path / "agents/worker.md").read_bytes() == file


@pytest.mark.parametrize("program", [("git", "apply"), ("patch", "-p1", "--binary")])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tools: Read, TodoWrite, Write\n", "tools: Read(./top.txt), TodoWrite\n"),
        (
            "tools:\n  - Read\n  - Write\n\n# why\nmodel: inherit\n",
            "tools:\n  - Read(./top.txt)\n\n# why\nmodel: inherit\n",
        ),
        ("tools: [Read,\n  Write]\n", 'tools: ["Read(./top.txt)"]\n'),
        (
            "description: Use when: asked\ntools: Read, Write\n",
            "description: Use when: asked\ntools: Read(./top.txt)\n",
        ),
    ],
)
def test_every_other_byte_stays(tmp_path, monkeypatch, program, before, after):
    def saved(keys):
        return f"\ufeff\n---\nname: solo\n{keys}---\nDo it.\f".replace("\n", "\r\n").encode()

    fleet = Fixture(tmp_path, {}, files={"agents/my solo.md": saved(before)}, workspace=FILES)
    monkeypatch.chdir(tmp_path)
    fleet.run({"solo": [read("top.txt"), "Done."]})
    assert answer("tighten", "fleet")["diff"].startswith("--- a/fleet/agents/my solo.md")
    apply(fleet.path, program)
    assert (fleet.path / "agents/my solo.md").read_bytes() == saved(after)


@pytest.mark.parametrize(
    "text", ["---\ntools: Read\n---\n".encode("utf-16"), b"---\n{tools: Read, maxTurns: 3}\n---\n"]
)
def test_a_file_that_cannot_be_patched_is_left_to_its_author(tmp_path, text):
    fleet = Fixture(tmp_path, {}, files={"agents/solo.md": text}, workspace=FILES)
    fleet.run({"solo": [read("top.txt"), "Done."]})
    shown = command("tighten", fleet.path)
    assert shown.stdout == ""
    assert "needs only Read(./top.txt)" in shown.stderr and "by hand" in shown.stderr


def test_in_a_repository_with_a_lock_git_still_works(tmp_path):
    fleet = solo(tmp_path, "Read, Write, Bash")
    for folder in (tmp_path, fleet.workspace):
        subprocess.run([needs.program("git"), "init", "-q", folder], check=True)
    command("lock", fleet.path)
    rules = tightened(fleet, {"solo": [bash("git rev-parse --git-dir"), "Done."]})
    assert rules["solo"] == ["Bash(git rev-parse --git-dir)"]
    assert succeeded(fleet) == [("Bash", ".git\n")]
