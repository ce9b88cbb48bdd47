"""What `package-registries` stands for. Nothing here connects."""

import pytest
from support.files import write_tree
from support.networks import only_loopback
from support.sandbox_driver import policy_of
from support.sandboxing import places_in

from remit.core.errors import RemitError
from remit.egress import registries as module
from remit.egress.credentials import basic

PUBLIC = {
    *("pypi.org", "files.pythonhosted.org", "registry.npmjs.org"),
    *("index.crates.io", "static.crates.io"),
}
ANN = basic("ann", "p@ss")


@pytest.fixture
def found(tmp_path, monkeypatch):
    only_loopback(monkeypatch)
    own = [m._replace(files=[f for f in m.files if f[0] != "/"]) for m in module.PACKAGE_MANAGERS]
    monkeypatch.setattr(module, "PACKAGE_MANAGERS", own)

    def found(files, variables=None, **places):
        """The hosts, and each route that has a login with its header."""
        write_tree(tmp_path / "home", files)
        for name, value in (variables or {}).items():
            monkeypatch.setenv(name, value)
        routes = module.registries(policy_of({**places_in(tmp_path), **places}))
        assert {route.method for route in routes} == {"READ"}
        logins = {f"{r.host}:{r.port}{r.path}": c.header for r, c in routes.items() if c}
        return {route.host for route in routes}, logins

    return found


def test_with_no_settings_it_is_the_public_registries(found):
    assert found({}) == (PUBLIC, {})


@pytest.mark.parametrize(
    ("files", "variables", "place", "header"),
    [
        (
            {
                ".pip/pip.conf": "\ufeff[install]\r\nextra_index_url =\r\n  https://ann:p%40ss@In.test/py/simple/\r\n"
            },
            {},
            "443/py",
            ANN,
        ),
        (
            {".netrc": "machine in.test login ann password p@ss"},
            {"PIP_INDEX_URL": "https://in.test:8/py/+simple"},
            "8/py",
            ANN,
        ),
        (
            {".config/uv/uv.toml": '[[index]]\nname = "my-own"\nurl = "https://in.test/u/simple"'},
            {"UV_INDEX_MY_OWN_USERNAME": "ann", "UV_INDEX_MY_OWN_PASSWORD": "p@ss"},
            "443/u",
            ANN,
        ),
        (
            {".npmrc": "@team:registry = https://in.test/n/\n//in.test/n/:_authToken=${T}"},
            {"T": "t"},
            "443/n",
            "Bearer t",
        ),
        (
            {
                ".config/pnpm/rc": "@a:registry=https://in.test",
                ".npmrc": '//in.test/:username=ann\n//in.test/:_password="cEBzcw=="',
            },
            {},
            "443",
            ANN,
        ),
        (
            {
                ".cargo/config.toml": '[registries.own]\nindex = "sparse+https://in.test/c/index/"',
                ".cargo/credentials.toml": '[registries.own]\ntoken = "Bearer t"',
            },
            {},
            "443/c",
            "Bearer t",
        ),
    ],
)
def test_a_login_goes_only_to_its_registrys_paths(found, files, variables, place, header):
    assert found(files, variables) == ({*PUBLIC, "in.test"}, {f"in.test:{place}/**": header})


def test_a_registry_that_replaces_the_public_one_closes_it(found):
    files = {
        ".npmrc": "registry=https://in.test/\n//gone.test/:_authToken=t",
        ".config/pip/pip.conf": "[global]\nindex-url = https://in.test/simple",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://in.test/simple"\ndefault = true',
        ".cargo/config.toml": '[source.mirror]\nregistry = "sparse+https://in.test/"',
    }
    assert found(files) == ({"in.test"}, {})


def test_a_file_in_the_workspace_adds_no_host(found, tmp_path):
    added = "[global]\nextra-index-url = https://added.test/simple"
    write_tree(tmp_path / "workspace", {"pip.conf": added, ".npmrc": "registry=https://added.test"})
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.npmrc").symlink_to(tmp_path / "workspace/.npmrc")
    assert found({}, {"PIP_CONFIG_FILE": str(tmp_path / "workspace/pip.conf")}) == (PUBLIC, {})
    (tmp_path / "home/.npmrc").unlink()
    at_home = {"workspace": str(tmp_path / "home")}
    assert found({".pip/pip.conf": added}, {"PIP_CONFIG_FILE": ""}, **at_home) == (PUBLIC, {})


def test_settings_that_cannot_be_read_are_named_and_not_quoted(found):
    with pytest.raises(RemitError, match=r"pip\.conf cannot be read") as raised:
        found({".pip/pip.conf": "index-url = https://ann:hunter2@in.test"})
    assert "hunter2" not in str(raised.value)
