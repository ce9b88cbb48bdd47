"""The fleet of `remit init`, whose root must delegate, in the real Claude Code."""

import json

import pytest
from support.agent_programs import isolated, offered, results, says, starts, uses
from support.cli import invoke
from support.launching import records


@pytest.mark.parametrize("obeys", [True, False])
def test_an_answer_is_sent_back_until_the_root_has_delegated(tmp_path, remit_home, obeys):
    def script(body):
        told = "Delegate first." in json.dumps(body["messages"])
        if obeys and told and offered(body) == ["Agent"] and not results(body):
            return uses(starts("reader"))
        return says("Found." if results(body) else "A guess.")

    invoke("init", tmp_path / "project/team")
    with isolated(tmp_path, script) as place:
        place.env["REMIT_HOME"] = remit_home
        launch = ("remit", "launch", "claude-code", "team", "--", "-p", "Where?")
        done = place.run(*launch, cwd=tmp_path / "project")
    [record] = records()
    if obeys:
        assert (done.returncode, done.stdout, record.output) == (0, "Found.\n", "Found."), done
    else:
        assert (done.returncode, record.status, len(place.model.requests)) == (1, "failed", 3)
        assert "1 or more delegations must succeed" in done.stderr
