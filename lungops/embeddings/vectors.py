"""From the vectors of slices to a lesion's, and the basis of covariance pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lungops.errors import Rejection

BASIS_SIZE = 64
SLICE_POOLINGS: dict[str, Any] = {"mean": np.mean, "median": np.median, "max": np.max, "slices": np.mean}


class SliceVectors(NamedTuple):
    """A region's float32 vectors [slice, feature], and the number of each slice."""

    numbers: np.ndarray
    values: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[SliceVectors]) -> SliceVectors:
        numbers, values = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(numbers)
        return cls(numbers[order], values[order])

    def pool(self, slice_pooling: str) -> np.ndarray:
        """Return one float32 vector. Raises Rejection if any slice failed: it is never replaced or left out."""
        failed = self.numbers[~np.isfinite(self.values).all(axis=1)]
        if failed.size:
            raise Rejection(
                f"The encoder gave values that are not finite for slice {failed[0] + 1}, counted from the feet. "
                "Check that slice's pixels and the model's weights."
            )
        return SLICE_POOLINGS[slice_pooling](self.values.astype(np.float64), axis=0).astype(np.float32)


def fit_basis(squared_moments: np.ndarray) -> np.ndarray:
    """Return orthonormal L [feature, 64] for which L(LᵀCL)Lᵀ is close to each slice's second moment C.

    These are the leading eigenvectors of ΣC², which minimise the error of LLᵀC exactly.
    """
    basis = np.linalg.eigh(squared_moments.astype(np.float64))[1][:, ::-1][:, :BASIS_SIZE]
    signs = np.sign(basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])])
    return np.ascontiguousarray(basis * signs, np.float32)
