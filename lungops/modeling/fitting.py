"""Fitting heads to one training fold, and the model that results."""

from __future__ import annotations

import pickle
import pkgutil
import zlib
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from lungops.modeling.examples import Examples, Predict
from lungops.modeling.heads import HEADS, Options
from lungops.modeling.preparation import PREPARATIONS, Inputs, Preparation


@dataclass(frozen=True)
class Model:
    """A preparation and a head. Called on raw inputs, it returns each lesion's score."""

    prepare: Preparation
    predict: Predict
    threshold: float | None
    n_rounds: int | None
    details: dict[str, Any] | None = None

    def __call__(self, inputs: Inputs) -> np.ndarray:
        return self.predict(self.prepare(inputs))

    def write(self, file: BinaryIO) -> None:
        pickled = pickle.dumps(self)
        # Anything this large is a network's weights, which do not compress.
        file.write(zlib.compress(pickled, level=int(len(pickled) < 2**26)))

    @staticmethod
    def read(file: BinaryIO) -> Model:
        """Unpickles, so the file must be trusted."""
        return pickle.loads(zlib.decompress(file.read()))


class Fold:
    """Training lesions and the lesions to score. Both are prepared once for all the heads that read them alike."""

    def __init__(self, training: Inputs, examples: Examples, targets: Inputs) -> None:
        self._training, self._examples, self._targets = training, examples, targets
        self._prepared: dict[str, tuple[Preparation, Examples, np.ndarray]] = {}

    def fit(self, name: str, options: Options) -> tuple[Model, np.ndarray]:
        """Return the model and the targets' scores. Raises Rejection if there is too little to learn from."""
        head = HEADS[name]
        prepare, data, targets = self._prepare(head.reads)
        fitted = pkgutil.resolve_name(f"lungops.modeling.heads.{head.function}")(data, options)
        threshold = choose_threshold(fitted.held_out, data.y) if data.is_classification else None
        return Model(prepare, fitted.predict, threshold, fitted.n_rounds, fitted.details), fitted.predict(targets)

    def _prepare(self, reads: str) -> tuple[Preparation, Examples, np.ndarray]:
        if reads not in self._prepared:
            self._examples.check()
            prepare = PREPARATIONS[reads](self._training)
            self._prepared[reads] = prepare, replace(self._examples, x=prepare(self._training)), prepare(self._targets)
        return self._prepared[reads]


def choose_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the cut between two scores at which sensitivity and specificity are closest. NaN scores are ignored.

    On a few dozen lesions this varies much less than the cut with the best balanced accuracy.
    """
    positive, negative = (np.sort(scores[~np.isnan(scores) & (labels == label)]) for label in (1, 0))
    distinct = np.union1d(positive, negative)
    if len(distinct) < 2 or not len(positive) or not len(negative):
        return 0.5
    cuts = (distinct[1:] + distinct[:-1]) / 2
    sensitivity = 1 - np.searchsorted(positive, cuts) / len(positive)
    specificity = np.searchsorted(negative, cuts) / len(negative)
    return float(cuts[np.argmin(np.abs(sensitivity - specificity))])
