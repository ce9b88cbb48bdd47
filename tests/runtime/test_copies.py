"""Work on a private copy lasts through waits, failures and follow-ups."""

import itertools
import re
import shlex
import subprocess
import venv
from functools import partial

import pytest
from support import cli
from support.files import agent_file, write_tree
from support.fleets import Fixture
from support.repositories import contents, repository

from remit.core.messages import Reply
from remit.models.model import ModelError
from remit.models.scripted import ScriptedModel, call
from remit.workspace.stage.copies import copies_of

SHIP = '''
import remit

@remit.tool(effects=["send"])
def ship(context: remit.Context) -> str:
    """Hand over the patch."""
    return context.patch
'''
OWN = '''
from types import SimpleNamespace
from remit import Context, tool

@tool(effects=["write"])
def double(context: Context) -> str:
    """Write a twice."""
    (b := context.workspace / "b").write_text((context.workspace / "a").read_text() * 2)
    return str(b)

@tool(effects=["send"])
def mail(context: Context) -> str:
    """Send a, as with an HTTP client's method of that name."""
    client = SimpleNamespace(patch=str)
    return client.patch((context.workspace / "a").read_text())

@tool(effects=["send"])
def land(context: Context) -> str:
    """Show what the patch applies to."""
    return (context.workspace / "a").read_text() + context.patch
'''
COPY = "{workspace: copy}"
EDIT = call("Edit", file_path="a", old_string="1", new_string="2")
PATCH = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n"


def fleet_of(folder, agents, **options):
    options.setdefault("workspace", {"a": "1\n"})
    return Fixture(folder, agents, files={"tools/ship.py": SHIP}, **options)


def coder(**keys):
    return {"coder": {"tools": "Read, Write, Edit, Bash, ship", "sandbox": COPY, **keys}}


def shipped(fleet):
    (approval,) = fleet.outcome.approvals
    return approval.asked.patch


def test_a_follow_up_takes_up_the_work_after_a_question(tmp_path):
    fleet = fleet_of(tmp_path, coder())
    past = [EDIT, "Which title?"]
    first = fleet.run({"coder": past})
    second = fleet.run({"coder": [*past, "Sure?"]}, "Any.", continues=first.run)
    fleet.run({"coder": [*past, "Sure?", call("ship")]}, "Yes.", continues=second.run)
    assert shipped(fleet).endswith(PATCH)
    assert (fleet.workspace / "a").read_text() == "1\n"


def test_a_run_that_is_resumed_after_its_follow_up_keeps_its_new_work(tmp_path):
    fleet, write = fleet_of(tmp_path, coder()), partial(call, "Write", content="x")
    stopped = fleet.run({"coder": [EDIT]})
    later = fleet.run({"coder": [EDIT, write(file_path="b"), "ok"]}, continues=stopped.run).run
    fleet.outcome, fleet.model = stopped, ScriptedModel(coder=[EDIT, write(file_path="c"), "ok"])
    assert fleet.resume().status == "done"
    assert cli.invoke("apply", later).exit_code == 0
    assert f"kept {stopped.run}: its copy" in cli.invoke("prune", "--older-than", 0).output
    assert cli.invoke("apply", stopped.run).exit_code == 0
    assert contents(fleet.workspace) == {"a": b"2\n", "b": b"x", "c": b"x"}


def test_a_nested_fleets_own_copy_is_merged_in_its_workspace(tmp_path):
    lines = "".join(f"{letter}\n" for letter in "bcdefghi")
    clerk = {"clerk": {"tools": "Edit, AskUserQuestion", "sandbox": COPY}}
    inner = Fixture(tmp_path / "inner", clerk, workspace={"a": f"1\n{lines}"})
    agents = coder(tools="Edit, Agent(office)")
    fleet = fleet_of(tmp_path, agents, toml='fleets.office = "../inner/fleet"')
    office = [EDIT, call("AskUserQuestion", question="More?"), "ok"]
    run = fleet.run({"coder": [EDIT, call("office", brief="Go."), "ok"], "office": office}).run
    cli.invoke("answer", fleet.outcome.approvals[0].id, "No.")
    assert (fleet.resume().status, fleet.results("office")[1]) == ("done", "No.")
    write_tree(inner.workspace, {"a": f"1\n{lines}mine\n"})
    ((folder, merge),) = re.findall(
        r"run this in (\S+): remit (.*)", cli.invoke("apply", run).output
    )
    subprocess.run(f"{shlex.join(cli.REMIT)} {merge}", shell=True, cwd=folder, check=True)
    assert contents(fleet.workspace) == {"a": b"2\n"}
    assert (inner.workspace / "a").read_text() == f"2\n{lines}mine\n"
    cli.invoke("undo", run)
    assert contents(fleet.workspace) == {"a": b"1\n"}


def test_a_picture_from_a_copy_outlasts_a_prune_and_a_delegate_is_told_that_it_lacks_it(tmp_path):
    fleet = fleet_of(
        tmp_path, {**coder(tools="Read, Write, Bash, Agent(eye)"), "eye": {"tools": "[]"}}
    )
    past = [call("Bash", command="echo GIF89a > p"), call("Read", file_path="p"), "ok"]
    run = fleet.run({"coder": past}).run
    cli.invoke("prune", "--older-than", 0)
    look = call("eye", brief="Look.", facts=["c2"])
    fleet.run({"coder": [*past, look, "ok"], "eye": ["no"]}, continues=run)
    assert [image.data for image in fleet.requests("coder")[0].messages[4].images] == [b"GIF89a\n"]
    assert "you have not seen its pictures" in fleet.requests("eye")[0].messages[0].text


def test_the_work_outlasts_the_limit_on_turns(tmp_path, remit_home):
    fleet = fleet_of(tmp_path, coder(maxTurns=2))
    outcome = fleet.run({"coder": [EDIT, *[call("Read", file_path="a")] * 3]})
    assert outcome.status == "failed"
    (copy,) = copies_of(str(remit_home), outcome.run)
    assert copy.patch().endswith(PATCH)


def test_the_work_outlasts_a_full_context(tmp_path, remit_home):
    replies, fleet = iter([EDIT]), fleet_of(tmp_path, coder())
    outcome = fleet.run({"coder": lambda request: next(replies, Reply(stop="context_full"))})
    assert outcome.status == "failed" and "do not fit the context" in outcome.error
    (copy,) = copies_of(str(remit_home), outcome.run)
    assert copy.patch().endswith(PATCH)
    replies = itertools.repeat(call("ship"))
    fleet.resume()
    assert shipped(fleet).endswith(PATCH)


def test_the_work_outlasts_a_failure_of_the_model(tmp_path):
    failures = [ModelError("the provider is down")]

    def fail_once(request):
        if failures:
            raise failures.pop()
        return call("ship")

    fleet = fleet_of(tmp_path, coder())
    assert fleet.run({"coder": [EDIT, fail_once]}).status != "waiting"
    fleet.resume()
    assert shipped(fleet).endswith(PATCH)


def test_a_wider_delegate_does_not_ship_what_the_owners_command_may_not_write(backend, tmp_path):
    lead = {"tools": "Write(docs/*.md), Bash, Agent(wide)", "sandbox": COPY}
    agents = {"lead": lead, "wide": {"tools": "Write, ship"}}
    fleet = fleet_of(tmp_path, agents, workspace={"docs/old.md": ""})
    command = call("Bash", command="echo x | tee docs/run.sh docs/new.md")
    fleet.run({"lead": [command, call("wide", brief="Ship.")], "wide": [call("ship")]})
    assert re.findall(r"diff --git a/(\S+)", shipped(fleet)) == ["docs/new.md"]


def test_a_delegates_write_and_one_in_an_ignored_folder_are_in_the_patch(tmp_path):
    lead = {"tools": "Write(docs/**), Agent(wide), ship", "sandbox": COPY}
    fleet = fleet_of(tmp_path, {"lead": lead, "wide": {"tools": "Write"}})
    repository(fleet.workspace, {".gitignore": "dist\n"})
    writes = [call("Write", file_path=name, content="x") for name in ("dist/new", "src/new")]
    fleet.run({"lead": [call("wide", brief="Write."), call("ship")], "wide": [writes, "ok"]})
    assert re.findall(r"diff --git a/(\S+)", shipped(fleet)) == ["dist/new", "src/new"]


def test_the_first_delegate_may_be_a_fleet_with_its_own_workspace(tmp_path):
    inner = Fixture(tmp_path / "inner", {"clerk": {"tools": "Write"}})
    agents = coder(tools="Edit, Agent(office), ship")
    fleet = fleet_of(tmp_path, agents, toml='fleets.office = "../inner/fleet"')
    office = [call("Write", file_path="note", content="x"), "ok"]
    fleet.run({"coder": [call("office", brief="Go."), EDIT, call("ship")], "office": office})
    assert shipped(fleet).endswith(PATCH)
    assert contents(inner.workspace) == {}


@pytest.mark.parametrize("inside", [False, True], ids=["elsewhere", "inside"])
def test_a_nested_fleet_keeps_to_a_copy_through_delegations_and_follow_ups(
    surface, tmp_path, inside
):
    agents = coder(tools="Read, Write, Agent(office)")
    fleet = fleet_of(tmp_path, agents, toml='fleets.office = "../inner"')
    site = write_tree((fleet.workspace if inside else tmp_path) / "site", {"old": "old\n"})
    clerk = agent_file(tools="Read, Write, Bash")
    write_tree(
        tmp_path / "inner", {"remit.toml": f'workspace = "{site}"', "agents/clerk.md": clerk}
    )
    go, office = call("office", brief="Go."), [call("Bash", command="cat * >> note"), "ok"]
    past = [call("Write", file_path="site/page", content="page\n"), go, "ok"]
    first = fleet.run({"coder": past, "office": office}).run
    office = [call("Bash", command="cp note again"), "ok"]
    second = fleet.run({"coder": [*past, go, "ok"], "office": office}, continues=first).run
    assert contents(site) == {"old": b"old\n"}
    third = fleet.run({"coder": [*past, go, "ok", "ok"]}, continues=second).run
    assert cli.invoke("apply", third).exit_code == 0
    assert (site / "again").read_text() == "old\n" + "page\n" * inside
    assert "office" in cli.invoke("blame", site / "note").stdout


def test_a_nested_fleet_around_a_copy_is_refused(tmp_path):
    fleet = fleet_of(tmp_path, coder(tools="Agent(office)"), toml='fleets.office = "../inner"')
    inner = {"remit.toml": 'workspace = ".."', "agents/clerk.md": agent_file(tools="Write")}
    write_tree(tmp_path / "inner", inner)
    office = [call("Write", file_path="note", content="x"), "ok"]
    fleet.run({"coder": [call("office", brief="Go."), "ok"], "office": office})
    assert "the wider workspace" in fleet.results("office")[0] and not (tmp_path / "note").exists()


def test_a_python_tool_works_on_the_copy_unless_it_takes_the_patch(tmp_path):
    agents = coder(tools="Read, Edit, double, mail, land")
    fleet = Fixture(tmp_path, agents, files={"tools/own.py": OWN}, workspace={"a": "1\n"})
    read = call("Read", file_path="b")
    fleet.run({"coder": [EDIT, call("double"), read, [call("mail")], call("land"), "ok"]})
    for _ in "ab":
        cli.invoke("approve", fleet.outcome.approvals[0].id)
        fleet.resume()
    _, where, doubled, mailed, landed = fleet.results("coder")
    assert (where, doubled.count("2"), mailed) == (f"{fleet.workspace}/b", 3, "2\n")
    assert landed.startswith("1\n") and contents(fleet.workspace) == {"a": b"1\n"}


def test_pip_works_in_a_virtualenv_that_a_command_made(backend, tmp_path):
    fleet = fleet_of(tmp_path, coder())
    bundle = "import ssl, pip._vendor.certifi as c; ssl.create_default_context(cafile=c.where())"
    commands = ["python3 -m venv v", f"v/bin/pip --version && v/bin/python -c '{bundle}'"]
    outcome = fleet.run({"coder": [*(call("Bash", command=text) for text in commands), "ok"]})
    assert outcome.status == "done"
    assert re.fullmatch(rf"pip .* from {fleet.workspace}/v/.*\n", fleet.results("coder")[1])


def test_an_editable_install_runs_the_copys_code(surface, tmp_path):
    fleet = fleet_of(tmp_path, coder(), workspace={".gitignore": ".venv", "src/m.py": "print(1)"})
    venv.create(own := fleet.workspace / ".venv", symlinks=True)
    write_tree(next(own.glob("lib/*/site-packages")), {"m.pth": f"{fleet.workspace}/src\n"})
    (write_tree(own, {"bin/tool": f"#!{own}/bin/python\nimport m\n"}) / "bin/tool").chmod(0o755)
    edit = call("Edit", file_path="src/m.py", old_string="1", new_string="2")
    fleet.run({"coder": [edit, call("Bash", command=".venv/bin/tool"), "ok"]})
    assert fleet.results("coder")[1] == "2\n"
    assert (fleet.workspace / "src/m.py").read_text() == "print(1)"
