"""How a region holds up away from the cases that chose it, and whether something else explains it."""

import zlib
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats.contingency import association

from lungops.sensitivity.comparisons import resample_patients, resampled_mean, with_interval
from lungops.sensitivity.marginal import compare_sides, score_test
from lungops.sensitivity.regions import Region
from lungops.sensitivity.search import search
from lungops.sensitivity.study import Study
from lungops.settings.sensitivity import SensitivitySettings

N_FOLDS = 5
N_BEST_METHODS = 5
GROUPINGS = {"label": "classes", "site": "sites", "manufacturer": "manufacturers"}
STRONG_ASSOCIATION = 0.7
"""Cramér's V between the split and a grouping, from which the two can hardly be told apart."""


def effect(study: Study, inside: np.ndarray) -> dict[str, Any]:
    """Return the population-averaged comparison of one split, or a note where a side is too small for one."""
    n_patients = [study.count_patients(side) for side in (inside, ~inside)]
    if min(n_patients) < 2:
        note = f"{n_patients[0]} patients are inside and {n_patients[1]} outside, which allows no comparison"
        return {"n_inside": inside.sum(), "n_outside": (~inside).sum(), "note": note}
    row = compare_sides(study, inside[None]).to_dict("records")[0]
    separated = "a side has no failures or no successes, so one half-failed patient was added to it"
    return {**row, "note": separated * row["is_separated"]}


def cross_fit(study: Study, settings: SensitivitySettings) -> dict[str, Any]:
    """Place each fold of patients by the region that the other folds select, and compare the pooled sides.

    A fold whose search finds nothing significant uses its best split: leaving it out would flatter the estimate.
    """
    folds = np.array([zlib.crc32(f"cross-fit {name}".encode()) % N_FOLDS for name in study.cases["patient_id"]])
    distance, n_found = np.full(len(study), np.nan), 0
    for fold in range(N_FOLDS):
        found = search(study.where(folds != fold), settings)
        n_found += found.region is not None
        if found.best_guess:
            held_out = (folds == fold) & study.has(found.parameters)
            distance[held_out] = found.best_guess.distance(study.cases[held_out])
    placed = ~np.isnan(distance)
    return {**effect(study.where(placed), distance[placed] <= 0), "n_folds": N_FOLDS, "n_folds_with_region": n_found}


def confounding(study: Study, inside: np.ndarray, alpha: float) -> list[str]:
    """Warn of each grouping that the split follows closely, or within which most of its effect is gone."""
    if inside.all() or not inside.any():
        return []
    overall = score_test(study, inside[None])
    warnings = []
    for column, plural in GROUPINGS.items():
        if column not in study.cases or study.cases[column].nunique() < 2:
            continue
        strata = pd.factorize(study.cases[column], use_na_sentinel=False)[0]
        strength = association(pd.crosstab(inside, strata).to_numpy())
        within = score_test(study, inside[None], strata)
        is_gone = overall["p"][0] < alpha and within["difference"][0] < overall["difference"][0] / 2
        if strength >= STRONG_ASSOCIATION or is_gone:
            warnings.append(
                f"The split may merely separate {plural} (Cramér's V {strength:.2f}): the failure share is "
                f"{overall['difference'][0]:+.2f} outside overall, and {within['difference'][0]:+.2f} "
                f"within {plural} (p = {within['p'][0]:.2g})."
            )
    return warnings


def by_accuracy(study: Study) -> list[str]:
    """Return the methods, those that fail least first."""
    return [study.methods[column] for column in np.argsort(np.nanmean(study.failed, axis=0), kind="stable")]


def performance(study: Study, region: Region, methods: list[str]) -> pd.DataFrame:
    """Return table 3: the methods' metrics on HQ, LQ and all cases, with intervals from resampling patients.

    Without labels there is only accuracy, and without scores no AUC.
    """
    distance, counts = region.distance(study.cases), resample_patients(study)
    groups = {"HQ": distance <= 0, "LQ": distance > 0, "ALL": np.ones(len(study), bool)}
    rows = []
    for method in (method for method in methods if method in study.methods):
        column = study.methods.index(method)
        for quality, members in groups.items():
            members = members & np.isfinite(study.failed[:, column])
            row = {"method": method, "quality": quality, "n": members.sum()}
            for metric, draws in _metrics(study, counts, column, members).items():
                row |= {name: value[0] for name, value in with_interval(metric, draws[:, None]).items()}
            rows.append(row)
    return pd.DataFrame(rows)


def _metrics(study: Study, counts: np.ndarray, column: int, members: np.ndarray) -> dict[str, np.ndarray]:
    correct = study.failed[:, column] == 0
    metrics = {"accuracy": resampled_mean(study, counts, correct, members[None])[:, 0]}
    if "label" not in study.cases:
        return metrics
    positive, negative = (members & (study.cases["label"] == label).to_numpy() for label in (1, 0))
    sensitivity, specificity = resampled_mean(study, counts, correct, np.array([positive, negative])).T
    # F1 is 2TP / (2TP + FP + FN): a weighted accuracy over all but the true negatives.
    hits = resampled_mean(study, counts, correct, (positive | (negative & ~correct))[None])[:, 0]
    metrics |= {"sensitivity": sensitivity, "specificity": specificity}
    metrics |= {"balanced_accuracy": (sensitivity + specificity) / 2, "f1": 2 * hits / (1 + hits)}
    scores = study.scores[:, column]
    if np.isfinite(scores).any():
        scored = np.isfinite(scores)
        metrics["auc"] = _resampled_auc(study, counts, scores, positive & scored, negative & scored)
    return metrics


def _resampled_auc(
    study: Study, counts: np.ndarray, scores: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> np.ndarray:
    negatives = np.flatnonzero(negative)[np.argsort(scores[negative])]
    running = np.pad(counts[:, study.patients[negatives]].cumsum(axis=1), ((0, 0), (1, 0)))
    below = running[:, np.searchsorted(scores[negatives], scores[positive], "left")]
    not_above = running[:, np.searchsorted(scores[negatives], scores[positive], "right")]
    weights = counts[:, study.patients[positive]]
    n_pairs = weights.sum(axis=1) * running[:, -1]
    return np.divide(np.vecdot(weights, below + not_above) / 2, n_pairs, out=n_pairs * np.nan, where=n_pairs > 0)
