"""The user's programs start with no settings, and the credentials beside them stay hidden."""

import os
import ssl
import subprocess
import sys

import pytest
from support import needs
from support.files import write_programs, write_tree
from support.sandboxing import SECRET, opened, output, sh

from remit.policy.shell import Script

pytestmark = pytest.mark.anyio
READ_BESIDE = 'cat "$(dirname "$(readlink -f "$0")")/{}"'
# For each way of installing: the folder on PATH, the programs, and the files that they load.
LAYOUTS = {
    "pyenv": (
        ".pyenv/shims",
        {
            ".pyenv/shims/tool": 'exec "$PYENV_ROOT/versions/3/bin/tool"',
            ".pyenv/versions/3/bin/tool": READ_BESIDE.format("../lib/data"),
        },
        ".pyenv/versions/3/lib/data",
    ),
    "nvm": (
        ".nvm/versions/node/v22/bin",
        {".nvm/versions/node/v22/bin/tool": READ_BESIDE.format("../lib/node_modules/t/data")},
        ".nvm/versions/node/v22/lib/node_modules/t/data",
    ),
    "rustup": (
        ".cargo/bin",
        {".cargo/bin/rustup": "", ".cargo/bin/tool": 'cat "$RUSTUP_HOME/toolchains/stable/data"'},
        ".rustup/toolchains/stable/data",
    ),
    "go": (
        "sdk/go/bin",
        {"sdk/go/bin/tool": READ_BESIDE.format("../src/data"), "sdk/go/pkg/tool/link": ""},
        "sdk/go/src/data",
    ),
    "conda": (
        "conda/bin",
        {"conda/bin/tool": READ_BESIDE.format("../ssl/openssl.cnf")},
        "conda/ssl/openssl.cnf",
    ),
    "uv": (
        ".local/bin",
        {".local/bin/tool": 'cat "$UV_PYTHON_INSTALL_DIR/cpython/data"'},
        ".local/share/uv/python/cpython/data",
    ),
}
CREDENTIALS = (
    *(".cargo/credentials.toml", ".npmrc", ".nvm/.npmrc", ".config/go/env", ".pypirc", "notes.txt"),
    *(".local/share/uv/credentials/credentials.toml", ".local/bin/notes.txt", ".pyenv/.env"),
    ".pyenv/.git/config",
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CARGO_HOME", "RUSTUP_HOME", "XDG_DATA_HOME", "UV_PYTHON_INSTALL_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    files = {".cargo/config.toml": f'[registry]\ntoken = "{SECRET}"'}
    return write_tree(tmp_path / "home", dict.fromkeys(CREDENTIALS, SECRET) | files)


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_a_program_in_the_home_folder_starts(backend, tmp_path, home, monkeypatch, layout):
    folder, programs, data = LAYOUTS[layout]
    write_programs(write_tree(home, {data: "loaded"}), programs)
    monkeypatch.setenv("PATH", f"{home / folder}:/usr/bin:/bin")
    hidden = " ".join(str(home / name) for name in (*CREDENTIALS, ".cargo/config.toml"))
    async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
        assert await output(sandbox, "tool") == "loaded"
        assert SECRET not in (await sh(sandbox, f"cat {hidden}")).output
        await sh(sandbox, f"echo changed > {home / data}")
    assert (home / data).read_text() == "loaded"


async def test_pyenv_does_not_try_to_rewrite_its_shims(backend, tmp_path, home, monkeypatch):
    """Its hook would do so after every `pip install`, and turn a success into a failure."""
    shim = 'for hook in "$PYENV_ROOT"/pyenv.d/exec/*; do test -e "$hook" && . "$hook"; done; echo'
    write_programs(home, {".pyenv/shims/pip": f"{shim} ok", ".pyenv/versions/3/bin/pip": ""})
    write_tree(home, {".pyenv/pyenv.d/exec/pip-rehash.bash": 'touch "$PYENV_ROOT/shims/a" || exit'})
    monkeypatch.setenv("PATH", f"{home}/.pyenv/shims:/usr/bin:/bin")
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, "pip") == "ok\n"


IN_SOFTWARE = (
    *(".asdf/installs/rust/1/credentials.toml", ".asdf/installs/nodejs/22/etc/npmrc"),
    *(".pyenv/versions/3/envs/other/bin/activate", "venv/bin/postactivate"),
    *("tools/lib/.env", "tools/lib/app/conf/key.pem", ".asdf/installs/ruby/3/.gem/credentials"),
)


@pytest.mark.parametrize("chooser", ["PYENV_VERSION", "VIRTUAL_ENV", "sandbox.path", "file"])
async def test_secrets_in_the_users_software_are_hidden(
    backend, tmp_path, home, monkeypatch, chooser
):
    certificate = ssl.DER_cert_to_PEM_cert(bytes(range(200)))
    shown = {
        "tools/lib/app/conf/ca.pem": certificate,
        "tools/lib/node_modules/t/test.key": "test data\n",
        ".asdf/installs/rust/1/config": "rust\n",
        ".pyenv/versions/3/envs/mine/bin/activate": "mine\n",
        "venv/bin/activate": "venv\n",
    }
    write_tree(home, dict.fromkeys(IN_SOFTWARE, SECRET) | shown | {"venv/pyvenv.cfg": ""})
    folders = (".asdf/shims", ".pyenv/shims", "venv/bin", "tools/bin")
    write_programs(home, {f"{folder}/tool": "" for folder in folders})
    (home / ".pyenv/versions/mine").symlink_to(mine := home / ".pyenv/versions/3/envs/mine")
    monkeypatch.setenv("PATH", ":".join([*(f"{home}/{f}" for f in folders), "/usr/bin:/bin"]))
    for name, value in {"PYENV_VERSION": "mine", "VIRTUAL_ENV": str(mine)}.items():
        monkeypatch.setenv(name, value if name == chooser else "")
    write_tree(tmp_path, {".python-version": "mine\r\n" * (chooser == "file")})
    async with opened(tmp_path, path=[f"{mine}/bin"] * (chooser == "sandbox.path")) as box:
        assert await output(box, f"cd {home}; cat {' '.join(shown)}") == "".join(shown.values())
        assert SECRET not in (await sh(box, f"cd {home}; cat {' '.join(IN_SOFTWARE)}")).output


async def test_an_agent_cannot_choose_another_projects_environment(
    backend, tmp_path, home, workspace, monkeypatch
):
    envs = home / ".pyenv/versions/3/envs"
    write_tree(envs, {"mine/a": "mine", "other/a": SECRET})
    write_programs(home, {".pyenv/shims/tool": ""})
    write_tree(workspace, {".python-version": "3/envs/mine"})
    monkeypatch.setenv("PATH", f"{home}/.pyenv/shims:/usr/bin:/bin")
    async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
        assert await output(sandbox, f"cat {envs}/mine/a") == "mine"
        await output(sandbox, "echo 3/envs/other > .python-version")
        assert SECRET not in (await sh(sandbox, f"cat {envs}/other/a")).output


async def test_logins_are_hidden_when_the_workspace_is_the_home_folder(surface, tmp_path, home):
    logins = (".config/gh/hosts.yml", ".gem/credentials", ".config/gcloud/credentials.db")
    logins += (".codex/auth.json", ".codex/auth.json.bak", ".cargo/credentials.toml")
    logins += (".bash_history", ".local/share/keyrings/login.keyring", ".mozilla/a/cookies.sqlite")
    write_tree(home, dict.fromkeys(logins, SECRET) | {"ansible/hosts.yml": "open"})
    async with opened(tmp_path, {"workspace": str(home)}) as sandbox:
        said = (await sh(sandbox, f"cat ansible/hosts.yml {' '.join(logins)}")).output
    assert said.startswith("open") and SECRET not in said
    spelt = ["Bash", "Read", "Read(.codex/auth.json)", "Read(**/hosts.yml)"]
    async with opened(tmp_path, {"workspace": str(home)}, tools=spelt) as sandbox:
        assert (await sh(sandbox, f"cat {' '.join(logins)}")).output.count(SECRET) == 1


async def test_cargo_gets_its_settings_and_no_unnamed_download(backend, tmp_path, home):
    settings = 'registry.global-credential-providers = ["cargo:token"]\n[env]\nCC = "cc"\n'
    write_tree(home, {".cargo/config.toml": settings, ".cargo/registry/index": "crates"})
    async with opened(tmp_path) as sandbox:
        said = await output(sandbox, "cd ${CARGO_HOME:-~/.cargo}; cat config.toml; ls -R")
    assert "cargo:token" in said and 'CC = "cc"' in said and "index" not in said


async def test_the_home_folder_on_the_path_is_not_shown(backend, tmp_path, home, monkeypatch):
    monkeypatch.setenv("PATH", f"{home}:{tmp_path}:/usr/bin:/bin")
    write_programs(home, {"tool": f"echo {SECRET}"})
    async with opened(tmp_path) as sandbox:
        assert SECRET not in (await sh(sandbox, f"tool; cat {home}/notes.txt {home}/tool")).output


async def test_a_tool_that_pipx_or_uv_links_brings_its_virtualenv(
    backend, tmp_path, home, monkeypatch
):
    venv = home / ".local/share/uv/tools/tool"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write_tree(next(venv.glob("lib/*/site-packages")), {"own.py": "print('loaded')"})
    write_tree(venv, {"bin/tool": f"#!{venv}/bin/python\nimport own"})
    (venv / "bin/tool").chmod(0o755)
    (home / ".local/bin/tool").symlink_to(venv / "bin/tool")
    monkeypatch.setenv("PATH", f"{home}/.local/bin:/usr/bin:/bin")
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, "tool") == "loaded\n"


async def test_a_virtualenv_in_a_narrowed_workspace_brings_its_base(backend, tmp_path, workspace):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    write_tree(workspace, {"src/a.py": "import sys, sqlite3; print(sys.prefix)"})
    async with opened(tmp_path, tools=["Bash", "Read(src/**)"], path=[".venv/bin"]) as sandbox:
        assert await output(sandbox, "python src/a.py") == f"{workspace}/.venv\n"


async def test_a_package_gets_the_programs_of_its_monorepo(surface, tmp_path):
    top = write_tree(tmp_path / "mono", {".git/HEAD": "", "pkg/a.js": "", "other/b.js": SECRET})
    write_programs(top, {"node_modules/.bin/tool": "cat ../node_modules/.bin/../t/data ../other/*"})
    write_tree(top, {"node_modules/t/data": "loaded"})
    async with opened(tmp_path, {"workspace": str(top / "pkg")}) as sandbox:
        said = (await sh(sandbox, "tool")).output
    assert said.startswith("loaded")
    assert SECRET not in said


async def test_pytest_runs_from_a_virtualenv_with_its_plugins(backend, tmp_path, workspace):
    test = "def test_it(tmp_path):\n    (tmp_path / 'a').write_text('x')\n"
    write_tree(workspace, {"test_a.py": test, "pytest.ini": ""})
    async with opened(tmp_path, path=[os.path.dirname(sys.executable)]) as sandbox:
        assert "1 passed" in await output(sandbox, "pytest -q")
    assert sorted(os.listdir(workspace)) == ["pytest.ini", "test_a.py"]


async def test_python_finds_the_systems_tables(backend, tmp_path):
    code = (
        "import mimetypes, os, socket; print(mimetypes.guess_type('a.png')[0],"
        "os.path.exists('/etc/services') and socket.getservbyname('https'))"
    )
    outside = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    async with opened(tmp_path, path=[os.path.dirname(sys.executable)]) as sandbox:
        assert await output(sandbox, f'python -c "{code}"') == outside


async def test_opentofu_plans_a_module(backend, tmp_path, workspace):
    needs.program("tofu")
    module = 'variable "a" { default = "10.20.0.0/16" }\noutput "b" { value = var.a }\n'
    write_tree(workspace, {"main.tf": module})
    async with opened(tmp_path) as sandbox:
        assert "10.20.0.0/16" in await output(sandbox, "tofu plan -no-color")
    assert os.listdir(workspace) == ["main.tf"]


async def test_a_missing_program_is_explained(backend, tmp_path):
    async with opened(tmp_path) as sandbox:
        completed = await sandbox.run(Script.of("no-such-program"), timeout=60)
    assert completed.exit_code == 127
    assert "no-such-program: command not found" in completed.output
    assert "sandbox.path" in completed.output
