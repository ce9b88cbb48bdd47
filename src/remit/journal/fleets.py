"""The id under which the journal keeps a fleet's keys, schedules, queue and daily spending.

A fleet that has moved looks just like a copy that does other work. To take them for one fleet
would lose the copy's runs, and to take them for two would repeat the first's. So where the files
do not tell, this asks for an `id`.
"""

from contextlib import suppress

from remit.core.errors import RemitError
from remit.core.text import visible
from remit.fleet.layout import CONFIG
from remit.fleet.values import Fleet
from remit.journal.journal import Journal
from remit.journal.runs import RunRequest


def plain_id(fleet: Fleet) -> str:
    """The id of a fleet of which the journal knows nothing."""
    return visible(fleet.id or fleet.folder.name)


def id_in(request: RunRequest) -> str:
    """A request of an earlier release has only the fleet's name."""
    return request.fleet_id or visible(request.fleet)


def is_run_of(request: RunRequest, fleet: Fleet) -> bool:
    """A folder's name alone does not say so, except among workers."""
    has_its_id = (bool(fleet.id) or request.queued) and id_in(request) == plain_id(fleet)
    return has_its_id or request.path == str(fleet.path)


def claim_id(journal: Journal, fleet: Fleet, *, may_share: bool = False) -> str:
    """The fleet's id, which it keeps when its folder is renamed.

    Raises if that belongs to a fleet in another folder, unless the two `may_share` it.
    """
    database, own, here = journal.database, plain_id(fleet), visible(str(fleet.folder))
    mark = _mark_of(fleet)
    sql = "SELECT id, folder, mark FROM fleets WHERE id = ? OR folder = ? OR mark = ? ORDER BY id"
    if (own, here, mark) in database.query(sql, [own, here, mark]):
        return own
    with database.transaction():
        database.exclude_others()
        rows = database.query(sql, [own, here, mark])
        earlier = [id for id, folder, its_mark in rows if folder == here or its_mark == mark]
        if not fleet.id and own not in earlier:
            if earlier:
                own = earlier[0]
            elif rows and may_share:
                return own
            elif rows:
                raise RemitError(
                    f"{here}: the journal already has a fleet called {own}, in {rows[0][1]}, and "
                    "cannot tell whether the two should share keys, triggers and workers. If they "
                    f'are one fleet, put id = "{own}" at the top of {CONFIG}; if not, put another '
                    "id there"
                )
        database.change(
            "INSERT INTO fleets VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET folder = excluded.folder, mark = excluded.mark",
            [own, here, mark],
        )
    return own


def _mark_of(fleet: Fleet) -> str:
    """What a rename keeps and a copy does not. The time tells a reused inode from the first."""
    for path in (fleet.folder / CONFIG, fleet.folder):
        with suppress(OSError):
            status = path.stat()
            return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    return visible(str(fleet.folder))
