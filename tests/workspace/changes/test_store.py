import itertools
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from support.files import write_tree
from support.kills import killed_at
from support.trees import changes_between, picture, undo

from remit.fs import swaps
from remit.workspace.changes import Change, ChangeError, Stamp, Store, content_id, steps


def stamp(path):
    return Stamp.of(path.lstat())


@pytest.mark.parametrize("move", [False, True])
def test_every_kind_of_change_is_applied_and_undone(tmp_path, home, trees, move):
    real, stage = trees(tmp_path)
    before, after = picture(real), picture(stage)
    applied = Store(home).apply("r/c", changes_between(real, stage, move))
    assert (picture(real), applied.refused) == (after, {})
    assert [os.path.relpath(path, real) for path in applied.changed] == [
        *("deleted", "edited", "empty", "gone/a", "gone/b/c", "kept", "kept/b", "link"),
        *("new/a/b", "program", "to-file", "to-file/a", "to-folder", "to-folder/a"),
    ]
    assert move or picture(stage) == after
    assert (undo(Store(home)), picture(real)) == ({}, before)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_step_leaves_all_or_none(tmp_path, home, trees, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(swaps, "_system_call", lambda: None)
    outcomes = []
    for count in itertools.count():
        real, stage = trees(tmp_path / str(count))
        before, after = picture(real), picture(stage)
        store, changes = Store(f"{home}/{count}"), changes_between(real, stage, move=True)
        if not killed_at(count, lambda: store.apply("r/c", changes)):  # noqa: B023
            break
        outcomes.append("half" if picture(real) not in (before, after) else "whole")
        # The recovery is killed too, at a step that differs from round to round.
        killed_at(count % 11, store.recover)
        store.recover()
        assert picture(real) == (after if store.records("r") else before)
        assert (undo(store), picture(real)) == ({}, before)
    assert outcomes.count("half") >= 10


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_recovery_spares_what_a_person_wrote_after_the_kill(tmp_path, home, monkeypatch):
    real = write_tree(tmp_path / "real", {"a": "old", "b": "old"})
    changes = [Change(str(real / name), b"new", stamp(real / name)) for name in "ab"]
    monkeypatch.setattr(Store, "_file", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert killed_at(-1, lambda: Store(home).apply("r/c", changes))
    monkeypatch.undo()
    (real / "a").write_text("new, and mine")
    [record] = Store(home).records("r")
    assert [(real / name).read_text() for name in "ab"] == ["new, and mine", "old"]
    assert record.pieces["old/0"] == [sha256(b"old").hexdigest()]


def test_a_change_while_applying_takes_all_back(tmp_path, home, trees, monkeypatch):
    real, stage = trees(tmp_path)
    changes, take = changes_between(real, stage), steps.take
    expected = picture(real)
    expected["program"] = (expected["program"][0], b"a person's")

    def interrupted(step, mover):
        if step.path.endswith("/program"):
            (real / "program").write_text("a person's")
        take(step, mover)

    monkeypatch.setattr(steps, "take", interrupted)
    with pytest.raises(ChangeError, match=r"no file was changed: .*/program: was changed by"):
        Store(home).apply("r/c", changes)
    assert (picture(real), Store(home).records("r")) == (expected, [])


@pytest.mark.parametrize("way", ["opens", "replaces"])
def test_a_writer_that_comes_at_the_moment_of_the_swap_loses_nothing(tmp_path, monkeypatch, way):
    file, exchange, writers = (
        write_tree(tmp_path / "real", {"a": "old\n"}) / "a",
        swaps.exchange,
        [],
    )

    def late(*places):
        monkeypatch.undo()
        if way == "replaces":
            (write_tree(tmp_path, {"draft": "old\nmine\n"}) / "draft").rename(file)
        else:
            writers.append(subprocess.Popen(["sh", "-c", f"echo mine >> {file}"]))
            with open(file) as opened:
                while not swaps.is_being_written(opened.fileno()):
                    assert writers[0].poll() is None
        exchange(*places)

    monkeypatch.setattr(swaps, "exchange", late)
    with pytest.raises(ChangeError, match="no file was changed"):
        Store(tmp_path / "state").apply("r/c", [Change(str(file), b"new", stamp(file))])
    assert not any(writer.wait() for writer in writers)
    assert file.read_text() == "old\nmine\n"


def test_a_record_that_cannot_be_taken_back_blocks_nothing(tmp_path):
    write_tree(tmp_path / "changes/.landing/record", {"record.json": "{", "old/0": "only copy"})
    assert Store(tmp_path).apply("r/c", [Change(f"{tmp_path}/a", b"new", None)]).changed
    assert [p.read_text() for p in tmp_path.glob("changes/.damaged-*/*/old/0")] == ["only copy"]


def test_what_someone_else_changed_is_refused(tmp_path, trees):
    real, stage = trees(tmp_path)
    changes = changes_between(real, stage)
    write_tree(real, {"edited": "our\n", "new/a/b": "ours", "gone/.env": "ours"})
    (real / "program").unlink()
    before = picture(real)
    applied = Store(tmp_path / "state").apply("r/c", changes)
    assert {os.path.relpath(path, real): why for path, why in applied.refused.items()} == {
        "edited": "was changed by someone else meanwhile",
        "new/a/b": "was changed by someone else meanwhile",
        "program": "was deleted by someone else meanwhile",
        "gone": "still holds other files",
    }
    assert picture(real) == before


def test_a_content_id_survives_a_touch(tmp_path):
    file = write_tree(tmp_path / "real", {"a": "old"}) / "a"
    change = Change(str(file), b"new", content_id(str(file)))
    os.utime(file, (1, 1))
    assert Store(tmp_path).apply("r/c", [change]).changed == (str(file),)
    assert list(Store(tmp_path).apply("r/c", [change._replace(source=b"x")]).refused) == [str(file)]


def test_no_link_is_followed_on_either_side(tmp_path):
    outside = write_tree(tmp_path / "outside", {"secret": "s"})
    real, stage = write_tree(tmp_path / "real", {}), write_tree(tmp_path / "stage", {})
    for root in (real, stage):
        (root / "way").symlink_to(outside)
    os.mkfifo(stage / "pipe")
    changes = [
        Change(f"{real}/way/planted", b"x", None),
        Change(f"{real}/way/secret", None, stamp(outside / "secret")),
        Change(f"{real}/stolen", f"{stage}/way/secret", None),
        Change(f"{real}/pipe", f"{stage}/pipe", None),
    ]
    applied = Store(tmp_path / "state").apply("r/c", changes)
    assert sorted(map(os.path.basename, applied.refused)) == ["pipe", "planted", "stolen"]
    assert Store(tmp_path / "state").apply("r/c", changes[1:2]).changed == ()
    assert (os.listdir(outside), os.listdir(real)) == (["secret"], ["way"])


def test_a_move_takes_only_what_is_listed_and_shares_nothing_with_the_stage(tmp_path):
    real = write_tree(tmp_path / "real", {})
    stage = write_tree(tmp_path / "stage", {"d/a": "a", "d/.git/x": "x", "e/b": "b", "e/su": "c"})
    os.link(stage / "e/b", stage / "twin")
    (stage / "e/su").chmod(0o4755)
    changes = [
        Change(f"{real}/{n}", f"{stage}/{n}", None, move=True)
        for n in ("d", "d/a", "e", "e/b", "e/su")
    ]
    Store(tmp_path / "state").apply("r/c", changes)
    (stage / "twin").write_text("unjudged")
    assert sorted(picture(real)) == ["d", "d/a", "e", "e/b", "e/su"]
    assert ((real / "e/b").read_text(), (real / "e/su").stat().st_mode & 0o7777) == ("b", 0o755)


def test_a_new_folder_is_moved_and_loses_the_marks_of_its_overlay(tmp_path):
    real, stage = write_tree(tmp_path / "real", {}), write_tree(tmp_path / "stage", {"d/e/f": "f"})
    try:
        os.setxattr(stage / "d/e", "user.overlay.opaque", b"y")
    except (OSError, AttributeError):
        pytest.skip("no extended attributes here")
    inode = (stage / "d").stat().st_ino
    Store(tmp_path / "state").apply("r/c", changes_between(real, stage, move=True))
    assert (real / "d").stat().st_ino == inode
    assert "user.overlay.opaque" not in os.listxattr(real / "d/e")


def test_a_second_hard_link_is_named_and_cannot_alter_what_is_kept(tmp_path, home):
    real = write_tree(tmp_path / "real", {"a": "old"})
    os.link(real / "a", real / "twin")
    applied = Store(home).apply("r/c", [Change(f"{real}/a", b"new", stamp(real / "a"))])
    assert applied.unlinked == (f"{real}/a",)
    (real / "twin").write_text("later")
    assert (undo(Store(home)), (real / "a").read_text()) == ({}, "old")


def test_of_parallel_changes_to_one_version_exactly_one_is_made(tmp_path):
    file = write_tree(tmp_path / "real", {"a": "old"}) / "a"
    seen = stamp(file)

    def write(number):
        return Store(tmp_path).apply(f"r/c{number}", [Change(str(file), b"%d" % number, seen)])

    with ThreadPoolExecutor(8) as pool:
        winners = [n for n, applied in enumerate(pool.map(write, range(16))) if applied.changed]
    assert winners == [int(file.read_text())]


def test_an_install_is_undone_although_no_copy_of_it_was_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("remit.workspace.changes.planning.MOST_KEPT_FILES", 2)
    real = write_tree(tmp_path / "real", {})
    stage = write_tree(tmp_path / "stage", {f"m/{n}/index.js": "x" for n in "abc"})
    store = Store(tmp_path / "state")
    store.apply("r/c", changes_between(real, stage, move=True))
    assert store.records("r")[0].pieces == {}
    (real / "m/b/index.js").write_text("mine")
    assert undo(store)[f"{real}/m/b/index.js"] == "has changed since"
    assert sorted(picture(real)) == ["m", "m/b", "m/b/index.js"]


def test_a_file_whose_copy_is_gone_is_named(tmp_path):
    file = write_tree(tmp_path / "real", {"a": "old"}) / "a"
    store = Store(tmp_path / "state")
    store.apply("r/c", [Change(str(file), b"new", stamp(file))])
    shutil.rmtree(f"{store.root}/.pieces")
    assert undo(store) == {str(file): "has no stored copy any more"}


def test_a_file_that_is_renamed_again_and_again_is_not_stored_each_time(tmp_path):
    text = "".join(f"{number}\n" for number in range(100_000))
    real = write_tree(tmp_path / "real", {"0": text})
    store = Store(tmp_path / "state")
    for number in range(5):
        old, new = real / str(number), real / str(number + 1)
        store.apply(
            f"r/{number}", [Change(str(old), None, stamp(old)), Change(str(new), str(old), None)]
        )
    stored = [path for path in (tmp_path / "state").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in stored) < 2.5 * len(text)
    assert undo(store) == {} and picture(real).keys() == {"0"} and (real / "0").read_text() == text


@pytest.mark.parametrize("before", ["", "a longer first version\n"])
def test_an_edited_file_keeps_its_inode_so_that_watchers_go_on(tmp_path, home, before):
    file = write_tree(tmp_path / "real", {"a": before}) / "a"
    # This keeps the number from being used again, and does not count as having the file open.
    watched = os.open(file, os.O_PATH)
    for text in (b"one\n", b"", b"three\n"):
        Store(home).apply("r/c", [Change(str(file), text, stamp(file))])
        assert (file.read_bytes(), file.stat().st_ino) == (text, os.fstat(watched).st_ino)
    assert undo(Store(home)) == {}
    assert (file.read_text(), file.stat().st_ino) == (before, os.fstat(watched).st_ino)
    os.close(watched)


def test_whoever_has_a_file_open_keeps_reading_the_old_one(tmp_path, home):
    file = write_tree(tmp_path / "real", {"a": "old\n"}) / "a"
    with open(file) as reader:
        Store(home).apply("r/c", [Change(str(file), b"new\n", stamp(file))])
        assert (reader.read(), file.read_text()) == ("old\n", "new\n")


def test_a_save_while_the_inode_is_given_back_stays(tmp_path, home, monkeypatch):
    file, take_alone = write_tree(tmp_path / "real", {"a": "old"}) / "a", swaps.take_alone

    def late(descriptor):
        write_tree(file.parent, {"draft": "the user's"}).joinpath("draft").rename(file)
        take_alone(descriptor)

    monkeypatch.setattr(swaps, "take_alone", late)
    Store(home).apply("r/c", [Change(str(file), b"new", stamp(file))])
    assert file.read_text() == "the user's"
