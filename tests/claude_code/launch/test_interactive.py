"""One conversation with the real Claude Code in tmux, and what is left of it once Remit is dead."""

import json
import os
import shlex
import signal
import subprocess
import threading
import time

from support.agent_programs import KEY, starts
from support.cli import invoke
from support.files import write_tree
from support.launching import (
    LAUNCH,
    TOOLS,
    agent,
    calls_of,
    pending,
    records,
    scripted,
    served,
    until,
)
from support.needs import program

HOOK = "hooks: {PreToolUse: [{matcher: Edit, hooks: [{type: command, command: 'false'}]}]}"
NOISY = """
@tool(effects=["state"])
def noisy() -> str:
    "Print."
    print("a tool's \\x1b[2Jnoise", flush=True)
    return "printed"
"""
FILES = {
    "agents/lead.md": agent("lead", "Agent(poster, coder), post, mail, Bash, Write"),
    "agents/coder.md": agent("coder", "Edit, noisy", f"ask: [Edit(a.txt)]\n{HOOK}"),
    ".claude/commands/fix.md": "---\ndescription: a --- b\nallowed-tools: Bash\n---\nmend $0",
    "a.txt": "one\ntwo\n",
    "agents/poster.md": agent("poster", "post"),
    "tools/own.py": TOOLS + NOISY,
}
JOB = "until test -e go; do sleep 0.02; done; echo went > went"
REPLYING, OVER = threading.Event(), threading.Event()


def never(body):
    REPLYING.set()
    OVER.wait()
    return []


TURNS = {
    "<bash-input>echo unseen</bash-input>": [never],
    "nothing": [],
    "delegate": [starts("poster")],
    "poster": [served("poster", "post", body="hello")],
    "again": [served("lead", "post", body="declined")],
    "long": [served("lead", "post", body="x" * 5000)],
    "and mail ann@x.test": [served("lead", "mail", to="ann@x.test")],
    "escape": [served("lead", "post", body="withdrawn")],
    "Your directive: aside": [served("lead", "post", body="forked")],
    "<task-notification>": [],
    "start a job": [served("lead", "Bash", command=JOB, run_in_background=True)],
    "end the job": [served("lead", "Bash", command=text) for text in ("touch go", "wait")],
    "mend it": [starts("coder")],
    "coder": [
        served("coder", "Edit", file_path="a.txt", old_string="two", new_string="three"),
        served("coder", "noisy"),
    ],
}


class Screen:
    def __init__(self, folder):
        self._tmux = [program("tmux"), "-S", folder / "tmux", "-f", os.devnull]

    def tmux(self, *words):
        return subprocess.check_output([*self._tmux, *words], text=True, env={"LANG": "C.UTF-8"})

    def text(self):
        return self.tmux("capture-pane", "-p")

    def see(self, text):
        until(lambda: text in self.text(), self.text)

    def enter(self, line):
        self.tmux("send-keys", "-l", line)
        until(lambda: f"\xa0{line}" in self.text(), self.text)
        self.press("Enter")

    def press(self, key):
        # Claude Code takes keys that follow at once for a paste, or for a slip.
        time.sleep(0.6)
        self.tmux("send-keys", key)

    def accept(self):
        self.press("Left")
        self.see("❯ Accept")  # noqa: RUF001
        self.press("Enter")

    def until_done(self, runs):
        until(lambda: [r.status for r in records()][runs - 1 :] == ["done"], self.text)
        until(lambda: "esc to interrupt" not in self.text(), self.text)


def test_a_person_answers_in_the_dialog_and_a_dead_remit_leaves_nothing_working(tmp_path):
    project, screen = write_tree(tmp_path / "project", FILES), Screen(tmp_path)
    with scripted(tmp_path, TURNS) as (place, scripts):
        known = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(project): {"hasTrustDialogAccepted": True}},
        }
        write_tree(place.home, {".claude.json": json.dumps(known)})
        place.env["TERM"] = "tmux-256color"
        launch = f"echo $$ > ../pid; exec {shlex.join([*place.prefix, *LAUNCH])}"
        shell = ["sh", "-c", f"sh -c {shlex.quote(launch)}; sleep 600"]
        screen.tmux("new-session", "-d", "-x", "110", "-y", "50", "-c", project, *shell)
        try:
            screen.see("for shortcuts")
            screen.see("this hook is not run")
            converse(screen, project)
            see_an_edit(screen)
            for runs, prompt in enumerate(("start a job", "end the job"), 9):
                screen.enter(prompt)
                screen.until_done(runs)
            assert "job 1 exited with code 0" in scripts.results("lead")[-1]
            assert (project / "went").read_text() == "went\n"
            assert "+three" not in json.dumps(scripts.bodies)
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
            asked = len(scripts.bodies["lead"])
            screen.enter("delegate")
            screen.see("blocked by hook")
            assert len(scripts.bodies["lead"]) == asked
        finally:
            OVER.set()
            screen.tmux("kill-server")


def see_an_edit(screen):
    screen.enter("/fix it")
    screen.see("Page 1 of 2")
    assert "In /" in screen.text()
    screen.accept()
    screen.see("Page 2 of 2")
    assert "-two" in screen.text() and "+three" in screen.text() and pending()
    screen.accept()
    screen.until_done(8)
    screen.see("coder changed 1 file")
    assert "-two" in screen.text() and "a tool's \\x1b[2Jnoise" in screen.text()


def converse(screen, project):
    screen.enter("delegate")
    screen.see('poster calls post {"body": "hello"}')
    screen.accept()
    screen.until_done(1)
    assert (project / "posts").read_text() == "hello"

    # A stray Enter declines.
    screen.enter("again")
    screen.see('lead calls post {"body": "declined"}')
    screen.press("Enter")
    screen.until_done(2)

    # What the dialog cannot show whole, it cannot approve. Typing meanwhile disturbs no call.
    screen.enter("long")
    screen.see("Not all of it can be shown")
    screen.accept()
    screen.see("lead waits to call post")
    until(lambda: "Decline" not in screen.text(), screen.text)
    screen.enter("and mail ann@x.test")
    screen.see("queued")
    [approval] = pending()
    invoke("approve", approval.id)
    screen.until_done(4)

    screen.enter("escape")
    screen.see('{"body": "withdrawn"}')
    screen.press("Escape")
    until(lambda: "Decline" not in screen.text(), screen.text)
    screen.press("Escape")
    screen.see("Interrupted")
    until(lambda: not pending())

    screen.press("!")
    screen.enter("echo unseen")
    until(REPLYING.is_set, screen.text)
    screen.press("Escape")
    until(lambda: "esc to interrupt" not in screen.text(), screen.text)
    screen.enter("nothing")
    screen.until_done(6)

    # A fork has no tools, and its answer comes back as a prompt that the user did not write.
    screen.enter("/fork aside")
    screen.until_done(7)

    runs = records()
    assert [calls_of(run, "lead") for run in runs] == [
        [("poster", "done")],
        [("post", "rejected")],
        [("post", "done")],
        [("mail", "done")],
        [("post", "failed")],
        [],
        [],
    ]
    assert [run.root.began.from_user for run in runs] == [True] * 6 + [False]
    assert [bool(run.root.labels) for run in runs] == [False] * 5 + [True] * 2
    assert (project / "posts").read_text() == "hello" + "x" * 5000
