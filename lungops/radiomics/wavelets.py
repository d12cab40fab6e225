"""The undecimated periodic wavelet transform, by PyWavelets on as little of the image as gives the same values."""

from collections.abc import Iterator

import numpy as np

from lungops.errors import LungopsError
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
    wavelet, levels = pywt.Wavelet(settings.wavelet), settings.start_level + settings.level
    patch = _within_reach(patch, [wavelet.dec_len // 2 * levels * (axis in axes) for axis in range(3)])
    smooth = np.pad(patch.image, [(0, size % 2 * (i in axes)) for i, size in enumerate(patch.image.shape)], "wrap")
    for level in range(levels):
        smooth, *details = (band for _, band in sorted(pywt.swtn(smooth, wavelet, 1, axes=axes)[0].items()))
        if level >= settings.start_level:
            yield from map(patch.inside, details)
    yield patch.inside(smooth)


def _within_reach(patch: Patch, reaches: list[int]) -> Patch:
    """Cut each axis to the lesion and the filter's reach, unless that wraps around the image."""
    box = []
    for side, reach, size in zip(patch.mask.box, reaches, patch.image.shape, strict=True):
        wraps = side.start < reach or side.stop + reach > size
        box.append(slice(0, size) if wraps else slice(side.start - reach, side.stop + reach))
    return patch.cropped(tuple(box))
