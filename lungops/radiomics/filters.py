"""PyRadiomics' image types. Each sees the patch's whole image and is computed only on the lesion's box."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from lungops.radiomics.laplacian import laplacians
from lungops.radiomics.parameters import ImageSettings, image_names
from lungops.radiomics.patch import Patch
from lungops.radiomics.patterns import planar_patterns, spherical_patterns
from lungops.radiomics.wavelets import wavelet_bands


def derived_images(image_type: str, patch: Patch, settings: ImageSettings) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each derived image's name, and its values at the lesion's voxels."""
    names = image_names(image_type, settings, patch.dimensions)
    for name, values in zip(names, FILTERS[image_type](patch, settings), strict=True):
        if values is not None:
            yield name, values


def _original(patch: Patch, _: ImageSettings) -> list[np.ndarray]:
    return [patch.inside(patch.image)]


def _pointwise(formula: Callable[[np.ndarray, float], np.ndarray]) -> Callable[..., list[np.ndarray]]:
    """Make a filter from a formula of the intensities and the image's largest magnitude."""

    def apply(patch: Patch, _: ImageSettings) -> list[np.ndarray]:
        values = patch.inside(patch.image).astype(np.float64)
        largest = max(float(patch.image.max()), -float(patch.image.min()))
        return [formula(values, largest) if largest else values]

    return apply


def _gradient(patch: Patch, settings: ImageSettings) -> list[np.ndarray]:
    """Return the magnitude of the central differences, with the border voxels repeated."""
    block = patch.surroundings([(1, 1)] * 3, "edge").astype(np.float64)
    squares = np.zeros(np.count_nonzero(patch.mask.voxels))
    for axis in (2, 1, 0):
        before, after = (tuple(s if i == axis else slice(1, -1) for i in range(3)) for s in (slice(-2), slice(2, None)))
        step = patch.spacing[axis] if settings.gradientUseSpacing else 1
        squares += ((block[after] - block[before])[patch.mask.voxels] * (0.5 / step)) ** 2
    return [np.sqrt(squares).astype(np.float32)]


FILTERS: dict[str, Callable[[Patch, ImageSettings], Iterable[np.ndarray | None]]] = {
    "Original": _original,
    "Square": _pointwise(lambda x, top: (1 / np.sqrt(top) * x) ** 2),
    "SquareRoot": _pointwise(lambda x, top: np.sign(x) * np.sqrt(np.abs(x) * top)),
    "Logarithm": _pointwise(lambda x, top: np.sign(x) * np.log(np.abs(x) + 1) * (top / np.log(top + 1))),
    "Exponential": _pointwise(lambda x, top: np.exp(np.log(top) / top * x)),
    "Gradient": _gradient,
    "Wavelet": wavelet_bands,
    "LoG": laplacians,
    "LBP2D": planar_patterns,
    "LBP3D": spherical_patterns,
}
