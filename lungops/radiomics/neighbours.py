"""How each voxel compares with its neighbours: dependence counts, and grey tone differences (NGTDM)."""

import numpy as np

from lungops.radiomics.compiled import kernel

BLOCK = 2048


@kernel
def compare_neighbours(
    ranks: np.ndarray, grey: np.ndarray, sites: np.ndarray, offsets: np.ndarray, tolerance: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return voxel counts by [dependent neighbours, rank], and each rank's summed difference from its neighbours.

    Neighbours are summed for whole blocks of the lattice, inside the lesion or not, because that vectorises.
    """
    levels = np.empty(ranks.size, np.int32)
    for i in range(ranks.size):
        levels[i] = grey[ranks[i]]
    dependences, differences = np.zeros((2 * offsets.size + 1, grey.size)), np.zeros(grey.size)
    present, dependent, summed = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32)
    limit, i = np.int32(tolerance), 0
    while i < sites.size:
        start = np.intp(sites[i])
        size = min(BLOCK, np.intp(sites[-1]) + 1 - start)
        for j in range(size):
            present[j] = dependent[j] = summed[j] = 0
        own = levels[start:]
        for k in range(offsets.size):
            before, after = levels[start - np.intp(offsets[k]) :], levels[start + np.intp(offsets[k]) :]
            for j in range(size):
                a, b = before[j], after[j]
                near_a = (a > 0) & (abs(np.int32(a - own[j])) <= limit)
                near_b = (b > 0) & (abs(np.int32(b - own[j])) <= limit)
                present[j] += np.int32(a > 0) + np.int32(b > 0)
                dependent[j] += np.int32(near_a) + np.int32(near_b)
                summed[j] += a + b
        while i < sites.size and np.intp(sites[i]) < start + size:
            place, rank = sites[i] - np.uintp(start), ranks[sites[i]]
            dependences[np.uintp(dependent[place]), rank] += 1
            if present[place]:
                differences[rank] += abs(own[place] - summed[place] / present[place])
            i += 1
    return dependences, differences


@kernel
def ngtdm_features(differences: np.ndarray, grey: np.ndarray, counts: np.ndarray) -> tuple[float, ...]:
    """Return `names.NGTDM`."""
    n, voxels, total, weighted = grey.size - 1, 0, 0.0, 0.0
    for a in range(1, n + 1):
        voxels, total, weighted = voxels + counts[a], total + differences[a], weighted + counts[a] * differences[a]
    contrast = imbalance = complexity = strength = 0.0
    for a in range(1, n + 1):
        for b in range(1, a):
            apart, both = float(grey[a] - grey[b]), float(counts[a] + counts[b])
            contrast += 2 * apart * apart * counts[a] * counts[b]
            imbalance += 2 * abs(grey[a] * counts[a] - grey[b] * counts[b])
            complexity += 2 * apart * (counts[a] * differences[a] + counts[b] * differences[b]) / both
            strength += 2 * apart * apart * both
    return (
        voxels / weighted if weighted else 1e6,
        contrast / voxels / voxels * total / voxels / (n * (n - 1)) if n > 1 else 0.0,
        weighted / imbalance if imbalance else 0.0,
        complexity / voxels,
        strength / voxels / total if total else 0.0,
    )
