"""Commands beside a server of the user's that holds a SQLite database open in WAL mode."""

import pytest
from support.databases import serving
from support.repositories import repository
from support.sandboxing import opened, sh

pytestmark = pytest.mark.anyio
CLIENT = """import sqlite3, sys
db = sqlite3.connect(sys.argv[1], uri=True, isolation_level=None)
for line in sys.stdin:
    print(db.execute(line).fetchall(), flush=True)
db.close()
"""
CHECKPOINT, UPDATE = "pragma wal_checkpoint({})", "update t set a = 2"


@pytest.mark.parametrize("name", ["dev.db", "file:dev.db?mode=ro"])
@pytest.mark.parametrize(
    "then",
    [[UPDATE], [UPDATE, CHECKPOINT.format("truncate")], [CHECKPOINT.format("restart"), UPDATE]],
)
async def test_a_reader_has_changed_nothing(surface, tmp_path, workspace, name, then):
    repository(workspace, {"db.py": CLIENT, ".gitignore": "dev.db*\n"})
    with serving(workspace / "dev.db") as ask:
        for statement in then:
            ask(statement)
        async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
            ran = await sh(sandbox, f"echo 'select * from t' | python3 db.py '{name}'")
        assert ran.output == "[(2,)]\n"
        assert not ran.settled.dropped


@pytest.mark.parametrize("end", ["", "; kill -9 $!"])
async def test_a_writer_is_told_even_if_it_restores_an_earlier_state(
    surface, tmp_path, workspace, end
):
    repository(workspace, {"db.py": CLIENT, ".gitignore": "dev.db*\n"})
    update = "echo 'update t set a = 1'"
    command = f"{update} | python3 db.py dev.db"
    if end:
        command = f"({update}; sleep 600) | python3 db.py dev.db >$TMPDIR/out &"
        command += f" until test -s $TMPDIR/out; do sleep 0.02; done{end}"
    with serving(workspace / "dev.db") as ask:
        ask(CHECKPOINT.format("truncate"))
        ask(UPDATE)
        async with opened(tmp_path, tools=["Read", "Write", "Bash"]) as sandbox:
            assert "dropped the change to dev.db" in (await sh(sandbox, command)).output
        assert ask("select * from t") == "[(2,)]"
