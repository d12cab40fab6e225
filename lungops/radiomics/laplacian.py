"""The scale-normalised Laplacian of Gaussian, with the kernels and the rounding of ITK's recursive filter."""

import math
import warnings
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from lungops.radiomics.operators import Operator, along, convolution, repeat_edge
from lungops.radiomics.parameters import ImageSettings
from lungops.radiomics.patch import LeftOut, Patch

# Deriche's fits of a Gaussian and of its second derivative by two damped waves, with ITK's constants.
_RATES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_AMPLITUDES = np.array([[1.3530 - 1.8151j, -0.3531 - 0.0902j], [-1.3563 - 5.2318j, 0.3446 + 2.2355j]])
REACH_IN_SIGMAS = 28


def laplacians(patch: Patch, settings: ImageSettings) -> Iterator[np.ndarray | None]:
    """Yield an image for each sigma, or None where the image is too small for it, as PyRadiomics judges that."""
    axes = [2, 1, 0][: patch.dimensions]
    for sigma in settings.sigma:
        if all(patch.image.shape[axis] >= max(4, math.ceil(sigma / patch.spacing[axis]) + 1) for axis in axes):
            yield _laplacian(patch, sigma, axes)[patch.mask.voxels]
        else:
            warnings.warn(f"LoG with sigma {sigma} is left out: the image is too small for it.", LeftOut, stacklevel=2)
            yield None


def _laplacian(patch: Patch, sigma: float, axes: list[int]) -> np.ndarray:
    smooth: dict[int, Operator] = {}
    derive: dict[int, Operator] = {}
    for axis in axes:
        smooth[axis], derive[axis] = (
            convolution(patch.mask.box[axis], taps, patch.image.shape[axis], repeat_edge)
            for taps in _kernels(sigma / patch.spacing[axis])
        )
    samples = patch.image[tuple(smooth[axis].span if axis in axes else slice(None) for axis in range(3))]
    # A constant has no Laplacian. Without it, a flat image gives exactly 0 instead of noise.
    samples = np.subtract(samples, samples.flat[0], dtype=np.float64, order="C")
    total = np.zeros(patch.mask.voxels.shape, np.float32)
    for derived in axes:
        # ITK rounds to float32 after each pass, which decides the bin of a few voxels in a million.
        term = along(samples, derived, derive[derived].weights * sigma**2).astype(np.float32)
        for axis in axes:
            if axis != derived:
                term = along(term.astype(np.float64), axis, smooth[axis].weights).astype(np.float32)
        total += term * np.float64(1 / patch.spacing[derived] ** 2)
    return total


@lru_cache(maxsize=256)
def _kernels(sigma_voxels: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a Gaussian that keeps constants, and a second derivative that is 0 on them and exact on parabolas."""
    reach = math.ceil(REACH_IN_SIGMAS * sigma_voxels) + 1
    distance = np.abs(np.arange(-reach, reach + 1))
    gaussian, second = (_AMPLITUDES @ np.exp(np.outer(_RATES, distance / sigma_voxels))).real
    gaussian = gaussian / gaussian.sum()
    second = second - second.sum() * gaussian
    return gaussian, second / (second @ distance**2 / 2)
