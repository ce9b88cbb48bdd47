import pytest

from remit.policy.secrets import is_secret, places_on, places_spelt, spells


@pytest.mark.parametrize(
    "name",
    [".env", ".ENV", ".env.local", ".env~", "prod.env", "id_ed25519", "a.pem", "a.tfstate.backup"],
)
def test_secrets_are_recognised(name):
    assert is_secret(name)


def test_claude_codes_login_is_a_secret():
    assert is_secret(".credentials.json") and is_secret(".claude.json")


@pytest.mark.parametrize("name", ["prod.env.bak", "a.key~", "#.env#", ".a.pem.swp", ".npmrc.orig"])
def test_a_backup_of_a_secret_is_one_and_can_be_spelt_out(name):
    assert is_secret(name) and spells(name, name)
    assert not any(spells(segment, name) for segment in ("*", "*.bak", "*~", "#*#", ".*.swp"))


@pytest.mark.parametrize(
    "name",
    [
        *(".env copy", ".env copy 2", ".env - Copy", ".env (1)", ".env (copy)", ".env_backup"),
        *(".env_20270102181900", ".npmrc_20270102181900", ".npmrc_old", ".env_prod"),
        *("credentials (1).json", "credentials copy.json", "credentials_20270102181900.json"),
    ],
)
def test_a_copy_that_a_file_manager_or_an_editor_named_is_one_too(name):
    assert is_secret(name) and spells(name, name)
    assert not any(spells(segment, name) for segment in ("*", "* copy*", "*_*", "*.json"))


@pytest.mark.parametrize("name", [".env_example", ".env copy.example", "main copy.tf"])
def test_a_copy_of_a_harmless_file_is_not(name):
    assert not is_secret(name)


@pytest.mark.parametrize(
    "name", [".env.example", "id_rsa.pub", "env.py", "keys.md", "main.tf", "main.tf.bak", "#a#"]
)
def test_their_harmless_neighbours_are_not(name):
    assert not is_secret(name)


@pytest.mark.parametrize(
    ("segment", "name"),
    [(".env", ".env"), (".env*", ".env"), (".env*", ".env.local"), ("*.pem", "a.pem")],
)
def test_a_segment_that_names_the_kind_spells_it(segment, name):
    assert spells(segment, name)


@pytest.mark.parametrize("segment", ["**", "*", ".*", "*.*", ".e*", "????", "a.*", "b.pem"])
@pytest.mark.parametrize("name", [".env", ".env.local", "a.pem"])
def test_a_wildcard_or_another_name_does_not(segment, name):
    assert not spells(segment, name)


@pytest.mark.parametrize(
    "name",
    [
        *(".env2", ".envold", ".envprod", ".ENVBAK", ".env-prod", ".envrc2", "prod.env2"),
        *("env.bak", "env.bak2", "env.local", "env.production.local", "env.prod~", "api.env.dev"),
        *("env.txt", "prod.env.txt", "env.local.txt", "env_old", "env-backup2", "env_bak.txt"),
    ],
)
def test_an_environment_file_that_was_copied_by_hand_is_one(name):
    assert is_secret(name) and spells(name, name)
    assert not any(spells(segment, name) for segment in ("*", ".*", "*.*", "*.bak", "*.local"))
    assert not spells("*.txt", name)


@pytest.mark.parametrize(
    "name",
    [
        *("env", "env2", "venv.bak", "env.ts", "env.d.ts", "env.test.ts", "env.local.ts", "env.1"),
        *("env.py.bak", "app.env.ts", ".environment", ".envoy", ".envexample", ".env-sample"),
        *(".envs", ".env39", ".env312"),
        *("env.py", "env_old.py", "env_dev", "env-prod", "venv_old", "env.example.txt"),
    ],
)
def test_source_and_virtualenvs_of_a_like_name_are_not(name):
    assert not is_secret(name)


def test_a_rule_for_environment_files_leaves_direnvs_hidden():
    assert spells(".env*", ".env2") and not spells(".env*", ".envrc")


def test_a_rule_for_one_kind_of_environment_file_opens_no_other():
    assert not spells("*.env*", ".env.local") and not spells(".env*", ".env-prod")


def test_the_stages_in_envs_are_hidden_but_not_a_virtualenv_there():
    for stage in (".local", ".production"):
        (place,) = places_on(f"/project/.envs/{stage}/.django")
        assert place in places_spelt([".envs", stage, "**"]) - places_spelt([".envs", "**"])
    assert not places_on("/project/.envs/py312/bin/python")
