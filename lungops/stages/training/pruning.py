"""Deleting the fits that nothing can use any more. The records of versions and their scores stay."""

import shutil

from lungops.stages.night import Night
from lungops.stages.training.plan import Fit

PRUNE = """
WITH versions AS (
    SELECT *, row_number() OVER (PARTITION BY task, feature_set, head ORDER BY created_at DESC) AS age FROM model
), kept AS (
    SELECT unnest(fit_key || fold_fit_keys) AS fit_key FROM versions
    WHERE age <= :keep_versions
        OR model_id IN (SELECT model_id FROM candidate UNION SELECT model_id FROM promotion WHERE action <> 'declined')
    UNION ALL SELECT unnest(assessment_fit_keys) FROM candidate
    UNION ALL SELECT unnest(CAST(:planned AS text[]))
)
DELETE FROM fit WHERE NOT EXISTS (SELECT FROM kept WHERE kept.fit_key = fit.fit_key) RETURNING fit_key
"""


def prune(night: Night, planned: list[Fit]) -> None:
    planned_keys = [fit.key for fit in planned]
    for key in night.db.column(PRUNE, keep_versions=night.settings.training.keep_versions, planned=planned_keys):
        night.store.path("models", key).unlink(missing_ok=True)
    wanted = {fit.part.cases_digest for fit in planned}
    for folder in (night.store.root / "checkpoints").glob("*/*"):
        if folder.name not in wanted:
            shutil.rmtree(folder)
