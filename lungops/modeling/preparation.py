"""From a lesion's raw values to what a head reads. Every step is learned from the training lesions alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from lungops.errors import Rejection
from lungops.modeling.combat import ComBat

MAX_QUANTILES = 1000
TAIL = 1e-7
"""The ends of the training range map to this probability's quantile, as in scikit-learn."""


@dataclass(frozen=True)
class Inputs:
    """Lesions' raw values.

    Attributes:
        values: [lesion, feature]: floats with NaN for missing, or for clinical data objects that are text or None.
        batches: Each lesion's batch for ComBat, "" if unknown. None without ComBat.
        slice_files: Each lesion's .npy file of [slice, feature], if the feature set keeps slices.
        crop_files: Each lesion's .npy file of voxels, if the feature set has crops.
    """

    values: np.ndarray
    batches: np.ndarray | None = None
    slice_files: np.ndarray | None = None
    crop_files: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Inputs:
        return replace(self, **{name: array[rows] for name, array in vars(self).items() if array is not None})


class Slices:
    """Each lesion's [slice, feature] vectors as they are."""

    def __init__(self, training: Inputs) -> None:
        """Nothing is learned here: the head scales slices itself."""

    def __call__(self, inputs: Inputs) -> np.ndarray:
        assert inputs.slice_files is not None
        return np.fromiter(map(np.load, inputs.slice_files), object)


class Crops:
    """A record for each lesion, with the file of its `crop` and the `values` of the sets that are joined to it."""

    def __init__(self, training: Inputs) -> None:
        """Nothing is learned here: crops have a fixed window."""

    def __call__(self, inputs: Inputs) -> np.ndarray:
        records = np.empty(len(inputs.values), [("crop", object), ("values", float, inputs.values.shape[1:])])
        records["crop"], records["values"] = inputs.crop_files, inputs.values
        return records


class Numbers:
    """Text becomes numbers, and ComBat is applied if there are batches. The head does its own scaling."""

    def __init__(self, training: Inputs) -> None:
        self._columns = [_TextColumn(c) for c in training.values.T] if training.values.dtype == object else None
        x = self._numbers(training)
        self._combat = None if training.batches is None else ComBat(x, training.batches)

    def __call__(self, inputs: Inputs) -> np.ndarray:
        return self._harmonized(self._numbers(inputs), inputs)

    def _numbers(self, inputs: Inputs) -> np.ndarray:
        x = inputs.values
        if self._columns is not None:
            x = np.hstack([encode(texts) for encode, texts in zip(self._columns, x.T, strict=True)])
        return np.where(np.isfinite(x), x, np.nan)

    def _harmonized(self, x: np.ndarray, inputs: Inputs) -> np.ndarray:
        return x if self._combat is None or inputs.batches is None else self._combat(x, inputs.batches)


class Vectors(Numbers):
    """Numbers, with each feature made standard normal."""

    def __init__(self, training: Inputs) -> None:
        super().__init__(training)
        self._quantiles = NormalQuantiles(super().__call__(training))

    def __call__(self, inputs: Inputs) -> np.ndarray:
        return self._quantiles(super().__call__(inputs))


Preparation = Numbers | Slices | Crops
PREPARATIONS: dict[str, type[Preparation]] = {"vectors": Vectors, "numbers": Numbers, "slices": Slices}
PREPARATIONS |= dict.fromkeys(("crops", "cubes", "numbers+crops"), Crops)
"""By `Head.reads`."""


class NormalQuantiles:
    """scikit-learn's normal quantile transform, several times faster on wide tables.

    Features that do not vary in training are dropped, and a missing value becomes the median.
    """

    def __init__(self, x: np.ndarray) -> None:
        ordered = np.sort(x.T, axis=1)
        self._kept = np.flatnonzero(np.fmax.reduce(ordered, axis=1) > ordered[:, 0])
        if not len(self._kept):
            raise Rejection("No feature varies among the training lesions. Check the masks or the clinical table.")
        self._quantiles = [_thinned(column[~np.isnan(column)]) for column in ordered[self._kept]]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        columns = x.T[self._kept]
        shares = np.array([_shares(*pair) for pair in zip(columns, self._quantiles, strict=True)]).T
        return np.ascontiguousarray(ndtri(np.nan_to_num(shares, nan=0.5).clip(TAIL, 1 - TAIL)))


def _thinned(ordered: np.ndarray) -> np.ndarray:
    return ordered if len(ordered) <= MAX_QUANTILES else np.quantile(ordered, np.linspace(0, 1, MAX_QUANTILES))


def _shares(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """The share of training values below each value. Ties get the middle of their run, except at the ends."""
    places = np.arange(len(quantiles)) / (len(quantiles) - 1)
    shares = (np.interp(values, quantiles, places) + np.interp(-values, -quantiles[::-1], places[::-1])) / 2
    shares[values >= quantiles[-1]] = 1
    shares[values <= quantiles[0]] = 0
    return shares


class _TextColumn:
    """A number if most training values are, else one indicator for each training category."""

    def __init__(self, texts: np.ndarray) -> None:
        present = [text for text in texts if text is not None]
        is_number = 2 * sum(math.isfinite(_number(text)) for text in present) >= len(present)
        self._categories = None if is_number else sorted(set(map(_category, present)))

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        if self._categories is None:
            return np.array([[_number(text)] for text in texts])
        indicators = np.array([[_category(text or "") == name for name in self._categories] for text in texts])
        return np.where(indicators.any(axis=1, keepdims=True), indicators, np.nan)


def _category(text: str) -> str:
    return text.strip().casefold()


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan
