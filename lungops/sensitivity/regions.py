"""A region: a limit on each of some acquisition parameters (equation 4)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lungops.sensitivity.parameters import TOLERANCE, Parameter

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Region:
    limits: dict[Parameter, float]

    @property
    def by_name(self) -> dict[str, float]:
        return {parameter.name: float(limit) for parameter, limit in self.limits.items()}

    def __str__(self) -> str:
        return ", ".join(parameter.condition(limit) for parameter, limit in self.limits.items())

    def distance(self, cases: pd.DataFrame) -> np.ndarray:
        """Return each row's signed distance in the maximum norm; at most 0 means inside.

        It is NaN where a limited value is missing, unless a known value already breaks the region.
        """
        values = cases.reindex(columns=list(self.by_name)).to_numpy(float, na_value=np.nan).T
        excess = np.array([p.excess(row, limit) for row, (p, limit) in zip(values, self.limits.items(), strict=True)])
        excess[np.abs(excess) <= TOLERANCE] = 0
        known = np.fmax.reduce(excess)
        return np.where(known > 0, known, excess.max(axis=0))

    def contains(self, cases: pd.DataFrame) -> np.ndarray:
        return self.distance(cases) <= 0
