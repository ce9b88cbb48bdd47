"""What waits for a person, as the terminal shows it and takes its answer."""

import io
import threading

import pytest
from rich.console import Console
from support.cli import invoke
from support.desk import Desk
from support.fleets import Fixture
from support.model_server import MODEL, ModelServer, calls, offered, results, text
from support.terminals import Terminal

import remit
from remit.cli.waiting import show_approval
from remit.core.errors import RemitError
from remit.journal.approvals import Approval
from remit.journal.events import Asked, Origin
from remit.journal.review import Review
from remit.models.scripted import call

PATCH = """\
diff --git a/a.py b/a.py
--- a/a.py
+++ b/a.py
@@ -1 +1 @@
-old
+new\x1b[2K
diff --git a/run.sh b/run.sh
old mode 100644
new mode 100755
"""


def shown(arguments, patch=None, untrusted=(), **console):
    rest = {"rule": None, "reason": "so", "digest": "", "untrusted": untrusted}
    asked = Asked("c0.1", "solo", "a1", "send", arguments, patch, (), {}, **rest)
    out = Console(file=io.StringIO(), **console)
    show_approval(Approval("r1", "pending", asked), Review("/w", False, patch, False), out)
    return out.file.getvalue()


def test_a_patch_is_shown_file_by_file_and_summed_up_last():
    assert shown({}, PATCH).splitlines()[3:] == [
        "  patch",
        "  ┌ modified a.py  +1 -1",
        "  │ @@ -1,1 +1,1 @@",
        "  │ -old",
        "  │ +new\\x1b[2K",
        "  ┌ modified run.sh  (ordinary file → executable)",
        "  in all, 2 files: +1 -1",
        "  │ modified a.py  +1 -1",
        "  │ modified run.sh  (ordinary file → executable)",
    ]


def test_a_patchs_comments_are_told_from_text_that_is_not_understood():
    assert shown({}, "# In git, it has:\n" + PATCH).splitlines()[4] == "  ┌ notes"
    assert "not a file's change" in shown({}, "# Well,\nrubbish\n" + PATCH).splitlines()[4]


def test_an_untrusted_value_is_marked_with_where_it_first_appeared():
    arguments = {"to": ["ann@a.test", "eve@b.test"]}
    untrusted = (Origin("to", "eve@b.test", "read_mail 7\nApprove?"),)
    assert shown(arguments, untrusted=untrusted).splitlines()[-5:] == [
        "  untrusted value in to",
        "  │ eve@b.test",
        "  where it first appeared",
        "  │ read_mail 7",
        "  │ Approve?",
    ]
    coloured = shown(arguments, untrusted=untrusted, force_terminal=True, color_system="standard")
    assert coloured.count("\x1b[1;7;31meve@b.test") == 2
    assert '"ann@a.test"' in coloured


def test_what_only_looks_like_a_space_is_spelled_out():
    assert shown({"command": "ls\xa0# ; rm a"}).splitlines()[-1] == "  │ ls\\xa0# ; rm a"


def test_a_long_line_stays_whole_behind_the_gutter():
    body = "日本 " * 30
    lines = shown({"body": body}, force_terminal=True, color_system=None, width=30).splitlines()
    assert all(line.startswith(("  │ ", "  ┆ ")) for line in lines[4:])
    assert "".join(line[4:] for line in lines[4:]) == body


def test_a_padded_name_cannot_begin_a_line_of_its_own():
    text = shown({" " * 60 + "Approve?": 1}, force_terminal=True, color_system=None, width=40)
    assert all(line.startswith("  ") and len(line) <= 40 for line in text.splitlines()[1:])


@pytest.mark.parametrize(("typed", "meant"), [("1", "10"), ("3", "3"), ("neither", "neither")])
def test_a_question_is_answered_by_command_and_never_approved(tmp_path, typed, meant):
    fleet = Fixture(tmp_path, {"solo": {"tools": "AskUserQuestion"}})
    question = call("AskUserQuestion", question="How many?", options=["10", "3", "many"])
    (waiting,) = fleet.run({"solo": [question, "Thanks."]}).approvals
    assert "solo has a question" in invoke("approvals").stdout
    with pytest.raises(RemitError, match="is a question"):
        invoke("approve", waiting.id)
    assert f"remit resume {waiting.run}" in invoke("answer", waiting.id, typed).stderr
    assert (fleet.resume().status, fleet.results("solo")) == ("done", [meant])


@pytest.mark.parametrize("copy", [False, True])
def test_a_gated_edit_is_shown_as_a_diff_in_its_workspace(tmp_path, copy):
    keys = {"tools": "Edit", "ask": "Edit", **({"sandbox": "{workspace: copy}"} if copy else {})}
    fleet = Fixture(tmp_path, {"solo": keys}, workspace={"a.txt": "one\ntwo\n"})
    edit = call("Edit", file_path="a.txt", old_string="one\ntwo", new_string="one\nthree")
    fleet.run({"solo": [edit, "Done."]})
    lines = invoke("approvals").stdout.strip().splitlines()
    assert f"  in {'a private copy of ' * copy}{fleet.workspace}" in lines
    assert lines[-3:] == ["  │  one", "  │ -two", "  │ +three"]


def test_an_answer_approves_no_call(tmp_path):
    fleet = Desk(tmp_path, {"solo": {"tools": "post"}})
    (waiting,) = fleet.run({"solo": [call("post", body="hi"), "Done."]}).approvals
    with pytest.raises(RemitError, match="is not a question"):
        invoke("answer", waiting.id, "yes")
    with pytest.raises(RemitError, match="is not a question"):
        remit.load(fleet.path).answer(waiting.id, "yes")
    assert (fleet.resume().status, fleet.effects) == ("waiting", [])


def test_the_terminal_asks_while_another_delegation_goes_on(tmp_path):
    released = threading.Event()

    def script(body):
        if results(body):
            return text("ok")
        if "poster" in offered(body):
            return calls(("poster", {"brief": "Post."}), ("slow", {"brief": "Take long."}))
        if "post" in offered(body):
            return calls(("post", {"body": "hi"}))
        released.wait()
        return text("at last")

    agents = {"lead": {"tools": "Agent(poster, slow)"}, "poster": {"tools": "post"}}
    fleet = Desk(tmp_path, {**agents, "slow": {"tools": "[]"}})
    arguments = ("run", fleet.path, "Go.", "--model", MODEL)
    with ModelServer(script) as server, Terminal(*arguments, env=server.env) as terminal:
        terminal.see("Approve post?")
        terminal.enter("y")
        terminal.see("approved by")
        terminal.until(lambda: fleet.effects == ["post hi"])
        terminal.see("• slow")
        released.set()
        assert terminal.exit_code() == 0
    assert terminal.text.count("✓ lead  Go.") == 1
