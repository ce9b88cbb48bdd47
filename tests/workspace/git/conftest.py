import shutil

import pytest
from support.git_twins import Team, shell, users_home
from support.sandboxing import working


@pytest.fixture
def home(tmp_path, monkeypatch):
    return users_home(tmp_path, monkeypatch)


@pytest.fixture
def usual(home, tmp_path_factory, monkeypatch, request):
    """Puts the usual repository into a folder. Unless a test chooses, it runs on bubblewrap."""
    if "backend" not in request.fixturenames:
        monkeypatch.setenv("REMIT_SANDBOX", working("bubblewrap"))
    if not (first := tmp_path_factory.getbasetemp() / "usual").exists():
        first.mkdir()
        shell(first, "usual")

    def make(folder):
        shutil.copytree(first, folder, dirs_exist_ok=True)
        shell(folder, "git update-index -q --refresh")
        return folder

    return make


@pytest.fixture
def team(tmp_path, usual):
    """Makes a team whose workspace is the usual repository, after the user has run `setup`."""

    def make(setup="", **options):
        made = Team(tmp_path, **options)
        shell(usual(made.top), setup)
        return made

    return make
