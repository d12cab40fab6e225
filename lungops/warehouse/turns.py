"""Taking turns on the warehouse, so that two nights never write at once."""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from lungops.warehouse.database import Database

LOCK_CLASS = 0x6C756E67
POLL_SECONDS = 0.5
TAKE_IF_FREE = sa.text(
    """SELECT pg_advisory_lock_shared(:lock_class, :party) WHERE NOT EXISTS (
        SELECT FROM pg_locks JOIN pg_database d ON d.oid = database AND d.datname = current_database()
        WHERE locktype = 'advisory' AND objsubid = 2 AND classid = :lock_class AND objid <> :party)"""
)


@contextmanager
def turn(db: Database, party: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until no other party works. Processes of one party, such as a stage's batches, share the turn.

    The turn ends with its connection, so a killed process does not keep it.
    """
    keys = {"lock_class": LOCK_CLASS, "party": zlib.crc32(party.encode()) >> 1}
    with db.engine.connect() as connection:
        try:
            if not _take(connection, keys):
                on_wait()
                while not _take(connection, keys):
                    time.sleep(POLL_SECONDS)
            yield
        finally:
            connection.invalidate()


def _take(connection: sa.Connection, keys: dict[str, int]) -> bool:
    with connection.begin():
        connection.execute(sa.text("SELECT pg_advisory_xact_lock(hashtext('lungops turn'))"))
        return bool(connection.execute(TAKE_IF_FREE, keys).rowcount)
