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
