"""Choosing among models by their out-of-fold predictions for the training cohort."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungops.modeling.metrics import Bootstrap, Metric, Outcomes

LEAST_COVERAGE = 0.8
"""A model that scores fewer of the lesions than this share of the fullest would shrink the comparison for all."""


@dataclass(frozen=True)
class Entrant:
    """A model. All entrants' outcomes list the same lesions, with a NaN score where this one has none."""

    model_id: str
    n_features: int
    family: int
    outcomes: Outcomes


def simplest_of_the_best(entrants: Sequence[Entrant], metric: Metric, bootstrap: Bootstrap) -> Entrant | None:
    """Of those within one standard error of the best, return the one with the fewest features, then the simplest
    family, then the best score. All are scored on the lesions that all have. None if these give no score.
    """
    usable = [metric.usable(entrant.outcomes) for entrant in entrants]
    fullest = max((rows.sum() for rows in usable), default=0)
    entrants = [e for e, rows in zip(entrants, usable, strict=True) if rows.sum() >= LEAST_COVERAGE * fullest]
    if not fullest:
        return None
    common = np.all([metric.usable(entrant.outcomes) for entrant in entrants], axis=0)
    merit = {e.model_id: metric.sign * metric.value(e.outcomes.take(common)) for e in entrants}
    best = max(entrants, key=lambda entrant: merit[entrant.model_id])
    if np.isnan(merit[best.model_id]):
        return None
    error = np.nanstd(bootstrap.samples(metric, best.outcomes.take(common)))
    close = [entrant for entrant in entrants if merit[entrant.model_id] >= merit[best.model_id] - error]
    return min(close, key=lambda entrant: (entrant.n_features, entrant.family, -merit[entrant.model_id]))


def on_same_lesions(metric: Metric, first: Outcomes, second: Outcomes) -> tuple[Outcomes, Outcomes]:
    common = metric.usable(first) & metric.usable(second)
    return first.take(common), second.take(common)
