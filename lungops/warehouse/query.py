"""Running a user's query so that it cannot change anything."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import psycopg2

from lungops.errors import LungopsError
from lungops.warehouse.database import Database

ROWS_A_FETCH = 5000


@contextmanager
def read_only(db: Database, query: str) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """Yield the column names and a stream of rows.

    The query is opened as a cursor, which admits one statement, so it cannot end its read-only transaction.
    """
    with closing(db.engine.raw_connection()) as connection:
        cursor = connection.cursor()

        def fetch() -> list[tuple[Any, ...]]:
            cursor.execute(f"FETCH {ROWS_A_FETCH} FROM result")
            return list(cursor.fetchall())

        try:
            cursor.execute("SET TRANSACTION READ ONLY; SET LOCAL cursor_tuple_fraction = 1")
            cursor.execute("SELECT lungops.open_query(%s)", [query])
            first = fetch()
            yield [column[0] for column in cursor.description], chain(first, chain.from_iterable(iter(fetch, [])))
        except psycopg2.Error as error:
            raise LungopsError(_explain(error)) from None


def _explain(error: psycopg2.Error) -> str:
    if isinstance(error, psycopg2.errors.InvalidCursorDefinition | psycopg2.errors.ReadOnlySqlTransaction):
        return "The query was not run: give one statement that only reads, such as a SELECT."
    hint = error.diag.message_hint or ""
    if isinstance(error, psycopg2.errors.UndefinedTable | psycopg2.errors.UndefinedColumn) and not hint:
        hint = "The view `dictionary` lists all views and columns."
    return f"The query failed: {error.diag.message_primary or error}. {hint}".strip()
