import pytest
import sqlalchemy as sa

from lungops.errors import LungopsError
from lungops.warehouse.database import Database
from lungops.warehouse.query import ROWS_A_FETCH, read_only
from lungops.warehouse.reader import reader_url


@pytest.fixture
def db(new_database):
    db = Database.at(new_database())
    db.insert("stage_run", [{"run_id": "first", "stage": "ingest"}])
    return db


def fetch(db, query):
    with read_only(db, query) as (columns, rows):
        return columns, list(rows)


def test_all_rows_are_streamed_and_the_query_is_taken_as_typed(db):
    columns, rows = fetch(db, f"SELECT n, '100%s :a' AS t FROM generate_series(0, {2 * ROWS_A_FETCH}) n; -- done")
    assert columns == ["n", "t"]
    assert rows == [(n, "100%s :a") for n in range(2 * ROWS_A_FETCH + 1)]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM stage_run",
        "COMMIT; DELETE FROM stage_run",
        "SELECT 1; SET TRANSACTION READ WRITE; DELETE FROM stage_run; COMMIT",
        "WITH gone AS (DELETE FROM stage_run RETURNING *) SELECT * FROM gone",
        "EXPLAIN ANALYZE DELETE FROM stage_run",
    ],
)
def test_a_query_cannot_write(db, query):
    with pytest.raises(LungopsError):
        fetch(db, query)
    assert db.column("SELECT run_id FROM stage_runs") == ["first"]


def test_a_wrong_name_points_to_the_dictionary(db):
    with pytest.raises(LungopsError, match=r'"scanz" does not exist.*dictionary'):
        fetch(db, "SELECT * FROM scanz")


def test_the_analysts_role_reads_every_view_and_nothing_else(db):
    reader = Database.at(reader_url(db, "it's %s :secret").set(drivername="postgresql+psycopg2"))
    views = db.column("SELECT DISTINCT view_name FROM dictionary")
    assert {view: reader.scalar(f"SELECT count(*) FROM {view}") for view in views}["stage_runs"] == 1
    for statement in ("SELECT * FROM lungops.file", "DELETE FROM stage_runs", "CREATE TABLE public.mine ()"):
        with pytest.raises(sa.exc.ProgrammingError, match="permission denied"):
            reader.execute(statement)
