import shutil
import subprocess

import pytest
from support.files import write_tree
from support.trees import picture

from remit.workspace.changes import ChangeError, render

TEXT = "".join(f"line {number}\n" for number in range(30))


def patch_between(old, new, **limits):
    names = sorted(picture(old).keys() | picture(new).keys())
    return render([(name, f"{old}/{name}", f"{new}/{name}") for name in names], **limits)


def test_git_applies_the_patch_exactly(tmp_path):
    odd = ['sp ace "q"', "new\nline", "é[*]\\", "GIT~1"]
    old = {"moved": TEXT, "gone": "x", "tool": "x\n", "to-folder": "y", "crlf": b"a\r\nb"}
    new = {"d/moved": TEXT + "end\n", "tool": "x\n", "to-folder/a": "z", "crlf": b"a\r\nc"}
    old |= dict.fromkeys(odd, b"caf\xe9\n") | {"image": b"\0\1"}
    new |= dict.fromkeys(odd, b"th\xe9\n") | {"image": b"\0\2", "empty": ""}
    old, new = write_tree(tmp_path / "old", old), write_tree(tmp_path / "new", new)
    (new / "tool").chmod(0o755)
    (new / "link").symlink_to("/etc/passwd")
    patch = patch_between(old, new)
    assert "rename from moved\nrename to d/moved\n" in patch
    assert patch == patch_between(old, new)
    shutil.copytree(old, applied := tmp_path / "applied")
    command = ["git", "-c", "core.protectNTFS=false", "apply", "--whitespace=nowarn"]
    subprocess.run(command, input=patch.encode(), cwd=applied, check=True)
    assert picture(applied) == picture(new)


def test_an_attribute_file_cannot_hide_a_change(tmp_path, monkeypatch):
    new = write_tree(tmp_path / "new", {".gitattributes": "* -diff\n", "a": "visible\n"})
    monkeypatch.chdir(new)
    assert "+visible\n" in patch_between(write_tree(tmp_path / "old", {}), new)


def test_a_patch_past_its_limit_is_refused(tmp_path):
    new = write_tree(tmp_path / "new", {"big": b"x" * (2 << 20)})
    with pytest.raises(ChangeError, match="limit of 1 MiB of changed files, at 'big'"):
        patch_between(write_tree(tmp_path / "old", {}), new, most_bytes=1 << 20)
