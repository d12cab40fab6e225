"""Reading a model's predictions back, and measuring them on each cohort."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lungops.modeling.metrics import METRICS, Bootstrap, Metric, Outcomes, pivotal
from lungops.modeling.selection import on_same_lesions
from lungops.stages.night import Night
from lungops.stages.training.cases import Case


def load_outcomes(night: Night, model_id: str, cases: list[Case]) -> Outcomes:
    """Return the model's prediction for each case; NaN where it has none from a fit that never saw the patient."""
    rows = night.db.rows(
        """SELECT lesion_id, score, threshold FROM model m
        JOIN model_prediction p USING (model_id) JOIN lesion l USING (lesion_id)
        WHERE model_id = :model_id
            AND (fold IS NOT NULL OR l.cohort <> m.cohort OR l.patient_id <> ALL(m.patient_ids))""",
        model_id=model_id,
    )
    predicted = {lesion: prediction for lesion, *prediction in rows}
    table = [(*predicted.get(c.lesion_id, (None, None)), c.label, c.time_days, c.event) for c in cases]
    scores, thresholds, labels, times, events = np.array(table, float).reshape(-1, 5).T
    return Outcomes(scores, thresholds, labels, times, events, np.array([case.person for case in cases]))


def score_rows(
    outcomes: Outcomes, volume: Outcomes | None, cases: list[Case], kind: str, bootstrap: Bootstrap
) -> Iterator[dict[str, Any]]:
    """Yield the rows of `model_score`, less the model's id. `volume` is the baseline that is compared with."""
    cohorts = np.array([case.cohort for case in cases])
    for cohort in np.unique(cohorts):
        rows = cohorts == cohort
        for name, metric in METRICS.items():
            counted = outcomes.take(rows & metric.usable(outcomes))
            if metric.kind != kind or not len(counted.scores):
                continue
            score, low, high = pivotal(bootstrap.samples(metric, counted), metric.limits)
            row = {"cohort": cohort, "metric": name, "n": len(counted.scores), "n_patients": len(set(counted.patients))}
            row |= {"score": score, "ci_low": low, "ci_high": high}
            yield row | _difference(metric, outcomes.take(rows), volume and volume.take(rows), bootstrap)


def _difference(metric: Metric, outcomes: Outcomes, volume: Outcomes | None, bootstrap: Bootstrap) -> dict[str, Any]:
    columns = ("volume_difference", "volume_difference_low", "volume_difference_high")
    if volume is None or not np.any(metric.usable(outcomes) & metric.usable(volume)):
        return dict.fromkeys(columns)
    ours, theirs = (bootstrap.samples(metric, paired) for paired in on_same_lesions(metric, outcomes, volume))
    return dict(zip(columns, pivotal(ours - theirs), strict=True))
