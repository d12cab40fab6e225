"""Recursive filters along one axis, evaluated only where they are needed: cubic splines and Gaussians."""

from typing import NamedTuple

import numpy as np

from lungops.radiomics.compiled import inlined, reassociating_kernel

SPLINE_REACH = 19
"""Voxels beyond which a cubic spline's dependence on a sample is below 1e-10."""

ORDER = 4
LINES_AT_ONCE = 64


def recursion(amplitudes: np.ndarray, poles: np.ndarray) -> np.ndarray:
    """Return the feed-forward and feedback coefficients of the kernel h[k] = sum(amplitudes * poles ** |k|)."""
    feed = sum(amplitude * np.atleast_1d(np.poly(np.delete(poles, i))) for i, amplitude in enumerate(amplitudes))
    return np.array([np.pad(np.real(terms), (0, ORDER - len(poles))) for terms in (feed, -np.poly(poles)[1:])])


_SPLINE_PREFILTER = recursion(np.sqrt([3]), np.sqrt([3]) - 2)


class Operator(NamedTuple):
    """A filter and a sampling along one axis.

    Attributes:
        span: The input that is read.
        rows: The indices within `span` that make up the line to be filtered. Beyond it, its ends repeat.
        picks, weights: Output i is the sum of `weights[i]` times the filtered line at `picks[i]`. A pick of
            `len(rows) + j` is the unfiltered line at j.
    """

    span: slice
    rows: np.ndarray
    coefficients: np.ndarray
    picks: np.ndarray
    weights: np.ndarray


def repeating_edges(outputs: slice, size: int, reach: int, coefficients: np.ndarray) -> Operator:
    """Return a filter of an axis whose ends repeat."""
    span = slice(max(outputs.start - reach, 0), min(outputs.stop + reach, size))
    picks = np.arange(outputs.start - span.start, outputs.stop - span.start)[:, None]
    return Operator(span, np.arange(span.stop - span.start), coefficients, picks, np.ones(picks.shape))


def spline_coefficients(outputs: slice, size: int) -> Operator:
    """Return the operator from samples to the cubic B-spline coefficients at `outputs`, which may pass the border."""
    picks = np.arange(outputs.start, outputs.stop)[:, None]
    return _mirrored_spline(picks, np.ones(picks.shape), size, SPLINE_REACH)


def spline_basis(fraction: np.ndarray) -> np.ndarray:
    """Return the weights of the coefficients at -1, 0, 1 and 2, along a new last axis."""
    return fraction[..., None] ** np.arange(4) @ _BASIS


_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def spline_interpolation(positions: np.ndarray, size: int) -> Operator:
    """Return the operator from samples to their cubic spline at rising positions. It is exact at whole ones."""
    below = np.floor(positions + 1e-9)
    fraction, picks = positions - below, below.astype(int)[:, None]
    on_sample = fraction < 1e-9
    if on_sample.all():
        operator = _mirrored_spline(picks, np.ones(picks.shape), size, 0)
    else:
        operator = _mirrored_spline(picks + np.arange(-1, 3), spline_basis(fraction), size, SPLINE_REACH)
        operator.weights[on_sample] = (0, 1, 0, 0)
    operator.picks[on_sample] += len(operator.rows)
    return operator


def _mirrored_spline(picks: np.ndarray, weights: np.ndarray, size: int, reach: int) -> Operator:
    line = np.arange(picks[0, 0] - reach, picks[-1, -1] + reach + 1)
    rows = size - 1 - np.abs(line % max(2 * size - 2, 1) - (size - 1))
    first, last = int(rows.min()), int(rows.max())
    return Operator(slice(first, last + 1), rows - first, _SPLINE_PREFILTER, picks - line[0], weights)


def along(array: np.ndarray, axis: int, operator: Operator, dtype: type) -> np.ndarray:
    """Apply an operator, in float64, to a C-ordered float array that is already cut to its span."""
    out: np.ndarray = np.empty(
        [len(operator.picks) if i == axis else size for i, size in enumerate(array.shape)], dtype
    )
    stride = (array.shape[1] * array.shape[2], array.shape[2], 1)[axis]
    _filter_lines(array.reshape(-1), array.shape[axis], stride, *operator[1:], out.reshape(-1))
    return out


def along_all(array: np.ndarray, operators: list[Operator]) -> np.ndarray:
    """Apply an operator along each axis, the one that shrinks the array most first."""
    for axis in sorted(range(3), key=lambda axis: len(operators[axis].picks) / array.shape[axis]):
        array = along(array, axis, operators[axis], np.float64)
    return array


@reassociating_kernel
def _filter_lines(
    source: np.ndarray,
    length: int,
    stride: int,
    rows: np.ndarray,
    coefficients: np.ndarray,
    picks: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Some lines at a time are laid side by side, so that the recursion vectorises across them on any axis."""
    n, m, lines = rows.size, len(picks), source.size // length
    shape = (n + 2 * ORDER, LINES_AT_ONCE)
    x, forward, backward, total = np.empty(shape), np.empty(shape), np.empty(shape), np.empty(LINES_AT_ONCE)
    first = 0
    while first < lines:
        outer, inner = divmod(first, stride)
        width = min(LINES_AT_ONCE, stride - inner if stride > 1 else lines - first)
        first += width
        for r in range(n):
            start = np.uintp((outer * length + rows[r]) * stride + inner)
            if stride > 1:
                for j in range(width):
                    x[r + ORDER, j] = source[start + np.uintp(j)]
            else:
                for j in range(width):
                    x[r + ORDER, j] = source[start + np.uintp(j * length)]
        for y, edge, step in ((forward, ORDER, 1), (backward, n + ORDER - 1, -1)):
            _recurse(x, y, edge, step, n, width, coefficients)
        for i in range(m):
            for j in range(width):
                total[j] = 0.0
            for k in range(picks.shape[1]):
                r, weight, centre = picks[i, k] + ORDER, weights[i, k], coefficients[0, 0]
                if picks[i, k] < n:
                    for j in range(width):
                        total[j] += weight * (forward[r, j] + backward[r, j] - centre * x[r, j])
                else:
                    for j in range(width):
                        total[j] += weight * x[r - n, j]
            start = np.uintp((outer * m + i) * stride + inner)
            if stride > 1:
                for j in range(width):
                    out[start + np.uintp(j)] = total[j]
            else:
                for j in range(width):
                    out[start + np.uintp(j * m)] = total[j]


@inlined
def _recurse(x: np.ndarray, y: np.ndarray, edge: int, d: int, n: int, width: int, coefficients: np.ndarray) -> None:
    """Run one half of the kernel over `n` rows from `edge` in direction `d`, as if that row had always been there."""
    b0, b1, b2, b3 = coefficients[0, 0], coefficients[0, 1], coefficients[0, 2], coefficients[0, 3]
    a1, a2, a3, a4 = coefficients[1, 0], coefficients[1, 1], coefficients[1, 2], coefficients[1, 3]
    gain = (b0 + b1 + b2 + b3) / (1 - a1 - a2 - a3 - a4)
    for back in range(1, ORDER + 1):
        for j in range(width):
            x[edge - back * d, j], y[edge - back * d, j] = x[edge, j], gain * x[edge, j]
    for r in range(edge, edge + n * d, d):
        if a2 == 0:
            for j in range(width):
                y[r, j] = b0 * x[r, j] + a1 * y[r - d, j]
        else:
            for j in range(width):
                fed = b0 * x[r, j] + b1 * x[r - d, j] + b2 * x[r - 2 * d, j] + b3 * x[r - 3 * d, j]
                y[r, j] = fed + a1 * y[r - d, j] + a2 * y[r - 2 * d, j] + a3 * y[r - 3 * d, j] + a4 * y[r - 4 * d, j]
