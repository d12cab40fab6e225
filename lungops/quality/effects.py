"""How far apart two groups of patients are, on one scale for numbers, categories and whole feature sets.

The distance between two sets of shares p and q is 2 arccos(sum(sqrt(p q))). For a yes or no it is Cohen's h, and for
two normal distributions of equal spread it is close to Cohen's d. Between samples of one population, its square times
n m / (n + m) follows chi-squared, which gives both the part that chance adds on average and the most it plausibly adds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

CUTS = np.array([0.2, 0.4, 0.6, 0.8])
"""Numbers are binned in fifths of all patients. Bins that looked at who is in which group would raise false alarms."""
RARE_SHARE = 0.05
"""Categories with less of all patients are merged."""
FALSE_ALARM_RATE = 0.001
ROUNDING = 1e-9
"""A smaller share is 0."""
CHUNK_VALUES = 200_000
MAX_CORRELATED_FEATURES = 128


@dataclass(frozen=True)
class Effect:
    """`size` is net of what chance adds on average. Chance alone exceeds `noise` once in a thousand times."""

    size: float
    noise: float

    def limit(self, threshold: float) -> float:
        """The largest size that is no shift: the threshold, or chance where that reaches further."""
        return max(threshold, self.noise)


@dataclass(frozen=True)
class Groups:
    """Two groups whose rows are stacked, the reference first.

    Attributes:
        weights: [group, row], each summing to 1. A patient counts once, however many scans or lesions they have.
        n_patients: For each group.
        first_rows: One row of each patient.
    """

    weights: np.ndarray
    n_patients: np.ndarray
    first_rows: np.ndarray

    @classmethod
    def of(cls, reference_patients: Sequence[str], patients: Sequence[str]) -> "Groups":
        split = len(reference_patients)
        weights, first_rows = np.zeros((2, split + len(patients))), []
        for group, (start, ids) in enumerate([(0, reference_patients), (split, patients)]):
            _, first, patient, n_rows = np.unique(ids, return_index=True, return_inverse=True, return_counts=True)
            weights[group, start : start + len(ids)] = 1 / (n_rows[patient] * len(n_rows))
            first_rows.append(start + first)
        return cls(weights, np.array([len(rows) for rows in first_rows]), np.concatenate(first_rows))

    @property
    def precision(self) -> float:
        return float(self.n_patients.prod() / self.n_patients.sum())

    def pooled(self, shares: np.ndarray) -> np.ndarray:
        """Turn shares by [group, ...] into shares of all patients."""
        return np.average(shares, axis=0, weights=self.n_patients)


def category_shares(values: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Return the categories, and their shares by [group, category]."""
    names, category = np.unique(values, return_inverse=True)
    return names, np.array([np.bincount(category, weights) for weights in groups.weights])


def category_effect(values: np.ndarray, groups: Groups) -> Effect:
    _, shares = category_shares(values, groups)
    rare = groups.pooled(shares) < RARE_SHARE - ROUNDING
    merged = np.column_stack([shares[:, ~rare], shares[:, rare].sum(axis=1)])
    return _effects(_distances(merged[:, :, None], groups), groups)[0]


def number_effect(values: np.ndarray, groups: Groups) -> Effect:
    return _effects(_distances(_binned_shares(values[:, None], groups), groups), groups)[0]


def feature_effects(values: np.ndarray, groups: Groups) -> tuple[Effect, list[Effect]]:
    """Return the root mean square effect over the columns of [row, feature], and each column's own.

    NaN, a feature that is undefined for a lesion, counts as larger than any number.
    """
    chunks = np.array_split(values, min(values.shape[1], values.size // CHUNK_VALUES + 1), axis=1)
    distances = _distances(np.concatenate([_binned_shares(chunk, groups) for chunk in chunks], axis=2), groups)
    whole = _effects(distances.mean(axis=1, keepdims=True), groups, _n_independent(values, groups))[0]
    return whole, _effects(distances, groups)


def _binned_shares(values: np.ndarray, groups: Groups) -> np.ndarray:
    """Return [group, bin, variable]."""
    columns, edges = _columns_and_edges(values, groups)
    above = np.stack([groups.weights @ (columns > edge).astype(float).T for edge in edges], axis=1)
    shares = -np.diff(above, axis=1, prepend=1, append=0)
    return np.where(shares > ROUNDING, shares, 0)


def _columns_and_edges(values: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Return the values as [variable, row], and the upper edges of the bins as [cut, variable, 1].

    Equal values stay together, on the side of a cut that most of them are on.
    """
    columns = np.fmin(values.T, np.finfo(float).max, order="C")
    ordered = columns.take(groups.first_rows, axis=1)
    ordered.sort()
    edges = []
    for rank in CUTS * ordered.shape[1]:
        edge = ordered[:, int(rank), None]
        first = (ordered >= edge).argmax(axis=1)
        end = ordered.shape[1] - (ordered <= edge)[:, ::-1].argmax(axis=1)
        edges.append(np.where((first + end > 2 * rank)[:, None], np.nextafter(edge, -np.inf), edge))
    return columns, np.array(edges)


def _distances(shares: np.ndarray, groups: Groups) -> np.ndarray:
    """Return three rows by variable: squared distance, degrees of freedom, and inflation by sparse cells."""
    squared = (2 * np.arccos(np.minimum(np.sqrt(shares[0] * shares[1]).sum(axis=0), 1))) ** 2
    pooled = groups.pooled(shares)
    # An empty cell exaggerates the distance but not Pearson's statistic, so both must be beyond chance.
    pearson = _ratio((shares[0] - shares[1]) ** 2, pooled).sum(axis=0)
    return np.array([squared, (pooled > 0).sum(axis=0) - 1, np.maximum(_ratio(squared, pearson), 1)])


def _effects(distances: np.ndarray, groups: Groups, n_independent: float = 1) -> list[Effect]:
    from scipy.special import chdtri

    squared, freedom, inflation = distances
    kinds, kind = np.unique(np.maximum(freedom, 1), return_inverse=True)
    extreme = inflation * chdtri(kinds * n_independent, FALSE_ALARM_RATE)[kind] / n_independent
    net = np.maximum(np.array([squared * groups.precision, extreme]) - freedom, 0) / groups.precision
    return [Effect(size, noise) for size, noise in np.sqrt(net).round(3).T.tolist()]


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > ROUNDING)


def _n_independent(values: np.ndarray, groups: Groups) -> float:
    """How many unrelated features would make their mean as steady as these correlated ones do."""
    columns, edges = _columns_and_edges(values[:, :: values.shape[1] // MAX_CORRELATED_FEATURES + 1], groups)
    bins = (columns > edges).sum(axis=0, dtype=np.int8)
    varied = bins[bins.min(axis=1) < bins.max(axis=1)]
    return float(1 / np.mean(np.corrcoef(varied) ** 2)) if len(varied) > 1 else 1
