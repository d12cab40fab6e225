"""The undecimated periodic wavelet transform."""

from collections.abc import Iterator

import numpy as np

from lungops.errors import LungopsError
from lungops.radiomics.compiled import kernel
from lungops.radiomics.parameters import ImageSettings
from lungops.radiomics.patch import Patch


def wavelet_bands(patch: Patch, settings: ImageSettings) -> Iterator[np.ndarray]:
    """Yield each level's detail bands, then the last approximation. A band's first letter is for x.

    As in PyRadiomics, an odd axis is extended by its first voxel, and further levels do not widen the filters.
    """
    import pywt

    if settings.flat_axis(patch.dimensions) == 3:
        raise LungopsError("force2Ddimension = 2 is not supported for wavelets of a 2D image, which has axes 0 and 1.")
    axes = [axis for axis in [2, 1, 0][: patch.dimensions] if axis != settings.flat_axis(patch.dimensions)]
    dtype = patch.image.dtype if patch.image.dtype.kind == "f" else np.float64
    bank = np.array(pywt.Wavelet(settings.wavelet).filter_bank[:2], dtype)
    before, after = bank.shape[1] // 2 - 1, bank.shape[1] // 2
    levels = settings.start_level + settings.level
    margins = [(before * levels, after * levels) if axis in axes else (0, 0) for axis in range(3)]
    smooth = patch.surroundings(margins, "even_wrap").astype(dtype, copy=False)
    for left in reversed(range(levels)):
        box = tuple(slice(before * left, -after * left or None) if axis in axes else slice(None) for axis in range(3))
        bands = _bands(smooth, axes, bank)
        smooth = next(bands)
        if left < settings.level:
            yield from (band[box][patch.mask.voxels] for band in bands)
    yield smooth[patch.mask.voxels]


def _bands(block: np.ndarray, axes: list[int], bank: np.ndarray) -> Iterator[np.ndarray]:
    if not axes:
        yield block
        return
    axis = axes[0]
    lines = block.reshape(int(np.prod(block.shape[:axis])), -1)
    shape = [size - (bank.shape[1] - 1) * (i == axis) for i, size in enumerate(block.shape)]
    for taps in bank:
        band = np.zeros(shape, block.dtype)
        _convolve(lines, taps, int(np.prod(block.shape[axis + 1 :])), band.reshape(len(lines), -1))
        yield from _bands(band, axes[1:], bank)


@kernel
def _convolve(lines: np.ndarray, taps: np.ndarray, stride: int, out: np.ndarray) -> None:
    """Sum in the image's precision and in PyWavelets' order, so that the result is the same to the last bit."""
    for row in range(len(lines)):
        target = out[row]
        for k in range(taps.size):
            source, tap = lines[row, (taps.size - 1 - k) * stride :], taps[k]
            for i in range(target.size):
                target[i] += tap * source[i]
