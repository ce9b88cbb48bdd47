"""`remit chat` in a real pseudo-terminal, on a scripted model."""

import json
import os
import threading
from contextlib import contextmanager

import pytest
from support.audits import command
from support.cli import remit
from support.desk import TOOLS, Desk
from support.files import write_tree
from support.fleets import Fixture
from support.mcp_clients import TEST_SERVER
from support.model_server import MODEL, ModelServer, calls, failure, offered, results, text
from support.networks import Origin
from support.repositories import git, repository
from support.terminals import ALT_ENTER, CTRL_C, CTRL_D, PROMPT, UP, Terminal
from support.with_settings import open_journal

from remit.runtime.agent.prompts import STOPPED

SOLO = {"solo": {"tools": "[]"}}


def said(body):
    """The user's messages, less the date. The adapter joins those that follow one another."""
    sent = (message["content"] for message in body["messages"] if message["role"] == "user")
    parts = (part for content in sent for part in content.split("\n\n"))
    return [part for part in parts if not part.startswith("(Today is ")]


def acting(*moves):
    """Makes the call that the last message names, and answers with its result."""

    def script(body):
        if body["messages"][-1]["role"] == "tool":
            return text(f"Got {results(body)[-1]}")
        move = dict(moves).get(said(body)[-1])
        return calls(move) if move else text(f"Heard {len(said(body))}.")

    return script


@pytest.fixture
def server(monkeypatch):
    with ModelServer(acting()) as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running


def chat(fleet, *flags, **options):
    terminal = Terminal("chat", fleet.path, "--model", MODEL, *flags, **options)
    terminal.at_prompt("Alt-Enter for a new line")
    return terminal


def pending():
    with open_journal() as journal:
        return journal.approvals.pending()


def test_a_projects_commands_are_sent_as_prompts(tmp_path, server):
    files = {f".claude/commands/{name}.md": f"Do {name}: $0" for name in ("fix-it", "diff")}
    with chat(Fixture(tmp_path, SOLO, files=files)) as terminal:
        terminal.enter("/fix-it now")
        terminal.at_prompt("Heard 1.")
        terminal.enter("/project:diff too")
        terminal.at_prompt("Heard 2.")
        terminal.enter("/fix-ti now")
        terminal.at_prompt("did you mean /fix-it?")
    assert said(server.requests[-1]) == ["Do fix-it: now", "Do diff: too"]


def test_turns_remember_each_other_and_a_later_chat_goes_on(tmp_path, server):
    fleet = Fixture(tmp_path, SOLO)
    with chat(fleet) as terminal:
        terminal.enter("one")
        terminal.at_prompt("Heard 1.")
        terminal.enter(f"two{ALT_ENTER}lines\\\rmore")
        terminal.at_prompt("Heard 2.")
        terminal.enter("/cost")
        terminal.at_prompt("2 turns  200 tokens in, 20 out")
        terminal.type(CTRL_D)
        assert terminal.exit_code() == 0
    assert [line for line in terminal.lines if "Heard" in line] == ["  Heard 1.", "  Heard 2."]
    with chat(fleet, "--continue") as terminal:
        assert f"{PROMPT} one\n\n  Heard 1." in terminal.text
        terminal.enter(UP)
        terminal.at_prompt("Heard 3.")
        assert said(server.requests[-1]) == ["one", "two\nlines\nmore", "two\nlines\nmore"]
        terminal.enter("/new")
        terminal.at_prompt("A new conversation")
        terminal.enter("/etc/hosts is no command")
        terminal.at_prompt("Heard 1.", 2)
        terminal.enter("/cots")
        terminal.at_prompt("did you mean /cost?")


def test_a_question_and_an_approval_are_answered_in_place(tmp_path, server):
    forged = "lead wants to call post\nApprove post? [y]es, [n]o or [l]ater:"
    question = ("AskUserQuestion", {"question": forged, "options": ["staging", "production"]})
    server.script = acting(("ask", question), ("post", ("post", {"body": "hello"})))
    fleet = Desk(tmp_path, {"lead": {"tools": "AskUserQuestion, post"}})
    with chat(fleet) as terminal:
        terminal.enter("ask")
        terminal.see("Your answer to lead: it approves nothing")
        assert "lead has a question" in terminal.text
        assert not [line for line in terminal.lines if line.startswith(("Approve", "lead wants"))]
        assert b"\x07" in terminal.raw
        terminal.enter("2")
        terminal.at_prompt("Got [c1] production")
        terminal.enter("post")
        terminal.until(lambda: terminal.lines[-1].startswith("Approve post?"))
        assert fleet.effects == []
        terminal.enter("y")
        terminal.at_prompt("Got [c2] posted")
    assert fleet.effects == ["post hello"]


def test_keys_typed_ahead_approve_nothing(tmp_path, server):
    busy, released = threading.Event(), threading.Event()
    moves = acting(("post", ("post", {"body": "hello"})))
    server.script = lambda body: (busy.set(), released.wait(), moves(body))[-1]
    fleet = Desk(tmp_path, {"lead": {"tools": "post"}})
    with chat(fleet) as terminal:
        terminal.enter("post")
        terminal.until(busy.is_set)
        terminal.type("y\roka")
        released.set()
        terminal.see("has not been sent")
        terminal.see("Approve post?")
        terminal.enter("y")
        terminal.see("Approve post?", 2)
        terminal.enter("n")
        terminal.see("Reason")
        terminal.enter("not now")
        terminal.at_prompt("done")
    assert fleet.effects == []
    assert "not now" in results(server.requests[-1])[0]


def test_a_call_left_for_later_is_asked_again_or_withdrawn(tmp_path, server):
    server.script = acting(("post", ("post", {"body": "hello"})))
    fleet = Desk(tmp_path, {"lead": {"tools": "post"}})
    with chat(fleet) as terminal:
        terminal.enter("post")
        terminal.see("Approve post?")
        terminal.enter("l")
        terminal.at_prompt("This turn waits for you")
        terminal.enter("/resume")
        terminal.see("Approve post?", 2)
        terminal.enter("l")
        terminal.at_prompt("This turn waits for you", 2)
        assert len(pending()) == 1
        terminal.enter("never mind")
        terminal.at_prompt("Heard 3.")
        assert "Withdrew 1 call" in terminal.text
    assert (pending(), fleet.effects) == ([], [])


def test_ctrl_c_stops_the_turn_and_keeps_the_conversation(tmp_path, server):
    busy, released = threading.Event(), threading.Event()
    moves = acting(
        ("post", ("post", {"body": "hello"})), ("ask", ("AskUserQuestion", {"question": "Eh?"}))
    )

    def script(body):
        if said(body)[-1] == "slow":
            busy.set()
            released.wait()
        return moves(body)

    server.script = script
    fleet = Desk(tmp_path, {"lead": {"tools": "AskUserQuestion, post"}})
    with chat(fleet) as terminal:
        terminal.enter("slow")
        terminal.until(busy.is_set)
        terminal.type(CTRL_C)
        terminal.at_prompt("stopped")
        released.set()
        for number, (message, asked) in enumerate([("post", "Approve"), ("ask", "Your answer")], 2):
            terminal.enter(message)
            terminal.see(asked)
            terminal.type(CTRL_C)
            terminal.at_prompt("stopped", number)
        terminal.type(f"a draft{CTRL_C}{CTRL_C}")
        terminal.at_prompt("Ctrl-D or /exit leaves")
        terminal.enter("go on")
        terminal.at_prompt("Heard 7.")
    assert said(server.requests[-1]) == ["slow", STOPPED, "post", STOPPED, "ask", STOPPED, "go on"]
    assert (pending(), fleet.effects) == ([], [])
    assert terminal.text.count("Withdrew 1 call") == 2
    assert "Traceback" not in terminal.text


def test_after_ctrl_c_the_root_is_told_that_its_delegate_had_changed_files(tmp_path, server):
    moves = acting(
        ("go", ("coder", {"brief": "write"})),
        ("write", ("Write", {"file_path": "a-name.txt", "content": ""})),
    )

    def script(body):
        if said(body) == ["write"] and results(body):
            return calls(("AskUserQuestion", {"question": "More?"}))
        return moves(body)

    server.script = script
    agents = {"lead": {"tools": "Agent(coder)"}, "coder": {"tools": "Write, AskUserQuestion"}}
    with chat(Fixture(tmp_path, agents)) as terminal:
        terminal.enter("go")
        terminal.see("Your answer")
        terminal.type(CTRL_C)
        terminal.at_prompt("stopped")
        terminal.enter("what is done?")
        terminal.at_prompt("Heard 3.")
    [told] = results(server.requests[-1])
    assert "before it ended, it had changed files" in told
    assert "a-name" not in told


def test_after_a_resize_answers_fit_the_new_width(tmp_path, server):
    busy, released = threading.Event(), threading.Event()
    words = [f"word{number}" for number in range(30)]

    def script(body):
        busy.set()
        released.wait()
        return text(" ".join(words))

    server.script = script
    with chat(Fixture(tmp_path, SOLO)) as terminal:
        terminal.type("half a ")
        terminal.resize(30, 70)
        terminal.enter("message")
        terminal.until(busy.is_set)
        terminal.resize(30, 40)
        released.set()
        terminal.at_prompt("done")
    answer = [line for line in terminal.lines if "word" in line]
    assert " ".join(answer).split() == words
    assert all(line.startswith("  word") for line in answer)
    assert said(server.requests[-1]) == ["half a message"]


def test_escape_sequences_in_a_models_text_stay_inert(tmp_path, server):
    hostile = "\x1b]0;owned\x07 \x1b[2J \x9b31m \u202e <http://a.test/%1B[2J> &#x202e;"

    def script(body):
        if results(body):
            return text(f"{hostile} [docs](http://b.test/real) end")
        if "child" in offered(body):
            return calls(("child", {"brief": hostile}))
        return calls(("AskUserQuestion", {"question": hostile, "options": [hostile]}))

    server.script = script
    agents = {"lead": {"tools": "Agent(child)"}, "child": {"tools": "AskUserQuestion"}}
    with chat(Fixture(tmp_path, agents), size=(40, 200)) as terminal:
        terminal.enter("go")
        terminal.see("Your answer to child")
        terminal.enter("1")
        terminal.at_prompt("done")
    assert "  \\x1b]0;owned\\x07 \\x1b[2J \\x9b31m \\u202e <http://a.test/%1B[2J>" in terminal.text
    assert "[docs](http://b.test/real) end" in terminal.text
    for sequence in ("\x1b]", "\x1b[2J", "\x9b", "\u202e"):
        assert sequence.encode() not in terminal.raw


def test_tools_stay_loaded_between_turns_and_a_narrowed_grant_binds_the_next(tmp_path, server):
    server.script = acting(("park", ("park", {"item": "7"})))
    loads = tmp_path / "loads"
    tools = f"{TOOLS}\n    with open({str(loads)!r}, 'a') as file:\n        file.write('x')\n"
    fleet = Desk(tmp_path, {"lead": {"tools": "park, post"}}, tools=tools)
    with chat(fleet) as terminal:
        for number in (1, 2):
            terminal.enter("park")
            terminal.at_prompt("] parked", number)
        assert loads.read_text() == "x"
        config = fleet.path / "remit.toml"
        settings = config.read_text()
        config.write_text(settings + "deny = [")
        terminal.enter("park")
        terminal.at_prompt("remit.toml:")
        config.write_text(settings + 'deny = ["park"]')
        terminal.enter("")
        terminal.at_prompt("denied: lead")
        terminal.enter("/grants")
        terminal.at_prompt("never: park")
        assert "asks first: post" in terminal.text
    assert fleet.effects == ["park 7", "park 7"]


def test_an_mcp_server_stays_up_through_turns_and_ctrl_c(tmp_path, server):
    server.script = acting(
        ("count", ("mcp__s__count", {})), ("ask", ("mcp__s__echo", {"text": "hi"}))
    )
    toml = f'ask = ["mcp__s__echo"]\n[mcp.s]\ncommand = {json.dumps(TEST_SERVER)}\n'
    toml += 'tools.count = { effects = ["read"] }\ntools.echo = { effects = ["read"] }'
    fleet = Fixture(tmp_path, {"solo": {"tools": "mcp__s__count, mcp__s__echo"}}, toml=toml)
    with chat(fleet) as terminal:
        terminal.enter("count")
        terminal.at_prompt("Got [c1] 1")
        terminal.enter("ask")
        terminal.see("Approve")
        terminal.type(CTRL_C)
        terminal.at_prompt("stopped")
        terminal.enter("count")
        terminal.at_prompt("Got [c3] 2")


def writing(*names):
    return acting(*((name, ("Write", {"file_path": name, "content": "new\n"})) for name in names))


@contextmanager
def after_writing_a_and_b(tmp_path, server):
    server.script = writing("a", "b")
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write"}})
    with chat(fleet) as terminal:
        for number, name in enumerate("ab", 1):
            terminal.enter(name)
            terminal.at_prompt("1 changed file: /diff, /undo", number)
        yield fleet, terminal


def test_changes_are_shown_and_undone_a_turn_at_a_time(tmp_path, server):
    with after_writing_a_and_b(tmp_path, server) as (fleet, terminal):
        terminal.enter("/diff")
        terminal.at_prompt("turn 2\n  ┌ added b  +1 -0")
        terminal.enter("/diff ./a")
        terminal.at_prompt("┌ added a", 2)
        assert terminal.text.count("┌ added b") == 1
        terminal.enter("/undo")
        terminal.at_prompt("removed b")
        assert [path.name for path in fleet.workspace.iterdir()] == ["a"]
        terminal.enter("/undo")
        terminal.at_prompt("removed a")
        terminal.enter("/undo")
        terminal.at_prompt("no change to undo")
        terminal.enter("and now?")
        terminal.at_prompt("Heard 4.")
    assert "The user has undone" in said(server.requests[-1])[-1]
    assert not any(fleet.workspace.iterdir())


def test_apply_takes_back_each_undo_latest_first(tmp_path, server):
    with after_writing_a_and_b(tmp_path, server) as (fleet, terminal):
        for typed, said, left in [
            ("/undo", "removed b", "a"),
            ("/undo", "removed a", ""),
            ("/apply", "applied a", "a"),
            ("/apply", "applied b", "ab"),
        ]:
            terminal.enter(typed)
            terminal.at_prompt(said)
            assert sorted(path.name for path in fleet.workspace.iterdir()) == [*left]
        terminal.enter("/apply")
        terminal.at_prompt("No changes wait")


def test_apply_leaves_out_a_turn_that_was_undone_before_a_later_one_began(tmp_path, server):
    with after_writing_a_and_b(tmp_path, server) as (fleet, terminal):
        write = calls(("Write", {"file_path": "c", "content": ""}))
        server.script = lambda body: text("Ok") if body["messages"][-1]["role"] == "tool" else write
        for typed, said, number in [
            ("/undo", "removed b", 1),
            ("c", "1 changed file: /diff, /undo", 3),
            ("/undo", "removed c", 1),
            ("/apply", "applied c", 1),
            ("/apply", "No changes wait", 1),
        ]:
            terminal.enter(typed)
            terminal.at_prompt(said, number)
    assert sorted(path.name for path in fleet.workspace.iterdir()) == ["a", "c"]


def test_a_change_to_git_alone_is_shown_and_undone(tmp_path, server):
    server.script = acting(("tag it", ("Bash", {"command": "git tag v1"})))
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash"}})
    repository(fleet.workspace, {"a": ""})
    with chat(fleet) as terminal:
        terminal.enter("tag it")
        terminal.at_prompt("git: made the tag v1")
        terminal.enter("/diff")
        terminal.at_prompt("turn 1\ngit: made the tag v1")
        terminal.enter("/undo")
        terminal.at_prompt("undone in git: made the tag v1")
    assert git(fleet.workspace, "tag") == ""


def test_undo_goes_past_a_turn_only_when_told_to(tmp_path, server):
    with after_writing_a_and_b(tmp_path, server) as (fleet, terminal):
        (fleet.workspace / "b").write_text("mine")
        for number in (1, 2):
            terminal.enter("/undo")
            terminal.at_prompt("b has changed since\n/undo tries this turn again", number)
        terminal.enter("/undo skip")
        terminal.at_prompt("removed a")
        assert [path.read_text() for path in fleet.workspace.iterdir()] == ["mine"]
        terminal.enter("/apply")
        terminal.at_prompt("applied a")


@pytest.mark.parametrize("besides", ["true", "echo > out"])
def test_undo_takes_up_a_turn_again_once_the_user_is_back_on_its_branch(tmp_path, server, besides):
    server.script = acting(
        ("first", ("Bash", {"command": "echo > older"})),
        ("second", ("Bash", {"command": f"echo x > a; git commit -qam x; {besides}"})),
    )
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash"}})
    repository(top := fleet.workspace, {"a": "", ".gitignore": "out\n"})
    with chat(fleet) as terminal:
        for number, typed in enumerate(("first", "second"), 1):
            terminal.enter(typed)
            terminal.at_prompt("/diff, /undo", number)
        git(top, "switch", "-qc", "other", "HEAD~")
        terminal.enter("/undo")
        terminal.at_prompt("not restored")
        git(top, "switch", "-q", "-")
        terminal.enter("/undo")
        terminal.at_prompt("undone in git")
        assert (top / "a").read_text() == "" and (top / "older").exists()
        terminal.enter("/undo")
        terminal.at_prompt("removed older")


def test_ctrl_c_during_a_command_ends_it_and_keeps_what_it_wrote(tmp_path, server, backend):
    slow = "echo half > a; : > $TMPDIR/started; sleep 600"
    server.script = acting(*((text, ("Bash", {"command": text})) for text in (slow, "ls; touch b")))
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash"}})
    with chat(fleet, env={"TMPDIR": str(temp := write_tree(tmp_path / "temp", {}))}) as terminal:
        terminal.enter(slow)
        terminal.until(lambda: any("started" in names for _, _, names in os.walk(temp)))
        terminal.type(CTRL_C)
        terminal.at_prompt("stopped ·")
        terminal.enter("ls; touch b")
        terminal.at_prompt("Got [c2] a")
    assert sorted(path.name for path in fleet.workspace.iterdir()) == ["a", "b"]


def test_ctrl_c_tells_of_a_commit_that_has_landed(tmp_path, server):
    slow = "git init -q; git commit -q --allow-empty -m x; touch a; : > $TMPDIR/started; sleep 600"
    server.script = acting(("go", ("Bash", {"command": slow})))
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash"}})
    with chat(fleet, env={"TMPDIR": str(temp := write_tree(tmp_path / "temp", {}))}) as terminal:
        terminal.enter("go")
        terminal.until(lambda: any("started" in names for _, _, names in os.walk(temp)))
        terminal.type(CTRL_C)
        terminal.at_prompt("stopped ·")
    with open_journal() as journal:
        [call] = journal.record(journal.runs.latest(1)[0].id).calls.values()
    assert "have landed: began a repository; committed" in call.ended.text and call.ended.git
    assert "; changed 1 path. The rest" in call.ended.text


@pytest.mark.parametrize("sandbox", ["{}", "{workspace: copy}"])
def test_the_root_keeps_a_job_between_messages(backend, tmp_path, server, sandbox):
    serve = "mkfifo $TMPDIR/in; while read word <> $TMPDIR/in; do echo $word $(cat a) >> log; done"
    ask = "echo heard > $TMPDIR/in; until test -s log; do sleep 0.05; done; cat log"
    server.script = acting(
        ("start", ("Bash", {"command": serve, "run_in_background": True})),
        ("write", ("Write", {"file_path": "a", "content": "new"})),
        ("ask", ("Bash", {"command": ask})),
        ("stop", ("Bash", {"command": "kill %1"})),
    )
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write, Bash", "sandbox": sandbox}})
    with chat(fleet) as terminal:
        terminal.enter("start")
        terminal.at_prompt("& job 1 started: mkfifo")
        for times, message in enumerate(("hello", "write", "ask", "stop"), 1):
            terminal.enter(message)
            terminal.at_prompt("& job 1 goes on", times)
        assert "heard new" in terminal.text and "& job 1 was stopped" in terminal.text
        if sandbox != "{}":
            terminal.enter("/apply")
            terminal.until((fleet.workspace / "log").exists)
    assert (fleet.workspace / "log").read_text() == "heard new\n"


def test_what_a_job_sends_between_messages_is_logged(tmp_path, server):
    with Origin() as origin:
        place = f"localhost:{origin.port}"
        job = f"until curl -sf {place}/go; do sleep 0.05; done; curl -s -X DELETE {place}/late"
        origin.answer = lambda heard: (404, {}, b"")
        server.script = acting(("start", ("Bash", {"command": job, "run_in_background": True})))
        sandbox = f"{{network: ['{place}/*']}}"
        with chat(Fixture(tmp_path, {"solo": {"tools": "Bash", "sandbox": sandbox}})) as terminal:
            terminal.enter("start")
            terminal.at_prompt("& job 1 started")
            origin.answer = lambda heard: (200, {}, b"")
            terminal.until(lambda: "DELETE /late" in origin.lines)
            run = command("log").stdout.split()[0]
            assert f"DELETE {place}/late, by" in command("log", run).stdout
            terminal.enter("/undo")
            terminal.at_prompt(f"by connections to {place}.")


def test_a_private_copy_lasts_between_turns_until_it_is_applied(tmp_path, server):
    server.script = writing("a", "b")
    fleet = Fixture(tmp_path, {"solo": {"tools": "Write", "sandbox": "{workspace: copy}"}})
    with chat(fleet) as terminal:
        terminal.enter("a")
        terminal.at_prompt("1 changed file on a private copy: /diff, /apply")
        terminal.enter("b")
        terminal.at_prompt("2 changed files on a private copy")
        terminal.enter("thanks")
        terminal.at_prompt("Heard 3.")
        terminal.enter("/diff")
        terminal.at_prompt("in all, 2 files")
        assert (terminal.text.count("┌ added a"), "follow-up" in terminal.text) == (1, False)
        assert not any(fleet.workspace.iterdir())
        terminal.enter("/apply")
        terminal.at_prompt("applied b")
    assert sorted(path.name for path in fleet.workspace.iterdir()) == ["a", "b"]


def test_a_turn_that_lost_its_model_can_be_carried_on(tmp_path, server):
    server.script = lambda body: failure(401, "no such key")
    with chat(Fixture(tmp_path, SOLO)) as terminal:
        terminal.enter("one")
        terminal.at_prompt("/resume carries it on")
        server.script = acting()
        terminal.enter("/resume")
        terminal.at_prompt("Heard 1.")
        terminal.enter("/resume")
        terminal.at_prompt("no turn is unfinished")


def test_piped_text_goes_with_the_first_message_and_json_to_standard_output(tmp_path, server):
    server.script = lambda body: text(f"Reply {len(server.requests)}.")
    fleet, out = Fixture(tmp_path, SOLO), tmp_path / "out"
    with chat(fleet, "--json", before="echo a diff |", after=f">{out}") as terminal:
        for number in (1, 2):
            terminal.enter("look")
            terminal.at_prompt(f"Reply {number}.")
        terminal.enter("/exit")
        assert terminal.exit_code() == 0
    _, first, _, second = (message["content"] for message in server.requests[-1]["messages"])
    assert ("a diff" in first, "a diff" in second) == (True, False)
    outcomes = map(json.loads, out.read_text().splitlines())
    assert [outcome["output"] for outcome in outcomes] == ["Reply 1.", "Reply 2."]


def test_what_keeps_a_chat_from_starting_is_said(tmp_path):
    fleet = Fixture(tmp_path, SOLO)
    for flags, message in [((), "needs a terminal"), (("Hello.",), "messages at its prompt")]:
        done = remit("chat", fleet.path, *flags)
        assert (done.returncode, message in done.stderr) == (2, True)
    Fixture(tmp_path / "namesake", SOLO).run({"solo": ["Hi."]}, workspace=fleet.workspace)
    with Terminal("chat", fleet.path, "--continue") as terminal:
        assert terminal.exit_code() == 2
        assert "has no recent run" in terminal.text
