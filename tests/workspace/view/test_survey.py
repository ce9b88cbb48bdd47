import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import write_tree
from support.sandbox_driver import policy_of
from support.sandboxing import places_in

from remit.sandbox.errors import SandboxError
from remit.workspace.view import survey
from remit.workspace.view.scopes import scopes_of
from remit.workspace.view.survey import Survey


def access(found, path):
    """What the kernel would give `path`."""
    return found.node(str(path)).access


def look(folder, files, places=None, **grant):
    write_tree(folder / "workspace", dict.fromkeys(files, ""))
    policy = policy_of({**places_in(folder), **(places or {})}, **grant)
    found = Survey(scopes_of(policy)).look()
    return lambda name: access(found, os.path.normpath(folder / "workspace" / name))


FOLDERS = st.lists(st.sampled_from(["src", "docs", "Docs", ".aws", ".claude"]), max_size=3)
NAMES = st.sampled_from(["a.py", "b.md", "c.LOG", ".env", "k.pem", "remit.toml"])
PATHS = st.builds(lambda folders, name: "/".join([*folders, name]), FOLDERS, NAMES)
SCOPES = st.sampled_from(
    [
        *(
            "**",
            "src/**",
            "docs",
            "*.py",
            "*.log",
            "/docs/*.md",
            "src/*/a.py",
            "*/",
            "**/src/docs/",
        ),
        *("*.pem", ".aws/**", "docs/.env", "src/**/b.md"),
    ]
)
RULES = st.lists(st.builds("{}({})".format, st.sampled_from(["Read", "Write"]), SCOPES), max_size=3)


@settings(max_examples=100)
@given(st.lists(PATHS, min_size=1, max_size=8), RULES, RULES, RULES, st.booleans())
def test_commands_see_exactly_what_the_policy_allows(files, allow, ask, deny, writes):
    with tempfile.TemporaryDirectory() as temp:
        folder = Path(temp).resolve()
        grant = {"tools": ["Bash", *allow, *["Write"] * writes], "ask": ask, "deny": deny}
        kernel = look(folder, files, **grant)
        reading = policy_of(places_in(folder), **grant).paths("Bash")
        for name in files:
            assert (kernel(name) == "read") == reading.allows(f"{folder}/workspace/{name}")


@pytest.mark.parametrize(
    ("grant", "shown"),
    [({}, True), ({"tools": ["Bash", "Read(*.py)"]}, False), ({"deny": ["Read(.git/**)"]}, False)],
)
def test_no_real_git_folder_is_visible_and_history_needs_all_of_its_folder(tmp_path, grant, shown):
    workspace = write_tree(tmp_path / "workspace", dict.fromkeys([".git/HEAD", "a.py"], ""))
    found = Survey(scopes_of(policy_of(places_in(tmp_path), **grant))).look()
    assert access(found, workspace / ".git/HEAD") == "none"
    assert found.repositories == (str(workspace),) * shown


def test_a_policy_that_reads_nothing_sees_no_workspace(tmp_path):
    assert look(tmp_path, ["a"], tools=["some_tool", "Glob"])("a") == "none"
    assert look(tmp_path, ["a"], tools=["Bash"], deny=["Read"])("a") == "none"


def test_sandbox_read_keeps_secrets_and_denials(tmp_path):
    files = ["../data/a", "../data/.env", "../data/b", "../home/.aws/config", "../home/c"]
    kernel = look(
        tmp_path, files, read=[f"{tmp_path}/data", "~/.aws"], deny=[f"Read(/{tmp_path}/data/b)"]
    )
    assert list(map(kernel, files)) == ["read", "none", "none", "read", "none"]


def test_a_link_in_the_workspace_cannot_widen_the_sandbox_key(tmp_path):
    (write_tree(tmp_path / "workspace", {}) / "data").symlink_to(tmp_path)
    with pytest.raises(SandboxError, match="'data' is a link to a place that the rules"):
        look(tmp_path, [], read=["data"])


def test_a_forged_virtualenv_opens_nothing(tmp_path):
    write_tree(tmp_path, {"workspace/.venv/pyvenv.cfg": f"home = {tmp_path}/home/bin"})
    kernel = look(tmp_path, ["../home/lib/notes", ".venv/bin/x"], path=[".venv/bin"])
    assert kernel("../home/lib/notes") == "none"


@pytest.mark.parametrize("folder", [".", "tools"])
def test_a_planted_pyvenv_cfg_reveals_nothing(tmp_path, folder):
    kept = [f"{folder}/{name}" for name in ("lib/tls.key", "bin/.env", "share/a.log")]
    files = [*kept, f"{folder}/pyvenv.cfg", f"{folder}/bin/run"]
    kernel = look(tmp_path, files, path=[f"{folder}/bin"], deny=["Read(*.log)"])
    assert list(map(kernel, kept)) == ["none"] * 3
    assert kernel(f"{folder}/bin/run") == "read"


@pytest.mark.parametrize(
    ("base", "rule"), [("workspace/app", "Read"), ("home/app", "Write(~/app)")]
)
def test_a_base_interpreter_that_an_agent_could_plant_reveals_nothing(tmp_path, base, rule):
    files = {"workspace/.venv/pyvenv.cfg": f"home = {tmp_path}/{base}/bin"}
    write_tree(tmp_path, {**files, f"{base}/lib/python3/os.py": "", f"{base}/bin/.env": ""})
    kernel = look(tmp_path, [".venv/bin/x"], path=[".venv/bin"], tools=["Bash", rule])
    assert kernel(f"../{base}/bin/.env") == "none"


def test_the_state_is_hidden_even_among_programs(tmp_path):
    files = [".venv/pyvenv.cfg", ".venv/lib/python3/cacert.pem", ".venv/lib/python3/s/journal"]
    places = {"state": f"{tmp_path}/workspace/.venv/lib/python3/s"}
    kernel = look(tmp_path, files, places, path=[".venv/bin"])
    assert list(map(kernel, files)) == ["read", "read", "none"]


def test_a_second_look_lists_only_folders_that_changed(tmp_path, monkeypatch):
    workspace = write_tree(tmp_path / "workspace", {f"{n}/file": "" for n in range(20)})
    monkeypatch.setattr(survey, "_SETTLED_NS", -1)
    kept = Survey(scopes_of(policy_of(places_in(tmp_path))))
    kept.look()
    before = (workspace / "7").stat().st_ctime_ns
    while (workspace / "7").stat().st_ctime_ns == before:
        (workspace / "7/.env").unlink(missing_ok=True)
        (workspace / "7/.env").touch()
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    assert access(kept.look(), workspace / "7/.env") == "none"
    assert listed == [f"{workspace}/7"]


def test_too_many_folders_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MOST_FOLDERS", 5)
    with pytest.raises(SandboxError, match="narrow the Read rules"):
        look(tmp_path, [f"{n}/file" for n in range(9)])
