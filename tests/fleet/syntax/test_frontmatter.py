import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.loading import errors, held, loaded, reading

from remit.fleet.load import load_fleet, read_fleet
from remit.fleet.syntax.entries import entries_of

CLEAN = "---\nname: a\ndescription: Café review\ntools: Read, Grep\n---\nDo it.\n"
CORPUS = Path(__file__).parents[4] / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="needs the corpus of agent files")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        ("\n \n" + CLEAN).encode(),
        CLEAN.replace("\n", "  \n").encode(),
        CLEAN.replace("---\nDo", "-" * 40 + "\nDo").encode(),
        CLEAN.replace("name", "Name").replace("Read, Grep", "read ,GREP,").encode(),
        CLEAN.replace("tools: ", "tools:").encode(),
        CLEAN.replace(": ", ":\t").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    agent = loaded(tmp_path, files={"agents/x.md": content}).agents["a"]
    assert (agent.description, agent.prompt) == ("Café review", "Do it.")
    assert held(agent) == ["Read", "Grep"]


@pytest.mark.parametrize(
    ("keys", "rules"),
    [
        ("description: Use when: a review is due\ntools: Read", ["Read"]),
        ('description: Use it.\nuser: "go"\nassistant: "ok"\ntools: Read', ["Read"]),
        ("description: Use.\n<example>\nuser: go\nOutput: x\n</example>\ntools: Read", ["Read"]),
        ("description: a: b\ntools:\n- Read\n# a comment\n- Grep", ["Read", "Grep"]),
        ("description: a: b\ntools: Read, Bash\ndisallowedTools:\n  - Bash", ["Read"]),
        ("description: a\nmore\ntools: Read, Bash\nDisallowedTools: Bash", ["Read"]),
        ("description: |\n  tools: Bash\ntools: Read", ["Read"]),
        ("tools: Bash(cut -f1,2 *), Read", ["Bash(cut -f1,2 *)", "Read"]),
        ("tools: [Bash(cut -f1,2 x), Read]", ["Bash(cut -f1,2 x)", "Read"]),
        ("tools: Bash(git commit -m fix: *)", ["Bash(git commit -m fix: *)"]),
        ("tools: Read(c#/**) # only C#, Bash", ["Read(c#/**)"]),
        ("tools: ['Read(a #1/**)']", ["Read(a #1/**)"]),
        ("tools: |\n  Read\n  Grep", ["Read", "Grep"]),
        (
            "tools: *\ndisallowedTools: WebSearch, WebFetch, Bash, Write, Edit, Glob",
            ["Read", "Grep"],
        ),
        ("tools:\xa0Bash(git\xa0diff)", ["Bash(git diff)"]),
        ("tools: []", []),
        ("tools:", []),
        ("tools: no", []),
    ],
)
def test_what_has_one_meaning_is_read(tmp_path, keys, rules):
    assert held(loaded(tmp_path, 'default_tools = ["Edit"]', a=keys).agents["a"]) == rules


@pytest.mark.parametrize(
    ("keys", "code", "line"),
    [
        ("tools: Read\ntools: Bash", "duplicate-key", 3),
        ("description: a: b\ntools: Read\ntools: Bash", "duplicate-key", 4),
        ("disallowedTools: Read\nDisallowedTools: Bash", "duplicate-key", 3),
        ("Tools: Read", "unknown-key", 2),
        ("description: a\nmore\nTools: Read", "unknown-key", 4),
        ("description: a\nmore\ndisalowedTools: Bash", "unknown-key", 4),
        ("description: a\nmore\nallowed tools: Read", "unknown-key", 4),
        ("disallowed_tools: Bash", "unknown-key", 2),
        ("permissions:\n  deny: [Bash]", "unknown-key", 2),
        ("metadata:\n  disallowedTools: Bash", "unknown-key", 2),
        ("description: a\nuser: go\ntools: Bash\nassistant: ok", "ambiguous-frontmatter", 5),
        ("description: a\n<example>\ntools: Bash", "ambiguous-frontmatter", 4),
        ("description: a: b\nIt may say:\ntools: Bash", "ambiguous-frontmatter", 4),
        ("description: Reviews\n  tools: Read", "ambiguous-frontmatter", 3),
        ("description: >\n  Reviews\n  disallowedTools: Bash", "ambiguous-frontmatter", 4),
        ("description: >\n  Reviews\n  Tools: Read", "ambiguous-frontmatter", 4),
        ('description: "a\ntools: Read\nb"', "ambiguous-frontmatter", 3),
        ("tools: Bash\n---\ndisallowedTools: Bash", "ambiguous-frontmatter", 4),
        ("disallowedTools: Write,\nEdit", "ambiguous-frontmatter", 3),
        ("disallowedTools: Write\n  Edit", "bad-rule", 2),
        ("disallowedTools: Bash(rm *) Bash(mv *)", "bad-rule", 2),
        ("disallowedTools: Bash(echo #1), Write", "bad-rule", 2),
        ("disallowedTools: Bash(rm *, Write", "bad-rule", 2),
        ("tools: false", "bad-value", 2),
        ("tools:\n  write: false", "bad-value", 2),
        ("sandbox: no", "bad-value", 2),
        ("sandbox: false", "bad-value", 2),
        ("sandbox:\n  env: [A]\n  env: [B]", "duplicate-key", 4),
        ("x: &x {tools: Read}\n<<: *x", "bad-yaml", 3),
        ("name: a\noutput: {type: string", "bad-yaml", 3),
    ],
)
def test_what_could_widen_a_grant_is_not_guessed(tmp_path, keys, code, line):
    assert errors(reading(tmp_path, a=keys)) == [(code, line)]


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n" + CLEAN,
        CLEAN.removeprefix("---\n"),
        CLEAN.replace("---\nDo", "Do"),
        CLEAN.replace("---", "\u2014"),
        "```markdown\n" + CLEAN + "```\n",
    ],
)
def test_a_near_miss_does_not_vanish(tmp_path, text):
    found = reading(tmp_path, files={"agents/x.md": text}, b="tools: []")
    assert errors(found) == [("bad-frontmatter", 1)]


def test_plain_markdown_is_not_an_agent(tmp_path):
    files = {"agents/README.md": f"# Agents\n\nLike this:\n\n```\n{CLEAN}```\n", "agents/e.md": ""}
    assert list(loaded(tmp_path, files=files, b="tools: []").agents) == ["b"]


def test_no_and_off_are_words(tmp_path):
    agent = loaded(tmp_path, a="name: no\nsandbox: off\noutput: {enum: [yes, no]}").agents["no"]
    assert agent.grant.sandbox.off
    assert agent.output.json == {"enum": ["yes", "no"]}


def test_an_alias_bomb_and_deep_nesting_are_refused(tmp_path):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 30)]
    found = reading(
        tmp_path,
        bomb="\n".join(["k0: &k0 x", *levels]),
        deep="output: " + "[" * 500 + "]" * 500,
        chain="\n".join(["k0: &k0 x", *(f"k{n}: &k{n} [*k{n - 1}]" for n in range(1, 200))]),
        lenient="description: a: b\noutput: " + "{a: " * 50_000,
    )
    assert [finding.code for finding in found.errors] == ["too-large"] * 4
    assert len(reading(tmp_path, deep="output: " + "[" * 500_000).errors) == 4


def test_too_many_lines_or_rules_are_refused(tmp_path):
    found = reading(tmp_path, a="# x\n" * 10_001, b=f"tools: Agent({'a, ' * 5001})")
    assert errors(found) == [("too-large", 1), ("too-large", 2)]


def test_raw_files_are_kept_when_names_repeat(tmp_path):
    found = reading(tmp_path, a="name: x\ntools: LS, Agent(a, b)", b="name: x\ndescription: a: b")
    assert [(f.name, f.declared, f.body, f.body_line) for f in found.files] == [
        ("x", ("LS", "Agent(a, b)"), "Do it.\n", 5),
        ("x", None, "Do it.\n", 5),
    ]
    assert found.files[1].keys["description"].at.line == 3
    assert ("duplicate-name", 2) in errors(found)


PIECES = [
    "tools",
    "description",
    "ask",
    "output",
    "examples",
    "sandbox",
    "grader",
    "effects",
    "name",
]
PIECES += [*"\n\n[]{}(),*&#!\"'|>?\t\0\u2028", ": ", ":", "  ", "- ", "---", "Read", "Agent", "1"]


@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_no_frontmatter_crashes_the_loader_or_grants_what_it_does_not_name(tmp_path, pieces):
    text = "".join(pieces)
    found = reading(tmp_path, a=text)
    assert found.files or found.errors
    for agent in found.agents:
        assert "*" in text or set(agent.grant.tools) <= {"Read"}


@needs_corpus
def test_every_corpus_file_declares_what_it_should():
    files = {
        str(file.path.relative_to(CORPUS.resolve())): file for file in read_fleet(CORPUS).files
    }
    rows = [json.loads(line) for line in (CORPUS / "declared.jsonl").read_text().splitlines()]
    assert len(rows) > 400
    for row in rows:
        file = files[row["path"]]
        banned = file.keys.get("disallowedTools")
        assert (row["name"], row["tools"], row["disallowedTools"]) == (
            file.name,
            None if file.declared is None else list(file.declared),
            banned and [entry.text for entry in entries_of(banned)],
        )


@needs_corpus
def test_every_corpus_setting_is_tolerated_and_grants_nothing(tmp_path):
    for number, path in enumerate((CORPUS / "settings").iterdir()):
        rules = json.loads(path.read_text())["permissions"]
        rules["ask"] = rules.get("allow", [])
        files = {".claude/settings.json": json.dumps({"permissions": rules})}
        reading(tmp_path / str(number), files=files, a="tools: []")
        agent = load_fleet(tmp_path / str(number)).agents["a"]
        written = [str(rule) for rule in agent.grant.deny if not rule.implied]
        assert (held(agent), written) == ([], rules.get("deny", []))
