"""The Laplace likelihood of a logistic model with crossed random intercepts, and its exact gradient.

    logit p = fixed terms + sd_case * u[case] + sd_method * v[method],   u and v standard normal

The curvature in (u, v) is diagonal in the cases, so each solve reduces to a Schur complement on the methods. Every
array has a leading axis of independent fits, which lets a whole grid be fitted in a few large operations.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

MAX_MODE_STEPS = 200
MAX_LOGIT = 300


class Cells(NamedTuple):
    """Binomial counts on axes (fit, case, slot, method). A slot holds a case's outcomes at one covariate value."""

    failures: np.ndarray
    trials: np.ndarray
    weights: np.ndarray
    """(fit, case): how many like cases this one stands for. Its failures are their mean."""
    case_terms: np.ndarray
    """(fit, case, slot, term). A fixed term is the product of its column here and in `method_terms`."""
    method_terms: np.ndarray
    """(method, term)."""

    def take(self, fits: np.ndarray | slice) -> Cells:
        return Cells(self.failures[fits], self.trials[fits], self.weights[fits], self.case_terms[fits], self[-1])


class Evaluation(NamedTuple):
    log_likelihood: np.ndarray
    gradient: np.ndarray
    modes: np.ndarray
    """(fit, case + method): u and then v."""


class _Curvature:
    """The model at given random effects, with the factored negative Hessian of the joint density in them."""

    def __init__(self, cells: Cells, fixed: np.ndarray, sds: np.ndarray, modes: np.ndarray) -> None:
        self.cells, self.sd_case, self.sd_method = cells, sds[:, :1], sds[:, 1:]
        self.u, self.v = np.split(modes, [cells.weights.shape[1]], axis=1)
        self.logit = fixed + self.spread(self.u, self.v)
        self.p_success = 1 / (1 + np.exp(np.minimum(self.logit, MAX_LOGIT)))
        expected = cells.trials - cells.trials * self.p_success
        self.residual = cells.failures - expected
        self.variance = expected * self.p_success

        self.pair_variance = _without_slots(self.variance)
        self.case_variance, self.method_variance = self.totals(self.variance)
        self.case_diagonal = 1 + self.sd_case**2 * self.case_variance
        scale = self.sd_case * self.sd_method / self.case_diagonal
        self.coupling = self.pair_variance * scale[..., None]
        self.schur = self.coupling.mT * (-cells.weights * self.case_diagonal)[:, None] @ self.coupling
        np.einsum("fmm->fm", self.schur)[:] += 1 + self.sd_method**2 * self.method_variance

    def spread(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return what the effects add to each cell's logit."""
        return (self.sd_case * u)[:, :, None, None] + (self.sd_method * v)[:, None, None]

    def totals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum the cells' values for each case, and for each method over all the cases stood for."""
        pairs = _without_slots(values)
        return pairs @ np.ones(pairs.shape[2]), np.vecmat(self.cells.weights, pairs)

    def solve(
        self, by_case: np.ndarray, by_method: np.ndarray, inverse: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        reduced = by_method - np.vecmat(self.cells.weights * by_case, self.coupling)
        v = np.linalg.solve(self.schur, reduced[..., None])[..., 0] if inverse is None else np.matvec(inverse, reduced)
        return by_case / self.case_diagonal - np.matvec(self.coupling, v), v

    def score(self) -> tuple[np.ndarray, np.ndarray]:
        by_case, by_method = self.totals(self.residual)
        return self.sd_case * by_case - self.u, self.sd_method * by_method - self.v


def evaluate(cells: Cells, parameters: np.ndarray, modes: np.ndarray, tolerance: float) -> Evaluation:
    """Return the log-likelihood (without binomial coefficients) and its gradient in the parameters.

    Args:
        parameters: (fit, term + 2): the coefficients, sd_case and sd_method.
        modes: Where the search for the most likely random effects starts.
        tolerance: It ends at a step that moves no logit by more than the square root of this.
    """
    terms = cells.case_terms * parameters[:, None, None, :-2]
    fixed = (terms.reshape(-1, terms.shape[-1]) @ cells.method_terms.T).reshape(cells.trials.shape)
    sds = parameters[:, -2:]
    for _ in range(MAX_MODE_STEPS):
        at = _Curvature(cells, fixed, sds, modes)
        du, dv = at.solve(*at.score())
        change = np.abs(at.sd_case * du).max(axis=1) + np.abs(at.sd_method * dv).max(axis=1) + 1e-300
        # For a logistic likelihood this damping guarantees ascent and keeps Newton's quadratic convergence.
        modes = modes + np.hstack([du, dv]) * (np.log1p(change) / change)[:, None]
        if change.max() ** 2 < tolerance:
            break
    at = _Curvature(cells, fixed, sds, modes)
    return Evaluation(_log_likelihood(at), _gradient(at), modes)


def _log_likelihood(at: _Curvature) -> np.ndarray:
    cells = at.cells
    by_case, _ = at.totals(cells.failures * at.logit + cells.trials * np.log(at.p_success))
    by_case -= (at.u**2 + np.log(at.case_diagonal)) / 2
    log_determinant = 2 * np.log(np.einsum("fmm->fm", np.linalg.cholesky(at.schur))).sum(axis=1)
    return np.vecdot(cells.weights, by_case) - (np.vecdot(at.v, at.v) + log_determinant) / 2


def _gradient(at: _Curvature) -> np.ndarray:
    """Differentiate the log-determinant too, both directly and through the shift of the modes."""
    cells, sd_case, sd_method = at.cells, at.sd_case, at.sd_method
    inverse = np.linalg.inv(at.schur)
    minus_cov_uv = at.coupling @ inverse
    var_u, var_v = 1 / at.case_diagonal + np.vecdot(minus_cov_uv, at.coupling), np.einsum("fmm->fm", inverse)
    var_logit = at.spread(sd_case * var_u, sd_method * var_v)
    var_logit -= (2 * (sd_case * sd_method)[..., None] * minus_cov_uv)[:, :, None]

    skew = at.variance * (at.p_success - 0.5) * var_logit
    skew_by_case, skew_by_method = at.totals(skew)
    shift_u, shift_v = at.solve(sd_case * skew_by_case, sd_method * skew_by_method, inverse)
    by_logit = at.residual - skew + at.variance * at.spread(shift_u, shift_v)

    by_term = (by_logit.reshape(-1, by_logit.shape[-1]) @ cells.method_terms).reshape(cells.case_terms.shape)
    by_coefficient = np.vecmat(cells.weights, _without_slots(by_term * cells.case_terms))
    (by_case, by_method), (residual_u, residual_v) = at.totals(by_logit), at.totals(at.residual)
    cross = np.vecdot(cells.weights, np.vecdot(at.pair_variance, minus_cov_uv))
    case_part = by_case * at.u - residual_u * shift_u - sd_case * at.case_variance * var_u
    method_part = by_method * at.v - residual_v * shift_v - sd_method * at.method_variance * var_v
    by_sd_case = np.vecdot(cells.weights, case_part) + sd_method[:, 0] * cross
    return np.column_stack([by_coefficient, by_sd_case, method_part.sum(axis=1) + sd_case[:, 0] * cross])


def _without_slots(values: np.ndarray) -> np.ndarray:
    return values[:, :, 0] if values.shape[2] == 1 else values.sum(axis=2)
