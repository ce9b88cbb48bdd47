"""`$HOME`, and the user's package managers inside the sandbox."""

import json
import os
import sys

import pytest
from support import needs, registries
from support.files import write_tree
from support.fleets import Fixture
from support.registries import TOKEN, in_shell
from support.repositories import contents, git, repository
from support.sandboxing import SECRET, opened, output, sh

from remit.egress.package_settings import global_npmrc
from remit.fleet.places import moved_secrets
from remit.models.scripted import call

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Edit", "Bash"]
ONLINE = {"tools": CODER, "network": ["package-registries"]}


@pytest.fixture(scope="module")
def registry():
    with registries.serving() as place:
        yield place


@pytest.fixture
def home(tmp_path, registry, monkeypatch):
    return registries.developers_home(tmp_path / "home", registry, monkeypatch)


async def test_it_shows_the_granted_paths_and_keeps_what_is_written(surface, tmp_path, home):
    write_tree(home, {".cache/x/data": "x\n", ".cache/y/data": SECRET, "notes/a.md": "a\n"})
    tools = ["Bash", "Read", "Read(~/notes/**)", "Write(~/notes/*.md)"]
    before = contents(home)
    async with opened(tmp_path, tools=tools, read=["~/.cache/x"]) as sandbox:
        said = await output(sandbox, "ls ~/.cache; cat ~/.cache/x/data; echo b >> ~/notes/a.md")
        assert said == "x\nx\n"
        await sh(sandbox, "echo own | tee ~/own ~/.cache/own ~/.cache/x/data ~/.npmrc")
        assert await output(sandbox, "cat ~/own; rm -r ~") == "own\n"
        assert await output(sandbox, "cat ~/notes/a.md") == "a\nb\n"
    assert contents(home) == before | {"notes/a.md": b"a\nb\n"}


async def test_a_granted_path_is_found_as_written_when_it_leads_through_a_link(
    surface, tmp_path, home
):
    write_tree(tmp_path / "disk", {"data/a": "a\n", "data/.env": SECRET, "other": SECRET})
    (tmp_path / "link").symlink_to("disk")
    (home / "data").symlink_to(tmp_path / "link/data")
    for written in (f"{tmp_path}/link/data", "~/data"):
        async with opened(tmp_path, tools=["Bash", "Read"], read=[written]) as sandbox:
            command = f"cat {written}/a {written}/.env {tmp_path}/link/other 2>/dev/null; true"
            assert await output(sandbox, command) == "a\n"


async def test_a_link_that_a_command_leaves_there_is_not_followed(
    backend, tmp_path, home, workspace
):
    write_tree(workspace, {"package.json": '{"dependencies": {"ms": "2.1.3"}}'})
    in_shell(workspace, "npm install")
    write_tree(home, {"target/keep": ""})
    async with opened(tmp_path) as sandbox:
        await output(sandbox, f"ln -s {home}/target ~/.npm")
        await output(sandbox, "echo npm ci")
    assert os.listdir(home / "target") == ["keep"]


SETTINGS = {
    ".config/pip/pip.conf": (
        "\ufeff[global]\r\n# {0}\r\nindex_url = https://a:{0}@pypi.example/simple?token={0}\r\n"
        "proxy = http://{0}\r\ntimeout = 60\r\nclient-cert = {0}\r\n",
        "[global]\nindex-url = https://pypi.example/simple\ntimeout = 60\n",
    ),
    ".config/uv/uv.toml": (
        'publish-url = "{0}"\n[[index]]\nurl = "https://{0}@pypi.example/"\ndefault = true\n',
        '[[index]]\nurl = "https://pypi.example/"\ndefault = true\n',
    ),
    ".npmrc": (
        "@a:registry=https://a@b:{0}@npm.example/ ; {0}\n//npm.example/:_authToken={0}\notp=1234\n"
        "_auth={0}\nnew-setting={0}\nhoist-pattern[]=a\nhoist-pattern[]=b\nignore-scripts = true\n",
        "@a:registry=https://npm.example/\nhoist-pattern[]=a\nhoist-pattern[]=b\n"
        "ignore-scripts=true\n",
    ),
    ".cargo/config.toml": (
        '[registries.a]\nindex = "sparse+https://c.example/"\ntoken = "{0}"\n[env]\nDB = "{0}"\n',
        '[registries.a]\nindex = "sparse+https://c.example/"\n',
    ),
    ".config/go/env": (
        "GOPROXY=https://a:{0}@go.example,direct\nGOAUTH={0}\n",
        "GOPROXY=https://go.example,direct\n",
    ),
}


async def test_settings_are_shown_with_only_their_harmless_keys(
    backend, tmp_path, home, monkeypatch
):
    write_tree(home, {name: real.format(SECRET) for name, (real, _) in SETTINGS.items()})
    write_tree(home, {".cargo/credentials.toml": f'token = "{SECRET}"'})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"https://a:{SECRET}@more.example/")
    monkeypatch.setenv("UV_PUBLISH_TOKEN", SECRET)
    async with opened(tmp_path) as sandbox:
        for name, (_, shown) in SETTINGS.items():
            assert await output(sandbox, f"cat ~/{name}") == shown
        said = await output(sandbox, "echo $PIP_EXTRA_INDEX_URL")
        assert said == "https://more.example/\n"
        assert SECRET not in (await sh(sandbox, f"env; grep -R dummy ~ {home}")).output


async def test_a_deny_rule_hides_settings_and_caches(backend, tmp_path, home, workspace):
    write_tree(workspace, {".npmrc": "fund=false\n", "package.json": "{}"})
    in_shell(workspace, "npm install ms")
    cached = "true npm ci; find ~/.npm -type f 2>/dev/null | wc -l"
    async with opened(tmp_path, deny=["Read(**/.npmrc)", "Read(~/.npm/**/sha512)"]) as sandbox:
        assert await output(sandbox, f"cat .npmrc ~/.npmrc 2>/dev/null; {cached}") == "0\n"
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, cached) == "1\n"


async def test_a_projects_npmrc_applies_and_cannot_be_changed(surface, tmp_path, home, workspace):
    scope = "ignore-scripts=true\n@own:registry=https://npm.example/\n"
    manifest = json.dumps({"scripts": {"postinstall": "touch ran"}})
    files = {".npmrc": f"{scope}//npm.example/:_authToken={SECRET}\n", "package.json": manifest}
    repository(workspace, files)
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert await output(sandbox, "cat .npmrc; git status -s") == scope
        await output(sandbox, "npm install --no-package-lock")
        await sh(sandbox, "rm -f .npmrc; echo ignore-scripts=false > .npmrc")
        await sh(sandbox, "rm -f .npmrc")
        assert await output(sandbox, "cat .npmrc") == scope
    assert contents(workspace) == {name: text.encode() for name, text in files.items()}


@pytest.mark.parametrize("line", ["ignore-scripts", "ignore-scripts=true;why", "ignore-scripts="])
async def test_scripts_stay_off_however_npmrc_says_it(tmp_path, home, workspace, line):
    write_tree(workspace, {".npmrc": f"\ufeff{line}\r\n{SECRET}\r\n"})
    async with opened(tmp_path) as sandbox:
        said = await output(sandbox, "npm config get ignore-scripts; cat .npmrc")
    assert said.startswith(in_shell(workspace, "npm config get ignore-scripts") + "ignore-scripts=")
    assert SECRET not in said


@pytest.mark.parametrize("named_by", ["prefix", "variable"])
async def test_npms_global_settings_apply(backend, tmp_path, home, monkeypatch, named_by):
    scope = "ignore-scripts=true\n@own:registry=https://npm.example/\n"
    write_tree(home, {"node/etc/npmrc": f"{scope}//npm.example/:_authToken={SECRET}\n"})
    if named_by == "prefix":
        write_tree(home, {".npmrc": "prefix=${HOME}/node\n"})
    else:
        monkeypatch.setenv("NPM_CONFIG_GLOBALCONFIG", f"{home}/node/etc/npmrc")
    command = "npm config get ignore-scripts @own:registry"
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, command) == in_shell(home, command) == scope
        assert SECRET not in await output(sandbox, "cat ~/.npmrc")


def test_npms_global_settings_are_found_where_npm_looks(home):
    assert global_npmrc(str(home), os.environ) == in_shell(home, "npm get globalconfig").strip()


def test_a_secret_that_a_relative_path_names_is_hidden(home, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "./account.json")
    monkeypatch.setenv("KUBECONFIG", "~/prod:")
    moved = moved_secrets(str(home), str(workspace))
    assert {f"{workspace}/account.json", f"{home}/prod"} <= set(moved)


async def test_pip_and_uv_use_the_private_index(backend, tmp_path, home, workspace):
    in_shell(workspace, f"{needs.program('newest-uv')} venv -qp {sys.executable}")
    pip = f"{sys.executable} -m pip --python .venv"
    async with opened(tmp_path, **ONLINE, read=[sys.prefix]) as sandbox:
        said = await output(sandbox, f"{pip} install humanize && newest-uv pip install iniconfig")
    assert TOKEN not in said
    in_shell(workspace, ".venv/bin/python -c 'import humanize, iniconfig'")


@pytest.mark.parametrize("grant", [{"tools": CODER}, ONLINE], ids=["offline", "online"])
async def test_pnpm_leaves_an_installed_project_as_it_is(backend, tmp_path, home, workspace, grant):
    needs.program("pnpm")
    write_tree(workspace, {"package.json": "{}", ".gitignore": "node_modules"})
    in_shell(workspace, "pnpm add ms")
    async with opened(tmp_path, **grant) as sandbox:
        assert "Already up to date" in await output(sandbox, "CI=true pnpm install")
        if grant is ONLINE:
            # This package ships a .env.
            ran = await sh(sandbox, "pnpm add bottleneck")
            assert (ran.exit_code, ran.settled.held, ran.settled.notes) == (0, None, ())
    assert "Already up to date" in in_shell(workspace, "CI=true pnpm install")
    assert (workspace / "node_modules/bottleneck/.env").exists() == (grant is ONLINE)


async def test_a_package_with_a_hidden_file_can_be_installed_again(surface, tmp_path, workspace):
    write_tree(workspace, {".gitignore": "node_modules"})
    install = "rm -rf node_modules; mkdir -p node_modules/a; touch node_modules/a/{.env,%s}"
    async with opened(tmp_path, tools=CODER) as sandbox:
        for version in ("one", "two"):
            assert not (await sh(sandbox, install % version)).settled.held
        assert (await sh(sandbox, "touch node_modules/.env")).settled.held
    assert sorted(os.listdir(workspace / "node_modules/a")) == [".env", "two"]


async def test_pre_commit_finds_the_hooks_that_the_user_installed(
    backend, tmp_path, home, workspace
):
    needs.program("pre-commit")
    hook = "- {id: own, name: own, entry: own.sh, language: script, verbose: true}"
    hooks = write_tree(tmp_path / "hooks", {"own.sh": "#!/bin/sh\necho checked\n"})
    (hooks / "own.sh").chmod(0o755)
    revision = git(repository(hooks, {".pre-commit-hooks.yaml": hook}), "rev-parse", "HEAD").strip()
    config = f"repos: [{{repo: {hooks}, rev: '{revision}', hooks: [{{id: own}}]}}]"
    in_shell(repository(workspace, {".pre-commit-config.yaml": config}), "pre-commit run -a")
    write_tree(home, {".cache/pre-commit/patch1": SECRET})
    # Another project has a later revision.
    git(write_tree(hooks, {"own.sh": f"#!/bin/sh\n# {SECRET}\n"}), "commit", "-qam", "Later")
    later = git(hooks, "rev-parse", "HEAD").strip()
    other = {".pre-commit-config.yaml": config.replace(revision, later)}
    in_shell(repository(tmp_path / "other", other), "pre-commit run -a")
    theirs = " ".join(map(str, home.glob(".cache/pre-commit/repo*/own.sh")))
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert "checked" in await output(sandbox, "pre-commit run -a")
        files = f"{theirs} {home}/.cache/pre-commit/patch1 ~/.cache/pre-commit/db.db"
        look = f"cat {files} | tr -cd '[:print:]'"
        said = (await sh(sandbox, look)).output
        # An address and a tag can be guessed, so an agent that writes them gains nothing.
        await output(sandbox, f"echo '# {later}' >> .pre-commit-config.yaml")
        await output(sandbox, "mkdir guess; cp .pre-commit-config.yaml guess")
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert "checked" in await output(sandbox, "pre-commit run -a")
        said += (await sh(sandbox, look)).output
    assert revision in said and SECRET not in said and later not in said


async def test_registry_settings_are_hidden_in_a_home_that_is_the_workspace(
    surface, tmp_path, workspace
):
    own = (".bundle/config", ".config/pip/pip.conf", ".yarnrc.yml", ".yarnrc.yml.bak")
    projects = {"app/.yarnrc.yml": "yarn\n", "app/.bundle/config": "bundle\n"}
    write_tree(workspace, dict.fromkeys(own, SECRET) | projects)
    places, command = {"home": str(workspace)}, f"cat {' '.join([*projects, *own])}"
    async with opened(tmp_path, places) as sandbox:
        said = (await sh(sandbox, command)).output
    assert said.startswith("yarn\nbundle\n") and SECRET not in said
    async with opened(tmp_path, places, tools=["Read", "Read(~/.yarnrc.yml)", "Bash"]) as sandbox:
        assert await output(sandbox, "cat .yarnrc.yml") == SECRET


async def test_settings_that_a_variable_or_a_link_has_moved_are_hidden_too(
    surface, tmp_path, home, workspace, monkeypatch
):
    index = f"[global]\nindex-url = https://a:{SECRET}@pypi.example/\n"
    moved = {"cfg/pip/pip.conf": index, "cfg/gh/hosts.yml": SECRET, "work-npm": f"_auth={SECRET}"}
    moved |= {"dotfiles/gemrc": SECRET, "clusters/prod": SECRET}
    write_tree(workspace, moved | {"cfg/app/settings": "open\n"})
    (home / ".gemrc").symlink_to(workspace / "dotfiles/gemrc")
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{workspace}/cfg")
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", f"{workspace}/work-npm")
    monkeypatch.setenv("KUBECONFIG", f"/nowhere:{workspace}/clusters/prod")
    places = {"moved": moved_secrets(str(home), str(workspace))}
    command = f"cat cfg/app/settings ~/.config/pip/pip.conf {' '.join(moved)}"
    async with opened(tmp_path, places) as sandbox:
        said = (await sh(sandbox, command)).output
    assert said.startswith("open\n[global]\nindex-url = https://pypi.example/\n")
    assert SECRET not in said
    async with opened(tmp_path, places, tools=["Read", "Read(clusters/prod)", "Bash"]) as sandbox:
        assert await output(sandbox, "cat clusters/prod") == SECRET


async def test_node_can_measure_its_memory_as_test_runners_do(backend, tmp_path):
    script = "const {rss, heapUsed} = process.memoryUsage(); rss > heapUsed && heapUsed > 1e6"
    async with opened(tmp_path) as sandbox:
        assert await output(sandbox, f"{needs.program('node')} -p '{script}'") == "true\n"


def test_a_run_finds_the_moved_settings_by_itself(tmp_path, home, monkeypatch):
    files = {"cfg/pip/pip.conf": SECRET, "cfg/app": SECRET[:5]}
    fleet = Fixture(tmp_path, {"solo": {"tools": "Read, Grep"}}, workspace=files)
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{fleet.workspace}/cfg")
    looks = [call("Read", file_path="cfg/pip/pip.conf"), call("Grep", pattern=SECRET[:5])]
    fleet.run({"solo": [*looks, "Done."]})
    read, found = fleet.results("solo")
    assert "hidden as a likely secret" in read and "cfg/app" in found and "pip" not in found
