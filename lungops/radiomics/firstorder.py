"""Statistics of a lesion's intensities."""

import math

import numpy as np

from lungops.radiomics.compiled import kernel, reassociating_kernel

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)


def first_order(
    values: np.ndarray, lowest: float, highest: float, counts: np.ndarray, shift: float, voxel_mm3: float
) -> tuple[float, ...]:
    """Return `names.FIRST_ORDER` from float64 intensities, their extremes and the voxel count of each grey level."""
    p10, p25, median, p75, p90 = _quantiles(values, lowest, highest)
    mean, deviation = _mean_and_deviation(values, lowest, highest)
    energy, variance, third, fourth = _moments(values, mean, shift)
    entropy, uniformity = _histogram_features(counts, values.size)
    return (
        energy, energy * voxel_mm3, math.sqrt(energy / values.size), entropy, uniformity, lowest, highest,
        highest - lowest, p10, p90, median, p75 - p25, mean, deviation, _mean_and_deviation(values, p10, p90)[1],
        variance, math.sqrt(variance), third / (variance**1.5 or 1), fourth / (variance**2 or 1),
    )  # fmt: skip


def _quantiles(values: np.ndarray, lowest: float, highest: float) -> list[float]:
    """Interpolate as NumPy does, but sort only the values near the quantiles."""
    places = [(values.size - 1) * share for share in QUANTILES]
    orders = np.array([int(place) for place in places])
    near = _near_orders(values, lowest, highest, orders)
    near.sort()
    ends = zip(near[orders].tolist(), near[orders + 1].tolist(), (place % 1 for place in places), strict=True)
    return [low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part) for low, high, part in ends]


@kernel
def _near_orders(values: np.ndarray, lowest: float, highest: float, orders: np.ndarray) -> np.ndarray:
    """Return a few values, and change the rising `orders` so that, sorted, they hold each and its successor."""
    last = min(values.size // 4, 4095)
    scale = min(last / (highest - lowest), 1e300) if highest > lowest else 0.0
    counts, wanted = np.zeros(last + 2, np.int64), np.zeros(last + 2, np.uint8)
    for i in range(values.size):
        counts[np.uintp(np.intp((values[i] - lowest) * scale))] += 1
    seen = kept = k = 0
    for bucket in range(last + 2):
        wanted[bucket] = k > 0 and kept == orders[k - 1] + 1
        while k < orders.size and orders[k] < seen + counts[bucket]:
            orders[k] += kept - seen
            wanted[bucket], k = 1, k + 1
        seen, kept = seen + counts[bucket], kept + counts[bucket] * wanted[bucket]
    near, n = np.empty(kept + 1), np.uintp(0)
    for i in range(values.size):
        near[n] = values[i]
        n += wanted[np.uintp(np.intp((values[i] - lowest) * scale))]
    return near[:kept]


@reassociating_kernel
def _mean_and_deviation(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Return the mean and the mean absolute deviation of the values from `low` to `high`."""
    n = total = deviation = 0.0
    for i in range(values.size):
        counts = (low <= values[i]) & (values[i] <= high)
        n += 1.0 if counts else 0.0
        total += values[i] - low if counts else 0.0  # Measured from `low`, equal values have exactly their own mean.
    mean = low + total / n
    for i in range(values.size):
        deviation += abs(values[i] - mean) if (low <= values[i]) & (values[i] <= high) else 0.0
    return mean, deviation / n


@reassociating_kernel
def _moments(values: np.ndarray, mean: float, shift: float) -> tuple[float, ...]:
    """Return the energy, and the second to fourth central moments."""
    energy = second = third = fourth = 0.0
    for i in range(values.size):
        centred = values[i] - mean
        square = centred * centred
        energy += (values[i] + shift) * (values[i] + shift)
        second, third, fourth = second + square, third + square * centred, fourth + square * square
    return energy, second / values.size, third / values.size, fourth / values.size


@kernel
def _histogram_features(counts: np.ndarray, total: int) -> tuple[float, float]:
    entropy = uniformity = 0.0
    for rank in range(1, counts.size):
        share = counts[rank] / total
        entropy, uniformity = entropy - share * math.log2(share), uniformity + share * share
    return entropy, uniformity
