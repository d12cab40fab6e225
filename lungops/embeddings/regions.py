"""Which slices go through an encoder, and which of their patches belong to each region."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lungops.volume import Mask, Volume


@dataclass(frozen=True)
class Stack:
    """The images of one pass through an encoder.

    Attributes:
        images: [slice, map, y, x], in HU if `is_hu`, else in [0, 1].
        numbers: Each slice's place, counted from the feet.
        patches: For each region, booleans [slice, patch]. A slice outside the region has none set.
    """

    images: np.ndarray
    numbers: np.ndarray
    patches: dict[str, np.ndarray]
    is_hu: bool = True


@dataclass(frozen=True)
class AxialScan:
    """A volume whose axes are those of LPS, as ingest stores it, and its regions.

    Attributes:
        masks: By region; None is the whole scan.
    """

    volume: Volume
    masks: Mapping[str, Mask | None]

    def needed_slices(self) -> np.ndarray:
        """Return the numbers of the slices that hold any region."""
        every = np.arange(len(self.volume.hu))
        return np.unique(np.concatenate([_slices_of(mask) if mask else every for mask in self.masks.values()]))

    def whole_slices(self, numbers: np.ndarray, grid: int, min_overlap: float) -> Stack:
        """Return these slices uncut, with each region's patches on a grid that is stretched over the slice."""
        patches = {
            region: _covered_patches(mask, numbers, self.volume.hu.shape, grid, min_overlap)
            if mask
            else np.ones((len(numbers), grid**2), bool)
            for region, mask in self.masks.items()
        }
        return Stack(self.volume.hu[numbers, None], numbers, patches)

    def box(self, numbers: np.ndarray, grid: int, margin_mm: int) -> Stack:
        """Return these slices cut to the only mask's box and an in-plane margin, with all their patches."""
        margins = [math.ceil(margin_mm / step - 1e-6) for step in self.volume.spacing[1::-1]]
        sides = zip(self._only_mask.box[1:], margins, strict=True)
        rows, columns = (slice(max(0, side.start - margin), side.stop + margin) for side, margin in sides)
        return self._unmasked(self.volume.hu[numbers, rows, columns][:, None], numbers, grid, is_hu=True)

    def glcm3d_box(self, grid: int, margin_mm: int) -> Stack:
        """Return the texture maps of the box, on no more of their 1 mm slices than the scan has in the lesion."""
        from lungops.radiomics.maps import glcm3d_maps

        maps, inside = glcm3d_maps(self.volume, self._only_mask, margin_mm)
        numbers = spread(_slices_of(Mask(inside)), len(self.needed_slices()))
        return self._unmasked(maps[:, numbers].swapaxes(0, 1), numbers, grid, is_hu=False)

    @property
    def _only_mask(self) -> Mask:
        [mask] = filter(None, self.masks.values())
        return mask

    def _unmasked(self, images: np.ndarray, numbers: np.ndarray, grid: int, *, is_hu: bool) -> Stack:
        return Stack(images, numbers, dict.fromkeys(self.masks, np.ones((len(numbers), grid**2), bool)), is_hu)


def spread(numbers: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of the numbers: the middle ones of equal runs."""
    count = min(count, len(numbers))
    return numbers[(2 * np.arange(count) + 1) * len(numbers) // (2 * count)]


def _slices_of(mask: Mask) -> np.ndarray:
    return mask.corner[0] + np.flatnonzero(mask.voxels.any(axis=(1, 2)))


def _covered_patches(
    mask: Mask, numbers: np.ndarray, shape: tuple[int, ...], grid: int, min_overlap: float
) -> np.ndarray:
    """Return [slice, patch]: those covered by `min_overlap`, or on a slice without one, the best covered."""
    depth, rows, columns = mask.box
    held = (depth.start <= numbers) & (numbers < depth.stop)
    voxels = mask.voxels[numbers[held] - depth.start].astype(np.float32)
    areas = np.zeros((len(numbers), grid**2), np.float32)
    covered = _overlaps(shape[1], grid)[:, rows] @ voxels @ _overlaps(shape[2], grid)[:, columns].T
    areas[held] = covered.reshape(-1, grid**2)
    patches = areas / np.float64(shape[1] * shape[2]) >= min_overlap
    patches[np.arange(len(numbers)), areas.argmax(axis=1)] = areas.any(axis=1)
    return patches


def _overlaps(n_pixels: int, grid: int) -> np.ndarray:
    """Return the length [patch, pixel] that each pair shares, on an axis of n_pixels * grid units.

    These are whole numbers, so areas are exact and ties are never decided by rounding.
    """
    patch, pixel = np.arange(grid)[:, None] * n_pixels, np.arange(n_pixels) * grid
    return (np.minimum(patch + n_pixels, pixel + grid) - np.maximum(patch, pixel)).clip(min=0).astype(np.float32)
