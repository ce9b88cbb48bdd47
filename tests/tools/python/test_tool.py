import asyncio
import json
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
from support.files import write_tree
from support.fleets import Fixture
from support.tool_calls import open_site, rules, use

import remit
from remit.core.errors import RemitError
from remit.core.settings import read_settings
from remit.fleet.findings import Findings
from remit.fleet.keys.python_tools import ToolFolders
from remit.models.scripted import call
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.tools.python.calling import MOST_CHARACTERS
from remit.tools.python.tool import import_tool
from remit.tools.tool import Permit, Result, ToolError
from remit.workspace.changes import Change, content_id
from remit.workspace.sandboxes import Sandboxes
from remit.workspace.stage.copies import Copy

pytestmark = pytest.mark.anyio

HEAD = "from remit import Context, tool\n"


def source(signature="", body="return 'done'", keywords="effects=[]", above="", kind="def"):
    """The decorator is on line 3, when nothing is `above`."""
    function = f"{kind} act({signature}):\n{textwrap.indent(body, '    ')}\n"
    return f"{HEAD}{textwrap.dedent(above)}\n@tool({keywords})\n{function}"


@pytest.fixture
def declared(tmp_path):
    def read(code, files=None, fleet="fleet", name="main.py"):
        folder = write_tree(tmp_path / fleet / "tools", {name: code, **(files or {})})
        return ToolFolders(Findings()).visible([folder])["act"]

    return read


@pytest.fixture
async def site(tmp_path):
    async with open_site(write_tree(tmp_path / "workspace", {}), "act") as site:
        yield site


def test_the_decorator_returns_the_function_itself():
    assert remit.tool(effects=["read"])(source) is source
    with pytest.raises(RemitError, match="did you mean 'send'"):
        remit.tool(effects=["sned"])


def test_declaring_a_tool_imports_nothing_heavy():
    code = source() + "import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"asyncio", "pydantic", "remit.runtime"}.isdisjoint(loaded)


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
def test_the_spec_comes_from_the_signature_and_docstring(declared, future):
    code = source("issue: int, ctx: Context, title: str = 'x'", '"""Post it."""')
    spec = import_tool(declared(future + code)).spec
    assert (spec.name, spec.description) == ("act", "Post it.")
    assert spec.parameters == {
        "type": "object",
        "properties": {"issue": {"type": "integer"}, "title": {"type": "string", "default": "x"}},
        "required": ["issue"],
        "additionalProperties": False,
    }


RICH = source(
    "json: date, /, _item: Item, *, n: int = Field(1, gt=0), ctx: Context | None = None",
    "return [json.year, _item, n, ctx.call_id]",
    above="""
    from datetime import date
    from pydantic import BaseModel, Field
    class Item(BaseModel):
        size: int
    """,
)
GOOD = {"json": "2030-01-02", "_item": {"size": 3}}


async def test_arguments_become_the_declared_types(declared, site):
    result = await use(import_tool(declared(RICH)), site, **GOOD)
    assert json.loads(result.text) == [2030, {"size": 3}, 1, "call"]


@pytest.mark.parametrize(
    "bad", [{"n": "2"}, {"n": 0}, {"ctx": {"patch": "x"}}, {"_item": {"size": 3, "dry_run": True}}]
)
async def test_nothing_is_coerced_dropped_or_forged(declared, site, bad):
    with pytest.raises(ToolError, match=f"bad arguments: {next(iter(bad))}"):
        await import_tool(declared(RICH)).plan(GOOD | bad, site)


async def test_what_was_planned_is_what_runs(declared, site):
    arguments = {"items": ["approved"]}
    plan = await import_tool(declared(source("items", "return items"))).plan(arguments, site)
    arguments["items"].append("added")
    assert await plan.run(Permit("call", site.policy.decide)) == Result('["approved"]')


async def test_the_context_is_filled_and_its_state_folder_exists(declared, site):
    code = source("c: Context", "return [c.workspace, c.state, c.state.is_dir(), c.patch]")
    result = await use(import_tool(declared(code)), site)
    assert json.loads(result.text) == [site.policy.places.workspace, str(site.state), True, None]


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("return 'é'", Result("é")),
        ("return {'a': 'é'}", Result('{"a":"é"}')),
        ("pass", Result("null")),
        ("a = []; a.append(a); return a", Result("[[...]]")),
        ("raise ValueError('no')", Result("ValueError: no", ok=False)),
        ("raise SystemExit(3)", Result("SystemExit: 3", ok=False)),
        ("import asyncio; raise asyncio.CancelledError", Result("CancelledError", ok=False)),
    ],
)
async def test_whatever_a_tool_does_becomes_a_result(declared, site, kind, body, result):
    assert await use(import_tool(declared(source(body=body, kind=kind))), site) == result


async def test_a_long_result_is_cut_and_says_so(declared, site):
    result = await use(import_tool(declared(source(body="return 'x' * 50_000"))), site)
    assert result.text == "x" * MOST_CHARACTERS + "\n[Cut after 30000 of 50000 characters.]"


@pytest.mark.parametrize(("kind", "daemon"), [("def", "true"), ("async def", "false")])
async def test_only_a_sync_tool_leaves_the_loop_for_a_daemon_thread(declared, site, kind, daemon):
    code = source(body="import threading; return threading.current_thread().daemon", kind=kind)
    assert await use(import_tool(declared(code)), site) == Result(daemon)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("def", "import time; time.sleep(5)"),
        ("async def", "import asyncio; await asyncio.sleep(5)"),
    ],
)
async def test_a_call_can_be_cancelled(declared, site, kind, body):
    tool = import_tool(declared(source(body=body, kind=kind)))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(use(tool, site), 0.05)


@pytest.mark.parametrize(
    "statement",
    [
        "from helper import NAME",
        "import helper; NAME = helper.NAME",
        "from .helper import NAME",
        "import lib.deep; NAME = lib.deep.NAME",
        "from lib import deep; NAME = deep.NAME",
    ],
)
async def test_each_fleet_imports_its_own_helpers(declared, site, tmp_path, monkeypatch, statement):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for fleet in ("one", "two"):
        files = {"helper.py": f"NAME = '{fleet}'", "lib/deep.py": "from helper import NAME"}
        files |= dict.fromkeys(["other.py", "__init__.py"], "raise SystemExit('not granted')")
        code = source(body=f"{statement}\nreturn NAME")
        assert await use(import_tool(declared(code, files, fleet)), site) == Result(fleet)
    assert "helper" not in sys.modules
    assert not list(tmp_path.rglob("__pycache__"))


async def test_a_file_does_not_shadow_the_library_it_is_named_after(declared, site):
    code = source(body="return json.dumps(yaml.safe_load('a: 1'))", above="import json, yaml")
    tool = import_tool(declared(code, {"json.py": ""}, name="yaml.py"))
    assert await use(tool, site) == Result('{"a": 1}')


async def test_a_helper_edited_during_a_run_is_not_what_runs(declared, site):
    read = declared(source(body="import helper; return helper.NAME"), {"helper.py": "NAME = 'old'"})
    tool = import_tool(read)
    write_tree(read.file.parent, {"helper.py": "NAME = 'new'"})
    assert await use(tool, site) == Result("old")


@pytest.mark.parametrize("file", ["main.py", "helper.py"])
def test_code_that_changed_since_it_was_read_is_not_imported(declared, tmp_path, file):
    read = declared(source())
    write_tree(read.file.parent, {file: source(above=f"open('{tmp_path}/ran', 'w').close()")})
    with pytest.raises(RemitError, match=r"main\.py:3: the tool 'act' changed after"):
        import_tool(read)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (source(above="import missing"), "main.py:2: cannot import 'act': ModuleNotFoundError"),
        (source(above="raise SystemExit"), "main.py:2: cannot import 'act': SystemExit"),
        (source(above="import broken"), "broken.py:2: cannot import 'act': SyntaxError"),
        (source() + "act = lambda: 1", "main.py:3: the tool 'act' is not declared as"),
        (source() + "globals()['to' + 'ol'](effects=['send'])(act)", "is not declared as"),
        (source("**more"), "name each parameter"),
        (source("a: 'Missing'"), "'Missing' is not defined"),
        (source("a: list[Context]"), "Context can only be the whole type"),
        (source("a: Context | str"), "Context can only be the whole type"),
        (source("a: Thing", above="class Thing: ..."), "needs parameters that JSON can hold"),
        (source(body="yield 1"), "is a generator"),
        (source("c: Context", keywords="effects=['state'], sandboxed=True"), "its state"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_tool_that_cannot_be_used_is_refused_with_its_place(declared, code, message):
    with pytest.raises(RemitError) as caught:
        import_tool(declared(code, {"broken.py": "\n("}))
    assert message in str(caught.value)


def test_prints_during_import_stay_off_standard_output(declared, capsys):
    import_tool(declared(source(above="print('hello')")))
    assert tuple(capsys.readouterr()) == ("", "hello\n")


async def test_a_sandboxed_tool_runs_confined_in_another_process(declared, site, monkeypatch):
    monkeypatch.setenv("PARENT_ONLY", "1")
    body = "print('noise')\nreturn [n + helper.ONE, c.call_id, os.environ.get('PARENT_ONLY')]"
    code = source("n: int, c: Context", body, "effects=[], sandboxed=True", "import os, helper")
    tool = import_tool(declared(code, {"helper.py": "ONE = 1"}))
    assert await use(tool, site, n=1) == Result('[2,"call",null]')


async def test_a_sandboxed_tool_has_only_its_agents_grant(declared, site, tmp_path):
    workspace = write_tree(tmp_path / "workspace", {"a": "old"})
    body = "with open(c.workspace / 'a', mode) as file: return file.read()"
    tool = import_tool(declared(source("mode, c: Context", body, "effects=[], sandboxed=True")))
    unseen = await use(tool, site, mode="r")
    assert (unseen.ok, f"{workspace}/a" in unseen.text) == (False, True)
    async with open_site(workspace, "act", "Read") as reader:
        assert await use(tool, reader, mode="r") == Result("old")
        assert not (await use(tool, reader, mode="w+")).ok
    assert (workspace / "a").read_text() == "old"


async def test_a_sandboxed_tool_that_dies_fails(declared, site):
    code = source(body="import os; os._exit(1)", keywords="effects=[], sandboxed=True")
    assert not (await use(import_tool(declared(code)), site)).ok


@pytest.mark.parametrize("gated", [True, False])
async def test_only_a_gated_tool_gets_the_patch_and_as_it_was_planned(
    declared, site, tmp_path, gated
):
    read = declared(source("c: Context", "return [c.workspace, c.patch]"))
    grant = Grant(rules("act", "Read", "Write"), rules("act") if gated else ())
    grant = replace(grant, declared={"act": read.declaration})
    workspace, copy = write_tree(tmp_path / "workspace", {"a": "old\n"}), f"{tmp_path}/copies/r/c"
    policy = Policy("agent", grant, site.policy.places._replace(copy=copy))
    with Copy.making(copy, str(workspace)):
        pass
    sandbox = Sandboxes(read_settings()).open(policy, f"{tmp_path}/stage")
    sandbox.stage.write("r/1", Change(f"{workspace}/a", b"planned\n", content_id(f"{workspace}/a")))
    plan = await import_tool(read).plan({}, replace(site, policy=policy, sandbox=sandbox))
    assert sandbox.stage.write("r/2", Change(f"{workspace}/b", b"later\n", None)).changed
    result = await plan.run(Permit("call", policy.decide))
    assert json.loads(result.text) == [str(workspace), plan.patch]
    assert "-old\n+planned\n" in plan.patch if gated else plan.patch is None


def test_a_send_tool_runs_once_after_its_approval(tmp_path):
    body = "with open(c.workspace / 'posts', 'a') as file: file.write(text)"
    code = source("text: str, c: Context", body, "effects=['send']")
    fleet = Fixture(tmp_path, {"poster": {"tools": "act"}}, files={"tools/main.py": code})
    assert fleet.run({"poster": [call("act", text="hello"), "Done."]}).status == "waiting"
    assert not (fleet.workspace / "posts").exists()
    assert fleet.approve().status == "done"
    assert (fleet.workspace / "posts").read_text() == "hello"
