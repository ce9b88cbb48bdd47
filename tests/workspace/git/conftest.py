import pytest
from support.git_twins import Team, shell, users_home
from support.sandboxing import working


@pytest.fixture
def home(tmp_path, monkeypatch):
    return users_home(tmp_path, monkeypatch)


@pytest.fixture
def team(tmp_path, home, monkeypatch):
    """Makes a team whose workspace is the usual repository, after the user has run `setup`."""
    monkeypatch.setenv("REMIT_SANDBOX", working("bubblewrap"))

    def make(setup="", **options):
        made = Team(tmp_path, **options)
        shell(made.top, f"usual; {setup}")
        return made

    return make
