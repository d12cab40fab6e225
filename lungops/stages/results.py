"""Storing results as they come, so that a killed stage loses at most a moment's work."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from lungops.errors import Rejection
from lungops.stages.night import Night
from lungops.stages.parallel import map_parallel

SECONDS_A_COMMIT = 0.5


class ResultWriter:
    """Writes rows to a table and counts them in `stage_runs`. Quick results share a commit."""

    def __init__(self, night: Night, table: str, replace_on: tuple[str, ...]) -> None:
        self._night, self._table, self._replace_on = night, table, replace_on
        self._rows: dict[tuple[Any, ...], tuple[Mapping[str, Any], bool]] = {}
        self._committed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def add(self, row: Mapping[str, Any], *, failed: bool = False) -> None:
        self._rows[tuple(row[column] for column in self._replace_on)] = (row, failed)
        if time.monotonic() - self._committed_at >= SECONDS_A_COMMIT:
            self.flush()

    def flush(self) -> None:
        waiting, self._rows = list(self._rows.values()), {}
        if waiting:
            n_failed = sum(failed for _, failed in waiting)
            with self._night.db.transaction() as db:
                db.insert(self._table, (row for row, _ in waiting), replace_on=self._replace_on)
                replace(self._night, db=db).count(computed=len(waiting) - n_failed, failed=n_failed)
        self._committed_at = time.monotonic()


def store_vectors(night: Night, compute: Callable[[Any], object], jobs: Sequence[Any], description: str) -> None:
    """Compute each job's vector in the workers, and store it or its rejection under its `recipe` and `input_digest`."""
    with ResultWriter(night, "feature_result", ("recipe", "input_digest")) as results:
        for job, outcome in night.track(map_parallel(compute, jobs, night.workers), len(jobs), description):
            vector, reason = (None, str(outcome)) if isinstance(outcome, Rejection) else (outcome, None)
            row = {"recipe": job.recipe, "input_digest": job.input_digest, "vector": vector, "reason": reason}
            results.add(row, failed=vector is None)
