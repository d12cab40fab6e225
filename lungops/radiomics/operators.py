"""Separable linear filters as one small matrix an axis, so that BLAS does the work and only where it is needed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SPLINE_REACH = 19
"""Voxels beyond which a cubic spline's dependence on a sample is below 1e-10."""

_SPLINE_POLE = np.sqrt(3) - 2
_PREFILTER = np.sqrt(3) * _SPLINE_POLE ** np.abs(np.arange(-SPLINE_REACH, SPLINE_REACH + 1))
_FOUR_PREFILTERS = np.array([np.pad(_PREFILTER, (tap, 3 - tap)) for tap in range(4)])

Border = Callable[[np.ndarray, int], np.ndarray]


class Operator(NamedTuple):
    """Output sample i along an axis is `weights[i] @ input[span]`."""

    weights: np.ndarray
    span: slice


def mirror(index: np.ndarray, size: int) -> np.ndarray:
    return size - 1 - np.abs(index % max(2 * size - 2, 1) - (size - 1))


def repeat_edge(index: np.ndarray, size: int) -> np.ndarray:
    return index.clip(0, size - 1)


def banded(starts: np.ndarray, taps: np.ndarray, size: int, border: Border) -> Operator:
    """Return the operator whose row i holds `taps[i]` from input index `starts[i]` on, folded in at the borders."""
    columns = border(starts[:, None] + np.arange(taps.shape[-1]), size)
    first, width = int(columns.min()), int(np.ptp(columns)) + 1
    cells = columns - first + width * np.arange(len(starts))[:, None]
    weights = np.bincount(cells.ravel(), np.broadcast_to(taps, cells.shape).ravel(), width * len(starts))
    return Operator(weights.reshape(-1, width), slice(first, first + width))


def convolution(outputs: slice, taps: np.ndarray, size: int, border: Border) -> Operator:
    """Return the operator of a symmetric kernel with an odd number of taps."""
    return banded(np.arange(outputs.start, outputs.stop) - len(taps) // 2, taps, size, border)


def spline_coefficients(outputs: slice, size: int) -> Operator:
    """Return the operator from samples to the cubic B-spline coefficients at `outputs`, which may pass the border."""
    return convolution(outputs, _PREFILTER, size, mirror)


def spline_basis(fraction: np.ndarray) -> np.ndarray:
    """Return the weights of the coefficients at -1, 0, 1 and 2, along a new last axis."""
    t, u = fraction, 1 - fraction
    return np.stack([u * u * u, 4 - 3 * t * t * (1 + u), 4 - 3 * u * u * (1 + t), t * t * t], axis=-1) / 6


def spline_interpolation(positions: np.ndarray, size: int) -> Operator:
    """Return the operator from samples to their cubic spline at `positions`. It is exact at whole positions."""
    nearest = np.rint(positions)
    on_sample = np.abs(positions - nearest) < 1e-9
    if on_sample.all():
        return banded(nearest.astype(int), np.ones(1), size, mirror)
    below = np.where(on_sample, nearest, np.floor(positions))
    taps = spline_basis(positions - below) @ _FOUR_PREFILTERS
    taps /= taps.sum(axis=1, keepdims=True)
    taps[on_sample] = np.arange(taps.shape[1]) == SPLINE_REACH + 1
    return banded(below.astype(int) - SPLINE_REACH - 1, taps, size, mirror)


def along(array: np.ndarray, axis: int, weights: np.ndarray) -> np.ndarray:
    """Apply weights along one axis of a 3D array that is already cut to their span."""
    depth, height, width = array.shape
    if axis == 0:
        return (weights @ array.reshape(depth, -1)).reshape(-1, height, width)
    if axis == 1:
        return weights @ array
    return (array.reshape(-1, width) @ weights.T).reshape(depth, height, -1)


def along_all(array: np.ndarray, operators: list[Operator]) -> np.ndarray:
    """Apply an operator along each axis, the one that shrinks the array most first."""
    for axis in sorted(range(3), key=lambda axis: np.divide(*operators[axis].weights.shape)):
        array = along(array, axis, operators[axis].weights)
    return array
