import pytest
from support.file_tools import Caller, policy_in

pytestmark = pytest.mark.anyio

TEXT = "def f():\n\tif a: \n\t\tsay(\u201chi\u201d)\n\treturn 'cafe\u0301'\xa0# 1\u20132\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("    if a:", "line 2 has 1 tab where old_string has 4 spaces"),
        ("f():\n    if", "line 2 has 1 tab where old_string has 4 spaces"),
        ("\tif a:\n", "line 2 has 1 space where old_string has nothing"),
        ("if a:\n\t\tsay", "line 2 has 1 space where old_string has nothing"),
        ("f():\n\n\tif", "line 2 has nothing where old_string has 1 line break"),
        ('\tsay("hi")', "line 3 has U+201C LEFT DOUBLE QUOTATION MARK where old_string has U+0022"),
        ("caf\xe9", "line 4 has U+0065 LATIN SMALL LETTER E and U+0301 COMBINING ACUTE ACCENT"),
        ("' #", "line 4 has U+00A0 NO-BREAK SPACE where old_string has 1 space"),
        ("1-2", "line 4 has U+2013 EN DASH"),
        ("def g():", "copy it exactly"),
    ],
)
async def test_an_edit_that_nearly_matches_is_told_how(workspace, call, old, said, ending):
    (workspace / "a.py").write_bytes(content := TEXT.replace("\n", ending).encode())
    assert said in await call.error("Edit", file_path="a.py", old_string=old, new_string="x")
    assert (workspace / "a.py").read_bytes() == content


@pytest.mark.parametrize(
    ("real", "typed", "spelt"),
    [
        ("9.41\u202fAM.txt", "9.41 AM.txt", r'"9.41\u202fAM.txt"'),
        ("cafe\u0301.txt", "caf\xe9.txt", r'"cafe\u0301.txt"'),
        ("it's.txt", "it\u2019s.txt", "it's.txt"),
    ],
)
async def test_a_name_that_looks_the_same_is_named_and_gets_no_twin(
    workspace, call, real, typed, spelt
):
    (workspace / real).write_text("old\n")
    assert f"but {spelt} does" in await call.error("Read", file_path=typed)
    assert f"but {spelt} does" in await call.error("Write", file_path=typed, content="new\n")
    assert (await call.lines("Read", file_path=spelt))[1] == "1\told"
    await call.lines("Write", file_path=spelt, content="new\n")
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {real: "new\n"}


async def test_a_folder_gets_no_twin_either(workspace, call):
    (workspace / "cafe\u0301").mkdir()
    told = await call.error("Write", file_path="caf\xe9/new/a.txt", content="x")
    assert r'but "cafe\u0301" does' in told
    await call.lines("Write", file_path="cafe\u0301/new/a.txt", content="x")


async def test_a_hidden_twin_is_not_given_away(workspace):
    (workspace / "pay\u202froll").write_text("x")
    call = Caller(policy_in(workspace, deny=["Read(pay\u202froll)"]))
    assert await call.error("Read", file_path="pay roll") == "pay roll does not exist"
