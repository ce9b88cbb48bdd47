import os
import shutil
import tempfile

import pytest
from support.files import write_tree
from support.needs import missing


@pytest.fixture(params=["one mount", "two mounts"])
def home(request, tmp_path):
    """Remit's state, on the workspace's file system or on another."""
    if request.param == "one mount":
        yield str(tmp_path / "state")
        return
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        missing("a second file system at /dev/shm")
    folder = tempfile.mkdtemp(dir="/dev/shm")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def trees():
    """Makes a workspace in a folder, and a stage on which every kind of change was made."""

    def make(root):
        files = ["edited", "deleted", "program", "to-folder", "gone/a", "gone/b/c", "to-file/a"]
        real = write_tree(root / "real", dict.fromkeys([*files, "kept/a", "kept/b"], "old\n"))
        (real / "link").symlink_to("edited")
        stage = root / "stage"
        shutil.copytree(real, stage, symlinks=True)
        for name in ("deleted", "to-folder", "link", "kept/b"):
            (stage / name).unlink()
        for name in ("gone", "to-file"):
            shutil.rmtree(stage / name)
        write_tree(stage, dict.fromkeys(["edited", "to-file", "to-folder/a", "new/a/b"], "new!\n"))
        (stage / "link").symlink_to("/etc/passwd")
        (stage / "empty").mkdir()
        (stage / "program").chmod(0o755)
        (stage / "kept").chmod(0o700)
        return real, stage

    return make
