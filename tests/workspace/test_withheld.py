"""The model hears the names of the user's settings that commands run without."""

import pytest
from support.files import write_tree
from support.fleets import Fixture

VARIABLES = ["DATABASE_URL", "PIP_CONSTRAINT"]
NEVER = ["PIP_INDEX_URL", "PIP_TIMEOUT", "DB_PASSWORD", "index-url", "c3RyYXk", "hush"]


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        ({}, [*VARIABLES, "pip's install.constraint"]),
        ({"sandbox": "{env: [DATABASE_URL, PIP_CONSTRAINT]}"}, ["pip's install.constraint"]),
        ({"disallowedTools": "Read(~/.pip/**)"}, VARIABLES),
        ({"sandbox": "off"}, []),
    ],
)
def test_the_model_is_told_the_names_of_withheld_settings(tmp_path, monkeypatch, agent, named):
    pip = "[install]\nconstraint = /hush\nindex-url = https://hush.example\n"
    home = write_tree(tmp_path / "user", {".pip/pip.conf": pip, ".npmrc": "c3RyYXk=\n"})
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PIP_TIMEOUT", "5")
    for name in (*VARIABLES, "DB_PASSWORD", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, "https://hush.example")
    fleet = Fixture(tmp_path, {"solo": {"tools": "Read, Bash", **agent}})
    fleet.run({"solo": ["done"]})
    (bash,) = (spec for spec in fleet.requests("solo")[0].tools if spec.name == "Bash")
    names = [*VARIABLES, "pip's install.constraint", *NEVER]
    assert [name for name in names if name in bash.description] == named


def described(tmp_path, files, **agent):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Read, Bash", **agent}})
    write_tree(fleet.workspace, files)
    fleet.run({"solo": ["done"]})
    return next(s.description for s in fleet.requests("solo")[0].tools if s.name == "Bash")


@pytest.mark.parametrize("agent", [{}, {"disallowedTools": "Read(.npmrc)"}])
def test_the_keys_withheld_from_a_projects_npmrc_are_named(tmp_path, agent):
    npmrc = "node-options=--hush\nsave-exact=true\n//a.example/:_authToken=hush\n"
    files = {".npmrc": npmrc, "node_modules/a/.npmrc": "shell=hush\n"}
    description = described(tmp_path, files, **agent)
    assert (".npmrc's node-options" in description) == (not agent)
    assert not any(word in description for word in ("hush", "save-exact", "_auth", "npmrc's shell"))


@pytest.mark.parametrize("agent", [{}, {"sandbox": "off"}])
def test_the_model_is_told_of_variables_that_have_no_known_name(tmp_path, monkeypatch, agent):
    monkeypatch.setattr("remit.workspace.withheld._MOST_NAMED", 0)
    told = "without the user's shell variables" in described(tmp_path, {}, **agent)
    assert told == (not agent)


@pytest.mark.parametrize("agent", [{}, {"sandbox": "off"}])
def test_the_model_is_told_that_home_and_locks_are_not_the_users(tmp_path, agent):
    description = described(tmp_path, {}, **agent)
    assert ("$HOME is temporary" in description) == ("file locks" in description) == (not agent)
