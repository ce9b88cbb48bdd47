"""`remit launch claude-code -- -c` in the real program."""

from support.files import write_tree
from support.launching import LAUNCH, agent, scripted


def test_the_user_and_the_model_are_told_of_a_fresh_copy(tmp_path):
    lead = agent("lead", "Read, Write", "sandbox: {workspace: copy}")
    project = write_tree(tmp_path / "project", {".claude/agents/lead.md": lead, "remit.toml": ""})
    with scripted(tmp_path, {}) as (place, scripts):
        for words in ((), ("-c",)):
            scripts.bodies.clear()
            done = place.run(*LAUNCH, "--", *words, "-p", "Hello", cwd=project)
            assert done.returncode == 0, done
            for said in (done.stderr, scripts.system("lead")):
                assert ("a fresh private copy" in said) == bool(words)
