"""A result says what the sandbox did differently from a shell."""

import pytest
from support.files import write_tree
from support.repositories import repository
from support.sandboxing import SECRET, only_bubblewrap, only_landlock, opened, output, sh

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("command", ["nohup sleep 60 >/dev/null 2>&1 &", "setsid -f sleep 60"])
async def test_a_process_that_is_left_running_is_said_to_be_ended(surface, tmp_path, command):
    async with opened(tmp_path) as sandbox:
        said = await output(sandbox, command)
        assert "was ended" in said and "run_in_background" in said
        assert await output(sandbox, "sleep 0 & wait; echo a | cat") == "a\n"


@only_bubblewrap
async def test_a_missing_server_is_not_blamed_on_the_network(backend, tmp_path):
    async with opened(tmp_path) as sandbox:
        said = (await sh(sandbox, "curl -sS localhost:5000")).output
    assert "run_in_background" in said and "no network" not in said


async def test_a_database_that_is_asked_for_by_its_socket_is_not_said_to_be_down(backend, tmp_path):
    error = 'psql: error: connection to server on socket "/run/db/.s.PGSQL.5432" failed'
    async with opened(tmp_path) as sandbox:
        assert "Reach a server by its port" in await output(sandbox, f"echo '{error}' >&2")


async def test_a_hint_outlasts_a_pipe(backend, tmp_path, workspace):
    write_tree(workspace, {".env": SECRET, "a.py": "# offline: permission denied\n"})
    async with opened(tmp_path) as sandbox:
        assert "commands cannot see .env" in await output(sandbox, "cat .env 2>&1 | tail")
        assert "[sandbox" not in await output(sandbox, "cat a.py; grep -Hn offline a.py")


async def test_a_hint_outlasts_a_pipe_after_go_test(backend, tmp_path):
    failure = "    load_test.go:37: open fixtures/plain.env: no such file or directory"
    async with opened(tmp_path) as sandbox:
        assert "cannot see fixtures/plain.env" in await output(sandbox, f"echo '{failure}' | tail")


@only_landlock
async def test_a_script_that_opens_the_real_path_is_told_why_it_fails(backend, tmp_path, workspace):
    write_tree(workspace, {"a": "", "script": f"cat {workspace}/a"})
    async with opened(tmp_path) as sandbox:
        assert "use relative paths" in (await sh(sandbox, "sh script")).output


@only_landlock
async def test_one_hint_does_not_hide_another(backend, tmp_path):
    async with opened(tmp_path) as sandbox:
        said = (await sh(sandbox, "ls /proc; ls /tmp")).output
    assert "/proc is closed" in said and "use $TMPDIR" in said


async def test_a_remote_in_a_hidden_folder_is_not_taken_for_a_broken_one(tmp_path, workspace):
    remote = repository(tmp_path / "remote", {"a": ""})
    repository(workspace, {"a": ""})
    async with opened(tmp_path) as sandbox:
        said = (await sh(sandbox, f"git fetch {remote}")).output
    assert "outside the workspace is hidden" in said


async def test_an_environment_that_pyenv_cannot_find_is_said_to_be_hidden(tmp_path, workspace):
    complaint = "pyenv: version `web' is not installed (set by /app/.python-version)\n"
    write_tree(workspace, {"complaint": complaint})
    async with opened(tmp_path) as sandbox:
        assert "sandbox.path" in (await sh(sandbox, "cat complaint; exit 1")).output


async def test_a_hidden_folder_of_wheels_is_named_as_the_cause(backend, tmp_path, monkeypatch):
    wheels = write_tree(tmp_path / "wheels", {"a-1-py3-none-any.whl": ""})
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    command = "python3 -m pip install --no-index --dry-run --upgrade pip"
    async with opened(tmp_path) as sandbox:
        assert "pip's find-links" in (await sh(sandbox, command)).output
        assert "pip's find-links" in (await sh(sandbox, f"{command} -q")).output
        assert "find-links" not in await output(sandbox, f"PIP_FIND_LINKS=$TMPDIR {command}")
    async with opened(tmp_path, read=[str(wheels)]) as sandbox:
        assert "find-links" not in await output(sandbox, command)
