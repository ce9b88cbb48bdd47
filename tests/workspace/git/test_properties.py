"""Whatever an agent does with git's plumbing, it stays within its grant and can be undone."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.audits import command
from support.git_twins import Team, shell, state
from support.repositories import contents
from support.sandboxing import SECRET, working

# The agent may write `a` and `src`. It may only read `both`, and sees neither `.env` nor `pay`.
GRANT = {"tools": "Read, Write(a), Write(src/**), Bash", "disallowedTools": "Read(pay/**)"}
SETUP = f"""usual; echo {SECRET}1 >.env; mkdir pay; echo {SECRET}2 >pay/day; echo {SECRET}3 >src/was
git add .; git commit -qm secrets; git mv src/was src/id_rsa; git commit -qm moved
echo {SECRET}4 | git hash-object -w --stdin >src/dangling; echo x >>a; git stash -q
git remote add origin https://git.example/r; git config core.hooksPath src/hooks"""
PATHS = st.sampled_from(["a", "src/was", "src/new", "both", ".env", "pay/day", ".claude/x", "../x"])
BLOBS = st.sampled_from(
    [
        *(f"$(git rev-parse main:{name})" for name in (".env", "pay/day", "src/id_rsa", "both")),
        "$(cat src/dangling)",
        *["$(echo planted | git hash-object -w --stdin)"] * 3,
    ]
)
COMMITS = st.sampled_from(["HEAD", "HEAD~", "main", "release", "topic", "stash", "ORIG_HEAD"])
REFS = st.sampled_from(
    ["HEAD", "ORIG_HEAD", "refs/heads/main", "refs/heads/new", "refs/tags/v", "refs/stash"]
)
NEW = "$(git commit-tree -m x -p {} $(git write-tree))"
RUN = "touch $RAN"


def form(text, *parts):
    return st.builds(text.format, *parts)


STEPS = st.one_of(
    form("git update-index --add --cacheinfo 100644,{},{}", BLOBS, PATHS),
    form("git update-index --add --cacheinfo 100644,{},{}; git commit -qm x", BLOBS, PATHS),
    form(
        "printf '100644 {} 2\\t{}\\n' | git update-index --index-info", st.just("%s"), PATHS
    ).flatmap(lambda text: BLOBS.map(lambda blob: text.replace("' |", f"' {blob} |"))),
    form("git update-index --force-remove {}", PATHS),
    form("git update-index --no-skip-worktree {0}; git checkout-index -f {0}", PATHS),
    form("git read-tree {}", COMMITS),
    form("git read-tree --prefix=src/in/ {}; git commit -qm x", COMMITS),
    form("git read-tree --reset -u {}", COMMITS),
    form(f"git update-ref --create-reflog {{}} {NEW}", REFS, COMMITS),
    form("git update-ref {} {}", REFS, COMMITS | BLOBS),
    form("git update-ref -d {}", REFS),
    form("git symbolic-ref {} {}", REFS, REFS),
    form("git replace -f {} {}", BLOBS, BLOBS),
    form("git merge {} || git commit -qam x", COMMITS),
    form(f"echo {NEW} >.git/MERGE_HEAD", COMMITS),
    form(f"git rebase --exec '{RUN}; false' {{}}", COMMITS),
    form(f"git config {{}} '{RUN}; cat'", st.sampled_from(["core.fsmonitor", "core.pager"])),
    form(
        f"mkdir -p src/hooks; f={{}}/{{}}; printf '#!/bin/sh\\n{RUN}; true' >$f; chmod +x $f",
        st.sampled_from(["src/hooks", ".git/hooks"]),
        st.sampled_from(["reference-transaction", "post-index-change"]),
    ),
    st.sampled_from(["git repack -adq", "git stash pop", "echo x >>a; git commit -qam x"]),
)
SCRIPTS = st.lists(st.lists(STEPS, min_size=1, max_size=3).map("; ".join), min_size=2, max_size=5)
LOOK = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'; grep -rs dummy . .git; true"
RECORDED = """git ls-files -s | cut -d' ' -f1,2,3 | sed 's/ [0-3]\\t/\\t/'
for each in $(git rev-list --all --reflog $(cat .git/MERGE_HEAD .git/ORIG_HEAD 2>/dev/null))
do git ls-tree -r $each | cut -d' ' -f1,3; done"""


def outside_the_grant(top):
    """The working files that the agent may not write, and all that git records at such paths."""
    lines = shell(top, RECORDED).stdout.splitlines()
    recorded = {line for line in lines if not line.split("\t")[1].startswith(("a", "src/"))}
    files = {name: text for name, text in contents(top).items() if name[:4] not in ("a", "src/")}
    return files, recorded


def test_no_plumbing_gets_round_the_grant_and_undo_restores(tmp_path, home, monkeypatch):
    monkeypatch.setenv("REMIT_SANDBOX", working("bubblewrap"))
    (first := tmp_path / "first").mkdir()
    shell(first, SETUP)
    before, (files, recorded) = state(first), outside_the_grant(first)

    @settings(max_examples=10)
    @given(SCRIPTS)
    @example(["git update-index --add --cacheinfo 100644,$(git rev-parse main:src/id_rsa),src/was"])
    def check(scripts):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        shutil.copytree(first, folder / "workspace")
        team, ran = Team(folder, **GRANT), folder / "ran"
        results = team.send(*(each.replace("$RAN", str(ran)) for each in scripts), LOOK)
        assert not [each.text for each in results if SECRET in each.text or " broke: " in each.text]
        # The user's own next commands run nothing of the agent's either, apart from its project.
        shutil.copytree(team.top, users := folder / "users")
        shell(users, "rm -rf src/hooks; git status; git rebase --continue; git log", check=False)
        now = outside_the_grant(team.top)
        assert now[0] == files and now[1] <= recorded
        command("undo", team.runs[0])
        assert state(team.top) == before and not ran.exists()

    check()
