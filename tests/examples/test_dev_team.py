"""A day's work with dev-team in `remit chat`, on a scripted model, beside the same in a shell."""

import json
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
  - {id: todo, name: no TODO, language: pygrep, entry: TODO, exclude: ^\\.pre-commit}
"""
STATE = "git log --format='%H %s'; git status -sb; git ls-files -s; git fsck --no-dangling"


class Day(NamedTuple):
    """The edits are a file, a text in it, and its replacement. `page` shows the first one's."""

    setup: str
    install: str
    server: str
    edits: list[tuple[str, str, str]]
    page: str
    shows: str
    tests: str


def flaskr(folder):
    """The web application of Flask's tutorial."""
    shutil.copytree(web_projects() / "flaskr", folder)
    ignored = ".venv/\ninstance/\n__pycache__/\n.pytest_cache/\n"
    write_tree(folder, {".gitignore": ignored, "requirements.txt": "flask\npytest\n"})
    hello = '    @app.route("/hello")\n'
    route = '    app.get("/size")(lambda: __import__("humanize").naturalsize(3000))  # TODO\n'
    return Day(
        setup=f"{sys.executable} -m venv .venv && .venv/bin/pip install -qr requirements.txt",
        install="pip install -q humanize && echo humanize >> requirements.txt",
        server="flask --app flaskr run --debug",
        edits=[
            ("flaskr/__init__.py", hello, route + hello),
            ("flaskr/__init__.py", "  # TODO", ""),
        ],
        page="localhost:5000/size",
        shows="3.0 kB",
        tests="python -m pytest -q",
    )


def monorepo(folder):
    """Vite's starter application, and a library beside it, in a pnpm workspace."""
    needs.program("pnpm")
    shutil.copytree(web_projects() / "vite", folder / "apps/web")
    app = json.loads((folder / "apps/web/package.json").read_text())
    app["dependencies"] = {"@day/time": "workspace:*"}
    library = {"name": "@day/time", "type": "module", "main": "index.js"}
    library["scripts"] = {"test": "node index.js"}
    files = {
        "package.json": '{"private": true}',
        "pnpm-workspace.yaml": "packages: [apps/*, packages/*]\n",
        ".npmrc": "ignore-scripts=true\nsave-exact=true\n",
        ".gitignore": "node_modules\ndist\n",
        "apps/web/package.json": json.dumps(app),
        "packages/time/package.json": json.dumps(library),
        "packages/time/index.js": "export const day = 0\n",
    }
    write_tree(folder, files)
    first = "import './style.css'\n"
    used = "import ms from 'ms'\ndocument.title = ms('1d') // TODO\n"
    return Day(
        setup="pnpm install",
        install=f"pnpm --filter {app['name']} add ms bottleneck",
        server=f"pnpm --filter {app['name']} dev --host 127.0.0.1",
        edits=[
            ("apps/web/src/main.js", first, first + used),
            ("apps/web/src/main.js", " // TODO", ""),
        ],
        page="localhost:5173/src/main.js",
        shows="deps/ms.js",
        tests=f"pnpm -r test && pnpm --filter {app['name']} build",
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


@pytest.mark.parametrize("project", [flaskr, monorepo])
def test_a_days_work_ends_as_in_a_plain_shell(backend, tmp_path, monkeypatch, project):
    needs.program("pre-commit")
    workspace, plain = tmp_path / "project", tmp_path / "plain"
    with registries.serving() as place:
        registries.developers_home(tmp_path / "home", place, monkeypatch)
        for folder in (workspace, plain):
            day = project(folder)
            write_tree(folder, {".pre-commit-config.yaml": HOOKS})
            start = "git init -qb main && git add . && git commit -qm Start && pre-commit install"
            in_shell(folder, f"{DATES}; {day.setup} && {start}")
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
    assert day.shows in built[4]
    assert "no TODO" in built[5] and "[exit code 1]" in built[5]
    assert "Feature (HEAD -> day)" in reviewed[0]
    others = [*built[:5], *built[6:], *reviewed, *team.told["brief-notes"]]
    assert [each for each in others if "exit code" in each or "dropped" in each] == []
    assert TOKEN not in json.dumps(server.requests)
    assert in_shell(workspace, STATE) == in_shell(plain, STATE)
    # What was installed works outside the sandbox too, with no registry to fall back on.
    check = "CI=true pnpm install --offline" if project is monorepo else "pip show humanize"
    in_shell(workspace, f"PATH=$PWD/.venv/bin:$PATH; {check} && {day.tests}")
