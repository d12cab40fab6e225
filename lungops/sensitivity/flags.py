"""Verdicts on scans: inside or outside the region, how far, why, and how often the models fail there."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from lungops.sensitivity.marginal import Logistic, clustered_logistic
from lungops.sensitivity.parameters import TOLERANCE, Parameter
from lungops.sensitivity.regions import Region
from lungops.sensitivity.study import Study

RISK_COLUMNS = ["expected_failure", "expected_failure_low", "expected_failure_high"]


@dataclass(frozen=True)
class RiskCurve:
    """The population-averaged failure probability: a step at the region's edge, and a slope in distance."""

    coefficients: list[float]
    covariance: list[list[float]]
    span: list[float]
    """The least and greatest distance in training. The curve is level beyond them."""

    @classmethod
    def learn(cls, study: Study, distance: np.ndarray) -> RiskCurve:
        """Fit the step, and the slope too if the data have one that rises."""
        design = _risk_design(distance)
        fit = _fit_with_prior(study, design)
        if np.linalg.matrix_rank(design) < 3 or fit.coefficients[2] <= 0:
            fit = _fit_with_prior(study, design * [1, 1, 0])
        return cls(fit.coefficients.tolist(), fit.covariance.tolist(), [distance.min(), distance.max()])

    def at(self, distance: np.ndarray) -> np.ndarray:
        """Return (3, scan): the probability and the ends of its 95% interval."""
        fit = Logistic(np.array(self.coefficients), np.array(self.covariance))
        return fit.predict(_risk_design(np.clip(distance, self.span[0], self.span[1])))


def _risk_design(distance: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(distance)), distance > 0, distance])


def _fit_with_prior(study: Study, design: np.ndarray) -> Logistic:
    """Add a half-failed patient to each side, so that a side without failures still gets an honest interval."""
    typical = [design[design[:, 1] == side].mean(axis=0) for side in np.unique(design[:, 1])]
    shares = np.append(study.shares, [0.5] * len(typical))
    patients = np.append(study.patients, study.n_patients + np.arange(len(typical)))
    return clustered_logistic(np.vstack([design, typical]), shares, patients)


@dataclass(frozen=True)
class FlagRule:
    """All that is needed to flag a scan, so that new scans are flagged without another search."""

    region: Region | None
    is_pinned: bool
    summary: str
    """Without a region, why there is none."""
    worst_seen: dict[Parameter, float]
    overall_risk: list[float] | None
    curve: RiskCurve | None

    @classmethod
    def learn(
        cls, study: Study, parameters: list[Parameter], region: Region | None, *, is_pinned: bool, summary: str
    ) -> FlagRule:
        seen = {p: study.values(p)[study.has([p])] for p in parameters}
        worst = {p: float(values[p.badness(values).argmax()]) for p, values in seen.items() if len(values)}
        overall = RiskCurve.learn(study, np.zeros(len(study))).at(np.zeros(1))[:, 0].tolist() if len(study) else None
        distance = region.distance(study.cases) if region else np.full(len(study), np.nan)
        placed = ~np.isnan(distance)
        curve = RiskCurve.learn(study.where(placed), distance[placed]) if placed.any() else None
        return cls(region, is_pinned, summary, worst, overall, curve)

    def to_json(self) -> dict[str, Any]:
        return {
            "limits": _pairs(self.region.limits if self.region else {}),
            "is_pinned": self.is_pinned,
            "summary": self.summary,
            "worst_seen": _pairs(self.worst_seen),
            "overall_risk": self.overall_risk,
            "curve": asdict(self.curve) if self.curve else None,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> FlagRule:
        region = Region(_from_pairs(stored["limits"])) if stored["limits"] else None
        curve = RiskCurve(**stored["curve"]) if stored["curve"] else None
        worst_seen = _from_pairs(stored["worst_seen"])
        return cls(region, stored["is_pinned"], stored["summary"], worst_seen, stored["overall_risk"], curve)

    def flag(self, scans: pd.DataFrame) -> pd.DataFrame:
        """Return verdict, distance, reason and the expected failure with its interval, for each row."""
        distance = self.region.distance(scans) if self.region else np.full(len(scans), np.nan)
        rows = [self._flag(scan, d) for scan, d in zip(scans.to_dict("records"), distance, strict=True)]
        return pd.DataFrame(rows, index=scans.index, columns=["verdict", "distance", "reason", *RISK_COLUMNS])

    def _flag(self, scan: dict[Any, Any], distance: float) -> tuple[Any, ...]:
        known = {name: value for name, value in scan.items() if pd.notna(value)}
        unseen = [f"{breach}, the worst seen in training" for breach in _breaches(known, self.worst_seen)]
        no_risk = [np.nan] * 3
        risk = no_risk if unseen else self.overall_risk or no_risk
        if self.region is None:
            return "no_region", np.nan, "; ".join([self.summary, *unseen]), *risk
        if self.curve and not np.isnan(distance) and (distance > 0) in np.greater(self.curve.span, 0):
            risk_here = self.curve.at(np.array([distance]))[:, 0]
        else:
            risk_here = np.array(no_risk)
        origin = " (pinned region)" if self.is_pinned else ""
        if distance > 0:
            return "outside", distance, "; ".join(_breaches(known, self.region.limits)) + origin, *risk_here
        missing = [f"{p.label} is not recorded" for p in self.region.limits if p.name not in known]
        if missing or unseen:
            return "unknown", np.nan, "; ".join([*missing, *unseen]) + origin, *risk
        return "inside", distance, f"meets {self.region}{origin}", *risk_here


def _breaches(known: dict[str, Any], limits: dict[Parameter, float]) -> list[str]:
    return [
        p.breach(known[p.name], limit)
        for p, limit in limits.items()
        if p.name in known and p.excess(known[p.name], limit) > TOLERANCE
    ]


def _pairs(limits: dict[Parameter, float]) -> list[Any]:
    return [[asdict(parameter), value] for parameter, value in limits.items()]


def _from_pairs(pairs: list[Any]) -> dict[Parameter, float]:
    return {Parameter(**{**fields, "thresholds": tuple(fields["thresholds"])}): value for fields, value in pairs}
