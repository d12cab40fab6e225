"""Statistics of a lesion's intensities."""

import math

import numpy as np

from lungops.radiomics.compiled import kernel


@kernel
def first_order(ordered: np.ndarray, counts: np.ndarray, shift: float, voxel_mm3: float) -> tuple[float, ...]:
    """Return `names.FIRST_ORDER` from the sorted intensities and the voxel count of each grey level."""
    n, lowest, highest = ordered.size, ordered[0], ordered[-1]
    mean, deviation = _mean_and_deviation(ordered, lowest, highest)
    energy = m2 = m3 = m4 = 0.0
    for i in range(n):
        centred = ordered[i] - mean
        square = centred * centred
        energy += (ordered[i] + shift) * (ordered[i] + shift)
        m2, m3, m4 = m2 + square, m3 + square * centred, m4 + square * square
    variance = m2 / n
    skewness = m3 / n / (variance * math.sqrt(variance)) if variance else 0.0
    kurtosis = m4 / n / (variance * variance) if variance else 0.0
    entropy = uniformity = 0.0
    for rank in range(1, counts.size):
        share = counts[rank] / n
        entropy -= share * math.log2(share)
        uniformity += share * share
    p10, p90 = _quantile(ordered, 0.1), _quantile(ordered, 0.9)
    return (
        energy, energy * voxel_mm3, math.sqrt(energy / n), entropy, uniformity, lowest, highest, highest - lowest,
        p10, p90, _quantile(ordered, 0.5), _quantile(ordered, 0.75) - _quantile(ordered, 0.25), mean, deviation,
        _mean_and_deviation(ordered, p10, p90)[1], variance, math.sqrt(variance), skewness, kurtosis,
    )  # fmt: skip


@kernel
def _quantile(ordered: np.ndarray, share: float) -> float:
    place = (ordered.size - 1) * share
    below = int(place)
    lower, upper, part = ordered[below], ordered[min(below + 1, ordered.size - 1)], place - below
    return lower + (upper - lower) * part if part < 0.5 else upper - (upper - lower) * (1 - part)


@kernel
def _mean_and_deviation(ordered: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Return the mean and the mean absolute deviation of the values from `low` to `high`."""
    n, total, deviation = 0, 0.0, 0.0
    for i in range(ordered.size):
        if low <= ordered[i] <= high:
            n += 1
            total += ordered[i] - low  # Measured from `low`, equal values have exactly their own mean.
    mean = low + total / n
    for i in range(ordered.size):
        if low <= ordered[i] <= high:
            deviation += abs(ordered[i] - mean)
    return mean, deviation / n
