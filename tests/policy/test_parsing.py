import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import needs

from remit.policy.actions import Shell
from remit.policy.parsing import MOST_COMMANDS, parse
from remit.policy.shell import Plain, Redirect, Script, ScriptStep


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"""'a b' "c d" e\ f g'h'"i" '' """, ["a b", "c d", "e f", "ghi", ""]),
        (r'''"a\"b\$c\\d\e" '\n$x`y`' "  "''', ['a"b$c\\d\\e', "\\n$x`y`", "  "]),
        (r"""-E "^a$|^b$" "x$\|y" """, ["-E", "^a$|^b$", "x$\\|y"]),
        (r"HEAD~1 HEAD^ @{u} stash@{0} {} \;", ["HEAD~1", "HEAD^", "@{u}", "stash@{0}", "{}", ";"]),
        ("a#b a=b ! é 日本 # a comment; touch x", ["a#b", "a=b", "!", "é", "日本"]),
        ("a \\\n  b\\\n c 'd\ne'", ["a", "b", "c", "d\ne"]),
        ("'*' \\? '{a,b}' '~' \"~\" 2 '2'", ["*", "?", "{a,b}", "~", "~", "2", "2"]),
        (
            '-m "fix: it\'s done!\n\nMore (text) & <such>."',
            ["-m", "fix: it's done!\n\nMore (text) & <such>."],
        ),
        (
            "install a==1.0 --format=%h,%s a.py::t",
            ["install", "a==1.0", "--format=%h,%s", "a.py::t"],
        ),
    ],
)
def test_quoting_is_read_as_bash_reads_it(text, words):
    assert parse("x " + text) == Script.of("x", *words)


def test_operators_become_steps_and_pipelines():
    a, b, c, d, e = (Plain((name,)) for name in "abcde")
    assert parse("\n a | b &&\n c || d ; e;\n\n") == Script(
        (
            ScriptStep((a, b)),
            ScriptStep((c,), "success"),
            ScriptStep((d,), "failure"),
            ScriptStep((e,)),
        )
    )


@pytest.mark.parametrize(
    ("text", "redirects"),
    [
        ("x > f y", [(1, "write", "f")]),
        (">>'f g' x y", [(1, "append", "f g")]),
        ("x y<f 2>/dev/null", [(0, "read", "f"), (2, "write", "/dev/null")]),
        ("x y 2>&1 1>f", [(2, "duplicate", "1"), (1, "write", "f")]),
        ("x y &>f", [(1, "write", "f"), (2, "duplicate", "1")]),
        ("x y >&2", [(1, "duplicate", "2")]),
        ("x y >/dev/stderr", [(1, "duplicate", "2")]),
        ("x y |& z", [(2, "duplicate", "1")]),
    ],
)
def test_redirects_become_data(text, redirects):
    assert parse(text).commands[0] == Plain(("x", "y"), tuple(Redirect(*r) for r in redirects))


def test_assignments_are_kept_apart_from_arguments():
    script = parse("A='1 2' x y=z > f | z && w")
    assert script.commands[0] == Plain(("x", "y=z"), (Redirect(1, "write", "f"),), ("A=1 2",))


def test_the_temp_folder_is_the_only_variable():
    text = """x $TMPDIR/a "${TMPDIR}b" '$TMPDIR'"""
    assert parse(text, "/t") == Script.of("x", "/t/a", "/tb", "$TMPDIR")
    assert "a variable" in parse(text).syntax
    assert "a variable" in parse("x $TMPDIRS", "/t").syntax


@pytest.mark.parametrize(
    ("reason", "texts"),
    {
        "command substitution": ["x $(y)", "x `y`", 'x "a$(y)"', 'x "`y`"', "A=$(y) x", "x > $(y)"],
        "variable": ["x $A", 'x "${A}"', "$A", 'x "$?"', 'x "$\\\nA"'],
        "arithmetic": ["x $((1))", "x $[1]"],
        "single quotes": ["x $'a'"],
        "glob": ["x *.py", "x a?", "x [ab]", "x > *"],
        "brace expansion": ["x {a,b}", "x a{1..3}", "x {'a',b}"],
        "home folder": ["x ~", "x ~/a", "A=~/a x", "x > ~/f"],
        "here-document": ["x <<E\na\nE", "x <<< a"],
        "process substitution": ["x <(y)", "x >(y)"],
        "subshell": ["(x)", "f() { x; }"],
        "background": ["x &", "x & y"],
        "keyword": ["if x; then y; fi", "for a in b; do x; done", "! x", "{ x; }", "time x"],
        "builtin": ["export A=1", "eval x", "exec x", "source f", ". f", "'eval' x"],
        "never closed": ["x 'a", 'x "a'],
        "lacks a command": ["x &&", "| x", "x ;; y", "x | ; y", ";"],
        "no command": ["A=1", "> f", "A=1; x"],
        "assignment other": ["A+=1 x", "'A'=1 x"],
        "redirect other": ["x 3>f", "x >&f", "x <>f", "x 2>&-", "x >|f", "x 2\\\n>f"],
        "no file": ["x >", "x > ''", "x > #f", "x > 2>f"],
        "named stream": ["x {fd}>f"],
        "middle of a word": ["x a\\\nb"],
        "character": ["x a\rb", "x \x1b", "x \0"],
        "'cd'": ["cd", "cd -", "cd a b", "cd a | x", "cd a > f"],
        "more than": ["x;" * (MOST_COMMANDS + 1)],
        "two ways": ["x\n\\y"],
    }.items(),
)
def test_anything_else_needs_a_shell(reason, texts):
    for text in texts:
        assert reason in parse(text).syntax, text


# `rec` is the only program on PATH, so whatever else the text names cannot run.
RECORDER = """#!/bin/sh
printf '%s\\0' "$#" "${V-unset}" "$@" >> "$LOG.$$"
"""
PIECES = st.sampled_from(
    [
        *[
            "a",
            "b",
            "1",
            "2",
            "-",
            "=",
            ":",
            ",",
            "..",
            "#",
            "~",
            "!",
            "%",
            "^",
            "é",
            "]",
            "{",
            "}",
        ],
        *["' '", "''", "'\\'", "'\"'", "'$V'", "'\n'", '" "', '""', '"\'"', '"a$"', '"$ a"'],
        *['"\\a"', '"\\\\"', '"\\$V"', '"\\\n"', '"\\""', "\\ ", "\\a", "\\\\", "\\'", "\\\n"],
        *[" ", " ", " ", " ", "\t", " 2>&1", " >o", ">>o", " <i", "&>o", "V="],
        *["; rec ", " && rec ", "|rec ", "\nrec ", ";V=a\\ b rec "],
    ]
)
NOISE = st.sampled_from(list("'\"\\$*?[(){}<>|;\n\r"))
LINES = st.lists(PIECES, max_size=10) | st.lists(PIECES | NOISE, max_size=6)


def recorded_by_bash(text, folder):
    for name, content in {"rec": RECORDER, "i": "", "ab": ""}.items():
        (folder / name).write_text(content)
    (folder / "rec").chmod(0o755)
    environment = {"PATH": str(folder), "LOG": str(folder / "log"), "HOME": str(folder)}
    command = [needs.program("bash"), "-c", text]
    subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, check=True)
    return sorted(log.read_bytes().decode().split("\0")[1:-1] for log in folder.glob("log.*"))


@settings(max_examples=300)
@given(LINES.map(lambda pieces: "rec " + "".join(pieces)))
def test_bash_passes_the_same_arguments(tmp_path_factory, text):
    script = parse(text)
    assume(not isinstance(script, Shell))
    assume(all(command.argv[0] == "rec" for command in script.commands))
    assume(all(step.when != "failure" for step in script.steps))
    files = [r for c in script.commands for r in c.redirects if r.mode != "duplicate"]
    assume(all(r.target == "i" if r.mode == "read" else r.target[0] == "o" for r in files))
    folder = tmp_path_factory.mktemp("bash")
    expected = [[(c.assignments or ["V=unset"])[-1][2:], *c.argv[1:]] for c in script.commands]
    assert recorded_by_bash(text, folder) == sorted(expected)
    written = {r.target for r in files if r.mode != "read"}
    assert {path.name for path in folder.glob("o*")} == written
