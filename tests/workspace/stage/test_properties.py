"""Whatever a command does to files, the workspace changes as in a plain shell where the policy
allows that, nowhere else, and undo restores it."""

import asyncio
import itertools
import os
import shutil
import stat
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import write_tree
from support.sandbox_driver import policy_of
from support.sandboxing import places_in
from support.trees import picture, undo

from remit.core.settings import read_settings
from remit.policy.shell import Script
from remit.workspace.changes import Store
from remit.workspace.sandboxes import Sandboxes

FILES = ["a.md", "b.py", "docs/c.md", "docs/d.py", "docs/deep/e.md", "docs/legal/f.md", "src/g.md"]
NAMES = [*FILES, "docs", "docs/deep", "docs/legal", "src", "link", "new.md", "docs/new", "src/n/m"]
# Each is tried with one or two of NAMES.
OPERATIONS = [
    "echo {n} > {0}",
    "echo {n} >> {0}",
    "rm -rf {0}",
    "rm -rf {0}; mkdir -p {0}; echo {n} > {0}/x.md",
    "rm -rf {0}; echo {n} > {0}",
    "mkdir -p {0}",
    "mv -T {0} {1}",
    "cp -aT {0} {1}",
    "ln -sfT {0} {1}",
    "test -f {0} && ln -fT {0} {1}",
    "chmod +x {0}",
    "test -d {0} && chmod 750 {0}",
    "touch {0}",
    "sed -i s/old/{n}/ {0}",
]
# Each grant, with what it lets a command change.
GRANTS = {
    "all": (["Write"], [], lambda name: True),
    "folder": (
        ["Write(docs/**)"],
        ["Write(docs/legal/**)"],
        lambda name: name.startswith("docs/") and not name.startswith("docs/legal/"),
    ),
    "pattern": (
        ["Write(**/*.md)"],
        [],
        lambda name: ".md/" in f"{name}/",
    ),
}
names = st.sampled_from(NAMES)
operations = st.lists(st.tuples(st.sampled_from(OPERATIONS), names, names), min_size=2, max_size=8)


def files(tree):
    return {name: entry for name, entry in tree.items() if not stat.S_ISDIR(entry[0])}


@pytest.mark.parametrize("grant", GRANTS)
def test_any_file_operations(surface, tmp_path, grant):
    tools, deny, allows = GRANTS[grant]
    counter = itertools.count()

    @settings(max_examples=int(os.environ.get("REMIT_TEST_EXAMPLES", 12)))
    @given(st.lists(operations, min_size=1, max_size=2))
    def check(commands):
        folder = tmp_path / str(next(counter))
        workspace = write_tree(folder / "workspace", {name: f"old {name}\n" for name in FILES})
        (workspace / "link").symlink_to("a.md")
        original, plain = picture(workspace), folder / "plain"
        policy = policy_of(places_in(folder), ["Bash", *tools], deny)
        sandbox = sandboxes.open(policy)
        for number, steps in enumerate(commands):
            text = "\n".join(f.format(*paths, n=n) for n, (f, *paths) in enumerate(steps))
            before = picture(workspace)
            shutil.rmtree(plain, ignore_errors=True)
            shutil.copytree(workspace, plain, symlinks=True)
            subprocess.run(["bash", "-c", text], cwd=plain, capture_output=True)
            script = Script.of("bash", "-c", text)
            ran = runner.run(sandbox.run(script, timeout=120, call_id=f"run/{number}"))
            after, wanted = picture(workspace), picture(plain)
            if grant == "all":
                assert after == wanted, ran.output
            was, now = files(before), files(after)
            assert all(allows(n) for n in was.keys() | now.keys() if was.get(n) != now.get(n))
            # The stage keeps empty folders, so a later command can find more than `plain` has.
            if number == 0 and now != files(wanted):
                assert "dropped the change to" in ran.output
        runner.run(sandbox.close())
        assert undo(Store(policy.places.state), "run") == {}
        assert picture(workspace) == original

    with asyncio.Runner() as runner:
        sandboxes = Sandboxes(read_settings())
        try:
            check()
        finally:
            runner.run(sandboxes.close())
