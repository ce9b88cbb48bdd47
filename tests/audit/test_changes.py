import pytest
from support.audits import GIVE_UP, answer, command
from support.cli import invoke
from support.fleets import Fixture
from support.repositories import contents, git, repository
from support.with_settings import open_journal

from remit.audit import changes
from remit.core.errors import RemitError
from remit.journal.lease import Lease
from remit.models.scripted import call

COPY = {"sandbox": "{workspace: copy}"}


def solo(folder, tools="Read, Write, Edit, Bash", files=None, **keys):
    workspace = {"a.txt": "one\n", "b.txt": "two\n", ".gitignore": "dist/\n"}
    return Fixture(folder, {"solo": {"tools": tools, **keys}}, files=files, workspace=workspace)


def edit(old="one", new="1", file="a.txt"):
    return call("Edit", file_path=file, old_string=old, new_string=new)


def run(fleet, *turns, **options):
    return fleet.run({"solo": [*turns, "Done."]}, **options).run


def text(fleet, name="a.txt"):
    return (fleet.workspace / name).read_text()


def changed_lines(patch):
    return [line for line in patch.split("\n") if line[:1] in "+-" and line[1:2] not in "+-"]


def refusal(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 1
    return result.stdout


@pytest.mark.both_journals
@pytest.mark.parametrize("keys", [{}, COPY], ids=["in place", "on a copy"])
def test_a_diff_sums_up_the_run_and_can_be_narrowed(tmp_path, keys):
    fleet = solo(tmp_path, **keys)
    same = [edit("dist", "x", ".gitignore"), edit("x", "dist", ".gitignore")]
    made = run(fleet, edit(), edit("1", "uno"), edit("two", "2", "b.txt"), *same)
    assert changed_lines(command("diff", made).stdout) == ["-one", "+uno", "-two", "+2"]
    narrowed = command("diff", made, fleet.workspace / "b.txt")
    assert changed_lines(narrowed.stdout) == ["-two", "+2"]
    assert ("remit apply" in narrowed.stderr) == bool(keys)
    with open_journal() as journal:
        found = changes.summary(journal, made)
    paths = tuple(str(fleet.workspace / name) for name in ("a.txt", "b.txt"))
    assert (found.changed, found.waiting) == (((), paths) if keys else (paths, ()))


def test_each_agent_that_goes_on_is_told_once_of_an_undo_before_a_resume(tmp_path):
    agents = {"lead": {"tools": "Agent(solo)"}, "solo": {"tools": "Edit, AskUserQuestion"}}
    fleet = Fixture(tmp_path, agents, workspace={"a.txt": "one\n"})
    asks = [call("AskUserQuestion", question=text) for text in ("More?", "Sure?")]
    made = fleet.run({"lead": [call("solo", brief="Go."), "ok"], "solo": [edit(), *asks, "ok"]}).run
    command("undo", made)
    for _ in asks:
        command("answer", fleet.outcome.approvals[0].id, "Yes.")
        fleet.resume()

    def told(agent):
        messages = fleet.requests(agent)[-1].messages
        return [n for n, each in enumerate(messages) if "has undone" in getattr(each, "note", "")]

    assert (told("solo"), told("lead")) == ([4], [2])


@pytest.mark.parametrize("keys", [{}, COPY], ids=["in place", "on a copy"])
def test_what_was_undone_can_be_applied_again_with_its_commits(tmp_path, keys):
    def state():
        head = git(fleet.workspace, "log", "--format=%H"), git(fleet.workspace, "status", "-s")
        return head, contents(fleet.workspace)

    fleet = solo(tmp_path, **keys)
    repository(fleet.workspace, {})
    before = state()
    work = "git -c user.name=a -c user.email=a@b.c commit -qam 1 && rm b.txt && mkdir d && ls > d/c"
    made = run(fleet, edit(), call("Bash", command=work))
    command("apply", made)
    after = state()
    assert after[0][0] != before[0][0]
    for _ in range(2):
        command("undo", made)
        assert state() == before
        assert "applied to git: committed" in command("apply", made).stdout
        assert state() == after
    assert [each["undone"] for each in answer("blame", fleet.workspace / "d/c")] == [None]
    command("undo", made)
    (fleet.workspace / "b.txt").write_text("mine")
    mine = state()
    assert "b.txt has changed since" in refusal("apply", made) and state() == mine


def test_nothing_is_applied_again_over_a_later_commit(tmp_path):
    fleet = solo(tmp_path)
    repository(fleet.workspace, {})
    commit = call("Bash", command="git -c user.name=a -c user.email=a@b.c commit -qam 1")
    command("undo", made := run(fleet, edit(), commit))
    git(fleet.workspace, "commit", "-q", "--allow-empty", "-m", "mine")
    assert "| patch -p1" in refusal("apply", made) and text(fleet, "a.txt") == "one\n"


def test_what_waits_on_a_copy_is_applied_in_place_of_what_was_undone(tmp_path):
    agents = {"lead": {"tools": "Edit, Agent(solo)"}, "solo": {"tools": "Edit", **COPY}}
    fleet = Fixture(tmp_path, agents, workspace={"a.txt": "one\n", "b.txt": "two\n"})
    lead, child = [edit(), call("solo", brief="Go."), "ok"], [edit("two", "2", "b.txt"), "ok"]
    command("undo", made := fleet.run({"lead": lead, "solo": child}).run)
    command("apply", made)
    assert (text(fleet, "a.txt"), text(fleet, "b.txt")) == ("one\n", "2\n")


def test_a_run_that_committed_before_and_after_an_undo_can_be_undone(tmp_path):
    fleet = solo(tmp_path, tools="Edit, Bash, AskUserQuestion")
    repository(fleet.workspace, {})
    head = git(fleet.workspace, "rev-parse", "HEAD")
    commit = call("Bash", command="git -c user.name=a -c user.email=a@b.c commit -qam 1")
    ask = call("AskUserQuestion", question="More?")
    made = run(fleet, edit(), commit, ask, edit("two", "2", "b.txt"), commit)
    command("undo", made)
    command("answer", fleet.outcome.approvals[0].id, "Yes.")
    fleet.resume()
    command("undo", made)
    assert (git(fleet.workspace, "rev-parse", "HEAD"), text(fleet, "b.txt")) == (head, "two\n")


def test_the_next_follow_up_alone_is_told_of_each_undo(tmp_path):
    fleet = solo(tmp_path)

    def is_told():
        fleet.run({"solo": lambda _: "Done."}, continues=fleet.outcome.run)
        return "has undone" in fleet.requests("solo")[-1].messages[-1].note

    first = run(fleet, edit())
    second = run(fleet, edit(), "Done.", edit("two", "2", "b.txt"), continues=first)
    assert text(fleet, "b.txt") == "2\n" and not is_told()
    for made in (second, first):
        command("undo", made)
        assert is_told() and not is_told()


def test_a_run_without_changes_says_so(tmp_path):
    made = run(solo(tmp_path))
    assert "changed no file" in command("diff", made).stderr
    assert "no changes that wait" in command("apply", made).stdout
    assert "no change in the workspace to undo" in command("undo", made).stdout


@pytest.mark.both_journals
def test_undo_refuses_a_file_that_has_changed_since_and_restores_the_rest(tmp_path):
    fleet = solo(tmp_path)
    made = run(fleet, edit(), edit("two", "2", "b.txt"))
    (fleet.workspace / "a.txt").write_text("mine\n")
    assert refusal("undo", made) == "restored b.txt\nnot restored: a.txt has changed since\n"
    assert (text(fleet), text(fleet, "b.txt")) == ("mine\n", "two\n")


def test_runs_are_undone_from_the_last(tmp_path):
    fleet = solo(tmp_path)
    first, second = run(fleet, edit()), run(fleet, edit("1", "uno"))
    assert f"the last run to change it was {second}" in refusal("undo", first)
    command("undo", second)
    command("undo", first)
    assert text(fleet) == "one\n"
    assert "no change in the workspace" in command("undo", first).stdout


def test_undo_keeps_what_a_person_wrote_during_the_run(tmp_path):
    fleet = solo(tmp_path, ask="Write")
    made = run(fleet, edit(), call("Write", file_path="c", content=""), edit("1", "uno"))
    (fleet.workspace / "a.txt").write_text("1\nmine\n")
    fleet.approve()
    assert "+mine" not in command("diff", made).stdout
    assert "a.txt is restored only as far as someone else's change" in refusal("undo", made)
    assert text(fleet) == "1\nmine\n"


def test_undo_is_whole_if_the_run_had_put_a_file_back_before_a_person_wrote_it(tmp_path):
    fleet = solo(tmp_path, ask="Write")
    pause = call("Write", file_path="c", content="")
    made = run(fleet, edit(), edit("1", "one"), pause, edit("one", "uno"))
    (fleet.workspace / "a.txt").write_text("one\nmine\n")
    fleet.approve()
    assert command("undo", made).stdout == "restored a.txt\nremoved c\n"
    assert text(fleet) == "one\nmine\n"


def test_a_run_that_goes_on_after_an_undo_can_be_undone_again(tmp_path):
    fleet = solo(tmp_path, ask="Write")
    made = run(fleet, edit(), call("Write", file_path="c", content=""), edit("one", "uno"))
    command("undo", made)
    fleet.approve()
    assert changed_lines(command("diff", made).stdout) == ["-one", "+uno"]
    command("undo", made)
    assert text(fleet) == "one\n"


def test_undo_names_what_no_stage_saw(tmp_path):
    source = "from remit import tool\n@tool(effects=['write'])\ndef own() -> str: return 'ok'\n"
    fleet = solo(tmp_path, "Bash, Write, own", {"tools/own.py": source}, sandbox="off")
    made = run(fleet, call("Bash", command="echo 1 > a.txt"), call("own"))
    assert "commands outside a stage, own" in command("undo", made).stdout
    assert "commands outside a stage, own" in command("diff", made).stderr


@pytest.mark.parametrize("verb", ["apply", "undo"])
def test_a_run_that_is_running_is_left_alone(tmp_path, verb):
    fleet = solo(tmp_path, ask="Write")
    made = run(fleet, edit(), call("Write", file_path="c", content=""))
    with open_journal() as journal:
        Lease(journal.database, made)
        with pytest.raises(RemitError, match="while it runs"):
            command(verb, made)
    assert text(fleet) == "1\n"


@pytest.mark.both_journals
def test_a_copy_is_applied_whole_or_not_at_all(tmp_path):
    fleet = solo(tmp_path, **COPY)
    made = run(fleet, edit(), edit("two", "2", "b.txt"))
    (fleet.workspace / "b.txt").write_text("mine\n")
    assert "not applied: b.txt was changed by someone else" in refusal("apply", made)
    assert text(fleet) == "one\n"
    (fleet.workspace / "b.txt").write_text("two\n")
    assert command("apply", made).stdout == "applied a.txt\napplied b.txt\n"
    assert (text(fleet), answer("diff", made)["unapplied"]) == ("1\n", "")
    command("undo", made)
    assert (text(fleet), text(fleet, "b.txt")) == ("one\n", "two\n")
    git(fleet.workspace, "apply", given=command("diff", made).stdout)
    assert text(fleet) == "1\n"


def test_what_a_copy_leaves_out_is_named_and_kept(tmp_path, remit_home):
    repository(tmp_path / "workspace", {"a.txt": "one\n"})
    fleet = solo(tmp_path, **COPY)
    made = run(fleet, edit(), call("Bash", command="mkdir dist; echo built > dist/app.js"))
    assert "not shown: dist stays on the copy" in command("diff", made).stderr
    assert "left out: dist/" in command("apply", made).stdout
    assert not (fleet.workspace / "dist").exists()
    assert [file.read_text() for file in remit_home.rglob("app.js")] == ["built\n"]


def test_a_folder_that_ignores_itself_is_named_and_kept_unless_it_is_a_cache(tmp_path, remit_home):
    repository(tmp_path / "workspace", {"a.txt": "one\n"})
    fleet = solo(tmp_path, **COPY)
    make = "for d in .venv out .ruff_cache; do mkdir $d; echo '*' >$d/.gitignore; echo >$d/x; done"
    made = run(fleet, edit(), call("Bash", command=make))
    assert "not shown: .venv stays on the copy" in command("diff", made).stderr
    said = command("apply", made).stdout.splitlines()
    assert said[:-1] == ["applied a.txt", "left out: .venv/", "left out: out/"]
    assert list(remit_home.rglob("out/x"))


@pytest.mark.parametrize(
    ("script", "left"),
    [
        ("mkdir dist; mv up/mine dist/", ["up/mine"]),
        ("mkdir dist; tar cf dist/up.tar up; rm -r up", ["up/mine"]),
        ("mv up new; echo '*' > new/.gitignore", ["up/mine"]),
        ("mkdir dist; echo > dist/x; mv up new", ["new/mine"]),
        ("rm -r up", []),
    ],
)
def test_apply_deletes_no_untracked_file_that_may_have_gone_into_one_left_out(
    tmp_path, script, left
):
    repository(workspace := tmp_path / "workspace", {"a.txt": "one\n"})
    (workspace / "up").mkdir()
    (workspace / "up/mine").write_text("only here\n")
    made = run(solo(tmp_path, **COPY), call("Bash", command=f"{script}; rm a.txt"))
    said = command("apply", made).stdout.splitlines()
    assert [str(file.relative_to(workspace)) for file in workspace.glob("*/mine")] == left
    assert "removed a.txt" in said
    assert ("left out: up/mine" in said) == (left == ["up/mine"])


def test_a_copy_that_deleted_a_folder_with_a_cache_in_it_can_be_applied(tmp_path):
    repository(workspace := tmp_path / "workspace", {"app/a.py": ""})
    (workspace / "app/__pycache__").mkdir()
    (workspace / "app/__pycache__/a.pyc").write_text("built")
    made = run(solo(tmp_path, **COPY), call("Bash", command="rm -r app"))
    assert command("apply", made).stdout == "removed app/a.py\n"


@pytest.mark.parametrize("applies", [1, 2])
def test_the_model_is_told_once_what_apply_left_out(tmp_path, applies):
    repository(tmp_path / "workspace", {"a.txt": "one\n"})
    fleet = solo(tmp_path, **COPY)
    first = run(fleet, edit(), call("Bash", command="mkdir dist; echo built > dist/app.js"))
    for _ in range(applies):
        command("apply", first)
    look = call("Bash", command="cat a.txt")
    fleet.run({"solo": [edit(), look, "Done.", look, look, "Done."]}, continues=first)
    *_, told, later = fleet.results("solo")
    assert "has applied your private copy without dist" in told and later == "1\n"


def test_a_waiting_run_keeps_its_copy_and_a_failed_one_gives_it_up(tmp_path):
    fleet = solo(tmp_path, ask="Write", **COPY)
    made = run(fleet, edit(), call("Write", file_path="c", content=""), GIVE_UP)
    with pytest.raises(RemitError, match="waits, and needs its copy"):
        command("apply", made)
    assert fleet.reject().status == "failed"
    command("apply", made)
    assert text(fleet) == "1\n"


def test_a_follow_up_holds_the_work_and_goes_on_after_it_is_applied(tmp_path):
    fleet = solo(tmp_path, **COPY)
    turns = [edit(), "Done.", edit("two", "2", "b.txt"), "Done.", edit("1", "uno")]
    first = run(fleet, *turns)
    second = run(fleet, *turns, continues=first)
    refusal = invoke("apply", first)
    assert refusal.exit_code == 1 and f"follow-up {second} took over" in refusal.stdout
    assert command("apply", second).stdout == "applied a.txt\napplied b.txt\n"
    third = run(fleet, *turns, continues=second)
    assert changed_lines(command("diff", third).stdout) == ["-1", "+uno"]


def test_undo_says_what_it_removes_and_gives_a_folder_one_line(tmp_path):
    fleet = solo(tmp_path)
    made = run(fleet, call("Bash", command="mv a.txt c.txt; mkdir v; touch v/1 v/2"))
    assert command("undo", made).stdout == "restored a.txt\nremoved c.txt\nremoved v/ (2 files)\n"
    run(fleet, call("Bash", command="mkdir v; touch v/1"))
    made = run(fleet, call("Bash", command="rm -r v; touch v"))
    assert command("undo", made).stdout == "restored v/ (1 file)\n"
