"""How each voxel compares with its neighbours: dependence counts, and grey tone differences (NGTDM)."""

import numpy as np

from lungops.radiomics.compiled import kernel
from lungops.radiomics.levels import Lattice, Levels

BLOCK = 2048


def compare_neighbours(levels: Levels, lattice: Lattice, tolerance: int) -> tuple[np.ndarray, np.ndarray]:
    """Return voxel counts by [dependent neighbours, rank], and each rank's summed difference from its neighbours."""
    highest = int(levels.grey[-1])
    dtype = np.uint16 if 2 * highest * max(len(lattice.offsets), 1) < 2**16 else np.uint32
    has_gaps = highest != len(levels.grey) - 1
    grey = levels.grey.astype(dtype).take(levels.ranks) if has_gaps else levels.ranks.astype(dtype, copy=False)
    return _compare(grey, levels.ranks, len(levels.grey), lattice.sites, lattice.offsets, min(tolerance, highest))


@kernel
def _compare(
    grey: np.ndarray, ranks: np.ndarray, n: int, sites: np.ndarray, offsets: np.ndarray, tolerance: int
) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours are summed for whole blocks of the lattice, inside the lesion or not, because that vectorises."""
    dependences, differences = np.zeros((2 * offsets.size + 1, n)), np.zeros(n)
    present, dependent, summed = np.empty(BLOCK, grey.dtype), np.empty(BLOCK, grey.dtype), np.empty(BLOCK, grey.dtype)
    low, high = np.empty(BLOCK, grey.dtype), np.empty(BLOCK, grey.dtype)
    i = 0
    while i < sites.size:
        start = np.intp(sites[i])
        size = min(BLOCK, int(np.intp(sites[-1]) + 1 - start))
        own = grey[start:]
        for j in range(size):
            present[j] = dependent[j] = summed[j] = 0
            low[j], high[j] = max(np.intp(own[j]) - tolerance, 1), own[j] + tolerance
        for k in range(offsets.size):
            before, after = grey[start - np.intp(offsets[k]) :], grey[start + np.intp(offsets[k]) :]
            for j in range(size):
                a, b = before[j], after[j]
                present[j] += (a > 0) + (b > 0)
                dependent[j] += ((a >= low[j]) & (a <= high[j])) + ((b >= low[j]) & (b <= high[j]))
                summed[j] += a + b
        while i < sites.size and np.intp(sites[i]) < start + size:
            place, rank = sites[i] - np.uintp(start), ranks[sites[i]]
            dependences[dependent[place], rank] += 1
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
