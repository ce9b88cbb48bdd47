import os
import re
import subprocess
from functools import partial
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.file_tools import Caller, policy_in
from support.files import write_tree

from remit.tools.files import search, walk
from remit.tools.files.search import MOST_RESULTS
from remit.tools.files.tools import rehearse_search
from remit.tools.files.walk import Walk

pytestmark = pytest.mark.anyio

TREE = ["a.py", "a/b.py", "b.md", "src/c.py", "src/d.ts", "src/deep/e.py"]
NOT_FOUND = "No matches in what was searched."
NONE = ["No matches."]


@pytest.fixture
def tree(workspace):
    return write_tree(workspace, dict.fromkeys(TREE, "needle\n"))


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("**/*", "", TREE),
        ("*.py", ".", ["a.py", "a/b.py", "src/c.py", "src/deep/e.py"]),
        ("./*.py", "", ["a.py"]),
        ("src/*", "", ["src/c.py", "src/d.ts"]),
        ("src/**", "", ["src/c.py", "src/d.ts", "src/deep/e.py"]),
        ("*.{md, ts}", "", ["b.md", "src/d.ts"]),
        ("!*.py", "", ["b.md", "src/d.ts"]),
        ("*.py", "src/", ["src/c.py", "src/deep/e.py"]),
        ("../*.md", "src", ["b.md"]),
        ("WORKSPACE/src/*.py", "a", ["src/c.py"]),
        ("*.go", "", NONE),
    ],
)
async def test_a_glob_selects_sorted_paths(call, tree, pattern, path, found):
    pattern = pattern.replace("WORKSPACE", str(tree))
    assert await call.lines("Glob", pattern=pattern, path=path) == found
    found = found if found != NONE else [NOT_FOUND, "[No file was searched: check path and glob.]"]
    assert await call.lines("Grep", pattern="needle", glob=pattern, path=path) == found


async def test_grep_has_three_modes(call, workspace):
    write_tree(workspace, {"a": "one\ntwo two\ntwo\n", "b": "three\n", "c": b"\0two"})
    assert await call.found("Grep", pattern="two") == ["a"]
    assert await call.found("Grep", pattern="two", output_mode="count") == ["a:2"]
    content = await call.lines("Grep", pattern="two", path="a", output_mode="content")
    assert content == ["a:2:two two", "a:3:two"]
    assert await call.error("Grep", pattern="two", path="c") == "c is a binary file"


@pytest.mark.parametrize(
    "pattern",
    [r"\Ab", r"a\Z", r"a(?!\s)", r"(?<!\n)b", r"a\sb", r"a[^x]b", r"(?s)a.b", "^$", "(?i)B$", ""],
)
async def test_a_pattern_sees_one_line_at_a_time(call, workspace, pattern):
    lines = ["a", "b", "", "c"]
    write_tree(workspace, {"f": "\n".join(lines) + "\n"})
    expected = [f"f:{n}:{line}" for n, line in enumerate(lines, 1) if re.search(pattern, line)]
    assert await call.lines("Grep", pattern=pattern, output_mode="content") == (expected or NONE)


async def test_posix_classes_work_as_in_grep(call, workspace):
    write_tree(workspace, {"a": "port 80", "b": "port x"})
    assert await call.lines("Grep", pattern="port[[:space:]]+[[:digit:]]") == ["a"]


async def test_bad_patterns_and_paths_say_what_is_wrong(call):
    assert "not a regular expression" in await call.error("Grep", pattern="(")
    assert "alternatives" in await call.error("Glob", pattern="{a,b}" * 40)
    assert await call.error("Glob", pattern="*", path="missing") == "missing does not exist"


@pytest.mark.parametrize(
    ("rules", "found"),
    [
        ({"allow": ["Grep", "Glob", "Read(src/*.py)"]}, ["src/c.py"]),
        ({"allow": ["Grep(a/**)", "Glob(a/**)"]}, ["a/b.py"]),
        ({"deny": ["Read(*.py)", "Read(SRC/**)"]}, ["b.md"]),
        ({"ask": ["Read(*.py)"]}, ["b.md", "src/d.ts"]),
        ({}, TREE),
    ],
)
async def test_a_search_sees_only_what_is_allowed(tree, outside, rules, found):
    write_tree(tree, {".env": "needle", ".aws/config": "needle", ".git/config": "needle"})
    write_tree(outside, {"far.py": "needle"})
    (tree / "src/link.py").symlink_to(outside / "far.py")
    (tree / "src/secret.py").symlink_to("../.env")
    (tree / "src/folder").symlink_to(outside)
    (tree / "src/cycle").symlink_to("..")
    os.mkfifo(tree / "src/fifo.py")
    call = Caller(policy_in(tree, **rules))
    for path in (".", ".."):
        assert await call.found("Grep", pattern="needle", path=path) == found
        assert await call.found("Glob", pattern="*", path=path) == found


async def test_an_approved_search_sees_the_folder_that_was_asked_about(tree):
    call = Caller(policy_in(tree, ask=["Read(src/**)", "Read(*.ts)"]))
    assert await call.found("Glob", pattern="*", path="src") == ["src/c.py", "src/deep/e.py"]


async def test_a_denial_binds_a_folder_that_is_searched_through_a_link(tree):
    (tree / "alias").symlink_to("src")
    call = Caller(policy_in(tree, deny=["Read(alias/*.ts)", "Read(src/deep/**)"]))
    assert await call.found("Glob", pattern="*", path="alias") == ["src/c.py"]


async def test_a_link_to_an_allowed_file_is_searched(call, tree):
    (tree / "link.md").symlink_to("b.md")
    assert await call.found("Grep", pattern="needle", glob="*.md") == ["b.md", "link.md"]


async def test_results_are_capped_and_say_so(call, workspace):
    write_tree(workspace, {f"{number:03}": "needle" for number in range(MOST_RESULTS)})
    assert (await call.lines("Glob", pattern="*"))[-1] == "249"
    write_tree(workspace, {"last": "needle"})
    *found, note = await call.lines("Grep", pattern="needle")
    assert len(found) == MOST_RESULTS
    assert note == "[More follow: narrow the path, glob or pattern to see them.]"


async def test_a_search_that_runs_out_of_time_says_so(call, tree, monkeypatch):
    monkeypatch.setattr(walk, "SECONDS", -1)
    assert "Stopped after" in (await call.lines("Grep", pattern="needle"))[-1]


async def test_a_search_says_what_it_left_out_and_why(call, workspace):
    write_tree(workspace, {"d/" * (walk.DEEPEST + 1) + "a": "", "data": b"\0", ".env": "needle"})
    (workspace / "way").symlink_to("d")
    assert await call.lines("Grep", pattern="needle") == [
        "No matches in what was searched.",
        "[Not searched, as they are links to folders (give one as path to search it): way/]",
        "[Not searched, as they are binary: data]",
        f"[Not searched, as they lie more than 100 folders deep: {'d/' * 101}]",
        "[Not searched: what you may not read.]",
    ]


async def test_a_glob_cannot_guess_a_hidden_name(workspace):
    call = Caller(policy_in(write_tree(workspace, {"plan-x": ""}), deny=["Read(plan-*)"]))
    assert await call.lines("Glob", pattern="plan-x") == await call.lines("Glob", pattern="plan-y")


async def test_what_one_grant_may_search_is_not_remembered_for_another(call, tree):
    assert await call.found("Glob", pattern="*.md") == ["b.md"]
    assert await Caller(policy_in(tree, deny=["Read(b.md)"])).found("Glob", pattern="*.md") == []


@pytest.mark.parametrize("flag", [{"ignore_case": True}, {"-i": True}, {"-i": "true"}])
async def test_case_can_be_ignored(call, workspace, flag):
    write_tree(workspace, {"a": "NEEDLE É", "b": "needle é"})
    assert await call.lines("Grep", pattern="needle é") == ["b"]
    assert await call.lines("Grep", pattern="needle é", **flag) == ["a", "b"]


@pytest.mark.parametrize("flags", [{"context": 1}, {"-C": "1", "-n": True}, {"-A": 1, "-B": 0}])
async def test_context_lines_surround_a_match(call, workspace, flags):
    write_tree(workspace, {"a": "x\n2\n3\n4\nx\n6\nx"})
    lines = ["a:1:x", "a-2-2", "--", "a-4-4", "a:5:x", "a-6-6", "a:7:x"]
    assert await call.lines("Grep", pattern="x", **flags) == lines


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["", "x", "y", "yy"]), max_size=20), st.integers(0, 3))
def test_lines_are_those_that_grep_prints(call, workspace, monkeypatch, lines, context):
    monkeypatch.setattr(search, "_WINDOW", 5)
    monkeypatch.setattr(search, "_CLUSTER", 2)
    write_tree(workspace, {"a": "".join(f"{line}\n" for line in lines).encode()})
    for pattern in ("x", "^$"):
        command = ["grep", "-Hn", *[f"-C{context}"] * bool(context), pattern, "a"]
        printed = subprocess.run(command, cwd=workspace, capture_output=True, text=True).stdout
        found = partial(call.found, "Grep", pattern=pattern, output_mode="content", context=context)
        assert anyio.run(found) == printed.splitlines()


async def test_a_key_is_masked_before_a_line_is_cut_and_cannot_be_guessed(
    call, workspace, monkeypatch
):
    monkeypatch.setenv("DB_PASSWORD", key := "hunter2-" * 5)
    write_tree(workspace, {"a": f"start{'.' * 380}{key}{'.' * 1590}{key}{'.' * 50}"})
    for result in (
        await call("Grep", pattern="start", output_mode="content"),
        await call("Read", file_path="a"),
    ):
        assert "[DB_PASSWORD]" in result.text
        assert "hunter" not in result.text
    assert await call.found("Grep", pattern="hunter") == []


@pytest.mark.parametrize(
    ("tool", "arguments", "note"),
    [
        ("Grep", {"pattern": "one", "glob": "*.js,*.py"}, "No file was searched"),
        ("Grep", {"pattern": r"one\ntwo"}, "a line break never matches"),
        ("Grep", {"pattern": r"[^\n]x\\n"}, None),
        ("Glob", {"pattern": ".git/*"}, "git's own: .git/"),
    ],
)
async def test_a_search_that_could_not_have_matched_says_so(call, workspace, tool, arguments, note):
    write_tree(workspace, {"a.py": "one\ntwo\n", ".git/HEAD": "one"})
    first, *notes = await call.lines(tool, **arguments)
    assert note in notes[0] if note else (first, notes) == ("No matches.", [])


@pytest.mark.parametrize(
    ("allow", "deny"),
    [
        ("Read", "Read(*.log)"),
        ("Read", "Read(src/m.py)"),
        ("Read", "Read(src/deep/*)"),
        ("Read(src/**)", "Read(**/Z*)"),
        ("Read(**/*.py)", "Read(src/deep/**)"),
        ("Read(src/*)", "Read(a.py)"),
    ],
)
async def test_a_search_shows_exactly_the_files_that_read_may_open(workspace, allow, deny):
    names = ("a.py", "b.log", "c.key", "m.py", "n.txt", "z.py")
    paths = [f"{folder}{name}" for folder in ("", "src/", "src/deep/") for name in names]
    write_tree(workspace, dict.fromkeys(paths, "x"))
    call = Caller(policy_in(workspace, allow=[allow, "Glob"], deny=[deny]))
    readable = [path for path in paths if (await call("Read", file_path=path)).ok]
    assert 0 < len(readable) < len(paths)
    assert await call.found("Glob", pattern="**") == sorted(readable)


async def test_a_rehearsal_spares_the_first_search_from_judging_old_paths(workspace, monkeypatch):
    write_tree(workspace, {"src/a.py": "x", "src/b.log": "x", ".gitignore": "*.log"})
    call, rehearsals, judged = Caller(policy_in(workspace, deny=["Read(c.py)"])), [], []
    rehearse_search(call.site.policy, SimpleNamespace(rehearse=lambda *a: rehearsals.append(a)))
    ((_, function, job),) = rehearsals
    await call.site.sandbox.call_shared(function, job(), timeout=60)
    write_tree(workspace, {"src/c.py": "x", "src/d.py": "x"})
    fate = Walk._fate
    monkeypatch.setattr(Walk, "_fate", lambda w, *a: judged.append(a[1][-1]) or fate(w, *a))
    assert await call.found("Grep", pattern="x") == ["src/a.py", "src/d.py"]
    assert judged == ["c.py", "d.py"]
