"""One pass over a scan, which serves all of its regions and poolings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from lungops.embeddings.encoder import Encoder
from lungops.embeddings.pooling import pool_patches, squared_moments
from lungops.embeddings.regions import AxialScan, Stack
from lungops.embeddings.vectors import SliceVectors

SLICES_IN_MEMORY = 192


def encode_scan(
    encoder: Encoder,
    scan: AxialScan,
    bases: Mapping[str, Mapping[str, np.ndarray | None]],
    view: str = "slices",
    numbers: np.ndarray | None = None,
) -> dict[tuple[str, str], SliceVectors]:
    """Return the vectors of each region's slices under each patch pooling, as `pool_patches` does.

    Args:
        view: What the network sees: whole `slices`, or the only mask's `box`, or that box's `glcm3d` maps.
        numbers: The slices to encode; by default all that a region needs. The view `glcm3d` chooses its own.
    """
    found = defaultdict(list)
    for stack in _stacks(encoder, scan, view, scan.needed_slices() if numbers is None else numbers):
        for key, vectors in pool_patches(encoder, stack, bases).items():
            found[key].append(vectors)
    return {key: SliceVectors.join(parts) for key, parts in found.items()}


def scan_moments(encoder: Encoder, scan: AxialScan, view: str, numbers: np.ndarray) -> np.ndarray:
    """Return what these slices of the scan's only region add to the argument of `fit_basis`."""
    return np.sum([squared_moments(encoder, stack) for stack in _stacks(encoder, scan, view, numbers)], axis=0)


def _stacks(encoder: Encoder, scan: AxialScan, view: str, numbers: np.ndarray) -> Iterator[Stack]:
    settings = encoder.settings
    if view == "glcm3d":
        yield scan.glcm3d_box(encoder.grid, settings.margin_mm)
        return
    for start in range(0, len(numbers), SLICES_IN_MEMORY):
        some = numbers[start : start + SLICES_IN_MEMORY]
        if view == "box":
            yield scan.box(some, encoder.grid, settings.margin_mm)
        else:
            yield scan.whole_slices(some, encoder.grid, settings.min_overlap)
