"""The model hears that programs run without the project's `.env`, before it runs any."""

import pytest
from support.files import write_tree
from support.fleets import Fixture


@pytest.mark.parametrize(
    ("path", "agent", "is_told"),
    [
        (".env", {}, True),
        ("services/api/.env.local", {}, True),
        (".env", {"disallowedTools": "Read(.env)"}, True),
        (".env.example", {}, False),
        ("server.key", {}, False),
        ("node_modules/bottleneck/.env", {}, False),
        (".env", {"tools": "Read, Read(.env), Bash"}, False),
        (".env", {"sandbox": "off"}, False),
        (".env", {"tools": "Read(src/**), Bash"}, False),
        ("private/.env", {"disallowedTools": "Read(private/**)"}, False),
    ],
)
def test_the_model_is_told_of_a_hidden_env_file_where_it_may_look(tmp_path, path, agent, is_told):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Read, Bash", **agent}})
    write_tree(fleet.workspace, {path: "DATABASE_URL=sqlite:///dev.sqlite\n", "src/app.py": ""})
    fleet.run({"solo": ["done"]})
    (bash,) = (spec for spec in fleet.requests("solo")[0].tools if spec.name == "Bash")
    assert ("has a .env file that is hidden" in bash.description) == is_told


def test_the_model_is_warned_of_an_env_file_that_may_be_made_later(tmp_path):
    fleet = Fixture(tmp_path, {"solo": {"tools": "Read, Bash"}})
    fleet.run({"solo": ["done"]})
    (bash,) = (spec for spec in fleet.requests("solo")[0].tools if spec.name == "Bash")
    assert "shell variables, any hidden .env file" in bash.description
