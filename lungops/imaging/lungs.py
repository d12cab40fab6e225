"""Finding the lungs where a cohort has no outline of them."""

from functools import cache
from typing import Any

import numpy as np

from lungops.errors import Outage
from lungops.volume import Mask, Volume

LUNG_BELOW_HU = -400
WORKING_MM = 2.5
SMALLEST_CHEST_MM = 150
"""A narrower image is a crop, in which all air is taken to be lung."""
SMALLEST_LUNG_SHARE = 0.1
"""Of the largest air space in the body; smaller ones are bowel gas and the table."""
IN_PLANE = np.array([np.zeros((3, 3)), [[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.zeros((3, 3))], bool)


def segment_lungs(volume: Volume) -> Mask:
    """Threshold the air inside the body, and fill the vessels and nodules that it encloses.

    The large airways are included, and a tumour on the chest wall is not. The mask is empty if there is no lung.
    """
    from scipy import ndimage

    is_crop = min(np.multiply(volume.hu.shape[1:], volume.spacing[1::-1])) < SMALLEST_CHEST_MM
    strides = [1 if is_crop else max(1, round(WORKING_MM / spacing)) for spacing in volume.spacing[::-1]]
    air = volume.hu[tuple(slice(min(s, n) // 2, None, s) for s, n in zip(strides, volume.hu.shape, strict=True))]
    air = air < LUNG_BELOW_HU
    if not is_crop:
        spaces, _ = ndimage.label(air & ~_reaching_corners(air))
        sizes = np.bincount(spaces[spaces > 0], minlength=1)
        air = (sizes > SMALLEST_LUNG_SHARE * sizes.max())[spaces]
    coarse = Mask.around(air)
    if not coarse.voxels.size:
        return coarse
    filled = ~_reaching_corners(np.pad(~coarse.voxels, ((0, 0), (1, 1), (1, 1)), constant_values=True))[:, 1:-1, 1:-1]
    for axis in (2, 1, 0):
        filled = filled.repeat(strides[axis], axis)
    z, y, x = np.multiply(coarse.corner, strides).tolist()
    depth, height, width = volume.hu.shape
    return Mask(filled[: depth - z, : height - y, : width - x], (z, y, x))


def _reaching_corners(space: np.ndarray) -> np.ndarray:
    """The part of `space` that is connected, within its slice, to a corner or to the front or back edge.

    The sides do not count, since a tight field of view cuts through the lungs there.
    """
    from scipy import ndimage

    parts, count = ndimage.label(space, IN_PLANE)
    is_outside = np.zeros(count + 1, bool)
    is_outside[parts[:, [0, -1]]] = True
    is_outside[0] = False
    return is_outside[parts]


def segment_with_lungmask(volume: Volume) -> Mask:
    """Run the R231 network of the package lungmask, which downloads its weights on first use."""
    return Mask.around(_lungmask().apply(np.array(volume.hu)) > 0)


@cache
def _lungmask() -> Any:
    try:
        from lungmask import LMInferer

        return LMInferer(tqdm_disable=True)
    except (ImportError, OSError) as error:
        raise Outage(
            f"lungmask or its weights could not be loaded ({error}). Install it where it can download them, "
            'or set lung_method = "threshold" for the cohort.'
        ) from None
