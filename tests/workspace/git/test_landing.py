"""What lands of a command's changes to git, and the traps on the way."""

import os
import time
from types import SimpleNamespace

import pytest
from support import needs
from support.git_twins import shell, state
from support.repositories import repository
from support.sandboxing import SECRET, driving, opened, output, sh

from remit.fs.descriptors import closing
from remit.policy.shell import Script
from remit.workspace.git import locks, owners, reflogs
from remit.workspace.git.restamping import FreshCopies
from remit.workspace.git.run import GitError
from remit.workspace.git.store import WITHHELD

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Edit", "Bash"]
ENV = f"echo {SECRET} >.env; git add .env; git commit -qm env"
HIDDEN = "$(git rev-parse HEAD:.env)"
COMMIT = "echo x >>a; git commit -qam x"
# Stores $2 as a loose object of the type $1, under the name $3.
FORGE = """forge() { python3 -c 'import sys, os, zlib
kind, name, body = sys.argv[1], sys.argv[3], open(sys.argv[2], "rb").read()
os.makedirs(f".git/objects/{name[:2]}", exist_ok=True)
head = f"{kind} {len(body)}".encode() + bytes(1)
open(f".git/objects/{name[:2]}/{name[2:]}", "wb").write(zlib.compress(head + body))' "$@"; }
"""


@pytest.fixture
def repo(tmp_path, usual):
    return usual(tmp_path / "workspace")


def said(repo, command):
    return shell(repo, command).stdout.strip()


async def refused(repo, command, cause, **grant):
    """The command changes nothing, and names the cause."""
    before = state(repo)
    async with opened(repo.parent, **{"tools": CODER, **grant}) as sandbox:
        ran = await sh(sandbox, command)
    assert cause in ran.output and ran.settled.git_failed, ran.output
    assert state(repo) == before


async def landed(repo, command, **grant):
    async with opened(repo.parent, **{"tools": CODER, **grant}) as sandbox:
        ran = await sh(sandbox, command)
    assert (ran.exit_code, ran.settled.held, ran.settled.refused) == (0, None, False), ran
    return ran


@pytest.mark.parametrize(
    "before",
    ["git repack -adq", f"{FORGE} forge blob b {HIDDEN}; git repack -aq"],
    ids=["a pack of placeholders", "a forged object"],
)
async def test_no_object_of_the_command_replaces_a_real_one(repo, before):
    shell(repo, ENV)
    await landed(repo, f"{COMMIT}; {before}")
    shell(repo, "git gc -q; git fsck")
    assert said(repo, "git show HEAD:.env; git log -1 --format=%s") == f"{SECRET}\nx"


async def test_a_forged_commit_hides_nothing_from_the_judge(repo):
    script = """git branch harmless $(git commit-tree -p HEAD -m harmless HEAD^{tree})
    git cat-file commit harmless >$TMPDIR/harmless
    git update-index --cacheinfo 100644,$(git rev-parse HEAD:a),both
    bad=$(git commit-tree -p HEAD -m bad $(git write-tree)); git read-tree HEAD
    git branch bad $bad; rm -f .git/objects/${bad:0:2}/${bad:2}
    forge commit $TMPDIR/harmless $bad"""
    await refused(repo, FORGE + script, "git", deny=["Write(both)"])


@pytest.mark.parametrize(
    "damage",
    [
        "echo x >.git/index",
        "rm .git/HEAD",
        "rm .git/refs/stash; mkdir .git/refs/stash; git rev-parse HEAD >.git/refs/stash/x",
    ],
)
async def test_a_damaged_stand_in_lands_nothing(repo, damage):
    shell(repo, "echo x >>b; git stash -q")
    await refused(repo, f"echo x >>a; {damage}", "dropped all")


async def test_a_tree_that_git_would_refuse_to_fetch_never_lands(repo):
    tree = "$(printf '040000 tree %s\\t.git' $(git rev-parse HEAD:src) | git mktree)"
    await refused(repo, f"git branch odd $(git commit-tree -m odd {tree})", "hasDotgit")


async def test_the_flags_of_the_stand_ins_index_never_hide_the_users_edits(repo):
    shell(repo, f"{ENV}; echo more >>.env")
    await landed(repo, COMMIT)
    assert said(repo, "git status -s; git ls-files -v .env") == "M .env\nH .env"
    for flag in ("--skip-worktree", "--assume-unchanged"):
        await refused(repo, f"git update-index {flag} a; echo y >>a", "could hide edits")


async def test_landing_runs_no_hook_or_filter(repo, tmp_path):
    names = "reference-transaction post-index-change post-commit"
    shell(
        repo,
        f"""for name in {names}; do hook .husky/$name 'touch {tmp_path}/ran 2>/dev/null; true'; done
        echo '* filter=f' >.git/info/attributes; git config core.hooksPath .husky
        git config filter.f.clean 'touch {tmp_path}/ran 2>/dev/null; cat'""",
    )
    await landed(repo, f"git switch -qc feat; {COMMIT}; echo y >>a; git stash -q")
    assert not (tmp_path / "ran").exists()
    assert said(repo, "git stash list --format=%gs").startswith("WIP on feat")


@pytest.mark.parametrize(
    "planted",
    [
        "echo ' x touch ran' >>.git/rebase-merge/git-rebase-todo",
        "echo mine >.git/rebase-merge/strategy",
        "echo refs/replace/$(git rev-parse main) >.git/rebase-merge/head-name",
        "echo refs/heads/topic >.git/rebase-merge/refs-to-delete",
        "mkdir .git/sequencer; git config -f .git/sequencer/opts options.Strategy mine",
    ],
)
async def test_an_unfinished_rebase_never_names_a_program(repo, planted):
    await refused(repo, f"git switch -q release; git rebase main; {planted}", "for git to run")


async def test_the_users_own_exec_lines_are_no_obstacle(repo):
    shell(repo, "git switch -q topic; ! git rebase --exec 'false' main")
    await landed(repo, "git rebase --continue; true")
    assert said(repo, "git log --format=%s -3") == "two\ntopic\nmain"


@pytest.mark.parametrize(
    ("users", "command"),
    [
        ("git merge release", "git merge --abort"),
        ("git merge --squash release", "git reset -q --hard"),
        ("git cherry-pick release", "git cherry-pick --skip"),
        ("git rebase release", "git rebase --abort"),
        ("! git merge release; git checkout --ours both; git add both", "git merge --abort"),
    ],
)
async def test_rerere_learns_no_resolution_from_a_conflict_that_was_given_up(repo, users, command):
    shell(repo, f"git config rerere.enabled true; {users} || true")
    assert "both" in (repo / ".git/MERGE_RR").read_text()
    await landed(repo, command)
    shell(repo, f"{COMMIT}; ! git merge release")
    assert not [*repo.glob(".git/rr-cache/*/postimage")]
    assert "<<<<<<<" in (repo / "both").read_text()


async def test_hooks_settings_and_replacements_never_land(repo):
    shell(repo, "git remote add origin https://git.example/r")
    before = (repo / ".git/config").read_text()
    script = """git config branch.topic.remote ./mine; git config core.fsmonitor ./mine
    echo true >.git/hooks/pre-push; echo 1 >.git/notes; git replace topic release; git tag made"""
    ran = await landed(repo, script)
    assert "hooks/pre-push, notes, branch.topic.remote, core.fsmonitor, refs/replace/" in ran.output
    assert (repo / ".git/config").read_text() == before
    assert not (repo / ".git/hooks/pre-push").exists()
    assert said(repo, "git replace; git tag") == "made"
    await landed(repo, "git config branch.topic.remote origin")
    assert said(repo, "git config branch.topic.remote") == "origin"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"git update-index --add --cacheinfo 100644,{HIDDEN},open", "withheld"),
        (
            f"t=$(echo -e 100644 blob {HIDDEN}'\\t'x|git mktree); git tag x $(git commit-tree $t)",
            "withheld",
        ),
        (f"echo {HIDDEN} >.git/refs/tags/blob", "not a commit"),
        ("git update-index --force-remove .env", "cannot follow"),
    ],
)
async def test_hidden_content_gets_no_other_name(repo, command, cause):
    shell(repo, ENV)
    await refused(repo, command, cause)


async def test_hidden_content_does_not_get_back_a_name_that_it_once_had(repo):
    shell(repo, f"echo {SECRET} >notes; git add notes; git commit -qm 1; git mv notes .env")
    shell(repo, "git commit -qm 2")
    await refused(repo, f"git update-index --add --cacheinfo 100644,{HIDDEN},notes", "withheld")


@pytest.mark.parametrize(("inside", "withheld"), [(".", "my keys/.env"), ("src", "both")])
async def test_an_archive_never_passes_the_note_off_as_content(repo, inside, withheld):
    shell(repo, f"mkdir 'my keys'; echo {SECRET} >'my keys/.env'; git add .; git commit -qm env")
    archive = 'git -C "$(git rev-parse --show-toplevel)" archive -o $TMPDIR/x.tar HEAD'
    async with opened(repo.parent, {"workspace": str(repo / inside)}, tools=CODER) as sandbox:
        ran = await sh(sandbox, f"{archive} '{withheld}'")
        assert ran.exit_code and f"Remit hides the content of {withheld}" in ran.output
        await output(sandbox, f"{archive} src")


async def test_content_that_an_agent_wrote_itself_is_not_withheld(repo):
    """Packages of a monorepo often have equal files."""
    async with opened(repo.parent, {"workspace": str(repo / "src")}, tools=CODER) as sandbox:
        await output(sandbox, "echo main >early")
        await output(sandbox, "echo release >late; git add .; git commit -qm equal")
        assert await output(sandbox, "git show HEAD:./early HEAD:./late") == "main\nrelease\n"
    assert said(repo, "git fsck; git status -s; git show HEAD:src/late") == "release"


async def test_an_object_that_no_commit_leads_to_cannot_be_named(repo):
    oid = said(repo, f"echo {SECRET} | git hash-object -w --stdin")
    naming = f"git update-index --add --cacheinfo 100644,{oid},open"
    tree = f"$(printf '100644 blob {oid}\\topen' | git mktree --missing)"
    committing = f"git tag v1 $(git commit-tree -m x {tree})"
    for command in (naming, f"{FORGE} forge blob b {oid}; {naming}", committing):
        await refused(repo, command, oid)


async def test_a_merge_of_withheld_content_commits_no_placeholder(repo):
    before = state(repo)
    async with opened(repo.parent, {"workspace": str(repo / "src")}, tools=CODER) as sandbox:
        ran = await sh(sandbox, "git merge release || git commit -a")
    assert ran.settled.git_failed and state(repo) == before
    assert WITHHELD.decode() not in said(repo, "git cat-file --batch-all-objects --batch")


@pytest.mark.parametrize(
    "command",
    [
        "git update-index --cacheinfo 100644,$(echo x | git hash-object -w --stdin),both",
        "git update-index --chmod=+x both",
        "git rm -q --cached both",
        "echo x >>both; git commit -qam x; git revert --no-edit HEAD",
        "echo x >>both; git stash -q",
        # A merge with an empty commit, from which it takes the absence of `both`.
        "git update-ref HEAD $(git commit-tree $(git ls-tree HEAD | grep -v both | git mktree)"
        " -m x -p HEAD -p $(git commit-tree -m empty $(git mktree </dev/null)))",
        "echo x >>both; git commit -qam x; git reset -q --hard HEAD~; git tag v1",
    ],
)
async def test_each_path_that_git_records_is_judged_as_a_write(repo, command):
    await refused(repo, command, "records a change to both", tools=["Read", "Write(a)", "Bash"])


async def test_content_that_a_commit_already_has_is_exempt(repo):
    shell(repo, "git switch -q topic")
    script = "git switch -qC mine; echo x >>a; git commit -qam x; git rebase -q -f HEAD~3"
    await landed(repo, script, tools=["Read", "Write(a)", "Bash"])
    assert said(repo, "git log --format=%s mine") == "x\ntwo\ntopic\nfirst"


async def test_a_merge_may_bring_a_deletion_that_a_commit_already_has(repo):
    shell(repo, "git switch -q topic; git rm -q b; git commit -qm gone")
    script = "git switch -qc mine; git merge -q main"
    await landed(repo, script, tools=["Read", "Write(both)", "Bash"])


async def test_git_never_lands_without_a_file_that_a_rule_drops(repo):
    shell(repo, "echo mine >>both; git stash -q")
    for command in ("git switch -q release", "git stash pop -q"):
        await refused(repo, command, "only with all files", deny=["Write(both)"])


async def test_head_does_not_move_over_an_ignored_file_that_stays_on_the_stage(repo):
    shell(repo, "git switch -qc logged; echo 1 >x.log; git add -f x.log; git commit -qm log")
    shell(repo, "git switch -q main")
    await refused(repo, "git switch -q logged", "x.log in the index", deny=["Write(x.log)"])


@pytest.mark.parametrize(
    ("users", "command", "cause"),
    [
        ("git switch -qc other", COMMIT, "changed HEAD"),
        ("git commit -q --allow-empty -m mine", COMMIT, "changed main"),
        ("git update-index --chmod=+x a", "echo x >>a; git add a", "index entry of a"),
        ("git branch -f topic release", "git branch -f topic main~", "changed topic"),
        ("git switch -qc mine", "git branch mine", "changed mine"),
        ("git stash drop -q 'stash@{1}'", "echo x >>a; git stash -q", "changed refs/stash"),
    ],
)
async def test_nothing_lands_over_a_change_by_someone_else(repo, meanwhile, users, command, cause):
    shell(repo, "for f in b both; do echo x >>$f; git stash -q; done")
    left = []
    meanwhile(lambda: (shell(repo, users), left.extend(state(repo))))
    async with opened(repo.parent, tools=CODER) as sandbox:
        ran = await sh(sandbox, f"echo new >new; {command}")
    assert cause in ran.output and state(repo) == left


async def test_what_the_user_stages_meanwhile_stays(repo, meanwhile):
    meanwhile(lambda: shell(repo, "echo mine >>b; git add b"))
    await landed(repo, "echo x >>a; git commit -qm x a")
    assert said(repo, "git status -s; git log -1 --format=%s") == "M  b\nx"


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
async def test_a_lock_of_the_users_git_is_respected(repo, monkeypatch, lock):
    monkeypatch.setattr(locks, "_PATIENCE_SECONDS", 0.05)
    (repo / ".git" / lock).touch()
    await refused(repo, COMMIT, lock)
    assert (repo / ".git" / lock).exists()


async def test_an_edit_within_the_indexs_second_stays_visible(repo):
    """Git notices such an edit only while the index is no newer than the file."""
    shell(repo, "touch -d '2020-01-01' b; git update-index --refresh; seq 4 6 >b")
    shell(repo, "git config core.trustctime false; touch -d '2020-01-01' b .git/index")
    await landed(repo, "echo x >>a; git add a")
    assert said(repo, "git diff-files --name-only") == "b"


@pytest.mark.parametrize(("mirror", "version"), [("", 2), ("1", 2), ("1", 4)])
async def test_git_sees_an_edit_that_keeps_the_size_and_the_time(
    backend, repo, monkeypatch, mirror, version
):
    monkeypatch.setenv("REMIT_MIRROR", mirror)
    shell(repo, f"touch {'a' * 200}; git add .; git update-index --index-version {version}")
    shell(repo, "seq 4 6 >b; touch -d 2020-01-01 a b; git commit -qam b")
    # Git need not read the other files again, which would be slow and would run their filters.
    await landed(repo, "git diff-files --quiet && mv a b && git commit -qam moved")
    assert said(repo, "git status -s; git show HEAD:b") == "1\n2\n3"


def test_an_ordinary_user_commits(backend):
    with driving("ordinary") as driver:
        site = driver.site({})
        (site / "workspace").rmdir()
        repository(site / "workspace", {"a": "1\n"})
        driver.own(site)
        for command in ("git switch -qc feat", COMMIT, "echo y >>a; git stash -q; git gc -q"):
            assert driver.run(backend, site, command, tools=CODER).output == ""
        assert driver.run(backend, site, "git log --format=%s feat").output == "x\nfirst\n"


async def test_a_false_lfs_object_never_lands(repo):
    name = "ab" * 32
    place = f".git/lfs/objects/ab/ab/{name}"
    await refused(repo, f"mkdir -p {place[:-65]}; echo x >{place}; {COMMIT}", "another's content")


async def test_an_agent_that_cannot_write_changes_git_only_for_itself(repo):
    before = state(repo)
    async with opened(repo.parent) as sandbox:
        assert "only your own" in await output(sandbox, "git commit -q --allow-empty -m own")
        assert await output(sandbox, "git log -1 --format=%s") == "own\n"
        assert "dropped the change to git too" in await output(sandbox, "git switch -q release")
        assert await output(sandbox, "git status -sb") == "## main\n"
    async with opened(repo.parent) as sandbox:
        assert "own" not in await output(sandbox, "git cat-file --batch-all-objects --batch")
    assert state(repo) == before


async def test_a_rule_keeps_the_repository_untouched(repo):
    deny = ["Write(.git/**)"]
    await refused(repo, COMMIT, "the rule Write(.git/**) denies it", deny=deny)
    await landed(repo, "echo x >>a; git stash -q; git stash pop -q", deny=deny)
    assert said(repo, "git status -s") == "M a"


async def test_a_job_changes_no_git(repo):
    before = state(repo)
    async with opened(repo.parent, tools=CODER) as sandbox:
        job = await sandbox.start_job(Script.of("git", "switch", "release"), "switch", "r/c")
        await job.process.wait()
        await sandbox.catch_up(at_once=True)
        assert "in the foreground" in sandbox.with_news("")
    assert state(repo) == before


async def test_a_commit_that_should_be_signed_fails_unless_it_asks_to_go_unsigned(repo):
    shell(repo, "git config --global commit.gpgsign true")
    base, empty = said(repo, "git rev-parse HEAD")[:12], "git commit -q --allow-empty -m x"
    async with opened(repo.parent, tools=CODER) as sandbox:
        for command in (empty, f"git init -q new; cd new; {empty}"):
            ran = await sh(sandbox, command)
            assert ran.exit_code and "the sandbox has no key" in ran.output
        await output(sandbox, f"cd $TMPDIR; git init -q; {empty}")
    [told] = (await landed(repo, f"{empty} --no-gpg-sign")).settled.landed.git
    assert told.endswith(f"unsigned; `git rebase -f -r --autostash -S {base} main` signs it")


async def test_the_reflog_has_each_step_of_a_command(repo):
    await landed(repo, f"{COMMIT}; git commit -q --amend -m y; git commit -q --amend -m z")
    assert said(repo, "git show -s --format=%s @{1} HEAD@{2} main@{3}") == "y\nx\nmain"


async def test_a_commit_that_only_the_reflog_names_is_judged(repo):
    script = "echo x >>both; git commit -qam x; git checkout -q HEAD~ both; git commit -q --amend"
    await refused(repo, f"{script} --allow-empty", "both", tools=["Read", "Write(a)", "Bash"])


async def test_the_reflog_has_each_step_that_does_not_land(repo):
    async with opened(repo.parent) as sandbox:
        await sh(sandbox, "for n in 1 2; do git commit -q --allow-empty -m $n; done")
        assert await output(sandbox, "git show -s --format=%s HEAD@{1}") == "1\n"


async def test_root_leaves_a_repository_to_its_owner(repo):
    owner = os.geteuid() or 4321
    shell(repo, f"chown -R {owner} .git")
    await landed(repo, f"git switch -qc new/one; {COMMIT}; echo y >>a; git stash -q")
    assert (repo / ".git/refs/heads/new/one").exists()
    assert said(repo, f"find .git ! -uid {owner}") == ""


@pytest.mark.parametrize(
    "grant", [{"deny": ["Write(lib/**)"]}, {"tools": ["Read", "Write(src/**)", "Bash"]}]
)
async def test_a_repository_in_a_folder_that_the_agent_may_not_write_never_changes(repo, grant):
    before = state(lib := repository(repo / "lib", {"a": ""}))
    async with opened(repo.parent, **{"tools": CODER, **grant}) as sandbox:
        assert "git in lib" in await output(sandbox, "git -C lib commit -q --allow-empty -m x")
    assert state(lib) == before


def test_root_hands_over_only_what_it_has_just_made_there(tmp_path, monkeypatch):
    own, given = tmp_path / ".git", []
    shell(tmp_path, "mkdir .git; touch .git/old secret")
    theirs, real = os.stat_result((0, 0, 0, 0, 4321, 4321, 0, 0, 0, 0)), os.fstat
    # An ordinary user's files pass for root's here.
    fields = ("st_mode", "st_nlink", "st_ctime_ns")
    monkeypatch.setattr(os, "chown", lambda path, *_: given.append(os.readlink(path)))
    since = (own / "old").stat().st_ctime_ns + 1
    shell(own, "until touch new; [ new -nt old ]; do :; done; ln ../secret hard; ln -s new soft")
    with closing(os.open(own, os.O_RDONLY)) as inside, monkeypatch.context() as patch:
        patch.setattr(
            os,
            "fstat",
            lambda d: SimpleNamespace(st_uid=0, **{n: getattr(real(d), n) for n in fields}),
        )
        for name in os.listdir(own):
            owners._hand_over(name, inside, theirs, since)
    assert given == [str(own / "new")]


async def test_only_well_formed_entries_for_commits_reach_the_reflog(repo):
    entry = 'echo "$(git rev-parse HEAD) $(git rev-parse {}) {}" >>.git/logs/HEAD'
    forged = (entry.format("HEAD:a", "A <a> 1 +0000"), entry.format("HEAD", "no name"))
    before = said(repo, "git reflog | wc -l")
    await landed(repo, f"{'; '.join(forged)}; {COMMIT}")
    assert int(said(repo, "git fsck --no-dangling; wc -l <.git/logs/HEAD")) == int(before) + 1


async def test_an_older_git_refuses_several_steps_in_a_reftable(repo, monkeypatch):
    folder = os.path.dirname(os.path.realpath(needs.program("newest-git")))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setattr(reflogs, "WRITES_REFLOGS", (99, 0))
    shell(repo, "git refs migrate --ref-format=reftable")
    await refused(repo, f"{COMMIT}; {COMMIT}", "move HEAD once in each command")
    await landed(repo, COMMIT)


async def test_a_mirror_does_not_hide_the_users_edit_that_kept_size_and_time(repo, monkeypatch):
    monkeypatch.setenv("REMIT_MIRROR", "1")
    shell(repo, "touch -d 2020-01-01 b; git update-index --refresh")
    shell(repo, "seq 4 6 >new; touch -r b new; mv new b")
    assert (await landed(repo, "git status -s")).output == " M b\n"


async def test_git_never_misses_cp_p_on_a_mirror(repo, monkeypatch):
    monkeypatch.setenv("REMIT_MIRROR", "1")
    shell(repo, "seq 4 6 >b; touch -d 2020-01-01 a b; git commit -qam b")
    # The copy is then younger than the original, and the command runs within the copy's second.
    time.sleep(1.02 - time.time() % 1)
    script = "cp -p a b; git commit -qam copied"
    async with opened(repo.parent, tools=CODER) as sandbox:
        try:
            await output(sandbox, script)
        except GitError:
            assert said(repo, "cat b") == "4\n5\n6"
            await output(sandbox, script)
    assert said(repo, "git status -s; git show HEAD:b") == "1\n2\n3"


def test_a_rewrite_within_the_second_of_a_copy_is_refused():
    (fresh := FreshCopies()).begin()
    now = time.time_ns() // 10**9 * 10**9
    fresh.note("a", ((0o100644, 6, 0, 0, 1), (0o100644, 6, 0, now, 2)))
    fresh.check("a", (0o100644, 6, 0, now + 10**9, 2), is_same=False)
    fresh.check("a", (0o100644, 6, 0, now + 1, 2), is_same=True)
    with pytest.raises(GitError, match="Run it again"):
        fresh.check("a", (0o100644, 6, 0, now + 1, 2), is_same=False)


async def test_expiring_a_reflog_is_said_to_be_undone(repo):
    before = said(repo, "git reflog")
    assert "undone: logs/HEAD" in (await landed(repo, "git reflog expire --expire=all HEAD")).output
    assert said(repo, "git reflog") == before


def test_the_users_index_knows_the_files_that_a_commit_landed_with(team):
    made = team()
    made.send("echo x >>a; git commit -qam x")
    assert shell(made.top, "git diff-files --name-only").stdout == ""


def test_every_remote_branch_keeps_its_reflog(team):
    made = team("for n in $(seq 100 220); do echo update refs/remotes/o/$n HEAD; done >../refs")
    shell(made.top, "git update-ref -m fetched --stdin <../refs")
    assert made.say("git log -g --format=%gs o/220") == "fetched\n"


@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_a_rebase_knows_where_an_upstream_was_before_its_first_fetch(team, monkeypatch, refs):
    if refs == "reftable":
        folder = os.path.dirname(os.path.realpath(needs.program("newest-git")))
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    # A clone straight into a reftable logs its remote branches, so it needs no origin.
    migrating = "git -C lib refs migrate --ref-format=reftable; " * (refs == "reftable")
    made = team(
        "git clone -q . ../up; git clone -q ../up lib; git -C lib commit -q --allow-empty -m own\n"
        "(cd ../up; git reset -q --hard HEAD~; git commit -q --allow-empty -m new)\n"
        f"{migrating}git -C lib fetch -q"
    )
    told = made.say("cd lib; git rebase -q; git log --format=%s")
    assert told.startswith("own\nnew\nfirst\n")
