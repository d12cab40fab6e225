"""Grey level co-occurrence features, for a whole lesion and for a window around each voxel.

Matrices are symmetric, and held as lists of pairs: `pairs[k]` is two ranks and `weights[k]` how often they occur in
either order. A pair may be listed many times, so that a window's pairs need no matrix.
"""

import math

import numpy as np

from lungops.radiomics.compiled import COUNT_LOGS, NO_LOGS, inlined, kernel, log_count
from lungops.radiomics.levels import Lattice, Levels
from lungops.radiomics.names import GLCM
from lungops.radiomics.spectrum import spectral_radius

MCC = GLCM.index("MCC")
MARGINAL_ENTROPY = len(GLCM)
"""One more value follows the named ones; the invariant descriptors need it."""
N_VALUES = len(GLCM) + 1


class Workspace:
    """What `add_features` needs besides the pairs. Its histograms are zero between calls."""

    def __init__(
        self, grey: np.ndarray, highest_level: int, most_pairs: int, weights: np.ndarray | None, *, mcc: bool
    ) -> None:
        n = len(grey)
        self.pairs, self.weights = np.empty((most_pairs, 2), np.uint16), np.empty(most_pairs)
        self.arguments = (
            grey.view(np.uintp),
            np.zeros((n, n)),
            np.zeros((2 * highest_level + 1, 3)),
            _closeness(highest_level),
            COUNT_LOGS if weights is None or (weights == 1).all() else NO_LOGS,
        )
        self.matrix = np.empty((n + 2, n) if mcc else (0, 0))


def direction_weights(lengths: np.ndarray | None) -> np.ndarray | None:
    """Return exp(-length²) of each direction, scaled so that the largest is 1."""
    return None if lengths is None else np.exp(lengths.min(initial=np.inf) ** 2 - lengths**2)


def glcm_features(levels: Levels, lattice: Lattice, weights: np.ndarray | None, *, mcc: bool) -> np.ndarray:
    """Return `names.GLCM`: averaged over the directions that have pairs, or of their sum under `weights`."""
    n = len(levels.grey)
    space = Workspace(levels.grey, int(levels.grey[-1]), n * (n + 1) // 2, weights, mcc=mcc)
    pairs, counts, arguments = space.pairs, space.weights, space.arguments
    values, matrices = np.zeros(N_VALUES), 0
    groups = [(lattice.offsets, weights)] if weights is not None else ((o, _ONE) for o in lattice.offsets[:, None])
    for offsets, group_weights in groups:
        if listed := _list_pairs(levels.ranks, lattice.sites, offsets, group_weights, n, pairs, counts):
            add_features(pairs, counts, listed, *arguments, values)
            values[MCC] += maximal_correlation(pairs, counts, listed, space.matrix) if mcc else 0
            matrices += 1
    values /= matrices or np.nan
    if n == 2:
        values[MCC] = 1  # Also where no two voxels are neighbours.
    return values


_ONE = np.ones(1)


@kernel
def _closeness(highest_level: int) -> np.ndarray:
    """Return, by difference of levels, the weights of Id, Idn, Idm, Idmn and InverseVariance."""
    table = np.empty((highest_level, 5))
    for difference in range(highest_level):
        share = difference / highest_level
        table[difference, 0] = 1 / (1 + difference)
        table[difference, 1] = 1 / (1 + share)
        table[difference, 2] = 1 / (1 + difference * difference)
        table[difference, 3] = 1 / (1 + share * share)
        table[difference, 4] = 1 / (difference * difference) if difference else 0.0
    return table


@kernel
def _list_pairs(
    ranks: np.ndarray,
    sites: np.ndarray,
    offsets: np.ndarray,
    offset_weights: np.ndarray,
    n: int,
    pairs: np.ndarray,
    weights: np.ndarray,
) -> int:
    cells = n * (n - 1) // 2
    for k in range(cells):
        weights[k] = 0.0
    for direction in range(offsets.size):
        offset, counts = offsets[direction], np.zeros((n, n), np.int32)
        for i in range(sites.size):
            site = sites[i]
            counts[ranks[site], ranks[site + offset]] += 1
        k = 0
        for a in range(1, n):
            for b in range(a, n):
                pairs[k, 0], pairs[k, 1] = a, b
                weights[k] += offset_weights[direction] * (counts[a, b] + counts[b, a] * (a != b))
                k += 1
    listed = 0
    for k in range(cells):
        pairs[listed, 0], pairs[listed, 1], weights[listed] = pairs[k, 0], pairs[k, 1], weights[k]
        listed += weights[k] > 0
    return listed


@inlined
def _cell(pairs: np.ndarray, k: int, grey: np.ndarray) -> tuple[int, int, int, int]:
    """Return a pair's ranks, lower first, and the sum and difference of its levels."""
    a, b = pairs[k, 0], pairs[k, 1]
    return a, b, grey[a] + grey[b], grey[b] - grey[a]


@kernel
def add_features(
    pairs: np.ndarray,
    weights: np.ndarray,
    listed: int,
    grey: np.ndarray,
    joint: np.ndarray,
    margins: np.ndarray,
    closeness: np.ndarray,
    logs: np.ndarray,
    values: np.ndarray,
) -> None:
    """Add one matrix's features, all but MCC, to `values`. Each pair has its lower rank first.

    The columns of `margins` count by rank, by sum of levels and by difference of levels.
    """
    total = sums = differences = 0.0
    origin = float(_cell(pairs, 0, grey)[2])  # Measured from here, a flat window has exactly no variance.
    for k in range(listed):
        a, b, level_sum, difference = _cell(pairs, k, grey)
        weight = weights[k]
        joint[a, b] += weight * (1 + (a == b))
        margins[a, 0] += weight
        margins[b, 0] += weight
        margins[level_sum, 1] += weight
        margins[difference, 2] += weight
        total += weight
        sums += weight * (np.intp(level_sum) - origin)
        differences += weight * np.intp(difference)
    share = 1 / total
    sum_mean, difference_mean = origin + sums / total, differences / total

    tendency = shade = prominence = difference_variance = energy = largest = 0.0
    joint_logs = marginal_logs = sum_logs = difference_logs = 0.0
    inverse = inverse_normalised = moment = moment_normalised = inverse_variance = 0.0
    for k in range(listed):
        a, b, level_sum, difference = _cell(pairs, k, grey)
        weight, count = weights[k], joint[a, b]
        centred, apart = np.intp(level_sum) - sum_mean, np.intp(difference) - difference_mean
        square = weight * centred * centred
        tendency, shade, prominence = tendency + square, shade + square * centred, prominence + square * centred**2
        difference_variance += weight * apart * apart
        energy, largest = energy + weight * count, max(largest, count)
        joint_logs += weight * log_count(count, logs)
        marginal_logs += weight * (log_count(margins[a, 0], logs) + log_count(margins[b, 0], logs))
        sum_logs += weight * log_count(margins[level_sum, 1], logs)
        difference_logs += weight * log_count(margins[difference, 2], logs)
        inverse += weight * closeness[difference, 0]
        inverse_normalised += weight * closeness[difference, 1]
        moment += weight * closeness[difference, 2]
        moment_normalised += weight * closeness[difference, 3]
        inverse_variance += weight * closeness[difference, 4]
    for k in range(listed):
        a, b, level_sum, difference = _cell(pairs, k, grey)
        joint[a, b] = margins[a, 0] = margins[b, 0] = margins[level_sum, 1] = margins[difference, 2] = 0.0

    tendency, difference_variance = tendency * share, difference_variance * share
    contrast = difference_variance + difference_mean * difference_mean
    variance, covariance = (tendency + contrast) / 4, (tendency - contrast) / 4
    log_total = log_count(total, logs)
    joint_entropy = _entropy(log_total + 1 - joint_logs * share)
    marginal_entropy = _entropy(log_total + 1 - marginal_logs * share / 2)
    information = _entropy(2 * marginal_entropy - joint_entropy)
    features = (
        sum_mean / 2, sum_mean, covariance + sum_mean * sum_mean / 4, variance,
        covariance / variance if variance else 1.0, tendency, shade * share, prominence * share,
        contrast, difference_mean, difference_variance,
        inverse * share, inverse_normalised * share, moment * share, moment_normalised * share,
        inverse_variance * share, energy * share * share / 2, largest * share / 2, joint_entropy,
        _entropy(log_total - sum_logs * share), _entropy(log_total - difference_logs * share),
        -information / marginal_entropy if marginal_entropy else 0.0, math.sqrt(1 - math.exp(-2 * information)),
        0.0, marginal_entropy,
    )  # fmt: skip
    for i in range(N_VALUES):
        values[i] += features[i]


@inlined
def _entropy(bits: float) -> float:
    """Remove the rounding noise around 0, which a square root or a ratio would blow up."""
    return bits if bits > 1e-13 else 0.0


@kernel
def maximal_correlation(pairs: np.ndarray, weights: np.ndarray, listed: int, matrix: np.ndarray) -> float:
    """Return MCC: the second largest singular value of p(i, j) / sqrt(p(i) p(j)), or 1 for an image of one level."""
    ranks = matrix.shape[1]
    if ranks == 2:
        return 1.0
    # The two spare rows hold each rank's margin, and its place among the ranks that occur.
    margin, place = ranks, ranks + 1
    for a in range(ranks):
        matrix[margin, a] = 0.0
    total, n = 0.0, 0
    for k in range(listed):
        matrix[margin, pairs[k, 0]] += weights[k]
        matrix[margin, pairs[k, 1]] += weights[k]
        total += 2 * weights[k]
    for a in range(ranks):
        if matrix[margin, a]:
            matrix[margin, n], matrix[place, a] = math.sqrt(matrix[margin, a]), n
            n += 1
    for i in range(n):
        for j in range(n):
            matrix[i, j] = 0.0
    for k in range(listed):
        matrix[np.uintp(matrix[place, pairs[k, 0]]), np.uintp(matrix[place, pairs[k, 1]])] += weights[k]
    for i in range(n):
        for j in range(i, n):
            roots = matrix[margin, i] * matrix[margin, j]
            # The second term removes the largest singular value, which is always 1.
            matrix[i, j] = matrix[j, i] = (matrix[i, j] + matrix[j, i]) / roots - roots / total
    return spectral_radius(matrix, n)
