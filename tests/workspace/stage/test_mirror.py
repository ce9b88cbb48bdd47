"""A mirror is kept between runs, shows only the view, and is named by nothing that leaves it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import needs
from support.cli import remit
from support.files import agent_file, write_tree
from support.repositories import contents, repository
from support.sandboxing import SECRET, only_landlock, opened, output, sh
from support.tool_calls import open_site

from remit import load
from remit.core.settings import read_settings
from remit.models.scripted import ScriptedModel
from remit.policy.actions import Access
from remit.policy.verdicts import Verdict
from remit.workspace.stage import mirrors

pytestmark = pytest.mark.anyio
CODER = ["Read", "Write", "Edit", "Bash"]
on_mirrors = pytest.mark.parametrize("surface", ["mounted mirror", "moved mirror"], indirect=True)


def kept():
    return sorted(path for path in Path(mirrors.home(read_settings())).iterdir() if path.is_dir())


async def one_run(folder, command, **grant):
    async with opened(folder, **grant) as sandbox:
        return await output(sandbox, command)


@on_mirrors
async def test_a_later_run_copies_only_what_has_changed(surface, tmp_path, workspace):
    write_tree(workspace, {"same": "", "edited": "1", "gone": "", "d/moved": "old"})
    born = await one_run(tmp_path, "stat -c %i%z same")
    write_tree(workspace, {"edited": "2", "e/moved": "new"})
    (workspace / "gone").unlink()
    shutil.rmtree(workspace / "d")
    (workspace / "e").rename(workspace / "d")
    said = await one_run(tmp_path, "stat -c %i%z same; cat edited d/moved; echo; echo *")
    assert said == f"{born}2new\nd edited same\n"


@on_mirrors
@pytest.mark.parametrize("index", ["whole", "stale", "torn"])
async def test_a_mirror_shows_nothing_of_its_last_user(surface, tmp_path, workspace, index):
    repository(workspace, {".gitignore": "build\n", "d/b": "", "private": SECRET})
    # If git tracked it, a rewrite within the second of its copy would be refused.
    write_tree(workspace, {"a": "right\n"})
    await one_run(tmp_path, "true")
    saved = Path(f"{kept()[0]}.index").read_bytes()
    leave = (
        "mkdir build; cp private build/x; cp private d/y; touch -r a $TMPDIR/t; echo wrong > a; "
        'touch -r $TMPDIR/t a; python3 -c \'import os; os.setxattr("d", "user.x", b"1")\'; true'
    )
    await one_run(tmp_path, leave)
    if index != "whole":
        Path(f"{kept()[0]}.index").write_bytes(saved if index == "stale" else saved[:-20])
    look = "cat a; echo * d/*; python3 -c 'import os; print(os.listxattr(\"d\"))'"
    assert await one_run(tmp_path, look) == "right\na d private d/b\n[]\n"
    assert await one_run(tmp_path, "echo *", deny=["Read(private)"]) == "a d\n"
    assert len(kept()) == 2


@on_mirrors
async def test_no_rule_opens_a_mirror(surface, tmp_path, workspace):
    write_tree(workspace, {"private": SECRET})
    await one_run(tmp_path, "true")
    file = f"{kept()[0]}{workspace}/private"
    assert Path(file).read_text() == SECRET
    async with opened(
        tmp_path, read=[os.environ["REMIT_MIRROR_DIR"]], deny=["Read(/private)"]
    ) as s:
        assert SECRET not in (await sh(s, f"cat {file} {Path(file).parent}/../workspace/*")).output
    async with open_site(workspace, "Read(//**)") as site:
        assert site.policy.access(Access("Read", file)).verdict is Verdict.DENY


@only_landlock
async def test_mirrors_are_bounded_and_pruned(backend, tmp_path, monkeypatch):
    async def mirrored(name, size=0):
        write_tree(tmp_path / name / "workspace", {"file": "x" * size})
        await one_run(tmp_path / name, "true")
        return sorted(n for n in "abcde" for m in kept() if Path(f"{m}{tmp_path}/{n}").exists())

    monkeypatch.setattr(mirrors, "MOST_MIRRORS", 2)
    monkeypatch.setattr(mirrors, "MOST_BYTES", 100_000)
    assert [await mirrored(name) for name in "abc"] == [["a"], ["a", "b"], ["b", "c"]]
    assert await mirrored("d", 200_000) == ["b", "c"]
    shutil.rmtree(tmp_path / "c")
    assert await mirrored("e") == ["b", "e"]
    assert remit("prune", "--older-than", "1").returncode == 0 and len(kept()) == 2
    async with opened(tmp_path / "e") as busy:
        await output(busy, "true")
        assert remit("prune", "--older-than", "0").returncode == 0 and len(kept()) == 1
        assert await output(busy, "ls") == "file\n"


@pytest.mark.parametrize(
    "command",
    [
        "grep -c 'root {0}/public' site.conf",
        "grep -c -e none -e {0}/public site.conf",
        "grep -vc 404 {0}/site.conf",
        "cd {0} && grep -c -m 1 {0}/public {0}/site.conf",
        "sed -n '\\#{0}/public#p' < '{0}/site.conf' | wc -l",
        'python3 -c \'print(open("site.conf").read().count("root {0}/public"))\'',
    ],
)
@only_landlock
async def test_text_that_mentions_the_workspace_stays_as_it_is(
    backend, tmp_path, workspace, command
):
    write_tree(workspace, {"site.conf": f"root {workspace}/public;\n"})
    assert await one_run(tmp_path, command.format(workspace)) == "1\n"


def test_the_model_is_told_where_the_current_folder_is_not_the_workspace(backend, tmp_path):
    write_tree(tmp_path / "fleet", {"agents/a.md": agent_file("a", tools="Bash")})
    model = ScriptedModel(a=["done"])
    load(tmp_path / "fleet").run_sync("Go.", model=model, workspace=tmp_path)
    assert ("$PWD" in model.requests[0].tools[0].description) == (backend == "landlock")


@only_landlock
async def test_a_pattern_made_from_the_current_folder_gets_a_note(backend, tmp_path, workspace):
    write_tree(workspace, {"f": f"root {workspace}\n"})
    misled = ('grep -c "$PWD" f', "grep -c $(pwd) f", 'd=$(pwd); sed -n "\\#$d#p" f')
    sound = ('grep -c root "$PWD/f"', "cd $PWD; awk '{print $1}' f", 'grep -c "t$" $PWD/f')
    async with opened(tmp_path) as sandbox:
        cut = await output(sandbox, f"find {workspace} -type f | sed 's#{workspace}/##'")
        assert "In a plain shell this output would differ" in cut
        for command in (*misled, *sound):
            said = (await sh(sandbox, command)).output
            assert ("$PWD is the path of a copy" in said) == (command in misled), command


@only_landlock
async def test_no_file_that_names_the_mirror_lands(backend, tmp_path, workspace):
    command = "(head -c 3000000 /dev/zero | tr '\\0' x; pwd) > large; printf 'a\\0%s' $PWD > binary"
    assert "binary: it names the mirror" in await one_run(tmp_path, command, tools=CODER)
    assert contents(workspace) == {"large": b"x" * 3_000_000 + f"{workspace}\n".encode()}


@only_landlock
async def test_nothing_lands_that_names_the_mirror_in_another_form(backend, tmp_path, workspace):
    repository(workspace, {"a": "a"})
    makers = {
        "path.gz": "pwd | gzip > path.gz",
        "names.tar": "tar cf names.tar $PWD/a 2>/dev/null",
        "app.whl": "pwd > $TMPDIR/p; python3 -m zipfile -c app.whl $TMPDIR/p",
        "nested.tgz": "tar czf nested.tgz app.whl",
        "escaped": "pwd | tr / _ > escaped",
    }
    async with opened(tmp_path, tools=CODER) as sandbox:
        sound = "tar czf sound.tgz a; head -c 20 sound.tgz > cut.gz"
        said = await output(sandbox, "; ".join([*makers.values(), sound]))
        assert f"dropped the change to {', '.join(sorted(makers))}: it names the mirror" in said
        said = await output(sandbox, "pwd > a; git commit -qam here")
        assert "dropped all of its changes, because of what it gave to git" in said
        assert sorted(contents(workspace)) == ["a", "cut.gz", "sound.tgz"]
        await output(sandbox, "pwd > a")
        await output(sandbox, "git commit -qam here")
    committed = subprocess.check_output(["git", "show", "HEAD:a"], cwd=workspace, text=True)
    assert committed == f"{workspace}\n"


@only_landlock
async def test_an_old_product_is_not_made_to_look_up_to_date(backend, tmp_path, workspace):
    repository(workspace, {".gitignore": "build\n"})
    write_tree(workspace, {"build/app": "old", "build/built": "old"})
    async with opened(tmp_path, tools=CODER) as sandbox:
        said = await output(sandbox, "printf 'a\\0%s' $PWD > build/app; echo new > build/built")
        assert "not in the workspace: build" in said
        assert await output(sandbox, "cat build/built") == "new\n"
    assert contents(workspace / "build") == {"app": b"old", "built": b"old"}


@only_landlock
async def test_a_program_that_was_built_on_the_mirror_works_for_both(backend, tmp_path, workspace):
    cargo = needs.program("cargo")
    main = 'fn main() { print!("{}", std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), '
    files = {
        ".gitignore": "target\n",
        "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/main.rs": main + '"/data")).unwrap()) }',
        "data": "read\n",
    }
    repository(workspace, files)
    async with opened(tmp_path, tools=CODER) as sandbox:
        assert await output(sandbox, "cargo run -q") == "read\n"
        assert await output(sandbox, "target/debug/app") == "read\n"
    mirrors.free(read_settings(), unused_for=0)
    assert subprocess.check_output([cargo, "run", "-q"], cwd=workspace) == b"read\n"
    named = [name for name, each in contents(workspace).items() if b"remit-sandbox-" in each]
    assert named == []
