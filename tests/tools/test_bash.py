import os
from contextlib import asynccontextmanager

import pytest
from support.files import write_tree
from support.tool_calls import open_site, rules, use

from remit.fleet.schema import Schema
from remit.policy.actions import Access, Command
from remit.policy.grant import Grant, SandboxGrant
from remit.policy.verdicts import Verdict
from remit.tools.bash import LONGEST_COMMAND, Bash
from remit.tools.tool import Result, ToolError

pytestmark = pytest.mark.anyio


class Terminal:
    def __init__(self, site):
        self.site, self.tool = site, Bash(site.policy.grant)

    async def actions(self, command):
        return (await self.tool.plan({"command": command}, self.site)).actions

    async def decide(self, command):
        return self.site.policy.decide(await self.actions(command))

    async def verdict(self, command):
        return (await self.decide(command)).verdict

    async def run(self, command, **more):
        return await use(self.tool, self.site, command=command, **more)


@pytest.fixture
def workspace(tmp_path):
    files = {"a.txt": "alpha\n", "docs/b.md": "beta\n", "src/c.py": "", ".env": "KEY=dummy\n"}
    return write_tree(tmp_path / "workspace", files)


@pytest.fixture
def terminal(workspace):
    @asynccontextmanager
    async def opened(*allow, **others):
        async with open_site(workspace, *allow, **others) as site:
            yield Terminal(site)

    return opened


async def test_a_denial_names_the_refused_part_and_the_grant(terminal):
    async with terminal("Bash(git diff:*)", "Bash(wc:*)") as bash:
        held = "it holds Bash(git diff:*), Bash(wc:*)"
        decision = await bash.decide("git diff | tee x | wc -l")
        assert decision.reason == f"agent may not run 'tee x'; {held}"
        decision = await bash.decide("wc *.py")
        assert decision.verdict is Verdict.DENY
        assert "glob in '*.py' (quote the pattern" in decision.reason
        assert held in decision.reason


async def test_arguments_arrive_as_they_were_judged(terminal):
    async with terminal("Bash(printf:*)") as bash:
        assert await bash.run("printf '%s|' '$HOME' '*' 'a; b'") == Result(
            "$HOME|*|a; b|", exit_code=0
        )


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cat > docs/x", Verdict.ALLOW),
        ("cat 2>> src/x", Verdict.ALLOW),
        ("cat < a.txt > /dev/null 2>&1", Verdict.ALLOW),
        ("cd docs && cat > x", Verdict.ALLOW),
        ("cat && cd docs && cat > x", Verdict.ALLOW),
        ("cat > x", Verdict.DENY),
        ("cat &> docs/../x", Verdict.DENY),
        ("cat > docs/link", Verdict.DENY),
        ("cat > $TMPDIR/link", Verdict.DENY),
        ("cat > $TMPDIR/../x", Verdict.DENY),
        ("cd docs; cd ..; cat > x", Verdict.DENY),
        ("cd other && cat > docs/x", Verdict.DENY),
        ("cat < .env", Verdict.DENY),
        ("cat < ../outside", Verdict.DENY),
    ],
)
async def test_a_redirect_is_judged_as_a_file_access(terminal, workspace, command, verdict):
    (workspace / "docs/link").symlink_to("../a.txt")
    async with terminal("Bash(cat)", "Bash(cd:*)", "Write(docs/**)", "Edit(src/**)") as bash:
        os.symlink(workspace / "a.txt", f"{bash.site.sandbox.temp}/link")
        assert await bash.verdict(command) is verdict


async def test_the_temp_folder_needs_no_grant_and_lasts(terminal):
    async with terminal("Bash(echo:*)", "Bash(cat:*)") as bash:
        assert await bash.run("echo kept > $TMPDIR/f") == Result("[no output]", exit_code=0)
        assert await bash.run('cat < "$TMPDIR/f"') == Result("kept\n", exit_code=0)


async def test_a_redirect_after_cd_opens_the_file_that_was_judged(terminal, workspace):
    async with terminal("Bash(cd docs)", "Bash(cat:*)", "Write(docs/**)") as bash:
        command, written = "cd docs && cat b.md > out", str(workspace / "docs/out")
        assert await bash.actions(command) == [
            *(Command(("cd", "docs")), Command(("cat", "b.md")), Access("Write", written))
        ]
        assert (await bash.run(command)).changed == (written,)
    assert (workspace / "docs/out").read_text() == "beta\n"


async def test_cd_needs_a_rule_unless_it_stays_in_the_workspace(terminal, workspace):
    async with terminal("Bash(cat:*)") as bash:
        assert await bash.run(f"cd {workspace} && cat a.txt") == Result("alpha\n", exit_code=0)
        assert await bash.verdict("cd docs && cat b.md") is Verdict.DENY


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (" \n", "empty"),
        ("# a comment", "nothing to run"),
        ("cat \0", "NUL"),
        pytest.param("cat " + "a" * LONGEST_COMMAND, "longer than", id="long"),
        ("cat && cd docs; cat > x", "may be skipped"),
        ("cat || cd docs && cat > x", "may be skipped"),
        ("cat < docs/gated", "needs approval"),
    ],
)
async def test_a_call_that_cannot_work_says_why(terminal, command, message):
    async with terminal("Bash(cat)", "Bash(cd:*)", "Write", ask=["Read(docs/gated)"]) as bash:
        with pytest.raises(ToolError, match=message):
            await bash.actions(command)


async def test_a_failure_is_evidence_only_if_the_command_ran_to_its_end(terminal):
    async with terminal("Bash") as bash:
        assert await bash.run("echo 1 failed; exit 3") == Result(
            "1 failed\n[exit code 3]", exit_code=3
        )
        missing = await bash.run("no-such-program")
        assert (missing.ok, missing.text.endswith("[exit code 127]")) == (False, True)
        stopped = await bash.run("sleep 60", timeout=0.2)
        assert stopped == Result("[stopped: the time limit of 0.2 seconds]", ok=False)


@pytest.mark.parametrize(
    ("given", "used"), [(5, 5), (900, 600), (1200, 600), (10**400, 600)], ids="abcd"
)
async def test_a_timeout_is_in_seconds_and_capped(terminal, monkeypatch, given, used):
    async with terminal("Bash") as bash:
        run, seen = bash.site.sandbox.run, []
        spy = lambda script, **more: seen.append(more["timeout"]) or run(script, **more)  # noqa: E731
        monkeypatch.setattr(bash.site.sandbox, "run", spy)
        await bash.run("true", timeout=given)
    assert seen == [used]


async def test_an_unscoped_grant_is_a_shell_in_which_rules_still_catch(terminal):
    async with terminal("Bash", deny=["Bash(rm:*)"], ask=["Bash(git push:*)"]) as bash:
        assert await bash.run("for f in *.txt; do echo $(cat $f); done") == Result(
            "alpha\n", exit_code=0
        )
        assert await bash.verdict("for f in *; do rm $f; done") is Verdict.DENY
        assert await bash.verdict("git >/dev/null push") is Verdict.ASK
        assert await bash.verdict("echo rm $A") is Verdict.ALLOW


async def test_a_result_lists_the_files_that_changed(terminal, workspace):
    async with terminal("Bash", "Write(docs/**)", "Write(src/**)") as bash:
        result = await bash.run("mkdir docs/d; echo n > docs/d/new; rm src/c.py; cat docs/b.md")
        assert result.changed == (f"{workspace}/docs/d/new", f"{workspace}/src/c.py")
        same_size_and_time = "cp -p docs/b.md $TMPDIR; echo BETA > docs/b.md"
        result = await bash.run(f"{same_size_and_time}; touch -r $TMPDIR/b.md docs/b.md")
        assert result.changed == (f"{workspace}/docs/b.md",)


def test_the_description_says_what_is_held():
    scoped = Bash(Grant(rules("Bash(git diff:*)", "Bash(make test)"))).spec.description
    assert all(part in scoped for part in ("git diff *; make test", "no shell", "thrown away"))
    grant = Grant(rules("Bash", "Write"), sandbox=SandboxGrant(network=("example.com",)))
    shell = Bash(grant).spec.description
    assert "Network: example.com" in shell
    assert "thrown away" not in shell


def test_arguments_with_one_plain_meaning_are_taken():
    bash = Bash(Grant(rules("Bash")))
    given = {"command": "ls", "timeout": "5", "description": "List files"}
    assert not Schema(bash.spec.parameters).problems(bash.normalised(given))
    assert bash.normalised(given)["timeout"] == 5
    assert bash.normalised({"command": "ls", "timeout": None}) == {"command": "ls"}


@pytest.mark.parametrize("length", [14_980, 14_980 + 2**15])
@pytest.mark.parametrize("rest", [40_000, 400_000])
@pytest.mark.usefixtures("backend")
async def test_a_key_is_masked_before_output_is_cut(terminal, workspace, monkeypatch, length, rest):
    monkeypatch.setenv("DUMMY_API_KEY", key := "k" + "9z" * 22 + "k")
    (workspace / "long").write_text("." * length + key + "." * rest + key + "." * length)
    async with terminal("Bash") as bash:
        text = (await bash.run("cat long")).text
    assert "9z9z" not in text and "bytes of output left out" in text
    assert 29_900 < len(text) < 30_100


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("pytest -q | tail -5 && rm x", ["run 'tail -5'", "Nor may it run 'rm x'"]),
        ("pytest tests/test_*.py -q", ["glob in 'tests/test_*.py' (quote"]),
        ("pytest $(git diff a b) -q", ["substitution in '$(git diff a b)'"]),
        ("pytest > $OUT; ls", ["variable in '$OUT'"]),
    ],
)
async def test_a_denial_names_each_refused_part(terminal, command, parts):
    async with terminal("Bash(pytest:*)") as bash:
        reason = (await bash.decide(command)).reason
    assert [part for part in parts if part not in reason] == []
