"""A command's changes land together or not at all, on each backend and for each kind of user."""

import gzip
import json
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from glob import glob

import pytest
from support.databases import serving
from support.files import write_tree
from support.repositories import contents, git, repository
from support.sandboxing import BACKENDS, SECRET, driving
from support.trees import picture, undo

from remit.workspace.changes import Store

CODER = ["Read", "Write", "Edit", "Bash"]
NOTHING = "dropped all of its changes, because of"


@pytest.fixture(scope="module", params=["root", "ordinary"])
def driver(request):
    with driving(request.param) as started:
        yield started


@pytest.fixture(params=BACKENDS)
def place(request, driver):
    return lambda files: Place(driver, request.param, files)


class Place:
    def __init__(self, driver, backend, files):
        self.driver, self.backend = driver, backend
        self.site = driver.site({f"workspace/{name}": text for name, text in files.items()})
        self.workspace = self.site / "workspace"

    def run(self, command, tools=CODER, *, owning=True):
        if owning:
            self.driver.own(self.site)
        return self.driver.run(self.backend, self.site, command, tools=tools).output

    def run_while(self, command, act):
        """`act` is done once the command has made its changes, and before it ends."""
        mark = f"mark-{os.urandom(8).hex()}"
        waits = f"touch $TMPDIR/{mark}; while [ -e $TMPDIR/{mark} ]; do sleep 0.01; done"
        self.driver.send(self.backend, self.site, f"{command}; {waits}", tools=CODER)
        patterns = [f"{tempfile.gettempdir()}/remit-*/{'*/' * depth}{mark}" for depth in (1, 2)]
        deadline = time.monotonic() + 60
        while not (found := [path for pattern in patterns for path in glob(pattern)]):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        act()
        os.unlink(found[0])
        return json.loads(self.driver.process.stdout.readline())["output"]


def sql(statement):
    code = "import sqlite3, sys; d = sqlite3.connect('dev.db'); print(*d.execute(sys.argv[1]))"
    return f'$PYTHON -c "{code}; d.commit(); d.close()" "{statement}"'


@pytest.mark.parametrize("ignored", ["", "*.db"], ids=["not ignored", "ignored"])
@pytest.mark.parametrize(
    ("mode", "statement"),
    [("wal", "select count(*) from t"), ("delete", "create table u(b)")],
)
def test_a_database_that_a_server_has_open_is_unharmed(place, ignored, mode, statement):
    here = place({".gitignore": ignored})
    with serving(here.workspace / "dev.db", mode) as ask:
        said = here.run(f"{sql(statement)} && echo new > other")
        for _ in range(3):
            ask("insert into t values (2)")
        with closing(sqlite3.connect(here.workspace / "dev.db")) as reader:
            assert reader.execute("pragma integrity_check").fetchall() == [("ok",)]
            assert reader.execute("select count(*) from t").fetchall() == [(4,)]
    only_reads = mode == "wal"
    assert ("is open for writing in another program" in said) != only_reads
    assert ("(1,)" in said) == only_reads
    lands = only_reads or bool(ignored)
    assert (here.workspace / "other").exists() == lands == (NOTHING not in said)


def test_a_log_that_is_open_is_left_out(place):
    here = place({".gitignore": "*.log", "dev.log": "one\n"})
    with open(here.workspace / "dev.log", "a") as log:
        said = here.run(": > dev.log; touch other")
        log.write("two\n")
    assert "dropped the change to dev.log: it is open for writing in another program" in said
    assert contents(here.workspace) == {
        ".gitignore": b"*.log",
        "dev.log": b"one\ntwo\n",
        "other": b"",
    }


def test_a_commit_lands_beside_an_open_log_and_a_folder_that_stays(place):
    here = place({})
    os.chown(here.workspace, os.getuid(), -1)
    repository(here.workspace, {".gitignore": "*.log\n.env\n", "old/a": ""})
    write_tree(here.workspace, {"old/.env": SECRET})
    commit = "git -c user.name=A -c user.email=a@example.com commit -qm second"
    with open(here.workspace / "dev.log", "a"):
        said = here.run(f"echo x >> dev.log; git rm -rq old; {commit}")
    assert NOTHING not in said
    assert git(here.workspace, "-c", "safe.directory=*", "log", "--format=%s") == "second\nfirst\n"


def test_an_archive_stays_if_what_it_was_unpacked_to_is_left_out(place):
    here = place({".gitignore": "*.db", "dev.db": "live"})
    (here.workspace / "dev.db.gz").write_bytes(gzip.compress(b"backup"))
    with open(here.workspace / "dev.db", "a"):
        assert "dev.db.gz: it is not deleted" in here.run("gunzip -f dev.db.gz")
    assert sorted(contents(here.workspace)) == [".gitignore", "dev.db", "dev.db.gz"]


@pytest.mark.parametrize(
    ("target", "source"),
    [("dev.db", "rows.csv"), ("dev.db", "tracked.csv"), ("dev.log", "old.log")],
)
def test_a_file_stays_if_what_it_was_added_to_is_left_out(place, target, source):
    here = place({})
    os.chown(here.workspace, os.getuid(), -1)
    repository(here.workspace, {".gitignore": "*.db\n*.log\n", "tracked.csv": ""})
    write_tree(here.workspace, {target: "live\n", source: "only here\n"})
    with open(here.workspace / target, "a"):
        said = here.run(f"cat {source} >> {target} && rm {source}")
    assert (here.workspace / source).read_text() == "only here\n"
    assert f"{source}: it is not deleted" in said


def test_a_file_that_only_looks_like_another_is_deleted(place):
    here = place({"a": "a", "b": "b"})
    for name in "ab":
        os.utime(here.workspace / name, (1000, 1000))
    assert here.run("rm a; chmod u+r b") == ""
    assert contents(here.workspace) == {"b": b"b"}


def test_a_deletion_never_lands_without_the_write_that_a_person_overtook(place):
    here = place({"notes.md": "notes\n", "all.md": "all\n"})
    save = lambda: write_tree(here.workspace, {"all.md": "mine\n"})  # noqa: E731
    assert f"{NOTHING} all.md" in here.run_while("cat notes.md >> all.md && rm notes.md", save)
    assert contents(here.workspace) == {"notes.md": b"notes\n", "all.md": b"mine\n"}


def test_a_folder_that_a_person_replaced_is_a_conflict(place):
    here = place({"src/a": "old\n", "../new/a": "new\n"})

    def replace():
        shutil.rmtree(here.workspace / "src")
        (here.site / "new").rename(here.workspace / "src")

    assert f"{NOTHING} src/a" in here.run_while("echo agent >> src/a; touch b", replace)
    assert contents(here.workspace) == {"src/a": b"new\n"}


@pytest.mark.parametrize("ignored", ["", "*.gz"], ids=["dropped", "kept on the stage"])
def test_a_write_that_a_rule_stops_holds_the_deletions_back(place, ignored):
    here = place({"notes.md": "notes\n", ".gitignore": ignored})
    said = here.run("gzip notes.md", ["Bash", "Write(*.md)"])
    assert "notes.md: it is not deleted" in said
    assert sorted(contents(here.workspace)) == [".gitignore", "notes.md"]


@pytest.mark.parametrize(
    "files",
    [
        {"proj/a": "a", "proj/deep/.env": SECRET},
        {"proj/.env": SECRET},
        {"proj/a": "a", "proj/.git": "gitdir: ../.git/modules/proj"},
        {"proj/a": "a", "proj/.git/HEAD": "ref: refs/heads/main\n"},
    ],
    ids=["a secret", "only a secret", "a submodule", "a repository"],
)
def test_a_folder_with_hidden_files_is_never_split(place, files):
    here = place(files)
    before = picture(here.workspace)
    assert f"{NOTHING} proj" in here.run("mv proj app")
    assert picture(here.workspace) == before


@pytest.mark.parametrize(
    ("ignored", "command"), [("", "mv proj app; echo b >> app/a"), ("proj\napp", "mv proj app")]
)
def test_nor_is_one_that_is_then_edited_or_that_git_ignores(place, ignored, command):
    here = place({"proj/a": "a", "proj/.env": SECRET, ".gitignore": ignored})
    before = picture(here.workspace)
    assert f"{NOTHING} proj" in here.run(command)
    assert picture(here.workspace) == before


def test_a_sparse_file_stays_sparse_through_a_change_and_its_undo(place):
    here = place({})
    with open(image := here.workspace / "disk.img", "wb") as file:
        for offset in (0, 5 << 20, 9 << 20):
            file.seek(offset)
            file.write(b"data")
        file.truncate(16 << 20)
    before = image.read_bytes()
    assert int(here.run("stat -c %b disk.img; echo more >> disk.img")) < 1000
    assert image.read_bytes() == before + b"more\n" and image.stat().st_blocks * 512 < 4 << 20
    store = Store(here.site / "state")
    assert undo(store, "") == {}
    assert image.read_bytes() == before and image.stat().st_blocks * 512 < 4 << 20


@pytest.mark.parametrize("driver", ["root"], indirect=True)
def test_what_is_made_in_a_shared_folder_gets_its_group(place):
    here = place({"shared/old": ""})
    os.chown(shared := here.workspace / "shared", -1, 1)
    shared.chmod(0o2775)
    assert here.run("mkdir shared/d; touch shared/new shared/d/inner") == ""
    assert {(shared / name).stat().st_gid for name in ("d", "new", "d/inner")} == {1}
    assert (shared / "d").stat().st_mode & 0o2000


@pytest.mark.parametrize("driver", ["ordinary"], indirect=True)
@pytest.mark.parametrize("removal", ["rm -rf build", "rm -rf build/*"])
def test_what_a_shell_could_not_remove_fails_alone(place, driver, removal):
    if not driver.uid:
        pytest.skip("needs to be run as root")
    here = place({"app.py": "old\n", "build/own": ""})
    write_tree(here.workspace, {"build/roots/file": ""})
    said = here.run(f"echo new > app.py; {removal}; echo passed", owning=False)
    assert "passed" in said and "Permission denied" in said
    assert contents(here.workspace) == {"app.py": b"new\n", "build/roots/file": b""}
    assert here.run("echo later > app.py", owning=False) == ""


def test_a_folder_that_is_read_only_comes_and_goes(place):
    here = place({})
    assert here.run("mkdir -p d/e; echo x > d/e/f; chmod 555 d/e d") == ""
    assert (here.workspace / "d/e").stat().st_mode & 0o777 == 0o555
    assert here.run("chmod -R u+w d; rm -r d") == ""
    assert picture(here.workspace) == {}
