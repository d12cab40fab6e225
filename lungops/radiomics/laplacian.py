"""The scale-normalised Laplacian of Gaussian, with the kernels and the rounding of ITK's recursive filter."""

import math
import warnings
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from lungops.radiomics.operators import Operator, along, recursion, repeating_edges
from lungops.radiomics.parameters import ImageSettings
from lungops.radiomics.patch import LeftOut, Patch

# Deriche's fits of a Gaussian and of its second derivative by two damped waves, with ITK's constants.
_RATES, _GAUSSIAN, _SECOND_DERIVATIVE = (
    np.append(waves, np.conj(waves))
    for waves in (
        [-1.3932 + 0.6681j, -1.3732 + 2.0787j],
        [1.3530 - 1.8151j, -0.3531 - 0.0902j],
        [-1.3563 - 5.2318j, 0.3446 + 2.2355j],
    )
)
REACH_IN_SIGMAS = 28


def laplacians(patch: Patch, settings: ImageSettings) -> Iterator[np.ndarray | None]:
    """Yield an image for each sigma, or None where the image is too small for it, as PyRadiomics judges that."""
    axes, sites = [2, 1, 0][: patch.dimensions], np.flatnonzero(patch.mask.voxels)
    for sigma in settings.sigma:
        if all(patch.image.shape[axis] >= max(4, math.ceil(sigma / patch.spacing[axis]) + 1) for axis in axes):
            yield _laplacian(patch, sigma, axes, sites)
        else:
            warnings.warn(f"LoG with sigma {sigma} is left out: the image is too small for it.", LeftOut, stacklevel=2)
            yield None


def _laplacian(patch: Patch, sigma: float, axes: list[int], sites: np.ndarray) -> np.ndarray:
    smooth: dict[int, Operator] = {}
    derive: dict[int, Operator] = {}
    for axis in axes:
        reach = math.ceil(REACH_IN_SIGMAS * sigma / patch.spacing[axis]) + 1
        smooth[axis], derive[axis] = (
            repeating_edges(patch.mask.box[axis], patch.image.shape[axis], reach, coefficients)
            for coefficients in _recursions(sigma, patch.spacing[axis])
        )
    samples = patch.image[tuple(smooth[axis].span if axis in axes else slice(None) for axis in range(3))]
    samples = samples.astype(np.float32 if samples.dtype == np.float32 else np.float64, order="C")
    total = np.zeros(len(sites), np.float32)
    if samples.min() == samples.max():
        return total  # A bin count would turn the rounding noise into texture.
    for derived in axes:
        # ITK rounds to float32 after each pass, which decides the bin of a few voxels in a million.
        term = along(samples, derived, derive[derived], np.float32)
        for axis in axes:
            term = term if axis == derived else along(term, axis, smooth[axis], np.float32)
        total += term.take(sites) * np.float64(1 / patch.spacing[derived] ** 2)
    return total


@lru_cache(maxsize=256)
def _recursions(sigma: float, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a Gaussian that keeps constants, and sigma² times a second derivative that is exact on parabolas."""
    poles = np.exp(_RATES * spacing / sigma)
    sums, second_moments = (1 + poles) / (1 - poles), 2 * poles * (1 + poles) / (1 - poles) ** 3
    gaussian = _GAUSSIAN / (_GAUSSIAN @ sums)
    second = _SECOND_DERIVATIVE - (_SECOND_DERIVATIVE @ sums) * gaussian
    return recursion(gaussian, poles), recursion(second * 2 * sigma**2 / (second @ second_moments), poles)
