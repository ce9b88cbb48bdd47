import os

import pytest
from support.file_tools import Caller, NoSandbox, policy_in
from support.files import write_tree

from remit.tools.files.tools import FILE_TOOLS
from remit.tools.tool import ToolError
from remit.workspace.stage.layers import Layer

pytestmark = pytest.mark.anyio

CALLS = {
    "Read": lambda path: {"file_path": str(path)},
    "Grep": lambda path: {"pattern": "hush", "path": str(path), "output_mode": "content"},
    "Glob": lambda path: {"pattern": "*", "path": str(path)},
    "Write": lambda path: {"file_path": str(path), "content": "changed"},
    "Edit": lambda path: {"file_path": str(path), "old_string": "hush", "new_string": "changed"},
}


async def test_every_spelling_of_a_path_reads_the_same_file(workspace):
    write_tree(workspace, {"src/a.txt": "text\n"})
    (workspace.parent / "alias").symlink_to(workspace)
    (workspace.parent / "above").symlink_to(workspace.parent)
    call = Caller(policy_in(workspace, ["Read(src/**)"], home=str(workspace.parent)))
    for path in [
        *("src/a.txt", "./src//a.txt", "missing/../src/a.txt", "../workspace/src/a.txt"),
        *(f"{workspace}/src/a.txt", f"/{workspace}/src/a.txt", "~/workspace/src/a.txt"),
        *("~/alias/src/a.txt", f"{workspace.parent}/above/workspace/src/a.txt"),
    ]:
        assert await call.lines("Read", file_path=path) == ["src/a.txt", "1\ttext"]


@pytest.mark.parametrize("path", ["a\0b", "a/" * 3000, "\ud800"], ids=["nul", "long", "surrogate"])
async def test_what_is_not_a_path_is_refused(call, path):
    with pytest.raises(ToolError, match="path"):
        await FILE_TOOLS["Read"].plan({"file_path": path}, call.site)


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("path", ["../outside/private.txt", "file", "folder/private.txt", "chain"])
async def test_no_path_or_link_leads_outside(call, workspace, outside, tool, path):
    (workspace / "file").symlink_to(outside / "private.txt")
    (workspace / "folder").symlink_to("../outside")
    (workspace / "chain").symlink_to("folder/../outside/private.txt")
    assert (await call.error(tool, **CALLS[tool](path))).startswith("denied: ")
    assert (outside / "private.txt").read_text() == "hush\n"


async def test_a_deny_rule_binds_an_absolute_path(workspace):
    write_tree(workspace, {"app/.env.example": "KEY=\n"})
    call = Caller(policy_in(workspace, deny=["Read(**/.env*)"]))
    denial = await call.error("Read", file_path=f"{workspace}/app/.env.example")
    assert denial.endswith("the rule Read(**/.env*) denies it")


async def test_a_link_and_its_target_must_both_match(workspace):
    write_tree(workspace, {"src/a": "a", "lib/b": "b", ".env": "KEY=1"})
    for link, target in {"src/ok": "a", "src/b": "../lib/b", "lib/a": "../src/a"}.items():
        (workspace / link).symlink_to(target)
    (workspace / "notes").symlink_to(".env")
    call = Caller(policy_in(workspace, ["Read(src/**)"]))
    assert await call.lines("Read", file_path="src/ok") == ["src/ok", "1\ta"]
    assert "denied" in await call.error("Read", file_path="src/b")
    assert "denied" in await call.error("Read", file_path="lib/a")
    assert "secret" in await Caller(policy_in(workspace)).error("Read", file_path="notes")


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("written", ["../outside/thing", "door", "../outside/thing/../other"])
async def test_a_denial_is_the_same_whatever_is_outside(workspace, outside, tool, written):
    call = Caller(policy_in(workspace, deny=["Read(thing/)"]))
    thing = outside / "thing"
    (workspace / "door").symlink_to(thing)
    denials = {await call.error(tool, **CALLS[tool](written))}
    for make, remove in [
        (thing.touch, thing.unlink),
        (thing.mkdir, thing.rmdir),
        (lambda: thing.symlink_to("private.txt"), thing.unlink),
        (lambda: thing.symlink_to("thing"), thing.unlink),
    ]:
        make()
        denials.add(await call.error(tool, **CALLS[tool](written)))
        remove()
    [denial] = denials
    assert written != "door" or "thing'" not in denial


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("swapped", ["folder", "folder/private.txt"])
async def test_a_link_swapped_in_after_the_judgement_fails(call, workspace, outside, tool, swapped):
    write_tree(workspace, {"folder/private.txt": "public"})
    plan = await call.plan(tool, **CALLS[tool]("folder/private.txt"))
    (workspace / swapped).rename(workspace / "moved")
    (workspace / swapped).symlink_to(outside / swapped.removeprefix("folder").lstrip("/"))
    result = await call.run(plan)
    assert not result.ok
    assert "hush" not in result.text
    assert {p.name: p.read_text() for p in outside.iterdir()} == {"private.txt": "hush\n"}


@pytest.mark.parametrize("tool", CALLS)
async def test_the_worker_refuses_what_the_gate_should_have(call, outside, tool):
    result = await call.run(await call.plan(tool, **CALLS[tool](outside / "private.txt")))
    assert (result.ok, result.text) == (False, f"{outside}/private.txt is outside the grant")


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize(("path", "why"), [("fifo", "not a regular file"), ("loop", "loops")])
async def test_special_files_are_refused(call, workspace, tool, path, why):
    os.mkfifo(workspace / "fifo")
    (workspace / "loop").symlink_to("loop")
    assert why in await call.error(tool, **CALLS[tool](path))


async def test_a_rule_can_name_a_place_outside(workspace, outside):
    call = Caller(policy_in(workspace, [f"Read(/{outside}/**)", "Read(//dev/zero)", "Glob"]))
    private = f"{outside}/private.txt"
    assert await call.lines("Read", file_path=private) == [private, "1\thush"]
    assert await call.found("Glob", pattern="*", path=str(outside.parent)) == [private]
    assert await call.error("Read", file_path="/dev/zero") == "/dev/zero is not a regular file"


async def test_a_layer_lies_over_the_workspace(workspace):
    write_tree(workspace, {"a": "original", "gone": "", "d/kept": ""})
    files = write_tree(workspace.parent / "state/files", {"a": "copied", "d/new": ""})
    before = write_tree(workspace.parent / "state/before", {"a": "", "gone": ""})
    (files / "link").symlink_to(workspace / "a")
    layers = (Layer(str(workspace), str(files), str(before)),)
    call = Caller(policy_in(workspace), NoSandbox(layers=layers))
    assert await call.lines("Read", file_path="link") == ["link", "1\tcopied"]
    assert await call.error("Read", file_path="gone") == "gone does not exist"
    for path in (".", ".."):
        assert await call.found("Glob", pattern="*", path=path) == ["a", "d/kept", "d/new", "link"]
    assert await call.lines("Grep", pattern="copied|original") == ["a", "link"]


async def test_the_temp_folder_is_private_and_no_link_leads_out_of_it(workspace, outside):
    temp = write_tree(workspace.parent / "remit-sandbox-1/temp", {})
    call = Caller(policy_in(workspace), NoSandbox(str(temp)))
    for path in ("$TMPDIR/d/x.py", "${TMPDIR}/d/x.py", f"{temp}/d/x.py", "/tmp/d/x.py"):
        result = await call("Write", file_path=path, content=path)
        assert (result.text.split()[1], result.changed) == ("$TMPDIR/d/x.py", ())
        assert (temp / "d/x.py").read_text() == path
    assert await call.lines("Glob", pattern="$TMPDIR/**") == ["$TMPDIR/d/x.py"]
    (temp / "door").symlink_to(outside)
    for tool, arguments in CALLS.items():
        assert "hush" not in await call.error(tool, **arguments("$TMPDIR/door/private.txt"))
    with pytest.raises(ToolError, match="cannot lead out"):
        await call("Read", file_path="$TMPDIR/../../outside/private.txt")
    assert ((outside / "private.txt").read_text(), os.listdir(workspace)) == ("hush\n", [])


async def test_a_public_certificate_is_no_secret(call, workspace):
    public = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    write_tree(workspace, {"ca.pem": public, "key.pem": public.replace("CERT", "PRIVATE")})
    assert (await call.lines("Read", file_path="ca.pem"))[2] == "2\tAAAA"
    assert await call.found("Grep", pattern="AAAA") == ["ca.pem"]
    assert await call.lines("Write", file_path="new.pem", content=public) == ["Created new.pem"]
    assert "secret" in await call.error("Read", file_path="key.pem")
    assert "secret" in await call.error("Write", file_path="key.pem", content=public)
    assert "secret" in await call.error(
        "Edit", file_path="ca.pem", old_string="AA\n", new_string="!"
    )
