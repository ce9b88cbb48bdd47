"""A day's work with dev-team in `remit chat`, on a scripted model, beside the same in a shell."""

import json
import re
import shutil
import sys
from typing import NamedTuple

import pytest
from support import needs, registries
from support.examples import EXAMPLES
from support.files import write_tree
from support.git_twins import DATES
from support.model_server import MODEL, ModelServer, calls, offered, results, text
from support.registries import TOKEN, in_shell, web_projects
from support.terminals import CTRL_D, Terminal

HOOKS = """repos:
- repo: local
  hooks:
  - {id: todo, name: no TODO, language: pygrep, entry: TODO, files: ^httpbin/core}
"""
STATE = "git log --format='%H %s'; git status -sb; git ls-files -s; git fsck --no-dangling"


class Day(NamedTuple):
    """The edits are a file, a text in it, and its replacement. `page` shows the first one's.

    A hook refuses the first with `refusal`, and the second mends that. `check` needs no registry.
    """

    setup: str
    install: str
    server: str
    edits: list[tuple[str, str, str]]
    page: str
    shows: str
    refusal: str
    tests: str
    check: str


def httpbin(folder):
    """The service behind httpbin.org. Its package has no hooks and no .gitignore."""
    shutil.copytree(web_projects() / "httpbin", folder)
    ignored = ".venv/\n__pycache__/\n.pytest_cache/\n"
    write_tree(folder, {".gitignore": ignored, ".pre-commit-config.yaml": HOOKS})
    deny = '@app.route("/deny")\n'
    route = 'app.get("/size")(lambda: __import__("humanize").naturalsize(3000))  # TODO\n'
    return Day(
        setup=f"{sys.executable} -m venv .venv && .venv/bin/pip install -qe . pytest",
        install="""pip install -q humanize && sed -i '/"six",/i\\    "humanize",' pyproject.toml""",
        server="flask --app httpbin run --debug",
        edits=[("httpbin/core.py", deny, route + deny), ("httpbin/core.py", "  # TODO", "")],
        page="localhost:5000/size",
        shows="3.0 kB",
        refusal="no TODO",
        tests="python -m pytest -q",
        check="pip show humanize",
    )


def sqlmesh(folder):
    """SQLMesh's repository, whose editor extension and web applications are a pnpm workspace.

    Its own hooks check only Python, so the developer has added one that runs its formatter.
    """
    needs.program("pnpm")
    shutil.copytree(web_projects() / "sqlmesh", folder)
    staged = "git diff --cached --name-only -- '*.tsx' | xargs -r pnpm exec prettier --check"
    write_tree(folder, {".git/hooks/pre-commit": f"#!/bin/sh\n{staged}\n"})
    (folder / ".git/hooks/pre-commit").chmod(0o755)
    store, kept = "~/.local/share/pnpm/store", web_projects() / "store"
    copy = f"mkdir -p {store}; cp -aln {kept}/. {store} || cp -an {kept}/. {store}"
    install = "pnpm install --offline --filter react --filter sqlmesh-extension-bus --filter ."
    main, first = "vscode/react/src/main.tsx", "import { StrictMode } from 'react'\n"
    used = "import Limit from \"bottleneck\"\nimport { isErr } from '@bus/result'\n"
    return Day(
        setup=f"{copy}; {install}",
        install="pnpm --filter react add bottleneck",
        server="pnpm --filter react dev --host 127.0.0.1",
        edits=[
            (main, first, f"{used}console.log(Limit, isErr)\n{first}"),
            (main, '"bottleneck"', "'bottleneck'"),
        ],
        page="localhost:5173/src/main.tsx",
        shows="deps/bottleneck.js",
        refusal="Code style issues",
        tests="pnpm --filter sqlmesh-extension-bus lint && pnpm --filter react test",
        check=f"CI=true {install} && ls vscode/react/node_modules/bottleneck/.env",
    )


def bash(command, **more):
    return "Bash", {"command": f"{DATES}; {command}", **more}


def edit(file, old, new):
    return "Edit", {"file_path": file, "old_string": old, "new_string": new}


def until(command):
    return bash(f"until {command}; do sleep 0.2; done")


class Team:
    """Plays each agent by its brief, and keeps what its calls gave."""

    def __init__(self, briefs, messages):
        self._briefs, self._messages, self.told = briefs, messages, {}

    def __call__(self, body):
        sent = [each["content"] for each in body["messages"] if each["role"] == "user"]
        told = results(body)
        if "coder" in offered(body):
            steps = [
                step
                for name in self._messages
                if name in str(sent)
                for step in self._messages[name]
            ]
            return calls(steps[len(told)]) if steps[len(told) :] else text(f"Finished {len(sent)}.")
        brief = next(name for name in self._briefs if name in str(sent))
        self.told[brief], steps = told, self._briefs[brief]
        return calls(steps[len(told)]) if steps[len(told) :] else text("Done.")


@pytest.mark.parametrize("project", [httpbin, sqlmesh])
def test_a_days_work_ends_as_in_a_plain_shell(backend, tmp_path, monkeypatch, project):
    needs.program("pre-commit")
    workspace, plain = tmp_path / "project", tmp_path / "plain"
    with registries.serving() as place:
        registries.developers_home(tmp_path / "home", place, monkeypatch)
        for folder in (workspace, plain):
            day = project(folder)
            start = "git init -qb main && git add . && git commit -nqm Start"
            in_shell(
                folder, f"{DATES}; {day.setup} && {start} && pre-commit install --install-hooks"
            )
        first, second = (
            "git switch -qc day && git add -A",
            "git add NOTES.md && git commit -qm Notes",
        )
        briefs = {
            "brief-build": [
                bash(day.install),
                bash(day.server, run_in_background=True),
                until(f"curl -so /dev/null {day.page}"),
                edit(*day.edits[0]),
                until(f"curl -s {day.page} | grep '{day.shows}'"),
                bash(f"{first} && git commit -qm Feature"),
                edit(*day.edits[1]),
                bash("git commit -qam Feature"),
            ],
            "brief-review": [bash("git log -1 --format=%s%d"), bash(day.tests)],
            "brief-notes": [
                ("Write", {"file_path": "NOTES.md", "content": "Notes\n"}),
                bash(second),
            ],
        }
        team = Team(
            briefs,
            {
                "message-one": [
                    ("coder", {"brief": "brief-build"}),
                    ("reviewer", {"brief": "brief-review"}),
                ],
                "message-two": [("coder", {"brief": "brief-notes"})],
            },
        )
        with (
            ModelServer(team) as server,
            Terminal(
                "chat", EXAMPLES / "dev-team", "--model", MODEL, env=server.env, cwd=workspace
            ) as chat,
        ):
            chat.at_prompt("Alt-Enter for a new line")
            for number, message in enumerate(["message-one", "message-two"], 1):
                chat.enter(message)
                chat.see(f"Finished {number}.", seconds=480)
                chat.at_prompt(f"Finished {number}.")
            chat.type(CTRL_D)
            assert chat.exit_code() == 0

        in_shell(plain, f"PATH=$PWD/.venv/bin:$PATH; {day.install}")
        for file, old, new in day.edits:
            (plain / file).write_text((plain / file).read_text().replace(old, new))
        in_shell(
            plain, f"{DATES}; {first} && git commit -qm Feature; echo Notes > NOTES.md; {second}"
        )

    built, reviewed = team.told["brief-build"], team.told["brief-review"]
    assert day.shows in built[4], built
    assert day.refusal in built[5] and "[exit code 1]" in built[5]
    assert "Feature (HEAD -> day)" in reviewed[0]
    coded = [*built[:5], *built[6:], *team.told["brief-notes"]]
    assert [each for each in (*coded, *reviewed) if re.search("exit code|failed:", each)] == []
    assert [each for each in coded if "dropped" in each] == []
    assert TOKEN not in json.dumps(server.requests)
    assert in_shell(workspace, STATE) == in_shell(plain, STATE)
    # What was installed works outside the sandbox too, with no registry to fall back on.
    in_shell(workspace, f"PATH=$PWD/.venv/bin:$PATH; {day.check} && {day.tests}")
