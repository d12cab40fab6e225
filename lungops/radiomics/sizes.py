"""Matrices of grey level by size: run lengths (GLRLM), zones (GLSZM) and dependences (GLDM)."""

import math

import numpy as np

from lungops.radiomics.compiled import COUNT_LOGS, NO_LOGS, kernel, log_count
from lungops.radiomics.levels import Lattice, Levels
from lungops.radiomics.names import GLRLM


def glrlm_features(levels: Levels, lattice: Lattice, weights: np.ndarray | None) -> np.ndarray:
    """Return `names.GLRLM`: averaged over directions, or of their sum under `weights`.

    A direction drops out if no line along it meets two voxels of the lesion.
    """
    runs = np.zeros((len(lattice.adjacent_steps), max(lattice.voxels.shape) + 1, len(levels.grey)), np.int32)
    longest = _count_runs(levels.ranks, lattice.sites, lattice.adjacent_offsets, runs)
    used = _lines_meet_twice(lattice.voxels, lattice.adjacent_steps)
    matrices = runs[used, :longest].astype(np.float64)
    if weights is None:
        return size_features(matrices, np.arange(1, longest + 1), levels.grey, COUNT_LOGS)
    merged = np.tensordot(weights[used], matrices, 1)[None]
    return size_features(merged, np.arange(1, longest + 1), levels.grey, NO_LOGS)


def glszm_features(levels: Levels, lattice: Lattice) -> np.ndarray:
    matrix, sizes = _count_zones(levels.ranks.copy(), lattice.sites, lattice.adjacent_offsets, len(levels.grey))
    return size_features(matrix, sizes, levels.grey, COUNT_LOGS)


def gldm_features(dependences: np.ndarray, levels: Levels) -> np.ndarray:
    """Return `names.GLDM` from the voxel counts by number of dependent neighbours and by rank."""
    return size_features(dependences[None], np.arange(1, len(dependences) + 1), levels.grey, COUNT_LOGS)


N_VALUES = len(GLRLM)


@kernel
def size_features(matrices: np.ndarray, sizes: np.ndarray, grey: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Return the sixteen shared formulas, averaged over matrices that are indexed [matrix, size, rank]."""
    values = np.zeros(N_VALUES)
    by_rank, by_size = np.zeros(grey.size), np.zeros(sizes.size)
    for m in range(len(matrices)):
        small_low = small_high = large_low = large_high = count_logs = 0.0
        for a in range(grey.size):
            by_rank[a] = 0.0
        for s in range(sizes.size):
            count = low = high = 0.0
            for a in range(1, grey.size):
                cell = matrices[m, s, a]
                if cell:
                    by_rank[a] += cell
                    count, low, high = count + cell, low + cell / grey[a] ** 2, high + cell * grey[a] ** 2
                    count_logs += cell * log_count(cell, logs)
            square, by_size[s] = float(sizes[s] ** 2), count
            small_low, small_high = small_low + low / square, small_high + high / square
            large_low, large_high = large_low + low * square, large_high + high * square
        total, size_mean, small, large, size_unevenness, size_variance = _margin_features(by_size, sizes)
        _, _, low, high, grey_unevenness, grey_variance = _margin_features(by_rank, grey)
        features = (
            small, large, low, high, small_low / total, small_high / total, large_low / total, large_high / total,
            grey_unevenness, grey_unevenness / total, size_unevenness, size_unevenness / total,
            grey_variance, size_variance, max(math.log2(total) - count_logs / total, 0.0), 1 / size_mean,
        )  # fmt: skip
        for i in range(N_VALUES):
            values[i] += features[i]
    for i in range(N_VALUES):
        values[i] /= len(matrices)
    return values


@kernel
def _margin_features(counts: np.ndarray, at: np.ndarray) -> tuple[float, ...]:
    """Return the total, the means of x, 1/x² and x², the non-uniformity and the variance of a histogram."""
    total = linear = inverse = square = unevenness = spread = 0.0
    for i in range(counts.size):
        if counts[i]:
            total, linear = total + counts[i], linear + counts[i] * at[i]
            inverse, square = inverse + counts[i] / at[i] ** 2, square + counts[i] * at[i] ** 2
            unevenness += counts[i] ** 2
    for i in range(counts.size):
        spread += counts[i] * (at[i] - linear / total) ** 2
    return total, linear / total, inverse / total, square / total, unevenness / total, spread / total


@kernel
def _count_runs(ranks: np.ndarray, sites: np.ndarray, offsets: np.ndarray, runs: np.ndarray) -> int:
    """Fill `runs[direction, length - 1, rank]` and return the longest length.

    Counting each voxel by its place in its run gives the runs of at least each length, and needs no branch.
    """
    place = np.zeros(ranks.size, np.uint16)
    longest = 1
    for direction in range(offsets.size):
        offset, counts = offsets[direction], runs[direction]
        for i in range(sites.size):
            site = sites[i]
            rank = ranks[site]
            own = np.uint16((place[site - offset] + 1) * (ranks[site - offset] == rank))
            place[site] = own
            counts[own, rank] += 1
        for length in range(1, len(counts)):
            longer = 0
            for a in range(counts.shape[1]):
                counts[length - 1, a] -= counts[length, a]
                longer += counts[length, a]
            if not longer:
                break
            longest = max(longest, length + 1)
    return longest


@kernel
def _lines_meet_twice(voxels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    depth, height, width = voxels.shape
    met = np.zeros(len(steps), np.bool_)
    for direction in range(len(steps)):
        dz, dy, dx = steps[direction, 0], steps[direction, 1], steps[direction, 2]
        # Starting in the middle finds two voxels at once in all but the thinnest lesions.
        for i in range(voxels.size):
            row, x = divmod((i + (depth // 2 * height + height // 2) * width) % voxels.size, width)
            z, y = divmod(row, height)
            if voxels[z, y, x]:
                z, y, x = z + dz, y + dy, x + dx
                while 0 <= z < depth and 0 <= y < height and 0 <= x < width and not met[direction]:
                    met[direction] = voxels[z, y, x]
                    z, y, x = z + dz, y + dy, x + dx
                if met[direction]:
                    break
    return met


@kernel
def _count_zones(ranks: np.ndarray, sites: np.ndarray, offsets: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return zone counts indexed [0, size, rank], and the sizes that occur. `ranks` is erased."""
    # Distinct sizes add up to at most the number of voxels.
    most_sizes = int(math.sqrt(2 * sites.size)) + 1
    matrix, sizes = np.zeros((1, most_sizes, n)), np.zeros(most_sizes, np.int64)
    row_of, rows = np.zeros(sites.size + 1, np.uint16), 0
    queue = np.empty(sites.size + 1, np.uintp)
    for i in range(sites.size):
        rank = ranks[sites[i]]
        if not rank:
            continue
        queue[0], ranks[sites[i]] = sites[i], 0
        done, size = np.uintp(0), np.uintp(1)
        while done < size:
            site = queue[done]
            done += np.uintp(1)
            for k in range(offsets.size):
                for neighbour in (site - offsets[k], site + offsets[k]):
                    if ranks[neighbour] == rank:
                        queue[size], ranks[neighbour] = neighbour, 0
                        size += np.uintp(1)
        if not row_of[size]:
            sizes[rows] = size
            rows += 1
            row_of[size] = rows
        matrix[0, row_of[size] - 1, rank] += 1
    return matrix, sizes[:rows]
