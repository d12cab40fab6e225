"""Bringing a database up to the numbered migrations in `sql/migrations`."""

from pathlib import Path

from lungops.bundled import bundled_folder
from lungops.errors import LungopsError
from lungops.warehouse.database import Database
from lungops.warehouse.reader import grant_views


def migrate(db: Database, folder: Path | None = None) -> list[str]:
    """Apply, all or none, the migrations that the database lacks, and return their names."""
    scripts = {path.stem: path for path in sorted((folder or bundled_folder("sql") / "migrations").glob("*.sql"))}
    with db.transaction() as transaction:
        transaction.execute("SELECT pg_advisory_xact_lock(hashtext('lungops migration'))")
        applied = _applied(transaction)
        if unknown := sorted(applied - set(scripts)):
            raise LungopsError(
                f"This database was written by a newer lungops (migration {unknown[-1]}). Upgrade lungops to open it."
            )
        missing = [name for name in scripts if name not in applied]
        for name in missing:
            transaction.run_script(scripts[name].read_text(encoding="utf-8"))
            transaction.insert("migration", [{"name": name}])
        if missing:
            grant_views(transaction)
    return missing


def _applied(db: Database) -> set[str]:
    if db.scalar("SELECT to_regclass('lungops.migration')") is None:
        db.run_script(
            """CREATE SCHEMA IF NOT EXISTS lungops;
            CREATE TABLE lungops.migration (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"""
        )
    return set(db.column("SELECT name FROM lungops.migration"))
