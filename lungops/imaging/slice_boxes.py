"""Outlines as boxes, for cohorts that are compared with one that only has boxes."""

import numpy as np

from lungops.volume import Mask


def slice_boxes(mask: Mask) -> Mask:
    """Return the mask with its bounding rectangle filled on each axial slice. An empty slice stays empty."""
    return Mask(_span(mask.voxels, 1, 2) & _span(mask.voxels, 2, 1), mask.corner)


def _span(voxels: np.ndarray, along: int, across: int) -> np.ndarray:
    """On each slice, true from the first used line to the last."""
    used = voxels.any(axis=across, keepdims=True)
    return np.logical_or.accumulate(used, along) & np.flip(np.logical_or.accumulate(np.flip(used, along), along), along)
