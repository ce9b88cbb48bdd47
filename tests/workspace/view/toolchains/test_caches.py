"""Commands get the project's packages from the user's caches, and no other project's.

Each test installs a package for the workspace and one for another project, with the real program.
"""

import hashlib
import json
import shutil
import sys
import zipfile

import pytest
from support import needs, registries
from support.files import write_tree
from support.registries import in_shell
from support.repositories import repository
from support.sandboxing import SECRET, opened, output, sh
from support.trees import picture

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Edit", "Bash"]
# The registry lacks what these tests make, so with a network too it can only come from the cache.
NETWORKS = pytest.mark.parametrize("network", [[], ["package-registries"]], ids=["off", "on"])


@pytest.fixture(scope="module")
def registry():
    with registries.serving() as place:
        yield place


@pytest.fixture
def home(tmp_path, registry, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", in_shell(tmp_path, "printf %s ${RUSTUP_HOME:-~/.rustup}"))
    return registries.developers_home(tmp_path / "home", registry, monkeypatch)


@pytest.fixture
def other(tmp_path):
    return write_tree(tmp_path / "other", {"README": ""})


async def traces(sandbox, home, text):
    """The files in either home that hold `text`, or have it in their names."""
    where = f"~/ {home}/.[cnl]* {home}/.cargo/* {home}/go"
    found = f"grep -Rl {text} {where}; find -L {where} -name '*{text}*'"
    return await output(sandbox, f"({found}) 2>/dev/null; echo end") != "end\n"


@NETWORKS
@pytest.mark.parametrize("manager", ["npm", "pnpm"])
async def test_npm_and_pnpm(backend, tmp_path, home, workspace, other, manager, network):
    needs.program(manager)
    for folder, package in ((workspace, "ms"), (other, "bottleneck")):
        write_tree(folder, {"package.json": "{}"})
        in_shell(folder, f"{manager} add {package}")
    before = picture(home)
    async with opened(tmp_path, tools=CODER, network=network) as sandbox:
        await output(sandbox, f"rm -r node_modules; {manager} install --offline")
        assert not await traces(sandbox, home, "bottleneck")
        assert (await sh(sandbox, f"{manager} add --offline bottleneck")).exit_code
    assert picture(home) == before
    in_shell(workspace, f"rm -rf {home}/.npm {home}/.local && node -e 'require(`ms`)'")


async def test_the_release_of_pnpm_that_the_project_pins_runs(backend, tmp_path, home, workspace):
    needs.program("pnpm")
    pinned = ".local/share/pnpm/.tools/pnpm/9.0.0/bin/pnpm"
    (write_tree(home, {pinned: "#!/bin/sh\necho pinned\n"}) / pinned).chmod(0o755)
    write_tree(workspace, {"package.json": '{"packageManager": "pnpm@9.0.0"}'})
    async with opened(tmp_path) as sandbox:
        assert (await output(sandbox, "pnpm test")).endswith("pinned\n")


async def test_uv(backend, tmp_path, home, workspace, other):
    uv = needs.program("newest-uv")
    for folder, package in ((workspace, "iniconfig"), (other, "humanize")):
        in_shell(folder, f"{uv} init -q --bare -p {sys.executable} && {uv} add -q {package}")
    before = picture(home)
    async with opened(tmp_path, tools=CODER) as sandbox:
        # What is installed is not copied.
        await output(sandbox, "newest-uv sync -q")
        assert not await traces(sandbox, home, "iniconfig")
        await output(sandbox, "newest-uv sync -q --reinstall")
        assert not await traces(sandbox, home, "humanize")
        assert not await traces(sandbox, home, registries.TOKEN)
    assert picture(home) == before
    in_shell(workspace, ".venv/bin/python -c 'import iniconfig'")


async def test_pip(backend, tmp_path, home, workspace, other):
    pip = f"{sys.executable} -m pip"
    for folder, name in ((workspace, "mine"), (other, "theirs")):
        setup = f"import setuptools; setuptools.setup(name='{name}', version='1')"
        write_tree(folder, {f"{name}-1/setup.py": setup})
        sdist = shutil.make_archive(str(tmp_path / f"{name}-1"), "gztar", folder, f"{name}-1")
        with open(sdist, "rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        write_tree(
            folder, {"requirements.txt": f"{name} @ file://{sdist} --hash=sha256:{checksum}"}
        )
        in_shell(folder, f"{pip} install -q --use-pep517 -t lib -r requirements.txt && rm -r lib")
    async with opened(tmp_path, tools=CODER, read=[sys.prefix]) as sandbox:
        said = await output(sandbox, f"{pip} install -t lib -r requirements.txt")
        assert "Using cached mine-1" in said
        assert not await traces(sandbox, home, "theirs")


def crate(registry, name, text):
    """Publish a crate in the folder of a sparse registry."""
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": f'pub const TEXT: &str = "{text}";'}
    write_tree(registry / f"{name}-1.0.0", files)
    packed = shutil.make_archive(str(registry / name), "gztar", registry, f"{name}-1.0.0")
    with open(packed, "rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    entry = {"name": name, "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}
    write_tree(registry, {f"{name[:2]}/{name[2:4]}/{name}": json.dumps(entry)})


@NETWORKS
async def test_cargo(backend, tmp_path, home, workspace, other, network):
    needs.program("cargo")
    helper = {"Cargo.toml": '[package]\nname = "helper"\nversion = "1.0.0"\n', "src/lib.rs": ""}
    helper = repository(tmp_path / "helper", helper)
    with registries.serving_files(crates := tmp_path / "crates") as url:
        write_tree(crates, {"config.json": json.dumps({"dl": f"{url}/{{crate}}.tar.gz"})})
        write_tree(home, {".cargo/config.toml": f'[registries.own]\nindex = "sparse+{url}/"\n'})
        for folder, name, text in ((workspace, "mine", "built"), (other, "theirs", SECRET)):
            crate(crates, name, text)
            manifest = f"""[package]\nname = "app"\nedition = "2021"\n[dependencies]
                {name} = {{version = "1", registry = "own"}}\nhelper.git = "file://{helper}"\n"""
            code = f"const _: &str = {name}::TEXT;"
            write_tree(folder, {"Cargo.toml": manifest, "src/lib.rs": code, ".gitignore": "target"})
            in_shell(folder, "cargo check -q")
    # To name a crate is not enough.
    guess = f'name = "theirs"\nversion = "1.0.0"\nsource = ""\nchecksum = "{"0" * 64}"\n'
    write_tree(workspace, {"guess/Cargo.lock": guess})
    before = picture(home)
    async with opened(tmp_path, tools=CODER, network=network) as sandbox:
        said = await output(sandbox, "cargo check --offline")
        if backend == "bubblewrap" and not network:
            assert "Checking mine" not in said
        assert not await traces(sandbox, home, "theirs")
    assert picture(home) == before


@NETWORKS
async def test_go(backend, tmp_path, home, workspace, other, network):
    needs.program("go")
    proxy = tmp_path / "proxy"
    settings = f"GOPROXY=file://{proxy}\nGONOSUMDB=example.com\nGOFLAGS=-modcacherw\n"
    write_tree(home, {".config/go/env": settings})
    for folder, name, spelt in ((workspace, "Mine", "!mine"), (other, "theirs", "theirs")):
        module, place = f"example.com/{name}", proxy / f"example.com/{spelt}/@v"
        write_tree(
            place, {"v1.0.0.mod": f"module {module}\n", "v1.0.0.info": '{"Version":"v1.0.0"}'}
        )
        with zipfile.ZipFile(place / "v1.0.0.zip", "w") as packed:
            packed.writestr(f"{module}@v1.0.0/a.go", "package a\nconst A = 1\n")
        code = f'package app\nimport a "{module}"\nconst B = a.A\n'
        write_tree(folder, {"go.mod": "module app\ngo 1.19\n", "app.go": code})
        in_shell(folder, f"go get {module}@v1.0.0")
    write_tree(workspace, {"guess/go.sum": "example.com/theirs v1.0.0 h1:guess=\n"})
    async with opened(tmp_path, tools=CODER, network=network) as sandbox:
        assert await output(sandbox, "go build . && go env GONOSUMDB") == "example.com\n"
        assert not await traces(sandbox, home, "theirs")
