"""How far apart two groups of patients are, on one scale for numbers, categories and whole feature sets.

The distance between two sets of shares p and q is 2 arccos(sum(sqrt(p q))). For a yes or no it is Cohen's h, and for
two normal distributions of equal spread it is close to Cohen's d. Between samples of one population, its square times
n m / (n + m) follows chi-squared, which gives both the part that chance adds on average and the most it plausibly adds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

CUTS = np.array([0.2, 0.4, 0.6, 0.8])
"""Numbers are binned in fifths."""
RARE_SHARE = 0.05
"""Rarer categories are merged."""
FALSE_ALARM_RATE = 0.001
CHUNK_VALUES = 2_000_000
MAX_CORRELATED_FEATURES = 256


@dataclass(frozen=True)
class Effect:
    """`size` is net of what chance adds on average. Chance alone exceeds `noise` once in a thousand times."""

    size: float
    noise: float


@dataclass(frozen=True)
class Groups:
    """Two groups whose rows are stacked, the reference first.

    Attributes:
        weights: [group, row], each summing to 1. A patient counts once, however many scans or lesions they have.
        n_patients: For each group.
    """

    weights: np.ndarray
    n_patients: np.ndarray

    @classmethod
    def of(cls, reference_patients: Sequence[str], patients: Sequence[str]) -> "Groups":
        split = len(reference_patients)
        weights, n_patients = np.zeros((2, split + len(patients))), np.zeros(2)
        for group, (rows, ids) in enumerate([(slice(split), reference_patients), (slice(split, None), patients)]):
            _, patient, n_rows = np.unique(ids, return_inverse=True, return_counts=True)
            n_patients[group] = len(n_rows)
            weights[group, rows] = 1 / (n_rows[patient] * len(n_rows))
        return cls(weights, n_patients)

    @property
    def precision(self) -> float:
        return float(self.n_patients.prod() / self.n_patients.sum())


@dataclass(frozen=True)
class _Distances:
    """For each variable: its squared distance, degrees of freedom, and how much sparse cells inflate the distance."""

    squared: np.ndarray
    freedom: np.ndarray
    inflation: np.ndarray

    def effect(self, groups: Groups, which: int | slice, n_independent: float = 1) -> Effect:
        from scipy.special import chdtri

        squared, freedom, inflation = (float(np.mean(v[which])) for v in (self.squared, self.freedom, self.inflation))
        extreme = inflation * chdtri(max(freedom, 1) * n_independent, FALSE_ALARM_RATE) / n_independent
        net = np.maximum(np.array([squared * groups.precision, extreme]) - freedom, 0) / groups.precision
        return Effect(*np.sqrt(net).round(3).tolist())


def category_effect(values: np.ndarray, groups: Groups) -> Effect:
    _, category = np.unique(values, return_inverse=True)
    shares = np.array([np.bincount(category, weights) for weights in groups.weights])
    rare = shares.mean(axis=0) < RARE_SHARE
    merged = np.column_stack([shares[:, ~rare], shares[:, rare].sum(axis=1)])
    return _distances(merged[:, :, None], groups).effect(groups, 0)


def number_effect(values: np.ndarray, groups: Groups) -> Effect:
    bins = _bins(values[:, None], groups)
    return _distances(_shares(bins, groups), groups).effect(groups, 0)


def feature_effects(values: np.ndarray, groups: Groups) -> tuple[Effect, list[Effect]]:
    """Return the root mean square effect over the columns of [row, feature], and each column's own.

    NaN, a feature that is undefined for a lesion, counts as larger than any number.
    """
    n_chunks = min(values.shape[1], values.size // CHUNK_VALUES + 1)
    chunks = [_bins(chunk, groups) for chunk in np.array_split(values, n_chunks, axis=1)]
    distances = _distances(np.concatenate([_shares(bins, groups) for bins in chunks], axis=2), groups)
    whole = distances.effect(groups, slice(None), _n_independent(np.hstack(chunks)))
    return whole, [distances.effect(groups, feature) for feature in range(values.shape[1])]


def _bins(values: np.ndarray, groups: Groups) -> np.ndarray:
    """Number each value's fifth of its column. Equal values stay together, on the side that is nearer the cut."""
    values = np.where(np.isnan(values), np.inf, values)
    pooled = groups.weights.mean(axis=0)
    edges = np.quantile(values, CUTS, axis=0, weights=pooled, method="inverted_cdf")
    bins = np.zeros(values.shape, np.int8)
    for cut, edge in zip(CUTS, edges, strict=True):
        above, on = values > edge, values == edge
        bins += above | (on & (pooled @ above + pooled @ on / 2 < 1 - cut))
    return bins


def _shares(bins: np.ndarray, groups: Groups) -> np.ndarray:
    """Return [group, bin, variable]."""
    return np.stack([groups.weights @ (bins == number) for number in range(len(CUTS) + 1)], axis=1)


def _distances(shares: np.ndarray, groups: Groups) -> _Distances:
    squared = (2 * np.arccos(np.minimum(np.sqrt(shares[0] * shares[1]).sum(axis=0), 1))) ** 2
    pooled = np.average(shares, axis=0, weights=groups.n_patients)
    # An empty cell exaggerates the distance but not Pearson's statistic, so both must be beyond chance.
    pearson = _ratio((shares[0] - shares[1]) ** 2, pooled).sum(axis=0)
    return _Distances(squared, (pooled > 0).sum(axis=0) - 1, np.maximum(_ratio(squared, pearson), 1))


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 1e-9)


def _n_independent(bins: np.ndarray) -> float:
    """How many unrelated features would make their mean as steady as these correlated ones do."""
    varied = bins[:, bins.min(axis=0) < bins.max(axis=0)]
    if varied.shape[1] < 2:
        return 1
    sample = varied[:, :: varied.shape[1] // MAX_CORRELATED_FEATURES + 1]
    return float(1 / np.mean(np.corrcoef(sample, rowvar=False) ** 2))
