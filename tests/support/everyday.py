"""Everyday commands on three projects by other people, which `.ci/tools/projects.sh` fetches.

The commands of a project run in order, each in a new shell. Each succeeds in a plain shell, unless
it is in `FAILING`.
"""

import subprocess
import sys
from pathlib import Path

from support import needs
from support.repositories import git

POOL = "python -c 'import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]'"
TERMINAL = 'python -c \'import pty; exit(pty.spawn(["test", "-t", "0"]))\''
LOOPBACK = (
    "node -e \"const s = http.createServer((_, r) => r.end()).listen(0, '127.0.0.1', () => "
    "http.get('http://127.0.0.1:' + s.address().port, () => process.exit(0)))\""
)
NAMES_FOLDER = "coverage run -m unittest tests.test_fifo && coverage report > coverage.txt"
FIXED_TEMP = 'f=$(mktemp /tmp/everyday.XXXXXX) && cp README.md "$f" && rm "$f"'
PROCESSES = "ps -p $$"
RENAME = "python -c \"import os; os.rename('docs', 'manual')\""

# cachetools 5.5.2, from PyPI.
PYTHON = (
    "touch new.txt",
    "mkdir -p scratch/a/b && cp -a tests scratch/a",
    "sed -i s/cachetools/Cachetools/ README.rst",
    "mv scratch/a moved && rmdir scratch",
    "rm -r moved new.txt",
    "ln -s README.rst readme && ln LICENSE COPYING",
    "printf '#!/bin/sh\\necho hi\\n' > hi.sh && chmod +x hi.sh && ./hi.sh > hi.txt",
    "grep -rn 'def __' src | sort | awk -F: '{print $1}' | uniq -c > counts.txt",
    "find tests -name '*.py' -print0 | sort -z | xargs -0 wc -l | tee lines.txt",
    "diff <(head -3 LICENSE) <(head -3 COPYING) && cat /dev/stdin <<< done > /dev/stderr",
    'tar -czf "$TMPDIR/t.tgz" tests && mkdir out && tar -xzf "$TMPDIR/t.tgz" -C out',
    "install -m 600 LICENSE out/private && truncate -s 10 out/private && rm -r out/tests",
    "pytest -q tests/test_lru.py tests/test_keys.py",
    "echo 'def test_it(): assert 0' > tests/test_new.py; pytest -q tests/test_new.py",
    # The editable install must import the changed code.
    "echo 'NEW = 1' >> src/cachetools/keys.py; python -c 'from cachetools.keys import NEW'",
    "python -m unittest -q tests.test_ttl",
    NAMES_FOLDER,
    "ruff check --no-fix src",
    "ruff format tests",
    "python -m compileall -q --invalidation-mode checked-hash src",
    "python -m build --wheel --no-isolation",
    "python -m venv --without-pip second && second/bin/python -c 'import json'",
    "uv pip install -q --no-index --python second/bin/python dist/*.whl",
    "uv pip list -q --format freeze > frozen.txt",
    POOL,
    TERMINAL,
    RENAME,
    "git status --short > status.txt",
    "git diff --stat > stat.txt",
    "git stash",
    "git stash pop",
    "git checkout -- README.rst",
    "git mv tox.ini tox.cfg && git mv src/cachetools src/cached",
    "git switch -c topic && git add -u && git commit -qm second",
    "git log --format=%s --name-status > log.txt",
    "git switch -",
    "git merge --no-ff -m third topic",
    "git revert --no-edit -m 1 HEAD",
    "git reset --hard topic && git tag v1 && git describe --tags > version.txt",
    "git blame -s setup.py | cut -d' ' -f2- > blame.txt",
    "git clean -fdq",
)
# minimist 1.2.8, from npm.
NODE = (
    "node example/parse.js -a b > parsed.txt",
    "tape test/bool.js test/dash.js",
    "npm run tests-only",
    "node -e \"require('assert').equal(require('./')(['-n1']).n, 2)\"",
    "prettier --check index.js",
    "prettier --write index.js test/num.js",
    "echo 'export const n: number = 1' > a.ts && tsc --lib es5 --types node_x a.ts",
    "npm pkg set scripts.build='esbuild index.js --bundle --minify --outdir=dist'",
    "npm run build",
    "npx --no esbuild a.ts --outfile=dist/a.js",
    "npm pack --ignore-scripts",
    "mkdir app && cd app && npm init -y > /dev/null && npm install --no-audit ../minimist-*.tgz",
    "rm -rf app/node_modules coverage",
    "git add index.js && git diff --cached > index.patch && git restore --staged --worktree .",
    "git apply index.patch",
    LOOPBACK,
    FIXED_TEMP,
    PROCESSES,
)
# strsim, as Debian takes it from crates.io.
RUST = (
    "cargo metadata --format-version 1 --no-deps > /dev/null",
    "cargo check",
    "cargo build",
    "cargo test --lib",
    "cargo fmt --check",
    "cargo fmt",
    "cargo clippy",
    "cargo tree --prefix none | cut -d' ' -f1 > tree.txt",
    'mkdir -p examples && echo \'fn main() { print!("{}", strsim::levenshtein("a", "bc")) }\' '
    "> examples/d.rs && cargo run -q --example d > distance.txt",
    "echo 'fn broken(' >> src/lib.rs && cargo check",
    "git checkout src/lib.rs",
    "cargo init -q --lib --name inner inner",
    "cargo clean",
)
COMMANDS = {"python": PYTHON, "node": NODE, "rust": RUST}
FAILING = {PYTHON[13]: 1, NODE[3]: 1, NODE[4]: 1, NODE[6]: 2, RUST[4]: 1, RUST[9]: 101}
_IGNORED = {
    "python": ".venv\n*.egg-info\nbuild\ndist\n__pycache__\n.coverage\n",
    "node": "node_modules\ncoverage\n.nyc_output\n",
    "rust": "target\n",
}


def check_out(project, folder):
    """Put `project` at `folder` as its developer has it: in git, with its tools installed."""
    asked = subprocess.run([needs.program("remit-test-projects")], capture_output=True, text=True)
    fetched = Path(asked.stdout.strip())
    subprocess.run(["cp", "-a", "--no-preserve=ownership", fetched / project, folder], check=True)
    (folder / ".gitignore").write_text(_IGNORED[project])
    if project == "python":
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True
        )
        install = [fetched / "uv", "pip", "install", "-q", "--no-config"]
        install += ["--link-mode=copy", "--no-cache", "--no-index", "-f", fetched / "wheels"]
        tools = ("build", "coverage", "pytest", "ruff", "setuptools", "uv", "wheel")
        subprocess.run([*install, *tools, "-e", "."], cwd=folder, check=True, env={})
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(folder, *command)
    return folder
