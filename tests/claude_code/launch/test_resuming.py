"""`remit launch claude-code -- -c` in the real program."""

import json

import pytest
from support.cli import invoke
from support.files import write_tree
from support.launching import LAUNCH, agent, records, scripted, served

from remit.core.errors import RemitError

JOB = "echo began > log; sleep 600"
TURNS = {
    "Write": [
        served("lead", "Write", file_path="a", content="on the copy"),
        served("lead", "Bash", command=JOB, run_in_background=True),
        served("lead", "Bash", command="until test -s log; do sleep 0.02; done; cat log"),
        served("lead", "Bash", command="jobs"),
    ],
    "Read": [served("lead", "Bash", command="cat a log")],
}


@pytest.fixture
def project(tmp_path):
    lead = agent("lead", "Read, Write, Bash", "sandbox: {workspace: copy}")
    return write_tree(tmp_path / "project", {".claude/agents/lead.md": lead, "remit.toml": ""})


def test_it_goes_on_with_the_copy_and_the_model_is_told_that_its_job_has_ended(tmp_path, project):
    with scripted(tmp_path, TURNS) as (place, scripts):
        done = place.run(*LAUNCH, "--", "-p", "Write", cwd=project)
        assert done.returncode == 0, done
        assert scripts.results("lead")[2].startswith("began")
        assert "job 1" in scripts.results("lead")[3]
        done = place.run(*LAUNCH, "--", "-c", "-p", "Read", cwd=project)
    assert scripts.results("lead")[-1].startswith("on the copybegan"), done
    assert "ended when Remit stopped" in json.dumps(scripts.bodies["lead"][-1])
    assert "fresh private copy" not in done.stderr and not (project / "a").exists()
    invoke("apply", records()[-1].id)
    assert (project / "a").read_text() == "on the copy"


def test_a_fork_of_a_session_on_a_copy_is_refused(project):
    with pytest.raises(RemitError, match="without the work on its private copy"):
        invoke(*LAUNCH[1:3], project, "--", "-c", "--fork-session")
