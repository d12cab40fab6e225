"""ComBat (Johnson, Li and Rabinovic 2007): removing each batch's shift and scale, shrunk by empirical Bayes."""

import numpy as np

LEAST_LESIONS = 5
"""A smaller batch's mean and variance are too uncertain to correct by."""
ITERATIONS = 30
LEAST_SPREAD = 1e-12


class ComBat:
    """Learned from training lesions, without their labels, so that it applies to a new lesion on its own.

    Lesions of a batch that is unknown (""), too small or not seen in training pass unchanged, and so do features
    that are constant or incomplete in training.
    """

    def __init__(self, x: np.ndarray, batches: np.ndarray) -> None:
        names = [name for name in np.unique(batches) if name and np.sum(batches == name) >= LEAST_LESIONS]
        self._effects: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        if len(names) < 2:
            return
        groups = [x[batches == name] for name in names]
        self._kept = np.flatnonzero(np.max([np.ptp(group, axis=0) for group in groups], axis=0) > 0)
        if not len(self._kept):
            return
        groups = [group[:, self._kept] for group in groups]
        self._mean = np.vstack(groups).mean(axis=0)
        self._deviation = np.vstack([group - group.mean(axis=0) for group in groups]).std(axis=0)
        for name, group in zip(names, groups, strict=True):
            self._effects[name] = _batch_effect((group - self._mean) / self._deviation)

    def __call__(self, x: np.ndarray, batches: np.ndarray) -> np.ndarray:
        x = x.copy()
        for name, (shift, scale) in self._effects.items():
            cells = np.ix_(batches == name, self._kept)
            x[cells] = ((x[cells] - self._mean) / self._deviation - shift) / scale * self._deviation + self._mean
        return x


def _batch_effect(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's posterior shift and scale, with normal and inverse-gamma priors fitted by moments."""
    n, means, variances = len(z), z.mean(axis=0), z.var(axis=0, ddof=1)
    prior_mean, prior_variance = means.mean(), _spread(means)
    shape = 2 + variances.mean() ** 2 / _spread(variances)
    rate = variances.mean() * (shape - 1)
    shift, variance = means, variances
    for _ in range(ITERATIONS):
        shift = (n * prior_variance * means + variance * prior_mean) / (n * prior_variance + variance)
        squares = (n - 1) * variances + n * (means - shift) ** 2
        variance = np.maximum((rate + squares / 2) / (n / 2 + shape - 1), LEAST_SPREAD)
    return shift, np.sqrt(variance)


def _spread(values: np.ndarray) -> float:
    return max(values.var(ddof=1) if len(values) > 1 else 0, LEAST_SPREAD)
