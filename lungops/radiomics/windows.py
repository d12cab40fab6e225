"""The co-occurrences inside a small window that slides over an image."""

from itertools import product

import numpy as np

from lungops.radiomics.compiled import kernel
from lungops.radiomics.glcm import MCC, N_VALUES, Workspace, add_features, maximal_correlation
from lungops.radiomics.levels import Lattice, Levels


class Windows:
    """GLCM features of the cube of `radius` around any voxel of a lattice whose border is at least that wide.

    They are averaged over the directions that have pairs in the window, or are those of the directions' sum under
    `weights`. A window with no pair gives NaN.
    """

    def __init__(
        self, levels: Levels, lattice: Lattice, radius: int, weights: np.ndarray | None, n_levels: int, *, mcc: bool
    ) -> None:
        reach = np.minimum(lattice.border, radius)
        window = np.array(list(product(*(range(-most, most + 1) for most in reach))))
        direction, start = np.nonzero((np.abs(window + lattice.steps[:, None]) <= reach).all(axis=2))
        first = lattice.flat_offsets(window[start])
        self._offsets = np.column_stack([first, first + lattice.offsets[direction]])
        self._weights = np.ones(len(first)) if weights is None else weights[direction]
        self._ends = np.cumsum(np.bincount(direction)) if weights is None else np.array([len(first)])
        self._space = Workspace(levels.grey, n_levels, len(first), weights, mcc=mcc)
        self._ranks = levels.ranks

    def features(self, centres: np.ndarray) -> np.ndarray:
        """Return `names.GLCM` and the marginal entropy at flat indices, as [feature, centre]."""
        space = self._space
        scratch = (space.pairs, space.weights, *space.arguments, space.matrix)
        return _slide(self._ranks, centres, self._offsets, self._weights, self._ends, *scratch).T


@kernel
def _slide(
    ranks: np.ndarray,
    centres: np.ndarray,
    offsets: np.ndarray,
    pair_weights: np.ndarray,
    ends: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    grey: np.ndarray,
    joint: np.ndarray,
    margins: np.ndarray,
    closeness: np.ndarray,
    logs: np.ndarray,
    matrix: np.ndarray,
) -> np.ndarray:
    features, values = np.empty((centres.size, N_VALUES)), np.zeros(N_VALUES)
    for i in range(centres.size):
        centre, matrices, start = centres[i], 0, np.uintp(0)
        for group in range(ends.size):
            end, listed = np.uintp(ends[group]), np.uintp(0)
            for k in range(start, end):
                a, b = ranks[centre + offsets[k, 0]], ranks[centre + offsets[k, 1]]
                pairs[listed, 0], pairs[listed, 1], weights[listed] = min(a, b), max(a, b), pair_weights[k]
                listed += np.uintp((min(a, b) > 0) & (pair_weights[k] > 0))
            start = end
            if listed:
                add_features(pairs, weights, np.intp(listed), grey, joint, margins, closeness, logs, values)
                if matrix.size:
                    values[MCC] += maximal_correlation(pairs, weights, np.intp(listed), matrix)
                matrices += 1
        for f in range(N_VALUES):
            features[i, f], values[f] = values[f] / matrices, 0.0
    return features
