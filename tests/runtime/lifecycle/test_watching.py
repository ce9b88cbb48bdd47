"""Those who only read the journal outlast an outage of its database."""

import asyncio
from contextlib import aclosing

import pytest

from remit.journal.database import JournalError
from remit.runtime.lifecycle import watching


@pytest.mark.anyio
async def test_each_outage_is_warned_of_once(monkeypatch):
    said, down = [], JournalError("down")
    looks = [down, down, 1, down, down, 2]

    def read():
        if isinstance(found := looks.pop(0), Exception):
            raise found
        return found

    monkeypatch.setattr(watching, "_LOOK_SECONDS", 0)
    async with asyncio.timeout(60), aclosing(watching.polled(read, said.append)) as found:
        assert [await anext(found), await anext(found)] == [1, 2]
    assert said == ["warning: down; waiting for it"] * 2
