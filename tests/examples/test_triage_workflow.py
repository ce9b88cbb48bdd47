"""Plays the workflow's own commands, with the variables that its file gives them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import model_server, needs
from support.cli import remit
from support.examples import point_triage_desk
from support.github_server import TOKEN, GitHubServer
from support.model_server import MODEL, ModelServer, calls, offered, results

FLEET = Path(__file__).parents[2] / "examples" / "triage-desk"
FILE = FLEET / ".github" / "workflows" / "triage.yml"
WORKFLOW = yaml.safe_load(FILE.read_text())
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
REPLY = "Thanks.\n`````\n<img src=x> $(touch owned) \u202e\n::error::x ##[error]x\napprovals=a1"
REVIEW = {
    "state": "approved",
    "user": {"login": "maintainer"},
    "environments": [{"name": WORKFLOW["jobs"]["post"]["environment"]}],
}


def script(body):
    if "triager" in offered(body):
        return "Replied." if results(body) else calls(("triager", {"brief": {"issue": 7}}))
    turns = [
        calls(("read_issue", {"issue": 7})),
        calls(("post_reply", {"issue": 7, "body": REPLY})),
    ]
    return [*turns, "Replied."][len(results(body))]


class Runner:
    """Each job starts from a fresh checkout at the same path, as on GitHub's runners."""

    def __init__(self, folder, github, model):
        self.folder, self.github, self.model = folder, github, model
        self.workspace = folder / "checkout"
        self.values = {
            "github.workspace": str(self.workspace),
            "github.event.issue.number": "7",
            "github.token": TOKEN,
            "vars.REMIT_MODEL": MODEL,
            "vars.REMIT_REQUIREMENT": "",
            "secrets.OPENAI_API_KEY": model_server.KEY,
            "secrets.ANTHROPIC_API_KEY": "",
        }

    def expand(self, text):
        return EXPRESSION.sub(lambda match: self.values[match[1]], text)

    def play(self, name, attempt=1):
        job = WORKFLOW["jobs"][name]
        shutil.rmtree(self.workspace, ignore_errors=True)
        fleet = shutil.copytree(FLEET, self.workspace / WORKFLOW["env"]["FLEET"])
        point_triage_desk(fleet, self.github.url)
        self.values["github.run_attempt"] = str(attempt)
        self.values |= {f"env.{key}": self.expand(text) for key, text in WORKFLOW["env"].items()}
        for step in job["steps"]:
            if "id" in step:
                done = self.run(step, attempt)
            elif "-artifact@" in step.get("uses", ""):
                ends = [
                    self.expand(step["with"]["path"]),
                    self.folder / self.expand(step["with"]["name"]),
                ]
                shutil.copytree(*ends[:: 1 if "upload" in step["uses"] else -1], dirs_exist_ok=True)
        for key, text in job.get("outputs", {}).items():
            self.values[f"needs.{name}.outputs.{key}"] = self.expand(text)
        return done

    def run(self, step, attempt):
        output, summary = self.folder / "output", self.folder / "summary"
        output.write_text("")
        summary.write_text("")
        env = {
            **os.environ,
            **{key: text for key, text in self.github.env.items() if key != "GITHUB_TOKEN"},
            "OPENAI_BASE_URL": self.model.env["OPENAI_BASE_URL"],
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(summary),
            "GITHUB_RUN_ID": "99",
            "GITHUB_RUN_ATTEMPT": str(attempt),
            **{key: self.expand(text) for key, text in (WORKFLOW["env"] | step["env"]).items()},
        }
        command = ["bash", "-e", "-c", step["run"]]
        done = subprocess.run(command, cwd=self.workspace, env=env, capture_output=True, text=True)
        self.outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        self.values |= {f"steps.{step['id']}.outputs.{k}": v for k, v in self.outputs.items()}
        self.summary = summary.read_text()
        return done


def test_actionlint_accepts_it():
    done = subprocess.run([needs.program("actionlint"), FILE], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_no_expression_reaches_a_shell_and_only_the_reviewed_job_can_write():
    jobs = WORKFLOW["jobs"]
    assert not [s for job in jobs.values() for s in job["steps"] if "${{" in s.get("run", "")]
    assert re.findall(r"github\.event\S*", FILE.read_text()) == ["github.event.issue.number"]
    writers = [job for job in jobs.values() if "write" in job["permissions"].values()]
    assert [job.get("environment") for job in writers] == ["triage-replies"]


@pytest.fixture
def runner(tmp_path):
    with GitHubServer() as github, ModelServer(script) as model:
        yield Runner(tmp_path, github, model)


def test_both_jobs(runner):
    github = runner.github
    drafted = runner.play("draft")
    assert drafted.returncode == 0, drafted.stdout + drafted.stderr
    run, approval = runner.outputs["run"], runner.outputs["approvals"]
    assert re.fullmatch("a[0-9a-f]{12}", approval)
    _, _, opening, *shown, closing = runner.summary.splitlines()
    assert (opening, closing) == ("``````text", "``````")
    for line in REPLY.replace("\u202e", "\\u202e").splitlines():
        assert f"  │ {line}" in shown
    assert re.sub(r"(?s)::stop-commands::(\w+)\n.*?\n::\1::\n", "", drafted.stdout) == ""

    github.reviews = [REVIEW | {"state": "rejected"}, REVIEW | {"environments": [{"name": "x"}]}]
    assert "Nobody approved" in runner.play("post").stderr
    github.reviews = [REVIEW]
    assert "Re-run all jobs" in runner.play("post", attempt=2).stderr
    assert github.posted == []

    posted = runner.play("post")
    assert posted.returncode == 0, posted.stdout + posted.stderr
    assert github.posted == [(7, REPLY)]
    home = {"REMIT_HOME": runner.values["env.REMIT_HOME"]}
    lines = map(json.loads, remit("log", run, "--json", env=home).stdout.splitlines())
    answers = [(line["approval"], line["answered_by"]) for line in lines if line.get("approval")]
    assert answers == [(approval, "maintainer")]
    assert not list(runner.folder.rglob("owned"))
    uploaded = (path for path in runner.folder.glob("remit-*/**/*") if path.is_file())
    assert not [p for p in uploaded if TOKEN.encode() in p.read_bytes()]

    # Even past the check of attempts, the same artifact does not post twice.
    assert runner.play("post").returncode == 0
    assert github.posted == [(7, REPLY)]

    github.comments.clear()
    github.queued["POST"].append((403, {}, {"message": "Resource not accessible"}))
    assert "did not succeed" in runner.play("post").stderr
